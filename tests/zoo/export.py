"""Downloads or exports models of the zoo, unless they are in the cache, and prints their paths."""

import argparse
import functools
import logging
import multiprocessing
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from architectures import ARCHITECTURES, Architecture
from catalogue import EXPORTERS, ZOO, exported_path
from download import published_path

MAX_AT_ONCE = 2  # An export takes one core, and several times its weights' memory.

# No two are equal and none is 1, so that the exporters have nothing to specialise on.
EXAMPLE = {
    "batch": 2,
    "sequence": 7,
    "past": 3,
    "total": 10,
    "target": 5,
    "source": 11,
    "height": 72,
    "width": 80,
    "samples": 2000,
}


class Exportable(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.model = architecture.model
        self.call = architecture.call

    def forward(self, *inputs: Any) -> Any:
        return self.call(*inputs)


def export(architecture: Architecture, exporter: str, path: Path) -> None:
    example = tuple(
        torch.ones(
            [EXAMPLE[size] if isinstance(size, str) else size for size in shape],
            dtype=torch.int64 if name.endswith(("ids", "mask")) else torch.float32,
        )
        for name, shape in architecture.inputs.items()
    )
    dims = {
        name: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
        for name, shape in architecture.inputs.items()
    }
    dynamo = exporter == "dynamo"
    options = {"dynamic_shapes": (tuple(dims.values()),)} if dynamo else {"dynamic_axes": dims}
    path.parents[1].mkdir(parents=True, exist_ok=True)
    # Export to a temporary folder and rename, so that the result appears atomically.
    with tempfile.TemporaryDirectory(dir=path.parents[1]) as temporary, torch.no_grad():
        folder = Path(temporary, "export")
        folder.mkdir()
        torch.onnx.export(
            Exportable(architecture).eval(),
            example,
            folder / path.name,
            input_names=list(dims),
            output_names=architecture.outputs,
            dynamo=dynamo,
            verbose=False,
            **options,
        )
        folder.rename(path.parent)


def provide(name: str, exporters: list[str], small: bool) -> list[Path]:
    entry = ZOO[name]
    if entry.published:
        return [published_path(name)]
    paths = {exporter: exported_path(name, exporter, small) for exporter in exporters}
    for exporter, path in paths.items():
        if not path.exists():
            torch.manual_seed(0)
            export(ARCHITECTURES[name](None if small else entry.checkpoint), exporter, path)
    return list(paths.values())


def keep_quiet() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(ZOO)}; or all")
    parser.add_argument("--small", action="store_true", help="tiny, with random weights")
    parser.add_argument("--exporter", choices=EXPORTERS, help="only this one of PyTorch's")
    arguments = parser.parse_args()
    known = [
        name for name, entry in ZOO.items() if (entry.small if arguments.small else entry.full)
    ]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no {', '.join(sorted(unknown))} among {', '.join(known)}")

    exporters = [arguments.exporter] if arguments.exporter else list(EXPORTERS)
    provide_one = functools.partial(provide, exporters=exporters, small=arguments.small)
    with multiprocessing.Pool(MAX_AT_ONCE, initializer=keep_quiet) as pool:
        for paths in pool.imap(provide_one, arguments.names or known):
            print(*paths, sep="\n", flush=True)


if __name__ == "__main__":
    main()
