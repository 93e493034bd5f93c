"""Independent rows, and padding that is proven not to matter."""

import pickle

import numpy as np
import pytest
import random_masks
from command import refusal, report, save_model, save_shapes
from masked_graphs import DIMS, LOWEST, WIDTH, Graph, call_for, masks
from onnx_models import assert_same_outputs, reference_for

import dimguard

RIGHT = masks()["right"]
PADDED_PLACES = (RIGHT == 0).sum()
BOUNDS = ["--dim", "b=1:8", "--dim", "s=1:32"]


def loaded(model, **options):
    return dimguard.load(save_model(model), **{"dims": DIMS} | options)


def skipped_by(function, call):
    before = function.stats().skipped_places
    function.run(call)
    return function.stats().skipped_places - before


def mean_with_penalty(g, penalty, scale=1.0):
    h = g.embedded()
    return g.mean(g.weighed(g.hidden_by_sum(g.scores(h, scale), penalty), h))


def mean_with_choice(g):
    h = g.embedded()
    return g.mean(g.weighed(g.hidden_by_choice(g.scores(h), -np.inf), h))


def mean_with_keys(g, seen):
    h = g.embedded()
    return g.mean(g.weighed(g.hidden_by_sum(g.scores(h), LOWEST, seen), h))


def mean_of_wide_heads(g):
    """Intervals allow scores of 10^5, and norms only 10^3."""
    h = g.op("LayerNormalization", g.op("MatMul", g.embedded(), g.weight(WIDTH, 64)), np.ones(64))
    queries, keys = (g.op("MatMul", h, g.weight(64, 16) / 4) for _ in range(2))
    scores = g.op("MatMul", queries, g.op("Transpose<perm = [0, 2, 1]>", keys))
    return g.mean(g.weighed(g.hidden_by_sum(scores, -1e4), h))


def over_listed_length(g, axis=1):
    sizes = g.op("Cast<to = 1>", g.op("Shape", g.embedded()))
    return g.op("Div", g.mean(g.attended(g.embedded())), g.op("Gather", sizes, axis, name="length"))


def with_relative_positions(g):
    """As DeBERTa reads them, from a window about the table's middle."""
    ends = (g.sizes(g.op(kind, 32, g.length)) for kind in ("Sub", "Add"))
    window = g.op("Slice", g.weight(64), *ends)
    distances = g.op("Sub", g.places, g.op("Unsqueeze", g.places, [1]))
    last = g.op("Sub", g.op("Mul", g.length, 2), 1)
    bias = g.op("Gather", window, g.op("Clip", g.op("Add", distances, g.length), 0, last))
    h = g.embedded()
    return g.mean(g.weighed(g.hidden_by_sum(g.op("Add", g.scores(h), bias), LOWEST), h))


def after_flip(g):
    """As sentence-transformers finds the last real token."""
    flipped = g.op("Slice", "mask", [-1], [-(2**62)], [1], [-1])
    back = g.op("ArgMax<axis = 1>", flipped)
    return at_each_rows(g, g.op("Sub", g.op("Sub", g.length, 1), back))


def at_each_rows(g, place):
    index = g.op("Expand", g.op("Unsqueeze", place, [2]), [1, 1, WIDTH])
    return g.op("GatherElements<axis = 1>", g.attended(g.embedded()), index, name="pick")


def with_positions(g, places, table=None):
    positions = g.op("Gather", table or g.weight(65, WIDTH), places, name="length")
    return g.mean(g.attended(g.op("Add", g.embedded(), positions)))


def from_sliced_table(g, places):
    return with_positions(g, places, g.op("Slice", g.weight(65, WIDTH), [0], g.sizes(g.length)))


