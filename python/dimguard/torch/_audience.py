"""Tells from the source whether what a line is making goes only to print, a log or a warning.

Such text has no bearing on the function's results. Any doubt, or a lack of source, counts as no.
"""

import ast
import dis
import functools
import inspect
import itertools
import linecache
import logging
import pprint
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Any

from dimguard.torch import _code
from dimguard.torch._code import Author

_LEVELS = ("debug", "info", "warning", "error", "exception", "critical", "log")
_LOGGER_METHODS = (*_LEVELS, "info_once", "warning_once")
_PRINTERS = (print, pprint.pp, pprint.pprint)
_REPORTERS = (warnings.warn, *(getattr(logging, level) for level in _LEVELS))
_CONVERTERS = (str, repr, format, len, int, float, round, list, tuple)
_CARRIERS = (ast.FormattedValue, ast.JoinedStr, ast.Tuple, ast.List, ast.Starred, ast.keyword)
_SPELLERS = ("__repr__", "__str__", "__format__")
_COMPREHENSIONS = ("<genexpr>", "<listcomp>")
_READERS_OF_LOCALS = {"locals", "vars", "eval", "exec"}


def _is_among(value: object, candidates: Iterable[object]) -> bool:
    return any(value is each for each in candidates)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


class _Source:
    def __init__(self, text: str) -> None:
        nodes = list(ast.walk(ast.parse(text)))
        self.parents = {child: each for each in nodes for child in ast.iter_child_nodes(each)}
        self._by_span = {
            (each.lineno, each.end_lineno, each.col_offset, each.end_col_offset): each
            for each in nodes
            if isinstance(each, ast.expr)
        }
        # The code of a method's call may start at a later line than its expression.
        self._calls_by_end = {
            (each.end_lineno, each.end_col_offset): each
            for each in nodes
            if isinstance(each, ast.Call)
        }

    def running_in(self, frame: FrameType, *, is_call: bool) -> ast.AST | None:
        span: Any = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        return self._calls_by_end.get((span[1], span[3])) if is_call else self._by_span.get(span)

    def uses_of(self, variable: ast.Name) -> list[ast.AST]:
        """In its function. `a += b` only passes it on to itself."""
        scope: ast.AST = variable
        while scope in self.parents and not isinstance(scope, ast.FunctionDef):
            scope = self.parents[scope]
        names = [each for each in ast.walk(scope) if isinstance(each, ast.Name)]
        return [each for each in names if each.id == variable.id and isinstance(each.ctx, ast.Load)]


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> _Source | None:
    try:
        return _Source(text)
    except (SyntaxError, ValueError):
        return None


class _Flow:
    """Follows values through a running function."""

    def __init__(self, source: _Source, frame: FrameType) -> None:
        while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back:
            frame = frame.f_back
        self._source = source
        self._frame = frame
        self._followed: set[str] = set()

    def _value_of(self, node: ast.AST) -> Any:
        """None unless it is known without running anything."""
        frame = self._frame
        match node:
            case ast.Name(name) if name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars):
                return frame.f_locals.get(name)
            case ast.Name(name):
                scopes = frame.f_locals, frame.f_globals, frame.f_builtins
                return next((each[name] for each in scopes if name in each), None)
            case ast.Attribute(owner, name):
                return inspect.getattr_static(self._value_of(owner), name, None)
            case ast.Call(function) if self._value_of(function) is logging.getLogger:
                return logging.root
        return None

    def shows(self, node: ast.AST) -> bool:
        """Whether it is a call that does nothing else with its arguments."""
        if not isinstance(node, ast.Call):
            return False
        function = self._value_of(node.func)
        if _is_among(function, _PRINTERS):
            files = [each.value for each in node.keywords if each.arg in ("file", "stream", None)]
            files += node.args[1:2] if function is not print else []
            return all(_is_among(self._value_of(each), (sys.stdout, sys.stderr)) for each in files)
        if isinstance(node.func, ast.Attribute) and node.func.attr in _LOGGER_METHODS:
            owner = type(self._value_of(node.func.value))
            if issubclass(owner, logging.Logger | logging.LoggerAdapter):
                return True
        return _is_among(function, _REPORTERS)

    def carries(self, node: ast.AST) -> bool:
        """Whether its operands go nowhere but into its value."""
        match node:
            case ast.Call(ast.Attribute(owner, "format" | "join")):
                return _is_text(owner)
            case ast.Call(function):
                return _is_among(self._value_of(function), _CONVERTERS)
            case ast.BinOp(left, ast.Mod()):
                return _is_text(left)
            case ast.BinOp(_, ast.Add()):
                return True
        return isinstance(node, _CARRIERS)

    def _is_variable_only_shown(self, variable: ast.Name) -> bool:
        code = self._frame.f_code
        if variable.id not in code.co_varnames or _READERS_OF_LOCALS.intersection(code.co_names):
            return False
        if variable.id in self._followed:
            return True
        self._followed.add(variable.id)
        return all(map(self.is_only_shown, self._source.uses_of(variable)))

    def is_only_shown(self, node: ast.AST) -> bool:
        parent = self._source.parents[node]
        match parent:
            case ast.Assign([ast.Name() as variable]):
                return self._is_variable_only_shown(variable)
            case ast.AugAssign(ast.Name() as variable, ast.Add()):
                is_text = type(self._value_of(variable)) is str  # A list may have other names.
                return is_text and self._is_variable_only_shown(variable)
            case ast.IfExp(test):
                return node is not test and self.is_only_shown(parent)
            case ast.ListComp() | ast.GeneratorExp():
                return self.is_only_shown(parent)
        return self.shows(parent) or (self.carries(parent) and self.is_only_shown(parent))


def _is_in_a_log_handler(frame: FrameType | None) -> bool:
    while frame and frame.f_code is not logging.Logger.handle.__code__:
        frame = frame.f_back
    return frame is not None


def _only_helps(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_name in _SPELLERS or _code.author_of_file(code.co_filename) is Author.LIBRARY


def is_only_shown(frame: FrameType) -> bool:
    """Of the text or the plain number that the frame is asking a value for."""
    if _is_in_a_log_handler(frame):
        return True
    while frame.f_back and _only_helps(frame):
        frame = frame.f_back
    source = _parsed("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    node = source.running_in(frame, is_call="CALL" in instruction) if source else None
    if source is None or node is None:
        return False
    flow = _Flow(source, frame)
    is_harmless = instruction.startswith(("FORMAT_", "CONVERT_VALUE")) or flow.carries(node)
    return flow.shows(node) or (is_harmless and flow.is_only_shown(node))
