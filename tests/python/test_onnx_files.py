"""Files as exporters write them, and files that are damaged."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from command import ROOT, refusal, report, save_inputs, save_model
from onnx import helper, numpy_helper
from onnx_models import assert_same_outputs, model_of, run_all

X = np.array([[1, -2, 3]], np.float32)
WEIGHT = np.array([2, 4, 8], np.float32)


def weighing():
    model = model_of("(float[n,3] x) => (float[] y) { h = Mul(x, w) y = Neg(h) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return model


def assert_weighs(path):
    assert_same_outputs(run_all(path, [{"x": X}])[1][0], [-X * WEIGHT])


def save_external(**entries):
    """The model in a folder of its own, with its weight elsewhere."""
    model = weighing()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    Path("folder").mkdir(exist_ok=True)
    Path("folder/model.onnx").write_bytes(model.SerializeToString())
    return "folder/model.onnx"


def test_nodes_may_be_out_of_order():
    model = weighing()
    model.graph.node.reverse()
    assert_weighs(save_model(model))


def test_an_initialiser_listed_as_an_input_is_no_input():
    model = weighing()
    model.graph.input.insert(0, helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [3]))
    assert_weighs(save_model(model))


def test_unnamed_and_negative_dims_are_named_after_their_input():
    model = weighing()
    first, second = model.graph.input[0].type.tensor_type.shape.dim
    first.Clear()
    second.dim_value = -1
    assert report("info", save_model(model))["inputs"][0]["shape"] == ["x[0]", "x[1]"]


def test_a_dim_named_like_a_formula_is_only_a_name():
    model = model_of("(float[n] x, float[m] z) => (float[] y) { y = Concat<axis = 0>(x, z) }")
    for port, name in zip(model.graph.input, ["past", "past + 1"], strict=True):
        port.type.tensor_type.shape.dim[0].dim_param = name
    call = {"x": WEIGHT, "z": WEIGHT[:1]}
    options = ["--dim", "past + 1=1:2", "--assume", "`past + 1` < past"]
    assert run_all(save_model(model), [call], *options)[1][0][0].tolist() == [2, 4, 8, 2]


def test_one_name_on_sizes_that_differ_is_reported_and_can_be_overridden():
    path = save_model(
        model_of("(float[n] x, float[n] z) => (float[] y) { y = Concat<axis = 0>(x, z) }")
    )
    call = {"x": WEIGHT, "z": WEIGHT[:1]}
    message = refusal("run", path, save_inputs("in", **call), "--out", "out", status=1)["message"]
    assert "'n'" in message
    assert "z[0]" in message
    assert run_all(path, [call], "--dim", "z[0]=1:2")[1][0][0].tolist() == [2, 4, 8, 2]


def test_wrong_annotations_are_ignored():
    model = weighing()
    model.graph.value_info.append(helper.make_tensor_value_info("h", onnx.TensorProto.INT8, [7]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [5]))
    assert_weighs(save_model(model))


def test_half_weights_under_float_arithmetic():
    model = model_of("(float[n,3] x) => (float[] y) { v = Cast<to = 1>(w) y = MatMul(x, v) }")
    weight = np.linspace(-1, 1, 3 * 40).astype(np.float16).reshape(3, 40)
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    assert_same_outputs(run_all(save_model(model), [{"x": X}])[1][0], [X @ weight])


def with_small_integers(nodes, element_type, data, count):
    model = model_of(f"() => (float[] y) <float s = {{0.5}}> {{ {nodes} }}", 25)
    weight = onnx.TensorProto(name="w", data_type=element_type, dims=[count], raw_data=data)
    model.graph.initializer.append(weight)
    return save_model(model)


@pytest.mark.parametrize(
    ("element_type", "values"),
    [("INT4", [-7, 7, -2]), ("UINT4", [9, 7, 14]), ("INT2", [1, -2, -1, 1, -2])],
)
def test_weights_of_a_few_bits(element_type, values):
    number = getattr(onnx.TensorProto, element_type)
    path = with_small_integers("y = DequantizeLinear(w, s)", number, b"\x79\x0e", len(values))
    assert (run_all(path, [{}])[1][0][0] * 2).tolist() == values


def test_weights_of_a_few_bits_never_pass_for_bytes():
    nodes = "q = QuantizeLinear(s, s, w) y = Cast<to = 1>(q)"
    path = with_small_integers(nodes, onnx.TensorProto.INT4, b"\x01", 1)
    assert report("info", path)["unsupported"] == ["dtype int4"]


@pytest.mark.parametrize(
    "dtype", ["float16", "float64", "int8", "uint16", "int64", "uint64", "bool"]
)
def test_elements_listed_as_numbers(dtype):
    values = np.array([0, -3, 100]).astype(dtype)
    model = model_of("() => (float[] y) { y = Identity(w) }")
    element_type = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", element_type, [3], values))
    assert_same_outputs(run_all(save_model(model), [{}])[1][0], [values])


def test_external_data_at_an_odd_offset():
    path = save_external(location="sub/w.bin", offset=3, length=12)
    Path("folder/sub").mkdir()
    Path("folder/sub/w.bin").write_bytes(b"abc" + WEIGHT.tobytes() + b"def")
    assert_weighs(path)


def test_external_data_past_four_gigabytes():
    path = save_external(location="w.bin", offset=2**32 + 8)
    with Path("folder/w.bin").open("wb") as sparse:
        sparse.seek(2**32 + 8)
        sparse.write(WEIGHT.tobytes())
    assert_weighs(path)


def test_a_weight_of_over_two_gigabytes():
    model = model_of("(int64[n] i) => (float[] y) { y = Gather(w, i) }")
    rows = 2**31 // WEIGHT.nbytes + 2
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[rows, 3])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.bin")
    with Path("w.bin").open("wb") as sparse:
        sparse.seek((rows - 1) * WEIGHT.nbytes)
        sparse.write(WEIGHT.tobytes())
    Path("model.onnx").write_bytes(model.SerializeToString())
    _, [[y]] = run_all("model.onnx", [{"i": np.array([rows - 1, 0])}], "--no-cache")
    assert y.tolist() == [WEIGHT.tolist(), [0, 0, 0]]


def lay_out(model, data, links):
    """The model and its weight in these places, with links to them from the model's folder."""
    contents = Path(save_external(location="sub/w.bin")).read_bytes()
    Path("folder/model.onnx").unlink()
    for path, held in (model, contents), (data, WEIGHT.tobytes()):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(held)
    for link, target in {"folder/model.onnx": model, **links}.items():
        if link != target:
            Path(link).parent.mkdir(parents=True, exist_ok=True)
            Path(link).symlink_to(Path(target).absolute())
    return "folder/model.onnx"


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("folder/model.onnx", "folder/other/w"),
        ("blobs/model", "blobs/w"),
        ("blobs/model", "blobs/deeper/w"),
        ("blobs/model", "folder/sub/w.bin"),
    ],
)
def test_a_link_may_lead_to_the_folder_of_the_model_or_of_its_link(model, data):
    assert_weighs(lay_out(model, data, {"folder/sub/w.bin": data}))


