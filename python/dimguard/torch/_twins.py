"""A twin: a proxy to pass as `self` to a module's methods, so that their calls of it are compiled.

Patching the module instead would affect other threads and its copies. `is` and `type` would
distinguish the twin from the module, so only code that cannot apply them to `self` gets the twin.
Other code gets the module.
"""

import dis
import functools
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from dimguard.torch import _code
from dimguard.torch._compiled import Compiled
from dimguard.torch._dispatch import Entry

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")

# These packages pass `self` around but never compare it. Only the methods in `_CALL_BACK` give it
# to the user's code.
_TRUSTED = ("transformers.", "sentence_transformers.", "torch.utils._contextlib")
_CALL_BACK = ("evaluate", "fit", "old_fit")

# Patterns over the tokens of `_tokens_of`.
_ENCODER = r"SELF LOAD_\w+:get_encoder CALL:0"
# `getattr` with a literal name is a plain attribute read. With any other, it may get a method.
_GETATTR = r"LOAD_GLOBAL:getattr SELF LOAD_CONST:(\w+) (CALL:2|\S+ CALL:3)"
_HARMLESS = (
    r"LOAD_GLOBAL:super (\S+ SELF )?(CALL:\d )?LOAD_\w+:{own_name}\b",
    r"LOAD_GLOBAL:(isinstance|hasattr) SELF",
    r"SELF (COPY:1 )?(LOAD_ATTR|LOAD_METHOD|STORE_ATTR|DELETE_ATTR)",
    "SELF PUSH_NULL" if sys.version_info >= (3, 13) else "PUSH_NULL: SELF",  # A call.
)
# An attribute that is not called at once. If it is a method, it holds `self`.
_UNCALLED_ATTRIBUTE = (
    r"SELF LOAD_ATTR:(\w+)\b(?! PUSH_NULL)"
    if sys.version_info >= (3, 13)
    else r"(?<!PUSH_NULL: )SELF LOAD_ATTR:(\w+)"
)
_MAY_DETECT_TWIN = re.compile(r"SELF|:(super|get_encoder|locals|__self__)\b")


def has_hooks(module: torch.nn.Module) -> bool:
    return any(getattr(module, name) for name in _HOOKS)


def _is_only_forward(module: torch.nn.Module) -> bool:
    """Whether calling the module does nothing but call its `forward`."""
    is_usual = type(module).__call__ is torch.nn.Module.__call__
    return is_usual and not has_hooks(module) and not torch.nn.modules.module._has_any_global_hook()


def _tokens_of(code: types.CodeType, self_name: str) -> Iterator[str]:
    """Yields a token for each instruction, closures' included, with SELF for each use of the
    variable `self_name`."""
    is_cell = self_name in code.co_cellvars + code.co_freevars
    for each in dis.get_instructions(code):
        if isinstance(each.argval, types.CodeType):
            yield from (
                _tokens_of(each.argval, self_name) if self_name in each.argval.co_freevars else ()
            )
        elif "FAST" in each.opname or "DEREF" in each.opname:
            names = each.argval if isinstance(each.argval, tuple) else [each.argval]
            is_value = is_cell == ("DEREF" in each.opname)  # Otherwise it builds a closure.
            yield from ("SELF" if name == self_name and is_value else "VARIABLE" for name in names)
        elif each.opname == "LOAD_ATTR" and "NULL|self" in each.argrepr:
            yield f"LOAD_METHOD:{each.argval}"
        elif each.opname not in ("PRECALL", "EXTENDED_ARG"):
            is_name = isinstance(each.argval, str) and each.argval.isidentifier()
            is_plain = is_name or (each.arg is not None and "CONST" not in each.opname)
            yield f"{each.opname}:{each.argval if is_plain else ''}"


@functools.lru_cache(1024)
def _uncalled_attributes(code: types.CodeType) -> list[str] | None:
    """Returns the attributes of `self` that the code reads without calling. Returns None if it does
    anything with `self` but call it and use its attributes."""
    if not code.co_argcount:
        return None
    text = re.sub(_ENCODER, "SELF", " ".join(_tokens_of(code, code.co_varnames[0])))
    text = re.sub(_GETATTR, r"SELF LOAD_ATTR:\1", text)
    harmless = "|".join(_HARMLESS).format(own_name=re.escape(code.co_name))
    return (
        None
        if _MAY_DETECT_TWIN.search(re.sub(harmless, "", text))
        else re.findall(_UNCALLED_ATTRIBUTE, text)
    )


