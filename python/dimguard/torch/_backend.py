"""The backend of torch.compile. Dynamo keeps its own guards, and hands over a graph with no Python
left in it, which is captured as any function is."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any

import torch

from dimguard._errors import DataDependentError, UnsupportedError
from dimguard._options import Options
from dimguard.torch._bytecode import Instruction, instructions_of
from dimguard.torch._code import unsupported
from dimguard.torch._compiled import Compiled
from dimguard.torch._dispatch import Dispatcher
from dimguard.torch._private import FloorDiv, TracingContext, registry, statically_known_true
from dimguard.torch._program import Policy


def _dim_of(size: Any) -> Any:
    """An int, or a SymPy expression."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_Integer else size.node.expr


def _is_float_argument(node: torch.fx.Node) -> bool:
    """Dynamo passes a float that varies as a tensor, of which the graph takes the item."""
    is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
    example = node.meta["example_value"]
    return is_wrapped and example.dtype == torch.float64 and example.ndim == 0


def _steps(code: CodeType) -> Iterator[tuple[int | None, Instruction]]:
    """Each instruction, after its last operand if that is a literal int."""
    listed = [each for _, each in sorted(instructions_of(code).items()) if each.name != "PRECALL"]
    for last, each in itertools.pairwise(listed):
        is_literal = last.name in ("LOAD_CONST", "LOAD_SMALL_INT") and type(last.argument) is int
        yield last.argument if is_literal else None, each


def _may_round_to_tens(code: CodeType) -> bool:
    """Whether it calls `round` with digits that are not plainly 0 or more."""
    callees: dict[int, Any] = {}  # Globals, by the slots that they were loaded to.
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
    """Dynamo takes `round(n, -1)` for `n`, and `n // 2 // -3` for `n // -6`. The graph no longer
    has the first, nor the second where it only decided a branch."""
    codes, env = set(context.traced_code), context.fake_mode.shape_env
    dropped = graph._graph_namespace._used_names - {node.name for node in graph.nodes}
    if any("round" in name for name in dropped):
        for code in filter(_may_round_to_tens, codes):
            what = "under Dynamo, `round` of a dynamic size with digits that may be negative"
            raise unsupported(what, f"{code.co_filename}:{code.co_firstlineno}")
    # Two negative divisors in a row leave a positive one.
    literals = (n for code in codes for n, each in _steps(code) if n and "//" in each.symbol)
    quotients = {each for guard in env.guards for each in guard.expr.atoms(FloorDiv)}
    has_negative = quotients and any(n < 0 for n in literals)
    for each in quotients:
        if has_negative or env.bound_sympy(each.args[1]).lower < 0:
            for symbol in each.free_symbols:
                env.evaluate_expr(symbol)  # The branch is right at the example, so fix that.


class _Graph:
    """Dynamo passes each symbolic size as an argument of its own. Here it is read from its tensor
    instead, so that the two are known to be equal."""

    def __init__(self, graph: torch.fx.GraphModule, options: Options) -> None:
        nodes = graph.graph.find_nodes(op="placeholder")
        examples = dict(enumerate(node.meta["example_value"] for node in nodes))
        tensors = {k: each for k, each in examples.items() if isinstance(each, torch.Tensor)}
        sizes = {(k, axis): n for k, each in tensors.items() for axis, n in enumerate(each.shape)}
        axes = {_dim_of(n): place for place, n in sizes.items() if not isinstance(_dim_of(n), int)}
        numbers = {k: _dim_of(n) for k, n in examples.items() if isinstance(n, torch.SymInt)}
        self._graph = graph
        self._sizes = {k: axes[dim] for k, dim in numbers.items() if dim in axes}
        self._passed = [k for k in examples if k not in self._sizes]
        self._floats = {k for k in tensors if _is_float_argument(nodes[k])}

        names = {dim: str(dim) if dim.is_Symbol else f"d{k}" for k, dim in enumerate(axes)}
        shapes = [
            [names.get(dim, dim) for dim in map(_dim_of, tensors[k].shape)]
            if k in tensors
            else None
            for k in self._passed
        ]
        # Dynamo makes other graphs for the sizes 0 and 1, so there is no need to look there.
        large = [
            name for dim, name in names.items() if statically_known_true(sizes[axes[dim]] >= 2)
        ]
        options = {"policy": "dynamic", "assume": [f"{name} >= 2" for name in large], **options}
        dispatcher = Dispatcher(self._run, options, Policy(), shapes)
        self.compiled: Compiled[..., Any] = Compiled(dispatcher)
        self._floats_are_constant = False

    def _run(self, *passed: Any) -> Any:
        args = dict(zip(self._passed, passed, strict=True))
        args |= {k: args[place].size(axis) for k, (place, axis) in self._sizes.items()}
        for k in self._floats:
            args[k] = torch.as_tensor(args[k], dtype=torch.float64)
        return self._graph.forward(*(args[k] for k in range(len(args))))

    def __call__(self, *args: Any) -> Any:
        if self._floats_are_constant:
            args = tuple(float(x) if k in self._floats else x for k, x in enumerate(args))
        try:
            return self.compiled(*[args[k] for k in self._passed])
        except (DataDependentError, UnsupportedError):
            if self._floats_are_constant or not self._floats:
                raise
        # An op needs one of them as a plain number.
        self._floats_are_constant = True
        return self(*args)


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Options | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(backend="dimguard")` calls. It takes the options of `dimguard.load`, and
    is the same in every mode."""
    if context := TracingContext.try_get():
        _distrust_arithmetic(graph.graph, context)
    return _Graph(graph, options or {})


# It is known already if Dynamo is importing this by the entry point, and will then register it.
if "dimguard" not in registry._BACKENDS:
    registry.register_backend(backend, name="dimguard")
