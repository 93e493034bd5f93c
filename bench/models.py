"""The models that several rows use. Real ones come from the zoo, which caches its exports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from common import minilm_path
from engines import Model
from numpy.typing import NDArray

MINILM_DIMS = {"batch_size": (1, 64), "sequence_length": (1, 512)}


def minilm_module() -> Any:
    """As a function of plain tensors, which every way of capturing accepts."""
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


def minilm() -> Model:
    return Model(minilm_path(), MINILM_DIMS, minilm_module)


def from_zoo(name: str, dims: Mapping[str, tuple[int, int]], assume: Sequence[str] = ()) -> Model:
    from architectures import ARCHITECTURES
    from catalogue import ZOO
    from export import Exportable, provide

    def module() -> Any:
        return Exportable(ARCHITECTURES[name](ZOO[name].checkpoint)).eval()

    [path] = provide(name, ["script"], small=False)
    return Model(str(path), dims, None if ZOO[name].published else module, assume)


def normal(*sizes: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(sizes, np.float32)
