"""Tracks how each tensor of a capture derives from its sources: the inputs and captured tensors.

A source is an input's index, or a `Captured`.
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

# Ops whose results are contiguous, whatever the layouts of their operands.
_LAYOUT_SETTERS = {
    *("embedding", "linear", "addmm", "mm", "bmm", "layer_norm", "contiguous", "index_select"),
    *("gather", "cumsum", "softmax", "_softmax"),
}


@dataclasses.dataclass(frozen=True)
class Uses:
    """The sources on which a function relies for more than their values."""

    written: Sources = _NONE
    returned: frozenset[tuple[int, Source]] = frozenset()  # Outputs, and the sources they view.
    strided: Sources = _NONE  # The function reads their strides or offsets.
    laid_out: Sources = _NONE  # The function's behaviour depends on their layouts.
    asked_for_grad: Sources = _NONE  # The function depends on whether they require grad.
    asked_for_class: frozenset[int] = frozenset()  # The function depends on their classes.
    attributes: frozenset[tuple[int, str]] = frozenset()  # Attributes looked up on inputs.
    compared: frozenset[tuple[int, int]] = frozenset()  # Inputs, and ids that they must not have.
    differentiated: Sources = _NONE  # Gradients flow from a result to these.
    differentiated_writes: Sources = _NONE  # These feed a differentiable write to a source.
    apart: frozenset[tuple[Source, Source]] = frozenset()  # A custom op needs each pair disjoint.
    draws: bool = False  # The function uses the random generator.

    def __or__(self, other: "Uses") -> "Uses":
        return Uses(*map(operator.or_, vars(self).values(), vars(other).values()))


def leaf_of(source: Source, leaves: Sequence[Any]) -> Any:
    """Returns the source's real tensor in a call."""
    return source.tensor if isinstance(source, Captured) else leaves[source]


def storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def tracks_gradients() -> bool:
    # An autograd.Function's forward runs with forward and reverse AD off, yet its results get
    # gradients.
    in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    return bool(torch.is_grad_enabled() or in_function)


def _union(sets: Iterable[Sources]) -> Sources:
    return _NONE.union(*sets)


class Lineage:
    """Fake tensors are tracked by id and storage, so the caller must keep them alive."""

    def __init__(self) -> None:
        self.uses = Uses()
        self.written: set[int] = set()  # Storages. The tables below are keyed by storage too.
        self._outside: dict[int, Sources] = collections.defaultdict(frozenset)
        self._layouts: dict[int, Sources] = {}  # The inputs whose layouts decide this one's.
        self._undecided: dict[int, Sources] = {}  # The inputs that decide between view and copy.
        self._kept: dict[int, Sources] = {}  # The same, where PyTorch returned the operand itself.
        self._linked: dict[int, set[int]] = {}  # Storages that may alias, depending on data.
        self._stale: set[int] = set()  # Linked storages that may have missed a write.
        self._of_inputs: dict[int, Sources] = {}  # The inputs that it would view in some layout.
        self._stored_gradients: dict[int, Sources] = {}
        self._gradients: dict[int, Sources] = {}  # By the tensor's id.
        self._viewed: dict[int, Source] = {}  # The source that a tensor is or views, by id too.

    def note(self, **uses: Any) -> None:
        self.uses |= Uses(**uses)

    def add_source(self, tensor: Any, source: Source) -> None:
        own = self._gradients[id(tensor)] = frozenset([source])
        self._viewed[id(tensor)] = source
        self._outside[storage_of(tensor)] |= own
        self._layouts[storage_of(tensor)] = own if isinstance(source, int) else _NONE

    def sources_under(self, tensor: Any) -> Sources:
        """Returns the sources that share memory with the tensor."""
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
        self, op: Any, operands: Sequence[Any], targets: Sequence[Any], created: Sequence[Any]
    ) -> Sources:
        """Records an op that mutates `targets`. If a target aliases a source, returns the sources
        whose gradients flow through that write."""
        is_cut = op is torch.ops.aten.detach.default or not tracks_gradients()
        gradients = _NONE if is_cut else self.gradients_of(operands)
        layouts = _NONE if op._opname in _LAYOUT_SETTERS else self.layouts_of(operands)
        for each in created:
            self._gradients[id(each)] = gradients if each.is_floating_point() else _NONE
            self._layouts.setdefault(storage_of(each), layouts)
            for base in (x for x in operands if id(x) in self._viewed):
                if storage_of(base) == storage_of(each):
                    self._viewed[id(each)] = self._viewed[id(base)]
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
        """Records an op that may view or copy. The choice matters only if the operand or the result
        is later mutated or returned."""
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
        """Records a step that must return a view, which an input in another layout may not
        allow."""
        self.note(laid_out=self._outside.get(storage, _NONE))

    def note_outputs(self, values: Sequence[Any]) -> None:
        views = ((k, self._viewed[id(x)]) for k, x in enumerate(values) if id(x) in self._viewed)
        self.note(returned=frozenset(views))

    def note_returned(self, tensors: Sequence[Any]) -> None:
        """`tensors` includes returned inputs, and repeats a tensor that is returned several
        times."""
        counts = collections.Counter(map(storage_of, tensors))
        self._note_read([*counts, *self._outside])
        aliased = [each for each, count in counts.items() if count > 1 or each in self._outside]
        self.note(laid_out=_union(self._kept.get(storage, _NONE) for storage in aliased))
        self.note(laid_out=_union(self._of_inputs.get(storage, _NONE) for storage in counts))
