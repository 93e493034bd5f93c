"""Makes symbolic numbers and fake tensors pass for plain ones, to the code that is captured.

Otherwise `isinstance(x.size(0), int)` would be false, and no guard would say so.
"""

import builtins
import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from dimguard.torch import _code
from dimguard.torch._code import Habit
from dimguard.torch._numbers import Bool
from dimguard.torch._reach import Reach
from dimguard.torch._text import Speller
from dimguard.torch._trees import PLAIN_KINDS

_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")

_isinstance = isinstance


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    is_own, before = name in vars(owner), vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before) if is_own else delattr(owner, name)


def _isinstance_as_in_eager(value: object, kinds: Any, /) -> bool:
    if _isinstance(value, kinds):
        return True
    if type(value) not in PLAIN_KINDS:
        return False
    return _code.is_captured(sys._getframe(1)) and _isinstance(PLAIN_KINDS[type(value)](), kinds)


def paused() -> contextlib.AbstractContextManager[None]:
    """For the time inside an op, where the true `isinstance` is much quicker."""
    return replaced(builtins, "isinstance", _isinstance)


class _ActsAsType(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not _TypeAsInEager:
            return super().__call__(*args, **kwargs)
        kind = type(*args, **kwargs)
        return {**PLAIN_KINDS, FakeTensor: torch.Tensor, type: cls}.get(kind, kind)

    def __instancecheck__(cls, value: object) -> bool:
        return issubclass(type(value), cls)

    def __subclasscheck__(cls, kind: type) -> bool:
        return type.__subclasscheck__(type if cls is _TypeAsInEager else cls, kind)


class _TypeAsInEager(type, metaclass=_ActsAsType):
    """Stands for `type` in the globals of the code that names it."""


def _attribute_as_in_eager(number: Any, name: str) -> Any:
    """A class pattern does not call `isinstance`, but it does ask for `__class__`."""
    if name == "__class__" and _code.is_captured(sys._getframe(1)):
        return PLAIN_KINDS[type(number)]
    return object.__getattribute__(number, name)


def _decided(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """The comparison as a branch, which gives True or False themselves."""

    def decide(a: Any, b: Any) -> Any:
        result = compare(a, b)
        is_open = type(result) is Bool and result.node.has_hint()
        return bool(result) if is_open and _code.is_captured(sys._getframe(1)) else result

    return decide


def _hash_as_in_eager(own: Callable[[Any], int]) -> Callable[[Any], int]:
    """PyTorch refuses to hash a symbolic number. For a lookup in a dict, this fixes it."""

    def hash_of(number: Any) -> int:
        if _code.is_captured(sys._getframe(1)):
            return hash(PLAIN_KINDS[type(number)](number))
        return own(number)

    return hash_of


class Disguise:
    """For one capture. It changes classes and globals that the whole process shares."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self.speller = Speller()

    def _replacements(self) -> Iterator[tuple[object, str, object]]:
        """Those that cost time or guards are made only for code that could tell."""
        yield builtins, "isinstance", _isinstance_as_in_eager
        yield from self.speller.replacements()
        for kind in PLAIN_KINDS:
            yield kind, "__hash__", _hash_as_in_eager(kind.__hash__)
            if Habit.CLASS_PATTERN in self._reach.habits:
                yield kind, "__getattribute__", _attribute_as_in_eager
            if Habit.BOOL_IDENTITY in self._reach.habits:
                for name in _COMPARISONS:
                    yield kind, name, _decided(getattr(kind, name))

    @contextlib.contextmanager
    def worn(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for replacement in self._replacements():
                stack.enter_context(replaced(*replacement))
            for table in self._reach.callers_of_type:
                if "type" not in table:
                    table["type"] = _TypeAsInEager
                    stack.callback(table.pop, "type")
            yield
