"""GPT-2 (124M) with a key-value cache, one variant for prompts and single tokens."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from contest import Contest, Settings
from engines import Engine, Inputs, Outputs
from models import from_zoo
from numpy.typing import NDArray

LAYERS = 12
HEADS = 12
HEAD_WIDTH = 64
PROMPT = 128
STEPS = 16
LONG_CONTEXT = 1000
CACHE_NAMES = [f"past_key_values.{k}.{part}" for k in range(LAYERS) for part in ("key", "value")]
TOKENS = np.random.default_rng(0).integers(0, 50000, (1, LONG_CONTEXT + 1))


def inputs_for(tokens: NDArray[Any], cache: Outputs) -> Inputs:
    mask = np.ones((1, cache[0].shape[2] + tokens.shape[1]), np.int64)
    return {"input_ids": tokens, "attention_mask": mask} | dict(
        zip(CACHE_NAMES, cache, strict=True)
    )


def prompt(length: int = PROMPT) -> Inputs:
    empty = [np.zeros((1, HEADS, 0, HEAD_WIDTH), np.float32) for _ in CACHE_NAMES]
    return inputs_for(TOKENS[:, :length].copy(), empty)


def decode(engine: Engine, after_prompt: Outputs) -> Outputs:
    """Every engine gets the same tokens, and its own cache back."""
    outputs = after_prompt
    for step in range(PROMPT, PROMPT + STEPS):
        outputs = engine(inputs_for(TOKENS[:, [step]], outputs[1:]))
    return outputs


def prepare_decoding(engine: Engine) -> Callable[[], Outputs]:
    return partial(decode, engine, [output.copy() for output in engine(prompt())])


def prepare_long_context_step(engine: Engine, *, in_session: bool) -> Callable[[], Outputs]:
    """Only dimguard has sessions. Its engine is `model.run`, so `__self__` is the model."""
    inputs = inputs_for(
        TOKENS[:, [LONG_CONTEXT]], [output.copy() for output in engine(prompt(LONG_CONTEXT))[1:]]
    )
    model = getattr(engine, "__self__", None)
    if not (in_session and model):
        return lambda: engine(inputs)[:1]
    session = model.session(initial={name: inputs[name] for name in CACHE_NAMES})
    others = [inputs[name] for name in session.input_names]

    def step() -> Outputs:
        session.truncate(LONG_CONTEXT)
        return list(session.run(others))

    return step


def measure(settings: Settings) -> None:
    dims = {"batch": (1, 8), "sequence": (1, 1024), "past": (0, 1023), "total": (1, 1024)}
    contest = Contest(settings)
    contest.load(from_zoo("gpt2", dims, ["total == past + sequence"]))
    contest.call(f"A prompt of {PROMPT}", prompt())
    contest.perform(f"Each of the next {STEPS} tokens", prepare_decoding, STEPS)
    for label, in_session in (
        (f"The token after {LONG_CONTEXT:,}", False),
        ("The same in a session", True),
    ):
        contest.perform(label, partial(prepare_long_context_step, in_session=in_session))
