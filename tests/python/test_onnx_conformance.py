"""ONNX's own node tests, compiled: as they are, and with every input dim made symbolic."""

import subprocess
from pathlib import Path

import onnx
import pytest
from command import DIMGUARD
from onnx import TensorProto, numpy_helper
from onnx_models import assert_same_outputs, saved_outputs

pytestmark = pytest.mark.conformance

NODE_TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
KNOWN_REFUSALS = Path(__file__).with_name("onnx_refusals.txt").read_text().split()
NOT_FOR_INFERENCE = ("ai_onnx_ml", "bernoulli", "image_decoder", "training_dropout")
HELD_BY_NPY = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1)} - {TensorProto.STRING}


def is_in_scope(folder):
    model = onnx.load(folder / "model.onnx")
    ports = [*model.graph.input, *model.graph.output]
    return (
        all(port.type.tensor_type.elem_type in HELD_BY_NPY for port in ports)
        and not any("training" in opset.domain for opset in model.opset_import)
        and not folder.name.removeprefix("test_").startswith(NOT_FOR_INFERENCE)
    )


NAMES = sorted(f.name.removeprefix("test_") for f in NODE_TESTS.iterdir() if is_in_scope(f))


def with_symbolic_dims(path):
    model = onnx.load(path)
    for k, port in enumerate(model.graph.input):
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            dim.dim_param = f"d{k}_{axis}"
    onnx.save(model, "symbolic.onnx")
    return "symbolic.onnx"


@pytest.mark.parametrize("dims", ["fixed", "symbolic"])
@pytest.mark.parametrize("name", NAMES)
def test_node(name, dims):
    folder = NODE_TESTS / f"test_{name}"
    model = folder / "model.onnx"
    data = folder / "test_data_set_0"
    path = with_symbolic_dims(model) if dims == "symbolic" else model
    line = [DIMGUARD, "run", path, data, "--out", "out"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
    if name in KNOWN_REFUSALS:
        assert (done.returncode, "not supported" in done.stderr) == (3, True), done.stderr
        return
    assert done.returncode == 0, done.stderr
    files = [data / f"output_{j}.pb" for j in range(len(list(data.glob("output_*.pb"))))]
    wanted = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
    assert_same_outputs(saved_outputs("out/0"), wanted, rtol=1e-3)


def test_known_refusals_are_node_tests():
    assert set(KNOWN_REFUSALS) <= set(NAMES)
