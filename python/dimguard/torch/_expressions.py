"""PyTorch's symbolic expressions, which are SymPy's, in the library's terms."""

import functools
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

import sympy
import torch

from dimguard._errors import UnsupportedError
from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor

# A float that is a multiple of this stays exact when it meets any size that fits in memory.
_FINEST_EXACT_FRACTION = 2**12
_MOST_FACTORS = 16

_RELATIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_ROUNDINGS = {"FloorToInt": "floor", "CeilToInt": "ceil", "TruncToInt": "trunc"}

_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Min": native.least,
    "Max": native.most,
    "And": operator.and_,
    "Or": operator.or_,
}
_DIVISIONS = {
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
}
_TENSOR_OPS = {
    "Add": "add.Tensor",
    "Mul": "mul.Tensor",
    "Min": "minimum",
    "Max": "maximum",
    "Abs": "abs",
    "And": "logical_and",
    "Or": "logical_or",
    "Not": "logical_not",
    "Pow": "pow.Tensor_Tensor",
    "FloatPow": "pow.Tensor_Tensor",
    "PowByNatural": "pow.Tensor_Tensor",
    "IntTrueDiv": "div.Tensor",
    "FloatTrueDiv": "div.Tensor",
    "FloorDiv": "floor_divide",
    "CleanDiv": "floor_divide",
    "Mod": "remainder.Tensor",
    "PythonMod": "remainder.Tensor",
    "TruncToFloat": "trunc",
    "RoundToInt": "round",
    **_ROUNDINGS,
}

_Ratio: TypeAlias = tuple[Int, int]  # The denominator is positive.


class InexpressibleError(Exception):
    """The library's integer expressions cannot state it."""


class Evaluator:
    """Gives expressions their values, from those of their symbols."""

    def __init__(self, symbols: Mapping[Any, Int | Tensor], *, is_total: bool = False) -> None:
        """`is_total` is for guards, in which a division must not require anything."""
        self.values = dict(symbols)
        self._is_total = is_total

    def knows(self, expression: Any) -> bool:
        return all(symbol in self.values for symbol in expression.free_symbols)

    def exact(self, expression: Any) -> Int:
        """An integer or a condition. Raises InexpressibleError."""
        if expression not in self.values:
            self.values[expression] = self._work_out(expression)
        value = self.values[expression]
        if isinstance(value, Tensor):
            raise InexpressibleError
        return value

    def _work_out(self, expression: Any) -> Int:
        kind, parts = type(expression).__name__, expression.args
        if expression.is_Integer or kind in ("BooleanTrue", "BooleanFalse"):
            return int(expression) if expression.is_Integer else bool(expression)
        if kind in _FOLDS:
            return functools.reduce(_FOLDS[kind], map(self.exact, parts))
        if kind in _DIVISIONS:
            return _DIVISIONS[kind](self.exact(parts[0]), self._divisor(parts[1]))
        if expression.is_Relational:
            (a, below_a), (b, below_b) = map(self._quotient, parts)
            return getattr(operator, _RELATIONS[expression.rel_op])(a * below_b, b * below_a)
        if kind in _ROUNDINGS:
            above, below = self._quotient(parts[0])
            down, up = above // below, -(-above // below)
            towards_zero = native.most(down, 0) + native.least(up, 0)
            return {"floor": down, "ceil": up, "trunc": towards_zero}[_ROUNDINGS[kind]]
        if kind in ("Pow", "PowByNatural") and parts[1] in range(_MOST_FACTORS):
            return ops.numel([self.exact(parts[0])] * int(parts[1]))
        if kind == "Abs":
            return native.most(self.exact(parts[0]), -self.exact(parts[0]))
        if kind in ("Identity", "Not"):
            return self.exact(parts[0]) if kind == "Identity" else self.exact(parts[0]) < 1
        if kind == "Piecewise":
            result: Int = 0
            for value, condition in reversed(parts):
                result += self.exact(condition) * (self.exact(value) - result)
            return result
        raise InexpressibleError

    def _divisor(self, expression: Any) -> Int:
        divisor = self.exact(expression)
        return divisor + ((divisor <= 0) & (divisor >= 0)) if self._is_total else divisor

    def _ratio(self, expression: Any) -> _Ratio:
        """A float that is computed without rounding."""
        kind = type(expression).__name__
        if expression.is_Float:
            fraction = Fraction(float(expression))
            if max(fraction.denominator, abs(int(fraction))) > _FINEST_EXACT_FRACTION:
                raise InexpressibleError
            return fraction.numerator, fraction.denominator
        if kind not in ("Add", "Mul") or expression.is_integer:
            return self.exact(expression.args[0] if kind == "ToFloat" else expression), 1
        above, below = self._ratio(expression.args[0])
        for other, under in map(self._ratio, expression.args[1:]):
            above = above * other if kind == "Mul" else above * under + other * below
            below *= under
        return above, below

    def _quotient(self, expression: Any) -> _Ratio:
        """As _ratio, with perhaps one division at the end. Its rounding is too small to change how
        the result compares, or which integer it is next to."""
        if type(expression).__name__ not in ("IntTrueDiv", "FloatTrueDiv"):
            return self._ratio(expression)
        (above, below), (divisor, under) = map(self._ratio, expression.args)
        if not isinstance(divisor, int) or divisor <= 0:
            raise InexpressibleError
        return above * under, below * divisor

    def value(self, expression: Any) -> Operand:
        """An op's argument. What is not exact is computed by ops, as Python would."""
        try:
            return self.exact(expression)
        except InexpressibleError:
            computed = self._computed(expression)
        is_condition = computed.dtype == "bool"
        if is_condition or expression.is_integer:
            return native.item(ops.to(computed, torch.int64))
        return computed

    def _computed(self, expression: Any) -> Tensor:
        kind = type(expression).__name__
        if expression.is_Symbol and expression in self.values:
            return ops.to(self.values[expression], None)
        if expression.is_Number or expression in (sympy.pi, sympy.E):
            return ops.full([], float(expression), torch.float64)
        parts = [ops.to(self.value(part), torch.float64) for part in expression.args]
        if kind in ("ToFloat", "Identity"):
            return parts[0]
        if expression.is_Relational:
            name = f"{_RELATIONS[expression.rel_op]}.Tensor"
        elif kind.startswith("OpaqueUnaryFn_") and kind != "OpaqueUnaryFn_log2":
            name = kind.removeprefix("OpaqueUnaryFn_")
        elif kind in _TENSOR_OPS:
            name = _TENSOR_OPS[kind]
        else:
            raise UnsupportedError(f"{kind}, in the expression {expression}, is not supported")
        apply = ops.op(f"aten::{name}")
        return apply(parts[0]) if len(parts) == 1 else functools.reduce(apply, parts)
