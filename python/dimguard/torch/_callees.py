"""Classifies the functions that the observer does not step into: C code and `Role.TRUSTED`."""

import contextlib
import functools
import importlib
import io
import logging
import pprint
import re
import sys
import types
import warnings
from typing import Any

import torch

from dimguard.torch._reads import is_written_in_c

CACHE_TYPE = type(functools.cache(len))


def _set(names: str) -> set[str]:
    return set(names.split())


# Packages whose functions depend only on their arguments, and change nothing else.
_PURE_PACKAGES = _set("""abc array binascii bisect blake2 builtins cmath codecs collections
    contextvars copyreg datetime decimal dimguard functools hashlib heapq itertools json math numpy
    opcode operator optree pickle pybind11_builtins random re regex scipy sre statistics string
    struct sympy sys thread torch types typing unicodedata warnings weakref zlib""")
# The functions of those packages that are not pure.
_IMPURE = _set("""builtins.input builtins.breakpoint builtins.__subclasses__ sys.settrace
    thread.start_new_thread thread.start_joinable_thread thread.locked datetime.now datetime.utcnow
    datetime.today numpy.fromfile numpy.tofile torch.from_file torch.manual_seed torch.seed
    torch.set_state torch.initial_seed torch.set_default_device torch.set_default_tensor_type
    torch.set_flush_denormal torch.set_printoptions torch._cuda_synchronize torch._cuda_setStream
    torch._accelerator_synchronizeDevice torch._accelerator_setStream torch.replay
    torch.capture_begin torch.elapsed_time torch._cuda_memoryStats torch.cudaMemGetInfo
    torch._accelerator_getDeviceStats torch._accelerator_getMemoryInfo""")
# Functions of other packages that a compiled call may skip.
_HARMLESS = _set("time.sleep gc.collect posix.fspath posix._path_normpath posix._path_splitroot_ex")
# Settings that need no guard: they are part of the call's key, or the capture sets them.
_MODES = re.compile("grad|autocast(?!_cache)|default_dtype|torch_function|dispatch")

# Packages whose functions never mutate a list or dict argument.
READ_CONTAINERS = _set("builtins json math numpy scipy statistics torch")

TAKES_CONDITIONS = _set("tensor as_tensor full where add mul")  # These take a bool as a number.

# Python's own functions, by what they do with their arguments.
CORE = _set("builtins collections functools itertools math operator types weakref")
READS_ATTRIBUTE = _set("getattr hasattr __getattribute__")
WRITES_ATTRIBUTE = _set("setattr delattr __setattr__ __delattr__")
READS_ITEM = _set("get getitem __getitem__")
WRITES_ITEM = _set("setdefault setitem __setitem__")
READS_LENGTH = _set("len __len__ bool")
READS_NOTHING = _set("""isinstance issubclass callable id super type partial slice property
    ReferenceType method staticmethod classmethod __build_class__ __get__""")
READS_ITEMS = _set("""enumerate zip iter reversed list tuple map next islice chain items keys values
    copy __iter__ __new__""")
READS_ALL_ATTRIBUTES = _set("""attrgetter methodcaller format format_map dir dumps __getstate__
    __reduce__ __reduce_ex__""")
KEEPS_ARGUMENTS = _set("append appendleft insert")  # Mutate the first argument, and store the rest.
CHANGES_ITEMS = _set("pop popitem extend update add clear")  # Mutate the first argument, shallowly.
# These take a callback as their first argument.
CALLS_FIRST = _set("map filter iter reduce starmap takewhile dropwhile filterfalse")
CALLS_LAST = _set("sorted sort min max accumulate groupby")  # These take one as their last.
MAKES_TEXT = _set("str repr ascii format join __repr__ __str__ __format__")

_PRINTERS = (print, pprint.pp, pprint.pprint)
_LEVELS = {"debug", "info", "warning", "warn", "error", "exception", "critical", "fatal", "log"}
_GLOBAL_LOOKUPS = (logging.getLogger, importlib.import_module, __import__)


def _raw_attribute(function: Any, name: str) -> Any:
    """Reads an attribute without triggering `__getattr__`. Returns None if it is missing."""
    with contextlib.suppress(AttributeError):
        return object.__getattribute__(function, name)


def _package_of(module: str) -> str:
    return module.partition(".")[0].lstrip("_")


