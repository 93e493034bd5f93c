"""Ops that sort, search and group, and what follows a size or an index that comes from data."""

import pytest
import torch
from compare import bounded, check_call
from torch.nn import functional as nn

import dimguard
from dimguard.torch import compile

EDGES = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 1, 1, -2, 0.5, 0.5, 300, -300])
Q = torch.tensor([0, 0.3, 0.5, 1])
TWICE = torch.tensor([1, 1])

CASES = {
    "scans": lambda x: [*x.cummax(0), *x.cummin(1), x.logcumsumexp(0), x.logcumsumexp(1)],
    "ranks": lambda x: [
        *(*x.median(0), x.nanmedian(0).values, x.median(), x.nanmedian(), x.kthvalue(2).values),
        *(x.nan_to_num().mode(0, True).values, *x[0, 0].median(0), x[:0].median()),
    ],
    "quantiles": lambda x: [
        *(x.quantile(Q, 0), x.nanquantile(0.4, keepdim=True), x.nanquantile(Q, 1, True)),
        *(x.nanquantile(Q, 0, interpolation=way) for way in ("higher", "midpoint", "nearest")),
    ],
    "searches": lambda x: [
        torch.searchsorted(x[1:, 0].sort().values, x),
        torch.searchsorted(x, x.flip(0), side="right", sorter=x.argsort(), out_int32=True),
        torch.bucketize(0.5, x[:, 1].sort().values, right=True),
    ],
    "groups": lambda x: [
        *x.nan_to_num().unique(return_inverse=True, return_counts=True),
        *(x > 0).unique(return_inverse=True, dim=0),
        *x.unique_consecutive(return_counts=True),
        (x > 0).unique_consecutive(dim=-2),
        x.nonzero_static(size=4),
        *((x > 0).sum(1).bincount(), (x > 0).sum(1).bincount(x[:, 0].half(), 6)),
    ],
    "strides": lambda x: [
        *(x[:, 1:].as_strided((2,), (1,)), (x.t() * 2).as_strided((2,), (2,), 0)),
    ],
    "decomposed": lambda x: [
        *(x.copysign(x.flip(0).nan_to_num() * -1), x.angle(), x.put(TWICE - 2, x[0, :2], True)),
        x.index_reduce(1, TWICE, x[:, :2], "amax", include_self=False),
    ],
}


@pytest.mark.parametrize("function", CASES.values(), ids=CASES)
@pytest.mark.filterwarnings("ignore:index_reduce")
def test_edge_values_at_every_size(function):
    fast = compile(function)
    for n in (4, 1, 2, 9, 40):
        check_call(fast, function, bounded(EDGES[torch.randint(len(EDGES), (n, 3))], 1, 40))
        check_call(fast, function, torch.randn(n, 3) * 100, tolerance=1e-4)
    assert fast.stats().compiles == 1


def test_the_rank_of_a_quantile_is_not_rounded():
    def function(x):
        return x.quantile(0.3, interpolation="higher")

    check_call(compile(function), function, torch.arange(11.0))


def test_ops_on_masked_values():
    def function(x):
        kept, rows, one = x[x > 0], x[x[:, 0] > 0], x[x == x.max()]
        joined = rows[:, 0].clone().add_(one), one + x, one * kept, kept - x[x > 0]
        return kept.logsumexp(0), rows.roll(1), nn.batch_norm(rows, Q[1:], Q[1:]), *joined

    fast = compile(function)
    for x in (torch.randn(5, 3), -torch.rand(2, 3), torch.rand(1, 3)):
        check_call(fast, function, bounded(x))
    with pytest.raises(dimguard.InputError, match="broadcast"):
        fast(torch.ones(2, 3))


def test_indexing_by_an_item_or_a_size():
    def function(x, place):
        k, last = place.item(), x.size(0) - 1
        x[k, ..., k] = 7
        return x[k], x[None, :, k], x[[0, 1], k, [1, 0]], x[x[..., 0] > 0, k], x[last, ..., k, 1:]

    fast = compile(function)
    for n, k in [(4, 1), (3, -3), (5, 2)]:
        check_call(fast, function, bounded(torch.randn(n, 3, 3), 3, 9), torch.tensor(k))
    assert fast.stats().compiles == 1
    with pytest.raises(dimguard.InputError):
        fast(torch.randn(4, 3, 3), torch.tensor(3))


def test_comparisons_give_data():
    def function(a, b):
        return torch.equal(a, b), a.allclose(b, atol=0.1), a.equal(b[None])

    fast, x = compile(function), torch.randn(3)
    for other in (x.clone(), x + 0.01, x + 1, x * torch.nan):
        check_call(fast, function, x, other)
    with pytest.raises(dimguard.DataDependentError):
        compile(lambda a, b: a if torch.equal(a, b) else b)(x, x + 1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.long().bincount(), "at least 0"),
        (lambda x: x.quantile(x), "from 0 to 1"),
        (lambda x: x.copysign(x.log()), "sign of a NaN"),
    ],
)
def test_bad_data_is_an_error(function, message):
    with pytest.raises(dimguard.InputError, match=message):
        compile(function)(torch.tensor([1.0, -1]))
