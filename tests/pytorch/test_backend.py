"""torch.compile(backend="dimguard"), and ops of torch.library through both entry points."""

import importlib.metadata
import runpy

import pytest
import torch
from compare import assert_same, bounded, check_call, check_sizes
from torch._dynamo.backends import registry

import dimguard
import dimguard.torch


def through_dynamo(function, **options):
    return torch.compile(function, backend="dimguard", **options)


@pytest.mark.parametrize("has_entry_point", [False, True])
def test_the_name_is_registered_once(monkeypatch, has_entry_point):
    def load():
        return runpy.run_path(dimguard.torch._backend.__file__)["backend"]

    entry_point = importlib.metadata.entry_points(group="torch_dynamo_backends")["dimguard"]
    assert entry_point.load() is dimguard.torch.backend
    monkeypatch.setattr(type(entry_point), "load", lambda _: load())
    monkeypatch.setattr(registry, "_COMPILER_FNS", {})
    monkeypatch.setattr(registry, "_BACKENDS", {"dimguard": entry_point} if has_entry_point else {})
    if not has_entry_point:
        load()
        assert "dimguard" in registry._COMPILER_FNS
    assert registry.lookup_backend("dimguard").__name__ == "backend"


def test_symbolic_sizes_take_one_compile():
    graphs = []

    def backend(*arguments):
        graphs.append(dimguard.torch.backend(*arguments, options={"threads": 1}))
        return graphs[-1]

    def function(x, y, k, scale):
        return torch.cat([x, x])[:k].sum(0) * scale + y.view(x.size(0), 2).mean()

    fast = torch.compile(function, backend=backend, dynamic=True)
    for n, k, scale in [(5, 2, 0.5), (9, 7, 1.5), (4, 3, -2.0)]:
        check_call(fast, function, torch.randn(n, 3), torch.randn(2 * n), k, scale)
    assert [each.compiled.stats().compiles for each in graphs] == [1]


def test_sizes_zero_and_one_and_a_break_in_the_graph():
    def function(x):
        y = x + 100 if x.size(0) == 1 else x * 2
        return y.add_(1) if y.sum() > 0 else x.mul_(3)

    fast = through_dynamo(function)
    for n in (4, 1, 0, 7, 2):
        check_call(fast, function, torch.randn(n))


def test_a_float_that_an_op_needs_as_a_number():
    def function(x, eps):
        return torch.nn.functional.layer_norm(x, [3], eps=eps)

    fast = through_dynamo(function, dynamic=True)
    for eps in (0.1, 0.9, 0.1):
        check_call(fast, function, torch.randn(2, 3), eps)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, digits=-1: x + round(x.size(0), digits),
        lambda x: x + round(x.size(0), ndigits=-1),
        lambda x: x + 1 if round(abs(x.size(0)), -1) == 20 else x,
    ],
)
def test_a_size_that_dynamo_would_not_round_is_refused(function):
    check_call(through_dynamo(function, dynamic=False), function, torch.ones(17))
    torch.compiler.reset()
    with pytest.raises(Exception, match="`round` of a dynamic size"):
        through_dynamo(function, dynamic=True)(torch.ones(17))


def test_other_rounding_is_left_to_dynamo():
    def function(x):
        return x.view(-1) * round(x.size(0) * 2) + round(x.size(0), 1)

    check_call(through_dynamo(function, dynamic=True), function, torch.ones(17))


def test_a_branch_on_a_negative_divisor_is_not_taken_for_other_sizes():
    def once(x, by=-3):
        return x + 1 if x.size(0) // 2 // by < -1 else x * 2

    def twice(x):
        return x + 1 if x.size(0) // -2 // -3 < 2 else x * 2

    # Dynamo's own guards from 8 would pass 7 in the first, and 11 in the second.
    fast = through_dynamo(once, dynamic=True)
    for n in (8, 7, 11):
        check_call(fast, once, torch.randn(n))
    fast = through_dynamo(twice, dynamic=True)
    check_call(fast, twice, torch.randn(8))
    with pytest.raises(AssertionError, match="11 not in"):  # Tracing there, it finds its mistake.
        fast(torch.randn(11))


@pytest.mark.parametrize("dynamic", [True, None], ids=["as symbols", "as constants"])
def test_a_branch_on_two_negative_variables_is_not_taken_for_other_sizes(dynamic):
    def function(x, a, b):
        return x + 1 if x.size(0) // a // b % 2 else x * 2

    # Folded, the quotient is 1 at both sizes. In Python it is 2 at 11.
    fast = through_dynamo(function, dynamic=dynamic)
    for x in (torch.randn(8), torch.randn(11)):
        torch._dynamo.maybe_mark_dynamic(x, 0)
        check_call(fast, function, x, -2, -3)


