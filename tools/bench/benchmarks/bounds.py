"""MiniLM's one bounded variant, against a variant compiled for each exact size."""

from functools import partial

from contest import TOLERANCE, Settings, difference
from engines import dimguard
from models import MINILM_SIZES, minilm, token_batch
from tables import milliseconds, print_header, print_row, ratios, spread
from timing import take_turns, time_warm


def measure(settings: Settings) -> None:
    model = minilm()
    bounded = dimguard(model, settings.threads)
    print_header("Batch x length", "Bounded, ms", "Exact, ms", "Bounded over exact")
    for size in MINILM_SIZES:
        label = f"{size[0]}x{size[1]}"
        if not settings.wants(label):
            continue
        dims = {dim: (extent, extent) for dim, extent in zip(model.dims, size, strict=True)}
        engines = {
            "bounded": bounded,
            "exact": dimguard(minilm(dims), settings.threads),
        }
        works = {name: partial(engine, token_batch(*size)) for name, engine in engines.items()}
        if not difference(works["bounded"](), works["exact"]()) <= TOLERANCE:
            raise SystemExit(f"{label}: the variants disagree, so they were not timed.")
        measures = {name: partial(time_warm, work) for name, work in works.items()}
        # More rounds, since the effect is smaller than the noise between two rounds.
        times = take_turns(measures, 3 * settings.rounds)
        print_row(label, *map(milliseconds, times.values()), spread(ratios(*times.values())))
