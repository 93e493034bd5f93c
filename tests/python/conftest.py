import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("command")
os.environ["DIMGUARD_VALIDATE"] = "1"

LOOKUP = """
lookup (int64[batch, seq] ids, float[batch, seq] weight) => (float[batch, seq] y, float[batch] sum)
<float[8] table = {0, 1, 4, 9, 16, 25, 36, 49}, int64[1] last = {1}>
{
  [embed] rows = Gather(table, ids)
  [weigh] y = Mul(rows, weight)
  [add_up] sum = ReduceSum<keepdims = 0>(y, last)
}
"""


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_cache(tmp_path_factory):
    """For fixtures that outlive a test. Downloaded models stay where they are."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(usual / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def lookup():
    """A model of two dims: y = ids² * weight, for ids below 8, and its sum along seq."""
    from command import save_model

    return save_model(LOOKUP, "lookup.onnx")


@pytest.fixture
def branch():
    """A model of x: float[n, 3], that gives sin(x) if n == 3 and else cos(x)."""
    from command import save_case

    return save_case("branch_inside_range")


@pytest.fixture(scope="session")
def minilm():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
