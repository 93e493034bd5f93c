"""The places where Python keeps values. Each remembers what it held when it was made."""

import collections
import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import torch

Probe = Callable[[], Any]

ABSENT: Any = object()

_COMPARED_BY_VALUE = (int, str, bytes, range, torch.device, types.MethodType)


class Change(NamedTuple):
    name: str
    value: Any  # The new one.


def is_same(a: Any, b: Any) -> bool:
    """Whether they are one object, or equal values that cannot change."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return _all_same(a, b)
    if isinstance(a, float | complex | np.generic):
        return repr(a) == repr(b)  # NaN is not equal to itself, and -0.0 is to 0.0.
    return isinstance(a, _COMPARED_BY_VALUE) and a == b


def _all_same(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(is_same, a, b))


def is_copy(a: Any, b: Any) -> bool:
    """Whether they are two plain containers of the same things."""
    if a is b or type(a) is not type(b) or type(a) not in (list, dict, set):
        return False
    return _all_same(*(list(each.items() if type(each) is dict else each) for each in (a, b)))


class Holder:
    """Every call asks the probes and the measures, so few of them run any Python code. While each
    probe gives the same object, each measure an equal one, and what is sized keeps its length,
    `changes` would find none."""

    def changes(self) -> Iterator[Change]:
        raise NotImplementedError

    def undo(self) -> None:
        raise NotImplementedError

    def undo_where(self, is_unwanted: Callable[[Any, Any], bool]) -> None:
        """Takes back the assignments for whose old and new values that is true."""

    def seal(self) -> None:
        """Lets go of what has turned out not to matter."""

    def probes(self) -> Iterable[Probe]:
        return ()

    def measures(self) -> Iterable[Probe]:
        return ()

    def sized(self) -> Iterable[Sized]:
        return ()


class Namespace(Holder):
    """Those entries that matter, of globals or of the attributes of an object or a class."""

    def __init__(
        self, prefix: str, owner: type | dict[Any, Any], matters: Callable[[Any], bool]
    ) -> None:
        self._prefix = prefix
        self._owner = owner
        self._table: Mapping[str, Any] = vars(owner) if isinstance(owner, type) else owner
        self._matters = matters
        self.before = dict(self._table)

    def _changed(self) -> Iterator[tuple[str, Any]]:
        now = dict(self._table)
        for name in filter(self._matters, self.before | now):
            if not is_same(self.before.get(name, ABSENT), now.get(name, ABSENT)):
                yield name, now.get(name, ABSENT)

    def changes(self) -> Iterator[Change]:
        return (Change(f"{self._prefix}{name}", value) for name, value in self._changed())

    def put_back(self, name: str) -> None:
        owner, old = self._owner, self.before.get(name, ABSENT)
        if not isinstance(owner, type):
            owner[name] = old
            if old is ABSENT:
                del owner[name]
        elif old is ABSENT:
            type.__delattr__(owner, name)
        else:
            type.__setattr__(owner, name, old)

    def undo(self) -> None:
        for name, _ in self._changed():
            self.put_back(name)

    def undo_where(self, is_unwanted: Callable[[Any, Any], bool]) -> None:
        for name, value in self._changed():
            if is_unwanted(self.before.get(name, ABSENT), value):
                self.put_back(name)

    def seal(self) -> None:
        self.before = {name: value for name, value in self.before.items() if self._matters(name)}

    def probes(self) -> Iterable[Probe]:
        return [functools.partial(self._table.get, name, ABSENT) for name in self.before]

    def sized(self) -> Iterable[Sized]:
        return [self._table]


class Field(Holder):
    """What a descriptor of Python's own gives: a slot, a cell's contents, a function's defaults."""

    def __init__(self, name: str, owner: object, descriptor: Any) -> None:
        self._name = name
        self._owner = owner
        self._descriptor = descriptor
        self.before = self._now()

    def _now(self) -> Any:
        try:
            return self._descriptor.__get__(self._owner)
        except (AttributeError, ValueError):
            return ABSENT

    def changes(self) -> Iterator[Change]:
        if not is_same(self.before, self._now()):
            yield Change(self._name, self._now())

    def undo(self) -> None:
        if self.before is ABSENT:
            self._descriptor.__delete__(self._owner)
        else:
            self._descriptor.__set__(self._owner, self.before)

    def undo_where(self, is_unwanted: Callable[[Any, Any], bool]) -> None:
        if any(self.changes()) and is_unwanted(self.before, self._now()):
            self.undo()

    def probes(self) -> Iterable[Probe]:
        if self.before is ABSENT:
            return [self._now]
        return [functools.partial(self._descriptor.__get__, self._owner)]


