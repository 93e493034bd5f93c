"""Declarations, errors, reports, artifacts and pickles."""

import html
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import parse_model, report, save_model, save_shapes
from numpy.testing import assert_allclose, assert_array_equal

import dimguard
from dimguard import onnx_backend

BOUNDS = {"batch": (1, 8), "seq": (1, 16)}


def expect_lookup(model, batch, seq):
    ids = np.arange(batch * seq).reshape(batch, seq) % 8
    y, total = model.run({"weight": np.full((batch, seq), 2, np.float32), "ids": ids})
    assert_array_equal(y, 2 * ids**2)
    assert_array_equal(total, y.sum(1))


def expect_branch(model, n):
    x = np.ones((n, 3), np.float32)
    assert_allclose(model.run([x])[0], np.sin(x) if n == 3 else np.cos(x), rtol=1e-6)


def test_one_compile_serves_the_bounds_on_many_threads(lookup):
    model = dimguard.load(lookup, dims=BOUNDS, assume=[], cover=False, threads=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: expect_lookup(model, n % 8 + 1, n + 1), range(16)))
    stats = model.stats()
    assert (stats.variants, stats.compiles, stats.calls) == (1, 1, 16)
    assert (model.input_names, model.output_names) == (["ids", "weight"], ["y", "sum"])


@pytest.mark.parametrize(
    ("dim", "inside", "outside"),
    [
        ((4, 9), 9, 10),
        ((4, None), 99, 2),
        ((None, 2), 0, 4),
        ((4, 10, 3), 7, 8),
        (range(4, 10), 9, 10),
        ([8, 4], 8, 6),
        ({4, 8}, 4, 6),
        (np.int64(5), 5, 6),
        ("4:6", 6, 7),
    ],
)
def test_ways_to_declare_a_dim(branch, dim, inside, outside):
    model = dimguard.load(branch, dims={"n": dim})
    expect_branch(model, inside)
    with pytest.raises(dimguard.ConstraintViolationError) as raised:
        expect_branch(model, outside)
    assert raised.value.counterexample == {"n": outside}


def test_a_violation_has_the_fields_of_the_command(branch):
    with pytest.raises(dimguard.ConstraintViolationError) as raised:
        dimguard.load(branch, dims={"n": (2, 5)}).check()
    error = pickle.loads(pickle.dumps(raised.value))
    wanted = report("check", branch, "--dim", "n=2:5", status=1)["error"]
    assert wanted.pop("input") is None  # Only the command reads inputs from files.
    assert {field: getattr(error, field) for field in wanted} == wanted
    assert "counterexample: n=3" in str(error)
    fixed = dimguard.load(branch, **error.fix_options)
    assert fixed.check() == report("check", branch, *error.fix)
    assert fixed.stats().compiles == 0


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"dims": {"m": (1, 2)}}, dimguard.DeclarationError, "'m'"),
        ({"dims": {"n": (5, 2)}}, dimguard.DeclarationError, "5"),
        ({"dims": {"n": (1, 2, 4, 8)}}, dimguard.DeclarationError, "list other sizes"),
        ({"dims": {"n": []}}, dimguard.DeclarationError, "at least one"),
        ({"dims": {"n": (1, 2.5)}}, TypeError, "float"),
        ({"assume": "n <"}, dimguard.DeclarationError, "n <"),
        ({"policy": "eager"}, dimguard.DeclarationError, "'static', 'auto', 'dynamic'"),
        ({"threads": "2"}, TypeError, "str"),
        ({"thread": 2}, TypeError, "no option 'thread'"),
    ],
)
def test_wrong_options(branch, options, error, words):
    with pytest.raises(error, match=words):
        dimguard.load(branch, **options)


def test_options_take_effect(branch):
    model = dimguard.load(branch, policy="static", no_recompile=True, dump_dir=Path("stages"))
    expect_branch(model, 4)
    assert Path("stages/guards.ll").exists()
    with pytest.raises(dimguard.RecompileError, match="n == 4"):
        expect_branch(model, 5)
    model = dimguard.load(branch, dims={"n": (4, 5)}, out_of_range="recompile", max_variants=2)
    expect_branch(model, 3)


def test_the_cache_is_used_when_asked_for(lookup):
    for options, compiles in [({}, [1, 1]), ({"cache_dir": Path("kept")}, [1, 0])]:
        models = [dimguard.load(lookup, dims=BOUNDS, **options) for _ in compiles]
        for model in models:
            expect_lookup(model, 2, 3)
        assert [model.stats().compiles for model in models] == compiles


