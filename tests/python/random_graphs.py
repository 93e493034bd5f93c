"""Random valid ONNX graphs with dynamic dims, and their results in three engines.

A size is a number or a Python expression in the dims. A step that does not suit the values at hand
gives None, and another is tried.
"""

import math
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from command import DIMGUARD, report, save_inputs
from onnx import TensorProto, helper, numpy_helper
from onnx_models import reference_for, saved_outputs

FLOAT, INT, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
LARGEST = {"a": 5, "b": 19, "c": 37}
MAX_ELEMENTS = 40_000
MAX_RANK = 5


@dataclass(frozen=True)
class Value:
    name: str
    dtype: int
    shape: tuple


def size_at(size, sizes):
    return size if isinstance(size, int) else eval(size, {}, sizes)


def combined(template, *sizes):
    text = template.format(*(f"({size})" for size in sizes))
    return eval(text) if all(isinstance(size, int) for size in sizes) else text


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast(first, second):
    rank = max(len(first), len(second))
    pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (first, second)), strict=True))
    if all(x == y or 1 in (x, y) for x, y in pairs):
        return tuple(y if x == 1 else x for x, y in pairs)
    return None


class Graph:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.values = [], [], [], []

    def input(self, shape):
        self.inputs.append(Value(f"x{len(self.inputs)}", FLOAT, tuple(shape)))
        return self.inputs[-1]

    def constant(self, array):
        array = np.asarray(array)
        tensor = numpy_helper.from_array(array, f"k{len(self.constants)}")
        self.constants.append(tensor)
        return Value(tensor.name, tensor.data_type, array.shape)

    def weights(self, *shape):
        scale = math.sqrt(math.prod(shape[:1]))
        return self.constant((self.numbers.standard_normal(shape) / scale).astype(np.float32))

    def node(self, op, operands, shape, dtype=None, **attributes):
        values = [x if isinstance(x, Value) else self.constant(x) for x in operands]
        made = Value(f"v{len(self.nodes)}", dtype or values[0].dtype, tuple(shape))
        self.nodes.append(helper.make_node(op, [x.name for x in values], [made.name], **attributes))
        return made

    def axis(self, x):
        return self.draw.randrange(len(x.shape))

    def size(self, x, axis):
        return self.node("Shape", [x], [1], INT, start=axis, end=axis + 1)

    def partner(self, x):
        """Something that broadcasts with x."""
        suited = [y for y in self.values if broadcast(x.shape, y.shape) is not None]
        if self.draw.random() < 0.7:
            return self.draw.choice(suited)
        return self.weights(*(size if isinstance(size, int) else 1 for size in x.shape[-2:]))


def unary(g, x):
    ops = ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Sin", "Softplus", "HardSwish", "Gelu"]
    return g.node(g.draw.choice(ops), [x], x.shape)


def binary(g, x):
    y = g.partner(x)
    op = g.draw.choice(["Add", "Sub", "Mul", "Max", "Min"])
    return g.node(op, g.draw.sample([x, y], 2), broadcast(x.shape, y.shape))


def positions(g, x, axis):
    """0, 1, 2... along that axis."""
    count = g.node("Squeeze", [g.size(x, axis)], [])
    steps = g.node("Range", [0, count, 1], [x.shape[axis]])
    after = list(range(1, len(x.shape) - axis))
    return g.node("Unsqueeze", [steps, after], steps.shape + (1,) * len(after)) if after else steps


def masked(g, x):
    """The mask comes from positions, since rounding could flip one that came from data."""
    steps = positions(g, x, g.axis(x))
    rest = g.node("Mod", [steps, g.draw.randint(2, 5)], steps.shape)
    mask = g.node(g.draw.choice(["Less", "Equal"]), [rest, 1], rest.shape, BOOL)
    y = g.partner(x)
    return g.node("Where", [mask, x, y], broadcast(x.shape, y.shape), FLOAT)


def transposed(g, x):
    order = g.draw.sample(range(len(x.shape)), len(x.shape))
    return g.node("Transpose", [x], [x.shape[axis] for axis in order], perm=order)


