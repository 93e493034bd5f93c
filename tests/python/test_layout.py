"""The layers, the public headers and the library's exports."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from command import DIMGUARD, ROOT, symbols
from manual import PAGES, page

HEADERS = sorted((ROOT / "include" / "dimguard").rglob("*.h"))

USERS = ["tools/cli", "tools/bench", "python", "examples"]


def first_column(rows):
    return [name for cell, *_ in rows for name in re.findall(r"`(.+?)`", cell)]


def read_orders():
    """The parts of the root and of each layered folder, top first, as the manual lists them.

    A folder is layered if some page has a table headed "In `FOLDER/`"."""
    orders = {"": first_column(page("architecture.md").table("Folder"))}
    for each in PAGES:
        for folder in re.findall(r"^\| In `([\w/]+/)` \|", each.text, re.M):
            orders[folder] = first_column(each.table(f"In `{folder}`"))
    return orders


ORDERS = read_orders()
LAYERS = [name[:-1] for name in ORDERS[""] if name[:-1] not in [*USERS, "include/dimguard"]]


def place(folder, path):
    """The file's place in the folder's order, or None. A row's NAME.c stands for NAME.h too."""
    rest = str(path).removeprefix(folder)
    parts = [
        part
        for part in ORDERS[folder]
        if (rest.startswith(part) if part.endswith("/") else rest[:-1] == part[:-1])
    ]
    return ORDERS[folder].index(max(parts, key=len)) if parts else None


def points_up(folder, user, used):
    if not (str(user).startswith(folder) and str(used).startswith(folder)):
        return False
    return place(folder, used) < place(folder, user)


def includes(*folders):
    """Each source file of the folders, relative to the root, with each header that it includes."""
    for folder in folders:
        for path in sorted((ROOT / folder).rglob("*.[ch]")):
            for quote, header in re.findall(
                r'^\s*#\s*include\s+(["<])(.+?)[">]', path.read_text(), re.M
            ):
                yield path.relative_to(ROOT), header, quote == '"'


@pytest.mark.parametrize("folder", [*USERS, *LAYERS, "include"])
def test_includes_point_down(folder):
    allowed = LAYERS[LAYERS.index(folder) :] if folder in LAYERS else [folder]
    allowed += ["tools/cli"] * (folder == "python")  # It runs the command on PyTorch's exports.
    inside = tuple(f"{each}/" for each in allowed)
    wrong = [
        f"{path} includes {header}"
        for path, header, quoted in includes(folder)
        if (quoted or header.split("/")[0] in LAYERS + USERS)
        and (not header.startswith(inside) or ".." in header)
    ]
    assert wrong == []


def test_the_manual_orders_the_large_folders():
    assert {"codegen/", "frontend/", "guards/", "jit/", "tools/"} <= set(ORDERS)
    assert points_up("", "base/arena.c", "jit/lifecycle.h")
    assert points_up("jit/", "jit/compile/compile.c", "jit/lifecycle.h")
    assert not points_up("jit/", "jit/call/call.c", "jit/compile/compile.c")


@pytest.mark.parametrize("folder", [folder for folder in ORDERS if folder])
def test_each_file_has_a_place_in_its_folders_order(folder):
    sources = [path.relative_to(ROOT) for path in (ROOT / folder).rglob("*.[ch]")]
    assert [path for path in sources if place(folder, path) is None] == []
    assert [part for part in ORDERS[folder] if not (ROOT / folder / part).exists()] == []


@pytest.mark.parametrize("folder", [folder for folder in ORDERS if folder])
def test_includes_point_down_inside_a_folder(folder):
    wrong = [
        f"{path} includes {header}"
        for path, header, quoted in includes(folder)
        if quoted and points_up(folder, path, header)
    ]
    assert wrong == []


