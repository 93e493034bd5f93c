"""Custom ops in ONNX files, the command's --ops, and artifacts that need them."""

import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from command import DIMGUARD, ROOT, compile_c, dimguard, refusal, report, save_inputs, save_model

EXAMPLE = ROOT / "examples" / "custom_ops.c"
ABOVE = "example::above(Tensor x, float limit=0) -> Tensor"
X = np.array([3, -1, 0.25, 2], np.float32)

ATTRIBUTES = r"""
#include <string.h>
#include <dimguard/dimguard.h>

/* Adds 1 to its first input, and reports what else it was given. */
static dg_status kernel(dg_op_context *call, const dg_kernel_arg *a, int count, void *user)
{
    ((float *)a[0].data)[0] += 1;
    double seen[] = {a[1].real, a[2].kind, a[3].count, ((float *)a[4].data)[1], a[5].items[1].real,
                     a[6].items[0].real, strlen(a[7].string), a[8].integer, a[9].integer};
    memcpy(dg_op_result(call, DG_FLOAT64, 1, (int64_t[]){9}), seen, sizeof seen);
    return DG_OK;
}

static dg_status rule(dg_op_context *call, const dg_value *args, int count, void *user)
{
    return dg_op_return(call, dg_zeros(DG_SHAPE(9), DG_FLOAT64));
}

dg_status dg_register_ops(void)
{
    dg_op_options options = {sizeof options, kernel, .mutates_args = (const char *[]){"x"}, 1,
        .schema = "(Tensor(a!) x, int k, Tensor? bias, Tensor[] rest, Tensor table, int[] pads, "
                  "float[] scales, str mode, bool flag, ScalarType to) -> (Tensor(a!), Tensor)"};
    return dg_op_define("com.example::Report", &options, NULL) ?:
           dg_op_register_fake_by_name("com.example::Report", rule, NULL, false);
}
"""


def library(source, name="ops.so"):
    if isinstance(source, str):
        Path("ops.c").write_text(source)
        source = "ops.c"
    compile_c(source, "-shared", "-fPIC", "-o", name)
    return name


@pytest.fixture(scope="module")
def above(tmp_path_factory):
    return library(EXAMPLE, tmp_path_factory.mktemp("ops") / "above.so")


def save(graph):
    opsets = '["" : 19, "example" : 1, "com.example" : 1]'
    return save_model(onnx.parser.parse_model(f"<ir_version: 9, opset_import: {opsets}> g {graph}"))


def filtering(node="example.above <limit = 0.5> (x)"):
    return save(f"(float[n] x) => (float[m] y) {{ kept = {node} y = Neg(kept) }}")


def outputs(model, *options, count=1):
    dimguard("run", model, save_inputs("in", x=X), "--out", "out", *options)
    return [np.load(f"out/0/output_{j}.npy").tolist() for j in range(count)]


def test_the_example_prints_its_sums():
    printed = subprocess.check_output(DIMGUARD.parent / "custom_ops", text=True)
    assert printed == "1 numbers: 0\n3 numbers: 9\n5 numbers: 50\ncompiles: 1\n"


def test_a_node_in_a_custom_domain_calls_the_loaded_op(above):
    model = filtering()
    assert report("info", model)["unsupported"] == ["example::above"]
    assert report("info", model, "--ops", above)["unsupported"] == []
    assert report("check", model, "--ops", above, "--dim", "n=1:9")["variants"] == 1
    assert outputs(model, "--ops", above) == [[-3, -2]]


def test_an_attribute_that_is_left_out_takes_its_default(above):
    assert outputs(filtering("example.above(x)"), "--ops", above) == [[-3, -0.25, -2]]


def test_attributes_and_inputs_become_arguments(above):
    model = save("""(float[n] x) => (float[n] same, float[n] changed, double[9] seen) {
        changed, seen = com.example.Report <k = 7, table = float[2] {5, 6}, pads = [1, 8],
            scales = [0.5], mode = "edge", flag = 1, to = 7> (x, "", x, x)
        same = Identity(x)
    }""")
    same, changed, seen = outputs(model, "--ops", above, "--ops", library(ATTRIBUTES), count=3)
    assert same == X.tolist()
    assert changed == [4, -1, 0.25, 2]
    assert seen == [7, 0, 2, 6, 8, 0.5, 4, 1, 8]


@pytest.mark.parametrize(
    ("node", "status", "message"),
    [
        ("example.above <least = 0.5> (x)", 3, "example::above with the attribute least"),
        ('example.above <limit = "high"> (x)', 2, "`limit` is a float, and a string does not fit"),
        ("example.above(x, x)", 2, "the node has 2 inputs, and the op takes 1"),
        ("example.above()", 2, "`x` is a Tensor, and None does not fit"),
    ],
)
def test_a_node_must_match_the_schema(above, node, status, message):
    assert message in refusal("check", filtering(node), "--ops", above, status=status)["message"]


