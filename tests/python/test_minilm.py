"""A real model, end to end."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from command import dimguard, refusal, report, save_inputs, save_shapes

pytestmark = pytest.mark.minilm

BOUNDS = ["--dim", "batch_size=1:64", "--dim", "sequence_length=1:512"]
HEADER = "batch_size,sequence_length"


def padded_batch(batch, length):
    draw = np.random.default_rng([batch, length])
    lengths = np.append(length, draw.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = draw.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def test_one_compile_serves_every_size_as_onnx_runtime_does(minilm):
    batches = [padded_batch(*size) for size in [(1, 1), (3, 17), (1, 512), (64, 5)]]
    folders = [save_inputs(f"in{k}", **batch) for k, batch in enumerate(batches)]
    assert report("run", minilm, *folders, "--out", "out", *BOUNDS)["compiles"] == 1
    reference = onnxruntime.InferenceSession(minilm)
    for k, batch in enumerate(batches):
        [wanted] = reference.run(None, batch)
        got = np.load(f"out/{k}/output_0.npy")
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4, strict=True)


def test_a_batch_of_65_and_a_token_past_the_table_are_refused(minilm):
    line = ["run", minilm, "--out", "out", *BOUNDS]
    error = refusal(*line, save_inputs("large", **padded_batch(65, 4)), status=1)
    assert (error["kind"], error["counterexample"]["batch_size"]) == ("constraint_violation", 65)
    unknown = padded_batch(1, 4) | {"input_ids": np.array([[101, 30522, 7, 102]])}
    error = refusal(*line, save_inputs("unknown", **unknown), status=1)
    assert error["kind"] == "index"
    assert "30522" in error["message"]
    assert not Path("out").exists()


def test_check_finds_the_end_of_the_position_table(minilm):
    error = refusal("check", minilm, *BOUNDS[:3], "sequence_length=1:1024", status=1)
    assert error["where"].startswith("/embeddings/")
    assert error["counterexample"] == {"batch_size": 1, "sequence_length": 513}
    assert error["fix"] == BOUNDS
    [output] = report("check", minilm, *error["fix"])["outputs"]
    assert output["shape"] == ["batch_size", "sequence_length", 384]


@pytest.mark.parametrize(("policy", "compiles"), [("static", 5), ("auto", 3), ("dynamic", 1)])
def test_each_policy_compiles_as_often_as_it_should(minilm, policy, compiles):
    shapes = save_shapes(HEADER, (2, 9), (2, 11), (2, 9), (3, 11), (1, 1), (5, 20))
    [run] = report("bench", minilm, "--shapes", shapes, "--policy", policy)["runs"]
    assert run["compiles"] == compiles


def test_compare_profile_and_page(minilm):
    shapes = save_shapes(HEADER, (2, 9), (2, 11), (3, 11), (2, 9))
    options = ["--compare", "--profile", "--html", "page.html"]
    found = report("bench", minilm, "--shapes", shapes, *BOUNDS, *options)
    assert [run["compiles"] for run in found["runs"]] == [1, 3, 3, 1]
    assert found["suggestion"] == ["--dim", "batch_size=2:3", "--dim", "sequence_length=9:11"]
    nodes = {node for launch in found["runs"][0]["profile"] for node in launch["computes"]}
    assert "/encoder/layer.5/output/dense/MatMul" in nodes
    assert Path("page.html").read_text().count("<svg") == 5


def test_the_guards_fit_one_screen(minilm):
    lines = dimguard("guards", minilm, *BOUNDS).stdout.splitlines()
    assert "proven to cover" in lines[0]
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
def test_its_ptx_assembles_without_spills(minilm, chip):
    options = ["--target", f"cuda:{chip}", "--dump", "dump", "-o", "model.dimguard"]
    assert report("compile", minilm, *BOUNDS, *options)["compiles"] == 1
    assert f".target {chip}" in Path("dump/variant0.ptx").read_text()
    if not shutil.which("ptxas"):
        pytest.skip("ptxas is not installed")
    strict = ["--warn-on-spills", "--warning-as-error"]
    subprocess.run(["ptxas", f"-arch={chip}", *strict, "dump/variant0.ptx"], check=True)
