"""A model's source files, and how they are pickled."""

import contextlib
import dataclasses
import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from dimguard._errors import FileError


@contextlib.contextmanager
def temporary_file(contents: bytes = b"", name: str = "model") -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="dimguard-") as folder:
        path = Path(folder, name)
        path.write_bytes(contents)
        yield path


def _digest_of(path: Path) -> bytes | None:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return None


@dataclasses.dataclass(frozen=True)
class Named:
    """Files pickled by reference: the paths and digests of the model and then its external data."""

    digests: dict[Path, bytes]

    def changed(self) -> Path | None:
        """Returns the first file that is missing or has another digest, if any."""
        return next((p for p, digest in self.digests.items() if _digest_of(p) != digest), None)

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[Path]:
        if path := self.changed():
            raise FileError(f"{path} is gone or has changed since the model was pickled")
        yield next(iter(self.digests))


@dataclasses.dataclass(frozen=True)
class Carried:
    """Files pickled by value: the model's bytes, and its external data by location."""

    contents: bytes
    external: dict[str, bytes] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[Path]:
        name = "model"
        while any(Path(location).parts[0] == name for location in self.external):
            name += "_"
        with temporary_file(self.contents, name) as path:
            for location, contents in self.external.items():
                (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
                (path.parent / location).write_bytes(contents)
            yield path


def pack(
    paths: Sequence[Path], locations: Sequence[str], contents: Sequence[memoryview]
) -> Named | Carried:
    """Returns a model's files in a form to pickle. External data can be gigabytes, so a model that
    has any is pickled by reference if its files are unchanged."""
    if paths and locations:
        digests = (hashlib.sha256(each).digest() for each in contents)
        named = Named(dict(zip(paths, digests, strict=True)))
        if not named.changed():
            return named
    return Carried(bytes(contents[0]), dict(zip(locations, map(bytes, contents[1:]), strict=True)))
