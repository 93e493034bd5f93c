"""Ops on each element."""

import math
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Operand, Tensor
from dimguard.torch._rules.table import forward, rule

_UNARY = """neg abs sign relu bitwise_not floor ceil round.default trunc sqrt rsqrt reciprocal exp
    expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid silu
    isnan isinf logical_not"""
_BINARY = "floor_divide minimum maximum atan2 logical_and logical_or logical_xor"
_BINARY_WITH_OVERLOADS = """mul remainder fmod eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor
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


@rule("add")
def add(a: Operand, b: Operand, alpha: Operand) -> Tensor:
    return ops.add(a, ops.scaled(b, alpha))


@rule("sub")
def subtract(a: Operand, b: Operand, alpha: Operand) -> Tensor:
    return ops.sub(a, ops.scaled(b, alpha))


@rule("rsub")
def subtract_from(a: Operand, b: Operand, alpha: Operand) -> Tensor:
    return subtract(b, a, alpha)


@rule("div")
def divide(a: Operand, b: Operand, rounding: str | None = None) -> Tensor:
    return ops.op(_DIVISIONS[rounding])(a, b)


@rule("clamp_max")
def clamp_max(x: Tensor, most: Operand) -> Tensor:
    return ops.op("aten::clamp.Tensor")(x, None, most)


@rule("gelu")
def gelu(x: Tensor, approximate: str) -> Tensor:
    return ops.op("dimguard::gelu_tanh" if approximate == "tanh" else "aten::gelu")(x)


@rule("log2")
def log2(x: Tensor) -> Tensor:
    return ops.div(ops.op("aten::log")(ops.widened(x)), math.log(2))


@rule("log10")
def log10(x: Tensor) -> Tensor:
    return ops.div(ops.op("aten::log")(ops.widened(x)), math.log(10))


@rule("exp2")
def exp2(x: Tensor) -> Tensor:
    return ops.power(2.0, x)


@rule("erfc")
def erfc(x: Tensor) -> Tensor:
    return ops.sub(1, ops.op("aten::erf")(ops.to(x, torch.float64)))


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


@rule("signbit")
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
