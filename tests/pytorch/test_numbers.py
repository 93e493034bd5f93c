"""Arithmetic on sizes, int arguments and items, against plain Python."""

import contextlib
import math
import os
from random import Random

import pytest
import torch
from arithmetic import expression
from compare import bounded, check_sizes

import dimguard
from dimguard.torch import compile

SEEDS = range(*map(int, os.environ.get("DIMGUARD_SEEDS", "0:48").split(":")))

SOURCES = {
    "size": ("x.size(0), y.size(0)", torch.ones),
    "int": ("x, y", int),
    "item": ("x.item(), y.item()", torch.tensor),
}
USES = {
    "result": "{}",
    "argument": "torch.full([1], {}, dtype=torch.float64)",
    "size": "torch.ones(math.floor({}) % 9).cumsum(0)",
    "branch": "'yes' if {} else 'no'",
}


def function_of(text, source="size", use="result"):
    names = {"torch": torch, "math": math}
    exec(f"def f(x, y):\n a, b = {SOURCES[source][0]}\n return {USES[use].format(text)}", names)
    return names["f"]


def outcome(function, *args):
    """Text tells 1 from 1.0 and True, and 0.0 from -0.0."""
    try:
        result = function(*args)
    except dimguard.Error:
        raise
    except (ArithmeticError, ValueError) as error:
        return type(error)
    return repr(result.tolist() if isinstance(result, torch.Tensor) else result)


def check(fast, original, source, *numbers):
    args = [SOURCES[source][1](each) for each in numbers]
    wanted = outcome(original, *args)
    if source == "item" and not isinstance(wanted, str):  # Compiled code finds it out.
        with pytest.raises((dimguard.Error, wanted)):
            fast(*args)
    else:
        assert outcome(fast, *args) == wanted, numbers


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions(seed):
    random = Random(seed)
    source = random.choice(list(SOURCES))
    text = expression(random)
    while source == "item" and ", 1)" in text:  # Decimal digits need a plain float.
        text = expression(random)
    original = function_of(text, source, random.choice(list(USES)[: 2 if source == "item" else 4]))
    fast = compile(original, policy="dynamic")
    for most in (4, 40, 40, 1000):
        least = 0 if source == "size" else -most
        check(fast, original, source, random.randint(least, most), random.randint(least, most))


@pytest.mark.parametrize(
    "text",
    [
        "-((a // 2) // -3), a % -5, divmod(a, -b), divmod(100, a), round(a, -1)",
        "(a + 7) & ~7, a | 5, a ^ b, a << 3, a >> 1, 1 << (a - 1).bit_length()",
        "a * 0.1 * 3, (a + 0.1) - b, a / b, a // 0.3, a % -0.5, -a * 0.0, 1 / (a * 0.3)",
        "math.ceil(a * 0.1 * 3), math.ceil(a / b), round(a / 2), math.trunc((3 - a) / 2)",
        "(a > 3) + (b > 3), (a > 3) ^ (b > 3), (a / 2).is_integer(), a.real, a.denominator",
        "torch.ones(math.ceil(a * 0.1 * 3)).sum().item(), a > 10**30 or a < -math.inf or 7",
    ],
)
def test_one_variant_serves_the_bounds(text):
    original = function_of(text)
    fast = compile(original)
    fast(bounded(torch.ones(7), 1, 4096), bounded(torch.ones(3), 1, 64))
    for a in (*range(1, 41), 4096):
        check(fast, original, "size", a, a % 7 + 1)
    assert fast.stats().compiles == 1


@pytest.mark.parametrize("text", ["a ** 0.5 > 30", "a * 0.1 * 3 < 270.1", "math.floor(a**0.1) - 1"])
def test_a_branch_on_floats_splits_the_bounds_in_two(text):
    original = function_of(text, use="branch")
    fast = compile(original, cover=True)
    fast(bounded(torch.ones(7), 2, 4096), torch.ones(1))
    for a in (2, 899, 900, 901, 1023, 1024, 1025, 4096):
        check(fast, original, "size", a, 1)
    assert fast.stats().variants == 2


def test_a_division_by_zero_is_a_violation_and_can_be_caught():
    with pytest.raises(dimguard.Error, match="ZeroDivisionError"):
        compile(function_of("a / (a - 9)"))(bounded(torch.ones(3)), torch.ones(1))

    def share(n):
        try:
            return 12 // n
        except ZeroDivisionError:
            return -1

    fast = compile(share, policy="dynamic")
    assert [fast(n) for n in (5, 0, -5)] == [2, -1, -3]


@pytest.mark.parametrize("source", ["int", "item"])
@pytest.mark.parametrize(
    "text",
    ["a * a // b", "-a", "a << b", "math.floor(a * 2.5)", "math.floor(a / b)", "a == a + 0.0"],
)
def test_a_large_value_is_right_or_an_error(text, source):
    original = function_of(text, source)
    fast = compile(original, policy="dynamic")
    check(fast, original, source, 5, 3)
    for a in (2**53 + 1, 2**62 + 1, -(2**63)):
        may_fail = source == "item" or a < 0 or abs(function_of(text, "int")(a, 3)) >= 2**60
        with contextlib.suppress(dimguard.Error if may_fail else ()):
            check(fast, original, source, a, 3)


