"""What the manual shows works, and prints what it shows. Other suites have the rest."""

import re

import pytest
from command import ROOT
from manual import PAGES, page
from reader import BUILD, DOWNLOAD, follow, is_shown_by

GUIDES = ["README.md", "bounds.md", "guards.md", "recompiles.md"]
IS_SANITIZED = re.search(r"DIMGUARD_SANITIZE:STRING=\w", (BUILD / "CMakeCache.txt").read_text())

each_page = pytest.mark.parametrize("each", PAGES, ids=lambda each: each.name)


def pages_to_follow():
    for each in PAGES:
        blocks = each.part(with_pytorch=False)
        downloads = any(DOWNLOAD.search(block.text) for block in blocks)
        has_its_own_suite = each.path.name == "applications.md"
        if any(block.language != "text" for block in blocks) and not has_its_own_suite:
            yield pytest.param(blocks, id=each.name, marks=[pytest.mark.minilm] * downloads)


@pytest.mark.skipif(bool(IS_SANITIZED), reason="the pages link and import an ordinary build")
@pytest.mark.parametrize("blocks", list(pages_to_follow()))
def test_a_reader_can_follow_the_page(blocks, monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    follow(blocks)


@each_page
def test_no_code_escapes_the_reader(each):
    assert {block.language for block in each.blocks} <= {"c", "console", "python", "sh", "text"}
    assert not re.search(r"```|~~~|^<!--|\n\n {4}", each.prose, re.M), "an indented or broken block"
    commands = [line for block in each.blocks for line, _ in block.transcript]
    for name in filter(None, (block.file_name for block in each.blocks)):
        assert any(name in line for line in commands), f"no command uses {name}"


@pytest.mark.parametrize("name", GUIDES)
def test_ci_itself_runs_what_the_reader_leaves_out_of_a_guide(name):
    script = (ROOT / ".ci" / "run").read_text().splitlines()
    for block in page(name).blocks:
        # tests/shipping/test_wheel.py types the README's first block, which CI has no time for.
        if block.excuse and block != page("README.md").blocks[0]:
            assert block.language == "sh"
            assert {line.split("  #")[0].strip() for line, _ in block.transcript} <= set(script)


@pytest.mark.parametrize(
    ("printed", "shown", "agree"),
    [
        ("took  1.5 s\n", "took 12 ms", True),
        ("2 compiles\n", "1 compiles", False),
        ("a\nb\n", "a", False),
        ("a\n", "", False),
        ("", "a", False),
        ("a\nb\nc\nd\n", "a\n...\nd", True),
        ("a\nb\nc\n", "a\n...\nd", False),
        ("x: float32[n, 3]\n", "x: ...3]", True),
        ("x:\n3]\n", "x:...3]", False),
    ],
)
def test_only_times_spacing_and_dots_match_loosely(printed, shown, agree):
    assert is_shown_by(printed, shown) == agree
