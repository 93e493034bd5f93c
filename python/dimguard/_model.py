"""ONNX files and artifacts, and `load`."""

import importlib.util
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, cast

from dimguard._errors import InputError, UnsupportedError
from dimguard._files import Carried, Named, pack, temporary_file
from dimguard._inputs import Inputs, in_order
from dimguard._library import native
from dimguard._ops import load_ops
from dimguard._options import Options, StrPath, choice_index, for_library
from dimguard._reports import Report, Stats
from dimguard._state import Session, start_session
from dimguard._streams import Shapes, Stream, source_of

if TYPE_CHECKING:
    from torch.export import ExportedProgram

_LISTINGS = (None, "ir", "asm", "proofs")

# The options that an artifact takes; the others are settled when it is compiled.
_RUN_OPTIONS = ("threads", "device", "profile", "ops")


class Model:
    """A model with its declarations and the variants compiled so far, as returned by `load`. Any
    number of threads may use it at once.

    A model pickles as an artifact once its variants cover its declarations, and until then as its
    source file and options.
    """

    def __init__(
        self, source: StrPath | bytes | Carried, options: Options, /, *, onnx_only: bool = False
    ) -> None:
        if libraries := load_ops(options.get("ops")):
            options = options | {"ops": libraries}  # Absolute paths, for pickling.
        self._options = options
        self._paths: list[Path] = []  # The user's files that the model was read from.
        flags = options.get("share_weights", False), options.get("row_scales", False), onnx_only
        load_args = for_library(options), *flags
        source = Carried(source) if isinstance(source, bytes) else source
        if isinstance(source, Carried):
            self._title = b"model"  # The model's name in reports.
            with source.on_disk() as path:
                self._function = native.load(os.fsencode(path), *load_args)
        else:
            self._title = os.fsencode(source)
            self._function = native.load(self._title, *load_args)
            path = Path(source).absolute()
            self._paths = [path, *(path.parent / each for each in self._function.external_files())]
        self._read_names()

    def _extract(self, outputs: Sequence[str], overridden: Sequence[str], options: Options) -> Self:
        """Wraps dg_model_extract. Pickling the result would pickle the whole source model."""
        part = object.__new__(type(self))
        part._options, part._paths, part._title = options, self._paths, self._title
        part._function = self._function.extract([*outputs], [*overridden], for_library(options))
        part._read_names()
        return part

    def _read_names(self) -> None:
        info = self.info()
        self._input_names: list[str] = [each["name"] for each in info["inputs"]]
        self._output_names: list[str] = [each["name"] for each in info["outputs"]]

    @property
    def input_names(self) -> list[str]:
        """The inputs' names, in the order that `run` expects in a list."""
        return list(self._input_names)

    @property
    def output_names(self) -> list[str]:
        """The outputs' names, in the order that `run` returns them."""
        return list(self._output_names)

    def _in_order(self, inputs: Inputs) -> list[Any]:
        return in_order(inputs, self._input_names)

    def _report(self, documents: tuple[str, str, str | None]) -> Report:
        report = Report(*documents)
        report._model_files = tuple(self._paths)
        return report

    def run(self, inputs: Inputs) -> list[Any]:
        """Calls the model on NumPy arrays or anything with DLPack, by name or in order.

        Returns NumPy arrays in the model's output order, or `Tensor` objects if an input is on a
        GPU.
        """
        ordered = native.values_at(inputs, self._input_names) or self._in_order(inputs)
        try:
            return self._function.run(ordered)
        except InputError as error:
            if error.kind == "frozen":
                error.add_note("An array is frozen if it is read-only, or had to be copied.")
            raise

    def session(
        self, state: Mapping[str, str] | None = None, *, initial: Mapping[str, Any] | None = None
    ) -> Session:
        """Starts a session, which feeds some outputs of each call back as inputs of the next.

        `state` maps each such input's name to its output's name. By default `past_key_values.X` is
        paired with `present.X`. State starts empty along the axis that grows, or as zeros, unless
        `initial` has a value for it. An input in `initial` with no paired output stays constant.
        """
        return start_session(self._function, state, initial)

    def check(self, example: Inputs | None = None) -> Report:
        """Proves the declarations or raises why they fail. Generates no code."""
        return self._report(
            self._function.prove(None if example is None else self._in_order(example))
        )

    def prepare(self, example: Inputs | None = None) -> None:
        """Compiles what a call would, and runs nothing."""
        self._function.prepare(None if example is None else self._in_order(example))

    def info(self) -> Report:
        """The inputs, outputs and dims, and an ONNX file's metadata."""
        return self._report(self._function.info())

    def seed(self, seed: int) -> None:
        """Makes the model's random ops repeatable, from the next call on."""
        self._function.seed(seed)

    def stats(self) -> Stats:
        """Counts the model's variants, compiles and calls so far."""
        return Stats(*self._function.stats())

    def guards(
        self,
        *,
        at: Mapping[str, int] | Iterable[Mapping[str, int]] = (),
        listing: Literal["ir", "asm", "proofs"] | None = None,
    ) -> Report:
        """The variants and their guards. Compiles first if there is none.

        `at` is a dict of sizes, or several: the report says which variant serves each, or what
        fails. With `listing`, the report prints as the guard function's code, or as the proofs in
        SMT-LIB.
        """
        points = [at] if isinstance(at, Mapping) else at
        questions = [_question(sizes) for sizes in points]
        listing_index = choice_index("listing", listing, _LISTINGS)
        self.prepare()
        return self._report(self._function.guards(self._title, questions, listing_index))

    def replay(
        self,
        shapes: Shapes | None = None,
        *,
        stream: Stream | None = None,
        calls: int = 100,
        seed: int = 0,
        compare: bool = False,
        mask: str | None = None,
    ) -> Report:
        """Times a stream of sizes on generated inputs, from a cold start, as `dimguard bench` does.

        Give `shapes`, a shapes file or a dict of sizes for each call; or `stream`, to draw `calls`
        sizes from the declarations by `seed`. `compare` also replays under each policy. `mask`
        names an input whose rows get random lengths, and defaults to the `padding` option.
        """
        with source_of(shapes, stream, calls, seed) as source:
            return self._report(self._function.replay(self._title, source, compare, mask))

    def save(self, path: StrPath) -> None:
        """Writes an artifact of the variants, compiling first if there is none."""
        self.prepare()
        self._function.save(os.fsencode(path))

    def _serves_every_call(self) -> bool:
        if self.stats().variants == 0 or self._options.get("out_of_range") == "recompile":
            return False
        return bool(self.guards()["covered"])

    def __reduce__(self) -> tuple[Any, ...]:
        if self._serves_every_call():
            options = {k: v for k, v in self._options.items() if k in _RUN_OPTIONS}
            with temporary_file() as path:
                self.save(path)
                return Model, (path.read_bytes(), options)
        function = self._function
        files = pack(self._paths, function.external_files(), function.file_contents())
        return _unpickle, (files, self._options)

    def __repr__(self) -> str:
        return f"<dimguard.Model of {self.input_names} to {self.output_names}>"


