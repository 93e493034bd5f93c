"""Programs of torch.export, through `dimguard.load` and the package's command."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers as hf
from compare import assert_same
from conftest import BUILD
from test_models import TEXT, tokens
from torch.export import Dim

import dimguard
from dimguard.__main__ import main

pytestmark = pytest.mark.filterwarnings("ignore:the export assumed")


class Positions(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(64, 4)

    def forward(self, x):
        return x + self.table(torch.arange(x.size(0)))


LOOKUP = f"{__file__}:{Positions.forward.__code__.co_firstlineno + 1}"


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y=None):
        return self.function(x) if y is None else self.function(x, y)


def exported(module, shape=(5, 4), **bounds):
    shapes = [{0: Dim("n", **bounds)}]
    return torch.export.export(module, (torch.ones(shape),), dynamic_shapes=shapes)


def saved(program, folder):
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


def check_run(model, function, *tensors):
    wanted = torch.utils._pytree.tree_leaves(function(*tensors))
    assert_same([*map(torch.from_numpy, model.run([each.numpy() for each in tensors]))], wanted)


@pytest.mark.parametrize("form", ["program", "path", "bytes"])
def test_its_ranges_are_the_declarations(form, tmp_path):
    module = Positions()
    program = exported(module, min=2, max=64)
    path = saved(program, tmp_path)
    model = dimguard.load({"program": program, "path": path, "bytes": path.read_bytes()}[form])
    assert model.check()["notes"] == []
    for n in (2, 64, 17):
        check_run(model, module, torch.randn(n, 4))
    assert (model.input_names, model.stats().compiles) == (["x"], 1)
    with pytest.raises(dimguard.ConstraintViolationError):
        model.run([np.ones((1, 4), np.float32)])
    check_run(pickle.loads(pickle.dumps(model)), module, torch.randn(3, 4))


def test_check_finds_a_table_that_is_too_short():
    program = exported(Positions(), min=2, max=512)
    with pytest.raises(dimguard.ConstraintViolationError) as caught:
        dimguard.load(program).check()
    assert (caught.value.counterexample, caught.value.where) == ({"x[0]": 65}, LOOKUP)
    assert caught.value.fix_options == {"dims": {"x[0]": "2:64"}}
    dimguard.load(program, **caught.value.fix_options).check()


@pytest.mark.parametrize("has_example", [True, False])
def test_nothing_is_proven_beyond_what_was_exported(has_example):
    program = exported(Function(lambda x: x * 2 if x.size(0) <= 8 else x * 3), min=2, max=8)
    program.example_inputs = program.example_inputs if has_example else None
    with pytest.raises(dimguard.ConstraintViolationError) as caught:
        dimguard.load(program, dims={"x[0]": (2, 16)}).check()
    assert caught.value.counterexample == {"x[0]": 9}
    with pytest.raises((dimguard.Error, AssertionError), match="Guard failed"):
        dimguard.load(program, dims={"x[0]": "dynamic"}).run([np.ones((9, 4), np.float32)])


def test_a_size_of_one_that_the_export_never_traced_is_reported():
    program = exported(Function(lambda x: x + 100 if x.size(0) == 1 else x), min=1, max=8)
    with pytest.warns(UserWarning, match=r"assumed a size above 1 for x\[0\]"):
        report = dimguard.load(program).check()
    assert "note: the export assumed a size above 1 for x[0]" in report.text
    assert dimguard.load(program, dims={"x[0]": (2, 8)}).check()["notes"] == []


@pytest.mark.parametrize("sizes", [lambda n: (n, 2 * n + 1), lambda n: (2 * n, 3 * n)])
def test_derived_dims_and_named_results(sizes):
    module = Function(lambda x, y: {"same": x, "joined": torch.cat([x, y]), "nothing": None})
    shapes = [{0: each} for each in sizes(Dim("n", min=2, max=6))]
    program = torch.export.export(module, tuple(map(torch.ones, sizes(3))), dynamic_shapes=shapes)
    model = dimguard.load(program)
    assert model.output_names == ["same", "joined"]
    for n in (2, 6):
        check_run(model, lambda x, y: (x, torch.cat([x, y])), *map(torch.randn, sizes(n)))
    assert model.stats().compiles == 1
    with pytest.raises(dimguard.ConstraintViolationError):
        model.run([np.ones(n, np.float32) for n in (4, 11)])


def test_an_int_that_varies_is_a_dim():
    module, x = Function(lambda x, y: (x[:y] * y, y / 7)), torch.randn(9)
    program = torch.export.export(module, (x, 3), dynamic_shapes=[None, Dim.DYNAMIC])
    model = dimguard.load(program)
    assert (model.input_names, model.check()["notes"]) == (["x", "y"], [])
    for y in (2, np.int64(9), np.array(5)):
        first, second = model.run({"x": x.numpy(), "y": y})
        assert_same(torch.from_numpy(first), x[: int(y)] * int(y))
        assert second.item() == int(y) / 7
    assert model.stats().compiles == 1
    with pytest.raises(dimguard.ConstraintViolationError, match="y=10"):
        model.run([x.numpy(), 10])
    with pytest.raises(dimguard.ConstraintViolationError) as caught:
        dimguard.load(program, dims={"y": (2, 10)}).check()
    assert caught.value.counterexample == {"y": 10}
    for y in (-1, 2.0):
        with pytest.raises(dimguard.InputError, match="an int of 0 or more"):
            model.run([x.numpy(), y])


def test_an_int_is_traced_at_zero_and_one_too():
    module, x = Function(lambda x, y: x * y), torch.randn(3)
    model = dimguard.load(torch.export.export(module, (x, 3), dynamic_shapes=[None, Dim.DYNAMIC]))
    assert model.check()["notes"] == []
    for y in (0, 1, 2**40):
        assert_same(torch.from_numpy(model.run([x.numpy(), y])[0]), x * y)


@pytest.mark.parametrize("change", [torch.nn.Linear.reset_parameters, torch.nn.Module.half])
def test_weights_that_change_after_a_compile_are_an_error(change):
    module, x = torch.nn.Linear(4, 4), torch.randn(3, 4)
    model = dimguard.load(exported(module, min=2, max=8))
    check_run(model, module, x)
    change(module)
    with pytest.raises(dimguard.UnsupportedError, match="load it again"):
        model.run([x.numpy()])


def test_a_transformer_to_an_artifact(tmp_path):
    module = hf.LlamaModel(hf.LlamaConfig(**TEXT, use_cache=False)).eval()
    shapes = [{0: Dim("b", min=2, max=8), 1: Dim("s", min=2, max=64)}]
    program = torch.export.export(module, (tokens(3, 9),), dynamic_shapes=shapes)
    dimguard.load(saved(program, tmp_path)).save(tmp_path / "model.dg")
    for size in [(2, 2), (8, 64)]:
        check_run(dimguard.load(tmp_path / "model.dg"), module, tokens(*size))


def test_what_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(dimguard.FileError, match="No such file"):
        dimguard.load(tmp_path / "model.pt2")
    path = saved(exported(Function(torch.linalg.pinv), min=5, max=8), tmp_path)
    with pytest.raises(dimguard.UnsupportedError, match="linalg"):
        dimguard.load(path).check()
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(dimguard.FileError, match="as an export") as caught:
        dimguard.load(path)
    assert caught.value.kind == "damaged"


@pytest.fixture
def command(monkeypatch, capfd):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["dimguard", *map(str, words)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, *capfd.readouterr()

    return run


def test_the_command_takes_an_export(command, tmp_path):
    module, x = Positions(), torch.randn(7, 4)
    path = saved(exported(module, min=1, max=512), tmp_path)
    status, output, errors = command("check", path, "--json")
    assert (status, json.loads(output)["error"]["fix"]) == (1, ["--dim", "x[0]=1:64"])
    assert "note: the export assumed a size above 1" in errors
    assert command("check", path, "--dim", "x[0]=2:64")[::2] == (0, "")
    np.savez(tmp_path / "in.npz", x=x)
    bounds = "--dim=x[0]=2:64", "--no-cache"
    assert command("run", path, tmp_path / "in.npz", "--out", tmp_path, *bounds)[0] == 0
    assert_same(torch.from_numpy(np.load(tmp_path / "0" / "output_0.npy")), module(x))
    assert "is the model itself" in command("compile", path, "-o", path, *bounds)[2]


def test_the_command_gives_the_true_error(command, tmp_path):
    status, output, _ = command("check", tmp_path / "model.pt2", "--json")
    assert (status, json.loads(output)["error"]["kind"]) == (3, "unreadable")
    path = saved(exported(Function(torch.linalg.pinv), min=5, max=8), tmp_path)
    status, _, errors = command("check", path)
    assert (status, "linalg" in errors) == (3, True)
    native = subprocess.run([BUILD / "dimguard", "check", path], capture_output=True, text=True)
    assert (native.returncode, "python -m dimguard" in native.stderr) == (3, True)


def test_a_new_process_reads_the_result_types_of_transformers(tmp_path):
    module = hf.BertModel(hf.BertConfig(**TEXT, max_position_embeddings=64)).eval()
    shapes = [{1: Dim("s", min=2, max=64)}]
    path = saved(torch.export.export(module, (tokens(2, 9),), dynamic_shapes=shapes), tmp_path)
    line = [sys.executable, "-m", "dimguard", "check", path]
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert subprocess.check_output(line, env=environment, text=True).startswith("proven")
