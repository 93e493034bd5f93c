"""Each graph accepts the sizes that ONNX Runtime does, with its results and in one variant."""

import itertools

import numpy as np
import pytest
from command import report, save_model
from onnx_models import assert_same_outputs, model_of, random_inputs, reference_for, run_all

LINE = "(float[1,2,n] x) => (float[] y)"
MATRIX = "(float[a,b] x) => (float[] y)"
VECTOR = "(float[n] x) => (float[] y)"
PAIR = "(float[a] x, float[b] z) => (float[] y)"
KERNEL = "<float[2,2,3] w = {1,2,3,4,5,6,-1,0,2,3,-2,1}>"


def pool(op, attributes):
    return f"{LINE} {{ y = {op}<{attributes}>(x) }}"


def ints(**lists):
    items = (f"int64[{len(v)}] {k} = {{{','.join(map(str, v))}}}" for k, v in lists.items())
    return f"<{', '.join(items)}>"


def padded(mode, *amounts):
    return f'{VECTOR} {ints(p=amounts)} {{ y = Pad<mode = "{mode}">(x, p) }}'


def sliced(start, end, step):
    lists = ints(s=[start], e=[end], axis=[0], by=[step])
    return f"{VECTOR} {lists} {{ y = Slice(x, s, e, axis, by) }}"


def joined_tails(count):
    lists = ints(e=[99], axis=[0], **{f"s{k}": [k] for k in range(count)})
    tails = " ".join(f"p{k} = Slice(x, s{k}, e, axis)" for k in range(count))
    parts = ", ".join(f"p{k}" for k in range(count))
    return f"{VECTOR} {lists} {{ {tails} y = Concat<axis = 0>({parts}) }}"


def scaled(scale, attributes):
    scales = f"<float[3] s = {{1,1,{scale}}}>"
    return f"{LINE} {scales} {{ y = Resize<{attributes}>(x, , s) }}"


