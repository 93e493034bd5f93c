"""A stand-in for onnxruntime.InferenceSession."""

import collections
import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dimguard._errors import InputError, UnsupportedError
from dimguard._library import native
from dimguard._model import Model
from dimguard._options import StrPath
from dimguard._reports import Stats
from dimguard._session_info import ModelMetadata, NodeArg, Port, Ports, metadata_of
from dimguard._session_options import (
    ProviderOptions,
    Providers,
    expect_runnable,
    load_options,
    provider_choice,
    providers_in_use,
)
from dimguard._session_weights import expect_no_initializer, probed_copy


class _Submodel(NamedTuple):
    """Identifies the submodel that serves a call. Each submodel is compiled separately."""

    outputs: tuple[str, ...]  # In the file's order.
    overridden: tuple[str, ...] = ()
    separate_dims: tuple[str, ...] = ()  # Axes, as INPUT[AXIS], that get a separate dim.


def _array_of_list(values: Sequence[Any], port: Port) -> Any:
    try:
        return np.array(values, port.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        message = f"the list for the input {port.name!r} is no array of {port.dtype}: {error}"
        raise InputError(message, where=port.name) from None


def _axes_that_disagree(ports: Sequence[Port], arrays: Sequence[Any]) -> tuple[str, ...]:
    """For each dim name whose axes differ in size in this call, returns all axes but the first."""
    by_name: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for port, array in zip(ports, arrays, strict=True):
        shape = array.shape() if callable(getattr(array, "shape", None)) else np.shape(array)
        for axis, (dim, size) in enumerate(zip(port.shape or (), shape, strict=False)):
            if isinstance(dim, str):
                by_name[dim][f"{port.name}[{axis}]"] = size
    differing = (list(sizes) for sizes in by_name.values() if len(set(sizes.values())) > 1)
    return tuple(axis for axes in differing for axis in axes[1:])


class InferenceSession:
    """Runs an ONNX file for a program that was written for `onnxruntime.InferenceSession`. Other
    keywords are the options of `load`. Any number of threads may call `run` at once.

    >>> session = InferenceSession("model.onnx", dims={"batch": (1, 64)})
    >>> [logits] = session.run(["logits"], {"input_ids": ids})
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        # ONNX Runtime's session has this private attribute too, and Optimum reads it.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = sess_options
        self._user_options = load_options(sess_options, options)
        probed = probed_copy(sess_options)
        device_options = provider_choice(providers, provider_options, self._user_options)
        # An artifact is executable code, which a program for ONNX Runtime does not expect to load.
        model = Model(path_or_bytes, device_options, onnx_only=True)
        if probed is not None:
            expect_no_initializer(probed, model._function.file_contents()[0])
        info = model.info()
        if unsupported := ", ".join(info["unsupported"]):
            raise UnsupportedError(f"the model uses what is not supported: {unsupported}")
        self._metadata = metadata_of(info["metadata"])
        self._ports = ports = Ports(model)
        self._input_names = [port.name for port in ports.inputs]
        # The submodel with all the outputs.
        self._whole = _Submodel(tuple(port.name for port in ports.outputs))
        self._models = {self._whole: model}

    @property
    def model(self) -> Model:
        """The model that gives all the outputs, in dimguard's own interface."""
        return self._models[self._whole]

    def stats(self) -> Stats:
        """As `Model.stats`, summed over the submodels in use since the device last changed."""
        rows = [dataclasses.astuple(model.stats()) for model in list(self._models.values())]
        return Stats(*map(sum, zip(*rows, strict=True)))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that every call must feed."""
        return [NodeArg(port) for port in self._ports.inputs]

    def get_outputs(self) -> list[NodeArg]:
        """The model's outputs. Reading a shape that the file omits traces the model, once."""
        return [NodeArg(port, self._ports.complete) for port in self._ports.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The weights that a call may feed as if they were inputs."""
        return [NodeArg(port) for port in self._ports.overridable]

    def get_modelmeta(self) -> ModelMetadata:
        """The file's metadata."""
        return self._metadata

    def get_session_options(self) -> Any:
        """The object that the constructor was given, or None."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """ONNX Runtime's names for the device in use, and then for the CPU."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The settings of each of `get_providers`."""
        return providers_in_use(self.model._options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Selects the device again. If the device changes, the next call recompiles."""
        device_options = provider_choice(providers, provider_options, self._user_options)
        if providers_in_use(device_options) != self.get_provider_options():
            self._models = {
                self._whole: self.model._extract(self._whole.outputs, (), device_options)
            }

    def disable_fallback(self) -> None:
        """Does nothing, since a call that fails is never retried on another device."""

    def run(
        self,
        output_names: Collection[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Computes the named outputs and no others, or all if none is named. An input is an array,
        or a list that is converted to the input's dtype."""
        if run_options is not None:
            expect_runnable(run_options, bool(self._ports.overridable))
        submodel, ports = self._whole, self._ports.inputs
        if output_names:
            submodel = _Submodel(self._in_file_order(output_names))
        arrays = native.values_at(input_feed, self._input_names)
        if arrays is None:
            overridden = self._overridden_by(input_feed)
            submodel = submodel._replace(overridden=tuple(port.name for port in overridden))
            ports = [*ports, *overridden]
            arrays = [input_feed[port.name] for port in ports]
        for i, array in enumerate(arrays):
            if isinstance(array, (list, tuple)):
                arrays[i] = _array_of_list(array, ports[i])
            elif array is None:
                raise InputError(f"the input {ports[i].name!r} is None", where=ports[i].name)
        results = self._call(submodel, ports, arrays)
        if not output_names:
            return results
        return [results[submodel.outputs.index(name)] for name in output_names]

    def _in_file_order(self, names: Collection[str]) -> tuple[str, ...]:
        if isinstance(names, str) or not isinstance(names, Collection):
            raise TypeError(f"`output_names` is a list of names or None, not {names!r}")
        outputs, wanted = self._whole.outputs, set(names)
        for name in wanted.difference(outputs):
            raise InputError(f"{name!r} is not one of the model's outputs, {list(outputs)}")
        return tuple(filter(wanted.__contains__, outputs))

    def _overridden_by(self, feed: Mapping[str, Any]) -> list[Port]:
        """Returns the fed initialisers. Raises if an input is missing or a name is unknown."""
        if not isinstance(feed, Mapping):
            raise TypeError(f"`input_feed` is a dict by name, not {type(feed).__name__}")
        fed = {name for name, value in feed.items() if value is not None}
        if missing := [name for name in self._input_names if name not in fed]:
            raise InputError(f"the inputs {missing} are missing", where=missing[0])
        overridden = [port for port in self._ports.overridable if port.name in fed]
        for name in fed.difference(self._input_names, (port.name for port in overridden)):
            message = f"{name!r} is not one of the model's inputs, {self._input_names}"
            raise InputError(message, where=name)
        return overridden

    def _call(self, submodel: _Submodel, ports: Sequence[Port], arrays: list[Any]) -> list[Any]:
        try:
            return self._model_of(submodel)._function.run(arrays)
        except InputError as error:
            # ONNX Runtime ignores dims' names, so some files put one name on unrelated axes. Once
            # the user has declared anything, the names are binding. Otherwise, retry with a
            # separate dim for each axis that disagrees.
            is_declared = self._user_options.get("dims") or self._user_options.get("assume")
            if error.kind != "shape" or is_declared:
                raise
            if not (separate_dims := _axes_that_disagree(ports, arrays)):
                raise
        return self._model_of(submodel._replace(separate_dims=separate_dims))._function.run(arrays)

    def _model_of(self, submodel: _Submodel) -> Model:
        models = self._models
        if model := models.get(submodel):
            return model
        full_model = models[self._whole]
        options = full_model._options
        if submodel.separate_dims:
            options = options | {"dims": dict.fromkeys(submodel.separate_dims, "dynamic")}
        # If threads race here, all get the first thread's model. The others are dropped uncompiled.
        return models.setdefault(
            submodel, full_model._extract(submodel.outputs, submodel.overridden, options)
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a session cannot be pickled, but its `model` can")

    def __repr__(self) -> str:
        return f"<dimguard.InferenceSession of {self._input_names} to {list(self._whole.outputs)}>"
