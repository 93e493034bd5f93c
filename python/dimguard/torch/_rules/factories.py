"""Ops that create tensors. Tensors that PyTorch leaves uninitialised are filled with zeros."""

from functools import partial
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Operand, Tensor
from dimguard.torch._rules.table import rules


def _filled(value: Operand, template: Any, *options: Any) -> Tensor:
    sizes, dtype = ops.like(template, options)
    return ops.op("dimguard::full")(sizes, value, dtype)


def arange(start: Operand, end: Operand, step: Operand, dtype: torch.dtype, *_: Any) -> Tensor:
    if all(isinstance(each, int | native.Size) for each in (start, end, step)):
        return ops.arange(start, end, step)
    start, end, step = (ops.to(each, torch.float64) for each in (start, end, step))
    count = ops.op("aten::ceil")(ops.div(ops.sub(end, start), step))
    indices = ops.arange(0, native.item(ops.to(count, torch.int64)), 1)
    # For an integer dtype, PyTorch truncates the start and the step, and not each value.
    wide = torch.float64 if dtype.is_floating_point else torch.int64
    return ops.add(ops.to(start, wide), ops.mul(ops.to(indices, wide), ops.to(step, wide)))


rules(
    {
        "zeros.default zeros_like zero": partial(_filled, 0),
        "empty.memory_format empty_like empty_strided empty_permuted": partial(_filled, 0),
        "ones.default": partial(_filled, 1),
        "full.default full_like fill": lambda template, value, *rest: _filled(
            value, template, *rest
        ),
        "scalar_tensor prims::scalar_tensor": lambda value, *rest: _filled(value, [], *rest),
        "arange.start_step": arange,
        "arange.start": lambda start, end, *rest: arange(start, end, 1, *rest),
        "arange.default": lambda end, *rest: arange(0, end, 1, *rest),
        "prims::iota": lambda n, at, step, *_: ops.add(ops.mul(ops.arange(0, n, 1), step), at),
    }
)
