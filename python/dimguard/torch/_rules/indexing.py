"""Ops that read and write by index."""

from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._private import statically_known_true, sym_eq
from dimguard.torch._rules.ordering import searchsorted
from dimguard.torch._rules.table import allowing_rank_0, forward, rule

forward("nonzero", 1)
forward("embedding", 2)
forward("masked_scatter", 3)
forward("index.Tensor _unsafe_index.Tensor", 2, "aten::index.Tensor")
forward("index_put.default _unsafe_index_put", 4, "aten::index_put")
forward("histc", 4, "dimguard::histc")
for name in ("index_select", "scatter_add"):
    rule(name)(allowing_rank_0(ops.op(f"aten::{name}")))
rule("masked_select", when=lambda x, mask: statically_known_true(sym_eq(x.shape, mask.shape)))(
    ops.op("aten::masked_select")
)

_REDUCTIONS = ("sum", "mean", "amax", "amin", "prod")  # In the library's order.


def gather(x: Tensor, axis: int, index: Tensor, _sparse: bool) -> Tensor:
    if index.ndim != x.ndim:  # Only an empty index may have another rank.
        return ops.full(index.shape, 0, ops.dtype_of(x))
    return ops.op("aten::gather")(x, axis, index)


rule("gather.default")(allowing_rank_0(gather, like=2))


@rule("index_add", "index_copy")
@allowing_rank_0
def put_slices(x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: Any = None) -> Tensor:
    """Unlike `index_put`, these take no negative index, and do not broadcast."""
    axis %= x.ndim
    sizes = [*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]]
    for a, b in zip([source.ndim, *source.shape], [len(sizes), *sizes], strict=True):
        ops.require_equal(a, b, "the source must have one slice for each index")
    source = source if alpha is None else ops.to(ops.scaled(source, alpha), ops.dtype_of(x))
    indices = [*[None] * axis, ops.nonnegative_index(index, x.shape[axis])]
    return ops.op("aten::index_put")(x, indices, source, alpha is not None)


@rule("scatter.src", "scatter.reduce")
@allowing_rank_0
def scatter(x: Tensor, axis: int, index: Tensor, source: Tensor, mode: str = "select") -> Tensor:
    index, mode = ops.nonnegative_index(index, x.shape[axis]), mode.replace("multiply", "mul")
    return ops.op("dimguard::put_along")(x, axis, index, source, mode)


@rule("scatter.value", "scatter.value_reduce")
def scatter_value(x: Tensor, axis: int, index: Tensor, value: Operand, *mode: str) -> Tensor:
    return scatter(x, axis, index, ops.full(index.shape, value, ops.dtype_of(x)), *mode)


@rule("scatter_reduce.two")
@allowing_rank_0
def scatter_reduce(
    x: Tensor, axis: int, index: Tensor, source: Tensor, mode: str, include_self: bool
) -> Any:
    return ops.op("dimguard::scatter_reduce")(
        x, axis, index, source, _REDUCTIONS.index(mode), include_self
    )


@rule("one_hot", when=lambda x, count: count != -1)
def one_hot(index: Tensor, count: Int) -> Tensor:
    return ops.eq(ops.unsqueeze(ops.nonnegative_index(index, count), -1), ops.arange(0, count, 1))


@rule("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, size: Int | None) -> Tensor:
    ends = ops.op("aten::cumsum")(repeats, 0)
    total = native.item(ops.total(repeats, [0], False))
    fewest = native.item(ops.op("dimguard::lowest")(repeats, [0], False))
    native.check((total >= 0) & (fewest >= 0), "a tensor cannot be repeated fewer than 0 times")
    if size is not None:
        ops.require_equal(total, size, "`output_size` must be the repeats' sum")
    positions = ops.arange(0, total if size is None else size, 1)
    return searchsorted(ends, positions, False, True, None, None)


@rule("embedding_bag", when=lambda table, index, *_: index.ndim == 1)
def embedding_bag(table: Tensor, index: Tensor, offsets: Tensor, *options: Any) -> list[Tensor]:
    """Computes only the first result, since the others serve only the backward pass."""
    _, mode, _, weights, has_last_offset, *padding = options
    apply = ops.op("dimguard::embedding_bag")
    return [apply(table, index, offsets, mode, weights, has_last_offset, *padding)]


@rule("nonzero_static")
def nonzero_static(x: Tensor, size: Int, fill: int) -> Tensor:
    indices = ops.op("aten::nonzero")(x)
    return ops.narrow(
        ops.cat([indices, ops.full([size, x.ndim], fill, torch.int64)], 0), 0, 0, size
    )
