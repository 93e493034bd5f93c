"""InferenceSession's descriptions and calls, beside ONNX Runtime's own class."""

import gc
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from command import DIMGUARD, parse_model, save_model
from numpy.testing import assert_array_equal
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import dimguard

THREE = """three (float[n] x, int64[m] i) => (float[n] twice, float[m] picked, float[n] x) {
    twice = Add(x, x)
    picked = Gather(twice, i)
}"""
SCALED = """scaled (float[n] x, float[k] w, float[1] b) => (float[n] y, float[1] minus_b)
<float[1] w = {2}, float[1] b = {10}, float[1] hidden = {1}> {
    product = Mul(x, w)
    y = Sum(product, b, hidden)
    minus_b = Neg(b)
}"""
X = np.array([1, 2, 3], np.float32)
FEED = {"x": X, "i": np.array([2, 0])}


def both(model):
    data = (parse_model(model) if isinstance(model, str) else model).SerializeToString()
    return dimguard.InferenceSession(data), onnxruntime.InferenceSession(data)


def described(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(each.name, each.type, each.shape, str(each)) for each in args] for args in lists]


def expect_same(sessions, *arguments):
    ours, theirs = (session.run(*arguments) for session in sessions)
    assert type(ours) is list
    for found, expected in zip(ours, theirs, strict=True):
        assert_array_equal(found, expected, strict=True)
    return ours


@pytest.mark.parametrize("source", [str, Path, lambda path: Path(path).read_bytes()])
def test_a_path_or_bytes(source):
    given = source(save_model(THREE))
    sessions = dimguard.InferenceSession(given), onnxruntime.InferenceSession(given)
    expect_same(sessions, None, FEED)
    assert sessions[0]._model_path == sessions[1]._model_path


