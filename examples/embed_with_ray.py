"""Embeds a text corpus on a Ray cluster. The model is compiled once, here, and the workers get the
artifact, so none of them compiles.

    pip install 'ray[data]' 'tokenizers<1'
    python embed_with_ray.py model.onnx tokenizer.json corpus.txt embeddings/

The model is a sentence encoder such as all-MiniLM-L6-v2, and the corpus has a text on each line.
The result is a folder of Parquet files. RAY_ADDRESS names a cluster; without it Ray starts one.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from tokenizers import Tokenizer

import dimguard

MAX_TEXTS = 64
MAX_TOKENS = 256

Batch = dict[str, NDArray[Any]]


def compile_encoder(path: Path, threads: int, target: str) -> dimguard.Model:
    """Compiles ahead of time for all declared sizes, so that the model pickles as an artifact."""
    batch, length = dimguard.load(path).info()["inputs"][0]["shape"]
    dims = {batch: (1, MAX_TEXTS), length: (1, MAX_TOKENS)}
    model = dimguard.load(path, dims=dims, cover=True, threads=threads, target=target)
    model.prepare()
    return model


def load_tokenizer(path: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    return tokenizer


def embed(model: dimguard.Model, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float32]:
    """Returns the mean of each text's token embeddings, scaled to unit length."""
    encodings = tokenizer.encode_batch(texts)
    mask = np.array([each.attention_mask for each in encodings])
    arrays = {
        "input_ids": np.array([each.ids for each in encodings]),
        "token_type_ids": np.array([each.type_ids for each in encodings]),
        "attention_mask": mask,
    }
    hidden = model.run([arrays[name] for name in model.input_names])[0]
    sums = np.einsum("blw,bl->bw", hidden, mask.astype(np.float32))
    unit: NDArray[np.float32] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return unit


class Worker:
    """Ray creates one instance in each worker process, and calls it with batches of rows."""

    def __init__(self, shipped: "ray.ObjectRef[tuple[dimguard.Model, Tokenizer]]") -> None:
        self.model, self.tokenizer = ray.get(shipped)

    def __call__(self, batch: Batch) -> Batch:
        texts = list(batch["text"])
        return batch | {
            "embedding": embed(self.model, self.tokenizer, texts),
            "worker": np.full(len(texts), os.getpid()),
            "compiles": np.full(len(texts), self.model.stats().compiles),
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("model", "tokenizer", "corpus", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    parser.add_argument(
        "--target", default="host", help="such as x86-64-v3, if the machines differ"
    )
    args = parser.parse_args()

    model = compile_encoder(args.model, args.threads, args.target)
    shipped = ray.put((model, load_tokenizer(args.tokenizer)))
    texts = ray.data.read_text(str(args.corpus.absolute()))
    embedded = texts.repartition(target_num_rows_per_block=MAX_TEXTS).map_batches(
        Worker,
        fn_constructor_args=[shipped],
        batch_size=MAX_TEXTS,
        compute=ray.data.ActorPoolStrategy(size=args.workers),
        num_cpus=args.threads,
    )
    embedded.write_parquet(str(args.out.absolute()))


if __name__ == "__main__":
    main()