def identify(function: Any, args: list[Any]) -> tuple[str, str]:
    """Returns the function's package and name. A method's package is that of its defining class."""
    if isinstance(function, torch.ScriptMethod | torch.ScriptFunction):
        return "torch", "script"
    if isinstance(function, type):
        base = next(each for each in function.__mro__ if is_written_in_c(each))
        return _package_of(base.__module__), base.__name__
    name = _raw_attribute(function, "__name__") or type(function).__name__
    owner = (
        _raw_attribute(function, "__objclass__")
        if is_written_in_c(type(function))
        else type(function)
    )
    if isinstance(function, types.BuiltinMethodType) and receiver_of(function):
        kind = args[0] if isinstance(args[0], type) else type(args[0])
        owner = next((k for k in kind.__mro__ if name in vars(k) and is_written_in_c(k)), type)
    module = getattr(owner or function, "__module__", None) or type(function).__module__
    return _package_of(module), name


def receiver_of(function: Any) -> list[Any]:
    """Returns `[self]` for a bound method, and otherwise an empty list."""
    if type(function) is types.MethodType:
        return [function.__self__]
    if isinstance(function, types.BuiltinMethodType | types.MethodWrapperType):
        receiver = function.__self__
        kind = receiver if isinstance(receiver, type) else type(receiver)
        return [receiver] if hasattr(kind, function.__name__) else []
    return []


def has_effect(package: str, name: str, args: list[Any]) -> bool:
    """Whether a call may read or change outside state. One that is not known to be pure may read a
    clock, a file or the network."""
    if package == "io":
        in_memory = args and isinstance(args[0], io.StringIO | io.BytesIO)
        return not in_memory and name not in ("StringIO", "BytesIO")
    if (package, name) == ("random", "seed"):
        return all(each is None for each in args[1:])
    if package == "torch" and name.startswith(("wait", "record", "synchronize", "query")):
        return bool(args) and isinstance(args[0], torch.Stream | torch.Event | torch.cuda.Event)
    is_pure = package in _PURE_PACKAGES or f"{package}.{name}" in _HARMLESS
    return not is_pure or f"{package}.{name}" in _IMPURE


def is_setting_getter(package: str, name: str, args: list[Any]) -> bool:
    """Whether the function is a getter of a process or thread setting, which a guard can call."""
    if package == "torch":
        is_getter = name.lstrip("_").startswith(("is_", "get_", "are_"))
        return is_getter and not args and not _MODES.search(name)
    is_getter = name in ("getpid", "getcwd", "cpu_count", "get_ident", "getrecursionlimit")
    return is_getter and not args and package in ("posix", "thread", "sys")


def _setting_words(name: str) -> set[str]:
    return set(name.split("_")) - _set("set use get is are enabled") - {""}


def is_setter(package: str, name: str, args: list[Any]) -> bool:
    """Whether the function changes a PyTorch setting that the capture does not manage itself."""
    is_named = package == "torch" and re.fullmatch(r"(_?set|use)_\w+", name)
    return bool(is_named) and not _MODES.search(name) and not any(map(torch.is_tensor, args))


@functools.cache
def getter_for(setter: str) -> Any:
    """Finds a setter's getter by the words in its name: `_set_sdp_use_math` pairs with
    `_get_math_sdp_enabled`."""
    for name, getter in {**vars(torch._C), **vars(torch)}.items():
        if is_setting_getter("torch", name, []) and _setting_words(name) == _setting_words(setter):
            return getter
    return None


def is_bypassed_cache(cache: Any) -> bool:
    """Whether to bypass the cache. einops keys one by tensor sizes, which would specialise them."""
    return cache.__module__.startswith("einops.") and "shape" in cache.__name__


def returns_global_object(function: Any) -> bool:
    """Whether the function returns a module or logger, which outlives the call even if it is
    new."""
    is_import = str(_raw_attribute(function, "__module__")).startswith("importlib")
    return any(function is each for each in _GLOBAL_LOOKUPS) or is_import


def only_prints(function: Any, args: list[Any], streams: list[Any]) -> bool:
    """Whether the call only prints, logs or warns, so that its arguments cannot affect results."""
    name, module = str(_raw_attribute(function, "__name__")), _raw_attribute(function, "__module__")
    if any(function is each for each in _PRINTERS):
        files = [each for each in args if hasattr(type(each), "write")] or [sys.stdout]
        return all(id(each) in map(id, streams) for each in files)
    if args and issubclass(type(args[0]), logging.Logger | logging.LoggerAdapter):
        return name.removesuffix("_once") in _LEVELS
    is_stream = bool(args) and id(args[0]) in map(id, streams)
    return is_stream or function is warnings.warn or (module == "logging" and name in _LEVELS)
