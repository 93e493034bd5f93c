"""Outputs that the loss ignores. Eager mode never runs their part of the backward pass, whereas
AOTAutograd runs it on zeros, which gives parameters zeros or NaN in place of None."""

import functools
import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

import torch

from dimguard._errors import UnsupportedError
from dimguard.torch._graphs import example_of
from dimguard.torch._hooks import registry, skip_none
from dimguard.torch._private import TracingContext, tree_leaves, tree_map

aten = torch.ops.aten

_Gradients = Sequence[torch.Tensor | None]


def _upstream_nodes(roots: Iterable[Any], excluded: Container[Any] = ()) -> Iterator[Any]:
    pending, seen = list(roots), {None}
    while pending:
        if (node := pending.pop()) not in seen and node not in excluded:
            seen.add(node)
            pending += [each for each, _ in node.next_functions]
            yield node


def _custom_nodes(roots: Iterable[Any], excluded: Container[Any] = ()) -> Iterator[Any]:
    """Yields the autograd nodes of custom Functions, in Python or C++, from these nodes back."""
    return (
        x for x in _upstream_nodes(roots, excluded) if _is_in_python(x) or "CppNode" in x.name()
    )


def _is_in_python(node: Any) -> bool:
    return isinstance(node, torch.autograd.function.BackwardCFunction)


def _nodes_of(values: Any) -> list[Any]:
    return [each.grad_fn for each in tree_leaves(values) if torch.is_tensor(each)]


def _skip_if_unused(reference: Callable[[], Any], gradients: _Gradients) -> None:
    """Skips a custom Function's backward if it got no gradient, where the engine would call it with
    zeros. The engine looks the method up on the node, so an attribute there overrides it."""
    is_unused = all(each is None for each in gradients)
    if (node := reference()) is None:
        if is_unused:
            raise UnsupportedError(
                "the loss ignores the only outputs that use a C++ Function's result; detach them "
                "inside the compiled function"
            )
        return
    nothing = (None,) * len(node.needs_input_grad)
    for name in ("apply", "apply_boxed"):
        vars(node).pop(name, None)
        if is_unused:
            setattr(node, name, lambda *_: nothing)


def _skip_unused_sources(
    sources: Sequence[Any], input_gradients: _Gradients, output_gradients: _Gradients
) -> None:
    """Skips the hooks and custom Functions upstream of the graph's inputs that got no gradient,
    since the engine still visits those nodes."""
    if any(each is None for each in output_gradients):
        roots = [
            node for node, result in zip(sources, input_gradients, strict=True) if result is None
        ]
        skip_none(list(_upstream_nodes(roots)))
        for node in _custom_nodes(roots):
            if not node.metadata.get("dimguard"):
                node.metadata["dimguard"] = True
                reference = weakref.ref(node) if _is_in_python(node) else lambda: None
                registry.add(node.register_prehook, functools.partial(_skip_if_unused, reference))


def without_materialized_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps AOTAutograd's result, so that its backward graph gets None for an unused output."""

    # With `functools.wraps`, Dynamo would take this for its own wrapper, and strip it.
    def call(*args: Any) -> Any:
        tensors = list(filter(torch.is_tensor, args))
        earlier = set(_nodes_of([tensors, [each._base for each in tensors]]))
        results = function(*args)
        # AOTAutograd's node may lie behind views of its results, or copies into mutated inputs.
        for node in _custom_nodes(_nodes_of([tensors, results]), earlier):
            node.set_materialize_grads(False)
            sources = [each for each, _ in node.next_functions]
            earlier.update(sources)
            registry.add(node.register_hook, functools.partial(_skip_unused_sources, sources))
        return results

    return call


def _tied(values: _Gradients, gradients: _Gradients) -> tuple[torch.Tensor | None, ...]:
    """Returns the same values, as nodes that depend on each of the gradients."""

    def tie(value: torch.Tensor) -> torch.Tensor:
        zeros = (each.new_zeros((), dtype=value.dtype) for each in gradients if each is not None)
        return functools.reduce(torch.sub, zeros, value)

    return tuple(None if each is None else tie(each) for each in values)


def _tie_custom_nodes(*values: Any) -> None:
    for node in _custom_nodes(_nodes_of(values)):
        node.register_prehook(lambda gradients: _tied(gradients, gradients))
        node.register_hook(_tied)


class _Together(torch.autograd.Function):
    """An identity whose one autograd node joins the gradients of all its values."""

    @staticmethod
    def forward(_: Any, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(each.clone() for each in values)

    @staticmethod
    def backward(_: Any, *gradients: Any) -> Any:
        return gradients


def _through_one_node(values: Any) -> Any:
    wanted = [x for x in tree_leaves(values) if torch.is_tensor(x) and x.requires_grad]
    result = dict(zip(map(id, wanted), _Together.apply(*wanted), strict=True))
    return tree_map(lambda each: result.get(id(each), each), values)


def keep_functions_whole(module: torch.fx.GraphModule) -> None:
    """Eager mode runs all of a custom Function's backward or none, with zeros for its unused
    outputs. Tracing inlines that backward, so this makes each of its results depend on all of its
    incoming gradients."""
    graph = module.graph
    for node in list(graph.nodes):
        # In eager mode, such a checkpoint is a custom Function too.
        is_checkpoint = node.target is torch.ops.higher_order.tag_activation_checkpoint
        if is_checkpoint and node.kwargs.get("use_reentrant") is not False:
            users = list(node.users)
            with graph.inserting_after(node):
                joined = graph.call_function(_through_one_node, (node,))
            for each in users:
                each.replace_input_with(node, joined)
    output = graph.output_node()
    with graph.inserting_before(output):
        graph.call_function(_tie_custom_nodes, (*output.args, *graph.find_nodes(op="placeholder")))
    module.recompile()


def uses_set_materialize_grads() -> bool:
    """Whether a traced Function may have asked for None in place of zeros, which Dynamo ignores."""
    codes = context.traced_code if (context := TracingContext.try_get()) else []
    return any("set_materialize_grads" in code.co_names for code in codes)


def has_multi_output_function(module: torch.fx.GraphModule) -> bool:
    """Whether a traced Function has several results, so that one may get no gradient."""
    graphs = (each.graph for each in module.modules() if isinstance(each, torch.fx.GraphModule))
    return any(
        node.target is torch.ops.higher_order.autograd_function_apply
        and len(tree_leaves(example_of(node))) > 1
        for graph in graphs
        for node in graph.nodes
    )


def is_tangent(node: torch.fx.Node) -> bool:
    """Whether an argument of the graph is an output's gradient."""
    return node.name.startswith("tangents")


def _is_differentiable(node: Any) -> bool:
    values = tree_leaves(example_of(node)) if isinstance(node, torch.fx.Node) else []
    return any(torch.is_tensor(x) and (x.is_floating_point() or x.is_complex()) for x in values)


def _refuse_constant_gradients(graph: torch.fx.Graph, gradients: set[torch.fx.Node]) -> None:
    """Some ops, such as `copysign`, return a gradient that does not depend on the one they were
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
