"""PyTorch's own samples of its ops (OpInfo), compiled and compared with eager mode.

A call must give eager's values, raise where eager raises, or be refused as unsupported. A seeded
part of the ops is tried, unless DIMGUARD_OPS holds a pattern for their names, such as `.*`.
"""

import collections
import copy
import itertools
import os
import random
import re
import warnings
from unittest import mock

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import dimguard
from dimguard.torch import compile

SEEDED_OPS = 12
REFUSALS = (dimguard.UnsupportedError, dimguard.DataDependentError)
OTHER_DTYPES = [torch.int64, torch.float16, torch.bfloat16, torch.bool, torch.uint8, torch.float64]
TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 6e-2}
# Eager mode does not agree with itself on these.
UNREPEATABLE = re.compile(
    r"(.*_)?(empty|rand|dropout|lowrank|resize|rrelu|fractional).*|.*\.(dropout|rrelu|fractional).*"
    r"|bernoulli|cauchy|exponential|geometric|(log_)?normal|multinomial|uniform"
)
# Which of several equal elements they point to is left open.
PICKS_AMONG_TIES = {"argsort", "kthvalue", "median", "mode", "nanmedian", "sort", "topk"}
# Given an empty tensor, eager mode crashes, gives a result of the wrong sizes, or rejects it in a
# private op that we answer.
ODD_WHEN_EMPTY = re.compile(r"addmv|.*\.(conv\dd|pixel_unshuffle)|\w*batch_norm\w*|.*flash_att.*")
# In halves, eager mode rounds or overflows between the steps of these, where we do not.
ROUNDS_EACH_STEP = re.compile(r".*(conv_transpose|grid_sample|soft_margin_loss|put_accumulate).*")


@pytest.fixture(scope="module")
def chosen_ops():
    # The import takes seconds, and would forbid the other tests to set PyTorch's flags.
    with mock.patch("torch.backends.disable_global_flags"):
        from torch.testing._internal.common_methods_invocations import op_db

    # Partial views read their storage outside the input, which a compiled call is not given.
    ops = [op for op in op_db if op.variant_test_name != "partial_views"]
    ops = [op for op in ops if not UNREPEATABLE.fullmatch(op.name)]
    ops = [op for op in ops if "scaled_mm" not in op.name]  # Their samples may need a GPU.
    if pattern := os.environ.get("DIMGUARD_OPS"):
        return [op for op in ops if re.fullmatch(pattern, op.full_name)]
    return random.Random(0).sample(ops, SEEDED_OPS)


def function_of(op):
    """Without the wrapper in which the suite seeds the generator."""
    names = getattr(op.op, "__globals__", {})
    if "wrapper_set_seed" in names:
        names["wrapper_set_seed"] = lambda inner, *args, **kwargs: inner(*args, **kwargs)
    inner = op.op
    return lambda args, kwargs: inner(*args, **kwargs)


def arguments_of(sample):
    return (sample.input, *sample.args), sample.kwargs


def tensors_in(value):
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def is_filled(arguments):
    return all(x.numel() for x in tensors_in(arguments))


def some_samples(op, dtype, count, rng):
    torch.manual_seed(0)
    every = map(arguments_of, itertools.islice(op.sample_inputs("cpu", dtype), 200))
    dense = [each for each in every if all(x.layout is torch.strided for x in tensors_in(each))]
    return rng.sample(dense, min(count, len(dense)))