GRAPHS = {
    "max_pool": pool("MaxPool", "kernel_shape = [2], strides = [2]"),
    "max_pool_wide": pool("MaxPool", "kernel_shape = [5], strides = [2]"),
    "max_pool_ceil": pool(
        "MaxPool", "kernel_shape = [3], strides = [2], pads = [1,1], ceil_mode = 1"
    ),
    "max_pool_indices": "(float[b,2,n,3] x) => (float[] y, int64[] i)"
    "{ y, i = MaxPool<kernel_shape = [2,2], pads = [1,0,0,1]>(x) }",
    "average_pool_same": pool(
        "AveragePool", 'kernel_shape = [4], strides = [3], auto_pad = "SAME_LOWER"'
    ),
    "average_pool_ceil": pool(
        "AveragePool",
        "kernel_shape = [3], strides = [2], pads = [1,0], ceil_mode = 1, count_include_pad = 1",
    ),
    "global_pool": "(float[a,b,c] x) => (float[] y) { y = GlobalAveragePool(x) }",
    "conv": f"{LINE} {KERNEL} {{ y = Conv<strides = [2], dilations = [2], pads = [1,0]>(x, w) }}",
    "conv_same": f'{LINE} {KERNEL} {{ y = Conv<strides = [2], auto_pad = "SAME_UPPER">(x, w) }}',
    "conv_transpose": f"{LINE} {KERNEL} {{ y = ConvTranspose<pads = [2,2]>(x, w) }}",
    "conv_transpose_of_nothing": f"{LINE} {KERNEL} {{ y = ConvTranspose(x, w) }}",
    "conv_transpose_strided": f"{LINE} {KERNEL} {{ y = ConvTranspose<strides = [2]>(x, w) }}",
    "conv_transpose_dilated": f"{LINE} {KERNEL}"
    "{ y = ConvTranspose<strides = [3], dilations = [2], pads = [1,0]>(x, w) }",
    "response_norm": "(float[1,n,2,2] x) => (float[] y) { y = LRN<size = 3>(x) }",
    "fourier": "(float[1,n,1] x) => (float[] y) { y = DFT(x) }",
    "half_fourier": "(float[a,b,1] x) => (float[] y) { y = DFT<onesided = 1>(x) }",
    "pad_constant": padded("constant", -2, 1),
    "pad_edge": padded("edge", -1, 2),
    "pad_wrap": padded("wrap", 1, 1),
    "slice_tail": sliced(-3, 2**63 - 1, 1),
    "slice_inner": sliced(1, -1, 2),
    "slice_last_but_one": sliced(-4, -1, 1),
    "slice_backwards": sliced(-3, -(2**63), -1),
    "slice_backwards_from": sliced(4, 0, -2),
    "slice_backwards_to_the_end": sliced(-1, 2**63 - 1, -1),
    "split_even": "(float[n] x) => (float[] y, float[] z) { y, z = Split<num_outputs = 2>(x) }",
    "split_in_four": "(float[n] x) => (float[] y, float[] z, float[] u, float[] v)"
    "{ y, z, u, v = Split<num_outputs = 4>(x) }",
    "split_sizes": f"(float[n] x) => (float[] y, float[] z) {ints(s=[1, 3])}"
    "{ y, z = Split(x, s) }",
    "reshape_open": f"{MATRIX} {ints(t=[0, -1, 2])} {{ y = Reshape(x, t) }}",
    "concat_to_nothing": "(float[0,m] e, float[n,3] x) => (float[] y)"
    "{ y = Concat<axis = 0>(x, e) }",
    "concat_of_slices": joined_tails(18),
    "squeeze": f"{MATRIX} {ints(t=[1])} {{ y = Squeeze(x, t) }}",
    "expand": f"{PAIR} {{ s = Shape(z) y = Expand(x, s) }}",
    "tile": f"{PAIR} {{ s = Shape(z) y = Tile(x, s) }}",
    "range": "(float[a] x, float[b] z) => (int64[] y) <int64 by = {-2}>"
    "{ s = Size(x) e = Size(z) y = Range(s, e, by) }",
    "divide_sizes": "(float[a] x, float[b] z) => (float[] y) <int64[1] two = {2}>"
    "{ s = Shape(x) t = Shape(z) d = Sub(s, t) n = Div(d, two) y = ConstantOfShape(n) }",
    "divide_by_a_size": "(int64[2] x, float[n] z) => (int64[] y) { s = Size(z) y = Mod(x, s) }",
    "power_of_a_size": "(float[n] x) => (float[] y) <int64[1] two = {2}, int64[1] most = {5}>"
    "{ s = Shape(x) k = Min(s, most) p = Pow(two, k) y = ConstantOfShape(p) }",
    "determinant": "(float[b,n,n] x) => (float[] y) { y = Det(x) }",
    "gather": f"{MATRIX} {ints(i=[-3, 1])} {{ y = Gather<axis = 1>(x, i) }}",
    "top_k": f"(float[2,n] x) => (float[] y, int64[] i) {ints(k=[2])} {{ y, i = TopK(x, k) }}",
    "arg_max": "(float[a,b] x) => (int64[] y) { y = ArgMax<axis = 1, select_last_index = 1>(x) }",
    "reduce_mean": f"{MATRIX} {ints(t=[1])} {{ y = ReduceMean(x, t) }}",
    "reduce_max": f"{MATRIX} {ints(t=[0])} {{ y = ReduceMax(x, t) }}",
    "cumulative_sum": f"{MATRIX} <int64 t = {{1}}>"
    "{ y = CumSum<exclusive = 1, reverse = 1>(x, t) }",
    "gemm": "(float[a,b] x, float[c] z) => (float[] y) { y = Gemm<transB = 1>(x, x, z) }",
    "layer_norm": "(float[2,a] x, float[b] z) => (float[] y) { y = LayerNormalization(x, z) }",
    "resize_half": scaled(0.5, 'mode = "nearest"'),
    "resize_third": scaled(1 / 3, 'mode = "nearest"'),
    "resize_linear": scaled(1.5, 'mode = "linear"'),
    "resize_keeps_small_sizes": scaled(1.25, 'mode = "linear"'),
    "resize_corners": scaled(
        2, 'mode = "linear", coordinate_transformation_mode = "align_corners"'
    ),
    "resize_to_sizes": f'{PAIR} {{ s = Shape(z) y = Resize<mode = "nearest">(x, , , s) }}',
    "non_zero": "(bool[a,b] x) => (int64[] y) { y = NonZero(x) }",
    "compress": "(float[a,2] x, bool[b] z) => (float[] y) { y = Compress<axis = 0>(x, z) }",
    "unique": "(int64[n] x) => (int64[] y, int64[] i, int64[] j, int64[] c)"
    "{ y, i, j, c = Unique<sorted = 0>(x) }",
}


def small_sizes(model):
    ports = model.graph.input
    names = {dim.dim_param for port in ports for dim in port.type.tensor_type.shape.dim} - {""}
    span = range({1: 12, 2: 5, 3: 3}[len(names)])
    every = itertools.product(span, repeat=len(names))
    return [dict(zip(sorted(names), sizes, strict=True)) for sizes in every]


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name):
    model = model_of(GRAPHS[name])
    path = save_model(model)
    reference = reference_for(model)
    points = small_sizes(model)
    inputs = [random_inputs(model, point) for point in points]
    wanted = [reference(call) for call in inputs]

    needs = [need["expr"] for need in report("check", path)["requirements"]]
    accepted = [point for point in points if all(eval(need, {}, point) for need in needs)]
    valid = [k for k, outputs in enumerate(wanted) if outputs is not None]
    assert accepted == [points[k] for k in valid], needs

    summary, results = run_all(path, [inputs[k] for k in valid])
    assert summary["compiles"] == 1
    for k, got in zip(valid, results, strict=True):
        assert_same_outputs(got, wanted[k], points[k])


