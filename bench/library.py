"""Just enough of the C API to call a model in the same process as its peer."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from common import DIMGUARD
from numpy.typing import NDArray

DG_INT64 = 8
USED_CAPSULE = b"used_dltensor_versioned"


class Options(ctypes.Structure):
    """The start of dg_options; `size` tells the library where it ends."""

    _fields_ = (
        ("size", c_size_t),
        ("dims", POINTER(c_char_p)),
        ("dim_count", c_int),
        ("assumptions", POINTER(c_char_p)),
        ("assumption_count", c_int),
        ("policy", c_int),
        ("out_of_range", c_int),
        ("flags", c_bool * 5),
        ("max_variants", c_int),
        ("threads", c_int),
        ("pointers", c_void_p * 4),
        ("device", c_char_p),
    )


class Error(ctypes.Structure):
    _fields_ = (("kind", c_int), ("message", c_char_p))


class Function:
    """An ONNX model with one output. It lives as long as the process."""

    def __init__(self, path: str, dims: Sequence[str], threads: int, device: str = "cpu") -> None:
        self.library = ctypes.CDLL(str(DIMGUARD.absolute().with_name("libdimguard.so")))
        self.library.dg_tensor_wrap.restype = c_void_p
        self.library.dg_from_dlpack.restype = c_void_p
        self.library.dg_last_error.restype = POINTER(Error)
        declared = (c_char_p * len(dims))(*(dim.encode() for dim in dims))
        options = Options(ctypes.sizeof(Options), declared, len(dims), threads=threads)
        options.device = device.encode()
        model, self.function = c_void_p(), c_void_p()
        self._check(self.library.dg_model_load_onnx(os.fsencode(path), byref(model)))
        self._check(self.library.dg_compile(model, byref(options), byref(self.function)))

    def _check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.library.dg_last_error().contents.message.decode())

    def _wrap(self, array: NDArray[np.int64]) -> Any:
        sizes = (c_int64 * array.ndim)(*array.shape)
        data = c_void_p(array.ctypes.data)
        return self.library.dg_tensor_wrap(DG_INT64, array.ndim, sizes, None, data)

    def run(
        self, inputs: Mapping[str, NDArray[np.int64]], into: NDArray[np.float32] | None = None
    ) -> None:
        """The inputs are contiguous and in the model's order. `into` receives the output."""
        self._check(self.library.dg_scope_begin())
        try:
            tensors = (c_void_p * len(inputs))(*map(self._wrap, inputs.values()))
            output = c_void_p()
            self._check(self.library.dg_call(self.function, tensors, byref(output)))
            if into is not None:
                place = c_void_p(into.ctypes.data)
                self._check(self.library.dg_read(output, place, c_size_t(into.nbytes)))
        finally:
            self.library.dg_scope_end()

    def share(self, tensors: Sequence[Any]) -> Any:
        """Takes another library's tensors through DLPack, for as long as this thread lives."""
        api = ctypes.pythonapi
        api.PyCapsule_GetPointer.restype = c_void_p
        shared = []
        for tensor in tensors:
            capsule = ctypes.py_object(tensor.__dlpack__(max_version=(1, 0)))
            managed = c_void_p(api.PyCapsule_GetPointer(capsule, b"dltensor_versioned"))
            api.PyCapsule_SetName(capsule, USED_CAPSULE)
            shared.append(self.library.dg_from_dlpack(managed))
        return (c_void_p * len(shared))(*shared)

    def run_shared(self, inputs: Any) -> None:
        self._check(self.library.dg_scope_begin())
        try:
            self._check(self.library.dg_call(self.function, inputs, byref(c_void_p())))
        finally:
            self.library.dg_scope_end()
