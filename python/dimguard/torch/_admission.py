"""Refuses calls that pass a variant's guards but would give other results than eager PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from dimguard._errors import UnsupportedError
from dimguard.torch._lineage import Source, Uses, leaf_of
from dimguard.torch._tracer import Captures
from dimguard.torch._trees import Flattener

_Namer = Callable[[Source], str]


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Compares address ranges, since tensors with different storages may still share memory."""

    def end_of(x: torch.Tensor) -> int:
        last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
        return x.data_ptr() + (last + 1) * x.element_size() * (x.numel() > 0)

    return a.data_ptr() < end_of(b) and b.data_ptr() < end_of(a)


def _check_memory(uses: Uses, leaves: Sequence[Any], name_of: _Namer) -> None:
    """Refuses tensors whose strides, gradients or overlaps the compiled code would mishandle."""
    for source in uses.strided:
        tensor = leaf_of(source, leaves)
        if not tensor.is_contiguous() or tensor.storage_offset():
            raise UnsupportedError(
                f"the function reads {name_of(source)} by strides, which is supported only if it "
                "is contiguous and starts its storage"
            )
    for source in uses.differentiated_writes:
        if leaf_of(source, leaves).requires_grad:
            raise UnsupportedError(
                "the function changes an input or a buffer in place, which would lose the "
                f"gradient of {name_of(source)}; call it under torch.no_grad()"
            )
    for a, b in uses.disjoint:
        if _overlap(leaf_of(a, leaves), leaf_of(b, leaves)):
            raise UnsupportedError(
                f"a custom op changes {name_of(a)}, and is given {name_of(b)} too, which "
                "overlaps it"
            )


def refuse_what_would_differ(captures: Captures, arguments: Flattener, name_of: _Namer) -> None:
    for position, name in captures.uses.attributes:
        if hasattr(arguments.leaves[position], name):
            raise UnsupportedError(
                f"{name_of(position)} has the attribute `{name}`, which the function would not see"
            )
    for position, other_id in captures.uses.compared:
        if id(arguments.leaves[position]) == other_id:
            raise UnsupportedError(
                f"{name_of(position)} is also held by the function, whose `is` would be wrong; "
                "pass a view of it"
            )
    for container in arguments.containers:
        if id(container) in captures.state.compared:
            raise UnsupportedError(
                f"the function is given a {type(container).__name__} that it also holds, and "
                "would not know it for the same; pass a copy"
            )
    for position in captures.changed_containers:
        if id(container := arguments.containers[position]) in captures.state.preexisting:
            raise UnsupportedError(
                f"the function changes a {type(container).__name__} that it is given and also "
                "holds, and would not see the change by the other name"
            )
    for source in captures.uses.written if captures.state.frozen_storages else ():
        tensor = leaf_of(source, arguments.leaves)
        frozen = captures.state.frozen_storages.get(tensor.untyped_storage().data_ptr(), ())
        if any(_overlap(tensor, each) for each in frozen):
            raise UnsupportedError(
                f"the function changes {name_of(source)}, which overlaps a frozen tensor; "
                "compile without freeze=True"
            )
    if captures.uses.written or captures.uses.strided:
        _check_memory(captures.uses, arguments.leaves, name_of)
