"""Running the command, and making the files that it reads."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases"
DIMGUARD = Path(os.environ.get("DIMGUARD", ROOT / "build" / "dimguard")).absolute()


def dimguard(*words, status=0, **options):
    line = [DIMGUARD, *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=300, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def report(*words, status=0):
    return json.loads(dimguard(*words, "--json", status=status).stdout)


def refusal(*words, status):
    """The error that the command gives, which must be the same one as text and as JSON."""
    error = report(*words, status=status)["error"]
    done = dimguard(*words, status=status)
    assert done.stdout == ""
    assert done.stderr.count("error: ") == 1
    if " $1 = " in done.stderr:  # The text names the parts of a long expression.
        assert f"error: {re.split(r'[:(]|min|max', error['message'])[0]}" in done.stderr
    else:
        assert f"error: {error['message']}\n" in done.stderr
    return error


def compile_c(*words, library="dimguard", compiler=("cc", "-std=c11")):
    """Runs the C compiler against the library under test, with the sanitizers that that has."""
    build = DIMGUARD.parent
    cache = (build / "CMakeCache.txt").read_text()
    sanitizers = re.findall(r"^DIMGUARD_SANITIZE:STRING=(.+)$", cache, re.MULTILINE)
    flags = [f"-I{ROOT}/include", f"-L{build}", f"-Wl,-rpath,{build}", f"-l{library}"]
    flags += [f"-fsanitize={names}" for names in sanitizers]
    subprocess.run([*compiler, "-Wall", "-Werror", *words, *flags], check=True)


def symbols(library, *options):
    line = ["nm", "--defined-only", "--just-symbols", *options, DIMGUARD.parent / library]
    return set(subprocess.check_output(line, text=True).split())


def parse_model(graph):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 19]>' + graph)


def save_model(model, path="model.onnx"):
    onnx.save(parse_model(model) if isinstance(model, str) else model, path)
    return path


def save_case(name):
    model = onnx.parser.parse_model((CASES / f"{name}.onnxtxt").read_text())
    return save_model(model, f"{name}.onnx")


def save_inputs(folder, **arrays):
    Path(folder).mkdir()
    for name, array in arrays.items():
        np.save(Path(folder, f"{name}.npy"), array)
    return folder


def save_shapes(header, *rows, path="shapes.csv"):
    lines = [header, *(",".join(map(str, np.atleast_1d(row))) for row in rows)]
    Path(path).write_text("\n".join(lines) + "\n")
    return path
