"""Programs that use other projects as their users do. Each gives a list of arrays.

`python programs.py NAME ENGINE FILE` runs one in a process of its own, and pickles its results with
what each of its sessions says of itself. With the engine "dimguard", only the class is swapped.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import dimguard

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
ROOT = Path(__file__).parents[2]


def texts():
    """From one word to more than the model takes."""
    words = (ROOT / "docs" / "architecture.md").read_text().split()
    return [" ".join(words[i * 20 :][:count]) for i, count in enumerate([1, 700, *range(2, 90, 4)])]


def embed_with_fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), dim=384)
    model = TextEmbedding(MINILM, threads=2)
    return [np.stack(list(model.embed(texts(), batch_size=7))), *model.query_embed("a guard")]


def embed_with_sentence_transformers():
    if issubclass(onnxruntime.InferenceSession, dimguard.InferenceSession):
        onnxruntime.IOBinding = lambda session: None  # As the manual's recipe says.
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MINILM, backend="onnx", model_kwargs={"file_name": "model.onnx"})
    return [model.encode(texts(), batch_size=7), model.encode("a guard")]


def picture_of(lines, size):
    from PIL import Image, ImageDraw, ImageFont

    picture = Image.new("RGB", size, "white")
    font = ImageFont.load_default(32)
    ImageDraw.Draw(picture).text((20, 20), "\n".join(lines), "black", font, spacing=24)
    return picture


def read_with_rapidocr():
    from rapidocr import RapidOCR

    engine = RapidOCR()
    pictures = [
        picture_of(["Sizes vary within bounds", "Proven for 1 to 512"], (500, 160)),
        picture_of(["Invoice 2048"], (260, 300)),
        picture_of([f"Line {n} of a taller page" for n in range(8)], (640, 520)).rotate(180),
    ]
    found = [engine(picture) for picture in pictures]
    return [np.array(part) for each in found for part in (each.txts, each.boxes, each.scores)]


def identify_with_magika():
    from magika import Magika

    names = ["README.md", "dev", "pyproject.toml", "examples/views.c", "docs/report.png"]
    magika = Magika()
    found = magika.identify_paths([ROOT / name for name in names])
    found.append(magika.identify_bytes(Path(__file__).read_bytes()))
    return [np.array([str(x.output.label) for x in found]), np.array([x.score for x in found])]


def speak_with_piper():
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")
    voice = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", VOICE))
    text = "Hello. The sizes of this sentence are not those of the last one. Is that proven?"
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return [chunk.audio_float_array for chunk in voice.synthesize(text, without_noise)]


def listen_with_silero_vad():
    """To speech.npy, which holds samples at 16 kHz."""
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio = torch.from_numpy(np.load("speech.npy"))
    results = []
    for opset, rate in [(16, 16000), (16, 8000), (15, 16000)]:
        model = load_silero_vad(onnx=True, opset_version=opset)
        heard = audio[:: 16000 // rate]
        spans = get_speech_timestamps(heard, model, sampling_rate=rate)
        results.append(np.array([(span["start"], span["end"]) for span in spans]))
        results.append(model.audio_forward(torch.stack([heard, heard.flip(0)]), rate).numpy())
    return [*results, np.asarray(load_silero_vad(sequence=True).audio_forward(audio.numpy()))]


def description_of(session):
    metadata = session.get_modelmeta()
    return {
        "inputs": [(each.name, each.type, each.shape) for each in session.get_inputs()],
        "outputs": [(each.name, each.type, each.shape) for each in session.get_outputs()],
        "metadata": {name: getattr(metadata, name) for name in dir(metadata) if name[0] != "_"},
        "stats": session.stats() if isinstance(session, dimguard.InferenceSession) else None,
    }


def main(name, engine, path):
    sessions = []

    class Noted({"dimguard": dimguard, "onnxruntime": onnxruntime}[engine].InferenceSession):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            sessions.append(self)

    onnxruntime.InferenceSession = Noted
    results = globals()[name]()
    Path(path).write_bytes(pickle.dumps((results, [description_of(each) for each in sessions])))


if __name__ == "__main__":
    main(*sys.argv[1:])
