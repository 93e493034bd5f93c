"""Runs the fuzzers, each for a while. Corpora, logs and findings stay under build-fuzz/runs."""

import argparse
import contextlib
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import time
import traceback

import onnx
import random_graphs
import random_masks
import random_verdicts
from command import CASES, ROOT, save_case
from node_tests import node_tests

BUILD = ROOT / "build-fuzz"
PARSERS = ["onnx", "npy", "npz", "shapes", "declarations", "schemas", "artifact"]
GRAPHS = {
    "graphs": random_graphs.compare,
    "verdicts": random_verdicts.compare,
    "masks": random_masks.compare,
}
LARGEST_SEED = 8192

# A huge allocation that a damaged file asks for fails, as it would under a cap, and is no finding.
SANITIZER = "allocator_may_return_null=1:max_allocation_size_mb=256:quarantine_size_mb=32"
ENGINE = [
    "-timeout=300",
    "-rss_limit_mb=4096",
    "-malloc_limit_mb=1000000000",
    "-print_final_stats=1",
]


def add_onnx_seeds(corpus):
    """The project's cases, random graphs, and the node tests that come with the onnx package."""
    with contextlib.chdir(corpus):
        for case in CASES.glob("*.onnxtxt"):
            save_case(case.stem)
        for seed in range(50):
            onnx.save(random_graphs.random_model(seed), f"random{seed}.onnx")
        for model in node_tests().glob("*/model.onnx"):
            if model.stat().st_size <= LARGEST_SEED:
                shutil.copy(model, model.parent.name)


def fuzz_parser(name, folder, seconds):
    """The executions, and whether there was a finding."""
    corpus = folder / "corpus"
    if name == "onnx" and not corpus.exists():
        corpus.mkdir()
        add_onnx_seeds(corpus)
    line = [BUILD / "tests/fuzz/fuzz", corpus, f"-max_total_time={seconds}", *ENGINE]
    settings = {"FUZZ_TARGET": name, "FUZZ_FOLDER": str(folder), "ASAN_OPTIONS": SANITIZER}
    with (folder / "log").open("w") as log:
        done = subprocess.run(line, cwd=folder, env=os.environ | settings, stderr=log, check=False)
    counted = re.search(r"executed_units: (\d+)", (folder / "log").read_text(errors="replace"))
    return int(counted[1]) if counted else 0, done.returncode != 0


def fuzz_graphs(compare, folder, seconds):
    """A graph that fails keeps its folder, which is named after its seed."""
    first = seed = random.randrange(10**9)
    deadline, failed = time.monotonic() + seconds, False
    with (folder / "log").open("w", buffering=1) as log:
        while time.monotonic() < deadline:
            place = folder / str(seed)
            place.mkdir()
            try:
                with contextlib.chdir(place):
                    compare(seed)
                shutil.rmtree(place)
            except Exception:
                failed = True
                print(f"seed {seed}: {traceback.format_exc()}", file=log)
            seed += 1
    return seed - first, failed


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main():
    names = [*PARSERS, *GRAPHS]
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(names)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each; 600 by default")
    given = parser.parse_args()
    if unknown := set(given.targets) - set(names):
        parser.error(f"there is no target {min(unknown)}")
    any_failed = False
    for name in given.targets or names:
        folder = BUILD / "runs" / name
        folder.mkdir(parents=True, exist_ok=True)
        wall, cpu = time.monotonic(), cpu_seconds()
        if name in GRAPHS:
            runs, failed = fuzz_graphs(GRAPHS[name], folder, given.seconds)
        else:
            runs, failed = fuzz_parser(name, folder, given.seconds)
        spent = f"{time.monotonic() - wall:.0f} s, {cpu_seconds() - cpu:.0f} s of CPU"
        verdict = f"see {folder / 'log'}" if failed else "no finding"
        print(f"{name}: {runs} executions in {spent}; {verdict}", flush=True)
        any_failed |= failed
    sys.exit(any_failed)


if __name__ == "__main__":
    main()
