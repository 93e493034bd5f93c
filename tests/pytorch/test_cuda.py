"""Runs on_cuda.py on the emulator, in a process of its own because it changes PyTorch for good."""

import os
import subprocess
import sys

from conftest import BUILD, ROOT


def test_cuda_tensors_on_the_emulator():
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests" / "gpu" / "emulator")}
    line = [sys.executable, "-m", "pytest", "-q", "-p", "no:logging", "tests/pytorch/on_cuda.py"]
    subprocess.run(line, cwd=ROOT, env=environment, check=True)
