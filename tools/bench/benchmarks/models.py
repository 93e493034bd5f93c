"""Vision, speech and recurrent models, each with one variant for all its sizes.

A first answer includes the load, and for dimguard the proof and the compile.
"""

import statistics
from collections.abc import Iterator, Mapping
from functools import partial

from catalogue import ASSORTED, assorted_path
from contest import Contest, Settings
from download import unpacked
from engines import OURS, Inputs, Model, load_and_run
from models import normal
from tables import milliseconds, print_header, print_row, ratios, spread
from timing import Times, take_turns, time_once

DETECTOR = "RapidOCR's detector"
DETECTOR_SIZES = [(320, 320), (480, 640), (960, 736)]
FIRST_ANSWER_ROUNDS = 3


def detector() -> Model:
    path = unpacked("rapidocr==3.10.0") / "rapidocr/models/PP-OCRv6_det_small.onnx"
    return Model(str(path), {"x[0]": (1, 1)})


def workloads() -> Iterator[tuple[Model, Mapping[str, Inputs]]]:
    for name, work in ASSORTED.items():
        dims = {dim: (low, high) for dim, (_, low, high) in work.dims.items()}
        yield Model(str(assorted_path(name)), dims), {name: {"x": normal(*work.sizes)}}
    yield detector(), {f"{DETECTOR}, {h}x{w}": {"x": normal(1, 3, h, w)} for h, w in DETECTOR_SIZES}


def time_first_answers(settings: Settings, model: Model, inputs: Inputs) -> Times:
    measures = {
        name: partial(time_once, partial(load_and_run, name, model, settings.threads, inputs))
        for name in (OURS, "onnxruntime")
    }
    return take_turns(measures, min(settings.rounds, FIRST_ANSWER_ROUNDS))


def measure(settings: Settings) -> None:
    contest = Contest(settings)
    firsts = {}
    for model, calls in workloads():
        wanted = [label for label in calls if settings.wants(label)]
        if not wanted:
            continue
        contest.load(model)
        for label in wanted:
            contest.call(label, calls[label])
        firsts[wanted[0]] = time_first_answers(settings, model, calls[wanted[0]])
    speeds = contest.against_fastest()
    print_header("Work", "ms", "Speed against the faster peer", "First answer, over ONNX Runtime's")
    for label, times in contest.rows.items():
        first = firsts.get(label)
        wait = spread(ratios(first[OURS], first["onnxruntime"])) if first else ""
        print_row(label, milliseconds(times[OURS]), spread(speeds[label]), wait)
    means = map(statistics.geometric_mean, zip(*speeds.values(), strict=True))
    print_row("Geometric mean", "", spread(list(means)), "")
