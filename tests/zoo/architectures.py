"""The zoo's PyTorch modules: pretrained from a checkpoint, or tiny with random weights."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

Shape = tuple[int | str, ...]

LAYERS = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 32,
}
TEXT = {**LAYERS, "vocab_size": 50, "max_position_embeddings": 66}
RELATIVE = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}
# ModernBERT's second layer attends to a window of keys. Its default special tokens lie outside the
# tiny vocabulary.
LOCAL = {"num_hidden_layers": 2, "local_attention": 8} | {
    f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")
}
TOKENS: Shape = ("batch", "sequence")
TARGETS: Shape = ("batch", "target")


@dataclass(frozen=True)
class Architecture:
    model: Any
    call: Callable[..., Any]
    """Takes the inputs in order."""
    inputs: dict[str, Shape]
    outputs: list[str]


def load(kind: Any, checkpoint: str | None, **tiny: Any) -> Any:
    if checkpoint:
        return kind.from_pretrained(checkpoint, dtype="float32")
    return kind(kind.config_class(**tiny))


def encoder(model: Any) -> Architecture:
    def call(ids: Any, mask: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask).last_hidden_state

    inputs = {"input_ids": TOKENS, "attention_mask": TOKENS}
    return Architecture(model, call, inputs, ["last_hidden_state"])


def embedder(model: Any) -> Architecture:
    """Adds the mean pooling over unmasked tokens and the normalisation of sentence-transformers."""

    def call(ids: Any, mask: Any) -> Any:
        states = model(input_ids=ids, attention_mask=mask).last_hidden_state
        weights = mask.unsqueeze(-1).to(states.dtype)
        mean = (states * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        return torch.nn.functional.normalize(mean)

    return Architecture(
        model, call, {"input_ids": TOKENS, "attention_mask": TOKENS}, ["sentence_embedding"]
    )


def text_classifier(model: Any, *names: str) -> Architecture:
    inputs = dict.fromkeys(("input_ids", "attention_mask", *names), TOKENS)
    return Architecture(
        model,
        lambda *given: model(**dict(zip(inputs, given, strict=True))).logits,
        inputs,
        ["logits"],
    )


def decoder(model: Any) -> Architecture:
    def call(ids: Any, mask: Any, *past: Any) -> Any:
        cache = hf.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        result = model(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        return result.logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))

    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    shape = ("batch", heads, "past", config.hidden_size // config.num_attention_heads)
    parts = [f"{k}.{part}" for k in range(config.num_hidden_layers) for part in ("key", "value")]
    inputs: dict[str, Shape] = {"input_ids": TOKENS, "attention_mask": ("batch", "total")}
    inputs |= {f"past_key_values.{part}": shape for part in parts}
    return Architecture(model, call, inputs, ["logits", *(f"present.{part}" for part in parts)])


def classifier(model: Any, name: str, shape: Shape) -> Architecture:
    return Architecture(model, lambda x: model(x).logits, {name: shape}, ["logits"])


def t5(checkpoint: str | None) -> Architecture:
    tiny = {"vocab_size": 50, "d_model": 16, "d_kv": 4, "d_ff": 32, "num_layers": 1, "num_heads": 4}
    model = load(hf.T5ForConditionalGeneration, checkpoint, **tiny)

    def call(ids: Any, mask: Any, given: Any) -> Any:
        return model(ids, mask, decoder_input_ids=given, use_cache=False).logits

    inputs = {"input_ids": TOKENS, "attention_mask": TOKENS, "decoder_input_ids": TARGETS}
    return Architecture(model, call, inputs, ["logits"])


def whisper(checkpoint: str | None) -> Architecture:
    model = load(
        hf.WhisperForConditionalGeneration,
        checkpoint,
        vocab_size=50,
        num_mel_bins=8,
        d_model=24,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        max_source_positions=10,
        max_target_positions=64,
        pad_token_id=0,
    )

    # Without a mask, the decoder calls an op that the TorchScript exporter lacks.
    def call(features: Any, given: Any, mask: Any) -> Any:
        decoded = {"decoder_input_ids": given, "decoder_attention_mask": mask}
        return model(features, **decoded, use_cache=False).logits

    frames = ("batch", model.config.num_mel_bins, 2 * model.config.max_source_positions)
    inputs: dict[str, Shape] = {"input_features": frames}
    inputs |= {"decoder_input_ids": TARGETS, "decoder_attention_mask": TARGETS}
    return Architecture(model, call, inputs, ["logits"])


def cached_decoder(model: Any, heads: int, width: int, source: int | str) -> Architecture:
    """The decoder of an encoder-decoder model. Its cache of the encoder's states passes through."""
    decoder, head = model.get_decoder(), model.get_output_embeddings()
    config = decoder.config
    count = getattr(config, "decoder_layers", None) or config.num_decoder_layers

    def call(ids: Any, mask: Any, *past: Any) -> Any:
        own, encoders = hf.DynamicCache(), hf.DynamicCache()
        for layer in range(count):
            own.update(*past[4 * layer : 4 * layer + 2], layer)
            encoders.update(*past[4 * layer + 2 : 4 * layer + 4], layer)
        # Only the sizes of the encoder's states are read, since their keys and values are cached.
        states = past[2].new_zeros(ids.shape[0], past[2].shape[2], config.d_model)
        hidden = decoder(
            input_ids=ids,
            attention_mask=mask,
            encoder_hidden_states=states,
            past_key_values=hf.EncoderDecoderCache(own, encoders),
            use_cache=True,
        ).last_hidden_state
        present = [
            (mine.keys, mine.values, *past[4 * layer + 2 : 4 * layer + 4])
            for layer, mine in enumerate(own.layers)
        ]
        return head(hidden), *(tensor for layer in present for tensor in layer)

    lengths = {"decoder": "past", "encoder": source}
    shapes: dict[str, Shape] = {
        f"{layer}.{side}.{part}": ("batch", heads, length, width)
        for layer in range(count)
        for side, length in lengths.items()
        for part in ("key", "value")
    }
    inputs: dict[str, Shape] = {"input_ids": TOKENS, "attention_mask": ("batch", "total")}
    inputs |= {f"past_key_values.{name}": shape for name, shape in shapes.items()}
    return Architecture(model, call, inputs, ["logits", *(f"present.{name}" for name in shapes)])


