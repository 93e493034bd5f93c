"""The table of rules.

A rule gets all of the schema's arguments by position, with a `dtype` that was left out filled in.
Its results are converted to the dtypes that PyTorch found. A decomposition is PyTorch code, which
is recorded in the op's place.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from dimguard.torch import _ops as ops
from dimguard.torch._private import guard_scalar, tree_map

Rule = Callable[..., Any]

_R = TypeVar("_R", bound=Rule)

_rules: dict[str, tuple[Rule, Callable[..., bool] | None, Sequence[str]]] = {}
_decompositions: dict[str, Rule] = {}
_disabled_when: dict[str, Callable[..., bool]] = {}


def rule(
    *names: str, when: Callable[..., bool] | None = None, specialises: Sequence[str] = ()
) -> Callable[[_R], _R]:
    """Registers a rule. A name such as "add" stands for all its overloads except those with `out`,
    and "max.dim" for one. `when` gets the rule's arguments, with fake tensors, and returns whether
    the rule applies. Parameters in `specialises` are specialised to constants, with a guard if they
    are symbolic."""

    def register(function: _R) -> _R:
        for name in names:
            _rules[name if "::" in name else f"aten::{name}"] = function, when, specialises
        return function

    return register


def rules(rows: dict[str, Rule]) -> None:
    """Each key has one or more names, with spaces between them."""
    for names, translation in rows.items():
        rule(*names.split())(translation)


def forward(names: str, count: int, library_op: str = "aten::{}") -> None:
    """Registers rules that pass their first `count` arguments to the library's op `library_op`, in
    which {} stands for PyTorch's name."""
    for name in names.split():
        rule(name)(functools.partial(_first_of, ops.op(library_op.format(name)), count))


def _first_of(apply: Rule, count: int, *args: Any) -> Any:
    return apply(*args[:count])


def allowing_rank_0(apply: Rule, like: int = 0) -> Rule:
    """Adapts an op along an axis to treat a rank-0 tensor as a vector of one element. The results
    have the rank of the argument at index `like`."""

    def lifted(*args: Any) -> Any:
        result = apply(*(ops.at_least_1d(x) if isinstance(x, ops.Tensor) else x for x in args))
        return result if args[like].ndim else tree_map(lambda x: ops.reshape(x, []), result)

    return lifted


def decomposition(*names: str) -> Callable[[_R], _R]:
    """Registers a decomposition, for an op where PyTorch's is missing or differs from its
    kernel."""

    def register(function: _R) -> _R:
        _decompositions.update({f"aten::{name}": function for name in names})
        return function

    return register


def disable_rule(name: str, when: Callable[..., bool]) -> None:
    """Disables an op's rule for the calls that `when` selects, so that they are decomposed."""
    _disabled_when[f"aten::{name}"] = when


@functools.lru_cache(1024)
def _keys_of(op: Any) -> tuple[str, str]:
    if any(each.is_out for each in op._schema.arguments):
        return "", ""
    return f"{op._schema.name}.{op._overloadname}", op._schema.name


def _entry(table: dict[str, Any], op: Any) -> Any:
    overload, name = _keys_of(op)
    return table.get(overload) or table.get(name)


def find(op: Any, args: Sequence[Any]) -> Rule | None:
    if (is_disabled := _entry(_disabled_when, op)) and is_disabled(*args):
        return None
    translation, when, _ = _entry(_rules, op) or (None, None, ())
    return translation if when is None or when(*args) else None


find_decomposition = functools.partial(_entry, _decompositions)


def arguments(op: Any, args: Sequence[Any], result: Any) -> list[Any]:
    """Returns a rule's arguments, with `dtype` filled in and the parameters in `specialises` made
    constant."""
    by_name = dict(zip((each.name for each in op._schema.arguments), args, strict=True))
    if "dtype" in by_name and isinstance(result, torch.Tensor):
        by_name["dtype"] = result.dtype
    for name in _entry(_rules, op)[2]:
        by_name[name] = tree_map(guard_scalar, by_name[name])
    return list(by_name.values())
