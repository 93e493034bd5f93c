"""The command line, and what each kind of bad input gets."""

import resource
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import DIMGUARD, dimguard, refusal, report, save_case, save_inputs, save_model


def call(folder, batch=2, seq=3, **changes):
    ids = np.arange(batch * seq).reshape(batch, seq) % 8
    return save_inputs(folder, **{"ids": ids, "weight": np.ones(ids.shape, np.float32)} | changes)


def test_info_describes_the_model(lookup):
    info = report("info", lookup, "--no-cache")
    assert info["inputs"][0] == {"name": "ids", "dtype": "int64", "shape": ["batch", "seq"]}
    assert [output["name"] for output in info["outputs"]] == ["y", "sum"]
    assert (info["dim_names"], info["unsupported"]) == (["batch", "seq"], [])


def test_check_gives_symbolic_shapes_and_worst_case_memory(lookup):
    proof = report("check", lookup, "--dim", "batch=1:4", "--dim=seq=1:100")
    assert proof["variants"] == 1
    assert [output["shape"] for output in proof["outputs"]] == [["batch", "seq"], ["batch"]]
    assert proof["memory"]["output_bytes"] == 4 * (4 * 100 + 4)
    assert report("check", lookup)["memory"]["output_bytes"] is None


def test_check_lists_what_it_requires_of_undeclared_dims():
    [required] = report("check", save_case("reshape_needs_multiple"))["requirements"]
    assert [n for n in range(1, 10) if eval(required["expr"], {"n": n})] == [4, 8]


def test_check_leaves_open_a_shape_that_differs_between_variants():
    proof = report("check", save_case("rank_depends_on_size"), "--dim", "b=1:8", "--cover")
    assert proof["outputs"][0]["shape"] is None
    assert sorted(len(variant["outputs"][0]["shape"]) for variant in proof["details"]) == [1, 2]


def test_a_printed_fix_can_be_pasted_into_a_shell():
    model = save_case("cache_past_table")
    said = dimguard("check", model, "--dim", "past=0:15", "--dim", "s=1:16", status=1).stderr
    [fix] = [line.split(maxsplit=1)[1] for line in said.splitlines() if line.startswith("  fix ")]
    assert "--assume '" in fix
    subprocess.run(["sh", "-c", f"{shlex.quote(str(DIMGUARD))} check {model} {fix}"], check=True)


def test_run_writes_each_call_and_reports_recompiles(lookup):
    calls = [call("a"), call("b", seq=5), call("c")]
    done = report("run", lookup, *calls, "--out", "deep/out", "--policy", "static")
    assert done["compiles"] == 2
    assert [(c["variant"], c["compiled"]) for c in done["calls"]] == [(0, 1), (1, 1), (0, 0)]
    assert [c["reason"] is None for c in done["calls"]] == [True, False, True]
    assert "seq == 3" in done["calls"][1]["reason"]
    assert np.load("deep/out/1/output_0.npy").tolist() == [[0, 1, 4, 9, 16], [25, 36, 49, 0, 1]]
    assert np.load("deep/out/2/output_1.npy").tolist() == [5, 50]
    assert sorted(path.name for path in Path("deep/out/0").iterdir()) == [
        "output_0.npy",
        "output_1.npy",
    ]


def test_out_of_range_may_recompile_and_recompiling_may_be_refused(lookup):
    line = ["run", lookup, call("a"), call("b", batch=9), "--out", "out"]
    assert report(*line, "--dim", "batch=1:4", "--out-of-range", "recompile")["compiles"] == 2
    error = refusal(*line, "--policy", "static", "--no-recompile", status=1)
    assert error["kind"] == "recompile"
    assert "batch == 2" in error["message"]


def test_dump_writes_every_stage(lookup):
    dimguard("run", lookup, call("a"), "--out", "out", "--dump", "stages", "--validate")
    assert {".ll", ".s", ".smt2"} <= {path.suffix for path in Path("stages").rglob("*")}


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"weight": np.ones((2, 3), np.int64)}, "dtype", ["weight", "float32", "int64"]),
        ({"ids": np.ones(6, np.int64)}, "shape", ["ids"]),
        ({"weight": np.ones((2, 4), np.float32)}, "shape", ["seq"]),
        ({"ids": np.full((2, 3), 8)}, "index", ["8"]),
        ({"batch": 5}, "constraint_violation", ["batch", "5"]),
    ],
)
def test_a_refused_call_keeps_earlier_outputs_and_writes_none(lookup, changes, kind, words):
    calls = [call("good"), call("bad", **changes)]
    error = refusal("run", lookup, *calls, "--out", "out", "--dim", "batch=1:4", status=1)
    assert (error["kind"], error["input"]) == (kind, "bad")
    assert all(word in error["message"] for word in words), error
    assert [path.name for path in Path("out").iterdir()] == ["0"]


