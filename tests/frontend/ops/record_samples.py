"""Records what PyTorch gives for every op's samples, and their gradients, beside this file.

build/tests/test_frontend_ops_samples --print | python tests/frontend/ops/record_samples.py
"""

import ast
import itertools
import re
import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional


def pad(x, before, after, value=0):
    amounts = [n for pair in reversed(list(zip(before, after, strict=True))) for n in pair]
    if not isinstance(value, torch.Tensor):
        return functional.pad(x, amounts, value=value)
    return (
        functional.pad(x, amounts) + functional.pad(torch.zeros_like(x), amounts, value=1) * value
    )


def extend(x, axis, before, after, mode):
    x = x.narrow(axis, max(-before, 0), x.shape[axis] - max(-before, 0) - max(-after, 0))
    amounts = (max(before, 0), max(after, 0))
    places = np.pad(np.arange(x.shape[axis]), amounts, ["edge", "reflect", "wrap"][mode])
    return x.index_select(axis, torch.from_numpy(places))


def fold(x, axis, size, stride, dilation, before):
    places = torch.arange(x.shape[axis])[:, None] * stride + torch.arange(x.shape[-1]) * dilation
    meets = (places[..., None] - before == torch.arange(size)).to(x.dtype)
    return torch.tensordot(x, meets, ([axis, x.ndim - 1], [0, 1])).movedim(-1, axis)


def view(x, sizes, axes, steps, starts):
    strides = [x.stride(a) * step * (a >= 0) for a, step in zip(axes, steps, strict=True)]
    return x.as_strided(sizes, strides, int(np.dot(starts, x.stride())))


def window_product(x, filters):
    groups, *taps, inputs, outputs = filters.shape
    rows = x.shape[: x.ndim - len(taps) - 1]
    x = x.reshape(*rows, -1, groups, inputs)
    filters = filters.reshape(groups, -1, inputs, outputs)
    return torch.einsum("...tgi,gtio->...go", x, filters).flatten(-2)


def put_along(x, axis, index, updates, how):
    return x.scatter_reduce(axis, wrapped(index, x.shape[axis]), updates, REDUCTIONS[how])


def with_updates_cut(scatter):
    """PyTorch has no gradient for updates that are larger than the index."""
    return lambda x, axis, index, updates: scatter(
        x, axis, index, updates[tuple(map(slice, index.shape))]
    )


def cross_entropy(x, target, weight, reduction, ignored, smoothing):
    """PyTorch has a gradient for the classes' weights only where the target is probabilities."""
    loss = torch.ops.aten.cross_entropy_loss
    if weight is None or not weight.requires_grad:
        return loss(x, target, weight, reduction, ignored, smoothing)
    assert reduction == 1
    counts = target != ignored
    certain = functional.one_hot(target, len(weight)).movedim(-1, 1).to(x.dtype)
    losses = loss(x, certain, weight, 0, -100, smoothing)
    return (losses * counts).sum() / (weight[target] * counts).sum()


def wrapped(index, size):
    return index.add_((index < 0) * size)


def windows(x, kernel, strides, dilations, before, after, ceil_mode, fill):
    first = x.ndim - len(kernel)
    y = pad(x, before, [n + step for n, step in zip(after, strides, strict=True)], fill)
    for i, (size, step, gap) in enumerate(zip(kernel, strides, dilations, strict=True)):
        reach = (size - 1) * gap + 1
        length = before[i] + x.shape[first + i]
        slack = length + after[i] - reach
        starts = range(0, min(slack + step, length) if ceil_mode else max(slack, 0) + 1, step)
        y = y.unfold(first + i, reach, step).narrow(first + i, 0, len(starts))[..., ::gap]
    return y


def convolution(x, weight, bias, strides, dilations, before, after, groups):
    convolve = getattr(functional, f"conv{len(strides)}d")
    return convolve(pad(x, before, after), weight, bias, strides, 0, dilations, groups)


def transposed_convolution(x, weight, bias, strides, dilations, before, after, groups):
    convolve = getattr(functional, f"conv_transpose{len(strides)}d")
    y = convolve(x, weight, None, strides, 0, 0, groups, dilations)
    y = pad(y, [-n for n in before], [-n for n in after])
    return y if bias is None else y + bias.reshape(-1, *[1] * len(strides))


