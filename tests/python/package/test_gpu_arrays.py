"""Arrays on the emulated GPU. Each case has a process of its own, which finds it as the driver."""

import os
import subprocess
import sys

from command import DIMGUARD, save_model

PRELUDE = """
import contextlib, ctypes, sys, types
import numpy as np
import pytest
import dimguard

model = dimguard.load("model.onnx", device="cuda")
x = np.arange(6, dtype=np.float32).reshape(2, 3)
driver = ctypes.CDLL("libcuda.so.1")
driver.cuCtxPushCurrent_v2(None)
address = ctypes.c_void_p()
assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(x.nbytes)) == 0
data, size = ctypes.c_void_p(x.ctypes.data), ctypes.c_size_t(x.nbytes)
assert driver.cuMemcpyHtoDAsync_v2(address, data, size, ctypes.c_size_t(1)) == 0
pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
pointer_in.restype, pointer_in.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


def words_of(capsule):
    return (ctypes.c_uint64 * 6).from_address(pointer_in(capsule, b"dltensor_versioned"))


class OnGpu:
    '''The memory above, which the legacy stream has yet to fill, under a DLPack device type.'''

    def __init__(self, kind):
        self.kind = kind

    def __dlpack_device__(self):
        return self.kind, 0

    def __dlpack__(self, *, stream, max_version):
        assert stream == 1
        capsule = x.__dlpack__(max_version=max_version)
        words_of(capsule)[4:6] = address.value, self.kind
        return capsule
"""


def run(code):
    save_model("g (float[m, n] x) => (float[m, n] y) { y = Neg(x) }")
    folders = {
        "LD_LIBRARY_PATH": DIMGUARD.parent / "tests" / "gpu" / "emulator",
        "PYTHONPATH": DIMGUARD.parent / "python",
    }
    environment = os.environ | {name: str(folder) for name, folder in folders.items()}
    subprocess.run([sys.executable, "-c", PRELUDE + code], env=environment, check=True)


def test_an_output_comes_to_the_host_when_it_is_asked_for_there():
    run("""
[y] = model.run([OnGpu(2)])
assert y.__dlpack_device__() == (2, 0)
for array in np.asarray(y), np.from_dlpack(y, device="cpu"), np.asarray(model.run([y])[0]) * -1:
    np.testing.assert_array_equal(array, -x, strict=True)
assert np.array(y, np.int64).tolist() == (-x).tolist()
shared, copied = (y.__dlpack__(max_version=(1, 0), copy=copy) for copy in (None, True))
assert [words_of(each)[3] for each in (shared, copied)] == [0, 2]
assert words_of(shared)[4] != words_of(copied)[4] and words_of(copied)[5] == 2
with pytest.raises(BufferError, match="without a copy"):
    np.from_dlpack(y, device="cpu", copy=False)
with pytest.raises(ValueError, match="without a copy"):
    np.asarray(y, copy=False)
with pytest.raises(BufferError, match="or on the CPU"):
    y.__dlpack__(dl_device=(2, 1))
""")


def test_managed_memory_and_a_tensor_of_another_current_device_are_taken():
    run("""
np.testing.assert_array_equal(model.run([OnGpu(13)])[0], -x)
current = []


@contextlib.contextmanager
def switched(device):
    current.append(device)
    yield
    current.pop()


class Tensor(OnGpu):
    device = "cuda:0"

    def __dlpack__(self, **options):
        if current != [self.device]:
            raise BufferError("as PyTorch does")
        return super().__dlpack__(**options)


cuda = types.SimpleNamespace(device=switched)
sys.modules["torch"] = types.SimpleNamespace(Tensor=Tensor, cuda=cuda)
np.testing.assert_array_equal(model.run([Tensor(2)])[0], -x)
assert not current
""")
