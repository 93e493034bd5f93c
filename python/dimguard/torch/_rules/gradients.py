"""Backward ops that PyTorch has no decomposition for."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from dimguard.torch._rules.decompositions import attention_scores
from dimguard.torch._rules.table import decomposition
from dimguard.torch._rules.windows import each_axis

aten = torch.ops.aten


@decomposition("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    gradient: Any, *saved: Any, attn_mask: Any = None, scale: float | None = None
) -> tuple[Any, Any, Any]:
    """Recomputes the attention weights from the scores and their saved log-sum-exp."""
    query, key, value, output, logsumexp, _, is_causal = saved
    dtype, heads, wide = query.dtype, key.size(1), logsumexp.dtype
    groups = query.size(1) // max(heads, 1)
    gradient, query, output = (each.to(wide) for each in (gradient, query, output))
    key, value = (each.to(wide).repeat_interleave(groups, 1) for each in (key, value))
    scale = max(int(query.size(3)), 1) ** -0.5 if scale is None else scale
    scores = attention_scores(query, key, attn_mask, is_causal, scale)
    weights = (scores - logsumexp.unsqueeze(-1)).exp()
    grad_scores = (
        weights * (gradient @ value.mT - (gradient * output).sum(-1, keepdim=True)) * scale
    )
    per_head = grad_scores.mT @ query, weights.mT @ gradient
    grad_key, grad_value = (each.unflatten(1, (heads, groups)).sum(2) for each in per_head)
    return (grad_scores @ key).to(dtype), grad_key.to(dtype), grad_value.to(dtype)


def _filter_gradient(x: Any, gradient: Any, taps: Sequence[int], *options: Any) -> Any:
    """For each filter tap, multiplies the gradient by the input elements that the tap read."""
    stride, padding, dilation, groups = options
    x = functional.pad(x, [each for each in reversed(padding) for _ in range(2)])

    def rows(y: Any) -> Any:
        return y.transpose(0, 1).flatten(1).unflatten(0, (groups, y.size(1) // groups))

    windows = []
    for tap in itertools.product(*map(range, taps)):
        window = x
        for axis, (k, step, gap) in enumerate(zip(tap, stride, dilation, strict=True), 2):
            starts = torch.arange(gradient.size(axis), device=x.device) * step
            window = window.index_select(axis, starts + k * gap)
        windows.append(rows(window))
    products = rows(gradient) @ torch.stack(windows, 2).flatten(1, 2).mT
    return products.reshape(gradient.size(1), x.size(1) // groups, *taps)


@decomposition("convolution_backward")
def convolution_backward(gradient: Any, x: Any, weight: Any, _: Any, *options: Any) -> Any:
    stride, padding, dilation, is_transposed, _, groups, wanted = options
    taps, rank = [int(each) for each in weight.shape[2:]], weight.ndim - 2
    stride, padding, dilation = (each_axis(each, rank) for each in (stride, padding, dilation))
    grad_x: Any = None
    grad_weight = grad_bias = None
    if wanted[0] and is_transposed:
        options = stride, padding, dilation, False, [0] * rank, groups
        grad_x = aten.convolution(gradient, weight, None, *options)
    elif wanted[0]:
        # Rows at the end that no window has reached get zeros, and the padding is cut off.
        options = stride, [0] * rank, dilation, True, [0] * rank, groups
        grad_x = aten.convolution(gradient, weight, None, *options)
        grad_x = functional.pad(grad_x, [n for each in reversed(stride) for n in (0, each - 1)])
    for axis in range(2, x.ndim) if wanted[0] else ():
        grad_x = grad_x.narrow(axis, 0 if is_transposed else padding[axis - 2], x.size(axis))
    if wanted[1]:
        pair = (gradient, x) if is_transposed else (x, gradient)
        grad_weight = _filter_gradient(*pair, taps, stride, padding, dilation, groups)
    if wanted[2]:
        grad_bias = gradient.sum([0, *range(2, x.ndim)])
    return grad_x, grad_weight, grad_bias


@decomposition("max_pool2d_with_indices_backward")
def max_pool_backward(gradient: Any, x: Any, *options: Any) -> Any:
    indices = options[-1].flatten(-2)
    return (
        x.new_zeros(x.shape)
        .flatten(-2)
        .scatter_add(-1, indices, gradient.flatten(-2))
        .view(x.shape)
    )


def _spread(gradient: Any, axis: int, size: Any, width: int, step: int, padding: int) -> Any:
    """Sums, for each element, the gradients of the windows that contain it. A matmul with a weight
    matrix would turn one infinite gradient into NaN everywhere."""
    gradient, count = gradient.transpose(axis, -1), gradient.size(axis)
    positions, parts = torch.arange(size, device=gradient.device) + padding, []
    for back in range(-(-width // step)):
        windows = positions // step - back
        is_in = (windows >= 0) & (windows < count) & (positions < windows * step + width)
        parts.append(gradient.index_select(-1, windows.clamp(0, count - 1)).where(is_in, 0))
    return sum(parts[1:], parts[0]).transpose(axis, -1)


@decomposition("avg_pool2d_backward")
def average_pool_backward(gradient: Any, x: Any, taps: Any, stride: Any, *options: Any) -> Any:
    padding, _, counts_padding, divisor = options
    per_axis = (map(int, each_axis(each, 2)) for each in (taps, stride or taps, padding))
    for axis, width, step, axis_padding in zip((-2, -1), *per_axis, strict=True):
        size = x.size(axis)
        starts = torch.arange(gradient.size(axis), device=x.device) * step - axis_padding
        ends = (starts + width).clamp(max=size + axis_padding)
        counts = ends - starts if counts_padding else ends.clamp(max=size) - starts.clamp(min=0)
        shares = gradient if divisor else gradient / (counts.unsqueeze(1) if axis == -2 else counts)
        gradient = _spread(shares, axis, size, width, step, axis_padding)
    return gradient / (divisor or 1)


@decomposition("_adaptive_avg_pool2d_backward")
def adaptive_average_pool_backward(gradient: Any, x: Any) -> Any:
    """Each iteration handles the last axis, and then swaps the last two axes."""
    for size in (x.size(-1), x.size(-2)):
        count = gradient.size(-1)
        windows = torch.arange(count, device=x.device)
        positions = torch.arange(size, device=x.device).unsqueeze(1)
        starts, ends = windows * size // count, ((windows + 1) * size + count - 1) // count
        shares = (gradient / (ends - starts)).unsqueeze(-2)
        gradient = shares.where((positions >= starts) & (positions < ends), 0).sum(-1).mT
    return gradient
