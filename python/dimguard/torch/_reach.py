"""Finds the Python state that a function may read or change, without running it.

From the function it follows closures, the globals that its code names, and those attributes of any
object that any code on the way names. Containers count whole. PyTorch's own code is not read, so a
capture adds the names that it sees being looked up on modules.
"""

import collections
import configparser
import contextlib
import contextvars
import functools
import gc
import io
import os
import pickle
import queue
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.distributions import Distribution, Transform, constraints
from torch.distributions.utils import lazy_property
from torch.nn.modules import module as module_source
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from dimguard.torch import _caches, _code
from dimguard.torch._code import Author, Habit
from dimguard.torch._holders import CONTAINERS, Container, Field, Holder, Namespace, Value

# Of a container or an array. Every call compares them all, so a larger one is taken not to change.
_MOST_ELEMENTS = 2**16
_DEEPEST_CACHE = 3  # In containers and objects, from a global of an installed package.

_PLAIN = {type(None), bool, int, float, str, bytes}
_CACHED_FUNCTION = type(functools.cache(len))
_CELL_CONTENTS = vars(types.CellType)["cell_contents"]
_FUNCTION_FIELDS = ("__code__", "__defaults__", "__kwdefaults__")
# Libraries' classes whose methods, which are not read here, answer from what the user has put in.
_RECORDS = (
    *(collections.UserDict, collections.UserList, collections.UserString, collections.ChainMap),
    *(threading.Event, queue.Queue, configparser.RawConfigParser, configparser.SectionProxy),
    *(Distribution, Transform, constraints.Constraint, torch.optim.lr_scheduler.LRScheduler),
)
_VIEWS: tuple[Any, ...] = (types.MappingProxyType, *map(type, ({}.keys(), {}.values(), {}.items())))
# The modules of libraries' classes whose attributes are their own affair.
_MACHINERY = ("logging", "dimguard.", "sympy.", "torch._", "typing")
_EVERY_ATTRIBUTE = "__dict__"
_MODULE_TABLES = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks")
_MODULE_INTERNALS = vars(torch.nn.Module()).keys() - {"training"}
_GLOBAL_HOOKS = (module_source._global_forward_hooks, module_source._global_forward_pre_hooks)

# What Python and PyTorch look up, though no code that is read here names it.
_IMPLICIT_NAMES = ("__call__", "forward", "data")
# These would name every attribute, and a model does not call them as it runs.
_IDLE_METHODS = {
    *(
        "__init__",
        "__post_init__",
        "__new__",
        "__del__",
        "__init_subclass__",
        "__repr__",
        "__str__",
    ),
    *("__eq__", "__hash__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"),
    *("__copy__", "__deepcopy__", "__replace__", "__dir__", "__annotate_func__"),
}
_PARTS = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_machinery(kind: type) -> bool:
    return _code.author_of_class(kind) is Author.LIBRARY and kind.__module__.startswith(_MACHINERY)


def _derived_weights(module: torch.nn.Module) -> set[str]:
    """weight_norm, spectral_norm and pruning compute these anew before each call."""
    hooks = vars(module).get("_forward_pre_hooks", {}).values()
    normed = {each.name for each in hooks if isinstance(each, WeightNorm | SpectralNorm)}
    return normed | {each._tensor_name for each in hooks if isinstance(each, BasePruningMethod)}


def _lazy_attributes(value: object) -> list[str]:
    """What PyTorch computes again if it does not find it."""
    if issubclass(type(value), Transform):
        return ["_inv", "_cached_x_y"]
    members = [each for kind in type(value).__mro__ for each in vars(kind).items()]
    return [name for name, member in members if issubclass(type(member), lazy_property)]


def _holder_of_generator(name: str, generator: Any) -> Value:
    get: Callable[[], Any]
    put: Callable[[Any], None]
    if isinstance(generator, random.Random):
        get, put = generator.getstate, generator.setstate
    elif isinstance(generator, np.random.RandomState):
        get, put = generator.get_state, generator.set_state
    else:
        get = functools.partial(getattr, generator.bit_generator, "state")
        put = functools.partial(setattr, generator.bit_generator, "state")
    # NumPy's states hold arrays, which `==` does not compare.
    return Value(
        f"the random generator {name}",
        lambda: pickle.dumps(get()),
        lambda state: put(pickle.loads(state)),
    )


