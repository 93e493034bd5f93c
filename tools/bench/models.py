"""The models and inputs that several benchmarks use. Real models come from the zoo."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from engines import Inputs, Model
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

MINILM_DIMS = {"batch_size": (1, 64), "sequence_length": (1, 512)}
MINILM_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
MINILM_SIZES = [(1, 8), (1, 16), (1, 128), (8, 128), (1, 512), (32, 32)]
LAYER_WIDTH = 8

Batch = dict[str, NDArray[np.int64]]


def minilm_path() -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def token_batch(batch: int, length: int) -> Batch:
    """Random tokens. Every row but the first is padded at random."""
    draw = np.random.default_rng([batch, length])
    lengths = np.append(length, draw.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = draw.integers(1000, 30000, mask.shape) * mask
    return dict(zip(MINILM_INPUTS, (ids, mask, np.zeros_like(mask)), strict=True))


def ones_batch(batch: int, length: int) -> Batch:
    """All ones, as `dimguard bench` fills integer inputs."""
    return dict.fromkeys(MINILM_INPUTS, np.ones((batch, length), np.int64))


def minilm_module() -> Any:
    """MiniLM as a module of plain tensors, which every capture method accepts."""
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()

    class Encoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: Any, mask: Any, types: Any) -> Any:
            return self.model(ids, mask, types).last_hidden_state

    return Encoder()


def minilm(dims: Mapping[str, tuple[int, int]] = MINILM_DIMS) -> Model:
    return Model(minilm_path(), dims, minilm_module)


def from_zoo(name: str, dims: Mapping[str, tuple[int, int]], assume: Sequence[str] = ()) -> Model:
    from architectures import ARCHITECTURES
    from catalogue import ZOO
    from export import Exportable, provide

    def module() -> Any:
        return Exportable(ARCHITECTURES[name](ZOO[name].checkpoint)).eval()

    [path] = provide(name, ["script"], small=False)
    return Model(str(path), dims, None if ZOO[name].published else module, assume)


def write_graph(path: Path, graph: str, weights: Inputs | None = None) -> str:
    """An ONNX file, from a graph's inputs, outputs and nodes in ONNX's syntax."""
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> graph {graph}')
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return str(path)


def write_layers(path: Path, layers: int) -> str:
    """Each layer is `a * b + c`, on tensors of n rows."""
    tensor = f"float[n, {LAYER_WIDTH}]"
    body = "".join(f"p{k} = Mul(a{k}, b)  a{k + 1} = Add(p{k}, c)\n" for k in range(layers))
    inputs = f"{tensor} a0, {tensor} b, {tensor} c"
    return write_graph(path, f"({inputs}) => ({tensor} a{layers}) {{ {body} }}")


def normal(*sizes: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(sizes, np.float32)
