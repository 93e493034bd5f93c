"""The complex numbers of rotary embeddings."""

import pytest
import torch
from compare import bounded, check_call

import dimguard
from dimguard.torch import compile

ANGLES = torch.outer(torch.arange(64.0), torch.tensor([1, 0.1]))
TABLE = torch.polar(torch.ones_like(ANGLES), ANGLES)


def rotated(x, turns):
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * turns).flatten(2).type_as(x)


def test_rotary_embeddings():
    def function(x):
        n = x.size(0)
        computed = torch.polar(torch.ones(n, 2), ANGLES[:n]) * 1.5
        picked = TABLE[torch.arange(n).flip(0)].to(x.device).unsqueeze(1)
        tables = TABLE[:n].view(n, 1, 2), computed[:, None, :], picked
        return [rotated(x, each) for each in tables], computed.imag

    fast = compile(function)
    for n in (5, 1, 64):
        check_call(fast, function, bounded(torch.randn(n, 3, 4)))
    assert fast.stats().compiles == 1


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x: TABLE * x, lambda x: (TABLE + x).real, lambda x: TABLE.abs()),
        *(lambda x: (TABLE * 1j).real, lambda x: TABLE.conj().imag, lambda x: TABLE.float()),
        *(lambda x: x.cfloat().real, lambda x: torch.view_as_complex(x)[None].real.add_(1)),
    ],
)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_other_uses_are_refused(function):
    with pytest.raises(dimguard.UnsupportedError, match=r"complex|conj"):
        compile(function)(torch.ones(2))


def test_a_view_of_an_input_is_not_returned_as_a_copy():
    with pytest.raises(dimguard.UnsupportedError, match="returning an alias"):
        compile(lambda x: torch.view_as_real(torch.view_as_complex(x)[:1]))(torch.ones(2, 2))
