"""Packs dist/dimguard-gpu.tar.xz: all that a machine with a GPU needs to test and time a build."""

import importlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from on_gpu import DTYPES, TESTS

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
MAX_BYTES = 60_000_000
# The GPU machine may be unable to install anything. These are pure Python.
PYTEST = ["pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"]

# System libraries are not bundled: PyTorch needs the GPU machine's own versions.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so")


def needed_libraries(program: Path) -> dict[str, Path]:
    listing = subprocess.check_output(["ldd", program], text=True)
    found = re.findall(r"^\s*(\S+) => (/.+) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not SYSTEM.match(name)}


def copy_stripped(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-unneeded", "-o", target, source], check=True)


def write_model(path: Path, graph: str) -> None:
    path.parent.mkdir(exist_ok=True)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]> g {graph}'), path)


def gather(build: Path, folder: Path) -> None:
    programs = [build / "dimguard", *(build / "tests" / f"test_gpu_{name}" for name in TESTS)]
    libraries: dict[str, Path] = {}
    for program in programs:
        copy_stripped(program, folder / "bin" / program.name)
        libraries |= needed_libraries(program)
    for name, path in libraries.items():
        copy_stripped(path, folder / "lib" / name)
    ignored = shutil.ignore_patterns("__pycache__", "pack.py")
    shutil.copytree(build / "python" / "dimguard", folder / "dimguard", ignore=ignored)
    shutil.copytree(HERE, folder, ignore=ignored, dirs_exist_ok=True)
    for name in ["catalogue.py", "chat_model.py"]:
        shutil.copy(ROOT / "tests" / "zoo" / name, folder)
    for name in PYTEST:
        path = Path(importlib.import_module(name).__file__ or "")
        if path.name == "__init__.py":
            shutil.copytree(path.parent, folder / "pytorch" / name, ignore=ignored)
        else:
            shutil.copy(path, folder / "pytorch")
    for name in ["on_cuda.py", "emulated_cuda.py", "compare.py", "conftest.py"]:
        shutil.copy(ROOT / "tests" / "pytorch" / name, folder / "pytorch")
    for dtype, kind in DTYPES.items():
        ports = f"({kind}[m, k] a, {kind}[k, n] b) => ({kind}[m, n] y)"
        write_model(folder / "models" / f"{dtype}.onnx", ports + "{ y = MatMul(a, b) }")
    heads = "float16[1, 16, s, 64]"
    ports = f"({heads} q, {heads} k, {heads} v) => ({heads} y)"
    body = "{ y = Attention<is_causal = 1>(q, k, v) }"
    write_model(folder / "models" / "attention.onnx", ports + body)


def main() -> None:
    bundle = ROOT / "dist" / "dimguard-gpu.tar.xz"
    bundle.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        gather(Path(sys.argv[1]), Path(temporary, "dimguard-gpu"))
        # The test programs are much alike, so a large dictionary compresses them well.
        packer = "xz -T0 --lzma2=preset=6,dict=32MiB"
        line = ["tar", "-I", packer, "--sort=name", "-cf", bundle, "-C", temporary, "dimguard-gpu"]
        subprocess.run(list(map(str, line)), check=True)
    size = bundle.stat().st_size
    if size > MAX_BYTES:
        sys.exit(f"{bundle} has {size / 1e6:.1f} MB, and should have at most {MAX_BYTES / 1e6:.0f}")
    print(f"wrote {bundle.relative_to(ROOT)}, {size / 1e6:.1f} MB. On a machine with a GPU, run:")
    print(f"  tar xf {bundle.name} && python3 dimguard-gpu/on_gpu.py")


if __name__ == "__main__":
    main()
