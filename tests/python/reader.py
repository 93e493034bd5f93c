"""Follows a page as its reader would: top to bottom, in one folder, typing what it shows."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

from command import DIMGUARD, ROOT
from manual import Page

BUILD = DIMGUARD.parent
DOWNLOAD = re.compile(r"curl -LO https://huggingface\.co/([^/]+/[^/]+)/resolve/main/(\S+)")
MEASUREMENT = re.compile(r"\b\d[\d.]* (ns|µs|ms|s|calls/s)\b")
C_FLAGS = "-std=c11 -Wall -Werror"


def is_shown_by(printed, shown):
    """Times and spacing may differ. `...` stands for any text, or by itself for any lines."""

    def lines(text):
        masked = MEASUREMENT.sub("TIME", text)
        return [" ".join(line.split()) for line in masked.strip().splitlines()]

    def pattern(line):
        if line == "...":
            return r"(?:.*\n)*?"
        return ".*".join(map(re.escape, line.split("..."))) + r"\n"

    whole = "".join(map(pattern, lines(shown)))
    return re.fullmatch(whole, "".join(f"{line}\n" for line in lines(printed))) is not None


def expect_shown(printed, shown, where):
    assert is_shown_by(printed, shown), f"{where} shows\n{shown}\nbut prints\n{printed}"


def environment():
    """What `./dev env` sets, for the build under test."""
    programs = [BUILD, Path(sys.executable).parent, os.environ["PATH"]]
    return os.environ | {
        "PATH": os.pathsep.join(map(str, programs)),
        "PYTHONPATH": str(BUILD / "python"),
        "CPATH": str(ROOT / "include"),
        "LIBRARY_PATH": str(BUILD),
        "LD_RUN_PATH": str(BUILD),
    }


def download(repository, path):
    """Stands in for curl, so that a file is fetched once for all pages and runs."""
    from huggingface_hub import hf_hub_download

    Path(Path(path).name).symlink_to(hf_hub_download(repository, path))


def type_command(line, shown, where):
    """A command must succeed, unless the page shows it giving an error."""
    if found := DOWNLOAD.fullmatch(line):
        download(*found.groups())
        return
    script = f'cc() {{ command cc {C_FLAGS} "$@"; }}\n{line}'
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        env=environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    where = f"{where}: `{line}`"
    if shown is not None:
        expect_shown(done.stdout, shown, where)
    is_error = re.search(r'^error: |"error": ', shown or "", re.M) is not None
    assert (done.returncode != 0) == is_error, f"{where} exits {done.returncode}:\n{done.stdout}"


def run_python(block, shown, names):
    code = compile("\n" * block.line + block.text, block.page, "exec")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    expect_shown(printed.getvalue(), shown, block)


def is_excerpt(block):
    """Whether a source file that the page names has these lines."""
    names = set(re.findall(r"(?:\w+/)+\w+\.[ch]\b", Page(block.page).prose))
    sources = [(ROOT / name).read_text() for name in names if (ROOT / name).exists()]
    return any(is_shown_by(source, f"...\n{block.text}...") for source in sources)


def check_c(block):
    if not is_excerpt(block):
        includes = "-include stdio.h -include dimguard/dimguard.h"
        Path("block.c").write_text(f'#line {block.line + 1} "{block.page}"\n{block.text}')
        type_command(f"cc -fsyntax-only -Wno-unused-function {includes} block.c", None, block)


def follow(blocks):
    """Works in the current folder, where it leaves what the blocks make."""
    Path("examples").symlink_to(ROOT / "examples")
    names = {"__name__": "__main__"}
    for block, after in zip(blocks, [*blocks[1:], None], strict=True):
        if block.file_name:
            Path(block.file_name).write_text(block.text)
        elif block.language == "python":
            run_python(block, after.text if after and after.language == "text" else "", names)
        elif block.language == "c":
            check_c(block)
        for line, shown in block.transcript:
            type_command(line, shown, block)
