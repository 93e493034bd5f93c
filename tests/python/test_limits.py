"""Each limit is refused with exit status 4, and damage neither crashes nor hangs under a cap."""

import random
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import random_graphs
from command import DIMGUARD, refusal, save_inputs, save_model
from onnx import helper
from onnx_models import model_of

IS_SANITIZED = "SANITIZE:STRING=address" in (DIMGUARD.parent / "CMakeCache.txt").read_text()


def graph(nodes, constants=""):
    return model_of(f"(float[n] x) => (float[] y) {constants and f'<{constants}>'} {{ {nodes} }}")


def refused(model):
    save_inputs("in", x=np.ones(1, np.float32))
    error = refusal("run", save_model(model), "in", "--out", "out", status=4)
    assert error["kind"] == "limit"
    return error["message"]


def test_rank():
    axes = ", ".join(map(str, range(16)))
    assert "16" in refused(graph("y = Unsqueeze(x, axes)", f"int64[16] axes = {{{axes}}}"))


def test_nodes():
    model = graph("y = Neg(x)")
    model.graph.node.extend([helper.make_node("Neg", ["x"], [""])] * 250_000)
    assert "more than 250000 nodes" in refused(model)


def test_nesting():
    """Protobuf's own parser would refuse this depth, so the bytes are put together here."""

    def field(number, contents):
        length, size = b"", len(contents)
        while size >= 0x80:
            length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
        return bytes([number << 3 | 2]) + length + bytes([size]) + contents

    inner = b""
    for _ in range(66):
        inner = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, inner)))
    Path("model.onnx").write_bytes(
        onnx.ModelProto(ir_version=9).SerializeToString() + field(7, inner)
    )
    assert "nested more than 64 deep" in refusal("info", "model.onnx", status=4)["message"]


def test_expression_depth():
    step = "m{i} = Mul(s{i}, a) d{i} = Div(m{i}, b) c{i} = ConstantOfShape(d{i}) s{k} = Shape(c{i})"
    steps = " ".join(step.format(i=i, k=i + 1) for i in range(3000))
    model = graph(f"s0 = Shape(x) {steps} y = Neg(c2999)", "int64 a = {3}, int64 b = {2}")
    assert "nested more than 1000 deep" in refused(model)
    deep = "(" * 300 + "n" + ")" * 300
    error = refusal("check", save_model(graph("y = Neg(x)")), "--assume", f"{deep} > 0", status=4)
    assert "nested more than 200 deep" in error["message"]


HUGE = "int64[2] sizes = {1000000, 1000000}, int64[1] one = {1}"


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Expand(x, sizes)",
        "e = Expand(x, sizes) s = Sin(e) y = ReduceSum(s)",
        "e = Expand(one, sizes) m = ReduceMax(e) s = Reshape(m, one) y = Expand(x, s)",
    ],
    ids=["stored", "never stored", "folded"],
)
def test_tensor_bytes(nodes):
    assert "above the limit of 256 GiB" in refused(graph(nodes, HUGE))


def test_workspace():
    """Each sum is within the limit on tensors, and two are needed at once."""
    nodes = """e = Expand(x, sizes) a = CumSum(e, down) b = CumSum(a, across)
               c = CumSum(b, down) y = ReduceSum(c)"""
    constants = "int64[2] sizes = {200000, 200000}, int64 down = {0}, int64 across = {1}"
    assert "a workspace of" in refused(graph(nodes, constants))


def cap_the_address_space():
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer reserves terabytes")
@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_model_gives_an_answer_or_an_error_under_a_cap(seed):
    model = random_graphs.random_model(seed)
    save_inputs("in", **random_graphs.random_calls(model, seed)[1][0])
    draw, statuses = random.Random(seed), set()
    for _ in range(15):
        damaged = bytearray(model.SerializeToString())
        damaged[draw.randrange(len(damaged))] = draw.choice([0, 1, 0x7F, 0xFF])
        Path("model.onnx").write_bytes(damaged)
        line = [DIMGUARD, "run", "model.onnx", "in", "--out", "out", "--json"]
        done = subprocess.run(
            line, capture_output=True, preexec_fn=cap_the_address_space, check=False
        )
        assert done.returncode in (0, 1, 3, 4)
        assert b'"internal"' not in done.stdout
        statuses.add(done.returncode)
    assert statuses != {0}
