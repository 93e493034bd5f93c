import os
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("DIMGUARD", ROOT / "build" / "dimguard")).absolute().parent

os.environ["DIMGUARD_VALIDATE"] = "1"
sys.path.insert(0, str(BUILD / "python"))
pytest.register_assert_rewrite("compare")


@pytest.fixture(autouse=True)
def _seeded_and_without_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield
