"""Tracks how each tensor of a capture derives from its sources: the inputs and captured tensors.

A source is an input's index, or a `CapturedTensor`.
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
from dimguard.torch._program import CapturedTensor

Source: TypeAlias = int | CapturedTensor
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
    layout_dependent: Sources = _NONE  # The function's behaviour depends on their layouts.
    reads_requires_grad: Sources = _NONE  # The function depends on whether they require grad.
    reads_class: frozenset[int] = frozenset()  # The function depends on their classes.
    attributes: frozenset[tuple[int, str]] = frozenset()  # Attributes looked up on inputs.
    compared: frozenset[tuple[int, int]] = frozenset()  # Inputs, and ids that they must not have.
    differentiated: Sources = _NONE  # Gradients flow from a result to these.
    differentiated_writes: Sources = _NONE  # These feed a differentiable write to a source.
    # A custom op needs each pair disjoint.
    disjoint: frozenset[tuple[Source, Source]] = frozenset()
    draws_random: bool = False  # The function uses the random generator.

    def __or__(self, other: "Uses") -> "Uses":
        return Uses(*map(operator.or_, vars(self).values(), vars(other).values()))


def leaf_of(source: Source, leaves: Sequence[Any]) -> Any:
    """Returns the source's real tensor in a call."""
    return source.tensor if isinstance(source, CapturedTensor) else leaves[source]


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
        self._sources: dict[int, Sources] = collections.defaultdict(frozenset)  # The sources in it.
        self._layouts: dict[int, Sources] = {}  # The inputs whose layouts decide this one's.
        # The inputs that decide between view and copy.
        self._view_deciders: dict[int, Sources] = {}
        # The same, where PyTorch returned the operand itself.
        self._noop_deciders: dict[int, Sources] = {}
        self._may_alias: dict[int, set[int]] = {}  # Storages that may alias, depending on data.
        self._stale: set[int] = set()  # Storages in `_may_alias` that may have missed a write.
        self._may_view: dict[int, Sources] = {}  # The inputs that it would view in some layout.
        # The sources whose gradients in-place writes added.
        self._stored_gradients: dict[int, Sources] = {}
        # The sources that a tensor's gradient reaches, by its id.
        self._gradients: dict[int, Sources] = {}
        self._viewed: dict[int, Source] = {}  # The source that a tensor is or views, by id too.

    def note(self, **uses: Any) -> None:
        self.uses |= Uses(**uses)

    def add_source(self, tensor: Any, source: Source) -> None:
        sources = self._gradients[id(tensor)] = frozenset([source])
        self._viewed[id(tensor)] = source
        self._sources[storage_of(tensor)] |= sources
        self._layouts[storage_of(tensor)] = sources if isinstance(source, int) else _NONE

    def sources_aliasing(self, tensor: Any) -> Sources:
        """Returns the sources that share memory with the tensor."""
        return self._sources.get(storage_of(tensor), _NONE)

    def gradients_of(self, tensors: Iterable[Any]) -> Sources:
        """Returns the sources to which the tensors' gradients would flow."""
        return _union(
            self._gradients.get(id(each), _NONE)
            | self._stored_gradients.get(storage_of(each), _NONE)
            for each in tensors
        )

    def layouts_of(self, tensors: Iterable[Any]) -> Sources:
        """Returns the inputs whose layouts decide those of the tensors."""
        return _union(self._layouts.get(storage_of(each), _NONE) for each in tensors)

    def note_op(
        self, op: Any, operands: Sequence[Any], targets: Sequence[Any], created: Sequence[Any]
    ) -> Sources:
        """Records an op that mutates `targets`. If a target aliases a source, returns the sources
        whose gradients flow through that write."""
        stops_gradients = op is torch.ops.aten.detach.default or not tracks_gradients()
        gradients = _NONE if stops_gradients else self.gradients_of(operands)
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
            self._stale |= self._may_alias.get(storage, set()) - {storage}
            self.note(
                written=self._sources.get(storage, _NONE),
                layout_dependent=self._view_deciders.get(storage, _NONE),
            )
            if storage not in self._sources:
                before = self._stored_gradients.get(storage, _NONE)
                self._stored_gradients[storage] = before | gradients
        return gradients if any(map(self.sources_aliasing, targets)) else _NONE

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
            self._view_deciders[storage] = self._view_deciders.get(storage, _NONE) | deciding
        if has_free_unbacked_symbols(operand.shape):  # PyTorch copies where it cannot tell.
            pair = [storage_of(operand), storage_of(result)]
            linked = set(pair).union(*(self._may_alias.get(each, ()) for each in pair))
            self._may_alias |= dict.fromkeys(linked, linked)
        if sources := self.sources_aliasing(operand) & deciding:
            self._may_view[storage_of(result)] = sources
        if result is operand:
            self._noop_deciders[storage_of(operand)] = self._view_deciders[storage_of(operand)]

    def note_view(self, storage: int) -> None:
        """Records a step that must return a view, which an input in another layout may not
        allow."""
        self.note(layout_dependent=self._sources.get(storage, _NONE))

    def note_outputs(self, values: Sequence[Any]) -> None:
        """Records which outputs are views of a source."""
        views = ((k, self._viewed[id(x)]) for k, x in enumerate(values) if id(x) in self._viewed)
        self.note(returned=frozenset(views))

    def note_returned(self, tensors: Sequence[Any]) -> None:
        """Records the layouts that decide whether results alias. `tensors` includes returned
        inputs, and repeats a tensor that is returned several times."""
        counts = collections.Counter(map(storage_of, tensors))
        self._note_read([*counts, *self._sources])
        aliased = [each for each, count in counts.items() if count > 1 or each in self._sources]
        self.note(
            layout_dependent=_union(self._noop_deciders.get(storage, _NONE) for storage in aliased)
        )
        self.note(layout_dependent=_union(self._may_view.get(storage, _NONE) for storage in counts))
