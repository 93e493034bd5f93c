"""`interpolate` and adaptive average pools, whose decompositions in PyTorch fix sizes and read
other elements than its kernels do."""

import functools
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._private import statically_known_true
from dimguard.torch._rules.table import decomposition, rule

_NEAREST = ("upsample_nearest", "_upsample_nearest_exact")
# Maps each op to the number of the library's resampling filter.
_FILTERS = {
    **{f"{name}{rank}d": k for k, name in enumerate(_NEAREST) for rank in (1, 2, 3)},
    **dict.fromkeys(("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"), 2),
    **{"_upsample_bilinear2d_aa": 2, "upsample_bicubic2d": 3, "_upsample_bicubic2d_aa": 3},
    "_upsample_lanczos2d_aa": 4,
}
_AREA = 5  # The filter of adaptive average pools.
_GPU_SCALE_MESSAGE = (
    "on a GPU, dimguard takes no fractional scale that keeps or doubles a size, where PyTorch's "
    "kernels disagree; pass `size`"
)

torch.library.define(
    "dimguard::resize",
    "(Tensor x, SymInt[] sizes, float[] scales, int[] options, SymInt? is_direct) -> Tensor",
)


@rule("dimguard::resize")
def resize(x: ops.Tensor, sizes: Any, scales: Any, options: Any, is_direct: Any) -> ops.Tensor:
    kind, corners, antialias = options
    how = kind, bool(corners), bool(antialias), 0 if is_direct is None else is_direct
    if antialias:
        height, width = sizes
        keeps_height = (height <= x.shape[-2]) & (height >= x.shape[-2])
        why = "PyTorch's kernel is wrong for antialiasing to a width of 1 and a new height"
        native.check((width > 1) | (height <= 1) | keeps_height, why)
    x = ops.widened(x)
    for axis in range(-1, -1 - len(sizes), -1):
        x = ops.op("dimguard::resample")(x, axis, sizes[axis], scales[axis], *how)
    return x


def _has_channels_last(x: Any) -> bool:
    """PyTorch's own test would add a guard on each pair of strides."""
    channels, last = (statically_known_true(x.stride(axis) == 1) for axis in (1, -1))
    return x.ndim > 3 and channels and not last


def _resize_fake(x: Any, sizes: Sequence[Any], *_: Any) -> Any:
    if x.ndim == len(sizes) + 2 and _has_channels_last(x):
        return x.new_empty([x.size(0), *sizes, x.size(1)]).movedim(-1, 1)
    return x.new_empty([*x.shape[: -len(sizes)], *sizes])


def _scaled(size: Any, scale: float) -> Any:
    """Computes `int(size * scale)`, in integers unless the float product could fall just below a
    whole number."""
    near = Fraction(scale).limit_denominator(2**12)
    is_exact = float(near) == scale and Fraction(scale) >= near - near / 2**54
    return size * near.numerator // near.denominator if is_exact else torch.sym_int(size * scale)


def _translate(name: str, x: Any, sizes: Sequence[Any] | None, *options: Any) -> Any:
    kind, rank = _FILTERS[name], int(name.removesuffix("_aa")[-2])
    torch._check(x.ndim == rank + 2 and x.size(1) > 0, lambda: f"{name} cannot take {x.shape}")
    corners, *rest = (False, *options) if name.startswith(_NEAREST) else options
    scale_options: list[Any] = rest[0] if rest and isinstance(rest[0], list) else [*rest, 0, 0, 0]
    scales = [each or 0.0 for each in scale_options[:rank]]
    sizes = sizes or list(map(_scaled, x.shape[2:], scales))
    # Nonzero selects the direct one of PyTorch's two nearest-neighbour kernels, where their results
    # can differ. A CPU uses it if height + width <= 128, or for over 3 channels stored last.
    is_direct = None
    if x.is_cuda:
        for old, new, scale in zip(x.shape[2:], sizes, scales, strict=True):
            if scale % 1 and not corners:
                torch._check((new != old) & (new != 2 * old), lambda: _GPU_SCALE_MESSAGE)
        is_direct = 1 if kind < 2 else None
    elif kind == 1 or (kind == 0 and (x.dtype is torch.float64 or any(s % 1 for s in scales))):
        is_direct = torch.sym_max(129 - sum(sizes), 0) if rank == 2 else 0
        is_direct += torch.sym_max(x.size(1) - 3, 0) if _has_channels_last(x) else 0
    resize_options = [kind, int(corners), int(name.endswith("_aa"))]
    return torch.ops.dimguard.resize(x, sizes, scales, resize_options, is_direct)


def _adaptive_average_pool(rank: int, x: Any, sizes: Sequence[Any]) -> Any:
    torch._check(x.ndim - rank in (1, 2), lambda: f"the pool cannot take {x.shape}")
    torch._check(len(sizes) == rank, lambda: f"the pool's output_size must have {rank} sizes")
    if all(isinstance(size, int) and size == 1 for size in sizes):
        return x.mean([*range(-rank, 0)], True)
    return torch.ops.dimguard.resize(x, sizes, [0.0] * rank, [_AREA, 0, 0], None)


torch.library.register_fake("dimguard::resize", _resize_fake)
for each in _FILTERS:
    decomposition(each)(functools.partial(_translate, each))
for k in (1, 2, 3):
    pool = functools.partial(_adaptive_average_pool, k)
    decomposition(f"adaptive_avg_pool{k}d", f"_adaptive_avg_pool{k}d")(pool)
