"""Artifacts of format 2, with sessions, and of format 3, with packed rows. None is edited."""

import hashlib
import platform
import subprocess

import numpy as np
import pytest
from command import compile_c, dimguard, save_model
from surface import RELEASED

FOLDER = RELEASED / "1.1"
HOST = {"x86_64": "x86-64", "aarch64": "aarch64"}[platform.machine()]


def test_the_files_are_those_that_were_released():
    stated = dict(line.split()[::-1] for line in (FOLDER / "SHA256SUMS").read_text().splitlines())
    files = FOLDER.glob("*.dimguard")
    assert {each.name: hashlib.sha256(each.read_bytes()).hexdigest() for each in files} == stated


@pytest.mark.parametrize("is_fresh", [False, True], ids=["saved", "fresh"])
def test_the_runtime_library_runs_a_session(is_fresh):
    artifact = "fresh" if is_fresh else FOLDER / f"decoder-{HOST}.dimguard"
    if is_fresh:
        model = save_model((FOLDER / "decoder.onnxtxt").read_text())
        dimguard("compile", model, "--dim", "s=1:4", "--dim", "past=0:8", "-o", artifact)
    compile_c(FOLDER / "talk.c", "-o", "talk", library="dimguard_rt")
    printed = subprocess.check_output(["./talk", artifact], text=True)
    assert printed == (FOLDER / "talk.txt").read_text()


def test_a_saved_embedder_runs_its_packed_rows():
    np.savez("call.npz", ids=[[0, 1, 3], [2, 3, 3]], mask=[[1, 1, 1], [1, 0, 0]])
    dimguard("run", FOLDER / f"embedder-{HOST}.dimguard", "call.npz", "--out", "out")
    assert np.load("out/0/output_0.npy").tolist() == [[806, 8060], [302, 3020]]
