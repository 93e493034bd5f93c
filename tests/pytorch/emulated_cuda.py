"""Gives a CPU build of PyTorch a CUDA device, whose memory and streams are the emulator's.

The tensors are PyTorch's own, so dispatch, autograd, autocast, fake tensors and DLPack treat them
as on hardware. A kernel runs on the CPU, on copies. What this lacks is the real kernels, and
PyTorch's choices among cuDNN's and the fused attentions.
"""

import atexit
import contextlib
import ctypes
import types
from functools import partial
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map

from dimguard.torch._observer import paused

aten = torch.ops.aten

LEGACY_STREAM, SIDE_STREAM = 1, 3
CHUNK_BYTES, ALIGNMENT = 1 << 24, 512
DLPACK_CUDA = 2
CUDA_DEVICE_TYPE = 1
IS_BUILT, HAS_CONTEXT = 2, 4  # Among the methods of AcceleratorHooksInterface.

Methods = ctypes.c_void_p * 96  # A C++ class's table of virtual methods.
answers = [ctypes.CFUNCTYPE(ctypes.c_int)(partial(int, k)) for k in (0, 1)]

driver = ctypes.CDLL("libcuda.so.1")
library = torch.library.Library("_", "IMPL")
kernels = torch.library.Library("aten", "IMPL")
state = types.SimpleNamespace(stream=LEGACY_STREAM, free=0, end=0)
pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
pointer_in.restype, pointer_in.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


def call(name, *words):
    assert getattr(driver, name)(*map(ctypes.c_size_t, words)) == 0


class Stream:
    def __init__(self, handle=SIDE_STREAM):
        self.cuda_stream = handle

    def synchronize(self):
        call("cuStreamSynchronize", self.cuda_stream)


@contextlib.contextmanager
def stream(chosen):
    earlier, state.stream = state.stream, chosen.cuda_stream
    try:
        yield
    finally:
        state.stream = earlier


def allocate(count):
    """Frees nothing, since that would wait for every stream and so hide a race."""
    count += -count % ALIGNMENT + ALIGNMENT
    if state.free + count > state.end:
        address, size = ctypes.c_size_t(), max(count, CHUNK_BYTES)
        call("cuMemAlloc_v2", ctypes.addressof(address), size)
        state.free, state.end = address.value, address.value + size
    state.free += count
    return state.free - count


def empty_like(host, device):
    capsule = torch.to_dlpack(torch.empty(span_of(host), dtype=host.dtype))
    words = (ctypes.c_uint64 * 2).from_address(pointer_in(capsule, b"dltensor"))
    words[:] = allocate(span_of(host) * host.itemsize), DLPACK_CUDA | (device.index or 0) << 32
    return torch._C._from_dlpack(capsule).as_strided(host.shape, host.stride()).detach()


def span_of(x):
    last = sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
    return last + 1 if x.numel() else 0


def transfer(name, to, source):
    if count := span_of(to) * to.itemsize:
        call(name, to.data_ptr(), source.data_ptr(), count, state.stream)


def download(x):
    host = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)
    transfer("cuMemcpyDtoHAsync_v2", host, x)
    Stream(state.stream).synchronize()
    return host


def on_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return download(value) if torch.is_tensor(value) and value.is_cuda else value


def store(x, host):
    if x.shape != host.shape:
        x.data = empty_like(host, x.device)
    transfer("cuMemcpyHtoDAsync_v2", x, host)
    return x


@paused()
def copy(to, source, non_blocking=False):
    """A plain copy within the GPU stays queued, for the tests of streams."""
    is_alike = (to.device, to.dtype, to.shape) == (source.device, source.dtype, source.shape)
    if is_alike and to.is_contiguous() and source.is_contiguous():
        transfer("cuMemcpyDtoDAsync_v2", to, source)
        return to
    host = on_host(to).copy_(on_host(source))
    return store(to, host) if to.is_cuda else to


@paused()
def run(op, *args, **kwargs):
    if op.is_view:
        return op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **kwargs)
    given = tree_leaves((args, kwargs))
    devices = [getattr(x, "device", x) for x in given if isinstance(x, torch.Tensor | torch.device)]
    device = next(each for each in devices if each.type == "cuda")
    copies = {id(each): on_host(each) for each in given}
    host_args, host_kwargs = tree_map(lambda each: copies[id(each)], (args, kwargs))
    results = op(*host_args, **host_kwargs)
    # Some kernels, such as a norm's, write to arguments that their schemas do not mark.
    writes = op._schema.is_mutable or "batch_norm" in op.name()
    tensors = [x for x in given if torch.is_tensor(x) and x.is_cuda]
    written = {id(copies[id(x)]): store(x, copies[id(x)]) for x in tensors if writes}

    def on_device(x):
        if not torch.is_tensor(x):
            return x
        return written[id(x)] if id(x) in written else store(empty_like(x, device), x)

    return tree_map(on_device, results)


def loaded(name):
    maps = Path("/proc/self/maps").read_text().splitlines()
    return ctypes.CDLL(next(line.split()[-1] for line in maps if name in line))


def install_device_guard():
    """PyTorch installs a guard that only pretends in place of one that counts no devices."""
    methods = Methods(*[ctypes.cast(answers[0], ctypes.c_void_p)] * Methods._length_)
    guard = ctypes.c_void_p(ctypes.addressof(methods))
    guards = Methods.in_dll(loaded("libc10."), "_ZN3c104impl26device_guard_impl_registryE")
    guards[CUDA_DEVICE_TYPE] = ctypes.addressof(guard)
    torch._C._ensureCUDADeviceGuardSet()


def install_accelerator():
    """Autograd asks CUDA's hooks whether it was built and has started."""
    get_hooks = loaded("libtorch_cpu.")._ZN2at6detail12getCUDAHooksEv
    get_hooks.restype = ctypes.POINTER(ctypes.POINTER(Methods))
    state.methods = Methods(*get_hooks()[0].contents)
    state.methods[IS_BUILT] = state.methods[HAS_CONTEXT] = ctypes.cast(answers[1], ctypes.c_void_p)
    address = ctypes.cast(get_hooks(), ctypes.POINTER(ctypes.c_void_p))
    atexit.register(address.__setitem__, 0, address[0])  # The hooks outlive Python.
    address[0] = ctypes.addressof(state.methods)


def install():
    call("cuCtxPushCurrent_v2", 0)
    install_device_guard()
    install_accelerator()
    library.fallback(run, "CUDA")
    kernels.impl("copy_", copy, "CUDA")
    for op in (aten.empty.memory_format, aten.empty_strided.default, aten.as_strided.default):
        kernels.impl(op, partial(run, op), "CUDA")  # A fallback fails under a dispatch mode.
    deep_copy = torch.Tensor.__deepcopy__  # It would need CUDA's allocator.
    torch.Tensor.__deepcopy__ = lambda x, memo: x.clone() if x.is_cuda else deep_copy(x, memo)
    torch.autograd.set_multithreading_enabled(False)
    vars(torch.cuda).update(
        _lazy_init=lambda: None,
        is_available=lambda: True,
        is_initialized=lambda: True,
        is_bf16_supported=lambda *_, **__: True,
        is_current_stream_capturing=lambda: False,
        current_device=lambda: 0,
        current_stream=lambda device=None: Stream(state.stream),
        synchronize=lambda: call("cuCtxSynchronize"),
        get_rng_state=lambda *_: torch.get_rng_state(),
        set_rng_state=lambda *_: None,
        _sleep=lambda _: None,
        Stream=Stream,
        stream=stream,
    )
