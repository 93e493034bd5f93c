"""What `check` says of undeclared dims, and of the sizes that a file promises."""

import numpy as np
import pytest
from command import dimguard, refusal, report, save_inputs, save_model
from onnx_models import model_of

CONSTANTS = f"""<float[8] table = {{0, 1, 2, 3, 4, 5, 6, 7}}, int64[1] front = {{0}},
    int64[2] fours = {{-1, 4}}, float[3] twice = {{1, 1, 2}}, int64[3] baked = {{2, -1, 16}},
    int64[1] second = {{1}}, int64 three = {{3}},
    float[1,1,7,7] wide = {{{", ".join(["1"] * 49)}}}>"""


def graph(inputs, nodes, output="float[] y"):
    return save_model(model_of(f"({inputs}) => ({output}) {CONSTANTS} {{ {nodes} }}"))


def halvings(count, options):
    return " ".join(f"h{k + 1} = MaxPool<{options}>(h{k})" for k in range(count))


POSITIONS = "n = Shape(x) rows = Slice(table, front, n) y = Add(x, rows)"
PYRAMID = (
    halvings(5, "kernel_shape = [3], strides = [2], pads = [1, 1]")
    + " u5 = Identity(h5) "
    + " ".join(
        f"r{k} = Resize(u{k + 1}, , twice) u{k} = Concat<axis = 1>(r{k}, h{k})" for k in (4, 3, 2)
    )
    + " y = Neg(u2)"
)
CASES = {
    "range": ("float[n] x", POSITIONS, "--dim n=0:8", True),
    "least_size": (
        "float[b,1,h,w] h0",
        halvings(5, "kernel_shape = [2, 2], strides = [2, 2]") + " y = Conv(h5, wide)",
        "--dim h=224: --dim w=224:",
        True,
    ),
    "step": ("float[n] x", "y = Reshape(x, fours)", "--dim n=4::4", True),
    "step_that_leaves_some_out": ("float[1,1,n] h0", PYRAMID, "--dim n=32::32", False),
    "constant": ("float[b,k] x", "y = MatMul(x, table)", "--dim k=8", True),
    "derived": (
        "float[1,a] p, float[1,b] q, float[1,c] r",
        "j = Concat<axis = 1>(p, q) y = Concat<axis = 0>(j, r)",
        "--dim a=0: --dim b=0: --dim c=a + b",
        True,
    ),
    "broadcast": ("float[a] p, float[b] q", "y = Add(p, q)", "--dim a=0: --dim b=a", False),
    "assumption": (
        "float[a] p, float[b] q",
        f"x = Concat<axis = 0>(p, q) {POSITIONS}",
        "--dim a=0:8 --dim b=0:8 --assume a + b <= 8",
        True,
    ),
    "branch": (
        "float[n] x",
        """n = Size(x) c = Equal(n, three) y = If(c) <then_branch = t () => (float[] p)
            { p = Sin(x) }, else_branch = e () => (float[] q) { q = Cos(x) }>""",
        "--cover",
        True,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_check_says_which_sizes_work(name):
    inputs, nodes, wanted, is_complete = CASES[name]
    path = graph(inputs, nodes)
    proof = report("check", path)
    assert (" ".join(proof["suggestion"]), proof["suggestion_is_complete"]) == (wanted, is_complete)
    lead, _, words = dimguard("check", path).stdout.splitlines()[0].partition(": ")
    assert lead == "sizes that work" + ("" if is_complete else ", with some others left out")
    assert words.replace("'", "") == wanted
    again = report("check", path, *proof["suggestion"])
    assert again["requirements"] == again["limits"] == []


def test_a_suggestion_keeps_what_was_declared():
    path = graph("float[b,n] z", "x = ReduceSum<keepdims = 0>(z, front) " + POSITIONS)
    assert report("check", path, "--dim", "b=1:4")["suggestion"][1::2] == ["b=1:4", "n=0:8"]
    assert report("check", path, "--dim", "b=1:4", "--dim", "n=1:8")["suggestion"] is None


def test_a_model_that_takes_any_size_needs_no_words():
    path = graph("float[n] x", "y = Neg(x)")
    assert report("check", path)["suggestion"] == []
    assert dimguard("check", path).stdout.startswith("proven: 1 variant serves every size\n")


BAKED = "[traced] r = Reshape(x, baked) s = ReduceSum<keepdims = 0>(r, second) y = Relu(s)"


@pytest.mark.parametrize("options", [[], ["--dim", "batch=1:8"]])
def test_a_baked_size_fails_check_but_not_run(options):
    path = graph("float[batch,8,16] x", BAKED, "float[batch,16] y")
    error = refusal("check", path, *options, status=1)
    assert (error["kind"], error["where"]) == ("constraint_violation", "traced")
    assert (error["counterexample"], error["fix"]) == ({"batch": 1}, ["--dim", "batch=2"])
    report("run", path, save_inputs("c", x=np.ones((4, 8, 16), "f")), "--out", "o", *options)
    assert np.load("o/0/output_0.npy").shape == (2, 16)


def test_a_dim_that_the_model_requires_to_be_one_size_is_not_baked():
    path = graph("float[k] x", "y = Concat<axis = 0>(table) z = MatMul(x, table)", "float[k] y")
    assert report("check", path)["suggestion"] == ["--dim", "k=8"]


def test_the_node_that_makes_a_dynamic_dim_constant_is_blamed():
    nodes = """b = Shape<end = 1>(x) s = Shape(x) seven = Constant<value = int64[1] {7}>()
        to = Concat<axis = 0>(seven, b) [fixing] t = Reshape<allowzero = 1>(x, to)
        [harmless] y = Reshape(t, s)"""
    dims = ["--dim", "batch=dynamic", "--dim", "seq=dynamic"]
    error = refusal("check", graph("float[batch,seq] x", nodes), *dims, status=1)
    assert error["where"] == "fixing"


def exported(ranges, inputs="float[batch,seq] z"):
    body = "x = ReduceSum<keepdims = 0>(z, front) " + POSITIONS
    model = model_of(f"({inputs}) => (float[] y) {CONSTANTS} {{ {body} }}")
    model.graph.metadata_props.add(
        key="pkg.torch.export.ExportedProgram.range_constraints", value=ranges
    )
    return save_model(model)


def test_check_holds_a_dynamo_export_to_its_own_ranges():
    path = exported("{s32: VR[0, 4], s27: VR[3, 512], u0: VR[0, 2]}")
    error = refusal("check", path, status=1)
    assert error["message"].endswith("the file was exported for batch=1:4, seq=3:512")
    assert error["counterexample"] == {"batch": 1, "seq": 9}
    assert error["fix"][1::2] == ["batch=1:4", "seq=3:8"]
    [variant] = report("check", path, "--dim", "seq=1:8")["details"]
    assert [each["expr"] for each in variant["declarations"]] == [
        "1 <= seq <= 8",
        "1 <= batch <= 4",
    ]
    report("run", path, save_inputs("call", z=np.ones((9, 2), "f")), "--out", "out")


@pytest.mark.parametrize(
    ("ranges", "inputs", "declared"),
    [
        ("{s1: VR[2, 8], s0: VR[2, int_oo]}", "float[s0,s1] z", ["2 <= s1 <= 8"]),
        ("{s0: VR[0, 4], s1: VR[0, 4], s2: VR[0, 99]}", "float[batch,seq] z", []),
        (
            "{2*s3 + 1: VR[1, 9], s3: VR[0, 4]}",
            'float["2*seq + 1",seq] z',
            ["`2*seq + 1` == 2 * seq + 1", "1 <= seq <= 4"],
        ),
        (
            "{2*s3: VR[4, 8], s3 + 1: VR[3, 5], s3: VR[2, 4]}",
            'float["2*n","n + 1"] z',
            ["4 <= `2*n` <= 8 and `2*n` % 2 == 0", "`n + 1` == `2*n` // 2 + 1"],
        ),
        # Two symbols were given one name.
        (
            "{s5: VR[0, int_oo], s9: VR[0, int_oo], s2: VR[2, 7]}",
            "float[n,n] z, float[m] w",
            ["2 <= m <= 7"],
        ),
        # The first range is that of a Python int, and not of `batch`.
        (
            "{s1: VR[0, 3], s5: VR[0, 4], s2: VR[2, 7]}",
            "int64 count, float[batch,seq] z, float[batch] w",
            ["1 <= batch <= 4", "2 <= seq <= 7"],
        ),
        # Either int may be the one with a symbol.
        ("{s1: VR[0, 3], s5: VR[0, 4]}", "int64 a, float[3,n] z, int64 b", []),
        ("{s0: VR[", "float[batch,seq] z", []),
    ],
)
def test_only_ranges_that_surely_belong_to_a_dim_are_used(ranges, inputs, declared):
    [variant] = report("check", exported(ranges, inputs))["details"]
    assert [each["expr"] for each in variant["declarations"]] == declared


def test_a_limit_that_no_plain_form_says_is_not_dropped_from_the_suggestion():
    window = "<kernel_shape = [2, 2], strides = [2, 2]>"
    nodes = f"p, i = MaxPool{window}(x) y = MaxUnpool{window}(p, i)"
    path = graph("float[b,3,h,w] x", nodes)
    assert report("check", path, *report("check", path)["suggestion"])["limits"] == []


def test_a_fix_can_be_pasted_whatever_a_dim_is_called():
    model = model_of(f"(float[n] x) => (float[] y) {CONSTANTS} {{ {POSITIONS} }}")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "--json"
    fix = refusal("check", save_model(model), "--dim=--json=1:9", status=1)["fix"]
    assert "1 <= `--json` <= 8" in dimguard("check", "model.onnx", *fix).stdout


def test_a_fix_derives_many_dims_that_must_be_equal():
    names = [f"x{k}" for k in range(8)]
    inputs = ", ".join(f"float[d{k},1] {name}" for k, name in enumerate(names))
    path = graph(inputs, f"y = Concat<axis = 1>({', '.join(names)})")
    bounds = [word for k in range(8) for word in ("--dim", f"d{k}=1:{20 - k}")]
    fix = refusal("check", path, *bounds, status=1)["fix"]
    assert fix[1::2] == ["d0=1:13", *(f"d{k}=d0" for k in range(1, 8))]


def test_sizes_are_suggested_for_a_hundred_dims_that_each_need_a_least_size():
    names = range(100)
    inputs = ", ".join(f"float[n{k}] x{k}" for k in names)
    nodes = " ".join(
        f"i{k} = Constant<value_int = {k + 2}>() y{k} = Gather(x{k}, i{k})" for k in names
    )
    path = graph(inputs, nodes, ", ".join(f"float y{k}" for k in names))
    assert report("check", path)["suggestion"][1::2] == [f"n{k}={k + 3}:" for k in names]
