"""Checks that engines agree, and then compares their speeds."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from engines import ENGINES, OURS, Engine, Inputs, Model, Outputs
from tables import milliseconds, print_header, print_row, ratios, spread
from timing import Times, take_turns, time_warm

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    peers: Sequence[str]
    only: Sequence[str]
    """Unless empty, a table row is measured only if its label contains one of these."""
    folder: Path
    """For temporary files."""

    def wants(self, label: str) -> bool:
        return not self.only or any(part in label for part in self.only)


def difference(got: Outputs, wanted: Outputs) -> float:
    """The largest absolute error, over its output's largest magnitude or 1 if that is more."""
    if [each.shape for each in got] != [each.shape for each in wanted]:
        return np.inf
    pairs = zip(got, wanted, strict=True)
    return float(np.max([np.abs(a - b).max() / max(1, np.abs(b).max()) for a, b in pairs]))


class Contest:
    """A table of one model in every engine. Speed is a peer's time over dimguard's in a round."""

    def __init__(self, settings: Settings, tolerance: float = TOLERANCE) -> None:
        self.settings = settings
        self.tolerance = tolerance
        self.engines: dict[str, Engine] = {}
        self.rows: dict[str, Times] = {}

    def load(self, model: Model) -> None:
        """Loads the model for the rows that follow. Skips PyTorch if it has no module."""
        peers = [name for name in self.settings.peers if model.module or name != "torch.compile"]
        self.engines = {
            name: ENGINES[name](model, self.settings.threads) for name in [OURS, *peers]
        }

    def call(self, label: str, inputs: Inputs) -> None:
        self.perform(label, lambda engine: partial(engine, inputs))

    def perform(
        self, label: str, prepare: Callable[[Engine], Callable[[], Outputs]], steps: int = 1
    ) -> None:
        """Adds a row that times `prepare(engine)()` in each engine, divided by `steps`."""
        if not self.settings.wants(label):
            return
        works = {name: prepare(engine) for name, engine in self.engines.items()}
        worst = self._check(label, works)
        measures = {name: partial(time_warm, work) for name, work in works.items()}
        times = take_turns(measures, self.settings.rounds)
        peers = list(times)[1:]
        if not self.rows:
            print_header("Work", "Difference", "ms", *(f"Speed against {peer}" for peer in peers))
        self.rows[label] = times
        speeds = (spread(ratios(times[peer], times[OURS])) for peer in peers)
        print_row(label, f"{worst:.0e}", milliseconds([t / steps for t in times[OURS]]), *speeds)

    def _check(self, label: str, works: Mapping[str, Callable[[], Outputs]]) -> float:
        ours = works[OURS]()
        worst = 0.0
        for peer in list(works)[1:]:
            found = difference(ours, works[peer]())
            if not found <= self.tolerance:
                raise SystemExit(f"{label}: {peer} differs by {found:.1e}, so it was not timed.")
            worst = max(worst, found)
        return worst

    def against_fastest(self) -> dict[str, list[float]]:
        """For each row, the speed in each round against the peer that was fastest in it."""
        speeds = {}
        for label, times in self.rows.items():
            peers = (each for name, each in times.items() if name != OURS)
            speeds[label] = ratios(map(min, zip(*peers, strict=True)), times[OURS])
        return speeds

    def print_geometric_mean(self) -> None:
        cells = []
        for peer in list(self.engines)[1:]:
            speeds = [ratios(times[peer], times[OURS]) for times in self.rows.values()]
            cells.append(spread(list(map(statistics.geometric_mean, zip(*speeds, strict=True)))))
        print_row("Geometric mean", "", "", *cells)
