"""Verdicts on sizes that are computed in floats and overflow, are NaN or are negative."""

import numpy as np
import pytest
from command import report, save_model
from onnx_models import model_of, run_all

FILLED = "i = Cast<to = 7>(r) y = ConstantOfShape(i)"
HUGE = "r = Exp(f) i = Cast<to = 7>(r)"
COUNT = "set = NonZero(x) count = Shape<start = 1>(set)"
ROOT = "d = Sub(ten, f) e = Sqrt(d) a = Cast<to = 7>(e)"


def graph(nodes):
    text = f"""(float[n] x) => (float[] y)
        <float two = {{2}}, float ten = {{10}}, float small = {{0.001}}, float near = {{1.001}},
         int64[1] front = {{0}}>
        {{ s = Shape(x) f = Cast<to = 1>(s) {nodes} }}"""
    return save_model(model_of(text))


@pytest.mark.parametrize(
    ("nodes", "first", "cause"),
    [
        # 4 * exp(42) < 2**63 < 4 * exp(43)
        (f"r = Exp(f) {FILLED}", 43, "overflow"),
        (f"r = Pow(two, f) {FILLED}", 61, "overflow"),
        (f"d = Sub(ten, f) a = Abs(d) r = Div(ten, a) {FILLED}", 10, "overflow"),
        (f"{HUGE} j = Concat<axis = 0>(i, i) y = ConstantOfShape(j)", 22, "overflow"),
        (f"{HUGE} y = Tile(x, i)", 39, "overflow"),
        ("e = Exp(f) r = Cast<to = 6>(e) " + FILLED, 22, "int32"),
        (f"d = Sub(ten, f) r = Sqrt(d) {FILLED}", 11, "NaN"),
        (f"{ROOT} c = Greater(f, two) r = Where(c, a, s) {FILLED}", 11, "NaN"),
        (f"d = Div(ten, f) r = Log(d) {FILLED}", 28, "negative"),
        (f"{HUGE} {COUNT} j = Add(i, count) y = ConstantOfShape(j)", 43, "overflow"),
        (f"{HUGE} {COUNT} j = Max(i, count) y = ConstantOfShape(j)", 43, "overflow"),
        (f"{HUGE} {COUNT} j = Mul(i, count) y = ConstantOfShape(j)", 39, "overflow"),
        (f"{COUNT} c = Cast<to = 1>(count) r = Exp(c) {FILLED}", 43, "overflow"),
        # 4 * 68**10 < 2**63 < 4 * 69**10. At 79 the size itself wraps.
        (f"{COUNT} j = Concat<axis = 0>({'count, ' * 9}count) y = ConstantOfShape(j)", 69, "bytes"),
        (
            f"""{COUNT} a = Mul(count, count) b = Mul(a, a) c = Mul(b, b) j = Mul(c, a)
            y = ConstantOfShape(j)""",
            69,
            "bytes",
        ),
    ],
)
def test_the_first_meaningless_size_is_a_violation(nodes, first, cause):
    error = report("check", graph(nodes), "--dim", "n=1:100", status=1)["error"]
    assert (error["kind"], error["counterexample"]) == ("constraint_violation", {"n": first})
    assert cause in error["message"]


@pytest.mark.parametrize(
    ("nodes", "first"), [(f"r = Exp(f) {FILLED}", 43), (f"{ROOT} y = ConstantOfShape(a)", 11)]
)
def test_a_meaningless_size_is_found_with_no_upper_bound(nodes, first):
    error = report("check", graph(nodes), "--dim", "n=1:", status=1)["error"]
    assert error["counterexample"] == {"n": first}


def test_an_overflow_on_both_sides_of_a_branch_is_a_violation():
    nodes = f"""{HUGE} m = ReduceSum<keepdims = 0>(x) c = Greater(m, two)
        y = If(c) <then_branch = a () => (float[] p) {{ p = ConstantOfShape(i) }},
            else_branch = b () => (float[] q) {{ q = Tile(x, i) }}>"""
    error = report("check", graph(nodes), "--dim", "n=1:100", status=1)["error"]
    assert error["counterexample"] == {"n": 43}


