"""The Python state that captures have relied on, and that each call checks.

A compiled call runs none of the function's Python. That is right only while the state is what the
capture saw, and only if running the function leaves it so.
"""

import contextlib
import functools
import gc
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_any

from dimguard._errors import UnsupportedError
from dimguard.torch._code import Habit
from dimguard.torch._holders import Change, Guard, Holder, Value
from dimguard.torch._program import Captured, Program
from dimguard.torch._reach import Reach
from dimguard.torch._trees import SYMBOLIC

_PLACEMENT = (torch.Tensor.data_ptr, torch.Tensor.stride, torch.Tensor.size)
_REQUIRES_GRAD = operator.attrgetter("requires_grad")


class _HasProgram(Protocol):
    program: Program | None


_Found = TypeVar("_Found", bound=_HasProgram)


class UnsettledError(UnsupportedError):
    """A capture changed state on which earlier ones rely. It might be the first of a new series."""


def _holds_fake(value: object) -> bool:
    return tree_any(lambda leaf: isinstance(leaf, (FakeTensor, *SYMBOLIC)), value)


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
        for namespace, name in reach.derived:
            namespace.put_back(name)
        for cache in reach.caches:
            if _holds_fake(gc.get_referents(cache)):  # There is no other way to list its results.
                cache.cache_clear()


def _not_repeated(deed: str, remedy: str) -> str:
    return f"the function {deed}, which a compiled call would not repeat; {remedy}"


def _refuse_fakes(changes: list[Change]) -> None:
    for name, value in changes:
        if _holds_fake(value):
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

    def settled(self, roots: Iterable[object], attempt: Callable[[Reach], _Found]) -> _Found:
        """Captures, and lets the function change its state only as a lazy initialiser would: once,
        and to no effect on the program."""
        self._stale = self.first_change()
        self._roots |= {id(root): root for root in roots}
        reach = Reach(self._roots.values())
        for name in reach.iterators:
            raise UnsupportedError(_not_repeated(f"uses the iterator {name}", "pass its items"))
        with _undone_on_error(reach):
            found = attempt(reach)
            if found.program is None:
                _undo(reach)
            elif changes := _changes_in(reach):
                _refuse_fakes(changes)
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
        reach = Reach(self._roots.values())
        with _undone_on_error(reach):
            again = attempt(reach)
            for change in _changes_in(reach):
                raise UnsupportedError(_not_repeated(f"changes {change.name} each time", remedy))
            if again.program != found.program:
                raise UnsupportedError(
                    f"the function changes {name} on its first call, and computes something else "
                    "afterwards; make that call before compiling"
                )
        return again, reach