def t5_decoder(checkpoint: str | None) -> Architecture:
    model = t5(checkpoint).model
    return cached_decoder(model, model.config.num_heads, model.config.d_kv, "source")


def whisper_decoder(checkpoint: str | None) -> Architecture:
    model = whisper(checkpoint).model
    config = model.config
    heads = config.decoder_attention_heads
    return cached_decoder(model, heads, config.d_model // heads, config.max_source_positions)


def name_from_timm(name: str) -> str:
    """Converts a weight's name in timm's ResNet to its name in transformers."""
    name = re.sub(r"^fc\.", "classifier.1.", name)
    name = re.sub(r"^(conv|bn)1\.", r"resnet.embedder.embedder.\1.", name)
    name = re.sub(r"^layer(\d)", lambda m: f"resnet.encoder.stages.{int(m[1]) - 1}.layers", name)
    name = re.sub(r"\.(conv|bn)(\d)\.", lambda m: f".layer.{int(m[2]) - 1}.{m[1]}.", name)
    name = name.replace("downsample.0", "shortcut.conv").replace("downsample.1", "shortcut.bn")
    return name.replace(".conv.", ".convolution.").replace(".bn.", ".normalization.")


def resnet(checkpoint: str | None) -> Architecture:
    widths, depth, labels = ([64, 128, 256, 512], 2, 1000) if checkpoint else ([8, 16], 1, 10)
    config = hf.ResNetConfig(
        embedding_size=widths[0],
        hidden_sizes=widths,
        depths=[depth] * len(widths),
        layer_type="basic",
        num_labels=labels,
    )
    model = hf.ResNetForImageClassification(config)
    if checkpoint:
        weights = load_file(hf_hub_download(checkpoint, "model.safetensors"))
        model.load_state_dict({name_from_timm(name): weight for name, weight in weights.items()})
    return classifier(model, "pixel_values", ("batch", 3, "height", "width"))


def vit(checkpoint: str | None) -> Architecture:
    model = load(hf.ViTForImageClassification, checkpoint, **LAYERS, image_size=16, patch_size=8)
    side = model.config.image_size
    return classifier(model, "pixel_values", ("batch", 3, side, side))


def wav2vec2(checkpoint: str | None) -> Architecture:
    model = load(
        hf.Wav2Vec2ForCTC,
        checkpoint,
        **LAYERS,
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    )
    return classifier(model, "input_values", ("batch", "samples"))


ARCHITECTURES: dict[str, Callable[[str | None], Architecture]] = {
    "bert": lambda checkpoint: encoder(load(hf.BertModel, checkpoint, **TEXT)),
    "roberta": lambda checkpoint: encoder(load(hf.RobertaModel, checkpoint, **TEXT)),
    "mpnet": lambda checkpoint: encoder(load(hf.MPNetModel, checkpoint, **TEXT)),
    "distilbert": lambda checkpoint: encoder(
        load(hf.DistilBertModel, checkpoint, **TEXT, hidden_dim=32)
    ),
    "deberta": lambda checkpoint: encoder(load(hf.DebertaV2Model, checkpoint, **TEXT, **RELATIVE)),
    "modernbert": lambda checkpoint: encoder(
        load(hf.ModernBertModel, checkpoint, **(TEXT | LOCAL))
    ),
    "embedder": lambda checkpoint: embedder(load(hf.BertModel, checkpoint, **TEXT)),
    "reranker": lambda checkpoint: text_classifier(
        load(hf.BertForSequenceClassification, checkpoint, **TEXT), "token_type_ids"
    ),
    "classifier": lambda checkpoint: text_classifier(
        load(hf.DistilBertForSequenceClassification, checkpoint, **TEXT, hidden_dim=32)
    ),
    "gpt2": lambda checkpoint: decoder(load(hf.GPT2LMHeadModel, checkpoint, **TEXT)),
    "llama": lambda checkpoint: decoder(
        load(hf.LlamaForCausalLM, checkpoint, **TEXT, num_key_value_heads=2)
    ),
    "t5": t5,
    "t5_decoder": t5_decoder,
    "whisper": whisper,
    "whisper_decoder": whisper_decoder,
    "resnet": resnet,
    "vit": vit,
    "wav2vec2": wav2vec2,
}