SKIPPING = {
    "a length that cancels": lambda g: with_positions(
        g, g.op("Sub", g.op("Add", g.places, g.length), g.length)
    ),
    "a clamp that never acts": lambda g: with_positions(g, g.op("Min", g.places, g.length)),
    "a table that is sliced to the length": lambda g: from_sliced_table(
        g, g.op("Sub", g.op("CumSum", g.op("Cast<to = 7>", g.real), 1), 1)
    ),
    "the last real token, from the end": after_flip,
    "the first real token": lambda g: at_each_rows(g, g.op("ArgMax<axis = 1>", "mask")),
    "relative positions": with_relative_positions,
    "a division by another size": lambda g: over_listed_length(g, 2),
    "the lowest float": lambda g: mean_with_penalty(g, LOWEST),
    "-10000 on small scores": lambda g: mean_with_penalty(g, -1e4),
    "-10000 on normalised tokens": mean_of_wide_heads,
    "minus infinity": mean_with_choice,
    "causal": lambda g: mean_with_keys(g, g.keys_at("LessOrEqual", 0)),
    "lengths in place of a mask": lambda g: mean_with_keys(g, g.keys_below_count()),
    "the first token": lambda g: g.at(g.linear(g.attended(g.embedded())), 0),
    "the last real token": lambda g: g.at_last_real(g.attended(g.embedded())),
    "floats as tokens": lambda g: g.mean(g.attended(g.given_floats())),
    "zeroed tokens": lambda g: g.op("Mul", g.attended(g.embedded()), g.column),
}


@pytest.mark.parametrize("name", SKIPPING)
def test_padding_is_skipped_and_every_mask_gets_the_models_answer(name):
    g = Graph()
    model = g.model(SKIPPING[name](g))
    function, reference = loaded(model), reference_for(model)
    assert function.check()["padding"]["skipped"]
    assert skipped_by(function, call_for(model, RIGHT)) == PADDED_PLACES
    for kind, mask in masks().items():
        call = call_for(model, mask)
        assert_same_outputs(function.run(call), reference(call), kind, rtol=1e-3)
    assert function.stats().compiles == 1


def convolved(g, h):
    turned = g.op("Transpose<perm = [0, 2, 1]>", h)
    mixed = g.op("Conv<pads = [1, 1]>", turned, g.weight(WIDTH, WIDTH, 3), name="mix")
    return g.op("Transpose<perm = [0, 2, 1]>", mixed)


def quantised(g, h):
    g.lines.append(f"[quantise] bytes, scale, point = DynamicQuantizeLinear({h})")
    codes = g.draw.integers(-100, 100, (WIDTH, WIDTH)).astype(np.int8)
    sums = g.op("Cast<to = 1>", g.op("MatMulInteger", "bytes", codes, "point"))
    return g.op("Mul", sums, g.op("Mul", "scale", 0.01))


def over_padded_length(g, h):
    total = g.op("ReduceSum", g.op("Mul", h, g.column), [1])
    return g.op("Div", total, g.op("Cast<to = 1>", g.length, name="length"))


def rolled(g, h):
    return g.op("Add", h, g.at(h, g.op("Mod", g.op("Add", g.places, 1), g.length)))


def scaled_by(g, number):
    return g.op(
        "Mul", g.mean(g.attended(g.embedded())), g.op("Cast<to = 1>", number, name="length")
    )


def with_second_half_zeroed(g):
    early = g.op("LessOrEqual", g.op("Mul", g.places, 2), g.length)
    h = g.op(
        "Mul", g.embedded(), g.op("Unsqueeze", g.op("Cast<to = 1>", early, name="length"), [1])
    )
    return g.mean(g.attended(h))


def summed_between(g, start, end):
    kept = g.op("Slice", g.op("Mul", g.embedded(), g.column), [start], [end], [1])
    return g.op("ReduceSum", kept, [1], name="pool")


