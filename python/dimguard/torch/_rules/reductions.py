"""Ops along axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._rules.table import allowing_rank_0, rule, rules

Axes = Sequence[int] | int | None


def _reduce(
    name: str, x: Tensor, axes: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    """An empty list of axes means all axes, in both PyTorch and the library."""
    listed = [axes] if isinstance(axes, int) else axes or []
    return ops.op(name)(ops.to(x, dtype), listed if x.ndim else [], keepdim)


def _reduce_all(name: str, x: Tensor, dtype: torch.dtype) -> Tensor:
    return _reduce(name, x, dtype=dtype)


def _along(name: str, x: Tensor, axis: int, dtype: torch.dtype | bool) -> Tensor:
    """`_softmax` passes its `half_to_float` flag where the other ops pass a dtype."""
    x = ops.to(x, dtype) if isinstance(dtype, torch.dtype) else ops.widened(x)
    return allowing_rank_0(ops.op(name))(x, axis)


def _index_of_extreme(name: str, x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    x = ops.to(x, torch.uint8) if x.dtype == "bool" else x
    if axis is not None and x.ndim:
        return ops.op(name)(x, axis, keepdim)
    return ops.reshape(ops.op(name)(ops.flat(x), 0, False), [1] * x.ndim if keepdim else [])


def _extreme(name: str, x: Tensor, *along: Any) -> list[Tensor]:
    return [_reduce(f"aten::a{name}", x, *along), _index_of_extreme(f"aten::arg{name}", x, *along)]


def variance(x: Tensor, axes: Axes, correction: Operand | None, keepdim: bool) -> Tensor:
    x = ops.widened(x)
    deviation = ops.sub(x, _reduce("aten::mean.dim", x, axes, True))
    squares = _reduce("aten::sum.dim_IntList", ops.mul(deviation, deviation), axes, keepdim)
    listed = [axes] if isinstance(axes, int) else axes
    count: Int = math.prod([x.shape[axis] for axis in listed] if listed and x.ndim else x.shape)
    freedom = ops.sub(ops.to(count, torch.float64), 1 if correction is None else correction)
    return ops.div(squares, ops.mul(ops.op("aten::maximum")(freedom, 0), count > 0))


@rule("linalg_vector_norm", specialises=["ord"])
def norm(x: Tensor, order: float, axes: Axes, keepdim: bool, dtype: torch.dtype) -> Tensor:
    magnitudes = ops.op("aten::abs")(ops.widened(ops.to(x, dtype)))
    if math.isinf(order):
        return _reduce("aten::amax" if order > 0 else "aten::amin", magnitudes, axes, keepdim)
    terms = ops.op("aten::ne.Tensor")(magnitudes, 0) if order == 0 else ops.power(magnitudes, order)
    total = _reduce("aten::sum.dim_IntList", terms, axes, keepdim)
    return total if order in (0, 1) else ops.power(total, 1 / order)


@rule("_cdist_forward")
def distances(a: Tensor, b: Tensor, order: float, _mode: int | None) -> Tensor:
    differences = ops.sub(ops.unsqueeze(a, -2), ops.unsqueeze(b, -3))
    return norm(differences, order, -1, False, ops.dtype_of(a))


rules(
    {
        "sum.dim_IntList": partial(_reduce, "aten::sum.dim_IntList"),
        "mean.dim": partial(_reduce, "aten::mean.dim"),
        "prod.dim_int": partial(_reduce, "dimguard::prod"),
        "sum.default": partial(_reduce_all, "aten::sum.dim_IntList"),
        "mean.default": partial(_reduce_all, "aten::mean.dim"),
        "prod.default": partial(_reduce_all, "dimguard::prod"),
        "logsumexp.default": partial(_reduce, "dimguard::logsumexp"),
        "_is_all_true": partial(_reduce, "dimguard::all"),
        "var.correction": variance,
        "var_mean.correction": lambda x, axes, correction, keepdim: [
            variance(x, axes, correction, keepdim),
            _reduce("aten::mean.dim", x, axes, keepdim),
        ],
        "cumsum.default": partial(_along, "aten::cumsum"),
        "cumprod.default": partial(_along, "aten::cumprod"),
        "softmax.int _softmax": partial(_along, "aten::softmax.int"),
        "log_softmax.int _log_softmax": partial(_along, "aten::log_softmax.int"),
        "topk": allowing_rank_0(lambda *args: ops.op("aten::topk")(*args[:4])),
        "sort.default": ops.op("dimguard::sort"),
        "sort.stable": lambda x, _stable, *along: ops.op("dimguard::sort")(x, *along),
    }
)
for name in ("max", "min"):
    rule(f"a{name}", f"{name}.default")(partial(_reduce, f"aten::a{name}"))
    rule(f"arg{name}")(partial(_index_of_extreme, f"aten::arg{name}"))
    rule(f"{name}.dim")(partial(_extreme, name))
for name in ("any", "all"):
    overloads = (f"{name}.{each}" for each in ("default", "dim", "dims"))
    reduction = partial(_reduce, f"dimguard::{name}")
    rule(*overloads, when=lambda x, axes=None, *_: axes != [])(reduction)
