"""A compiled module stands wherever its original did, and its methods call the compiled forward."""

import copy
import inspect
import pickle
import re
import weakref

import pytest
import torch
import transformers as hf
from compare import assert_same, check_call
from test_growth import assert_alike, tensors_in
from test_models import TEXT, tokens
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

import dimguard
from dimguard.torch import Compiled, compile


class Base(nn.Module):
    def twice(self, x):
        return self(self.forward(x))


class Scaler(Base):
    def __init__(self):
        super().__init__()
        self.linear, self.config, self.uses = nn.Linear(2, 2), {"width": 2}, 0

    def forward(self, x, factor=2):
        return self.linear(x) * factor

    def twice(self, x):
        self.uses += isinstance(self, Scaler)
        return super().twice(x)

    def itself(self):
        return self


def test_it_is_a_submodule_with_the_originals_attributes():
    inner = Scaler()
    outer, x = nn.Sequential(inner, nn.ReLU()), torch.randn(3, 2)
    wanted = outer(x)
    outer[0] = fast = compile(inner)
    assert isinstance(fast, nn.Module)
    assert isinstance(fast, Compiled)
    assert_same(outer(x), wanted)
    assert fast.stats().calls == 1
    assert (fast.config, fast.linear) == (inner.config, inner.linear)
    assert list(inspect.signature(fast.forward).parameters) == ["x", "factor"]
    fast.config = None
    assert inner.config is None
    del fast.config
    assert not hasattr(fast, "config")


@pytest.mark.parametrize("outer", [compile, lambda m: torch.compile(m, backend="dimguard")])
def test_a_compiled_submodule_is_compiled_again_with_its_parent(outer):
    inner, x = Scaler(), torch.randn(3, 2)
    fast = compile(inner)
    assert_same(outer(nn.Sequential(fast, nn.Tanh()))(x), inner(x).tanh())
    assert fast.stats().compiles == 0


def test_state_dict_to_and_eval_are_as_on_torch_compiles_result():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    fast, theirs = compile(model), torch.compile(model)
    assert list(fast.state_dict()) == list(theirs.state_dict())
    assert fast.eval() is fast
    assert (fast.training, model.training, model[1].training) == (False, False, False)
    check_call(fast, model, torch.randn(3, 2))
    assert fast.to(torch.float64) is fast
    check_call(fast, model, torch.randn(3, 2, dtype=torch.float64))
    assert (len(fast), fast[1], list(fast)) == (2, model[1], list(model))


@pytest.mark.parametrize("freeze", [False, True])
def test_a_loaded_state_dict_is_seen(freeze):
    model, x = nn.Linear(64, 64), torch.randn(3, 64)
    fast = compile(model, freeze=freeze)
    check_call(fast, model, x)
    nn.Sequential(fast).load_state_dict(nn.Sequential(compile(nn.Linear(64, 64))).state_dict())
    check_call(fast, model, x)


def test_methods_call_the_compiled_forward_and_change_the_original():
    model = Scaler()
    fast = compile(model)
    for n in (3, 4, 5):
        check_call(fast.twice, model.twice, torch.randn(n, 2))
    assert (fast.stats().calls, fast.stats().compiles, model.uses) == (6, 1, 6)
    assert fast.itself() is fast
    assert (type(model), "forward" in vars(model)) == (Scaler, False)


def test_a_call_of_forward_runs_no_hook():
    model = Scaler()
    model.register_forward_hook(lambda module, args, result: result + 10)
    fast, x = compile(model), torch.randn(3, 2)
    check_call(fast.twice, model.twice, x)
    fast.register_forward_hook(lambda module, args, result: -result)
    assert_same(fast(x), -model(x))


def test_copies_are_modules_too():
    fast, x = compile(Scaler()), torch.randn(3, 2)
    wanted = fast.twice(x)
    for other in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert other.linear is not fast.linear
        assert_same(other.twice(x), wanted)


