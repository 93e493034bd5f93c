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
    )


class Error(ctypes.Structure):
    _fields_ = (("kind", c_int), ("message", c_char_p))


class Function:
    """An ONNX model of int64 inputs and one float32 output. It lives as long as the process."""

    def __init__(self, path: str, dims: Sequence[str], threads: int) -> None:
        self.library = ctypes.CDLL(str(DIMGUARD.absolute().with_name("libdimguard.so")))
        self.library.dg_tensor_wrap.restype = c_void_p
        self.library.dg_last_error.restype = POINTER(Error)
        declared = (c_char_p * len(dims))(*(dim.encode() for dim in dims))
        options = Options(ctypes.sizeof(Options), declared, len(dims), threads=threads)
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