@pytest.mark.parametrize("source", ["size", "int"])
def test_the_backend(source):
    text = "-((a // 2) // -3), a * 0.1 * 3, int(a * 0.1 * 3), int((3 - a) / b), (a + 7) & -8"
    original = function_of(
        f"[torch.full([], each, dtype=torch.float64) for each in ({text})]", source
    )
    fast = torch.compile(original, backend="dimguard", dynamic=True, fullgraph=True)
    for a in (12, 7, 10, 20, 40):
        args = SOURCES[source][1](a), SOURCES[source][1](3)
        assert fast(*args) == original(*args)


def test_a_scalar_that_follows_from_sizes_is_a_size():
    def chunked(x):
        count = torch.div(x.size(0), 4, rounding_mode="trunc")
        changed = count - 1
        changed += 2
        return x[: int(count * 4)].view(count, 4).sum(1), changed.item(), ((count - 9) // 2).item()

    fast = compile(chunked, dims={"x[0]": (4, 64)})
    check_sizes(fast, [9, 4, 64])
    assert fast.stats().compiles == 1


def span_in_place(n, sizes):
    span, early = torch.tensor(n), sizes[0]
    span *= 2
    span -= torch.tensor([3, 4])[1]
    sizes += 1  # `early` is a view, so its value from before must not be kept.
    return span.clamp(min=1, max=12), early


OF_SIZES = {
    "slice": lambda n, sizes: (9 - torch.tensor(min(n, 6)), -sizes[1]),
    "reductions": lambda n, sizes: (sizes.prod() - sizes.flip(0).max(), sizes.min()),
    "division": lambda n, sizes: ((sizes[0] - 7).div(2, rounding_mode="trunc") + 6, sizes[0] % 3),
    "logic": lambda n, sizes: (((sizes > 2).all() & ~(sizes[0] == 9)).long() + 4, sizes.any()),
    "choice": lambda n, sizes: (torch.where(sizes > 4, sizes, 1).sum(), torch.min(*sizes)),
    "in place": span_in_place,
}


@pytest.mark.parametrize("derive", OF_SIZES.values(), ids=OF_SIZES)
def test_a_branch_on_tensors_made_of_sizes_is_a_branch_on_sizes(derive):
    def function(x):
        decisive, other = derive(x.size(0), torch.tensor(x.shape))
        return x + 1 if decisive > 4 else x * 2, decisive.item(), other.item()

    fast = compile(function, dims={"x[0]": (2, 12)}, cover=True)
    check_sizes(fast, [4], 3)
    compiles = fast.stats().compiles
    check_sizes(fast, range(2, 13), 3)
    assert fast.stats().compiles == compiles == 2


def test_a_tensor_made_of_sizes_serves_as_a_size():
    def function(x):
        n = torch.tensor(x.size(0))
        indexed = x[n // 2 : n], x[n - 1], x[..., n - 1 :], x.narrow(0, 0, n - 1)
        return *indexed, x.view(n, 1), torch.zeros(n), torch.arange(n), x.repeat(n)

    fast = compile(function, dims={"x[0]": (2, 12)})
    check_sizes(fast, [5, 2, 12])
    assert fast.stats().compiles == 1


@pytest.mark.parametrize("grow", [lambda n: n * 2**60, lambda n: n + (2**63 - 8)], ids=["*", "+"])
def test_a_tensor_made_of_sizes_wraps_around(grow):
    def function(x):
        return (grow(torch.tensor(x.size(0))) > 0).item()

    fast = compile(function, policy="dynamic")
    assert fast(torch.ones(7)) is True
    with pytest.raises(dimguard.InputError, match="must not overflow"):
        fast(torch.ones(9))
    fast = compile(function, policy="dynamic")
    assert [fast(torch.ones(n)) for n in (9, 7)] == [False, True]


def test_data_written_over_sizes_is_data():
    def function(x):
        sizes = torch.tensor(x.shape)
        sizes[:1].copy_(x[0, :1])
        return x + 1 if sizes[0] > 4 else x

    with pytest.raises(dimguard.DataDependentError):
        compile(function, policy="dynamic")(torch.ones(5, 2, dtype=torch.int64))


def test_a_branch_on_data_passes_only_if_it_is_never_taken():
    def limited(most):
        def function(x):
            mask = torch.nn.functional.pad(torch.ones(x.size(0)), (0, 2))
            mask = torch.where(mask > 0, mask, torch.finfo().min)
            return x + 1 if (mask > most).any() else x * 2

        return compile(function, dims={"x[0]": (1, 64)})

    check_sizes(limited(1), [9, 1, 64])
    with pytest.raises(dimguard.DataDependentError):
        limited(0.5)(torch.ones(3))
