"""From a file to MiniLM's first answer at 1x16, from an artifact and from a warm cache.

The first row is a whole process of examples/server.c, and the others of the command. ONNX Runtime
is spared starting Python and importing. All files are in the page cache.
"""

import json
import subprocess
from collections.abc import Callable
from functools import partial

import numpy as np
from command import DIMGUARD, report
from contest import TOLERANCE, Settings, difference
from engines import ENGINES, load_and_run
from models import minilm, ones_batch
from tables import print_comparison
from timing import take_turns, time_once

PEER = "onnxruntime"
# The server's request, and the inputs that the server makes for that request.
REQUEST = "batch_size=1 sequence_length=16\n"
INPUTS = ones_batch(1, 16)


def output_of(*words: object) -> str:
    return subprocess.check_output(list(map(str, words)), input=REQUEST, text=True)


def measure(settings: Settings) -> None:
    model, folder = minilm(), settings.folder
    artifact, inputs = folder / "minilm.dimguard", folder / "ones.npz"
    np.savez(inputs, allow_pickle=False, **INPUTS)
    report("compile", model.path, "-o", artifact, *model.declarations())

    run = partial(output_of, DIMGUARD, "run", "--json", f"--threads={settings.threads}", "--out")
    cache = ["--cache-dir", folder / "cache", *model.declarations()]
    serve = partial(output_of, DIMGUARD.with_name("server"), artifact)
    commands = {
        "`run` on the artifact": partial(run, folder / "saved", artifact, inputs),
        "`run` on the model, cached": partial(run, folder / "cached", model.path, inputs, *cache),
    }
    wanted = ENGINES[PEER](model, settings.threads)(INPUTS)
    for name, command in zip(("saved", "cached"), commands.values(), strict=True):
        command()
        compiles = json.loads(command())["compiles"]
        answer = np.load(folder / name / "0" / "output_0.npy")
        if compiles or not difference([answer], wanted) <= TOLERANCE:
            raise SystemExit(f"The {name} model compiled, or gave another answer.")
    if not abs(float(serve().split()[-1]) - answer.flat[0]) <= TOLERANCE:
        raise SystemExit("The server gave another answer.")

    starts: dict[str, Callable[[], object]] = {
        "`libdimguard_rt` on the artifact": serve,
        **commands,
        PEER: partial(load_and_run, PEER, model, settings.threads, INPUTS),
    }
    measures = {name: partial(time_once, start) for name, start in starts.items()}
    times = take_turns(measures, settings.rounds)
    print_comparison(["Start", "ms", "Share of ONNX Runtime's time"], times, PEER)
