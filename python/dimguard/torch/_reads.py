"""The places that one run of a function has read or written.

Only places in pre-existing objects are recorded, meaning objects that existed before the run. Those
are the function, its constant arguments, classes, modules, and anything read from a recorded place.
"""

import contextlib
import functools
import gc
import io
import sys
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from enum import Enum, auto
from functools import partial
from typing import Any, cast

import numpy as np
import torch

from dimguard._errors import UnsupportedError
from dimguard.torch import _code, _places
from dimguard.torch._numbers import SYMBOLIC
from dimguard.torch._places import ABSENT, CONTAINERS, Place, base_of
from dimguard.torch._private import FakeTensor

PLAIN = {type(None), bool, int, float, str, bytes}

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_C_CONSTRUCTORS = {"builtin_function_or_method", "wrapper_descriptor", "instancemethod"}
_CELL_CONTENTS = vars(types.CellType)["cell_contents"]
_C_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_VIEWS: tuple[Any, ...] = (types.MappingProxyType, *map(type, ({}.keys(), {}.values(), {}.items())))
# Immutable types: their members are never replaced.
_IMMUTABLE = (tuple, frozenset, slice, partial, property, staticmethod, classmethod, *_VIEWS)
_IMMUTABLE += (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
# C code can look inside these types only by calling back into Python.
_OPAQUE_TO_C: tuple[Any, ...] = (type, types.ModuleType, types.FunctionType, types.GeneratorType)
_OPAQUE_TO_C += (types.FrameType, types.CellType, torch.Tensor, *SYMBOLIC)
# The special methods that intercept access to attributes and items.
_HOOKS = ("__getattr__", "__setattr__", "__delattr__", "__getitem__", "__setitem__", "__contains__")
# The setters and getters of settings that a capture turns off.
_SWITCHES = {
    torch._C._set_mkldnn_enabled: torch._C._get_mkldnn_enabled,
    torch._C._set_nnpack_enabled: torch._C._get_nnpack_enabled,
}
# Those getters, and that of inference mode. `Reads.masked` has what the function should see.
_MASKED = (torch.is_inference_mode_enabled, *_SWITCHES.values())
_GLOBAL_TYPES = (type, types.ModuleType)
_MODULE_TABLES = ("__dict__", "_parameters", "_buffers", "_modules")


class Depth(Enum):
    """How deeply C code may read its arguments."""

    ITEMS = auto()
    NESTED = auto()  # The items of items too.
    ATTRIBUTES = auto()  # Also the attributes of any object among the items.


def is_written_in_c(kind: type) -> bool:
    if kind.__flags__ & _IMMUTABLE_TYPE:
        return True
    members = vars(kind)
    return (
        type(members.get("__init__")).__name__ in _C_CONSTRUCTORS
        or type(members.get("__new__")).__name__ in _C_CONSTRUCTORS
    )


def _methods_in_c(kind: type) -> list[Any]:
    """Returns the attribute and item access methods that a Python class takes from C code."""
    in_python = (each for each in kind.__mro__ if not is_written_in_c(each))
    methods = [vars(each).get(name) for each in in_python for name in _HOOKS]
    return [each for each in methods if callable(each) and type(each) is not types.FunctionType]


def is_hashable(key: Any) -> bool:
    return all(map(is_hashable, key)) if type(key) is tuple else isinstance(key, Hashable)


def unrepeatable_error(action: str, remedy: str, where: str | None = None) -> UnsupportedError:
    message = f"the function {action}, which a compiled call would not repeat; {remedy}"
    return UnsupportedError(message, where=where)


def _unwrap_weak_proxy(value: Any) -> Any:
    if type(value) not in weakref.ProxyTypes:
        return value
    with contextlib.suppress(ReferenceError):
        return value.__repr__.__self__
    return None


def _is_basic_index(index: Any) -> bool:
    """Whether this is a basic NumPy index, which its repr identifies completely."""
    parts = index if type(index) is tuple else [index]
    return all(type(each) in (int, slice, type(None), type(...)) for each in parts)


class Reads:
    """Records one run's accesses. `value in reads` says whether the value is pre-existing."""

    def __init__(self) -> None:
        self.places: dict[tuple[Any, ...], Place] = {}  # By owner id and location in the owner.
        # Functions, classes and cells that are not pre-existing.
        self.created: dict[int, object] = {}
        self.effects: list[UnsupportedError] = []  # One for each call of `refuse_effect`.
        self.settings: set[Callable[[], Any]] = set()  # Getters of the process settings read.
        # Called with each string that is read.
        self.on_text: Callable[[str], None] = lambda _: None
        self.is_deriving = False  # Writes now are of values that PyTorch can recompute.
        self.masked = {each: each() for each in _MASKED}
        self._masked_before = self.masked.copy()
        # Ids of pre-existing objects that are compared by identity.
        self.compared: set[int] = set()
        self.maybe_written: list[Place] = []  # Places that the current instruction might change.
        self._methods_in_c: Callable[[type], list[Any]] = functools.cache(_methods_in_c)
        self.derived: list[Place] = []  # Places written while `is_deriving`. The writes are undone.
        self.preexisting: dict[int, tuple[object, str]] = {}  # (object, name), by id.

    def __contains__(self, value: object) -> bool:
        if id(value) in self.preexisting:
            return True
        return issubclass(type(value), _GLOBAL_TYPES) and id(value) not in self.created

    def add_preexisting(self, value: Any, name: str) -> None:
        """Marks the value as pre-existing, along with an immutable container's members or an
        array's base."""
        pending = [value]
        while pending:
            each = _unwrap_weak_proxy(pending.pop())
            if type(each) not in PLAIN and id(each) not in self.preexisting:
                self.preexisting[id(each)] = each, name
                pending += gc.get_referents(each) if issubclass(type(each), _IMMUTABLE) else ()
                pending += [each.base] if issubclass(type(each), np.ndarray) else ()

    def written(self) -> list[Place]:
        return [each for each in self.places.values() if each.is_written]

    def stored(self) -> list[Any]:
        """Returns the current values of the written places, except the derived ones."""
        return [each.get() for each in self.written() if each not in self.derived]

    def find(self, value: Any, kinds: Any = (FakeTensor, *SYMBOLIC)) -> list[Any]:
        """Finds instances of `kinds` at any depth in new objects. Pre-existing objects are skipped,
        since their places are tracked separately."""
        pending, seen, found = [value], {}, []
        while pending:
            each = pending.pop()
            kind = type(each)
            if issubclass(kind, kinds):
                found.append(each)
            elif kind not in PLAIN and id(each) not in seen and each not in self:
                seen[id(each)] = each
                is_function = kind is types.FunctionType  # Its globals lead everywhere.
                parts = (each.__closure__, each.__defaults__) if is_function else None
                pending += parts or gc.get_referents(each)
        return found

    def _name_of(self, value: object) -> str:
        return self.preexisting[id(value)][1]

    def note(
        self, key: tuple[Any, ...], name: str, make: Callable[[], Place], writes: bool = False
    ) -> Place:
        """Records an access to the place with this key, which `make` creates on the first
        access."""
        place = self.places.get(key)
        if place is None:
            place = self.places[key] = make()
            place.name, place.is_guarded = name, not (writes and self.is_deriving)
            self.add_preexisting(place.before, name)
        if writes and self.is_deriving:
            self.derived.append(place)
        place.is_written |= writes
        return place

    def entry(self, table: dict[Any, Any], key: Any, name: str, writes: bool = False) -> None:
        contents = self.places.get((id(table), "contents"))
        if contents and (contents.is_written or not writes):
            return
        self.note((id(table), "entry", key), name, partial(_places.entry, table, key), writes)

    def cell(self, cell: types.CellType, name: str, writes: bool = False) -> None:
        if id(cell) not in self.created:
            self.note((id(cell),), name, partial(_places.field, cell, _CELL_CONTENTS), writes)

    def look_up_in_mro(
        self, kind: type, name: str, writes: bool = False, *, all_bases: bool = False
    ) -> Any:
        """Looks the name up through the MRO, recording each read. With `all_bases`, continues to
        the remaining bases after a match, and returns ABSENT."""
        for each in kind.__mro__:
            is_known = not writes and (id(each), name) in self.places
            if not is_known and not is_written_in_c(each) and each in self:
                make = partial(_places.class_entry, each, name)
                self.note((id(each), name), f"{each.__name__}.{name}", make, writes)
            if name in vars(each) and not all_bases:
                return vars(each)[name]
            writes = False
        return ABSENT

    def attribute(self, owner: Any, name: str, writes: bool = False) -> Any:
        """Records an attribute access, and returns what the owner's class has under that name."""
        owner = _unwrap_weak_proxy(owner)
        if type(owner) is super:
            self.look_up_in_mro(cast(Any, owner).__self_class__, name, all_bases=True)
            return ABSENT
        kind = type(owner)
        class_attribute = self.look_up_in_mro(kind, name)
        if issubclass(kind, type):
            self.look_up_in_mro(owner, name, writes)
            if name == "__dict__" and owner in self:
                self.add_preexisting(vars(owner), f"{owner.__name__}.__dict__")
        elif owner in self:
            self._instance_attribute(owner, name, class_attribute, writes)
            self._note_c_access_methods(owner, writes)
        return class_attribute

    def _note_c_access_methods(self, owner: Any, writes: bool) -> None:
        """A class may define `__getattr__ = dict.get`, a C call that no instruction reveals."""
        for method in self._methods_in_c(type(owner)):
            self.add_preexisting(method, type(owner).__name__)
            self.note_contents(getattr(method, "__self__", owner), Depth.ITEMS, writes)

    def _instance_attribute(
        self, owner: Any, name: str, class_attribute: Any, writes: bool
    ) -> None:
        kind, key = type(owner), (id(owner), "attribute", name)
        prefix = owner.__name__ if kind is types.ModuleType else kind.__name__
        label = f"{prefix}.{name}"
        if not is_written_in_c(kind):
            self.note((id(owner), "class"), kind.__name__, partial(Place, partial(type, owner)))
        if issubclass(kind, threading.local):
            self.add_preexisting(vars(owner), f"{kind.__name__}.__dict__")
            make = partial(_places.local_entry, owner, name)
            table = partial(Place, partial(vars, owner))
            self.note(key, label, table if name == "__dict__" else make, writes)
        elif type(class_attribute) in _C_DESCRIPTORS and name != "__dict__":
            if issubclass(kind, torch.Tensor):  # The watcher handles tensor attributes.
                return
            place = self.note(key, label, partial(_places.field, owner, class_attribute), writes)
            # Each read creates a new object, as with an array's `T`.
            if not place.is_written and place.has_changed():
                del self.places[key]
                self.note_contents(owner)
        elif kind.__dictoffset__:
            get = partial(object.__getattribute__, owner, "__dict__")
            put = partial(object.__setattr__, owner, "__dict__")
            is_replaced = writes and name == "__dict__"
            self.note((id(owner),), f"{prefix}.__dict__", partial(Place, get, put), is_replaced)
            if name != "__dict__":
                self.entry(get(), name, label, writes)

    def item(self, container: Any, key: Any, writes: bool = False) -> None:
        """Records a read or write of one item, so that the other items need no guard."""
        container = _unwrap_weak_proxy(container)
        if type(container) is types.MappingProxyType:
            [container] = gc.get_referents(container)
        self.note_contents(key)
        kind, place = type(container), (id(container), "item")
        if container in self:
            self._note_c_access_methods(container, writes)
        if container not in self or (id(container), "contents") in self.places:
            self.note_contents(container, Depth.ITEMS, writes)
        elif issubclass(kind, dict) and is_hashable(key):
            owner, _, table = self._name_of(container).rpartition(".")
            name = f"{owner}.{key}" if table in _MODULE_TABLES else self._label(container, key)
            self.entry(container, key, name, writes or hasattr(kind, "__missing__"))
        elif kind is list and type(key) is int and not writes:
            make = partial(_places.sequence_item, container, key)
            self.note((*place, key), self._label(container, key), make)
        elif kind is np.ndarray and type(key) is not slice and _is_basic_index(key) and not writes:
            make = partial(_places.array_elements, container, key)
            self.note((*place, repr(key)), self._name_of(container), make)
        else:
            self.note_contents(container, Depth.ITEMS, writes)

    def _label(self, container: Any, key: Any) -> str:
        return f"{self._name_of(container)}[{repr(key) if type(key) in PLAIN else '...'}]"

    def member(self, container: Any, value: Any) -> None:
        """Records `value in container`."""
        if type(container) is set and container in self and is_hashable(value):
            self.note_contents(value)
            make = partial(Place, partial(container.__contains__, value))
            self.note((id(container), "member", value), self._name_of(container), make)
        elif issubclass(type(container), dict | types.MappingProxyType):
            self.item(container, value)
        else:
            self.note_contents(value)
            self.note_contents(container)

    def length(self, value: Any) -> None:
        if not issubclass(type(value), CONTAINERS):
            self.note_contents(value, Depth.ITEMS)
        elif value in self and (id(value), "contents") not in self.places:
            make = partial(Place, partial(base_of(value).__len__, value))
            self.note((id(value), "length"), self._name_of(value), make)

    def note_contents(self, value: Any, depth: Depth = Depth.NESTED, writes: bool = False) -> None:
        """Records that C code may read the value to `depth`. With `writes`, the code may mutate the
        value itself, but not the objects in it."""
        value = _unwrap_weak_proxy(value)
        pending, seen = [value], set()
        while pending:
            each = _unwrap_weak_proxy(pending.pop())
            kind = type(each)
            if kind is str:
                self.on_text(each)
            if kind in PLAIN or id(each) in seen:
                continue
            seen.add(id(each))
            is_written = writes and each is value
            if id(each) in self.preexisting:
                self._note_direct_contents(each, is_written)
            elif is_written and issubclass(kind, np.ndarray) and id(each.base) in self.preexisting:
                self._note_direct_contents(each.base, is_written)
            if issubclass(kind, _OPAQUE_TO_C) or (
                depth is Depth.ITEMS and not issubclass(kind, _VIEWS)
            ):
                continue
            if depth is Depth.ATTRIBUTES or issubclass(kind, types.SimpleNamespace):
                for name in ("__dict__", *getattr(kind, "__slots__", ())):
                    self.attribute(each, name)
                pending += [vars(each)] if kind.__dictoffset__ else []
            elif not (is_written_in_c(kind) or issubclass(kind, (*CONTAINERS, tuple, Exception))):
                continue
            pending += gc.get_referents(each)

    def _note_direct_contents(self, value: Any, writes: bool) -> None:
        kind, name, make = type(value), self._name_of(value), _places.of_contents(value)
        if make:
            place = self.note((id(value), "contents"), name, make)
            if issubclass(kind, _places.GENERATORS):  # Other code may draw from it between calls.
                place.name, place.is_guarded = f"the random generator {name}", False
            if writes or not issubclass(kind, (*CONTAINERS, np.ndarray)):
                self.maybe_written.append(place)
                self.derived += [place] * self.is_deriving
        elif issubclass(kind, io.IOBase):
            if value not in (sys.stdout, sys.stderr):
                self.refuse_effect(f"uses the file {name}")
        elif is_written_in_c(kind) and isinstance(value, Iterator):
            raise unrepeatable_error(f"uses the iterator {name}", "pass its items", _code.where())

    def stand_in_for(self, function: Any) -> Callable[..., Any] | None:
        """Replaces the getter or setter of a setting that the capture has turned off."""
        if getter := next((get for put, get in _SWITCHES.items() if put is function), None):
            self.settings.add(getter)
            return partial(self._switch, getter)
        is_masked = any(function is get and is_on for get, is_on in self.masked.items())
        return partial(bool, True) if is_masked else None

    def _switch(self, getter: Any, is_on: Any) -> None:
        if not isinstance(is_on, bool):
            raise RuntimeError(f"the setting must be a bool, not {type(is_on).__name__}")
        self.masked[getter] = bool(is_on)

    def switched(self) -> list[str]:
        """Names the masked settings that the function has left changed."""
        changed = (get for get, is_on in self.masked.items() if is_on != self._masked_before[get])
        return [f"torch.backends.{get.__name__.split('_')[2]}.enabled" for get in changed]

    def refuse_effect(self, action: str) -> None:
        """Records an error, which is raised unless the effect is part of a lazy initialiser."""
        message = (
            f"the function {action}, whose result or effect cannot be guarded; pass the result as "
            "an argument, or get it once, through functools.cache"
        )
        self.effects.append(UnsupportedError(message, where=_code.where()))
