"""A JIT compiler for tensor programs whose sizes vary within bounds.

`load` runs ONNX files and artifacts, and `InferenceSession` stands in for ONNX Runtime's class.
`dimguard.torch` compiles PyTorch modules and functions.
"""

from dimguard._errors import (
    ConstraintViolationError,
    DataDependentError,
    DeclarationError,
    DeviceError,
    Error,
    FileError,
    InputError,
    LimitError,
    RecompileError,
    UnprovenError,
    UnsupportedError,
)
from dimguard._library import native
from dimguard._model import Model, load
from dimguard._options import Dim, Options
from dimguard._reports import Report, Stats
from dimguard._session import InferenceSession
from dimguard._session_info import ModelMetadata, NodeArg
from dimguard._state import Session

__version__ = native.VERSION
Tensor = native.Tensor

__all__ = [
    "ConstraintViolationError",
    "DataDependentError",
    "DeclarationError",
    "DeviceError",
    "Dim",
    "Error",
    "FileError",
    "InferenceSession",
    "InputError",
    "LimitError",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "Options",
    "RecompileError",
    "Report",
    "Session",
    "Stats",
    "Tensor",
    "UnprovenError",
    "UnsupportedError",
    "__version__",
    "load",
]
