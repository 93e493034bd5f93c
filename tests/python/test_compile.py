"""`dimguard compile`, and the other commands on its artifact."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import DIMGUARD, dimguard, refusal, report, save_inputs, save_shapes


def rows(n):
    return save_inputs(f"in{n}", x=np.ones((n, 3), np.float32))


@pytest.fixture
def artifact(branch):
    made = report("compile", branch, "--dim", "n=2:5", "--cover", "-o", "branch.dimguard")
    assert (made["compiles"], made["covered"]) == (2, True)
    assert made["artifact_bytes"] == Path("branch.dimguard").stat().st_size
    Path(branch).unlink()
    return "branch.dimguard"


def test_an_artifact_runs_without_its_model_or_a_compile(artifact):
    done = report("run", artifact, rows(3), rows(4), "--out", "out")
    assert (done["compiles"], [call["compiled"] for call in done["calls"]]) == (0, [False, False])
    for k, value in enumerate([np.sin(1), np.cos(1)]):
        np.testing.assert_allclose(
            np.load(f"out/{k}/output_0.npy"), np.full((3 + k, 3), value), 1e-6
        )
    assert refusal("run", artifact, rows(6), "--out", "out", status=1)["counterexample"] == {"n": 6}


def test_info_guards_and_bench_take_an_artifact(artifact):
    info = report("info", artifact)
    assert (info["is_artifact"], info["dim_names"]) == (True, ["n"])
    found = report("guards", artifact, "--at", "n=3", "--html", "guards.html")
    assert found["covered"]
    assert found["variants"][found["at"][0]["variant"]]["guards"][0]["expr"] == "n == 3"
    line = ["bench", artifact, "--stream", "uniform", "--profile", "--html", "bench.html"]
    [run] = report(*line)["runs"]
    assert (run["compiles"], len(run["shapes"])) == (0, 4)
    assert dimguard(*line).stdout.endswith("served the whole stream.\n")


def test_what_needs_the_model_is_refused(artifact):
    compare = ["bench", artifact, "--shapes", save_shapes("n", 4), "--compare"]
    assert "artifact" in refusal(*compare, status=3)["message"]
    assert "to dump" in refusal("guards", artifact, "--dump", "stages", status=2)["message"]
    assert "artifact" in refusal("check", artifact, status=3)["message"]
    assert "artifact" in refusal("guards", artifact, "--dim", "n=2:3", status=2)["message"]


def test_calls_choose_the_variants_and_a_miss_names_the_guard(branch):
    said = dimguard("compile", branch, "--shapes", save_shapes("n", 4), "-o", "a").stdout
    assert "no variant accepts n=3" in said
    assert said.splitlines()[-1].startswith("wrote a, ")
    assert "n != 3" in refusal("run", "a", rows(3), "--out", "out", status=1)["message"]


def test_a_failed_proof_leaves_the_file_as_it_was(branch):
    Path("a").write_text("earlier")
    refusal("compile", branch, "--dim", "n=2:5", "-o", "a", status=1)
    assert Path("a").read_text() == "earlier"


def test_the_model_is_not_overwritten(branch):
    before = Path(branch).read_bytes()
    assert (
        "the model itself" in refusal("compile", branch, "-o", f"./{branch}", status=2)["message"]
    )
    assert Path(branch).read_bytes() == before


def test_the_example_server_answers_with_the_runtime_alone(artifact):
    requests = "n=3\nn=4\nn=6\nm=1\n"
    line = [DIMGUARD.parent / "server", artifact]
    assert sorted(subprocess.check_output(line, input=requests, text=True).splitlines()) == [
        "m=1: error: a dim has no size",
        f"n=3: float32 [3, 3] {np.sin(1):.4f}",
        f"n=4: float32 [4, 3] {np.cos(1):.4f}",
        "n=6: error: the call has n=6, which is outside what is declared as n=2:5",
    ]
