"""Random ops, by their statistics. The seed is fixed, and each bound is about five deviations."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from compare import bounded
from torch.nn import functional as nn

import dimguard
from dimguard.torch import compile

COUNT = 20_000
WEIGHTS = torch.tensor([0.0, 1, 3, 0, 4])

DRAWS = [
    *(torch.rand_like, torch.rand_like, torch.randn_like, lambda x: torch.randn(x.shape)),
    lambda x: torch.rand(x.shape, dtype=torch.float64),
    *(lambda x: x.clone().uniform_(-3, 5), lambda x: x.clone().normal_(2, 3)),
    *(lambda x: torch.normal(x, x * 2), lambda x: torch.normal(1.0, 0.5, x.shape)),
    *(lambda x: torch.randint(7, x.shape), lambda x: torch.randint_like(x, -2, 3)),
    *(lambda x: x.clone().random_(5, 9), lambda x: x.clone().exponential_(2)),
    *(lambda x: torch.bernoulli(x * 0.3), lambda x: x.bool().bernoulli_(0.8)),
    *(lambda x: nn.dropout(x, 0.25), lambda x: nn.dropout1d(x[:, None], 0.5)[:, 0]),
    lambda x: torch.multinomial(WEIGHTS, x.size(0), replacement=True),
    lambda x: torch.multinomial(x[:, None] * WEIGHTS, 2)[:, 1],
    lambda x: torch.multinomial(x[:, None] * WEIGHTS, 1)[:, 0],
    lambda x: torch.randperm(x.size(0)),
]


def distance(a, b):
    """The two-sample Kolmogorov-Smirnov statistic."""
    a, b = a.double().sort().values, b.double().sort().values
    ranks = [torch.searchsorted(each, torch.cat([a, b]), right=True) for each in (a, b)]
    return (ranks[0] - ranks[1]).abs().max().item() / len(a)


def test_draws_have_eager_distributions_and_are_independent():
    fast, x = compile(lambda x: [draw(x) for draw in DRAWS]), torch.ones(COUNT)
    first, second = fast(bounded(x, 1, COUNT)), fast(x)
    for got, wanted in zip(first, fast.original(x), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert distance(got, wanted) < 4 / math.sqrt(COUNT)
    rows = torch.stack([each.double() for each in first + second])
    correlations = torch.cat([rows, rows.roll(1, 1)]).corrcoef().fill_diagonal_(0)
    assert correlations.abs().max() < 5 / math.sqrt(COUNT)
    assert all(set(each.tolist()) == {1, 2, 4} for each in first[-4:-1])
    assert torch.equal(first[-1].sort().values, torch.arange(COUNT))
    assert [len(each) for each in fast(torch.ones(1))] == [1] * len(DRAWS)
    assert fast.stats().compiles == 1


def test_rounding_stays_below_the_upper_end():
    fast = compile(lambda: torch.rand(COUNT, dtype=torch.bfloat16))
    assert 0.99 < fast().max() < 1


def test_dropout_between_recurrent_layers():
    layer = torch.nn.RNN(1, 1, 2, nonlinearity="relu", bias=False, dropout=0.25)
    for weight in layer.parameters():
        weight.fill_(1)
    output, _ = compile(layer)(torch.ones(1, COUNT, 1))
    assert output.unique().tolist() == pytest.approx([0, 4 / 3])
    assert abs(output.mean() - 1) < 3 / math.sqrt(COUNT)


def test_the_seed_repeats_a_run_and_overlapping_calls_differ(tmp_path):
    fast, x = compile(torch.rand_like, freeze=True), torch.ones(8)
    runs = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append([fast(x).tolist() for _ in range(2)])
    assert runs[0] == runs[1] != runs[2]
    with ThreadPoolExecutor(4) as pool:
        assert len({tuple(each.tolist()) for each in pool.map(fast, [x] * 200)}) == 200
    fast.save(tmp_path / "noise.dga")
    saved = dimguard.load(tmp_path / "noise.dga")
    assert (saved.run([x.numpy()])[0] != saved.run([x.numpy()])[0]).all()


def test_an_unused_draw_leaves_nothing_behind(tmp_path):
    fast, x = compile(lambda x: (torch.rand([]), x * 2)[1], freeze=True), torch.ones(3)
    state = torch.get_rng_state()
    assert torch.equal(fast(x), x * 2)
    assert torch.equal(torch.get_rng_state(), state)
    fast.save(tmp_path / "plain.dga")
    assert b"random_key" not in (tmp_path / "plain.dga").read_bytes()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.rand(2, generator=torch.Generator()), "`generator`"),
        (lambda x: torch.randperm(300, dtype=torch.uint8), "fit uint8"),
        (torch.bernoulli, "from 0 to 1"),
        (lambda x: torch.normal(x, x), "deviation"),
        (lambda x: torch.multinomial(x, 1), "at least 0"),
        (lambda x: torch.multinomial(x * 0, 1, True), "all be 0"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(dimguard.Error, match=message):
        compile(function)(torch.tensor([0.5, -1]))
