"""The example picks the tokens that ONNX Runtime does without a cache, and compiles only once."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from catalogue import exported_path
from command import ROOT
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models, pre_tokenizers


def likeliest_tokens(path, tokens, count):
    session = onnxruntime.InferenceSession(path)
    ports = session.get_inputs()[2:]
    empty = {p.name: np.zeros([1, p.shape[1], 0, p.shape[3]], np.float32) for p in ports}
    for _ in range(count):
        ids = np.array([tokens])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), **empty}
        tokens = [*tokens, int(session.run(["logits"], inputs)[0][0, -1].argmax())]
    return tokens


def assert_continues(path, tokenizer_path, prompt, count, *options):
    line = [sys.executable, ROOT / "examples" / "generate_text.py", path, prompt, *options]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
    tokenizer = Tokenizer.from_file(tokenizer_path)
    wanted = likeliest_tokens(path, tokenizer.encode(prompt).ids, count)
    assert done.stdout == tokenizer.decode(wanted) + "\n"
    assert done.stderr.endswith("and 0 compiles\n")


@pytest.mark.conformance
def test_a_small_model_fills_its_context():
    tokenizer = Tokenizer(models.WordLevel({str(k): k for k in range(50)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("numbers.json")
    options = ["--tokenizer", "numbers.json", "--context", "64", "--tokens", "99"]
    path = exported_path("llama", "dynamo", small=True)
    assert_continues(path, "numbers.json", "3 1 4", 61, *options)


@pytest.mark.zoo
def test_gpt2():
    tokenizer = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    path = exported_path("gpt2", "script", small=False)
    assert_continues(path, tokenizer, "Once upon a time", 12, "--tokens", "12")
