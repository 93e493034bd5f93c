"""Tracks the strings that captured code formats from symbolic numbers and tensors.

The observer follows each such string, and strings derived from it. Printing or logging one adds no
guard. Any other use specialises the size, or is refused for tensor data, which a capture does not
have.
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


class Formatted(NamedTuple):
    """One use of a size or of tensor data in a string."""

    condition: Any  # The condition under which the text is right. None for tensor data.
    where: str


class _Data(float):
    """A placeholder for tensor data that accepts any numeric format."""

    def __repr__(self) -> str:
        return "<{}>".format("data")  # A new string object, so that it can be tracked by id.

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __int__(self) -> int:
        return 0


# For each frame that is being observed, the text that its present instruction has made or read.
pending: dict[FrameType, set[Formatted]] = {}


def example_of(value: Any) -> Any:
    """Returns the value to format in place of a tensor or symbolic number, and records the use."""
    is_data = isinstance(value, torch.Tensor) or not value.node.has_hint()
    example = _Data(math.nan) if is_data else value.node.pytype(value.node.hint)
    frame: Any = sys._getframe()
    while frame and frame not in pending:
        frame = frame.f_back
    if frame:
        symbols = () if is_data else value.node.expr.free_symbols
        fixed = [sympy.Eq(each, examples_of(value.node.shape_env).get(each)) for each in symbols]
        pending[frame] |= {
            Formatted(each, _code.where()) for each in ([None] if is_data else fixed)
        }
    return example


class Text:
    """The tracked strings of one capture."""

    def __init__(self) -> None:
        self.strings: dict[int, tuple[str, set[Formatted]]] = {}  # By their ids.
        self.used: set[Formatted] = set()

    def reader(self, into: set[Formatted]) -> Callable[[str], None]:
        """Returns a callback that adds what a string was formatted from to `into`."""
        return lambda text: into.update(self.strings.get(id(text), (text, ()))[1])

    def propagate(self, formatted: set[Formatted], result: object) -> None:
        """Propagates `formatted` to an instruction's result if that is a string, or else marks it
        used."""
        if isinstance(result, str) and formatted:
            self.strings.setdefault(id(result), (result, set()))[1].update(formatted)
        else:
            self.used |= formatted

    def assumptions(self) -> list[Formatted]:
        used = sorted(self.used, key=str)
        for each in used:
            if each.condition is None:
                message = (
                    "the function makes text of a tensor's data, which a capture does not have"
                )
                raise DataDependentError(f"{message}; {REMEDY}", where=each.where)
        return used
