"""Ops that read and write by index."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._rules.ordering import bucketize, searchsorted
from dimguard.torch._rules.table import forward, rule, with_scalars

forward("embedding", "embedding", 2)
forward("index.Tensor", "index.Tensor", 2)
forward("_unsafe_index.Tensor", "index.Tensor", 2)
forward("index_put.default", "index_put", 4)
forward("_unsafe_index_put", "index_put", 4)
for name in ("index_select", "scatter.src", "scatter_add"):
    rule(name)(with_scalars(ops.op(f"aten::{name}")))
forward("nonzero", "nonzero", 1)
rule("masked_select", when=lambda x, mask: statically_known_true(sym_eq(x.shape, mask.shape)))(
    ops.op("aten::masked_select")
)

# What dimguard::put_along calls each of scatter_reduce's ways.
_COMBINE = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}


def gather(x: Tensor, axis: int, index: Tensor, _sparse: bool) -> Tensor:
    if index.ndim != x.ndim:  # Only an empty index may have another rank.
        return ops.full(index.shape, 0, ops.dtype_of(x))
    return ops.op("aten::gather")(x, axis, index)


rule("gather.default")(with_scalars(gather, like=2))


@rule("index_add", "index_copy")
@with_scalars
def put_slices(x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: Any = None) -> Tensor:
    """Unlike `index_put`, these take no negative index, and do not broadcast."""
    axis %= x.ndim
    sizes = [*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]]
    ops.require_sizes(source, sizes, "the source must have one slice for each index")
    source = source if alpha is None else ops.to(ops.scaled(source, alpha), ops.dtype_of(x))
    indices = [*[None] * axis, ops.checked_index(index, x.shape[axis])]
    return ops.op("aten::index_put")(x, indices, source, alpha is not None)


@rule("scatter.value")
@with_scalars
def scatter_value(x: Tensor, axis: int, index: Tensor, value: Operand) -> Tensor:
    values = ops.full(index.shape, value, ops.dtype_of(x))
    return ops.op("aten::scatter.src")(x, axis, index, values)


def _neutral(way: str, dtype: torch.dtype) -> float:
    if way not in ("amax", "amin"):
        return int(way == "prod")
    highest = float("inf") if dtype.is_floating_point else torch.iinfo(dtype).max
    lowest = -highest if dtype.is_floating_point else torch.iinfo(dtype).min
    return lowest if way == "amax" else highest


@rule("scatter_reduce.two", when=lambda x, *_: x.dtype != torch.bool)
@with_scalars
def scatter_reduce(
    x: Tensor, axis: int, index: Tensor, source: Tensor, way: str, includes_self: bool
) -> Tensor:
    dtype = ops.dtype_of(x)
    index = ops.checked_index(index, x.shape[axis])
    if not includes_self:
        x = scatter_value(x, axis, index, _neutral(way, dtype))
    combined = ops.op("dimguard::put_along")(x, axis, index, source, _COMBINE[way])
    if way != "mean":
        return combined
    own, ones = ops.full(x.shape, includes_self, dtype), ops.full(index.shape, 1, dtype)
    counts = ops.op("aten::maximum")(ops.op("aten::scatter_add")(own, axis, index, ones), 1)
    return (ops.div if dtype.is_floating_point else ops.op("aten::floor_divide"))(combined, counts)


@rule("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask = ops.where(mask, ops.full(x.shape, True, torch.bool), False)
    counts = ops.reshape(ops.op("aten::cumsum")(ops.flat(mask), 0), mask.shape)
    values = ops.cat([ops.full([1], 0, ops.dtype_of(x)), ops.flat(source)], 0)
    return ops.where(mask, ops.take(values, 0, counts), x)


@rule("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, size: Int | None) -> Tensor:
    ends = ops.op("aten::cumsum")(repeats, 0)
    total = native.item(ops.total(repeats, [0], False))
    native.check(total >= 0, "a tensor cannot be repeated fewer than 0 times")
    if size is not None:
        native.check((total >= size) & (total <= size), "`output_size` must be the repeats' sum")
    places = ops.arange(0, total if size is None else size, 1)
    return searchsorted(ends, places, False, True, None, None)


@rule("histc", when=lambda x, bins, least, most: least < most)
def histogram(x: Tensor, bins: int, least: float, most: float) -> Tensor:
    """What is out of range is counted in one bin more, and dropped."""
    x = ops.flat(x)
    places = ops.to(ops.div(ops.mul(ops.sub(x, least), bins), most - least), torch.int64)
    is_outside = ops.logical_or(ops.isnan(x), ops.logical_or(ops.lt(x, least), ops.lt(most, x)))
    places = ops.where(is_outside, bins, ops.op("aten::minimum")(places, bins - 1))
    counts, ones = ops.full([bins + 1], 0, torch.int64), ops.full(x.shape, 1, torch.int64)
    return ops.narrow(ops.op("aten::scatter_add")(counts, 0, places, ones), 0, 0, bins)


@rule("embedding_bag", when=lambda table, index, *_: index.ndim == 1)
def embedding_bag(table: Tensor, index: Tensor, offsets: Tensor, *options: Any) -> list[Tensor]:
    """Only the first result is of use; the others are for the backward pass."""
    _, mode, _, weights, has_last_offset, *padding = options
    count = offsets.shape[0] - has_last_offset
    rows = ops.op("aten::embedding")(table, index)
    rows = rows if weights is None else ops.mul(rows, ops.unsqueeze(weights, 1))
    starts_passed = bucketize(ops.arange(0, index.shape[0], 1), offsets, False, True)
    if padding and padding[0] is not None:
        starts_passed = ops.where(ops.eq(index, padding[0] % table.shape[0]), 0, starts_passed)
    # A bag before the first and one after the last take the rows that belong to none.
    bags = ops.expand(ops.unsqueeze(starts_passed, 1), rows.shape)
    empty = ops.full([count + 2, table.shape[1]], 0, ops.dtype_of(table))
    filled = scatter_reduce(empty, 0, bags, rows, ("sum", "mean", "amax")[mode], False)
    return [ops.narrow(filled, 0, 1, count)]


@rule("nonzero_static")
def nonzero_static(x: Tensor, size: Int, fill: int) -> Tensor:
    found = ops.op("aten::nonzero")(x)
    return ops.narrow(ops.cat([found, ops.full([size, x.ndim], fill, torch.int64)], 0), 0, 0, size)
