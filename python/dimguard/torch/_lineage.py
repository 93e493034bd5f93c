"""Follows what each tensor of a capture has from its sources: the inputs and captured tensors.

A source is an input's place, or a `Captured`.
"""

import collections
import dataclasses
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import torch

from dimguard._errors import DataDependentError
from dimguard.torch import _code
from dimguard.torch._private import has_free_unbacked_symbols
from dimguard.torch._program import Captured

Source: TypeAlias = int | Captured
Sources: TypeAlias = frozenset[Source]

_NONE: Sources = frozenset()

# Their results are contiguous, whatever the layouts of their operands.
_LAYOUT_SETTERS = {
    *("embedding", "linear", "addmm", "mm", "bmm", "layer_norm", "contiguous", "index_select"),
    *("gather", "cumsum", "softmax", "_softmax"),
}


@dataclasses.dataclass(frozen=True)
class Uses:
    """The sources on which a function relies for more than their values."""

    written: Sources = _NONE
    strided: Sources = _NONE  # It reads their strides or offsets.
    laid_out: Sources = _NONE  # It would do something else if their layouts were others,
    asked_for_grad: Sources = _NONE  # if they required grad,
    asked_for_class: frozenset[int] = frozenset()  # or if they were of a subclass.
    attributes: frozenset[tuple[int, str]] = frozenset()  # It looks for these on inputs.
    compared: frozenset[tuple[int, int]] = frozenset()  # Inputs, and ids that they must not have.
    differentiated: Sources = _NONE  # Their gradients reach a result,
    differentiated_writes: Sources = _NONE  # or a write to a source.
    apart: frozenset[tuple[Source, Source]] = frozenset()  # A custom op changes one of each pair.
    draws: bool = False  # It relies on the random generator.

    def __or__(self, other: "Uses") -> "Uses":
        return Uses(*map(operator.or_, vars(self).values(), vars(other).values()))


def leaf_of(source: Source, leaves: Sequence[Any]) -> Any:
    """The real tensor that a source is in a call."""
    return source.tensor if isinstance(source, Captured) else leaves[source]


def storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _tracks_gradients() -> bool:
    # An autograd.Function's forward runs with both modes off, and its results do get gradients.
    in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    return bool(torch.is_grad_enabled() or in_function)


def _union(sets: Iterable[Sources]) -> Sources:
    return _NONE.union(*sets)


class Lineage:
    """It is given fake tensors, which its owner keeps alive."""

    def __init__(self) -> None:
        self.uses = Uses()
        self.written: set[int] = set()  # Storages, as are the keys below.
        self._outside: dict[int, Sources] = collections.defaultdict(frozenset)
        self._layouts: dict[int, Sources] = {}  # The inputs whose layouts decide its own.
        self._undecided: dict[int, Sources] = {}  # Those that decide whether it has an alias.
        self._kept: dict[int, Sources] = {}  # The part of that for which PyTorch made no copy.
        self._linked: dict[int, set[int]] = {}  # With those that data may make the same memory.
        self._stale: set[int] = set()  # Those of them that may have missed a write.
        self._of_inputs: dict[int, Sources] = {}  # The inputs that it would view in some layout.
        self._stored_gradients: dict[int, Sources] = {}
        self._gradients: dict[int, Sources] = {}  # By the tensor's id.

    def note(self, **uses: Any) -> None:
        self.uses |= Uses(**uses)

    def add_source(self, tensor: Any, source: Source) -> None:
        own = self._gradients[id(tensor)] = frozenset([source])
        self._outside[storage_of(tensor)] |= own
        self._layouts[storage_of(tensor)] = own if isinstance(source, int) else _NONE

    def sources_under(self, tensor: Any) -> Sources:
        """Those that it shares memory with."""
        return self._outside.get(storage_of(tensor), _NONE)

    def gradients_of(self, tensors: Iterable[Any]) -> Sources:
        return _union(
            self._gradients.get(id(each), _NONE)
            | self._stored_gradients.get(storage_of(each), _NONE)
            for each in tensors
        )

    def layouts_of(self, tensors: Iterable[Any]) -> Sources:
        return _union(self._layouts.get(storage_of(each), _NONE) for each in tensors)

    def note_op(
        self, op: Any, operands: Sequence[Any], targets: Sequence[Any], made: Sequence[Any]
    ) -> Sources:
        """`targets` are the operands that it changes. Gives the gradients that reach them."""
        is_cut = op is torch.ops.aten.detach.default or not _tracks_gradients()
        gradients = _NONE if is_cut else self.gradients_of(operands)
        layouts = _NONE if op._opname in _LAYOUT_SETTERS else self.layouts_of(operands)
        for each in made:
            self._gradients[id(each)] = gradients if each.is_floating_point() else _NONE
            self._layouts.setdefault(storage_of(each), layouts)
        self._note_read(map(storage_of, operands))
        for storage in map(storage_of, targets):
            self.written.add(storage)
            self._stale |= self._linked.get(storage, set()) - {storage}
            self.note(
                written=self._outside.get(storage, _NONE),
                laid_out=self._undecided.get(storage, _NONE),
            )
            if storage not in self._outside:
                before = self._stored_gradients.get(storage, _NONE)
                self._stored_gradients[storage] = before | gradients
        return gradients if any(map(self.sources_under, targets)) else _NONE

    def _note_read(self, storages: Iterable[int]) -> None:
        if not self._stale.isdisjoint(storages):
            raise DataDependentError(
                "a write may reach this tensor through a `contiguous` or `reshape` that copies "
                "only at some sizes, which depend on data; use `clone` there",
                where=_code.where(),
            )

    def note_view_or_copy(self, operand: Any, result: Any) -> None:
        """Which of the two it is shows only if either is changed later, or is returned."""
        deciding = self.layouts_of([operand])
        for storage in map(storage_of, (operand, result)):
            self._undecided[storage] = self._undecided.get(storage, _NONE) | deciding
        if has_free_unbacked_symbols(operand.shape):  # PyTorch copies where it cannot tell.
            pair = [storage_of(operand), storage_of(result)]
            linked = set(pair).union(*(self._linked.get(each, ()) for each in pair))
            self._linked |= dict.fromkeys(linked, linked)
        if sources := self.sources_under(operand) & deciding:
            self._of_inputs[storage_of(result)] = sources
        if result is operand:
            self._kept[storage_of(operand)] = self._undecided[storage_of(operand)]

    def note_view(self, storage: int) -> None:
        """For a step that has to give a view, which an input in another layout may not allow."""
        self.note(laid_out=self._outside.get(storage, _NONE))

    def note_returned(self, tensors: Sequence[Any]) -> None:
        """Inputs too, and each as often as the caller gets it."""
        counts = collections.Counter(map(storage_of, tensors))
        self._note_read([*counts, *self._outside])
        aliased = [each for each, count in counts.items() if count > 1 or each in self._outside]
        self.note(laid_out=_union(self._kept.get(storage, _NONE) for storage in aliased))
        self.note(laid_out=_union(self._of_inputs.get(storage, _NONE) for storage in counts))
