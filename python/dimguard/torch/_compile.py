"""The entry point."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, Unpack

import torch

from dimguard._options import Options
from dimguard.torch._compiled import Compiled
from dimguard.torch._dispatch import Dispatcher
from dimguard.torch._module import CompiledModule
from dimguard.torch._program import Policy

_P = ParamSpec("_P")
_R = TypeVar("_R")


def compile(
    original: Callable[_P, _R],
    /,
    *,
    freeze: bool = False,
    assert_untaken: bool = False,
    **options: Unpack[Options],
) -> Compiled[_P, _R]:
    """Compiles a module or a function for inference, on its first call. A module gives a module.

    Bounds come from the marks on that call's tensors, or from `dims`, where the first axis of the
    parameter `x` is "x[0]". With `freeze`, parameters and buffers are constant-folded and packed,
    which is faster. Changing one then recompiles, but a change that bypasses its version counter,
    as through `.data`, needs `refresh`. With `assert_untaken`, a data-dependent condition is
    compiled as false, and a call in which it is true fails. The other options are those of
    `dimguard.load`.
    """
    kind = CompiledModule if isinstance(original, torch.nn.Module) else Compiled
    return kind(Dispatcher(original, options, Policy(freeze, assert_untaken)))
