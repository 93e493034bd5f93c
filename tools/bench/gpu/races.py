"""One race against PyTorch, as rows of on_gpu.py's table. Results must agree before they are timed.

A time is the median of calls from Python, each waited for. In a rehearsal the peers run on the CPU
and are not compiled.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from on_gpu import DTYPES, HERE, RACES, row

import dimguard

REHEARSES = "--rehearse" in sys.argv
DEVICE = "cpu" if REHEARSES else "cuda"
WARM_CALLS, CALLS = (0, 1) if REHEARSES else (3, 15)
BACKEND = "eager" if REHEARSES else "inductor"


def median_ms(call: Callable[[], object]) -> float:
    seconds = []
    for _ in range(WARM_CALLS + CALLS):
        start = time.perf_counter()
        call()
        if not REHEARSES:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds[WARM_CALLS:])


def race(work: str, ours: Callable[[], object], peers: dict[str, Callable[[], object]]) -> None:
    ours_ms = median_ms(ours)
    for name, peer in peers.items():
        peer_ms = median_ms(peer)
        print(
            row(work, f"{ours_ms:.3f}", name, f"{peer_ms:.3f}", f"{peer_ms / ours_ms:.2f}"),
            flush=True,
        )


def expect_close(got: Any, wanted: Any, share: float) -> None:
    """The tolerance is `share` times the largest magnitude in `wanted`."""
    expected = wanted.float().cpu().numpy()
    np.testing.assert_allclose(np.asarray(got), expected, 0, share * np.abs(expected).max())


def race_op(work: str, file: str, inputs: list[Any], name: str, peer: Callable[..., Any]) -> None:
    model = dimguard.load(HERE / "models" / file, device="cuda", policy="static")
    expect_close(model.run(inputs)[0], peer(*inputs), 4e-3)
    race(work, partial(model.run, inputs), {name: partial(peer, *inputs)})


def products() -> None:
    for dtype in DTYPES:
        for side in [64] if REHEARSES else [1024, 4096]:
            inputs = list(torch.randn(2, side, side, dtype=getattr(torch, dtype), device=DEVICE))
            race_op(f"{dtype} product of {side}", f"{dtype}.onnx", inputs, "cuBLAS", torch.matmul)


def attention() -> None:
    peer = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=True)
    for length in [70] if REHEARSES else [512, 8192]:
        inputs = list(torch.randn(3, 1, 16, length, 64, dtype=torch.float16, device=DEVICE))
        work = f"causal float16 attention, 16 heads of 64, {length} tokens"
        race_op(work, "attention.onnx", inputs, "PyTorch", peer)


def call_each(call: Callable[[Any], object], stream: Sequence[Any]) -> None:
    for inputs in stream:
        call(inputs)
        if not REHEARSES:
            torch.cuda.synchronize()


def minilm() -> None:
    import transformers
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    dims = {"batch_size": (1, 16), "sequence_length": (1, 256)}
    ours = dimguard.load(path, dims=dims, device="cuda")
    eager = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    eager = eager.eval().to(DEVICE)
    compiled = torch.compile(eager, dynamic=True, backend=BACKEND)
    draw = np.random.default_rng(0)
    stream = []
    for sizes in [(2, 5)] if REHEARSES else draw.integers((2, 8), (17, 257), (32, 2)).tolist():
        ids = torch.from_numpy(draw.integers(1000, 30000, sizes)).to(DEVICE)
        mask, types = torch.ones_like(ids), torch.zeros_like(ids)
        stream.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
    expect_close(ours.run(stream[0])[0], eager(**stream[0]).last_hidden_state, 1e-4)
    peers: dict[str, Callable[[], object]] = {
        "eager": partial(call_each, lambda inputs: eager(**inputs), stream),
        "torch.compile": partial(call_each, lambda inputs: compiled(**inputs), stream),
    }
    race(
        f"MiniLM, {len(stream)} calls of varying sizes", partial(call_each, ours.run, stream), peers
    )
    for mask in (inputs["attention_mask"] for inputs in stream):
        for padded in mask[1:]:
            padded[draw.integers(1, len(padded)) :] = 0
    ours = dimguard.load(path, dims=dims, device="cuda", padding="attention_mask")
    wanted = eager(**stream[0]).last_hidden_state * stream[0]["attention_mask"][..., None]
    expect_close(ours.run(stream[0])[0], wanted, 1e-4)
    race("The same, with padded rows", partial(call_each, ours.run, stream), peers)


def smollm2() -> None:
    """The peer has float16 weights, a static cache and CUDA graphs. Ours has 4-bit weights."""
    import chat_model
    import transformers

    context = 256
    dims: dict[str, Any] = {"batch_size": 1, "kv_cache_dim": 64}
    dims |= dict.fromkeys(["sequence_length", "total_sequence_length"], (1, context))
    dims["past_sequence_length"] = (0, context - 1)
    assume = ["total_sequence_length == past_sequence_length + sequence_length"]
    load = partial(dimguard.load, chat_model.provide() / "model.onnx", dims=dims, assume=assume)
    prompt = np.random.default_rng(0).integers(1000, 30000, (1, 2 if REHEARSES else 128))
    session, on_cpu = load(device="cuda").session(), load(device="cpu").session()

    def read(reader: Any, tokens: Any) -> Any:
        mask = np.ones((1, reader.length + tokens.shape[1]), np.int64)
        return reader.run([tokens, mask], last_only=True)[0]

    # The CPU rounds activations to bytes, as the file allows.
    expect_close(read(session, prompt), torch.from_numpy(read(on_cpu, prompt)), 0.1)
    peer = transformers.AutoModelForCausalLM.from_pretrained(
        chat_model.checkpoint(), dtype=torch.float16
    )
    peer = peer.eval().to(DEVICE)
    cache = transformers.StaticCache(peer.config, max_cache_len=context)
    tokens = torch.from_numpy(prompt).to(DEVICE)
    peer(tokens, past_key_values=cache)
    mode = None if REHEARSES else "reduce-overhead"
    step = torch.compile(peer, backend=BACKEND, mode=mode)
    race(
        f"SmolLM2, a token after {prompt.shape[1]}",
        lambda: read(session, prompt[:, :1]).argmax(),
        {
            "torch.compile": lambda: (
                step(tokens[:, :1], past_key_values=cache).logits.argmax().item()
            )
        },
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", choices=RACES)
    parser.add_argument("--rehearse", action="store_true")
    with torch.no_grad():
        globals()[parser.parse_args().race]()
