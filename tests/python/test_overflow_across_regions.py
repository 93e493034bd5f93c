"""Verdicts on sizes that pass through a branch or a loop, and may overflow."""

import pytest
from command import report, save_model
from onnx_models import model_of

FILLED = "y = ConstantOfShape(k)"
# No pattern of data that a trial tries gives this sum.
RARE = "rare = Equal(total, odd)"


def graph(nodes):
    text = f"""(float[n] x, int64[1] given) => (float[] y)
        <float odd = {{12345.678}}, int64[1] one = {{1}},
         bool yes = {{1}}, int64 endless = {{9223372036854775807}}>
        {{ s = Shape(x) f = Cast<to = 1>(s) length = Size(x) total = ReduceSum<keepdims = 0>(x)
           set = NonZero(x) count = Shape<start = 1>(set) usual = Less(total, odd) {RARE}
           e = Exp(f) huge = Cast<to = 7>(e) {nodes} }}"""
    return save_model(model_of(text))


def branch(condition, first, second):
    return f"""k = If({condition}) <then_branch = a () => (int64[1] p) {{ p = Identity({first}) }},
        else_branch = b () => (int64[1] q) {{ q = Identity({second}) }}> {FILLED}"""


def loop(trips, first, step, go_on="yes"):
    return f"""k = Loop({trips}, yes, {first}) <body = b (int64 t, bool c, int64[1] v)
        => (bool d, int64[1] w) {{ d = Identity({go_on}) {step} }}> {FILLED}"""


def growing(trips, step, go_on="usual"):
    return f"""y = Loop({trips}, yes, x) <body = b (int64 t, bool c, float[] v)
        => (bool d, float[] w) {{ sum = ReduceSum<keepdims = 0>(v) d = Identity({go_on})
        on = Greater(v, sum) some = Compress<axis = 0>(v, on)
        lit = Greater(x, sum) new = Compress<axis = 0>(x, lit) {step} }}>"""


@pytest.mark.parametrize(
    "nodes",
    [
        branch("rare", "huge", "count"),
        branch("rare", "huge", "given"),
        loop("length", "count", "w = Add(v, v)", "rare"),
        growing("length", "w = Concat<axis = 0>(v, some)", "rare"),
    ],
    ids=["beside a count", "beside data", "doubled value", "doubled size"],
)
def test_an_overflow_that_no_trial_reaches_is_unproven(nodes):
    assert (
        report("check", graph(nodes), "--dim", "n=1:100", status=1)["error"]["kind"] == "unproven"
    )


def test_an_overflow_at_every_declared_size_is_not_blamed_on_the_data():
    path = graph(branch("usual", "huge", "count"))
    error = report("check", path, "--dim", "n=50:100", status=1)["error"]
    assert error["counterexample"] == {"n": 50}


def test_data_on_one_side_does_not_hide_the_first_size_that_overflows_on_the_other():
    path = graph(branch("usual", "huge", "given"))
    error = report("check", path, "--dim", "n=1:100", status=1)["error"]
    assert (error["counterexample"], error["fix"]) == ({"n": 43}, ["--dim", "n=1:42"])


@pytest.mark.parametrize(
    ("nodes", "bounds"),
    [
        (
            "h = Cast<to = 1>(given) g = Exp(h) w = Cast<to = 7>(g) " + branch("rare", "w", "s"),
            "1:100",
        ),
        (loop("endless", "count", "w = Add(v, one)", "usual"), "1:100"),
        (loop("length", "count", "w = Max(v, s)", "usual"), "1:"),
        (growing("length", "w = Concat<axis = 0>(v, new)"), "1:100"),
        (growing("length", "w = Concat<axis = 0>(some, x)"), "1:"),
        (growing("endless", "w = Concat<axis = 0>(v, x)"), "1:"),
    ],
    ids=["data", "endless count", "maximum", "appended", "filtered", "endless size"],
)
def test_a_size_that_grows_by_steps_or_that_data_sets_is_proven(nodes, bounds):
    found = report("check", graph(nodes), "--dim", f"n={bounds}")
    assert (found["limits"], found["unproven"]) == ([], [])
