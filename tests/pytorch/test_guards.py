"""What PyTorch assumes while capturing becomes guards."""

import math

import numpy as np
import pytest
import torch
from compare import bounded, check_call, check_sizes

import dimguard
from dimguard.torch import compile, mark_dynamic, mark_static


def twice(x):
    return x * 2


def odd_at_one(x):
    return x + 100 if x.shape[0] == 1 else x * 2


@pytest.mark.parametrize("example", [1, 2, 64])
def test_one_compile_serves_the_bounds(example):
    fast = compile(twice)
    fast(bounded(torch.ones(example)))
    check_sizes(fast, range(1, 65))
    assert fast.stats().compiles == 1
    assert fast.guards()["covered"]
    with pytest.raises(dimguard.ConstraintViolationError) as raised:
        fast(torch.ones(65))
    assert raised.value.counterexample == {"x[0]": 65}


@pytest.mark.parametrize("example", [1, 5])
def test_a_branch_on_one_is_a_violation(example):
    fast = compile(odd_at_one)
    with pytest.raises(dimguard.ConstraintViolationError) as raised:
        fast(bounded(torch.ones(example)))
    assert raised.value.counterexample == {"x[0]": 1}
    assert raised.value.where == f"{__file__}:{odd_at_one.__code__.co_firstlineno + 1}"
    fixed = compile(odd_at_one, **raised.value.fix_options)
    check_sizes(fixed, [2, 64])
    fast(bounded(torch.ones(5), 2))  # The marks that failed are not kept.


MLP = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.GELU(), torch.nn.Linear(8, 2))
VARIANTS = {
    "identity": (lambda x: x, 1),
    "twice": (twice, 1),
    "mlp": (MLP, 1),
    "clamped slice": (lambda x: x[:8].cumsum(0), 1),
    "contiguous": (lambda x: x.t().contiguous().reshape(-1), 1),
    "size as a number": (lambda x: (x * x.size(0), x.size(0) + 1), 1),
    "size as a float": (lambda x: x * (x.size(0) + 1) ** -0.5, 1),
    "len, int and sqrt": (lambda x: x * len(x) * int(x.size(0) / 2) * math.sqrt(len(x)), 1),
    "size in a tensor": (lambda x: x + torch.tensor(x.size(0)), 1),
    "isinstance": (lambda x: x + isinstance(x.size(0), int), 1),
    "branch on one": (odd_at_one, 2),
    "branch on zero": (lambda x: x.sum(0) + (7 if x.size(0) == 0 else 0), 2),
    "squeeze": (lambda x: x.squeeze(0).sum(0), 2),
    "size as text": (lambda x: x * {"3": 5}.get(f"{x.size(0)}", 1), 2),
    "parity": (lambda x: x.sin() if x.size(0) % 2 else x.cos(), 2),
    "rounded": (lambda x: x.sin() if math.ceil(x.size(0) / 4) > 2 else x.cos(), 2),
    "root": (lambda x: x.sin() if x.size(0) ** 0.5 > 3 else x.cos(), 2),
    "other results": (lambda x: (x + 1, "two") if x.size(0) > 9 else [x, x - 1, x * 3], 2),
}


@pytest.mark.parametrize(("function", "variants"), VARIANTS.values(), ids=VARIANTS)
def test_cover_is_right_at_every_size(function, variants):
    fast = compile(function, cover=True)
    fast(bounded(torch.ones(5, 3), 0, 12))
    check_sizes(fast, range(13), 3)
    assert fast.stats().compiles == variants


@pytest.mark.parametrize("name", ["twice", "branch on one", "squeeze", "root", "other results"])
@pytest.mark.parametrize("policy", ["auto", "dynamic"])
def test_a_miss_captures_again(name, policy):
    check_sizes(compile(VARIANTS[name][0], policy=policy), [5, 1, 0, 9, 10, 2, 1, 5], 3)


