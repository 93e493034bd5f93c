"""The guard check alone, for layers of `a * b + c` on three tensors.

Each time is the mean over the variants, of trying them in order until one accepts the call.
"""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import torch
from command import report, save_shapes
from contest import Settings
from engines import OURS
from models import LAYER_WIDTH, write_layers
from tables import print_header, print_row, ratios, spread
from timing import take_turns

CASES = [(1, 1), (8, 1), (8, 100)]
CALLS = 16
REPEATS = 5000

Check = Callable[[], bool]


def time_ours(model: str, shapes: Path, variants: int) -> float:
    [run] = report("bench", model, "--shapes", shapes, "--policy=static")["runs"]
    if run["compiles"] != variants:
        raise SystemExit(f"{run['compiles']} variants were compiled, and not {variants}.")
    return 1e-9 * float(run["dispatch_ns"])


def dynamo_checks(sizes: range, layers: int) -> list[Check]:
    """All the guard checks that Dynamo runs when it is called once at each size."""

    def function(a: Any, b: Any, c: Any, layers: int) -> Any:
        for _ in range(layers):
            a = a * b + c
        return a

    torch._dynamo.reset()
    compiled = torch.compile(function, backend="eager", dynamic=False)
    calls = [
        {name: torch.ones(n, LAYER_WIDTH) for name in "abc"} | {"layers": layers} for n in sizes
    ]
    for arguments in calls:
        compiled(**arguments)
    entries = torch._dynamo.eval_frame._debug_get_cache_entry_list(function.__code__)
    roots = [entry.guard_manager.root for entry in entries]
    checks: list[Check] = []
    for arguments in calls:
        hit = [root.check(arguments) for root in roots].index(True)
        checks += [partial(root.check, arguments) for root in roots[: hit + 1]]
    return checks


def time_dynamo(checks: list[Check], calls: int) -> float:
    """Seconds for a call's checks, less Python's overhead, as measured on an empty guard."""
    empty = partial(torch._C._dynamo.guards.RootGuardManager().check, {})
    seconds = sum(timeit(check, number=REPEATS) - timeit(empty, number=REPEATS) for check in checks)
    return seconds / REPEATS / calls


def measure(settings: Settings) -> None:
    print_header("Variants", "Layers", "dimguard, ns", "Dynamo, ns", "Speed against Dynamo")
    for variants, layers in CASES:
        sizes = range(4, 4 + variants)
        model = write_layers(settings.folder / "layers.onnx", layers)
        shapes = save_shapes(settings.folder, ["n"], [(n,) for n in sizes] * (CALLS // variants))
        measures = {
            OURS: partial(time_ours, model, shapes, variants),
            "Dynamo": partial(time_dynamo, dynamo_checks(sizes, layers), variants),
        }
        times = take_turns(measures, settings.rounds)
        nanoseconds = (f"{1e9 * statistics.median(each):.1f}" for each in times.values())
        print_row(variants, layers, *nanoseconds, spread(ratios(times["Dynamo"], times[OURS]), 0))