def test_an_artifact_does_not_load_without_its_ops(above):
    dimguard("compile", filtering(), "-o", "saved", "--ops", above)
    assert report("info", "saved", "--ops", above)["custom_ops"] == [ABOVE]
    assert outputs("saved", "--ops", above) == [[-3, -2]]

    error = refusal("info", "saved", status=3)
    assert error["kind"] == "unknown_op"
    assert ABOVE in error["message"]
    changed = library(EXAMPLE.read_text().replace("limit=0", "limit=1"))
    assert "compile it again" in refusal("info", "saved", "--ops", changed, status=3)["message"]


def test_an_op_inside_a_loop_on_data_runs_each_turn_and_is_listed(above):
    model = save("""(float[n] x) => (float[m] y) <float one = {1}, bool yes = {1}> {
        y = Loop("", yes, x) <body = b (int64 i, bool go, float[a] v) => (bool more, float[b] w) {
            lowered = Sub(v, one)
            w = example.above(lowered)
            top = ReduceMax<keepdims = 0>(w)
            more = Greater(top, one)
        }>
    }""")
    dimguard("compile", model, "-o", "saved", "--ops", above)
    assert report("info", "saved", "--ops", above)["custom_ops"] == [ABOVE]
    assert outputs("saved", "--ops", above) == [[1]]


SERVER = r"""
#include <stdio.h>
#include <dimguard/runtime.h>

static dg_status kernel(dg_op_context *call, const dg_kernel_arg *args, int count, void *user)
{
    *(float *)dg_op_result(call, DG_FLOAT32, 1, (int64_t[]){1}) = args[1].real;
    return DG_OK;
}

int main(void)
{
    dg_artifact *artifact;
    dg_op_options op = {sizeof op, kernel, .schema = "(Tensor x, float limit=0) -> Tensor"};
    dg_buffer x = {.data = (float[]){1, 2}, .dtype = DG_FLOAT32, .rank = 1, .sizes = {2}}, y = {0};
    puts(dg_status_name(dg_artifact_load("saved", NULL, &artifact)));
    if (dg_op_define("example::above", &op, NULL) || dg_artifact_load("saved", NULL, &artifact) ||
        dg_artifact_call(artifact, &x, &y))
        return 1;
    printf("%g\n", *(float *)y.data);
    dg_buffer_release(&y);
    dg_artifact_free(artifact);
}
"""


def test_the_runtime_library_alone_takes_kernels(above):
    dimguard("compile", filtering(), "-o", "saved", "--ops", above)
    Path("server.c").write_text(SERVER)
    compile_c("server.c", library="dimguard_rt")
    assert subprocess.check_output("./a.out", text=True) == "unknown_op\n-0.5\n"


def test_a_library_that_will_not_do_is_refused(above):
    def error(*libraries, status):
        words = [word for path in libraries for word in ("--ops", path)]
        return refusal("info", filtering(), *words, status=status)["message"]

    assert "cannot be loaded" in error("absent.so", status=3)
    assert "dg_register_ops(void)" in error(library("int nothing;"), status=3)
    assert "example::above is defined already" in error(above, above, status=2)


NAMESAKE = r"""
#include <dimguard/dimguard.h>

static dg_status kernel(dg_op_context *call, const dg_kernel_arg *a, int count, void *user)
{
    *(float *)dg_op_result(call, DG_FLOAT32, 1, (int64_t[]){1}) = a[1].rank;
    return DG_OK;
}

static dg_status rule(dg_op_context *call, const dg_value *args, int count, void *user)
{
    return dg_op_return(call, dg_zeros(DG_SHAPE(1), DG_FLOAT32));
}

dg_status dg_register_ops(void)
{
    dg_op_options options = {sizeof options, kernel,
        .schema = "(Tensor codes, Tensor scale, Tensor zero) -> Tensor"};
    return dg_op_define("example::DequantizeLinear", &options, NULL) ?:
           dg_op_register_fake_by_name("example::DequantizeLinear", rule, NULL, false);
}
"""


def test_row_scales_are_not_given_to_a_custom_op_with_a_standard_name():
    model = save("""(float[n] x) => (float[1] rank) <int64[2] square = {2, 2}> {
        rows = Reshape(x, square)
        codes, scale, zero = DynamicQuantizeLinear(rows)
        rank = example.DequantizeLinear(codes, scale, zero) }""")
    assert outputs(model, "--ops", library(NAMESAKE), "--row-scales") == [[0]]
