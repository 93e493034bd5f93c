"""The files that a model comes from, and their way through a pickle."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from dimguard._errors import FileError

Digests: TypeAlias = dict[Path, bytes | None]  # Of a model's file, and then of its external data.


@contextlib.contextmanager
def temporary_file(contents: bytes = b"") -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="dimguard-") as folder:
        path = Path(folder, "model")
        path.write_bytes(contents)
        yield path


def _identity_of(path: Path) -> tuple[int, ...] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _digest_of(path: Path) -> bytes | None:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return None


def path_if_unchanged(digests: Digests) -> Path:
    for path, digest in digests.items():
        if _digest_of(path) != digest:
            raise FileError(f"{path} is gone or has changed since the model was pickled")
    return next(iter(digests))


class Files:
    """A model's file and its external data, as they were when it was loaded."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._identities = {self._path: _identity_of(path)}

    def add_external(self, locations: Iterable[str]) -> None:
        paths = [self._path.parent / location for location in locations]
        self._identities |= {path: _identity_of(path) for path in paths}

    def pack(self) -> bytes | Digests:
        """The file's contents. External data can be gigabytes, so with that all stay in place."""
        for path, identity in self._identities.items():
            if identity is None or _identity_of(path) != identity:
                raise FileError(f"{path} is gone or has changed since it was loaded")
        if len(self._identities) == 1:
            return self._path.read_bytes()
        return {path: _digest_of(path) for path in self._identities}
