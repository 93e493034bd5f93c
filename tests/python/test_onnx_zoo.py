"""Real architectures: one compile serves their bounds, with ONNX Runtime's results.

tests/zoo/export.py makes the files; `./dev test slow` and `./dev test --zoo` run it first.
"""

import numpy as np
import onnxruntime
import pytest
from catalogue import EXPORTERS, ZOO, exported_path
from download import published_path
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


@pytest.mark.zoo
def test_minilm():
    assert_matches_onnx_runtime(published_path("minilm"), ZOO["minilm"].full, 30000)


@pytest.mark.zoo
def test_minilm_in_int8_differs_by_less_than_quantising_does():
    """One activation that rounds the other way changes all that follow, so none can be exact."""
    exact = onnxruntime.InferenceSession(published_path("minilm"))
    results = zoo_results(published_path("minilm_int8"), ZOO["minilm_int8"].full, 30000)
    for inputs, [ours], [theirs] in results:
        assert np.linalg.norm(ours - theirs) < np.linalg.norm(exact.run(None, inputs)[0] - theirs)


@pytest.mark.zoo
def test_piper_without_its_noise():
    """Its vocoder amplifies rounding: ONNX Runtime's optimiser alone moves the result by 1.6e-4."""
    draw = np.random.default_rng(0)
    calls = [
        {
            "input": draw.integers(1, 130, (batch, length)),
            "input_lengths": length - 2 * np.arange(batch),
            "scales": np.float32([0, 1, 0]),
        }
        for batch, length in ZOO["piper"].full.rows
    ]
    assert_matches_onnx_runtime(published_path("piper"), ZOO["piper"].full, None, 5e-4, calls)


@pytest.mark.zoo
def test_silero_vad_at_both_rates():
    draw = np.random.default_rng(0)
    sizes = ZOO["silero_vad"].full
    calls = [
        {
            "input": draw.standard_normal((batch, samples), np.float32) / 10,
            "state": draw.standard_normal((2, batch, 128), np.float32) / 10,
            "sr": np.array(16000 if samples == 576 else 8000),
        }
        for batch, _, samples in sizes.rows
    ]
    assert_matches_onnx_runtime(published_path("silero_vad"), sizes, None, calls=calls)
