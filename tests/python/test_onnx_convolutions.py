"""Every form of convolution and quantised product agrees with ONNX Runtime, in one variant."""

import numpy as np
import onnx
import pytest
from command import save_model
from onnx.reference import ReferenceEvaluator
from onnx_models import assert_same_outputs, model_of, random_inputs, reference_for, run_all

# The op, the shape of its weight, and its attributes. The input has 12 channels.
FORMS = {
    "strided_line": ("Conv", (20, 12, 10), "strides = [5], pads = [9, 2]"),
    "same_padding": ("Conv", (17, 12, 4, 3), 'strides = [2, 3], auto_pad = "SAME_LOWER"'),
    "depthwise": ("Conv", (12, 1, 5, 5), "group = 12, pads = [4, 4, 4, 4], dilations = [2, 1]"),
    "multiplied": ("Conv", (24, 1, 3), "group = 12, pads = [1, 1]"),
    "grouped_volume": ("Conv", (9, 4, 2, 3, 1), "group = 3, pads = [1, 1, 0, 0, 1, 2]"),
    "up_whole_phases": ("ConvTranspose", (12, 5, 4, 4), "strides = [2, 2], pads = [1, 1, 1, 1]"),
    "up_uneven_phases": (
        "ConvTranspose",
        (12, 3, 3, 5),
        "strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2], group = 2",
    ),
    "up_with_gaps": ("ConvTranspose", (12, 1, 2), "strides = [5], group = 12"),
    "up_dilated": ("ConvTranspose", (12, 4, 3), "strides = [2], dilations = [3]"),
    "up_volume": ("ConvTranspose", (12, 2, 2, 3, 1), "strides = [2, 2, 1]"),
}
SIZES = [(1, 1, 1, 1), (2, 7, 4, 3), (3, 30, 11, 2)]


def whole_numbers(shape, limit, dtype):
    lowest = 0 if dtype == np.uint8 else -limit
    return np.random.default_rng(shape).integers(lowest, limit + 1, shape).astype(dtype)


def check(text, constants, inputs):
    model = model_of(text)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    calls = [{"x": x} for x in inputs]
    summary, results = run_all(save_model(model), calls)
    assert summary["compiles"] == 1
    reference = reference_for(model)
    for call, got in zip(calls, results, strict=True):
        assert_same_outputs(got, reference(call), call["x"].shape)


def images(rank, limit, dtype):
    """The dims of the input as text, and inputs of several sizes."""
    shapes = [(batch, 12, *rest[:rank]) for batch, *rest in SIZES]
    return ",".join(["n", "12", *"abc"[:rank]]), [whole_numbers(s, limit, dtype) for s in shapes]


@pytest.mark.parametrize("name", FORMS)
def test_float_convolution(name):
    op, shape, attributes = FORMS[name]
    dims, inputs = images(len(shape) - 2, 9, np.float32)
    # The first convolution brings the channels last, as they are inside a network.
    text = f"""(float[{dims}] x) => (float[] y) {{
        a = Conv(x, v)
        b = {op}<{attributes}>(a, w)
        y = Relu(b) }}"""
    pointwise = whole_numbers((12, 12) + (1,) * (len(shape) - 2), 2, np.float32)
    check(text, {"v": pointwise, "w": whole_numbers(shape, 9, np.float32)}, inputs)


def test_an_infinity_reaches_only_its_own_outputs_of_a_transposed_convolution():
    x = np.ones((1, 1, 5), np.float32)
    x[0, 0, 2] = np.inf
    text = "(float[1,1,n] x) => (float[] y) { y = ConvTranspose<strides = [2]>(x, w) }"
    check(text, {"w": np.ones((1, 1, 3), np.float32)}, [x])


def test_deformed_convolution_in_groups():
    """ONNX Runtime lacks the op, so the specification's own code is the reference."""
    model = model_of("""(float[n,4,h,5] x, float[6,2,2,3] w, float[n,24,h,2] moves, float[6] b,
        float[n,12,h,2] mask) => (float[] y) {
        y = DeformConv<group = 2, offset_group = 2, dilations = [2, 1], strides = [1, 2],
          pads = [1, 0, 1, 1]>(x, w, moves, b, mask) }""")
    calls = [random_inputs(model, {"n": n, "h": h}) for n, h in [(1, 2), (2, 3)]]
    summary, results = run_all(save_model(model), calls)
    assert summary["compiles"] == 1
    for call, got in zip(calls, results, strict=True):
        assert_same_outputs(got, ReferenceEvaluator(model).run(None, call))


@pytest.mark.parametrize("name", ["strided_line", "depthwise", "grouped_volume"])
def test_integer_convolution(name):
    _, shape, attributes = FORMS[name]
    dims, inputs = images(len(shape) - 2, 255, np.uint8)
    text = f"(uint8[{dims}] x) => (int32[] y) {{ y = ConvInteger<{attributes}>(x, w, xz, wz) }}"
    weight = whole_numbers(shape, 255, np.uint8)
    check(text, {"w": weight, "xz": np.uint8(77), "wz": np.uint8(130)}, inputs)


def test_dequantised_convolution():
    _, shape, attributes = FORMS["same_padding"]
    dims, inputs = images(2, 255, np.uint8)
    text = f"""(uint8[{dims}] x) => (float[] y) {{
        a = DequantizeLinear(x, xs, xz)
        b = DequantizeLinear<axis = 0>(w, ws)
        y = Conv<{attributes}>(a, b) }}"""
    scales = 2 ** whole_numbers(shape[:1], 3, np.float32)
    constants = {"w": whole_numbers(shape, 64, np.int8), "ws": scales}
    check(text, constants | {"xs": np.float32(0.5), "xz": np.uint8(9)}, inputs)


def test_dynamically_quantised_product():
    text = """(float[n,s,70] x) => (int32[] y, float[] scale) {
        q, scale, zero = DynamicQuantizeLinear(x)
        y = MatMulInteger(q, w, zero) }"""
    inputs = [whole_numbers((n, s, 70), 1000, np.float32) for n, s, *_ in SIZES]
    check(text, {"w": whole_numbers((70, 33), 64, np.int8)}, inputs)


def test_one_weight_meets_activations_of_two_widths():
    text = """(uint8[n,128] x) => (float[] narrow, float[] wide) {
        b = DequantizeLinear(w, scale)
        a = DequantizeLinear(x, scale)
        words = Cast<to = 5>(x)
        shifted = Add(words, shift)
        c = DequantizeLinear(shifted, scale)
        narrow = MatMul(a, b)
        wide = MatMul(c, b) }"""
    constants = {"w": whole_numbers((128, 96), 60, np.int8), "scale": np.float32(0.5)}
    inputs = [whole_numbers((n, 128), 255, np.uint8) for n, *_ in SIZES]
    check(text, constants | {"shift": np.int16(-300)}, inputs)