@pytest.mark.parametrize(
    "function", [lambda x: x * len(range(len(x))), lambda x: x / math.gamma(x.size(0))]
)
def test_what_cannot_be_stated_specialises(function):
    with pytest.raises(dimguard.ConstraintViolationError):
        compile(function)(bounded(torch.ones(2), 2, 4))
    x = torch.ones(3)
    mark_dynamic(x, 0)
    with pytest.raises(dimguard.ConstraintViolationError, match="makes it the constant 3"):
        compile(function)(x)
    fast = compile(function, cover=True)
    fast(bounded(torch.ones(2), 2, 4))
    check_sizes(fast, [2, 3, 4])
    assert fast.stats().compiles == 3


def test_a_first_call_outside_the_bounds_is_given_a_fix():
    with pytest.raises(dimguard.ConstraintViolationError) as raised:
        compile(twice)(bounded(torch.ones(8), 2, 5))
    assert (raised.value.counterexample, raised.value.fix) == ({"x[0]": 8}, ["--dim", "x[0]=2:8"])


def test_a_product_of_sizes_may_be_zero_by_either():
    fast = compile(lambda x: x[1:].roll(1, 0).sum() + (x[1:].numel() == 0), policy="dynamic")
    for sizes in [(3, 0), (1, 2), (3, 2)]:
        check_call(fast, fast.original, torch.randn(sizes))


def test_equal_examples_stay_separate_dims():
    fast = compile(lambda a, b: a.sum() * a.size(0) + b.size(0))
    fast(bounded(torch.ones(4)), bounded(torch.ones(4)))
    check_call(fast, fast.original, torch.ones(2), torch.ones(7))
    assert fast.stats().compiles == 1


def test_dims_that_must_be_equal_need_one_name():
    fast = compile(torch.add)
    with pytest.raises(dimguard.ConstraintViolationError) as raised:
        fast(bounded(torch.ones(4), 2), bounded(torch.ones(4), 2))
    assert raised.value.counterexample == {"x0[0]": 2, "x1[0]": 3}
    fast(bounded(torch.ones(4), name="n"), bounded(torch.ones(4), name="n"))
    check_call(fast, torch.add, torch.ones(1), torch.ones(1))
    assert fast.stats().compiles == 1


def short_only(x):
    if x.size(0) > 9:
        raise ValueError(f"too long: {x.size(0)}")
    return x + 1


@pytest.mark.parametrize("example", [5, 20])
def test_an_exception_inside_the_bounds_is_a_violation(example):
    with pytest.raises(dimguard.ConstraintViolationError, match="too long") as raised:
        compile(short_only)(bounded(torch.ones(example)))
    assert raised.value.counterexample == {"x[0]": 10}
    assert raised.value.fix == ["--dim", "x[0]=1:9"]
    assert isinstance(raised.value.__cause__, ValueError)


def test_other_exceptions_are_the_functions_own():
    fast = compile(short_only, policy="dynamic")
    check_sizes(fast, [3])
    with pytest.raises(ValueError, match=r"^too long: 10$"):
        fast(torch.ones(10))
    check_sizes(fast, [9])
    with pytest.raises(AttributeError, match="absent"):
        compile(lambda x: (x * 2).absent)(bounded(torch.ones(4)))


def test_an_interrupt_is_not_lost():
    def interrupted_at_one(x):
        if x.size(0) == 1:
            raise KeyboardInterrupt
        return x * 2

    with pytest.raises(KeyboardInterrupt):
        compile(interrupted_at_one, policy="dynamic")(torch.ones(4))


@pytest.mark.parametrize(
    "positions",
    [lambda x: torch.arange(x.size(0)), lambda x: torch.ones_like(x).cumsum(0).long() - 1],
)
def test_a_table_that_pytorch_does_not_check_limits_the_bounds(positions):
    table = torch.nn.Embedding(10, 2)
    with pytest.raises(dimguard.ConstraintViolationError) as raised:
        compile(lambda x: table(positions(x)))(bounded(torch.ones(4)))
    assert raised.value.counterexample == {"x[0]": 11}


