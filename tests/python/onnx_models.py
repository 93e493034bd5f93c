"""Small ONNX models, and their results from the command and from ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from command import report, save_inputs


def model_of(text, opset=22, ir_version=10):
    """A model from ONNX's text form, without its header and the graph's name."""
    opsets = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: {opsets}> g {text}")


def reference_for(model):
    """A function from inputs to ONNX Runtime's outputs, or to None where it refuses them."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def outputs(inputs):
        try:
            return session.run(None, inputs)
        except Exception:  # ONNX Runtime's error classes share no other base.
            return None

    return outputs


def random_inputs(model, sizes):
    """Normal floats, and integers and bools that are 0 or 1."""
    draw = np.random.default_rng(list(sizes.values()))
    inputs = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        elements = draw.standard_normal(shape) if dtype.kind == "f" else draw.integers(0, 2, shape)
        inputs[value.name] = np.asarray(elements, dtype)
    return inputs


def saved_outputs(folder):
    count = len(list(Path(folder).glob("output_*.npy")))
    return [np.load(Path(folder, f"output_{j}.npy")) for j in range(count)]


def run_all(path, calls, *options):
    """The command's report, and each call's outputs."""
    folders = [save_inputs(f"call{k}", **inputs) for k, inputs in enumerate(calls)]
    summary = report("run", path, *folders, "--out", "out", *options)
    return summary, [saved_outputs(f"out/{k}") for k in range(len(calls))]


def assert_same_outputs(got, wanted, context="", rtol=1e-4):
    assert [(y.dtype, y.shape) for y in got] == [(y.dtype, y.shape) for y in wanted], context
    for ours, theirs in zip(got, wanted, strict=True):
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol, 1e-5, err_msg=str(context))
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=str(context))
