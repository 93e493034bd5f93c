"""A JIT compiler for tensor programs whose sizes vary within bounds.

`load` runs ONNX files and artifacts; `dimguard.torch` compiles PyTorch modules and functions.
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
    "InputError",
    "LimitError",
    "Model",
    "Options",
    "RecompileError",
    "Report",
    "Stats",
    "Tensor",
    "UnprovenError",
    "UnsupportedError",
    "__version__",
    "load",
]