@pytest.mark.parametrize(
    ("mark", "compiles"),
    [
        (lambda x: None, 2),
        (lambda x: mark_dynamic(x, -2), 1),
        (lambda x: mark_dynamic(x, [0, 1], max=9), 1),
        (lambda x: mark_dynamic(x, 0, sizes=[1, 4, 6, 8]), 1),
        (mark_static, 4),
        (lambda x: torch._dynamo.mark_dynamic(x, 0), 1),
        (lambda x: torch._dynamo.mark_dynamic(x, 0, min=1, max=8), 1),
        (lambda x: torch._dynamo.maybe_mark_dynamic(x, 0), 1),
        (lambda x: torch._dynamo.mark_static(x, 0), 4),
    ],
)
def test_marks(mark, compiles):
    fast, x = compile(twice), torch.ones(4, 3)
    mark(x)
    fast(x)
    check_sizes(fast, [6, 8, 1], 3)
    assert fast.stats().compiles == compiles


@pytest.mark.parametrize(
    "options", [{"axis": 2}, {"axis": 0, "min": 5, "max": 2}, {"axis": 0, "min": 1, "max": 0}]
)
def test_wrong_marks(options):
    with pytest.raises(dimguard.DeclarationError):
        mark_dynamic(torch.ones(2, 2), **options)


def test_marking_inside_a_capture():
    with pytest.raises(dimguard.DeclarationError, match="inside a capture"):
        compile(lambda x: mark_dynamic(x, 0))(torch.ones(2))


def test_the_bounds_outlast_a_new_dtype():
    fast = compile(twice)
    fast(bounded(torch.ones(4), 2, 8))
    for n in (3, 7):
        check_call(fast, twice, torch.arange(n))
    assert fast.stats().compiles == 2
    with pytest.raises(dimguard.ConstraintViolationError):
        fast(torch.arange(9))


def test_later_bounds_take_the_place_of_earlier_ones():
    fast = compile(short_only)
    fast(bounded(torch.ones(4), 1, 9))
    fast(bounded(torch.ones(4), 2, 6))
    check_sizes(fast, [2, 6])
    for x in (torch.ones(7), torch.ones(1), torch.arange(7)):
        with pytest.raises(dimguard.ConstraintViolationError):
            fast(x)
    for action in (fast, fast.check):
        with pytest.raises(dimguard.ConstraintViolationError, match="too long"):
            action(bounded(torch.ones(4), 1, 10))
    fast(bounded(torch.ones(4), 1, 8))
    check_sizes(fast, [1, 8])
    assert fast.stats().compiles == 3


def test_another_layout_is_no_recompile_under_bounds():
    fast = compile(lambda x: x.reshape(-1) * 2, dims={"x[0]": (1, 8)})
    for x in [torch.randn(4, 3), torch.randn(3, 5).t(), torch.randn(6, 6)[1:, ::2]]:
        check_call(fast, fast.original, x)
    assert fast.stats().compiles == 1


def test_a_hit_runs_no_python_of_the_functions(capsys):
    fast = compile(lambda x: print("ran") or x * 2)
    fast(bounded(torch.ones(4)))
    assert "ran" in capsys.readouterr().out
    assert [fast(torch.ones(n)).sum() for n in (1, 9)] == [2, 18]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("mark", [lambda x, axis: None, mark_dynamic])
def test_bounds_count_on_a_call_that_a_variant_would_serve(mark):
    fast, first = compile(short_only), torch.ones(4)
    mark(first, 0)
    fast(first)
    with pytest.raises(dimguard.ConstraintViolationError, match="too long"):
        fast(bounded(torch.ones(4)))
    check_sizes(fast, [4])
    fast(bounded(torch.ones(4), 2, 6))
    check_sizes(fast, [2, 6])
    assert fast.stats().compiles == 2
    with pytest.raises(dimguard.ConstraintViolationError):
        fast(torch.ones(7))


