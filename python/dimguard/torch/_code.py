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
    TRUSTED = auto()  # Assumed to depend only on its arguments, so it is not observed.
    LIBRARY = auto()  # The rest of Python, NumPy and PyTorch.
    USER = auto()  # The user's code, and any other package.


_TRUSTED = (
    *("dimguard.", "sympy.", "mpmath.", "importlib.", "re.", "typing.", "abc.", "copyreg."),
    *("torch._decomp", "torch._dynamo", "torch._higher_order_ops", "torch._library", "torch._ops"),
    *("torch._logging", "torch._prims", "torch._refs", "torch._subclasses", "torch._tensor"),
    *("torch.compiler", "torch.functional", "torch.fx.experimental", "torch.nn.functional"),
    *("torch._functorch", "torch.autograd.function.FunctionMeta", "torch.utils.hooks"),
    *("traceback.", "weakref.finalize", "logging.Manager._clear_cache"),
    *("torch.overrides", "torch.utils._python_dispatch", "torch.utils._sympy"),
)
_LIBRARIES = {"torch", "numpy", "dimguard", *sys.stdlib_module_names}
# Exceptions to _TRUSTED: these modules hold the user's functions and modules.
_WRAPPERS = (
    *("torch._dynamo.eval_frame", "torch._dynamo.external_utils"),
    *("dimguard.torch._compiled", "dimguard.torch._encoder", "dimguard.torch._module"),
    "dimguard.torch._twins",
)


def module_of(namespace: Mapping[str, Any]) -> str:
    return str(namespace.get("__name__"))


@functools.cache
def _role(module: str, name: str) -> Role:
    if module == "torch" or (f"{module}.{name}".startswith(_TRUSTED) and module not in _WRAPPERS):
        return Role.TRUSTED
    return Role.LIBRARY if module.partition(".")[0] in _LIBRARIES else Role.USER


def role_of(namespace: Mapping[str, Any], code: CodeType) -> Role:
    return _role(module_of(namespace), code.co_qualname)


@functools.cache
def _is_wholly_trusted(module: str) -> bool:
    return module != __name__ and _role(module, "") is Role.TRUSTED


def is_never_observed(frame: FrameType) -> bool:
    """A fast check that rules out most of a capture's frames."""
    module = frame.f_globals.get("__name__")
    return type(module) is str and _is_wholly_trusted(module)


def call_observed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Makes a call from an observed frame, where C code would have made it unobserved."""
    return function(*args, **kwargs)


def is_captured(frame: FrameType) -> bool:
    """Whether the frame runs the code being captured, not PyTorch's, SymPy's or dimguard's."""
    package = module_of(frame.f_globals).partition(".")[0]
    return package not in ("torch", "sympy", "dimguard") or frame.f_code is call_observed.__code__


def _is_user_code(frame: FrameType) -> bool:
    return role_of(frame.f_globals, frame.f_code) is Role.USER


def _user_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and not _is_user_code(frame):
        frame = frame.f_back
    return frame


_override = threading.local()


@contextlib.contextmanager
def attributed_to(line: str) -> Iterator[None]:
    """Overrides `where`, for the ops of an FX graph, whose source lines are not on the stack."""
    _override.line = line
    try:
        yield
    finally:
        _override.line = None


def where() -> str:
    """Returns the innermost "file:line" on the stack that is in the user's code."""
    if line := getattr(_override, "line", None):
        return line
    frame = _user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Origin(NamedTuple):
    """The part of a line that has caused a guard."""

    code: str
    # "specialises" fixes a size, "branches" tests one, and "assumes" is any other guard.
    action: Literal["specialises", "branches", "assumes"]


def origin(*, specialises: bool) -> Origin:
    """Describes what the user's code is doing at the line that `where` returns."""
    frame = _user_frame()
    code, offset = frame.f_code, frame.f_lasti
    first, last, start, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    line = linecache.getline(code.co_filename, frame.f_lineno, frame.f_globals)
    part = line.encode()[start:end].decode(errors="replace") if first == last else line
    callee = sys._getframe()
    while callee.f_back and callee.f_back is not frame:
        callee = callee.f_back
    is_test = callee.f_code.co_name == "__bool__"
    action: Any = "specialises" if specialises else "branches" if is_test else "assumes"
    return Origin(part.strip() or f"line {frame.f_lineno} of {code.co_name}", action)


def unsupported(what: str, line: str | None = None) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported", where=line or where())


def where_raised(error: BaseException) -> str:
    """Like `where`, for the line that raised the error."""
    frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_user_code(each[0])]
    return f"{frames[-1][0].f_code.co_filename}:{frames[-1][1]}" if frames else where()
