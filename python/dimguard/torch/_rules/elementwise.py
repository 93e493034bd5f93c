"""Ops on each element."""

import functools
import math
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Operand, Tensor
from dimguard.torch._rules.table import Rule, forward, rule

_UNARY = """neg abs sign relu bitwise_not floor ceil round.default trunc sqrt rsqrt reciprocal exp
    expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid silu
    mish isnan isinf logical_not erfc erfinv log2 log10 lgamma digamma"""
_BINARY = "minimum maximum atan2 hypot logical_and logical_or logical_xor"
_BINARY_WITH_OVERLOADS = """mul eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift"""

for name in _UNARY.split():
    forward(name, name, 1)
for name in _BINARY.split():
    forward(name, name, 2)
for name in _BINARY_WITH_OVERLOADS.split():
    forward(name, f"{name}.Tensor", 2)
forward("special_erfcx", "dimguard::erfcx", 1)
forward("special_ndtri", "dimguard::ndtri", 1)
forward("special_zeta", "dimguard::zeta", 2)
forward("__lshift__", "bitwise_left_shift.Tensor", 2)
forward("__rshift__", "bitwise_right_shift.Tensor", 2)
forward("pow", "pow.Tensor_Tensor", 2)
forward("where.self", "where.self", 3)
forward("masked_fill", "masked_fill.Tensor", 3)
forward("clamp", "clamp.Tensor", 3)
forward("hardtanh", "clamp.Tensor", 3)
forward("clamp_min", "clamp.Tensor", 2)

_DIVISIONS = {
    None: "aten::div.Tensor",
    "floor": "aten::floor_divide",
    "trunc": "dimguard::trunc_divide",
}


def _with_multiple(combine: Rule, a: Operand, b: Operand, alpha: Operand) -> Tensor:
    """All three are rounded to the result's dtype first, and the product is not."""
    if isinstance(alpha, int | float) and alpha == 1:
        return combine(a, b)
    dtype = ops.dtype_of(combine(a, b))
    a, b, alpha = (ops.widened(ops.to(each, dtype)) for each in (a, b, alpha))
    return combine(a, ops.mul(b, alpha))


rule("add")(functools.partial(_with_multiple, ops.add))
rule("sub")(functools.partial(_with_multiple, ops.sub))
rule("rsub")(lambda a, b, alpha: _with_multiple(ops.sub, b, a, alpha))


@rule("pow.Tensor_Scalar")
def power(x: Tensor, exponent: Operand) -> Tensor:
    """Roots differ from powers at -0 and at minus infinity."""
    if isinstance(exponent, float) and abs(exponent) == 0.5 and x.dtype != "float16":
        return (ops.sqrt if exponent > 0 else ops.rsqrt)(x)
    return ops.power(x, exponent)


def _divide(name: str, a: Operand, b: Operand) -> Tensor:
    """As in PyTorch, an integer divisor of 0 is an error."""
    ops.op("dimguard::checked_divisor")(a, b)
    return ops.op(name)(a, b)


@rule("div")
def divide(a: Operand, b: Operand, rounding: str | None = None) -> Tensor:
    return (
        ops.op(_DIVISIONS[None])(a, b) if rounding is None else _divide(_DIVISIONS[rounding], a, b)
    )


@rule("floor_divide")
def floor_divide(a: Operand, b: Operand) -> Tensor:
    return divide(a, b, "floor")


@rule("remainder")
def remainder(a: Operand, b: Operand) -> Tensor:
    return _divide("aten::remainder.Tensor", a, b)


@rule("fmod")
def fmod(a: Operand, b: Operand) -> Tensor:
    return _divide("aten::fmod.Tensor", a, b)


@rule("clamp_max")
def clamp_max(x: Tensor, most: Operand) -> Tensor:
    return ops.op("aten::clamp.Tensor")(x, None, most)


@rule("gelu")
def gelu(x: Tensor, approximate: str) -> Tensor:
    return ops.op("dimguard::gelu_tanh" if approximate == "tanh" else "aten::gelu")(x)


@rule("exp2")
def exp2(x: Tensor) -> Tensor:
    return ops.power(2.0, x)


@rule("round.decimals")
def round_decimals(x: Tensor, decimals: int) -> Tensor:
    up, down = (ops.mul, ops.div) if decimals >= 0 else (ops.div, ops.mul)
    scale = 10.0 ** abs(decimals)
    return down(ops.op("aten::round")(up(ops.widened(x), scale)), scale)


@rule("fmax")
def fmax(a: Tensor, b: Tensor) -> Tensor:
    return ops.where(ops.logical_or(ops.isnan(a), ops.lt(a, b)), b, a)


@rule("fmin")
def fmin(a: Tensor, b: Tensor) -> Tensor:
    return ops.where(ops.logical_or(ops.isnan(a), ops.lt(b, a)), b, a)


@rule("signbit", "prims::signbit")
def signbit(x: Tensor) -> Tensor:
    return ops.logical_or(ops.lt(x, 0), ops.eq(ops.div(1.0, x), -math.inf))


def _stays_here(*args: Any) -> bool:
    devices = [each for each in args if isinstance(each, torch.device)]
    layouts = [each for each in args if isinstance(each, torch.layout)]
    return all(each.type == "cpu" for each in devices) and set(layouts) <= {torch.strided}


@rule("to", "_to_copy", "prims::convert_element_type", when=_stays_here)
def convert(x: Tensor, *_: Any) -> Tensor:
    return x


@rule("_local_scalar_dense")
def item(x: Tensor) -> Tensor:
    return ops.reshape(x, [])


@rule("_assert_async", "_assert_scalar")
def check(condition: Operand, message: str = "") -> None:
    truth = native.item(ops.to(ops.to(condition, torch.bool), torch.int64))
    native.check(truth, message or "the function asserts it")
