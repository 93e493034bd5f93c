"""fastembed with MiniLM over the sentences of Python's own help topics.

Each run is a process of its own. Its time includes tokenising, and dimguard's compile. fastembed
sorts its texts by length from 0.10 on, so the last release that does not is timed too.
"""

import functools
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from contest import TOLERANCE, Settings
from tables import print_header, print_row, ratios, spread
from timing import peak_mebibytes, take_turns

MINILM = "Xenova/all-MiniLM-L6-v2"
PEER = "onnxruntime"
LAST_UNSORTED_RELEASE = "0.9.1"
# Unsorted batches of 256, the default, take ONNX Runtime over 15 GB.
UNSORTED_BATCHING = {"batch_size": 32}
ENGINE_OPTIONS: dict[str, dict[str, str] | None] = {
    "dimguard, padding declared": {"padding": "attention_mask"},
    "dimguard": {},
    PEER: None,
}


def sentences() -> list[str]:
    paragraphs = (" ".join(each.split()) for text in topics.values() for each in text.split("\n\n"))
    parts = (part for each in paragraphs for part in re.split(r"(?<=[.?!]) (?=[A-Z])", each))
    return list(dict.fromkeys(part for part in parts if re.fullmatch(r"[A-Z].* .* .*[.?!]", part)))


def run_job(engine: str, threads: int, result: str) -> None:
    import onnxruntime
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if (options := ENGINE_OPTIONS[engine]) is not None:
        import dimguard

        session: Callable[..., object] = dimguard.InferenceSession
        onnxruntime.InferenceSession = functools.partial(session, **options)
    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), dim=384)
    model = TextEmbedding(MINILM, str(Path(result).parent), threads)
    documents = sentences()
    batching = UNSORTED_BATCHING if version("fastembed") == LAST_UNSORTED_RELEASE else {}
    start = time.perf_counter()
    embeddings = list(model.embed(documents, **batching))
    print(json.dumps([time.perf_counter() - start, peak_mebibytes()]))
    np.save(result, embeddings)


def measure_release(settings: Settings, release: str, environment: dict[str, str]) -> None:
    peaks: dict[str, int] = {}

    def time_job(engine: str) -> float:
        result = settings.folder / f"{engine}.npy"
        line = [sys.executable, "-m", __name__, engine, str(settings.threads), str(result)]
        printed = subprocess.check_output(line, cwd=Path(__file__).parents[1], env=environment)
        seconds, peak = json.loads(printed)
        peaks[engine] = max(peaks.get(engine, 0), peak)
        return float(seconds)

    engines = [name for name in ENGINE_OPTIONS if name == PEER or settings.wants(name)]
    times = take_turns(
        {name: functools.partial(time_job, name) for name in engines}, settings.rounds
    )
    wanted = np.load(settings.folder / f"{PEER}.npy")
    print(f"\nfastembed {release}, {len(wanted)} sentences.")
    print_header(
        "Engine", "Difference", "Documents a second", "Speed", "Peak MiB", "Share of memory"
    )
    for name, seconds in times.items():
        difference = np.abs(np.load(settings.folder / f"{name}.npy") - wanted).max()
        if not difference <= TOLERANCE:
            raise SystemExit(f"{name} differs by {difference:.1e}.")
        rate = spread([len(wanted) / each for each in seconds], 0)
        speed = spread(ratios(times[PEER], seconds))
        print_row(
            name, f"{difference:.0e}", rate, speed, peaks[name], f"{peaks[name] / peaks[PEER]:.2f}"
        )


def measure(settings: Settings) -> None:
    measure_release(settings, version("fastembed"), dict(os.environ))
    folder = settings.folder / "unsorted"
    install = ["install", "--quiet", "--no-deps", f"fastembed=={LAST_UNSORTED_RELEASE}"]
    subprocess.run([sys.executable, "-m", "pip", *install, f"--target={folder}"], check=True)
    path = os.pathsep.join([str(folder), *sys.path])
    measure_release(settings, LAST_UNSORTED_RELEASE, {**os.environ, "PYTHONPATH": path})


if __name__ == "__main__":
    run_job(sys.argv[1], int(sys.argv[2]), sys.argv[3])
