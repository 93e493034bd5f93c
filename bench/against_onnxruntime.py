"""Measure all-MiniLM-L6-v2 in dimguard and ONNX Runtime, taking turns.

Speed is ONNX Runtime's time over dimguard's within a round: above 1, dimguard is faster.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from common import (
    DIMGUARD,
    TOLERANCE,
    dim_options,
    minilm_path,
    onnxruntime_session,
    print_header,
    print_row,
    processor_name,
    token_batch,
)
from library import Function

SIZES = ["1x8", "1x16", "1x128", "8x128", "1x512", "32x32"]
DIMS = ["batch_size=1:64", "sequence_length=1:512"]
TURN_SECONDS = 0.2
IDLE_SECONDS = 0.1  # Both keep their threads spinning after a call, which would slow the other.

Work = Callable[[], object]


def time_once(work: Work) -> float:
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    del result  # Freeing a session is no part of loading it.
    return seconds


def time_warm(work: Work) -> float:
    calls = max(2, round(TURN_SECONDS / time_once(work)))
    return statistics.median(time_once(work) for _ in range(calls))


@dataclass
class Contest:
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)

    @property
    def speeds(self) -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def print(self, name: str) -> None:
        times = (f"{1e3 * statistics.median(each):.2f}" for each in (self.ours, self.theirs))
        print_row(name, *times, describe(self.speeds))


def describe(speeds: list[float]) -> str:
    return f"{statistics.median(speeds):.2f} ({min(speeds):.2f} to {max(speeds):.2f})"


def alternate(ours: Work, theirs: Work, measure: Callable[[Work], float], rounds: int) -> Contest:
    contest = Contest()
    turns = [(ours, contest.ours), (theirs, contest.theirs)]
    for _ in range(rounds):
        for work, times in turns:
            time.sleep(IDLE_SECONDS)
            times.append(measure(work))
        turns.reverse()
    return contest


def largest_difference(function: Function, session: Any, size: list[int]) -> float:
    inputs = token_batch(*size)
    [wanted] = session.run(None, inputs)
    got = np.empty_like(wanted)
    function.run(inputs, got)
    return float(np.abs(got - wanted).max())


def compare_calls(model: str, sizes: list[list[int]], threads: int, rounds: int) -> None:
    function = Function(model, DIMS, threads)
    session = onnxruntime_session(model, threads)
    worst = np.max([largest_difference(function, session, size) for size in sizes])
    if not worst <= TOLERANCE:
        raise SystemExit(f"The outputs differ by {worst:.1e}, so nothing was timed.")
    print(f"The outputs agree within {worst:.1e}.")

    print_header("Batch x length", "dimguard, ms", "ONNX Runtime, ms", "Speed (range)")
    contests = []
    for batch, length in sizes:
        inputs = token_batch(batch, length)
        ours, theirs = partial(function.run, inputs), partial(session.run, None, inputs)
        contests.append(alternate(ours, theirs, time_warm, rounds))
        contests[-1].print(f"{batch} x {length}")
    by_round = zip(*(contest.speeds for contest in contests), strict=True)
    print_row("Geometric mean", "", "", describe(list(map(statistics.geometric_mean, by_round))))


def command(*words: object, status: int = 0) -> None:
    done = subprocess.run([DIMGUARD, *map(str, words)], capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise SystemExit(f"dimguard exited with {done.returncode}: {done.stderr}")


def compare_starts(model: str, threads: int, rounds: int) -> None:
    """Ours is a whole process. Theirs is spared starting Python and importing the library."""
    inputs = token_batch(1, 16)
    load = partial(onnxruntime_session, model, threads)

    def load_and_run() -> Any:
        session = load()
        return session, session.run(None, inputs)

    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "inputs.npz")
        np.savez(saved, allow_pickle=False, **inputs)
        run = ["run", model, saved, "--out", folder, "--threads", threads, "--no-cache"]
        declared = dim_options(DIMS)
        too_long = dim_options([DIMS[0], "sequence_length=1:1024"])
        contests: dict[str, tuple[Work, Work]] = {
            "`run` to the first answer; load and call": (
                partial(command, *run, *declared),
                load_and_run,
            ),
            "`check` that passes; load": (partial(command, "check", model, *declared), load),
            "`check` that finds a fix; load": (
                partial(command, "check", model, *too_long, status=1),
                load,
            ),
        }
        print_header("From cold", "dimguard, ms", "ONNX Runtime, ms", "Speed (range)")
        for name, (ours, theirs) in contests.items():
            alternate(ours, theirs, time_once, rounds).print(name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=SIZES, metavar="BATCHxLENGTH")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["calls", "starts"], help="measure one table")
    parser.add_argument("--model", help="another export of the model; the default is downloaded")
    given = parser.parse_args()

    model = given.model or minilm_path()
    print(f"{processor_name()}, {given.threads} threads, ONNX Runtime {onnxruntime.__version__}.")
    print(f"Medians of {given.rounds} rounds.")
    if given.only != "starts":
        sizes = [list(map(int, size.split("x"))) for size in given.sizes]
        compare_calls(model, sizes, given.threads, given.rounds)
    if given.only != "calls":
        compare_starts(model, given.threads, given.rounds)


if __name__ == "__main__":
    main()
