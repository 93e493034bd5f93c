"""Replay one stream of sizes through all-MiniLM-L6-v2 in dimguard, PyTorch and ONNX Runtime.

Each engine starts cold, in a process of its own, with every input 1 as in `dimguard bench`.
"""

import argparse
import csv
import importlib
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from command import report
from engines import onnxruntime, prepare_torch
from machine import processor_name
from models import minilm, minilm_module, minilm_path, ones_batch
from tables import print_header, print_row
from timing import in_new_process

MAX_BATCH = 8
MAX_LENGTH = 256
DIMS = {"batch_size": (1, MAX_BATCH), "sequence_length": (1, MAX_LENGTH)}

Size = tuple[int, int]
Engine = Callable[[Size], object]


@dataclass
class Result:
    compiles: int = 0
    setup_seconds: float = 0
    total_seconds: float = 0
    p50_ms: float = 0
    max_ms: float = 0
    failures: list[str] = field(default_factory=list)


def ones(size: Size) -> list[Any]:
    return [torch.ones(size, dtype=torch.int64) for _ in range(3)]


def on_ones(function: Any) -> Engine:
    return lambda size: function(*ones(size))


def automatic(model: Any) -> Engine:
    return on_ones(torch.compile(model))


def marked(model: Any) -> Engine:
    compiled = torch.compile(model)

    def call(size: Size) -> object:
        inputs = ones(size)
        for tensor, (axis, upper) in product(inputs, enumerate([MAX_BATCH, MAX_LENGTH])):
            if size[axis] > 1:  # A mark on a size of 1 makes the call raise.
                torch._dynamo.mark_dynamic(tensor, axis, min=2, max=upper)
        return compiled(*inputs)

    return call


def shapes_spec(model: Any) -> Engine:
    spec = torch.fx.experimental.dynamic_spec
    batch = spec.ShapeVar("batch", min=1, max=MAX_BATCH)
    length = spec.ShapeVar("length", min=1, max=MAX_LENGTH)
    inputs = {name: spec.TensorSpec([batch, length]) for name in ("ids", "mask", "types")}
    return on_ones(torch.compile(model, dynamic_shapes=spec.ShapesSpec(inputs)))


def exported(model: Any) -> Engine:
    batch = torch.export.Dim("batch", min=1, max=MAX_BATCH)
    length = torch.export.Dim("length", min=1, max=MAX_LENGTH)
    program = torch.export.export(model, tuple(ones((2, 9))), dynamic_shapes=[(batch, length)] * 3)
    return on_ones(program.module())


TORCH_ENGINES = {
    "compile-automatic": automatic,
    "compile-marked": marked,
    "compile-shapes-spec": shapes_spec,
    "export": exported,
}


def replay(make_engine: Callable[[], Engine], stream: list[Size]) -> Result:
    start = time.perf_counter()
    engine = make_engine()
    result = Result(setup_seconds=time.perf_counter() - start)
    latencies = []
    for size in stream:
        before = time.perf_counter()
        try:
            engine(size)
        except Exception as error:  # A peer's failures are counted and reported.
            result.failures.append(f"{size}: {type(error).__name__}: {str(error).splitlines()[0]}")
        latencies.append(1e3 * (time.perf_counter() - before))
    result.total_seconds = time.perf_counter() - start
    result.p50_ms = float(np.percentile(latencies, 50, method="inverted_cdf"))
    result.max_ms = max(latencies)
    return result


def replay_torch(name: str, stream: list[Size], threads: int) -> Result:
    prepare_torch(threads)
    with torch.no_grad():
        result = replay(partial(TORCH_ENGINES[name], minilm_module()), stream)
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    result.compiles = 1 if name == "export" else graphs
    return result


def replay_onnxruntime(stream: list[Size], threads: int) -> Result:
    model = minilm()

    def load() -> Engine:
        engine = onnxruntime(model, threads)
        return lambda size: engine(ones_batch(*size))

    importlib.import_module("onnxruntime")  # So that the set-up time omits the import.
    return replay(load, stream)


def replay_dimguard(shapes: Path, threads: int) -> Result:
    options = ["--shapes", shapes, *minilm(DIMS).declarations(), f"--threads={threads}"]
    [run] = report("bench", minilm_path(), *options)["runs"]
    latency = run["latency_ms"]
    return Result(run["compiles"], 0, run["total_seconds"], latency["p50"], latency["max"])


def measure(name: str, shapes: Path, threads: int) -> Result:
    if name == "dimguard":
        return replay_dimguard(shapes, threads)
    with shapes.open() as file:
        rows = csv.DictReader(file)
        stream = [(int(row["batch_size"]), int(row["sequence_length"])) for row in rows]
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(shapes.with_name(name))
    if name == "onnxruntime":
        return in_new_process(replay_onnxruntime, stream, threads)
    return in_new_process(replay_torch, name, stream, threads)


def main() -> None:
    engines = ["dimguard", "onnxruntime", *TORCH_ENGINES]
    parser = argparse.ArgumentParser(prog="./dev bench pytorch", description=__doc__)
    parser.add_argument("--shapes", help="a shapes file; the default is to draw a stream")
    parser.add_argument(
        "--stream", choices=["uniform", "long-tail", "decoder"], default="long-tail"
    )
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    drawn = ["--stream", args.stream, f"--calls={args.calls}"]
    source = ["--shapes", args.shapes] if args.shapes else drawn
    print(f"{processor_name()}, {args.threads} threads, PyTorch {torch.__version__}.")
    print(" ".join([*source, *minilm(DIMS).declarations()]))
    failures = []
    with tempfile.TemporaryDirectory() as folder:
        shapes = Path(folder, "shapes.csv")
        report(
            "guards",
            minilm_path(),
            *source,
            *minilm(DIMS).declarations(),
            f"--save-shapes={shapes}",
        )
        print_header("Engine", "Compiles", "Failed calls", "Longest wait, s", "p50, ms", "Total, s")
        for name in args.engines:
            result = measure(name, shapes, args.threads)
            wait = max(result.setup_seconds, result.max_ms / 1e3)
            figures = f"{wait:.2f}", f"{result.p50_ms:.1f}", f"{result.total_seconds:.1f}"
            print_row(name, result.compiles, len(result.failures), *figures)
            failures += [f"\n{name} first failed at {first}" for first in result.failures[:1]]
    print(*failures, sep="")


if __name__ == "__main__":
    main()
