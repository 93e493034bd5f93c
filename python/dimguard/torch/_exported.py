"""torch.export programs as models. Their graphs are captured like any other function."""

import contextlib
import copy
import functools
import io
import json
import logging
import operator
import os
import pkgutil
import re
import sys
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sympy
import torch
from torch.export import ExportedProgram

from dimguard._errors import Error, FileError, InputError, UnsupportedError
from dimguard._inputs import Inputs
from dimguard._library import native
from dimguard._model import Model
from dimguard._options import Options, StrPath, dim_text, for_library
from dimguard._reports import Report
from dimguard.torch import _code
from dimguard.torch._capture import Call
from dimguard.torch._devices import gpu_among
from dimguard.torch._forks import no_fork
from dimguard.torch._ops import dtype_name
from dimguard.torch._private import int_oo, tree_flatten_with_path, tree_leaves, tree_unflatten
from dimguard.torch._program import Policy
from dimguard.torch._state import Weights
from dimguard.torch._tracer import Captures, Tracer
from dimguard.torch._traits import Traits

_STACK_FRAME = re.compile(r'File "(.+?)", line (\d+)')
_INPUT_TYPES = (torch.Tensor, torch.SymInt)
# Matches the files of this PyTorch, or of another installation that made the export. "torch/" alone
# could be a folder of the user's.
_TORCH_PATH = re.compile(rf"-packages/torch/|^{re.escape(str(Path(torch.__file__).parent))}/")


def _import_result_types(archive: zipfile.ZipFile) -> None:
    """Imports the pytree classes that the export names, such as transformers' outputs. PyTorch can
    deserialise one only after its module has registered it."""
    for name in (each for each in archive.namelist() if re.search(r"/models/[^/]*\.json$", each)):
        for entry in json.loads(archive.read(name))["graph_module"]["module_call_graph"][:1]:
            specs = entry["signature"]["in_spec"] + entry["signature"]["out_spec"]
            for kind in set(re.findall(r'"type": "([\w.]+)"', specs)):
                with contextlib.suppress(ImportError, AttributeError):
                    pkgutil.resolve_name(kind)


def read(source: StrPath | bytes) -> ExportedProgram:
    name = "the export" if isinstance(source, bytes) else os.fspath(source)
    try:
        file = io.BytesIO(source if isinstance(source, bytes) else Path(source).read_bytes())
    except OSError as error:
        raise FileError(f"cannot read {name}: {error.strerror}") from None
    # PyTorch logs the true cause, tries an older format, and raises that one's error.
    log = logging.getLogger("torch.export")
    causes: list[Any] = []

    def keep_cause(record: logging.LogRecord) -> bool:
        causes.extend(record.exc_info[1:2] if record.exc_info else ())
        return not record.exc_info

    log.addFilter(keep_cause)
    try:
        _import_result_types(zipfile.ZipFile(file))
        file.seek(0)
        with warnings.catch_warnings(action="ignore"):
            return torch.export.load(file)
    except Exception as error:
        cause = str([*causes, error][0]).partition("\n")[0]
        message = f"PyTorch {torch.__version__} cannot read {name} as an export: {cause}"
        raise FileError(message, kind="damaged") from error
    finally:
        log.removeFilter(keep_cause)


class _Interpreter(torch.fx.Interpreter):
    """Attributes each op to its source line in the module that was exported."""

    def run_node(self, node: torch.fx.Node) -> Any:
        frames = _STACK_FRAME.findall(node.meta.get("stack_trace") or "")
        lines = [f"{file}:{line}" for file, line in frames if not _TORCH_PATH.search(file)]
        with _code.attributed_to(
            lines[-1] if lines else node.name.replace("_guards_fn", "the export")
        ):
            return super().run_node(node)


def _guarded_module(program: ExportedProgram) -> torch.fx.GraphModule:
    """Returns the program as a module that checks all the export's assumptions, so that bounds
    which exceed them cannot be proven."""
    if not program.example_inputs:  # PyTorch needs the inputs' structure to generate the checks.
        spec, program = program.call_spec.in_spec, copy.copy(program)
        program.example_inputs = tree_unflatten([torch.empty(0)] * spec.num_leaves, spec)
    module = program.module()
    if module.graph.find_nodes(op="placeholder") and not hasattr(module, "_guards_fn"):
        raise UnsupportedError("PyTorch does not give the conditions that this export relies on")
    return module


def _range_text(bounds: Any, step: Any = 1) -> str:
    upper = None if bounds.upper in (int_oo, sympy.oo) else int(bounds.upper)
    return dim_text((int(max(bounds.lower, 0)), upper, *[int(step)] * bool(step > 1)))


def _as_tensor(value: Any) -> torch.Tensor:
    is_float = isinstance(value, float | torch.SymFloat)
    return torch.as_tensor(value, dtype=torch.float64 if is_float else None)


