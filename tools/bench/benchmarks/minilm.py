"""all-MiniLM-L6-v2, one variant for batches of 1 to 64 and lengths of 1 to 512."""

from collections.abc import Callable
from functools import partial

import machine
from contest import Contest, Settings
from engines import OURS, Engine
from models import MINILM_SIZES, minilm, token_batch
from tables import ratios, spread
from timing import take_turns, time_warm

LAYERS = 6
WIDTH = 384


def matmul_flops(batch: int, length: int) -> int:
    # A layer has 12 * WIDTH * WIDTH weights (4 parts in attention and 8 in the feed-forward block),
    # and attention's two matmuls.
    return 2 * LAYERS * batch * length * (12 * WIDTH * WIDTH + 2 * length * WIDTH)


def print_share_of_peak(settings: Settings, engine: Engine, batch: int, length: int) -> None:
    measures: dict[str, Callable[[], float]] = {
        OURS: partial(time_warm, partial(engine, token_batch(batch, length))),
        "peak": lambda: matmul_flops(batch, length) / machine.peak_flops(settings.threads),
    }
    times = take_turns(measures, settings.rounds)
    shares = [100 * share for share in ratios(times["peak"], times[OURS])]
    print(f"\nPer cent of FMA peak at {batch}x{length}: {spread(shares, 0)}.")


def measure(settings: Settings) -> None:
    contest = Contest(settings)
    contest.load(minilm())
    for batch, length in MINILM_SIZES:
        contest.call(f"{batch}x{length}", token_batch(batch, length))
    if len(contest.rows) > 1:
        contest.print_geometric_mean()
    if settings.wants("8x128"):
        print_share_of_peak(settings, contest.engines[OURS], 8, 128)