def test_a_copy_keeps_the_hooks_and_buffers_of_the_compiled_module():
    model, x = Scaler(), torch.randn(3, 2)
    fast = compile(model)
    fast.register_buffer("offset", torch.ones(2))
    fast.register_forward_hook(add_offset)
    for other in (copy.copy(fast), copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert_same(other(x), model(x) + 1)
    assert copy.deepcopy(fast).offset is not fast.offset


def add_offset(module, _, result):
    return result + module.offset


def test_a_copy_of_a_module_that_copies_itself_has_weights_of_its_own():
    model, x = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), torch.randn(3, 2)
    other = copy.deepcopy(compile(model))
    other.bias.add_(1)
    assert_same(other(x), model(x) + 1)
    assert other.stats().calls == 1


class Stack(nn.Sequential):
    count = 0

    def sliced(self, x):
        return self[:1](x)

    def rebuilt(self, x):
        return type(self)(nn.Tanh())(x)

    def replicated(self, x):
        other = self._replicate_for_data_parallel()
        del other[1]
        return other(x)

    def looked_up(self, x):
        return x * {Stack: 2}.get(type(self), 0) * OWNERS.get(self, 0)

    def counted(self):
        type(self).count += 1
        self.__class__.count += 1


class Constrained(nn.Linear):
    def constrained(self, x):
        nn.utils.parametrize.register_parametrization(self, "bias", nn.Softplus())
        return self(x), self.bias


OWNERS = weakref.WeakKeyDictionary()


@pytest.mark.parametrize("method", ["sliced", "rebuilt", "replicated", "looked_up"])
def test_a_method_has_the_originals_class_and_identity(method):
    model = Stack(nn.Linear(2, 2), nn.Sigmoid())
    OWNERS[model] = 3
    check_call(getattr(compile(model), method), getattr(model, method), torch.randn(3, 2))


def is_known(module):
    return module is Known.one and type(module) is Known


class KnownBase(nn.Identity):
    def inherited(self):
        return self is Known.one

    def another(self):
        return self is Known.one


class Known(KnownBase):
    one = None

    def direct(self):
        return self is Known.one and type(self) is Known

    def passed_on(self):
        return is_known(self)

    def in_a_closure(self):
        return all(is_known(self) for _ in range(1))

    def inherited(self):
        return super().inherited()

    def through_super(self):
        return super().another()

    @torch.no_grad()
    def decorated(self):
        return is_known(self)

    @property
    def as_a_property(self):
        return is_known(self)

    @classmethod
    def of_the_class(cls):
        return cls is Known

    def get_encoder(self):
        return self.encoder

    def of_the_encoder(self):
        return self.get_encoder() is self.encoder

    @torch.no_grad()
    def nested(self, x):
        found = [self.direct(), self.as_a_property, self.of_the_class(), self.of_the_encoder()]
        self.apply(lambda module: found.append(module is self.encoder or is_known(module)))
        return all(found) and [self(x) for _ in range(2)]


def test_no_method_can_tell_self_from_the_original(monkeypatch):
    monkeypatch.setattr(Known, "one", Known())
    Known.one.encoder = nn.Tanh()
    fast, x = compile(Known.one), torch.ones(2)
    names = "direct passed_on in_a_closure inherited through_super decorated of_the_encoder"
    assert [name for name in names.split() if not getattr(fast, name)()] == []
    assert_same(fast.nested(x), [x, x])
    assert fast.stats().calls == 2


class Patched(nn.Module):
    scale = 2

    def forward(self, x):
        return x * self.scale

    def scaled(self, _module, _args, y):
        return y * self.scale

    def add_hook(self):
        self.register_forward_hook(self.scaled)

    def keep(self):
        self.kept = self.forward

    def plus_one(self, x):
        old = self.forward
        self.forward = lambda x: old(x) + 1
        y = self(x)
        del self.forward
        return y

    def spread(self, *args):
        return self.forward(*args) + self.forward(args[0])


def test_a_method_that_is_stored_is_the_originals():
    fast, x = compile(Patched()), torch.ones(1)
    assert (fast.plus_one(x), fast.spread(x), fast.stats().calls) == (3, 4, 2)
    fast.add_hook()
    fast.keep()
    other = copy.deepcopy(fast.original)
    other.scale = 5
    assert (other(x), other.kept(x)) == (25, 5)


