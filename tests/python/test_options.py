"""Which commands take each option, and that the option then takes effect."""

import itertools
import os
import platform
import shlex
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from command import compile_c, dimguard, refusal, report, save_inputs, save_model, save_shapes
from onnx_models import model_of, run_all

OPERANDS = {
    "info": "",
    "check": "",
    "run": "in4 --out out",
    "guards": "",
    "bench": "--shapes shapes.csv",
    "compile": "-o saved",
}
ALWAYS = "--no-cache --cache-dir kept"
TRACING = """--dim n=2:5 --assume 'n != 5' --cover --policy static --out-of-range recompile
    --no-recompile --max-variants 2 --device cpu --target host --threads 1 --dump stages"""


def rows(n):
    return save_inputs(f"in{n}", x=np.ones((n, 3), np.float32))


def stages(folder):
    return {path.name for path in Path(folder).iterdir() if path.stat().st_size}


@pytest.mark.parametrize("command", OPERANDS)
def test_a_command_takes_every_option_that_suits_it(branch, command):
    rows(4)
    save_shapes("n", 4)
    options = ALWAYS if command == "info" else f"{ALWAYS} {TRACING}"
    assert "error" not in report(command, branch, *shlex.split(f"{OPERANDS[command]} {options}"))
    assert not Path("kept").exists()
    if command != "info":
        assert {"variant0.graph.txt", "variant1.graph.txt"} <= stages("stages")


@pytest.mark.parametrize("command", ["run", "guards", "bench"])
def test_an_artifact_takes_the_options_of_running(branch, command):
    dimguard("compile", branch, "--dim", "n=4:9", "-o", "saved")
    rows(4)
    save_shapes("n", 4)
    options = f"{OPERANDS[command]} {ALWAYS} --no-recompile --device cpu --threads 1"
    assert "error" not in report(command, "saved", *shlex.split(options))


def test_each_stage_is_dumped_and_check_generates_no_code(branch):
    traced = {"variant0.graph.txt", "variant0.primitives.txt", "variant0.smt2"}
    lowered = traced | {"variant0.loops.txt", "variant0.ll", "guards.ll", "guards.s"}
    dimguard("check", branch, "--dump", "checked")
    assert stages("checked") == traced
    for folder in ("cold", "cached"):
        dimguard("guards", branch, "--dump", folder)
        assert stages(folder) == lowered | {"variant0.s"}
    dimguard("guards", branch, "--dump", "gpu", "--target", "cuda:sm_90")
    assert stages("gpu") == lowered | {"variant0.ptx"}
    assert ".target sm_90" in Path("gpu/variant0.ptx").read_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 assembly")
@pytest.mark.parametrize(("target", "has_avx"), [("x86-64", False), ("x86-64-v3", True)])
def test_the_target_sets_the_instructions(branch, target, has_avx):
    dimguard("compile", branch, "-o", "saved", "--target", target, "--dump", "stages")
    assert ("ymm" in Path("stages/variant0.s").read_text()) == has_avx


def test_a_device_that_is_not_there_is_an_error_and_no_run_on_the_cpu(branch):
    error = refusal("run", branch, rows(4), "--out", "out", "--device", "cuda:15", status=4)
    assert error["kind"] == "device"
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("declaration", "allowed"),
    [
        ("n=4:6", [4, 5, 6]),
        ("n=7:", [7, 8, 9]),
        ("n=:2", [0, 1, 2]),
        ("n=1:8:3", [1, 4, 7]),
        ("n=8,2,5", [2, 5, 8]),
        ("n=3", [3]),
    ],
)
def test_each_form_of_dim_allows_exactly_its_sizes(branch, declaration, allowed):
    questions = [f"--at=n={n}" for n in range(10)]
    answers = report("guards", branch, "--dim", declaration, *questions)["at"]
    assert [n for n in range(10) if answers[n]["variant"] is not None] == allowed


def test_a_dynamic_dim_may_be_guarded_but_not_become_a_constant(branch):
    line = ["run", branch, "--out", "out", "--dim", "n=dynamic", "--policy", "static"]
    assert report(*line, rows(4), rows(9))["compiles"] == 1
    assert refusal(*line, rows(3), status=1)["kind"] == "constraint_violation"


@pytest.mark.parametrize(
    "assumption",
    [
        "not batch + 1 > seq or seq == 5 and batch == 1",
        "-seq // 3 == -batch or seq // -2 < -batch * 2",
        "(batch - seq) % 3 == 1 or (batch - seq) % -4 == -1",
        "seq - batch - 1 > seq // 2 * 2 % 3",
        "batch < seq <= 4 != batch + 1",
        "min(batch, seq, 2) + max(batch, 1) * -seq > -2",
        "(batch or seq) == 2 or (batch and seq) == 5",
        "batch == 0 or seq % batch == 0",
    ],
)
def test_an_expression_means_what_it_does_in_python_as_typed_and_as_printed(lookup, assumption):
    points = [{"batch": b, "seq": s} for b, s in itertools.product(range(5), range(6))]
    questions = [f"--at=batch={point['batch']},seq={point['seq']}" for point in points]
    bounds = ["--dim", "batch=0:4", "--dim", "seq=0:5"]
    found = report("guards", lookup, *bounds, "--assume", assumption, *questions)
    wanted = [bool(eval(assumption, {}, point)) for point in points]
    assert [answer["variant"] is not None for answer in found["at"]] == wanted
    printed = [each["expr"] for each in found["variants"][0]["declarations"]]
    assert [all(eval(each, {}, point) for each in printed) for point in points] == wanted


