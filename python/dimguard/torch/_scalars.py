"""Tracks the elements of small int64 and bool tensors computed from sizes, as in
`512 - torch.tensor(n)` or `torch.tensor(x.shape).prod()`.

PyTorch would treat their `item()` as data-dependent, so it could neither branch on it nor compare
later sizes with it.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from dimguard.torch._calls import eagerly
from dimguard.torch._expressions import INT64
from dimguard.torch._lineage import storage_of
from dimguard.torch._numbers import STAND_INS, SYMBOLIC, unwrap, wrap
from dimguard.torch._private import statically_known_true, tree_leaves, tree_map

_MAX_ELEMENTS = 16
_NUMBERS = (int, bool, torch.SymInt, torch.SymBool)
_int, _min, _max = STAND_INS[int], STAND_INS[min], STAND_INS[max]


class _UnknownError(Exception):
    """An op's elements cannot be derived from its operands' without a guard."""


def _bool(a: Any) -> Any:
    return a if isinstance(a, bool) else a != 0


def _divisor(b: Any) -> Any:
    if not statically_known_true(unwrap(b > 0)):
        raise _UnknownError
    return b


def _div(a: Any, b: Any, rounding_mode: str = "floor") -> Any:
    if rounding_mode == "trunc" and not statically_known_true(unwrap(a >= 0)):
        return _div(_max(a, 0), b) - _div(_max(-a, 0), b)
    return a // _divisor(b)


def _clamp(a: Any, min: Any = None, max: Any = None) -> Any:
    a = a if min is None else _max(a, min)
    return a if max is None else _min(a, max)


# These take and give ints, among which bools count as 0 and 1.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("mul", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **dict.fromkeys(("div", "floor_divide"), _div),
    **dict.fromkeys(("minimum", "clamp_max"), _min),
    **dict.fromkeys(("maximum", "clamp_min"), _max),
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "remainder": lambda a, b: a % _divisor(b),
    "clamp": _clamp,
    "where": lambda flag, a, b: b + flag * (a - b),
}
# These take and give bools, so the bitwise ones apply only to bool results.
_LOGIC: dict[str, Callable[..., Any]] = {
    f"{kind}_{name}": meaning
    for kind in ("logical", "bitwise")
    for name, meaning in [("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)]
}
_LOGIC |= dict.fromkeys(("logical_not", "bitwise_not"), lambda a: a ^ True)
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": operator.add,
    "prod": operator.mul,
    **dict.fromkeys(("min", "amin"), _min),
    **dict.fromkeys(("max", "amax"), _max),
    "all": lambda a, b: _bool(a) & _bool(b),
    "any": lambda a, b: _bool(a) | _bool(b),
}
_COPIES = {"scalar_tensor", "clone", "to", "_to_copy", "detach", "alias", "contiguous"}
_MOVES = {"select", "slice", "view", "reshape", "squeeze", "unsqueeze", "expand", "flip"}
_MOVES |= {"stack", "cat", "unbind", "split", "permute", "transpose", "t", "_unsafe_view"}


def _map(function: Callable[..., Any], *arrays: Any) -> Any:
    """Applies a function elementwise, with broadcasting. A ufunc would ask a symbolic number
    whether it is an array."""
    arrays = np.broadcast_arrays(*arrays)
    return _array(list(map(function, *(each.flat for each in arrays))), arrays[0].shape)


def _unless_it_wraps(function: Callable[..., Any]) -> Callable[..., Any]:
    """Tensors wrap around where Python's ints grow, so such a result is left as data."""

    def checked(*operands: Any) -> Any:
        examples = [x.node.hint if type(x) in SYMBOLIC else x for x in operands]
        are_known = all(x is not None or y is None for x, y in zip(examples, operands, strict=True))
        if are_known and function(*examples) not in INT64:
            raise _UnknownError
        return function(*operands)

    return checked


def _array(items: Sequence[Any], shape: Sequence[int] = ()) -> Any:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _is_small(value: Any) -> bool:
    if not torch.is_tensor(value) or value.dtype not in (torch.int64, torch.bool):
        return False
    return all(type(n) is int for n in value.shape) and 0 < value.numel() <= _MAX_ELEMENTS


