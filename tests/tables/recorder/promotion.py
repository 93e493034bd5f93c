"""The dtypes of results.

A row has `op`, `operands` and `dtype`. An operand is `dim:DTYPE` (two elements), `0d:DTYPE`, or a
Python scalar: `py:bool`, `py:int` or `py:float`.
"""

import itertools
import operator
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import torch
from torch import Tensor

from .common import (
    REFUSALS,
    Json,
    label,
)

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]
SCALARS = {"bool": True, "int": 2, "float": 2.5}
BINARY_OPS: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "true_divide": torch.true_divide,
    "floor_divide": torch.floor_divide,
    "pow": torch.pow,
    "eq": operator.eq,
    "where": lambda a, b: torch.where(torch.tensor([True, False]), a, b),
}
PROMOTION_ERRORS = {"not implemented for": "no_kernel", "could not infer output": "needs_float"}


def operand(name: str) -> Any:
    kind, dtype = name.split(":")
    if kind == "py":
        return SCALARS[dtype]
    return torch.ones((2,) if kind == "dim" else (), dtype=getattr(torch, dtype))


def record(_: Random) -> Iterator[Json]:
    def row(op: str, run: Callable[..., Tensor], *names: str) -> Json:
        case: Json = {"op": op, "operands": names}
        try:
            return case | {"dtype": str(run(*map(operand, names)).dtype).removeprefix("torch.")}
        except REFUSALS as error:
            return case | {"error": label(error, PROMOTION_ERRORS)}

    tensors = [f"{kind}:{dtype}" for kind in ("dim", "0d") for dtype in DTYPES]
    for op, run in BINARY_OPS.items():
        for a, b in itertools.product(tensors + [f"py:{name}" for name in SCALARS], repeat=2):
            if a in tensors or b in tensors:
                yield row(op, run, a, b)
    for op, a in itertools.product(("sum", "mean"), tensors):
        yield row(op, getattr(torch, op), a)
