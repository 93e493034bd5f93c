"""If, Loop, Scan and the ops that loop: one variant serves every outcome and every length."""

import numpy as np
import pytest
from command import refusal, report, save_inputs, save_model
from onnx_models import assert_same_outputs, model_of, random_inputs, reference_for, run_all

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64[1] front = {0},
    int64[1] first = {1}, int64 endless = {9223372036854775807}, float limit = {0.7},
    float half = {0.5}, bool yes = {1}, float[6] table = {0, 1, 4, 9, 16, 25},
    float[1,1,2] kernel = {1, -2}, int64[3] line = {1, 1, -1}>"""
OBSERVED = """length = Shape<end = 1>(x) n = Squeeze(length, front)
    top = ReduceMax<keepdims = 0>(x) is_high = Greater(top, limit)"""


def graph_of(nodes, outputs="float[] y", inputs=""):
    return model_of(f"(float[n,2] x{inputs}) => ({outputs}) {CONSTANTS} {{ {OBSERVED} {nodes} }}")


def branch(condition, yes, no, result="y"):
    """`yes` and `no` are nodes that define a and b, each followed by the result's name."""
    yes, no = (nodes.replace("$", result) for nodes in (yes, no))
    return f"""{result} = If({condition}) <then_branch = t () => (float[] a{result}) {{ {yes} }},
        else_branch = e () => (float[] b{result}) {{ {no} }}>"""


def loop(results, arguments, nodes, collected=""):
    """A loop of one state, from `s` to `t`, whose turn is `i`. It goes on unless it sets `more`."""
    goes_on = "" if "more =" in nodes else "more = Identity(c)"
    return f"""{results} = Loop({arguments}) <body = turn (int64 i, bool c, float[] s)
        => (bool more, float[] t{collected}) {{ {nodes} {goes_on} }}>"""


def appending(start, nodes, then):
    return f"""{start} items = Loop(n, yes, begun) <body = turn (int64 i, bool c, seq(float[]) s)
        => (bool more, seq(float[]) t) {{ more = Identity(c) {nodes} t = SequenceInsert(s, item) }}>
        {then}"""