@pytest.mark.parametrize("damage", ["missing", "cut", "empty", "text", "folder"])
def test_a_bad_model_file_is_named(lookup, damage):
    whole = Path(lookup).read_bytes()
    contents = {"cut": whole[: len(whole) // 2], "empty": b"", "text": b"version https://git-lfs\n"}
    if damage in contents:
        Path("bad.onnx").write_bytes(contents[damage])
    if damage == "folder":
        Path("bad.onnx").mkdir()
    assert "bad.onnx" in refusal("check", "bad.onnx", status=3)["message"]


def test_unsupported_ops_are_listed_at_once():
    model = save_model("g (float[n] x) => (float[n] y) { a = Frob(x) b = Nicate(a) y = Frob(b) }")
    assert sorted(report("info", model)["unsupported"]) == ["Frob", "Nicate"]
    message = refusal("check", model, status=3)["message"]
    assert (message.count("Frob"), message.count("Nicate")) == (1, 1)


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("", 2, "give a command"),
        ("frob M", 2, "no command 'frob'"),
        ("check", 2, "MODEL is missing"),
        ("run M in", 2, "--out is missing"),
        ("run M --out o", 2, "INPUT is missing"),
        ("compile M", 2, "-o is missing"),
        ("info M extra", 2, "'extra' is one word too many"),
        ("check M --dims n=1", 2, "no option --dims"),
        ("check M --compare", 2, "check does not take --compare"),
        ("check M --dim", 2, "--dim needs a value"),
        ("check M --cover=no", 2, "takes no value"),
        ("check M --cov", 2, "there is no option --cov;"),
        ("check M --no", 2, "there is no option --no;"),
        ("check M -hx", 2, "there is no option -hx;"),
        ("compile M -out file", 2, "there is no option -out;"),
        ("compile M -o", 2, "--out needs a value"),
        ("compile M --out --cover", 2, "--out needs a value"),
        ("check M --threads 0", 2, "not '0'"),
        ("check M --max-variants 99999999999", 2, "whole number"),
        ("check M --policy fast", 2, "static|auto|dynamic"),
        ("check M --device tpu", 2, '"tpu" is not cpu'),
        ("check M --device cpu --target cuda:sm_90", 2, "cannot run on the device cpu"),
        ("check M --dim length=1:4", 2, "batch, seq"),
        ("check M --dim seq=9:4", 2, "seq"),
        ("check M --dim seq=1:4 --assume 'seq > 4'", 2, "seq"),
        ("check M --assume 'seq <= * 4'", 2, "column 8"),
        ("check M --dim seq=1:4000000000000 --dim batch=1:4000000000000", 4, "64"),
        ("guards M --at seq", 2, "--at takes sizes"),
        ("guards M --at seq=1", 2, "lack batch"),
        ("guards M --at seq=1,batch=1,n=1", 2, "no dim n; there are batch, seq"),
        ("bench M", 2, "--shapes FILE"),
        ("bench M --shapes s.csv --calls 5", 2, "go with --stream"),
        ("bench M --shapes s.csv", 3, "cannot read s.csv"),
        ("bench M --stream uniform --dim seq=1:4", 2, "upper bound for batch"),
    ],
)
def test_a_wrong_command_line_gets_one_message(lookup, line, status, said):
    words = [lookup if word == "M" else word for word in shlex.split(line)]
    assert said in refusal(*words, status=status)["message"]


def test_help_lists_only_the_options_of_its_command():
    assert all(word in dimguard("--help").stdout for word in ["guards", "--compare", "--out"])
    assert "--compare" not in dimguard("run", "--help").stdout
    assert report("run", "--help") == {"help": dimguard("run", "--help").stdout}
    assert report("--help") == {"help": dimguard("--help").stdout}
    assert dimguard("--version").stdout.startswith("dimguard 1.")


def test_a_full_disk_leaves_no_output():
    model = save_model("g (float[n] x) => (float[] a, float[] b) { a = ReduceSum(x) b = Neg(x) }")
    inputs = save_inputs("in", x=np.ones(10_000, np.float32))

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    done = dimguard("run", model, inputs, "--out", "out", status=4, preexec_fn=limit_files)
    assert "cannot write" in done.stderr
    assert list(Path("out").iterdir()) == []


def test_an_output_folder_that_is_a_file_is_left_alone(lookup):
    Path("out").write_text("mine")
    assert refusal("run", lookup, call("a"), "--out", "out", status=4)["kind"] == "unwritable"
    assert Path("out").read_text() == "mine"


def test_a_failed_write_to_standard_output_is_an_error(lookup):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([DIMGUARD, "info", lookup], stdout=full, check=False)
    assert done.returncode == 4
