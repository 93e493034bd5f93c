"""A compiled module, which is a drop-in replacement for the original."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import torch

from dimguard.torch import _growth
from dimguard.torch._compiled import Compiled
from dimguard.torch._dispatch import Dispatcher
from dimguard.torch._twins import Twin, has_hooks, may_take_twin

_P = ParamSpec("_P")
_R = TypeVar("_R")


class CompiledModule(Compiled[_P, _R], torch.nn.Module):
    """The result of `compile` for a module. As with `torch.compile`, the original is its only
    child, `_orig_mod`. Other attributes and methods are forwarded to the original, and when such a
    method calls the module, that call is compiled."""

    def __init__(self, dispatcher: Dispatcher, /) -> None:
        original: Any = dispatcher.original
        self.__dict__.update(vars(torch.nn.Module()), _dispatcher=dispatcher, _twin=None)
        del self.__dict__["training"]
        self._modules["_orig_mod"] = original

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Global hooks see only the original's call."""
        if has_hooks(self):
            return torch.nn.Module.__call__(self, *args, **kwargs)
        return self._call(args, kwargs)

    @property
    def forward(self) -> Callable[_P, _R]:
        """The compiled call, with the original's signature, since libraries inspect that."""

        def forward(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            return self._call(args, kwargs)

        if not torch.compiler.is_dynamo_compiling():
            functools.update_wrapper(forward, self._orig_mod.forward, updated=())
        return forward

    @property
    def training(self) -> bool:
        """The original module's training flag."""
        return self._orig_mod.training

    def __reduce__(self) -> tuple[Any, ...]:
        """Also pickles the hooks that were registered on this wrapper and not on the original."""
        return *super().__reduce__(), self.__dict__ | {"_twin": None}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        original = self.__dict__["_modules"]["_orig_mod"]
        if name == "_orig_mod":
            return original
        if name == "__deepcopy__":  # The original's method would return an uncompiled module.
            raise AttributeError(name)
        attribute = getattr(original, name)
        if (
            not inspect.ismethod(attribute)
            or attribute.__self__ is not original
            or self._is_traced()
        ):
            return attribute
        return self._on_twin(attribute)

    def _on_twin(self, method: Any) -> Callable[..., Any]:
        """Wraps a method of the original to get the twin as `self`, where that is safe; see
        _twins."""
        original = self._orig_mod
        if isinstance(original, torch.jit.ScriptModule):  # Its methods call no Python.
            return method
        twin = original
        if may_take_twin(method):
            if self._twin is None or not self._twin.is_valid_for(original):
                self.__dict__["_twin"] = Twin(self)
            twin = self._twin.module

        @functools.wraps(method)
        def on_twin(*args: Any, **kwargs: Any) -> Any:
            if self._is_traced():
                return method(*args, **kwargs)
            with _growth.growing(_growth.hides_its_cache(method, args, kwargs)):
                receiver = original if "custom_generate" in kwargs else twin
                result = method.__func__(receiver, *args, **kwargs)
            return self if result is receiver else result

        return on_twin

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod":
            raise AttributeError("a compiled module keeps its original; compile the other one")
        if name in self.__dict__:
            self.__dict__[name] = value
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Registers the buffer on the original module, as attribute assignment does."""
        self._orig_mod.register_buffer(name, tensor, persistent)

    def register_parameter(self, name: str, param: Any) -> None:
        """Registers the parameter on the original module, as attribute assignment does."""
        self._orig_mod.register_parameter(name, param)

    def add_module(self, name: str, module: Any) -> None:
        """Adds the child to the original module, as attribute assignment does."""
        self._orig_mod.add_module(name, module)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._orig_mod)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        """Drops frozen weights before loading, since inference tensors have no version counter."""
        if self._dispatcher.policy.freezes:
            self.refresh()
        super()._load_from_state_dict(*args, **kwargs)
