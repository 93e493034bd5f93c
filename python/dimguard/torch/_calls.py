"""Models the reads and writes of calls that the observer cannot step into."""

import contextlib
import gc
import inspect
import operator
import sys
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from dimguard.torch import _branching, _code, _encoder, _text
from dimguard.torch import _callees as known
from dimguard.torch._code import Role
from dimguard.torch._inputs import Inputs
from dimguard.torch._numbers import PLAIN_KINDS, STAND_INS, Bool, converted, plain
from dimguard.torch._places import CONTAINERS, Place, base_of, setting
from dimguard.torch._private import FakeTensor, _disable_current_modes, no_python_dispatcher
from dimguard.torch._reads import Depth, Reads, is_written_in_c

_STAND_INS = {id(function): stand_in for function, stand_in in STAND_INS.items()}
_MAY_HOLD_SIZES = (*PLAIN_KINDS, list, tuple, torch.Size)


class Verdict(NamedTuple):
    """How the observer should make and track a call."""

    callee: Any = None  # A replacement for the original callee.
    convert: Callable[[Any], Any] | None = None  # Applied to each argument.
    depth: Depth | None = None  # How deeply the callee may read what Python callbacks return.
    hides: bool = False  # Nested calls are not observed, and any text made is only displayed.
    carries_text: bool = False  # Strings that the callee reads flow only into its result.
    makes_class: bool = False


