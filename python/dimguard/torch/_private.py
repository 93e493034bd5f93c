"""All imports from PyTorch's private and experimental modules, and shims for version differences.
`_version` has already refused unsupported versions."""

# ruff: noqa: F401
import contextlib
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table, decompositions
from torch._dispatch.python import enable_python_dispatcher, no_python_dispatcher
from torch._dynamo.backends import registry
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import ConstantSource
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch._library.fake_impl import allocate_size
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, UnsupportedOperatorException
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import (
    DimDynamic,
    GuardOnDataDependentSymNode,
    ShapeEnv,
    guard_or_false,
    guard_scalar,
    has_free_unbacked_symbols,
    statically_known_true,
    sym_eq,
)
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _disable_current_modes,
    _get_current_dispatch_mode_stack,
    _pop_mode_temporarily,
)
from torch.utils._pytree import (
    tree_any,
    tree_flatten,
    tree_flatten_with_path,
    tree_leaves,
    tree_map,
    tree_map_only,
    tree_unflatten,
)
from torch.utils._sympy.functions import FloorDiv, Max, Min, Mod, PythonMod
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges


def examples_of(env: ShapeEnv) -> dict[Any, Any]:
    """Returns the example value of each backed symbol."""
    return env.backed_var_to_val if hasattr(env, "backed_var_to_val") else env.var_to_val


def nodes_ever_in(graph: torch.fx.Graph) -> list[torch.fx.Node]:
    """Lists the nodes in order of creation, including those that were erased as dead code."""
    return [each for each in graph._graph_namespace._obj_to_name if isinstance(each, torch.fx.Node)]


def without_first_call_checks() -> Any:
    """Suspends the mode with which AOTAutograd checks custom ops' aliasing on a first call."""
    modes = _get_current_dispatch_mode_stack()
    is_checking = modes and type(modes[-1]).__name__ == "_AnalyzeCustomOpInputOutputMode"
    return _pop_mode_temporarily() if is_checking else contextlib.nullcontext()
