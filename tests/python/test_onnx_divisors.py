"""An integer divisor of 0 is an error, which is looked for at run time only if data decides it."""

from pathlib import Path

import numpy as np
import pytest
from command import dimguard, refusal, report, save_inputs, save_model
from onnx_models import model_of, run_all

NUMBERS = "<int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64[2] some = {-2,5}>"


def dividing_by(nodes):
    return save_model(
        model_of(f"""(int64[n,1] x, int64[m] z) => (int64[] y) {NUMBERS}
        {{ n = Size(x) {nodes} [divide] y = Div(x, d) }}""")
    )


@pytest.mark.parametrize("dtype", ["int64", "uint8", "int32", "uint64"])
@pytest.mark.parametrize("op", ["Div", "Mod", "Mod<fmod = 1>"])
def test_a_zero_in_the_data(op, dtype):
    model = model_of(f"({dtype}[n] x, {dtype}[n] d) => ({dtype}[] y) {{ [divide] y = {op}(x, d) }}")
    x = np.array([7, 9], dtype)
    _, [[y]] = run_all(save_model(model), [{"x": x, "d": np.array([2, 5], dtype)}])
    assert y.tolist() == ([3, 1] if op == "Div" else [1, 4])
    bad = save_inputs("bad", x=x, d=np.array([2, 0], dtype))
    error = refusal("run", "model.onnx", bad, "--out", "out", status=1)
    assert (error["kind"], error["where"]) == ("assertion", "divide")
    assert "divisor must not be 0" in error["message"]


@pytest.mark.parametrize("nodes", ["d = Identity(z)", "d = Mul(some, n)"])
def test_nothing_is_divided_if_the_dividend_is_empty(nodes):
    calls = [{"x": np.zeros((0, 1), np.int64), "z": [0, 1]}]
    assert run_all(dividing_by(nodes), calls)[1][0][0].shape == (0, 2)


@pytest.mark.parametrize(
    ("nodes", "is_checked"),
    [
        ("d = Identity(z)", True),
        ("d = Max(z, zero)", True),
        ("d = Max(z, one)", False),
        ("d = Identity(some)", False),
        ("d = Mul(some, n)", False),
        ("e = Add(n, three) d = Range(one, e, one)", False),
    ],
)
def test_only_a_divisor_that_may_be_zero_is_checked(nodes, is_checked):
    dimguard("guards", dividing_by(nodes), "--dim", "n=1:9", "--dump", "stages")
    [primitives] = Path("stages").rglob("*primitives*")
    assert ("bind" in primitives.read_text()) == is_checked


@pytest.mark.parametrize(
    ("nodes", "size"),
    [("d = Sub(n, some)", 5), ("e = Neg(n) r = Range(zero, e, back) d = Add(r, three)", 4)],
)
def test_a_divisor_that_sizes_decide_is_a_requirement(nodes, size):
    path = dividing_by(f"back = Neg(one) {nodes}")
    error = report("check", path, "--dim", "n=1:9", status=1)["error"]
    assert (error["where"], error["counterexample"]["n"]) == ("divide", size)


def test_a_constant_zero_is_found_without_running():
    error = report("check", dividing_by("d = Mul(some, zero)"), "--dim", "n=1:9", status=1)["error"]
    assert "divisor must not be 0" in error["message"]
