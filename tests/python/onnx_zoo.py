"""Writes the graphs in zoo/, with both of PyTorch's exporters. It needs torch and transformers.

The models are tiny, and their weights are left out: the tests fill in random ones.
"""

import tempfile
from pathlib import Path

import onnx
import torch
import transformers as hf

ZOO = Path(__file__).with_name("zoo")
LAYERS = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 32,
}
TEXT = {**LAYERS, "vocab_size": 8, "max_position_embeddings": 66}
EXAMPLE = {"b": 2, "s": 7, "past": 3, "total": 10, "t": 5, "h": 40, "w": 48, "samples": 400}
IDS = ("b", "s")


def encode(model, ids, mask):
    return model(input_ids=ids, attention_mask=mask).last_hidden_state


def decode(model, ids, mask, keys, values):
    cache = hf.DynamicCache()
    cache.update(keys, values, 0)
    result = model(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True)
    layer = result.past_key_values.layers[0]
    return result.logits, layer.keys, layer.values


def translate(model, ids, mask, given):
    return model(ids, mask, decoder_input_ids=given, use_cache=False).logits


def transcribe(model, features, given):
    return model(features, decoder_input_ids=given, use_cache=False).logits


def first_output(model, x):
    return model(x)[0]


def encoder(model):
    return model, encode, {"ids": IDS, "mask": IDS}


def decoder(model, heads):
    cache = ("b", heads, "past", 4)
    return model, decode, {"ids": IDS, "mask": ("b", "total"), "keys": cache, "values": cache}


def models():
    """By name: the model, how to call it, and its inputs' sizes."""
    t5 = hf.T5Config(vocab_size=8, d_model=16, d_kv=4, d_ff=32, num_layers=1, num_heads=4)
    resnet = hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic"
    )
    whisper = hf.WhisperConfig(
        vocab_size=8,
        num_mel_bins=8,
        d_model=24,
        encoder_layers=1,
        decoder_layers=1,
        max_source_positions=10,
        max_target_positions=64,
        pad_token_id=0,
    )
    wav2vec2 = hf.Wav2Vec2Config(
        **LAYERS,
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    )
    llama = hf.LlamaConfig(**TEXT, num_key_value_heads=2)
    vit = hf.ViTConfig(**LAYERS, image_size=16, patch_size=8)
    return {
        "bert": encoder(hf.BertModel(hf.BertConfig(**TEXT))),
        "roberta": encoder(hf.RobertaModel(hf.RobertaConfig(**TEXT))),
        "mpnet": encoder(hf.MPNetModel(hf.MPNetConfig(**TEXT))),
        "gpt2": decoder(hf.GPT2LMHeadModel(hf.GPT2Config(**TEXT)), 4),
        "llama": decoder(hf.LlamaForCausalLM(llama), 2),
        "t5": (
            hf.T5ForConditionalGeneration(t5),
            translate,
            {"ids": IDS, "mask": IDS, "given_ids": ("b", "t")},
        ),
        "whisper": (
            hf.WhisperForConditionalGeneration(whisper),
            transcribe,
            {"features": ("b", 8, 20), "ids": IDS},
        ),
        "resnet": (hf.ResNetModel(resnet), first_output, {"image": ("b", 3, "h", "w")}),
        "vit": (hf.ViTModel(vit), first_output, {"image": ("b", 3, 16, 16)}),
        "wav2vec2": (hf.Wav2Vec2Model(wav2vec2), first_output, {"sound": ("b", "samples")}),
    }


class Call(torch.nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def export(module, inputs, dynamo):
    example = tuple(
        torch.ones(
            [EXAMPLE.get(size, size) for size in sizes],
            dtype=torch.int64 if name.endswith(("ids", "mask")) else torch.float32,
        )
        for name, sizes in inputs.items()
    )
    dims = {
        name: {axis: size for axis, size in enumerate(sizes) if size in EXAMPLE}
        for name, sizes in inputs.items()
    }
    options = {"dynamic_shapes": (tuple(dims.values()),)} if dynamo else {"dynamic_axes": dims}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path = f"{folder}/model.onnx"
        torch.onnx.export(module, example, path, input_names=list(inputs), dynamo=dynamo, **options)
        return onnx.load(path)


def strip(model):
    """Drops the weights' data, and all that only describes the graph."""
    graph = model.graph
    graph.ClearField("value_info")
    for part in [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        node.ClearField("name")
    for weight in graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.raw_data) > 16:
            weight.ClearField("raw_data")
    return model


def main():
    for name, (model, call, inputs) in models().items():
        # The older exporter lacks an op that Whisper's mask needs.
        for exporter in ["dynamo"] if name == "whisper" else ["script", "dynamo"]:
            graph = export(Call(model, call).eval(), inputs, exporter == "dynamo")
            (ZOO / f"{name}_{exporter}.onnx").write_bytes(strip(graph).SerializeToString())


if __name__ == "__main__":
    main()
