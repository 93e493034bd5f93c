"""Convolution and pooling."""

import functools
from collections.abc import Sequence
from typing import Any

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Tensor
from dimguard.torch._rules.table import forward, rule

Ints = Sequence[Int]


def each_axis(values: Ints | int, rank: int) -> list[Int]:
    listed: list[Int] = [values] if isinstance(values, int) else list(values)
    return listed * rank if len(listed) == 1 else listed


@rule("convolution", specialises=["stride", "dilation", "groups"])
def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    stride, padding, dilation, is_transposed, extra, groups = options
    stride, before, dilation, extra = (
        each_axis(each, weight.ndim - 2) for each in (stride, padding, dilation, extra)
    )
    if not is_transposed:
        native.check(x.shape[1] > 0, "a convolution needs an input channel")
        apply = ops.op("dimguard::convolution")
        return apply(x, weight, bias, stride, dilation, before, before, groups)
    for amount, step, gap in zip(extra, stride, dilation, strict=True):
        why = "the output padding must be smaller than the stride or the dilation"
        native.check(amount < native.maximum(step, gap), why)
    after = [a - b for a, b in zip(before, extra, strict=True)]
    apply = ops.op("dimguard::transposed_convolution")
    return apply(x, weight, bias, stride, dilation, before, after, groups)


def _max_pool(rank: int, gives_indices: bool, x: Tensor, kernel: Ints, *options: Any) -> Any:
    stride, padding, dilation, ceil_mode = options
    *window, gaps = (
        each_axis(each, rank) for each in (kernel, stride or kernel, padding, dilation)
    )
    return ops.op("dimguard::max_pool")(x, *window, ceil_mode, gaps, gives_indices)


def _average_pool(rank: int, x: Tensor, kernel: Ints, *options: Any) -> Any:
    stride, padding, *rest = options
    if rest[2:] and rest[2] is not None:  # The library reads a divisor of 0 as unset.
        native.check(rest[2] != 0, "the divisor must not be zero")
    window = (each_axis(each, rank) for each in (kernel, stride or kernel, padding))
    return ops.op("dimguard::average_pool")(x, *window, *rest)


for rank in (1, 2, 3):
    rule(f"max_pool{rank}d")(functools.partial(_max_pool, rank, False))
    rule(f"max_pool{rank}d_with_indices")(functools.partial(_max_pool, rank, True))
    rule(f"avg_pool{rank}d")(functools.partial(_average_pool, rank))
    forward(f"adaptive_max_pool{rank}d", 2, "dimguard::adaptive_max_pool")
