"""Watches the function run, one instruction at a time, to learn what it reads and writes.

The observer is a trace function that inspects each instruction's operands before Python executes
it. It may replace them, which is how `type(n)` returns `int` for a symbolic size.
"""

import contextlib
import ctypes
import dataclasses
import functools
import sys
import types
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from dimguard._errors import UnsupportedError
from dimguard._library import native
from dimguard.torch import _code, _text
from dimguard.torch._bytecode import Instruction, instructions_of
from dimguard.torch._callees import CACHE_TYPE
from dimguard.torch._calls import Calls, eagerly, specialise_all, to_example
from dimguard.torch._code import Role
from dimguard.torch._inputs import FakeInputs
from dimguard.torch._numbers import PLAIN_KINDS
from dimguard.torch._places import Place
from dimguard.torch._private import FakeTensor
from dimguard.torch._reads import Depth, Reads

# Name prefixes of the instructions that only move values or test their classes.
_MOVES = (
    *("LOAD_", "STORE_", "DELETE_", "POP_", "PUSH_", "JUMP", "RETURN_", "YIELD_", "END_", "BUILD_"),
    *("COPY", "SWAP", "NOP", "NOT_TAKEN", "RESUME", "EXTENDED_ARG", "PRECALL", "KW_NAMES", "SEND"),
    *("LIST_APPEND", "MAKE_", "SET_FUNCTION", "RAISE_", "RERAISE", "CHECK_", "BEFORE_", "WITH_"),
    *("CLEANUP_", "SETUP_", "MATCH_MAPPING", "MATCH_SEQUENCE"),
)
_ITERATIONS = ("GET_", "UNPACK_", "DICT_", "LIST_", "SET_UPDATE", "CALL_INTRINSIC")
_MAKE_TEXT = ("FORMAT_", "CONVERT_VALUE", "BUILD_STRING")
# Packages that recompute what they store in a pre-existing object whenever they need it.
_RECOMPUTING_PACKAGES = ("torch.nn.utils.", "torch.distributions.")


class _Stop(BaseException):
    """Aborts a run that can no longer be observed, bypassing the function's `except Exception`."""


@dataclasses.dataclass(eq=False)
class _FrameState:
    """An observed frame and its current instruction."""

    frame: FrameType
    instructions: dict[int, Instruction]
    instr: Any = None
    depth: Depth | None = None  # How deeply the instruction may read what Python callbacks return.
    is_hidden: bool = False  # The instruction prints or imports, so its callees are not observed.
    creates: bool = False  # The instruction's result is a new function or class.
    # Places that the instruction may change.
    maybe_written: list[Place] = dataclasses.field(default_factory=list)

    def detect_writes(self) -> None:
        """Marks the places that the last instruction changed. A change at any other time comes from
        another thread, and must not be undone."""
        while self.maybe_written:
            place = self.maybe_written.pop()
            place.is_written = place.is_written or place.has_changed()

    def operands(self, count: int) -> list[Any]:
        """Returns the top `count` slots of the value stack, without the empty ones."""
        return native.frame_slots(self.frame, max(self.instr.top - count, 0), self.instr.top)

    def replace(self, count: int, operands: list[Any]) -> None:
        native.set_frame_slots(self.frame, self.instr.top - count, operands)

    def variable(self, slot: int) -> list[Any]:
        return native.frame_slots(self.frame, slot, slot + 1)