def _is_twin_safe(function: Any, kind: type) -> bool:
    """Whether a method of the class `kind` is sure not to distinguish the twin from the module."""
    if not isinstance(function, types.FunctionType):
        return False
    if hasattr(function, "__wrapped__") and not _is_twin_safe(function.__wrapped__, kind):
        return False
    module = _code.module_of(function.__globals__)
    if module.startswith(_TRUSTED):
        return function.__name__ not in _CALL_BACK
    names = None if module.startswith("torch.") else _uncalled_attributes(function.__code__)
    return names is not None and not any(
        isinstance(each, types.FunctionType) for name in names for each in _definitions(kind, name)
    )


def _definitions(kind: type, name: str) -> list[Any]:
    """The attribute that the class has, and those that `super()` may reach from it."""
    return [vars(each)[name] for each in kind.__mro__ if name in vars(each)]


def may_take_twin(method: types.MethodType) -> bool:
    kind = type(method.__self__)
    others = _definitions(kind, getattr(method, "__name__", ""))
    return all(_is_twin_safe(each, kind) for each in [method.__func__, *others])


def _forwarded_members(original: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    """Yields the twin's replacements for the methods and properties that could detect it."""

    def call(name: str) -> Callable[..., Any]:
        return lambda _, /, *args, **kwargs: getattr(original, name)(*args, **kwargs)

    def read(name: str) -> property:
        return property(lambda _: getattr(original, name))

    for name in dir(kind := type(original)):
        definitions = _definitions(kind, name) or [None]
        if isinstance(definitions[0], types.FunctionType):
            if name.startswith("__") or not all(_is_twin_safe(x, kind) for x in definitions):
                yield name, call(name)
        elif not name.startswith("__") and hasattr(type(definitions[0]), "__get__"):
            is_of_class = isinstance(definitions[0], classmethod | staticmethod)
            yield name, staticmethod(getattr(kind, name)) if is_of_class else read(name)


class _NoSubclassHook:
    def __init_subclass__(cls) -> None:
        """Suppresses the original class's hook, which may register each subclass."""


class Twin:
    """Holds `module`, the proxy, which shares the original's `__dict__` and reports its class."""

    def __init__(self, compiled: Compiled[..., Any], submodule: Any = None) -> None:
        self._compiled = compiled
        self._entry = Entry(is_from_method=True, submodule=submodule)
        self._encoder: Twin | None = None
        self.original = self._entry.module(compiled.original)
        self.module: Any = object.__new__(self._make_class())
        object.__setattr__(self.module, "__dict__", vars(self.original))

    def is_valid_for(self, original: torch.nn.Module) -> bool:
        is_same = original is self.original and vars(original) is vars(self.module)
        return is_same and type(self.module).__bases__[1] is type(original)

    def _make_class(self) -> Any:
        original, call, entry = self.original, self._compiled._call, self._entry

        @functools.wraps(original.forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            direct_forward = None if _is_only_forward(original) else original.forward
            return call(args, kwargs, entry._replace(forward=direct_forward))

        kind = type(original)
        members = dict(_forwarded_members(original)) | {
            "__call__": lambda _, /, *args, **kwargs: call(args, kwargs, entry),
            "__class__": property(lambda _: type(original)),
            "__del__": lambda _: None,
            "__getattr__": lambda _, name: getattr(original, name),
            "__hash__": lambda _: hash(original),
            "__module__": kind.__module__,
            "__reduce_ex__": lambda _, protocol: original.__reduce_ex__(protocol),
            "forward": property(lambda _: forward),  # A property, to override the instance's.
        }
        if entry.submodule is None and callable(getattr(kind, "get_encoder", None)):
            members["get_encoder"] = staticmethod(self._get_encoder)
        bases = _NoSubclassHook, kind
        return types.new_class(
            kind.__name__, bases, exec_body=lambda namespace: namespace.update(members)
        )

    def _get_encoder(self, *args: Any, **kwargs: Any) -> Any:
        """transformers' `generate` calls the encoder directly, so that needs its own proxy."""
        encoder = self.original.get_encoder(*args, **kwargs)
        if encoder is self.original:
            return self.module
        is_compiled = isinstance(encoder, Compiled | torch.jit.ScriptModule)
        if is_compiled or not isinstance(encoder, torch.nn.Module):
            return encoder
        twin = self._encoder
        if twin is None or not twin.is_valid_for(encoder):
            twin = self._encoder = Twin(self._compiled, encoder)
        return twin.module
