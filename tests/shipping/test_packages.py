"""What pip and `cmake --install` give, each used from outside the checkout."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from command import DIMGUARD, ROOT, save_inputs, save_model
from outside import MODEL, run

USER = """
#include <stdio.h>
#include <dimguard/dimguard.h>

int main(void)
{
    dg_model *model;
    dg_function *function;
    dg_tensor *x = dg_tensor_new(DG_FLOAT32, 1, (int64_t[]){1}, (float[]){3}), *y;
    if (dg_model_load("model.onnx", &model) || dg_compile(model, NULL, &function) ||
        dg_call(function, &x, &y))
        return 1;
    printf("%g\\n", *(float *)dg_data(y));
}
"""


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(MODEL)
    save_inputs("input", x=np.float32([1, 2, 3]))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by pip from a git URL of the working tree, without optimising to save time."""
    folder = tmp_path_factory.mktemp("wheel")
    git = ["git", f"--git-dir={folder}/repository", f"--work-tree={ROOT}"]
    run("git", "init", "--quiet", "--bare", folder / "repository")
    run(*git, "add", "--all", ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test")
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder]
    run(*pip, "--config-settings=cmake.build-type=None", f"git+file://{folder}/repository")
    [built] = folder.glob("dimguard-*-cp311-abi3-*.whl")
    return built


@pytest.fixture(scope="module")
def environment(wheel):
    folder = wheel.parent / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", wheel)
    return folder


def test_pip_gives_the_module_and_the_command(environment):
    script = "import dimguard, numpy; print(dimguard.load('model.onnx').run([numpy.float32([3])]))"
    assert "[9.]" in run(environment / "bin" / "python", "-c", script)
    command = environment / "bin" / "dimguard"
    run(command, "run", "model.onnx", "input", "--out", "out", "--no-cache")
    assert np.load("out/0/output_0.npy").tolist() == [1, 4, 9]
    assert "absent.onnx" in run(command, "info", "absent.onnx", status=3)
    assert len(list(environment.glob("lib/*/site-packages/dimguard/py.typed"))) == 1


def test_a_library_that_the_build_lacks_is_named():
    said = run("cmake", "-S", ROOT, "-B", "build", status=1, PKG_CONFIG_LIBDIR="nowhere")
    assert "apt-get install libjansson-dev" in said


@pytest.mark.parametrize("imports", ["dimguard, ssl, torch", "torch, dimguard"])
def test_either_order_of_imports_and_the_entry_point(wheel, imports):
    shutil.unpack_archive(wheel, "site", "zip")
    script = f"""import {imports}, sys
print(torch.compile(lambda x: x * x, backend="dimguard")(torch.tensor([3.0])))
assert "dimguard.torch" in sys.modules"""
    assert "tensor([9.])" in run(
        os.environ["DIMGUARD_TORCH_PYTHON"], "-c", script, PYTHONPATH="site"
    )


@pytest.fixture(params=["cmake", pytest.param("manylinux", marks=pytest.mark.wheel)])
def prefix(request, tmp_path):
    """Moved once it is installed. The folder has an artifact, and a program for each library."""
    if request.param == "cmake":
        run("cmake", "--install", DIMGUARD.parent, "--prefix", "dimguard")
    else:
        wheel = request.getfixturevalue("manylinux_wheel")
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", ".", wheel)
    moved = (tmp_path / "dimguard").rename(tmp_path / "prefix")
    run(moved / "bin" / "dimguard", "compile", "model.onnx", "-o", "model.dimguard", "--no-cache")
    shutil.copy(ROOT / "examples" / "server.c", "server.c")
    Path("user.c").write_text(USER)
    return moved


def expect_programs_to_work(user, *servers, **environment):
    assert run(user, **environment) == "9\n"
    for server in servers:
        assert "[4]" in run("sh", "-c", f"echo n=4 | {server} model.dimguard", **environment)


def test_the_cmake_package(prefix):
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(dimguard 1.0 REQUIRED)
        add_executable(user user.c)
        target_link_libraries(user dimguard::dimguard)
        foreach(library rt rt_static)
          add_executable(${library} server.c)
          target_link_libraries(${library} dimguard::${library})
        endforeach()""")
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    expect_programs_to_work("build/user", "build/rt", "build/rt_static")


def test_pkg_config(prefix):
    [folder] = prefix.glob("**/pkgconfig")
    for program, library in [("user", "dimguard"), ("server", "dimguard_rt")]:
        flags = run("pkg-config", "--cflags", "--libs", library, PKG_CONFIG_PATH=str(folder))
        run("cc", f"{program}.c", "-o", program, *shlex.split(flags))
    expect_programs_to_work("./user", "./server", LD_LIBRARY_PATH=str(folder.parent))
