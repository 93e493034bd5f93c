"""MiniLM at 1x32, called from several threads at once, in calls a second.

The default options are held against each setting of `threads` that one could make by hand.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from contest import Settings
from engines import ENGINES, OURS, Engine
from models import minilm, token_batch
from tables import print_header, print_row, ratios, spread
from timing import take_turns

CALLERS = (1, 2, 8)
CALLS = 240
DEFAULT = "default"


def seconds_per_call(engine: Engine, callers: int) -> float:
    batch = token_batch(1, 32)

    def call_in_turn(_: int) -> None:
        for _ in range(CALLS // callers):
            engine(batch)

    with ThreadPoolExecutor(callers) as threads:
        start = time.perf_counter()
        list(threads.map(call_in_turn, range(callers)))
        return (time.perf_counter() - start) / CALLS


def measure(settings: Settings) -> None:
    by_hand = {f"{count}": count for count in range(1, settings.threads + 1)}
    engines = {
        name: ENGINES[OURS](minilm(), count) for name, count in ({DEFAULT: 0} | by_hand).items()
    }
    for engine in engines.values():
        engine(token_batch(1, 32))
    print_header("Callers", "Calls a second", "Best `threads`", "Share of its throughput")
    for callers in CALLERS:
        measures = {
            name: partial(seconds_per_call, each, callers) for name, each in engines.items()
        }
        times = take_turns(measures, settings.rounds)
        best = min(by_hand, key=lambda name: sorted(times[name])[settings.rounds // 2])
        rate = spread([1 / each for each in times[DEFAULT]], 0)
        print_row(callers, rate, best, spread(ratios(times[best], times[DEFAULT])))
