"""The `dimguard` command, which a wheel holds beside the library."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "dimguard", ["dimguard", *sys.argv[1:]])


if __name__ == "__main__":
    main()
