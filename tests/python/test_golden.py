"""The text that people read. UPDATE_GOLDEN=1 rewrites the files under golden/."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from command import dimguard, save_case, save_inputs, save_shapes

GOLDEN = Path(__file__).parent / "golden"

TRANSCRIPTS = {
    "info": [("info lookup.onnx", 0), ("run --help", 0)],
    "check": [
        ("check lookup.onnx --dim batch=1:8 --dim seq=1:64", 0),
        ("check reshape_needs_multiple.onnx", 0),
        ("check reshape_needs_multiple.onnx --dim n=1:64", 1),
        ("check branch_inside_range.onnx --dim n=2:5", 1),
        ("check branch_inside_range.onnx --dim n=2:5 --cover", 0),
        ("check cache_past_table.onnx --dim past=0:15 --dim s=1:16", 1),
    ],
    "run": [
        ("run branch_inside_range.onnx in4 in3 in4 --out out", 0),
        ("run branch_inside_range.onnx in4 in3 --out out --dim n=4:9", 1),
    ],
    "guards": [
        ("guards branch_inside_range.onnx --dim n=2:5 --cover --at n=3 --at n=9", 0),
        ("guards branch_inside_range.onnx --dim n=4:9", 0),
        ("guards lookup.onnx --shapes shapes.csv --policy static --at batch=3,seq=9", 0),
    ],
    "bench": [
        ("bench lookup.onnx --shapes shapes.csv --dim batch=1:8 --dim seq=1:64 --compare", 0)
    ],
}


def without_measurements(text):
    """Times and the compiler's own counts vary, and with them the spacing of their tables."""
    text = re.sub(r"[\d.]+ (s|ms|µs|ns|calls/s|MiB|GiB)\b", "#", text)
    text = re.sub(r"\d+ kernels? for \d+ launch(es)?", "# kernels", text)
    text = re.sub(r"(workspace|weights) [\d.]+ \w+", r"\1 #", text)
    paragraphs = text.split("\n\n")
    is_timed = re.compile(r"  #(  |$)", re.MULTILINE).search
    return "\n\n".join(re.sub("  +", "  ", part) if is_timed(part) else part for part in paragraphs)


@pytest.mark.usefixtures("lookup", "branch")
@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_text_is_as_recorded(name):
    save_case("reshape_needs_multiple")
    save_case("cache_past_table")
    save_shapes("batch,seq", (2, 9), (2, 11), (3, 11), (2, 9))
    for n in (3, 4):
        save_inputs(f"in{n}", x=np.ones((n, 3), np.float32))
    parts = []
    for line, status in TRANSCRIPTS[name]:
        done = dimguard(*shlex.split(line), status=status)
        parts.append(f"$ dimguard {line}\n{without_measurements(done.stdout + done.stderr)}")
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / f"{name}.txt").write_text("\n".join(parts))
    assert "\n".join(parts) == (GOLDEN / f"{name}.txt").read_text()
