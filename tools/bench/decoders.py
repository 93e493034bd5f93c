"""Engines that generate text, behind one interface. Each uses its fastest documented setup."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

CONTEXT = 2048

Tokens = NDArray[np.int64]


class Decoder(Protocol):
    def start(self, prompt: Tokens) -> None:
        """Forgets what came before, reads the prompt and picks the likeliest next token."""

    def step(self) -> None:
        """Reads the token that it picked, and picks the next."""


class Dimguard:
    def __init__(self, folder: Path, threads: int) -> None:
        import dimguard

        self.model = dimguard.load(
            folder / "model.onnx",
            threads=threads,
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
        self.mask = np.ones((1, CONTEXT), np.int64)
        self.length = 0

    def read(self, tokens: Tokens, last_only: bool = True) -> NDArray[Any]:
        self.length += len(tokens)
        inputs = [tokens[None], self.mask[:, : self.length]]
        logits: NDArray[Any] = self.session.run(inputs, last_only=last_only)[0][0]
        self.next_token = logits[-1:].argmax(axis=1)
        return logits

    def start(self, prompt: Tokens) -> None:
        self.session.reset()
        self.length = 0
        self.read(prompt)

    def step(self) -> None:
        self.read(self.next_token)


class OnnxRuntime:
    """A bare InferenceSession, so each call is fed the cache that the last one returned."""

    cache: list[NDArray[Any]]

    def __init__(self, folder: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.names = [each.name for each in self.session.get_inputs()]

    def read(self, tokens: Tokens) -> NDArray[Any]:
        mask = np.ones((1, self.cache[0].shape[2] + len(tokens)), np.int64)
        inputs = dict(zip(self.names, [tokens[None], mask, *self.cache], strict=True))
        logits, *self.cache = self.session.run(None, inputs)
        self.next_token = logits[0, -1:].argmax(axis=1)
        return np.asarray(logits[0])

    def start(self, prompt: Tokens) -> None:
        self.cache = [np.zeros((1, 3, 0, 64), np.float32)] * len(self.names[2:])
        self.read(prompt)

    def step(self) -> None:
        self.read(self.next_token)


class Genai:
    def __init__(self, folder: Path, threads: int) -> None:
        import onnxruntime_genai as genai

        config = genai.Config(str(folder))
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self.model = genai.Model(config)
        parameters = genai.GeneratorParams(self.model)
        parameters.set_search_options(max_length=CONTEXT, min_length=CONTEXT)
        self.generator = genai.Generator(self.model, parameters)

    def start(self, prompt: Tokens) -> None:
        self.generator.rewind_to(0)
        self.generator.append_tokens(prompt.astype(np.int32))
        self.step()

    def step(self) -> None:
        self.generator.generate_next_token()


class LlamaCpp:
    def __init__(self, folder: Path, threads: int, is_flash: bool) -> None:
        import llama_cpp

        self.library = llama_cpp
        self.model = llama_cpp.llama_model_load_from_file(
            bytes(gguf_path(folder)), llama_cpp.llama_model_default_params()
        )
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx = CONTEXT
        parameters.n_threads = parameters.n_threads_batch = threads
        parameters.flash_attn_type = int(is_flash)
        self.context = llama_cpp.llama_init_from_model(self.model, parameters)
        self.vocabulary_size = llama_cpp.llama_vocab_n_tokens(
            llama_cpp.llama_model_get_vocab(self.model)
        )

    def read(self, tokens: Tokens) -> None:
        library = self.library
        listed = (library.llama_token * len(tokens))(*tokens.tolist())
        if library.llama_decode(self.context, library.llama_batch_get_one(listed, len(tokens))):
            raise SystemExit("llama.cpp could not decode.")
        logits = library.llama_get_logits_ith(self.context, -1)
        self.next_token = np.ctypeslib.as_array(logits, (1, self.vocabulary_size)).argmax(axis=1)

    def start(self, prompt: Tokens) -> None:
        self.library.llama_memory_clear(self.library.llama_get_memory(self.context), False)
        self.read(prompt)

    def step(self) -> None:
        self.read(self.next_token)


def gguf_path(folder: Path) -> Path:
    return folder.with_suffix(".gguf")


DECODERS: dict[str, Callable[[Path, int], Decoder]] = {
    "dimguard": Dimguard,
    "onnxruntime": OnnxRuntime,
    "onnxruntime-genai": Genai,
    "llama.cpp": lambda folder, threads: LlamaCpp(folder, threads, is_flash=False),
    "llama.cpp, flash attention": lambda folder, threads: LlamaCpp(folder, threads, is_flash=True),
}
