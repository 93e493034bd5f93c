"""Symbolic numbers for the captured code, with exactly Python's arithmetic.

PyTorch's symbolic numbers lack some operators, and SymPy reassociates floats and mishandles
negative divisors. So PyTorch sees only integer polynomials and divisions by positive numbers. All
else is an opaque function.
"""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Container
from typing import Any

import sympy
import torch

from dimguard.torch._expressions import COMPARISONS, INT64, ROUNDINGS, is_inexact, opaque
from dimguard.torch._private import Mod, PythonMod, SymNode, examples_of
from dimguard.torch._text import example_of

_Function = Callable[..., Any]

_BITWISE = (operator.and_, operator.or_, operator.xor)
_LOGARITHMS = (math.log, math.log2, math.log10)
_FLOAT_OPS = (operator.truediv, math.pow, math.sqrt, math.exp, math.sin, math.cos, *_LOGARITHMS)

# The domain on which each function returns a float or an int64 without raising. `a != a` admits
# NaN.
_DOMAINS: dict[Any, _Function] = {
    **dict.fromkeys((operator.truediv, operator.floordiv, operator.mod), lambda _, b: b != 0),
    **dict.fromkeys((operator.lshift, operator.rshift), lambda _, b: b >= 0),
    **dict.fromkeys(ROUNDINGS, lambda a: (a > -(2.0**63)) & (a < 2.0**63)),
    **dict.fromkeys(_LOGARITHMS, lambda a: (a > 0) | (a != a)),
    **dict.fromkeys((math.sin, math.cos), lambda a: abs(a) != math.inf),
    math.sqrt: lambda a: (a >= 0) | (a != a),
    math.pow: lambda a, b: (a > 0) | (a != a) | ((b >= 0) | (a != 0)) & ((b % 1 == 0) | (a == 0)),
}


