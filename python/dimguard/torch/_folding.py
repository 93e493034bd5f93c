"""Lets a lazy initialiser store a real tensor, as it would in an eager call."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_any, tree_leaves, tree_map_only

from dimguard.torch import _code
from dimguard.torch._calls import eagerly
from dimguard.torch._program import Slot, Step


def lines_behind(steps: Sequence[Step], slots: Iterable[object]) -> frozenset[str]:
    """Those of the program that have computed the slots."""
    wanted, lines = {each for each in slots if isinstance(each, Slot)}, set()
    for step in reversed(steps):
        if any(each and each.slot in wanted for each in step.results):
            lines.add(step.where)
            wanted |= {each for each in tree_leaves(step.arguments) if isinstance(each, Slot)}
    return frozenset(lines)


class Folding(TorchDispatchMode):
    """Runs the ops of those lines, unless they change a tensor or need an input."""

    def __init__(self, lines: frozenset[str]) -> None:
        super().__init__()
        self._lines = lines

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        is_pure = not op._schema.is_mutable and all(
            "Tensor" in str(r.type) for r in op._schema.returns
        )
        needs_input = tree_any(lambda each: isinstance(each, FakeTensor), (args, kwargs))
        if needs_input or not is_pure or _code.where() not in self._lines:
            return op(*args, **(kwargs or {}))
        args, kwargs = tree_map_only(torch.SymInt, int, (args, kwargs or {}))
        with eagerly():
            return op(*args, **(kwargs or {}))
