"""Verdicts on indices and sizes that data decides."""

import numpy as np
import pytest
from command import dimguard, refusal, report, save_inputs, save_model
from onnx_models import model_of

CONSTANTS = """<float[10] table = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, int64 zero = {0}, int64 one = {1},
    int64 three = {3}, int64 twenty = {20}, int64[1] front = {0}, int64[1] k = {3},
    int64[1] single = {1}, int32 step = {1}, bool yes = {1}, float[1,1,4] four = {1, 1, 1, 1},
    float[1,1,3] fewer = {1, 1, 1}>"""
TOKENS = "is_pad = Equal(ids, one) is_token = Not(is_pad)"
POSITIONS = f"""{TOKENS} bits = Cast<to = 7>(is_token) count = CumSum(bits, zero)
    kept = Mul(count, bits) i = Add(kept, one)"""


def lookup(inputs, nodes):
    """A model that looks up `i` in a table of 10."""
    body = f"{nodes} [look] y = Gather(table, i)"
    return save_model(model_of(f"({inputs}) => (float[] y) {CONSTANTS} {{ {body} }}"))


def graph(inputs, nodes):
    return save_model(model_of(f"({inputs}) => (float[] y) {CONSTANTS} {{ {nodes} }}"))


def counting(dtype, first, step):
    return graph(
        "float[n] x",
        f"""turns = Size(x) last, y = Loop(turns, yes, {first})
        <body = b (int64 t, bool c, {dtype} p) => (bool d, {dtype} q, float o)
        {{ d = Identity(c) [look] o = Gather(table, p) q = {step} }}>""",
    )


def branching(yes, no, flag="wide"):
    return f"""If({flag}) <then_branch = a () => (float[] p) {{ p = {yes} }},
        else_branch = b () => (float[] q) {{ q = {no} }}>"""


OVERRUNS = {
    "positions": (lambda: lookup("int64[n] ids", POSITIONS), 9, "with no padding (ids all 2)"),
    "positions_in_floats": (
        lambda: lookup(
            "int64[n] ids",
            f"{TOKENS} f = Cast<to = 1>(is_token) c = CumSum(f, zero) i = Cast<to = 7>(c)",
        ),
        10,
        "with no padding",
    ),
    "sum_of_a_mask": (
        lambda: lookup("int64[n] mask", "s = ReduceSum(mask) i = Sub(s, one)"),
        11,
        "with no padding (mask all 1)",
    ),
    "clamped_sum_of_a_mask": (
        lambda: lookup("int64[n] mask", "s = CumSum(mask, zero) i = Clip(s, zero, twenty)"),
        10,
        "with no padding",
    ),
    "inverted_mask": (
        lambda: lookup("int64[n] pads", "m = Sub(one, pads) i = CumSum(m, zero)"),
        10,
        "with no padding (pads all 0)",
    ),
    "repeated_float_mask": (
        lambda: lookup(
            "float[n] mask",
            "to = Concat<axis = 0>(k, single) m = Expand(mask, to) c = CumSum(m, one)"
            "i = Cast<to = 7>(c)",
        ),
        10,
        "with no padding",
    ),
    "masked_positions": (
        lambda: lookup("int64[n] mask", "n = Size(mask) r = Range(zero, n, one) i = Mul(r, mask)"),
        11,
        "with no padding (mask all 1)",
    ),
    "capped_counts": (
        lambda: lookup("int64[n] x", "c = Clip(x, one, three) i = ReduceSum(c)"),
        4,
        "with x all",
    ),
    "range_from_an_offset": (
        lambda: lookup(
            "float[n] x, int64 start", "n = Size(x) e = Add(start, n) i = Range(start, e, one)"
        ),
        21,
        "whatever the data",
    ),
    "count_of_padding": (
        lambda: lookup(
            "bool[n] mask", "m = Cast<to = 7>(mask) s = ReduceSum(m) n = Size(mask) i = Sub(n, s)"
        ),
        10,
        "with mask all false",
    ),
    "distance_to_the_sum_of_a_mask": (
        lambda: lookup("int64[n] mask", "s = ReduceSum(mask) d = Sub(three, s) i = Abs(d)"),
        13,
        "with no padding (mask all 1)",
    ),
    "square_of_a_subtracted_sum": (
        lambda: lookup("int64[n] mask", "s = ReduceSum(mask) d = Neg(s) i = Mul(d, d)"),
        4,
        "with no padding (mask all 1)",
    ),
    "argmax": (lambda: lookup("float[n] x", "i = ArgMax(x)"), 11, "with x 0, 1, 2 and so on"),
    "places_of_nonzeros": (lambda: lookup("float[n] x", "i = NonZero(x)"), 11, "with x all 1"),
    "offset_and_range": (
        lambda: lookup(
            "float[n] x, int64 start", "n = Size(x) r = Range(zero, n, one) i = Add(r, start)"
        ),
        11,
        "with start all 0",
    ),
    "int32_counter": (lambda: counting("int32", "step", "Add(p, step)"), 10, "at n=10"),
    "doubling_counter": (lambda: counting("int64", "one", "Add(p, p)"), 5, "at n=5"),
}


