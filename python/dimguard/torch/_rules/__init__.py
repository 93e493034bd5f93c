"""How each ATen op is said in the library's ops. A rule only translates: sizes, requirements and
kernels are the library's. An op without one is decomposed by PyTorch."""

from dimguard.torch._rules import (  # noqa: F401
    arranging,
    elementwise,
    factories,
    indexing,
    layers,
    reductions,
    windows,
)
from dimguard.torch._rules.arranging import as_view
from dimguard.torch._rules.table import arguments, find

__all__ = ["arguments", "as_view", "find"]
