"""Running programs as one would who has no checkout."""

import os
import subprocess

CLEAN = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
MODEL = "g (float[n] x) => (float[n] y) { y = Mul(x, x) }"


def run(*line, status=0, **environment):
    done = subprocess.run(
        line, capture_output=True, text=True, env=CLEAN | environment, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr
