"""A compiled module, which is a drop-in replacement for the original."""

import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import torch

from dimguard.torch import _growth
from dimguard.torch._compiled import Compiled
from dimguard.torch._dispatch import Dispatcher, Entry

_P = ParamSpec("_P")
_R = TypeVar("_R")

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def _has_hooks(module: torch.nn.Module) -> bool:
    return any(getattr(module, name) for name in _HOOKS)


def _is_only_forward(module: torch.nn.Module) -> bool:
    """Whether calling the module does nothing but call its `forward`."""
    is_usual = type(module).__call__ is torch.nn.Module.__call__
    return (
        is_usual and not _has_hooks(module) and not torch.nn.modules.module._has_any_global_hook()
    )


class _NoSubclassHook:
    def __init_subclass__(cls) -> None:
        """Suppresses the original class's hook, which may register each subclass."""


def _subclass_of(kind: Any, members: dict[str, Any]) -> Any:
    """Subclasses `kind`, forwarding instantiation and class attribute writes to `kind`. A method
    may use `type(self)` to create another module, or to update a counter."""

    def fill(own: dict[str, Any]) -> None:
        own.update(members, __module__=kind.__module__, __qualname__=kind.__qualname__)
        own["__new__"] = lambda _, /, *args, **kwargs: kind.__new__(kind, *args, **kwargs)

    meta: Any = type("Twin", (type(kind),), {})
    result = types.new_class(kind.__name__, (_NoSubclassHook, kind), {"metaclass": meta}, fill)
    meta.__call__ = lambda _, /, *args, **kwargs: kind(*args, **kwargs)
    meta.__setattr__ = lambda _, name, value: setattr(kind, name, value)
    meta.__delattr__ = lambda _, name: delattr(kind, name)
    meta.__hash__ = lambda _: hash(kind)
    meta.__eq__ = lambda own, other: other is own or other is kind
    return result


class _Twin:
    """Holds `module`, a proxy to pass as `self` to a module's methods. The proxy shares the
    original's `__dict__` and reports its class, but its calls are compiled. Patching the original
    instead would affect other threads."""

    def __init__(self, compiled: "CompiledModule[..., Any]", part: Any = None) -> None:
        self._compiled = compiled
        self._entry = Entry(is_from_method=True, part=part)
        self._encoder: _Twin | None = None
        self.original = self._entry.module(compiled._orig_mod)
        self.module: Any = object.__new__(self._make_class())
        object.__setattr__(self.module, "__dict__", vars(self.original))

    def serves(self, original: torch.nn.Module) -> bool:
        is_same = original is self.original and vars(original) is vars(self.module)
        return is_same and type(self.module).__bases__[1] is type(original)

    def _make_class(self) -> Any:
        original, call, entry = self.original, self._compiled._call, self._entry

        @functools.wraps(original.forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            bare = None if _is_only_forward(original) else original.forward
            return call(args, kwargs, entry._replace(forward=bare))

        members = {
            "__call__": lambda _, /, *args, **kwargs: call(args, kwargs, entry),
            "__class__": property(lambda _: type(original), lambda _, kind: self._set_class(kind)),
            "__eq__": lambda own, other: original == (original if other is own else other),
            "__hash__": lambda _: hash(original),
            "__reduce_ex__": lambda _, protocol: original.__reduce_ex__(protocol),
            "forward": property(lambda _: forward),  # A property, to override the instance's.
        }
        if entry.part is None and callable(getattr(type(original), "get_encoder", None)):
            members["get_encoder"] = staticmethod(self._get_encoder)
        return _subclass_of(type(original), members)

    def _set_class(self, kind: type) -> None:
        """Handles assignment to `__class__`, which PyTorch's parametrizations do."""
        self.original.__class__ = kind
        vars(object)["__class__"].__set__(self.module, self._make_class())

    def _get_encoder(self, *args: Any, **kwargs: Any) -> Any:
        """transformers' `generate` calls the encoder directly, so that needs its own proxy."""
        found = self.original.get_encoder(*args, **kwargs)
        if found is self.original:
            return self.module
        is_compiled = isinstance(found, Compiled | torch.jit.ScriptModule)
        if is_compiled or not isinstance(found, torch.nn.Module):
            return found
        twin = self._encoder
        if twin is None or not twin.serves(found):
            twin = self._encoder = _Twin(self._compiled, found)
        return twin.module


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
        if _has_hooks(self):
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
        found = getattr(original, name)
        if not inspect.ismethod(found) or found.__self__ is not original or self._is_traced():
            return found
        return self._on_twin(found)

    def _on_twin(self, method: Any) -> Callable[..., Any]:
        original = self._orig_mod
        if isinstance(original, torch.jit.ScriptModule):  # Its methods call no Python.
            return method
        if self._twin is None or not self._twin.serves(original):
            self.__dict__["_twin"] = _Twin(self)
        twin = self._twin.module

        @functools.wraps(method)
        def on_twin(*args: Any, **kwargs: Any) -> Any:
            if self._is_traced():
                return method(*args, **kwargs)
            with _growth.growing(_growth.hides_its_cache(method, args, kwargs)):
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
