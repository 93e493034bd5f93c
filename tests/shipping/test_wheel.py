"""The manylinux wheel: what is in it, that it needs only Python, and that nothing clashes."""

import itertools
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from command import save_model
from manual import page
from outside import MODEL, run
from reader import DOWNLOAD, download, expect_shown

pytestmark = pytest.mark.wheel

PLATFORM = "manylinux_2_28_x86_64"
PIP = [sys.executable, "-m", "pip"]

# Each imports a package and makes it compile or run something that gives 9.
USES = {
    "dimguard": """
import dimguard, numpy
model = dimguard.load("model.onnx", dims={"n": (1, 9)})
model.check()
assert model.run([numpy.float32([3])])[0] == 9
""",
    "numba": """
import numba
assert numba.njit(lambda x: x * x)(3.0) == 9
""",
    # Ahead of NumPy, PyPI's build would load a libstdc++ that is too old for conda's PyTorch.
    "onnxruntime": """
import numpy, onnxruntime
assert onnxruntime.InferenceSession("model.onnx").run(None, {"x": numpy.float32([3])})[0] == 9
""",
    "torch": """
import torch
assert torch.tensor([3.0]).square() == 9
""",
}

FRAMES = """
import sys
from dimguard._library import native

def add(a, b):
    return a + b

def trace(frame, event, _):
    assert native.frame_function(frame) is add
    assert native.frame_slots(frame, 0, 2) == ["a", "b"]
    native.set_frame_slots(frame, 1, ["c"])

sys.settrace(trace)
try:
    print(add("a", "b"))
except NotImplementedError as error:
    print(error)
sys.settrace(None)
"""


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(MODEL)


@pytest.fixture(scope="module")
def site(manylinux_wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    run(*PIP, "install", "--no-deps", "--target", folder, manylinux_wheel)
    return folder


def test_its_tag_and_size(manylinux_wheel):
    assert manylinux_wheel.name.endswith(f"-cp311-abi3-{PLATFORM}.whl")
    assert manylinux_wheel.stat().st_size <= 60e6
    said = " ".join(run(sys.executable, "-m", "auditwheel", "show", manylinux_wheel).split())
    [glibc] = re.findall(r'consistent with the following platform tag: "manylinux_2_(\d+)_', said)
    assert int(glibc) <= 28


def test_it_has_a_notice_for_each_library(manylinux_wheel):
    files = zipfile.ZipFile(manylinux_wheel).infolist()
    names = "\n".join(file.filename for file in files if file.file_size)
    noticed = set(re.findall(r"dist-info/licenses/(.+)/", names))
    small = {"jansson", "libcsv", "libstdc++", "libzip", "nanopb", "xxhash", "zlib", "zstd"}
    assert noticed == {"llvm", "z3", *small}


@pytest.mark.parametrize(
    ("file", "prefix"),
    [
        ("_native.abi3.so", "PyInit_"),
        ("lib/libdimguard.so.1", "dg_"),
        ("lib/libdimguard_rt.so.1", "dg_"),
        ("lib/libdimguard_z3.so", "dimguard_"),
    ],
)
def test_a_library_exports_only_our_names(site, file, prefix):
    names = run("nm", "-D", "--defined-only", "-j", site / "dimguard" / file).split()
    assert names
    assert [name for name in names if not name.startswith(prefix)] == []


def test_nothing_looks_for_libraries_outside_the_package(site):
    files = [*site.glob("dimguard/bin/*"), *site.glob("**/*.so.1"), *site.glob("**/*.abi3.so")]
    paths = re.findall(r"Library r(?:un)?path: \[(.*)\]", run("readelf", "-d", *files))
    assert set(paths) == {"$ORIGIN", "$ORIGIN/lib", "$ORIGIN/../lib"}


def test_the_readme_in_a_debian_with_only_python(manylinux_wheel, tmp_path, monkeypatch):
    root = tmp_path / "root"
    run("debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root)
    assert list(root.glob("usr/**/lib[Lz][L3]*.so*")) == [], "it has LLVM or Z3"
    monkeypatch.chdir(root)
    Path("dist").mkdir()
    shutil.copy(manylinux_wheel, "dist")
    for_root = ["--python-version=3.11", f"--platform={PLATFORM}", "--only-binary=:all:"]
    run(*PIP, "download", "--dest", "offline", *for_root, "numpy")

    def inside(*line, status=0):
        variables = ["PATH=/venv/bin:/usr/bin", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/offline"]
        # The loader reads /proc to find the command's own folder.
        enter = ["unshare", "--fork", "--pid", "--mount-proc", f"--root={root}"]
        return run(*enter, "env", "-i", "HOME=/root", *variables, *line, status=status)

    inside("python3", "-m", "venv", "/venv")
    install, console, python, printed = page("README.md").blocks[:4]
    (build, _), (pip, _) = install.transcript
    assert build.startswith("./dev wheel ")
    inside("sh", "-c", pip)
    (curl, _), (check, shown) = console.transcript
    download(*DOWNLOAD.fullmatch(curl).groups())
    Path(shutil.copy("model.onnx", "copy")).replace("model.onnx")  # The link leads out of the root.
    expect_shown(inside("sh", "-c", check, status=1), shown, console)
    expect_shown(inside("python", "-c", python.text), printed.text, python)


@pytest.mark.parametrize("minor", [11, 12, 13, 14, 15])
def test_each_python(manylinux_wheel, tmp_path, minor):
    conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]))
    packages = [f"python=3.{minor}", "pip"]
    run(conda, "create", "-y", "-p", tmp_path / "python", "-c", "conda-forge", *packages)
    python = tmp_path / "python" / "bin" / "python"
    run(python, "-m", "pip", "install", "--only-binary=:all:", manylinux_wheel)
    run(python, "-c", USES["dimguard"])
    expected = "ac" if minor <= 14 else "dimguard.torch.compile needs Python 3.11 to 3.14"
    assert run(python, "-c", FRAMES).strip() == expected


@pytest.mark.parametrize("order", list(itertools.permutations(USES)), ids=" ".join)
def test_one_process_with_the_others_in_any_order(site, order):
    """The second round has each compile once all the others are loaded."""
    is_the_wheel = f"assert dimguard.__file__.startswith({str(site)!r})"
    script = "".join(USES[name] for name in order) * 2 + is_the_wheel
    run(sys.executable, "-c", script, PYTHONPATH=str(site))


def test_the_backend_of_torch_compile(site):
    script = """import numba, torch
print(torch.compile(lambda x: x * x, backend="dimguard")(torch.tensor([3.0])))"""
    assert "tensor([9.])" in run(sys.executable, "-c", script, PYTHONPATH=str(site))
