"""Text reports name the parts of long expressions, and JSON keeps them whole."""

import re

import numpy as np
import pytest
from command import dimguard, refusal, report, save_model
from judge import declared_points, evaluate
from onnx_models import model_of

HALVED = "s = Shape(x) h = Cast<to = 10>(s) i = Cast<to = 7>(h) t = ConstantOfShape(i)"


def graph(nodes, inputs="float[n] x"):
    return save_model(model_of(f"({inputs}) => (float[] y) {{ {nodes} }}"))


def test_named_parts_say_what_the_json_does():
    inputs = "float[n] x, int64[1] a, int64[1] b"
    path = graph("t = Slice(x, a, b) y = Slice(t, b, a)", inputs)
    text = dimguard("check", path).stdout
    assert max(map(len, text.splitlines())) <= 100
    [shown] = re.findall(r"float32\[(.*)\]$", text, re.MULTILINE)
    parts = dict(re.findall(r"(\$\d+) = (.*)", text))
    assert parts
    while "$" in shown:
        shown = re.sub(r"\$\d+", lambda name: f"({parts[name[0]]})", shown)
    [exact] = report("check", path)["outputs"][0]["shape"]
    for each in (shown, exact):
        assert not re.search(r"\d{10}", each)
        for a, b in [(-5, 2**63 - 1), (1, -1), (-9, -1), (-1, 9), (-(2**63), 3), (4, -6)]:
            size = evaluate(re.sub(r"`(.)\.value\[0\]`", r"\1", each), {"n": 7, "a": a, "b": b})
            assert size == len(range(7)[a:b][b:a])


def test_a_table_is_abridged_in_text_and_exact_in_json():
    line = ["check", graph(f"{HALVED} y = Neg(t)"), "--dim", "n=1:60000"]
    assert "+ ... (12 terms in n)\n" in dimguard(*line).stdout
    [size] = report(*line)["outputs"][0]["shape"]
    for n in (1, 2049, 2051, 33333, 60000):
        assert evaluate(size, {"n": n}) == int(np.float16(n))


@pytest.mark.parametrize(
    ("nodes", "fix"),
    [
        (f"{HALVED} y = Add(t, x)", "n=1:2048"),
        (
            """s = Shape(x) f = Cast<to = 1>(s) r = Sqrt(f) i = Cast<to = 7>(r)
            both = Concat<axis = 0>(i, i) y = Reshape(x, both)""",
            "n=" + ",".join(str(side * side) for side in range(1, 25)),
        ),
    ],
)
def test_an_error_on_a_table_is_short_and_so_is_its_fix(nodes, fix):
    line = ["check", graph(nodes), "--dim", "n=1:9000"]
    error = refusal(*line, status=1)
    assert (error["fix"], error["fix_leaves_out"]) == (["--dim", fix], True)
    assert max(map(len, dimguard(*line, status=1).stderr.splitlines())) < 160


def test_the_size_after_slices_at_computed_bounds_grows_linearly():
    def size_after(count):
        inputs = "float[n] v0, " + ", ".join(f"int64[1] a{k}" for k in range(count))
        nodes = " ".join(f"v{k + 1} = Slice(v{k}, a{k}, end)" for k in range(count))
        end = f"end = Constant<value_ints = [{2**63 - 1}]>()"
        path = graph(f"{end} {nodes} y = Neg(v{count})", inputs)
        return report("check", path, "--dim", "n=1:99")["outputs"][0]["shape"][0]

    short, long = size_after(6), size_after(60)
    assert len(long) < 15 * len(short)
    starts = {f"a{k}": [1, -80, 0, -(2**63), 2][k % 5] for k in range(60)}
    left = range(99)
    for start in starts.values():
        left = left[start:]
    assert evaluate(re.sub(r"`(\w+)\.value\[0\]`", r"\1", long), {"n": 99, **starts}) == len(left)


def test_the_fix_for_a_chain_of_broadcasts_asks_for_equal_sizes():
    names = "abcdef"
    path = graph("y = Sum(xa, xb, xc, xd, xe, xf)", ", ".join(f"float[{n}] x{n}" for n in names))
    words = [word for n in names for word in ("--dim", f"{n}=0:9")]
    fix = report("check", path, *words, status=1)["error"]["fix"]
    assert fix[1::2] == ["a=0:9", "b=a", "c=a", "d=a", "e=a", "f=a"]


def test_a_plain_fix_says_that_it_leaves_sizes_out_and_the_exact_one_is_kept():
    inputs = "float[a, 2] x, float[b, 2] z, float[c, k] w"
    path = graph("t = Concat<axis = 0>(x, z, w) y = Add(t, x)", inputs)
    words = [word for each in ("a=0:2", "b=0:2", "c=0:2", "k=2:3") for word in ("--dim", each)]
    error = report("check", path, *words, "--cover", status=1)["error"]
    assert (error["fix"][1::2], error["fix_leaves_out"]) == (
        ["a=1:1", "b=0:2", "c=0:2", "k=2:2"],
        True,
    )
    text = dimguard("check", path, *words, "--cover", status=1).stderr
    assert "leaves out some sizes that work; --json has an exact_fix" in text
    for fix in (error["fix"], error["exact_fix"]):
        report("check", path, *fix)

    def works(a, b, c, k):
        return (k == 2 or c == 0) and (a == 1 or a + b + c in (a, 1))

    assert declared_points(error["exact_fix"][:-1]) == [
        point for point in declared_points(words) if works(**point)
    ]
