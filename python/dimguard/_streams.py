"""Converts the size arguments of `replay` for the extension."""

import contextlib
import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, TypeAlias, get_args

from dimguard._errors import DeclarationError
from dimguard._files import temporary_file
from dimguard._options import StrPath, choice_index

Shapes: TypeAlias = StrPath | Iterable[Mapping[str, int]]
Stream: TypeAlias = Literal["uniform", "long-tail", "decoder"]
# A shapes file's path, or (kind of stream, calls, seed).
Source: TypeAlias = bytes | tuple[int, int, int]


@contextlib.contextmanager
def source_of(
    shapes: Shapes | None, stream: Stream | None, calls: int, seed: int
) -> Iterator[Source]:
    if (shapes is None) == (stream is None):
        raise DeclarationError("give either `shapes` or `stream`", kind="argument")
    if shapes is None:
        yield choice_index("stream", stream, get_args(Stream)), calls, seed
    elif isinstance(shapes, str | os.PathLike):
        yield os.fsencode(shapes)
    else:
        lines = "".join(json.dumps(dict(row), default=operator.index) + "\n" for row in shapes)
        with temporary_file(lines.encode()) as path:
            yield os.fsencode(path)
