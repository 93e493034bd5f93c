"""The library's ops, as the rules call them. docs/ops.md has each op's schema."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from dimguard._errors import UnsupportedError
from dimguard._library import native

Tensor: TypeAlias = native.Tensor
Int: TypeAlias = int | native.Size
Operand: TypeAlias = Tensor | Int | float

INT64_MAX = 2**63 - 1


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    try:
        native.dtype_number(name)
    except KeyError:
        raise UnsupportedError(f"the dtype {dtype} is not supported") from None
    return name


def op(name: str) -> Callable[..., Tensor]:
    return functools.partial(native.call_op, name)


def op_with_results(name: str) -> Callable[..., list[Tensor]]:
    def call(*arguments: Any) -> list[Tensor]:
        results = native.call_op(name, *arguments)
        return results if isinstance(results, list) else [results]

    return call


add = op("aten::add.Tensor")
sub = op("aten::sub.Tensor")
mul = op("aten::mul.Tensor")
div = op("aten::div.Tensor")
power = op("aten::pow.Tensor_Tensor")
eq = op("aten::eq.Tensor")
lt = op("aten::lt.Tensor")
where = op("aten::where.self")
reshape = op("aten::reshape")
expand = op("aten::expand")
narrow = op("aten::narrow")
unsqueeze = op("aten::unsqueeze")
arange = op("aten::arange.start_step")
cat = op("aten::cat")
take = op("dimguard::take")
nonnegative_index = op("dimguard::nonnegative_index")
total = op("aten::sum.dim_IntList")
matmul = op("aten::matmul")
logical_or = op("aten::logical_or")
isnan = op("aten::isnan")
sqrt = op("aten::sqrt")
rsqrt = op("aten::rsqrt")


def dtype_of(x: Tensor) -> torch.dtype:
    return getattr(torch, x.dtype)


def to(x: Operand, dtype: torch.dtype | None) -> Tensor:
    if not isinstance(x, Tensor):
        return native.tensor(x) if dtype is None else full([], x, dtype)
    if dtype is None or x.dtype == dtype_name(dtype):
        return x
    return op("aten::to.dtype")(x, native.dtype_number(dtype_name(dtype)))


def copy(x: Tensor, order: list[int] | None) -> Tensor:
    """Copies `x`. `order`, if given, lists the copy's axes from the outermost in memory."""
    if order is None:
        return op("aten::clone")(x)
    dense = full([x.shape[axis] for axis in order], 0, dtype_of(x))
    target = op("aten::permute")(dense, [order.index(axis) for axis in range(x.ndim)])
    return op("aten::copy_")(target, x)


def widened(x: Tensor) -> Tensor:
    """Widens half precision to float32, since PyTorch rounds only once, at the end of an op."""
    return to(x, torch.float32) if x.dtype in ("float16", "bfloat16") else x


def full(sizes: Any, value: Operand, dtype: torch.dtype) -> Tensor:
    return op("dimguard::full")(sizes, value, native.dtype_number(dtype_name(dtype)))


def like(template: Any, options: Any) -> tuple[Any, int]:
    """Returns a factory's sizes and dtype. `template` is sizes, or a tensor that supplies the
    defaults."""
    dtype_names = (dtype_name(each) for each in options if isinstance(each, torch.dtype))
    return getattr(template, "shape", template), native.dtype_number(
        next(dtype_names, None) or template.dtype
    )


def is_constant(x: Operand, value: float) -> bool:
    return isinstance(x, int | float) and x == value


def scaled(x: Tensor, factor: Operand) -> Tensor:
    return x if is_constant(factor, 1) else mul(x, factor)


def require_equal(a: Int, b: Int, why: str) -> None:
    native.check((a <= b) & (a >= b), why)


def at_least_1d(x: Tensor) -> Tensor:
    return x if x.ndim else flat(x)


def flat(x: Tensor) -> Tensor:
    return reshape(x, [math.prod(x.shape)])
