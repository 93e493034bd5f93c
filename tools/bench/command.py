"""Runs the dimguard command."""

import json
import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

DIMGUARD = Path(os.environ.get("DIMGUARD", Path(__file__).parents[2] / "build" / "dimguard"))


def report(*words: object) -> Any:
    """Runs the command with no cache, and returns its JSON."""
    line = [str(DIMGUARD), *map(str, words), "--no-cache", "--json"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"dimguard exited with {done.returncode}: {done.stdout}{done.stderr}")
    return json.loads(done.stdout)


def save_shapes(folder: Path, dims: Sequence[str], calls: Iterable[Sequence[int]]) -> Path:
    path = folder / "shapes.csv"
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [dims, *calls]))
    return path
