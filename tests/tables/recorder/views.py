"""The sizes, strides and aliasing of view ops' results.

A row has `op`, `input`, `args` and `results`. `input` is float32, with `sizes`, `strides`, `offset`
and the length of its `storage`, all in elements. An argument of null is omitted. An index of
`getitem` is an integer, [start, stop, step], null for None, or "...".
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

FORMATS = {
    "contiguous": torch.contiguous_format,
    "channels_last": torch.channels_last,
    "preserve": torch.preserve_format,
}


def getitem(x: Tensor, index: list[Any]) -> Tensor:
    return x[tuple(slice(*i) if isinstance(i, list) else ... if i == "..." else i for i in index)]


VIEW_OPS: dict[str, Callable[..., Any]] = {
    "view": lambda x, shape: x.view(shape),
    "reshape": lambda x, shape: x.reshape(shape),
    "flatten": lambda x, start_dim, end_dim: x.flatten(start_dim, end_dim),
    "unflatten": lambda x, dim, shape: x.unflatten(dim, shape),
    "permute": lambda x, dims: x.permute(dims),
    "transpose": lambda x, dim0, dim1: x.transpose(dim0, dim1),
    "t": lambda x: x.t(),
    "movedim": lambda x, source, destination: x.movedim(source, destination),
    "squeeze": lambda x, dims: x.squeeze() if dims is None else x.squeeze(dims),
    "unsqueeze": lambda x, dim: x.unsqueeze(dim),
    "expand": lambda x, shape: x.expand(shape),
    "select": lambda x, dim, index: x.select(dim, index),
    "narrow": lambda x, dim, start, length: x.narrow(dim, start, length),
    "slice": lambda x, dim, start, end, step: torch.ops.aten.slice(x, dim, start, end, step),
    "diagonal": lambda x, offset, dim1, dim2: x.diagonal(offset, dim1, dim2),
    "unfold": lambda x, dim, size, step: x.unfold(dim, size, step),
    "as_strided": lambda x, sizes, strides, offset: x.as_strided(sizes, strides, offset),
    "split": lambda x, dim, size=None, sizes=None: x.split(size if sizes is None else sizes, dim),
    "chunk": lambda x, chunks, dim: x.chunk(chunks, dim),
    "unbind": lambda x, dim: x.unbind(dim),
    "contiguous": lambda x, format: x.contiguous(memory_format=FORMATS[format]),
    "clone": lambda x, format: x.clone(memory_format=FORMATS[format]),
    "getitem": getitem,
}
EXTRA_VIEW_OPS = ["view"] * 3 + ["reshape"] * 2 + ["getitem"] * 2 + ["slice"]


def random_shape(rng: Random, sizes: list[int]) -> list[int]:
    """Regroup the factors of `sizes`; sometimes with a -1, sometimes wrongly."""
    splits = {4: [2, 2], 6: rng.choice([[2, 3], [3, 2]])}
    factors = [f for n in sizes for f in splits.get(n, [n])]
    if rng.random() < 0.2:
        rng.shuffle(factors)
    shape: list[int] = []
    for factor in factors:
        if shape and (len(shape) == 5 or rng.random() < 0.45):
            shape[-1] *= factor
        else:
            shape.append(factor)
    if len(shape) < 5 and rng.random() < 0.3:
        shape.insert(rng.randint(0, len(shape)), 1)
    for chance, size in ((0.3, -1), (0.06, rng.choice([-2, -1, 7]))):
        if shape and rng.random() < chance:
            shape[rng.randrange(len(shape))] = size
    return shape


def random_slice(rng: Random, n: int) -> list[int | None]:
    start = rng.choice([None, rng.randint(0, n // 2), rng.randint(-n - 3, n + 3)])
    end = rng.choice([None, rng.randint(n // 2, n + 3), rng.randint(-n - 3, n + 3)])
    return [start, end, rng.choices([1, 2, 3, 7, 0, -1], [14, 9, 5, 2, 1, 1])[0]]


def random_view_args(rng: Random, op: str, sizes: list[int]) -> Json:
    rank, pick = len(sizes), rng.randint
    dim, other = random_dim(rng, rank), random_dim(rng, rank)
    n = sizes[dim % rank] if rank else 1
    match op:
        case "view" | "reshape":
            return {"shape": random_shape(rng, sizes)}
        case "flatten":
            return {"start_dim": dim, "end_dim": other}
        case "unflatten":
            return {"dim": dim, "shape": random_shape(rng, [n])}
        case "permute":
            return {"dims": random_dims(rng, rank, rank)}
        case "transpose":
            return {"dim0": dim, "dim1": other}
        case "movedim":
            k = pick(1, 3)
            return {"source": random_dims(rng, rank, k), "destination": random_dims(rng, rank, k)}
        case "squeeze":
            return {"dims": rng.choice([None, [dim], random_dims(rng, rank, 2)])}
        case "unsqueeze":
            return {"dim": random_dim(rng, rank + 1)}
        case "expand":
            shape = [pick(-1, 4) if s == 1 else rng.choice([s, s, s, -1, -1, 2]) for s in sizes]
            return {"shape": [pick(-1, 3) for _ in range(pick(0, 1))] + shape}
        case "select":
            return {"dim": dim, "index": pick(-n - 1, n)}
        case "narrow":
            return {"dim": dim, "start": pick(-n - 1, n + 1), "length": pick(-1, n + 1)}
        case "slice":
            return {
                "dim": dim,
                **dict(zip(("start", "end", "step"), random_slice(rng, n), strict=True)),
            }
        case "diagonal":
            return {"offset": rng.choice([0, pick(-2, 2), pick(-7, 7)]), "dim1": dim, "dim2": other}
        case "unfold":
            return {"dim": dim, "size": pick(0, n + 1), "step": pick(0, 3)}
        case "as_strided":
            shape = random_sizes(rng, pick(0, 3))
            strides = [pick(-1, 8) for _ in shape]
            return {"sizes": shape, "strides": strides, "offset": rng.choice([None, pick(-1, 9)])}
        case "split":
            cut = pick(0, n)
            parts = [cut, n - cut, *rng.choice([[], [], [0], [1]])]
            return {"dim": dim, **rng.choice([{"size": pick(0, n + 1)}, {"sizes": parts}])}
        case "chunk":
            return {"chunks": pick(0, 5), "dim": dim}
        case "unbind":
            return {"dim": dim}
        case "contiguous":
            return {"format": rng.choice(["contiguous", "channels_last"])}
        case "clone":
            return {"format": rng.choice(["preserve", "preserve", "contiguous", "channels_last"])}
        case "getitem":
            indexed = ([*sizes, 1])[: pick(min(rank, 1), rank + 1)]
            index: list[Any] = [
                pick(-s - 1, s) if rng.random() < 0.4 else random_slice(rng, s) for s in indexed
            ]
            for item in rng.sample([None, None, "..."], pick(0, 2)):
                index.insert(pick(0, len(index)), item)
            return {"index": index}
    return {}


def run_view(op: str, spec: Json, args: Json) -> Json:
    x = build(spec)
    out = VIEW_OPS[op](x, **args)
    outs = [out] if isinstance(out, Tensor) else out
    return {"results": [geometry(y) | {"aliases_input": torch._C._is_alias_of(x, y)} for y in outs]}


def record(rng: Random) -> Iterator[Json]:
    def draw(op: str) -> Json:
        spec = random_input(rng, random_sizes(rng))
        args = random_view_args(rng, op, spec["sizes"])
        return {"op": op, "input": spec, "args": args} | outcome(lambda: run_view(op, spec, args))

    seen: set[str] = set()
    for op in itertools.islice(itertools.cycle([*VIEW_OPS, *EXTRA_VIEW_OPS]), 1500):
        yield sample(rng, partial(draw, op), 0.12, seen)