def resample(x, axis, size, scale, kind, aligns_corners, antialias, _):
    """The samples are matrices, and each line along the axis becomes an image."""
    mode = ["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos", "area"][kind]
    how = {"scale_factor": (1, scale)} if scale else {"size": (1, size)}
    lines = x.movedim(axis, -1)[:, None, None]
    lines = functional.interpolate(
        lines, mode=mode, align_corners=aligns_corners or None, antialias=antialias, **how
    )
    return lines[:, 0, 0].movedim(-1, axis)


def max_pool(x, kernel, strides, padding, ceil_mode, dilations, gives_indices):
    pool = getattr(functional, f"max_pool{len(kernel)}d")
    return pool(x, kernel, strides, padding, dilations, ceil_mode, return_indices=gives_indices)


def batch_norm(x, weight, bias, eps, mean, variance):
    """PyTorch's has no gradient for the statistics. The samples are matrices."""
    y = (x - mean) / (variance + eps).sqrt()
    return y * (1 if weight is None else weight) + (0 if bias is None else bias)


def over_axes(reduce):
    """PyTorch's op along one axis at a time, where no axes mean all."""

    def run(x, axes, keepdim):
        y = x.unsqueeze(0)
        for axis in sorted((a % x.ndim for a in axes or range(x.ndim)), reverse=True):
            y = reduce(y, axis + 1, keepdim)
        return reduce(y, 0, False)

    return run


def extreme(reduce, empty):
    return over_axes(
        lambda x, axis, keepdim: (
            reduce(x, axis, keepdim) if x.shape[axis] else x.sum(axis, keepdim).fill_(empty)
        )
    )


def norm(function):
    return lambda x, weight, *rest: function(
        x, x.shape[-1:] if weight is None else weight.shape, weight, *rest
    )


def listed(axes, indices):
    by_axis = dict(zip(axes, indices, strict=True))
    return [by_axis.get(axis) for axis in range(axes[-1] + 1)]


def in_format(method):
    formats = ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"]
    return lambda x, number: method(x, memory_format=getattr(torch, formats[number]))


def median(x, *options):
    *along, skips_nan = options
    return (torch.nanmedian if skips_nan else torch.median)(x, *along)


def quantile(x, axis, keepdim, q, way, skips_nan):
    way = ["linear", "lower", "higher", "midpoint", "nearest"][way]
    return (x.nanquantile if skips_nan else x.quantile)(q, axis, keepdim, interpolation=way)


def unique_slices(x, axis, sorts):
    group = x.unique if sorts else x.unique_consecutive
    return group(return_inverse=True, return_counts=True, dim=axis)


def recurrent(x, states, weights, cell, has_biases, layers, both_ways, batch_first, dropout):
    run = [torch.rnn_tanh, torch.rnn_relu, torch.gru, torch.lstm][cell]
    states = states if run is torch.lstm else states[0]
    return run(x, states, weights, has_biases, layers, dropout, False, both_ways, batch_first)


