"""Lists of objects that a capture cannot represent, such as a tokenizer keeps beside its tensors.

Such a list may pass through a call as an attribute of an argument, if the function never uses it.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

from dimguard._errors import UnsupportedError


def refusal_of(kind: type) -> UnsupportedError:
    return UnsupportedError(
        f"a compiled function can neither take nor give a {kind.__qualname__}; use "
        "tensors, numbers and strings, or tuples, lists, dicts and plain objects of them"
    )


class Seal:
    """Replaces the list during a capture. Each use is recorded, since its error may be caught."""

    __slots__ = ("parts",)

    def __init__(self, position: int, kind: type, uses: list[UnsupportedError]) -> None:
        object.__setattr__(self, "parts", (position, kind, uses))


def parts_of(seal: Seal) -> tuple[int, type, list[UnsupportedError]]:
    return object.__getattribute__(seal, "parts")


def _refuse(seal: Seal, *_: Any) -> NoReturn:
    _position, kind, uses = parts_of(seal)
    uses.append(refusal_of(kind))
    raise uses[-1]


_SPECIAL_METHODS = (
    "getattribute setattr len iter reversed contains getitem setitem delitem repr format hash"
)
for _name in f"{_SPECIAL_METHODS} eq ne lt le gt ge add radd iadd mul rmul imul".split():
    setattr(Seal, f"__{_name}__", _refuse)
Sequence.register(Seal)  # So that a `match` asks for its length.
