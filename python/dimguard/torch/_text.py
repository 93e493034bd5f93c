"""The text of symbolic numbers and of tensors, as the code that is captured gets it.

The observer follows each such string, and those that are made of it. While it is only shown, it
costs nothing. Any other use fixes the size, or is refused for data, which a capture does not have.
"""

import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

import sympy
import torch

from dimguard._errors import DataDependentError
from dimguard.torch import _code
from dimguard.torch._private import examples_of

REMEDY = "return the value and format it outside, or give the text straight to print or a logger"


class Spelled(NamedTuple):
    condition: Any  # Under which the text is right. None for that of data.
    where: str


class _Data(float):
    """It passes for any number in a format."""

    def __repr__(self) -> str:
        return "<{}>".format("data")  # A string of its own, to be followed.

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __int__(self) -> int:
        return 0


# For each frame that is being observed, the text that its present instruction has made or read.
pending: dict[FrameType, set[Spelled]] = {}


def example_of(value: Any) -> Any:
    """What to make text of, in place of a tensor or a symbolic number."""
    is_data = isinstance(value, torch.Tensor) or not value.node.has_hint()
    example = _Data(math.nan) if is_data else value.node.pytype(value.node.hint)
    frame: Any = sys._getframe()
    while frame and frame not in pending:
        frame = frame.f_back
    if frame:
        symbols = () if is_data else value.node.expr.free_symbols
        fixed = [sympy.Eq(each, examples_of(value.node.shape_env).get(each)) for each in symbols]
        pending[frame] |= {Spelled(each, _code.where()) for each in ([None] if is_data else fixed)}
    return example


class Text:
    """For one capture."""

    def __init__(self) -> None:
        self.strings: dict[int, tuple[str, set[Spelled]]] = {}  # By their ids.
        self.used: set[Spelled] = set()

    def reader(self, into: set[Spelled]) -> Callable[[str], None]:
        return lambda text: into.update(self.strings.get(id(text), (text, ()))[1])

    def settle(self, spelled: set[Spelled], result: object) -> None:
        """Of an instruction that has made or read that text."""
        if isinstance(result, str) and spelled:
            self.strings.setdefault(id(result), (result, set()))[1].update(spelled)
        else:
            self.used |= spelled

    def assumptions(self) -> list[Spelled]:
        used = sorted(self.used, key=str)
        for each in used:
            if each.condition is None:
                message = (
                    "the function makes text of a tensor's data, which a capture does not have"
                )
                raise DataDependentError(f"{message}; {REMEDY}", where=each.where)
        return used
