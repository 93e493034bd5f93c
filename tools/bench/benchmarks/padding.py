"""A batch of 32 sentences that is 31% full, with no option given.

Peers get the padded batch, and then four groups of eight rows, sorted by length and trimmed.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from contest import Contest, Settings
from engines import ENGINES, OURS, Engine, Model, Outputs
from models import Batch, from_zoo
from tables import print_header, print_row, spread
from timing import peak_mebibytes

DIMS = {"batch": (1, 128), "sequence": (1, 512)}
NAMES = ("embedder", "reranker", "classifier")
ROWS = 32
LONGEST = 99
GROUP = 8
MEMORY_SIZES = [(8, 256), (128, 256)]


def drawn_lengths() -> list[int]:
    """Log-normal around 28, from the first seed whose longest row is 99 and batch 31% full."""
    for seed in range(sys.maxsize):
        lengths = np.random.default_rng(seed).lognormal(np.log(28), 0.6, ROWS).round().astype(int)
        if lengths.max() == LONGEST and round(100 * lengths.mean() / LONGEST) == 31:
            break
    return list(lengths)


def batch_of(name: str, lengths: list[int]) -> Batch:
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
    types = {"token_type_ids": np.zeros_like(mask)} if name == "reranker" else {}
    return {"input_ids": ids, "attention_mask": mask} | types


def in_sorted_groups(engine: Engine, batch: Batch) -> Outputs:
    lengths = batch["attention_mask"].sum(1)
    order = np.argsort(lengths)
    results = []
    for rows in order.reshape(-1, GROUP):
        trimmed = {name: array[rows, : lengths[rows].max()] for name, array in batch.items()}
        results.append(engine({k: np.ascontiguousarray(v) for k, v in trimmed.items()})[0].copy())
    return [np.concatenate(results)[np.argsort(order)]]


def compare_speeds(contest: Contest, name: str) -> None:
    model = from_zoo(name, DIMS)
    contest.load(Model(model.path, model.dims))
    ours = contest.engines[OURS]
    batch = batch_of(name, drawn_lengths())
    contest.call(f"{name}, padded", batch)
    contest.perform(
        f"{name}, peers sorted",
        lambda engine: (
            partial(engine, batch) if engine is ours else partial(in_sorted_groups, engine, batch)
        ),
    )
    contest.call(f"{name}, full 8x128", batch_of(name, [128] * 8))


def print_against_fastest(contest: Contest) -> None:
    print_header("Work", "Speed against the faster peer")
    for label, speeds in contest.against_fastest().items():
        print_row(label, spread(speeds))


def print_peaks(name: str, path: str, threads: int) -> None:
    engine = ENGINES[name](Model(path, DIMS), threads)
    peaks = []
    for rows, length in MEMORY_SIZES:
        engine(batch_of("embedder", [length] * rows))
        peaks.append(peak_mebibytes())
    print(json.dumps(peaks))


def measure(settings: Settings) -> None:
    contest = Contest(settings)
    for name in NAMES:
        if not settings.only or any(part.split(",")[0] in name for part in settings.only):
            compare_speeds(contest, name)
    if contest.rows:
        print_against_fastest(contest)
    if not settings.wants("memory"):
        return
    print_header("The embedder's peak MiB", *(f"After {b}x{s}" for b, s in MEMORY_SIZES))
    path = from_zoo("embedder", DIMS).path
    for name in [OURS, *(peer for peer in settings.peers if peer != "torch.compile")]:
        line = [sys.executable, "-m", __name__, name, path, str(settings.threads)]
        print_row(name, *json.loads(subprocess.check_output(line, cwd=Path(__file__).parents[1])))


if __name__ == "__main__":
    print_peaks(sys.argv[1], sys.argv[2], int(sys.argv[3]))