class Fetching(nn.Module):
    scale = 2

    def forward(self, x):
        return x * self.scale

    def scaled(self, x):
        return x * self.scale

    def keep_by_name(self, name):
        self.kept = getattr(self, name)

    def keep_by_literal(self, _):
        self.kept = getattr(self, "scaled", None)

    def shifted(self, x):
        return self(x) + getattr(self, "shift", 1)


@pytest.mark.parametrize("keep", ["keep_by_name", "keep_by_literal"])
def test_a_method_that_getattr_gives_is_the_originals(keep):
    fast, x = compile(Fetching()), torch.ones(1)
    assert (fast.shifted(x), fast.stats().calls) == (3, 1)
    getattr(fast, keep)("scaled")
    assert fast.original.kept.__self__ is fast.original
    other = copy.deepcopy(fast.original)
    other.scale = 5
    assert other.kept(x) == 5


def test_a_method_changes_the_originals_class(monkeypatch):
    monkeypatch.setattr(Stack, "count", 0)
    compile(Stack()).counted()
    assert Stack.count == 2
    model, x = Constrained(2, 2), torch.randn(3, 2)
    wanted = copy.deepcopy(model).constrained(x)
    assert_same(compile(model).constrained(x), wanted)
    assert_same((model(x), model.bias), wanted)


def test_what_is_added_to_it_is_added_to_the_original():
    model, x = nn.Sequential(nn.Linear(2, 2)), torch.randn(3, 2)
    fast, wanted = compile(model), model(x).tanh()
    fast.add_module("last", nn.Tanh())
    fast.register_parameter("gain", gain := nn.Parameter(torch.ones(2)))
    assert_same(fast(x), wanted)
    assert model.gain is gain


def test_frozen_weights_follow_changes_in_place():
    model, x = nn.Linear(64, 64), torch.randn(3, 64)
    fast = compile(model, freeze=True)
    for change in [
        lambda: None,
        fast.reset_parameters,
        lambda: model.load_state_dict(nn.Linear(64, 64).state_dict()),
    ]:
        change()
        check_call(fast, model, x)
        check_call(fast, model, x)
    assert fast.stats().compiles == 3
    assert fast.guards()["causes"][0]["fix"] == "compile without freeze=True"


def test_new_weights_cannot_take_the_address_of_frozen_ones():
    model, x = nn.Linear(64, 64), torch.randn(3, 64)
    fast = compile(model, freeze=True)
    check_call(fast, model, x)
    old = StorageWeakRef(model.weight.untyped_storage())
    fast.bfloat16().float()
    assert not old.expired()  # Whether freed memory is given out again is up to the allocator.
    check_call(fast, model, x)


def test_weights_of_another_dtype_at_the_same_address_are_seen():
    weight = torch.ones(2, dtype=torch.float16)
    fast = compile(lambda x: x * weight.float())
    assert fast(torch.ones(2)).tolist() == [1, 1]
    weight.data = weight.view(torch.bfloat16)
    assert fast(torch.ones(2)).tolist() == [2**-7] * 2


def bert_in(folder, kind):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
    hf.BertTokenizer({word: k for k, word in enumerate(words)}).save_pretrained(folder)
    kind(hf.BertConfig(**TEXT, initializer_range=0.3)).save_pretrained(folder)
    return str(folder)


def test_the_line_for_sentence_transformers(tmp_path):
    from sentence_transformers import SentenceTransformer  # Its import takes seconds.

    model = SentenceTransformer(bert_in(tmp_path, hf.BertModel), device="cpu")
    fast = compile(model, freeze=True)
    for texts in (["a b", "c d e f"], ["g h a b c d", "e", "f g"]):
        check_call(fast.encode, model.encode, texts, convert_to_tensor=True, tolerance=1e-4)
    assert (fast.stats().calls, fast.stats().compiles) == (2, 1)


