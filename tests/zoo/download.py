"""Gets the models of the zoo that are published as ONNX files."""

import subprocess
import sys
import tempfile
from pathlib import Path

from catalogue import CACHE, ZOO
from huggingface_hub import hf_hub_download


def unpacked(package: str) -> Path:
    """Installs the package atomically, and without dependencies, since only its data is used."""
    folder = CACHE / "packages" / package
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            target = Path(temporary, "package")
            options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--target={target}"]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, package], check=True)
            target.rename(folder)
    return folder


def published_path(name: str) -> Path:
    entry = ZOO[name]
    assert entry.published
    if entry.package:
        return unpacked(entry.package) / entry.published
    assert entry.checkpoint
    return Path(hf_hub_download(entry.checkpoint, entry.published))
