"""On a machine with a GPU: the op tests and MiniLM, under compute-sanitizer too, then timings.

Timings are medians of synchronised calls from Python on device tensors, beside PyTorch, whose
matmul is cuBLAS.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from command import DIMGUARD
from contest import TOLERANCE
from models import minilm, minilm_module, minilm_path, token_batch, write_graph
from tables import print_header, print_row

import dimguard

TESTS = ["primitives", "random", "samples", "recompiles", "unbacked", "kernels"]
SANITIZERS = ["memcheck", "racecheck", "synccheck"]
SIZES = [(1, 16), (8, 128)]
DIMS = {"batch_size": (1, 8), "sequence_length": (1, 256)}
WARM_CALLS = 5


def run_minilm(prefix: list[str], device: str, folder: Path) -> list[Any]:
    inputs = [folder / f"{batch}x{length}.npz" for batch, length in SIZES]
    for path, size in zip(inputs, SIZES, strict=True):
        arrays: dict[str, Any] = token_batch(*size)
        np.savez(path, **arrays)
    out = Path(tempfile.mkdtemp(dir=folder))
    options = [*minilm(DIMS).declarations(), "--device", device, "--out", out]
    words = ["run", minilm_path(), *inputs, *options]
    subprocess.run([*prefix, str(DIMGUARD), *map(str, words)], check=True)
    return [np.load(out / str(call) / "output_0.npy") for call in range(len(inputs))]


def check(prefix: list[str], device: str, folder: Path) -> None:
    for got, wanted in zip(
        run_minilm(prefix, device, folder), run_minilm([], "cpu", folder), strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=TOLERANCE)
    environment = {**os.environ, "DIMGUARD_TEST_GPU": "hardware"}
    for name in TESTS:
        program = DIMGUARD.parent / "tests" / f"test_gpu_{name}"
        subprocess.run([*prefix, str(program)], check=True, env=environment)


def median_ms(call: Callable[[], object], device: str, repeats: int) -> float:
    seconds = []
    for _ in range(WARM_CALLS + repeats):
        start = time.perf_counter()
        call()
        if device != "cpu":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds[WARM_CALLS:])


def one_op(op: str, inputs: list[Any], folder: Path) -> str:
    """An ONNX file of that op, whose output has the first input's type."""
    kind = "float16" if inputs[0].dtype == torch.float16 else "float"
    tensor = f"{kind}{list(inputs[0].shape)}"
    names = [f"x{i}" for i in range(len(inputs))]
    given = ", ".join(f"{tensor} {name}" for name in names)
    graph = f"({given}) => ({tensor} y) {{ y = {op}({', '.join(names)}) }}"
    return write_graph(Path(tempfile.mkdtemp(dir=folder)) / "model.onnx", graph)


def benchmark(device: str, side: int, repeats: int, folder: Path) -> None:
    def compare(case: str, ours: dimguard.Model, inputs: list[Any], peers: dict[str, Any]) -> None:
        own = median_ms(partial(ours.run, inputs), device, repeats)
        for name, peer in peers.items():
            theirs = median_ms(partial(peer, *inputs), device, repeats)
            print_row(case, f"{own:.3f}", name, f"{theirs:.3f}", f"{theirs / own:.2f}")

    print_header("Case", "dimguard ms", "Peer", "Peer ms", "Speed against peer")
    x = torch.randn(side, side, device=device)
    cases = [
        ("Neg", [x], {"copy": torch.clone}),
        ("Softmax", [x], {"copy": torch.clone, "eager": partial(torch.softmax, dim=-1)}),
        ("MatMul", [x, x], {"cuBLAS": torch.matmul}),
        ("MatMul", [x.half(), x.half()], {"cuBLAS": torch.matmul}),
    ]
    for op, inputs, peers in cases:
        ours = dimguard.load(one_op(op, inputs, folder), device=device)
        compare(f"{op} {inputs[0].dtype} {side}x{side}", ours, inputs, peers)

    model = minilm_module().to(device)
    ours = dimguard.load(minilm_path(), dims=DIMS, device=device)
    for size in SIZES:
        inputs = [torch.from_numpy(array).to(device) for array in token_batch(*size).values()]
        engines = {"eager": model, "torch.compile": torch.compile(model)}
        compare(f"MiniLM {size[0]}x{size[1]}", ours, inputs, engines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", choices=["tests", "sanitizer", "timings"])
    parser.add_argument("--side", type=int, default=4096, help="of the timed matrices")
    parser.add_argument("--repeats", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.only in (None, "tests"):
            check([], options.device, folder)
        if options.only in (None, "sanitizer"):
            sanitizer = shutil.which("compute-sanitizer")
            if not sanitizer:
                sys.exit("compute-sanitizer is not on the PATH; it comes with the CUDA toolkit")
            for tool in SANITIZERS:
                check([sanitizer, "--tool", tool, "--error-exitcode", "1"], options.device, folder)
        if options.only in (None, "timings"):
            with torch.inference_mode():
                benchmark(options.device, options.side, options.repeats, folder)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
