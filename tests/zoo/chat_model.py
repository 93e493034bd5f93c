"""Writes 4-bit SmolLM2-135M-Instruct with onnxruntime-genai's builder, unless it is in the cache,
and prints its folder."""

import subprocess
import sys
import tempfile
from pathlib import Path

from catalogue import CHAT_CHECKPOINT, CHAT_FOLDER
from huggingface_hub import snapshot_download

# PyTorch must load its C++ library before ONNX Runtime finds the system's older one.
BUILDER = (
    "import runpy, torch; runpy.run_module('onnxruntime_genai.models.builder', None, '__main__')"
)


def checkpoint() -> str:
    return snapshot_download(CHAT_CHECKPOINT, allow_patterns=["*.json", "*.safetensors", "*.txt"])


def provide() -> Path:
    if not CHAT_FOLDER.exists():
        CHAT_FOLDER.parent.mkdir(parents=True, exist_ok=True)
        # Build in a temporary folder and rename, so that the result appears atomically.
        with tempfile.TemporaryDirectory(dir=CHAT_FOLDER.parent) as temporary:
            folder = Path(temporary, "export")
            places = ["-i", checkpoint(), "-o", str(folder), "-c", f"{temporary}/scratch"]
            options = ["-e", "cpu", "-p", "int4", "--extra_options", "hf_token=false"]
            line = [sys.executable, "-c", BUILDER, *places, *options]
            built = subprocess.run(line, capture_output=True, text=True, check=False)
            if built.returncode != 0:
                raise SystemExit(f"The builder failed:\n{built.stderr}")
            folder.rename(CHAT_FOLDER)
    return CHAT_FOLDER


if __name__ == "__main__":
    print(provide())
