"""Flattens arguments and results into leaves (tensors and integers) and a hashable `Structure`.

It walks tuples, lists, dicts and the attributes of any plain object, so a key-value cache or a
dataclass needs no pytree registration. An object that appears twice is rebuilt as one object.
"""

import enum
import types
from collections import OrderedDict, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from dimguard._errors import UnsupportedError
from dimguard.torch._expressions import INT64
from dimguard.torch._numbers import PLAIN_KINDS, SYMBOLIC
from dimguard.torch._sealed import Seal, parts_of, refusal_of

_BY_VALUE = (type(None), bool, int, str, bytes, complex, range, torch.dtype, torch.device)
_BY_IDENTITY = (
    *(torch.nn.Module, torch.layout, torch.memory_format, type, enum.Enum, types.EllipsisType),
    *(types.FunctionType, types.BuiltinFunctionType, types.ModuleType),
)


class Constant:
    """A value that is part of the structure."""

    def __init__(self, value: Any, key: object) -> None:
        self.value = value
        self._key = type(value), key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class BackReference(NamedTuple):
    """A repeated reference to a container, by its index among the containers."""

    position: int


@dataclass(frozen=True)
class Sealed:
    """A list that is only passed through, by its index among the sealed lists; see _sealed."""

    position: int
    kind: type = field(compare=False)  # The type of the list's first item.


class Node(NamedTuple):
    """A tuple, slice, list, dict or plain object. `names` are those of its `attributes`."""

    kind: Any  # A class.
    keys: tuple[Any, ...] | None  # Of a dict.
    items: tuple["Structure", ...]
    names: tuple[str, ...] = ()
    attributes: tuple["Structure", ...] = ()

    def children(self) -> list[tuple[Any, "Structure"]]:
        """The items and attributes, each with its key or name."""
        keys = self.keys or getattr(self.kind, "_fields", None) or range(len(self.items))
        return list(zip([*keys, *self.names], self.items + self.attributes, strict=True))


# An int is the index of a leaf.
Structure: TypeAlias = int | Constant | BackReference | Sealed | Node


def _attributes_of(value: Any) -> dict[str, Any]:
    if type(value) in (list, dict):
        return {}
    state = object.__getstate__(value)
    instance_dict, slots = state if isinstance(state, tuple) else (state, None)
    return {**(instance_dict or {}), **(slots or {})}


def _items_of(value: Any) -> Sequence[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list) else ()


def contents_of(container: Any) -> list[Any]:
    """Lists a container's keys, items and attributes, for detecting changes by identity."""
    attributes = _attributes_of(container)
    keys = container if isinstance(container, dict) else ()
    return [*keys, *_items_of(container), *attributes, *attributes.values()]


def _is_container(value: Any) -> bool:
    if isinstance(value, (list, dict)):
        return not isinstance(value, defaultdict)
    kind: Any = type(value)
    is_plain = kind.__new__ is object.__new__ or isinstance(value, types.SimpleNamespace)
    return is_plain and (hasattr(value, "__dict__") or hasattr(value, "__slots__"))


def _is_opaque(value: Any) -> bool:
    known = (torch.Tensor, tuple, float, np.generic, slice, *_BY_VALUE, *_BY_IDENTITY, *SYMBOLIC)
    return not isinstance(value, known) and not _is_container(value)


def _may_hold_tensors(value: Any) -> bool:
    is_inner = isinstance(value, types.FunctionType) and "<locals>" in value.__qualname__
    return is_inner or isinstance(value, torch.nn.Module)


def _keys_of(container: Any) -> tuple[Any, ...] | None:
    if not isinstance(container, dict):
        return None
    if any(isinstance(key, torch.Tensor) for key in container):
        raise UnsupportedError("a compiled function can neither take nor give a tensor as a key")
    return tuple(PLAIN_KINDS[type(key)](key) if type(key) in SYMBOLIC else key for key in container)


