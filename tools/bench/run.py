"""Measure dimguard against ONNX Runtime, OpenVINO and torch.compile.

Outputs are compared first. Engines then take turns, and a figure is the median of the rounds, with
their range. Speed is a peer's time over dimguard's in the same round: above 1, dimguard is faster.
"""

import argparse
import importlib
import pkgutil
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import benchmarks
import machine
import torch  # noqa: F401  Import it before LLVM loads an older C++ library.
from contest import Settings
from engines import PEERS


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(names)}; or all")
    parser.add_argument("--only", nargs="+", default=[], metavar="TEXT", help="in a line's label")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.names) - set(names):
        parser.error(f"there is no benchmark {min(unknown)}; there are {', '.join(names)}")

    warnings.simplefilter("ignore")
    versions = (f"{peer} {version(peer.partition('.')[0])}" for peer in args.peers)
    print(f"{machine.processor_name()}, {args.threads} threads, {args.rounds} rounds.")
    print(f"Peers: {', '.join(versions)}.")
    print(f"FMA peak: {machine.peak_flops(args.threads) / 1e9:.0f} GFLOP/s.")
    print(f"Memory bandwidth: {machine.bandwidth(args.threads) / 1e9:.1f} GB/s.")
    for name in args.names or names:
        benchmark = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {name}\n\n{benchmark.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            benchmark.measure(
                Settings(args.threads, args.rounds, args.peers, args.only, Path(folder))
            )


if __name__ == "__main__":
    main()
