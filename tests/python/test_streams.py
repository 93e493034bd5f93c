"""Streams of sizes that are drawn from the declarations."""

import csv
import itertools
from pathlib import Path

import numpy as np
import pytest
from command import dimguard, report, save_case
from onnx_models import save_negation


def draw(model, kind, *options):
    dimguard("guards", model, "--stream", kind, "--save-shapes", "drawn.csv", *options)
    with Path("drawn.csv").open() as file:
        return np.array(list(csv.reader(file))[1:], int)


def test_streams_are_seeded_and_stay_within_the_declarations(lookup):
    options = ["--dim", "batch=1,2,8", "--dim", "seq=8:256:8", "--assume", "batch * seq <= 512"]
    uniform = draw(lookup, "uniform", *options, "--calls", 400)
    assert len(uniform) == 400
    assert set(uniform[:, 0]) == {1, 2, 8}
    assert set(uniform[:, 1]) == set(range(8, 257, 8))
    assert uniform.prod(axis=1).max() == 512
    assert (draw(lookup, "uniform", *options) == uniform[:100]).all()
    assert (draw(lookup, "uniform", *options, "--seed", 1) != uniform[:100]).any()
    tail = draw(lookup, "long-tail", *options, "--calls", 400)[:, 1]
    assert np.median(tail) <= 48
    assert tail.max() >= 200


def test_a_stream_meets_an_equation(lookup):
    options = ["--dim", "batch=1:2000", "--dim", "seq=1:2001", "--assume", "seq == batch + 1"]
    sizes = draw(lookup, "uniform", *options, "--calls", 5)
    assert (sizes[:, 1] == sizes[:, 0] + 1).all()


def test_a_decoder_stream_feeds_a_prompt_and_then_one_token_a_call():
    options = ["--dim", "past=0:15", "--dim", "s=1:16", "--assume", "past + s <= 16"]
    sizes = draw(save_case("cache_within_table"), "decoder", *options).tolist()
    assert sizes[0][0] == 0
    for (past, fed), following in itertools.pairwise(sizes):
        assert following == [past + fed, 1] or following[0] == 0
    assert [15, 1] in sizes


def test_without_a_cache_a_decoder_grows_its_longest_dim():
    options = ["--dim", "batch=1:99", "--dim", "heads=1:2", "--dim", "seq=1,2,4,8"]
    sizes = draw(save_negation("batch", "heads", "seq"), "decoder", *options).tolist()
    grown = [(a, b) for a, b in itertools.pairwise(sizes) if b == [*a[:2], 2 * a[2]]]
    assert len(grown) > len(sizes) / 2
    assert {seq for *_, seq in sizes} == {1, 2, 4, 8}


def test_a_decoders_total_is_its_cache_and_its_tokens():
    options = ["--dim", "past=0:15", "--dim", "s=1:8", "--dim", "total=1:16"]
    sizes = draw(save_negation("past", "s", "total"), "decoder", *options)
    assert (sizes[:, 0] + sizes[:, 1] == sizes[:, 2]).all()


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("--stream decoder --dim batch=1:4", 2, "a dim that can grow"),
        ("--stream uniform --dim batch=1:4 --shapes sizes.csv", 2, "not both"),
        ("--stream uniform --dim batch=1:1000000000 --assume batch==987654321", 4, "shapes file"),
    ],
)
def test_a_stream_that_cannot_be_drawn(line, status, said):
    error = report("bench", save_negation("batch"), *line.split(), status=status)["error"]
    assert said in error["message"]
