"""Other projects give ONNX Runtime's answers once its class is swapped for dimguard's."""

import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from manual import page
from numpy.testing import assert_allclose, assert_array_equal
from reader import BUILD, environment, follow

PROGRAMS = Path(__file__).with_name("programs.py")
PIPER_RATE = 22050

sys.path.insert(0, str(BUILD / "python"))
os.environ["DIMGUARD_VALIDATE"] = "1"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@functools.cache
def run(name, engine):
    line = [sys.executable, PROGRAMS, name, engine, "results"]
    subprocess.run(line, env=environment(), check=True)
    return pickle.loads(Path("results").read_bytes())


def save_speech():
    """Piper's sentences, with a second of silence before each."""
    sentences, _ = run("speak_with_piper", "onnxruntime")
    samples = np.concatenate([part for each in sentences for part in (np.zeros(PIPER_RATE), each)])
    places = np.arange(0, len(samples), PIPER_RATE / 16000)
    np.save("speech.npy", np.interp(places, np.arange(len(samples)), samples).astype(np.float32))


def without_inner_names(session):
    """ONNX Runtime may name an output's dim after a value inside the graph, where we give None."""
    known = {dim for _, _, shape in session["inputs"] for dim in shape}
    return [
        (name, kind, [dim if isinstance(dim, int) or dim in known else None for dim in shape])
        for name, kind, shape in session["outputs"]
    ]


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("embed_with_fastembed", 1e-5),
        ("embed_with_sentence_transformers", 1e-5),
        ("read_with_rapidocr", 1e-4),
        ("identify_with_magika", 1e-5),
        ("speak_with_piper", 5e-4),  # As in the zoo: its vocoder amplifies rounding.
        ("listen_with_silero_vad", 1e-4),
    ],
)
def test_it_gives_the_same_answers_after_one_compile_a_model(name, tolerance):
    if name == "listen_with_silero_vad":
        save_speech()
    expected, their_sessions = run(name, "onnxruntime")
    found, our_sessions = run(name, "dimguard")
    assert expected
    for ours, theirs in zip(found, expected, strict=True):
        assert theirs.size > 0
        if theirs.dtype.kind == "f":
            assert_allclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=False, strict=True)
        else:
            assert_array_equal(ours, theirs, strict=True)
    assert our_sessions
    for ours, theirs in zip(our_sessions, their_sessions, strict=True):
        assert ours["stats"].compiles == 1
        assert (ours["inputs"], ours["metadata"]) == (theirs["inputs"], theirs["metadata"])
        assert ours["outputs"] in (theirs["outputs"], without_inner_names(theirs))


def test_a_reader_can_follow_the_page(monkeypatch):
    for name in ("InferenceSession", "IOBinding"):  # So that they are put back.
        monkeypatch.setattr(onnxruntime, name, getattr(onnxruntime, name))
    # dimguard has ONNX Runtime open a probe, to read the session's options, but nothing may run.
    for name in ("run", "run_with_iobinding"):
        monkeypatch.setattr(onnxruntime.capi._pybind_state.InferenceSession, name, None)
    follow(page("applications.md").blocks)