to_plain = partial(converted, convert=plain, kinds=PLAIN_KINDS)
to_example = partial(converted, convert=_text.example_of, kinds={*PLAIN_KINDS, FakeTensor})


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Suspends the capture, so that ops create real tensors, which can outlive it."""
    with (
        torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.AutogradFunctionality, False),
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        no_python_dispatcher(),
    ):
        yield


def _forwarding(name: str, args: list[Any]) -> Callable[[Any], Any] | None:
    """Returns a converter that wraps the callback passed to C code, so that it is observed."""
    if name not in known.CALLS_FIRST | known.CALLS_LAST or len(args) < 2:
        return None
    function = args[0] if name in known.CALLS_FIRST else args[-1]
    if not callable(function) or not is_written_in_c(type(function)):
        return None
    return lambda each: partial(_code.forward, each) if each is function else each


def _decided(value: Any) -> Any:
    """Guards on a symbolic bool passed as a flag, as in `is_causal=n > 1`, since PyTorch's C code
    needs a plain bool."""
    return plain(value) if type(value) is Bool and value.node.has_hint() else value


class Calls:
    def __init__(self, reads: Reads, inputs: Inputs) -> None:
        self._reads = reads
        self._inputs = inputs
        self._streams = [sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__]

    def judge(self, callee: Any, args: list[Any], frame: types.FrameType) -> Verdict:
        """`args` has the keyword arguments' values last."""
        bound = known.receiver_of(callee)
        function: Any = callee.__func__ if type(callee) is types.MethodType else callee
        args = bound + args
        if known.only_prints(function, args, self._streams):
            return Verdict(convert=to_example, hides=True, carries_text=True)
        is_cache = type(function) is known.CACHE
        if is_cache and function not in self._reads:
            return Verdict()
        if is_cache and (known.is_bypassed_cache(function) or self._would_miss(args)):
            return Verdict(partial(_code.forward, function.__wrapped__, *bound))
        if is_cache or known.returns_global_object(function):
            self._reads.whole(args)
            return Verdict(partial(self.call_eagerly, function, *bound), hides=True)
        if type(callee) is partial and callee.func is not _code.forward:
            self._reads.whole(callee.keywords, Depth.ITEMS)
            return Verdict(partial(_code.forward, callee.func, *callee.args, **callee.keywords))
        if function is _encoder.ORIGINAL and frame.f_globals is not vars(_encoder):
            return Verdict(partial(_code.forward, _encoder.forward, *bound))
        if function is torch.cond:
            self._reads.whole(args[-1], Depth.ITEMS)
            return Verdict(_branching.stand_in)
        if self._is_followed(function):
            return Verdict()
        package, name = known.identify(function, args)
        if known.gives_setting(package, name, args):
            self._reads.settings.add(function)
            return Verdict(self._reads.stand_in_for(function))
        if package == "torch" and (setter := self._reads.stand_in_for(function)):
            return Verdict(setter)
        is_python = type(function) is types.FunctionType
        if known.has_effect(package, name, args) and (package == "torch" or not is_python):
            self._reads.refuse_effect(f"calls {package}.{name}")
        elif known.is_setter(package, name, args) and (get := known.getter_for(name)):
            self._reads.note((get,), f"{get.__name__}()", partial(setting, get, function), True)
        if function is np.random.RandomState and args and isinstance(args[0], int):
            return Verdict(convert=to_plain, hides=True)  # It reads entropy, but discards it.
        if is_python:  # Unobserved Python code, whose closure may hold the user's functions.
            cells = function.__closure__ if function in self._reads else None
            self._reads.adopt(tuple(gc.get_referents(*cells or ())), name)
        verdict = self._of_core(function, name, args) if package in known.CORE else None
        verdict = verdict or self._of_any(function, package, name, args)
        if package in known.CORE and (convert := _forwarding(name, args)):
            verdict = verdict._replace(convert=convert)
        if any(type(x) in _MAY_HOLD_SIZES or torch.is_tensor(x) for x in args):
            # PyTorch's own code must still see that a fake tensor is fake.
            replacement = (
                self._inputs.stand_in_for(function, args) if _code.is_captured(frame) else None
            )
            return verdict._replace(callee=replacement or _STAND_INS.get(id(function)))
        return verdict

    def _would_miss(self, args: list[Any]) -> bool:
        """Whether a cache's key includes an object that no later call could pass again."""
        if self._reads.find(to_plain(args)) or any(id(x) in self._reads.created for x in args):
            return True
        kinds: list[Any] = [type(x) for x in args if x not in self._reads]
        return any(k.__hash__ is object.__hash__ and not is_written_in_c(k) for k in kinds)

    def call_eagerly(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the function outside the capture, so that a cache stores what an eager call would.
        A pre-existing cache is guarded by repeating the lookup on each call."""
        lookup = partial(function, *to_plain(args), **to_plain(kwargs))
        with eagerly():
            result = lookup()
            if type(function) is known.CACHE and function in self._reads:
                key = id(function), id(result), repr(lookup.args), repr(lookup.keywords)
                self._reads.note(key, f"the cache of {function.__name__}", partial(Place, lookup))
            elif type(function) is not known.CACHE:
                self._reads.adopt(result, type(result).__name__)
        return result

    def item(self, container: Any, key: Any, writes: bool = False) -> Any:
        """Records a subscript and returns the key to use. A pre-existing container must not be
        given a symbolic key."""
        if container in self._reads and not issubclass(type(container), torch.Tensor):
            if isinstance(container, dict | set):
                self._note_key(container, key)
            if is_written_in_c(type(container)) or isinstance(container, dict):
                key = to_plain(key)
        self._reads.item(container, key, writes)
        return key

    def _note_key(self, table: Any, key: Any) -> None:
        self._inputs.refuse_as_key(key)
        # The key may be the capture's copy of an argument, so its identity could matter.
        if key not in self._reads and not is_written_in_c(type(key)):
            self._reads.compared |= set(map(id, base_of(table).__iter__(table)))

    def member(self, container: Any, value: Any) -> None:
        if container in self._reads and isinstance(container, dict | set):
            self._note_key(container, value)
            value = to_plain(value)
        self._reads.member(container, value)

    def _is_followed(self, function: Any) -> bool:
        """Whether the callee is Python code that the observer steps into."""
        if type(function) is not types.FunctionType:
            kind, function = function, self._reads.inherited(type(function), "__call__")
            if isinstance(kind, type) and type(function) is not types.FunctionType:
                self._reads.inherited(kind, "__init__")
                base = next(each for each in kind.__mro__ if is_written_in_c(each))
                has_own = isinstance(self._reads.inherited(kind, "__new__"), staticmethod)
                return has_own or base is object or issubclass(base, BaseException)
        if type(function) is partial:
            return True
        if type(function) is not types.FunctionType:
            return False
        return _code.role_of(function.__globals__, function.__code__) is not Role.MACHINERY

    def _of_core(self, function: Any, name: str, args: list[Any]) -> Verdict | None:
        """Handles Python's built-in functions that read only part of their arguments."""
        reads, (first, second, *_) = self._reads, [*args, None, None]
        if name == "vars" and args:
            name, second = "getattr", "__dict__"
        if name in known.READS_ATTRIBUTE | known.WRITES_ATTRIBUTE and isinstance(second, str):
            reads.whole(second)
            self._inputs.note_attribute(first, second, writes=name in known.WRITES_ATTRIBUTE)
            reads.attribute(first, second, name in known.WRITES_ATTRIBUTE)
        elif name in known.READS_ITEM | known.WRITES_ITEM and len(args) > 1:
            key = self.item(first, second, name in known.WRITES_ITEM)
            return Verdict(convert=lambda each: key if each is second else each)
        elif name == "__contains__":
            self.member(first, second)
        elif name in known.READS_LENGTH:
            reads.length(first)
        elif name in known.KEEPS_ARGUMENTS:
            reads.whole(first, Depth.ITEMS, writes=True)
        elif name in known.READS_ITEMS:
            for each in args:
                reads.whole(each, Depth.ITEMS)
            return Verdict(depth=Depth.ITEMS, makes_class=function is type.__new__)
        elif name not in known.READS_NOTHING:
            return None
        return Verdict(makes_class=name == "__build_class__" or (name == "type" and len(args) > 2))

    def _of_any(self, function: Any, package: str, name: str, args: list[Any]) -> Verdict:
        reads = self._reads
        if package == "torch" and name.startswith(("_check", "_assert")):
            return Verdict()  # The arguments after the condition are only a message.
        makes_text = package == "builtins" and name in known.MAKES_TEXT
        depth = Depth.ATTRIBUTES if name in known.READS_ATTRIBUTES else Depth.NESTED
        is_method = hasattr(function, "__objclass__") or bool(known.receiver_of(function))
        reads.whole(function, Depth.ITEMS)
        is_getter = type(function) is operator.attrgetter and args
        for path in function.__reduce__()[1] if is_getter else ():
            owner = args[0]
            for part in path.split("."):  # Reading a module or class whole records no attributes.
                reads.attribute(owner, part)
                owner = inspect.getattr_static(owner, part, None)
        for position, each in enumerate([*args, *[sys.stdout] * (function is print)]):
            is_input = package in known.READ_CONTAINERS and isinstance(each, CONTAINERS)
            may_write = (position == 0 and is_method) or name == "shuffle" or not is_input
            is_shallow = position == 0 and name in known.CHANGES_ITEMS
            reads.whole(each, Depth.ITEMS if is_shallow else depth, may_write)
        keeps_numbers = package in (*known.CORE, "dimguard") or function is np.prod
        if package == "torch":
            takes_flags = inspect.isbuiltin(function) and name not in known.TAKES_CONDITIONS
            return Verdict(convert=_decided if takes_flags else None)
        return Verdict(None, None if keeps_numbers else to_plain, depth, carries_text=makes_text)
