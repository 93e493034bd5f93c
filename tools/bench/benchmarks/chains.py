"""Memory-bound chains, at a size that fits the last cache and at one that does not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from contest import Contest, Settings
from engines import Inputs, Model
from models import normal, write_graph

WIDTH = 2048
HEADS = 12


@dataclass(frozen=True)
class Chain:
    graph: str
    """In ONNX's syntax, with one dim, n."""
    module: Callable[..., Any]
    inputs: Callable[[int], Inputs]
    sizes: tuple[int, ...] = (128, 4096)


def rms_norm(x: Any, residual: Any, weight: Any) -> Any:
    total = x + residual
    return total * torch.rsqrt(total.pow(2).mean(-1, keepdim=True) + 1e-6) * weight, total


def two_matrices(n: int) -> Inputs:
    return {"x": normal(n, WIDTH), "other": normal(n, WIDTH, seed=1)}


ROWS = f"float[n, {WIDTH}]"
SCORES = f"float[2, {HEADS}, n, n]"
CHAINS = {
    "RMS norm with residual": Chain(
        f"""({ROWS} x, {ROWS} other, float[{WIDTH}] weight) => ({ROWS} y, {ROWS} total)
        <float two = {{2}}, float epsilon = {{1e-6}}, int64[1] last = {{-1}}> {{
            total = Add(x, other)
            squares = Pow(total, two)
            mean = ReduceMean(squares, last)
            padded = Add(mean, epsilon)
            root = Sqrt(padded)
            scaled = Div(total, root)
            y = Mul(scaled, weight)
        }}""",
        rms_norm,
        lambda n: {**two_matrices(n), "weight": normal(WIDTH)},
    ),
    "SwiGLU": Chain(
        f"""({ROWS} x, {ROWS} other) => ({ROWS} y) {{
            gate = Sigmoid(x)
            swish = Mul(x, gate)
            y = Mul(swish, other)
        }}""",
        lambda x, other: torch.nn.functional.silu(x) * other,
        two_matrices,
    ),
    "Masked softmax": Chain(
        f"""({SCORES} x, float[2, 1, n, n] mask) => ({SCORES} y) <float scale = {{0.125}}> {{
            scaled = Mul(x, scale)
            masked = Add(scaled, mask)
            y = Softmax(masked)
        }}""",
        lambda x, mask: torch.softmax(x * 0.125 + mask, -1),
        lambda n: {
            "x": normal(2, HEADS, n, n),
            "mask": torch.full((2, 1, n, n), torch.finfo().min).triu(1).numpy(),
        },
        (128, 640),
    ),
    "Transpose": Chain(
        f"({ROWS} x) => (float[{WIDTH}, n] y) {{ y = Transpose(x) }}",
        lambda x: x.T.contiguous(),
        lambda n: {"x": normal(n, WIDTH)},
    ),
    "Column mean": Chain(
        f"""({ROWS} x) => (float[1, {WIDTH}] y) <int64[1] first = {{0}}> {{
            y = ReduceMean(x, first)
        }}""",
        lambda x: x.mean(0, keepdim=True),
        lambda n: {"x": normal(n, WIDTH)},
    ),
    "Largest magnitude": Chain(
        f"({ROWS} x) => (float[1, 1] y) {{ sizes = Abs(x)  y = ReduceMax(sizes) }}",
        lambda x: x.abs().amax((0, 1), keepdim=True),
        lambda n: {"x": normal(n, WIDTH)},
    ),
}


def as_model(settings: Settings, name: str, chain: Chain) -> Model:
    path = write_graph(settings.folder / f"{name}.onnx", chain.graph)
    return Model(path, {"n": (1, 8192)}, lambda: chain.module)


def measure(settings: Settings) -> None:
    contest = Contest(settings)
    for name, chain in CHAINS.items():
        sizes = [n for n in chain.sizes if settings.wants(f"{name}, n={n}")]
        if sizes:
            contest.load(as_model(settings, name, chain))
        for n in sizes:
            contest.call(f"{name}, n={n}", chain.inputs(n))
