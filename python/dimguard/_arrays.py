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


def capsule_or_bits(array: Any) -> Any:
    """A DLPack capsule; or for NumPy's bfloat16, which has none, an array of its bits. Copies only
    what the library cannot read where it is, such as an array that is reversed."""
    if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
        return _share(array)
    array = np.asarray(array)
    if array.dtype.name == "bfloat16":
        return np.require(array, requirements=["C", "A"]).view(np.uint16)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(
            f"an input has the dtype {array.dtype}, which is not supported", kind="dtype"
        )
    return _share(np.array(array, array.dtype.newbyteorder("="), order="C"))


def bfloat16_array(bits: Any) -> Any:
    """NumPy lacks the dtype, so without ml_dtypes the values come as float32."""
    try:
        import ml_dtypes
    except ImportError:
        return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
    return bits.view(np.dtype(ml_dtypes.bfloat16))
