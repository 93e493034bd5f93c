"""From nothing to MiniLM's first answer at 1x16, with no cache.

dimguard's time is a whole process. Peers are spared starting Python and importing, and PyTorch
also reading the weights. It compiles once, for all rounds.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from command import report
from contest import TOLERANCE, Settings, difference
from engines import ENGINES, OURS, Model, load_and_run
from models import minilm, minilm_module, token_batch
from tables import print_comparison
from timing import in_new_process, take_turns, time_once

INPUTS = token_batch(1, 16)


def time_cold_torch(cache: Path, threads: int) -> float:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    module = minilm_module()
    model = replace(minilm(), module=lambda: module)
    return time_once(partial(load_and_run, "torch.compile", model, threads, INPUTS))


def peer_measure(name: str, model: Model, settings: Settings) -> Callable[[], float]:
    if name == "torch.compile":
        seconds = in_new_process(time_cold_torch, settings.folder / "inductor", settings.threads)
        return lambda: seconds
    answer = np.load(settings.folder / "0" / "output_0.npy")
    if not difference([answer], ENGINES[name](model, settings.threads)(INPUTS)) <= TOLERANCE:
        raise SystemExit(f"{name} gives another answer, so it was not timed.")
    return partial(time_once, partial(load_and_run, name, model, settings.threads, INPUTS))


def measure(settings: Settings) -> None:
    model = minilm()
    saved = settings.folder / "inputs.npz"
    np.savez(saved, allow_pickle=False, **INPUTS)
    options = ["--out", settings.folder, f"--threads={settings.threads}", *model.declarations()]
    run = partial(report, "run", model.path, saved, *options)
    run()
    measures = {name: peer_measure(name, model, settings) for name in settings.peers}
    times = take_turns({OURS: partial(time_once, run), **measures}, settings.rounds)
    print_comparison(["Engine", "ms", "dimguard's speed against it"], times, OURS)