def by_class_pattern(x):
    match x.size(0):
        case int():
            return x * 2
    return x


@pytest.mark.parametrize(
    "function",
    [
        by_class_pattern,
        lambda x: x * 2 if type(x.size(0)) is int and type(x) is torch.Tensor else x,
        lambda x: x * 2 if (x.size(0) > 2) is True else x,
        lambda x: x * {3: 5}.get(x.size(0), 1),
        lambda x: torch.sum(x, 0, keepdim=len(x) > 2),
        lambda x: x * torch.from_numpy(np.ones(1, np.float32) / len(x) + np.sqrt(len(x))).float(),
    ],
)
def test_a_size_passes_for_an_int(function):
    check_sizes(compile(function, dims={"x[0]": (2, 3)}, cover=True), [2, 3])
    assert "type" not in globals()


def test_a_distribution_validates_its_arguments_on_each_call(monkeypatch):
    # This is the default, until Dynamo has run.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)

    def function(x, scale):
        choice = torch.distributions.Categorical(logits=x)
        return torch.distributions.Normal(x, scale).log_prob(x + 1) + choice.entropy()

    fast = compile(function)
    check_call(fast, function, torch.randn(3), torch.ones(3))
    with pytest.raises(dimguard.Error, match="Normal needs a valid `scale`"):
        fast(torch.randn(3), -torch.ones(3))
    fast = compile(lambda x: function(x, 2.0))
    fast(bounded(torch.randn(3)))
    check_sizes(fast, [1, 64])


def test_attention_that_is_not_causal_for_one_token_is_one_variant():
    def attend(x):
        return torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=bool(len(x) > 1))

    fast = compile(attend, dims={"x[0]": (1, 64)})
    check_sizes(fast, [9, 1, 64], 4)
    assert fast.stats().compiles == 1


def test_a_check_of_all_elements_is_made_at_run_time():
    fast = compile(lambda x: torch._check_tensor_all(x > 0) or x * 2)
    assert fast(torch.ones(3)).tolist() == [2, 2, 2]
    with pytest.raises(dimguard.Error):
        fast(torch.tensor([1.0, -1.0, 1.0]))


def test_strides_may_be_given_to_a_tensor_after_its_last_write():
    def windows(x, writes_later):
        y = (x + 1).mul_(2)
        result = y.as_strided([x.size(0) - 1, 2], [1, 1])
        return (y.add_(1), result) if writes_later else result + 0

    check_sizes(compile(lambda x: windows(x, False)), [5, 7])
    with pytest.raises(dimguard.UnsupportedError, match="as_strided"):
        compile(lambda x: windows(x, True))(torch.ones(5))


def test_data_that_fails_an_earlier_check_is_no_counterexample():
    features = torch.tensor([7.0, 8.0])

    def fill(ids):
        return ids.float().masked_scatter(ids == 9, features)

    def checked(ids):
        torch._check((ids == 9).sum().item() == 2, lambda: f"{(ids == 9).sum()} image tokens")
        return fill(ids)

    first = bounded(torch.tensor([9, 1, 9]), 2, 16)
    with pytest.raises(dimguard.ConstraintViolationError):
        compile(fill)(first)
    fast = compile(checked)
    assert fast(first).tolist() == [7, 1, 8]
    assert fast(torch.tensor([1, 2, 9, 9])).tolist() == [1, 2, 7, 8]
    with pytest.raises(dimguard.InputError):
        fast(torch.full([5], 9))


def test_a_mask_that_is_skipped_for_one_token_needs_no_variant():
    def function(x):
        places = torch.arange(len(x))
        scores = x[:, None] * x
        return torch.where(places[:, None] >= places, scores, -9.0) if len(x) > 1 else scores

    fast = compile(function)
    fast(bounded(torch.ones(4)))
    check_sizes(fast, [1, 2, 64])
    assert fast.stats().compiles == 1
