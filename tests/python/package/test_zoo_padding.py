"""Real architectures skip their padding, from both exporters and after ONNX Runtime's optimiser."""

import numpy as np
import onnx
import onnxruntime
import pytest
from catalogue import EXPORTERS, exported_path
from download import published_path
from masked_graphs import masks
from onnx_models import plain_options
from onnxruntime.transformers.optimizer import optimize_model

import dimguard

ENCODERS = ["bert", "distilbert", "roberta", "mpnet", "deberta", "modernbert"]


def call_with(reference, mask, vocabulary=50):
    draw = np.random.default_rng(0)
    call = {}
    for port in reference.get_inputs():
        if port.name.startswith("past"):
            call[port.name] = np.zeros((len(mask), port.shape[1], 0, port.shape[3]), np.float32)
        else:
            call[port.name] = draw.integers(0, 2 if "type" in port.name else vocabulary, mask.shape)
    return call | {"attention_mask": mask}


def zeroed(output, mask):
    """Tokens are the axis before the last."""
    if output.ndim < 3:
        return output
    return output * (mask != 0).reshape(len(mask), *[1] * (output.ndim - 3), -1, 1)


def assert_skips(path, side="right", vocabulary=50, kinds=None, **options):
    reference = onnxruntime.InferenceSession(path, plain_options())
    model = dimguard.load(path, **options)
    for kind in kinds or masks():
        mask, before = masks()[kind], model.stats().skipped_places
        call = call_with(reference, mask, vocabulary)
        for ours, theirs in zip(model.run(call), reference.run(None, call), strict=True):
            wanted = zeroed(theirs, mask) if "padding" in options else theirs
            np.testing.assert_allclose(ours, wanted, 0, 1e-4 * np.abs(theirs).max(), err_msg=kind)
        if kind == side:
            assert model.stats().skipped_places - before == (mask == 0).sum()
    assert model.stats().compiles == 1


@pytest.mark.conformance
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_with_its_padding_declared(name, exporter):
    assert_skips(exported_path(name, exporter, small=True), padding="attention_mask")


@pytest.mark.conformance
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["reranker", "t5"])
def test_with_no_option(name, exporter):
    assert_skips(exported_path(name, exporter, small=True))


@pytest.mark.conformance
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_left_padded_prompts_and_the_step_after_them(name, exporter):
    path = exported_path(name, exporter, small=True)
    assert_skips(path, "left", padding="attention_mask")
    reference = onnxruntime.InferenceSession(path, plain_options())
    session = dimguard.load(path, padding="attention_mask").session()
    call = call_with(reference, masks()["left"])
    session.run({name: call[name] for name in ("input_ids", "attention_mask")})
    cache = [name for name in call if name.startswith("past")]
    past = dict(zip(cache, reference.run(None, call)[1:], strict=True))
    step = {
        "input_ids": call["input_ids"][:, :1],
        "attention_mask": np.pad(call["attention_mask"], ((0, 0), (0, 1)), constant_values=1),
    }
    np.testing.assert_allclose(session.run(step)[0], reference.run(None, step | past)[0], 0, 1e-5)


def fused(path):
    """Its attention then takes each row's length in place of the mask."""
    optimize_model(str(path), "bert", 12, 384, opt_level=0).save_model_to_file("fused.onnx")
    assert "Attention" in {node.op_type for node in onnx.load("fused.onnx").graph.node}
    return "fused.onnx"


@pytest.mark.minilm
@pytest.mark.parametrize("penalty", [-10000, -3e38])
def test_minilm_with_fused_attention(minilm, penalty):
    model = onnx.load(fused(minilm))
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "mask_filter_value":
            attribute.f = penalty
    onnx.save(model, "masked.onnx")
    assert_skips("masked.onnx", vocabulary=30000, kinds=["right"], padding="attention_mask")


@pytest.mark.zoo
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["embedder", "reranker", "classifier"])
def test_a_pretrained_model(name, exporter):
    assert_skips(exported_path(name, exporter, small=False), vocabulary=30000)


@pytest.mark.zoo
def test_row_scales_are_no_further_from_float32_than_the_files_one_scale():
    exact = onnxruntime.InferenceSession(published_path("minilm"))
    call = call_with(exact, masks()["right"], 30000)
    wanted = zeroed(exact.run(None, call)[0], masks()["right"])
    path = published_path("minilm_int8")
    [by_row] = dimguard.load(path, row_scales=True, padding="attention_mask").run(call)
    whole = zeroed(dimguard.load(path).run(call)[0], masks()["right"])
    assert np.linalg.norm(by_row - wanted) <= np.linalg.norm(whole - wanted)
