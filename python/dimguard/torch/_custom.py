"""Custom ops from torch.library, which compiled code runs by calling back into Python.

Each distinct call pattern becomes a dimguard custom op, whose arguments are the call's tensors and
symbolic numbers. The constant arguments stay in a template on the Python side. The op's last
arguments give each result's dtype and sizes, as PyTorch's fake rule computed them.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from dimguard._errors import UnsupportedError
from dimguard._library import native
from dimguard.torch import _code
from dimguard.torch import _ops as ops
from dimguard.torch._devices import gpu_among
from dimguard.torch._numbers import PLAIN_KINDS, map_nested
from dimguard.torch._ops import Tensor
from dimguard.torch._private import UnsupportedOperatorException
from dimguard.torch._raised import raised

_UNKNOWN_SIZE = -1  # A data-dependent size, which only the kernel will know.

_rules: dict[str, Callable[..., Any]] = {}
_serial_numbers = itertools.count()


class _Hole(NamedTuple):
    """A template's placeholder for an argument that varies from call to call."""

    position: int
    kind: type[Any]
    is_mutated: bool
    device: torch.device | None


def run_fake(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        return op(*args, **kwargs)
    except UnsupportedOperatorException:
        pass
    except RuntimeError as error:
        if "register_fake" not in str(error):
            raise
    raise UnsupportedError(
        f"the op {op.name()} has no fake rule; give it one with torch.library.register_fake",
        where=_code.where(),
    )


def _template(
    value: Any, targets: Sequence[Any], holes: dict[int, _Hole], operands: list[Any]
) -> Any:
    """Replaces each tensor and symbolic number with a hole, and appends it to `operands`. A tensor
    that is passed twice gets one hole, so that the two arguments still alias."""
    if isinstance(value, list):
        return [_template(each, targets, holes, operands) for each in value]
    if not _is_tensor_or_symbolic(value):
        return value
    if id(value) not in holes:
        kind = PLAIN_KINDS.get(type(value), torch.Tensor)
        device = value.device if kind is torch.Tensor else None
        is_mutated = any(value is each for each in targets)
        holes[id(value)] = _Hole(len(holes), kind, is_mutated, device)
        operands.append(value)
    return holes[id(value)]


def results_in(result: Any) -> Iterator[Any]:
    """Yields an op's results in order, flattening nested lists and tuples."""
    if isinstance(result, list | tuple):
        for each in result:
            yield from results_in(each)
    else:
        yield result


def _is_tensor_or_symbolic(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or type(value) in PLAIN_KINDS


def _as_tensor(result: Any) -> torch.Tensor:
    """A symbolic number is returned from the kernel as a tensor of rank 0."""
    if isinstance(result, torch.Tensor):
        return result
    is_float = isinstance(result, torch.SymFloat)
    return torch.empty((), dtype=torch.float64 if is_float else torch.int64)


def _kernel(
    op: Any, template: list[Any], holes: list[_Hole], result_mask: list[bool]
) -> Callable[..., list[Any] | str]:
    """Makes the callback that runs the op on real data. It returns the results that `result_mask`
    selects, which leaves out constants, or else an error message."""
    count = sum(not each.kwarg_only for each in op._schema.arguments)
    names = [each.name for each in op._schema.arguments[count:]]

    def kernel(*operands: Tensor) -> list[Any] | str:
        with raised.catching(), torch.no_grad():
            borrowed = [torch.from_dlpack(each) for each in operands[: len(holes)]]
            # Pass copies, because the op may keep references to its arguments.
            values = [
                each.to(hole.device, copy=True) if hole.device else hole.kind(each)
                for hole, each in zip(holes, borrowed, strict=True)
            ]
            args = map_nested(template, lambda hole: values[hole.position], {_Hole})
            result = op(*args[:count], **dict(zip(names, args[count:], strict=True)))
            for hole in holes:
                if hole.is_mutated:
                    borrowed[hole.position].copy_(values[hole.position])
            selected = itertools.compress(results_in(result), result_mask)
            created = [
                torch.as_tensor(x, dtype=float if type(x) is float else None) for x in selected
            ]
            if gpu := gpu_among(each.device for each in borrowed + created):
                torch.cuda.current_stream(gpu).synchronize()
            return list(map(torch.to_dlpack, created))
        # Reached only if `raised.catching` caught an exception.
        return f"{op.name()} raised {type(raised.error).__name__}"

    return kernel


def _define(
    op: Any, template: list[Any], holes: list[_Hole], result_mask: list[bool]
) -> Callable[..., Any]:
    """Defines a dimguard op for one call pattern, and returns the rule that calls it."""
    name = f"{op.namespace}::{op._opname}.torch{next(_serial_numbers)}"
    parameters = [
        f"Tensor(a{k}!) x{k}" if is_mutated else f"Tensor x{k}" for k, _, is_mutated, _ in holes
    ]
    parameters += [f"ScalarType dtype{k}, SymInt[] sizes{k}" for k in range(sum(result_mask))]
    schema = f"({', '.join(parameters)}) -> ({', '.join(['Tensor'] * sum(result_mask))})"
    mutated = [f"x{hole.position}" for hole in holes if hole.is_mutated]
    native.define_op(name, schema, mutated, _kernel(op, template, holes, result_mask))

    def rule(*arguments: Any) -> list[Tensor | None]:
        results = iter(ops.op_with_results(name)(*arguments))
        return [next(results) if is_returned else None for is_returned in result_mask]

    return rule


def may_overlap(a: Any, b: Any) -> bool:
    """Whether two fake tensors may have an element in common."""
    find = torch._C._dynamo.guards.compute_overlapping_tensors
    return torch._C._is_alias_of(a, b) and bool(a.dtype != b.dtype or find([a, b], True))


def call(
    op: Any,
    args: Sequence[Any],
    targets: Sequence[Any],
    result: Any,
    is_known: Callable[[Any], bool],
) -> tuple[Callable[..., Any], list[Any]]:
    """Returns a function that repeats this call as a dimguard op, and that function's arguments.
    `result` is the call's fake result, and `targets` are the tensors that it mutates. `is_known` is
    false for a data-dependent size that the call introduced."""
    if any(each.alias_info for each in op._schema.returns):
        message = f"the op {op.name()} returns an alias of an argument, which is not supported"
        raise UnsupportedError(message, where=_code.where())
    holes: dict[int, _Hole] = {}
    operands: list[Any] = []
    template = _template(list(args), targets, holes, operands)
    result_mask = [_is_tensor_or_symbolic(each) for each in results_in(result)]
    for each in map(_as_tensor, filter(_is_tensor_or_symbolic, results_in(result))):
        operands.append(native.dtype_number(ops.dtype_name(each.dtype)))
        operands.append([size if is_known(size) else _UNKNOWN_SIZE for size in each.shape])
    key = repr((id(op), template, result_mask))
    if key not in _rules:
        _rules[key] = _define(op, template, list(holes.values()), result_mask)
    return _rules[key], operands