@pytest.mark.parametrize(
    "quotient",
    [
        lambda n, m: n // 2 * 2 // -6,
        lambda n, m: n // 2 * m // (-3 * m),
        lambda n, m: max(n // 2, 1) // -3,
    ],
    ids=["constant factor", "symbolic factor", "maximum"],
)
def test_a_branch_on_a_quotient_that_dynamo_simplifies_first(quotient):
    def function(x):
        return x + 1 if quotient(*x.shape) % 2 else x * 2

    fast = through_dynamo(function, dynamic=True)
    for rows in (8, 7):
        check_call(fast, function, torch.randn(rows, 3))


def test_two_quotients_that_dynamo_merges_are_refused():
    def function(x):
        return x + x.size(0) // 2 // -3, x + x.size(0) // -6

    with pytest.raises(Exception, match="Dynamo miscomputes"):
        through_dynamo(function, dynamic=True)(torch.ones(7))


def test_a_branch_that_dynamo_misjudges_without_a_guard_is_refused():
    def function(x):
        return x + 1 if x.size(0) // 4 // -3 < 0 else x * 2

    with pytest.raises(Exception, match="Dynamo miscomputes"):
        through_dynamo(function, dynamic=True)(torch.ones(3))
    check_call(through_dynamo(function, dynamic=False), function, torch.full([3], 5.0))


def test_other_quotients_stay_dynamic():
    def function(x):
        n = x.size(0)
        return x + 1 if n // 2 // x.size(1) < -(n // -3) else x * 2

    fast = through_dynamo(function, dynamic=True)
    check_call(fast, function, torch.randn(8, 3))
    with torch.compiler.set_stance("fail_on_recompile"):
        check_call(fast, function, torch.randn(11, 4))


def test_the_backend_names_an_unsupported_op():
    with pytest.raises(dimguard.UnsupportedError, match="linalg_inv"):
        through_dynamo(torch.linalg.inv)(torch.eye(2))


@torch.library.custom_op("tests::positives", mutates_args=("calls",))
def positives(
    x: torch.Tensor, calls: torch.Tensor, rows: int, *, label: str = "", by: float = 1.0
) -> tuple[torch.Tensor, torch.Tensor]:
    if x.isnan().any():
        raise ArithmeticError(label)
    calls += 1
    return x[x > 0] * by, x.new_ones(rows + 1, 2).t()


@positives.register_fake
def _(x, calls, rows, *, label="", by=1.0):
    count = torch.library.get_ctx().new_dynamic_size()
    return x.new_empty(count), x.new_empty(rows + 1, 2).t()


@torch.library.custom_op("tests::count_positives", mutates_args=())
def count_positives(x: torch.Tensor, offset: int) -> int:
    return int((x > 0).sum()) + offset


@torch.library.custom_op("tests::has_positives", mutates_args=())
def has_positives(x: torch.Tensor) -> bool:
    return bool((x > 0).any())


count_positives.register_fake(lambda x, offset: torch.library.get_ctx().new_dynamic_size() + offset)
has_positives.register_fake(lambda x: torch.library.get_ctx().new_dynamic_size() > 0)


def test_a_custom_ops_number_is_its_own_or_the_op_is_refused():
    scaled = dimguard.torch.compile(lambda x: x * count_positives(x, 0))
    assert scaled(torch.ones(3)).tolist() == [3, 3, 3]
    assert scaled(torch.tensor([2.0, -1])).tolist() == [2, -1]
    with pytest.raises(dimguard.UnsupportedError, match="a fake rule that computes the number"):
        dimguard.torch.compile(lambda x: x * count_positives(x, 1))(torch.ones(3))
    with pytest.raises(dimguard.Error, match="needs a tensor's data"):
        dimguard.torch.compile(lambda x: x * has_positives(x))(torch.ones(3))


def calls_back(x, calls):
    kept, ones = positives(x.sin(), calls, x.size(0), label="not a number", by=3.0)
    return kept + 1, ones.sum(1) * calls


@pytest.mark.parametrize(
    "compile", [dimguard.torch.compile, lambda f: through_dynamo(f, fullgraph=True)]
)
def test_a_custom_op_is_called_back(compile):
    fast, calls = compile(calls_back), torch.zeros(())
    for n in (4, 6, 1):
        check_call(fast, calls_back, torch.randn(n), calls)
    assert_same(calls, torch.tensor(3.0))
    with pytest.raises(ArithmeticError, match="not a number"):
        fast(torch.full([4], torch.nan), calls)


@torch.library.custom_op("tests::count_and_add", mutates_args=("a",))
def count_and_add(a: torch.Tensor, b: torch.Tensor) -> None:
    a.add_(1).add_(b)


def test_a_custom_op_sees_its_own_changes():
    def function(x):
        y = x * 1
        count_and_add(y, y)
        count_and_add(y[:2], y[2:])
        return y

    check_sizes(dimguard.torch.compile(function), [4])
    x = torch.ones(4)
    with pytest.raises(dimguard.UnsupportedError, match="overlaps another"):
        dimguard.torch.compile(lambda x: count_and_add(x[1:], x[:-1]))(x)
    with pytest.raises(dimguard.UnsupportedError, match="input 'b' too, which overlaps it"):
        dimguard.torch.compile(lambda a, b: count_and_add(a, b))(x[1:], x[:-1])
    assert x.tolist() == [1, 1, 1, 1]


@torch.library.custom_op("tests::halves", mutates_args=())
def halves(parts: list[torch.Tensor]) -> list[torch.Tensor]:
    return [part[: len(part) // 2].clone() for part in parts]


def test_a_fake_rule_is_needed_and_held_to():
    def function(x):
        return torch.cat(halves([x, x + 1]))

    with pytest.raises(dimguard.UnsupportedError, match=r"tests::halves.*register_fake"):
        dimguard.torch.compile(function)(torch.ones(4))
    halves.register_fake(lambda parts: [part.new_empty(part.size(0) // 2) for part in parts])
    fast = dimguard.torch.compile(function)
    fast(bounded(torch.ones(4)))
    check_sizes(fast, [1, 2, 7])
    assert fast.stats().compiles == 1
    halves.register_fake(lambda parts: [torch.empty_like(part) for part in parts])
    with pytest.raises(dimguard.Error, match="tests::halves"):
        dimguard.torch.compile(function)(torch.ones(4))
