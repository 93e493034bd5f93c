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
from dimguard.torch import _callees as callees
from dimguard.torch._code import Role
from dimguard.torch._inputs import FakeInputs
from dimguard.torch._numbers import PLAIN_KINDS, STAND_INS, Bool, map_nested, specialise
from dimguard.torch._places import CONTAINERS, Place, base_of, setting
from dimguard.torch._private import FakeTensor, _disable_current_modes, no_python_dispatcher
from dimguard.torch._reads import Depth, Reads, is_written_in_c

_STAND_INS = {id(function): stand_in for function, stand_in in STAND_INS.items()}
_MAY_HOLD_SIZES = (*PLAIN_KINDS, list, tuple, torch.Size)


class CallPlan(NamedTuple):
    """How the observer should make and track a call."""

    callee: Any = None  # A replacement for the original callee.
    convert: Callable[[Any], Any] | None = None  # Applied to each argument.
    depth: Depth | None = None  # How deeply the callee may read what Python callbacks return.
    is_hidden: bool = False  # Nested calls are not observed, and any text made is only displayed.
    carries_text: bool = False  # Strings that the callee reads flow only into its result.
    makes_class: bool = False


specialise_all = partial(map_nested, convert=specialise, kinds=PLAIN_KINDS)
to_example = partial(map_nested, convert=_text.example_of, kinds={*PLAIN_KINDS, FakeTensor})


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


def _callback_wrapper(name: str, args: list[Any]) -> Callable[[Any], Any] | None:
    """Returns a converter that wraps the callback passed to C code, so that it is observed."""
    if name not in callees.CALLS_FIRST | callees.CALLS_LAST or len(args) < 2:
        return None
    function = args[0] if name in callees.CALLS_FIRST else args[-1]
    if not callable(function) or not is_written_in_c(type(function)):
        return None
    return lambda each: partial(_code.call_observed, each) if each is function else each


def _specialise_flag(value: Any) -> Any:
    """Guards on a symbolic bool passed as a flag, as in `is_causal=n > 1`, since PyTorch's C code
    needs a plain bool."""
    return specialise(value) if type(value) is Bool and value.node.has_hint() else value


