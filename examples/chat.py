"""Talks with 4-bit SmolLM2-135M-Instruct. A session keeps its cache, and one compile serves all.

`./dev demo chat` exports the model and runs this. An empty line or Ctrl-D ends the talk.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import dimguard

CONTEXT = 8192
SYSTEM = "You are a helpful AI assistant."
END_OF_TURN = "<|im_end|>"


class Chat:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.encode_special_tokens = True  # What the user types stays text.
        self.model = dimguard.load(
            folder / "model.onnx",
            dims={
                "batch_size": 1,
                "sequence_length": (1, CONTEXT),
                "past_sequence_length": (0, CONTEXT - 1),
                "total_sequence_length": (1, CONTEXT),
                "kv_cache_dim": 64,
            },
            assume=["total_sequence_length == past_sequence_length + sequence_length"],
        )
        self.session = self.model.session()
        self.unread = self.opening("system", SYSTEM) + self.closing()

    def special(self, name: str) -> int:
        token = self.tokenizer.token_to_id(name)
        if token is None:
            raise SystemExit(f"The tokenizer has no {name}, so this is not a model for chat.")
        return int(token)

    def opening(self, role: str, text: str = "") -> list[int]:
        start = self.special("<|im_start|>")
        return [start, *self.tokenizer.encode(f"{role}\n{text}").ids]

    def closing(self) -> list[int]:
        return [self.special(END_OF_TURN), *self.tokenizer.encode("\n").ids]

    def next_token(self) -> int:
        """Feeds the unread tokens to the model, and returns the likeliest next token."""
        mask = np.ones([1, self.session.length + len(self.unread)], np.int64)
        [logits] = self.session.run([np.array([self.unread]), mask], last_only=True)
        return int(logits.argmax())

    def answer(self, question: str, max_tokens: int) -> Iterator[str]:
        """Yields the answer's text, one token at a time."""
        asked = self.opening("user", question) + self.closing() + self.opening("assistant")
        if self.session.length + len(self.unread) + len(asked) + max_tokens > CONTEXT:
            raise SystemExit(f"The model reads at most {CONTEXT} tokens, and the talk is too long.")
        self.unread += asked
        text = DecodeStream(skip_special_tokens=True)
        for _ in range(max_tokens):
            token = self.next_token()
            self.unread = []
            if token == self.special(END_OF_TURN):
                break
            self.unread = [token]
            yield text.step(self.tokenizer, token) or ""
        self.unread += self.closing()


def typed_lines() -> Iterator[str]:
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline().strip()):
            return
        yield line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as tests/zoo/chat_model.py writes it")
    parser.add_argument("questions", nargs="*", metavar="TEXT", help="in place of typing")
    parser.add_argument("--tokens", type=int, default=256, help="in an answer (default: 256)")
    arguments = parser.parse_args()
    chat = Chat(arguments.folder)
    first_compiles = None
    for question in arguments.questions or typed_lines():
        pieces = chat.answer(question, arguments.tokens)
        first = next(pieces, "")
        if first_compiles is None:
            first_compiles = chat.model.stats().compiles
        start, count = time.perf_counter(), -1
        for piece in itertools.chain([first], pieces):
            print(piece, end="", flush=True)
            count += 1
        speed = count / (time.perf_counter() - start)
        compiles = chat.model.stats().compiles - first_compiles
        print(flush=True)
        note = f"{speed:.0f} tokens a second, and {compiles} compiles since the first token"
        print(f"[{note}]", file=sys.stderr)


if __name__ == "__main__":
    main()