def _question(sizes: Mapping[str, int]) -> tuple[list[str], list[int]]:
    if not isinstance(sizes, Mapping):
        raise TypeError(f"`at` takes dicts of sizes by dim name, not {type(sizes).__name__}")
    return list(sizes), list(sizes.values())


def _unpickle(files: Named | Carried, options: Options) -> Model:
    if isinstance(files, Carried):
        return Model(files, options)
    with files.on_disk() as path:
        return Model(path, options)


def _is_export(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source).endswith(".pt2")
    if isinstance(source, bytes):
        return source.startswith(b"PK\3\4")
    return isinstance(source, getattr(sys.modules.get("torch.export"), "ExportedProgram", ()))


def export_support() -> Any:
    """Imports the module that loads torch.export programs. It is lazy because it needs PyTorch."""
    if importlib.util.find_spec("torch") is None:
        raise UnsupportedError("a .pt2 file needs PyTorch, which is not installed")
    return importlib.import_module("dimguard.torch._exported")


def load(source: "StrPath | bytes | ExportedProgram", **options: Unpack[Options]) -> Model:
    """Loads an ONNX file, an artifact or a .pt2 file of torch.export, from a path or from its
    bytes; or an `ExportedProgram`. The first call compiles.

    An artifact or an export is executable code, so trust a file as you would a shared library.

    >>> model = load("model.onnx", dims={"batch": (1, 64), "seq": (1, 512)})
    >>> [hidden] = model.run({"input_ids": ids, "attention_mask": mask})
    """
    if not _is_export(source):
        return Model(source, options)
    model = export_support().ExportedModel(source, options)
    model.warn()
    return cast(Model, model)