class Calls:
    """Plans each call that observed code makes, and records what it may read and write."""

    def __init__(self, reads: Reads, inputs: FakeInputs) -> None:
        self._reads = reads
        self._inputs = inputs
        self._streams = [sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__]

    def plan_call(self, callee: Any, args: list[Any], frame: types.FrameType) -> CallPlan:
        """Records what the call may read and write, and returns how to make it. `args` has the
        keyword arguments' values last."""
        bound = callees.receiver_of(callee)
        function: Any = callee.__func__ if type(callee) is types.MethodType else callee
        args = bound + args
        if callees.only_prints(function, args, self._streams):
            return CallPlan(convert=to_example, is_hidden=True, carries_text=True)
        is_cache = type(function) is callees.CACHE_TYPE
        if is_cache and function not in self._reads:
            return CallPlan()
        if is_cache and (callees.is_bypassed_cache(function) or self._would_miss(args)):
            return CallPlan(partial(_code.call_observed, function.__wrapped__, *bound))
        if is_cache or callees.returns_global_object(function):
            self._reads.note_contents(args)
            return CallPlan(partial(self.call_eagerly, function, *bound), is_hidden=True)
        if type(callee) is partial and callee.func is not _code.call_observed:
            self._reads.note_contents(callee.keywords, Depth.ITEMS)
            return CallPlan(
                partial(_code.call_observed, callee.func, *callee.args, **callee.keywords)
            )
        if function is _encoder.ORIGINAL and frame.f_globals is not vars(_encoder):
            return CallPlan(partial(_code.call_observed, _encoder.forward, *bound))
        if function is torch.cond:
            self._reads.note_contents(args[-1], Depth.ITEMS)
            return CallPlan(_branching.stand_in)
        if self._steps_into(function):
            return CallPlan()
        package, name = callees.identify(function, args)
        if callees.is_setting_getter(package, name, args):
            self._reads.settings.add(function)
            return CallPlan(self._reads.stand_in_for(function))
        if package == "torch" and (setter := self._reads.stand_in_for(function)):
            return CallPlan(setter)
        is_python = type(function) is types.FunctionType
        if callees.has_effect(package, name, args) and (package == "torch" or not is_python):
            self._reads.refuse_effect(f"calls {package}.{name}")
        elif callees.is_setter(package, name, args) and (get := callees.getter_for(name)):
            self._reads.note((get,), f"{get.__name__}()", partial(setting, get, function), True)
        if function is np.random.RandomState and args and isinstance(args[0], int):
            # It reads entropy, but discards it.
            return CallPlan(convert=specialise_all, is_hidden=True)
        if is_python:  # Unobserved Python code, whose closure may hold the user's functions.
            cells = function.__closure__ if function in self._reads else None
            self._reads.add_preexisting(tuple(gc.get_referents(*cells or ())), name)
        plan = self._plan_core_call(function, name, args) if package in callees.CORE else None
        plan = plan or self._plan_generic_call(function, package, name, args)
        if package in callees.CORE and (convert := _callback_wrapper(name, args)):
            plan = plan._replace(convert=convert)
        if any(type(x) in _MAY_HOLD_SIZES or torch.is_tensor(x) for x in args):
            # PyTorch's own code must still see that a fake tensor is fake.
            replacement = (
                self._inputs.stand_in_for(function, args) if _code.is_captured(frame) else None
            )
            return plan._replace(callee=replacement or _STAND_INS.get(id(function)))
        return plan

    def _would_miss(self, args: list[Any]) -> bool:
        """Whether a cache's key includes an object that no later call could pass again."""
        if self._reads.find(specialise_all(args)) or any(
            id(x) in self._reads.created for x in args
        ):
            return True
        kinds: list[Any] = [type(x) for x in args if x not in self._reads]
        return any(k.__hash__ is object.__hash__ and not is_written_in_c(k) for k in kinds)

    def call_eagerly(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the function outside the capture, so that a cache stores what an eager call would.
        A pre-existing cache is guarded by repeating the lookup on each call."""
        lookup = partial(function, *specialise_all(args), **specialise_all(kwargs))
        with eagerly():
            result = lookup()
            if type(function) is callees.CACHE_TYPE and function in self._reads:
                key = id(function), id(result), repr(lookup.args), repr(lookup.keywords)
                self._reads.note(key, f"the cache of {function.__name__}", partial(Place, lookup))
            elif type(function) is not callees.CACHE_TYPE:
                self._reads.add_preexisting(result, type(result).__name__)
        return result

    def item(self, container: Any, key: Any, writes: bool = False) -> Any:
        """Records a subscript and returns the key to use. A pre-existing container must not be
        given a symbolic key."""
        if container in self._reads and not issubclass(type(container), torch.Tensor):
            if isinstance(container, dict | set):
                self._note_key(container, key)
            if is_written_in_c(type(container)) or isinstance(container, dict):
                key = specialise_all(key)
        self._reads.item(container, key, writes)
        return key

    def _note_key(self, table: Any, key: Any) -> None:
        self._inputs.refuse_as_key(key)
        # The key may be the capture's copy of an argument, so its identity could matter.
        if key not in self._reads and not is_written_in_c(type(key)):
            self._reads.compared |= set(map(id, base_of(table).__iter__(table)))

    def member(self, container: Any, value: Any) -> None:
        """Records `value in container`."""
        if container in self._reads and isinstance(container, dict | set):
            self._note_key(container, value)
            value = specialise_all(value)
        self._reads.member(container, value)

    def _steps_into(self, function: Any) -> bool:
        """Whether the callee is Python code that the observer steps into."""
        if type(function) is not types.FunctionType:
            kind, function = function, self._reads.look_up_in_mro(type(function), "__call__")
            if isinstance(kind, type) and type(function) is not types.FunctionType:
                self._reads.look_up_in_mro(kind, "__init__")
                base = next(each for each in kind.__mro__ if is_written_in_c(each))
                has_python_new = isinstance(
                    self._reads.look_up_in_mro(kind, "__new__"), staticmethod
                )
                return has_python_new or base is object or issubclass(base, BaseException)
        if type(function) is partial:
            return True
        if type(function) is not types.FunctionType:
            return False
        return _code.role_of(function.__globals__, function.__code__) is not Role.TRUSTED

    def _plan_core_call(self, function: Any, name: str, args: list[Any]) -> CallPlan | None:
        """Handles Python's built-in functions that read only part of their arguments."""
        reads, (first, second, *_) = self._reads, [*args, None, None]
        if name == "vars" and args:
            name, second = "getattr", "__dict__"
        if name in callees.READS_ATTRIBUTE | callees.WRITES_ATTRIBUTE and isinstance(second, str):
            reads.note_contents(second)
            self._inputs.note_attribute(first, second, writes=name in callees.WRITES_ATTRIBUTE)
            reads.attribute(first, second, name in callees.WRITES_ATTRIBUTE)
        elif name in callees.READS_ITEM | callees.WRITES_ITEM and len(args) > 1:
            key = self.item(first, second, name in callees.WRITES_ITEM)
            return CallPlan(convert=lambda each: key if each is second else each)
        elif name == "__contains__":
            self.member(first, second)
        elif name in callees.READS_LENGTH:
            reads.length(first)
        elif name in callees.KEEPS_ARGUMENTS:
            reads.note_contents(first, Depth.ITEMS, writes=True)
        elif name in callees.READS_ITEMS:
            for each in args:
                reads.note_contents(each, Depth.ITEMS)
            return CallPlan(depth=Depth.ITEMS, makes_class=function is type.__new__)
        elif name not in callees.READS_NOTHING:
            return None
        return CallPlan(makes_class=name == "__build_class__" or (name == "type" and len(args) > 2))

    def _plan_generic_call(
        self, function: Any, package: str, name: str, args: list[Any]
    ) -> CallPlan:
        """Assumes that the callee reads all of its arguments, and may mutate them."""
        reads = self._reads
        if package == "torch" and name.startswith(("_check", "_assert")):
            return CallPlan()  # The arguments after the condition are only a message.
        makes_text = package == "builtins" and name in callees.MAKES_TEXT
        depth = Depth.ATTRIBUTES if name in callees.READS_ALL_ATTRIBUTES else Depth.NESTED
        is_method = hasattr(function, "__objclass__") or bool(callees.receiver_of(function))
        reads.note_contents(function, Depth.ITEMS)
        is_getter = type(function) is operator.attrgetter and args
        for path in function.__reduce__()[1] if is_getter else ():
            owner = args[0]
            for part in path.split("."):  # `note_contents` skips a module's or class's attributes.
                reads.attribute(owner, part)
                owner = inspect.getattr_static(owner, part, None)
        for position, each in enumerate([*args, *[sys.stdout] * (function is print)]):
            is_read_only = package in callees.READ_CONTAINERS and isinstance(each, CONTAINERS)
            may_write = (position == 0 and is_method) or name == "shuffle" or not is_read_only
            is_shallow = position == 0 and name in callees.CHANGES_ITEMS
            reads.note_contents(each, Depth.ITEMS if is_shallow else depth, may_write)
        keeps_numbers = package in (*callees.CORE, "dimguard") or function is np.prod
        if package == "torch":
            takes_flags = inspect.isbuiltin(function) and name not in callees.TAKES_CONDITIONS
            return CallPlan(convert=_specialise_flag if takes_flags else None)
        return CallPlan(
            None, None if keeps_numbers else specialise_all, depth, carries_text=makes_text
        )
