"""How the user's code is run while it is captured."""

import builtins
import contextlib
import dis
import logging
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_any

from dimguard._errors import UnsupportedError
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


class Spelled(NamedTuple):
    """A symbolic number that the function made into text, which fixes it."""

    condition: Any
    where: str
    frame: FrameType


class Watcher(TorchFunctionMode):
    """Mends the functions that get past the dispatcher. That any such mode is active also keeps
    torch.nn's transformer layers off their fused kernels."""

    def __init__(self, fake_of: Callable[[Any], Any]) -> None:
        super().__init__()
        self._fake_of = fake_of
        self._spelled: list[Spelled] = []
        self.refusal: Exception | None = None  # Eager mode would raise none for it to catch.

    def __torch_function__(
        self,
        call: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        try:
            if call == torch.Tensor.data.__set__:
                raise UnsupportedError("assigning to a tensor's `data` is not supported", where())
            if call in (torch.tensor, torch.as_tensor) and tree_any(_is_symbolic, args):
                call = torch._refs.tensor
            elif call in (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__):
                return getattr(self._fake_of(args[0]), call.__name__)()
            return call(*args, **(kwargs or {}))
        except (UnsupportedError, GuardOnDataDependentSymNode) as error:
            self.refusal = error
            raise

    def spelling(self, own: Callable[[Any], str]) -> Callable[[Any], str]:
        """A __repr__ that gives the user's code the number, and not the symbol's name."""

        def spell(number: Any) -> str:
            frame, node = sys._getframe(1), number.node
            if frame.f_code.co_filename.startswith(_LIBRARIES) or not node.has_hint():
                return own(number)
            value = node.pytype(node.hint)
            self._spelled.append(Spelled(sympy.Eq(node.expr, value), where(), frame))
            return repr(value)

        return spell

    def assumptions(self, error: Exception | None) -> list[tuple[Any, str]]:
        """Text that the frame of a `raise` statement made is taken to be only its message."""
        last = error.__traceback__ if error else None
        while last and last.tb_next:
            last = last.tb_next
        is_raise = (
            last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        )
        raiser = last.tb_frame if last and is_raise else None
        return [(each.condition, each.where) for each in self._spelled if each.frame is not raiser]


def _is_symbolic(value: object) -> bool:
    return type(value) in SYMBOLIC


@contextlib.contextmanager
def running(watcher: Watcher, *, as_compiling: bool) -> Iterator[None]:
    """`as_compiling` is what torch.compiler.is_compiling() says meanwhile."""
    with (
        _lock,
        _replaced(builtins, "isinstance", _isinstance_as_in_eager),
        _replaced(torch.compiler, "_is_compiling_flag", as_compiling),
        _replaced(_FAKE_TENSOR_LOG, "disabled", True),  # It logs each error before raising it.
        # Choosing among these libraries' kernels would guard on sizes.
        torch.backends.mkldnn.flags(False, None, None, None),
        torch.backends.nnpack.flags(enabled=False),
        _replaced(torch.SymInt, "__repr__", watcher.spelling(torch.SymInt.__repr__)),
        _replaced(torch.SymFloat, "__repr__", watcher.spelling(torch.SymFloat.__repr__)),
        _replaced(torch.SymBool, "__repr__", watcher.spelling(torch.SymBool.__repr__)),
        watcher,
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
