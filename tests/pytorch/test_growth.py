"""The cache that grows in place under `generate`, and that nothing can tell from eager's."""

import copy

import pytest
import torch
import transformers as hf
from compare import assert_same
from test_models import TEXT, tokens

import dimguard
from dimguard.torch import _growth, compile


def tensors_in(cache):
    return [each for layer in cache.layers for each in (layer.keys, layer.values)]


def assert_alike(got, wanted, tolerance=1e-5):
    assert_same(got, wanted, tolerance)
    for a, b in zip(got, wanted, strict=True):
        assert (a.stride(), a.untyped_storage().nbytes()) == (
            b.stride(),
            b.untyped_storage().nbytes(),
        )


def test_it_grows_only_where_the_users_code_cannot_reach_it():
    class Own(hf.LlamaForCausalLM):
        pass

    def grows(kind=hf.LlamaForCausalLM, **options):
        method = kind(hf.LlamaConfig(**TEXT)).generate
        return _growth.hides_its_cache(method, [tokens(1, 2)], options)

    cache = {"past_key_values": hf.DynamicCache()}
    callbacks = {"streamer": hf.TextStreamer(None), "prefix_allowed_tokens_fn": max}
    callbacks["logits_processor"] = hf.LogitsProcessorList([max])
    callbacks["stopping_criteria"] = (max,)
    assert grows(**cache, eos_token_id=[1, 2])
    assert grows(**callbacks)
    assert not any(grows(**cache, **{name: each}) for name, each in callbacks.items())
    assert not grows(custom_generate=max)
    assert not grows(Own)
    assert not grows(past_key_values=type("Own", (hf.DynamicCache,), {})())


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(9, 4)

    def forward(self, cache, ids, scale):
        keys, _ = cache.update(self.table(ids), self.table(ids) * scale, 0)
        return keys.sum(2)

    def generate(self, script):
        """Runs a script that takes a function to step with, and a cache."""
        cache = hf.DynamicCache()
        cache.update(*(self.table(torch.full([2, 3, 2], k)) for k in (0, 1)), 0)
        return script(lambda cache, k: self(cache, torch.full([2, 3, 1], k), 2), cache)


@pytest.fixture(scope="module")
def decoder():
    return compile(Decoder(), freeze=True)


def held(step, cache):
    kept = [each for k in range(4) for each in (step(cache, k), *tensors_in(cache))]
    kept[4].add_(1)  # It must show in no earlier or later cache.
    return [*kept, step(cache, 5), *tensors_in(cache)]


def written(step, cache):
    step(cache, 1)
    cache.layers[0].keys.view(-1)[::5] = 7
    return [step(cache, 2), *tensors_in(cache)]


def forked(step, cache):
    step(cache, 1)
    other = copy.copy(cache)
    other.layers = [copy.copy(cache.layers[0])]
    sums = [step(cache, 2), step(other, 3), step(cache, 4), step(other, 5)]
    return [*sums, *tensors_in(cache), *tensors_in(other)]


def copied(step, cache):
    step(cache, 1)
    other = copy.deepcopy(cache)
    return [step(cache, 2), step(other, 3), *tensors_in(cache), *tensors_in(other)]


def cropped(step, cache):
    step(cache, 1), step(cache, 2)
    cache.crop(-1)
    views = tensors_in(cache)
    return [*views, step(cache, 3), *tensors_in(cache)]


def failed(step, cache):
    step(cache, 1)
    with pytest.raises((IndexError, dimguard.Error)):
        step(cache, 99)
    return [step(cache, 2), *tensors_in(cache)]


@pytest.mark.parametrize("script", [held, written, forked, copied, cropped, failed])
def test_what_is_done_between_steps_gives_eagers_result(script, decoder, copies, monkeypatch):
    monkeypatch.setattr(_growth, "hides_its_cache", lambda *_: True)
    assert_alike(decoder.generate(script), decoder.original.generate(script))
    assert copies["in"] == 2 * (2 * 3 * 2 * 4) * 4


def test_the_users_own_method_gets_ordinary_tensors(decoder, copies):
    def script(step, cache):
        step(cache, 1)
        return type(cache.layers[0].keys)

    assert decoder.generate(script) is torch.Tensor
    assert copies == {"in": 0, "out": 0}


class Changer(torch.nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return self.change(torch.cat([x, x[:, :1] + 1], 1))

    def generate(self, x):
        steps = [self(x)]
        for _ in range(2):
            steps.append(self(steps[-1][0]))
        return [each for step in steps for each in step]


@pytest.mark.parametrize(
    ("change", "grows"),
    [(lambda y: [y, y * 2], True), (lambda y: [y.mul_(2)], False), (lambda y: [y, y[0]], False)],
    ids=["bfloat16", "written", "viewed"],
)
def test_only_a_plain_append_is_kept_in_place(change, grows, copies, monkeypatch):
    monkeypatch.setattr(_growth, "hides_its_cache", lambda *_: True)
    model, x = Changer(change), torch.ones(2, 3, dtype=torch.bfloat16)
    fast = compile(model, dims={"x[0]": 2, "x[1]": (2, 8)})
    assert_same(fast.generate(x), model.generate(x))
    assert copies["in"] == x.nbytes * grows
    if grows:
        assert [each["kind"] for each in fast.check(x)["state"]] == ["grows"]
