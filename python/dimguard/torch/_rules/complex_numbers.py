"""The complex ops that rotary embeddings need. The library has no complex dtype, so it holds a
complex tensor in its `view_as_real` form."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from dimguard.torch import _ops as ops
from dimguard.torch._ops import Tensor
from dimguard.torch._rules.table import Rule, forward, rule

_MOVES = """alias clone contiguous detach expand index index_select narrow permute reshape select
    slice squeeze t to _to_copy transpose unsqueeze view _unsafe_view"""

forward("view_as_real view_as_complex", 1, "aten::alias")


def _parts(z: Tensor) -> list[Tensor]:
    return ops.op_with_results("aten::unbind.int")(z, -1)


def _joined(*parts: Tensor) -> Tensor:
    return ops.op("aten::stack")(parts, -1)


@rule("polar")
def polar(radius: Tensor, angle: Tensor) -> Tensor:
    return _joined(*(ops.mul(radius, ops.op(f"aten::{name}")(angle)) for name in ("cos", "sin")))


@functools.cache  # Cached so that equal programs have identical rules, and compare equal.
def _on_parts(move: Rule) -> Rule:
    return lambda z, *rest: _joined(*(move(part, *rest) for part in _parts(z)))


@functools.cache
def _product(*are_complex: bool) -> Rule:
    def multiply(*factors: Any) -> Tensor:
        pairs = zip(factors, are_complex, strict=True)
        (a, b), (c, d) = (_parts(z) if is_complex else (z, 0.0) for z, is_complex in pairs)
        real = ops.sub(ops.mul(a, c), ops.mul(b, d))
        return _joined(real, ops.add(ops.mul(a, d), ops.mul(b, c)))

    return multiply


def adapted(op: Any, real_rule: Rule, args: Sequence[Any], result: Any) -> Rule | None:
    """The rule for an op that takes or gives a complex tensor, if there is one."""
    name = op._schema.name.removeprefix("aten::")
    are_complex = [isinstance(each, torch.Tensor) and each.is_complex() for each in args]
    if name in ("view_as_real", "view_as_complex", "polar"):
        return real_rule
    if name == "mul" and not any(isinstance(each, complex) for each in args):
        return _product(*are_complex)
    is_move = name in _MOVES.split() and are_complex[0] and result.is_complex()
    return _on_parts(real_rule) if is_move else None