# The ops outside ATen, and those that its schemas do not let us call as they are.
OTHERS = {
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    # The gradient of PyTorch's has only ten digits near 0, so the operand is moved away.
    "digamma": lambda x: torch.digamma(x + 30) - sum(1 / (x + k) for k in range(30)),
    "erfcx": torch.special.erfcx,
    "ndtri": torch.special.ndtri,
    "trunc_divide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "full": lambda sizes, value, dtype: torch.as_tensor(value).to(dtype).expand(sizes).clone(),
    "pad": pad,
    "extend": extend,
    "slice": torch.ops.aten.slice,
    "take": lambda x, axis, index: torch.ops.aten.index(
        x, listed([axis], [index.reshape(-1)])
    ).reshape(x.shape[:axis] + index.shape + x.shape[axis + 1 :]),
    "take_along": lambda x, axis, index: x.gather(axis, wrapped(index, x.shape[axis])),
    "put_along": put_along,
    "scatter": with_updates_cut(torch.scatter),
    "scatter_add": with_updates_cut(torch.scatter_add),
    "cross_entropy_loss": cross_entropy,
    "fold": fold,
    "as_strided": lambda x, sizes, strides, offset: x.as_strided(
        sizes, strides, offset % (2**63 - 1)
    ),
    "floor_divide": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "pick": lambda x, axes, indices: torch.ops.aten.index(x, listed(axes, indices)),
    "put": lambda x, axes, indices, *rest: torch.ops.aten.index_put(
        x, listed(axes, indices), *rest
    ),
    "index_put": torch.ops.aten.index_put,
    "clone": in_format(torch.clone),
    "contiguous": in_format(torch.Tensor.contiguous),
    "checked_divisor": lambda _, divisor: divisor,
    "checked_index": lambda index, limit: index.long() % limit,
    "nonnegative_index": lambda index, _: index.long(),
    "prod": over_axes(torch.prod),
    "any": over_axes(torch.any),
    "all": over_axes(torch.all),
    "logsumexp": over_axes(torch.logsumexp),
    "highest": extreme(torch.amax, -torch.inf),
    "lowest": extreme(torch.amin, torch.inf),
    "var": lambda x, axes, correction, keep: x.var(axes, correction=correction, keepdim=keep),
    "sort": lambda x, axis, descending: x.sort(dim=axis, descending=descending, stable=True),
    "unique": torch.unique,
    "unique_slices": unique_slices,
    "searchsorted": lambda edges, values, right: torch.searchsorted(edges, values, right=right),
    "kthvalue": lambda x, axis, keepdim, k: x.kthvalue(k, axis, keepdim),
    "median": median,
    "quantile": quantile,
    "recurrent": recurrent,
    "scaled_dot_product_attention": lambda *args: functional.scaled_dot_product_attention(
        *args[:4], is_causal=args[4]
    ),
    "layer_norm": norm(functional.layer_norm),
    "rms_norm": norm(functional.rms_norm),
    "max_pool": max_pool,
    "average_pool": functional.avg_pool2d,
    "adaptive_max_pool": torch.ops.aten.adaptive_max_pool2d,
    "batch_norm": batch_norm,
    "group_norm": lambda x, w, b, eps, groups: functional.group_norm(x, groups, w, b, eps),
    "zeta": torch.special.zeta,
    "scatter_reduce": lambda x, axis, index, updates, how, own: x.scatter_reduce(
        axis, index, updates, ["sum", "mean", "amax", "amin", "prod"][how], include_self=own
    ),
    "embedding_bag": lambda table, index, offsets, mode, *rest: torch.embedding_bag(
        table, index, offsets, False, mode, False, *rest
    )[0],
    "histc": lambda *args: torch.histc(*args).long(),
    "resample": resample,
    "windows": windows,
    "convolution": convolution,
    "transposed_convolution": transposed_convolution,
}
# The primitives that differ from the op of the same name.
PRIMITIVES = {
    "iota": torch.arange,
    "convert_element_type": torch.Tensor.to,
    "div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "rev": torch.flip,
    "view": view,
    "reshape": lambda x, sizes: x.reshape(sizes).clone(),
    "scatter": put_along,
    "prod": lambda x, axes: OTHERS["prod"](x, axes, False),
    "cummax": lambda x, axis: x.cummax(axis).values,
    "cummin": lambda x, axis: x.cummin(axis).values,
    "convolution": window_product,
    "check_index": OTHERS["checked_index"],
}
REDUCTIONS = {"max": "amax", "mul": "prod"}
# These save padded, scaled or rearranged copies of their operands, which count as the operands.
SAVES_COPIES = {
    "batch_norm",
    "convolution",
    "cross_entropy_loss",
    "cummax",
    "cummin",
    "digamma",
    "highest",
    "lowest",
    "matmul",
    "quantile",
    "recurrent",
    "rms_norm",
    "scaled_dot_product_attention",
}
# Given an infinity, these make a whole row's gradient NaN, even where it has a limit.
SPREADS_NAN = {"prod", "logsumexp"}
NO_GRADIENT = {"detach", "unique"}
NEED_TENSORS = {"minimum", "maximum", "logical_and", "logical_or", "logical_xor"}


