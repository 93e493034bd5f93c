"""`torch.cond`. Both branch functions run as plain Python, and their ops are recorded
separately."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from dimguard._errors import UnsupportedError
from dimguard.torch import _code
from dimguard.torch._fakes import new_size
from dimguard.torch._private import (
    _disable_current_modes,
    has_free_unbacked_symbols,
    statically_known_true,
    tree_flatten,
    tree_unflatten,
)
from dimguard.torch._traits import order_of

if TYPE_CHECKING:
    from dimguard.torch._recording import Recorder


def stand_in(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    """Replaces `torch.cond`, which would start Dynamo and treat a symbolic bool as a constant."""
    sides = (
        functools.partial(_code.call_observed, each, *operands) for each in (true_fn, false_fn)
    )
    return torch.ops.higher_order.cond(pred, *sides, ())


def _merged(a: Any, b: Any) -> Any:
    """Returns a fake tensor that stands for either side's result. A size in which they may differ
    becomes unbacked."""
    if (a.dtype, a.ndim) != (b.dtype, b.ndim):
        raise RuntimeError("the results of torch.cond differ in dtype or rank")
    pairs = zip(a.shape, b.shape, strict=True)
    with _disable_current_modes():
        sizes = [m if statically_known_true(m == n) else new_size(a) for m, n in pairs]
        order = order_of(a.stride())
        order = order if order == order_of(b.stride()) else sorted(order)
        return a.new_empty([sizes[k] for k in order]).permute([*map(order.index, range(a.ndim))])


def _record_both(recorder: "Recorder", flag: Any, functions: list[Any], operands: Any) -> Any:
    structures = []

    def tensors_from(function: Callable[..., Any]) -> list[Any]:
        leaves, structure = tree_flatten(function(*operands))
        structures.append(structure)
        if structure != structures[0] or not all(map(torch.is_tensor, leaves)):
            raise UnsupportedError("torch.cond must give only tensors, in one structure")
        return leaves

    (then_side, then_results), (else_side, else_results) = (
        recorder.record_side(functools.partial(tensors_from, f)) for f in functions
    )
    results = list(map(_merged, then_results, else_results))
    recorder.record_branch(flag, (then_side, else_side), then_results + else_results, results)
    return tree_unflatten(results, structures[0])


def cond(recorder: "Recorder", flag: Any, functions: Any, operands: Any) -> Any:
    """Records a `torch.cond`. A predicate on input sizes becomes a guard only if recording both
    branches fails, as when one of them raises."""
    if torch.is_tensor(flag) or has_free_unbacked_symbols(flag):
        return _record_both(recorder, flag, functions, operands)
    if isinstance(flag, torch.SymBool):
        with contextlib.suppress(Exception):
            return _record_both(recorder, flag, functions, operands)
    return functions[not flag](*operands)
