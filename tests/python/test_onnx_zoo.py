"""Real architectures, as PyTorch exports them: one compile serves their bounds."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from command import save_model
from onnx_models import assert_same_outputs, random_inputs, reference_for, run_all

pytestmark = pytest.mark.conformance

# The lowest size, one between, and the highest.
SIZES = {
    "b": (1, 3, 8),
    "s": (1, 17, 32),
    "t": (1, 5, 40),
    "past": (0, 9, 32),
    "total": (1, 26, 64),
    "h": (1, 33, 96),
    "w": (1, 50, 64),
    "samples": (20, 333, 1000),
}


def with_random_weights(path):
    model = onnx.load(path)
    draw = np.random.default_rng(1)
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and not weight.raw_data:
            weight.raw_data = draw.uniform(-0.3, 0.3, weight.dims).astype(np.float32).tobytes()
    return model


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("zoo").glob("*.onnx")), ids=lambda path: path.stem
)
def test_model(path):
    model = with_random_weights(path)
    used = {dim.dim_param for port in model.graph.input for dim in port.type.tensor_type.shape.dim}
    dims = {name: sizes for name, sizes in SIZES.items() if name in used}
    assert used - {""} == set(dims)
    bounds = [w for name, (low, _, high) in dims.items() for w in ("--dim", f"{name}={low}:{high}")]
    if "past" in dims:
        bounds += ["--assume", "total == past + s"]
    calls = [random_inputs(model, {n: sizes[k] for n, sizes in dims.items()}) for k in range(3)]
    for call in calls:
        if "mask" in call:
            call["mask"][:, 0] = 1

    summary, results = run_all(save_model(model), calls, *bounds)
    assert summary["compiles"] == 1
    for got, wanted in zip(results, map(reference_for(model), calls), strict=True):
        assert_same_outputs(got, wanted)
