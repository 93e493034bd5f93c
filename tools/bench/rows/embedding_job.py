"""fastembed with MiniLM over the sentences of Python's own help topics, with its default batching.

Each run is a process of its own. Its time includes tokenising, and dimguard's compile.
"""

import functools
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from contest import TOLERANCE, Settings
from tables import print_header, print_row, ratios, spread
from timing import peak_mebibytes, take_turns

MINILM = "Xenova/all-MiniLM-L6-v2"
PEER = "onnxruntime"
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
    start = time.perf_counter()
    embeddings = list(model.embed(documents))
    print(json.dumps([time.perf_counter() - start, peak_mebibytes()]))
    np.save(result, embeddings)


def measure(settings: Settings) -> None:
    peaks: dict[str, int] = {}

    def time_job(engine: str) -> float:
        result = settings.folder / f"{engine}.npy"
        line = [sys.executable, "-m", __name__, engine, str(settings.threads), str(result)]
        seconds, peak = json.loads(subprocess.check_output(line, cwd=Path(__file__).parents[1]))
        peaks[engine] = max(peaks.get(engine, 0), peak)
        return float(seconds)

    engines = [name for name in ENGINE_OPTIONS if name == PEER or settings.wants(name)]
    times = take_turns(
        {name: functools.partial(time_job, name) for name in engines}, settings.rounds
    )
    wanted = np.load(settings.folder / f"{PEER}.npy")
    print(f"\n{len(wanted)} sentences.")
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


if __name__ == "__main__":
    run_job(sys.argv[1], int(sys.argv[2]), sys.argv[3])
