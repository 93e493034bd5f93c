#!/usr/bin/env python3
"""Judge the dimguard command on small ONNX graphs, against ONNX Runtime at every declared size.

    judge.py PATH/TO/dimguard CASE.onnxtxt...

Needs numpy, onnx and onnxruntime. Each case's header gives its declarations and one verdict:

    holds      one variant serves every declared size
    splits N   every size is valid, but strict bounds are violated; --cover makes N variants
    fails N    some sizes are invalid; the suggested fix keeps at least N sizes, all of them valid
"""

import itertools
import json
import random
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime

Point = dict[str, int]
MAX_CALLS = 100


class WrongError(Exception):
    """The command's answer differs from the case's."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongError(otherwise)


def evaluate(expression: str, point: Point) -> Any:
    return eval(expression, {"__builtins__": {}, "min": min, "max": max}, dict(point))


def sizes(declaration: str) -> list[int]:
    if ":" not in declaration:
        return [int(size) for size in declaration.split(",")]
    low, high, *step = map(int, declaration.split(":"))
    return list(range(low, high + 1, *step))


def declared_points(args: list[str]) -> list[Point]:
    options = list(zip(args[::2], args[1::2], strict=True))
    dims = dict(value.split("=", 1) for flag, value in options if flag == "--dim")
    assumed = [value for flag, value in options if flag == "--assume"]
    box = (dict(zip(dims, at, strict=True)) for at in itertools.product(*map(sizes, dims.values())))
    return [point for point in box if all(evaluate(fact, point) for fact in assumed)]


@dataclass
class Case:
    command: str
    folder: Path
    model: onnx.ModelProto

    def __post_init__(self) -> None:
        self.path = self.folder / "model.onnx"
        onnx.save(self.model, self.path)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.reference = onnxruntime.InferenceSession(self.path, options)

    def inputs(self, point: Point) -> dict[str, np.ndarray]:
        draw = np.random.default_rng(list(point.values()))
        shapes = {
            value.name: [
                point.get(d.dim_param, d.dim_value) for d in value.type.tensor_type.shape.dim
            ]
            for value in self.model.graph.input
        }
        return {name: draw.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    def outputs(self, point: Point) -> list[np.ndarray] | None:
        """The right answer at these sizes, or None where the model has none."""
        try:
            return self.reference.run(None, self.inputs(point))
        except Exception:  # ONNX Runtime's error classes share no other base.
            return None

    def call(self, verb: str, args: list[str], status: int) -> dict[str, Any]:
        line = [self.command, verb, str(self.path), *args, "--json", "--no-cache"]
        done = subprocess.run(line, capture_output=True, text=True, timeout=60, check=False)
        said = (done.stderr or done.stdout).strip()[:200]
        expect(done.returncode == status, f"{verb} exited {done.returncode}, not {status}: {said}")
        return json.loads(done.stdout)

    def serves(self, args: list[str], points: list[Point], variants: int, cover: bool) -> None:
        """Every point is answered correctly, by a variant whose printed guards accept it."""
        args = [*args, "--cover"] if cover else args
        found = self.call("check", args, 0)["variants"]
        expect(found == variants, f"check found {found} variants, not {variants}")
        if len(points) > MAX_CALLS:
            points = [points[0], points[-1], *random.Random(0).sample(points, MAX_CALLS)]
        calls = [self.folder / f"call{k}" for k in range(len(points))]
        for call, point in zip(calls, points, strict=True):
            call.mkdir()
            for name, array in self.inputs(point).items():
                np.save(call / f"{name}.npy", array)
        out = self.folder / "out"
        report = self.call("run", [*map(str, calls), *args, "--out", str(out)], 0)
        expect(report["compiles"] == variants, f"run compiled {report['compiles']} times")
        expect(not any(call["compiled"] for call in report["calls"][1:]), "a later call compiled")
        guards = {v["id"]: v["guards"] for v in self.call("guards", args, 0)["variants"]}
        for k, (point, call) in enumerate(zip(points, report["calls"], strict=True)):
            accepting = [
                i for i, gs in guards.items() if all(evaluate(g["expr"], point) for g in gs)
            ]
            expect(accepting == [call["variant"]], f"guards of variants {accepting} accept {point}")
            wanted = self.outputs(point)
            expect(wanted is not None, f"{point} is accepted but invalid")
            for j, want in enumerate(wanted or []):
                got = np.load(out / str(k) / f"output_{j}.npy")
                same = (got.shape, got.dtype) == (want.shape, want.dtype)
                expect(
                    same and np.allclose(got, want, 1e-4, 1e-5), f"output {j} is wrong at {point}"
                )

    def violation(self, args: list[str], points: list[Point]) -> dict[str, Any]:
        error = self.call("check", args, 1)["error"]
        expect(error["kind"] == "constraint_violation", f"the error's kind is {error['kind']}")
        expect(error["where"], "the error names no node")
        expect(error["counterexample"] in points, "the counterexample is not a declared size")
        return error


def judge(command: str, text: str, folder: Path) -> None:
    header = dict(re.findall(r"^# (args|expect): (.*)$", text, re.MULTILINE))
    args = shlex.split(header["args"])
    verdict, *figure = header["expect"].split()
    case = Case(command, folder, onnx.parser.parse_model(text))
    points = declared_points(args)
    if verdict == "holds":
        case.serves(args, points, 1, cover=False)
    elif verdict == "splits":
        case.call("check", case.violation(args, points)["fix"], 0)
        case.serves(args, points, int(figure[0]), cover=True)
    else:
        error = case.violation(args, points)
        first = next(point for point in points if case.outputs(point) is None)
        expect(error["counterexample"] == first, f"the counterexample is not {first}")
        kept = declared_points(error["fix"])
        expect(all(point in points for point in kept), "the fix leaves the declared sizes")
        expect(
            all(case.outputs(point) is not None for point in kept), "the fix keeps invalid sizes"
        )
        expect(len(kept) >= int(figure[0]), f"the fix keeps only {len(kept)} sizes")
        case.serves(error["fix"], kept, 1, cover=False)


def main(command: str, *cases: str) -> int:
    failed = 0
    for path in map(Path, cases):
        with tempfile.TemporaryDirectory() as folder:
            try:
                judge(command, path.read_text(), Path(folder))
            except (WrongError, OSError, KeyError, ValueError, subprocess.TimeoutExpired) as error:
                failed += 1
                print(f"{path.stem}: {type(error).__name__}: {error}")
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
