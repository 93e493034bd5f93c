"""SmolLM2-135M-Instruct with 4-bit weights: the file of onnxruntime-genai's builder, and Q4_0 for
llama.cpp. The text is Python's own manual, and each engine then picks its likeliest tokens."""

import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from decoders import DECODERS, Decoder, Dimguard, OnnxRuntime, Tokens, gguf_path
from numpy.typing import NDArray
from tables import milliseconds, print_header, print_row, ratios, spread
from timing import peak_mebibytes, take_turns, time_once

OURS = "dimguard"
PLAIN_ORT = "onnxruntime"
PEERS = [name for name in DECODERS if name not in (OURS, PLAIN_ORT)]
PROMPTS = (128, 1024)
STEPS = 64
FIRST_PROMPT = 32
SCORED_TOPICS = ("assignment", "calls", "class", "import", "naming", "types")
SCORED_TOKENS = 384
# 30 layers, keys and values, 3 heads of 64, in float32.
CACHE_BYTES_PER_TOKEN = 30 * 2 * 3 * 64 * 4


def manual_tokens(folder: Path, topic: str) -> Tokens:
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer

    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(topics[topic]).ids
    return np.array(ids, np.int64)


def time_steps(decoder: Decoder, prompt: Tokens) -> float:
    decoder.start(prompt)
    return time_once(lambda: [decoder.step() for _ in range(STEPS)]) / STEPS  # type: ignore[func-returns-value]


def time_prompt(decoder: Decoder, prompt: Tokens) -> float:
    decoder.start(prompt[:1])  # It wakes the threads.
    return time_once(partial(decoder.start, prompt)) / len(prompt)


def compare_speeds(folder: Path, threads: int, rounds: int) -> None:
    import machine

    decoders = {name: DECODERS[name](folder, threads) for name in [OURS, *PEERS]}
    text = manual_tokens(folder, "types")
    for decoder in decoders.values():
        decoder.start(text[: max(PROMPTS)])
    ours = decoders[OURS]
    assert isinstance(ours, Dimguard)
    weight_bytes = ours.model.guards()["variants"][0]["memory"]["weight_bytes"]

    def time_reading(length: int) -> float:
        """The time to read a step's weights and cache, at the bandwidth measured just now."""
        cache_bytes = CACHE_BYTES_PER_TOKEN * (length + STEPS / 2)
        return float(weight_bytes + cache_bytes) / machine.bandwidth(threads)

    print_header("Tokens a second", *decoders, "Speed against the fastest", "Share of bandwidth")
    works: dict[str, Callable[[Decoder, Tokens], float]] = {
        "Decoding after": time_steps,
        "A prompt of": time_prompt,
    }
    for label, work in works.items():
        for length in PROMPTS:
            measures = {name: partial(work, each, text[:length]) for name, each in decoders.items()}
            times = take_turns(measures | {"reading": partial(time_reading, length)}, rounds)
            shares = ratios(times.pop("reading"), times[OURS])
            fastest = map(min, zip(*(times[name] for name in PEERS), strict=True))
            print_row(
                f"{label} {length:,}",
                *(f"{1 / statistics.median(seconds):,.0f}" for seconds in times.values()),
                spread(ratios(fastest, times[OURS])),
                spread(shares) if work is time_steps else "",
            )


def print_cold_start(name: str, folder: Path, threads: int) -> None:
    """Runs in a process of its own. The clock starts once the engine has been imported."""
    importlib.import_module(name)
    start = time.perf_counter()
    decoder = DECODERS[name](folder, threads)
    decoder.start(np.arange(FIRST_PROMPT) + 100)
    seconds = time.perf_counter() - start
    for _ in range(max(PROMPTS) // 8):
        decoder.step()
    print(json.dumps([seconds, peak_mebibytes()]))


def compare_starts(folder: Path, threads: int, rounds: int) -> None:
    peaks = {}

    def start(name: str) -> float:
        line = [sys.executable, "-m", __name__, name, str(folder), str(threads)]
        seconds, peaks[name] = json.loads(
            subprocess.check_output(line, cwd=Path(__file__).parents[1])
        )
        return float(seconds)

    times = take_turns({name: partial(start, name) for name in (OURS, PLAIN_ORT)}, rounds)
    print_header("From the file", "First token, ms", "Over ONNX Runtime's", "Peak MiB")
    for name, seconds in times.items():
        ratio = spread(ratios(seconds, times[PLAIN_ORT])) if name == OURS else ""
        print_row(name, milliseconds(seconds), ratio, peaks[name])


def log_softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    wide = logits.astype(np.float64)
    return np.asarray(wide - np.logaddexp.reduce(wide, axis=1, keepdims=True))


def compare_accuracy(folder: Path, checkpoint: str, threads: int) -> None:
    """Half of each text is read as a prompt, and the rest a token at a time."""
    import torch
    import transformers

    exact = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype="float32")
    ours, plain = Dimguard(folder, threads), OnnxRuntime(folder, threads)
    readers: dict[str, Any] = {OURS: partial(ours.read, last_only=False), PLAIN_ORT: plain.read}
    divergences: dict[str, list[float]] = {name: [] for name in readers}
    for topic in SCORED_TOPICS:
        text = manual_tokens(folder, topic)[: SCORED_TOKENS + 1]
        with torch.no_grad():
            wanted = log_softmax(exact(torch.from_numpy(text)[None]).logits[0, 1:].numpy())
        ours.start(text[:1])
        plain.start(text[:1])
        parts = np.split(text[1:], range(SCORED_TOKENS // 2, len(text) - 1))
        for name, read in readers.items():
            got = log_softmax(np.concatenate([read(part) for part in parts]))
            divergences[name] += (np.exp(wanted) * (wanted - got)).sum(axis=1).tolist()
    means = {name: statistics.fmean(values) for name, values in divergences.items()}
    print_header("Against the float32 model", "Mean KL divergence", "Over ONNX Runtime's")
    for name, mean in means.items():
        print_row(name, f"{mean:.4f}", f"{mean / means[PLAIN_ORT]:.3f}" if name == OURS else "")


def measure(settings: Any) -> None:
    import chat_model
    import llama_cpp
    from gguf_file import write_gguf

    llama_cpp._logger.set_verbose(False)
    folder = chat_model.provide()
    if not gguf_path(folder).exists():
        write_gguf(Path(chat_model.checkpoint()), gguf_path(folder))
    packages = ("onnxruntime-genai", "llama-cpp-python")
    print(f"\nPeers: {', '.join(f'{name} {version(name)}' for name in packages)}.")
    if settings.wants("Speed"):
        compare_speeds(folder, settings.threads, settings.rounds)
    if settings.wants("Start"):
        compare_starts(folder, settings.threads, settings.rounds)
    if settings.wants("Accuracy"):
        compare_accuracy(folder, chat_model.checkpoint(), settings.threads)


if __name__ == "__main__":
    print_cold_start(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