@pytest.fixture(scope="module")
def references():
    """Each source file of the library, with a symbol that it uses and the file that defines that.

    Unlike includes, these show the calls that go through a public header."""
    sources = {}
    for entry in json.loads((DIMGUARD.parent / "compile_commands.json").read_text()):
        output = re.search(r" -o (CMakeFiles/dimguard_\w*objects\.dir/\S+)", entry["command"])
        if output:
            sources[output[1]] = Path(entry["file"]).resolve().relative_to(ROOT.resolve())
    line = ["nm", "--extern-only", "--portability", "--print-file-name", *sources]
    listing = subprocess.check_output(line, cwd=DIMGUARD.parent, text=True)
    found = re.findall(r"^(\S+): (\S+) (\w)", listing, re.M)
    homes = {symbol: sources[file] for file, symbol, kind in found if kind != "U"}
    return [
        (sources[file], symbol, homes[symbol])
        for file, symbol, kind in found
        if kind == "U" and symbol in homes
    ]


def test_references_include_calls_of_public_functions(references):
    used = {(str(user), symbol) for user, symbol, _ in references}
    assert ("frontend/autograd/backward.c", "dg_clone_at") in used


@pytest.mark.parametrize("folder", ORDERS, ids=lambda folder: folder or "root")
def test_references_point_down(folder, references):
    """So no circle of files crosses from one part of a table to another."""
    wrong = [
        f"{user} uses {symbol} of {home}"
        for user, symbol, home in references
        if points_up(folder, user, home)
    ]
    assert wrong == []


def files_including(prefix):
    found = includes(*USERS, *LAYERS, "include")
    return {path for path, header, _ in found if header.startswith(prefix)}


def test_llvm_appears_only_in_codegen():
    assert {path.parts[0] for path in files_including("llvm")} == {"codegen"}


def test_z3_appears_in_one_file():
    assert [path.parts[0] for path in files_including("z3")] == ["symbolic"]


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
@pytest.mark.parametrize(("compiler", "language"), [("cc", "c11"), ("c++", "c++11")])
def test_public_header_compiles_alone(header, compiler, language):
    flags = ["-x", language[:-2], f"-std={language}", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run(
        [compiler, *flags, "-fsyntax-only", "-I", ROOT / "include", "-"],
        input=f"#include <{header.relative_to(ROOT / 'include')}>\n",
        text=True,
        check=True,
    )


def declared_functions(text):
    return set(re.findall(r"^DG_API\b[^;(]*?(\w+)\s*\(", text, re.M))


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
def test_a_comment_stands_right_above_each_function(header):
    assert re.findall(r"(?<!\*/)\n(DG_API .*)", header.read_text()) == []


def headers_under(name):
    line = ["cc", "-MM", "-I", "include", f"include/dimguard/{name}"]
    return set(re.findall(r"\w+\.h", subprocess.check_output(line, cwd=ROOT, text=True)))


@pytest.mark.parametrize(
    ("library", "scope", "top"),
    [
        ("libdimguard.so", "--dynamic", "dimguard.h"),
        ("libdimguard_rt.so", "--dynamic", "runtime.h"),
        ("libdimguard_rt.a", "--extern-only", "runtime.h"),
    ],
)
def test_a_library_exports_exactly_what_its_headers_declare(library, scope, top):
    names = headers_under(top)
    texts = [header.read_text() for header in HEADERS if header.name in names]
    declared = set().union(*map(declared_functions, texts))
    # A sanitizer adds names of its own, which start with underscores.
    assert {name for name in symbols(library, scope) if not name.startswith("__")} == declared
    assert [name for name in declared if not name.startswith("dg_")] == []


@pytest.mark.parametrize("file", ["libdimguard_rt.so", "server"])
def test_the_runtime_needs_only_the_c_library(file):
    listing = subprocess.check_output(["readelf", "-d", DIMGUARD.parent / file], text=True)
    needed = set(re.findall(r"NEEDED.*\[([a-z]+)", listing))
    assert (
        {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread", "ld", "libasan", "libubsan"}
    )


def test_the_main_header_includes_all_the_others():
    assert headers_under("dimguard.h") == {header.name for header in HEADERS}