LEAKING = {
    "a sum of all but the last place": ("pool", lambda g: summed_between(g, 0, -1)),
    "a roll": ("pick", lambda g: g.mean(rolled(g, g.attended(g.embedded())))),
    "the length in a list": ("length", over_listed_length),
    "a count of the padding": (
        "length",
        lambda g: scaled_by(g, g.op("ReduceSum", g.op("Sub", 1, "mask"), [1])),
    ),
    "positions from the end": (
        "length",
        lambda g: with_positions(g, g.op("Sub", g.length, g.places)),
    ),
    "a comparison with the length": ("length", with_second_half_zeroed),
    "a clamp of the length": ("length", lambda g: scaled_by(g, g.op("Min", g.length, 20))),
    "a choice by the length": (
        "length",
        lambda g: scaled_by(g, g.op("Where", g.op("Less", g.length, 30), 1, 2)),
    ),
    "the largest position": ("length", lambda g: scaled_by(g, g.op("ReduceMax", g.places))),
    "positions clamped to half the length": (
        "length",
        lambda g: with_positions(g, g.op("Min", g.places, g.op("Div", g.length, 2))),
    ),
    "whether there is padding": ("length", lambda g: scaled_by(g, g.op("ReduceMin", "mask", [1]))),
    "a mask of -5": ("softmax", lambda g: mean_with_penalty(g, -5.0)),
    "-10000 on large scores": ("softmax", lambda g: mean_with_penalty(g, -1e4, 1e4)),
    "a mask on the queries": ("softmax", lambda g: mean_with_keys(g, g.column)),
    "a first query with no key": ("softmax", lambda g: mean_with_keys(g, g.keys_at("Less", 0))),
    "another row's mask": ("softmax", lambda g: mean_with_keys(g, g.op("ReduceMax", g.row, [0]))),
    "an unmasked mean": (
        "pool",
        lambda g: g.op("ReduceMean", g.attended(g.embedded()), [1], name="pool"),
    ),
    "a convolution": ("mix", lambda g: g.mean(convolved(g, g.attended(g.embedded())))),
    "one scale": ("quantise", lambda g: g.mean(quantised(g, g.attended(g.embedded())))),
    "the padded length": ("length", lambda g: over_padded_length(g, g.attended(g.embedded()))),
}


@pytest.mark.parametrize("name", LEAKING)
def test_a_leak_is_computed_whole_and_is_a_violation_if_declared(name):
    where, build = LEAKING[name]
    g = Graph()
    model = g.model(build(g))
    function, call = loaded(model), call_for(model, RIGHT)
    assert function.check()["padding"] is None
    assert_same_outputs(function.run(call), reference_for(model)(call), rtol=2e-2)
    assert function.stats().skipped_places == 0
    error = refusal("check", "model.onnx", *BOUNDS, "--padding", "mask", status=1)
    assert (error["kind"], error["where"]) == ("constraint_violation", where)
    with pytest.raises(dimguard.ConstraintViolationError):
        loaded(model, padding="mask").run(call)


def test_only_the_rows_that_fail_an_assumption_are_computed_whole():
    g = Graph()
    model = g.model(SKIPPING["the first token"](g))
    mask = np.array(
        [[1, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 0, 0, 0], [1, 2, 0, 0, 0], [1, 0, 1, 0, 0]]
    )
    assert skipped_by(loaded(model), call_for(model, mask)) == 3 + 2


@pytest.mark.parametrize(("start", "end"), [(0, 10), (1, 99)])
def test_a_slice_that_more_padding_does_not_move_is_no_leak(start, end):
    g = Graph()
    assert loaded(g.model(summed_between(g, start, end)), padding="mask").check()["padding"]


@pytest.mark.parametrize(("size", "count"), [("length", 1), ("rows", 0)])
def test_a_branch_on_the_length_is_listed_as_an_assumption(size, count):
    g = Graph()
    one, two = g.name_of(1.0), g.name_of(2.0)
    branches = (
        f"then_branch = yes () => (float p) {{ p = Identity({one}) }}, "
        f"else_branch = no () => (float q) {{ q = Identity({two}) }}"
    )
    scale = g.op(f"If<{branches}>", g.op("Greater", getattr(g, size), 4), name="choice")
    function = loaded(g.model(g.op("Mul", g.mean(g.embedded()), scale)), padding="mask", cover=True)
    listed = function.check()["padding"]["assumptions"]
    assert listed.count("its padding does not decide the branch at choice") == count


def test_a_place_that_moves_with_the_length_must_be_the_last_real_one():
    g = Graph()
    model = g.model(g.at(g.attended(g.embedded()), g.op("Div", g.length, 2)))
    function = loaded(model)
    assert "the place that pick reads is its last real one" in str(function.check()["padding"])
    call = call_for(model, np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 0]]))
    assert skipped_by(function, call) == 2
    assert_same_outputs(function.run(call), reference_for(model)(call), rtol=1e-3)