CONTAINERS: tuple[Any, ...] = (collections.OrderedDict, dict, list, collections.deque, set)


class Container(Holder):
    """All of one of the CONTAINERS, past any methods that a subclass has."""

    def __init__(self, name: str, container: Any) -> None:
        self._name = name
        self._container = container
        self._kind = next(each for each in CONTAINERS if isinstance(container, each))
        self._is_mapping = isinstance(container, dict)
        self.before = self._now()

    def _now(self) -> list[Any]:
        """A mapping's are pairs."""
        items = self._kind.items if self._is_mapping else self._kind.__iter__
        return list(items(self._container))

    def values(self) -> list[Any]:
        """As they were."""
        return [value for _, value in self.before] if self._is_mapping else self.before

    def _name_entry(self, key: object) -> str:
        module, _, table = self._name.rpartition(".")
        is_attribute = table in ("_parameters", "_buffers", "_modules")
        return f"{module}.{key}" if is_attribute else f"{self._name}[{key!r}]"

    def changes(self) -> Iterator[Change]:
        now = self._now()
        if _all_same(self.before, now):
            return
        pairs = zip(self.before, now, strict=False) if self._is_mapping else ()
        keys = [old[0] for old, new in pairs if not is_same(old, new)]
        yield Change(self._name_entry(keys[0]) if keys else self._name, now)

    def undo(self) -> None:
        self._kind.clear(self._container)
        if self._is_mapping:
            for key, value in self.before:
                self._kind.__setitem__(self._container, key, value)
        else:
            (set.update if self._kind is set else self._kind.extend)(self._container, self.before)

    def probes(self) -> Iterable[Probe]:
        if self._is_mapping:
            get = dict.get.__get__(self._container)
            return [functools.partial(get, key, ABSENT) for key, _ in self.before]
        places = () if self._kind is set else range(len(self.before))
        return [functools.partial(self._kind.__getitem__, self._container, k) for k in places]

    def measures(self) -> Iterable[Probe]:
        """Of what no probe sees: a mapping's order, and a set's members."""
        is_needed = self._kind is set or (self._is_mapping and len(self.before) > 1)
        return [functools.partial(list, self._container)] if is_needed else ()

    def sized(self) -> Iterable[Sized]:
        return [self._container]


class Value(Holder):
    """What is compared by equality, such as an array's data, where a tensor lies, or the state of a
    random generator."""

    def __init__(self, name: str, get: Probe, put: Callable[[Any], object] | None = None) -> None:
        self._name = name
        self._get = get
        self._put = put
        self._before = get()

    def changes(self) -> Iterator[Change]:
        if self._get() != self._before:
            yield Change(self._name, None)

    def undo(self) -> None:
        if self._put:
            self._put(self._before)

    def measures(self) -> Iterable[Probe]:
        return [self._get]


class Guard:
    """Tells quickly whether any of the holders has changed."""

    def __init__(self, holders: Iterable[Holder] = ()) -> None:
        self._holders = list(holders)
        self._probes = [probe for each in self._holders for probe in each.probes()]
        self._measures = [measure for each in self._holders for measure in each.measures()]
        self._sized = [sized for each in self._holders for sized in each.sized()]
        self._look()

    def _look(self) -> None:
        self._objects = [probe() for probe in self._probes]
        self._values = [measure() for measure in self._measures]
        self._lengths = list(map(len, self._sized))

    def _looks_the_same(self) -> bool:
        try:
            return (
                list(map(len, self._sized)) == self._lengths
                and list(map(operator.call, self._measures)) == self._values
                and all(map(operator.is_, map(operator.call, self._probes), self._objects))
            )
        except (AttributeError, LookupError, ValueError):
            return False

    def first_change(self) -> str | None:
        if not self._holders or self._looks_the_same():
            return None
        for holder in self._holders:
            for change in holder.changes():
                return change.name
        self._look()
        return None
