"""Ops that make tensors. One that PyTorch leaves uninitialised is zeros."""

from collections.abc import Sequence
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._rules.table import rule


@rule("full.default")
def full(sizes: Sequence[Int], value: Operand, dtype: torch.dtype, *_: Any) -> Tensor:
    return ops.full(sizes, value, dtype)


@rule("zeros.default", "empty.memory_format")
def zeros(sizes: Sequence[Int], dtype: torch.dtype, *_: Any) -> Tensor:
    return ops.full(sizes, 0, dtype)


@rule("empty_strided", "empty_permuted")
def empty_in_layout(sizes: Sequence[Int], _layout: Any, dtype: torch.dtype, *_: Any) -> Tensor:
    return ops.full(sizes, 0, dtype)


@rule("ones.default")
def ones(sizes: Sequence[Int], dtype: torch.dtype, *_: Any) -> Tensor:
    return ops.full(sizes, 1, dtype)


@rule("scalar_tensor", "prims::scalar_tensor")
def scalar_tensor(value: Operand, dtype: torch.dtype, *_: Any) -> Tensor:
    return ops.full([], value, dtype)


@rule("full_like")
def full_like(x: Tensor, value: Operand, dtype: torch.dtype, *_: Any) -> Tensor:
    return ops.full(x.shape, value, dtype)


@rule("zeros_like", "empty_like")
def zeros_like(x: Tensor, dtype: torch.dtype, *_: Any) -> Tensor:
    return ops.full(x.shape, 0, dtype)


@rule("fill")
def fill(x: Tensor, value: Operand) -> Tensor:
    return ops.full(x.shape, value, ops.dtype_of(x))


@rule("zero")
def zero(x: Tensor) -> Tensor:
    return fill(x, 0)


@rule("arange.start_step")
def arange(start: Operand, end: Operand, step: Operand, dtype: torch.dtype, *_: Any) -> Tensor:
    if all(isinstance(each, int | native.Size) for each in (start, end, step)):
        return ops.arange(start, end, step)
    start, end, step = (ops.to(each, torch.float64) for each in (start, end, step))
    count = ops.op("aten::ceil")(ops.div(ops.sub(end, start), step))
    places = ops.arange(0, native.item(ops.to(count, torch.int64)), 1)
    # For an integer dtype, PyTorch truncates the start and the step, and not each value.
    wide = torch.float64 if dtype.is_floating_point else torch.int64
    return ops.add(ops.to(start, wide), ops.mul(ops.to(places, wide), ops.to(step, wide)))


@rule("arange.start")
def arange_from(start: Operand, end: Operand, dtype: torch.dtype, *_: Any) -> Tensor:
    return arange(start, end, 1, dtype)


@rule("arange.default")
def arange_to(end: Operand, dtype: torch.dtype, *_: Any) -> Tensor:
    return arange(0, end, 1, dtype)


@rule("prims::iota")
def iota(length: Int, start: Int, step: Int, *_: Any) -> Tensor:
    return ops.add(ops.mul(ops.arange(0, length, 1), step), start)
