"""Loops and branches that are decided while running."""

import pytest
import torch
from compare import assert_same, bounded, check_call

import dimguard
from dimguard.torch import compile

W = torch.linspace(-1, 1, 9).reshape(3, 3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2, batch_first=True),
        lambda: torch.nn.GRU(3, 4, 2, dropout=0.5).eval(),
        lambda: torch.nn.RNN(3, 4, bias=False, nonlinearity="relu", bidirectional=True),
    ],
    ids=["lstm", "gru", "rnn"],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_a_recurrent_layer_has_one_variant(make):
    layer = make()
    fast = compile(layer, dims={"input[0]": (1, 99), "input[1]": (1, 99)})
    for sizes in [(3, 2), (1, 1), (12, 1), (1, 12)]:
        check_call(fast, layer, torch.randn(*sizes, 3))
    assert fast.stats().compiles == 1


def test_a_recurrent_layer_goes_on_from_a_state():
    layer = torch.nn.LSTM(3, 4)
    fast = compile(layer)
    for n in (5, 1):
        check_call(fast, layer, bounded(torch.randn(n, 3)), (torch.randn(1, 4), torch.randn(1, 4)))


def test_a_branch_that_no_data_takes_needs_no_option():
    def function(x):
        return x * 2 if (x.argmax(1) > 2).any() else x + 1

    check_call(compile(function), function, bounded(torch.randn(4, 3)))


@pytest.mark.parametrize(
    "is_odd", [lambda x: x.isnan().any(), lambda x: x.nan_to_num(99).max().item() > 50]
)
def test_a_branch_on_data_may_be_asserted_untaken(is_odd):
    def function(x):
        return x.nan_to_num() if is_odd(x) else x + 1

    with pytest.raises(dimguard.DataDependentError, match="assert_untaken"):
        compile(function)(torch.ones(3))
    fast = compile(function, assert_untaken=True)
    for n in (3, 1, 9):
        check_call(fast, function, bounded(torch.randn(n)))
    assert fast.stats().compiles == 1
    with pytest.raises(dimguard.InputError, match="must be false") as raised:
        fast(torch.tensor([1, torch.nan]))
    assert "test_control_flow.py" in raised.value.where


@pytest.mark.parametrize("amount", [lambda n: -n % 4, lambda n: (4 - n % 4) % 4])
def test_padding_that_is_skipped_where_it_is_0_has_one_variant(amount):
    def function(x, shift):
        n, extra = x.size(0), amount(x.size(0))
        if extra > 0:
            x = torch.nn.functional.pad(x, (0, extra))
            x = x + shift if shift else x
        return x.view(x.size(0) // 4, 4).softmax(1).flatten()[:n]

    fast = compile(function)
    for n in (9, 1, 4, 8, 63, 64):
        check_call(fast, function, bounded(torch.randn(n)), 0.0)
    assert fast.stats().compiles == 1
    with pytest.raises(dimguard.ConstraintViolationError):
        fast(bounded(torch.randn(9)), 1.0)


def plain_cond(flag, yes, no, operands):
    return (yes if flag else no)(*operands)


def on_data(x, cond=torch.cond):
    def yes(y):
        inner = cond(y[0, 0] > 0, torch.sin, lambda z: z * x.size(0), (y @ W,))
        return {"all": inner.add_(1), "some": y[y > 0]}

    found = cond(x.sum() > 0, yes, lambda y: {"all": y, "some": x[:, 0] * 2}, (x,))
    return found["all"] + x, found["some"].sum()


def on_sizes(x, cond=torch.cond):
    y = cond(x.size(0) > 4, torch.cos, lambda y: y @ W, (x,))
    return cond(x.size(0) > 2, lambda: y[2] * 2, lambda: y[0] + 1, ())


@pytest.mark.parametrize("function", [on_data, on_sizes])
def test_cond_has_one_variant(function):
    fast = compile(function)
    for n in (6, 1, 2, 3, 4, 5):
        x = torch.randn(n, 3)
        for each in (x, -x):
            assert_same(fast(bounded(each)), function(each, plain_cond))
    assert fast.stats().compiles == 1


def test_cond_through_the_backend():
    def function(x):
        y = torch.cond(x.sum() > 0, lambda y: y * y.size(0), lambda y: y @ W, (x,))
        return torch.cond(x.size(0) > 4, torch.sin, torch.cos, (y,))

    fast = torch.compile(function, backend="dimguard", fullgraph=True, dynamic=True)
    for x in (torch.rand(6, 3), -torch.rand(6, 3), -torch.rand(2, 3)):
        y = x * len(x) if x.sum() > 0 else x @ W
        assert_same(fast(x), y.sin() if len(x) > 4 else y.cos())


def test_state_that_a_side_reads_is_guarded():
    side, x = torch.nn.LeakyReLU(0.5), -torch.ones(3)
    fast = compile(lambda x: torch.cond(x[0] < 0, side, torch.sin, (x,)))
    assert_same(fast(x), x * 0.5)
    side.negative_slope = 0.25
    assert_same(fast(x), x * 0.25)


def test_only_the_chosen_side_checks_its_data():
    fast = compile(lambda k: torch.cond(k.max() < 3, lambda: W[k], lambda: W[k * 0], ()))
    assert_same([fast(torch.tensor([k])) for k in (1, 5)], [W[[1]], W[[0]]])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.cond(x[0] > 0, lambda: x.add_(1) * 2, lambda: x * 3, ()),
        lambda x: torch.cond(x[0] > 0, lambda: x, lambda: x * 3, ()).add_(1),
    ],
)
def test_a_write_that_would_cross_a_branch_is_refused(function):
    with pytest.raises(dimguard.UnsupportedError, match=r"torch\.cond"):
        compile(function)(torch.ones(3))


def test_a_result_of_cond_has_its_sides_layout():
    def function(x, other):
        y = torch.cond(x.sum() > 0, lambda: x.t() * 1, lambda: other(x) * 2)
        y.contiguous().add_(1)
        return y

    x = torch.arange(4.0).view(2, 2)
    assert torch.equal(compile(function)(x, torch.t), x.t())
    with pytest.raises(dimguard.UnsupportedError, match="two layouts"):
        compile(function)(x, torch.neg)
