"""ONNX's standard backend interface. The module itself is a backend, as `Backend` is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from dimguard._errors import Error, UnsupportedError
from dimguard._model import Model, load
from dimguard._options import Options

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_IDENTITY = helper.make_node("Identity", ["x"], ["y"])


class BackendRep(base.BackendRep):
    """A loaded model, as returned by `prepare`."""

    def __init__(self, model: Model, /) -> None:
        self._model = model
        self._outputs = base.namedtupledict("Outputs", model.output_names)

    @property
    def model(self) -> Model:
        """The same model in dimguard's own interface."""
        return self._model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list or a dict. The outputs can be indexed by position or by name."""
        listed = inputs if isinstance(inputs, Mapping | list | tuple) else [inputs]
        return self._outputs(*self._model.run(listed))


def _model_of_node(node: onnx.NodeProto, inputs: Mapping[str, Any], opset: int) -> onnx.ModelProto:
    described = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], node.op_type, described, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


class Backend(base.Backend):
    """Keyword arguments that are options of `dimguard.load` are passed on to it."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Loads the model. Its first run compiles."""
        options: Any = {k: v for k, v in kwargs.items() if k in Options.__annotations__}
        return BackendRep(load(model.SerializeToString(), device=device.lower(), **options))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether dimguard has all of the model's ops and types."""
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        """Prepares the model and runs it once."""
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Compiles and runs one node, at `opset_version` or else the newest opset."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(x) for name, x in inputs.items()}
        opset = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        return cls.prepare(_model_of_node(node, arrays, opset), device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether a model runs here on "CPU", "CUDA" or "CUDA:N"."""
        try:
            cls.run_node(_IDENTITY, [np.zeros(1, np.float32)], device, opset_version=13)
        except Error:
            return False
        return True


prepare = Backend.prepare
is_compatible = Backend.is_compatible
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
