"""A loaded model does not depend on its files, and nothing that is written replaces them."""

import json
import os
import pickle
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import DIMGUARD, parse_model, refusal, report, save_inputs
from numpy.testing import assert_array_equal

import dimguard

WIDTH = 1024
FORMS = ["whole", "external", "artifact"]


def save_weighted(folder, form, value, rows=WIDTH):
    """Sums a row of a table by a matmul, which gives WIDTH * value². Gives the model's path."""
    model = parse_model("g (int64[n] i) => (float[] y) { r = Gather(t, i) y = MatMul(r, w) }")
    for name, shape in ("t", (rows, WIDTH)), ("w", (WIDTH, rows)):
        weight = onnx.numpy_helper.from_array(np.full(shape, value, np.float32), name)
        model.graph.initializer.append(weight)
    Path(folder).mkdir()
    path = Path(folder, "model")
    onnx.save(model, path, save_as_external_data=form == "external", location="w.bin")
    if form == "artifact":
        report("compile", path, "-o", "artifact")
        Path("artifact").replace(path)
    return path


def answer(model, count=1):
    [y] = model.run([np.full(count, -1)])
    return float(y[-1, -1])


def copy_over(source, target):
    for each in Path(source).iterdir():
        shutil.copyfile(each, Path(target, each.name))


def contents_of(folder):
    return {each.name: each.read_bytes() for each in Path(folder).iterdir()}


def mappings():
    """The resident bytes of each file that the process has mapped."""
    found, name = {}, ""
    for line in Path("/proc/self/smaps").read_text().splitlines():
        key, *rest = line.split(maxsplit=5)
        if key == "Rss:":
            found[name] = found.get(name, 0) + 1024 * int(rest[0])
        elif not key.endswith(":"):
            name = "".join(rest[4:])
    return found


@pytest.mark.parametrize("rows", [WIDTH, 2])
@pytest.mark.parametrize("form", FORMS)
def test_rewriting_the_files_changes_nothing(form, rows):
    path = save_weighted("live", form, 1)
    save_weighted("other", form, 2, rows)
    options = {} if form == "artifact" else {"policy": "static"}
    called, uncalled = dimguard.load(path, **options), dimguard.load(path, **options)
    assert answer(called) == WIDTH
    copy_over("other", "live")
    copy = pickle.loads(pickle.dumps(called))
    for model in called, uncalled, copy:
        assert [answer(model), answer(model, 3)] == [WIDTH, WIDTH]
    assert answer(dimguard.load(path)) == 4 * WIDTH