def test_a_row_that_indexes_from_the_end_of_the_length_is_computed_whole():
    g = Graph()
    model = g.model(from_sliced_table(g, g.op("Sub", "ids", 2)))
    call = {"ids": np.array([[2, 3, 0, 0, 0], [3, 1, 4, 2, 2]])}
    call["mask"] = np.array([[1, 1, 0, 0, 0], [1, 1, 1, 0, 0]])
    function = loaded(model)
    assert skipped_by(function, call) == 3
    assert_same_outputs(function.run(call), reference_for(model)(call), rtol=1e-3)


def test_scores_that_could_pass_the_mask_make_their_row_whole():
    g = Graph()
    x = g.given_floats()
    scores = g.op("MatMul", x, g.op("Transpose<perm = [0, 2, 1]>", x))
    model = g.model(g.mean(g.weighed(g.hidden_by_sum(scores, -1e9), x)))
    call = call_for(model, RIGHT)
    call["x"][2, 0], call["x"][2, -1] = 1e3, 1e7
    function = loaded(model)
    assert skipped_by(function, call) == PADDED_PLACES - (RIGHT[2] == 0).sum()
    assert_same_outputs(function.run(call), reference_for(model)(call), rtol=1e-3)


def test_a_mask_that_is_true_at_the_padding_is_found():
    g = Graph()
    g.m = g.op("Sub", 1.0, g.m)
    g.row, g.column = g.op("Unsqueeze", g.m, [1]), g.op("Unsqueeze", g.m, [2])
    model = g.model(g.mean(g.attended(g.embedded())))
    function, call = loaded(model), call_for(model, 1 - RIGHT)
    assert skipped_by(function, call) == PADDED_PLACES
    assert_same_outputs(function.run(call), reference_for(model)(call))


def test_an_index_is_still_checked_at_a_padded_place():
    g = Graph()
    model = g.model(g.mean(g.attended(g.embedded())))
    call = call_for(model, RIGHT)
    call["ids"][1, -1] = 50
    with pytest.raises(dimguard.Error, match="the index 50 is out of range"):
        loaded(model).run(call)


@pytest.mark.parametrize("dims", [DIMS, {}, {"b": "static", "s": "static"}], ids=str)
def test_declared_padding_gives_zeros_there(dims):
    g = Graph()
    h = g.embedded()
    weights = g.op("Softmax", g.hidden_by_sum(g.scores(h), LOWEST))
    model = g.model(g.op("MatMul", weights, h), weights)
    assert loaded(model).check()["padding"]["needs_declaring"]
    function = loaded(model, padding="mask", dims=dims)
    assert skipped_by(function, call_for(model, RIGHT)) == PADDED_PLACES
    for kind, mask in (masks() | {"no token": np.zeros((1, 1), np.int64)}).items():
        call = call_for(model, mask)
        states, pairs = reference_for(model)(call)
        is_real = mask[:, :, None] != 0
        wanted = [states * is_real, pairs * is_real * is_real.swapaxes(1, 2)]
        got = function.run(call)
        assert_same_outputs(got, wanted, kind)
        assert not got[0][mask == 0].any()


@pytest.mark.parametrize("sizes", [(0, 5), (3, 0), (0, 0)])
def test_an_empty_batch(sizes):
    g = Graph()
    h = g.attended(g.embedded())
    model = g.model(g.mean(h), h)
    means, states = loaded(model, padding="mask", dims={}).run(
        call_for(model, np.ones(sizes, np.int64))
    )
    np.testing.assert_array_equal(means, np.zeros((sizes[0], WIDTH), np.float32), strict=True)
    assert states.shape == (*sizes, WIDTH)


def test_an_unread_input_of_the_masks_fixed_length_leaves_no_doubt():
    g = Graph()
    model = g.model(g.mean(g.attended(g.given_floats())))
    function = loaded(model, padding="mask", dims={"s": "static"})
    assert skipped_by(function, call_for(model, RIGHT)) == PADDED_PLACES