@pytest.mark.parametrize("name", OVERRUNS)
def test_data_that_overruns_a_table_is_a_violation(name):
    save, first, data = OVERRUNS[name]
    path = save()
    error = refusal("check", path, "--dim", "n=1:40", status=1)
    assert (error["kind"], error["where"]) == ("constraint_violation", "look")
    assert error["counterexample"] == {"n": first}
    assert data in error["message"]
    assert error["fix"] == ["--dim", f"n=1:{first - 1}"]
    assert report("check", path)["suggestion"][1].endswith(f":{first - 1}")


def lookup_at_a_fixed_size(nodes):
    """Unique fixes the length of the slices that it compares."""
    fixing = "row = Unsqueeze(mask, front) u = Unique<axis = 0>(row)"
    return lookup("int64[n] mask", f"{fixing} s = ReduceSum(mask) {nodes}")


@pytest.mark.parametrize(("bounds", "first"), [("8:11", 10), ("12", 12)])
def test_a_guard_that_fixes_a_dim_does_not_hide_its_limit(bounds, first):
    path = lookup_at_a_fixed_size("i = Identity(s)")
    error = refusal("check", path, "--dim", f"n={bounds}", "--cover", status=1)
    assert (error["where"], error["counterexample"]) == ("look", {"n": first})
    assert error["fix"] == (["--dim", "n=8:9", "--cover"] if first == 10 else None)


def test_a_fixed_dim_is_not_blamed_for_what_fails_at_any_size():
    path = lookup_at_a_fixed_size("i = Mod(mask, twenty)")
    [rule] = report("check", path, "--dim", "n=8:9", "--cover")["supply"]
    assert rule["rule"] == "values that give indices from -10 to 9"


@pytest.mark.parametrize("bounds", ["n=20", "n=20:30", "n=20,25"])
def test_bounds_that_lie_wholly_past_the_limit_are_refused(bounds):
    error = refusal("check", lookup("int64[n] ids", POSITIONS), "--dim", bounds, status=1)
    assert (error["kind"], error["counterexample"]) == ("constraint_violation", {"n": 20})


@pytest.mark.parametrize("options", [[], ["--dim", "n=dynamic"]])
def test_padded_calls_past_the_limit_run_where_the_dim_has_no_bounds(options):
    path = lookup("int64[n] ids", POSITIONS)
    assert [each["expr"] for each in report("check", path, *options)["limits"]] == ["n <= 8"]
    padded = save_inputs("padded", ids=np.array([5, 5, 5] + [1] * 20))
    report("run", path, padded, "--out", "out", *options)
    assert np.load("out/0/output_0.npy").tolist() == [2, 3, 4] + [1] * 20
    full = save_inputs("full", ids=np.full(23, 5))
    assert refusal("run", path, full, "--out", "out", *options, status=1)["kind"] == "index"


def test_a_check_that_holds_for_all_data_is_dropped():
    proof = report("check", lookup("int64[n] ids", POSITIONS), "--dim", "n=0:8")
    assert (proof["details"][0]["assertions"], proof["supply"]) == ([], [])


@pytest.mark.parametrize(
    ("inputs", "nodes", "rule"),
    [
        ("int64[n] ids", "i = Identity(ids)", "indices from -10 to 9"),
        ("int64[n] ids", "n = Size(ids) i = Sub(n, ids)", "values that give indices from -10 to 9"),
        ("int64[n] ids", "i = Mod(ids, twenty)", "values that give indices from -10 to 9"),
        ("int64[n] ids", "e = Size(ids) f = Unsqueeze(e, front) i = Slice(ids, k, f)", "indices"),
    ],
)
def test_a_check_on_the_data_alone_is_left_to_the_caller(inputs, nodes, rule):
    path = lookup(inputs, nodes)
    [listed] = report("check", path, "--dim", "n=0:40")["supply"]
    assert (listed["input"], listed["where"]) == ("ids", "look")
    assert listed["rule"].startswith(rule)
    assert f"ids: {rule}" in dimguard("check", path, "--dim", "n=0:40").stdout