def interpolated(length, scale, last="Min(above, end)"):
    """A linear interpolation, spelled with floats and GatherND as PyTorch exports it."""
    return f"""{VECTOR} <int64 i0 = {{0}}, int64 i1 = {{1}}, int64 ten = {{10}},
        int64[1] axis = {{1}}, float f0 = {{0}}, float half = {{0.5}}, float part = {{0.7}}> {{
        n = Size(x) size = Cast<to = 1>(n) end = Sub(n, i1)
        scaled = Mul(size, part) shorter = Cast<to = 7>(scaled) longer = Add(n, n)
        new_size = Cast<to = 1>({length}) ratio = Div(size, new_size) fixed = Reciprocal(part)
        steps = Range(i0, {length}, i1) places = Cast<to = 1>(steps) centres = Add(places, half)
        moved = Mul(centres, {scale}) edges = Sub(moved, half) source = Clip(edges, f0)
        below = Cast<to = 7>(source) above = Add(below, i1) next = {last}
        i = Unsqueeze(below, axis) j = Unsqueeze(next, axis)
        a = GatherND(x, i) b = GatherND(x, j) y = Sub(a, b) }}"""


@pytest.mark.parametrize(
    ("length", "scale"), [("shorter", "fixed"), ("longer", "ratio"), ("ten", "ratio")]
)
def test_interpolation_is_proven(length, scale):
    model = model_of(interpolated(length, scale))
    path = save_model(model)
    bounds = ["--dim", "n=2:4096"]
    assert "error" not in report("check", path, *bounds)

    inputs = [random_inputs(model, {"n": n}) for n in (2, 3, 10, 23, 4096)]
    summary, results = run_all(path, inputs, *bounds)
    assert summary["compiles"] == 1
    reference = reference_for(model)
    for call, got in zip(inputs, results, strict=True):
        assert_same_outputs(got, reference(call), call["x"].shape)


def test_interpolation_past_the_end_is_refuted():
    model = model_of(interpolated("ten", "ratio", last="Identity(above)"))
    reference = reference_for(model)
    failing = [n for n in range(2, 40) if reference(random_inputs(model, {"n": n})) is None]
    assert failing == list(range(2, 11))

    error = report("check", save_model(model), "--dim", "n=2:4096", status=1)["error"]
    assert error["counterexample"] == {"n": 2}
    assert error["fix"] == ["--dim", "n=11:4096"]


@pytest.mark.parametrize(
    ("columns", "image", "block", "attributes"),
    [
        ((1, 5, 15), [5, 5], [1, 5], "pads = [0,1,0,1]"),
        ((2, 12, 8), [6, 7], [2, 3], "pads = [1,0,2,1], strides = [2,2], dilations = [1,2]"),
        ((1, 10, 12), [3, 4, 5], [1, 1, 5], "strides = [1,1,1]"),
    ],
)
def test_col2im_with_sizes_as_inputs(columns, image, block, attributes):
    rank = len(image)
    model = model_of(
        f"(float{list(columns)} x, int64[{rank}] image, int64[{rank}] block) => (float[] y)"
        f"{{ y = Col2Im<{attributes}>(x, image, block) }}"
    )
    path = save_model(model)
    assert report("check", path)["requirements"]

    inputs = random_inputs(model, {}) | {"image": np.array(image), "block": np.array(block)}
    _, [got] = run_all(path, [inputs])
    assert_same_outputs(got, reference_for(model)(inputs))


@pytest.mark.parametrize("bounds", ["far, back", "back, far", "far, far"])
def test_a_forward_slice_takes_the_largest_bound_at_run_time(bounds):
    model = model_of(f"""(float[n] x, float[k] w, float[m] z)
        => (float[] y, float[] rest, int64[] count)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] four = {{4}},
         int64[1] less = {{-2}}, int64[2] none = {{0,0}}, int64[1] largest = {{{2**63 - 1}}}> {{
        size = Shape(z) scaled = Mul(size, four) place = Max(scaled, one) few = Less(place, two)
        far = Where(few, largest, place) length = Shape(w) back = Mul(length, less)
        cut = Slice(x, {bounds}, zero, two) rest = Slice(cut, one, largest, zero, two)
        padded = Pad(cut, none) y = Concat<axis = 0>(padded, z) count = Shape(padded) }}""")
    calls = [random_inputs(model, {"n": 13, "k": 13, "m": m}) for m in (0, 1, 5)]
    for call, got in zip(calls, run_all(save_model(model), calls)[1], strict=True):
        assert_same_outputs(got, reference_for(model)(call))
