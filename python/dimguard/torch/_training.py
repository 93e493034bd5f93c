"""Training: AOTAutograd makes a forward and a backward graph, and each is compiled by itself."""

import contextlib
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from dimguard._errors import UnsupportedError
from dimguard._options import Options
from dimguard.torch._graphs import Graph, Symbols, example_of
from dimguard.torch._lineage import tracks_gradients
from dimguard.torch._masks import Masks, draws_mask
from dimguard.torch._private import (
    aot_autograd,
    decomposition_table,
    min_cut_rematerialization_partition,
    without_first_call_checks,
)
from dimguard.torch._rules.cuda import unfused_attention
from dimguard.torch._unused_outputs import (
    has_multi_output_function,
    is_tangent,
    keep_functions_whole,
    prune,
    uses_set_materialize_grads,
    without_materialized_gradients,
)

aten = torch.ops.aten

_VIEWS = (aten.view.default, aten._unsafe_view.default)
# Under autocast, these ops' traced statistics have a dtype that their kernels would refuse.
_DECOMPOSED = (aten.native_layer_norm_backward.default, aten.native_group_norm_backward.default)
_DENSE = {"memory_format": torch.contiguous_format}


def _reads_strides(module: torch.fx.GraphModule) -> bool:
    return any("strided" in str(node.target) for node in module.graph.nodes)


def _make_dense(module: torch.fx.GraphModule, first: int) -> None:
    """Clones the outputs from index `first` on to contiguous memory. In eager mode's layout they
    would be copied on the way out of one graph, and again on the way into the next."""
    output = module.graph.output_node()
    results = list(output.args[0])
    with module.graph.inserting_before(output):
        for position, node in list(enumerate(results))[first:]:
            is_created = isinstance(node, torch.fx.Node) and node.op != "placeholder"
            if is_created and isinstance(example_of(node), torch.Tensor):
                results[position] = module.graph.call_function(aten.clone.default, (node,), _DENSE)
                results[position].meta = node.meta
    output.args = (tuple(results),)


def _copy_of(module: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Returns a copy to edit, since AOTAutograd keeps using the original."""
    graph = torch.fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    return torch.fx.GraphModule(module, graph)


def _zeros_for(graph: torch.fx.Graph, position: int) -> Callable[[Sequence[Any]], torch.Tensor]:
    """Returns a function that makes a missing argument, whose sizes the graph may still read."""
    example = example_of(graph.find_nodes(op="placeholder")[position])
    if (shape := Symbols(graph).shape_like(example)) is None:
        raise UnsupportedError("the loss ignores an output whose sizes depend on data; detach it")
    return lambda args: torch.zeros(shape(args), dtype=example.dtype, device=example.device)


def _refuse_create_graph() -> None:
    """Refuses a backward pass under `create_graph`. AOTAutograd refuses a second derivative only
    through a tensor that it saved unchanged, and treats any other as zero. To refuse, it runs the
    backward graph inside an autograd.Function, where forward and reverse AD are both off."""
    if tracks_gradients():
        raise UnsupportedError("a compiled backward pass has no gradients, as `create_graph` needs")


class _Compiler:
    """Compiles the graphs that AOTAutograd derives from one Dynamo graph."""

    def __init__(self, options: Options, module: torch.fx.GraphModule) -> None:
        self._options = options
        self._first_saved = 0  # The index of the forward graph's first saved tensor.
        self._keeps_layouts = False
        self._uses_set_materialize_grads = uses_set_materialize_grads()
        self._has_multi_output_function = has_multi_output_function(module)

    def partition(self, joint: torch.fx.GraphModule, inputs: Any, **options: Any) -> Any:
        """Splits the joint graph. The backward graph recomputes what is cheaper to fuse than to
        save."""
        self._first_saved, self._keeps_layouts = options["num_fwd_outputs"], _reads_strides(joint)
        for node in joint.graph.nodes:  # Under `checkpoint` too, a mask is drawn once and saved.
            if draws_mask(node) and "recompute" in node.meta:
                for each in (node, *(x for x in node.users if x.target is operator.getitem)):
                    each.meta.pop("recompute", None)
        return min_cut_rematerialization_partition(joint, inputs, **options)

    def _compile_for(
        self, original: torch.fx.GraphModule, kind: str, missing: tuple[int, ...]
    ) -> Callable[[list[Any]], Any]:
        """Compiles a copy of the graph. `missing` has the indices of the arguments that are unused
        outputs' gradients."""
        module = _copy_of(original)
        graph = module.graph
        zero_makers = {position: _zeros_for(graph, position) for position in missing}
        if missing and self._uses_set_materialize_grads:
            raise UnsupportedError(
                "the loss ignores an output, and Dynamo drops a Function's "
                "`set_materialize_grads`; detach that output inside the compiled function"
            )
        if (
            kind == "backward"
            and self._uses_set_materialize_grads
            and self._has_multi_output_function
        ):
            raise UnsupportedError(
                "Dynamo drops a Function's `set_materialize_grads`, so an unused result would get "
                "zeros; call a Function with several results under `torch.compiler.disable`"
            )
        if missing:
            prune(graph, missing)
        if kind != "inference" and not self._keeps_layouts:
            _make_dense(module, self._first_saved if kind == "forward" else 0)
            for node in graph.nodes:  # The graph has no writes, so a copy would do as well.
                node.target = aten.reshape.default if node.target in _VIEWS else node.target
        masks = Masks(graph)
        module.recompile()
        compiled = Graph(module, self._options)

        def run(args: list[Any]) -> Any:
            for position, zeros in zero_makers.items():
                args[position] = zeros(args)
            return compiled(*args, *masks.draw(args))

        return run

    def compile(self, original: torch.fx.GraphModule, _: Sequence[Any], *, kind: str) -> Any:
        compile_for = cache(partial(self._compile_for, _copy_of(original), kind))
        inputs = enumerate(original.graph.find_nodes(op="placeholder"))
        tangents = [position for position, node in inputs if is_tangent(node)]

        def run(args: list[Any]) -> Any:
            if kind == "backward":
                _refuse_create_graph()
            compiled = compile_for(
                tuple(position for position in tangents if args[position] is None)
            )
            # The graph has its casts already, and AOTAutograd makes the autograd node.
            with without_first_call_checks(), torch.no_grad(), torch._C._DisableAutocast():
                results = compiled(args)
            args.clear()
            return results

        run._boxed_call = True  # type: ignore[attr-defined]
        return run


def for_training(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], options: Options
) -> Callable[..., Any]:
    keep_functions_whole(graph)
    compiler = _Compiler(options, graph)
    compile_graphs = aot_autograd(
        fw_compiler=partial(compiler.compile, kind="forward"),
        bw_compiler=partial(compiler.compile, kind="backward"),
        inference_compiler=partial(compiler.compile, kind="inference"),
        decompositions={op: decomposition_table[op] for op in _DECOMPOSED},
        partition_fn=compiler.partition,
    )
    is_on_gpu = any(torch.is_tensor(each) and each.is_cuda for each in example_inputs)
    with unfused_attention() if is_on_gpu else contextlib.nullcontext():
        return without_materialized_gradients(compile_graphs(graph, example_inputs))