class Flattener:
    """Collects the leaves and the mutable containers of the values given to `structure_of`, in
    order.

    When flattening a result, `preexisting` has the objects that existed before the call. These are
    kept by reference. With `seals`, an attribute that lists unsupported objects becomes
    `Sealed`."""

    def __init__(
        self,
        leaves: Sequence[Any] = (),
        containers: Sequence[Any] = (),
        preexisting: Container[Any] | None = None,
        *,
        seals: bool = False,
    ) -> None:
        self._seals = seals
        self._preexisting = preexisting
        self.leaves = list(leaves)
        self.containers = list(containers)
        self.sealed: list[list[Any]] = []
        self._seen: dict[int, Structure] = {
            id(each): BackReference(k) for k, each in enumerate(containers)
        }
        for position, leaf in enumerate(leaves):
            if isinstance(leaf, torch.Tensor):
                self._seen[id(leaf)] = position

    def structure_of(self, value: Any) -> Structure:
        if type(value) is Seal:
            return Sealed(*parts_of(value)[:2])
        if isinstance(value, torch.Tensor):
            position = self._seen.setdefault(id(value), len(self.leaves))
            if position == len(self.leaves):
                self.leaves.append(value)
            return position
        if (type(value) is int and value in INT64) or type(value) in SYMBOLIC:
            self.leaves.append(value)
            return len(self.leaves) - 1
        if isinstance(value, tuple) and not getattr(value, "__dict__", None):
            return Node(type(value), None, tuple(map(self.structure_of, value)))
        if isinstance(value, _BY_VALUE):
            return Constant(value, value)
        if isinstance(value, (float, np.generic)):
            return Constant(value, repr(value))  # By repr, since NaN != NaN and -0.0 == 0.0.
        if isinstance(value, slice):
            parts = value.start, value.stop, value.step
            return Node(slice, None, tuple(map(self.structure_of, parts)))
        is_preexisting = self._preexisting is not None and value in self._preexisting
        if is_preexisting and id(value) not in self._seen:
            return Constant(value, id(value))
        # A closure or module created during the capture could hold fake tensors.
        is_created = self._preexisting is not None and _may_hold_tensors(value)
        if isinstance(value, _BY_IDENTITY) and not is_created:
            return Constant(value, id(value))
        return self._container_structure(value)

    def _container_structure(self, value: Any) -> Structure:
        if isinstance(value, _BY_IDENTITY) or not _is_container(value):
            raise refusal_of(type(value))
        if id(value) in self._seen:
            return self._seen[id(value)]
        self._seen[id(value)] = BackReference(len(self.containers))
        self.containers.append(value)
        return self.structure_of_contents(value)

    def structure_of_contents(self, container: Any) -> Node:
        attributes = _attributes_of(container)
        return Node(
            type(container),
            _keys_of(container),
            tuple(map(self.structure_of, _items_of(container))),
            tuple(attributes),
            tuple(map(self._attribute_structure, attributes.values())),
        )

    def _attribute_structure(self, value: Any) -> Structure:
        if not (self._seals and type(value) is list and value and _is_opaque(value[0])):
            return self.structure_of(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = Sealed(len(self.sealed), type(value[0]))
            self.sealed.append(value)
        return self._seen[id(value)]


class Builder:
    """The reverse of a Flattener that started with the same containers."""

    def __init__(
        self, leaves: Sequence[Any], containers: Sequence[Any] = (), sealed: Sequence[Any] = ()
    ) -> None:
        self.misuses: list[UnsupportedError] = []  # Errors from uses of this builder's seals.
        self._sealed = dict(enumerate(sealed))
        self.leaves = leaves
        self.containers = list(containers)

    def build(self, structure: Structure) -> Any:
        if isinstance(structure, int):
            return self.leaves[structure]
        if isinstance(structure, Constant):
            return structure.value
        if isinstance(structure, BackReference):
            return self.containers[structure.position]
        if isinstance(structure, Sealed):
            return self._sealed.setdefault(
                structure.position, Seal(structure.position, structure.kind, self.misuses)
            )
        if issubclass(structure.kind, (tuple, slice)):
            items = [self.build(item) for item in structure.items]
            is_spread = structure.kind is slice or hasattr(structure.kind, "_fields")
            return structure.kind(*items) if is_spread else structure.kind(items)
        result = structure.kind.__new__(structure.kind)
        self.containers.append(result)
        self.fill(result, structure)
        return result

    def fill(self, container: Any, structure: Node) -> None:
        """Sets the container's contents, bypassing overrides that would check or convert them."""
        items = [self.build(item) for item in structure.items]
        if structure.keys is not None:
            base = OrderedDict if issubclass(structure.kind, OrderedDict) else dict
            base.clear(container)
            for key, item in zip(structure.keys, items, strict=True):
                base.__setitem__(container, key, item)
        elif isinstance(container, list):
            container.clear()
            container.extend(items)
        for name in _attributes_of(container).keys() - structure.names:
            object.__delattr__(container, name)
        for name, attribute in zip(structure.names, structure.attributes, strict=True):
            object.__setattr__(container, name, self.build(attribute))


def constants_in(structures: object) -> Iterator[Any]:
    """Yields the constants in nested structures, including dict keys."""
    if isinstance(structures, tuple):
        for each in structures:
            yield from constants_in(each)
    else:
        yield structures.value if isinstance(structures, Constant) else structures


def leaf_names(structure: Structure, name: str) -> Iterator[tuple[int, str]]:
    """Yields each leaf's index, with a name such as "cache.layers.0.keys"."""
    if isinstance(structure, int):
        yield structure, name
    elif isinstance(structure, Node):
        for key, child in structure.children():
            yield from leaf_names(child, f"{name}.{key}")
