"""The programs and artifacts of release 1.0 still build, load and run. They are never edited."""

import hashlib
import math
import platform
import subprocess

import numpy as np
import onnx.parser
import pytest
from command import compile_c, dimguard, refusal, report, save_inputs, save_model
from surface import RELEASED

FOLDER = RELEASED / "1.0"
HOST = {"x86_64": "x86-64", "aarch64": "aarch64"}[platform.machine()]
DECLARATIONS = ["--dim", "n=2:5", "--dim", "k=2:8:2", "--dim", "m=1,4,7", "--assume", "k <= 2*n"]


def built(name, *flags, library="dimguard"):
    compile_c(*flags, FOLDER / f"{name}.c", "-o", name, library=library)
    return f"./{name}"


def assert_prints_as_recorded(name, *line):
    assert subprocess.check_output(line, text=True) == (FOLDER / f"{name}.txt").read_text()


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    library = tmp_path_factory.mktemp("ops") / "ops.so"
    compile_c(FOLDER / "ops.c", "-shared", "-fPIC", "-o", library)
    return ["--ops", library]


def compile_onnx(target, path, ops):
    model = save_model(onnx.parser.parse_model((FOLDER / "model.onnxtxt").read_text()))
    dimguard("compile", model, *DECLARATIONS, "--cover", "--target", target, "-o", path, *ops)
    return path


def test_the_files_are_those_that_were_released():
    stated = dict(line.split()[::-1] for line in (FOLDER / "SHA256SUMS").read_text().splitlines())
    files = FOLDER.glob("*.dimguard")
    assert {each.name: hashlib.sha256(each.read_bytes()).hexdigest() for each in files} == stated


@pytest.mark.parametrize("name", ["bounds", "tensors"])
def test_a_c_program(name):
    assert_prints_as_recorded(name, built(name))


def test_a_cpp_program():
    compile_c(FOLDER / "tensors.c", "-o", "tensors", compiler=["c++", "-x", "c++", "-std=c++11"])
    assert_prints_as_recorded("tensors", "./tensors")


def test_the_runtime_library_runs_a_c_models_artifact():
    serve = built("serve", library="dimguard_rt")
    subprocess.run([built("save"), HOST, "fresh"], check=True)
    for artifact in [FOLDER / f"c-{HOST}.dimguard", "fresh"]:
        assert_prints_as_recorded("serve", serve, artifact)


def expected_outputs(x, ids, d):
    weight = np.array([[1, -2], [0.5, 3], [-1, 0.25]], np.float32)
    picked = x * np.arange(2, len(x) + 2, dtype=np.float32)[:, None]
    functions = [np.sin(d), np.cos(d), np.tanh(d), list(map(math.erf, d)), d**1.5, np.fmod(d, 1.5)]
    scaled = x * 3
    scaled.flat[[0, 2]] = x.flat[[0, 2]]
    return [
        (np.sin(x) if len(x) == 3 else np.cos(x)) @ weight,
        (ids**2).astype(np.float32),
        np.array(np.nonzero(x > 0.5)),
        np.floor(x) if x.max() > 0.5 else np.ceil(x),
        np.round(picked) + np.fmod(picked, np.float32(0.5)),
        np.concatenate([*functions, np.floor(d), np.ceil(d), np.round(d)]),
        scaled,
    ]


def inputs_of(n, k, m, largest=2.0):
    # Eighths add up exactly, so rounding cannot go another way.
    x = (largest - np.arange(n * 3).reshape(n, 3) * 0.375).astype(np.float32)
    return {"x": x, "ids": np.arange(k) % 5, "d": np.linspace(0.3, 4.5, m)}


@pytest.mark.parametrize("is_fresh", [False, True], ids=["saved", "fresh"])
def test_the_command_runs_an_onnx_models_artifact(is_fresh, ops):
    artifact = compile_onnx(HOST, "fresh", ops) if is_fresh else FOLDER / f"onnx-{HOST}.dimguard"
    calls = [inputs_of(2, 4, 1), inputs_of(3, 2, 7), inputs_of(5, 8, 4, largest=0.25)]
    folders = [save_inputs(f"in{k}", **each) for k, each in enumerate(calls)]
    assert report("run", artifact, *folders, "--out", "out", *ops)["compiles"] == 0
    for k, inputs in enumerate(calls):
        for j, expected in enumerate(expected_outputs(**inputs)):
            found = np.load(f"out/{k}/output_{j}.npy")
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6, strict=True)


def refusal_of(inputs, ops):
    line = ["run", FOLDER / f"onnx-{HOST}.dimguard", save_inputs("in", **inputs), "--out", "out"]
    return refusal(*line, *ops, status=1)


@pytest.mark.parametrize(
    ("sizes", "declared"),
    [((6, 2, 1), "n=2:5"), ((2, 3, 1), "k=2:8:2"), ((2, 2, 2), "m=1,4,7"), ((2, 6, 1), "k <= 2*n")],
)
def test_the_artifact_enforces_its_range_step_set_and_assumption(sizes, declared, ops):
    error = refusal_of(inputs_of(*sizes), ops)
    assert error["kind"] == "constraint_violation"
    assert declared in error["message"]
    assert error["counterexample"] == dict(zip("nkm", sizes, strict=True))


def test_the_artifact_checks_its_indices(ops):
    error = refusal_of(inputs_of(2, 2, 1) | {"ids": np.array([0, 5])}, ops)
    assert (error["kind"], error["where"]) == ("index", "look_up")


@pytest.mark.parametrize("target", ["x86-64", "aarch64"])
def test_an_artifact_for_any_target_shows_its_guards(target, ops):
    found = report("guards", FOLDER / f"onnx-{target}.dimguard", *ops)
    guards = [(g["expr"], g["where"]) for each in found["variants"] for g in each["guards"]]
    assert found["covered"]
    assert sorted(guards) == [("n != 3", "on_size"), ("n == 3", "on_size")]


def test_an_artifact_for_a_gpu_shows_its_inputs():
    [variant] = report("guards", FOLDER / "c-sm_80.dimguard")["variants"]
    assert [each["dtype"] for each in variant["inputs"]] == ["float32", "int8", "float32", "int64"]
