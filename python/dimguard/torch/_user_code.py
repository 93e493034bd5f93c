"""How the user's code is run while it is captured."""

import builtins
import contextlib
import logging
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_any

from dimguard.torch._trees import SYMBOLIC

_LIBRARIES = (
    *(f"{Path(module.__file__).parent}/" for module in (torch, sympy)),
    f"{Path(__file__).parents[1]}/",
    contextlib.__file__,
)
_PLAIN_NUMBERS = {torch.SymInt: 0, torch.SymBool: False, torch.SymFloat: 0.0}
_FAKE_TENSOR_LOG = logging.getLogger("torch._subclasses.fake_tensor")

_isinstance = isinstance
_lock = threading.RLock()  # A capture changes state that the whole process shares.
_capturing: set[int] = set()


def is_capturing() -> bool:
    return threading.get_ident() in _capturing


def where() -> str:
    """The innermost line that is not PyTorch's or ours."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _isinstance_as_in_eager(value: object, kinds: Any, /) -> bool:
    """Otherwise `isinstance(x.size(0), int)` would be false, and no guard would say so."""
    if _isinstance(value, kinds):
        return True
    if type(value) not in _PLAIN_NUMBERS:
        return False
    is_users = not sys._getframe(1).f_code.co_filename.startswith(_LIBRARIES)
    return is_users and _isinstance(_PLAIN_NUMBERS[type(value)], kinds)


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def paused() -> contextlib.AbstractContextManager[None]:
    """For the time inside an op, where the true `isinstance` is much quicker."""
    return _replaced(builtins, "isinstance", _isinstance)


class _Functions(TorchFunctionMode):
    """Mends the functions that get past the dispatcher. That any such mode is active also keeps
    torch.nn's transformer layers off their fused kernels."""

    def __init__(self, fake_of: Callable[[Any], Any]) -> None:
        super().__init__()
        self._fake_of = fake_of

    def __torch_function__(
        self,
        call: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if call in (torch.tensor, torch.as_tensor) and tree_any(_is_symbolic, args):
            call = torch._refs.tensor
        elif call in (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__):
            return getattr(self._fake_of(args[0]), call.__name__)()
        return call(*args, **(kwargs or {}))


def _is_symbolic(value: object) -> bool:
    return type(value) in SYMBOLIC


@contextlib.contextmanager
def running(fake_of: Callable[[Any], Any], *, as_compiling: bool) -> Iterator[None]:
    """`as_compiling` is what torch.compiler.is_compiling() says meanwhile."""
    with (
        _lock,
        _replaced(builtins, "isinstance", _isinstance_as_in_eager),
        _replaced(torch.compiler, "_is_compiling_flag", as_compiling),
        _replaced(_FAKE_TENSOR_LOG, "disabled", True),  # It logs each error before raising it.
        # Choosing among these libraries' kernels would guard on sizes.
        torch.backends.mkldnn.flags(False, None, None, None),
        torch.backends.nnpack.flags(enabled=False),
        _Functions(fake_of),
    ):
        _capturing.add(threading.get_ident())
        try:
            yield
        finally:
            _capturing.discard(threading.get_ident())


def origin_of(error: BaseException) -> str:
    """As `where`, for the place that raised."""
    lines = [
        each
        for each in traceback.extract_tb(error.__traceback__)
        if not each.filename.startswith(_LIBRARIES)
    ]
    return f"{lines[-1].filename}:{lines[-1].lineno}" if lines else where()
