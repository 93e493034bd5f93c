"""Loads the extension, and with it the library and the system's libraries that it needs."""

import contextlib
import ctypes
import importlib.util
import re
import sys
from pathlib import Path

__all__ = ["native"]

_SYSTEM_FOLDERS = ("/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib")


def _newest_cxx_runtime(folder: Path) -> tuple[int, ...]:
    versions = (re.findall(r"\d+", file.name) for file in folder.glob("libstdc++.so.6.*[0-9]"))
    return max((tuple(map(int, version)) for version in versions), default=())


def _load_newest_cxx_runtime() -> None:
    """A process has one libstdc++, the first that is loaded. LLVM would bring the system's, which
    is too old for a conda environment's PyTorch, and that could then no longer be imported."""
    folders = [Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib")]
    with contextlib.suppress(ValueError):
        torch = importlib.util.find_spec("torch")
        folders += Path(torch.origin).parents[3:4] if torch and torch.origin else ()
    own = max(folders, key=_newest_cxx_runtime)
    if version := _newest_cxx_runtime(own):
        systems = (folder for each in _SYSTEM_FOLDERS for folder in Path("/").glob(each[1:]))
        if all(version > _newest_cxx_runtime(folder) for folder in systems):
            ctypes.CDLL(str(own / "libstdc++.so.6"))


def _debian_package(library: str) -> str:
    """The package that holds a shared library, by Debian's rule for their names."""
    if llvm := re.match(r"libLLVM\D*(\d+)", library):
        return f"libllvm{llvm[1]}"
    name, _, version = library.lower().partition(".so.")
    return f"{name}{'-' if name[-1].isdigit() else ''}{version.partition('.')[0]}"


_load_newest_cxx_runtime()
try:
    import dimguard._native as native
except ImportError as error:
    _missing = re.match(r"(lib[^/\s]+): cannot open shared object file", str(error))
    if not _missing or _missing[1].startswith("libdimguard"):
        raise
    raise ImportError(
        f"dimguard needs the system library {_missing[1]}, which is not installed. On Debian or "
        f"Ubuntu, run: sudo apt-get install {_debian_package(_missing[1])}",
        name="dimguard",
    ) from None
