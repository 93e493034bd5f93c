"""The Python state that captures have relied on, and that each call checks.

A compiled call runs none of the function's Python. That is right only while the state is what the
capture saw, and only if running the function leaves it so.
"""

import contextlib
import functools
import gc
import logging
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import _disable_current_modes

from dimguard._errors import UnsupportedError
from dimguard.torch import _caches
from dimguard.torch._code import Habit
from dimguard.torch._holders import Change, Guard, Holder, Value, is_copy
from dimguard.torch._program import Captured, Program
from dimguard.torch._reach import Reach
from dimguard.torch._trees import SYMBOLIC

_PLACEMENT = (torch.Tensor.data_ptr, torch.Tensor.stride, torch.Tensor.size)
_SHARED_KINDS = (type, types.ModuleType, types.FrameType, logging.Logger)  # They lead everywhere.
_REQUIRES_GRAD = operator.attrgetter("requires_grad")


class _HasProgram(Protocol):
    program: Program | None


_Found = TypeVar("_Found", bound=_HasProgram)


class UnsettledError(UnsupportedError):
    """A capture changed state on which earlier ones rely. It might be the first of a new series."""


def _holds_fake(value: object, reach: Reach) -> bool:
    """At any depth of what is new. What was reached before has holders of its own."""
    pending, seen = [value], {}
    while pending:
        each = pending.pop()
        if issubclass(type(each), (FakeTensor, *SYMBOLIC)):
            return True
        if id(each) in seen or each in reach or issubclass(type(each), _SHARED_KINDS):
            continue
        seen[id(each)] = each
        is_function = type(each) is types.FunctionType
        pending += _own_parts_of(each) if is_function else gc.get_referents(each)
    return False


def _own_parts_of(function: Any) -> list[object]:
    return [function.__closure__, function.__defaults__, function.__kwdefaults__]


def _remove_fakes(holder: Holder, reach: Reach) -> None:
    holder.undo_where(lambda _, new: _holds_fake(new, reach))
    if any(_holds_fake(value, reach) for _, value in holder.changes()):
        holder.undo()


def _changes_in(reach: Reach) -> list[Change]:
    return [change for each in [*reach.holders, *reach.generators] for change in each.changes()]


def _undo(reach: Reach) -> None:
    for holder in [*reach.holders, *reach.generators]:
        if any(holder.changes()):
            holder.undo()


@contextlib.contextmanager
def _undone_on_error(reach: Reach) -> Iterator[None]:
    try:
        yield
    except BaseException:
        _undo(reach)
        raise
    finally:
        for holder in reach.unguarded:
            _remove_fakes(holder, reach)
        for cache in reach.caches:
            _caches.evict(cache, lambda entry: _holds_fake(entry, reach))


def _tidily(attempt: Callable[[Reach], _Found], reach: Reach) -> _Found:
    """Takes back the changes that make no difference to a later call."""
    try:
        return attempt(reach)
    finally:
        for namespace, name in reach.derived:
            namespace.put_back(name)
        for holder in reach.holders:
            holder.undo_where(lambda old, new: new not in reach and is_copy(old, new))


def _not_repeated(deed: str, remedy: str) -> str:
    return f"the function {deed}, which a compiled call would not repeat; {remedy}"


def _refuse_fakes(changes: list[Change], reach: Reach) -> None:
    for name, value in changes:
        if _holds_fake(value, reach):
            raise UnsupportedError(
                _not_repeated(
                    f"assigns a computed value to {name}",
                    "change a buffer in place, return the value, or fill a cache by an eager call",
                )
            )