def test_the_declared_mask_must_be_one():
    g = Graph()
    path = save_model(g.model(g.attended(g.given_floats())))
    error = refusal("check", path, "--padding", "attention_mask", status=2)
    assert error["message"].endswith("is no input of the model; those of rank 2 are ids, mask")
    assert "the rank 3" in refusal("check", path, "--padding", "x", status=2)["message"]


def test_declaring_padding_ties_the_masks_sizes_to_the_tokens():
    g = Graph()
    g.inputs[1] = "int64[rows, length] mask"
    model = g.model(g.attended(g.embedded()))
    function = loaded(model, padding="mask", dims={})
    assert skipped_by(function, call_for(model, RIGHT)) == PADDED_PLACES
    with pytest.raises(dimguard.Error, match="the padding mask must have"):
        function.run(call_for(model, RIGHT) | {"mask": RIGHT[:1]})


def wide_embedder():
    """Its groups hold about 512 tokens."""
    g = Graph()
    types = g.op("ConstantOfShape<value = int64[1] {0}>", g.op("Shape", "ids"))
    h = g.attended(g.op("Add", g.embedded(), g.op("Gather", g.weight(2, WIDTH), types)))
    wide = g.op("Tanh", g.op("MatMul", h, g.weight(WIDTH, 2048)))
    return g.model(g.mean(g.attended(g.op("MatMul", wide, g.weight(2048, WIDTH) / 50))))


def test_a_row_has_the_same_bits_in_any_batch_with_any_padding_and_threads():
    model = wide_embedder()
    lengths = np.random.default_rng(0).integers(1, 90, 60)
    call = call_for(model, (np.arange(100) < lengths[:, None]).astype(np.int64))
    one, three = (loaded(model, dims={}, threads=threads) for threads in (1, 3))
    [together] = three.run(call)
    assert_same_outputs([together], reference_for(model)(call), rtol=1e-3)
    for row, length in enumerate(lengths):
        [alone] = one.run({name: array[row : row + 1, :length] for name, array in call.items()})
        np.testing.assert_array_equal(alone[0], together[row])


def network():
    g = Graph()
    x = g.given_floats()
    wide = g.op("Relu", g.op("MatMul", x, g.weight(WIDTH, 2048)))
    return g.model(g.op("ReduceMax", g.op("MatMul", wide, g.weight(2048, WIDTH)), [1]))


@pytest.mark.parametrize("make", [wide_embedder, network])
def test_the_workspace_stops_growing_with_the_batch(make):
    small, large = (
        loaded(make(), dims={"b": (1, rows), "s": 256}, threads=2).check() for rows in (8, 800)
    )
    assert large["rows"]["independent"]
    assert large["rows"]["run_in_groups"]
    assert large["memory"]["workspace_bytes"] < 1.5 * small["memory"]["workspace_bytes"]


def test_groups_of_rows_give_each_row_its_own_bits():
    model = network()
    call = call_for(model, np.ones((11, 200), np.int64))
    function = loaded(model, dims={})
    [together] = function.run(call)
    assert_same_outputs([together], reference_for(model)(call), rtol=1e-3)
    for row in range(len(together)):
        [alone] = function.run({name: array[row : row + 1] for name, array in call.items()})
        np.testing.assert_array_equal(alone[0], together[row])


def times_column(g, h, column):
    return g.op("Mul", h, column, name="mix")


def first_row_left_out(g, h):
    ones = g.op("Expand", 1.0, g.sizes(g.op("Sub", g.rows, 1), 1))
    return times_column(g, h, g.op("Concat<axis = 0>", [[0.0]], ones))


def odd_rows(g, h):
    tiled = g.op("Tile", [[0.0], [1.0]], g.sizes(g.rows, 1))
    return times_column(g, h, g.op("Slice", tiled, [0], g.sizes(g.rows)))


def with_entry_for_the_count(g, h):
    ends = g.sizes(g.op("Add", g.rows, 1))
    return g.op("Add", h, g.op("Slice", g.weight(9, WIDTH), g.sizes(g.rows), ends), name="mix")


