"""3 by 3 convolutions with enough channels for Winograd's tiles, against float64."""

import numpy as np
import onnx
import pytest
from onnx_models import model_of

import dimguard


def convolution(filters, pads):
    inputs = f"float[n, {filters.shape[1]}, h, w] x"
    model = model_of(f"({inputs}) => (float[] y) {{ y = Conv<pads = {pads}>(x, filters) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(filters, "filters"))
    return model.SerializeToString()


def exactly(x, filters, pads):
    padded = np.pad(x.astype(np.float64), ((0, 0), (0, 0), pads[::2], pads[1::2]))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,kcij->nkhw", windows, filters.astype(np.float64), optimize=True)


@pytest.mark.parametrize(
    ("inputs", "outputs", "pads"),
    [
        (16, 17, [1, 1, 1, 1]),
        (64, 64, [1, 1, 1, 1]),
        (128, 200, [0, 0, 0, 0]),
        (512, 96, [2, 0, 1, 3]),
    ],
)
def test_results_are_within_two_millionths_and_the_same_in_any_batch(
    inputs, outputs, pads, tmp_path
):
    draw = np.random.default_rng(inputs)
    filters = draw.standard_normal((outputs, inputs, 3, 3), np.float32)
    model = dimguard.load(convolution(filters, pads), dump_dir=tmp_path)
    for sizes in [(5, 14, 15), (2, 39, 41), (1, 6, 301)]:
        x = draw.standard_normal((sizes[0], inputs, *sizes[1:]), np.float32)
        [y], wanted = model.run([x]), exactly(x, filters, pads)
        np.testing.assert_allclose(y, wanted, 0, 2e-6 * np.abs(wanted).max())
        np.testing.assert_array_equal(model.run([x[-1:]])[0], y[-1:])
    assert "Winograd's tiles" in (tmp_path / "variant0.loops.txt").read_text()
