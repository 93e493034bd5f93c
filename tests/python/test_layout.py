"""The layers, the public headers and the library's exports."""

import re
import subprocess

import pytest
from command import DIMGUARD, ROOT, symbols

HEADERS = sorted((ROOT / "include" / "dimguard").rglob("*.h"))

USERS = ["tools/cli", "tools/bench", "python", "examples"]
LAYERS = [
    "tools",
    "jit",
    "frontend",
    "codegen",
    "guards",
    "ir",
    "symbolic",
    "runtime",
    "base",
]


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
    inside = tuple(f"{each}/" for each in allowed)
    wrong = [
        f"{path} includes {header}"
        for path, header, quoted in includes(folder)
        if (quoted or header.split("/")[0] in LAYERS + USERS)
        and (not header.startswith(inside) or ".." in header)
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
