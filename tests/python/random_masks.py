"""Random masked graphs, right and wrong, against ONNX's reference evaluator."""

import numpy as np
from command import save_model
from masked_graphs import DIMS, LOWEST, WIDTH, Graph, call_for, masks
from onnx.reference import ReferenceEvaluator

import dimguard


def one_of(g, *choices):
    return choices[g.draw.integers(len(choices))]


def mostly(g, usual, *others):
    return usual if g.draw.random() < 0.75 else one_of(g, *others)


def attention(g, h):
    seen = mostly(
        g,
        lambda: one_of(g, g.row, g.keys_at("LessOrEqual", 0), g.op("Mul", g.row, g.column)),
        lambda: g.column,
        lambda: g.keys_at("Less", 0),
        lambda: g.keys_at("Greater", -3),
        lambda: g.op("Sub", 1.0, g.row),
        lambda: g.op("Slice", g.row, [-1], [-(2**62)], [2], [-1]),
        lambda: g.op("ReduceMax", g.row, [0]),
        g.keys_below_count,
    )()
    scores = g.scores(h, mostly(g, 0.3, 3.0, 300.0))
    if g.draw.random() < 0.5:
        scores = g.hidden_by_sum(scores, mostly(g, LOWEST, -1e9, -1e4, -200.0, -5.0), seen)
    else:
        scores = g.hidden_by_choice(scores, mostly(g, -np.inf, LOWEST, -1e4, -150.0, 0.0), seen)
    return g.op("Add", h, g.weighed(scores, g.linear(h)))


