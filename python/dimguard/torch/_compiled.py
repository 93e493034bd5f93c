"""Compiled modules and functions."""

import contextlib
import functools
import inspect
import os
import re
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, Unpack

import torch

from dimguard._errors import DeclarationError, LimitError, RecompileError, UnsupportedError
from dimguard._options import Options, StrPath, for_library
from dimguard._reports import Report, Stats
from dimguard.torch import _user_code
from dimguard.torch._capture import Call
from dimguard.torch._marks import Mark
from dimguard.torch._signature import Signature, add_up, describe
from dimguard.torch._state import State
from dimguard.torch._tracer import Captures
from dimguard.torch._trees import Flattener, leaf_names

_P = ParamSpec("_P")
_R = TypeVar("_R")

_DEFAULT_MAX_VARIANTS = 32
_DIFFERENCE = (
    "it differs from earlier ones in a dtype, a rank, a mode, or an argument that is no tensor"
)


def _positional_names(function: Callable[..., Any]) -> list[str]:
    target = function.forward if isinstance(function, torch.nn.Module) else function
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(target).parameters.values()
        return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return []


def _input_names(function: Callable[..., Any], call: Call) -> list[str]:
    declared = dict(enumerate(_positional_names(function)))
    positional = [(declared.get(k, f"x{k}"), form) for k, form in enumerate(call.args)]
    names: dict[int, str] = {}
    for parameter, form in [*positional, *call.kwargs]:
        for place, path in leaf_names(form, parameter):
            name = re.sub(r"[^\w.]", "_", path)
            while name in names.values():
                name += "_"
            names.setdefault(place, name)
    return list(names.values())


def _modes() -> tuple[object, ...]:
    if torch.autograd.forward_ad._current_level >= 0:
        raise UnsupportedError("forward-mode gradients would be lost in a compiled call")
    casts = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
    return torch.is_grad_enabled(), torch.get_default_dtype(), casts


class Compiled(Generic[_P, _R]):
    """What `compile` gives. It is called as the original is, from any number of threads."""

    def __init__(
        self,
        original: Callable[_P, _R],
        options: Options,
        *,
        freeze: bool = False,
        shapes: Sequence[Sequence[str | int] | None] = (),
    ) -> None:
        """`shapes` gives the positional arguments their sizes and dim names."""
        if not callable(original):
            raise TypeError(f"a module or function is needed, not {type(original).__name__}")
        if options.get("specialize_after"):
            raise UnsupportedError(
                "`specialize_after` would capture PyTorch code on another thread"
            )
        functools.update_wrapper(self, original, updated=())
        self.original = original
        self._given = options
        self._options = for_library(options)
        self._freezes = freeze
        self._shapes = shapes
        self._marks: dict[str, dict[int, Mark]] = {}
        self._lock = threading.RLock()
        self._state = State()
        self._signatures: dict[object, Signature] = {}
        self._latest: Signature | None = None
        self._retired = add_up([])

    def _signature_for(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Signature, Flattener]:
        flat = Flattener()
        call = Call(
            tuple(map(flat.form_of, args)),
            tuple([(name, flat.form_of(value)) for name, value in kwargs.items()]),
        )
        kinds = [None if isinstance(each, int) else (each.dtype, each.ndim) for each in flat.leaves]
        key = call, *kinds, *_modes()
        with self._lock:
            if self._state.has_changed():
                self.refresh()
            signature = self._signatures.get(key)
            if signature is None:
                signature = self._signatures[key] = self._new_signature(call, flat.leaves)
            self._latest = signature
        return signature, flat

    def _new_signature(self, call: Call, leaves: list[Any]) -> Signature:
        self._signatures = {k: each for k, each in self._signatures.items() if each.is_in_use()}
        limit = self._options.get("max_variants") or _DEFAULT_MAX_VARIANTS
        if self._signatures and self._options.get("no_recompile"):
            raise RecompileError(f"the call needs a recompile, which is turned off: {_DIFFERENCE}")
        if len(self._signatures) >= limit:
            raise LimitError(
                f"the limit of {limit} variants is reached: {_DIFFERENCE}; a float that varies can "
                "be passed as a tensor",
                kind="variant_limit",
            )
        names = _input_names(self.original, call)
        shapes = dict(zip(call.args, self._shapes, strict=False))
        inputs = [describe(names[k], each, shapes.get(k)) for k, each in enumerate(leaves)]
        dtypes = [None if isinstance(each, int) else each.dtype for each in leaves]
        captures = Captures(self.original, call, dtypes, self._state)
        return Signature(captures, inputs, self._options, self._marks, self._freezes)

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if torch.compiler.is_dynamo_compiling() or _user_code.is_capturing():
            return self.original(*args, **kwargs)
        signature, arguments = self._signature_for(args, kwargs)
        result: _R = signature.call(arguments)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same bounds, and compiles for itself."""
        make = functools.partial(Compiled, freeze=self._freezes, shapes=self._shapes)
        return make, (self.original, self._given), {"_marks": self._marks}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def check(self, *args: _P.args, **kwargs: _P.kwargs) -> Report:
        """Proves the bounds for such a call, or raises why they fail. Generates no code."""
        signature, arguments = self._signature_for(args, kwargs)
        tensors, _ = signature.share(arguments.leaves)
        return Report(*signature.use(lambda function: function.prove(tensors))[0])

    def prepare(self, *args: _P.args, **kwargs: _P.kwargs) -> None:
        """Compiles what such a call would, and runs nothing."""
        signature, arguments = self._signature_for(args, kwargs)
        signature.prepare(arguments.leaves)

    def refresh(self) -> None:
        """Drops every variant, so that the next call sees frozen tensors and Python's state as
        they are now. The bounds stay."""
        with self._lock:
            self._retired = self.stats()._replace(variants=0)
            self._state = State()
            self._signatures = {}
            self._latest = None

    def stats(self) -> Stats:
        with self._lock:
            return add_up([self._retired, *(each.stats() for each in self._signatures.values())])

    def _called(self) -> Signature:
        if self._latest is None:
            raise DeclarationError("this needs a call first, or `prepare`", kind="argument")
        return self._latest

    def guards(self) -> Report:
        """The variants for calls of the latest one's form, and their guards."""
        title = getattr(self.original, "__qualname__", type(self.original).__name__).encode()
        return Report(*self._called().use(lambda function: function.guards(title))[0])

    def save(self, path: StrPath) -> None:
        """Writes those variants as an artifact, which `dimguard.load` runs without PyTorch. It
        takes the call's tensors and gives the result's, in order. Weights need `freeze=True`."""
        self._called().save(os.fsencode(path))


def compile(
    original: Callable[_P, _R], /, *, freeze: bool = False, **options: Unpack[Options]
) -> Compiled[_P, _R]:
    """Compiles a module or a function for inference, on its first call.

    Bounds come from the marks on that call's tensors, or from `dims`, where the first axis of the
    parameter `x` is "x[0]". With `freeze`, parameters and buffers are folded and packed, which is
    quicker, and changes to their data are not seen until `refresh`. The other options are those of
    `dimguard.load`.
    """
    return Compiled(original, options, freeze=freeze)