MIXING = {
    "all rows but the first": first_row_left_out,
    "every other row": odd_rows,
    "a table read at the count": with_entry_for_the_count,
    "a mean": lambda g, h: g.op("Sub", h, g.op("ReduceMean", h, [0], name="mix")),
    "a flip": lambda g, h: g.op("Slice", h, [-1], [-(2**62)], [0], [-1], name="mix"),
    "similarities": lambda g, h: g.op("MatMul", h, g.op("Transpose", h), name="mix"),
    "a row's number": lambda g, h: g.op(
        "Add",
        h,
        g.op("Unsqueeze", g.op("Cast<to = 1>", g.op("Range", 0, g.rows, 1, name="mix")), [1]),
    ),
}


@pytest.mark.parametrize("name", MIXING)
def test_check_names_the_node_that_mixes_rows(name):
    g = Graph()
    model = g.model(MIXING[name](g, g.mean(g.attended(g.embedded()))))
    function, call = loaded(model), call_for(model, RIGHT)
    rows = function.check()["rows"]
    assert (rows["dim"], rows["independent"], rows["where"]) == ("b", False, "mix")
    assert_same_outputs(function.run(call), reference_for(model)(call))


def test_a_classifier_computes_its_last_layer_for_one_token(tmp_path):
    g = Graph()
    h = g.attended(g.embedded())
    model = g.model(g.at(g.op("Tanh", g.op("MatMul", h, g.weight(WIDTH, 77))), 0))
    function, call = loaded(model, dump_dir=tmp_path), call_for(model, RIGHT)
    assert_same_outputs(function.run(call), reference_for(model)(call))
    lines = (tmp_path / "variant0.loops.txt").read_text().splitlines()
    [result] = [line for line in lines if "= tanh" in line and "%" in line]
    assert ", 1, 77]" in result


def test_a_slice_of_a_slice_takes_each_on_its_own_axis():
    g = Graph()
    pairs = g.op("Tanh", g.op("Reshape", g.given_floats(), [0, 0, 2, 4]))
    v = g.op("Gather<axis = 2>", pairs, 1)
    last = g.at(g.op("MatMul", v, g.weight(4, 4)), -1)
    model = g.model(g.op("Add", last, g.op("ReduceMean<keepdims = 0>", v, [1])))
    call = call_for(model, RIGHT)
    assert_same_outputs(loaded(model).run(call), reference_for(model)(call))


FIXED = {"b": "static", "s": "static"}
SQUARE = (np.arange(WIDTH) < np.array([[WIDTH], [2], [5]])).astype(np.int64)


def test_features_as_many_as_a_fixed_length_are_not_taken_for_places():
    g = Graph()
    g.inputs.append(f"float[b, {WIDTH}] x")
    model = g.model(g.op("Add", g.mean(g.attended(g.embedded())), "x"))
    call = call_for(model, SQUARE) | {"x": np.ones((3, WIDTH), np.float32)}
    wanted = reference_for(model)(call)
    for options in ({"dims": FIXED}, {"padding": "mask"}):
        function = loaded(model, **options)
        assert skipped_by(function, call) == (SQUARE == 0).sum()
        assert_same_outputs(function.run(call), wanted)
    with pytest.raises(dimguard.Error, match="x has an axis of the size 8, as the padding mask"):
        loaded(model, padding="mask", dims=FIXED).run(call)


@pytest.mark.parametrize("mask", [RIGHT, SQUARE], ids=["long", "square"])
def test_a_fixed_length_is_found_on_any_axis(mask):
    g = Graph()
    g.inputs.append(f"float[b, {WIDTH}, s] x")
    call = {"x": np.ones((len(mask), WIDTH, mask.shape[1]), np.float32), "mask": mask}
    del g.inputs[0]
    g.lines = [line.replace("ids", "mask") for line in g.lines]
    h = g.attended(g.op("Transpose<perm = [0, 2, 1]>", "x"))
    [states] = loaded(g.model(h), padding="mask", dims=FIXED).run(call)
    np.testing.assert_allclose(states, np.broadcast_to(mask[:, :, None], states.shape), 1e-6)
    unmasked = g.model(g.mean(h), g.op("ReduceMean", "x", [2]))
    with pytest.raises(dimguard.ConstraintViolationError, match="reduces over the padding"):
        loaded(unmasked, padding="mask", dims=FIXED).run(call)