TWO = "float[] y, float[] z"
GRAPHS = {
    "branch": graph_of(branch("is_high", "a$ = Sin(x)", "b$ = Cos(x)")),
    "branch_to_other_sizes": graph_of(
        branch("is_high", "a$ = Concat<axis = 0>(x, x)", "b$ = Transpose(x)", "h")
        + "y = Softmax(h)"
    ),
    "branch_to_sizes_from_data": graph_of(
        branch("is_high", "m = Greater(x, half) p = NonZero(m) a$ = Cast<to = 1>(p)", "b$ = Neg(x)")
    ),
    "branch_protects_what_it_runs": graph_of(
        "m = Greater(x, limit) p = NonZero(m) q = Cast<to = 1>(p) count = Size(q)"
        "is_some = Greater(count, zero)"
        + branch("is_some", "v, w = TopK(q, first) a$ = Sin(v)", "b$ = Identity(q)")
    ),
    "branch_to_a_convolution": graph_of(
        "v = Reshape(x, line)" + branch("is_high", "a$ = Conv(v, kernel)", "b$ = Identity(v)")
    ),
    "branch_in_branch": graph_of(
        "low = ReduceMin<keepdims = 0>(x) is_low = Less(low, half)"
        + branch("is_high", branch("is_low", "a$ = Sin(x)", "b$ = Abs(x)", "ay"), "b$ = Neg(x)")
    ),
    "loop_over_a_size": graph_of(
        loop("y, z", "n, yes, top", "row = Gather(x, i) u = Mul(row, s) t = Sin(s)", ", float[] u"),
        TWO,
    ),
    "loop_of_perhaps_no_turns": graph_of(
        "fewer = Sub(n, three)"
        + loop("y, z", "fewer, is_high, x", "t = Sin(s) u = ReduceSum(t)", ", float[1,1] u"),
        TWO,
    ),
    "loop_until_data_says": graph_of(
        loop(
            "y, z",
            "endless, yes, x",
            "t = Mul(s, half) m = ReduceL1<keepdims = 0>(t) more = Greater(m, half) u = Neg(s)",
            ", float[] u",
        ),
        TWO,
    ),
    "loop_counted_by_data": graph_of(
        "total = ReduceL1<keepdims = 0>(x) count = Cast<to = 7>(total)"
        + loop("y", "count, , x", "t = Cos(s)")
    ),
    "loop_without_a_condition_ends_when_its_body_says": graph_of(
        loop("y", "n, , x", "t = Cos(s) more = Less(i, three)")
    ),
    "loop_until_a_turn": graph_of(
        loop("y", "endless, yes, x", """j = Add(i, one) is_last = Equal(j, n) more = Not(is_last)
            row = Gather(x, i) t = Add(s, row)""")
    ),
    "counter_and_its_sum": graph_of(
        """y, z = Loop(n, yes, three, zero) <body = turn (int64 i, bool c, int64 k, int64 s)
          => (bool more, int64 j, int64 t) { more = Identity(c) j = Sub(k, n) t = Add(s, k) }>""",
        "int64 y, int64 z",
    ),
    "state_grows": graph_of(
        loop("h", "n, yes, x", "m = ReduceMean(s, front) t = Concat<axis = 0>(s, m)")
        + "twice = Concat<axis = 0>(x, x) y = Add(h, twice)"
    ),
    "what_is_collected_is_steady_though_its_parts_are_not": graph_of(
        loop("y, z", "n, yes, x", """at = Unsqueeze(i, front) done = Slice(x, front, at)
            u = Concat<axis = 0>(s, done) t = Slice(s, first, length)""", ", float[] u"),
        TWO,
    ),
    "state_doubles": graph_of(loop("y", "n, yes, x", "m = Sin(s) t = Concat<axis = 1>(s, m)")),
    "state_shrinks_by_data": graph_of(
        "flat = Flatten<axis = 0>(x) all = Squeeze(flat, front)"
        + loop(
            "y",
            "n, yes, all",
            "m = ReduceMean(s) keeps = GreaterOrEqual(s, m) t = Compress(s, keeps)"
            "left = Size(t) more = Greater(left, three)",
        )
    ),
    "branch_on_the_turn": graph_of(
        loop("y", "n, yes, x", "is_early = Less(i, three)"
             + branch("is_early", "a$ = Sin(s)", "b$ = Add(s, x)", "t"))
    ),
    "loop_in_loop": graph_of(
        loop("y", "n, yes, x", """t = Loop(i, yes, s) <body = inner (int64 j, bool d, float[] v)
            => (bool e, float[] w) { e = Identity(d) r = Gather(x, j) w = Add(v, r) }>""")
    ),
    "loop_reads_what_was_computed_outside": graph_of(
        "wide = Constant<value_ints = [3000, 6]>() w = Expand(table, wide) rows = Transpose(w)"
        "places = Range(zero, n, one)"
        + loop("y", "n, yes, x", """p = Gather(places, i) q = Mod(p, three) r = Gather(rows, q)
            m = ReduceMean<keepdims = 0>(r) t = Add(s, m)""")
    ),
    "few_turns_that_change_the_rank_stop_early": graph_of(
        loop("y", "three, yes, x", "t = Unsqueeze(s, front) more = Less(i, one)")
    ),
    "list_is_stacked": graph_of(
        appending(
            "rows = SplitToSequence<keepdims = 0>(x, one) begun = SequenceEmpty()",
            "row = SequenceAt(rows, i) item = Sin(row)",
            "y = ConcatFromSequence<axis = 1, new_axis = 1>(items)",
        )
    ),
    "list_is_joined": graph_of(
        appending(
            "begun = SequenceConstruct(x)",
            "f = Cast<to = 1>(i) item = Mul(x, f)",
            "longer = SequenceInsert(items, x) y = ConcatFromSequence<axis = 1>(longer)",
        )
    ),
    "scan": graph_of(
        """across = Transpose(x) y, z = Scan(top, x, across) <num_scan_inputs = 2,
          scan_input_axes = [0,1], scan_input_directions = [1,0], scan_output_axes = [-1],
          scan_output_directions = [1],
          body = turn (float[] s, float[] a, float[] b) => (float[] t, float[] u)
            { u = Sub(a, b) m = ReduceMax<keepdims = 0>(u) p = Mul(s, half) t = Add(p, m) }>""",
        TWO,
    ),
}  # fmt: skip


def assert_compiles_once(model, calls, *options):
    summary, results = run_all(save_model(model), calls, *options)
    assert summary["compiles"] == 1
    for got, wanted in zip(results, map(reference_for(model), calls), strict=True):
        assert_same_outputs(got, wanted)


def both_ways(model):
    """Calls at each length, whose largest element is above the limit in every other one."""
    calls = [random_inputs(model, {"n": n}) for n in range(1, 10)]
    for k, call in enumerate(calls):
        call["x"] += np.float32((1.5 if k % 2 else 0.6) - call["x"].max())
    return calls


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name):
    assert_compiles_once(GRAPHS[name], both_ways(GRAPHS[name]), "--dim", "n=1:9")


def test_an_artifact_holds_its_regions():
    model = GRAPHS["branch_on_the_turn"]
    report("compile", save_model(model), "--dim", "n=1:9", "-o", "model.dimguard")
    calls = both_ways(model)
    _, results = run_all("model.dimguard", calls)
    for got, wanted in zip(results, map(reference_for(model), calls), strict=True):
        assert_same_outputs(got, wanted)


