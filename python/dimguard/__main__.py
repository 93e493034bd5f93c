"""The `dimguard` command, which a wheel holds beside the library."""

import os
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

from dimguard._errors import Error
from dimguard._library import native
from dimguard._model import export_support


class _Exports:
    """Callbacks that read .pt2 files for the command. Only PyTorch can read such a file, so the
    command then runs inside Python."""

    _reader: Any = None

    def load(self, path: bytes, dims: list[str]) -> tuple[Any, list[str]]:
        try:
            self._reader = export_support().Reader(os.fsdecode(path), dims)
        except Error as error:
            return None, [error.kind, error.message]
        return self._reader.function, self._reader.dims

    def explain(self, kind: str, message: str) -> list[str] | None:
        return self._reader and self._reader.explain(kind, message)  # type: ignore[no-any-return]


def main() -> NoReturn:
    # Python ignores these signals, and the command would inherit that setting.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if any(each.endswith(".pt2") for each in sys.argv[1:]):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        sys.exit(native.run_command([*map(os.fsencode, sys.argv)], _Exports()))
    os.execv(Path(__file__).parent / "bin" / "dimguard", ["dimguard", *sys.argv[1:]])


if __name__ == "__main__":
    main()