def test_files_that_do_not_load():
    with pytest.raises(dimguard.FileError, match=r"absent\.onnx"):
        dimguard.load("absent.onnx")
    with pytest.raises(dimguard.FileError):
        dimguard.load(b"\xff" * 64)
    with pytest.raises(dimguard.UnsupportedError, match="Unheard"):
        dimguard.load(save_model("g (float[n] x) => (float[n] y) { y = Unheard(x) }"))


def test_guards_as_data_text_and_a_page(branch):
    guards = dimguard.load(branch, dims={"n": (2, 5)}, cover=True).guards()
    assert guards["covered"]
    assert {each["guards"][0]["expr"] for each in guards["variants"]} == {"n == 3", "n != 3"}
    assert "n == 3" in str(guards)
    guards.save_html("page.html")
    page = Path("page.html").read_text()
    assert "<svg" in page
    assert html.unescape(guards._repr_html_().split('srcdoc="')[1].split('"')[0]) == page


def test_names_stay_text_in_a_notebook():
    model = parse_model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "<script>"
    assert "&lt;script&gt;" in dimguard.load(save_model(model)).info()._repr_html_()


def test_replay(lookup):
    model = dimguard.load(lookup, dims=BOUNDS)
    rows = [{"batch": 1, "seq": 3}, {"batch": np.int64(2), "seq": 3}]
    runs = model.replay(rows, compare=True)["runs"]
    compiles = {run["policy"]: run["compiles"] for run in runs}
    assert compiles == {"declared": 1, "static": 2, "auto": 2, "dynamic": 1}
    [run] = model.replay(save_shapes("batch,seq", (2, 9)))["runs"]
    assert [each["dims"] for each in run["shapes"]] == [{"batch": 2, "seq": 9}]
    [run] = model.replay(stream="long-tail", calls=7)["runs"]
    assert sum(each["calls"] for each in run["shapes"]) == 7
    with pytest.raises(dimguard.DeclarationError, match="either"):
        model.replay(rows, stream="uniform")


def test_an_artifact_runs_without_compiling(lookup):
    dimguard.load(lookup, dims=BOUNDS).save(Path("lookup.dimguard"))
    model = dimguard.load("lookup.dimguard")
    expect_lookup(model, 3, 5)
    assert model.stats().compiles == 0


def test_a_pickle_carries_variants_that_cover_the_bounds(lookup):
    model = dimguard.load(lookup, dims=BOUNDS, threads=1)
    model.prepare()
    Path(lookup).unlink()
    for _ in range(2):
        model = pickle.loads(pickle.dumps(model))
        expect_lookup(model, 3, 5)
        assert model.stats().compiles == 0


def test_any_other_pickle_can_still_compile(branch):
    model = dimguard.load(branch)
    expect_branch(model, 4)
    pickled = pickle.dumps(model)
    Path(branch).unlink()
    expect_branch(pickle.loads(pickled), 3)
    expect_branch(pickle.loads(pickle.dumps(model)), 3)


def test_a_pickle_checks_external_data():
    graph = parse_model("g (float[n] x) => (float[n] y) { y = Mul(x, w) }")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2]), "w"))
    onnx.save(graph, "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    model = dimguard.load("m.onnx")
    pickled = pickle.dumps(model)
    assert pickle.loads(pickled).run([np.float32([4])])[0] == 8
    Path("other.bin").write_bytes(np.float32(3).tobytes())
    Path("other.bin").replace("w.bin")
    assert pickle.loads(pickle.dumps(model)).run([np.float32([4])])[0] == 8
    with pytest.raises(dimguard.FileError, match=r"w\.bin is gone or has changed since the model"):
        pickle.loads(pickled)


def test_the_onnx_backend(branch):
    x = np.ones((3, 3), np.float32)
    prepared = onnx_backend.prepare(onnx.load(branch), "CPU", rtol=0.1, threads=1)
    assert_allclose(prepared.run(x)["y"], np.sin(x), rtol=1e-6)
    assert_allclose(onnx_backend.run_model(onnx.load(branch), {"x": x[:2]})[0], np.cos(x[:2]), 1e-6)
    [twice] = onnx_backend.run_node(onnx.helper.make_node("Add", ["a", "a"], ["b"]), [x, x])
    assert_array_equal(twice, 2 * x)
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("TPU")
    unheard = parse_model("g (float[n] x) => (float[n] y) { y = Unheard(x) }")
    assert not onnx_backend.is_compatible(unheard)