def _int_as_rows(name: str, value: Any) -> Any:
    """Encodes an int input as an empty array with that many rows; see `Export`."""
    with contextlib.suppress(TypeError, ValueError):
        return np.empty((operator.index(value), 0), np.int64)
    raise InputError(f"the input '{name}' must be an int of 0 or more, not {value!r}", where=name)


class Export:
    """An exported program whose inputs are its tensors. A dim is named after its first axis.

    A dynamic int is passed as an empty tensor with that many rows, since only an axis takes bounds.
    """

    def __init__(self, program: ExportedProgram) -> None:
        self.program = program
        self._module = _guarded_module(program)
        nodes = self._module.graph.find_nodes(op="placeholder")
        self._examples = [node.meta.get("val") for node in nodes]
        self._names: dict[Any, str] = {}  # Dim names, by SymPy expression.
        self._inputs: list[tuple[str, str, str]] = []
        self.ints: list[int] = []  # The input indices of the dynamic ints.
        for node, example in zip(nodes, self._examples, strict=True):
            if isinstance(example, torch.SymFloat | torch.SymBool):
                message = f"the export's input '{node.name}' is a float or a bool that varies"
                raise UnsupportedError(f"{message}; export it as a constant or a tensor")
            if isinstance(example, torch.SymInt):
                self.ints.append(len(self._inputs))
                self._inputs.append((node.name, "int64", f"{self._dim_of(example, node.name)}, 0"))
            if isinstance(example, torch.Tensor):
                dims = (self._dim_of(n, f"{node.name}[{k}]") for k, n in enumerate(example.shape))
                self._inputs.append((node.name, dtype_name(example.dtype), ", ".join(dims)))
        [results] = self._module.graph.output_node().args
        self._output_positions = [k for k, each in enumerate(results) if each is not None]
        rows = torch.empty(0, dtype=torch.int64, device="cpu")
        leaves = [
            x if torch.is_tensor(x) else rows for x in self._examples if isinstance(x, _INPUT_TYPES)
        ]
        call, traits = Call(tuple(range(len(leaves))), ()), [Traits()] * len(leaves)
        captures = Captures(self._run, call, leaves, traits, Weights())
        values = tree_leaves([node.meta.get("val") for node in program.graph.nodes])
        captures.gpu = gpu_among(each.device for each in values if torch.is_tensor(each))
        self.tracer = Tracer(captures, Policy(freezes=True), len(self._output_positions))

    def _dim_of(self, size: Any, axis: str) -> str:
        if isinstance(size, int) or size.node.expr.is_Integer:
            return str(int(size))
        return self._names.setdefault(size.node.expr, axis)

    def _run(self, *tensors: Any) -> list[Any]:
        remaining = iter(tensors)
        args = [next(remaining) if isinstance(x, _INPUT_TYPES) else x for x in self._examples]
        for k, example in enumerate(self._examples):
            args[k] = args[k].size(0) if isinstance(example, torch.SymInt) else args[k]
        interpreter = _Interpreter(self._module)
        interpreter.extra_traceback = False
        with torch.no_grad(), torch._C._DisableAutocast():
            results = interpreter.run(*args, enable_io_processing=False)
            # Clone, so that no output aliases an input or another output.
            dense = {"memory_format": torch.contiguous_format}
            return [_as_tensor(results[k]).clone(**dense) for k in self._output_positions]

    def output_names(self) -> list[str] | None:
        """Returns the output dict's keys, or None if the module returns no dict."""
        spec = self.program.call_spec.out_spec
        with contextlib.suppress(Exception):  # The result's class may reject ints as leaves.
            leaves = tree_flatten_with_path(tree_unflatten(range(spec.num_leaves), spec))[0]
            if all(hasattr(path[0], "key") for path, _ in leaves):
                parts = (
                    re.findall(r"\w+", "".join(map(str, leaves[k][0])))
                    for k in self._output_positions
                )
                return list(map(".".join, parts))
        return None

    def declarations(self) -> dict[str, str]:
        """Converts the export's ranges to declarations. A derived dim stays derived."""
        ranges, declared = self.program.range_constraints, {}
        roots = {each: f"`{name}`" for each, name in self._names.items() if each.is_Symbol}
        for expression, name in self._names.items():
            is_linear = len(expression.free_symbols) == 1 and expression.is_polynomial()
            terms = sympy.Poly(expression).all_coeffs() if is_linear else []
            root = min(expression.free_symbols, key=str)
            if len(terms) == 2 and root != expression and root in roots:
                declared[name] = f"{terms[0]} * {roots[root]} + {terms[1]}"
            elif len(terms) == 2 and expression in ranges:
                declared[name] = _range_text(ranges[expression], terms[0])
                roots.setdefault(root, f"((`{name}` - {terms[1]}) // {terms[0]})")
        return declared

    def notes_on(self, dims: Mapping[str, str]) -> list[str]:
        """Warns of dims that may be 0 or 1. PyTorch traces with every dim above 1, and does not
        record the branches that relied on that."""

        def may_be_small(text: str) -> bool:
            first = re.match(r"(\d*)([:,]|$)", text)
            return int(first[1] or 0) < 2 if first else text in ("dynamic", "static")

        sizes = (n for x in self._examples if isinstance(x, torch.Tensor) for n in x.shape)
        axis_dims = {n.node.expr for n in sizes if isinstance(n, torch.SymInt)}
        names = (name for dim, name in self._names.items() if dim in axis_dims)
        small = [name for name in names if may_be_small(dims.get(name, "dynamic"))]
        note = (
            f"the export assumed a size above 1 for {', '.join(small)}, but smaller sizes are "
            "declared; there its graph may lack a branch that the module takes"
        )
        return [note] * bool(small)

    def function(self, options: dict[str, Any]) -> native.Function:
        return native.captured(self.tracer, self._inputs, len(self._output_positions), options)


