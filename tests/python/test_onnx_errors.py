"""Graphs that break the rules of their ops are refused with the cause, and the node is named."""

import pytest
from command import refusal, save_model
from onnx_models import model_of

INPUTS = "float[n] x, int64[n] k, float[1,1,n] line, bool flag"
LOOP = """Loop(n, flag, x) <body = turn (int64 i, bool c, float[] s) => (bool d, float[] t)
    { top = ReduceMax<keepdims = 0>(s) d = Greater(top, half) %s }>"""


@pytest.mark.parametrize(
    ("node", "kind", "said"),
    [
        ("Gemm(x, x)", "shape", "rank"),
        ("Add(x, k)", "dtype", "float32 and int64"),
        ("Gather(x, x)", "dtype", "must hold integers"),
        ("Reshape(x, x)", "dtype", "integers"),
        ("MaxPool<kernel_shape = [2], strides = [1, 1]>(line)", "shape", "strides must have 1"),
        ("SequenceLength(x)", "damaged", "takes a sequence"),
        ("Neg(items)", "damaged", "not a sequence"),
        (LOOP % "t = Unsqueeze(s, front)", "unsupported", "changes its rank"),
        (LOOP.replace("bool c, ", "").replace("int64 i, ", "") % "t = Neg(s)", "damaged", "inputs"),
    ],
    ids=lambda value: value[:12],
)
def test_a_node_that_breaks_its_rules(node, kind, said):
    model = model_of(f"""({INPUTS}) => (float[] y) <int64[1] front = {{0}}, float half = {{0.5}}> {{
        n = Size(x) items = SequenceConstruct(x) [culprit] y = {node} }}""")
    error = refusal("check", save_model(model), status=1 if kind in ("shape", "dtype") else 3)
    assert (error["kind"], error["where"]) == (kind, "culprit")
    assert said in error["message"]


def test_an_output_that_no_node_gives():
    model = model_of("(float[n] x) => (float[] y, float[] z) { y = Neg(x) }")
    assert "'z', which nothing defines" in refusal("check", save_model(model), status=3)["message"]
