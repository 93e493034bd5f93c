"""Compiles an FX graph from Dynamo or AOTAutograd, which has no Python state left to observe."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch

from dimguard._errors import DataDependentError, UnsupportedError
from dimguard._options import Options
from dimguard.torch._compiled import Compiled
from dimguard.torch._dispatch import Dispatcher
from dimguard.torch._private import statically_known_true
from dimguard.torch._program import Policy


def example_of(node: torch.fx.Node) -> Any:
    """Returns the node's example value, which Dynamo and AOTAutograd keep under different keys."""
    return node.meta.get("val", node.meta.get("example_value"))


class Symbols:
    """The symbolic sizes that one of AOTAutograd's graphs takes as arguments."""

    def __init__(self, graph: torch.fx.Graph) -> None:
        numbers = enumerate(map(example_of, graph.find_nodes(op="placeholder")))
        self._positions = {n.node.expr: k for k, n in numbers if isinstance(n, torch.SymInt)}

    def shape_like(self, example: torch.Tensor) -> Callable[[Sequence[Any]], list[int]] | None:
        """Returns a function from a call's arguments to the tensor's sizes, or None if they do not
        decide those."""
        sizes = [sympy.sympify(_dim_of(n)) for n in example.shape]
        symbols = set().union(*(each.free_symbols for each in sizes))
        if symbols - self._positions.keys():
            return None

        def shape(args: Sequence[Any]) -> list[int]:
            values = {each: sympy.Integer(args[self._positions[each]]) for each in symbols}
            return [operator.index(each.xreplace(values)) for each in sizes]

        return shape


def _dim_of(size: Any) -> Any:
    """An int, or a SymPy expression."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_Integer else size.node.expr


def _is_float_argument(node: torch.fx.Node) -> bool:
    """Dynamo passes a dynamic float as a tensor, on which the graph calls `item`."""
    is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
    example = example_of(node)
    return is_wrapped and example.dtype == torch.float64 and example.ndim == 0


class Graph:
    """A compiled FX graph. Dynamo passes each symbolic size as a separate argument. This class
    reads the size from its tensor instead, so that the two are known to be equal."""

    def __init__(self, graph: torch.fx.GraphModule, options: Options) -> None:
        nodes = graph.graph.find_nodes(op="placeholder")
        examples = dict(enumerate(map(example_of, nodes)))
        tensors = {k: each for k, each in examples.items() if isinstance(each, torch.Tensor)}
        sizes = {(k, axis): n for k, each in tensors.items() for axis, n in enumerate(each.shape)}
        axes = {
            _dim_of(n): position for position, n in sizes.items() if not isinstance(_dim_of(n), int)
        }
        numbers = {k: _dim_of(n) for k, n in examples.items() if isinstance(n, torch.SymInt)}
        self._graph = graph
        # For each size argument, the index of a tensor argument that has that size, and the axis.
        self._sizes = {k: axes[dim] for k, dim in numbers.items() if dim in axes}
        self._passed = [k for k in examples if k not in self._sizes]  # The other arguments.
        self._floats = {k for k in tensors if _is_float_argument(nodes[k])}

        names = {dim: str(dim) if dim.is_Symbol else f"d{k}" for k, dim in enumerate(axes)}
        shapes = [
            [names.get(dim, dim) for dim in map(_dim_of, tensors[k].shape)]
            if k in tensors
            else None
            for k in self._passed
        ]
        # Dynamo compiles separate graphs for the sizes 0 and 1, so the survey can skip them.
        above_1 = [
            name for dim, name in names.items() if statically_known_true(sizes[axes[dim]] >= 2)
        ]
        options = {"policy": "dynamic", "assume": [f"{name} >= 2" for name in above_1], **options}
        dispatcher = Dispatcher(self._run, options, Policy(), shapes)
        self.compiled: Compiled[..., Any] = Compiled(dispatcher)
        self._floats_are_constant = False

    def _run(self, *passed: Any) -> Any:
        args = dict(zip(self._passed, passed, strict=True))
        args |= {k: args[position].size(axis) for k, (position, axis) in self._sizes.items()}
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
        # An op may need a float argument as a constant, so retry with the floats specialised.
        self._floats_are_constant = True
        return self(*args)
