"""The text of symbolic numbers and of tensors, as the code that is captured gets it.

Text that is only shown costs nothing. Otherwise that of a size fixes the size, and that of data,
which a capture does not have, is refused.
"""

import math
import sys
from collections.abc import Callable, Iterator
from itertools import product
from types import FrameType
from typing import Any, NamedTuple

import sympy

from dimguard._errors import DataDependentError
from dimguard.torch import _code
from dimguard.torch._audience import is_only_shown
from dimguard.torch._numbers import Float, Int
from dimguard.torch._trees import PLAIN_KINDS

REMEDY = "return the value and format it outside, or give the text straight to print or a logger"

_PLACEHOLDER = "<data>"
_FORWARDERS = ("__torch_function__", "handle_torch_function", "__repr__", "__format__")


class _Spelled(NamedTuple):
    condition: Any  # Under which the text is right. None for that of data.
    where: str
    frame: FrameType


def _example_of(number: Any) -> Any:
    return number.node.pytype(number.node.hint)


def _unguarded_if_shown(own: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For the conversions that "%d" and "%f" make."""

    def convert(number: Any) -> Any:
        frame, is_float = sys._getframe(1), own.__name__ == "__float__"
        has_example = number.node.has_hint()
        if not ((has_example or is_float) and _code.is_captured(frame) and is_only_shown(frame)):
            return own(number)
        return (float if is_float else int)(_example_of(number)) if has_example else math.nan

    return convert


class Speller:
    """For one capture."""

    def __init__(self) -> None:
        self._spelled: list[_Spelled] = []

    def _note(self, condition: Any, frame: FrameType) -> None:
        if not is_only_shown(frame):
            self._spelled.append(_Spelled(condition, _code.where(), frame))

    def _spelling(self, own: Callable[..., str], plain: Callable[..., str]) -> Callable[..., str]:
        def spell(number: Any, *specification: str) -> str:
            frame = sys._getframe(1)
            if not _code.is_captured(frame):
                return own(number, *specification)
            if not number.node.has_hint():
                self._note(None, frame)
                return _PLACEHOLDER
            self._note(sympy.Eq(number.node.expr, _example_of(number)), frame)
            return plain(_example_of(number), *specification)

        return spell

    def replacements(self) -> Iterator[tuple[object, str, object]]:
        for kind in PLAIN_KINDS:
            yield kind, "__repr__", self._spelling(kind.__repr__, repr)
            yield kind, "__format__", self._spelling(kind.__format__, format)
        for kind, name in [(Int, "__index__"), *product((Int, Float), ("__int__", "__float__"))]:
            yield kind, name, _unguarded_if_shown(getattr(kind, name))

    def text_of_tensor(self, frame: FrameType) -> str:
        while frame.f_back and not _code.is_captured(frame) and frame.f_code.co_name in _FORWARDERS:
            frame = frame.f_back
        self._note(None, frame)
        return _PLACEHOLDER

    def assumptions(self, error: Exception | None) -> list[tuple[Any, str]]:
        """Text that the frame of a `raise` statement made is taken to be only its message."""
        raiser = _code.raising_frame(error) if error else None
        used = [each for each in self._spelled if each.frame is not raiser]
        for each in used:
            if each.condition is None:
                raise DataDependentError(
                    "the function makes text of a tensor's data, which a capture does not have; "
                    + REMEDY,
                    where=each.where,
                )
        return [(each.condition, each.where) for each in used]
