"""The arrays that the extension cannot take or give through the buffer protocol."""

from typing import Any

import numpy as np

from dimguard._errors import InputError

_CUDA = 2
_LEGACY_DEFAULT_STREAM = 1


def _share(array: Any) -> Any:
    on_gpu = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == _CUDA
    stream = {"stream": _LEGACY_DEFAULT_STREAM} if on_gpu else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # A library from before DLPack 1.
        return array.__dlpack__(**stream)


def readable(array: Any) -> tuple[Any, bool]:
    """A DLPack capsule or a plain array, and whether that holds the bits of bfloat16 values. It
    copies only what the library cannot read where it is, such as an array that is reversed."""
    if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
        return _share(array), False
    given = np.asarray(array)
    is_bfloat16 = given.dtype.name == "bfloat16"
    if not is_bfloat16 and (given.dtype.kind not in "biuf" or given.dtype.itemsize > 8):
        raise InputError(
            f"an input has the dtype {given.dtype}, which is not supported", kind="dtype"
        )
    # By kind and size, since the library knows one buffer format of each.
    dtype = np.dtype("u2" if is_bfloat16 else f"{given.dtype.kind}{given.dtype.itemsize}")
    plain = np.require(given.view(dtype) if is_bfloat16 else given, dtype, ["C", "A"]).view(dtype)
    if given is not array or not np.may_share_memory(plain, given):
        plain.flags.writeable = False  # A change to a copy would be lost.
    return plain, is_bfloat16


def on_host(array: Any) -> tuple[Any, bool]:
    """As `readable`, but always a plain array, and one that a model may change."""
    if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
        array = np.from_dlpack(array)
    plain, is_bfloat16 = readable(array)
    return (plain if plain.flags.writeable else plain.copy()), is_bfloat16


def bfloat16_array(bits: Any) -> Any:
    """NumPy lacks the dtype, so without ml_dtypes the values come as float32."""
    try:
        import ml_dtypes
    except ImportError:
        return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
    return bits.view(np.dtype(ml_dtypes.bfloat16))
