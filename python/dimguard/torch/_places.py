"""Places: the locations where Python stores values, each with a way to reread and restore it."""

import contextlib
import contextvars
import gc
import io
import pickle
import random
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch

from dimguard._library import native

ABSENT: Any = object()
CONTAINERS: tuple[Any, ...] = (OrderedDict, dict, list, deque, set, bytearray)
GENERATORS = (random.Random, np.random.RandomState, np.random.BitGenerator, np.random.Generator)

# Types that are compared with `==`. Floats and tuples are compared by value too, and all else by
# identity.
_BY_VALUE: set[type] = {int, str, bytes, complex, range, torch.device, types.MethodType}
_BY_VALUE |= {types.BuiltinMethodType, types.MethodWrapperType}


class Place:
    """A location in Python state, and the value that it held when this object was created."""

    def __init__(self, get: Callable[[], Any], put: Callable[[Any], object] | None = None) -> None:
        self.get = get
        self.put = put
        self.before = get()
        self.name = ""
        self.is_written = False  # The function may have changed it.
        self.is_guarded = True

    def has_changed(self) -> bool:
        return native.first_changed([self.get], [self.before], _BY_VALUE) is not None

    def undo(self) -> None:
        if self.put and self.has_changed():
            self.put(self.before)


def _fast_getter(get: Any) -> object:
    """Replaces a dict lookup or length with the tuple that native/places.c reads without a call."""
    return get.args if getattr(get, "func", None) in (dict.get, dict.__len__) else get


class StateGuard:
    """Checks that places still hold the values that a capture saw."""

    def __init__(self, places: Iterable[Place] = ()) -> None:
        self._places = [each for each in places if each.is_guarded]
        self._getters = [_fast_getter(each.get) for each in self._places]
        self._values = [each.before for each in self._places]

    def first_change(self) -> str | None:
        """Names the first place that has changed, if any."""
        index = native.first_changed(self._getters, self._values, _BY_VALUE)
        return None if index is None else self._places[index].name


def base_of(container: Any) -> Any:
    """Returns the base class in CONTAINERS, whose methods bypass a subclass's overrides."""
    return next(each for each in CONTAINERS if issubclass(type(container), each))


def _put(store: Callable[[Any], object], delete: Callable[[], object], value: Any) -> object:
    return delete() if value is ABSENT else store(value)


def _or_absent(get: Callable[..., Any], *args: Any) -> Any:
    try:
        return get(*args)
    except (AttributeError, IndexError, ValueError):
        return ABSENT


def entry(table: dict[Any, Any], key: Any) -> Place:
    base = base_of(table)
    store, delete = partial(base.__setitem__, table, key), partial(base.__delitem__, table, key)
    return Place(partial(dict.get, table, key, ABSENT), partial(_put, store, delete))


def class_entry(kind: type, name: str) -> Place:
    store, delete = partial(type.__setattr__, kind, name), partial(type.__delattr__, kind, name)
    [table] = gc.get_referents(vars(kind))
    return Place(partial(dict.get, table, name, ABSENT), partial(_put, store, delete))


def local_entry(local: Any, name: str) -> Place:
    """An attribute of a `threading.local`, which has a separate dict for each thread."""
    return Place(lambda: vars(local).get(name, ABSENT), entry(vars(local), name).put)


def field(owner: object, descriptor: Any) -> Place:
    """A value behind a built-in descriptor: a slot, a cell's contents or a function's defaults."""
    get = partial(descriptor.__get__, owner)
    put = partial(_put, partial(descriptor.__set__, owner), partial(descriptor.__delete__, owner))
    return Place(partial(_or_absent, get) if _or_absent(get) is ABSENT else get, put)


def setting(get: Callable[[], Any], put: Callable[[Any], object]) -> Place:
    """A PyTorch setting. Some getters return a new list each time, so lists become tuples."""
    return Place((lambda: tuple(get())) if type(get()) is list else get, put)


def sequence_item(sequence: Any, index: int) -> Place:
    return Place(partial(_or_absent, base_of(sequence).__getitem__, sequence, index))


def contents(container: Any) -> Place:
    base, is_mapping = base_of(container), isinstance(container, dict)

    def get() -> tuple[Any, ...]:
        return (*base.__iter__(container), *(base.values(container) if is_mapping else ()))

    def put(items: tuple[Any, ...]) -> None:
        base.clear(container)
        if not is_mapping:
            (set.update if base is set else base.extend)(container, items)
            return
        for key, value in zip(items, items[len(items) // 2 :], strict=False):
            base.__setitem__(container, key, value)

    return Place(get, put)


def array_elements(array: Any, index: Any) -> Place:
    """Elements of a NumPy array, or of a buffer that NumPy can view as one."""

    def get() -> tuple[Any, ...]:
        part = np.asarray(np.asarray(array)[index])
        return part.shape, part.dtype.str, (*part.flat,) if part.dtype.hasobject else part.tobytes()

    def put(old: tuple[Any, ...]) -> None:
        shape, dtype, data = old[0], np.asarray(array).dtype, old[2]
        flat = np.fromiter(data, dtype) if dtype.hasobject else np.frombuffer(data, dtype)
        np.asarray(array)[index] = flat.reshape(shape)

    return Place(partial(_or_absent, get), put)


def inner_state(owner: Any) -> Place:
    """The state of a random generator or an in-memory file. It is pickled because NumPy's
    generators hold arrays, which `==` cannot compare."""
    return Place(
        lambda: pickle.dumps(owner.__getstate__()),
        lambda old: owner.__setstate__(pickle.loads(old)),
    )


def script_attributes(module: Any) -> Place:
    """A ScriptModule's attributes, which TorchScript stores outside Python."""

    def as_tuples(value: Any) -> Any:
        items = value.items() if isinstance(value, dict) else value
        is_nested = isinstance(value, dict | list | tuple)
        return tuple(map(as_tuples, items)) if is_nested else value

    def get() -> Any:
        pairs = torch._C._jit_debug_module_iterators(module)["named_attributes_r"]
        inner = torch.ScriptObject | torch.ScriptModule
        return as_tuples([each for each in pairs if not isinstance(each[1], inner)])

    return Place(get)


def _has_buffer(value: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError), memoryview(value):
        return True
    return False


def of_contents(value: Any) -> Callable[[], Place] | None:
    """Returns a factory for the place that covers all the mutable contents that C code can see in
    the value, or None if there are none."""
    kind = type(value)
    if issubclass(kind, CONTAINERS):
        return partial(contents, value)
    if issubclass(kind, (*GENERATORS, io.StringIO, io.BytesIO)):
        return partial(inner_state, getattr(value, "bit_generator", value))
    if kind is contextvars.ContextVar:
        return partial(Place, partial(value.get, ABSENT))
    if issubclass(kind, weakref.ref):
        return partial(Place, partial(weakref.ref.__call__, value))
    if issubclass(kind, torch.ScriptModule | torch.ScriptMethod):
        return partial(script_attributes, value.owner if kind is torch.ScriptMethod else value)
    is_number = issubclass(kind, np.number | np.bool_)
    is_array = issubclass(kind, np.ndarray) or (not is_number and _has_buffer(value))
    return partial(array_elements, value, ...) if is_array else None
