"""Whose a piece of Python code is, and what its bytecode says that it does."""

import contextlib
import dis
import functools
import itertools
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import NamedTuple

import numpy as np
import sympy
import torch

_TOOLS = (
    *(f"{Path(module.__file__).parent}/" for module in (torch, sympy)),
    f"{Path(__file__).parents[1]}/",
    contextlib.__file__,
)
_STANDARD = (f"{sysconfig.get_path('stdlib')}/", "<frozen ")
_IMMUTABLE_TYPE = 1 << 8
_REFLECTORS = ("vars", "__dict__", "asdict", "astuple")


class Author(Enum):
    LIBRARY = auto()  # Python's, NumPy's, PyTorch's or ours. It keeps no state of the user's.
    PACKAGE = auto()  # Any other that is installed, such as transformers.
    USER = auto()


@functools.cache
def author_of_file(name: str) -> Author:
    if name.startswith((*_TOOLS, f"{Path(np.__file__).parent}/")):
        return Author.LIBRARY
    if "/site-packages/" in name or "/dist-packages/" in name:
        return Author.PACKAGE
    return Author.LIBRARY if name.startswith(_STANDARD) else Author.USER


def author_of_module(module: ModuleType) -> Author:
    if module.__name__ in sys.builtin_module_names:
        return Author.LIBRARY
    return author_of_file(vars(module).get("__file__") or "")


def author_of_class(kind: type) -> Author:
    if kind.__flags__ & _IMMUTABLE_TYPE:
        return Author.LIBRARY
    # A class that `exec` made may claim to be built in.
    module = None if kind.__module__ == "builtins" else sys.modules.get(kind.__module__)
    return author_of_module(module) if module else Author.USER


def is_captured(frame: FrameType) -> bool:
    """Whether it runs the code that is being captured, and not the means of capturing it."""
    return not frame.f_code.co_filename.startswith(_TOOLS)


def innermost_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and not is_captured(frame):
        frame = frame.f_back
    return frame


def where() -> str:
    """The innermost line that is not PyTorch's or ours."""
    frame = innermost_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def origin_of(error: BaseException) -> str:
    """As `where`, for the place that raised."""
    places = [each for each in traceback.walk_tb(error.__traceback__) if is_captured(each[0])]
    return f"{places[-1][0].f_code.co_filename}:{places[-1][1]}" if places else where()


def raising_frame(error: BaseException) -> FrameType | None:
    """The frame whose `raise` statement made the error, if one did."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS":
        return last.tb_frame
    return None


class Habit(Enum):
    """Ways of looking at a value that no method of the value sees."""

    IDENTITY = auto()  # `a is b`, or `id(a)`
    BOOL_IDENTITY = auto()  # `a is True`
    CLASS_PATTERN = auto()  # `case int():`
    REFLECTION = auto()  # `vars(a)`, or another way to its attributes that names none


class Reading(NamedTuple):
    """Of a function, with those that are defined inside it."""

    attributes: frozenset[str]
    globals: frozenset[str]
    imports: frozenset[str] = frozenset()
    habits: frozenset[Habit] = frozenset()


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _habits_in(instructions: list[dis.Instruction]) -> Iterator[Habit]:
    for before, each in itertools.pairwise(instructions):
        if each.opname == "MATCH_CLASS":
            yield Habit.CLASS_PATTERN
        elif each.opcode in dis.hasname and each.argval in _REFLECTORS:
            yield Habit.REFLECTION
        elif each.opname == "IS_OP" and before.opname == "LOAD_CONST":
            if isinstance(before.argval, bool):
                yield Habit.BOOL_IDENTITY
        elif each.opname == "IS_OP" or (each.opname, each.argval) == ("LOAD_GLOBAL", "id"):
            yield Habit.IDENTITY


@functools.lru_cache(maxsize=2**13)
def read(code: CodeType, author: Author) -> Reading:
    """A package has too much code to take apart, so each of its names counts as both kinds."""
    parts = list(_with_inner(code))
    # `getattr` and `setattr` take their names from these.
    strings = {each for part in parts for each in part.co_consts if isinstance(each, str)}
    if author is not Author.USER:
        names = frozenset(name for part in parts for name in part.co_names)
        return Reading(names | strings, names)
    instructions = [each for part in parts for each in dis.get_instructions(part)]
    named = [each for each in instructions if each.opcode in dis.hasname]
    return Reading(
        frozenset(strings | {each.argval for each in named if "GLOBAL" not in each.opname}),
        frozenset(each.argval for each in named if "GLOBAL" in each.opname),
        frozenset(each.argval for each in named if each.opname == "IMPORT_NAME"),
        frozenset(_habits_in(instructions)),
    )
