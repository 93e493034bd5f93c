"""A compiled module, which stands wherever its original did."""

import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import torch

from dimguard.torch._compiled import Compiled
from dimguard.torch._dispatch import Dispatcher, Entry

_P = ParamSpec("_P")
_R = TypeVar("_R")

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def _has_hooks(module: torch.nn.Module) -> bool:
    return any(getattr(module, name) for name in _HOOKS)


def _is_only_forward(module: torch.nn.Module) -> bool:
    """Whether calling it does nothing but call its `forward`."""
    is_usual = type(module).__call__ is torch.nn.Module.__call__
    return (
        is_usual and not _has_hooks(module) and not torch.nn.modules.module._has_any_global_hook()
    )


class _Unannounced:
    def __init_subclass__(cls) -> None:
        """The original's class may keep a register of its subclasses."""


def _twin_of(compiled: "CompiledModule[..., Any]") -> torch.nn.Module:
    """The `self` of the original's methods: it has the original's class and very attributes, but
    its calls are compiled. Patching the original would reach other threads too."""
    original = compiled._orig_mod

    def call(_: object, /, *args: Any, **kwargs: Any) -> Any:
        return compiled._call(args, kwargs, Entry(is_from_method=True))

    @functools.wraps(original.forward)
    def forward(*args: Any, **kwargs: Any) -> Any:
        bare = None if _is_only_forward(original) else original.forward
        return compiled._call(args, kwargs, Entry(is_from_method=True, forward=bare))

    kind = type(original)
    members = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__call__": call,
        "__reduce_ex__": lambda _, protocol: original.__reduce_ex__(protocol),
        "forward": property(lambda _: forward),  # It comes before any in the instance.
    }
    made = types.new_class(kind.__name__, (_Unannounced, kind), {}, lambda own: own.update(members))
    twin: Any = object.__new__(made)
    object.__setattr__(twin, "__dict__", vars(original))
    return twin


class CompiledModule(Compiled[_P, _R], torch.nn.Module):
    """What `compile` gives for a module. As with `torch.compile`, the original is its one child,
    `_orig_mod`. Its other attributes are the original's, and so are its other methods, whose calls
    of the module are compiled."""

    def __init__(self, dispatcher: Dispatcher, /) -> None:
        original: Any = dispatcher.original
        self.__dict__.update(vars(torch.nn.Module()), _dispatcher=dispatcher, _twin=None)
        del self.__dict__["training"]
        self._modules["_orig_mod"] = original

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Global hooks see only the original's call."""
        if _has_hooks(self):
            return torch.nn.Module.__call__(self, *args, **kwargs)
        return self._call(args, kwargs)

    @property
    def forward(self) -> Callable[_P, _R]:
        """The compiled call. It shows the original's parameters, which libraries look at."""

        def forward(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            return self._call(args, kwargs)

        if not torch.compiler.is_dynamo_compiling():
            functools.update_wrapper(forward, self._orig_mod.forward, updated=())
        return forward

    @property
    def training(self) -> bool:
        """The original's."""
        return self._orig_mod.training

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        original = self.__dict__["_modules"]["_orig_mod"]
        if name == "_orig_mod":
            return original
        found = getattr(original, name)
        if not inspect.ismethod(found) or found.__self__ is not original or self._is_traced():
            return found
        return self._on_twin(found)

    def _on_twin(self, method: Any) -> Callable[..., Any]:
        original = self._orig_mod
        if isinstance(original, torch.jit.ScriptModule):  # Its methods call no Python.
            return method
        if self._twin is None or type(self._twin).__bases__[1] is not type(original):
            self.__dict__["_twin"] = _twin_of(self)
        twin = self._twin

        @functools.wraps(method)
        def on_twin(*args: Any, **kwargs: Any) -> Any:
            result = method.__func__(twin, *args, **kwargs)
            return self if result is twin else result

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
        """Frozen weights are about to change in place, which no guard would see."""
        if self._dispatcher.policy.freezes:
            self.refresh()
        super()._load_from_state_dict(*args, **kwargs)