def reshaped(g, x):
    """Joins two axes, splits one or adds one."""
    axis = g.axis(x)
    size = x.shape[axis]
    sizes = [g.size(x, each) for each in range(len(x.shape))]
    if axis > 0 and g.draw.random() < 0.6:
        sizes[axis - 1 : axis + 1] = [g.node("Mul", sizes[axis - 1 : axis + 1], [1])]
        joined = combined("{}*{}", x.shape[axis - 1], size)
        shape = (*x.shape[: axis - 1], joined, *x.shape[axis + 1 :])
    elif isinstance(size, int) and size % 2 == 0:
        sizes[axis : axis + 1] = [g.constant([size // 2, 2])]
        shape = replaced(x.shape, axis, size // 2, 2)
    else:
        return g.node("Unsqueeze", [x, [axis]], replaced(x.shape, axis, 1, size))
    return g.node("Reshape", [x, g.node("Concat", sizes, [len(shape)], axis=0)], shape, allowzero=1)


def sliced(g, x):
    axis, step = g.axis(x), g.draw.choice([1, 1, 2, 3, -1, -2])
    if step < 0:
        start, end = -1, -(2**62)
    else:
        start, end = g.draw.choice([(0, 7), (-4, 2**62), (0, 2**62)])
    size = combined(f"len(range({{}})[{start}:{end}:{step}])", x.shape[axis])
    return g.node("Slice", [x, [start], [end], [axis], [step]], replaced(x.shape, axis, size))


def joined(g, x):
    axis = g.axis(x)
    rest = replaced(x.shape, axis, None)
    y = g.draw.choice(
        [y for y in g.values if replaced(y.shape, axis, None) == rest and y.shape[axis:]]
    )
    size = combined("{}+{}", x.shape[axis], y.shape[axis])
    return g.node("Concat", [x, y], replaced(x.shape, axis, size), axis=axis)


def padded(g, x):
    axis, before, after = g.axis(x), g.draw.randint(0, 3), g.draw.randint(0, 3)
    size = combined("{}+{}", x.shape[axis], before + after)
    operands = [x, [before, after], np.float32(0.5), [axis]]
    mode = g.draw.choice(["constant", "edge"])
    return g.node("Pad", operands, replaced(x.shape, axis, size), mode=mode)


def tiled(g, x):
    axis = g.axis(x)
    repeats = [1 + (each == axis) for each in range(len(x.shape))]
    return g.node("Tile", [x, repeats], replaced(x.shape, axis, combined("2*{}", x.shape[axis])))


def gathered(g, x):
    axis = g.axis(x)
    indices = [g.draw.choice([0, -1]) for _ in range(g.draw.randint(1, 4))]
    return g.node("Gather", [x, indices], replaced(x.shape, axis, len(indices)), axis=axis)


def reduced(g, x):
    axes = g.draw.sample(range(len(x.shape)), min(len(x.shape), g.draw.randint(1, 2)))
    keeps = g.draw.randint(0, 1)
    shape = [1 if k in axes else s for k, s in enumerate(x.shape) if keeps or k not in axes]
    op = g.draw.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"])
    return g.node(op, [x, axes], shape, keepdims=keeps)


def along_an_axis(g, x):
    op = g.draw.choice(["Softmax", "LogSoftmax", "CumSum"])
    if op == "CumSum":
        return g.node(op, [x, g.axis(x)], x.shape, reverse=g.draw.randint(0, 1))
    return g.node(op, [x], x.shape, axis=g.axis(x))


def triangle(g, x):
    if len(x.shape) < 2:
        return None
    return g.node("Trilu", [x, g.draw.randint(-2, 2)], x.shape, upper=g.draw.randint(0, 1))


def linear(g, x):
    if not isinstance(x.shape[-1], int):
        return None
    if g.draw.random() < 0.3:
        scale = g.weights(x.shape[-1])
        return g.node("LayerNormalization", [x, scale], x.shape, epsilon=0.1)
    width = g.draw.choice([1, 3, 8, 17, 40])
    return g.node("MatMul", [x, g.weights(x.shape[-1], width)], (*x.shape[:-1], width))


def product(g, x):
    """With the transpose of something as wide, as in attention."""
    y = g.draw.choice([y for y in g.values if y.shape[-1:] == x.shape[-1:]])
    batch = broadcast(x.shape[:-2], y.shape[:-2])
    if len(x.shape) < 2 or len(y.shape) < 2 or batch is None:
        return None
    order = [*range(len(y.shape) - 2), len(y.shape) - 1, len(y.shape) - 2]
    turned = g.node("Transpose", [y], [y.shape[axis] for axis in order], perm=order)
    scores = g.node("MatMul", [x, turned], (*batch, x.shape[-2], y.shape[-2]))
    if g.draw.random() < 0.5:
        return scores
    weights = g.node("Softmax", [scores], scores.shape, axis=-1)
    return g.node("MatMul", [weights, y], (*batch, x.shape[-2], y.shape[-1]))


def windowed(g, x):
    if len(x.shape) not in (3, 4):
        return None
    count, stride = len(x.shape) - 2, g.draw.randint(1, 2)
    window = {"kernel_shape": [3] * count, "pads": [1] * 2 * count, "strides": [stride] * count}
    sizes = [combined("({}-1)//{}+1", size, stride) for size in x.shape[2:]]
    if not isinstance(x.shape[1], int) or g.draw.random() < 0.4:
        op = g.draw.choice(["MaxPool", "AveragePool"])
        return g.node(op, [x], (*x.shape[:2], *sizes), **window)
    filters = g.weights(g.draw.choice([1, 5, 16]), x.shape[1], *window["kernel_shape"])
    return g.node("Conv", [x, filters], (x.shape[0], filters.shape[0], *sizes), **window)


SHAPING = [transposed, reshaped, sliced, joined, padded, tiled, gathered]
COMPUTING = [binary, binary, masked, reduced, along_an_axis, triangle, linear, product, windowed]


def is_small(value):
    elements = math.prod(size_at(size, LARGEST) for size in value.shape)
    return len(value.shape) <= MAX_RANK and elements <= MAX_ELEMENTS


def live_nodes(nodes, outputs):
    needed, kept = {value.name for value in outputs}, []
    for node in reversed(nodes):
        if node.output[0] in needed:
            needed.update(node.input)
            kept.append(node)
    return kept[::-1], needed


def random_model(seed):
    g = Graph(seed)
    for _ in range(g.draw.randint(1, 3)):
        sizes = [*LARGEST, *LARGEST, 1, 2, 3, 8, 16]
        g.values.append(g.input(g.draw.sample(sizes, g.draw.randint(1, 3))))
    count = len(g.values) + g.draw.randint(3, 14)
    while len(g.values) < count:
        x = g.draw.choice(g.values[-3:])
        made = (g.draw.choice([unary, *SHAPING, *COMPUTING]) if x.shape else binary)(g, x)
        if made and is_small(made):
            g.values.append(made)
    outputs = list(dict.fromkeys([g.values[-1], g.draw.choice(g.values[len(g.inputs) :])]))
    nodes, needed = live_nodes(g.nodes, outputs)
    graph = helper.make_graph(
        nodes,
        f"random{seed}",
        [helper.make_tensor_value_info(x.name, x.dtype, x.shape) for x in g.inputs],
        [helper.make_tensor_value_info(y.name, y.dtype, [None] * len(y.shape)) for y in outputs],
        [constant for constant in g.constants if constant.name in needed],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def random_calls(model, seed):
    """The dims that the model has, and inputs at the least, the largest and two other sizes."""
    numbers = np.random.default_rng(seed)
    shapes = {
        x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim]
        for x in model.graph.input
    }
    points = [dict.fromkeys(LARGEST, 1), LARGEST]
    points += [{d: int(numbers.integers(1, n + 1)) for d, n in LARGEST.items()} for _ in range(2)]
    calls = [
        {
            name: numbers.standard_normal([size_at(size, point) for size in shape], np.float32)
            for name, shape in shapes.items()
        }
        for point in points
    ]
    return [dim for dim in LARGEST if any(dim in shape for shape in shapes.values())], calls


def sensitivity(reference, inputs, wanted):
    """How far each output moves when the inputs move by a few roundings."""
    noise = np.random.default_rng(0)
    nudged = {
        name: (x * (1 + 1e-6 * noise.standard_normal(x.shape))).astype(np.float32)
        for name, x in inputs.items()
    }
    return [np.abs(y - z).max() for y, z in zip(reference(nudged), wanted, strict=True)]


def compare(seed):
    """Asserts that compiled code, eager and ONNX Runtime agree. Writes to the current folder."""
    model = random_model(seed)
    onnx.save(model, "model.onnx")
    dims, calls = random_calls(model, seed)
    folders = [save_inputs(f"call{k}", **inputs) for k, inputs in enumerate(calls)]
    declared = [word for dim in dims for word in ("--dim", f"{dim}=1:{LARGEST[dim]}")]
    options = [declared, declared, [], ["--policy", "auto"]][seed % 4]
    summary = report("run", "model.onnx", *folders, "--out", "compiled", "--no-cache", *options)
    assert options is not declared or summary["compiles"] == 1
    eager = DIMGUARD.parent / "tests" / "fuzz" / "eager"
    subprocess.run([eager, "model.onnx", "eager", *folders], check=True)

    reference = reference_for(model)
    for k, inputs in enumerate(calls):
        wanted = reference(inputs)
        moves = sensitivity(reference, inputs, wanted)
        for engine in ("compiled", "eager"):
            got = saved_outputs(Path(engine, str(k)))
            for ours, theirs, move in zip(got, wanted, moves, strict=True):
                allowed = 1e-5 * (1 + np.abs(theirs).max()) + 10 * move
                context = f"seed {seed}, call {k}, {engine}"
                np.testing.assert_allclose(
                    ours, theirs, 1e-4, allowed, err_msg=context, strict=True
                )
