"""The strides that ops choose for their results.

A row has `op`, `inputs` (as in views.py), `args` and `result`. The first input of `where` is bool.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

from .common import (
    Json,
    build,
    geometry,
    outcome,
    random_dim,
    random_dims,
    random_input,
    random_sizes,
    sample,
)

LAYOUT_OPS: dict[str, Callable[..., Tensor]] = {
    "neg": torch.neg,
    "exp": torch.exp,
    "relu": torch.relu,
    "add": torch.add,
    "mul": torch.mul,
    "div": torch.div,
    "where": lambda condition, a, b: torch.where(condition, a, b),
    "sum": lambda x, dims, keepdim: x.sum(dims, keepdim),
    "amax": lambda x, dims, keepdim: x.amax(dims, keepdim),
    "cat": lambda *xs, dim: torch.cat(xs, dim),
    "matmul": torch.matmul,
    "softmax": lambda x, dim: x.softmax(dim),
    "to": lambda x, dtype: x.to(getattr(torch, dtype)),
    "conv2d": lambda x, weight, **args: torch.conv2d(x, weight, None, **args),
}


def random_broadcast(rng: Random, sizes: list[int]) -> list[int]:
    """Sizes that nearly always broadcast to `sizes`."""
    if rng.random() < 0.45:
        return sizes
    return [rng.choices([n, 1, n + 1], [13, 6, 1])[0] for n in sizes[rng.randint(0, 2) :]]


def random_layout_case(rng: Random, op: str) -> tuple[list[Json], Json]:
    sizes, pick = random_sizes(rng), rng.randint
    rank = len(sizes)
    shapes, args = [sizes], dict[str, Any]()
    kinds: list[str | None] = [None]
    match op:
        case "add" | "mul" | "div" | "where":
            shapes = [random_broadcast(rng, sizes) for _ in range(3 if op == "where" else 2)]
        case "sum" | "amax":
            args = {"dims": random_dims(rng, rank, pick(1, 2)), "keepdim": rng.random() < 0.6}
        case "cat":
            dim = random_dim(rng, rank)
            args = {"dim": dim}
            shapes = [
                [pick(0, 4) if d == dim % rank else n for d, n in enumerate(sizes)]
                for _ in range(pick(1, 3))
            ]
            if rank in (4, 5) and rng.random() < 0.5:
                kinds = ["channels_last"]
        case "matmul":
            m, k, n = random_sizes(rng, 3)
            k2, batch = k + (rng.random() < 0.1), sizes[:3]
            shapes = [
                [k] if rng.random() < 0.15 else [*random_broadcast(rng, batch), m, k],
                [k2] if rng.random() < 0.15 else [*random_broadcast(rng, batch), k2, n],
            ]
        case "softmax":
            args = {"dim": random_dim(rng, rank)}
        case "to":
            args = {"dtype": rng.choice(["float64", "float16", "int32", "float32"])}
        case "conv2d":
            groups, channels = rng.choice([1, 1, 2]), pick(1, 3)
            shapes = [
                [pick(1, 2), channels * groups, pick(1, 8), pick(1, 8)],
                [pick(1, 3) * groups, channels, pick(1, 3), pick(1, 3)],
            ]
            ranges = {"stride": (1, 2), "padding": (0, 1), "dilation": (1, 2)}
            args = {name: [pick(*r), pick(*r)] for name, r in ranges.items()} | {"groups": groups}
            kinds = ["contiguous", "channels_last"]
    return [random_input(rng, shape, rng.choice(kinds)) for shape in shapes], args


def run_layout(op: str, specs: list[Json], args: Json) -> Json:
    xs = [build(spec) for spec in specs]
    if op == "where":
        c = specs[0]
        mask = torch.ones(c["storage"], dtype=torch.bool)
        xs[0] = mask.as_strided(c["sizes"], c["strides"], c["offset"])
    return {"result": geometry(LAYOUT_OPS[op](*xs, **args))}


def record(rng: Random) -> Iterator[Json]:
    def draw(op: str) -> Json:
        xs, args = random_layout_case(rng, op)
        return {"op": op, "inputs": xs, "args": args} | outcome(lambda: run_layout(op, xs, args))

    seen: set[str] = set()
    for op in itertools.islice(itertools.cycle([*LAYOUT_OPS, "add", "cat"]), 500):
        yield sample(rng, partial(draw, op), 0.06, seen)
