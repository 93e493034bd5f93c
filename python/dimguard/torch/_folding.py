"""Lets a lazy initialiser store a real tensor, as it would in an eager call."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from dimguard.torch import _code
from dimguard.torch._calls import eagerly
from dimguard.torch._lineage import storage_of
from dimguard.torch._private import FakeTensor, TorchDispatchMode, tree_leaves, tree_map_only
from dimguard.torch._program import Slot
from dimguard.torch._recording import Recorder


def lines_that_produce(recorder: Recorder, values: Iterable[Any]) -> frozenset[str]:
    """Returns the user's lines that computed or wrote to the tensors among `values`."""
    wanted, lines = {storage_of(x) for x in values if isinstance(x, FakeTensor)}, set()
    for step in reversed(recorder.steps) if wanted else ():
        operands = [each for each in tree_leaves(step.arguments) if isinstance(each, Slot)]
        targets = [each.slot for each in step.results if each and each.slot] or operands[:1]
        if wanted.intersection(map(recorder.storage_at, targets)):
            lines.add(step.where)
            wanted.update(map(recorder.storage_at, operands))
    return frozenset(lines)


class Folding(TorchDispatchMode):
    """Runs the ops of the given lines on real tensors, unless they depend on an input or mutate a
    tensor that was not created here."""

    def __init__(self, lines: frozenset[str]) -> None:
        super().__init__()
        self._lines = lines
        self._created: dict[int, Any] = {}  # The tensors created here, by storage.

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        tensors = list(filter(torch.is_tensor, tree_leaves((args, kwargs))))
        reads_data = not all("Tensor" in str(each.type) for each in op._schema.returns)
        mutates_outside = op._schema.is_mutable and any(
            storage_of(x) not in self._created
            for x in [tensors[0], *tree_leaves(kwargs.get("out", []))]
        )
        needs_input = any(isinstance(each, FakeTensor) for each in tensors)
        if needs_input or reads_data or mutates_outside or _code.where() not in self._lines:
            return op(*args, **kwargs)
        args, kwargs = tree_map_only(torch.SymInt, int, (args, kwargs))
        with eagerly():
            result = op(*args, **kwargs)
        is_view = op.is_view and op is not torch.ops.aten.lift_fresh.default
        self._created |= {storage_of(x): x for x in tree_leaves(result) if not is_view}
        return result
