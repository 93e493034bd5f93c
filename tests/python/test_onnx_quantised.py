"""The forms of weights that ONNX Runtime's quantisers write, against that runtime."""

import itertools

import numpy as np
import onnx
import pytest
from command import refusal, save_model
from onnx import TensorProto
from onnx_models import assert_same_outputs, model_of, random_inputs, reference_for, run_all

NARROW_FLOATS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]


def with_weights(text, **weights):
    model = model_of(text, 23, ir_version=11)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, k) for k, w in weights.items())
    return model


def assert_matches(model, *calls):
    summary, results = run_all(save_model(model), calls)
    assert summary["compiles"] == 1
    for call, got in zip(calls, results, strict=True):
        assert_same_outputs(got, reference_for(model)(call))


def numpy_dtype(name):
    return onnx.helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))


def assert_gathers(attributes, **weights):
    """Some indices count from the end, and some lie outside the table."""
    model = with_weights(
        "(int64[n,2] i) => (float[] y) { y = com.microsoft.GatherBlockQuantized"
        f"<{attributes}>(table, i, {', '.join(list(weights)[1:])}) }}",
        **weights,
    )
    assert_matches(model, {"i": np.array([[0, -1], [17, 2], [99, -99]])}, {"i": np.array([[1, 1]])})


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_from_bytes_with_an_odd_number_of_blocks(bits, has_zero_points):
    draw = np.random.default_rng(0)
    points = {"points": draw.integers(0, 256, (20, -(-3 * bits // 8)), np.uint8)}
    assert_gathers(
        f"bits = {bits}, block_size = 16",
        table=draw.integers(0, 256, (20, 40 * bits // 8), np.uint8),
        scales=draw.random((20, 3), np.float32),
        **(points if has_zero_points else {}),
    )


@pytest.mark.parametrize(("gathered", "blocked"), list(itertools.product(range(3), repeat=2)))
def test_gather_from_four_bits_along_any_axes(gathered, blocked):
    draw = np.random.default_rng(0)
    sizes = [18, 19, 20]
    per_block = [2 if axis == blocked else size for axis, size in enumerate(sizes)]
    assert_gathers(
        f"block_size = 16, gather_axis = {gathered}, quantize_axis = {blocked}",
        table=draw.integers(-8, 8, sizes).astype(numpy_dtype("INT4")),
        scales=draw.random(per_block, np.float32),
        points=draw.integers(-8, 8, per_block).astype(numpy_dtype("INT4")),
    )


@pytest.mark.parametrize(("block", "scales"), [(16, (20, 2)), (0, (20, 1)), (0, (1, 1))])
@pytest.mark.parametrize("dtype", ["FLOAT8E4M3FN", "FLOAT4E2M1"])
def test_gather_from_narrow_floats(dtype, block, scales):
    draw = np.random.default_rng(0)
    table = draw.standard_normal((20, 32)).astype(numpy_dtype(dtype))
    assert_gathers(f"block_size = {block}", table=table, scales=draw.random(scales, np.float32))


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_every_code_of_a_narrow_float(dtype):
    codes = np.arange(16 if dtype == "FLOAT4E2M1" else 256, dtype=np.uint8).view(numpy_dtype(dtype))
    model = with_weights(
        "() => (float[] y) <float s = {2}> { y = DequantizeLinear(w, s) }", w=codes
    )
    _, [[y]] = run_all(save_model(model), [{}])
    np.testing.assert_array_equal(y, 2 * codes.astype(np.float32), strict=True)


def test_a_narrow_float_never_passes_for_a_scale():
    model = with_weights(
        "(uint8[2] x) => (float[] y) { y = DequantizeLinear(x, s) }",
        s=np.array(2, numpy_dtype("FLOAT8E5M2")),
    )
    assert "a scale that is no float" in refusal("check", save_model(model), status=3)["message"]


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(("left", "right"), [(1e35, 1e-35), (1e-35, 1e35), (-1e35, 1e-35)])
def test_scales_that_cancel_do_not_overflow_an_integer_product(left, right, is_constant):
    codes = {"a": np.full((8, 32), 20, np.int8), "b": np.full((32, 16), 20, np.int8)}
    scales = {"s": np.array(left, np.float32), "t": np.array(right, np.float32)}
    model = with_weights(
        f"(int8[8,32] a, int8[32,16] b{'' if is_constant else ', float s, float t'}) => (float[] y)"
        "{ x = DequantizeLinear(a, s) w = DequantizeLinear(b, t) y = MatMul(x, w) }",
        **(scales if is_constant else {}),
    )
    _, [[y]] = run_all(save_model(model), [codes if is_constant else codes | scales])
    np.testing.assert_allclose(y, np.full((8, 16), 12800 * left * right), rtol=1e-6)


def grouped_product(points):
    draw = np.random.default_rng(0)
    packed = draw.integers(0, 256, (5, 2), np.uint8)
    return with_weights(
        "(float[n,48] x) => (float[] y) { y = com.microsoft.MatMulNBits<K = 48, N = 5, bits = 4,"
        f"block_size = 16>(x, w, scales, {points}, groups) }}",
        w=draw.integers(0, 256, (5, 3, 8), np.uint8),
        scales=draw.random((5, 3), np.float32) / 8,
        groups=draw.permutation(48).astype(np.int32) // 16,
        packed=packed,
        floats=np.float32([packed[:, 0] % 16, packed[:, 0] // 16, packed[:, 1] % 16]).T,
    )


@pytest.mark.parametrize("points", ["", "packed", "floats"])
def test_a_product_whose_columns_name_their_groups(points):
    """ONNX Runtime ignores packed zero points here, so it is given them as floats."""
    model = grouped_product(points)
    inputs = random_inputs(model, {"n": 4})
    wanted = reference_for(grouped_product(points and "floats"))(inputs)
    assert_same_outputs(run_all(save_model(model), [inputs])[1][0], wanted)


@pytest.mark.parametrize(
    ("dtype", "per_channel"), [("int8", False), ("int8", True), ("uint8", False)]
)
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_a_dynamically_quantised_lstm(direction, dtype, per_channel):
    """The weights are small, so that ONNX Runtime's 16-bit partial sums cannot saturate."""
    draw = np.random.default_rng(0)
    ways = 1 + (direction == "bidirectional")
    zero = 60 if dtype == "uint8" else 0
    sizes = (ways, 12) if per_channel else (ways,)
    model = with_weights(
        f"""(float[n,2,5] x, float[{ways},2,3] h) => (float[] y, float[] last, float[] cell) {{
        y, last, cell = com.microsoft.DynamicQuantizeLSTM<hidden_size = 3,
          direction = "{direction}">(x, w, r, bias, , h, h, , s, zero, t, zero) }}""",
        w=(draw.integers(-60, 60, (ways, 5, 12)) + zero).astype(dtype),
        r=(draw.integers(-60, 60, (ways, 3, 12)) + zero).astype(dtype),
        bias=draw.random((ways, 24), np.float32),
        s=draw.random(sizes, np.float32) / 50,
        t=draw.random(sizes, np.float32) / 50,
        zero=np.full(sizes, zero, dtype),
    )
    assert_matches(model, *(random_inputs(model, {"n": n}) for n in (1, 4)))
