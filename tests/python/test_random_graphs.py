"""The first few of the random graphs that `./dev fuzz graphs verdicts` goes on with."""

import pytest
import random_verdicts
from random_graphs import compare


@pytest.mark.parametrize("seed", range(12))
def test_compiled_eager_and_onnx_runtime_agree(seed):
    compare(seed)


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_verdicts_agree_with_brute_force(first):
    kinds = [random_verdicts.compare(seed, runs=seed == first) for seed in range(first, first + 25)]
    assert {"proven", "constraint_violation"} <= set(kinds)
    assert kinds.count("unproven") <= 3
