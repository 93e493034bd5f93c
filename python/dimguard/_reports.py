"""Reports and statistics about a model."""

import dataclasses
import html
import json
import os
from pathlib import Path
from typing import Any

from dimguard._errors import FileError
from dimguard._library import native
from dimguard._options import StrPath


@dataclasses.dataclass(frozen=True)
class Stats:
    """What a model or a compiled function has done so far.

    Attributes:
        variants: The number of variants that it has now.
        compiles: The variants that this process generated code for, and did not load.
        calls: The number of calls that succeeded.
        compile_seconds: The time spent making variants.
        skipped_places: The number of padded positions that its calls did not compute.
    """

    variants: int
    compiles: int
    calls: int
    compile_seconds: float
    skipped_places: int = 0


class Report(dict[str, Any]):
    """The command's JSON as a dict. It prints as the command's text, and a notebook shows it as the
    command's HTML page, where there is one.

    Attributes:
        text: The command's text.
        html: A whole page.
    """

    text: str
    html: str
    _model_files: tuple[Path, ...] = ()  # Kept here because a report may outlive its model.

    def __init__(self, text: str, data: str, page: str | None, /) -> None:
        super().__init__(json.loads(data))
        self.text = text
        self.html = page or f"<!doctype html><meta charset=utf-8><pre>{html.escape(text)}</pre>"
        self._has_page = page is not None

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        if not self._has_page:
            return f"<pre>{html.escape(self.text)}</pre>"
        # A frame keeps the page's styles and script apart from the notebook's.
        style = "width:100%;height:48em;border:0"
        page = html.escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def save_html(self, path: StrPath) -> None:
        """Writes `html` to a file atomically."""
        if Path(path).exists() and any(
            each.exists() and each.samefile(path) for each in self._model_files
        ):
            message = f"cannot write {path}: the model was read from it; write to another file"
            raise FileError(message, kind="unwritable")
        native.save_report(self.html, os.fsencode(path))
