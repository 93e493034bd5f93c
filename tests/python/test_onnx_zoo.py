"""Real architectures: one compile serves their bounds, with ONNX Runtime's results.

tests/zoo/export.py makes the files; `./dev test slow` and `./dev test --zoo` run it first.
"""

import numpy as np
import onnxruntime
import pytest
from catalogue import EXPORTERS, ZOO, exported_path
from huggingface_hub import hf_hub_download
from onnx_models import assert_matches_onnx_runtime, zoo_results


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


def published(name):
    return hf_hub_download(ZOO[name].checkpoint, ZOO[name].published)


@pytest.mark.zoo
def test_minilm():
    assert_matches_onnx_runtime(published("minilm"), ZOO["minilm"].full, 30000)


@pytest.mark.zoo
def test_minilm_in_int8_differs_by_less_than_quantising_does():
    """One activation that rounds the other way changes all that follow, so none can be exact."""
    exact = onnxruntime.InferenceSession(published("minilm"))
    results = zoo_results(published("minilm_int8"), ZOO["minilm_int8"].full, 30000)
    for inputs, [ours], [theirs] in results:
        assert np.linalg.norm(ours - theirs) < np.linalg.norm(exact.run(None, inputs)[0] - theirs)
