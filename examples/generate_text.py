"""Continues a text with GPT-2. One compile serves the prompt and every length of the cache.

`./dev demo gpt2 "Once upon a time"` exports the model and runs this.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import dimguard


def load(path: str, context: int) -> dimguard.Model:
    """Raises if the model cannot take `context` tokens. The error says how many it can take."""
    return dimguard.load(
        path,
        dims={
            "batch": 1,
            "sequence": (1, context),
            "past": (0, context - 1),
            "total": (1, context),
        },
        assume=["total == past + sequence"],
    )


def continuation(model: dimguard.Model, prompt: list[int], context: int) -> Iterator[int]:
    """Greedy decoding: yields the likeliest token at each step, until the context is full."""
    session = model.session()
    unseen = prompt
    for total in range(len(prompt), context):
        [logits] = session.run([np.array([unseen]), np.ones([1, total], np.int64)], last_only=True)
        unseen = [int(logits.argmax())]
        yield unseen[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a decoder with a cache, as tests/zoo/export.py writes it")
    parser.add_argument("prompt", nargs="?", default="The best thing about a compiler is")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add (default: 40)")
    parser.add_argument("--context", type=int, default=1024, help="the most in all (default: 1024)")
    parser.add_argument("--tokenizer", help="a tokenizer.json (default: GPT-2's)")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(
        arguments.tokenizer or hf_hub_download("openai-community/gpt2", "tokenizer.json")
    )
    prompt = tokenizer.encode(arguments.prompt).ids
    if not 0 < len(prompt) < arguments.context or arguments.tokens < 1:
        parser.error("the prompt needs a token, and the context room for one more")

    model = load(arguments.model, arguments.context)
    tokens = continuation(model, prompt, arguments.context)
    added = [next(tokens)]
    compiles, start = model.stats().compiles, time.perf_counter()
    added += itertools.islice(tokens, arguments.tokens - 1)
    seconds = time.perf_counter() - start
    print(tokenizer.decode(prompt + added))
    print(
        f"after the first token: {len(added) - 1} more in {seconds:.2f} s, "
        f"and {model.stats().compiles - compiles} compiles",
        file=sys.stderr,
    )


if __name__ == "__main__":
    main()