def test_it_needs_no_room_on_a_disk():
    path = save_weighted("live", "whole", 1)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        model = dimguard.load(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    path.write_bytes(b"")
    assert answer(model) == WIDTH


@pytest.mark.parametrize("form", FORMS)
def test_files_are_mapped_only_if_weights_are_to_be_shared(form):
    path = save_weighted("live", form, 1)
    files = {str(each.resolve()) for each in Path("live").iterdir()}
    model = dimguard.load(path)
    assert not files & mappings().keys()
    model = dimguard.load(path, share_weights=True)
    assert answer(model) == WIDTH
    assert files <= mappings().keys()
    inputs = save_inputs("in", i=np.array([0]))
    report("run", path, inputs, "--out", "out", "--share-weights")
    assert_array_equal(np.load("out/0/output_0.npy"), np.full((1, WIDTH), WIDTH))


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_weight_that_is_packed_leaves_the_copy(as_bytes):
    path = save_weighted("live", "whole", 1, rows=4 * WIDTH)
    before = mappings()
    model = dimguard.load(path.read_bytes() if as_bytes else path)
    assert answer(model) == WIDTH
    [resident] = [
        size for name, size in mappings().items() if name not in before and "(deleted)" in name
    ]
    assert resident < path.stat().st_size / 4


def test_small_files_that_are_large_together_leave_memory():
    count, width = 16, 256
    nodes = " ".join(f"x{k + 1} = MatMul(x{k}, w{k})" for k in range(count))
    graph = parse_model(f"g (float[n, {width}] x0) => (float[] x{count}) {{ {nodes} }}")
    weight = 2 * np.eye(width, dtype=np.float32)
    for k in range(count):
        graph.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{k}"))
    onnx.save(graph, "model", save_as_external_data=True, all_tensors_to_one_file=False)
    before = mappings()
    model = dimguard.load("model")
    assert_array_equal(model.run([weight])[0], weight * 2**count)
    resident = [
        size for name, size in mappings().items() if name not in before and "(deleted)" in name
    ]
    assert len(resident) == count - 3
    assert sum(resident) < count * weight.nbytes / 4


def names_of(target):
    """Several paths that lead to one file."""
    Path("soft").symlink_to(target)
    Path("hard").hardlink_to(target)
    Path("folder").symlink_to(target.parent)
    return [target, Path("soft"), Path("hard"), Path("folder", target.name)]


WRITTEN = [("whole", "model"), ("external", "model"), ("external", "w.bin"), ("artifact", "model")]


@pytest.mark.parametrize(("form", "name"), WRITTEN)
def test_python_writes_over_no_file_of_the_model(form, name, monkeypatch):
    path = save_weighted("live", form, 1, rows=2)
    before = contents_of("live")
    model = dimguard.load(path)
    names = names_of(Path("live", name))
    for each in names:
        with pytest.raises(dimguard.FileError, match="was read from it"):
            model.save(each)
        with monkeypatch.context() as patch:
            patch.setenv("DIMGUARD_RECORD", str(each))
            with pytest.raises(dimguard.FileError, match="was read from it"):
                dimguard.load(path)
    page = model.guards()
    del model
    for each in names:
        with pytest.raises(dimguard.FileError, match="was read from it"):
            page.save_html(each)
    assert contents_of("live") == before


@pytest.mark.parametrize(("form", "name"), WRITTEN)
def test_the_command_writes_over_no_file_of_the_model(form, name):
    path = save_weighted("live", form, 1, rows=2)
    before = contents_of("live")
    target = Path("live", name)
    Path("sizes.csv").write_text("n\n1\n")
    for each in names_of(target):
        for words in ["-o"], ["-o", "a", "--html"], ["-o", "a", "--save-shapes"]:
            error = refusal("compile", path, "--shapes", "sizes.csv", *words, each, status=2)
            assert "is the model" in error["message"]

    inputs = save_inputs("in", i=np.array([0]))
    places = ["out/0/output_0.npy", "out/0/output_0.npy.part"]
    for place in map(Path, places if form == "artifact" else [*places, "dump/variant0.ll"]):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(target.absolute())
        dump = ["--dump", "dump"] if place.parts[0] == "dump" else []
        error = refusal("run", path, inputs, "--out", "out", *dump, status=4)
        assert "was read from it" in error["message"]
        place.unlink()
    assert contents_of("live") == before


def test_the_command_writes_over_no_input_and_no_output_of_its_own(branch):
    np.save("x.npy", np.ones((3, 3), np.float32))
    assert "an input" in refusal("compile", branch, "x.npy", "-o", "x.npy", status=2)["message"]
    assert "two things" in refusal("compile", branch, "-o", "a", "--html", "a", status=2)["message"]


def test_a_new_artifact_may_replace_one_that_is_being_served():
    served = save_weighted("live", "artifact", 1, rows=2)
    model = dimguard.load(served, share_weights=True)
    dimguard.load(save_weighted("new", "whole", 2, rows=2)).save(served)
    assert [answer(model), answer(dimguard.load(served))] == [WIDTH, 4 * WIDTH]


def test_a_file_may_be_written_once_its_model_is_freed():
    path = save_weighted("old", "whole", 1, rows=2)
    old, new = dimguard.load(path), dimguard.load(save_weighted("new", "whole", 2, rows=2))
    with pytest.raises(dimguard.FileError, match="was read from it"):
        new.save(path)
    del old
    new.save(path)
    assert answer(dimguard.load(path)) == 4 * WIDTH


@pytest.mark.parametrize("rows", [WIDTH, 2])
def test_a_rewrite_under_a_command_that_maps_is_an_error(rows):
    """The command waits for its input, which comes through a pipe, with the model loaded."""
    path = save_weighted("live", "whole", 1)
    save_weighted("other", "whole", 2, rows)
    np.save("given.npy", np.array([-1]))
    os.mkfifo("i.npy")
    line = [DIMGUARD, "run", path, "i.npy", "--out", "out", "--share-weights", "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as child:
        with Path("i.npy").open("wb") as pipe:
            copy_over("other", "live")
            pipe.write(Path("given.npy").read_bytes())
        error = json.loads(child.communicate(timeout=300)[0])["error"]
    assert "was rewritten while" in error["message"]
    assert error.keys() == refusal("info", "missing.onnx", status=3).keys()
    assert child.returncode == 3
