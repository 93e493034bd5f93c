"""A compiled function."""

import contextlib
import functools
import os
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import torch

from dimguard._errors import DeclarationError
from dimguard._options import StrPath
from dimguard._reports import Report, Stats
from dimguard._streams import Shapes, Stream, source_of
from dimguard.torch import _growth
from dimguard.torch._capture import is_capturing
from dimguard.torch._dispatch import DIRECT, Dispatcher, Entry
from dimguard.torch._forks import no_fork
from dimguard.torch._signature import Signature

_P = ParamSpec("_P")
_R = TypeVar("_R")

_NO_CONTEXT = contextlib.nullcontext()


class Compiled(Generic[_P, _R]):
    """The result of `compile`. Call it like the original, from any number of threads.

    A pickle or a copy has the same options and bounds, and compiles its own variants.
    """

    def __init__(self, dispatcher: Dispatcher, /) -> None:
        functools.update_wrapper(self, dispatcher.original, updated=())
        self._dispatcher = dispatcher

    @property
    def original(self) -> Callable[_P, _R]:
        """The module or function that was compiled."""
        return self._dispatcher.original

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Compiles if needed, and runs. Inside any trace, the original runs instead."""
        return self._call(args, kwargs)

    @staticmethod
    def _is_traced() -> bool:
        return torch.compiler.is_dynamo_compiling() or is_capturing() or torch._C._is_tracing()

    def _call(self, args: Any, kwargs: Any, entry: Entry = DIRECT) -> _R:
        if self._is_traced():
            return entry.callee(self.original)(*args, **kwargs)
        growth = _growth.current.get() if entry.is_from_method else None
        with no_fork, growth.calling() if growth else _NO_CONTEXT:
            prepared = self._dispatcher.prepare(args, kwargs, Signature.prepare, entry)
            result: _R = prepared[0].call(*prepared[1:], growth)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._dispatcher,)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def check(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Report:
        """Proves the bounds for such a call, or raises why they fail. Generates no code."""
        with no_fork:
            return self._dispatcher.prepare(args, kwargs, Signature.prove)[-1]

    def prepare(self, /, *args: _P.args, **kwargs: _P.kwargs) -> None:
        """Compiles what such a call would, and runs nothing."""
        with no_fork:
            self._dispatcher.prepare(args, kwargs, Signature.prepare)

    def refresh(self) -> None:
        """Drops every variant, so that the next call sees frozen tensors and all of Python's state
        as they are now. The bounds stay."""
        with no_fork:
            self._dispatcher.refresh()

    def stats(self) -> Stats:
        """Counts the function's variants, compiles and calls so far."""
        with no_fork:
            return self._dispatcher.stats()

    def _latest(self) -> Signature:
        if self._dispatcher.latest is None:
            raise DeclarationError("this needs a call first, or `prepare`", kind="argument")
        return self._dispatcher.latest

    def guards(self) -> Report:
        """Reports why the function recompiled, and every variant with its cause and its guards."""
        self._latest()  # Raises if nothing has been called or prepared yet.
        with no_fork:
            return self._dispatcher.guards()

    def replay(
        self,
        shapes: Shapes | None = None,
        *,
        stream: Stream | None = None,
        calls: int = 100,
        seed: int = 0,
        compare: bool = False,
    ) -> Report:
        """Like `dimguard.Model.replay`, with arguments structured as in the latest call. A dim
        omitted from a row of sizes follows a dim that had the same size at the same axis, or else
        keeps its size."""
        with no_fork:
            signature = self._latest()
            self._dispatcher.expect_unchanged()
            if shapes is not None and not isinstance(shapes, str | os.PathLike):
                shapes = signature.completed(shapes)
            with source_of(shapes, stream, calls, seed) as source:
                return signature.replay(source, compare)

    def save(self, path: StrPath) -> None:
        """Saves the variants for the latest call's argument structure as an artifact, which
        `dimguard.load` runs without PyTorch. The artifact's inputs and outputs are the tensors of
        the arguments and of the result, in order. A module with weights needs `freeze=True`."""
        with no_fork:
            self._latest().save(os.fsencode(path))