@pytest.mark.parametrize(
    ("model", "data", "links"),
    [
        ("folder/model.onnx", "private/w", {"folder/sub/w.bin": "private/w"}),
        ("folder/model.onnx", "folder2/w", {"folder/sub/w.bin": "folder2/w"}),
        ("folder/model.onnx", "private/w.bin", {"folder/sub": "private"}),
        ("folder/model.onnx", "w", {"folder/sub/w.bin": "folder/hop", "folder/hop": "w"}),
        ("blobs/model", "private/w", {"folder/sub/w.bin": "private/w"}),
        ("blobs/0a/model", "blobs/1b/w", {"folder/sub/w.bin": "blobs/1b/w"}),
    ],
)
def test_a_link_may_not_lead_elsewhere(model, data, links):
    error = refusal("info", lay_out(model, data, links), status=3)
    assert f"out of the model's folder, to {Path(data).resolve()};" in error["message"]


@pytest.mark.parametrize("model", ["hub/blobs/0a/model", "hub/models--a--b/blobs/model"])
def test_the_hugging_face_cache_may_share_blobs_between_repositories(model):
    own, data = "hub/models--a--b/blobs/w", "hub/blobs/1b/w"
    path = lay_out(model, data, {"folder/sub/w.bin": own, own: data})
    Path("hub/blobs/.huggingface-shared-blobs").write_text("1\n")
    assert_weighs(path)


@pytest.mark.parametrize("location", ["../blob", "sub/../../blob", "{here}/blob", ""])
def test_external_data_must_lie_in_the_folder(location):
    Path("blob").write_bytes(WEIGHT.tobytes())
    path = save_external(location=location.format(here=Path.cwd()))
    Path("folder/sub").mkdir()
    assert "not inside its folder" in refusal("info", path, status=3)["message"]


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ({"location": "missing.bin"}, "cannot read folder/missing.bin"),
        ({"location": "."}, "not a plain file"),
        ({"location": "w.bin", "offset": 4}, "ends before 'w' does"),
        ({"location": "w.bin", "length": 8}, "has 8 bytes of data, and its sizes need 12"),
        ({"location": "w.bin", "offset": -1}, "'-1' is not a number of bytes"),
    ],
)
def test_external_data_that_cannot_be_used(entries, said):
    path = save_external(**entries)
    Path("folder/w.bin").write_bytes(WEIGHT.tobytes())
    assert said in refusal("info", path, status=3)["message"]


CALLS_ITSELF = """y = local.F(x) } <domain: "local", opset_import: ["" : 20, "local" : 1]>
F (v) => (w) { w = local.F(v)"""
GIVES_WHAT_IS_LEFT_OUT = """y = local.F(x) } <domain: "local", opset_import: ["" : 20]>
F (v, w) => (w) { u = Neg(v)"""


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ("y = Add(x, z)", "uses 'z', which nothing defines"),
        ("h = Neg(y) y = Add(x, h)", "depends on itself"),
        ("y = Neg(x) y = Abs(x)", "defines 'y' twice"),
        ("y = Add(x)", "Add lacks input 1"),
        ("y = Concat(x, x)", "Concat lacks the attribute axis"),
        ("y = Softmax<axis = 0.5>(x)", "an attribute axis of the wrong type"),
        (GIVES_WHAT_IS_LEFT_OUT, "nothing gives the output 'w'"),
        (CALLS_ITSELF, "calls itself"),
    ],
)
def test_damaged_graphs(nodes, said):
    path = save_model(model_of(f"(float[n] x) => (float[] y) {{ {nodes} }}"))
    error = refusal("check", path, status=3)
    assert error["kind"] == "damaged"
    assert said in error["message"]


def test_a_node_without_a_name_is_known_by_its_op_and_output():
    path = save_model(model_of("(float[2] x, float[3] z) => (float[] y) { y = Add(x, z) }"))
    assert refusal("check", path, status=1)["where"] == "Add(y)"


def test_the_model_that_the_c_tests_damage_is_its_text():
    folder = ROOT / "tests" / "frontend" / "onnx"
    model = onnx.parser.parse_model((folder / "mixed.onnxtxt").read_text())
    assert (folder / "mixed.onnx").read_bytes() == model.SerializeToString()
