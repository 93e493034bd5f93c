"""Loads the extension, and with it the library."""

# A process uses the first libstdc++ that it loads. Importing NumPy first loads the environment's. A
# shared LLVM would load the system's, which is too old for a conda environment's PyTorch.
import numpy  # noqa: F401

import dimguard._native as native

__all__ = ["native"]
