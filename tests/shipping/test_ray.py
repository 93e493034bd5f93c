"""examples/embed_with_ray.py, on a real cluster of this machine's with two workers."""

import os
import random
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import DIMGUARD, ROOT
from huggingface_hub import hf_hub_download
from pyarrow import parquet

EXAMPLE = ROOT / "examples" / "embed_with_ray.py"
WORDS = ["the", "a", "cat", "dog", "sat", "ran", "on", "under", "mat", "tree", "quickly", "never"]

# Ray gives a batch to the least busy worker, so one that is quick enough would get them all.
DRIVER = f"""
import os, pathlib, ray, runpy, time
example = runpy.run_path({str(EXAMPLE)!r})
arrivals = pathlib.Path("arrivals").absolute()
arrivals.mkdir()

class WaitingWorker(example["Worker"]):
    def __call__(self, batch):
        (arrivals / str(os.getpid())).touch()
        deadline = time.monotonic() + 30
        while len(os.listdir(arrivals)) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        return super().__call__(batch)

example["main"].__globals__["Worker"] = WaitingWorker
ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=300 << 20)
try:
    ray.data.DataContext.get_current().wait_for_min_actors_s = 300
    example["main"]()
finally:
    ray.shutdown()
"""


@pytest.fixture
def on_loopback_only(tmp_path):
    """Even with usage statistics off, Ray asks the clouds' metadata services where it is, unless a
    file in the home folder says so."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return os.environ | {
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(DIMGUARD.parent / "python"), *sys.path]),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps it to loopback.
        "RAY_USAGE_STATS_ENABLED": "0",
    }


def test_workers_compile_nothing_and_match_one_process(tmp_path, monkeypatch, on_loopback_only):
    model, tokenizer = (
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
        for name in ("onnx/model.onnx", "tokenizer.json")
    )
    draw = random.Random(0)
    texts = [" ".join([str(k), *draw.choices(WORDS, k=draw.randint(0, 9))]) for k in range(500)]
    (tmp_path / "corpus.txt").write_text("\n".join(texts))
    line = [sys.executable, "-c", DRIVER, model, tokenizer, "corpus.txt", "out"]
    subprocess.run(line, cwd=tmp_path, env=on_loopback_only, check=True)

    rows = parquet.read_table(tmp_path / "out").to_pydict()
    assert sorted(rows["text"]) == sorted(texts)
    assert len(set(rows["worker"])) == 2
    assert set(rows["compiles"]) == {0}

    monkeypatch.syspath_prepend(DIMGUARD.parent / "python")
    example = runpy.run_path(str(EXAMPLE))
    alone = example["compile_encoder"](model, 1, "host"), example["load_tokenizer"](tokenizer)
    wanted = [example["embed"](*alone, rows["text"][k : k + 50]) for k in range(0, 500, 50)]
    np.testing.assert_allclose(rows["embedding"], np.concatenate(wanted), atol=1e-5)
    assert alone[0].stats().compiles == 1
