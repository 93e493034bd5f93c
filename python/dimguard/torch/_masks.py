"""Lets PyTorch draw a graph's dropout masks, as in eager mode, so that training matches eager mode
step by step from the same seed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from dimguard.torch._graphs import Symbols, example_of
from dimguard.torch._traits import order_of

aten = torch.ops.aten


class _Draw(NamedTuple):
    shape: Callable[[Sequence[Any]], list[int]]
    order: list[int]  # Axes, outermost in memory first. Random numbers fill memory in order.
    probability: float
    device: torch.device


def _probability_in(node: torch.fx.Node) -> float | None:
    """Returns the probability of a true element, or None if the node draws no mask. Dropout draws
    none at rates of 0 and 1."""
    if node.target not in (aten.native_dropout.default, aten.bernoulli.p):
        return None
    if len(node.args) < 2 or not isinstance(node.args[1], float) or node.kwargs:
        return None
    if node.target is aten.bernoulli.p:
        return node.args[1]
    # The arguments of native_dropout are the input, the rate and `train`.
    return 1 - node.args[1] if node.args[2] is not False and 0 < node.args[1] < 1 else None


def draws_mask(node: torch.fx.Node) -> bool:
    return _probability_in(node) is not None


def _dropout_from_mask(
    x: torch.Tensor, mask: torch.Tensor, keep_probability: float
) -> tuple[torch.Tensor, torch.Tensor]:
    return x * (mask.to(x.dtype) / keep_probability), mask


def _bernoulli_from_mask(x: torch.Tensor, mask: torch.Tensor, _: float) -> torch.Tensor:
    return mask.to(x.dtype)


class Masks:
    """Makes each mask a further input of the graph."""

    def __init__(self, graph: torch.fx.Graph) -> None:
        symbols = Symbols(graph)
        self._draws: list[_Draw] = []
        first_op = next(node for node in graph.nodes if node.op != "placeholder")
        for node in list(graph.nodes):
            if (probability := _probability_in(node)) is None:
                continue
            x = example_of(node.args[0])
            if (shape := symbols.shape_like(x)) is None:
                continue  # The sizes depend on data, so the compiled code must draw this mask.
            with graph.inserting_before(first_op):
                mask = graph.placeholder(f"mask_{len(self._draws)}")
            with x.fake_mode:
                mask.meta["val"] = torch.empty(x.shape, dtype=torch.bool, device=x.device)
            node.target = (
                _bernoulli_from_mask if node.target is aten.bernoulli.p else _dropout_from_mask
            )
            node.args = node.args[0], mask, probability
            self._draws.append(_Draw(shape, order_of(x.stride()), probability, x.device))

    def draw(self, args: Sequence[Any]) -> list[torch.Tensor]:
        masks = []
        for shape, order, probability, device in self._draws:
            mask = torch.empty_permuted(shape(args), order, dtype=torch.bool, device=device)
            masks.append(mask.bernoulli_(probability).contiguous())
        return masks
