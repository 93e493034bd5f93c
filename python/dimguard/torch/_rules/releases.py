"""Kernels whose results differ among PyTorch's releases. The installed release is probed, and where
it disagrees with a rule, a decomposition replaces that rule."""

from functools import partial
from typing import Any

import torch

from dimguard.torch._rules.table import decomposition, disable_rule

aten = torch.ops.aten


def _is_fractional_range(*args: Any) -> bool:
    numbers = (each for each in args if isinstance(each, float | torch.SymFloat))
    return any(each is torch.int64 for each in args) and next(numbers, None) is not None


def _truncated_range(*bounds: Any, **options: Any) -> Any:
    return aten.arange(*map(torch.sym_int, bounds), **options)


def _rounds_rank(x: Any, *options: Any) -> bool:
    return x.dtype is torch.float32 and options[-1] in ("lower", "higher", "midpoint", "nearest")


def _quantile(
    skips_nan: bool, x: Any, q: Any, axis: Any = None, keepdim: bool = False, *, interpolation: str
) -> Any:
    """Computes the rank in float32, whose rounding picks the element when it is near an integer."""
    q = q if torch.is_tensor(q) else x.new_full((), q)
    torch._check(
        q.dtype is x.dtype and q.ndim < 2, lambda: "`q` must be 0-D or 1-D, as the input's dtype"
    )
    torch._assert_async(((q >= 0) & (q <= 1)).all(), "a quantile must be from 0 to 1")
    sizes = x.sum(axis, keepdim).shape
    rows = x.flatten() if axis is None else torch.atleast_1d(x).movedim(axis, -1)
    torch._check(x.numel() > 0, lambda: "a quantile needs elements")
    rows = rows.sort().values
    last = (rows == rows).sum(-1, keepdim=True) - 1
    ranks = q.flatten() * last.clamp(min=0)
    if not skips_nan:
        ranks = ranks.where(last == rows.size(-1) - 1, torch.full((), rows.size(-1) - 1))
    rounding = {"higher": torch.ceil, "nearest": torch.round}.get(interpolation, torch.floor)
    values = rows.gather(-1, rounding(ranks).long())
    if interpolation == "midpoint":
        values = values.lerp(rows.gather(-1, ranks.ceil().long()), 0.5)
    return values.movedim(-1, 0).reshape([*q.shape, *sizes])


# Some releases truncate the bounds of an int64 range before counting its elements.
if len(torch.arange(-0.9, 2.1, 2.0, dtype=torch.int64, device="cpu")) == 1:
    disable_rule("arange", _is_fractional_range)
    decomposition("arange")(_truncated_range)

# Some releases compute a float32 quantile's rank in float32, where 0.3 * 10 is exactly 3.
_ELEVEN = torch.arange(11, dtype=torch.float32, device="cpu")
if _ELEVEN.quantile(0.3, interpolation="higher") == 3:
    for _name in ("quantile", "nanquantile"):
        disable_rule(_name, _rounds_rank)
        decomposition(_name)(partial(_quantile, _name == "nanquantile"))
