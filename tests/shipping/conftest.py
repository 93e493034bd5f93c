import pytest
from command import ROOT


@pytest.fixture(scope="session")
def manylinux_wheel():
    """What `./dev wheel` has built."""
    [built] = ROOT.glob("dist/dimguard-*.whl")
    return built
