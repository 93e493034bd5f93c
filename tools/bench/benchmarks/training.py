"""20 steps of SGD on a transformer of two layers and width 128, with dropout, on varying batches.

Each engine starts cold, in a process of its own. A compile is that of one forward or backward
graph. A step's time is the mean over the same batches again. Inductor draws other masks.
"""

import os
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from contest import TOLERANCE, Settings
from engines import OURS, prepare_torch
from tables import milliseconds, print_header, print_row
from timing import in_new_process
from torch import nn

import dimguard.torch._training

WORDS = 1000
WIDTH = 128
SIZES = [(4 + step * 5 % 13, 16 + step * 29 % 49) for step in range(20)]


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(WORDS, WIDTH), nn.Embedding(64, WIDTH)
        layers = (nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True) for _ in "ab")
        self.layers = nn.Sequential(*layers, nn.Linear(WIDTH, WORDS))

    def forward(self, ids: Any) -> Any:
        logits = self.layers(self.words(ids) + self.positions(torch.arange(ids.size(1))))
        return nn.functional.cross_entropy(logits.flatten(0, 1), ids.roll(1, 1).flatten())


class Run(NamedTuple):
    weights: Any
    first_seconds: float
    step_seconds: list[float]
    compiles: int


def run(engine: str, threads: int, rounds: int, cache: Path) -> Run:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    prepare_torch(threads)
    torch.manual_seed(0)
    call = model = Transformer()
    batches = [torch.randint(WORDS, size) for size in SIZES]
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    if engine == OURS:
        call = torch.compile(model, backend="dimguard", options={"threads": threads})
    elif engine == "torch.compile":
        call = torch.compile(model)

    def train() -> float:
        start = time.perf_counter()
        for each in batches:
            optimizer.zero_grad()
            call(each).backward()
            optimizer.step()
        return time.perf_counter() - start

    graphs, make = [], vars(dimguard.torch._training)["Graph"]

    def counted(*arguments: Any) -> Any:
        graphs.append(make(*arguments))
        return graphs[-1]

    with patch.object(dimguard.torch._training, "Graph", counted):
        first = train()
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
    steps = [train() / len(batches) for _ in range(rounds)]
    compiles = sum(each.compiled.stats().compiles for each in graphs)
    compiles += torch._dynamo.utils.counters["inductor"]["fxgraph_cache_miss"]
    return Run(weights, first, steps, compiles)


def measure(settings: Settings) -> None:
    run_args = settings.threads, settings.rounds, settings.folder
    engines = [OURS, "eager", *({"torch.compile"} & {*settings.peers})]
    runs = {name: in_new_process(run, name, *run_args) for name in engines}
    weight_error = {
        name: abs(each.weights - runs["eager"].weights).max() for name, each in runs.items()
    }
    if not weight_error[OURS] <= TOLERANCE:
        raise SystemExit(f"dimguard's weights differ from eager's by {weight_error[OURS]:.1e}.")
    print_header(
        "Engine",
        "Compiles",
        "First 20 steps, s",
        "A step, ms",
        "dimguard's speed",
        "Weights off by",
    )
    for name, each in runs.items():
        speed = statistics.median(each.step_seconds) / statistics.median(runs[OURS].step_seconds)
        times = f"{each.first_seconds:.1f}", milliseconds(each.step_seconds)
        print_row(name, each.compiles, *times, f"{speed:.2f}", f"{weight_error[name]:.0e}")
