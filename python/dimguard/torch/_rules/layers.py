"""Matrix products, norms and attention."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._rules.table import forward, rule

forward("matmul mm.default bmm.default mv dot", 2, "aten::matmul")
rule("linear", when=lambda x, weight, bias: weight.ndim == 2)(ops.op("aten::linear"))


@rule("addmm.default", "baddbmm.default", "addmv")
def add_product(x: Tensor, a: Tensor, b: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    if not ops.dtype_of(a).is_floating_point:
        beta, alpha = ops.to(beta, torch.int64), ops.to(alpha, torch.int64)
    product = ops.scaled(ops.matmul(ops.widened(a), ops.widened(b)), alpha)
    x = ops.widened(ops.expand(x, product.shape))
    # With a beta of 0, `x` is ignored even if it holds NaN.
    return product if ops.is_constant(beta, 0) else ops.add(product, ops.scaled(x, beta))


@rule("addbmm")
def add_products(x: Tensor, a: Tensor, b: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """Folds the batch into the contraction axis, so that one matmul also sums over the batch."""
    a, depth = ops.op("aten::transpose.int")(a, 0, 1), b.shape[0] * b.shape[1]
    a, b = ops.reshape(a, [a.shape[0], depth]), ops.reshape(b, [depth, b.shape[2]])
    return add_product(x, a, b, beta, alpha)


@rule("bilinear")
def bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    pairs = ops.mul(ops.unsqueeze(a, -1), ops.unsqueeze(b, -2))
    width = math.prod(weight.shape[1:])
    pairs, weight = (ops.reshape(each, [*each.shape[:-2], width]) for each in (pairs, weight))
    return ops.op("aten::linear")(pairs, weight, bias)


def _norm_weight(x: Tensor, sizes: Sequence[Int], weight: Tensor | None) -> Tensor | None:
    """The library's norms take their axes from the weight, so several axes need a weight of
    ones."""
    return ops.full(sizes, 1, ops.dtype_of(x)) if weight is None and len(sizes) > 1 else weight


@rule("layer_norm")
def layer_norm(
    x: Tensor, sizes: Sequence[Int], weight: Tensor | None, bias: Tensor | None, eps: float, *_: Any
) -> Tensor:
    return ops.op("dimguard::layer_norm")(x, _norm_weight(x, sizes, weight), bias, eps)


@rule("rms_norm")
def rms_norm(x: Tensor, sizes: Sequence[Int], weight: Tensor | None, eps: float | None) -> Tensor:
    eps = torch.finfo(ops.dtype_of(ops.widened(x))).eps if eps is None else eps
    return ops.op("dimguard::rms_norm")(x, _norm_weight(x, sizes, weight), eps)


# Applies only when not training.
@rule("batch_norm", when=lambda *args: not args[5])
def batch_norm_for_inference(x: Tensor, weight: Any, bias: Any, *options: Any) -> Tensor:
    mean, variance, _training, _momentum, eps, _ = options
    return ops.op("dimguard::batch_norm")(x, weight, bias, eps, mean, variance)


@rule("group_norm")
def group_norm(x: Tensor, groups: Int, weight: Any, bias: Any, eps: float, *_: Any) -> Tensor:
    return ops.op("dimguard::group_norm")(x, weight, bias, eps, groups)


def _with_heads(x: Tensor, heads: Int) -> Tensor:
    """Repeats each head for its group of queries."""
    *batch, kv_heads, length, width = x.shape
    spread = ops.expand(ops.unsqueeze(x, -3), [*batch, kv_heads, heads // kv_heads, length, width])
    return ops.reshape(spread, [*batch, heads, length, width])


# Applies only without dropout.
@rule("scaled_dot_product_attention", when=lambda *args: args[4] == 0)
def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *options: Any
) -> Tensor:
    _dropout, is_causal, scale, is_grouped = options
    if is_grouped:
        key, value = (_with_heads(each, query.shape[-3]) for each in (key, value))
    dtype, width = ops.dtype_of(query), query.shape[-1]
    # The library's attention divides by the root of the width.
    if scale is not None and not (
        isinstance(width, int) and math.isclose(scale**2 * width, 1, rel_tol=1e-15) and scale > 0
    ):
        root = ops.sqrt(ops.to(native.maximum(width, 1), torch.float64))
        query = ops.mul(ops.widened(query), ops.mul(root, scale))
        key, value, dtype = ops.widened(key), ops.widened(value), ops.dtype_of(query)
    if mask is not None and mask.dtype != "bool":
        mask = ops.to(mask, dtype)
    # Callers turn `is_causal` off for one token. It masks nothing there, so dropping it lets their
    # captures merge.
    is_causal = is_causal and not native.is_proven(key.shape[-2] <= 1)
    return ops.op("dimguard::scaled_dot_product_attention")(query, key, value, mask, is_causal)