def attention_in_heads(g, h):
    """With the heads merged into the batch."""
    heads = g.op("Transpose<perm = [0, 2, 1, 3]>", g.op("Reshape", g.linear(h), [0, 0, 2, -1]))
    merged = g.op("Reshape", heads, g.sizes(-1, g.length, WIDTH // 2))
    scores = g.op("MatMul", merged, g.op("Transpose<perm = [0, 2, 1]>", merged))
    apart = mostly(g, g.sizes(g.rows, 2, g.length, -1), g.sizes(2, g.rows, g.length, -1))
    seen = g.op("Unsqueeze", g.m, [1, 2])
    scores = g.op("Reshape", g.op("Reshape", scores, apart), g.sizes(g.rows, 2, g.length, -1))
    result = g.weighed(g.hidden_by_sum(scores, LOWEST, seen), heads)
    return g.op("Reshape", g.op("Transpose<perm = [0, 2, 1, 3]>", result), [0, 0, WIDTH])


def linear_attention(g, h):
    keys = g.op("Transpose<perm = [0, 2, 1]>", mostly(g, g.op("Mul", h, g.column), h))
    return g.op("Tanh", g.op("MatMul", h, g.op("Mul", g.op("MatMul", keys, h), 0.01)))


def with_length(g, places):
    """Some of these depend on the padded length, and in some it cancels."""
    amount = one_of(g, g.length, g.op("Div", g.length, 2), g.op("Min", g.length, 24))
    return one_of(
        g,
        lambda: g.op("Min", places, amount),
        lambda: g.op("Where", g.op("Less", places, amount), places, 0),
        lambda: g.op("Sub", g.op("Add", places, amount), one_of(g, g.length, amount)),
        lambda: g.op("Mod", places, g.op("Add", amount, 1)),
        lambda: g.op("Min", places, g.op("ReduceMax", one_of(g, places, g.places))),
    )()


def positioned(g, h):
    counted = g.op("Cast<to = 7>", g.op("Greater", "ids", 5))
    places = one_of(g, g.places, g.op("CumSum", "mask", 1), g.op("CumSum", counted, 1))
    for _ in range(mostly(g, 0, 1, 2)):
        places = with_length(g, places)
    return g.op("Add", h, g.op("Gather", g.weight(100, WIDTH), places))


def flattened(g, h):
    order = one_of(g, "[0, 1, 2]", "[1, 0, 2]")
    turned = g.op(f"Transpose<perm = {order}>", h)
    result = g.linear(g.op("Reshape", turned, [-1, WIDTH]))
    return g.op(f"Transpose<perm = {order}>", g.op("Reshape", result, g.op("Shape", turned)))


def convolved(g, h):
    turned = g.op("Transpose<perm = [0, 2, 1]>", h)
    side = one_of(g, 0, 1)
    filters = g.weight(WIDTH, WIDTH, 2 * side + 1)
    return g.op(
        "Transpose<perm = [0, 2, 1]>", g.op(f"Conv<pads = [{side}, {side}]>", turned, filters)
    )


def maximum(g, h):
    fill = mostly(g, -np.inf, -1e9, -1.0, 0.0)
    return g.op("ReduceMax<keepdims = 0>", g.hidden_by_choice(h, fill, g.column), [1])


def weighted_mean(g, h):
    scores = g.op("Transpose<perm = [0, 2, 1]>", g.op("MatMul", h, g.weight(WIDTH, 1)))
    return g.op("Squeeze", g.weighed(g.hidden_by_sum(scores, LOWEST), h), [1])


def pooled(g, h):
    total = g.op("ReduceSum<keepdims = 0>", g.op("Mul", h, g.column), [1])
    return mostly(
        g,
        one_of(
            g,
            lambda: g.mean(h),
            lambda: g.at(h, one_of(g, 0, -1)),
            lambda: g.at_last_real(h),
            lambda: maximum(g, h),
            lambda: weighted_mean(g, h),
        ),
        lambda: g.op("ReduceMean<keepdims = 0>", h, [1]),
        lambda: g.op("Div", total, g.op("Cast<to = 1>", g.length)),
        lambda: g.op("Add", total, g.op("Cast<to = 1>", g.op("ReduceSum", "ids", [1]))),
        lambda: g.op("Add", total, g.op("ReduceSum", total, [0])),
    )()


def layer(g, h):
    usual = one_of(
        g,
        attention,
        attention,
        attention_in_heads,
        linear_attention,
        positioned,
        flattened,
        lambda g, h: g.normalised(h),
        lambda g, h: g.op("Tanh", g.linear(h)),
    )
    return mostly(
        g,
        usual,
        convolved,
        lambda g, h: g.op("Mul", h, g.column),
        lambda g, h: g.op("Add", h, g.op("Unsqueeze", g.linear(pooled(g, h)), [1])),
        lambda g, h: g.op("Tanh", g.op(f"CumSum<reverse = {one_of(g, 0, 1)}>", h, 1)),
        lambda g, h: g.op("Sub", h, g.op("ReduceMean", h, [0])),
    )(g, h)


def random_model(seed):
    g = Graph(seed)
    h = g.linear(mostly(g, g.embedded, g.given_floats)())
    for _ in range(g.draw.integers(1, 4)):
        h = layer(g, h)
    outputs = [g.linear(pooled(g, h))] if g.draw.random() < 0.7 else []
    if not outputs or g.draw.random() < 0.2:
        outputs.append(mostly(g, h, g.op("Mul", h, g.column)))
    return g.model(*outputs)


def assert_close(got, wanted, context):
    for ours, theirs in zip(got, wanted, strict=True):
        # Only a NaN or an infinity may vanish.
        kept = np.isfinite(theirs)
        limit = 2e-3 * max(1, np.abs(theirs[kept]).max(initial=0))
        assert ours.shape == theirs.shape, context
        np.testing.assert_allclose(ours[kept], theirs[kept], 0, limit, err_msg=context)


def at_real_places(outputs, mask):
    return [np.where(mask[..., None] != 0, y, 0) if y.ndim == 3 else y for y in outputs]


def padded(array):
    return np.pad(array, [(0, 0), (0, 7), *[(0, 0)] * (array.ndim - 2)])


def expect_proof_holds(model, declared, reference, context):
    """A row whose padding was skipped gives the same in the reference, whatever it holds there
    and however much of it follows."""
    for mask in (masks()[kind][2:3] for kind in ("right", "left", "holes")):
        call, other = call_for(model, mask), call_for(model, mask, seed=1)
        before = declared.stats().skipped_places
        declared.run(call)
        if declared.stats().skipped_places == before:
            continue
        for name in call:
            other[name] = np.where(
                (mask != 0).reshape(1, -1, *[1] * (call[name].ndim - 2)), call[name], other[name]
            )
        first, second = (at_real_places(reference(each), mask) for each in (call, other))
        if all(np.isfinite(y).all() for y in first):
            assert_close(first, second, f"{context}: a false proof")
        longer = {name: padded(array) for name, array in call.items()}
        before = declared.stats().skipped_places
        declared.run(longer)
        if declared.stats().skipped_places > before and all(np.isfinite(y).all() for y in first):
            third = at_real_places(reference(longer), longer["mask"])
            wanted = [padded(y) if y.ndim == 3 else y for y in first]
            assert_close(wanted, third, f"{context}: a false proof of the length")


def expect_rows_independent(model, ours, reference, context):
    call = call_for(model, masks()["right"])
    alone = {name: array[3:4] for name, array in call.items()}
    assert_close([y[3:4] for y in reference(call)], reference(alone), f"{context}: rows mix")
    for in_batch, single in zip(ours.run(call), ours.run(alone), strict=True):
        np.testing.assert_array_equal(in_batch[3:4], single, f"{context}: a row's bits differ")


def reference_for(model):
    """ONNX Runtime would not do, since its ReduceMax drops NaN."""
    evaluator = ReferenceEvaluator(model)

    def outputs(call):
        with np.errstate(all="ignore"):
            return evaluator.run(None, call)

    return outputs


def compare(seed):
    """Returns whether declared padding was proven."""
    model = random_model(seed)
    path, reference = save_model(model), reference_for(model)
    dims = [DIMS, DIMS, {}, {"b": (1, 8), "s": "static"}][seed % 4]
    plain = dimguard.load(path, dims=dims, threads=1)
    declared = dimguard.load(path, dims=dims, padding="mask", threads=1)
    try:
        declared.run(call_for(model, masks()["right"]))
    except dimguard.ConstraintViolationError:
        declared = None
    except dimguard.DeclarationError as error:
        # With a fixed length, an input that is never lined up with the mask stays in doubt.
        if dims.get("s") != "static" or "does not show whether" not in str(error):
            raise
        declared = None
    for kind, mask in masks().items():
        if dims.get("s") == "static" and mask.shape[1] != masks()["right"].shape[1]:
            continue
        call = call_for(model, mask)
        wanted, context = reference(call), f"seed {seed}, mask '{kind}'"
        assert_close(plain.run(call), wanted, context)
        if declared:
            assert_close(declared.run(call), at_real_places(wanted, mask), f"{context}, declared")
    if declared and dims.get("s") != "static":
        expect_proof_holds(model, declared, reference, f"seed {seed}")
    if dims == DIMS and plain.check()["rows"]["independent"]:
        expect_rows_independent(model, plain, reference, f"seed {seed}")
    return declared is not None