class _Number:
    node: Any

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Reports int, float or bool to `isinstance` and to class patterns."""
        return self.node.pytype

    def __getattr__(self: Any, name: str) -> Any:
        of_zero = getattr(self.__class__(), name)
        if callable(of_zero):
            return getattr(specialise(self), name)
        return +self if name in ("real", "numerator") else of_zero

    def __repr__(self) -> str:
        return repr(example_of(self))

    def __format__(self, specification: str) -> str:
        return format(example_of(self), specification)

    def __hash__(self) -> int:
        return hash(specialise(self))

    def __bool__(self: Any) -> bool:
        return specialise(self if type(self) is Bool else self != 0)

    def __float__(self) -> float:
        return float(specialise(self))

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def __reduce_ex__(self, protocol: object) -> Any:
        return self.__class__, (specialise(self),)

    def __round__(self, digits: Any = None) -> Any:
        if digits is None:
            return _apply(round, self)
        if isinstance(self, float):
            return round(specialise(self), digits)  # Python rounds in decimal, so specialise.
        n, unit = _int(self), 10 ** max(-operator.index(digits), 0)
        return n if unit == 1 else (n + unit // 2 - 1 + n // unit % 2) // unit * unit

    def is_integer(self: Any) -> Any:
        return self % 1 == 0


class Int(_Number, torch.SymInt):
    def bit_length(self) -> Any:
        return _opaque(int.bit_length, int, self)


class Float(_Number, torch.SymFloat):
    pass


class Bool(_Number, torch.SymBool):
    def __index__(self) -> int:
        return int(specialise(self))


# Between PyTorch's symbolic types and this module's. A type in `_TO_TORCH` is this module's.
_FROM_TORCH = {torch.SymInt: Int, torch.SymFloat: Float, torch.SymBool: Bool}
_TO_TORCH = {ours: theirs for theirs, ours in _FROM_TORCH.items()}
# The Python type that each symbolic type stands for.
PLAIN_KINDS: dict[Any, type[Any]] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
PLAIN_KINDS |= {Int: int, Float: float, Bool: bool}
SYMBOLIC = tuple(PLAIN_KINDS)


def map_nested(value: Any, convert: _Function, kinds: Container[type]) -> Any:
    """Applies `convert` to each value of the given types, inside tuples, lists, dicts and
    slices."""
    kind = type(value)
    if kind not in (tuple, list, torch.Size, dict, slice):
        return convert(value) if kind in kinds else value
    old = value.values() if kind is dict else value.__reduce__()[1] if kind is slice else value
    new = [map_nested(each, convert, kinds) for each in old]
    if all(map(operator.is_, old, new)):
        return value
    if kind is dict:
        return dict(zip(value, new, strict=True))
    return slice(*new) if kind is slice else kind(new)


def wrap(value: Any) -> Any:
    """Replaces PyTorch's symbolic numbers with this module's."""
    return map_nested(value, lambda x: _FROM_TORCH[type(x)](x.node), _FROM_TORCH)


def unwrap(value: Any) -> Any:
    return map_nested(value, lambda x: _TO_TORCH[type(x)](x.node), _TO_TORCH)


def specialise(number: Any) -> Any:
    """Specialises a symbolic number: returns its example value, and guards on that value."""
    if type(number) not in _TO_TORCH:
        return number
    node = number.node
    if node.pytype is not float or not node.has_hint():
        return node.pytype(node.evaluate())
    # An equality guard would confuse -0.0 with 0.0.
    for symbol in sorted(node.expr.free_symbols, key=str):
        node.shape_env.evaluate_expr(symbol)
    return node.hint


def _example_of(number: Any) -> Any:
    """Returns the example value, or None for a data-dependent number."""
    return number.node.hint if type(number) in _TO_TORCH else number


def _holds(condition: Any) -> bool:
    """Decides a condition, with a guard if it is on sizes or an assertion if it is on data."""
    return condition.node.expect_true("", 0) if type(condition) is Bool else condition


def _opaque(function: _Function, kind: type, *operands: Any) -> Any:
    """Returns a symbolic number of type `kind` for a call that SymPy must not rewrite."""
    env = next(each.node.shape_env for each in operands if type(each) in _TO_TORCH)
    examples = list(map(_example_of, operands))
    try:
        hint = None if None in examples else kind(function(*examples))
    except OverflowError:
        return function(*map(specialise, operands))
    parts = [each.node._expr if type(each) in _TO_TORCH else each for each in operands]
    expression = opaque(function, kind is not float, *parts)
    if kind is bool:  # SymPy would rewrite `not a < b` as `a >= b`, which is wrong for NaN.
        expression = sympy.Ne(expression, 0)
    result = {int: Int, float: Float, bool: Bool}[kind](SymNode(expression, env, kind, hint))
    # A difference in the last bit could change an int or a branch, so those are specialised.
    is_discrete = kind is int or (kind is bool and hint is not None)
    return specialise(result) if is_discrete and is_inexact(expression) else result


def _bitwise_and(a: Any, b: Any) -> Any:
    """`a & b`. A run of ones in a constant is the difference of two remainders."""
    a, mask = (a, b) if type(a) is Int else (b, a)
    if type(mask) is Int:
        return _opaque(operator.and_, int, a, mask)
    if mask < 0:
        return a - _bitwise_and(a, ~mask)
    edges = [k for k in range(1, 64) if (mask ^ mask << 1) >> k & 1]
    return sum(-(a % 2**k) if mask >> k & 1 else a % 2**k for k in edges)


def _power(a: Any, b: Any) -> Any:
    if not _holds(b >= 0):
        return _apply(operator.pow, _float(a), b)
    if type(a) is int and a == 2 and _holds(b < 63):
        return _opaque(operator.lshift, int, 1, b)
    return math.prod([a] * b) if b < 64 else specialise(a) ** specialise(b)


_INTEGER_REWRITES: dict[Any, _Function] = {
    operator.and_: _bitwise_and,
    operator.or_: lambda a, b: a - (a & b) + b,
    operator.xor: lambda a, b: (a | b) - (a & b),
    operator.invert: lambda a: -1 - a,
    operator.lshift: lambda a, b: a * 2**b,
    operator.rshift: lambda a, b: a // 2**b,
    operator.pow: _power,
}


def _size_padded_by(a: Any, unit: int) -> Any:
    """Returns `n` if `a % unit` is the padding of a size `n`, as in `-n % 8` and `(8 - n % 8) % 8`,
    or else None. Rewriting the padding with a quotient lets PyTorch see that the padded size is a
    multiple, which saves many guards."""

    def congruent(term: Any) -> Any:
        return term.args[0] if isinstance(term, Mod | PythonMod) and term.args[1] == unit else term

    env, terms = a.node.shape_env, sympy.Add.make_args(-a.node._expr)
    offset, n = sympy.Add(*map(congruent, terms)).as_coeff_Add()
    example = sympy.sympify(n.xreplace(examples_of(env)))
    is_size = n.free_symbols and example.is_Integer and env.bound_sympy(n).lower >= 0
    return Int(SymNode(n, env, int, int(example))) if is_size and offset % unit == 0 else None


def _apply_to_integers(function: _Function, *operands: Any) -> Any:
    if function in _INTEGER_REWRITES:
        return _INTEGER_REWRITES[function](*operands)
    if function in (operator.floordiv, operator.mod):
        b = operands[1]
        if (b.node.shape_env.bound_sympy(b.node.expr).lower if type(b) is Int else b) < 0:
            return _opaque(function, int, *operands)
        if (
            function is operator.mod
            and type(b) is int
            and (n := _size_padded_by(*operands)) is not None
        ):
            return (n + b - 1) // b * b - n
    result = wrap(function(*unwrap(operands)))
    return result if (_example_of(result) or 0) in INT64 else specialise(result)


def _apply_to_floats(function: _Function, *operands: Any) -> Any:
    # Python compares an int with a float, and divides two ints, without rounding them first.
    ints = [each for each in operands if isinstance(each, int)]
    is_unrounded = function in COMPARISONS or (function is operator.truediv and len(ints) == 2)
    if not is_unrounded or all(_holds((n <= 2**53) & (n >= -(2**53))) for n in ints):
        kind = bool if function in COMPARISONS else int if function in ROUNDINGS else float
        result = _opaque(function, kind, *operands)
        if function not in (math.pow, math.exp) or _holds(abs(result) != math.inf):
            return result
    return function(*map(specialise, operands))


def _apply(function: _Function, *operands: Any) -> Any:
    """Applies a Python function symbolically. Outside its domain, specialises the operands and lets
    Python compute the result or raise."""
    if function in _BITWISE and all(isinstance(each, bool) for each in operands):
        a, b = operands
        return a != b if function is operator.xor else wrap(function(*unwrap(operands)))
    operands = tuple(_float(each) if isinstance(each, float) else _int(each) for each in operands)
    is_integral = function not in _FLOAT_OPS and all(isinstance(each, int) for each in operands)
    if is_integral and function in ROUNDINGS:
        return operands[0]
    actual = math.pow if function is operator.pow and not is_integral else function
    fit = all(each in INT64 for each in operands if type(each) is int) or actual in COMPARISONS
    is_symbolic = fit and any(type(each) in _TO_TORCH for each in operands)
    is_defined = is_integral or actual not in _INTEGER_REWRITES
    if (
        is_symbolic
        and is_defined
        and (actual not in _DOMAINS or _holds(_DOMAINS[actual](*operands)))
    ):
        return (_apply_to_integers if is_integral else _apply_to_floats)(actual, *operands)
    return function(*map(specialise, operands))


def _method(function: _Function, order: int = 1) -> _Function:
    """Makes an operator's special method. An `order` of -1 makes the reflected one."""

    def method(*operands: Any) -> Any:
        if len(operands) < 3 and all(isinstance(each, int | float) for each in operands):
            a, *b = operands[::order]
            return (a // b[0], a % b[0]) if function is divmod else _apply(function, a, *b)
        is_number = isinstance(operands[1], numbers.Number) and not hasattr(operands[1], "dtype")
        return function(*map(specialise, operands[::order])) if is_number else NotImplemented

    return method


_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor"
for _each in (*(getattr(operator, name) for name in _BINARY.split()), divmod):
    setattr(_Number, f"__{_each.__name__.rstrip('_')}__", _method(_each))
    setattr(_Number, f"__r{_each.__name__.rstrip('_')}__", _method(_each, -1))
for _each in (*COMPARISONS, operator.neg, operator.pos, operator.invert, abs, *ROUNDINGS[:3]):
    setattr(_Number, f"__{_each.__name__}__", _method(_each))


def _item(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value


def _int(value: Any = 0, /, *args: Any, **kwargs: Any) -> Any:
    value = _item(value)
    if type(value) not in _TO_TORCH or args or kwargs:
        return int(value, *args, **kwargs)
    if type(value) is Bool:
        return _opaque(int, int, value)
    return value if type(value) is Int else math.trunc(value)


def _float(value: Any = 0.0, /) -> Any:
    value = _item(value)
    if type(value) not in _TO_TORCH:
        return float(value)
    return value if type(value) is Float else _opaque(float, float, _int(value))


def _apply_math(function: _Function, *operands: Any) -> Any:
    if function is math.log and len(operands) == 2:
        return _apply_math(math.log, operands[0]) / _apply_math(math.log, operands[1])
    operands = tuple(map(_item, operands))
    are_real = all(isinstance(each, int | float) for each in operands)
    return _apply(function, *operands) if are_real else function(*operands)


def _min_or_max(function: _Function, symbolic: _Function, *args: Any, **kwargs: Any) -> Any:
    items = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
    if kwargs or len(items) < 2 or any(type(each) not in (int, Int) for each in items):
        return function(*args, **kwargs)
    return wrap(functools.reduce(symbolic, unwrap(items)))


# Replacements for functions that would specialise a symbolic number, or compute it differently from
# Python.
STAND_INS: dict[Any, _Function] = {
    **dict.fromkeys((int, torch.sym_int), _int),
    **dict.fromkeys((float, torch.sym_float), _float),
    **{each: functools.partial(_apply_math, each) for each in _FLOAT_OPS[1:]},
    torch.sym_sqrt: functools.partial(_apply_math, math.sqrt),
    len: lambda x, /: x.size(0) if isinstance(x, torch.Tensor) and x.dim() else len(x),
    min: functools.partial(_min_or_max, min, torch.sym_min),
    max: functools.partial(_min_or_max, max, torch.sym_max),
    torch.Size.numel: math.prod,
}
