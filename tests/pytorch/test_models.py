"""Hugging Face's models, unedited and with their default outputs, through both entry points."""

import pytest
import torch
import transformers as hf
from compare import bounded, check_call

from dimguard.torch import compile

TEXT = {"vocab_size": 99, "hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 1}
TEXT |= {"intermediate_size": 48, "bos_token_id": 0, "eos_token_id": 1}


def tokens(batch, length):
    return torch.randint(99, (batch, length))


def images(batch, _=None):
    return torch.randn(batch, 3, 32, 32)


def resnet18():
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [2, 2, 2, 2]}
    return hf.ResNetForImageClassification(hf.ResNetConfig(layer_type="basic", **sizes))


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT, num_key_value_heads=2))


MODELS = {
    "bert": (lambda: hf.BertModel(hf.BertConfig(**TEXT)), tokens),
    "gpt2": (lambda: hf.GPT2LMHeadModel(hf.GPT2Config(**TEXT)), tokens),
    "llama": (llama, tokens),
    "resnet": (resnet18, images),
}


@pytest.mark.parametrize(("make", "inputs"), MODELS.values(), ids=MODELS)
def test_no_compile_after_the_first_call(make, inputs):
    model = make().eval()
    fast, first = compile(model, cover=True), bounded(inputs(2, 9), 1, 64)
    if inputs is tokens:
        bounded(first, 1, 512, axis=1)
    check_call(fast, model, first)
    compiles = fast.stats().compiles
    for size in [(1, 1), (1, 512), (64, 1), (2, 2), (17, 33)]:
        check_call(fast, model, inputs(*size))
    assert fast.stats().compiles == compiles <= 2


@pytest.mark.parametrize(("make", "inputs"), MODELS.values(), ids=MODELS)
def test_the_backend(make, inputs):
    model = make().eval()
    fast, first = torch.compile(model, backend="dimguard", fullgraph=True), inputs(2, 9)
    torch._dynamo.maybe_mark_dynamic(first, [0, 1] if inputs is tokens else 0)
    for x in (first, inputs(5, 3)):
        check_call(fast, model, x)


def test_a_padded_batch():
    model = MODELS["bert"][0]().eval()
    fast = compile(model, freeze=True)
    for batch, length in [(2, 9), (1, 1), (3, 20)]:
        ids, mask = tokens(batch, length), torch.ones(batch, length, dtype=torch.int64)
        mask[0, 5:] = 0
        for each in (ids, mask):
            bounded(bounded(each, 1, 64, name="batch"), 1, 512, axis=1, name="length")
        check_call(fast, model, input_ids=ids, attention_mask=mask)
    assert fast.stats().compiles == 1


def test_a_cache_that_is_passed_in_grows():
    model = llama().eval()
    fast, cache = compile(model), model(tokens(2, 3)).past_key_values
    for _ in range(5):
        assert check_call(fast, model, tokens(2, 1), past_key_values=cache).past_key_values is cache
    assert cache.get_seq_length() == 8
    assert fast.stats().compiles == 2
