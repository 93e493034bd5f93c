"""The backend of torch.compile. Dynamo keeps its own guards, and hands over a graph with no Python
left in it, which is captured as any function is."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

import torch

from dimguard._options import Options
from dimguard.torch._bytecode import Instruction, instructions_of
from dimguard.torch._code import unsupported
from dimguard.torch._graphs import Graph
from dimguard.torch._private import (
    FloorDiv,
    TracingContext,
    registry,
    tree_leaves,
)
from dimguard.torch._training import for_training


def _steps(code: CodeType) -> Iterator[tuple[int | None, Instruction]]:
    """Yields (operand, instruction), where operand is the literal int loaded just before, if
    any."""
    listed = [each for _, each in sorted(instructions_of(code).items()) if each.name != "PRECALL"]
    for last, each in itertools.pairwise(listed):
        is_literal = last.name in ("LOAD_CONST", "LOAD_SMALL_INT") and type(last.argument) is int
        yield last.argument if is_literal else None, each


def _may_round_to_tens(code: CodeType) -> bool:
    """Whether the code calls `round` with `ndigits` that is not a non-negative literal."""
    callees: dict[int, Any] = {}  # Names of globals, by the stack slot they were loaded into.
    for digits, each in _steps(code):
        callees = {slot: name for slot, name in callees.items() if slot < each.top}
        if each.name == "LOAD_GLOBAL":
            callees[each.top] = each.argument
        elif each.name.startswith("CALL"):
            is_round = callees.pop(each.top + each.effect - 1, None) == "round"
            if is_round and each.argument != 1 and (digits is None or digits < 0):
                return True
    return False


def _distrust_arithmetic(graph: torch.fx.Graph, context: TracingContext) -> None:
    """Works around Dynamo simplifying `round(n, -1)` to `n`, and `n // 2 // -3` to `n // -6`. The
    bytecode is searched because the graph has lost the `round`, and also the division if that only
    decided a branch."""
    codes, env = set(context.traced_code), context.fake_mode.shape_env
    dropped = graph._graph_namespace._used_names - {node.name for node in graph.nodes}
    if any("round" in name for name in dropped):
        for code in filter(_may_round_to_tens, codes):
            what = "under Dynamo, `round` of a dynamic size with digits that may be negative"
            raise unsupported(what, f"{code.co_filename}:{code.co_firstlineno}")
    # Two negative divisors fold into a positive one, so the guards alone may not show them.
    literals = (n for code in codes for n, each in _steps(code) if n and "//" in each.symbol)
    quotients = {each for guard in env.guards for each in guard.expr.atoms(FloorDiv)}
    has_negative = quotients and any(n < 0 for n in literals)
    for each in quotients:
        if has_negative or env.bound_sympy(each.args[1]).lower < 0:
            for symbol in each.free_symbols:
                env.evaluate_expr(symbol)  # Specialise: the branch is right at the example.


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Options | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The callable behind `torch.compile(backend="dimguard")`. Takes the options of
    `dimguard.load`, and ignores `mode`."""
    if context := TracingContext.try_get():
        _distrust_arithmetic(graph.graph, context)
    values = tree_leaves([node.meta.get("example_value") for node in graph.graph.nodes])
    if any(isinstance(each, torch.Tensor) and each.grad_fn for each in values):
        return for_training(graph, example_inputs, options or {})
    return Graph(graph, options or {})


# If Dynamo is importing this module through the entry point, it registers the backend itself.
if "dimguard" not in registry._BACKENDS:
    registry.register_backend(backend, name="dimguard")
