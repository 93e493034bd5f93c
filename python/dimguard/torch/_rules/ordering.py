"""Ops that sort, search and group."""

from typing import Any

import torch

from dimguard.torch import _ops as ops
from dimguard.torch._ops import Operand, Tensor
from dimguard.torch._rules.table import forward, rule

_INTERPOLATIONS = ["linear", "lower", "higher", "midpoint", "nearest"]

forward("cummax.default cummin.default logcumsumexp.default", 2)
forward("bincount", 3)
forward("mode.default", 3, "dimguard::mode")
rule("kthvalue.default")(lambda x, k, *along: ops.op("dimguard::kthvalue")(x, *along, k))


def _register_median_and_quantile(prefix: str) -> None:
    skips_nan = prefix == "nan"
    rule(f"{prefix}median.default")(lambda x: ops.op("dimguard::median")(x, skips_nan))
    rule(f"{prefix}median.dim")(lambda *args: ops.op("dimguard::median.dim")(*args, skips_nan))

    @rule(f"{prefix}quantile", when=lambda *args: args[-1] in _INTERPOLATIONS)
    def quantile(
        x: Tensor, q: Operand, axis: int | None, keepdim: bool, interpolation: str
    ) -> Tensor:
        if axis is None:
            x, axis = ops.reshape(x, [-1, *[1] * (x.ndim - 1) * keepdim]) if x.ndim else x, 0
        apply = ops.op("dimguard::quantile")
        return apply(x, axis, keepdim, q, _INTERPOLATIONS.index(interpolation), skips_nan)


_register_median_and_quantile("")
_register_median_and_quantile("nan")


@rule("searchsorted")
def searchsorted(
    edges: Tensor, values: Operand, _int32: bool, right: bool, side: Any, sorter: Tensor | None
) -> Tensor:
    edges = edges if sorter is None else ops.op("aten::gather")(edges, -1, sorter)
    return ops.op("dimguard::searchsorted")(edges, values, right or side == "right")


@rule("bucketize", when=lambda _, edges, *__: edges.ndim == 1)
def bucketize(values: Operand, edges: Tensor, int32: bool, right: bool) -> Tensor:
    return searchsorted(edges, values, int32, right, None, None)


def _unique(x: Tensor, axis: int | None, sorts: bool, inverse: bool, counts: bool) -> list[Tensor]:
    """Without an axis, a result that is not asked for is empty."""
    apply = ops.op_with_results("dimguard::unique_slices")
    if axis is not None:
        return apply(x, axis, sorts)
    values, groups, sizes = apply(ops.flat(x), 0, sorts)
    none = ops.full([0], 0, torch.int64)
    return [values, ops.reshape(groups, x.shape) if inverse else none, sizes if counts else none]


rule("_unique2")(lambda x, _, *wanted: _unique(x, None, True, *wanted))
rule("unique_dim")(lambda x, axis, _, *wanted: _unique(x, axis, True, *wanted))
rule("unique_consecutive")(lambda x, *rest: _unique(x, rest[2], False, *rest[:2]))
