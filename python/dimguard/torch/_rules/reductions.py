"""Ops along axes."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._rules.table import Rule, forward, rule, with_scalars

Axes = Sequence[int] | int | None


def _reduce(name: str, x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    """No axes mean all, to PyTorch and to the library."""
    listed = [axes] if isinstance(axes, int) else axes or []
    return ops.op(name)(x, listed if x.ndim else [], keepdim)


def _over_axes(name: str) -> Rule:
    def over_axes(x: Tensor, axes: Axes = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
        return _reduce(name, ops.to(x, dtype), axes, keepdim)

    return over_axes


def _over_all(name: str) -> Rule:
    return lambda x, dtype: _reduce(name, ops.to(x, dtype), None, False)


def _along(name: str) -> Rule:
    def along(x: Tensor, axis: int, dtype: torch.dtype | bool) -> Tensor:
        """In place of a dtype, `_softmax` is told whether to widen."""
        x = ops.to(x, dtype) if isinstance(dtype, torch.dtype) else ops.widened(x)
        return ops.op(name)(x, axis)

    return with_scalars(along)


for theirs, ours in [
    ("sum.dim_IntList", "aten::sum.dim_IntList"),
    ("mean.dim", "aten::mean.dim"),
    ("prod.dim_int", "dimguard::prod"),
]:
    rule(theirs)(_over_axes(ours))
    rule(theirs.partition(".")[0] + ".default")(_over_all(ours))
rule("amax", "max.default")(_over_axes("aten::amax"))
rule("amin", "min.default")(_over_axes("aten::amin"))
rule("logsumexp.default")(_over_axes("dimguard::logsumexp"))
for name in ("any", "all"):
    overloads = (f"{name}.{each}" for each in ("default", "dim", "dims"))
    rule(*overloads, when=lambda x, axes=None, *_: axes != [])(_over_axes(f"dimguard::{name}"))
rule("_is_all_true")(_over_axes("dimguard::all"))
rule("cumsum.default")(_along("aten::cumsum"))
rule("cumprod.default")(_along("aten::cumprod"))
rule("softmax.int", "_softmax")(_along("aten::softmax.int"))
rule("log_softmax.int", "_log_softmax")(_along("aten::log_softmax.int"))
rule("topk")(with_scalars(lambda *args: ops.op("aten::topk")(*args[:4])))
forward("sort.default", "dimguard::sort", 3)


@rule("sort.stable")
def stable_sort(x: Tensor, _stable: bool, axis: int, descending: bool) -> list[Tensor]:
    return ops.op_with_results("dimguard::sort")(x, axis, descending)


def _place_of(name: str, x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    x = ops.to(x, torch.uint8) if x.dtype == "bool" else x
    if axis is not None and x.ndim:
        return ops.op(name)(x, axis, keepdim)
    return ops.reshape(ops.op(name)(ops.flat(x), 0, False), [1] * x.ndim if keepdim else [])


def _extreme(name: str) -> None:
    @rule(f"arg{name}")
    def place(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
        return _place_of(f"aten::arg{name}", x, axis, keepdim)

    @rule(f"{name}.dim")
    def value_and_place(x: Tensor, axis: int, keepdim: bool) -> list[Tensor]:
        return [_reduce(f"aten::a{name}", x, axis, keepdim), place(x, axis, keepdim)]


_extreme("max")
_extreme("min")


@rule("var.correction")
def variance(x: Tensor, axes: Axes, correction: Operand | None, keepdim: bool) -> Tensor:
    x = ops.widened(x)
    deviation = ops.sub(x, _reduce("aten::mean.dim", x, axes, True))
    squares = _reduce("aten::sum.dim_IntList", ops.mul(deviation, deviation), axes, keepdim)
    listed = [axes] if isinstance(axes, int) else axes
    count: Int = ops.numel([x.shape[axis] for axis in listed] if listed and x.ndim else x.shape)
    freedom = ops.sub(ops.to(count, torch.float64), 1 if correction is None else correction)
    return ops.div(squares, ops.mul(ops.op("aten::maximum")(freedom, 0), count > 0))


@rule("var_mean.correction")
def variance_and_mean(
    x: Tensor, axes: Axes, correction: Operand | None, keepdim: bool
) -> list[Tensor]:
    return [variance(x, axes, correction, keepdim), _reduce("aten::mean.dim", x, axes, keepdim)]


@rule("std.correction")
def deviation(x: Tensor, axes: Axes, correction: Operand | None, keepdim: bool) -> Tensor:
    return ops.sqrt(variance(x, axes, correction, keepdim))


@rule("linalg_vector_norm", fixes=["ord"])
def norm(x: Tensor, order: float, axes: Axes, keepdim: bool, dtype: torch.dtype) -> Tensor:
    sizes = ops.op("aten::abs")(ops.widened(ops.to(x, dtype)))
    if math.isinf(order):
        return _reduce("aten::amax" if order > 0 else "aten::amin", sizes, axes, keepdim)
    terms = ops.op("aten::ne.Tensor")(sizes, 0) if order == 0 else ops.power(sizes, order)
    total = _reduce("aten::sum.dim_IntList", terms, axes, keepdim)
    return total if order in (0, 1) else ops.power(total, 1 / order)


@rule("_cdist_forward")
def distances(a: Tensor, b: Tensor, order: float, _mode: int | None) -> Tensor:
    differences = ops.sub(ops.unsqueeze(a, -2), ops.unsqueeze(b, -3))
    return norm(differences, order, -1, False, ops.dtype_of(a))
