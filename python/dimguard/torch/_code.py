"""Classifies Python code by its module's name, not its path, and finds the user's source line."""

import contextlib
import functools
import itertools
import linecache
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

from dimguard._errors import UnsupportedError


class Role(Enum):
    MACHINERY = auto()  # Trusted to depend only on its arguments, so it is not observed.
    LIBRARY = auto()  # The rest of Python, NumPy and PyTorch.
    PROGRAM = auto()  # The user's code, and any other package.


_MACHINERY = (
    *("dimguard.", "sympy.", "mpmath.", "importlib.", "re.", "typing.", "abc.", "copyreg."),
    *("torch._decomp", "torch._dynamo", "torch._higher_order_ops", "torch._library", "torch._ops"),
    *("torch._logging", "torch._prims", "torch._refs", "torch._subclasses", "torch._tensor"),
    *("torch.compiler", "torch.functional", "torch.fx.experimental", "torch.nn.functional"),
    *("torch._functorch", "torch.autograd.function.FunctionMeta", "torch.utils.hooks"),
    *("traceback.", "weakref.finalize", "logging.Manager._clear_cache"),
    *("torch.overrides", "torch.utils._python_dispatch", "torch.utils._sympy"),
)
_LIBRARIES = {"torch", "numpy", "dimguard", *sys.stdlib_module_names}
# Exceptions to _MACHINERY: these modules hold the user's functions and modules.
_WRAPPERS = (
    *("torch._dynamo.eval_frame", "torch._dynamo.external_utils"),
    *("dimguard.torch._compiled", "dimguard.torch._encoder", "dimguard.torch._module"),
    "dimguard.torch._twins",
)


def module_of(namespace: Mapping[str, Any]) -> str:
    return str(namespace.get("__name__"))


@functools.cache
def _role(module: str, name: str) -> Role:
    if module == "torch" or (f"{module}.{name}".startswith(_MACHINERY) and module not in _WRAPPERS):
        return Role.MACHINERY
    return Role.LIBRARY if module.partition(".")[0] in _LIBRARIES else Role.PROGRAM


def role_of(namespace: Mapping[str, Any], code: CodeType) -> Role:
    return _role(module_of(namespace), code.co_qualname)


@functools.cache
def _is_only_machinery(module: str) -> bool:
    return module != __name__ and _role(module, "") is Role.MACHINERY


def is_never_observed(frame: FrameType) -> bool:
    """A fast check that rules out most of a capture's frames."""
    module = frame.f_globals.get("__name__")
    return type(module) is str and _is_only_machinery(module)


def forward(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Makes a call from an observed frame, where C code would have made it unobserved."""
    return function(*args, **kwargs)


def is_captured(frame: FrameType) -> bool:
    """Whether the frame runs the code being captured, not PyTorch's, SymPy's or dimguard's."""
    package = module_of(frame.f_globals).partition(".")[0]
    return package not in ("torch", "sympy", "dimguard") or frame.f_code is forward.__code__


def _is_program(frame: FrameType) -> bool:
    return role_of(frame.f_globals, frame.f_code) is Role.PROGRAM


def _program_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and not _is_program(frame):
        frame = frame.f_back
    return frame


_blamed = threading.local()


@contextlib.contextmanager
def blaming(line: str) -> Iterator[None]:
    """Overrides `where`, for the ops of an FX graph, whose source lines are not on the stack."""
    _blamed.line = line
    try:
        yield
    finally:
        _blamed.line = None


def where() -> str:
    """Returns the innermost "file:line" on the stack that is in the user's code."""
    if line := getattr(_blamed, "line", None):
        return line
    frame = _program_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Origin(NamedTuple):
    """The part of a line that has caused a guard."""

    code: str
    action: Literal["fixes", "branches", "assumes"]


def origin(*, fixes: bool) -> Origin:
    """Describes what the user's code is doing at the line that `where` returns."""
    frame = _program_frame()
    code, offset = frame.f_code, frame.f_lasti
    first, last, start, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    line = linecache.getline(code.co_filename, frame.f_lineno, frame.f_globals)
    part = line.encode()[start:end].decode(errors="replace") if first == last else line
    callee = sys._getframe()
    while callee.f_back and callee.f_back is not frame:
        callee = callee.f_back
    is_test = callee.f_code.co_name == "__bool__"
    action: Any = "fixes" if fixes else "branches" if is_test else "assumes"
    return Origin(part.strip() or f"line {frame.f_lineno} of {code.co_name}", action)


def unsupported(what: str, line: str | None = None) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported", where=line or where())


def origin_of(error: BaseException) -> str:
    """Like `where`, for the line that raised the error."""
    frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_program(each[0])]
    return f"{frames[-1][0].f_code.co_filename}:{frames[-1][1]}" if frames else where()
