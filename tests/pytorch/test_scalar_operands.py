"""A number that varies is an operand as a Python number is."""

import pytest
import torch
from compare import bounded, check_call

import dimguard
from dimguard.torch import compile


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.arange(len(x)) < len(x) * 0.28,
        lambda x: (torch.arange(50) * (1 / len(x))).long(),
        lambda x: x[0] * 0.3 > len(x) / 10,
        lambda x: x[len(x) > 0],
    ],
)
def test_it_does_not_widen_the_op(function):
    fast = compile(function)
    fast(bounded(torch.ones(5)))
    for n in (3, 25, 41):
        check_call(fast, function, torch.ones(n))


def test_a_fill_that_overflows_raises():
    fast = compile(lambda x: torch.full([2], len(x) * 50, dtype=torch.uint8), policy="dynamic")
    assert fast(torch.ones(5)).tolist() == [250, 250]
    with pytest.raises(RuntimeError, match="cannot be converted"):
        fast(torch.ones(6))
    fast = compile(lambda x: torch.full([2], x.item(), dtype=torch.int32))
    assert fast(torch.tensor(-3)).tolist() == [-3, -3]
    with pytest.raises(dimguard.InputError):
        fast(torch.tensor(2**31))