def test_a_state_that_grows_evenly_has_a_known_size():
    model = graph_of(loop("y", "n, yes, x", "t = Concat<axis = 1>(s, x)"))
    assert report("check", save_model(model))["outputs"][0]["shape"] == ["n", "2 * n + 2"]


MERGED_DECODER = model_of("""
    (float[s,4] x, float[past,4] keys, float[total] mask, bool[1] use_cache_branch)
      => (float[] y, float[] present)
    <float[4,4] w = {1,2,0,1, 0,1,3,1, 2,0,1,1, 1,1,0,2}, int64[1] last = {1}> {
      bias = Unsqueeze(mask, last)
      y, present = If(use_cache_branch) <
        then_branch = cached () => (float[] a, float[] all) {
          k = MatMul(x, w) all = Concat<axis = 0>(keys, k) both = Concat<axis = 1>(all, bias)
          a = Softmax<axis = 0>(both) },
        else_branch = fresh () => (float[] b, float[] new) {
          new = MatMul(x, w) joined = Concat<axis = 1>(new, bias) b = Softmax<axis = 0>(joined) }> }
""")
DECODER_BOUNDS = ["--dim", "s=1:8", "--dim", "past=0:8", "--dim", "total=1:16"]
DECODER_BOUNDS += ["--assume", "total == s or total == s + past"]


def decoder_call(s, past, total, use_cache):
    inputs = random_inputs(MERGED_DECODER, {"s": s, "past": past, "total": total})
    return inputs | {"use_cache_branch": np.array([use_cache])}


def test_each_side_of_a_merged_decoder_requires_only_its_own_sizes():
    sizes = [(5, 1, 5, False), (1, 5, 6, True), (8, 8, 16, True), (1, 0, 1, False)]
    assert_compiles_once(MERGED_DECODER, [decoder_call(*row) for row in sizes], *DECODER_BOUNDS)


def test_a_requirement_inside_a_branch_is_an_assertion():
    path = save_model(MERGED_DECODER)
    [variant] = report("guards", path, *DECODER_BOUNDS)["variants"]
    assert variant["guards"] == []
    assert [check["where"] for check in variant["assertions"]] == ["Concat(both)", "Concat(joined)"]
    folder = save_inputs("call", **decoder_call(5, 1, 5, True))
    error = refusal("run", path, folder, "--out", "out", *DECODER_BOUNDS, status=1)
    assert (error["kind"], error["where"]) == ("assertion", "Concat(both)")


def test_a_side_that_always_fails_may_not_be_taken():
    model = graph_of(branch("is_high", "a$ = Add(x, table)", "b$ = Neg(x)"))
    low, high = both_ways(model)[:2]
    assert_same_outputs(run_all(save_model(model), [low])[1][0], [-low["x"]])
    error = refusal("run", "model.onnx", save_inputs("high", **high), "--out", "out", status=1)
    assert (error["kind"], error["where"]) == ("assertion", "Add(ay)")


def test_a_loop_that_sizes_count_is_proven_for_every_turn():
    path = save_model(graph_of(loop("y", "n, yes, top", "e = Gather(table, i) t = Add(s, e)")))
    error = refusal("check", path, "--dim", "n=0:9", status=1)
    assert (error["where"], error["counterexample"]) == ("Gather(e)", {"n": 7})
    assert error["fix"] == ["--dim", "n=0:6"]


def test_a_check_on_a_state_of_uneven_growth_is_proven_only_where_it_can_be_run():
    nodes = "t = Concat<axis = 0>(s, s) u = Gather(s, i)"
    path = save_model(graph_of(loop("y, z", "n, yes, x", nodes, ", float[] u"), TWO))
    assert report("check", path, "--dim", "n=1:9")["unproven"] == []
    assert refusal("check", path, "--dim", "n=1:30", status=1)["kind"] == "unproven"


def test_a_check_in_a_loop_that_uneven_sizes_end_fails_at_its_first_size():
    nodes = "t = Concat<axis = 0>(s, s) u = Gather(table, i) k = Size(t) more = Less(k, most)"
    graph = graph_of("most = Mul(n, n)" + loop("y, z", "endless, yes, x", nodes, ", float u"), TWO)
    error = refusal("check", save_model(graph), "--dim", "n=1:999", status=1)
    # The seventh turn is taken once 2 * n * 2**6 < n * n.
    assert (error["counterexample"], error["fix"]) == ({"n": 129}, ["--dim", "n=1:128"])


def test_a_state_that_doubles_until_it_overflows_is_not_proven():
    path = save_model(graph_of(loop("y", "n, yes, x", "t = Concat<axis = 0>(s, s)"), "float[] y"))
    assert refusal("check", path, "--dim", "n=70:80", status=1)["kind"] == "unproven"


