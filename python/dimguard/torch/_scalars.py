"""Tracks the values of integer scalar tensors computed from sizes, as in
`torch.div(n, 8, ...) - 1`.

PyTorch would treat their `item()` as data-dependent, and could not compare later sizes with it.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from dimguard.torch._lineage import storage_of
from dimguard.torch._numbers import unwrap, wrap
from dimguard.torch._private import statically_known_true

aten = torch.ops.aten

_MEANINGS: dict[Any, Any] = {
    aten.scalar_tensor.default: operator.pos,
    aten.add.Tensor: operator.add,
    aten.sub.Tensor: operator.sub,
    aten.mul.Tensor: operator.mul,
    aten.floor_divide.default: operator.floordiv,
    aten.div.Tensor_mode: operator.floordiv,
}


class Scalars:
    def __init__(self) -> None:
        self._values: dict[int, Any] = {}  # By storage.

    def __contains__(self, operand: Any) -> bool:
        return self.value_of(operand) is not None

    def value_of(self, operand: Any) -> Any:
        """Returns the operand's integer value, or None if that is not known."""
        if isinstance(operand, torch.Tensor):
            return self._values.get(storage_of(operand)) if operand.dim() == 0 else None
        return operand if type(operand) in (int, torch.SymInt) else None

    def forget(self, written: Sequence[Any]) -> None:
        for each in written:
            self._values.pop(storage_of(each), None)

    def note(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
        if op not in _MEANINGS or result.dtype is not torch.int64 or "alpha" in kwargs:
            return
        if not all(each in self for each in args):
            return
        operands = wrap(list(map(self.value_of, args)))
        if _MEANINGS[op] is operator.floordiv:
            a, b = operands
            is_floored = kwargs.get("rounding_mode") != "trunc" or statically_known_true(a >= 0)
            if not (is_floored and statically_known_true(b > 0)):
                return
        self._values[storage_of(result)] = unwrap(_MEANINGS[op](*operands))
