"""Refuses a SessionOptions that replaces weights. The object has no getter for them, so ONNX
Runtime is made to open a probe, a model with one external weight, under those options."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from dimguard._errors import UnsupportedError
from dimguard._files import Carried

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5  # Protobuf's wire types.

# For each onnx.proto message, the fields that lead to names of used values: each one's type, by its
# number.
_FIELDS_TOWARDS_NAMES = {
    "model": {7: "graph"},
    "graph": {1: "node", 12: "output"},
    "node": {1: "name", 5: "attribute"},
    "attribute": {6: "graph", 11: "graph"},
    "output": {1: "name"},
}

# Maps text in ONNX Runtime's error for the probe to the SessionOptions method that caused it.
_METHODS = {
    "existing initializer": "add_external_initializers",
    "table user provided": "add_external_initializers_from_files_in_memory",
}


def _field(number: int, value: int | bytes) -> bytes:
    """Encodes a field whose value or length is under 128, and whose number is under 16."""
    if isinstance(value, int):
        return bytes([number << 3 | _VARINT, value])
    return bytes([number << 3 | _BYTES, len(value)]) + value


def _probe() -> Carried:
    """Builds a model whose only output is its one weight, an external float32 scalar. The field
    numbers are those of onnx.proto."""
    name, scalar = b"dimguard-probe", _field(1, _field(1, 1) + _field(2, b""))
    external = _field(13, _field(1, b"location") + _field(2, name)) + _field(14, 1)
    weight = _field(5, _field(2, 1) + _field(8, name) + external)
    graph = _field(2, name) + weight + _field(12, _field(1, name) + _field(2, scalar))
    model = _field(1, 7) + _field(7, graph) + _field(8, _field(2, 13))
    return Carried(model, {name.decode(): bytes(4)})


def _varint(message: memoryview, offset: int) -> tuple[int, int]:
    """Decodes a varint, and returns it with the offset that follows it."""
    value = shift = 0
    while message[offset] > 127:
        value, shift, offset = value | (message[offset] & 127) << shift, shift + 7, offset + 1
    return value | message[offset] << shift, offset + 1


def _names_read(message: memoryview, kind: str = "model") -> Iterator[bytes]:
    """Yields the names that nodes and graph outputs read. These include every weight in use,
    whether it is an initialiser or a Constant."""
    offset = 0
    while offset < len(message):
        key, offset = _varint(message, offset)
        if key & 7 in (_FIXED32, _FIXED64):
            offset += 4 if key & 7 == _FIXED32 else 8
            continue
        value, offset = _varint(message, offset)
        if key & 7 == _BYTES:
            field, offset = message[offset : offset + value], offset + value
            inner = _FIELDS_TOWARDS_NAMES[kind].get(key >> 3)
            if inner == "name":
                yield bytes(field)
            elif inner:
                yield from _names_read(field, inner)


def _refusal(method: str, detail: str = "") -> UnsupportedError:
    return UnsupportedError(
        f"the session option {method} is not supported{detail}: dimguard cannot read what was "
        "added. Save it in the model's file, or feed it as an input"
    )


def probed_copy(session_options: Any) -> Any:
    """Refuses added external weights. Returns a copy of the options for `expect_no_initializer`, or
    None if they are not ONNX Runtime's own SessionOptions."""
    onnxruntime = sys.modules.get("onnxruntime")
    capi = getattr(onnxruntime, "capi", None)
    if not capi or not isinstance(session_options, capi._pybind_state.SessionOptions):
        return None
    # The program may have patched `onnxruntime.InferenceSession` to be dimguard's class.
    session_class = capi.onnxruntime_inference_collection.InferenceSession
    with _probe().on_disk() as path:
        try:
            session = session_class(str(path), session_options, providers=[], enable_fallback=0)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            for words, method in _METHODS.items():
                if words in str(error):
                    raise _refusal(method) from None
            raise UnsupportedError(
                "the session options may replace weights, since ONNX Runtime cannot open a small "
                f"model with them: {error}"
            ) from None
    return session._sess.session_options


def expect_no_initializer(copy: Any, model_file: memoryview) -> None:
    """Detects earlier calls of `add_initializer`, which fails if a name is added twice."""
    value = sys.modules["onnxruntime"].OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))
    for name in filter(None, dict.fromkeys(_names_read(model_file))):
        try:
            copy.add_initializer(name, value)
        except RuntimeError:
            raise _refusal("add_initializer", f", and has {name.decode()!r}") from None
