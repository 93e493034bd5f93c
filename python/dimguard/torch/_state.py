"""The Python state that captures have relied on, and that each call checks."""

import contextlib
import functools
import inspect
import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils._pytree import tree_any

from dimguard._errors import UnsupportedError
from dimguard.torch._program import Captured
from dimguard.torch._trees import SYMBOLIC

_TABLES = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks")
_MODULE_INTERNALS = vars(torch.nn.Module()).keys() - {"training"}
_ABSENT = object()


def _tables_of(module: torch.nn.Module) -> list[dict[Any, Any]]:
    return [vars(module), *(vars(module)[name] for name in _TABLES if name in vars(module))]


def _is_fake(value: object) -> bool:
    return isinstance(value, (FakeTensor, *SYMBOLIC))


def _held_by(function: object) -> list[object]:
    """What it may use through any method, which no hook would see."""
    if isinstance(function, functools.partial):
        return [*_held_by(function.func), *function.args, *function.keywords.values()]
    if inspect.isfunction(function):
        with contextlib.suppress(ValueError):  # A cell is empty.
            used = inspect.getclosurevars(function)
            return [*used.nonlocals.values(), *used.globals.values()]
    return [getattr(function, "__self__", function)]


class Modules:
    """The modules that one capture meets, as they were before it."""

    def __init__(self, function: object, arguments: Iterable[object]) -> None:
        self.met: dict[int, torch.nn.Module] = {}
        self._before: list[tuple[torch.nn.Module, dict[Any, Any], dict[Any, Any]]] = []
        self._contents: list[tuple[str, Any, Any]] = []  # Of attributes that are lists and dicts.
        self._thread = threading.get_ident()
        for each in [*_held_by(function), *arguments]:
            self.meet(each)

    def meet(self, root: object, *_: object) -> None:
        if id(root) in self.met or threading.get_ident() != self._thread:
            return
        for module in root.modules() if isinstance(root, torch.nn.Module) else ():
            if id(module) not in self.met:
                self.met[id(module)] = module
                self._before += [(module, table, dict(table)) for table in _tables_of(module)]
                self._contents += [
                    (f"{type(module).__name__}.{name}", value, value.copy())
                    for name, value in vars(module).items()
                    if type(value) in (list, dict) and name not in _MODULE_INTERNALS
                ]

    def _take_back_fakes(self) -> list[tuple[str, object]]:
        """Each attribute that was given a fake value, with the value that it now has again."""
        assigned: list[tuple[str, object]] = []
        for name, container, contents in self._contents:
            if tree_any(_is_fake, container):
                assigned.append((name, None))
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(contents)
        for module, table, before in self._before:
            for name, value in list(table.items()):
                old = before.get(name, _ABSENT)
                if value is old or not tree_any(_is_fake, value):
                    continue
                assigned.append((f"{type(module).__name__}.{name}", old))
                table[name] = old
                if old is _ABSENT:
                    del table[name]
        return assigned

    @contextlib.contextmanager
    def watched(self, is_read: Callable[[torch.Tensor], bool]) -> Iterator[None]:
        """Refuses state that is carried from call to call by assignment. A tensor that is replaced
        without being read, as weight_norm does, carries nothing."""
        try:
            with register_module_forward_pre_hook(self.meet):
                yield
        finally:
            assigned = self._take_back_fakes()
        for name, old in assigned:
            if not isinstance(old, torch.Tensor) or is_read(old):
                raise UnsupportedError(
                    f"the function assigns a computed value to {name}, which a compiled call would "
                    "not repeat; change a buffer in place, or return the value"
                )


class _Snapshot:
    """Its check runs on every call, and so leaves the loops to `map`."""

    def __init__(self, tables: list[dict[Any, Any]], tensors: list[torch.Tensor]) -> None:
        entries = [(t, name) for t in tables for name in t if name not in _MODULE_INTERNALS]
        self._owners = [table for table, _ in entries]
        self._names = [name for _, name in entries]
        self._values = [table[name] for table, name in entries]
        self._tables = tables
        self._lengths = list(map(len, tables))
        self._tensors = tensors
        self._places = list(map(torch.Tensor.data_ptr, tensors))
        self._strides = list(map(torch.Tensor.stride, tensors))
        self._shapes = list(map(torch.Tensor.size, tensors))

    def holds(self) -> bool:
        return not (self._tables or self._tensors) or (
            all(map(operator.is_, map(dict.get, self._owners, self._names), self._values))
            and list(map(len, self._tables)) == self._lengths
            and list(map(torch.Tensor.data_ptr, self._tensors)) == self._places
            and list(map(torch.Tensor.stride, self._tensors)) == self._strides
            and list(map(torch.Tensor.size, self._tensors)) == self._shapes
        )


class State:
    """Every attribute of the modules, by identity, and where each captured tensor lies."""

    def __init__(self) -> None:
        self.needs_compiling_flag = False  # For torch.compiler.is_compiling() to be true.
        self._modules: dict[int, torch.nn.Module] = {}
        self._captured: dict[object, Captured] = {}
        self._snapshot = _Snapshot([], [])

    def capture(self, tensor: torch.Tensor, is_literal: bool) -> Captured:
        """One for each tensor; or for each value, of those that the function makes from lists."""
        key: object = id(tensor)
        if is_literal:
            tensor = tensor.clone(memory_format=torch.contiguous_format)
            key = tensor.dtype, tensor.shape, tensor.view(-1).view(torch.uint8).numpy().tobytes()
        return self._captured.setdefault(key, Captured(tensor, is_literal=is_literal))

    def remember(self, modules: Iterable[torch.nn.Module]) -> None:
        self._modules |= {id(module): module for module in modules}
        tables = [table for module in self._modules.values() for table in _tables_of(module)]
        tensors = [each.tensor for each in self._captured.values() if not each.is_literal]
        self._snapshot = _Snapshot(tables, tensors)

    def has_changed(self) -> bool:
        return not self._snapshot.holds()