def test_the_line_for_a_pipeline(tmp_path):
    folder = bert_in(tmp_path, hf.BertForSequenceClassification)
    pipe, texts = hf.pipeline("text-classification", folder, device="cpu"), ["a b c", "d e f"]
    wanted = pipe(texts)
    pipe.model = compile(pipe.model, freeze=True)
    assert pipe(texts) == [each | {"score": pytest.approx(each["score"], 1e-4)} for each in wanted]
    assert pipe.model.stats().calls == 2


def llama():
    config = hf.LlamaConfig(**TEXT | {"num_hidden_layers": 3}, num_key_value_heads=2)
    return hf.LlamaForCausalLM(config), lambda n: {"input_ids": tokens(1, n)}


def t5():
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = hf.T5Config(vocab_size=99, decoder_start_token_id=0, **sizes)
    return hf.T5ForConditionalGeneration(config), lambda n: {"input_ids": tokens(2, n)}


def whisper():
    sizes = {"d_model": 16, "num_mel_bins": 4, "max_source_positions": 8, "vocab_size": 99}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 16}
    ids = {f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")}
    config = hf.WhisperConfig(**sizes, **ids, begin_suppress_tokens=None)
    model = hf.WhisperForConditionalGeneration(config)
    return model, lambda _: {"input_features": torch.randn(1, 4, 16)}


@pytest.mark.parametrize(("make", "most"), [(llama, 2), (t5, 4), (whisper, 4)])
def test_generate_gives_eagers_tokens_and_logits(make, most, copies):
    model, inputs = make()
    fast = compile(model.eval(), freeze=True)
    options = {"min_new_tokens": 6, "max_new_tokens": 6, "do_sample": False}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    for length in (5, 9):
        given = inputs(length)
        copies.update({"in": 0, "out": 0})
        got, wanted = (each.generate(**given, **options) for each in (fast, model))
        assert_same(
            (got["sequences"], got["logits"]), (wanted["sequences"], wanted["logits"]), 1e-4
        )
    assert fast.stats().calls == (14 if model.config.is_encoder_decoder else 12)
    assert fast.stats().compiles <= most
    caches = [each["past_key_values"] for each in (got, wanted)]
    caches = [tensors_in(getattr(each, "self_attention_cache", each)) for each in caches]
    assert_alike(*caches, 1e-4)
    # The cache is copied after the prompt, and for the result, but not by the five steps between.
    size, length = sum(each.nbytes for each in caches[1]), caches[1][0].size(2)
    assert copies == {"in": size // length * (length - 5), "out": size}


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(2, 2), nn.Linear(2, 1)

    def get_encoder(self):
        return self.encoder

    def forward(self, memory):
        return self.head(memory)

    def generate(self, x):
        return self(self.get_encoder()(x))


def test_the_encoder_is_compiled_under_its_own_declarations():
    model = Translator()
    fast = compile(model, dims={"input[0]": (1, 8), "memory[0]": (1, 16)})
    for n in (3, 1, 8):
        check_call(fast.generate, model.generate, torch.randn(n, 2))
    assert (fast.stats().calls, fast.stats().compiles) == (6, 2)
    assert "encoder" in fast.guards()["variants"][1]["cause"]
    with pytest.raises(dimguard.ConstraintViolationError, match=r"input\[0\]"):
        fast.generate(torch.randn(9, 2))
    model.encoder = nn.Linear(2, 2)
    check_call(fast.generate, model.generate, torch.randn(3, 2))


def test_sampled_beams_on_a_padded_batch_are_eagers(copies):
    config = hf.LlamaConfig(**TEXT, num_key_value_heads=2, initializer_range=0.3, pad_token_id=0)
    model, ids, replies = hf.LlamaForCausalLM(config).eval(), tokens(2, 5), []
    mask = torch.arange(5) >= torch.tensor([[2], [0]])
    options = {"attention_mask": mask.long(), "num_beams": 2, "do_sample": True}
    for each in (compile(model, freeze=True), model):
        torch.manual_seed(1)
        replies.append(each.generate(ids * mask, min_new_tokens=6, max_new_tokens=6, **options))
    assert_same(*replies)
    assert copies["in"] * 6 == copies["out"] * 5 > 0  # The first reordering ends growth in place.


def add_first(cache):
    return [each.sum() + cache[0].sum() for each in cache]


def cache_of(*lengths):
    return [torch.randn(2, n) for n in lengths]


def shapes_in(fast):
    return [tuple(each["shape"]) for each in fast.guards()["variants"][-1]["inputs"]]


def test_many_tensors_of_one_shape_share_dims_until_a_call_parts_them():
    fast = compile(add_first, policy="dynamic")
    for n in (3, 4):
        check_call(fast, add_first, cache_of(*[n] * 14))
    assert set(shapes_in(fast)) == {("cache.*[0]", "cache.*[1]")}
    for lengths in ([3] * 7 + [5] * 7, [6] * 7 + [2] * 7):
        check_call(fast, add_first, cache_of(*lengths))
    assert (len(set(shapes_in(fast))), fast.stats().compiles) == (2, 2)
    for n in (2, 3):
        check_call(fast, add_first, cache_of(*[n] * 13, 5))
    assert (len(set(shapes_in(fast))), fast.stats().compiles) == (8, 3)


def test_shared_dims_take_bounds_and_are_then_required_to_be_equal():
    fast = compile(add_first, dims={"cache.*[1]": (1, 8)})
    for n in (3, 1, 8):
        check_call(fast, add_first, cache_of(*[n] * 6))
    assert fast.stats().compiles == 1
    with pytest.raises(dimguard.ConstraintViolationError):
        fast(cache_of(*[9] * 6))
    with pytest.raises(dimguard.InputError, match=r"is 3 at cache\.0\[1\] but 4 at cache\.5\[1\]"):
        fast(cache_of(3, 3, 3, 3, 3, 4))


def test_shared_bounds_are_dropped_only_for_a_cache_without_tensors():
    fast = compile(lambda x, cache: x + len(cache), dims={"cache.*[1]": (1, 8)})
    assert fast(torch.ones(()), []) == 1
    with pytest.raises(dimguard.DeclarationError, match=r"no dim named 'cache\.\*\[1\]'"):
        fast(torch.ones(()), cache_of(30, 30, 30, 4, 4, 4))


@pytest.mark.parametrize("how", ["mark", "dims", "no_recompile"])
def test_no_promise_rests_on_dims_being_shared(how):
    first = cache_of(*[3] * 7)
    options = {"dims": {"cache.6[1]": (1, 8)}} if how == "dims" else {}
    if how == "mark":
        dimguard.torch.mark_dynamic(first[6], 1, min=1, max=8)
    fast = compile(add_first, policy="dynamic", no_recompile=how == "no_recompile", **options)
    for cache in (first, cache_of(*[3] * 6, 8)):
        check_call(fast, add_first, cache)
    assert fast.stats().compiles == 1


class Batch:
    """As a tokenizer's result, which keeps an object of Rust's for each text."""

    def __init__(self, count):
        self.ids, self.encodings = torch.randn(count), [re.compile(str(k)) for k in range(count)]


def test_objects_that_no_capture_can_hold_pass_through_untouched():
    def encode(batch):
        batch.doubled = batch.ids * 2 if batch.encodings is not None else None
        return batch

    fast = compile(encode, policy="dynamic")
    for batch in map(Batch, (2, 3, 4)):
        encodings = batch.encodings
        assert fast(batch) is batch
        assert batch.encodings is encodings
        assert_same(batch.doubled, batch.ids * 2)
    assert fast.stats().compiles == 1


def caught(encodings):
    try:
        return len(encodings)
    except Exception:
        return 0


def matched(encodings):
    match encodings:
        case [_, _]:
            return 1
    return 0


@pytest.mark.parametrize(
    "use",
    [
        *(caught, matched, bool, lambda x: x[0].groups, lambda x: isinstance(x, list)),
        *(lambda x: type(x) is list, lambda x: x == [], lambda x: len(f"{x}")),
    ],
)
def test_any_use_of_them_is_refused(use):
    with pytest.raises(dimguard.UnsupportedError, match="neither take nor give a Pattern"):
        compile(lambda batch: batch.ids + use(batch.encodings))(Batch(2))
