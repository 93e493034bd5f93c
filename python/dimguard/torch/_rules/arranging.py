"""Views, copies, and ops that move elements."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._code import unsupported
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._program import Step
from dimguard.torch._rules.table import Rule, forward, rule

forward("alias t squeeze.default clone", 1)
forward("permute expand unsqueeze squeeze.dim repeat tril triu stack unbind.int copy_.default", 2)
forward("transpose.int select.int split.Tensor split_with_sizes", 3)
forward("narrow.default unfold diagonal.default select_scatter", 4)
forward("diagonal_scatter", 5)
forward("detach prims::view_of", 1, "aten::alias")
forward("contiguous", 1, "aten::clone")
rule("copy")(lambda x, source, *_: ops.expand(source, x.shape))

_EDGE, _REFLECT = 0, 1  # The modes of dimguard::extend.


@rule("view.default", "reshape", "_unsafe_view", "_reshape_alias")
def reshape(x: Tensor, sizes: Sequence[Int], *_: Any) -> Tensor:
    return ops.reshape(x, sizes)


def _view(x: Tensor, sizes: Sequence[Int], *_: Any) -> Tensor:
    return ops.op("aten::view")(x, sizes)


def as_view(step: Step) -> Rule:
    """Returns the rule to use when a step's result must be a true view of its operand."""
    if step.rule is as_strided:
        raise unsupported("aten::as_strided of a tensor that changes", step.where)
    return _view if step.rule is reshape else step.rule


def _unless_no_axes(name: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    """For these ops, PyTorch reads an empty list of axes as no axes, not as all of them."""
    return ops.op(name)(x, axes) if axes and x.ndim else x


def _sliced(name: str, *args: Any) -> Tensor:
    *first, start, end, step = args
    ends = 0 if start is None else start, ops.INT64_MAX if end is None else end
    return ops.op(name)(*first, *ends, step)


for name in ("aten::squeeze.dims", "aten::flip"):
    rule(name)(partial(_unless_no_axes, name))
for name in ("aten::slice.Tensor", "aten::slice_scatter"):
    rule(name)(partial(_sliced, name))


@rule("prims::broadcast_in_dim")
def broadcast_in_dim(x: Tensor, sizes: Sequence[Int], kept_axes: Sequence[int]) -> Tensor:
    for axis in range(len(sizes)):
        x = x if axis in kept_axes else ops.unsqueeze(x, axis)
    return ops.expand(x, sizes)


@rule("as_strided", when=lambda x, *_: x.is_contiguous() and x.storage_offset() == 0)
def as_strided(
    x: Tensor, sizes: Sequence[Int], strides: Sequence[Int], offset: Int | None
) -> Tensor:
    positions = ops.full([], 0 if offset is None else offset, torch.int64)
    for size, stride in zip(sizes, strides, strict=True):
        positions = ops.add(ops.unsqueeze(positions, -1), ops.mul(ops.arange(0, size, 1), stride))
    return ops.take(ops.flat(x), 0, positions)


@rule("cat")
def cat(parts: Sequence[Tensor], axis: int) -> Tensor:
    # PyTorch skips an empty vector, whatever the rank of the other tensors.
    rank = max(part.ndim for part in parts)
    dtype = reduce(torch.promote_types, map(ops.dtype_of, parts))
    return ops.cat([ops.to(part, dtype) for part in parts if part.ndim == rank], axis)


@rule("repeat_interleave.self_int", when=lambda x, _, axis, size: axis is not None and x.ndim > 0)
def repeat_interleave(x: Tensor, repeats: Int, axis: int, _: Int | None) -> Tensor:
    return ops.op("aten::repeat_interleave.self_int")(x, repeats, axis)


@rule("roll", when=lambda x, shifts, axes: len(axes) > 0)
def roll(x: Tensor, shifts: Sequence[Int], axes: Sequence[int]) -> Tensor:
    for shift, axis in zip(shifts, axes, strict=True):
        size = x.shape[axis]
        positions = ops.sub(ops.arange(0, size, 1), shift)
        x = ops.take(x, axis, ops.op("aten::remainder.Tensor")(positions, native.maximum(size, 1)))
    return x


@rule("constant_pad_nd")
def pad(x: Tensor, amounts: Sequence[Int], value: Operand) -> Tensor:
    return ops.op("dimguard::pad")(x, amounts[-2::-2], amounts[::-2], value)


def _extended(mode: int, x: Tensor, amounts: Sequence[Int]) -> Tensor:
    """PyTorch crops last, so the padding may repeat what is cropped."""
    for k in range(len(amounts) // 2):
        before, after = amounts[2 * k : 2 * k + 2]
        size, added = (
            x.shape[-1 - k] + before + after,
            (native.maximum(n, 0) for n in (before, after)),
        )
        x = ops.op("dimguard::extend")(x, -1 - k, *added, mode)
        x = ops.narrow(x, -1 - k, native.maximum(-before, 0), size)
    return x


for rank in (1, 2, 3):
    rule(f"reflection_pad{rank}d")(partial(_extended, _REFLECT))
    rule(f"replication_pad{rank}d")(partial(_extended, _EDGE))
