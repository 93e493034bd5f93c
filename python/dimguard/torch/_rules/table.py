"""The table of rules.

A rule gets all of the schema's arguments by position, with a `dtype` that was left out filled in.
Its results are converted to the dtypes that PyTorch found.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from dimguard.torch import _ops as ops

Rule = Callable[..., Any]

_R = TypeVar("_R", bound=Rule)

_rules: dict[str, tuple[Rule, Callable[..., bool] | None]] = {}


def rule(*names: str, when: Callable[..., bool] | None = None) -> Callable[[_R], _R]:
    """A name such as "add" stands for all its overloads but those with `out`, and "max.dim" for
    one. `when` gets the same arguments as fake tensors, and says whether the rule serves them."""

    def register(function: _R) -> _R:
        for name in names:
            _rules[name if "::" in name else f"aten::{name}"] = function, when
        return function

    return register


def forward(name: str, ours: str, count: int) -> None:
    """A rule that passes the first arguments on to one of the library's ops."""
    apply = ops.op(ours if "::" in ours else f"aten::{ours}")
    rule(name)(lambda *args: apply(*args[:count]))


def find(op: Any, args: Sequence[Any]) -> Rule | None:
    if any(each.is_out for each in op._schema.arguments):
        return None
    name = op._schema.name
    found, when = _rules.get(f"{name}.{op._overloadname}") or _rules.get(name) or (None, None)
    return found if when is None or when(*args) else None


def arguments(op: Any, args: Sequence[Any], result: Any) -> list[Any]:
    names = [each.name for each in op._schema.arguments]
    has_dtype = isinstance(result, torch.Tensor)
    return [
        result.dtype if name == "dtype" and has_dtype else value
        for name, value in zip(names, args, strict=True)
    ]
