"""An input's traits: its layout, class and `requires_grad`, if the function inspects them."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import sympy
import torch

from dimguard.torch._private import examples_of


class _Stride(Enum):
    DENSE = auto()  # The stride equals the extent of the inner axes.
    GAPPED = auto()  # Any other nonzero stride.
    ZERO = auto()


class Traits(NamedTuple):
    """The defaults serve any input, as long as the function never inspects these properties."""

    layout: tuple[tuple[int, _Stride], ...] = ()  # From the innermost axis; empty if contiguous.
    requires_grad: bool = False
    subclass: type | None = None  # Such as Parameter.

    def strides_for(self, sizes: Sequence[Any]) -> list[Any]:
        strides, extent = [0] * len(sizes), 1
        for axis, kind in self.layout:
            if kind is not _Stride.ZERO:
                strides[axis] = extent + (kind is _Stride.GAPPED)
                extent = strides[axis] * sizes[axis]
        return strides

    def fake(self, sizes: Sequence[Any], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        if not self.layout:
            return torch.empty(sizes, dtype=dtype, device=device)
        return torch.empty_strided(sizes, self.strides_for(sizes), dtype=dtype, device=device)


def example_size(size: Any) -> int:
    """Returns a size's example value, with 2 for each data-dependent symbol. The result is also 2
    if the expression is then undefined, as when it divides by 0."""
    if not isinstance(size, torch.SymInt):
        return size
    if (hint := size.node.hint) is not None:
        return int(hint)
    examples, expression = examples_of(size.node.shape_env), size.node.expr
    values = {s: sympy.sympify(examples.get(s, 2)) for s in expression.free_symbols}
    try:
        return int(expression.xreplace(values))
    except (TypeError, ArithmeticError):
        return 2


def order_of(strides: Sequence[Any]) -> list[int]:
    """Lists the axes from the outermost in memory. A broadcast axis keeps its position."""
    steps = [example_size(each) for each in strides]
    moving = iter(sorted((k for k, step in enumerate(steps) if step), key=lambda k: -steps[k]))
    return [next(moving) if step else k for k, step in enumerate(steps)]


def _layout_of(tensor: torch.Tensor) -> tuple[tuple[int, _Stride], ...]:
    sizes, strides = tensor.shape, tensor.stride()
    layout, extent = [], 1
    for axis in sorted(range(tensor.ndim), key=lambda k: (strides[k], sizes[k] > 1, -k)):
        if sizes[axis] == 1 or strides[axis] == extent:
            layout.append((axis, _Stride.DENSE))
        else:
            layout.append((axis, _Stride.GAPPED if strides[axis] else _Stride.ZERO))
        if sizes[axis] > 1 and strides[axis]:
            extent = strides[axis] * sizes[axis]
    return tuple(layout)


def traits_of(leaf: torch.Tensor | int) -> Traits:
    if isinstance(leaf, int):
        return Traits()
    subclass = None if type(leaf) is torch.Tensor else type(leaf)
    return Traits(() if leaf.is_contiguous() else _layout_of(leaf), leaf.requires_grad, subclass)