class Scalars:
    def __init__(self) -> None:
        # By storage and then by id: a tensor, kept so that its id is not reused, and its elements.
        self._known: dict[int, dict[int, tuple[Any, Any]]] = {}
        self._may_wrap: set[int] = set()  # Storages whose values may overflow at other sizes.

    def _elements_of(self, operand: Any) -> Any:
        if type(operand) in _NUMBERS:
            return _array([wrap(operand)])
        known = self._known.get(storage_of(operand), {}) if _is_small(operand) else {}
        if id(operand) not in known:
            raise _UnknownError
        return known[id(operand)][1]

    def item_of(self, tensor: Any) -> Any:
        """Returns the tensor's only element, or None if that is not known."""
        try:
            elements = self._elements_of(tensor)
        except _UnknownError:
            return None
        return unwrap(elements.item()) if elements.size == 1 else None

    def may_wrap(self, value: Any) -> bool:
        return torch.is_tensor(value) and storage_of(value) in self._may_wrap

    def _may_overflow(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether the result may overflow at other sizes. Sums of sizes do not, but products and
        sums with huge constants may."""
        name, operands = op._opname.rstrip("_"), tree_leaves(args)
        if name in ("mul", "prod") or any(map(self.may_wrap, operands)):
            return True
        if name not in ("add", "sub", "rsub", "sum"):
            return False
        terms = args[:1] if name == "sum" else args
        items = [x for each in terms for x in self._elements_of(each).flat]
        has_alpha = "alpha" in kwargs or len(terms) > 2
        return has_alpha or any(type(x) is int and abs(x) > 2**56 for x in items)

    def _keep(self, tensor: Any, elements: Any) -> None:
        elements = _map(_bool if tensor.dtype is torch.bool else _int, elements)
        entry = tensor, elements.reshape(tensor.shape)
        self._known.setdefault(storage_of(tensor), {})[id(tensor)] = entry

    def note_literal(self, fake: Any, real: Any) -> None:
        if _is_small(fake):
            with eagerly():
                items = real.flatten().tolist()
            self._keep(fake, _array(items, real.shape))

    def _moved(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """Evaluates an op that only moves elements, by running it on tensors of their indices."""
        pool: list[Any] = []

        def indices(value: Any) -> Any:
            if isinstance(value, torch.SymInt):
                raise _UnknownError
            if not torch.is_tensor(value):
                return value
            pool.extend((elements := self._elements_of(value)).flat)
            return torch.arange(len(pool) - elements.size, len(pool)).view(elements.shape)

        with eagerly():
            results = tree_leaves(op(*tree_map(indices, args), **tree_map(indices, kwargs)))
            return [_array([pool[k] for k in x.flatten().tolist()], x.shape) for x in results]

    def _evaluate(self, op: Any, args: Any, kwargs: Any, result: Any) -> list[Any]:
        name = op._opname.strip("_") if op._opname.endswith("_") else op._opname
        name = f"bitwise_{name}" if name in ("and", "or", "xor") else name
        if op._opname in _MOVES:
            return self._moved(op, args, kwargs)
        if name in _COPIES:
            return [self._elements_of(args[0])]
        if name == "full":
            return [np.broadcast_to(self._elements_of(args[1]), result.shape)]
        if name in _REDUCTIONS and op._overloadname != "other":
            elements = self._elements_of(args[0])
            if (
                not torch.is_tensor(result)
                or result.numel() > 1
                or kwargs.get("dtype") is torch.bool
            ):
                raise _UnknownError
            items = elements.flat if name in ("all", "any") else map(_int, elements.flat)
            return [_array([functools.reduce(_unless_it_wraps(_REDUCTIONS[name]), items)])]
        name = {"min": "minimum", "max": "maximum"}.get(name, name)
        if name in _LOGIC and result.dtype is torch.bool:
            function, convert = _LOGIC[name], _bool
        elif name in _ARITHMETIC:
            function, convert = _ARITHMETIC[name], _int
        else:
            raise _UnknownError
        if any(type(each) not in (int, str) for each in kwargs.values()):
            raise _UnknownError
        operands = [
            _array([None]) if x is None else _map(convert, self._elements_of(x)) for x in args
        ]
        return [_map(_unless_it_wraps(functools.partial(function, **kwargs)), *operands)]

    def note(
        self,
        op: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        result: Any,
        written: Sequence[Any],
    ) -> None:
        """Tracks the elements of an op's results where it can, and forgets those of `written`."""
        results = result if isinstance(result, list | tuple) else [result]
        is_wanted = op.namespace == "aten" and all(map(_is_small, results)) and "out" not in kwargs
        try:
            evaluated = self._evaluate(op, args, kwargs, result) if is_wanted else []
        except _UnknownError:
            evaluated = []
        if evaluated and self._may_overflow(op, args, kwargs):
            self._may_wrap.update(map(storage_of, results))
        for each in written:
            self._known.pop(storage_of(each), None)
        for tensor, elements in zip(results, evaluated, strict=False):
            self._keep(tensor, elements)
