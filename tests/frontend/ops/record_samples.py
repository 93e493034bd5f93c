"""Records what PyTorch gives for every op's samples.

build/tests/test_frontend_ops_samples --print |
    python tests/frontend/ops/record_samples.py > tests/frontend/ops/recorded.txt
"""

import ast
import itertools
import re
import sys

import numpy as np
import torch
from torch.nn import functional


def pad(x, before, after, value=0):
    amounts = [n for pair in reversed(list(zip(before, after, strict=True))) for n in pair]
    return functional.pad(x, amounts, value=value)


def extend(x, axis, before, after, mode):
    x = x.narrow(axis, max(-before, 0), x.shape[axis] - max(-before, 0) - max(-after, 0))
    amounts = [(0, 0)] * x.ndim
    amounts[axis] = (max(before, 0), max(after, 0))
    return torch.from_numpy(np.pad(x.numpy(), amounts, ["edge", "reflect", "wrap"][mode]))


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


# The ops outside ATen, and those that its schemas do not let us call as they are.
OTHERS = {
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "trunc_divide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "full": lambda sizes, value, dtype: torch.full(sizes, float(value), dtype=dtype),
    "pad": pad,
    "extend": extend,
    "take": lambda x, axis, index: torch.from_numpy(np.array(x.numpy().take(index.numpy(), axis))),
    "take_along": lambda x, axis, index: x.gather(axis, index % x.shape[axis]),
    "put_along": lambda x, axis, index, updates, how: x.scatter_reduce(
        axis, index % x.shape[axis], updates, {"max": "amax", "mul": "prod"}[how]
    ),
    "pick": lambda x, axes, indices: torch.ops.aten.index(x, listed(axes, indices)),
    "put": lambda x, axes, indices, *rest: torch.ops.aten.index_put(
        x, listed(axes, indices), *rest
    ),
    "index_put": torch.ops.aten.index_put,
    "clone": in_format(torch.clone),
    "contiguous": in_format(torch.Tensor.contiguous),
    "checked_index": lambda index, limit: index.long() % limit,
    "prod": over_axes(torch.prod),
    "any": over_axes(torch.any),
    "all": over_axes(torch.all),
    "logsumexp": over_axes(torch.logsumexp),
    "highest": extreme(torch.amax, -torch.inf),
    "lowest": extreme(torch.amin, torch.inf),
    "var": lambda x, axes, correction, keep: x.var(axes, correction=correction, keepdim=keep),
    "sort": lambda x, axis, descending: x.sort(dim=axis, descending=descending, stable=True),
    "unique": torch.unique,
    "scaled_dot_product_attention": lambda *args: functional.scaled_dot_product_attention(
        *args[:4], is_causal=args[4]
    ),
    "layer_norm": norm(functional.layer_norm),
    "rms_norm": norm(functional.rms_norm),
    "windows": windows,
    "convolution": convolution,
    "transposed_convolution": transposed_convolution,
}
NEED_TENSORS = {"minimum", "maximum", "logical_and", "logical_or", "logical_xor"}


def value_of(word):
    if isinstance(word, list):
        return [value_of(item) for item in word]
    if not isinstance(word, str):
        return word
    if array := re.fullmatch(r"(\w+)(\[.*\])=(.*)", word):
        elements = [float(element) for element in array[3].split(",") if element]
        tensor = torch.tensor(elements, dtype=torch.float64).to(getattr(torch, array[1]))
        return tensor.reshape(ast.literal_eval(array[2]))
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


def main():
    for line in sys.stdin:
        label, signature, args = line.rstrip("\n").split("\t")
        space, name, overload = re.match(r"(\w+)::(\w+)\.?(\w*)", label).groups()
        torch._C.parse_schema(name + signature)
        if space == "aten":
            expect_parameters_of_aten(name, overload, signature)
        op = OTHERS.get(name) or getattr(torch, name, None) or getattr(torch.ops.aten, name)
        values = value_of(list(ast.literal_eval(args)))
        if name in NEED_TENSORS:
            values = [torch.as_tensor(value) for value in values]
        results = op(*values)
        results = [results] if isinstance(results, torch.Tensor) else results
        print(label, " ".join(map(spelled, results)), sep="\t")


if __name__ == "__main__":
    main()
