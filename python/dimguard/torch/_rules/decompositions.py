"""Ops whose decompositions in PyTorch are missing, or differ from its kernels."""

import math
import re
import string
from functools import partial
from typing import Any

import torch

from dimguard.torch._private import decomposition_table, decompositions, sym_eq
from dimguard.torch._rules.table import decomposition

aten = torch.ops.aten


@decomposition("linspace")
def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None, **options: Any) -> Any:
    """Like PyTorch's kernel, computes each half from its own endpoint, in fused multiply-adds."""
    dtype = dtype or torch.get_default_dtype()
    torch._check(steps >= 0, lambda: "the number of steps must not be negative")
    torch._check(dtype is not torch.bool, lambda: "linspace is not implemented for bool")
    are_scalars = not any(getattr(each, "ndim", 0) for each in (start, end))
    torch._check(are_scalars, lambda: "linspace only supports 0-dimensional start and end tensors")
    start, end = (torch.full((), each, dtype=dtype).double() for each in (start, end))
    rounding = dtype if dtype.is_floating_point else torch.float64
    step = ((end - start).to(rounding) / torch.sym_max(steps - 1, 1)).double()
    k = torch.arange(steps, **options)
    in_first_half = k < torch.sym_max(steps // 2, 1)
    return torch.where(in_first_half, start + step * k, end - step * (steps - 1 - k)).to(dtype)


def attention_scores(query: Any, key: Any, mask: Any, is_causal: bool, scale: float) -> Any:
    scores = query @ key.mT * scale
    if is_causal:
        scores = scores.where(torch.ones_like(scores, dtype=torch.bool).tril(), -math.inf)
    return scores if mask is None else scores + mask


@decomposition("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: Any, key: Any, value: Any, dropout: float = 0.0, is_causal: bool = False, **options: Any
) -> tuple[Any, Any]:
    """PyTorch's decomposition returns the attention weights, not the log-sum-exp, as its second
    result."""
    decompose = decompositions.scaled_dot_product_flash_attention_for_cpu
    if options.get("scale") is None:  # SymPy fails on the square root of a symbol.
        options["scale"] = max(int(query.size(3)), 1) ** -0.5
    output, _ = decompose(query, key, value, dropout, is_causal, **options)
    wide = torch.promote_types(query.dtype, torch.float32)
    key = key.repeat_interleave(query.size(1) // max(key.size(1), 1), 1)
    mask, scale = options.get("attn_mask"), options["scale"]
    sums = attention_scores(query.to(wide), key.to(wide), mask, is_causal, scale).logsumexp(-1)
    # The second result is the log-sum-exp of each row of scores, or 0 for a fully masked row.
    return output, sums.where(sums != -math.inf, 0)


@decomposition("binary_cross_entropy")
def binary_cross_entropy(x: Any, target: Any, *options: Any) -> Any:
    are_valid = (x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)
    torch._assert_async(are_valid.all(), "each input and target must be between 0 and 1")
    return decomposition_table[aten.binary_cross_entropy.default](x, target, *options)


@decomposition("masked_select")
def masked_select(x: Any, mask: Any) -> Any:
    """PyTorch would bound the result's size by that of `x` before broadcasting."""
    sizes = torch.broadcast_shapes(x.shape, mask.shape)
    return x.expand(sizes).masked_select(mask.expand(sizes))


def _trigamma(x: Any) -> Any:
    """PyTorch's reflection formula uses a rounded pi, and so is finite at the poles below 0."""
    dtype = torch.result_type(x, 1.0)
    x = x.to(torch.promote_types(dtype, torch.float32))
    series = torch.special.zeta(2, torch.where(x < 0.5, 1 - x, x).double())
    series = series.masked_fill(x == math.inf, 0)
    return torch.where(x < 0.5, (math.pi / (math.pi * x).sin()) ** 2 - series, series).to(dtype)


@decomposition("polygamma")
def polygamma(n: int, x: Any) -> Any:
    torch._check(n >= 0, lambda: "polygamma(n, x) does not support negative n")
    if n == 0:
        return x.digamma()
    if n == 1:
        return _trigamma(x)
    y = torch.special.zeta(n + 1, x.double()) * ((-1) ** (n + 1) * math.gamma(n + 1))
    return y.to(torch.result_type(x, 1.0))


@decomposition("copysign")
def copysign(x: Any, signs: Any) -> Any:
    x = x.to(torch.true_divide(x, signs).dtype).abs()
    signs = signs if torch.is_tensor(signs) else torch.full((), signs, dtype=torch.float64)
    torch._assert_async((signs == signs).all(), "copysign cannot read the sign of a NaN")
    return torch.where(signs.signbit(), -x, x)


decomposition("lift_fresh_copy")(torch.clone)


@decomposition("angle")
def angle(x: Any) -> Any:
    x = x if x.is_floating_point() else x * 1.0
    return torch.where(x < 0, math.pi, torch.where(x.isnan(), x, 0))


@decomposition("put")
def put(x: Any, index: Any, source: Any, accumulate: bool = False) -> Any:
    indices = [index.reshape(source.numel())]
    return x.flatten().index_put(indices, source.flatten(), accumulate).view(x.shape)


@decomposition("index_reduce")
def index_reduce(x: Any, axis: int, index: Any, source: Any, op: str, **options: Any) -> Any:
    rows, slices = (torch.atleast_1d(each).movedim(axis, -1) for each in (x, source))
    fits = sym_eq(slices.shape, (*rows.shape[:-1], index.numel()))
    torch._check(op != "sum" and fits, lambda: "index_reduce needs a slice for each index")
    is_inside = (index >= 0) & (index < rows.size(-1))  # Eager mode checks even for empty slices.
    torch._assert_async(is_inside.all(), "an index of index_reduce is out of range")
    indices = index.long().expand(slices.shape)
    return rows.scatter_reduce(-1, indices, slices, op, **options).movedim(-1, axis).view(x.shape)


@decomposition("roll")
def roll(x: Any, shifts: Any, _: Any = ()) -> Any:
    """Handles `roll` with no axes. PyTorch's decomposition would branch on whether `x` is empty."""
    return x.flatten().roll(shifts, 0).view(x.shape)


def _matmul_subscripts(equation: str, ranks: list[int]) -> list[str]:
    """Returns the subscripts of both operands and the result, or empty strings if a label is
    repeated or is summed in only one operand."""
    match = re.fullmatch(r"(\.{3}|)([a-zA-Z]+),\1([a-zA-Z]+)->\1([a-zA-Z]*)", equation)
    if not match:
        return ["", "", ""]
    dots = string.digits[: ranks[0] - len(match[2])] if match[1] else ""
    a, b, result = terms = [dots + each for each in match.groups()[1:]]
    is_plain = all(len({*each}) == len(each) for each in terms) and [len(a), len(b)] == ranks
    return terms if is_plain and {*a} ^ {*b} <= {*result} <= {*a, *b} else ["", "", ""]


@decomposition("einsum")
def einsum(equation: str, tensors: Any, *, path: Any = None) -> Any:
    """Lowers a plain two-operand contraction to one matmul. PyTorch's decomposition branches on
    each size being 1."""
    a, b, result = _matmul_subscripts(equation.replace(" ", ""), [x.ndim for x in tensors])
    inner = [each for each in a if each not in result]
    if not inner or any(tensors[0].size(a.index(k)) != tensors[1].size(b.index(k)) for k in inner):
        return aten.einsum.default.decompose(equation, tensors, path=path)
    batch = [each for each in result if each in a and each in b]
    rows, columns = ([each for each in result if each not in other] for other in (b, a))
    if rows and columns and result.index(columns[-1]) < result.index(rows[0]):  # As eager's layout.
        a, b, rows, columns, tensors = b, a, columns, rows, tensors[::-1]
    x = tensors[0].permute([a.index(each) for each in batch + rows + inner])
    y = tensors[1].permute([b.index(each) for each in batch + columns + inner])
    sizes = x.shape[len(batch) : -len(inner)] + y.shape[len(batch) : -len(inner)]
    x, y = (each.flatten(-len(inner)).unsqueeze(-2).flatten(len(batch), -2) for each in (x, y))
    product = x @ y.mT
    product = product.reshape(product.shape[:-2] + sizes)
    return product.permute([(batch + rows + columns).index(each) for each in result])


def _bessel_i(order: int, is_scaled: bool, x: Any) -> Any:
    """Uses the power series near 0, and the asymptotic series elsewhere."""
    a, k = x.double().abs(), torch.arange(1, 51, dtype=torch.float64, device=x.device)
    near = ((a * a / 4)[..., None] / (k * (k + order))).cumprod(-1).sum(-1) + 1
    far = (((2 * k - 1) ** 2 - 4 * order) / (8 * k * a[..., None])).cumprod(-1).sum(-1) + 1
    y = torch.where(a < 25, near * (a / 2) ** order / a.exp(), far / (2 * math.pi * a).sqrt())
    y = y if is_scaled else y * a.exp()
    return (y * x.sign() if order else y).to(torch.result_type(x, 1.0))


for order, name in enumerate(("i0", "special_i1")):
    decomposition(name, f"special_modified_bessel_i{order}")(partial(_bessel_i, order, False))
    decomposition(f"special_i{order}e")(partial(_bessel_i, order, True))


@decomposition("_pdist_forward")
def pdist(x: Any, p: float = 2) -> Any:
    first, second = torch.triu_indices(x.size(0), x.size(0), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, 1)


@decomposition("dropout")
def dropout(x: Any, probability: Any, is_training: bool) -> Any:
    """At probability 1, PyTorch's kernel multiplies by 0, so a NaN or infinity gives NaN. Its
    decomposition would give 0."""
    if is_training and probability == 1:
        return x * 0
    return aten.dropout.default.decompose(x, probability, is_training)
