"""Einstein sums, whose graphs PyTorch would choose by the sizes that are 1."""

import pytest
import torch
from compare import bounded, check_call

from dimguard.torch import compile

SIZES = {"b": 2, "h": 3, "d": 4}


def operands(terms, n):
    return [torch.randn([SIZES.get(label, n) for label in term]) for term in terms]


@pytest.mark.parametrize(
    ("equation", "terms"),
    [
        ("bhij,bhjd->bhid", ["bhij", "bhjd"]),
        ("b h i d, b h j d -> j b i", ["bhid", "bhjd"]),
        ("...id,...i->...d", ["bhid", "bhi"]),
        ("i,i->", ["i", "i"]),
    ],
)
def test_one_variant_serves_a_length_of_one_too(equation, terms):
    fast, first = compile(lambda a, b: torch.einsum(equation, a, b)), operands(terms, 5)
    for x, term in zip(first, terms, strict=True):
        bounded(x, 1, 9, [k for k, label in enumerate(term) if label in "ij"], name="n")
    for given in (first, operands(terms, 1), operands(terms, 9)):
        check_call(fast, fast.original, *given)
    assert fast.stats().compiles == 1


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("bij,bjk->bik", [(1, 2, 3), (5, 3, 4)]),
        ("...ij,...jk->...ik", [(2, 3), (5, 3, 4)]),
        ("...ij,...jk->ik", [(5, 2, 3), (5, 3, 4)]),
        ("ij,jk->k", [(2, 3), (3, 4)]),
        ("ii,ij", [(3, 3), (3, 4)]),
    ],
)
def test_broadcasts_diagonals_and_lone_sums(equation, shapes):
    fast = compile(lambda a, b: torch.einsum(equation, a, b))
    check_call(fast, fast.original, *map(torch.randn, shapes))


@pytest.mark.parametrize("equation", ["ijd,kd->kij", "ijd,kd->jki", "ijd,kd->jik", "ijd,id->ji"])
def test_the_result_is_laid_out_as_in_eager(equation):
    fast = compile(lambda a, b: torch.einsum(equation, a, b))
    given = torch.randn(2, 3, 4), torch.randn(2, 4)
    assert check_call(fast, fast.original, *given).stride() == fast.original(*given).stride()