def _attributes_of(value: object) -> dict[str, Any]:
    """Past any `__getattr__`."""
    with contextlib.suppress(AttributeError):
        if isinstance(attributes := object.__getattribute__(value, "__dict__"), dict):
            return attributes
    return {}


def _held_by(local: Any) -> dict[str, object]:
    """As this thread sees it."""
    with contextlib.suppress(LookupError):
        return vars(local) if isinstance(local, threading.local) else {"get": local.get()}
    return {}


def _local_values(local: Any) -> dict[str, object]:
    """An id stands for an object only while that is alive, so those that matter are followed."""
    values = _held_by(local)
    return {name: each if type(each) in _PLAIN else id(each) for name, each in values.items()}


class Reach:
    """What is reached from some roots, as it is now."""

    def __init__(self, roots: Iterable[object], attributes: Iterable[str] = ()) -> None:
        self.holders: list[Holder] = [Container("a global hook", each) for each in _GLOBAL_HOOKS]
        self.generators: list[Holder] = []  # Of random numbers. Others may draw between calls.
        self.unguarded: list[Holder] = []  # Where a capture might yet leave a fake tensor.
        self.iterators: list[str] = []
        self.caches: list[Any] = []  # Of functools.
        self.derived: list[tuple[Namespace, str]] = []
        self.attributes: set[str] = {*_IMPLICIT_NAMES, *attributes}
        self.habits: set[Habit] = set()
        self.callers_of_type: list[dict[str, Any]] = []  # Their globals.
        self._is_sealed = False
        self._watched: set[int] = set()
        self._met: dict[int, object] = {}
        self._globals: dict[int, set[str]] = {}
        self._unnamed: dict[str, list[Callable[[], None]]] = collections.defaultdict(list)
        self._pending: list[tuple[str, Any]] = []
        variables = vars(os.environ)["_data"]  # By names in bytes.
        self.holders.append(
            Namespace("the variable ", variables, lambda key: os.fsdecode(key) in self.attributes)
        )
        self.extend([*roots, *(hook for table in _GLOBAL_HOOKS for hook in table.values())])

    def __contains__(self, value: object) -> bool:
        return id(value) in self._met

    def extend(self, roots: Iterable[object]) -> None:
        self._pending += [(type(root).__name__, root) for root in roots]
        while self._pending:
            name, value = self._pending.pop()
            if type(value) not in _PLAIN and value not in self:
                self._met[id(value)] = value
                self._enter(name, value)

    def note_lookup(self, attribute: str) -> None:
        """For one that is about to be made, whatever code makes it."""
        if attribute == _EVERY_ATTRIBUTE or not _is_special(attribute):
            self._name(attribute)
            self.extend([])

    def seal(self) -> list[Holder]:
        """Ends the search, so that it keeps alive nothing that the function cannot reach."""
        for cache in self.caches:  # The capture may have filled it.
            if objects := self._follow_cached(cache):
                is_kept = functools.partial(_caches.still_holds, cache, objects)
                self.holders.append(Value(f"the cache of {cache.__name__}", is_kept))
                self.extend([])
        self._is_sealed = True
        self._unnamed.clear()
        self.unguarded.clear()
        self.derived.clear()
        for holder in self.holders:
            holder.seal()
        return self.holders

    def _follow(self, name: str, *values: Any) -> None:
        self._pending += [(name, value) for value in values]

    def _follow_cached(self, cache: Any) -> dict[int, object]:
        code = getattr(cache.__wrapped__, "__code__", None)
        if code is None or _code.author_of_file(code.co_filename) is not Author.USER:
            return {}
        held = _caches.contents(cache)
        objects = {id(each): each for each in held if type(each) not in _PLAIN}
        self._follow(f"{cache.__name__}()", *objects.values())
        return objects

    def _name(self, attribute: str) -> None:
        self.attributes.add(attribute)
        for action in self._unnamed.pop(attribute, ()):
            action()

    def _once_named(self, attribute: str, action: Callable[..., None], *arguments: Any) -> None:
        if attribute in self.attributes:
            action(*arguments)
        else:
            self._unnamed[attribute].append(functools.partial(action, *arguments))

    def _enter(self, name: str, value: Any) -> None:
        # By `type`, since a proxy's `__class__` may run any code.
        kind = type(value)
        if kind is types.FunctionType:
            self._enter_function(value)
        elif kind in _PARTS:
            self._follow(name, *(getattr(value, part) for part in _PARTS[kind]))
        elif issubclass(kind, _VIEWS):
            self._follow(name, *gc.get_referents(value))
        elif kind is _CACHED_FUNCTION:
            self.caches.append(value)
            self._follow(name, value.__wrapped__)
            self._follow_cached(value)
        elif issubclass(kind, weakref.ref):
            self._follow(name, value())
        elif kind in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError, AttributeError):
                self._follow(name, value.__repr__.__self__)  # The method is the referent's.
        elif issubclass(kind, type):
            self._enter_class(value)
        elif issubclass(kind, types.ModuleType):
            self._enter_python_module(value)
        elif issubclass(kind, random.Random | np.random.RandomState | np.random.Generator):
            if kind is not random.SystemRandom:
                self.generators.append(_holder_of_generator(name, value))
        elif kind is contextvars.ContextVar or issubclass(kind, threading.local):
            self._enter_local(name, value)
        elif issubclass(kind, np.ndarray):
            self._enter_array(name, value)
        elif issubclass(kind, Iterator) and not issubclass(kind, io.IOBase):
            if _code.author_of_class(kind) is Author.LIBRARY:
                self.iterators.append(name)
            self._enter_object(name, value)
        else:
            self._enter_object(name, value)

    def _enter_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        author = _code.author_of_file(code.co_filename)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__":
                self._enter_field(name, cell, _CELL_CONTENTS)
        if author is Author.LIBRARY:
            return
        reading = _code.read(code, author)
        self.habits |= reading.habits
        if "type" in reading.globals:
            self.callers_of_type.append(function.__globals__)
        for attribute in reading.attributes - self.attributes:
            if not _is_special(attribute):
                self._name(attribute)
        if Habit.REFLECTION in reading.habits:
            self._name(_EVERY_ATTRIBUTE)
        if author is Author.PACKAGE:
            self._watch_names(function.__globals__)
            for name in reading.globals & function.__globals__.keys():
                self._look_through(name, function.__globals__[name])
            return
        for field in _FUNCTION_FIELDS:
            name = f"{function.__qualname__}.{field}"
            self._enter_field(name, function, vars(types.FunctionType)[field])
        self._enter_attributes(f"{function.__qualname__}.", vars(function))
        self._enter_globals(function.__globals__, reading.globals - {"type"})
        for name in reading.imports:
            relative = f"{function.__globals__.get('__package__')}.{name}".rstrip(".")
            self._follow(name, sys.modules.get(name), sys.modules.get(relative))

    def _enter_globals(self, table: dict[str, Any], names: Iterable[str]) -> None:
        if id(table) not in self._globals:
            self._globals[id(table)] = set()
            self._watch_names(table)
            self.holders.append(Namespace("", table, self._globals[id(table)].__contains__))
        self._globals[id(table)].update(names)
        for name in table.keys() & names:
            self._follow(name, table[name])
            if isinstance(table[name], type):  # It may be called.
                self._follow(name, *(vars(each).get("__init__") for each in table[name].__mro__))

    def _watch(self, value: Any, depth: int = _DEEPEST_CACHE) -> None:
        """An installed package may keep a cache in a global."""
        kind = type(value)
        if kind in _PLAIN or depth == 0 or id(value) in self._watched:
            return
        if issubclass(kind, CONTAINERS) and len(value) <= _MOST_ELEMENTS:
            self._watched.add(id(value))
            holder = Container("a package's global", value)
            self.unguarded.append(holder)
            for each in holder.values():
                self._watch(each, depth - 1)
        elif _code.author_of_class(kind) is not Author.LIBRARY and (table := _attributes_of(value)):
            self._watch_names(table)
            for each in list(table.values()):
                self._watch(each, depth - 1)

    def _watch_names(self, owner: type | dict[str, Any]) -> None:
        if id(owner) not in self._watched:
            self._watched.add(id(owner))
            self.unguarded.append(Namespace("", owner, lambda _: True))

    def _look_through(self, name: str, value: Any) -> None:
        """An installed package's globals are its own affair, but its functions name attributes."""
        self._watch(value)
        is_random = value is random or value is np.random
        if is_random or type(value) in (types.FunctionType, _CACHED_FUNCTION):
            self._follow(name, value)

    def _enter_python_module(self, module: types.ModuleType) -> None:
        if module is random or module is np.random:
            self._follow(module.__name__, vars(module)["random"].__self__)
        elif _code.author_of_module(module) is Author.USER:
            self._enter_attributes(f"{module.__name__}.", vars(module))
        else:
            for name, value in list(vars(module).items()):
                self._once_named(name, self._look_through, name, value)

    def _enter_field(self, name: str, owner: object, descriptor: Any) -> None:
        field = Field(name, owner, descriptor)
        self.holders.append(field)
        self._follow(name, field.before)

    def _enter_attributes(self, prefix: str, owner: type | dict[str, Any]) -> None:
        namespace = Namespace(prefix, owner, self.attributes.__contains__)
        self.holders.append(namespace)
        self._watch_names(owner)
        for name, value in namespace.before.items():
            self._once_named(name, self._follow, f"{prefix}{name}", value)

    def _enter_every_attribute(self, owner: object, ignored: Collection[str] = ()) -> None:
        prefix = f"{type(owner).__name__}."
        namespace = Namespace(prefix, _attributes_of(owner), lambda name: name not in ignored)
        self.holders.append(namespace)
        self.derived += [(namespace, name) for name in _lazy_attributes(owner)]
        for name in namespace.before.keys() - ignored:
            self._follow(f"{prefix}{name}", namespace.before[name])

    def _enter_class(self, kind: type) -> None:
        self._follow(kind.__name__, *kind.__bases__)
        if _code.author_of_class(kind) is not Author.LIBRARY:
            self._enter_attributes(f"{kind.__name__}.", kind)
            for name, value in vars(kind).items():
                if _is_special(name) and name not in _IDLE_METHODS and callable(value):
                    self._follow(name, value)

    def _enter_local(self, name: str, local: Any) -> None:
        self.holders.append(Value(name, functools.partial(_local_values, local)))
        self._follow(name, type(local))
        for attribute, value in _held_by(local).items():
            self._once_named(attribute, self._follow, name, value)
        if isinstance(local, threading.local):
            self._watch(vars(local))

    def _enter_array(self, name: str, array: Any) -> None:
        def put(data: bytes) -> None:
            array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)

        if array.size <= _MOST_ELEMENTS and not array.dtype.hasobject:
            self.holders.append(Value(name, array.tobytes, put))

    def _enter_container(self, name: str, container: Any) -> None:
        if len(container) > _MOST_ELEMENTS:
            self.holders.append(Value(name, container.__len__))
            return
        holder = Container(name, container)
        self.holders.append(holder)
        self._follow(name, *holder.values())

    def _enter_object(self, name: str, value: Any) -> None:
        kind = type(value)
        self._follow(name, kind)
        if issubclass(kind, tuple | frozenset):
            self._follow(name, *value)
        elif issubclass(kind, CONTAINERS):
            self._enter_container(name, value)
        attributes = _attributes_of(value)
        self._follow(name, attributes.get("__wrapped__"))
        if issubclass(kind, torch.nn.Module):
            self._enter_module(value)
        elif issubclass(kind, _RECORDS):
            self._enter_every_attribute(value)
        elif not _is_machinery(kind):
            if kind.__dictoffset__:
                self._enter_attributes(f"{kind.__name__}.", attributes)
                self._once_named(_EVERY_ATTRIBUTE, self._enter_every_attribute, value)
            self._enter_slots(value)

    def _enter_slots(self, value: object) -> None:
        for kind in type(value).__mro__:
            for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
                if isinstance(slot, types.MemberDescriptorType):
                    field = f"{kind.__name__}.{name}", value, slot
                    self._once_named(name, self._enter_field, *field)
                    self._once_named(_EVERY_ATTRIBUTE, self._enter_field, *field)

    def _enter_module(self, module: torch.nn.Module) -> None:
        """The function may assign to no attribute; others may, to those that it does not use."""
        prefix, derived = f"{type(module).__name__}.", _derived_weights(module)
        ignored = _MODULE_INTERNALS | derived

        def matters(name: str) -> bool:
            return name not in ignored and (name in self.attributes or not self._is_sealed)

        namespace = Namespace(prefix, vars(module), matters)
        self.holders.append(namespace)
        self._once_named(_EVERY_ATTRIBUTE, self._enter_every_attribute, module, ignored)
        self.derived += [(namespace, name) for name in derived if name in namespace.before]
        if isinstance(module, torch.jit.ScriptModule):  # Its attributes are not in Python.
            self.holders.append(Value(f"{prefix}training", lambda: module.training))
        for name, value in namespace.before.items():
            if name in _MODULE_TABLES or (name not in ignored and callable(value)):
                self._follow(f"{prefix}{name}", value)
            elif name not in ignored:
                self._once_named(name, self._follow, f"{prefix}{name}", value)
