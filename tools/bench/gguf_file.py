"""Writes a Llama checkpoint for llama.cpp, with every matrix in Q4_0."""

import json
from pathlib import Path
from typing import Any

from numpy.typing import NDArray


def with_pairs_adjacent(weight: NDArray[Any], heads: int) -> NDArray[Any]:
    """Reorders for RoPE: the checkpoint pairs a head's two halves, llama.cpp adjacent rows."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_gguf(checkpoint: Path, path: Path) -> None:
    import gguf
    from safetensors.torch import load_file

    config = json.loads((checkpoint / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    four_bits = gguf.GGMLQuantizationType.Q4_0
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        weight = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):
            weight = with_pairs_adjacent(weight, count)
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if weight.ndim == 1:
            writer.add_tensor(gguf_name, weight)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(weight, four_bits), raw_dtype=four_bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)
