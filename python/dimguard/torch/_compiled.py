"""Compiled modules and functions."""

import functools
import os
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, Unpack

import torch

from dimguard._errors import DeclarationError
from dimguard._options import Options, StrPath
from dimguard._reports import Report, Stats
from dimguard.torch._capture import is_capturing
from dimguard.torch._dispatch import Dispatcher
from dimguard.torch._forks import no_fork
from dimguard.torch._program import Policy
from dimguard.torch._signature import Signature

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Compiled(Generic[_P, _R]):
    """What `compile` gives. It is called as the original is, from any number of threads.

    A pickle or a copy has the same options and bounds, and compiles for itself.
    """

    def __init__(self, dispatcher: Dispatcher, /) -> None:
        functools.update_wrapper(self, dispatcher.original, updated=())
        self._dispatcher = dispatcher

    @property
    def original(self) -> Callable[_P, _R]:
        """The module or function that was compiled."""
        return self._dispatcher.original

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Compiles if need be, and runs. Inside any trace it is the original that runs."""
        if torch.compiler.is_dynamo_compiling() or is_capturing() or torch._C._is_tracing():
            return self.original(*args, **kwargs)
        with no_fork:
            signature, arguments, shared = self._dispatcher.prepare(args, kwargs, Signature.prepare)
            result: _R = signature.call(arguments, shared)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._dispatcher,)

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
        """Counts its variants, compiles and calls so far."""
        with no_fork:
            return self._dispatcher.stats()

    def _latest(self) -> Signature:
        if self._dispatcher.latest is None:
            raise DeclarationError("this needs a call first, or `prepare`", kind="argument")
        return self._dispatcher.latest

    def guards(self) -> Report:
        """The variants for calls of the latest one's form, and their guards."""
        title = getattr(self.original, "__qualname__", type(self.original).__name__)
        with no_fork:
            return self._latest().guards(title.encode())

    def save(self, path: StrPath) -> None:
        """Writes those variants as an artifact, which `dimguard.load` runs without PyTorch. It
        takes the call's tensors and gives the result's, in order. Weights need `freeze=True`."""
        with no_fork:
            self._latest().save(os.fsencode(path))


def compile(
    original: Callable[_P, _R],
    /,
    *,
    freeze: bool = False,
    assert_untaken: bool = False,
    **options: Unpack[Options],
) -> Compiled[_P, _R]:
    """Compiles a module or a function for inference, on its first call.

    Bounds come from the marks on that call's tensors, or from `dims`, where the first axis of the
    parameter `x` is "x[0]". With `freeze`, parameters and buffers are folded and packed, which is
    quicker, and changes to their data are not seen until `refresh`. With `assert_untaken`, a branch
    on data is compiled as false, and a call at which it is true fails. The other options are those
    of `dimguard.load`.
    """
    return Compiled(Dispatcher(original, options, Policy(freeze, assert_untaken)))
