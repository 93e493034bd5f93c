"""What the manual shows with PyTorch works, and prints what it shows."""

import inspect
import pkgutil
import re

import pytest
import torch
from manual import PAGES, page
from reader import follow

import dimguard

NAMES = page("from-pytorch.md")


@pytest.mark.parametrize(
    "each", [each for each in PAGES if each.part(with_pytorch=True)], ids=lambda each: each.name
)
def test_a_reader_can_follow_the_page(each, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.enable_grad():
        follow(each.part(with_pytorch=True))


def test_the_python_names_in_the_table_of_names_exist():
    names = set(re.findall(r"`((?:torch|symbolic_shapes|dimguard)\.[\w.]+)`", NAMES.text))
    assert len(names) > 50
    for name in names:
        pkgutil.resolve_name(re.sub(r"^(?=symbolic_shapes)", "torch.fx.experimental.", name))


def test_its_options_and_log_topics_exist():
    options = set(re.findall(r"`([a-z_]+)=", NAMES.text)) - {"backend", "dynamic", "freeze"}
    assert options <= set(dimguard.Options.__annotations__)
    for topic in re.findall(r"TORCH_LOGS=(\w+)", NAMES.text):
        assert topic in inspect.signature(torch._logging.set_logs).parameters
