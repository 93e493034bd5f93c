"""Small graphs on a padded batch, written in ONNX's text form. Each has `ids` and `mask`."""

import numpy as np
import onnx
import onnx.numpy_helper
from onnx_models import model_of

WIDTH = 8
VOCABULARY = 50
DIMS = {"b": (1, 8), "s": (1, 32)}
LOWEST = float(np.finfo(np.float32).min)


class Graph:
    """Each method adds nodes, and gives the name of their result."""

    def __init__(self, seed=0):
        self.draw = np.random.default_rng(seed)
        self.lines = []
        self.constants = {}
        self.inputs = ["int64[b, s] ids", "int64[b, s] mask"]
        self.real = self.op("Cast<to = 9>", "mask")
        self.m = self.op("Cast<to = 1>", "mask")
        self.column = self.op("Unsqueeze", self.m, [2])
        self.row = self.op("Unsqueeze", self.m, [1])
        self.rows = self.op("Gather", self.op("Shape", "ids"), 0)
        self.length = self.op("Gather", self.op("Shape", "ids"), 1)
        self.places = self.op("Range", 0, self.length, 1)

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        name = f"c{len(self.constants)}"
        self.constants[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    def op(self, kind, *operands, name=None):
        result = f"v{len(self.lines)}"
        label = f"[{name}] " if name else ""
        self.lines.append(f"{label}{result} = {kind}({', '.join(map(self.name_of, operands))})")
        return result

    def weight(self, *sizes):
        return self.draw.normal(0, 0.5, sizes)

    def sizes(self, *parts):
        listed = [self.op("Unsqueeze", part, [0]) for part in parts]
        return self.op("Concat<axis = 0>", *listed)

    def embedded(self):
        return self.op("Gather", self.weight(VOCABULARY, WIDTH), "ids")

    def given_floats(self):
        self.inputs.append(f"float[b, s, {WIDTH}] x")
        return "x"

    def linear(self, h):
        return self.op("Add", self.op("MatMul", h, self.weight(WIDTH, WIDTH)), self.weight(WIDTH))

    def normalised(self, h):
        return self.op("LayerNormalization", h, 1 + self.weight(WIDTH), self.weight(WIDTH))

    def scores(self, h, scale=1.0):
        keys = self.op("Transpose<perm = [0, 2, 1]>", self.linear(h))
        return self.op("Mul", self.op("MatMul", self.linear(h), keys), scale)

    def hidden_by_sum(self, scores, penalty, seen=None):
        return self.op(
            "Add", scores, self.op("Mul", self.op("Sub", 1.0, seen or self.row), penalty)
        )

    def hidden_by_choice(self, scores, penalty, seen=None):
        return self.op("Where", self.op("Cast<to = 9>", seen or self.row), scores, penalty)

    def keys_at(self, compare, distance):
        """The mask, where `compare(key - query, distance)` holds."""
        queries = self.op("Unsqueeze", self.places, [1])
        near = self.op(compare, self.op("Sub", self.places, queries), distance)
        return self.op("Mul", self.row, self.op("Cast<to = 1>", near))

    def keys_below_count(self):
        count = self.op("ReduceSum", self.op("Unsqueeze", "mask", [1]), [2])
        return self.op("Cast<to = 1>", self.op("Less", self.places, count))

    def weighed(self, scores, h):
        return self.op("MatMul", self.op("Softmax", scores, name="softmax"), h)

    def attended(self, h):
        return self.weighed(self.hidden_by_sum(self.scores(h), LOWEST), h)

    def mean(self, h):
        total = self.op("ReduceSum<keepdims = 0>", self.op("Mul", h, self.column), [1])
        count = self.op("ReduceSum<keepdims = 0>", self.column, [1])
        return self.op("Div", total, self.op("Max", count, 1e-9))

    def at(self, h, place):
        return self.op("Gather<axis = 1>", h, place, name="pick")

    def at_last_real(self, h):
        """Through a flat index, as PyTorch's exporters write it."""
        last = self.op("Sub", self.op("ReduceSum<keepdims = 0>", "mask", [1]), 1)
        last = self.op("Clip", last, 0, self.op("Sub", self.length, 1))
        starts = self.op("Mul", self.op("Range", 0, self.rows, 1), self.length)
        return self.op("Gather", self.op("Reshape", h, [-1, WIDTH]), self.op("Add", last, starts))

    def model(self, *outputs):
        results = ", ".join(f"float[] y{i}" for i in range(len(outputs)))
        lines = [*self.lines, *(f"y{i} = Identity({value})" for i, value in enumerate(outputs))]
        body = "\n".join(lines)
        model = model_of(f"({', '.join(self.inputs)}) => ({results}) {{ {body} }}", opset=19)
        names = set()
        for node in model.graph.node:  # ONNX Runtime wants each name once.
            node.name = "" if node.name in names else node.name
            names.add(node.name)
        for name, array in self.constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return model


def masks():
    right = (np.arange(23) < np.array([[23], [1], [7], [16], [9]])).astype(np.int64)
    holes = np.random.default_rng(1).integers(0, 2, (4, 19))
    return {
        "right": right,
        "left": right[:, ::-1].copy(),
        "holes": np.maximum(holes, np.arange(19) == 11),
        "full": np.ones((3, 5), np.int64),
        "one token": np.ones((1, 1), np.int64),
        "an empty row": right * np.array([[1], [0], [1], [1], [1]]),
        "a two": right * np.where(np.arange(23) == 3, 2, 1),
    }


def call_for(model, mask, seed=0):
    draw = np.random.default_rng(seed)
    call = {"ids": draw.integers(0, VOCABULARY, mask.shape), "mask": mask}
    if len(model.graph.input) > len(call):
        call["x"] = draw.standard_normal((*mask.shape, WIDTH), np.float32)
    return call
