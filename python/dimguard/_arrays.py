"""Conversions for arrays that cannot cross into or out of the extension by the buffer protocol."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from dimguard._errors import InputError

# DLPack's numbers for two device types and a stream.
_CUDA = 2
_CUDA_MANAGED = 13
_LEGACY_DEFAULT_STREAM = 1


def _is_on_gpu(array: Any) -> bool:
    kinds = (_CUDA, _CUDA_MANAGED)
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in kinds


def _on_own_gpu(array: Any) -> AbstractContextManager[Any]:
    """PyTorch exports a tensor through DLPack only while its GPU is the current device."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor) and _is_on_gpu(array):
        switch: AbstractContextManager[Any] = torch.cuda.device(array.device)
        return switch
    return nullcontext()


def _to_dlpack(array: Any) -> Any:
    stream = {"stream": _LEGACY_DEFAULT_STREAM} if _is_on_gpu(array) else {}
    with _on_own_gpu(array):
        try:
            return array.__dlpack__(max_version=(1, 0), **stream)
        except TypeError:  # A library from before DLPack 1.
            return array.__dlpack__(**stream)


def readable(array: Any) -> tuple[Any, bool]:
    """Returns a DLPack capsule or a NumPy array, and whether that array holds the raw bits of
    bfloat16 values. Copies only an array that the library cannot read in place, such as a reversed
    one."""
    if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
        return _to_dlpack(array), False
    source = np.asarray(array)
    is_bfloat16 = source.dtype.name == "bfloat16"
    if not is_bfloat16 and (source.dtype.kind not in "biuf" or source.dtype.itemsize > 8):
        raise InputError(
            f"an input has the dtype {source.dtype}, which is not supported", kind="dtype"
        )
    # Rebuild the dtype from its kind and size: the extension accepts one buffer format for each.
    dtype = np.dtype("u2" if is_bfloat16 else f"{source.dtype.kind}{source.dtype.itemsize}")
    contiguous = np.require(source.view(dtype) if is_bfloat16 else source, dtype, ["C", "A"]).view(
        dtype
    )
    if source is not array or not np.may_share_memory(contiguous, source):
        contiguous.flags.writeable = False  # A change to a copy would be lost.
    return contiguous, is_bfloat16


def on_host(array: Any) -> tuple[Any, bool]:
    """Like `readable`, but always returns a writable NumPy array, since a model may change it."""
    if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
        with _on_own_gpu(array):
            device_option: dict[str, Any] = {"device": "cpu"} if _is_on_gpu(array) else {}
            array = np.from_dlpack(array, **device_option)
    converted, is_bfloat16 = readable(array)
    return (converted if converted.flags.writeable else converted.copy()), is_bfloat16


def bfloat16_array(bits: Any) -> Any:
    """NumPy has no bfloat16, so without ml_dtypes the values are converted to float32."""
    try:
        import ml_dtypes
    except ImportError:
        return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
    return bits.view(np.dtype(ml_dtypes.bfloat16))
