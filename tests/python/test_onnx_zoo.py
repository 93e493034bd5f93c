"""Real architectures: one compile serves their bounds, with ONNX Runtime's results.

tests/zoo/export.py makes the files; `./dev test slow` and `./dev test --zoo` run it first.
"""

import numpy as np
import onnxruntime
import pytest
from catalogue import EXPORTERS, ZOO, exported_path
from huggingface_hub import hf_hub_download
from onnx_models import run_all

# The largest error, as a share of the largest value in an output.
TOLERANCE = 1e-4


def made_up(port, sizes, vocabulary, draw):
    shape = [sizes.get(size, size) for size in port.shape]
    if port.type == "tensor(float)":
        return draw.standard_normal(shape, np.float32)
    if port.name.endswith("mask"):
        mask = np.ones(shape, np.int64)
        mask[1:, (shape[1] + 1) // 2 :] = 0
        return mask
    return draw.integers(0, 2 if port.name == "token_type_ids" else vocabulary, shape)


def assert_matches_onnx_runtime(path, sizes, vocabulary, tolerance=TOLERANCE):
    reference = onnxruntime.InferenceSession(path)
    draw = np.random.default_rng(0)
    calls = [
        {port.name: made_up(port, call, vocabulary, draw) for port in reference.get_inputs()}
        for call in sizes.calls()
    ]
    summary, results = run_all(path, calls, *sizes.declarations(), "--no-recompile", "--no-cache")
    assert summary["compiles"] == 1
    for call, inputs, got in zip(sizes.calls(), calls, results, strict=True):
        for ours, theirs in zip(got, reference.run(None, inputs), strict=True):
            limit = tolerance * np.abs(theirs).max()
            np.testing.assert_allclose(ours, theirs, 0, limit, err_msg=str(call), strict=True)


@pytest.mark.conformance
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", [name for name, entry in ZOO.items() if entry.small])
def test_small_model(name, exporter):
    assert_matches_onnx_runtime(exported_path(name, exporter, small=True), ZOO[name].small, 50)


@pytest.mark.zoo
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", [n for n, e in ZOO.items() if e.full and not e.published])
def test_pretrained_model(name, exporter):
    assert_matches_onnx_runtime(exported_path(name, exporter, small=False), ZOO[name].full, 30000)


@pytest.mark.zoo
@pytest.mark.parametrize("name", [name for name, entry in ZOO.items() if entry.published])
def test_published_model(name):
    entry = ZOO[name]
    assert_matches_onnx_runtime(
        hf_hub_download(entry.checkpoint, entry.published), entry.full, 30000
    )
