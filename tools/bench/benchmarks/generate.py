"""transformers' `generate` on SmolLM2-135M-Instruct in float32, with replies of 24 tokens.

Each engine starts cold, in a process of its own. Speed is a peer's time over dimguard's.
"""

import os
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from contest import Settings
from engines import OURS, prepare_torch
from tables import print_header, print_row, ratios, spread
from timing import in_new_process

import dimguard.torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 24
COLD_REPLIES = 2
QUESTIONS = [
    "What is a compiler?",
    "Tell me about the history of Rome.",
    "Why is the sky blue, in short?",
    "Name three rivers.",
    "How do I bake a loaf of bread at home?",
    "What is the difference between a list and a tuple in Python?",
    "Who wrote Hamlet, and when?",
]


class Run(NamedTuple):
    replies: list[list[int]]
    seconds: list[float]


def run(engine: str, threads: int, cache: Path) -> Run:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    prepare_torch(threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for weight in model.parameters():  # Page them in before the first reply is timed.
        weight.detach().sum()
    if engine == OURS:
        model = dimguard.torch.compile(model, freeze=True, threads=threads)
    elif engine == "torch.compile":
        model.forward = torch.compile(model.forward, dynamic=True)
    done = Run([], [])
    for question in QUESTIONS:
        chat = [{"role": "user", "content": question}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        start = time.perf_counter()
        reply = model.generate(
            **inputs, min_new_tokens=TOKENS, max_new_tokens=TOKENS, do_sample=False
        )
        done.seconds.append(time.perf_counter() - start)
        done.replies.append(reply[0].tolist())
    return done


def measure(settings: Settings) -> None:
    engines = [OURS, "eager", *({"torch.compile"} & {*settings.peers})]
    runs: dict[str, list[Run]] = {name: [] for name in engines}
    for turn in range(settings.rounds):
        for name in engines:
            if name == "torch.compile" and turn:  # It compiles for minutes, so it runs once.
                runs[name].append(runs[name][0])
            else:
                runs[name].append(in_new_process(run, name, settings.threads, settings.folder))
    if any(each.replies != runs["eager"][0].replies for each in runs[OURS]):
        raise SystemExit("dimguard's tokens are not eager's.")
    first = {name: [sum(x.seconds[:COLD_REPLIES]) for x in each] for name, each in runs.items()}
    later = {
        name: [statistics.median(x.seconds[COLD_REPLIES:]) for x in each]
        for name, each in runs.items()
    }
    print_header(
        "Engine",
        "First two replies, s",
        "Times eager's",
        "Later tokens a second",
        "dimguard's speed",
    )
    for name in engines:
        waits = spread(first[name], 1), spread(ratios(first[name], first["eager"]), 1)
        rate = spread([TOKENS / each for each in later[name]], 1)
        print_row(
            name, *waits, rate, "" if name == OURS else spread(ratios(later[name], later[OURS]))
        )
