"""Records what PyTorch does, as the JSON Lines tables that the C tests replay.

Each module of recorder/ describes its table. A case that PyTorch refuses has `error` in place of a
result. With PyTorch 2.14.1, the defaults rewrite the tables beside this file, byte for byte.
"""

import argparse
import json
from pathlib import Path
from random import Random

import torch
from recorder import inference_mode, layouts, promotion, schemas, views

TABLES = {
    "inference_mode": inference_mode.record,
    "layouts": layouts.record,
    "promotion": promotion.record,
    "schemas": schemas.record,
    "views": views.record,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument("--seed", type=int, default=1, help="for views, layouts and schemas")
    options = parser.parse_args()
    torch.set_num_threads(1)  # The choice of convolution kernel depends on it.
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, record in TABLES.items():
        cases = list(record(Random(f"{options.seed}:{name}")))
        lines = [json.dumps(case, separators=(",", ":"), allow_nan=False) for case in cases]
        (options.folder / f"{name}.jsonl").write_text("\n".join(lines) + "\n")
        print(f"{name}: {len(cases)} cases, {sum('error' in case for case in cases)} errors")


if __name__ == "__main__":
    main()
