"""ONNX's own node tests, compiled: as they are, and with every input dim made symbolic."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import DIMGUARD
from node_tests import node_tests
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx_models import assert_same_outputs, reference_for, saved_outputs

pytestmark = pytest.mark.conformance

NODE_TESTS = node_tests()
KNOWN_REFUSALS = Path(__file__).with_name("onnx_refusals.txt").read_text().split()
# The random ones expect the very numbers that NumPy drew.
OUT_OF_SCOPE = ("ai_onnx_ml", "bernoulli", "image_decoder", "training_dropout")


def is_in_scope(folder):
    model = onnx.load(folder / "model.onnx")
    return (
        (folder / "output").exists()
        and not any("training" in opset.domain for opset in model.opset_import)
        and ("zero_ratio" in folder.name or not folder.name.startswith(OUT_OF_SCOPE))
    )


NAMES = sorted(folder.name for folder in NODE_TESTS.iterdir() if is_in_scope(folder))


def tensors_in(folder):
    files = [folder / f"{folder.name}_{j}.pb" for j in range(len(list(folder.iterdir())))]
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


class Softmax(OpRun):
    """Rounds to float16 once, where NumPy rounds after each step."""

    def _run(self, x, axis=-1):
        shares = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
        return ((shares / shares.sum(axis, keepdims=True)).astype(x.dtype),)


def wanted_outputs(folder):
    """The test's own, except for those that docs/onnx.md lists under "Conformance"."""
    model = onnx.load(folder / "model.onnx")
    names = [port.name for port in model.graph.input]
    inputs = dict(zip(names, tensors_in(folder / "input"), strict=True))
    if folder.name == "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True":
        return reference_for(model)(inputs)
    if re.match("logsoftmax_small.*float16.*expanded|attention_4d_causal_fp16_exp", folder.name):
        return ReferenceEvaluator(model, new_ops=[Softmax]).run(None, inputs)
    return tensors_in(folder / "output")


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
    folder = NODE_TESTS / name
    model = folder / "model.onnx"
    path = with_symbolic_dims(model) if dims == "symbolic" else model
    line = [DIMGUARD, "run", path, folder / "input", "--out", "out"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
    if name in KNOWN_REFUSALS:
        assert (done.returncode, "not supported" in done.stderr) == (3, True), done.stderr
        return
    assert done.returncode == 0, done.stderr
    assert_same_outputs(saved_outputs("out/0"), wanted_outputs(folder), rtol=1e-3)


def test_known_refusals_are_node_tests():
    assert set(KNOWN_REFUSALS) <= set(NAMES)