def test_a_name_that_is_no_identifier_is_typed_in_backquotes():
    model = model_of("(float[n] x) => (float[] y) { y = Neg(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "past + 1"
    line = ["guards", save_model(model), "--dim", "`past + 1`=1:9", "--assume", "`past + 1` != 4"]
    found = report(*line, "--at", "past + 1=4", "--at", "past + 1=5")
    assert [answer["variant"] for answer in found["at"]] == [None, 0]
    assert found["variants"][0]["declarations"][0]["expr"] == "1 <= `past + 1` <= 9"


def test_the_default_limit_is_32_variants():
    model = model_of("(float[n] x) => (float[] y) { y = Identity(x) }")
    calls = [{"x": np.ones(n, np.float32)} for n in range(40)]
    summary, _ = run_all(save_model(model), calls, "--policy", "static", "--no-cache")
    assert [call["variant"] for call in summary["calls"]] == [*range(32), *[31] * 8]


PROBE = r"""
#include <dirent.h>
#include <stdio.h>
#include <dimguard/dimguard.h>

/* Prints the process's threads, and the mean and mean square of its argument. */
static dg_status kernel(dg_op_context *call, const dg_kernel_arg *args, int count, void *user)
{
    int threads = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));)
        threads += task->d_name[0] != '.';
    closedir(tasks);
    double sum = 0, squares = 0;
    for (const float *x = args[0].data, *end = x + args[0].count; x < end; x++)
        sum += *x, squares += *x * *x;
    fprintf(stderr, "%d %f %f\n", threads, sum / args[0].count, squares / args[0].count);
    *(float *)dg_op_result(call, DG_FLOAT32, 0, NULL) = 0;
    return DG_OK;
}

static dg_status rule(dg_op_context *call, const dg_value *args, int count, void *user)
{
    return dg_op_return(call, dg_zeros(DG_NO_SIZES, DG_FLOAT32));
}

dg_status dg_register_ops(void)
{
    dg_op *op;
    return dg_op_define("test::probe", &(dg_op_options){sizeof(dg_op_options), kernel}, &op) ?:
           dg_op_register_fake(op, rule, NULL, false);
}
"""


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    """Benches one long call on a dtype, and gives what a kernel saw of it after a parallel op."""
    folder = tmp_path_factory.mktemp("probe")
    (folder / "probe.c").write_text(PROBE)
    compile_c(folder / "probe.c", "-shared", "-fPIC", "-o", folder / "probe.so")

    def seen(dtype, *options, **settings):
        model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 19, "test" : 1]>
            g ({dtype}[n] x) => (y) {{ f = Cast<to = 1>(x) m = Neg(f) y = test.probe(m) }}""")
        line = ["bench", save_model(model), "--shapes", save_shapes("n", 1 << 21), *options]
        said = dimguard(*line, "--ops", folder / "probe.so", **settings).stderr
        threads, mean, mean_square = said.split()[:3]
        return int(threads), -float(mean), float(mean_square)

    return seen


def test_bench_makes_floats_normal_and_integers_1(probe):
    assert probe("float")[1:] == pytest.approx((0, 1), abs=0.01)
    assert probe("int64")[1:] == (1, 1)


def test_threads_are_as_asked_or_else_the_cores_that_the_process_may_use(probe):
    def on_one_core():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    alone = probe("float", "--threads", 1)[0]
    assert probe("float", "--threads", 3)[0] == alone + 2
    assert probe("float", preexec_fn=on_one_core)[0] == alone


@pytest.mark.parametrize("line", ["-h", "help", "help run", "run -h"])
def test_each_way_to_ask_for_help(line):
    command = ["run"] if "run" in line else []
    assert dimguard(*line.split()).stdout == dimguard(*command, "--help").stdout


def test_two_dashes_end_the_options(branch):
    Path(branch).rename("--json")
    assert "\nproven" in dimguard("check", "--", "--json").stdout


def test_check_takes_an_input_where_the_model_leaves_a_rank_open():
    model = save_model("g (float[] x) => (float[] y) { y = Transpose(x) }")
    [y] = report("check", model, rows(4), "--policy", "static")["outputs"]
    assert y["shape"] == [3, 4]


def test_a_fix_keeps_the_declarations_that_are_not_at_fault():
    model = save_model("""g (float[a,b,c] x) => (float[] y) <int64[1] k = {3}> {
        y, i = TopK(x, k) }""")
    kept = ["--dim", "a=dynamic", "--dim", "b=1:9", "--dim", "c=3:9", "--assume", "b != 5"]
    wrong = [word.replace("c=3:9", "c=1:9") for word in kept]
    assert refusal("check", model, *wrong, status=1)["fix"] == kept


def test_without_xdg_cache_home_the_cache_is_under_the_home_folder(branch, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert [report("guards", branch)["compiles"] for _ in range(2)] == [1, 0]
    assert Path(".cache/dimguard").is_dir()
