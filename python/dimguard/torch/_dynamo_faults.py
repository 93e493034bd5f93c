"""Works around Dynamo's wrong simplifications of arithmetic on sizes. The graph is captured again
with Python's arithmetic, so what matters is the branches that Dynamo has already decided."""

import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any

import torch

from dimguard._errors import UnsupportedError
from dimguard.torch._bytecode import Instruction, instructions_of
from dimguard.torch._code import unsupported
from dimguard.torch._graphs import example_of
from dimguard.torch._private import FloorDiv, TracingContext, nodes_ever_in, statically_known_true


def _with_literal_operands(code: CodeType) -> Iterator[tuple[int | None, Instruction]]:
    """Yields (operand, instruction), where operand is the literal int loaded just before, if
    any."""
    listed = [each for _, each in sorted(instructions_of(code).items()) if each.name != "PRECALL"]
    for last, each in itertools.pairwise(listed):
        is_literal = last.name in ("LOAD_CONST", "LOAD_SMALL_INT") and type(last.argument) is int
        yield last.argument if is_literal else None, each


def _may_round_to_tens(code: CodeType) -> bool:
    """Whether the code calls `round` with `ndigits` that is not a non-negative literal."""
    callees: dict[int, Any] = {}  # Names of globals, by the stack slot they were loaded into.
    for digits, each in _with_literal_operands(code):
        callees = {slot: name for slot, name in callees.items() if slot < each.top}
        if each.name == "LOAD_GLOBAL":
            callees[each.top] = each.argument
        elif each.name.startswith("CALL"):
            is_round = callees.pop(each.top + each.effect - 1, None) == "round"
            if is_round and each.argument != 1 and (digits is None or digits < 0):
                return True
    return False


def _refuse_rounding(nodes: list[torch.fx.Node], context: TracingContext) -> None:
    """Dynamo simplifies `round(n, -1)` to `n`, so only the bytecode still has the digits."""
    if any(node._erased and "round" in node.name for node in nodes):
        for code in filter(_may_round_to_tens, set(context.traced_code)):
            what = "under Dynamo, `round` of a dynamic size with digits that may be negative"
            raise unsupported(what, f"{code.co_filename}:{code.co_firstlineno}")


def _sharing_a_symbol(numbers: list[Any], others: list[Any]) -> list[Any]:
    symbols = set().union(*(each.node._expr.free_symbols for each in others))
    return [each for each in numbers if each.node._expr.free_symbols & symbols]


def _misfolded(nodes: list[torch.fx.Node]) -> Iterator[Any]:
    """Yields each quotient that may be `n // a // b` with a negative `b`, which Dynamo folds to
    `n // (a * b)`, also after cancelling a factor. An erased node has lost its operands, except for
    constants, so any earlier number with a symbol in common could have been one."""
    earlier: list[Any] = []
    for node in nodes:
        if not isinstance(number := example_of(node), torch.SymInt):
            continue
        expression = number.node._expr
        if "floordiv" in str(node.target) and expression.has(FloorDiv):
            dividends = _sharing_a_symbol(earlier, [number])
            bases, divisor = [each.node._expr for each in dividends], node.args[1]
            is_nested = any(each.has(FloorDiv) for each in bases)
            # Their common symbol may have cancelled.
            divisors = _sharing_a_symbol(earlier, dividends)
            if isinstance(divisor, int):
                fitting = [x for x in bases if FloorDiv(x, divisor) == expression]
                is_nested = any(each.has(FloorDiv) for each in fitting or bases)
                divisors = [divisor]
            if is_nested and not all(statically_known_true(each >= 0) for each in divisors):
                yield number
        earlier.append(number)


def _specialise(quotient: Any, nodes: list[torch.fx.Node]) -> None:
    """Specialises the quotient's symbols to their example values, where Dynamo's branches are
    right. Refuses if that is not enough: the quotient has no example, Dynamo's range for it
    excludes its true value, or Dynamo gave two different values one expression."""
    env, expression, example = quotient.node.shape_env, quotient.node._expr, quotient.node.hint
    numbers = (each.node for each in map(example_of, nodes) if isinstance(each, torch.SymInt))
    is_merged = any(each._expr == expression and each.hint != example for each in numbers)
    if example is None or is_merged or example not in env.bound_sympy(expression):
        raise UnsupportedError(
            "Dynamo miscomputes `n // a // b` for a dynamic size and a negative `b`; pass "
            "dynamic=False, or write `-(n // a) // -b`"
        )
    for symbol in expression.free_symbols:
        env.evaluate_expr(symbol)


def work_around_arithmetic(graph: torch.fx.GraphModule, context: TracingContext) -> None:
    parts = (each for each in graph.modules() if isinstance(each, torch.fx.GraphModule))
    nodes = [node for each in parts for node in nodes_ever_in(each.graph)]
    _refuse_rounding(nodes, context)
    for quotient in list(_misfolded(nodes)):
        _specialise(quotient, nodes)