def test_it_needs_neither_onnxruntime_nor_onnx():
    script = f"""
import sys
sys.path.insert(0, {str(DIMGUARD.parent / "python")!r})
sys.modules["onnxruntime"] = sys.modules["onnx"] = None
import dimguard
session = dimguard.InferenceSession({save_model(THREE)!r}, providers=["CPUExecutionProvider"])
print(session.run(["picked"], dict(x=[1, 2], i=[1]))[0], session.get_outputs()[0].shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[4.] ['n']\n"


@pytest.mark.parametrize(
    "graph",
    [
        THREE,
        SCALED,
        "g (float[n, ?, 3] x, int64 i) => (float[a, b, c] y, float[?, ?, ?] z, int64[] j) "
        "{ y = Relu(x) z = Neg(x) j = Neg(i) }",
        "g (float[n, 4] x) => (float[] y, int64[] places) { y = Transpose(x) places = NonZero(x) }",
        "g (float[] x) => (float[] y, float[n, 2] z) { y = Relu(x) z = Neg(x) }",
        *(
            f"g ({name}[2] x) => ({name}[2] y) {{ y = Identity(x) }}"
            for name in [
                "double",
                "float16",
                "bfloat16",
                "bool",
                "int8",
                "int16",
                "int32",
                "uint64",
            ]
        ),
    ],
)
def test_inputs_and_outputs_are_described_alike(graph):
    ours, theirs = both(graph)
    assert described(ours) == described(theirs)


def test_dims_keep_the_names_in_the_file_and_an_output_may_lack_its_type():
    model = parse_model("g (float[a, b, c, d, e] x) => (float[] y) { y = Relu(x) }")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_param, dims[1].dim_value, dims[2].dim_param = "?", -1, "past + 1"
    dims[3].dim_param, dims[4].dim_param = "", "None"
    model.graph.output[0].ClearField("type")
    ours, theirs = both(model)
    assert described(ours) == described(theirs)
    assert ours.get_outputs()[0].shape == ["?", None, "past + 1", None, "None"]


def test_an_output_has_no_size_that_holds_only_on_one_path_or_within_the_bounds():
    graph = """g (float[n] x) => (float[?] y, float[?] same) <int64 three = {3}> {
        same = Neg(x)
        length = Size(x)
        is_three = Equal(length, three)
        y = If(is_three) <
            then_branch = a () => (float[2] p) { p = Constant<value = float[2] {1, 2}>() },
            else_branch = b () => (float[1] q) { q = Constant<value = float[1] {1}>() }>
    }"""
    assert both(graph)[0].get_outputs()[0].shape == [None]
    path = save_model("g (float[n] x) => (float[?] y) { y = Neg(x) }")
    assert dimguard.InferenceSession(path, dims={"n": 4}).get_outputs()[0].shape == ["n"]


@pytest.mark.parametrize("version", [None, 0, -7])
def test_metadata_is_given_alike(version):
    model = parse_model(THREE)
    model.producer_name, model.domain, model.doc_string = "a tool", "org.example", "What it is"
    model.graph.doc_string = "Two\nlines"
    if version is not None:
        model.model_version = version
    for key, value in [("character", "a\n中\n<b>"), ("", ""), ("twice", "1"), ("twice", "2")]:
        model.metadata_props.add(key=key, value=value)
    ours, theirs = (session.get_modelmeta() for session in both(model))
    names = [name for name in dir(theirs) if not name.startswith("_")]
    assert len(names) == 7
    assert [getattr(ours, name) for name in names] == [getattr(theirs, name) for name in names]


@pytest.mark.parametrize(
    "names", [None, [], ["picked"], ("x", "twice"), ["twice", "x", "twice"], {"x": 0}.keys()]
)
def test_outputs_come_in_the_order_asked_for(names):
    results = expect_same(both(THREE), names, FEED)
    assert not any(np.shares_memory(each, X) for each in results)


def test_outputs_that_are_not_asked_for_are_not_computed():
    session = dimguard.InferenceSession(save_model(THREE))
    outside = FEED | {"i": np.array([9])}
    assert_array_equal(session.run(["twice"], outside)[0], 2 * X)
    with pytest.raises(dimguard.InputError, match="9"):
        session.run(["picked"], outside)


def test_bounds_are_proven_for_the_outputs_that_are_asked_for():
    graph = """g (float[n] x) => (float[n] y, float[n] z) <float[4] four = {1, 2, 3, 4}> {
        y = Neg(x)
        z = Add(x, four)
    }"""
    session = dimguard.InferenceSession(save_model(graph), dims={"n": (1, 8)})
    assert_array_equal(session.run(["y"], {"x": X})[0], -X)
    for names, size in [(["y"], 9), (None, 4)]:
        with pytest.raises(dimguard.ConstraintViolationError):
            session.run(names, {"x": np.ones(size, np.float32)})


def test_what_a_branch_reads_from_outside_is_still_computed():
    graph = """g (float[n] x, bool c) => (float[n] y, float[n] other) {
        up = Abs(x)
        down = Neg(x)
        other = Exp(x)
        y = If(c) <then_branch = a () => (float[n] p) { p = Identity(up) },
                   else_branch = b () => (float[n] q) { q = Identity(down) }>
    }"""
    sessions = both(graph)
    for condition in (True, False):
        expect_same(sessions, ["y"], {"x": X, "c": np.array(condition)})


def test_other_outputs_need_no_file():
    session = dimguard.InferenceSession(path := Path(save_model(SCALED)))
    path.unlink()
    assert_array_equal(session.run(["minus_b"], {"x": X})[0], [-10])


def test_each_set_of_outputs_compiles_once_on_many_threads():
    session = dimguard.InferenceSession(save_model(THREE))
    together = threading.Barrier(6)

    def call(n):
        x = np.arange(n + 2, dtype=np.float32)
        expected = {"twice": 2 * x, "picked": [2], "x": x}
        names = [["twice", "x"], ["x", "twice"], ["picked", "x", "twice"]][n % 3]
        together.wait()
        for name, found in zip(names, session.run(names, {"x": x, "i": [1]}), strict=True):
            assert_array_equal(found, expected[name])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(call, range(60)))
    stats = session.stats()
    assert (stats.compiles, stats.calls, session.model.stats().calls) == (2, 60, 20)


def test_an_initialiser_that_is_an_input_may_be_fed_or_not():
    sessions = both(SCALED)
    for names in (None, ["y"]):
        for more in [{}, {"w": X}, {"b": X[:1], "w": X[1:2]}, {"w": -X}, {"b": X[2:]}, {}]:
            expect_same(sessions, names, {"x": X} | more)


@pytest.mark.parametrize(("ir_version", "name"), [(9, "hidden"), (3, "w")])
def test_other_initialisers_may_not(ir_version, name):
    model = parse_model(SCALED)
    model.ir_version = ir_version
    if ir_version == 3:
        model.graph.input.append(onnx.helper.make_tensor_value_info("hidden", 1, [1]))
    ours, theirs = both(model)
    assert described(ours) == described(theirs)
    with pytest.raises(InvalidArgument, match=f"Invalid input name: {name}"):
        theirs.run(None, {"x": X, name: X[:1]})
    with pytest.raises(dimguard.InputError, match=f"'{name}' is not one of the model's inputs"):
        ours.run(None, {"x": X, name: X[:1]})


@pytest.mark.parametrize("dtype", ["float", "float16", "int64", "uint8", "bool"])
def test_lists_take_the_inputs_dtype(dtype):
    sessions = both(f"g ({dtype}[n, m] x) => ({dtype}[n, m] y) {{ y = Identity(x) }}")
    for values in [[[1, 0], [2, 3]], [[1.75]], [[True]], [[]], [X, X]]:
        expect_same(sessions, None, {"x": values})


@pytest.mark.parametrize("values", [[[1], [2, 3]], [[300]], [[-1]], [[None]], [["a"]]])
def test_a_list_that_is_no_such_array_is_refused(values):
    ours, theirs = both("g (uint8[n, m] x) => (uint8[n, m] y) { y = Identity(x) }")
    with pytest.raises(RuntimeError):
        theirs.run(None, {"x": values})
    with pytest.raises(dimguard.InputError, match="the input 'x' is no array of uint8"):
        ours.run(None, {"x": values})


def test_the_feed_is_left_alone_and_may_hold_ort_values_and_none():
    feed = {"x": onnxruntime.OrtValue.ortvalue_from_numpy(X), "i": [1], "absent": None}
    expect_same(both(THREE), None, feed)
    assert feed["i"] == [1]


@pytest.mark.parametrize(
    ("names", "feed", "error", "message"),
    [
        (["nothing"], FEED, dimguard.InputError, "'nothing' is not one of the model's outputs"),
        ("twice", FEED, TypeError, "a list of names"),
        (["x"], {"x": X}, dimguard.InputError, r"\['i'\] are missing"),
        (None, {"x": X, "j": X}, dimguard.InputError, r"\['i'\] are missing"),
        (None, FEED | {"j": X}, dimguard.InputError, "'j' is not one of the model's inputs"),
        (None, FEED | {"x": None}, dimguard.InputError, "'x' is None"),
        (None, FEED | {"x": np.ones(3)}, dimguard.InputError, "'x' must be float32"),
        (None, FEED | {"x": X[None]}, dimguard.InputError, "'x' must have rank 1"),
        (None, list(FEED.values()), TypeError, "a dict by name"),
    ],
)
def test_calls_that_both_refuse(names, feed, error, message):
    ours, theirs = both(THREE)
    with pytest.raises((InvalidArgument, Fail, ValueError, TypeError, AttributeError)):
        theirs.run(names, feed)
    with pytest.raises(error, match=message):
        ours.run(names, feed)
    expect_same((ours, theirs), None, FEED)


ONE_NAME = "g (float[n, n] a, float[n] b) => (float[?, ?] y) { y = Add(a, b) }"


def test_one_name_may_lie_on_sizes_that_differ():
    sessions = both(ONE_NAME)
    for rows, columns, length in [(3, 3, 3), (2, 3, 3), (4, 5, 1), (3, 3, 3), (1, 2, 2)]:
        a = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
        b = onnxruntime.OrtValue.ortvalue_from_numpy(np.arange(length, dtype=np.float32))
        expect_same(sessions, None, {"a": a, "b": b})
    assert sessions[0].stats().compiles == 2
    with pytest.raises(dimguard.InputError, match="broadcast"):
        sessions[0].run(None, {"a": np.ones((2, 3), np.float32), "b": X[:2]})


@pytest.mark.parametrize("options", [{"dims": {"n": (1, 4)}}, {"assume": "n <= 4"}])
def test_but_not_once_anything_is_declared(options):
    session = dimguard.InferenceSession(save_model(ONE_NAME), **options)
    with pytest.raises(dimguard.InputError, match=r"'n' is 3 at a\[0\] but 9 at a\[1\]"):
        session.run(None, {"a": np.ones((3, 9), np.float32), "b": X[:1]})


def test_files_that_the_constructor_refuses():
    with pytest.raises(dimguard.FileError, match=r"absent\.onnx"):
        dimguard.InferenceSession("absent.onnx")
    with pytest.raises(TypeError, match="bytearray"):
        dimguard.InferenceSession(bytearray(b"model"))
    with pytest.raises(dimguard.UnsupportedError, match="Unheard"):
        dimguard.InferenceSession(save_model("g (float x) => (float y) { y = Unheard(x) }"))


def test_an_artifact_is_never_loaded():
    dimguard.load(save_model(THREE)).save("saved.onnx")
    for source in ("saved.onnx", Path("saved.onnx").read_bytes()):
        with pytest.raises(dimguard.Error, match="artifact"):
            dimguard.InferenceSession(source)


def test_its_model_pickles_and_is_freed_with_it():
    session = dimguard.InferenceSession(save_model(THREE))
    session.run(["twice"], FEED)
    assert session.get_outputs()[0].shape == ["n"]
    with pytest.raises(TypeError, match="model"):
        pickle.dumps(session)
    assert_array_equal(pickle.loads(pickle.dumps(session.model)).run(FEED)[1], [6, 2])
    model = weakref.ref(session.model)
    gc.disable()
    try:
        del session
        assert model() is None
    finally:
        gc.enable()
