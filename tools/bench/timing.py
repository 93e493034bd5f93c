"""Times contestants in turns, so that none has the machine in a better state."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

TURN_SECONDS = 0.15
IDLE_SECONDS = 0.01
MAX_IDLE_WAITS = 100

Times = dict[str, list[float]]
"""For each contestant, its seconds in each round."""

Result = TypeVar("Result")


def await_idle_threads() -> None:
    """Engines keep their threads spinning after a call, which would slow the next engine."""
    for _ in range(MAX_IDLE_WAITS):
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - before < IDLE_SECONDS / 10:
            return
    raise SystemExit("An engine's threads do not stop spinning, so no timing would be fair.")


def time_once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    del result  # Freed only now, so that freeing is not timed.
    return seconds


def time_warm(work: Callable[[], object]) -> float:
    """The median time over about TURN_SECONDS of calls, after one warm-up call."""
    calls = max(1, round(TURN_SECONDS / time_once(work)))
    return statistics.median(time_once(work) for _ in range(calls))


def take_turns(measures: Mapping[str, Callable[[], float]], rounds: int) -> Times:
    """Runs each measure once a round, rotating which one goes first."""
    names = list(measures)
    times: Times = {name: [] for name in names}
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            await_idle_threads()
            times[name].append(measures[name]())
    return times


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def peak_mebibytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) // 1024
