"""Ops on each element."""

import functools
import math
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Operand, Tensor
from dimguard.torch._rules.table import forward, rule

_UNARY = """neg abs sign relu bitwise_not floor ceil round.default trunc sqrt rsqrt reciprocal exp
    expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid silu
    mish isnan isinf logical_not"""
_BINARY = "minimum maximum atan2 logical_and logical_or logical_xor"
_BINARY_WITH_OVERLOADS = """mul eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift"""

for name in _UNARY.split():
    forward(name, name, 1)
for name in _BINARY.split():
    forward(name, name, 2)
for name in _BINARY_WITH_OVERLOADS.split():
    forward(name, f"{name}.Tensor", 2)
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


def _times(x: Operand, alpha: Operand) -> Operand:
    """The product must not overflow a dtype that is narrower than the result's."""
    if isinstance(x, Tensor) and not (isinstance(alpha, int | float) and alpha == 1):
        x = ops.widened(x) if ops.dtype_of(x).is_floating_point else ops.to(x, torch.int64)
    return ops.scaled(x, alpha)


@rule("add")
def add(a: Operand, b: Operand, alpha: Operand) -> Tensor:
    return ops.add(a, _times(b, alpha))


@rule("sub")
def subtract(a: Operand, b: Operand, alpha: Operand) -> Tensor:
    return ops.sub(a, _times(b, alpha))


@rule("rsub")
def subtract_from(a: Operand, b: Operand, alpha: Operand) -> Tensor:
    return subtract(b, a, alpha)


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


def _logarithm(base: float, x: Tensor) -> Tensor:
    """Exact at the powers of the base, where models round it."""
    x = ops.to(x, torch.float64)
    near = ops.div(ops.op("aten::log")(x), math.log(base))
    whole = ops.op("aten::round")(near)
    return ops.where(ops.eq(ops.power(base, whole), x), whole, near)


rule("log2")(functools.partial(_logarithm, 2.0))
rule("log10")(functools.partial(_logarithm, 10.0))


@rule("exp2")
def exp2(x: Tensor) -> Tensor:
    return ops.power(2.0, x)


@rule("erfc")
def erfc(x: Tensor) -> Tensor:
    """Far out, 1 - erf cancels to nothing, and a continued fraction converges quickly."""
    x = fraction = ops.to(x, torch.float64)
    for k in range(24, 0, -1):
        fraction = ops.add(x, ops.div(k / 2, fraction))
    density = ops.div(ops.op("aten::exp")(ops.mul(ops.mul(x, x), -1)), math.sqrt(math.pi))
    return ops.where(ops.lt(3, x), ops.div(density, fraction), ops.sub(1, ops.op("aten::erf")(x)))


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


@rule("hypot", when=lambda a, b: torch.float64 not in (a.dtype, b.dtype))
def hypot(a: Tensor, b: Tensor) -> Tensor:
    """In float64, the squares of narrower floats cannot overflow."""
    a, b = ops.to(a, torch.float64), ops.to(b, torch.float64)
    return ops.sqrt(ops.add(ops.mul(a, a), ops.mul(b, b)))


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