def test_what_is_collected_must_keep_its_sizes():
    model = graph_of(loop("y, z", "n, , x", "t = Concat<axis = 0>(s, x) u = Neg(s)", ", float[] u"))
    folder = save_inputs("call", x=np.ones((2, 2), np.float32))
    error = refusal("run", save_model(model), folder, "--out", "out", status=1)
    assert "the same sizes in every iteration" in error["message"]


def test_a_branch_on_sizes_inside_a_region_is_still_a_guard():
    inner = branch("is_long", "a$ = Sin(x)", "b$ = Abs(x)", "ay")
    model = graph_of("is_long = Greater(n, three)" + branch("is_high", inner, "b$ = Neg(x)"))
    calls = both_ways(model)
    summary, results = run_all(save_model(model), calls, "--dim", "n=1:9", "--cover")
    assert summary["compiles"] == 2
    for got, wanted in zip(results, map(reference_for(model), calls), strict=True):
        assert_same_outputs(got, wanted)


TWO_RANKS = ("a$ = Sin(x)", "b$ = Identity(top)")


def test_results_of_two_ranks_take_a_variant_for_each_value_of_a_flag():
    model = graph_of(branch("flag", *TWO_RANKS), inputs=", bool flag")
    calls = [{"x": np.ones((n, 2), np.float32), "flag": np.array(n > 2)} for n in range(1, 5)]
    summary, results = run_all(save_model(model), calls)
    assert summary["compiles"] == 2
    assert [y.shape for [y] in results] == [(), (), (3, 2), (4, 2)]


def test_results_of_two_ranks_on_data_are_refused():
    error = refusal("check", save_model(graph_of(branch("is_high", *TWO_RANKS))), status=3)
    assert "differ in rank" in error["message"]


STEPS = "float[n,b,3] x, int32[b] m"
RECURRENCES = {
    "lstm": f"""({STEPS}, float[2,8,3] w, float[2,8,2] r, float[2,16] c, float[2,b,2] h,
        float[2,6] p) => (float[] y, float[] last, float[] cell) {{
        y, last, cell = LSTM<direction = "bidirectional", hidden_size = 2, clip = 1.5>
          (x, w, r, c, m, h, h, p) }}""",
    "gru": f"""({STEPS}, float[1,6,3] w, float[1,6,2] r, float[1,12] c) => (float[] last) {{
        "", last = GRU<direction = "reverse", hidden_size = 2, linear_before_reset = 1,
          activations = ["HardSigmoid", "ScaledTanh"], activation_alpha = [0.3, 0.9],
          activation_beta = [0.4, 0.6]>(x, w, r, c) }}""",
    "rnn": f"""({STEPS}, float[2,2,3] w, float[2,2,2] r) => (float[] y, float[] last) {{
        y, last = RNN<direction = "bidirectional", hidden_size = 2,
          activations = ["Softsign", "Tanh"]>(x, w, r) }}""",
}


@pytest.mark.parametrize("name", RECURRENCES)
def test_recurrent_layer(name):
    model = model_of(RECURRENCES[name], 14)
    calls = []
    for n, b in [(1, 1), (7, 3), (40, 2)]:
        calls.append(random_inputs(model, {"n": n, "b": b}))
        calls[-1]["m"] = np.array([n, n // 2, 0][:b], np.int32)
    assert_compiles_once(model, calls, "--dim", "n=1:40", "--dim", "b=1:3")


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    model = model_of(f"""(float[b,n,4] boxes, float[b,3,n] scores) => (int64[] y)
        <int64[1] most = {{12}}, float[1] overlap = {{0.2}}, float[1] least = {{0.3}}>
        {{ y = NonMaxSuppression<center_point_box = {centred}>
             (boxes, scores, most, overlap, least) }}""")
    calls = [random_inputs(model, {"b": b, "n": n}) for b, n in [(1, 1), (2, 9), (3, 200), (1, 0)]]
    for call in calls:
        call["boxes"] = np.abs(call["boxes"])
    assert_compiles_once(model, calls, "--dim", "b=1:3", "--dim", "n=0:200")


@pytest.mark.parametrize(
    ("opset", "attributes"),
    [(10, "sampling_ratio = 2"), (16, "spatial_scale = 0.8"), (16, 'mode = "max"')],
)
def test_roi_align(opset, attributes):
    model = model_of(
        f"""(float[2,3,h,7] x, float[n,4] boxes, int64[n] images) => (float[] y)
        {{ y = RoiAlign<output_height = 2, output_width = 3, {attributes}>(x, boxes, images) }}""",
        opset,
    )
    calls = [random_inputs(model, {"h": h, "n": n}) for h, n in [(1, 1), (9, 20), (5, 0)]]
    for call in calls:
        call["boxes"] = np.sort(call["boxes"] * 4 + 3)
    assert_compiles_once(model, calls, "--dim", "h=1:9", "--dim", "n=0:20")