def _holder_of(name: str, value: Any) -> object:
    """Returns an object to put on the stack in an owner's place, whose attribute `name` is
    `value`."""
    return type("Answer", (), {name: staticmethod(value)})()


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Suspends tracing inside an op. Uninstalling the trace function would cost more than it
    saves."""
    thread = ctypes.c_void_p(_this_thread())
    ctypes.pythonapi.PyThreadState_EnterTracing(thread)
    try:
        yield
    finally:
        ctypes.pythonapi.PyThreadState_LeaveTracing(thread)


_this_thread = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))


class Observer:
    def __init__(self, reads: Reads, inputs: FakeInputs, text: _text.Text) -> None:
        self._reads = reads
        self._inputs = inputs
        self._text = text
        self._calls = Calls(reads, inputs)
        self._running: dict[FrameType, _FrameState] = {}
        self._failure: BaseException | None = None

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        before, enter = sys.gettrace(), self._enter
        sys._getframe().f_trace_opcodes = True  # Python 3.12 needs this set before `settrace`.
        sys.settrace(enter)
        try:
            result = _code.call_observed(function, *args, **kwargs)
            if sys.gettrace() is not enter:
                raise UnsupportedError("a debugger cannot stop inside a capture")
        finally:
            sys.settrace(before)
            _text.pending.clear()
            for each in self._running.values():
                each.detect_writes()
            if self._failure:
                raise self._failure
        return result

    def _is_observed(self, frame: FrameType) -> bool:
        """The user's code is observed even when unobserved code calls back into it."""
        role = _code.role_of(frame.f_globals, frame.f_code)
        is_user_code = role is Role.USER or frame.f_code is _code.call_observed.__code__
        caller = frame.f_back
        while is_user_code and caller and caller not in self._running:
            if _code.module_of(caller.f_globals).startswith("importlib"):
                return False
            caller = caller.f_back
        if caller not in self._running:
            return is_user_code
        return (is_user_code or role is Role.LIBRARY) and not self._running[caller].is_hidden

    def _enter(self, frame: FrameType, *_: Any) -> Any:
        if _code.is_never_observed(frame) or not self._is_observed(frame):
            frame.f_trace = None  # A resumed generator may still have a trace function.
            return None
        frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes = self._trace, False, True
        self._running[frame] = _FrameState(frame, instructions_of(frame.f_code))
        _text.pending[frame] = set()
        return self._trace(frame, "call", None)

    def _trace(self, frame: FrameType, event: str, value: Any) -> Any:
        running, formatted = self._running[frame], _text.pending[frame]
        try:
            if running.maybe_written:
                running.detect_writes()
            if event == "opcode":
                self._step(running, formatted)
            elif event == "call":
                self._begin(running)
            elif event == "return":
                self._end(frame, value)
            else:  # An exception. Any text that the instruction has made is its message.
                formatted.clear()
                running.creates = False
        except BaseException as error:
            self._failure = error
            raise _Stop from None
        return self._trace

    def _begin(self, running: _FrameState) -> None:
        code, function = running.frame.f_code, native.frame_function(running.frame)
        if id(function) not in self._reads.created:
            self._reads.add_preexisting(function, code.co_name)
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                if getattr(function, name) is not None:
                    self._reads.attribute(function, name)
            self._reads.note_contents(function.__kwdefaults__, Depth.ITEMS)
        # Special methods are called implicitly, so no instruction has recorded the lookup.
        if code.co_name.startswith("__") and code.co_argcount:
            for owner in running.variable(0):
                owner = owner.cell_contents if type(owner) is types.CellType else owner
                self._reads.attribute(owner, code.co_name)

    def _end(self, frame: FrameType, result: Any) -> None:
        del self._running[frame], _text.pending[frame]
        if frame.f_back in self._running and (depth := self._running[frame.f_back].depth):
            self._reads.on_text = self._text.reader(_text.pending[frame.f_back])
            self._reads.maybe_written = self._running[frame.f_back].maybe_written
            self._reads.note_contents(result, depth)

    def _step(self, running: _FrameState, formatted: set[_text.Formatted]) -> None:
        running.instr = running.instructions[running.frame.f_lasti]
        if formatted or running.creates:
            result = running.operands(1)[-1:] or [None]
            self._text.propagate(set() if running.is_hidden else formatted, *result)
            formatted.clear()
            if running.creates:
                self._reads.created[id(result[0])] = result[0]
        running.depth, running.is_hidden, running.creates = None, False, False
        if handler := _handler_of(running.instr.name, running.instr.symbol == "[]"):
            self._reads.on_text = self._text.reader(formatted)
            self._reads.maybe_written = running.maybe_written
            self._reads.is_deriving = _is_deriving(running.frame)
            if not handler(self, running):
                self._text.used |= formatted
                formatted.clear()

    # A handler returns True if the strings that the instruction reads flow only into its result.

    def _global(self, running: _FrameState) -> None:
        name, frame = running.instr.argument, running.frame
        self._reads.add_preexisting(frame.f_globals, f"{_code.module_of(frame.f_globals)}.__dict__")
        self._reads.entry(frame.f_globals, name, name, _writes(running.instr))
        if name not in frame.f_globals:
            self._reads.entry(frame.f_builtins, name, name)

    def _cell(self, running: _FrameState) -> None:
        if running.instr.argument in running.frame.f_code.co_freevars:
            [cell] = running.variable(running.instr.slot)
            self._reads.cell(cell, running.instr.argument, _writes(running.instr))

    def _make_function(self, running: _FrameState) -> None:
        code, running.creates = running.frame.f_code, True
        values = native.frame_slots(running.frame, 0, len({*code.co_varnames, *code.co_cellvars}))
        self._reads.created |= {id(each): each for each in values if type(each) is types.CellType}

    def _attribute(self, running: _FrameState) -> None:
        [owner], name, writes = running.operands(1), running.instr.argument, _writes(running.instr)
        self._inputs.note_attribute(owner, name, writes=writes)
        descriptor = self._reads.attribute(owner, name, writes)
        if name == "__class__" and type(owner) is FakeTensor and _code.is_captured(running.frame):
            running.replace(1, [_holder_of(name, self._inputs.class_of(owner))])
        elif (
            type(descriptor) is property
            and not writes
            and type(descriptor.fget) is not types.FunctionType
        ):
            if type(descriptor.fget) is CACHE_TYPE and owner in self._reads:
                running.replace(
                    1, [_holder_of(name, self._calls.call_eagerly(descriptor.fget, owner))]
                )
            else:
                self._reads.note_contents(owner, Depth.ATTRIBUTES)

    def _super_attribute(self, running: _FrameState) -> None:
        [owner] = running.operands(1)
        kind = owner if isinstance(owner, type) else type(owner)
        self._reads.look_up_in_mro(kind, running.instr.argument, all_bases=True)

    def _item(self, running: _FrameState) -> None:
        container, key = running.operands(2)
        if running.instr.name == "DELETE_SUBSCR":  # Undoing it must restore the items' order too.
            self._reads.note_contents(container, Depth.ITEMS, writes=True)
        running.replace(1, [self._calls.item(container, key, _writes(running.instr))])
        if running.instr.name == "STORE_SUBSCR" and not isinstance(container, list | dict):
            self._reads.note_contents(running.operands(3)[0])

    def _slice(self, running: _FrameState) -> None:
        self._reads.note_contents(running.operands(3)[0], Depth.ITEMS, _writes(running.instr))
        if running.instr.name == "STORE_SLICE":
            self._reads.note_contents(running.operands(4)[0])

    def _contains(self, running: _FrameState) -> None:
        value, container = running.operands(2)
        self._calls.member(container, value)

    def _truth(self, running: _FrameState) -> None:
        [value] = running.operands(1)
        if type(value) is not str:  # A formatted number is never empty.
            self._reads.length(value)

    def _identity(self, running: _FrameState) -> None:
        a, b = operands = running.operands(2)
        self._inputs.note_identity(operands)
        if type(a) is type(b) and (a in self._reads) != (b in self._reads):
            self._reads.compared.add(id(a if a in self._reads else b))
        if a is not b and all(type(each) in (*PLAIN_KINDS, int, bool) for each in operands):
            running.replace(2, specialise_all(operands))

    def _keys(self, running: _FrameState) -> None:
        count = 2 if running.instr.name == "MAP_ADD" else 2 * running.instr.argument
        self._reads.note_contents(running.operands(count)[::2])

    def _next(self, running: _FrameState) -> None:
        is_generator = types.GeneratorType in map(type, running.operands(2))
        running.depth = None if is_generator else Depth.ITEMS

    def _iterate(self, running: _FrameState) -> None:
        running.depth = Depth.ITEMS
        self._reads.note_contents(running.operands(1)[0], Depth.ITEMS)

    def _match_class(self, running: _FrameState) -> None:
        subject, _, names = running.operands(3)
        if names or running.instr.argument:
            self._reads.note_contents(subject, Depth.ATTRIBUTES)

    def _import(self, running: _FrameState) -> None:
        """Imports outside the capture, so that the new module does not create fake tensors."""
        (level, names), name, running.is_hidden = running.operands(2), running.instr.argument, True
        with eagerly(), contextlib.suppress(Exception):  # The instruction raises it again.
            __import__(name, running.frame.f_globals, None, names, level)
        self._reads.entry(sys.modules, name, f"the module {name}")

    def _call(self, running: _FrameState) -> bool:
        instr = running.instr
        count = 1 - instr.effect
        callee, *operands = running.operands(count)
        is_spread = instr.name == "CALL_FUNCTION_EX"
        if is_spread and type(operands[0]) is not tuple:  # The arguments are not known yet.
            self._reads.note_contents(operands[0], Depth.ITEMS)
            running.depth = Depth.ITEMS if type(operands[0]) is not types.GeneratorType else None
            running.replace(count, [partial(_code.call_observed, callee)])
            return False
        keywords = operands[1] if is_spread and len(operands) > 1 else {}
        args = [*operands[0], *keywords.values()] if is_spread else operands
        args = args[:-1] if instr.name == "CALL_KW" else args
        plan = self._calls.plan_call(callee, args, running.frame)
        running.depth, running.is_hidden = plan.depth, plan.is_hidden
        running.creates = plan.makes_class
        args = list(map(plan.convert, args)) if plan.convert else args
        if is_spread:
            named = dict(zip(keywords, args[len(operands[0]) :], strict=True))
            args = [tuple(args[: len(operands[0])]), named][: len(operands)]
        running.replace(count, [plan.callee or callee, *args])
        return plan.carries_text

    def _operator(self, running: _FrameState) -> bool:
        """Handles operators and any unknown instruction, assuming that all operands are read."""
        instr, running.depth = running.instr, Depth.NESTED
        count = 3 if instr.name == "MATCH_KEYS" else max(1, 1 - instr.effect)
        operands = running.operands(count)
        is_binary, is_text = (
            instr.name == "BINARY_OP",
            bool(operands) and isinstance(operands[0], str),
        )
        joins = is_binary and instr.symbol[0] in "+*" and isinstance(operands[0], list | tuple)
        for position, each in enumerate(operands):
            writes = is_binary and position == 0 and instr.symbol.endswith("=")
            self._reads.note_contents(each, Depth.ITEMS if joins else Depth.NESTED, writes)
        if is_binary and is_text and instr.symbol[0] == "%":
            running.replace(1, [to_example(operands[1])])
        elif is_binary and np.ndarray in map(type, operands):  # NumPy would build an object array.
            running.replace(2, specialise_all(operands))
        return instr.name.startswith(_MAKE_TEXT) or (
            is_binary and is_text and instr.symbol[0] in "+%"
        )


