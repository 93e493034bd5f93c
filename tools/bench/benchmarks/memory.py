"""Peak resident memory in MiB, of a Python process that loads MiniLM and makes calls in turn."""

import json
import subprocess
import sys
from pathlib import Path

from contest import Settings
from engines import ENGINES, OURS
from models import minilm, token_batch
from tables import print_header, print_row
from timing import peak_mebibytes

SIZES = [(1, 16), (8, 128), (1, 512), (32, 256)]


def print_peaks(name: str, threads: int) -> None:
    engine = ENGINES[name](minilm(), threads)
    peaks = []
    for size in SIZES:
        engine(token_batch(*size))
        peaks.append(peak_mebibytes())
    print(json.dumps(peaks))


def measure(settings: Settings) -> None:
    print_header("Engine", *(f"After {batch}x{length}" for batch, length in SIZES))
    for name in [OURS, *(peer for peer in settings.peers if peer != "torch.compile")]:
        line = [sys.executable, "-m", __name__, name, str(settings.threads)]
        print_row(name, *json.loads(subprocess.check_output(line, cwd=Path(__file__).parents[1])))


if __name__ == "__main__":
    print_peaks(sys.argv[1], int(sys.argv[2]))