def test_a_weight_with_as_many_rows_as_a_fixed_batch_is_no_part_of_it():
    g = Graph()
    g.inputs.append(f"float[5, {WIDTH}] x")
    model = g.model(g.attended(g.op("Gather", "x", "ids")))
    call = {"ids": RIGHT * 4, "mask": RIGHT, "x": np.eye(5, WIDTH, dtype=np.float32)}
    [wanted] = reference_for(model)(call)
    got = loaded(model, padding="mask", dims=FIXED).run(call)
    assert_same_outputs(got, [wanted * RIGHT[:, :, None].astype(np.float32)])


@pytest.mark.parametrize("reader", ["a transposed product", "a vector", "an output"])
def test_row_scales_leave_a_scale_that_is_read_in_another_way(reader):
    g = Graph()
    g.lines.append(f"bytes, scale, point = DynamicQuantizeLinear({g.embedded()})")
    codes = g.draw.integers(-60, 60, (WIDTH,) * (1 + (reader != "a vector"))).astype(np.int8)
    sums = g.op("Cast<to = 1>", g.op("MatMulInteger", "bytes", codes, "point"))
    if reader == "a transposed product":
        sums = g.op("Transpose<perm = [0, 2, 1]>", sums)
    model = g.model(g.op("Mul", sums, "scale"), *["scale"] * (reader == "an output"))
    call = call_for(model, np.ones((WIDTH, WIDTH), np.int64))
    assert_same_outputs(loaded(model, row_scales=True).run(call), reference_for(model)(call))


def test_row_scales_make_a_quantised_model_independent():
    g = Graph()
    model = g.model(g.mean(quantised(g, g.attended(g.embedded()))))
    assert (
        "--row-scales"
        in refusal("check", save_model(model), "--padding", "mask", status=1)["message"]
    )
    function, call = loaded(model, row_scales=True), call_for(model, RIGHT)
    assert function.check()["rows"]["independent"]
    assert skipped_by(function, call) == PADDED_PLACES
    # With one token in a batch, the file's one scale is that token's.
    single = call_for(model, np.ones((1, 1), np.int64))
    assert_same_outputs(function.run(single), reference_for(model)(single))
    [wanted] = reference_for(model)(call)
    np.testing.assert_allclose(function.run(call)[0], wanted, 0, 0.02 * np.abs(wanted).max())


def test_an_artifact_and_a_pickle_skip_padding():
    g = Graph()
    model = g.model(g.attended(g.embedded()))
    function, call = loaded(model, padding="mask"), call_for(model, RIGHT)
    function.save("model.dimguard")
    for copy in (dimguard.load("model.dimguard"), pickle.loads(pickle.dumps(function))):
        assert skipped_by(copy, call) == PADDED_PLACES
        np.testing.assert_array_equal(copy.run(call)[0], function.run(call)[0])
    with pytest.raises(dimguard.Error, match="an artifact keeps"):
        dimguard.load("model.dimguard", padding="mask")


@pytest.mark.parametrize(("name", "skips"), [("the lowest float", True), ("a mask of -5", False)])
def test_bench_draws_lengths(name, skips):
    g = Graph()
    path = save_model(g.model(SKIPPING[name](g) if skips else LEAKING[name][1](g)))
    shapes = save_shapes("b,s", (8, 30), (8, 20), (1, 9))
    [run] = report("bench", path, "--shapes", shapes, "--mask", "mask")["runs"]
    assert run["places"] == 8 * 50 + 9
    assert 50 + 9 < run["real_places"] < 0.8 * run["places"]
    assert run["skipped_places"] == skips * (run["places"] - run["real_places"])
    assert "% full, and" in str(dimguard.load(path).replay(shapes, mask="mask"))


@pytest.mark.parametrize("first", range(0, 24, 8))
def test_random_masked_graphs_have_no_false_proof(first):
    assert {random_masks.compare(seed) for seed in range(first, first + 8)} == {True, False}
