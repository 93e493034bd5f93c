"""Replaces PyTorch's fake implementations where they would specialise a size, branch on a
data-dependent size, or disagree with the real kernel."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from dimguard.torch._private import (
    allocate_size,
    guard_or_false,
    has_free_unbacked_symbols,
    statically_known_true,
)
from dimguard.torch._rules.recurrent import CELLS

aten = torch.ops.aten


def _quantile(x: Any, q: Any, axis: int | None, keepdim: bool, _: str) -> Any:
    if x.dtype not in (torch.float32, torch.float64) or getattr(q, "dtype", x.dtype) != x.dtype:
        raise RuntimeError("quantile() needs float32 or float64, and a `q` of the same dtype")
    return x.new_empty([*getattr(q, "shape", []), *x.sum(axis, keepdim).shape])


def _unique(op: Any, x: Any, *options: Any) -> Any:
    """Before 2.14, PyTorch's fake `unique` may give the indices and counts the values' dtype."""
    if op is aten.unique_consecutive and options[2]:  # A negative axis would get the wrong rank.
        options = (*options[:2], options[2] % x.ndim)
    values, *rest = op(x, *options)
    return values, *(each.new_empty(each.shape, dtype=torch.int64) for each in rest)


def _bincount(x: Any, weights: Any, lower: Any) -> Any:
    """PyTorch's fake `bincount` does not always follow the dtype of the weights."""
    counts = aten.bincount(x, weights, lower)
    if weights is None:
        return counts
    dtype = torch.float32 if weights.dtype is torch.float32 else torch.float64
    return counts.new_empty(counts.shape, dtype=dtype)


def _bucketize(values: Any, edges: Any, is_int32: bool, _: bool) -> Any:
    dtype = torch.int32 if is_int32 else torch.int64
    return edges.new_empty(getattr(values, "shape", ()), dtype=dtype)


def _recurrent(x: Any, state: Any, *options: Any) -> Any:
    *_, is_bidirectional, is_batch_first = options
    states, swapped = state if isinstance(state, list) else [state], int(is_batch_first)
    sizes = *x.transpose(0, swapped).shape[:2], (1 + is_bidirectional) * states[0].size(-1)
    return x.new_empty(sizes).transpose(0, swapped), *(h.new_empty(h.shape) for h in states)


_Fakes = dict[str, Callable[..., Any]]
_FOR_ALL_SIZES: _Fakes = {"quantile": _quantile, "nanquantile": _quantile}
_FOR_ALL_SIZES |= {"bincount": _bincount, "bucketize": _bucketize}
for _name in ("_unique2", "unique_dim", "unique_consecutive"):
    _FOR_ALL_SIZES[_name] = partial(_unique, getattr(aten, _name))
_FOR_ALL_SIZES |= dict.fromkeys(CELLS, _recurrent)
# PyTorch's fakes of these ops branch on whether the tensor is empty.
_FOR_UNBACKED: _Fakes = dict.fromkeys(("roll", "batch_norm"), lambda x, *_: torch.empty_like(x))
_FOR_UNBACKED["copy_"] = lambda x, *_: x  # Older fakes compare sizes; the library checks them.
_FOR_UNBACKED["logsumexp"] = lambda x, axes, keepdim: x.exp().sum(axes, keepdim)
_FOR_UNBACKED["cummax"] = _FOR_UNBACKED["cummin"] = lambda x, axis: tuple(x.sort(axis))


def new_size(like: Any) -> Any:
    """Allocates an unbacked size. The interpreter binds it at the step whose result has it."""
    return allocate_size(like.fake_mode.shape_env)


def _broadcast(shapes: list[list[Any]], like: Any) -> None:
    """Replaces each unbacked size with the broadcast size. PyTorch would assume that none is 1."""
    for axis in range(-max(map(len, shapes)), 0):
        not_one = [s for s in shapes if len(s) >= -axis and not guard_or_false(s[axis] == 1)]
        if not all(statically_known_true(each[axis] == not_one[0][axis]) for each in not_one):
            backed = [each[axis] for each in not_one if not has_free_unbacked_symbols(each[axis])]
            common = backed[0] if backed else new_size(like)
            for each in not_one:
                each[axis] = common if has_free_unbacked_symbols(each[axis]) else each[axis]


def run(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], ordered: Sequence[Any]) -> Any:
    """Runs an op on fake tensors. `ordered` has all the arguments by position."""
    tensors = [each for each in args if isinstance(each, torch.Tensor)]
    is_unbacked = any(has_free_unbacked_symbols(each.shape) for each in tensors)
    if fake := _FOR_ALL_SIZES.get(op._opname) or (is_unbacked and _FOR_UNBACKED.get(op._opname)):
        return fake(*ordered)
    if is_unbacked and torch.Tag.pointwise in op.tags and len(tensors) > 1:
        shapes = {id(each): list(each.shape) for each in tensors}
        _broadcast(list(shapes.values()), tensors[0])
        args = [x.new_empty(shapes[id(x)]) if id(x) in shapes else x for x in args]
    return op(*args, **kwargs)
