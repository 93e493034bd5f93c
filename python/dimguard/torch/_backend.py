"""The backend of torch.compile. Dynamo keeps its own guards, and hands over a graph with no Python
left in it, which is captured as any function is."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from dimguard._options import Options
from dimguard.torch._dynamo_faults import work_around_arithmetic
from dimguard.torch._graphs import Graph
from dimguard.torch._private import TracingContext, registry, tree_leaves
from dimguard.torch._training import for_training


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
        work_around_arithmetic(graph, context)
    values = tree_leaves([node.meta.get("example_value") for node in graph.graph.nodes])
    if any(isinstance(each, torch.Tensor) and each.grad_fn for each in values):
        return for_training(graph, example_inputs, options or {})
    return Graph(graph, options or {})


# If Dynamo is importing this module through the entry point, it registers the backend itself.
if "dimguard" not in registry._BACKENDS:
    registry.register_backend(backend, name="dimguard")
