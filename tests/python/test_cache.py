"""The disk cache, through the command."""

import json
import os
import resource
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import DIMGUARD, dimguard, report, save_inputs, save_model, save_shapes

X = np.arange(6, dtype=np.float32).reshape(2, 3)
CACHE = Path("cache")


def scaled(by="2.0", op="Mul", path="model.onnx"):
    graph = f"g (float[n, 3] x) => (float[n, 3] y) <float k = {{{by}}}> {{ y = {op}(x, k) }}"
    return save_model(graph, path)


@pytest.fixture(autouse=True)
def _inputs(_in_a_folder_of_its_own):
    save_inputs("in", x=X)


def compiles(model, wanted, *options, cache=("--cache-dir", CACHE), **settings):
    words = ["run", model, "in", "--out", "out", "--json", *cache, *options]
    done = dimguard(*words, **settings)
    assert done.stderr == ""
    np.testing.assert_array_equal(np.load("out/0/output_0.npy"), wanted)
    found = json.loads(done.stdout)
    assert found["calls"][0]["compiled"] == bool(found["compiles"])
    return found["compiles"]


def entries():
    return sorted(CACHE.glob("*.code"))


def test_a_second_run_compiles_nothing_wherever_the_model_lies():
    assert compiles(scaled(), 2 * X) == 1
    assert compiles(scaled(path="moved.onnx"), 2 * X) == 0
    assert compiles("moved.onnx", 2 * X, "--no-cache") == 1


def test_the_default_folder_is_under_xdg_cache_home_and_private():
    folder = Path(os.environ["XDG_CACHE_HOME"], "dimguard")
    assert compiles(scaled(), 2 * X, cache=["--no-cache"]) == 1
    assert not folder.exists()
    assert [compiles("model.onnx", 2 * X, cache=[]) for _ in range(2)] == [1, 0]
    assert [stat.S_IMODE(x.stat().st_mode) for x in (folder, *folder.iterdir())] == [0o700, 0o600]


def test_whatever_changes_the_code_misses():
    assert compiles(scaled(), 2 * X) == 1
    assert compiles("model.onnx", 2 * X, "--dim", "n=1:8") == 1
    assert compiles("model.onnx", 2 * X, "--dim", "n=1:9") == 1
    assert compiles("model.onnx", 2 * X, "--policy", "static") == 1
    assert compiles(scaled("3.0"), 3 * X) == 1
    assert compiles(scaled(op="Add"), X + 2) == 1
    for target in ("x86-64", "x86-64-v2", "aarch64", "cuda:sm_80", "cuda:sm_90"):
        line = ["compile", "model.onnx", "-o", "a", "--target", target, "--cache-dir", CACHE]
        assert [report(*line)["compiles"] for _ in range(2)] == [1, 0]


def test_other_weights_share_the_code_and_give_their_own_answer():
    for count, weights in ((1, [1, 2, 3]), (0, [4, 5, 6])):
        graph = f"g (float[n, 3] x) => (y) <float[3] k = {set(weights)}> {{ y = Mul(x, k) }}"
        assert compiles(save_model(graph), X * weights) == count


def test_another_build_misses():
    """The copy of the library differs in its build ID alone."""
    assert compiles(scaled(), 2 * X) == 1
    library = DIMGUARD.parent / "libdimguard.so.1"
    notes = subprocess.check_output(["readelf", "--notes", library], text=True)
    build_id = bytes.fromhex(notes.split("Build ID: ")[1].split()[0])
    Path(library.name).write_bytes(library.read_bytes().replace(build_id, build_id[::-1]))
    assert compiles("model.onnx", 2 * X, env=os.environ | {"LD_LIBRARY_PATH": "."}) == 1


def flip(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


def replace_by_link(path):
    path.rename("elsewhere")
    path.symlink_to(Path("elsewhere").absolute())


def replace_by_pipe(path):
    path.unlink()
    os.mkfifo(path)


def replace_by_another(path):
    compiles(scaled("3.0", path="other.onnx"), 3 * X, cache=["--cache-dir", "other"])
    shutil.copy(next(Path("other").iterdir()), path)


SPOILERS = {
    "flipped": flip,
    "cut": lambda path: os.truncate(path, 100),
    "empty": lambda path: os.truncate(path, 0),
    "writable by others": lambda path: path.chmod(0o666),
    "a link": replace_by_link,
    "a pipe": replace_by_pipe,
    "another entry": replace_by_another,
}


@pytest.mark.parametrize("how", SPOILERS)
def test_a_spoilt_entry_is_rebuilt(how):
    assert compiles(scaled(), 2 * X) == 1
    [entry] = entries()
    SPOILERS[how](entry)
    assert [compiles("model.onnx", 2 * X) for _ in range(2)] == [1, 0]


def test_a_cache_that_cannot_be_written_only_costs_time():
    CACHE.write_text("a file")
    assert [compiles(scaled(), 2 * X) for _ in range(2)] == [1, 1]
    CACHE.unlink()

    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    assert compiles("model.onnx", 2 * X, preexec_fn=allow_only_small_files) == 1
    assert list(CACHE.iterdir()) == []


def test_the_cap_removes_what_was_used_longest_ago_and_nothing_else():
    assert compiles(scaled(), 2 * X) == 1
    [used] = entries()
    os.utime(used, (0, 0))
    old, older, foreign = (CACHE / name for name in (f"{1:032}.code", f"{2:032}.code", "notes"))
    for age, path in enumerate([foreign, older, old], start=1):
        path.write_bytes(bytes(600_000))
        os.utime(path, (age, age))
    assert compiles("model.onnx", 2 * X) == 0
    assert compiles(scaled("3.0"), 3 * X, "--cache-mib", 1) == 1
    assert [path.exists() for path in (used, old, older, foreign)] == [True, True, False, True]


def test_processes_share_a_cache():
    line = [DIMGUARD, "run", scaled(), "in", "--cache-dir", CACHE, "--out"]
    running = [subprocess.Popen([*line, f"out{k}"], stdout=subprocess.DEVNULL) for k in range(4)]
    assert [process.wait() for process in running] == [0] * 4
    for k in range(4):
        np.testing.assert_array_equal(np.load(f"out{k}/0/output_0.npy"), 2 * X)
    assert len(list(CACHE.iterdir())) == 1
    assert compiles("model.onnx", 2 * X) == 0


def test_bench_uses_a_cache_only_if_given_one_and_compares_cold():
    line = ["bench", scaled(), "--shapes", save_shapes("n", 2), "--compare"]
    cached = [*line, "--cache-dir", CACHE]
    counts = [[run["compiles"] for run in report(*each)["runs"]] for each in [line, cached] * 2]
    assert counts == [[1, 1, 1, 1]] * 3 + [[0, 1, 1, 1]]
