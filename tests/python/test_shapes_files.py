"""The shapes files that dimguard itself writes."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import dimguard, parse_model, refusal, report, save_model


def save_scaling(path, factor):
    graph = f"g (float[n] x) => (float[n] y) <float w = {{{factor}}}> {{ y = Mul(x, w) }}"
    return save_model(graph, path)


def record(model, *sizes):
    np.save("x.npy", np.ones(sizes, np.float32))
    dimguard("run", model, "x.npy", "--out", "out", env=os.environ | {"DIMGUARD_RECORD": "seen"})


def replayed(model, shapes="seen"):
    [run] = report("bench", model, "--shapes", shapes)["runs"]
    return [each["dims"] for each in run["shapes"]]


def test_each_model_replays_its_own_calls_from_a_record(branch):
    Path("other").mkdir()
    first, second = save_scaling("model.onnx", 2), save_scaling("other/model.onnx", 3)
    report("compile", first, "-o", "saved")
    for model, *sizes in (first, 5), (branch, 9, 3), (second, 700), ("saved", 8), (first, 6):
        record(model, *sizes)
    assert replayed(shutil.copy(first, "renamed.onnx")) == [{"n": 5}, {"n": 6}]
    assert replayed(second) == [{"n": 700}]
    assert replayed(branch) == [{"n": 9}]
    assert replayed("saved") == [{"n": 8}]


def test_the_calls_of_other_models_are_counted():
    model = save_scaling("model.onnx", 2)
    report("compile", model, "-o", "saved")
    record(model, 5)
    assert report("bench", model, "--shapes", "seen")["skipped_calls"] == 0
    record("saved", 300)
    record("saved", 500)
    assert report("bench", model, "--shapes", "seen")["skipped_calls"] == 2
    assert "skipped 2 calls of other" in dimguard("bench", model, "--shapes", "seen").stdout
    assert "skipped 2 calls of other" in dimguard("guards", model, "--shapes", "seen").stderr


def test_another_model_may_replay_the_calls_of_one_but_not_a_mixture():
    first, second, third = (save_scaling(f"times{n}.onnx", n) for n in (1, 2, 3))
    record(first, 5)
    assert replayed(third) == [{"n": 5}]
    record(second, 6)
    message = refusal("bench", third, "--shapes", "seen", status=3)["message"]
    assert "the calls of 2 models (times1.onnx#" in message


def save_with_dims(*names):
    model = parse_model("g (float[a, b] x) => (float[] y) { y = Neg(x) }")
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, names, strict=True):
        dim.dim_param = name
    return save_model(model)


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        (["=1+1", "n"], ["'=1+1", "n"]),
        (["+n", "@n"], ["'+n", "'@n"]),
        (["-n", "n"], ["'-n", "n"]),
        (["=n", "'=n"], ["'=n", "''=n"]),
        (["--json", '=f("a,b")'], ["'--json", '\'=f("a,b")']),
        (["{n}", "n;=1"], ["{n}", "n;=1"]),
    ],
)
def test_a_dim_stays_text_in_a_saved_file_and_reads_back(names, cells):
    model = save_with_dims(*names)
    sizes = dict(zip(names, (2, 3), strict=True))
    declared = [f"--dim={name}={size}" for name, size in sizes.items()]
    report("guards", model, *declared, "--stream=uniform", "--calls=1", "--save-shapes=s.csv")
    assert list(csv.reader(Path("s.csv").read_text().splitlines())) == [cells, ["2", "3"]]
    assert replayed(model, "s.csv") == [sizes]


def test_a_question_may_name_any_dim():
    model = save_with_dims("=1+1", "--json")
    [answer] = report("guards", model, "--at==1+1=2,--json=3")["at"]
    assert answer["dims"] == {"=1+1": 2, "--json": 3}
