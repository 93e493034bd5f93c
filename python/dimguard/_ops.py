"""Shared libraries of custom ops."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from dimguard._library import native
from dimguard._options import StrPath

# An op can be defined only once, so a library that several models name is loaded only once.
_loaded: set[Path] = set()
_lock = threading.Lock()


def load_ops(libraries: Sequence[StrPath] | StrPath | None) -> list[Path]:
    """Loads each library once, and returns the libraries' absolute paths."""
    listed = [libraries] if isinstance(libraries, str | os.PathLike) else libraries or ()
    paths = [Path(each).resolve() for each in listed]
    for path in paths:
        with _lock:
            if path not in _loaded:
                native.load_ops(os.fsencode(path))
                _loaded.add(path)
    return paths
