"""The backend of torch.compile. Dynamo keeps its own guards, and hands over a graph with no Python
left in it, which is captured as any function is."""

import dis
import itertools
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import torch
from torch._dynamo.backends import registry
from torch._guards import TracingContext
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._sympy.functions import FloorDiv

from dimguard._errors import DataDependentError, UnsupportedError
from dimguard._options import Options
from dimguard.torch._code import unsupported
from dimguard.torch._compiled import Compiled
from dimguard.torch._dispatch import Dispatcher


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


def _rounds_to_tens(code: CodeType) -> bool:
    """Whether it may call `round` with negative digits."""
    return "round" in code.co_names and any(
        type(last.argval) is int and last.argval < 0 and call.opname.endswith("CALL")
        for last, call in itertools.pairwise(dis.get_instructions(code))
    )


def _distrust_arithmetic(graph: torch.fx.Graph, context: TracingContext) -> None:
    """Dynamo takes `round(n, -1)` for `n`, and `n // 2 // -3` for `n // -6`. The graph no longer
    has the first, nor the second where it only decided a branch."""
    dropped = graph._graph_namespace._used_names - {node.name for node in graph.nodes}
    if any("round" in name for name in dropped):
        for code in filter(_rounds_to_tens, context.traced_code):
            what = "under Dynamo, `round` of a dynamic size with negative digits"
            raise unsupported(what, f"{code.co_filename}:{code.co_firstlineno}")
    env = context.fake_mode.shape_env
    for quotient in {each for guard in env.guards for each in guard.expr.atoms(FloorDiv)}:
        if env.bound_sympy(quotient.args[1]).lower < 0:
            for symbol in quotient.free_symbols:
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
        self.compiled: Compiled[..., Any] = Compiled(Dispatcher(self._run, options, shapes=shapes))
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
