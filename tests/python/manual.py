"""The manual's pages, as prose and blocks. CONTRIBUTING.md says what each kind of block means."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from command import ROOT

FENCE = re.compile(
    r"^(?:<!-- not run: (?P<excuse>.+) -->\n)?```(?P<language>.*)\n(?P<text>(?:.*\n)*?)```$", re.M
)
FILE_NAME = re.compile(r"(?:#|/\*) (\w+\.(?:c|py))\b")


@dataclass(frozen=True)
class Block:
    page: Path
    line: int  # Of the opening fence.
    language: str
    text: str
    excuse: str | None  # Why it is not run.

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    @property
    def file_name(self):
        """Where the reader is to save it, if it starts with a comment that says so."""
        found = FILE_NAME.match(self.text)
        return found[1] if found else None

    @property
    def transcript(self):
        """Each command, with the output that is shown for it or None."""
        if self.language == "sh":
            lines = self.text.replace("\\\n", "").splitlines()
            return [(line, None) for line in lines if line]
        if self.language == "console":
            assert self.text.startswith("$ "), f"{self} starts with no command"
            parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", self.text, flags=re.M)
            return list(zip(parts[1::2], parts[2::2], strict=True))
        return []


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(ROOT))
        self.text = path.read_text()
        self.prose = FENCE.sub("", self.text)
        self.blocks = [
            Block(path, self.text.count("\n", 0, found.start("text")), **found.groupdict())
            for found in FENCE.finditer(self.text)
        ]

    @property
    def spans(self):
        """What the prose has in backquotes."""
        return [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", self.prose)]

    @property
    def links(self):
        return re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]+`", "", self.prose))

    @property
    def anchors(self):
        titles = re.findall(r"^#+ (.*)", self.prose, re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    def table(self, heading):
        """The cells of the rows of each table whose first column has that heading."""
        tables = re.findall(
            rf"^\| {re.escape(heading)} \|.*\n.*\n((?:\|.*\n)+)", self.prose, flags=re.M
        )
        return [row[2:-2].split(" | ") for table in tables for row in table.splitlines()]

    def part(self, *, with_pytorch):
        """The blocks that are run, either before the first that imports PyTorch or from it on."""
        blocks = [block for block in self.blocks if not block.excuse]
        imports = re.compile(r"^(import|from) (dimguard\.)?torch\b", re.M).search
        before = list(itertools.takewhile(lambda block: not imports(block.text), blocks))
        return blocks[len(before) :] if with_pytorch else before


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]


def page(name):
    [found] = [each for each in PAGES if each.path.name == name]
    return found
