"""What the benchmarks share: the model, its inputs, the peer, and how results are printed."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

DIMGUARD = Path(os.environ.get("DIMGUARD", Path(__file__).parents[1] / "build" / "dimguard"))
TOLERANCE = 1e-4

Batch = dict[str, NDArray[np.int64]]


def minilm_path() -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def token_batch(batch: int, length: int) -> Batch:
    """Random tokens. Every row but the first is padded at random."""
    draw = np.random.default_rng([batch, length])
    lengths = np.append(length, draw.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = draw.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def onnxruntime_session(path: str, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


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
