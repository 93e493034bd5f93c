"""Which releases of PyTorch are accepted."""

import re
from pathlib import Path

import pytest
import torch
from conftest import ROOT

import dimguard.torch
from dimguard.torch._version import NEWEST, OLDEST, expect_supported


@pytest.mark.parametrize("version", ["2.9.1", "2.15.0a0+git1234", "3.0.0", "1.13.1"])
def test_another_version_is_told_which_ones_work(version):
    with pytest.raises(dimguard.UnsupportedError, match=r"PyTorch 2\.10 to 2\.14, and this is"):
        expect_supported(version)


def test_ci_runs_the_oldest_and_the_newest():
    installed = re.findall(r"pytorch-cpu=(\d+)\.(\d+)", (ROOT / ".ci/dependencies.sh").read_text())
    assert sorted(tuple(map(int, each)) for each in installed) == [OLDEST, NEWEST]


def test_private_modules_are_imported_in_one_file():
    private = re.compile(r"^\s*(from|import) torch\S*\.(_|experimental)", re.M)
    files = Path(dimguard.torch.__file__).parent.rglob("*.py")
    assert [each.name for each in files if private.search(each.read_text())] == ["_private.py"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.nn.functional.avg_pool3d(x, 2, divisor_override=0),
        lambda x: torch.linspace(x.flatten(), 1, 3),
    ],
)
def test_what_only_newer_fake_tensors_refuse_is_an_error(function):
    with pytest.raises((RuntimeError, dimguard.InputError), match=r"divisor|0-dimensional"):
        dimguard.torch.compile(function)(torch.ones(1, 2, 2, 2))


def test_no_kernel_is_tried_on_pivots_of_zero():
    factors = torch.linalg.ldl_factor(torch.eye(5))
    with pytest.raises(dimguard.UnsupportedError, match="ldl_solve"):
        dimguard.torch.compile(torch.linalg.ldl_solve)(*factors, torch.eye(5))
