"""Tests dimguard on this machine's GPU, times its tiles and races its peers.

The tests and the tiles need only the driver, and the tests of CUDA tensors PyTorch too. The races
need what requirements.txt lists, and download two models. What cannot run, or does not fit the
time, is named in the results.
"""

import argparse
import ctypes
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).absolute().parent
SANITIZED_TESTS = ["calls", "kernels", "lines", "padding", "products", "softmax"]
TESTS = [*SANITIZED_TESTS, "attention", "convolutions", "custom", "primitives", "random"]
TESTS += ["recompiles", "reductions", "regions", "threefry", "unbacked"]
SANITIZERS = ["memcheck", "racecheck", "synccheck"]
RACES = ["products", "attention", "minilm", "smollm2"]
DTYPES = {"float16": "float16", "float32": "float"}  # And what ONNX calls them.
TILES = {"float16": ["16x64", "64x64", "128x128", "128x256"]}
TILES["float32"] = TILES["float16"][:-1]
SHAPES = [(1, 4096, 4096), (32, 4096, 4096), (128, 384, 1536), (1024, 1024, 1024), (4096,) * 3]
CALLS = 10
NO_PYTORCH = f"Not run: PyTorch is missing. `pip install -r {HERE / 'requirements.txt'}` gives it."


@dataclass
class Runner:
    environment: dict[str, str]
    rehearses: bool
    folder: Path
    deadline: float = 0
    has_failed: bool = False

    def run(
        self, line: Sequence[object], extra_env: Mapping[str, str] | None = None
    ) -> tuple[str, str]:
        """Runs a command until the deadline. Returns how it ended, as a word, and its output."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            return "out of time", ""
        with subprocess.Popen(
            list(map(str, line)),
            env=self.environment | dict(extra_env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as child:
            try:
                output, errors = child.communicate(timeout=left)
            except subprocess.TimeoutExpired:
                return "out of time", ""
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
        if child.returncode != 0:
            self.has_failed = True
            print(*line, "failed:", output[-3000:], errors[-3000:], file=sys.stderr)
        return ("FAILED", "") if child.returncode else ("passed", output)


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*cells: str) -> str:
    return row(*cells) + "\n" + row(*["---"] * len(cells))


def run_tests(runner: Runner, names: list[str], prefixes: dict[str, list[str]]) -> Iterator[str]:
    def run_one(name: str) -> str:
        program = HERE / "bin" / f"test_gpu_{name}"
        return row(name, *(runner.run([*prefix, program])[0] for prefix in prefixes.values()))

    yield header("Test", *prefixes)
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        yield from pool.map(run_one, names)


def tests(runner: Runner) -> Iterator[str]:
    yield from run_tests(runner, TESTS, {"Result": []})


def pytorch(runner: Runner) -> Iterator[str]:
    if not importlib.util.find_spec("torch"):
        yield NO_PYTORCH
        return
    folder = HERE / "pytorch"
    line = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:logging",
        "--tb=short",
        "--rootdir",
        folder,
    ]
    search = ":".join(filter(None, [f"{HERE}:{folder}", os.environ.get("PYTHONPATH")]))
    extra_env = {"PYTHONPATH": search, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    log = Path("gpu-pytorch.xml").absolute()
    status, _ = runner.run([*line, "--junitxml", log, folder / "on_cuda.py"], extra_env)
    yield f"`dimguard.torch` and the backend on CUDA tensors: {status}. Each test is in {log.name}."


def sanitizer(runner: Runner) -> Iterator[str]:
    path = os.environ.get("PATH", "") + ":/usr/local/cuda/bin"
    program = shutil.which("compute-sanitizer", path=path)
    if not program or runner.rehearses:
        yield "Not run: it needs a GPU, and compute-sanitizer from the CUDA toolkit."
        return
    prefixes = {tool: [program, "--tool", tool, "--error-exitcode", "1"] for tool in SANITIZERS}
    yield from run_tests(runner, SANITIZED_TESTS, prefixes)


def time_tile(runner: Runner, dtype: str, sizes: Sequence[int], tile: str) -> str:
    shapes = runner.folder / "shapes.csv"
    shapes.write_text("m,k,n\n" + (",".join(map(str, sizes)) + "\n") * CALLS)
    dims = [f"--dim={name}={size}" for name, size in zip("mkn", sizes, strict=True)]
    line = [HERE / "bin" / "dimguard", "bench", HERE / "models" / f"{dtype}.onnx", *dims]
    options = ["--shapes", shapes, "--device", "cuda", "--profile", "--json", "--no-cache"]
    status, output = runner.run([*line, *options], {"DIMGUARD_GPU_TILE": tile})
    if not output:
        return status
    kernels = json.loads(output)["runs"][0]["profile"]
    return f"{1e6 * sum(each['seconds'] for each in kernels) / CALLS:.0f}"


def tiles(runner: Runner) -> Iterator[str]:
    yield "Microseconds for a launch and its wait, with each tile forced and then as chosen."
    for dtype, names in TILES.items():
        yield "\n" + header(f"{dtype} rows, depth, columns", *names, "Chosen")
        for sizes in [(8, 512, 64)] if runner.rehearses else SHAPES:
            times = [time_tile(runner, dtype, sizes, tile) for tile in [*names, ""]]
            yield row(", ".join(map(str, sizes)), *times)


def races(runner: Runner) -> Iterator[str]:
    if not importlib.util.find_spec("torch"):
        yield NO_PYTORCH
        return
    yield header("Work", "dimguard ms", "Peer", "Peer ms", "Speed against the peer")
    for name in RACES:
        line = [sys.executable, HERE / "races.py", name, *["--rehearse"] * runner.rehearses]
        status, output = runner.run(line)
        yield output.rstrip() or row(name, status, "", "", "")


# Each part's share of the time limit. Time that one does not use goes to the next.
PARTS = {tests: 0.2, pytorch: 0.2, tiles: 0.1, races: 0.35, sanitizer: 0.15}


def has_library(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def link_libraries(folder: Path, rehearses: bool) -> None:
    """Links the bundled libraries into `folder`, which goes first on LD_LIBRARY_PATH.

    There they shadow the system's for Python too, so most are linked only if the system lacks them.
    """
    for path in (HERE / "lib").iterdir():
        if path.name.startswith(("libdimguard", "libLLVM", "libz3")) or not has_library(path.name):
            (folder / path.name).symlink_to(path)
    if rehearses:
        (folder / "libcuda.so.1").symlink_to(HERE / "lib" / "libdimguard_emulator.so")


def describe_gpu() -> str:
    if not has_library("libcuda.so.1"):
        sys.exit("No CUDA driver is installed. --rehearse runs on the emulator instead.")
    driver = ctypes.CDLL("libcuda.so.1")
    name, version = ctypes.create_string_buffer(256), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
        sys.exit("The CUDA driver finds no GPU. --rehearse runs on the emulator instead.")
    driver.cuDriverGetVersion(ctypes.byref(version))
    return f"{name.value.decode()}, CUDA {version.value // 1000}.{version.value % 1000 // 10}"


def main() -> int:
    names = [part.__name__ for part in PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--minutes", type=float, default=9.5, help="for all of it (default: 9.5)")
    parser.add_argument("--out", type=Path, default=Path("gpu-results.md"))
    parser.add_argument("--rehearse", action="store_true", help="on the emulator, at tiny sizes")
    options = parser.parse_args()
    title = "A rehearsal on the emulator: no time means anything"
    parts = {part: share for part, share in PARTS.items() if part.__name__ in options.only}
    with tempfile.TemporaryDirectory() as temporary, options.out.open("w") as results:
        print("#", title if options.rehearse else describe_gpu(), file=results)
        link_libraries(Path(temporary), options.rehearse)
        search = ":".join(filter(None, [temporary, os.environ.get("LD_LIBRARY_PATH")]))
        environment = {**os.environ, "LD_LIBRARY_PATH": search}
        environment["DIMGUARD_TEST_GPU"] = "emulator" if options.rehearse else "hardware"
        runner = Runner(environment, options.rehearse, Path(temporary), time.monotonic())
        for part, share in parts.items():
            runner.deadline += 60 * options.minutes * share / sum(parts.values())
            print(f"\n## {part.__name__.capitalize()}\n", file=results)
            for line in part(runner):
                print(line, flush=True)
                print(line, file=results, flush=True)
    print(f"wrote {options.out}")
    return runner.has_failed


if __name__ == "__main__":
    sys.exit(main())
