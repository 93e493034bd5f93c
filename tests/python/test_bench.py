"""`dimguard bench`: replays, comparisons, suggestions and reports."""

import os
import pty
from pathlib import Path

import pytest
from command import dimguard, refusal, report, save_case, save_model, save_shapes
from onnx_models import save_negation

BOUNDS = ["--dim", "batch=1:8", "--dim", "seq=1:64"]


@pytest.fixture
def shapes():
    return save_shapes("batch,seq", (2, 9), (2, 11), (3, 11), (2, 9))


def test_compare_counts_the_compiles_of_each_policy(lookup, shapes):
    found = report("bench", lookup, "--shapes", shapes, *BOUNDS, "--compare")
    compiles = [(run["policy"], run["compiles"]) for run in found["runs"]]
    assert compiles == [("declared", 1), ("static", 3), ("auto", 3), ("dynamic", 1)]
    assert found["suggestion"] == ["--dim", "batch=2:3", "--dim", "seq=9:11"]
    assert [stall["call"] for stall in found["runs"][1]["stalls"]] == [0, 1, 2]
    for run in found["runs"]:
        assert [shape["calls"] for shape in run["shapes"]] == [2, 1, 1]
        latency = run["latency_ms"]
        assert 0 < latency["p50"] <= latency["p99"] == latency["max"]
        assert (
            latency["max"]
            >= 1e3 * max(stall["compile_seconds"] for stall in run["stalls"]) * 0.9999
        )
        assert run["total_seconds"] >= run["compile_seconds"] > 0
        assert run["dispatch_ns"] > 0
        assert run["peak_memory_bytes"] > 1 << 20


def test_a_policy_that_hits_the_limit_does_not_end_the_comparison(branch):
    shapes = save_shapes("n", 4, 5, 6, 3)
    line = ["bench", branch, "--shapes", shapes, "--dim", "n=3:6", "--cover", "--max-variants", 2]
    runs = report(*line, "--compare")["runs"]
    assert [run["error"] and run["error"]["kind"] for run in runs] == [
        None,
        *2 * ["variant_limit"],
        None,
    ]
    assert runs[1]["calls"] == 3


def test_a_call_out_of_bounds_names_its_row_and_what_to_declare(lookup, shapes):
    error = refusal("bench", lookup, "--shapes", shapes, "--dim", "batch=1:2", status=1)
    assert error["message"].startswith("shapes.csv, row 4: ")
    assert error["fix"] == ["--dim", "batch=2:3", "--dim", "seq=9:11"]


def test_a_size_too_large_to_generate_is_an_error(lookup):
    shapes = save_shapes("batch,seq", (10**6, 10**6))
    assert refusal("bench", lookup, "--shapes", shapes, status=4)["kind"] == "memory"


@pytest.mark.parametrize(
    ("case", "header", "rows", "variants"),
    [
        ("branch_inside_range", "n", [2, 3, 5], 2),
        ("reshape_needs_multiple", "n", [8, 20, 64], 1),
        ("cache_past_table", "past,s", [(0, 16), (15, 1)], 1),
        ("broadcast_either_side", "a,b", [(4, 4), (1, 5), (5, 1)], 1),
    ],
)
def test_the_suggestion_serves_the_stream_without_a_recompile(case, header, rows, variants):
    line = ["bench", save_case(case), "--shapes", save_shapes(header, *rows)]
    found = report(*line)
    assert found["suggestion_variants"] == variants
    [run] = report(*line, *found["suggestion"], "--no-recompile")["runs"]
    assert (run["compiles"], [stall["call"] for stall in run["stalls"]]) == (variants, [0])


def test_profile_ties_kernels_to_nodes(lookup, shapes):
    [run] = report("bench", lookup, "--shapes", shapes, "--profile")["runs"]
    nodes = {node for launch in run["profile"] for node in launch["computes"]}
    assert {"embed", "weigh", "add_up"} <= nodes
    assert all(launch["calls"] == 4 and launch["seconds"] > 0 for launch in run["profile"])


def test_a_progress_bar_shows_on_a_terminal_and_not_in_a_pipe(lookup, shapes):
    line = ["bench", lookup, "--shapes", shapes]
    assert dimguard(*line).stderr == ""
    screen, terminal = pty.openpty()
    dimguard(*line, env=os.environ | {"TERM": "xterm"}, preexec_fn=lambda: os.dup2(terminal, 2))
    drawn = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "#] 4/4" in drawn
    assert drawn.endswith("\r\033[K")


def test_a_failed_proof_is_not_blamed_on_a_row(branch):
    error = refusal("bench", branch, "--shapes", save_shapes("n", 4), "--dim", "n=2:5", status=1)
    assert error["message"] == refusal("check", branch, "--dim", "n=2:5", status=1)["message"]


def test_an_axis_can_be_given_a_dim_of_its_own():
    model = save_model("g (float[n] a, float[n] b) => (float[] y) { y = Concat<axis = 0>(a, b) }")
    shapes = save_shapes("n,b[0]", (2, 5))
    [run] = report("bench", model, "--shapes", shapes, "--dim", "b[0]=4:8")["runs"]
    assert run["shapes"][0]["dims"] == {"n": 2, "b[0]": 5}


def test_a_suggestion_is_found_where_no_range_or_step_is_valid():
    model = save_model("""g (float[n] x, float[60] z) => (float[] y) <int64[1] rest = {-1}> {
        n = Shape(x) sizes = Concat<axis = 0>(n, rest) y = Reshape(z, sizes) }""")
    line = ["bench", model, "--shapes", save_shapes("n", 2, 15, 60)]
    suggestion = report(*line)["suggestion"]
    [run] = report(*line, *suggestion, "--no-recompile")["runs"]
    assert run["compiles"] == 1


def test_a_policy_that_stops_is_reported_as_text_and_in_the_page(branch):
    line = ["bench", branch, "--shapes", save_shapes("n", 4, 5, 6, 3), "--dim", "n=3:6", "--cover"]
    said = dimguard(*line, "--max-variants", 2, "--compare", "--html", "page.html").stdout
    assert "\nstatic stopped: " in said
    assert Path("page.html").read_text().count("Stopped: ") == said.count(" stopped: ") == 2


def test_a_long_table_is_shortened_unless_all_is_asked_for():
    line = ["bench", save_negation("n"), "--shapes", save_shapes("n", *range(1, 61))]
    short, whole = dimguard(*line).stdout, dimguard(*line, "--all").stdout
    shown = short.count("\nn=")
    assert f"and {60 - shown} more" in short
    assert whole.count("\nn=") == 60


def test_a_profile_counts_the_kernels_of_each_side_of_a_branch_on_data():
    model = save_model("""g (int64[n] ids, float[n] x) => (float[] y) <int64 three = {3}> {
        count = ReduceSum<keepdims = 0>(ids) is_long = Greater(count, three)
        y = If(is_long) <then_branch = t () => (float[] a) { [long] a = Sin(x) },
                         else_branch = e () => (float[] b) { [short] b = Cos(x) }> }""")
    [run] = report("bench", model, "--shapes", save_shapes("n", 2, 5, 6), "--profile")["runs"]
    calls = {node: launch["calls"] for launch in run["profile"] for node in launch["computes"]}
    assert (calls["long"], calls["short"]) == (2, 1)
