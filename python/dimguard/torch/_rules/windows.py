"""Convolution and pooling."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._rules.table import rule

Ints = Sequence[Int]


def _each_axis(values: Ints | int, rank: int) -> list[Int]:
    listed: list[Int] = [values] if isinstance(values, int) else list(values)
    return listed * rank if len(listed) == 1 else listed


@rule("convolution", fixes=["stride", "dilation", "groups"])
def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    stride, padding, dilation, is_transposed, extra, groups = options
    stride, before, dilation, extra = (
        _each_axis(each, weight.ndim - 2) for each in (stride, padding, dilation, extra)
    )
    if not is_transposed:
        return ops.op("dimguard::convolution")(
            x, weight, bias, stride, dilation, before, before, groups
        )
    for amount, step, gap in zip(extra, stride, dilation, strict=True):
        why = "the output padding must be smaller than the stride or the dilation"
        native.check(amount < native.most(step, gap), why)
    after = [a - b for a, b in zip(before, extra, strict=True)]
    apply = ops.op("dimguard::transposed_convolution")
    return apply(x, weight, bias, stride, dilation, before, after, groups)


def _windows(x: Tensor, rank: int, fill: Operand, *options: Any) -> Tensor:
    kernel, stride, padding, dilation, ceil_mode = options
    kernel, stride, padding, dilation = (
        _each_axis(each, rank) for each in (kernel, stride or kernel, padding, dilation)
    )
    return ops.op("dimguard::windows")(
        x, kernel, stride, dilation, padding, padding, ceil_mode, fill
    )


def _max_pool(rank: int, x: Tensor, *options: Any) -> Tensor:
    dtype = ops.dtype_of(x)
    lowest = -math.inf if dtype.is_floating_point else torch.iinfo(dtype).min
    return ops.op("aten::amax")(_windows(x, rank, lowest, *options), [*range(-rank, 0)], False)


def _max_pool_with_indices(rank: int, x: Tensor, *options: Any) -> list[Tensor]:
    """Of equal elements the first is chosen, and never one of the padding."""
    largest = _max_pool(rank, x, *options)
    sizes = x.shape[-rank:]
    places = ops.reshape(ops.arange(0, ops.numel(sizes), 1), sizes)
    windows = _windows(x, rank, 0, *options)
    spread = ops.reshape(largest, [*largest.shape, *[1] * rank])
    is_chosen = ops.logical_or(ops.eq(windows, spread), ops.isnan(windows))
    chosen = ops.where(is_chosen, _windows(places, rank, ops.END, *options), ops.END)
    return [largest, ops.op("aten::amin")(chosen, [*range(-rank, 0)], False)]


def _average_pool(
    rank: int, x: Tensor, kernel: Ints, stride: Ints, padding: Ints, *options: Any
) -> Tensor:
    ceil_mode, counts_padding, *override = options
    axes = [*range(-rank, 0)]
    sums = ops.total(
        _windows(ops.widened(x), rank, 0, kernel, stride, padding, 1, ceil_mode), axes, False
    )
    if override and override[0] is not None:
        return ops.div(sums, override[0])
    padding = _each_axis(padding, rank)
    if not ceil_mode and (counts_padding or not any(padding)):
        return ops.div(sums, ops.numel(_each_axis(kernel, rank)))
    ones = ops.full(x.shape[-rank:], 1, torch.int64)
    counted = ops.op("dimguard::pad")(ones, padding, padding, int(counts_padding))
    counts = ops.total(_windows(counted, rank, 0, kernel, stride, 0, 1, ceil_mode), axes, False)
    for axis in axes:  # A window that starts in the padding is dropped.
        counts = ops.narrow(counts, axis, 0, sums.shape[axis])
    return ops.div(sums, counts)


def _adaptive_max_pool(rank: int, x: Tensor, sizes: Ints) -> list[Tensor]:
    """From the last axis backwards, so that the first of equal elements is chosen."""
    own = x.shape[-rank:]
    places = ops.expand(ops.reshape(ops.arange(0, ops.numel(own), 1), own), x.shape)
    for axis, count in reversed([*enumerate(_each_axis(sizes, rank), -rank)]):
        size = x.shape[axis]
        chosen = []
        for k in range(count):
            start, end = k * size // count, -(-(k + 1) * size // count)
            within = ops.op("aten::argmax")(ops.narrow(x, axis, start, end - start), axis, True)
            chosen.append(ops.add(within, start))
        x, places = (ops.take_along(each, axis, ops.cat(chosen, axis)) for each in (x, places))
    return [x, places]


for rank in (1, 2, 3):
    rule(f"max_pool{rank}d")(functools.partial(_max_pool, rank))
    rule(f"max_pool{rank}d_with_indices")(functools.partial(_max_pool_with_indices, rank))
    rule(f"avg_pool{rank}d")(functools.partial(_average_pool, rank))
    rule(f"adaptive_max_pool{rank}d")(functools.partial(_adaptive_max_pool, rank))
