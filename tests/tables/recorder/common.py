"""Random strided inputs, and the recording of errors."""

import itertools
import json
from collections.abc import Callable
from random import Random
from typing import Any

import torch
from torch import Tensor

Json = dict[str, Any]
REFUSALS = (RuntimeError, IndexError, ValueError)  # Anything else is a bug here.


def label(error: Exception, labels: dict[str, str]) -> str:
    """Name an error by a fragment of its message; never guess at a new one."""
    for fragment, name in labels.items():
        if fragment in str(error):
            return name
    raise AssertionError(f"unlabelled error: {error}")


def geometry(x: Tensor) -> Json:
    return {"sizes": list(x.shape), "strides": list(x.stride()), "offset": x.storage_offset()}


def build(spec: Json) -> Tensor:
    return torch.ones(spec["storage"]).as_strided(spec["sizes"], spec["strides"], spec["offset"])


def random_sizes(rng: Random, rank: int | None = None) -> list[int]:
    if rank is None:
        rank = rng.choices(range(6), [1, 3, 5, 5, 5, 2])[0]
    return rng.choices([0, 1, 2, 3, 4, 5, 6], [1, 6, 7, 6, 5, 2, 3], k=rank)


def random_input(rng: Random, sizes: list[int], kind: str | None = None) -> Json:
    """Lay `sizes` out in a storage, in one of the ways that views produce."""
    rank = len(sizes)
    if kind is None:
        kinds = ["contiguous", "permuted", "stepped", "expanded", "permuted stepped expanded"]
        kind = rng.choice(kinds + ["channels_last"] * (2 if rank in (4, 5) else 0))
    order = list(range(rank))  # Outermost dimension first.
    if "permuted" in kind:
        rng.shuffle(order)
    if kind == "channels_last":
        order = [0, *order[2:], 1]
    strides, extent = [0] * rank, 1
    offset = rng.choice([0, 0, 0, 1, 7])
    for d in reversed(order):
        if "expanded" in kind and rng.random() < 0.4:
            continue
        start, step = (rng.randint(0, 1), rng.randint(1, 3)) if "stepped" in kind else (0, 1)
        strides[d] = extent * step
        offset += extent * start
        extent *= max(sizes[d], 1) * step + start
    span = 0 if 0 in sizes else 1 + sum((n - 1) * s for n, s in zip(sizes, strides, strict=True))
    return {"sizes": sizes, "strides": strides, "offset": offset, "storage": offset + span}


def outcome(run: Callable[[], Json]) -> Json:
    try:
        return run()
    except REFUSALS:
        return {"error": True}


def sample(rng: Random, draw: Callable[[], Json], error_rate: float, seen: set[str]) -> Json:
    """Draw a new case, steering towards the wanted share of errors."""
    want_error = rng.random() < error_rate
    for attempt in itertools.count():
        case = draw()
        key = json.dumps(case)
        if key not in seen and (("error" in case) == want_error or attempt > 60):
            break
    seen.add(key)
    return case


def random_dim(rng: Random, rank: int) -> int:
    rank = max(rank, 1)
    return rng.choice([rank, -rank - 1]) if rng.random() < 0.04 else rng.randrange(-rank, rank)


def random_dims(rng: Random, rank: int, count: int) -> list[int]:
    dims = [d - rank * rng.randint(0, 1) for d in rng.sample(range(rank), min(count, rank))]
    return [*dims[1:], random_dim(rng, rank)] if rng.random() < 0.15 else dims
