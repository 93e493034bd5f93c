"""The fields of each command's JSON that outside programs read, and their meaning."""

import numpy as np
import pytest
from command import refusal, report, save_inputs, save_model, save_shapes


def assert_has(found, wanted, path="the report"):
    """`wanted` holds values, or types for any value. Objects may have further fields."""
    if isinstance(wanted, dict):
        for key, part in wanted.items():
            assert key in found, path
            assert_has(found[key], part, f"{path}.{key}")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), path
        for k, part in enumerate(wanted):
            assert_has(found[k], part, f"{path}[{k}]")
    elif isinstance(wanted, type):
        assert type(found) is wanted, path
    else:
        assert (type(found), found) == (type(wanted), wanted), path


def test_check(lookup):
    outputs = [
        {"name": "y", "dtype": "float32", "shape": [2, "seq"]},
        {"name": "sum", "dtype": "float32", "shape": [2]},
    ]
    assert_has(report("check", lookup, "--dim", "batch=2"), {"variants": 1, "outputs": outputs})


ADD = "g (float[a] x, float[b] z) => (float[] y) { [join] y = Add(x, z) }"


@pytest.mark.parametrize(("first", "second"), ["ab", "ba"])
def test_a_violation_lists_dims_as_they_were_declared(first, second):
    bounds = ["--dim", f"{first}=1:4", "--dim", f"{second}=1:4"]
    error = refusal("check", save_model(ADD), *bounds, status=1)
    assert_has(error, {"kind": "constraint_violation", "message": str, "where": "join"})
    assert list(error["counterexample"].items()) == [(first, 2), (second, 3)]
    assert error["fix"][:5] == [*bounds, "--assume"]


def test_what_the_solver_cannot_decide_is_no_pass():
    """The index is 0 unless a³ + b³ = c³, which has no solution."""
    model = save_model("""g (float[a,b,c] x) => (float[] y)
        <float[1] table = {7}, int64[3] signs = {1, 1, -1}, int64 zero = {0}> {
        s = Shape(x) squares = Mul(s, s) cubes = Mul(squares, s) terms = Mul(cubes, signs)
        gap = ReduceSum(terms) meets = Equal(gap, zero) i = Cast<to = 7>(meets)
        y = Gather(table, i) }""")
    bounds = [f"--dim={name}=1:" for name in "abc"]
    assert report("check", model, *bounds, status=1)["error"]["kind"] == "unproven"


def test_run(branch):
    calls = [save_inputs(f"in{n}", x=np.ones((n, 3), np.float32)) for n in (4, 3, 5)]
    found = report("run", branch, *calls, "--out", "out")
    wanted = [
        {"variant": 0, "compiled": True, "reason": None, "seconds": float},
        {"variant": 1, "compiled": True, "reason": "n != 3 is false at n=3", "seconds": float},
        {"variant": 0, "compiled": False, "reason": None, "seconds": float},
    ]
    assert_has(found, {"compiles": 2, "compile_seconds": float, "calls": wanted})
    stalls = [call["compile_seconds"] for call in found["calls"]]
    assert found["compile_seconds"] == pytest.approx(sum(stalls), rel=1e-3)


def test_guards(branch):
    inputs = [{"name": "x", "dtype": "float32", "shape": ["n", 3], "layout": "any"}]
    variants = [
        {"id": k, "inputs": inputs, "guards": [{"expr": expr, "where": "If(y)", "why": str}]}
        for k, expr in enumerate(["n != 3", "n == 3"])
    ]
    found = report("guards", branch, "--dim", "n=2:5", "--cover")
    assert_has(found, {"covered": True, "variants": variants})


def test_bench_leaves_compiling_out_of_medians_and_in_latencies(lookup):
    found = report("bench", lookup, "--shapes", save_shapes("batch,seq", (1, 16)))
    run = {
        "policy": "declared",
        "compiles": 1,
        "compile_seconds": float,
        "total_seconds": float,
        "dispatch_ns": float,
        "latency_ms": {"p50": float, "p99": float, "max": float},
        "shapes": [{"dims": {"batch": 1, "seq": 16}, "calls": 1, "median_ms": float}],
    }
    assert_has(found, {"runs": [run]})
    [run] = found["runs"]
    whole = run["shapes"][0]["median_ms"] + 1e3 * run["compile_seconds"]
    assert run["latency_ms"]["max"] == pytest.approx(whole, rel=1e-3)


def test_what_there_is_none_of_is_null(branch):
    assert report("guards", branch, "--dim", "n=4:9")["missed"] is None
    error = report("check", branch, "--dim", "n=9:4", status=2)["error"]
    assert_has(error, dict.fromkeys(["where", "counterexample", "fix", "input"]))
    report("compile", branch, "--dim", "n=4:9", "-o", "saved")
    found = report("bench", "saved", "--shapes", save_shapes("n", 4))
    assert_has(found, {"runs": [{"error": None}], "suggestion": None, "suggestion_variants": None})


def test_a_proof_lists_each_requirement_once_and_no_figures_of_code():
    model = save_model("""g (float[n] x, float[m] z) => (float[] y, float[] w)
        <int64[1] three = {3}> {
        w, places = TopK(z, three) s = Shape(x) few = Less(s, three)
        y = If(few) <then_branch = t () => (float[] a) { a = Sin(x) },
                     else_branch = e () => (float[] b) { b = Cos(x) }> }""")
    found = report("check", model, "--dim", "n=1:5", "--cover")
    assert_has(found, {"variants": 2, "requirements": [{"expr": "m >= 3"}]})
    [compiled, _] = report("guards", model, "--dim", "n=1:5", "--cover")["variants"]
    of_code = {"reason", "kernels", "launches", "compile_seconds", "stage_seconds"}
    assert set(found["details"][0]) == set(compiled) - of_code
