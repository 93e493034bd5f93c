"""The models of the zoo: where their files lie, and the sizes that they are run at."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dimguard-zoo")
EXPORTERS = ("script", "dynamo")
CHAT_CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT_FOLDER = CACHE / "full" / "smollm2_int4"


@dataclass(frozen=True)
class Sizes:
    """Calls at the ends of each dim's range and between them. The ranges follow from the calls."""

    dims: tuple[str, ...]
    rows: tuple[tuple[int, ...], ...]
    assume: tuple[str, ...] = ()

    def calls(self) -> list[dict[str, int]]:
        return [dict(zip(self.dims, row, strict=True)) for row in self.rows]

    def declarations(self) -> list[str]:
        """Returns the declarations as command-line options."""
        columns = zip(self.dims, zip(*self.rows, strict=True), strict=True)
        bounds = [("--dim", f"{dim}={min(sizes)}:{max(sizes)}") for dim, sizes in columns]
        return [word for pair in bounds + [("--assume", a) for a in self.assume] for word in pair]


@dataclass(frozen=True)
class Entry:
    checkpoint: str | None = None
    """The name on the Hugging Face hub. With neither this nor `package`, only the small version
    exists."""
    full: Sizes | None = None
    small: Sizes | None = None
    published: str | None = None
    """The checkpoint's own ONNX file, for a model that is downloaded rather than exported."""
    package: str | None = None
    """A requirement for pip, if `published` lies in that package and not on the hub."""


def text(longest: int, dims: tuple[str, str] = ("batch", "sequence")) -> Sizes:
    return Sizes(dims, ((1, 1), (3, 17), (1, longest), (16, 5)))


def cached(longest: int, prompt: int) -> Sizes:
    rows = [(1, 1, 0), (2, 7, 9), (1, prompt, 0), (1, 1, longest - 1), (4, 1, 30)]
    return Sizes(
        ("batch", "sequence", "past", "total"),
        tuple((batch, new, past, past + new) for batch, new, past in rows),
        ("total == past + sequence",),
    )


def cached_with_source(longest: int, prompt: int) -> Sizes:
    own = cached(longest, prompt)
    rows = tuple((*row, source) for row, source in zip(own.rows, (1, 9, 40, 3, 17), strict=True))
    return Sizes((*own.dims, "source"), rows, own.assume)


def pairs(source: int, target: int) -> Sizes:
    rows = ((1, 1, 1), (3, 17, 5), (1, source, 2), (1, 3, target), (8, 4, 1))
    return Sizes(("batch", "sequence", "target"), rows)


def transcripts(longest: int) -> Sizes:
    return Sizes(("batch", "target"), ((1, 1), (2, 9), (1, longest)))


def images(low: int, high: int) -> Sizes:
    rows = ((1, low, low), (3, 65, 50), (1, high, 33), (1, 47, high), (8, 32, 32))
    return Sizes(("batch", "height", "width"), rows)


def sounds(shortest: int, longest: int) -> Sizes:
    return Sizes(("batch", "samples"), ((1, shortest), (4, 3 * shortest + 7), (1, longest)))


BATCHES = Sizes(("batch",), ((1,), (2,), (4,)))
MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_SIZES = text(512, ("batch_size", "sequence_length"))

ZOO = {
    "minilm": Entry(MINILM, MINILM_SIZES, published="onnx/model.onnx"),
    "minilm_int8": Entry(MINILM, MINILM_SIZES, published="onnx/model_quantized.onnx"),
    "bert": Entry(small=text(64)),
    "roberta": Entry(small=text(64)),
    "mpnet": Entry("sentence-transformers/all-mpnet-base-v2", text(512), text(64)),
    "distilbert": Entry("distilbert/distilbert-base-uncased", text(512), text(64)),
    "deberta": Entry(small=text(64)),
    "modernbert": Entry(small=text(64)),
    "embedder": Entry("sentence-transformers/all-MiniLM-L6-v2", text(512)),
    "reranker": Entry("cross-encoder/ms-marco-MiniLM-L6-v2", text(512), text(64)),
    "classifier": Entry("distilbert/distilbert-base-uncased-finetuned-sst-2-english", text(512)),
    "gpt2": Entry("openai-community/gpt2", cached(1024, 256), cached(64, 32)),
    "llama": Entry("HuggingFaceTB/SmolLM2-135M", cached(2048, 256), cached(64, 32)),
    "t5": Entry("google-t5/t5-small", pairs(512, 128), pairs(64, 40)),
    "t5_decoder": Entry(
        "google-t5/t5-small", cached_with_source(512, 32), cached_with_source(64, 32)
    ),
    "whisper_decoder": Entry("openai/whisper-tiny", cached(448, 32), cached(64, 32)),
    "whisper": Entry("openai/whisper-tiny", transcripts(448), transcripts(64)),
    "resnet": Entry("timm/resnet18.a1_in1k", images(1, 640), images(1, 96)),
    "vit": Entry("google/vit-base-patch16-224", BATCHES, BATCHES),
    "wav2vec2": Entry("facebook/wav2vec2-base-960h", sounds(400, 80000), sounds(20, 1000)),
    "piper": Entry(
        "rhasspy/piper-voices",
        Sizes(("batch_size", "phonemes"), ((1, 1), (1, 37), (3, 12), (1, 200))),
        published="en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    ),
    "silero_vad": Entry(
        full=Sizes(
            ("input[0]", "state[1]", "input[1]"),
            ((1, 1, 576), (8, 8, 576), (3, 3, 288)),
            ("`state[1]` == `input[0]`",),
        ),
        published="silero_vad/data/silero_vad.onnx",
        package="silero-vad==6.3",
    ),
}


def exported_path(name: str, exporter: str, small: bool) -> Path:
    """Each export has a folder, since its weights may lie in files beside it."""
    return CACHE / ("small" if small else "full") / f"{name}_{exporter}" / "model.onnx"


@dataclass(frozen=True)
class Workload:
    """The single input of a benchmarked model."""

    sizes: tuple[int, ...]
    dims: dict[str, tuple[int, int, int]]
    """Each dim's axis, minimum and maximum."""


BATCH = {"batch": (0, 1, 16)}
ANY_IMAGE = Workload((1, 3, 224, 224), BATCH | {"height": (2, 64, 640), "width": (3, 64, 640)})
FIXED_IMAGE = Workload((1, 3, 224, 224), BATCH)
ASSORTED = {
    "ResNet-18": ANY_IMAGE,
    "ResNet-50": ANY_IMAGE,
    "VGG-11": FIXED_IMAGE,
    "MobileNetV2": ANY_IMAGE,
    "MobileNetV3": ANY_IMAGE,
    "EfficientNet-B0": ANY_IMAGE,
    "GhostNet": ANY_IMAGE,
    "ConvNeXt-atto": ANY_IMAGE,
    "ViT-small": FIXED_IMAGE,
    "Swin-tiny": FIXED_IMAGE,
    "Whisper-tiny's encoder": Workload((1, 80, 3000), BATCH),
    "wav2vec2-base": Workload((1, 48000), BATCH | {"samples": (1, 400, 480000)}),
    "LSTM": Workload((1, 100, 128), BATCH | {"steps": (1, 1, 1000)}),
    "Top 10": Workload((8, 100000), BATCH | {"scores": (1, 10, 1000000)}),
}


def assorted_path(name: str) -> Path:
    return CACHE / "assorted" / (re.sub(r"\W+", "_", name) + ".onnx")