def test_a_slice_as_long_as_a_mask_overruns_its_table():
    nodes = "n = ReduceSum(mask) t = Slice(table, front, n) a = Slice(x, front, n) y = Add(a, t)"
    error = refusal("check", graph("int64[s] mask, float[s] x", nodes), "--dim", "s=1:40", status=1)
    assert (error["counterexample"], error["fix"]) == ({"s": 11}, ["--dim", "s=1:10"])


def test_lengths_that_must_add_up_are_no_mask():
    nodes = "total = ReduceSum(lengths) y = Reshape(x, total)"
    path = graph("int64[b] lengths, float[n] x", nodes)
    proof = report("check", path, "--dim", "b=1:4", "--dim", "n=4:64")
    assert {each["input"] for each in proof["supply"]} == {"lengths"}
    assert not any("mask" in each["rule"] for each in proof["supply"])


@pytest.mark.parametrize("column", ["Gather(p, zero)", "Slice(p, front, single, front)"])
def test_one_column_of_coordinates_keeps_its_own_bounds(column):
    path = graph("float[b,s] x, float[b] z", f"p = NonZero(x) r = {column} y = Gather(z, r)")
    proof = report("check", path, "--dim", "b=1:8", "--dim", "s=1:512")
    assert proof["supply"] == []


def test_too_few_elements_for_any_data_is_a_violation():
    nodes = "p = NonZero(x) f = Cast<to = 1>(p) [top] y, places = TopK(f, k)"
    error = refusal("check", graph("float[n] x", nodes), "--dim", "n=1:9", status=1)
    assert (error["counterexample"], error["fix"]) == ({"n": 1}, ["--dim", "n=3:9"])
    assert error["message"].endswith("whatever the data")


def test_what_cannot_be_decided_is_unproven_and_still_runs():
    path = lookup("int64[n] ids", POSITIONS.replace("Add(kept, one)", "Sub(count, count)"))
    error = refusal("check", path, "--dim", "n=1:40", status=1)
    assert (error["kind"], error["where"]) == ("unproven", "look")
    report("run", path, save_inputs("call", ids=np.full(40, 5)), "--out", "o", "--dim", "n=1:40")
    assert np.load("o/0/output_0.npy").tolist() == [0] * 40


def test_an_overrun_that_is_too_large_to_try_is_no_proof():
    path = lookup("int64[b,n] mask", "i = CumSum(mask, one)")
    error = refusal("check", path, "--dim", "b=4000000", "--dim", "n=1:40", status=1)
    assert (error["kind"], error["fix"][-1]) == ("unproven", "n=1:9")


def test_a_rule_that_no_data_was_seen_to_meet_is_no_proof():
    nodes = f"{TOKENS} b = Cast<to = 7>(is_token) c = Add(b, three) i = CumSum(c, zero)"
    assert refusal("check", lookup("int64[n] ids", nodes), "--dim", "n=4:9", status=1)


CONVOLUTIONS = "[choose] y = " + branching("Conv(x, four)", "Conv(x, fewer)")


def test_a_size_at_which_both_sides_fail_is_a_violation():
    path = graph("float[1,1,n] x, bool wide", CONVOLUTIONS)
    error = refusal("check", path, "--dim", "n=1:16", status=1)
    assert error["message"].startswith("no side of choose runs")
    assert (error["counterexample"], error["fix"]) == ({"n": 1}, ["--dim", "n=3:16"])


def test_the_headline_says_what_one_side_needs():
    path = graph("float[1,1,n] x, bool wide", CONVOLUTIONS)
    headline = dimguard("check", path, "--dim", "n=3:16").stdout.splitlines()[0]
    assert headline.endswith("serves every declared size; the then side of choose needs n >= 4")
    assert report("check", path, "--dim", "n=4:16")["sides"] == []


def test_two_branches_on_one_flag_leave_no_side_to_take():
    first = branching("Conv(x, four)", "Neg(x)")
    second = branching("Conv(x, fewer)", "Neg(x)", "narrow")
    path = graph("float[1,1,n] x, bool wide", f"narrow = Not(wide) z = {first} y = {second}")
    assert refusal("check", path, "--dim", "n=1:16", status=1)["fix"] == ["--dim", "n=3:16"]


def test_a_side_that_sizes_force_must_run():
    nodes = """p = NonZero(x) q = Size(p) wide = Greater(q, twenty) y = """
    path = graph("float[1,1,n] x", nodes + branching("Neg(x)", "Conv(x, four)"))
    assert refusal("check", path, "--dim", "n=1:16", status=1)["fix"] == ["--dim", "n=4:16"]


