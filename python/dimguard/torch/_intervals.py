"""Approximates a condition that the library cannot express, such as `n ** 0.5 > 3`, by guards.

Rounding preserves the order of floats, so a function that is monotonic in each operand has its
extremes at the corners of a box. The guards describe a box around the example in which the
condition holds.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import sympy

from dimguard.torch._expressions import COMPARISONS, ROUNDINGS, constant_value, fold, function_of
from dimguard.torch._private import Max, Min

_Box = dict[Any, list[int]]  # Lower and upper bounds of integer expressions.

_INT64_LIMITS = (-(2**63), 2**63 - 1)
_CLAMP = 2**62
_MONOTONIC = (
    *(operator.add, operator.sub, operator.mul, operator.neg, operator.not_, min, max, int, float),
    *(math.sqrt, math.exp, math.log, math.log2, math.log10, *ROUNDINGS, *COMPARISONS[2:]),
)
_POWERS = (math.pow, operator.pow)
# Functions that are monotonic while one operand keeps its sign, with that operand's index.
_MONOTONIC_PER_SIGN = dict.fromkeys((abs, *_POWERS), 0)
_MONOTONIC_PER_SIGN |= dict.fromkeys((operator.truediv, operator.floordiv), 1)


def _bounds_of(expression: Any, box: _Box) -> list[Any]:
    """Returns the expression's bounds. Raises ArithmeticError or ValueError if they are unknown."""
    if expression in box or not expression.args:
        return box.get(expression) or [constant_value(expression)] * 2
    function = function_of(expression)
    try:
        spans = [_bounds_of(each, box) for each in expression.args]
        is_point = all(low == high for low, high in spans)
        if function in (operator.eq, operator.ne) and not is_point:
            if max(low for low, _ in spans) <= min(high for _, high in spans):
                raise ArithmeticError
        elif function in _MONOTONIC_PER_SIGN and not is_point:
            low, high = spans[_MONOTONIC_PER_SIGN[function]]
            if low < 0 < high or (function in _POWERS and low < 0 and len(set(spans[1])) > 1):
                raise ArithmeticError
        elif not (
            is_point or function in _MONOTONIC or isinstance(expression, sympy.And | sympy.Or)
        ):
            raise ArithmeticError
        corners = [fold(function, each) for each in itertools.product(*spans)]
        if any(each != each for each in corners):
            raise ArithmeticError
    except (ArithmeticError, ValueError):
        if function in COMPARISONS:
            return [0, 1]
        raise
    return [min(corners), max(corners)]


def _without_min_max(condition: Any, example_of: Callable[[Any], int | None]) -> Any:
    """Replaces each min and max by the operand that wins at the example, plus the conditions for
    that. Interval arithmetic alone could not prove `max(1, k) == k`."""
    point: Any = {each: [example_of(each)] * 2 for each in condition.free_symbols}
    while remaining := [each for each in condition.atoms(Min, Max) if example_of(each) is None]:
        extreme = min(remaining, key=str)
        winner = function_of(extreme)(extreme.args, key=lambda each: _bounds_of(each, point))
        order = [(sympy.Ge if extreme.func is Max else sympy.Le)(winner, x) for x in extreme.args]
        condition = sympy.And(condition.xreplace({extreme: winner}), *order)
    return condition


def guards_for(condition: Any, example_of: Callable[[Any], int | None]) -> list[Any]:
    """Returns guards that imply the condition, and hold at the example. `example_of` returns an
    expression's example value, or None if the library cannot express it."""
    condition, examples = _without_min_max(condition, example_of), {}
    walk = sympy.preorder_traversal(condition)
    for part in walk:
        if part.free_symbols and part.is_integer and (example := example_of(part)) is not None:
            examples[part] = example
            walk.skip()
    box = {part: [example, example] for part, example in examples.items()}
    # Grow the bounds in turn, so that no one of them uses up all the slack.
    steps = {(part, side): 1 for part in box for side in (0, 1)}
    while steps:
        for (part, side), step in list(steps.items()):
            old = box[part][side]
            box[part][side] = (
                min(old + step, _INT64_LIMITS[1]) if side else max(old - step, _INT64_LIMITS[0])
            )
            if box[part][side] != old and _bounds_of(condition, box)[0]:
                steps[part, side] *= 2
            else:
                box[part][side], steps[part, side] = old, step // 2
        steps = {key: step for key, step in steps.items() if step}
    # Clamp very large bounds, so that the guard's own arithmetic cannot overflow.
    return [
        relation(
            part,
            end if abs(examples[part]) > _CLAMP else min(max(end, -_CLAMP), _CLAMP),
            evaluate=False,
        )
        for part, ends in box.items()
        for relation, end in zip((sympy.Ge, sympy.Le), ends, strict=True)
        if end not in _INT64_LIMITS
    ]
