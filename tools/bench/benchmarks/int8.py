"""all-MiniLM-L6-v2 with int8 weights and activations quantised on the fly, on the same file.

A float that differs in its last bit can round to the next integer, and later layers spread that. So
two engines can differ by as much as quantising does, and each is held against the float32 model.
"""

from dataclasses import replace

import numpy as np
from contest import Contest, Settings
from engines import ENGINES, OURS, Engine, Inputs
from models import MINILM_DIMS, MINILM_SIZES, from_zoo, minilm, token_batch

PEER = "onnxruntime"
MAX_ERROR = 1.25
"""The error against float32, as a multiple of the peer's."""


def error_of(engine: Engine, exact: Engine, inputs: Inputs) -> float:
    return float(np.linalg.norm(engine(inputs)[0] - exact(inputs)[0]))


def measure(settings: Settings) -> None:
    contest = Contest(replace(settings, peers=[PEER]), tolerance=np.inf)
    contest.load(from_zoo("minilm_int8", MINILM_DIMS))
    exact = ENGINES[PEER](minilm(), settings.threads)
    errors = []
    for batch, length in MINILM_SIZES:
        label, inputs = f"{batch}x{length}", token_batch(batch, length)
        if not settings.wants(label):
            continue
        ours, theirs = (error_of(contest.engines[name], exact, inputs) for name in (OURS, PEER))
        if not ours <= MAX_ERROR * theirs:
            raise SystemExit(f"{label}: the error is {ours:.3g}, and {PEER}'s is {theirs:.3g}.")
        errors.append(ours / theirs)
        contest.call(label, inputs)
    if len(errors) > 1:
        contest.print_geometric_mean()
        print(f"\nError against float32, over {PEER}'s: {min(errors):.2f} to {max(errors):.2f}.")
