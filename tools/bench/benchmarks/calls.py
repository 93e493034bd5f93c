"""A Python call of `a * b + c` on three arrays of 4 by 8, which is nearly all overhead."""

import statistics
from functools import partial
from timeit import timeit

from contest import Settings, difference
from engines import ENGINES, OURS, Engine, Inputs, Model
from models import LAYER_WIDTH, normal, write_layers
from tables import print_header, print_row, ratios, spread
from timing import take_turns

CALLS = 5000


def time_call(engine: Engine, inputs: Inputs) -> float:
    return timeit(partial(engine, inputs), number=CALLS) / CALLS


def measure(settings: Settings) -> None:
    path = write_layers(settings.folder / "calls.onnx", layers=1)
    model = Model(path, {"n": (1, 64)}, lambda: lambda a, b, c: a * b + c)
    inputs = {name: normal(4, LAYER_WIDTH, seed=k) for k, name in enumerate(["a0", "b", "c"])}
    engines = {name: ENGINES[name](model, settings.threads) for name in [OURS, *settings.peers]}
    for name, engine in engines.items():
        if not difference(engine(inputs), [inputs["a0"] * inputs["b"] + inputs["c"]]) < 1e-6:
            raise SystemExit(f"{name} gives another result, so nothing was timed.")
    measures = {name: partial(time_call, engine, inputs) for name, engine in engines.items()}
    times = take_turns(measures, settings.rounds)
    print_header("Engine", "µs", "dimguard's time over it")
    for name, seconds in times.items():
        microseconds = f"{1e6 * statistics.median(seconds):.2f}"
        print_row(name, microseconds, "" if name == OURS else spread(ratios(times[OURS], seconds)))
