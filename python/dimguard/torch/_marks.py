"""Marks on tensors' dims: dimguard's own, and those of torch._dynamo."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import torch

from dimguard._errors import DeclarationError
from dimguard._library import native
from dimguard.torch import _code
from dimguard.torch._capture import is_capturing
from dimguard.torch._ops import INT64_MAX, Tensor

_ATTRIBUTE = "_dimguard_marks"


class Mark(NamedTuple):
    """The fields of dg_mark_options."""

    name: str | None = None
    min: int = 0
    max: int = 0
    step: int = 0
    sizes: tuple[int, ...] = ()
    is_static: bool = False
    is_hint: bool = False

    @property
    def strength(self) -> int:
        """How much the mark promises: 2 with bounds, 0 for a hint, and otherwise 1."""
        return 2 if self.max or self.sizes else int(not self.is_hint)

    def as_declaration(self) -> str:
        """Formats the mark as the text after "NAME=" in the command's --dim."""
        if self.strength < 2:
            return "static" if self.is_static else "dynamic"
        upper = "" if self.max == INT64_MAX else self.max
        return ",".join(map(str, self.sizes)) or f"{self.min}:{upper}:{self.step or 1}"

    def apply(self, tensor: Tensor, axis: int) -> None:
        native.mark(tensor, axis, *self)


Marks: TypeAlias = dict[str, dict[int, Mark]]  # By input name and axis.


def _range_mark(lower: int | None, upper: int | None, step: int | None = None) -> Mark:
    if lower is None and upper is None and step is None:
        return Mark()
    if upper == 0 and lower:
        raise DeclarationError(f"a dim cannot range from {lower} to 0")
    # The library reads a `max` of 0 as unset.
    return Mark(sizes=(0,)) if upper == 0 else Mark(None, lower or 0, upper or INT64_MAX, step or 0)


def _add_mark(tensor: torch.Tensor, axes: int | Iterable[int], mark: Mark) -> None:
    if is_capturing():
        message = "a dim cannot be marked inside a capture; mark the input before the call"
        raise DeclarationError(message, where=_code.where(), kind="mark_in_trace")
    listed = list(axes) if isinstance(axes, Iterable) else [axes]
    # Marking an empty tensor has the library validate the mark and the axes now.
    probe = native.tensor(torch.to_dlpack(torch.empty([0] * tensor.ndim, device="cpu")))
    for axis in listed:
        mark.apply(probe, axis)
    vars(tensor).setdefault(_ATTRIBUTE, {}).update({axis % tensor.ndim: mark for axis in listed})


def mark_dynamic(
    tensor: torch.Tensor,
    axis: int | Iterable[int],
    *,
    min: int | None = None,
    max: int | None = None,
    step: int | None = None,
    sizes: Iterable[int] | None = None,
    name: str | None = None,
) -> None:
    """Says that the axis, or each of several, varies among the calls of a compiled function.

    With `min`, `max`, `step` or `sizes`, every size that they allow must run without a recompile.
    With none, the dim may be guarded but not become a constant. Dims of one `name` are equal.
    """
    mark = _range_mark(min, max, step)._replace(name=name)
    if sizes is not None:
        mark = mark._replace(sizes=tuple(sizes))
        if not mark.sizes:
            raise DeclarationError("a set of sizes must have at least one")
    _add_mark(tensor, axis, mark)


def mark_static(tensor: torch.Tensor, axis: int | Iterable[int] | None = None) -> None:
    """Gives each size of the axis, or by default of every axis, a variant of its own."""
    _add_mark(tensor, range(tensor.ndim) if axis is None else axis, Mark(is_static=True))


def marks_of(tensor: torch.Tensor) -> dict[int, Mark]:
    attributes = vars(tensor)
    marks = dict.fromkeys(attributes.get("_dynamo_weak_dynamic_indices", ()), Mark(is_hint=True))
    marks |= dict.fromkeys(attributes.get("_dynamo_unbacked_indices", ()), Mark())
    for each in sorted(attributes.get("_dynamo_dynamic_range", ()), key=repr, reverse=True):
        marks[each.dim] = _range_mark(each.min, each.max)
    marks |= dict.fromkeys(attributes.get("_dynamo_static_indices", ()), Mark(is_static=True))
    ndim = tensor.ndim
    return {k + ndim if k < 0 else k: m for k, m in marks.items()} | attributes.get(_ATTRIBUTE, {})