def resized(arguments, sizes):
    """Equal sizes stay equal. Elements are repeated or dropped, and keep their order."""

    def resize(x):
        for axis, size in enumerate(x.shape):
            if size in sizes and size > 0:
                x = x.index_select(axis, torch.arange(sizes[size]) * size // max(sizes[size], 1))
        return x

    return tree_map_only(torch.Tensor, resize, arguments)


def variations(arguments, rng):
    """The sample, the same with each size above 1 grown, and with one size changed at a time."""
    sizes = sorted({size for x in tensors_in(arguments) for size in x.shape} - {0})
    yield arguments
    if sizes:
        yield resized(arguments, {size: size + 2 for size in sizes if size > 1})
        for new in (0, 1, rng.randint(2, 7)):
            yield resized(arguments, {rng.choice(sizes): new})


def outcome(function, arguments, *, is_dynamic=False):
    """What the call returns and leaves in its arguments, or the error that it raises."""
    arguments = tree_map_only(torch.Tensor, copy.deepcopy, arguments)
    for x in tensors_in(arguments) if is_dynamic else ():
        torch._dynamo.maybe_mark_dynamic(x, list(range(x.ndim)))
    try:
        with warnings.catch_warnings(action="ignore"):
            return tree_leaves(function(*arguments)), tensors_in(arguments)
    except Exception as error:
        return error


def difference(op, arguments, got, wanted):
    tensors = tensors_in(arguments)
    if op.name in PICKS_AMONG_TIES and tensors[0].unique().numel() < tensors[0].numel():
        # The elements that are pointed to must agree all the same.
        got, wanted = (each[0][: op.name != "argsort"] for each in (got, wanted))
    tolerance = max([1e-4, *(TOLERANCES.get(x.dtype, 0) for x in tensors + tensors_in(wanted))])
    # A sum that cancels keeps the rounding errors of its terms.
    floats = [x for x in tensors_in(wanted) if x.is_floating_point() and x.numel()]
    typical = max([1, *(x.abs().nan_to_num(0, 0).median().item() for x in floats)])
    try:
        torch.testing.assert_close(
            got, wanted, rtol=tolerance, atol=tolerance * typical, equal_nan=True
        )
    except (AssertionError, TypeError) as error:
        return " ".join(str(error).split())
    return None


def judge(op, function, fast, arguments, *, is_dynamic=False):
    """A verdict, and the reason for it."""
    wanted = outcome(function, arguments)
    got = outcome(fast, arguments, is_dynamic=is_dynamic)
    if isinstance(got, REFUSALS):
        return "refused", repr(got)
    if isinstance(wanted, Exception):
        if not isinstance(got, Exception):
            return "wrong", f"an answer in place of {wanted!r}"
        is_clear = isinstance(got, dimguard.Error | RuntimeError | type(wanted))
        return ("raises", "") if is_clear else ("wrong", f"{got!r} in place of {wanted!r}")
    reason = repr(got) if isinstance(got, Exception) else difference(op, arguments, got, wanted)
    return ("wrong", reason) if reason else ("right", "")


def valid_calls(op):
    rng, function = random.Random(op.full_name), function_of(op)
    for arguments in some_samples(op, torch.float32, 2, rng) or some_samples(
        op, torch.long, 2, rng
    ):
        yield arguments, judge(op, function, compile(function, threads=1), arguments)
        fast = compile(function, threads=1)
        for varied in variations(arguments, rng):
            if is_filled(varied) or not ODD_WHEN_EMPTY.fullmatch(op.name):
                yield varied, judge(op, function, fast, varied, is_dynamic=True)


def calls_in_other_dtypes(op):
    """Also in those that the op does not take."""
    rng, function = random.Random(op.full_name), function_of(op)
    for dtype in OTHER_DTYPES:
        if dtype in TOLERANCES and ROUNDS_EACH_STEP.fullmatch(op.name):
            continue
        if dtype in op.supported_dtypes("cpu"):
            samples = some_samples(op, dtype, 1, rng)
        else:
            convert = lambda x, to=dtype: x.to(to) if x.dtype is torch.float32 else x  # noqa: E731
            samples = tree_map_only(torch.Tensor, convert, some_samples(op, torch.float32, 1, rng))
            # Eager mode often returns an empty result before it looks at the dtype.
            samples = list(filter(is_filled, samples))
        for arguments in samples:
            yield arguments, judge(op, function, compile(function, threads=1), arguments)


def invalid_calls(op):
    function = function_of(op)
    for each in op.error_inputs("cpu") if op.error_inputs_func else ():
        arguments = arguments_of(each.sample_input)
        yield arguments, judge(op, function, compile(function, threads=1), arguments)


def described(arguments):
    return tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", arguments)


@pytest.mark.parametrize("calls", [valid_calls, calls_in_other_dtypes, invalid_calls])
def test_samples(calls, chosen_ops):
    tally, faults = collections.Counter(), []
    for op in chosen_ops:
        for arguments, (verdict, reason) in calls(op):
            tally[verdict] += 1
            if verdict == "wrong":
                faults.append(f"{op.full_name}{described(arguments)}: {reason}")
    print(dict(tally))
    assert not faults, "\n".join(faults)
    assert tally["refused"] <= tally.total() / 3
