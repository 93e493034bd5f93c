"""Elementwise ops."""

import math
from functools import partial
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Operand, Tensor
from dimguard.torch._rules.table import Rule, forward, rule, rules

_UNARY = """neg abs sign relu bitwise_not floor ceil round.default trunc sqrt rsqrt reciprocal exp
    expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid silu
    mish isnan isinf logical_not erfc erfinv log2 log10 lgamma digamma"""

forward(_UNARY, 1)
forward("minimum maximum atan2 hypot logical_and logical_or logical_xor", 2)
forward("mul eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor", 2, "aten::{}.Tensor")
forward("bitwise_left_shift __lshift__", 2, "aten::bitwise_left_shift.Tensor")
forward("bitwise_right_shift __rshift__", 2, "aten::bitwise_right_shift.Tensor")
forward("special_erfcx", 1, "dimguard::erfcx")
forward("special_ndtri", 1, "dimguard::ndtri")
forward("special_zeta", 2, "dimguard::zeta")
forward("pow", 2, "aten::pow.Tensor_Tensor")
forward("where.self", 3)
forward("masked_fill", 3, "aten::masked_fill.Tensor")
forward("clamp clamp_min hardtanh", 3, "aten::clamp.Tensor")

_DIVISIONS = {"floor": "aten::floor_divide", "trunc": "dimguard::trunc_divide"}
_GELUS = {"none": "aten::gelu", "tanh": "dimguard::gelu_tanh"}


def _with_alpha(combine: Rule, a: Operand, b: Operand, alpha: Operand) -> Tensor:
    """Computes `combine(a, alpha * b)`. As in PyTorch, the three operands are first rounded to the
    result's dtype, but the product is not."""
    if ops.is_constant(alpha, 1):
        return combine(a, b)
    dtype = ops.dtype_of(combine(a, b))
    a, b, alpha = (ops.widened(ops.to(each, dtype)) for each in (a, b, alpha))
    return combine(a, ops.mul(b, alpha))


def _divide(name: str, a: Operand, b: Operand) -> Tensor:
    """As in PyTorch, an integer divisor of 0 is an error."""
    ops.op("dimguard::checked_divisor")(a, b)
    return ops.op(name)(a, b)


rules(
    {
        "add": partial(_with_alpha, ops.add),
        "sub": partial(_with_alpha, ops.sub),
        "rsub": lambda a, b, alpha: _with_alpha(ops.sub, b, a, alpha),
        "div": lambda a, b, rounding=None: (
            _divide(_DIVISIONS[rounding], a, b) if rounding else ops.div(a, b)
        ),
        "floor_divide": partial(_divide, _DIVISIONS["floor"]),
        "remainder": partial(_divide, "aten::remainder.Tensor"),
        "fmod": partial(_divide, "aten::fmod.Tensor"),
        "gelu": lambda x, approximation: ops.op(_GELUS[approximation])(x),
        "exp2": partial(ops.power, 2.0),
        "fmax": lambda a, b: ops.where(ops.logical_or(ops.isnan(a), ops.lt(a, b)), b, a),
        "fmin": lambda a, b: ops.where(ops.logical_or(ops.isnan(a), ops.lt(b, a)), b, a),
        "_local_scalar_dense": lambda x: ops.reshape(x, []),
    }
)


@rule("pow.Tensor_Scalar")
def power(x: Tensor, exponent: Operand) -> Tensor:
    """Roots differ from powers at -0 and at minus infinity."""
    if isinstance(exponent, float) and abs(exponent) == 0.5 and x.dtype != "float16":
        return (ops.sqrt if exponent > 0 else ops.rsqrt)(x)
    return ops.power(x, exponent)


@rule("round.decimals")
def round_decimals(x: Tensor, decimals: int) -> Tensor:
    up, down = (ops.mul, ops.div) if decimals >= 0 else (ops.div, ops.mul)
    scale = 10.0 ** abs(decimals)
    return down(ops.op("aten::round")(up(ops.widened(x), scale)), scale)


@rule("prims::fma")
def multiply_add(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Dynamo emits this op for `lerp_` and `addcmul_` in a compiled optimizer's step."""
    return ops.add(ops.mul(a, b), c)


@rule("signbit", "prims::signbit")
def signbit(x: Tensor) -> Tensor:
    return ops.logical_or(ops.lt(x, 0), ops.eq(ops.div(1.0, x), -math.inf))


def _is_supported_target(*args: Any) -> bool:
    devices = [each for each in args if isinstance(each, torch.device)]
    layouts = [each for each in args if isinstance(each, torch.layout)]
    return all(each.type in ("cpu", "cuda") for each in devices) and set(layouts) <= {torch.strided}


@rule("to", "_to_copy", "prims::convert_element_type", when=_is_supported_target)
def convert(x: Tensor, *_: Any) -> Tensor:
    """The interpreter converts each result to the dtype that PyTorch found."""
    return x


@rule("_assert_async", "_assert_scalar")
def check(condition: Operand, message: str = "") -> None:
    truth = native.item(ops.to(ops.to(condition, torch.bool), torch.int64))
    native.check(truth, message or "the function asserts it")
