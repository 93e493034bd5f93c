"""Which GPU a function runs on, and on which stream.

A function runs wholly on one GPU if any of its tensors is there. PyTorch has already checked each
op's devices during the capture, so a move between them is only a copy.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch

from dimguard._errors import DeviceError, UnsupportedError
from dimguard._library import native

_T = TypeVar("_T")


def gpu_among(devices: Iterable[torch.device | None]) -> torch.device | None:
    gpus = {each for each in devices if each and each.type == "cuda"}
    if len(gpus) > 1:
        names = " and ".join(sorted(map(str, gpus)))
        raise UnsupportedError(f"the function uses {names}; compile each GPU's part by itself")
    return next(iter(gpus), None)


def options_on(gpu: torch.device | None, options: dict[str, Any]) -> dict[str, Any]:
    if gpu and (requested := options.get("device")) and requested not in ("cuda", str(gpu)):
        raise DeviceError(f"the function's tensors are on {gpu}, and `device` is {requested!r}")
    return options | {"device": str(gpu)} if gpu else options


def current_gpu() -> int:
    """The number that "cuda" stands for. Asking PyTorch would start CUDA."""
    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0


def on_current_stream(gpu: torch.device | None, action: Callable[[], _T]) -> _T:
    """Has the library queue the action's work on PyTorch's current stream."""
    if not gpu:
        return action()
    if torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("a CUDA graph cannot capture a compiled call")
    earlier = native.use_gpu_stream(torch.cuda.current_stream(gpu).cuda_stream)
    try:
        return action()
    finally:
        native.use_gpu_stream(earlier)