class _Function:
    """Wraps the library's function, to raise a capture's exception instead of the library's
    error."""

    def __init__(self, function: native.Function, tracer: Tracer) -> None:
        self._function = function
        self._tracer = tracer

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._use, getattr(self._function, name))

    def _use(self, method: Callable[..., Any], *args: Any) -> Any:
        with no_fork:
            if name := self._tracer.captures.state.first_change():
                message = f"{name} has changed since the export was compiled; load it again"
                raise UnsupportedError(message)
            return self._tracer.attempt(lambda: method(*args))


class ExportedModel(Model):
    """The model that `load` returns for a torch.export program."""

    def __init__(self, source: ExportedProgram | StrPath | bytes, options: Options, /) -> None:
        for name in ("specialize_after", "share_weights", "row_scales", "ops"):
            if options.get(name):
                raise UnsupportedError(f"`{name}` is not for PyTorch's exports")
        self._export = Export(source if isinstance(source, ExportedProgram) else read(source))
        self._options = options
        self._paths, self._title = [], b"export"
        if isinstance(source, str | os.PathLike):
            self._paths, self._title = [Path(source).absolute()], os.fsencode(source)
        user_dims = {name: dim_text(dim) for name, dim in (options.get("dims") or {}).items()}
        dims = self._export.declarations() | user_dims
        function = self._export.function(for_library(options | {"dims": dims}))
        self._function: Any = _Function(function, self._export.tracer)
        self._read_names()
        self._output_names = self._export.output_names() or self._output_names
        self._notes = self._export.notes_on(dims)

    def _in_order(self, inputs: Inputs) -> list[Any]:
        ordered = super()._in_order(inputs)
        for k in self._export.ints:
            ordered[k] = _int_as_rows(self._input_names[k], ordered[k])
        return ordered

    def run(self, inputs: Inputs) -> list[Any]:
        if not self._export.ints:
            return super().run(inputs)
        outputs: list[Any] = self._function.run(self._in_order(inputs))
        return outputs

    def check(self, example: Inputs | None = None) -> Report:
        report = super().check(example)
        report["notes"] = list(self._notes)
        report.text += "".join(f"note: {each}\n" for each in self._notes)
        return report

    def warn(self) -> None:
        for each in self._notes:
            warnings.warn(each, stacklevel=3)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the export itself, since an artifact would lose the outputs' names."""
        torch.export.save(self._export.program, file := io.BytesIO())
        return ExportedModel, (file.getvalue(), self._options)


class Reader:
    """Loads an export for the command. `words` are the values of the command's --dim options."""

    def __init__(self, path: str, words: Sequence[str]) -> None:
        self._export = Export(read(path))
        user_dims = {name: text for name, _, text in (each.rpartition("=") for each in words)}
        added = {
            name: text
            for name, text in self._export.declarations().items()
            if name not in user_dims
        }
        self.function = self._export.function(for_library({}))
        self.dims = [*(f"{name}={text}" for name, text in added.items()), *words]
        for each in self._export.notes_on(added | user_dims):
            print(f"note: {each}", file=sys.stderr)

    def explain(self, kind: str, message: str) -> list[str] | None:
        """Returns the kind and message of a capture's exception, if that caused the given error."""
        failure = Error(message, kind=kind)
        cause = self._export.tracer.cause_of(failure)
        if isinstance(cause, Error):
            where = f" ({cause.where})" if cause.where else ""
            return None if cause is failure else [cause.kind, cause.message + where]
        return ["unsupported", f"the export raises {type(cause).__name__}: {cause}"]
