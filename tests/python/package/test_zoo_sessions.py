"""Real decoders pick the same tokens through a session as through plain calls."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from catalogue import CHAT_FOLDER, EXPORTERS, exported_path
from command import ROOT
from download import published_path

import dimguard

DECODERS = ["gpt2", "llama", "t5_decoder", "whisper_decoder"]


def assert_same_tokens(path, count):
    model, draw = dimguard.load(path), np.random.default_rng(0)
    kinds = {each["input"]: each["kind"] for each in model.check()["state"]}
    assert kinds == {
        name: "unchanged" if "encoder" in name else "grows" for name in model.input_names[2:]
    }
    sizes = {"batch": 2, "past": 0, "source": 9}
    cache = {
        port["name"]: draw.standard_normal([sizes.get(n, n) for n in port["shape"]], np.float32)
        for port in model.info()["inputs"][2:]
    }
    session = model.session(initial={k: v for k, v in cache.items() if "encoder" in k})
    state, unseen = list(cache.values()), draw.integers(0, 50, (2, 5))
    for total in range(5, 5 + count):
        inputs = [unseen, np.ones((2, total), np.int64)]
        wanted, *state = model.run(inputs + state)
        [got] = session.run(inputs, last_only=True)
        np.testing.assert_array_equal(got, wanted[:, -1:])
        unseen = got.argmax(axis=2)


@pytest.mark.conformance
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", DECODERS)
def test_small_decoder(name, exporter):
    assert_same_tokens(exported_path(name, exporter, small=True), 50)


@pytest.mark.zoo
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", DECODERS)
def test_pretrained_decoder(name, exporter):
    assert_same_tokens(exported_path(name, exporter, small=False), 80)


@pytest.mark.zoo
def test_silero_vad_keeps_its_state():
    model = dimguard.load(published_path("silero_vad"))
    session, state = model.session({"state": "stateN"}), np.zeros((2, 3, 128), np.float32)
    for sound in np.random.default_rng(0).standard_normal((4, 3, 576), np.float32):
        inputs = {"input": sound, "sr": np.array(16000)}
        wanted, state = model.run(inputs | {"state": state})
        np.testing.assert_array_equal(session.run(inputs)[0], wanted)


@pytest.mark.zoo
def test_smollm2_in_4_bits_stays_small_and_agrees_with_onnx_runtime():
    path = CHAT_FOLDER / "model.onnx"
    model = dimguard.load(path)
    assert model.check()["memory"]["weight_bytes"] < model.info()["weight_bytes"]
    inputs = {
        "input_ids": np.array([[504, 3575, 282, 4649, 314]]),
        "attention_mask": np.ones((1, 5), int),
    }
    empty = dict.fromkeys(model.input_names[2:], np.zeros((1, 3, 0, 64), np.float32))
    [wanted] = onnxruntime.InferenceSession(path).run(["logits"], inputs | empty)
    [got] = model.session().run(inputs)
    assert np.linalg.norm(got - wanted) < 0.05 * np.linalg.norm(wanted)


@pytest.mark.zoo
def test_the_chat_answers_and_compiles_once():
    questions = ["What is the capital of France?", "And of Italy?"]
    line = [sys.executable, ROOT / "examples" / "chat.py", CHAT_FOLDER, *questions, "--tokens=24"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
    assert "Paris" in done.stdout
    assert done.stderr.count("and 0 compiles") == 2
