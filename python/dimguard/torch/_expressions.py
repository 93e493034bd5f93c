"""Translates PyTorch's symbolic expressions, which are SymPy's, for the library.

Each node stands for a Python function. It becomes an integer expression if one is exactly
equivalent, and otherwise ops on scalar tensors, evaluated in source order.
"""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import sympy
import torch

from dimguard._errors import UnsupportedError
from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor

_Function: TypeAlias = Callable[..., Any]
_Ratio: TypeAlias = tuple[Any, Any]  # The denominator is positive.

INT64 = range(-(2**63), 2**63)
COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
ROUNDINGS = (math.floor, math.ceil, math.trunc, round)

_INEXACT = (math.pow, math.exp, math.log, math.log2, math.log10, math.sin, math.cos)
_MAX_EXACT_INTEGER = 2**52  # Integers up to this magnitude are exact as floats.
_BITS = (1, 2, 4, 8, 16, 32)  # The place values of the bits of a shift count.
_MAX_FRACTION_TERM = 2**12  # Larger terms would leave too little of the exact range for sizes.

# The Python function that each SymPy node stands for, by the node's class name or operator.
_PYTHON_FUNCTIONS: dict[str, _Function] = {
    **dict(zip(("==", "!=", "<", "<=", ">", ">="), COMPARISONS, strict=True)),
    **dict(zip(("FloorToInt", "CeilToInt", "TruncToInt", "RoundToInt"), ROUNDINGS, strict=True)),
    **{"Add": operator.add, "Mul": operator.mul, "Min": min, "Max": max, "Abs": abs},
    **{"And": operator.and_, "Or": operator.or_, "Not": operator.not_, "Identity": operator.pos},
    **{"Pow": operator.pow, "PowByNatural": operator.pow, "FloatPow": math.pow, "ToFloat": float},
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
}
_ON_INTEGERS: dict[Any, _Function] = {
    **{each: each for each in (operator.add, operator.mul, operator.floordiv, operator.mod)},
    **{each: each for each in COMPARISONS},
    **dict.fromkeys((int, operator.pos), lambda a: a),
    **{min: native.minimum, max: native.maximum, abs: lambda a: native.maximum(a, -a)},
    operator.not_: lambda a: a < 1,
    operator.lshift: lambda a, b: (
        a * math.prod(native.maximum(b // k % 2 * 2**k, 1) for k in _BITS)
    ),
    int.bit_length: lambda a: sum(native.maximum(a, -a) >= 2**k for k in range(63)),
}
_ON_TENSORS: dict[Any, _Function] = {
    **{each: ops.op(f"aten::{each.__name__}.Tensor") for each in COMPARISONS},
    **{operator.add: ops.add, operator.sub: ops.sub, operator.mul: ops.mul},
    **{operator.truediv: ops.div, operator.floordiv: ops.op("aten::floor_divide")},
    **{min: ops.op("aten::minimum"), max: ops.op("aten::maximum")},
    **dict.fromkeys((operator.pow, math.pow), ops.power),
    float: lambda a: a,
    operator.pos: lambda a: a,
    operator.and_: ops.op("aten::bitwise_and.Tensor"),
    # Even a remainder of zero has the divisor's sign.
    operator.mod: lambda a, b: ops.mul(
        ops.op("aten::abs")(ops.op("aten::remainder.Tensor")(a, b)), ops.op("aten::sign")(b)
    ),
}


class InexpressibleError(Exception):
    """The library's integer expressions cannot represent an expression."""


class _Opaque(sympy.Function):
    """A call of `function` that SymPy evaluates only once all the arguments are constants."""

    @classmethod
    def eval(cls, *parts: Any) -> Any:
        if not any(each.free_symbols for each in parts):
            with contextlib.suppress(ArithmeticError, ValueError):
                value = cls.function(*map(constant_value, parts))
                if repr(value) not in ("-0.0", "nan"):  # SymPy has no such floats.
                    return sympy.sympify(int(value) if cls.is_integer else value)
        return None


@functools.cache
def _opaque_class(function: _Function, is_integer: bool, count: int) -> Any:
    # PyTorch bounds a node by a named handler. These three handlers return an unknown range.
    handler = "is_non_overlapping_and_dense_indicator" if is_integer else ("tan", "pow")[count - 1]
    traits = {"is_integer": is_integer or None, "_torch_handler_name": handler}
    name = f"{'int' if is_integer else 'float'}_{function.__name__}"
    return type(name, (_Opaque,), {"function": staticmethod(function), **traits})


def opaque(function: _Function, is_integer: bool, *parts: Any) -> Any:
    """An expression that SymPy will not rewrite."""
    parts = tuple(
        opaque(operator.neg, False, 0.0) if type(each) is float and repr(each) == "-0.0" else each
        for each in parts
    )
    return _opaque_class(function, is_integer, len(parts))(*parts)


def is_inexact(expression: Any) -> bool:
    """Whether tensor ops may round the expression's last bit differently from Python."""
    return any(each.function in _INEXACT for each in expression.atoms(_Opaque))


def function_of(expression: Any) -> _Function:
    kind = expression.rel_op if expression.is_Relational else type(expression).__name__
    if isinstance(expression, _Opaque):
        return expression.function
    if kind.startswith("OpaqueUnaryFn_"):
        return getattr(math, kind.removeprefix("OpaqueUnaryFn_"))
    if kind not in _PYTHON_FUNCTIONS:
        raise UnsupportedError(f"{kind}, in the expression {expression}, is not supported")
    return _PYTHON_FUNCTIONS[kind]


def fold(function: _Function, operands: Any) -> Any:
    return function(*operands) if len(operands) == 1 else functools.reduce(function, operands)


def constant_value(expression: Any) -> Any:
    if expression.args:
        return fold(function_of(expression), list(map(constant_value, expression.args)))
    if expression.is_Boolean:
        return bool(expression)
    return int(expression) if expression.is_Integer else float(expression)


class _IntegerEvaluator:
    """Evaluates integer expressions and conditions, given the values of their symbols."""

    def __init__(self, symbols: Mapping[Any, Int | Tensor]) -> None:
        self.values: dict[Any, Any] = dict(symbols)

    def value(self, expression: Any) -> Any:
        if expression not in self.values:
            evaluate = self._evaluate if expression.args else constant_value
            self.values[expression] = evaluate(expression)
        return self.values[expression]

    def exact(self, expression: Any) -> Any:
        """Evaluates to an integer or a condition, or raises InexpressibleError."""
        value = self.value(expression)
        if isinstance(value, Tensor | float) or (type(value) is int and value not in INT64):
            raise InexpressibleError
        return value

    def _divisor(self, divisor: Any) -> Any:
        native.check(divisor != 0, "the divisor is not zero")
        return divisor

    def _evaluate(self, expression: Any) -> Any:
        if isinstance(expression, sympy.Piecewise):
            result: Int = 0
            for value, condition in reversed(expression.args):
                result += self.exact(condition) * (self.exact(value) - result)
            return result
        function, operands = function_of(expression), list(map(self.exact, expression.args))
        if isinstance(expression, sympy.And | sympy.Or):
            return fold(function, operands)
        if function is operator.pow and type(operands[1]) is int and 0 <= operands[1] < 64:
            return math.prod(operands[:1] * operands[1])
        if function not in _ON_INTEGERS:
            raise InexpressibleError
        if function in (operator.floordiv, operator.mod):
            operands[1] = self._divisor(operands[1])
        return fold(_ON_INTEGERS[function], operands)


class Evaluator(_IntegerEvaluator):
    """Evaluates op arguments, using tensor ops where no integer expression is equivalent."""

    def knows(self, expression: Any) -> bool:
        return all(symbol in self.values for symbol in expression.free_symbols)

    def _evaluate(self, expression: Any) -> Operand:
        try:
            with contextlib.suppress(InexpressibleError):
                return super()._evaluate(expression)
            return self._evaluate_on_tensors(expression)
        except OverflowError:
            raise UnsupportedError(f"the expression {expression} may not fit 64 bits") from None

    def _evaluate_on_tensors(self, expression: Any) -> Operand:
        function, operands = function_of(expression), list(map(self.value, expression.args))
        if all(isinstance(each, int | float) for each in operands):
            with contextlib.suppress(ArithmeticError, ValueError):
                return fold(function, operands)
        has_floats = any(isinstance(x, Tensor | float) for x in operands)
        dtype = torch.int64 if expression.is_integer and not has_floats else torch.float64
        apply = _ON_TENSORS.get(function) or ops.op(f"aten::{function.__name__}")
        result = fold(apply, [ops.to(each, dtype) for each in operands])
        is_integer = result.dtype == "bool" or expression.is_integer
        return native.item(ops.to(result, torch.int64)) if is_integer else result


class GuardEvaluator(_IntegerEvaluator):
    """Evaluates guards, which can neither run ops nor add checks. Simple floats become
    fractions."""

    is_sound: Int = True  # The condition under which every fraction so far equals its float.

    def guard(self, condition: Any) -> Int:
        """Evaluates a condition. The result is also false wherever `is_sound` is."""
        return self.exact(condition) & self.is_sound

    def _divisor(self, divisor: Any) -> Any:
        """Replaces a divisor of 0 with 1, since a guard cannot add a check."""
        return divisor + (divisor == 0)

    def _require_exact(self, *integers: Any) -> None:
        for each in integers:
            self.is_sound &= (each <= _MAX_EXACT_INTEGER) & (each >= -_MAX_EXACT_INTEGER)

    def _evaluate(self, expression: Any) -> Any:
        parts = expression.args
        function = None if isinstance(expression, sympy.Piecewise) else function_of(expression)
        if function in COMPARISONS and not all(each.is_integer for each in parts):
            (a, denominator_a), (b, denominator_b) = map(self._quotient, parts)
            self._require_exact(a * denominator_b, b * denominator_a)
            return function(a * denominator_b, b * denominator_a)
        if function in ROUNDINGS:
            numerator, denominator = self._quotient(parts[0])
            down, up = numerator // denominator, -(-numerator // denominator)
            if function is round:
                return (2 * numerator + denominator - 1 + down % 2) // (2 * denominator)
            towards_zero = native.maximum(down, 0) + native.minimum(up, 0)
            return {math.floor: down, math.ceil: up, math.trunc: towards_zero}[function]
        if function is operator.add and INT64[-1] in parts:  # As in PyTorch's overflow checks.
            raise InexpressibleError
        return super()._evaluate(expression)

    def _ratio(self, expression: Any) -> _Ratio:
        """Returns (numerator, denominator) for a float that is computed without rounding."""
        if expression.is_Float:
            numerator, denominator = float(expression).as_integer_ratio()
            if max(denominator, abs(numerator) // denominator) > _MAX_FRACTION_TERM:
                raise InexpressibleError
            return numerator, denominator
        function = function_of(expression) if expression.args and not expression.is_integer else int
        if function not in (operator.add, operator.sub, operator.mul):
            numerator = self.exact(expression.args[0] if function is float else expression)
            self._require_exact(numerator)
            return numerator, 1
        numerator, denominator = self._ratio(expression.args[0])
        for other, other_denominator in map(self._ratio, expression.args[1:]):
            is_product = function is operator.mul
            numerator = (
                numerator * other
                if is_product
                else function(numerator * other_denominator, other * denominator)
            )
            denominator *= other_denominator
            self._require_exact(numerator, denominator)
        return numerator, denominator

    def _quotient(self, expression: Any) -> _Ratio:
        """Like `_ratio`, but allows one final division. Its rounding error is too small to change a
        comparison, or the result of rounding to an integer."""
        is_compound = expression.args and not expression.is_integer
        if not is_compound or function_of(expression) is not operator.truediv:
            return self._ratio(expression)
        (dividend, dividend_scale), (divisor, divisor_scale) = map(self._ratio, expression.args)
        sign = 1 - 2 * (divisor < 0)
        self._require_exact(dividend * divisor_scale)
        return sign * dividend * divisor_scale, self._divisor(sign * dividend_scale * divisor)
