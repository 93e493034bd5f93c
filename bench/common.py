"""What the benchmarks share: the command, MiniLM's inputs, and how results are printed."""

import json
import multiprocessing
import os
import platform
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

DIMGUARD = Path(os.environ.get("DIMGUARD", Path(__file__).parents[1] / "build" / "dimguard"))
TOLERANCE = 1e-4

Batch = dict[str, NDArray[np.int64]]
Result = TypeVar("Result")


def minilm_path() -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def token_batch(batch: int, length: int) -> Batch:
    """Random tokens. Every row but the first is padded at random."""
    draw = np.random.default_rng([batch, length])
    lengths = np.append(length, draw.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = draw.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def report(*words: object) -> Any:
    """Runs the command with no cache, and returns its JSON."""
    line = [str(DIMGUARD), *map(str, words), "--no-cache", "--json"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"dimguard exited with {done.returncode}: {done.stdout}{done.stderr}")
    return json.loads(done.stdout)


def save_shapes(folder: Path, dims: Sequence[str], calls: Iterable[Sequence[int]]) -> Path:
    path = folder / "shapes.csv"
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [dims, *calls]))
    return path


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def dim_options(dims: Sequence[str]) -> list[str]:
    return [word for dim in dims for word in ("--dim", dim)]


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    """Starts a Markdown table."""
    print()
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))
