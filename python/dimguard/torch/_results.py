"""Turns the library's outputs into the return value and side effects of the eager call."""

from typing import Any, NoReturn

import torch

from dimguard._errors import UnsupportedError
from dimguard.torch._lineage import Uses, leaf_of
from dimguard.torch._program import Outcome
from dimguard.torch._trees import Builder, Flattener


class _NoBackward(torch.autograd.Function):
    """Links results to their sources in autograd, so that a backward pass through them raises."""

    @staticmethod
    def forward(context: Any, results: list[torch.Tensor], *sources: torch.Tensor) -> Any:
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> NoReturn:
        raise UnsupportedError(
            "a backward pass reached the results of a function that dimguard compiled, which has "
            'no gradients; train with torch.compile(backend="dimguard"), or call this one under '
            "torch.no_grad()"
        )


def _forbid_backward(results: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
    if sources := [each for each in sources if each.requires_grad]:
        positions = [k for k, each in enumerate(results) if each.is_floating_point()]
        with torch.enable_grad():
            tied = _NoBackward.apply([results[k] for k in positions], *sources)
        for position, result in zip(positions, tied, strict=True):
            results[position] = result


def with_axis_order(result: torch.Tensor, order: list[int]) -> torch.Tensor:
    if result.ndim != len(order):  # The order was recorded on another branch.
        return result
    empty = torch.empty_permuted(result.shape, order, dtype=result.dtype, device=result.device)
    return empty.copy_(result)


def _as_view_of(source: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    """Remakes a result that lies in the source's memory as a view of it, so that they share the
    version counter by which autograd and `freeze` notice a write. A result in other memory, as
    another branch may give, is returned unchanged."""
    storage = source.untyped_storage()
    offset = result.data_ptr() - storage.data_ptr()
    if not result.numel() or not 0 <= offset < storage.nbytes():
        return result
    return source.as_strided(result.shape, result.stride(), offset // result.itemsize).detach()


def deliver(outcome: Outcome, uses: Uses, arguments: Flattener, results: list[torch.Tensor]) -> Any:
    """Updates autograd's state and the mutated argument containers, and returns the result."""
    leaves = arguments.leaves
    if uses.written:
        written = [leaf_of(each, leaves) for each in uses.written]
        torch.autograd.graph.increment_version([t for t in written if not t.is_inference()])
    for position, source in uses.returned:
        results[position] = _as_view_of(leaf_of(source, leaves), results[position])
    if uses.differentiated:
        _forbid_backward(results, [leaf_of(each, leaves) for each in uses.differentiated])
    values = [
        result if kind is torch.Tensor else kind(result)
        for result, kind in zip(results, outcome.kinds, strict=False)
    ]
    builder = Builder(leaves + values, arguments.containers, arguments.sealed)
    result = builder.build(outcome.result)
    for position, structure in outcome.changed:
        builder.fill(arguments.containers[position], structure)
    return result
