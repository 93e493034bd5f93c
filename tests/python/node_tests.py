"""ONNX's node tests as files. The onnx package generates them, which takes several seconds."""

import fcntl
import tempfile
from pathlib import Path

import numpy as np
import onnx
from command import DIMGUARD
from onnx import TensorProto
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

HELD_BY_NPY = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1)} - {TensorProto.STRING}


def write_case(case: TestCase, folder: Path) -> None:
    folder.mkdir()
    onnx.save(case.model, folder / "model.onnx")
    graph = case.model.graph
    if any(p.type.tensor_type.elem_type not in HELD_BY_NPY for p in [*graph.input, *graph.output]):
        return
    for kind, values in zip(("input", "output"), case.data_sets[0], strict=True):
        (folder / kind).mkdir()
        for j, value in enumerate(values):
            is_proto = isinstance(value, TensorProto)
            tensor = value if is_proto else onnx.numpy_helper.from_array(np.asarray(value))
            onnx.save_tensor(tensor, folder / kind / f"{kind}_{j}.pb")


def node_tests() -> Path:
    """A folder for each test, with model.onnx. If .npy files can hold its values, it also has the
    folders `input` and `output`. They are written once, into the build folder."""
    root = DIMGUARD.parent / f"node-tests-{onnx.__version__}"
    with Path(f"{root}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=root.parent) as temporary:
                partial = Path(temporary, "tests")
                partial.mkdir()
                for case in load_model_tests(kind="node"):
                    write_case(case, partial / case.name.removeprefix("test_"))
                partial.rename(root)
    return root
