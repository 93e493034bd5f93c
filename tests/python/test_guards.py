"""`dimguard guards`, and what the environment can ask of any host program."""

import os
import subprocess
from pathlib import Path

import numpy as np
from command import dimguard, refusal, report, save_case, save_inputs, save_shapes
from onnx_models import save_negation


def accepted(variant, **sizes):
    return all(eval(guard["expr"], {}, sizes) for guard in variant["guards"])


def test_cover_is_proven_and_each_guard_has_a_cause(branch):
    found = report("guards", branch, "--dim", "n=2:5", "--cover")
    assert found["covered"]
    served = [[n for n in range(2, 6) if accepted(v, n=n)] for v in found["variants"]]
    assert sorted(served) == [[2, 4, 5], [3]]
    assert all(g["where"] and g["why"] for v in found["variants"] for g in v["guards"])


def test_a_size_that_the_variants_miss_is_named(branch):
    found = report("guards", branch, save_inputs("in", x=np.ones((4, 3), np.float32)))
    assert (found["covered"], found["missed"]) == (False, {"n": 3})


def test_sizes_get_their_variant_or_the_guard_that_fails_in_each(lookup):
    shapes = save_shapes("batch,seq", (2, 9), (2, 11))
    questions = ["--at", "seq=11,batch=2", "--at", "batch=2, seq=7"]
    hit, miss = report("guards", lookup, "--shapes", shapes, "--policy", "static", *questions)["at"]
    assert (hit["variant"], hit["failed"][1]) == (1, None)
    assert miss["variant"] is None
    assert [guard["expr"] for guard in miss["failed"]] == ["seq == 9", "seq == 11"]


def test_dropped_guards_say_what_implied_them():
    [variant] = report("guards", save_case("branch_outside_range"), "--dim", "n=4:9")["variants"]
    assert variant["guards"] == []
    assert variant["dropped"]
    assert all("n" in guard["implied_by"] for guard in variant["dropped"])


def test_listings(branch):
    line = ["guards", branch, "--dim", "n=2:5", "--cover", "--listing"]
    assert "icmp" in dimguard(*line, "ir").stdout
    assert "ret" in report(*line, "asm")["listing"]
    script = dimguard(*line, "proofs").stdout
    answers = subprocess.check_output(["z3", "-in"], input=script, text=True).split()
    assert answers.count("unsat") == script.count("(check-sat") > 0
    assert not {"sat", "unknown", "(error"} & set(answers)


def test_recorded_calls_can_be_replayed_and_recompiles_are_logged(branch):
    calls = [save_inputs(f"in{n}", x=np.ones((n, 3), np.float32)) for n in (4, 3)]
    environment = os.environ | {"DIMGUARD_RECORD": "seen", "DIMGUARD_LOG": "recompiles"}
    for _ in range(2):
        done = dimguard("run", branch, *calls, "--out", "out", env=environment)
    assert "n != 3" in done.stderr
    [run] = report("bench", branch, "--shapes", "seen")["runs"]
    assert [(s["dims"], s["calls"]) for s in run["shapes"]] == [({"n": 4}, 2), ({"n": 3}, 2)]


def test_a_map_of_many_or_long_dims_says_what_it_leaves_out():
    bounds = ["--dim", "a=1:5000", "--dim", "b=1:9", "--dim", "c=2:3"]
    dimguard("guards", save_negation("a", "b", "c"), *bounds, "--html", "page.html")
    assert "Areas are drawn at c=2. The sizes are sampled" in Path("page.html").read_text()


def test_sizes_that_a_requirement_refuses_are_explained():
    model = save_case("reshape_needs_multiple")
    said = dimguard("guards", model, "--at", "n=6").stdout
    assert "at n=6: a call would fail, since variant 0 requires n % 4 == 0" in said
    assert "n twice" in refusal("guards", model, "--at", "n=4,n=8", status=2)["message"]
