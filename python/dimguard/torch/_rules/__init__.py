"""How each ATen op is said in the library's ops. A rule only translates: sizes, requirements and
kernels are the library's. An op without one is decomposed by PyTorch."""

from dimguard.torch._rules import (  # noqa: F401
    arranging,
    complex_numbers,
    decompositions,
    distributions,
    elementwise,
    factories,
    gradients,
    indexing,
    layers,
    ordering,
    recurrent,
    reductions,
    releases,
    resizing,
    windows,
)
from dimguard.torch._rules.arranging import as_view
from dimguard.torch._rules.table import arguments, find, find_decomposition

__all__ = ["arguments", "as_view", "find", "find_decomposition"]