def _writes(instruction: Instruction) -> bool:
    return instruction.name.startswith(("STORE_", "DELETE_"))


def _is_deriving(frame: Any) -> bool:
    """Whether the frame's writes are of values that PyTorch recomputes when it needs them."""
    while frame.f_code.co_name == "__setattr__":
        frame = frame.f_back
    return _code.module_of(frame.f_globals).startswith(_RECOMPUTING_PACKAGES)


# Keyed by substrings of instruction names. The first match wins.
_HANDLERS: list[tuple[tuple[str, ...], Any]] = [
    (("_GLOBAL", "LOAD_NAME"), Observer._global),
    (("DEREF",), Observer._cell),
    (("SUPER_ATTR",), Observer._super_attribute),
    (("_ATTR", "LOAD_METHOD", "IMPORT_FROM"), Observer._attribute),
    (("_SUBSCR",), Observer._item),
    (("BINARY_SLICE", "STORE_SLICE"), Observer._slice),
    (("CONTAINS_OP",), Observer._contains),
    (("TO_BOOL", "IF_TRUE", "IF_FALSE", "UNARY_NOT"), Observer._truth),
    (("IS_OP",), Observer._identity),
    (("BUILD_MAP", "MAP_ADD"), Observer._keys),
    (("FOR_ITER",), Observer._next),
    (("MAKE_FUNCTION",), Observer._make_function),
    (("MATCH_CLASS",), Observer._match_class),
    (("IMPORT_NAME",), Observer._import),
    (("BUILD_STRING", "BUILD_SET"), Observer._operator),
]


@functools.cache
def _handler_of(
    name: str, is_subscript: bool
) -> Callable[[Observer, _FrameState], bool | None] | None:
    for parts, handler in _HANDLERS:
        if any(part in name for part in parts):
            return handler
    if name.startswith(_MOVES):
        return None
    if name.startswith(_ITERATIONS):
        return Observer._iterate
    if name.startswith("CALL"):
        return Observer._call
    return Observer._item if name == "BINARY_OP" and is_subscript else Observer._operator