def value_of(word, tensors, wide):
    """Adds each tensor that it makes to the list. With `wide`, floats are float64."""
    if isinstance(word, list):
        return [value_of(item, tensors, wide) for item in word]
    if not isinstance(word, str):
        return word
    if array := re.fullmatch(r"(\w+)(\[.*\])(T?)=(.*)", word):
        elements = [float(element) for element in array[4].split(",") if element]
        tensor = torch.tensor(elements, dtype=torch.float64).to(getattr(torch, array[1]))
        tensor = tensor.reshape(ast.literal_eval(array[2]))
        if array[3]:
            backwards = list(reversed(range(tensor.ndim)))
            tensor = tensor.permute(backwards).contiguous().permute(backwards)
        tensors.append(tensor.double() if wide and tensor.is_floating_point() else tensor)
        return tensors[-1]
    named = getattr(torch, word)
    return named if isinstance(named, torch.dtype) else word


def spelled(tensor):
    digits = 16 if tensor.dtype == torch.float64 else 8
    elements = ",".join(f"{element:.{digits}g}" for element in tensor.double().flatten().tolist())
    sizes = ",".join(map(str, tensor.shape))
    return f"{str(tensor.dtype).removeprefix('torch.')}[{sizes}]={elements}"


def expect_parameters_of_aten(name, overload, signature):
    ours = torch._C.parse_schema(name + signature).arguments
    theirs = getattr(getattr(torch.ops.aten, name), overload or "default")._schema.arguments
    assert [a.name for a in ours] == [a.name for a in itertools.islice(theirs, len(ours))], name


def run(name, op, values):
    if name in NEED_TENSORS:
        values = [torch.as_tensor(value) for value in values]
    results = op(*values)
    return [results] if isinstance(results, torch.Tensor) else list(results)


def weighted_sum(results):
    return sum(
        (y * (((torch.arange(y.numel()) * 7 + 3 * i) % 11).double().view(y.shape) - 4.5) / 4).sum()
        for i, y in enumerate(results)
        if y.is_floating_point()
    )


def gradient(name, op, words, wanted):
    """A digit for each tensor and result, 1 if autograd saves it, then one tensor's gradient."""
    tensors, saved = [], []
    values = value_of(words, tensors, wide=True)
    leaf = tensors[wanted].requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        results = run(name, op, values)
    if name in SAVES_COPIES:
        saved += tensors
    digits = [int(any(torch._C._is_alias_of(x, y) for y in saved)) for x in tensors + results]
    [found] = torch.autograd.grad(weighted_sum(results), leaf, materialize_grads=True)
    text = spelled(found).replace("nan", "any" if name in SPREADS_NAN else "nan")
    return f"{''.join(map(str, digits))}:{text}"


def main():
    recorded, gradients = [], []
    for line in sys.stdin:
        label, signature, args = line.rstrip("\n").split("\t")
        space, name, overload = re.match(r"(\w+)::(\w+)\.?(\w*)", label).groups()
        torch._C.parse_schema(name + signature)
        if space == "aten":
            expect_parameters_of_aten(name, overload, signature)
        known = OTHERS | PRIMITIVES if space == "prims" else OTHERS
        op = known.get(name) or getattr(torch, name, None) or getattr(torch.ops.aten, name)
        words, tensors = list(ast.literal_eval(args)), []
        results = run(name, op, value_of(words, tensors, wide=False))
        recorded.append(f"{label}\t{' '.join(map(spelled, results))}\n")
        floats = [i for i, tensor in enumerate(tensors) if tensor.is_floating_point()]
        if floats and name not in NO_GRADIENT and any(y.is_floating_point() for y in results):
            found = " ".join(gradient(name, op, words, i) for i in floats)
            gradients.append(f"{label}\t{found}\n")
    Path(__file__).with_name("recorded.txt").write_text("".join(sorted(recorded)))
    Path(__file__).with_name("recorded_gradients.txt").write_text("".join(sorted(gradients)))


if __name__ == "__main__":
    main()
