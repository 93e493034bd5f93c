"""Compiles PyTorch modules and functions; see docs/pytorch.md."""

from dimguard.torch._backend import backend
from dimguard.torch._compiled import Compiled, compile
from dimguard.torch._marks import mark_dynamic, mark_static

__all__ = ["Compiled", "backend", "compile", "mark_dynamic", "mark_static"]
