"""Intercepts operations that could distinguish a fake input from the real tensor."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from dimguard.torch import _code
from dimguard.torch._lineage import Lineage
from dimguard.torch._numbers import PLAIN_KINDS
from dimguard.torch._private import FakeTensor
from dimguard.torch._traits import Traits


class FakeInputs:
    """Answers questions about the fake inputs. An input's class comes from its traits. Identity and
    attribute tests are recorded, and checked on each call."""

    def __init__(self, leaves: Sequence[Any], traits: Sequence[Traits], lineage: Lineage) -> None:
        self._positions = {id(x): k for k, x in enumerate(leaves) if isinstance(x, torch.Tensor)}
        self._traits = traits
        self._lineage = lineage

    def class_of(self, value: Any) -> Any:
        if (position := self._positions.get(id(value))) is not None:
            self._lineage.note(reads_class=frozenset([position]))
            return self._traits[position].subclass or torch.Tensor
        return {**PLAIN_KINDS, FakeTensor: torch.Tensor}.get(type(value), type(value))

    def _is_instance(self, value: Any, kinds: Any) -> bool:
        if isinstance(value, kinds):
            return True
        kind = self.class_of(value)
        return kind is not torch.Tensor and issubclass(kind, kinds)

    def stand_in_for(self, function: Any, args: list[Any]) -> Callable[..., Any] | None:
        if function is id:
            self.note_identity(args)
        if function is isinstance and id(args[0]) in self._positions:
            return self._is_instance
        return self.class_of if function is type and len(args) == 1 else None

    def note_identity(self, operands: list[Any]) -> None:
        """Records an `is` between an input and another tensor. For `id(tensor)`, with one operand,
        records a comparison with every input."""
        tensor_ids = [id(x) for x in operands if issubclass(type(x), torch.Tensor)]
        among_operands = [self._positions[id(x)] for x in operands if id(x) in self._positions]
        positions = among_operands if len(operands) > 1 else self._positions.values()
        pairs = (
            (position, x) for position in positions for x in tensor_ids if x not in self._positions
        )
        self._lineage.note(compared=frozenset(pairs))

    def note_attribute(self, owner: Any, name: str, *, writes: bool) -> None:
        if id(owner) not in self._positions or hasattr(torch.Tensor, name):
            return
        if writes:
            raise _code.unsupported(f"setting `{name}` on an input")
        self._lineage.note(attributes=frozenset([(self._positions[id(owner)], name)]))

    def refuse_as_key(self, key: Any) -> None:
        """Refuses an input's identity as a key into a dict or set that existed before the call."""
        key = key() if type(key) is weakref.ref else key
        if (key if type(key) is int else id(key)) in self._positions:
            raise _code.unsupported("looking an input up by its identity")
        for each in key if type(key) is tuple else ():
            self.refuse_as_key(each)
