"""What the command's --ops, --at and --listing are in Python."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import DIMGUARD, ROOT, compile_c, report, save_model
from command import dimguard as command
from numpy.testing import assert_array_equal

import dimguard

LARGE = """<ir_version: 9, opset_import: ["" : 19, "example" : 1]>
large (float[n] x) => (float[] y) { y = example.above<limit = 2.0>(x) }"""

UNPICKLE = f"""
import pickle, sys
sys.path.insert(0, {str(DIMGUARD.parent / "python")!r})
import numpy as np
print(pickle.load(sys.stdin.buffer).run([np.array([5, 0], np.float32)])[0])
"""


def test_a_library_of_ops_serves_many_models_and_their_pickles():
    compile_c(ROOT / "examples" / "custom_ops.c", "-shared", "-fPIC", "-o", "ops.so")
    path = save_model(onnx.parser.parse_model(LARGE))
    x = np.array([1, 3, 2, 4], np.float32)
    model = dimguard.load(path, ops="ops.so")
    pickles = [pickle.dumps(model)]
    assert_array_equal(model.run([x])[0], [3, 4])
    pickles.append(pickle.dumps(model))  # This one is an artifact.
    session = dimguard.InferenceSession(path, ops=[Path("ops.so").absolute()])
    assert_array_equal(session.run(None, {"x": x})[0], [3, 4])
    Path("elsewhere").mkdir()
    for each in pickles:
        line = [sys.executable, "-c", UNPICKLE]
        assert subprocess.check_output(line, input=each, cwd="elsewhere") == b"[5.]\n"


def test_a_missing_library_of_ops(lookup):
    with pytest.raises(dimguard.FileError, match=r"absent\.so"):
        dimguard.load(lookup, ops=["absent.so"])


def test_at(branch):
    model = dimguard.load(branch, dims={"n": (2, 5)}, cover=True)
    words = ["guards", branch, "--dim", "n=2:5", "--cover", "--at", "n=3", "--at", "n=9"]
    found = model.guards(at=[{"n": np.int64(3)}, {"n": 9}])
    assert found["at"] == report(*words)["at"]
    assert [each["variant"] is None for each in found["at"]] == [False, True]
    assert "n=9" in found.text
    assert "n=9" in found.html
    assert model.guards(at={"n": 3})["at"] == found["at"][:1]
    assert "at" not in model.guards()


@pytest.mark.parametrize("listing", ["ir", "asm", "proofs"])
def test_listing(branch, listing):
    found = dimguard.load(branch, dims={"n": (2, 5)}, cover=True).guards(listing=listing)
    printed = command("guards", branch, "--dim", "n=2:5", "--cover", "--listing", listing).stdout
    assert str(found) == found["listing"] == printed


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"listing": "ptx"}, dimguard.DeclarationError, "'ir', 'asm', 'proofs'"),
        ({"at": "n=3"}, TypeError, "dicts of sizes"),
        ({"at": {"n": 1.5}}, TypeError, "float"),
        ({"at": {"n": -1}}, dimguard.DeclarationError, "n"),
        ({"at": {"m": 3}}, dimguard.DeclarationError, "m"),
    ],
)
def test_malformed_questions(branch, arguments, error, message):
    with pytest.raises(error, match=message):
        dimguard.load(branch).guards(**arguments)
