"""Rules that translate ATen ops to the library's ops. A rule only translates: the library supplies
sizes, requirements and kernels. PyTorch decomposes any op that has no rule."""

from dimguard.torch._rules import (  # noqa: F401
    arranging,
    complex_numbers,
    cuda,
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
