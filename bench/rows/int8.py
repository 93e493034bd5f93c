"""all-MiniLM-L6-v2 with int8 weights and activations quantised on the fly, on the same file.

A float that differs in its last bit can round to the next integer, and later layers spread that. So
any two engines differ here by about as much as quantising does, and the check is loose.
"""

from dataclasses import replace

from common import token_batch
from contest import Contest, Settings
from models import MINILM_DIMS, from_zoo

from rows.minilm import SIZES

TOLERANCE = 0.25


def measure(settings: Settings) -> None:
    contest = Contest(replace(settings, peers=["onnxruntime"]), TOLERANCE)
    contest.load(from_zoo("minilm_int8", MINILM_DIMS))
    for batch, length in SIZES:
        contest.call(f"{batch}x{length}", token_batch(batch, length))
    if len(contest.lines) > 1:
        contest.print_geometric_mean()
