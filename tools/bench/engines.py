"""dimguard and its peers behind one interface, each with the same threads and in float32.

An engine is imported when it is first used, so that a process holds only what it measures.
"""

import ctypes
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Inputs = Mapping[str, NDArray[Any]]
Outputs = Sequence[NDArray[Any]]
Engine = Callable[[Inputs], Outputs]
"""Takes the inputs in the model's order. Its outputs last until the end of the next call."""


@dataclass(frozen=True)
class Model:
    path: str
    dims: Mapping[str, tuple[int, int]]
    module: Callable[[], Any] | None = None
    """Makes the same model for PyTorch, as a function of the inputs in order."""
    assume: Sequence[str] = field(default_factory=tuple)

    def declarations(self) -> list[str]:
        """As options of the command."""
        bounds = [f"--dim={dim}={low}:{high}" for dim, (low, high) in self.dims.items()]
        return bounds + [f"--assume={assumption}" for assumption in self.assume]


def dimguard(model: Model, threads: int) -> Engine:
    import dimguard

    loaded = dimguard.load(
        model.path, dims=dict(model.dims), assume=list(model.assume), threads=threads
    )
    return loaded.run


def onnxruntime(model: Model, threads: int) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def openvino(model: Model, threads: int) -> Engine:
    # Its model converter is not needed, and sends usage statistics when imported.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    options = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    compiled = openvino.Core().compile_model(model.path, "CPU", options)
    # Neither inputs nor outputs are copied. With two requests, an output can be the next input.
    requests = cycle([compiled.create_infer_request() for _ in range(2)])

    def run(inputs: Inputs) -> Outputs:
        results = next(requests).infer(dict(inputs), share_inputs=True, share_outputs=True)
        return list(results.to_tuple())

    return run


def prepare_torch(threads: int) -> None:
    import torch
    from torch._inductor import config

    torch.set_num_threads(threads)
    # conda-forge's build keeps its vector maths in a library that generated code is not linked to.
    # Inductor's probe for vector instructions then fails, and all its loops would be scalar.
    sleef = Path(sys.base_prefix, "lib", "libsleef.so")
    if sleef.exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        config.cpp.vec_isa_ok = True


def torch_compile(model: Model, threads: int) -> Engine:
    import torch

    assert model.module
    prepare_torch(threads)
    torch.compiler.reset()  # Earlier models would count towards the limit on recompiles.
    compiled = torch.compile(model.module(), dynamic=True, options={"freezing": True})

    def run(inputs: Inputs) -> Outputs:
        with torch.no_grad():
            results = compiled(*map(torch.from_numpy, inputs.values()))
        return [each.numpy() for each in (results if isinstance(results, tuple) else [results])]

    return run


OURS = "dimguard"
ENGINES: dict[str, Callable[[Model, int], Engine]] = {
    OURS: dimguard,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "torch.compile": torch_compile,
}
PEERS = list(ENGINES)[1:]


def load_and_run(name: str, model: Model, threads: int, inputs: Inputs) -> object:
    """Returns the engine too, so that freeing it is not timed."""
    engine = ENGINES[name](model, threads)
    return engine, engine(inputs)
