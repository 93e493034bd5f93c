"""The guard check alone, for layers of `a * b + c` on three tensors.

dimguard's time is the mean over its variants. Dynamo's is for the one that it tries first.
"""

import statistics
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import onnx
import torch
from common import print_header, print_row, report, save_shapes
from contest import Settings, ratios, spread, take_turns
from engines import OURS

CASES = [(1, 1), (8, 1), (8, 100)]
WIDTH = 8
CHECKS = 20000


def write_model(path: Path, layers: int) -> Path:
    tensor = f"float[n, {WIDTH}]"
    body = "".join(f"p{k} = Mul(a{k}, b)  a{k + 1} = Add(p{k}, c)\n" for k in range(layers))
    text = f"""<ir_version: 9, opset_import: ["" : 18]>
        layers ({tensor} a0, {tensor} b, {tensor} c) => ({tensor} a{layers}) {{ {body} }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def time_ours(model: Path, shapes: Path, variants: int) -> float:
    [run] = report("bench", model, "--shapes", shapes, "--policy=static")["runs"]
    if run["compiles"] != variants:
        raise SystemExit(f"{run['compiles']} variants were compiled, and not {variants}.")
    return 1e-9 * float(run["dispatch_ns"])


def dynamo_guards(sizes: range, layers: int) -> tuple[Any, dict[str, Any]]:
    """The guards of the latest variant, and arguments that pass them."""

    def function(a: Any, b: Any, c: Any, layers: int) -> Any:
        for _ in range(layers):
            a = a * b + c
        return a

    torch._dynamo.reset()
    compiled = torch.compile(function, backend="eager", dynamic=False)
    for n in sizes:
        arguments = {name: torch.ones(n, WIDTH) for name in "abc"} | {"layers": layers}
        compiled(**arguments)
    entries = torch._dynamo.eval_frame._debug_get_cache_entry_list(function.__code__)
    [root] = (e.guard_manager.root for e in entries if e.guard_manager.root.check(arguments))
    return root, arguments


def time_dynamo(root: Any, arguments: dict[str, Any]) -> float:
    """Without the cost of the call from Python, which is that of guards that check nothing."""
    empty = torch._C._dynamo.guards.RootGuardManager()
    full, bare = (timeit(partial(each.check, arguments), number=CHECKS) for each in (root, empty))
    return (full - bare) / CHECKS


def measure(settings: Settings) -> None:
    print_header("Variants", "Layers", "dimguard, ns", "Dynamo, ns", "Speed against Dynamo")
    for variants, layers in CASES:
        sizes = range(4, 4 + variants)
        model = write_model(settings.folder / "layers.onnx", layers)
        shapes = save_shapes(settings.folder, ["n"], [(n,) for n in sizes] * 4)
        measures = {
            OURS: partial(time_ours, model, shapes, variants),
            "Dynamo": partial(time_dynamo, *dynamo_guards(sizes, layers)),
        }
        times = take_turns(measures, settings.rounds)
        nanoseconds = (f"{1e9 * statistics.median(each):.1f}" for each in times.values())
        print_row(variants, layers, *nanoseconds, spread(ratios(times["Dynamo"], times[OURS]), 0))
