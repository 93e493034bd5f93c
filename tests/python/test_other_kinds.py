"""A file of another kind than the one that is wanted is told so by name."""

import gzip
import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import refusal, save_inputs

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 900\n".encode()


def safetensors(header_bytes):
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})
    return struct.pack("<Q", header_bytes) + header.ljust(header_bytes).encode() + bytes(4)


def zipped(name):
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as archive:
        archive.writestr(name, pickle.dumps({}, 2))
    return contents.getvalue()


KINDS = [
    ("a Git LFS pointer", POINTER),
    ("a safetensors file", safetensors(72)),
    ("a safetensors file", safetensors(0x108)),  # It starts with the byte that ONNX files do.
    ("a GGUF file", b"GGUF" + struct.pack("<IQQ", 3, 0, 0)),
    ("a PyTorch pickle", zipped("model/data.pkl")),
    ("a PyTorch pickle", pickle.dumps(0x1950A86A20F9469CFC6C, 2)),
    ("a Python pickle", pickle.dumps({"w": [1.0]})),
    ("a NumPy .npz file", zipped("x.npy")),
    ("a zip archive", zipped("model.onnx")),
    ("a gzip file", gzip.compress(b"model", mtime=0)),
    ("a JSON file", b'{"model_type": "bert"}'),
    ("a web page", b"<!DOCTYPE html>\n<html><title>404</title></html>"),
    ("ONNX Runtime's .ort format", b"\x14\0\0\0ORTM" + bytes(24)),
]


@pytest.mark.parametrize(("name", "contents"), KINDS, ids=[name for name, _ in KINDS])
def test_as_a_model(name, contents):
    Path("model.onnx").write_bytes(contents)
    error = refusal("info", "model.onnx", status=3)
    assert name in error["message"]
    assert error["kind"] == ("unreadable" if contents == POINTER else "unsupported")


@pytest.mark.parametrize("start", ["", "\ufeff\r\n"])
@pytest.mark.parametrize(
    ("suffix", "name"),
    [("onnxtxt", "its text syntax"), ("textproto", "protobuf's text format"), ("json", "JSON")],
)
@pytest.mark.filterwarnings("ignore:.*experimental")
def test_the_text_forms_of_onnx(lookup, suffix, name, start):
    onnx.save(onnx.load(lookup), f"text.{suffix}")
    Path("text.onnx").write_text(start + Path(f"text.{suffix}").read_text(), encoding="utf-8")
    message = refusal("info", "text.onnx", status=3)["message"]
    assert name in message
    assert "onnx.save(onnx.load(" in message


def test_a_model_that_is_cut_short_is_still_damaged(lookup):
    Path(lookup).write_bytes(Path(lookup).read_bytes()[:90])
    assert refusal("info", lookup, status=3)["kind"] == "damaged"


def test_a_pointer_never_passes_for_external_data(lookup):
    model = onnx.load(lookup)
    table = model.graph.initializer[0]
    table.CopyFrom(onnx.numpy_helper.from_array(np.zeros(8, np.float32), table.name))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    Path("w.bin").write_bytes(POINTER)
    assert "w.bin is a Git LFS pointer" in refusal("info", "m.onnx", status=3)["message"]


@pytest.mark.parametrize("path", ["x.npy", "x.npz", "in/x.npy", "in/input_0.pb"])
@pytest.mark.parametrize(("name", "contents"), KINDS[:2], ids=[name for name, _ in KINDS[:2]])
def test_as_an_input(branch, path, name, contents):
    save_inputs("in")
    Path(path).write_bytes(contents)
    given = Path(path).parts[0]
    assert name in refusal("run", branch, given, "--out", "out", status=3)["message"]


def test_as_a_shapes_file(branch):
    Path("seen.csv").write_bytes(POINTER)
    assert "Git LFS" in refusal("bench", branch, "--shapes", "seen.csv", status=3)["message"]