class State:
    """For all the captures of one function."""

    def __init__(self) -> None:
        self.needs_compiling_flag = False  # For torch.compiler.is_compiling() to be true.
        self.reach = Reach([])
        self._roots: dict[int, object] = {}
        self._looked_up: set[str] = set()  # On modules, by any capture.
        self._captured: dict[object, Captured] = {}
        self._facts: dict[object, Holder] = {}  # About captured tensors.
        self._guard = Guard()
        self._is_relied_on = False
        self._stale: str | None = None

    def first_change(self) -> str | None:
        """The name of something that is no longer as the captures saw it."""
        return self._stale or self._guard.first_change()

    def _rely_on(self, tensor: torch.Tensor, fact: Callable[[torch.Tensor], Any]) -> None:
        name = f"a captured tensor of sizes {list(tensor.shape)}"
        if (id(tensor), fact) not in self._facts:
            self._facts[id(tensor), fact] = Value(name, functools.partial(fact, tensor))

    def requires_grad(self, captured: Captured) -> bool:
        with _disable_current_modes():
            self._rely_on(captured.tensor, _REQUIRES_GRAD)
            return bool(captured.tensor.requires_grad)

    def capture(self, tensor: torch.Tensor, is_literal: bool) -> Captured:
        """One for each tensor; or for each value, of those that the function makes from lists."""
        key: object = id(tensor)
        if is_literal:
            tensor = tensor.clone(memory_format=torch.contiguous_format)
            key = tensor.dtype, tensor.shape, tensor.view(-1).view(torch.uint8).numpy().tobytes()
        else:
            for fact in _PLACEMENT:
                self._rely_on(tensor, fact)
        return self._captured.setdefault(key, Captured(tensor, is_literal=is_literal))

    def problem_with_input(self, tensor: torch.Tensor) -> str | None:
        """How the function could tell it from the fake one that stands for it."""
        for name in vars(tensor):
            if name in self.reach.attributes:
                return f"has the attribute `{name}`, which the function would not see"
        if Habit.IDENTITY in self.reach.habits and tensor in self.reach:
            return "is also held by the function, whose `is` would be wrong; pass a view of it"
        return None

    def meet(self, reach: Reach, module: torch.nn.Module) -> None:
        """For a module that is about to be called, however the function has come by it."""
        if module not in reach:
            self._roots[id(module)] = module
            reach.extend([module])

    def note_lookup(self, reach: Reach, attribute: str) -> None:
        if attribute not in self._looked_up:
            self._looked_up.add(attribute)
            reach.note_lookup(attribute)

    def settled(self, roots: Iterable[object], attempt: Callable[[Reach], _Found]) -> _Found:
        """Captures, and lets the function change its state only as a lazy initialiser would: once,
        and to no effect on the program."""
        self._stale = self.first_change()
        self._roots |= {id(root): root for root in roots}
        reach = Reach(self._roots.values(), self._looked_up)
        for name in reach.iterators:
            raise UnsupportedError(_not_repeated(f"uses the iterator {name}", "pass its items"))
        with _undone_on_error(reach):
            found = _tidily(attempt, reach)
            if found.program is None:
                _undo(reach)
            elif changes := _changes_in(reach):
                _refuse_fakes(changes, reach)
                found, reach = self._confirm(found, attempt, changes[0].name)
        self.reach, self._is_relied_on = reach, True
        self._guard = Guard([*reach.seal(), *self._facts.values()])
        return found

    def _confirm(
        self, found: _Found, attempt: Callable[[Reach], _Found], name: str
    ) -> tuple[_Found, Reach]:
        remedy = "do that outside it, or keep the state in a buffer"
        if self._is_relied_on:
            raise UnsettledError(_not_repeated(f"changes {name} on some calls", remedy))
        reach = Reach(self._roots.values(), self._looked_up)
        with _undone_on_error(reach):
            again = _tidily(attempt, reach)
            for change in _changes_in(reach):
                raise UnsupportedError(_not_repeated(f"changes {change.name} each time", remedy))
            if again.program != found.program:
                raise UnsupportedError(
                    f"the function changes {name} on its first call, and computes something else "
                    "afterwards; make that call before compiling"
                )
        return again, reach
