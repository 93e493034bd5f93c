"""The commands that the manual shows work, and it names every option."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import DIMGUARD, ROOT, compile_c, dimguard, save_inputs, save_shapes

PAGES = ["../README.md", "bounds.md", "command.md", "guards.md", "recompiles.md"]


def shown_commands(with_minilm):
    """Each line after a "$ ", and whether the page shows it failing."""
    for page in PAGES:
        text = (ROOT / "docs" / page).read_text().replace("\\\n", "")
        text = text.replace("$ build/dimguard", "$ dimguard")
        for line, answer in re.findall(r"^\$ (.*)\n(?=(.*))", text, re.MULTILINE):
            if ("model.onnx" in line) == with_minilm:
                yield pytest.param(line, answer.startswith("error:"), id=line[:60])


def expect_to_work(line, fails):
    path = f"{DIMGUARD.parent}{os.pathsep}{os.environ['PATH']}"
    shell = ["bash", "-o", "pipefail", "-c", line]
    done = subprocess.run(shell, env=os.environ | {"PATH": path}, capture_output=True, check=False)
    assert done.returncode == fails, done.stderr


@pytest.mark.parametrize(("line", "fails"), list(shown_commands(with_minilm=False)))
def test_commands_on_a_small_model(branch, line, fails):
    Path(branch).rename("branch.onnx")
    for n in (3, 4):
        save_inputs(f"rows{n}", x=np.ones((n, 3), np.float32))
    expect_to_work(line, fails)


@pytest.mark.minilm
@pytest.mark.parametrize(("line", "fails"), list(shown_commands(with_minilm=True)))
def test_commands_on_minilm(minilm, line, fails):
    Path("model.onnx").symlink_to(minilm)
    save_shapes("batch_size,sequence_length", (2, 9), (2, 11), (3, 11), (2, 9))
    for k, size in enumerate([(1, 9), (3, 17)]):
        ones = np.ones(size, np.int64)
        save_inputs(f"in{k}", input_ids=ones, attention_mask=ones, token_type_ids=ones)
    expect_to_work(line, fails)


def test_the_manual_names_every_option():
    options = set(re.findall(r"^  (--[a-z-]+)", dimguard("--help").stdout, re.MULTILINE))
    assert options == set(re.findall(r"`(--[a-z-]+)", (ROOT / "docs" / "command.md").read_text()))


def test_the_c_example_compiles_and_prints_what_it_says():
    [source] = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / "c-api.md").read_text(), re.DOTALL)
    Path("example.c").write_text(source)
    compile_c("example.c")
    assert subprocess.check_output("./a.out", text=True) == "1\n"
