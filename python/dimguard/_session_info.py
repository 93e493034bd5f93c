"""Descriptions of an InferenceSession's model, in ONNX Runtime's terms."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from dimguard._errors import Error
from dimguard._model import Model

Shape: TypeAlias = list[int | str | None]

_TYPE_NAMES = {"float32": "float", "float64": "double", None: "undefined"}
_NO_VERSION = 2**63 - 1  # ONNX Runtime's value for a file with no model version.


class Port(NamedTuple):
    """An input or output. None stands for what is not known."""

    name: str
    dtype: str | None
    shape: Shape | None


class NodeArg:
    """An input or output of an `InferenceSession`."""

    def __init__(self, port: Port, complete: Callable[[Port], Port] | None = None, /) -> None:
        self._port = port
        self._complete = complete or (lambda port: port)

    @property
    def name(self) -> str:
        """The name in the ONNX file."""
        return self._port.name

    @property
    def type(self) -> str:
        """Such as "tensor(float)" or "tensor(int64)"."""
        dtype = self._port.dtype or self._complete(self._port).dtype
        return f"tensor({_TYPE_NAMES.get(dtype, dtype)})"

    @property
    def shape(self) -> Shape:
        """For each axis its size, its dim's name or None. It is empty if the rank is unknown."""
        shape = self._port.shape
        if shape is None or not all(isinstance(size, int) for size in shape):
            shape = self._complete(self._port).shape
        return list(shape or ())

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    """An ONNX file's metadata, as returned by `InferenceSession.get_modelmeta`."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def metadata_of(metadata: dict[str, Any]) -> ModelMetadata:
    """Converts the "metadata" field of `Model.info`."""
    return ModelMetadata(
        producer_name=metadata["producer"],
        graph_name=metadata["graph_name"],
        domain=metadata["domain"],
        description=metadata["description"],
        graph_description=metadata["graph_description"],
        version=_NO_VERSION if metadata["version"] is None else metadata["version"],
        custom_metadata_map=metadata["custom"],
    )


def _port(name: str, dtype: str | None, has_shape: bool, sizes: list[int], dims: list[str]) -> Port:
    shape = [size if size >= 0 else dim or None for size, dim in zip(sizes, dims, strict=True)]
    return Port(name, dtype, shape if has_shape else None)


class Ports:
    """A model's inputs, outputs and overridable initialisers, as its file describes them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.inputs, self.outputs, self.overridable = (
            [_port(*each) for each in ports] for ports in model._function.ports()
        )

    @functools.cached_property
    def _traced(self) -> dict[str, Port]:
        """The outputs' dtypes and shapes, traced without declarations so as to fit every call."""
        outputs, overridable = ([p.name for p in each] for each in (self.outputs, self.overridable))
        try:
            proof = self._model._extract(outputs, overridable, {}).check()
        except Error:
            return {}
        # If the trace relied on any condition, such as the exporter's ranges, a call outside it may
        # give other sizes, so the shapes are left unknown.
        conditions = ("declarations", "guards", "specialized")
        is_general = not any(each[kind] for each in proof["details"] for kind in conditions)
        return {
            each["name"]: Port(each["name"], each["dtype"], each["shape"] if is_general else None)
            for each in proof["outputs"]
        }

    def _in_onnx_terms(self, size: int | str | None) -> int | str | None:
        """Converts a traced size to ONNX's terms: a number, an input's dim name, or else None."""
        if not isinstance(size, str):
            return size
        for port in self.inputs:
            for axis, dim in enumerate(port.shape or ()):
                if size in (dim, f"`{dim}`", f"{port.name}[{axis}]"):
                    return dim
        return None

    def complete(self, output: Port) -> Port:
        """Fills in what the file leaves open, as ONNX Runtime's shape inference does."""
        traced = self._traced.get(output.name, Port(output.name, None, None))
        shape = output.shape
        if traced.shape is not None and (shape is None or len(shape) == len(traced.shape)):
            stated = [None] * len(traced.shape) if shape is None else shape
            shape = list(map(_more_exact, stated, map(self._in_onnx_terms, traced.shape)))
        return Port(output.name, output.dtype or traced.dtype, shape)


def _more_exact(stated: int | str | None, traced: int | str | None) -> int | str | None:
    if stated is None or (isinstance(stated, str) and isinstance(traced, int)):
        return traced
    return stated
