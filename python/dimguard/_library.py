"""Loads the extension, and with it the library."""

# A process has one libstdc++, the first that is loaded. NumPy brings its environment's, where a
# shared LLVM would bring the system's, which is too old for a conda environment's PyTorch.
import numpy  # noqa: F401

import dimguard._native as native

__all__ = ["native"]
