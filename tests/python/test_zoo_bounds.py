"""The zoo's models, with bounds that overreach: each is refused where ONNX Runtime first fails."""

import numpy as np
import onnxruntime
import pytest
from catalogue import EXPORTERS, ZOO, exported_path
from download import published_path
from onnx_models import plain_options
from random_verdicts import check

# What an input must hold that is neither a token nor a mask, each choice to be tried.
SPECIAL = {"sr": [np.array(8000), np.array(16000)], "scales": [np.float32([0, 1, 0])]}
TIED = {"total": ("sequence", "past"), "state[1]": ("input[0]",)}
"""Dims that are the sum of others."""


def unpadded(port, sizes):
    named = [size or f"{port.name}[{axis}]" for axis, size in enumerate(port.shape)]
    shape = [sizes.get(size, size) for size in named]
    if port.type == "tensor(float)":
        return np.zeros(shape, np.float32)
    fills = {"token_type_ids": 0, "input_lengths": sizes.get("phonemes")}
    return np.full(shape, fills.get(port.name, 1 if port.name.endswith("mask") else 5))


def runs(session, sizes):
    sizes = sizes | {dim: sum(sizes[d] for d in TIED[dim]) for dim in TIED if dim in sizes}
    ports = session.get_inputs()
    inputs = {port.name: unpadded(port, sizes) for port in ports if port.name not in SPECIAL}
    choices = [{p.name: value} for p in ports for value in SPECIAL.get(p.name, [])] or [{}]
    for choice in choices:
        try:
            session.run(None, inputs | choice)
        except Exception:  # ONNX Runtime's error classes share no other base.
            continue
        return True
    return False


def declared(sizes, dim, far):
    texts = sizes | {dim: f"1:{far}"}
    texts |= {d: "+".join(f"`{part}`" for part in TIED[d]) for d in TIED if d in sizes}
    return [word for name, text in texts.items() for word in ("--dim", f"{name}={text}")]


def assert_refused_where_onnx_runtime_fails(path, sizes):
    """Stretches each dim from 1 to past twice its bound. Returns how many were refused."""
    session = onnxruntime.InferenceSession(path, plain_options())
    usual, refused = sizes.calls()[0], 0
    for dim in set(sizes.dims) - set(TIED):
        far = 2 * max(call[dim] for call in sizes.calls()) + 5
        error = check(path, declared(usual, dim, far)).get("error")
        least, most = 1, far
        if error:
            assert error["kind"] == "constraint_violation", error
            [kept] = [word for word in error["fix"] if word.startswith(f"{dim}=")]
            least, most = map(int, kept.partition("=")[2].split(":"))
            assert error["counterexample"][dim] == (1 if least > 1 else most + 1)
            refused += 1
        for size in {least - 1, least, most, most + 1} - {0, far + 1}:
            assert runs(session, usual | {dim: size}) == (least <= size <= most), (dim, size)
    return refused


# Those whose every size works.
UNLIMITED = {"t5", "t5_decoder", "resnet", "vit", "llama", "modernbert", "piper"}


@pytest.mark.conformance
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", [name for name, entry in ZOO.items() if entry.small])
def test_small_model(name, exporter):
    path = exported_path(name, exporter, small=True)
    refused = assert_refused_where_onnx_runtime_fails(path, ZOO[name].small)
    assert (refused == 0) == (name in UNLIMITED)


@pytest.mark.zoo
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", [n for n, e in ZOO.items() if e.full and not e.published])
def test_pretrained_model(name, exporter):
    path = exported_path(name, exporter, small=False)
    refused = assert_refused_where_onnx_runtime_fails(path, ZOO[name].full)
    assert (refused == 0) == (name in UNLIMITED)


@pytest.mark.zoo
@pytest.mark.parametrize("name", [name for name, entry in ZOO.items() if entry.published])
def test_published_model(name):
    refused = assert_refused_where_onnx_runtime_fails(published_path(name), ZOO[name].full)
    assert (refused == 0) == (name in UNLIMITED)
