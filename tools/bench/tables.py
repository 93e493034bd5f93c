"""Prints figures as Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence

from timing import Times


def ratios(numerators: Iterable[float], denominators: Iterable[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def spread(values: Sequence[float], digits: int = 2) -> str:
    middle, low, high = (f"{f(values):.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def milliseconds(seconds: Sequence[float]) -> str:
    value = 1e3 * statistics.median(seconds)
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    """Starts a Markdown table."""
    print()
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def print_comparison(header: Sequence[str], times: Times, base: str) -> None:
    """A row for each contestant: its time, and its ratio to that of `base` in the same round."""
    print_header(*header)
    for name, seconds in times.items():
        ratio = "" if name == base else spread(ratios(seconds, times[base]))
        print_row(name, milliseconds(seconds), ratio)
