"""Small ONNX models, and their results from the command and from ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from command import report, save_inputs, save_model


def model_of(text, opset=22, ir_version=10):
    """A model from ONNX's text form, without its header and the graph's name."""
    opsets = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: {opsets}> g {text}")


def save_negation(*dims):
    return save_model(model_of(f"(float[{', '.join(dims)}] x) => (float[] y) {{ y = Neg(x) }}"))


def plain_options():
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def reference_for(model):
    """A function from inputs to ONNX Runtime's outputs, or to None where it refuses them."""
    session = onnxruntime.InferenceSession(model.SerializeToString(), plain_options())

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


def made_up(port, sizes, vocabulary, draw):
    shape = [sizes.get(size, size) for size in port.shape]
    if port.type == "tensor(float)":
        return draw.standard_normal(shape, np.float32)
    if port.name.endswith("mask"):
        mask = np.ones(shape, np.int64)
        mask[1:, (shape[1] + 1) // 2 :] = 0
        return mask
    return draw.integers(0, 2 if port.name == "token_type_ids" else vocabulary, shape)


def zoo_inputs(session, sizes, vocabulary, draw):
    """A cache comes from earlier tokens. On noise, float32 engines differ from one another."""
    inputs = {port.name: made_up(port, sizes, vocabulary, draw) for port in session.get_inputs()}
    if past := sizes.get("past"):
        earlier = sizes | {"past": 0, "sequence": past, "total": past}
        cache = [name for name in inputs if name.startswith("past_key_values.")]
        present = [name.replace("past_key_values", "present") for name in cache]
        filled = session.run(present, zoo_inputs(session, earlier, vocabulary, draw))
        inputs.update(zip(cache, filled, strict=True))
    return inputs


def zoo_calls(session, sizes, vocabulary):
    draw = np.random.default_rng(0)
    return [zoo_inputs(session, call, vocabulary, draw) for call in sizes.calls()]


def zoo_results(path, sizes, vocabulary, calls=None):
    """At each of a zoo model's sizes, with one compile: the inputs, our outputs and theirs."""
    reference = onnxruntime.InferenceSession(path, plain_options())
    calls = calls or zoo_calls(reference, sizes, vocabulary)
    summary, results = run_all(path, calls, *sizes.declarations(), "--no-recompile", "--no-cache")
    assert summary["compiles"] == 1
    return zip(calls, results, (reference.run(None, inputs) for inputs in calls), strict=True)


def assert_matches_onnx_runtime(path, sizes, vocabulary, tolerance=1e-4, calls=None):
    """The tolerance is a share of each output's largest value."""
    for _, got, wanted in zoo_results(path, sizes, vocabulary, calls):
        for ours, theirs in zip(got, wanted, strict=True):
            limit = tolerance * np.abs(theirs).max()
            np.testing.assert_allclose(ours, theirs, 0, limit, strict=True)
