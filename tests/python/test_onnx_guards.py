"""What in an ONNX graph is a guard, and what is a symbol."""

import numpy as np
import pytest
from command import save_model
from onnx_models import model_of, run_all

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_an_input_that_holds_axes_is_guarded_by_value():
    model = model_of("(float[a,b,c] x, int64[1] axes) => (float[] y) { y = ReduceSum(x, axes) }")
    axes = [0, 2, 0, 1]
    summary, results = run_all(save_model(model), [{"x": X, "axes": [axis]} for axis in axes])
    assert [call["variant"] for call in summary["calls"]] == [0, 1, 0, 2]
    for axis, [y] in zip(axes, results, strict=True):
        np.testing.assert_array_equal(y, X.sum(axis, keepdims=True), strict=True)


def test_an_input_that_holds_sizes_becomes_symbols():
    model = model_of("(float[a,b,c] x, int64[2] sizes) => (float[] y) { y = Reshape(x, sizes) }")
    shapes = [(6, 4), (1, 24), (12, 2), (8, 3)]
    summary, results = run_all(save_model(model), [{"x": X, "sizes": each} for each in shapes])
    assert summary["compiles"] == 1
    for shape, [y] in zip(shapes, results, strict=True):
        np.testing.assert_array_equal(y, X.reshape(shape), strict=True)


@pytest.mark.parametrize(
    ("op", "opset", "pool"),
    [
        *[("MaxPool", opset, np.max) for opset in (10, 12, 22)],
        *[("AveragePool", opset, np.mean) for opset in (10, 19, 22)],
        ("LpPool", 18, np.linalg.norm),
    ],
)
def test_a_ceil_mode_window_that_would_start_past_the_input_is_dropped(op, opset, pool):
    node = f"y = {op}<kernel_shape = [2], strides = [3], ceil_mode = 1>(x)"
    model = model_of(f"(float[1,1,n] x) => (float[] y) {{ {node} }}", opset)
    lines = [np.arange(1, n + 1, dtype=np.float32) for n in range(2, 8)]
    summary, results = run_all(save_model(model), [{"x": line[None, None]} for line in lines])
    assert summary["compiles"] == 1
    for line, [y] in zip(lines, results, strict=True):
        wanted = [pool(line[start : start + 2]) for start in range(0, len(line), 3)]
        np.testing.assert_allclose(y, np.float32([[wanted]]), 1e-6, strict=True)
