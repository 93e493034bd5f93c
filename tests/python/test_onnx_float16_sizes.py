"""Verdicts on sizes that pass through float16 over more points than a table can hold."""

import numpy as np
import pytest
from command import refusal, report, save_model
from onnx_models import model_of, run_all

SCALED = "m = Mul(h, factor) i = Cast<to = 7>(m)"


def graph(nodes):
    text = f"""(float[n] x, float[k] z) => (float[] y) <int64[1] front = {{0}}, float f = {{0.3}}>
        {{ s = Shape(x) h = Cast<to = 10>(s) factor = Cast<to = 10>(f) {nodes} }}"""
    return save_model(model_of(text))


@pytest.mark.parametrize(
    ("nodes", "bounds", "first"),
    [
        ("i = Cast<to = 7>(h)", ["n=1:66000"], {"n": 65520}),
        ("i = Cast<to = 7>(h)", ["n=1:"], {"n": 65520}),
        ("m = Add(h, h) i = Cast<to = 7>(m)", ["n=1:40000"], {"n": 32760}),
        (
            "t = Shape(z) g = Cast<to = 10>(t) m = Mul(h, g) i = Cast<to = 7>(m)",
            ["n=255:257", "k=255:257"],
            {"n": 255, "k": 257},
        ),
    ],
)
def test_an_infinite_size_is_a_violation(nodes, bounds, first):
    words = [word for each in bounds for word in ("--dim", each)]
    error = report("check", graph(f"{nodes} y = ConstantOfShape(i)"), *words, status=1)["error"]
    assert (error["kind"], error["counterexample"]) == ("constraint_violation", first)


@pytest.mark.parametrize(
    "nodes",
    [
        "c = Mul(h, factor) d = Min(c, factor) e = Ceil(d) i = Cast<to = 7>(e)",
        "c = Cast<to = 7>(h) one = Constant<value_ints = [1]>() i = Min(c, one)",
    ],
)
def test_an_infinity_that_is_clamped_is_harmless(nodes):
    path = graph(f"{nodes} y = ConstantOfShape(i)")
    report("check", path, "--dim", "n=1:100000")
    [[y]] = run_all(path, [{"x": np.zeros(70000, np.float32), "z": np.zeros(1, np.float32)}])[1]
    assert y.shape == (1,)


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Slice(x, front, i) b = ConstantOfShape(i) y = Add(a, b)",
        "rest = Sub(s, i) both = Concat<axis = 0>(i, rest) y, others = Split(x, both)",
    ],
)
def test_two_uses_of_a_rounded_size_are_known_to_agree(nodes):
    path = graph(f"{SCALED} {nodes}")
    report("check", path, "--dim", "n=4:60000")
    x = np.arange(59999, dtype=np.float32)
    [[y]] = run_all(path, [{"x": x, "z": x[:1]}], "--dim", "n=4:60000")[1]
    assert y.tolist() == x[: int(np.float16(len(x)) * np.float16(0.3))].tolist()


def test_an_unproven_limit_leaves_out_what_always_holds():
    nodes = "s = Shape(x) h = Cast<to = 16>(s) i = Cast<to = 7>(h) y = ConstantOfShape(i)"
    path = save_model(model_of(f"(float[n] x) => (float[] y) {{ {nodes} }}"))
    error = refusal("check", path, "--dim", "n=1:", status=1)
    assert f"proven only where n <= {2**61}, though" in error["message"]
