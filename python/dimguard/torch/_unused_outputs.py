"""Outputs that the loss ignores. Eager mode never runs their part of the backward pass, whereas
AOTAutograd runs it on zeros, which gives parameters zeros or NaN in place of None."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from dimguard._errors import UnsupportedError
from dimguard.torch._graphs import example_of
from dimguard.torch._private import tree_leaves

aten = torch.ops.aten


def without_materialized_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps AOTAutograd's result, so that its backward graph gets None for an unused output."""

    # With `functools.wraps`, Dynamo would take this for its own wrapper, and strip it.
    def call(*args: Any) -> Any:
        tensors = list(filter(torch.is_tensor, args))
        bases = [each._base for each in tensors if each._base is not None]
        earlier = {None, *(each.grad_fn for each in tensors + bases)}
        results = function(*args)
        # AOTAutograd's node may lie behind views of its results, or copies into mutated inputs.
        pending = [x.grad_fn for x in tensors + tree_leaves(results) if torch.is_tensor(x)]
        while pending:
            if (node := pending.pop()) in earlier:
                continue
            if hasattr(node, "set_materialize_grads"):
                node.set_materialize_grads(False)
            else:
                pending += [each for each, _ in node.next_functions]
        return results

    return call


def is_tangent(node: torch.fx.Node) -> bool:
    """Whether an argument of the graph is an output's gradient."""
    return node.name.startswith("tangents")


def _is_differentiable(node: Any) -> bool:
    values = tree_leaves(example_of(node)) if isinstance(node, torch.fx.Node) else []
    return any(torch.is_tensor(x) and (x.is_floating_point() or x.is_complex()) for x in values)


def _refuse_constant_gradients(graph: torch.fx.Graph, gradients: set[torch.fx.Node]) -> None:
    """A custom backward function may return a gradient that does not depend on the one it was
    given. Nothing then says whether it belongs to an unused output."""
    sums = graph.find_nodes(op="call_function", target=aten.add.Tensor)
    for node in [graph.output_node(), *gradients.intersection(sums)]:
        if any(_is_differentiable(x) and x not in gradients for x in node.all_input_nodes):
            raise UnsupportedError(
                "the loss ignores an output, and a gradient that depends on no output may belong "
                "to it; detach that output inside the compiled function"
            )


def prune(graph: torch.fx.Graph, missing: Iterable[int]) -> None:
    """Removes from a backward graph what follows only from the inputs at these indices. Such a
    gradient becomes None as a result, and zeros where it meets one from a used output."""
    inputs = graph.find_nodes(op="placeholder")
    gradients = set(filter(is_tangent, inputs))
    unused = {inputs[place] for place in missing}
    for node in graph.nodes:
        sources = gradients.intersection(node.all_input_nodes)
        if sources and node.op != "output" and _is_differentiable(node):
            gradients.add(node)
            unused |= {node} if sources <= unused else set()
    _refuse_constant_gradients(graph, gradients)
    for node in [each for each in graph.nodes if each in gradients and each not in unused]:
        for source in [each for each in node.all_input_nodes if each in unused]:
            with graph.inserting_before(node):
                node.replace_input_with(source, graph.call_function(aten.zeros_like, (source,)))
    output = graph.output_node()
    output.args = (tuple(None if each in unused else each for each in output.args[0]),)
    graph.eliminate_dead_code(lambda node: node not in unused or node.op == "placeholder")
