"""What the manual names exists, and its reference pages leave nothing out."""

import re
from pathlib import Path

import numpy as np
import pytest
from command import ROOT, dimguard, report, save_inputs, save_shapes
from manual import PAGES, Page, page

FOLDERS = [path for path in ROOT.iterdir() if not re.match(r"build|\.(?!ci)|shared", path.name)]
PATHS = [
    f"/{path.relative_to(ROOT)}{'/' * path.is_dir()}"
    for top in FOLDERS
    for path in [top, *top.rglob("*")]
]
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"
SIZES_BY_DIM = {"counterexample", "dims", "missed"}
VARIABLE = r"\bDIMGUARD_[A-Z_]+"

each_page = pytest.mark.parametrize("each", PAGES, ids=lambda each: each.name)


def words_in(pattern, *globs):
    paths = [path for glob in globs for path in ROOT.glob(glob) if path.is_file()]
    return {word for path in paths for word in re.findall(pattern, path.read_text())}


def exists(ending):
    return any(path.endswith((f"/{ending}", f"/{ending}/")) for path in PATHS)


@pytest.fixture(scope="module")
def options():
    return set(re.findall(rf"^  ({FLAG})", dimguard("--help").stdout, re.M))


@pytest.fixture(scope="module")
def c_names():
    return words_in(r"\b(?:dg|DG)_\w+", "include/dimguard/**/*.h")


@pytest.fixture(scope="module")
def variables():
    sources = [f"{top.name}/**/*.{kind}" for top in FOLDERS for kind in ("c", "py")]
    return words_in(VARIABLE, "dev", ".ci/*", "CMakeLists.txt", *sources)


@each_page
def test_its_links_lead_somewhere(each):
    for link in each.links:
        if not link.startswith("https://"):
            name, _, anchor = link.partition("#")
            target = (each.path.parent / name).resolve() if name else each.path
            assert target.exists(), link
            assert not anchor or anchor in Page(target).anchors, link


@each_page
def test_its_c_names_are_public(each, c_names):
    names = set(re.findall(r"\b(?:dg|DG)_\w+", each.text))
    assert {name for name in names - c_names if "NAME" not in name} == set()


@each_page
def test_its_variables_are_read(each, variables):
    assert set(re.findall(VARIABLE, each.text)) <= variables


@each_page
def test_its_flags_and_dev_commands_exist(each, options):
    lines = each.spans + [line for block in each.blocks for line, _ in block.transcript]
    ours = [line for line in lines if re.match(r"--|(\w+=\S+ )*(build/)?dimguard |\./dev ", line)]
    scripts = words_in(
        rf'add_argument\(\s*"({FLAG})', "tools/bench/*.py", "examples/*.py", "tests/*/*.py"
    )
    usage = words_in(r"\n  ([a-z]+(?: [a-z0-9-]+(?= ))?)", "dev")
    known = options | scripts | set(re.findall(FLAG, " ".join(usage)))
    assert set(re.findall(FLAG, " ".join(ours))) <= known
    assert set(re.findall(r"\./dev (test [a-z0-9-]+|[a-z]+)", "\n".join(lines))) <= usage


@each_page
def test_its_paths_exist(each):
    """Those that end in a slash, have a source's extension or start at the top of the checkout."""
    tops = "|".join(re.escape(top.name) for top in FOLDERS)
    is_path = re.compile(rf"(\w+/)+|[\w/]+\.(c|h|py|md)|({tops})/[\w./-]+").fullmatch
    made = {block.file_name for block in each.blocks}
    words = {word.strip("<>") for span in each.spans for word in span.split()} - made
    paths = [
        word for word in words if is_path(word) and not re.search(r"[A-Z]{3}[/.]|^build", word)
    ]
    assert [path for path in paths if not exists(path)] == []


def test_the_readme_lists_every_page():
    linked = {Path(link).name for link in page("README.md").links}
    assert {each.path.name for each in PAGES} - linked == {"README.md"}


def test_every_option_is_in_the_reference(options):
    assert options <= set(re.findall(FLAG, " ".join(page("command.md").spans)))


def test_every_variable_of_the_library_is_in_the_reference():
    sources = [f"{top.name}/**/*.c" for top in FOLDERS if top.name != "tests"]
    read = words_in(rf'getenv\("({VARIABLE})', *sources)
    assert read == set(re.findall(VARIABLE, page("environment.md").text))


def test_every_kind_of_error_is_in_the_reference_with_its_exit_status():
    kinds = words_in(r'\[DG_ERROR_\w+\] = \{"(\w+)", (\d)', "base/status.c")
    assert {(kind.strip("`"), code) for kind, code, _ in page("errors.md").table("Kind")} == kinds


def test_every_header_and_example_is_in_the_reference():
    headers = {path.name for path in ROOT.glob("include/dimguard/*.h")} - {"dimguard.h"}
    assert headers <= set(page("c-api.md").spans)
    text = "".join(each.text for each in PAGES)
    assert [path for path in ROOT.glob("examples/*.*") if f"examples/{path.name}" not in text] == []


def test_the_table_of_ops_is_that_of_the_headers():
    listed = set()
    for *_, names in page("ops.md").table("Header"):
        listed |= set(re.findall(r"`(\w+)`", names))
    macros = words_in(r"#define dg_(\w+)\(", "include/dimguard/ops/*.h")
    assert listed == {name for name in macros if not name.endswith(("_", "_out"))}


def field_names(value):
    if isinstance(value, list):
        return set().union(*map(field_names, value))
    if isinstance(value, dict):
        inner = [part for name, part in value.items() if name not in SIZES_BY_DIM]
        return set(value) | field_names(inner)
    return set()


def test_the_json_reference_has_exactly_the_fields(branch):
    rows3, rows4 = (save_inputs(f"rows{n}", x=np.ones((n, 3), np.float32)) for n in (3, 4))
    found = [
        report("info", branch),
        report("check", branch),
        report("run", branch, rows3, "--out", "out"),
        report("run", branch, rows3, "--out", "out", "--dim", "n=4:9", status=1),
        report("guards", branch, rows4, "--at", "n=3", "--listing", "asm"),
        report("compile", branch, "--dim", "n=4:9", "-o", "branch.dimguard"),
        report("bench", branch, "--shapes", save_shapes("n", 3, 4), "--profile"),
    ]
    rows = page("json.md").table("Field")
    assert field_names(found) <= set(page("json.md").spans)
    assert {name for names, _ in rows for name in re.findall(r"\w+", names)} <= field_names(found)


def test_the_readmes_figures_are_those_that_have_a_method():
    figures = " ".join(speed for _, speed in page("README.md").table("Work"))
    measured = re.findall(r"\| ([\d.]+) \(", page("performance.md").text)
    assert set(re.findall(r"[\d.]+", figures)) <= set(measured)


def test_every_artifact_format_is_listed_and_has_a_saved_sample():
    [newest] = words_in(r"#define ARCHIVE_VERSION (\d+)", "base/archive.h")
    rows = page("compatibility.md").table("[Artifact format](artifacts.md#format)")
    samples = ROOT.glob("tests/compatibility/*/*.dimguard")
    saved = {int.from_bytes(path.read_bytes()[8:16], "little") for path in samples}
    assert [int(number) for number, *_ in rows] == sorted(saved) == [*range(1, int(newest) + 1)]