def test_a_prompt_past_the_rotary_table_is_a_violation():
    ones = ", ".join(["1"] * 64)
    model = model_of(f"""(float[1,s,16] q, int64[1,t] mask) => (float[] y)
        <float[8,8] angles = {{{ones}}}, int64 one = {{1}}, int64[1] axis = {{1}}> {{
        sizes = Shape(mask) length = Gather(sizes, one) total = Cast<to = 6>(length)
        sum = ReduceSum<keepdims = 0>(mask, axis) last = Sub(sum, one) lasts = Cast<to = 6>(last)
        y, keys, values = com.microsoft.GroupQueryAttention
            <num_heads = 1, kv_num_heads = 1, do_rotary = 1>
            (q, q, q, , , lasts, total, angles, angles) }}""")
    path = save_model(model)
    for others in ([], ["--dim", "t=s"]):
        error = refusal("check", path, "--dim", "s=1:16", *others, status=1)
        assert error["counterexample"] == {"s": 9, "t": 9}
        assert error["fix"] == ["--dim", "s=1:8", *others]
    assert "t=0:8" in report("check", path)["suggestion"]


def test_a_count_of_padding_overruns_a_table():
    nodes = "s = Size(mask) c = ReduceSum<keepdims = 0>(mask) i = Sub(s, c)"
    error = refusal("check", lookup("int64[n] mask", nodes), "--dim", "n=1:20", status=1)
    assert error["message"].endswith("with mask all 0")
    assert (error["counterexample"], error["fix"]) == ({"n": 10}, ["--dim", "n=1:9"])


def test_the_places_of_nonzero_elements_need_nothing_from_the_caller():
    path = graph("float[n,m] x", "z = NonZero(x) t = Transpose(z) y = GatherND(x, t)")
    assert report("check", path)["supply"] == []


def unpooled(sizes):
    window = f"<kernel_shape = {[2] * sizes.count(',')}, strides = {[2] * sizes.count(',')}>"
    return graph(f"float[1,{sizes}] x", f"p, i = MaxPool{window}(x) y = MaxUnpool{window}(p, i)")


def test_unpooling_is_proven_at_the_odd_sizes_that_work():
    assert report("check", unpooled("1,h"), "--dim", "h=2:33")["supply"] == []
    dims = ["--dim", "h=2:33", "--dim", "w=2:32:2"]
    assert report("check", unpooled("1,h,w"), *dims)["supply"] == []
    error = refusal("check", unpooled("2,h,w"), *dims, status=1)
    assert error["counterexample"] == {"h": 3, "w": 2}


def scaled_in_float16(factor):
    return f"""s = Size(x) h = Cast<to = 10>(s) c = Constant<value = float {{{factor}}}>()
        f = Cast<to = 10>(c) m = Mul(h, f) i = Cast<to = 7>(m)"""


def test_bounds_allow_for_rounding_to_float16():
    path = graph("float[n] x", f"{scaled_in_float16(0.3)} y = Gather(x, i)")
    assert report("check", path, "--dim", "n=1:60000")["unproven"] == []
    # Without rounding, this index would always be below n.
    nodes = f"{scaled_in_float16(1)} j = Sub(i, one) y = Gather(x, j)"
    assert report("check", graph("float[n] x", nodes))["suggestion"] == ["--dim", "n=1:2050"]


def test_a_branch_that_must_not_be_taken_is_no_way_around_a_check():
    text = """(int64[n] ids, float[m] x, bool pick) => (float y)
        <int64 zero = {0}, int64 four = {4},
        float[2] pair = {0, 1}, float[7] table = {0, 1, 2, 3, 4, 5, 6}> {
        k = Size(x) set = Greater(ids, zero) bits = Cast<to = 7>(set)
        place = If(pick) <
            then_branch = a () => (int64 p) { v = Sub(four, bits) p = ReduceSum<keepdims = 0>(v) },
            else_branch = b () => (int64 q) { f = Gather(pair, k) q = Cast<to = 7>(f) }>
        never = Less(place, place)
        index = If(never) <then_branch = c () => (int64 r) { r = Identity(zero) },
            else_branch = d () => (int64 t) { t = Identity(place) }>
        y = Gather(table, index) }"""
    path = save_model(model_of(text))
    # The second side always fails, and at n = 3 the first gives at least 9.
    error = report("check", path, "--dim", "n=2:3", "--dim", "m=2:4", status=1)["error"]
    assert (error["where"], error["counterexample"]["n"]) == ("Gather(y)", 3)
