"""A call's inputs, by name or in order."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from dimguard._errors import InputError

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any]


def in_order(inputs: Inputs, names: list[str], callee: str = "model") -> list[Any]:
    if isinstance(inputs, (list, tuple)):
        if len(inputs) == len(names):
            return list(inputs)
        raise InputError(f"{len(inputs)} inputs are given, and the {callee} takes {names}")
    if not isinstance(inputs, Mapping):
        raise TypeError(f"the inputs are a dict by name or a list, not {type(inputs).__name__}")
    try:
        ordered = [inputs[name] for name in names]
    except KeyError as error:
        raise InputError(f"the input {error} is missing", where=error.args[0]) from None
    if len(inputs) > len(names):
        extra = next(name for name in inputs if name not in names)
        raise InputError(f"{extra!r} is not one of the {callee}'s inputs, {names}", where=extra)
    return ordered