def test_an_overflow_is_found_with_a_count_that_a_branch_gives():
    nodes = f"""{HUGE} {COUNT} m = ReduceSum<keepdims = 0>(x) c = Greater(m, two)
        k = If(c) <then_branch = a () => (int64[1] p) {{ p = Identity(count) }},
            else_branch = b () => (int64[1] q) {{ q = Identity(front) }}>
        j = Max(i, k) y = ConstantOfShape(j)"""
    error = report("check", graph(nodes), "--dim", "n=1:100", status=1)["error"]
    assert (error["counterexample"], error["fix"]) == ({"n": 43}, ["--dim", "n=1:42"])


def test_a_power_of_a_count_has_a_proven_fix():
    nodes = f"""{COUNT} base = Constant<value_ints = [2]>() j = Pow(base, count)
        table = Constant<value_floats = [0.0, 1, 2, 3, 4, 5, 6, 7, 8]>() y = Gather(table, j)"""
    error = report("check", graph(nodes), "--dim", "n=1:9", status=1)["error"]
    assert (error["counterexample"], error["fix"]) == ({"n": 4}, ["--dim", "n=1:3"])


def looked_up(nodes):
    return graph(f"""{COUNT} c = Cast<to = 1>(count) {nodes}
        table = Constant<value_floats = [0.0, 1, 2, 3, 4, 5, 6, 7, 8]>() y = Gather(table, j)""")


@pytest.mark.parametrize(("base", "bounds", "first"), [(2, "n=10:20", 10), (2, "n=1:100", 4)])
def test_a_power_is_refuted_where_the_first_sizes_fail_or_the_last_wrap(base, bounds, first):
    path = looked_up(f"base = Constant<value_ints = [{base}]>() j = Pow(base, count)")
    error = report("check", path, "--dim", bounds, status=1)["error"]
    assert error["counterexample"] == {"n": first}


def test_a_fix_from_loose_bounds_says_that_it_leaves_out_sizes():
    path = looked_up("a = Div(c, ten) e = Exp(a) j = Cast<to = 7>(e)")
    error = report("check", path, "--dim", "n=1:27", status=1)["error"]
    assert (error["counterexample"], error["fix_leaves_out"]) == ({"n": 22}, True)


def test_an_axis_that_data_decides_does_not_hide_the_overflow_of_another():
    nodes = f"""{HUGE} m = ReduceMax(x) k = Cast<to = 7>(m)
        j = Concat<axis = 0>(i, k) y = ConstantOfShape(j)"""
    error = report("check", graph(nodes), "--dim", "n=1:100", status=1)["error"]
    assert error["counterexample"] == {"n": 43}


@pytest.mark.parametrize(
    ("nodes", "bounds", "size_at_100"),
    [
        (f"{HUGE} y = Slice(x, front, i)", "n=1:100", 100),
        (f"r = Sqrt(f) {FILLED}", "n=0:1000000", 10),
        (f"m = Mul(f, small) r = Exp(m) {FILLED}", "n=1:40000", 1),
        (f"m = Pow(near, f) r = Mul(m, ten) {FILLED}", "n=1:30000", 11),
        (f"{ROOT} c = Less(f, ten) r = Where(c, a, s) {FILLED}", "n=1:100", 100),
        (f"{ROOT} r = Max(a, s) {FILLED}", "n=1:100", 100),
    ],
)
def test_a_size_that_is_clamped_or_stays_small_is_proven(nodes, bounds, size_at_100):
    path = graph(nodes)
    assert report("check", path, "--dim", bounds)["unproven"] == []
    [[y]] = run_all(path, [{"x": np.zeros(100, np.float32)}], "--dim", bounds)[1]
    assert y.shape == (size_at_100,)


@pytest.mark.parametrize("words", [[], ["--dim", "b=1:", "--dim", "h=1:", "--dim", "w=1:"]])
def test_a_count_sets_no_limit_on_unbounded_dims(words):
    nodes = f"{COUNT} pairs = Mul(count, count) y = ConstantOfShape(pairs)"
    path = save_model(model_of(f"(float[b, h, w] x) => (float[] y) {{ {nodes} }}"))
    found = report("check", path, *words)
    assert (found["limits"], found["unproven"]) == ([], [])
