"""Views, copies, and ops that move elements."""

from collections.abc import Sequence
from typing import Any

import torch

from dimguard._errors import UnsupportedError
from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._program import Step
from dimguard.torch._rules.table import Rule, forward, rule

_SAME = {
    **{"alias": 1, "t": 1, "squeeze.default": 1, "permute": 2, "expand": 2, "unsqueeze": 2},
    **{"squeeze.dim": 2, "repeat": 2, "tril": 2, "triu": 2, "stack": 2, "unbind.int": 2},
    **{"transpose.int": 3, "select.int": 3, "split.Tensor": 3, "split_with_sizes": 3},
    **{"narrow.default": 4, "unfold": 4, "diagonal.default": 4, "select_scatter": 4},
    **{"diagonal_scatter": 5, "copy_.default": 2},
}
for name, count in _SAME.items():
    forward(name, name, count)
forward("detach", "alias", 1)
forward("prims::view_of", "alias", 1)
forward("clone", "clone", 1)
forward("contiguous", "clone", 1)

_EDGE, _REFLECT = 0, 1  # The modes of dimguard::extend.


@rule("view.default", "reshape", "_unsafe_view", "_reshape_alias")
def reshape(x: Tensor, sizes: Sequence[Int], *_: Any) -> Tensor:
    return ops.reshape(x, sizes)


def _view(x: Tensor, sizes: Sequence[Int], *_: Any) -> Tensor:
    return ops.op("aten::view")(x, sizes)


def as_view(step: Step) -> Rule:
    """The rule for a step that gives a view of memory that is written."""
    if step.rule is as_strided:
        raise UnsupportedError(
            "aten::as_strided of a tensor that changes is not supported", where=step.where
        )
    return _view if step.rule is reshape else step.rule


@rule("squeeze.dims")
def squeeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    return ops.op("aten::squeeze.dims")(x, axes) if axes and x.ndim else x


@rule("slice.Tensor")
def slice_(x: Tensor, axis: int, start: Int | None, end: Int | None, step: Int) -> Tensor:
    return ops.op("aten::slice.Tensor")(x, axis, *_ends(start, end), step)


@rule("slice_scatter")
def slice_scatter(
    x: Tensor, source: Tensor, axis: int, start: Int | None, end: Int | None, step: Int
) -> Tensor:
    return ops.op("aten::slice_scatter")(x, source, axis, *_ends(start, end), step)


def _ends(start: Int | None, end: Int | None) -> tuple[Int, Int]:
    return 0 if start is None else start, ops.END if end is None else end


@rule("copy")
def copy(x: Tensor, source: Tensor, *_: Any) -> Tensor:
    return ops.expand(source, x.shape)


@rule("prims::broadcast_in_dim")
def broadcast_in_dim(x: Tensor, sizes: Sequence[Int], places: Sequence[int]) -> Tensor:
    for axis in range(len(sizes)):
        x = x if axis in places else ops.unsqueeze(x, axis)
    return ops.expand(x, sizes)


@rule("as_strided", when=lambda x, *_: x.is_contiguous() and x.storage_offset() == 0)
def as_strided(
    x: Tensor, sizes: Sequence[Int], strides: Sequence[Int], offset: Int | None
) -> Tensor:
    places = ops.full([], 0 if offset is None else offset, torch.int64)
    for size, stride in zip(sizes, strides, strict=True):
        places = ops.add(ops.unsqueeze(places, -1), ops.mul(ops.arange(0, size, 1), stride))
    return ops.take(ops.flat(x), 0, places)


@rule("cat")
def cat(parts: Sequence[Tensor], axis: int) -> Tensor:
    # PyTorch passes over an empty vector, whatever the rank of the others.
    rank = max(part.ndim for part in parts)
    dtype = ops.dtype_of(parts[0])
    for part in parts:
        dtype = torch.promote_types(dtype, ops.dtype_of(part))
    return ops.cat([ops.to(part, dtype) for part in parts if part.ndim == rank], axis)


@rule("repeat_interleave.self_int", when=lambda x, _, axis, size: axis is not None and x.ndim > 0)
def repeat_interleave(x: Tensor, repeats: Int, axis: int, _: Int | None) -> Tensor:
    return ops.op("aten::repeat_interleave.self_int")(x, repeats, axis)


@rule("flip")
def flip(x: Tensor, axes: Sequence[int]) -> Tensor:
    return ops.op("aten::flip")(x, axes) if axes and x.ndim else x


@rule("roll", when=lambda x, shifts, axes: len(axes) > 0)
def roll(x: Tensor, shifts: Sequence[Int], axes: Sequence[int]) -> Tensor:
    for shift, axis in zip(shifts, axes, strict=True):
        size = x.shape[axis]
        x = ops.take(x, axis, _wrapped(ops.sub(ops.arange(0, size, 1), shift), size))
    return x


def _wrapped(places: Tensor, size: Int) -> Tensor:
    return ops.op("aten::remainder.Tensor")(places, native.most(size, 1))


@rule("constant_pad_nd")
def pad(x: Tensor, amounts: Sequence[Int], value: Operand) -> Tensor:
    return ops.op("dimguard::pad")(x, amounts[-2::-2], amounts[::-2], value)


def _extended(x: Tensor, amounts: Sequence[Int], mode: int) -> Tensor:
    """PyTorch crops last, so the padding may repeat what is cropped."""
    for k in range(len(amounts) // 2):
        before, after = amounts[2 * k : 2 * k + 2]
        size = x.shape[-1 - k] + before + after
        x = ops.op("dimguard::extend")(
            x, -1 - k, native.most(before, 0), native.most(after, 0), mode
        )
        x = ops.narrow(x, -1 - k, native.most(-before, 0), size)
    return x


@rule("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def reflection_pad(x: Tensor, amounts: Sequence[Int]) -> Tensor:
    return _extended(x, amounts, _REFLECT)


@rule("replication_pad1d", "replication_pad2d", "replication_pad3d")
def replication_pad(x: Tensor, amounts: Sequence[Int]) -> Tensor:
    return _extended(x, amounts, _EDGE)
