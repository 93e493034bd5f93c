"""The library's errors as exceptions."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from dimguard._library import native


def _options_of(fix: Iterable[str]) -> dict[str, Any]:
    """Converts a fix from words of the command line to keyword arguments."""
    options: dict[str, Any] = {}
    words = iter(fix)
    for word in words:
        if word == "--dim":
            name, _, sizes = next(words).rpartition("=")
            options.setdefault("dims", {})[name] = sizes
        elif word == "--assume":
            options.setdefault("assume", []).append(next(words))
        else:
            options["cover"] = True
    return options


def options_in_python(fix: Iterable[str]) -> str:
    """Formats command-line arguments as Python keyword arguments."""
    text = ", ".join(f"{name}={value!r}" for name, value in _options_of(fix).items())
    text = re.sub(r"(?<=: )'(\d+)'", r"\1", text)
    return re.sub(r"(?<=: )'(\d+(:\d+){1,2})'", lambda x: f"({x[1].replace(':', ', ')})", text)


class Error(Exception):
    """Any error of dimguard's, with the fields that the command's JSON has.

    Attributes:
        kind: Such as "constraint_violation". Several kinds may share a class.
        message: One sentence.
        where: A node's name or a "file:line", if there is one.
        counterexample: The sizes that fail, by dim name.
        fix: Declarations to use instead, proven to pass, as words of the command line.
        fix_leaves_out: Whether the fix omits declared sizes that work.
        exact_fix: If so, longer declarations that keep them, or None if there are none.
    """

    kind: str
    message: str
    where: str | None
    counterexample: dict[str, int]
    fix: list[str]
    fix_leaves_out: bool
    exact_fix: list[str] | None

    # The kinds that this class is raised for, the default first.
    _kinds: tuple[str, ...] = ("internal",)
    _format_fix: Any = staticmethod(shlex.join)  # PyTorch models override this with Python syntax.

    def __init__(
        self,
        message: str,
        *,
        kind: str | None = None,
        where: str | None = None,
        counterexample: Mapping[str, int] | None = None,
        fix: Iterable[str] = (),
        fix_leaves_out: bool = False,
        exact_fix: Iterable[str] = (),
    ) -> None:
        super().__init__(message)
        self.kind = kind or self._kinds[0]
        self.message = message
        self.where = where
        self.counterexample = dict(counterexample or {})
        self.fix = list(fix)
        self.fix_leaves_out = fix_leaves_out
        self.exact_fix = list(exact_fix) or None

    @property
    def fix_options(self) -> dict[str, Any]:
        """The fix as keyword arguments of `load` and `dimguard.torch.compile`."""
        return _options_of(self.fix)

    def __str__(self) -> str:
        sizes = ", ".join(f"{name}={size}" for name, size in self.counterexample.items())
        fix = "fix, which leaves out some sizes that work" if self.fix_leaves_out else "fix"
        details = {"where": self.where, "counterexample": sizes, fix: self._format_fix(self.fix)}
        return "\n".join(
            [self._abbreviated_message(), *(f"  {k}: {v}" for k, v in details.items() if v)]
        )

    def _abbreviated_message(self) -> str:
        """Returns the message, with long subexpressions abbreviated as the command does: $1, $2."""
        if self.kind == "declaration" or "\0" in self.message:
            return self.message
        report = native.report_message(self.message.encode(errors="backslashreplace"))
        return report.removeprefix("error: ").rstrip() if "\n  with  $1" in report else self.message


class ConstraintViolationError(Error):
    """A declared size fails, or a call is outside the declarations."""

    _kinds = ("constraint_violation",)


class UnprovenError(Error):
    """The solver could not decide."""

    _kinds = ("unproven",)


class InputError(Error, ValueError):
    """The model does not accept the inputs: their names, dtypes, sizes, values or memory."""

    _kinds = ("input", "shape", "dtype", "index", "assertion", "overlap", "frozen")


class DataDependentError(Error):
    """Tracing needed a value that exists only at run time."""

    _kinds = ("data_dependent",)


class RecompileError(Error):
    """No variant accepts the call, and another may not be compiled."""

    _kinds = ("recompile",)


class DeclarationError(Error, ValueError):
    """An option, mark, dim or assumption is malformed or contradictory."""

    _kinds = ("declaration", "argument", "mark_in_trace")


class FileError(Error):
    """A file cannot be read or written, or is damaged."""

    _kinds = ("unreadable", "damaged", "unwritable")


class UnsupportedError(Error):
    """The model uses a feature that dimguard does not support."""

    _kinds = ("unsupported",)


class LimitError(Error):
    """The limit of variants, of memory or of a size is reached."""

    _kinds = ("limit", "variant_limit", "overflow", "memory")


class DeviceError(Error):
    """The GPU or CPU is missing, does not suit the code, or has failed."""

    _kinds = ("device",)


_CLASSES = {kind: each for each in Error.__subclasses__() for kind in each._kinds}


def error_of_kind(
    kind: str,
    message: str,
    where: str | None,
    dims: list[str],
    sizes: list[int],
    fix: list[str],
    leaves_out: bool,
    exact_fix: list[str],
) -> Error:
    """Builds the exception for a library error. The extension calls this."""
    failing = dict(zip(dims, sizes, strict=True))
    return _CLASSES.get(kind, Error)(
        message,
        kind=kind,
        where=where,
        counterexample=failing,
        fix=fix,
        fix_leaves_out=leaves_out,
        exact_fix=exact_fix,
    )
