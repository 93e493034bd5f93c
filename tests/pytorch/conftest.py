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


@pytest.fixture
def copies(monkeypatch):
    """Counts the bytes of cache that go into sessions and come out of them."""
    from dimguard.torch import _growth  # Only the path above makes it importable.

    counts, start, fill_placeholders = (
        {"in": 0, "out": 0},
        _growth.CacheGrowth._start,
        _growth.CacheGrowth.fill_placeholders,
    )

    def counted_start(self, function, appends, leaves):
        counts["in"] += sum(leaves[k].nbytes for k in appends.pairs)
        start(self, function, appends, leaves)

    def counted_fill_placeholders(self):
        counts["out"] += sum(x.numel() * x.dtype.itemsize for x, _ in self._alive())
        fill_placeholders(self)

    monkeypatch.setattr(_growth.CacheGrowth, "_start", counted_start)
    monkeypatch.setattr(_growth.CacheGrowth, "fill_placeholders", counted_fill_placeholders)
    return counts
