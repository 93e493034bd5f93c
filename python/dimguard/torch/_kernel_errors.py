"""Gives an op the errors of its CPU kernel, by trying that on zeros.

Fake tensors skip the kernel's checks of dtypes and scalars, and have errors of their own.
"""

import contextlib
import re
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map

from dimguard._errors import Error, UnsupportedError
from dimguard.torch import _code

_SMALL = 8
_AT_ANY_SIZE = re.compile(r"not implemented for|type|bool|integ|floating", re.IGNORECASE)


def _example(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        layout = tree_map(_example, (list(value.shape), value.stride()))
        return torch.empty_strided(*layout, dtype=value.dtype).zero_()
    if isinstance(value, torch.SymFloat | torch.SymBool):
        return value.node.pytype(value.node.hint or 0)
    return optimization_hint(value, 2) if isinstance(value, torch.SymInt) else value


def _shrunk(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return torch.zeros(_shrunk(list(value.shape)), dtype=value.dtype)
    if isinstance(value, list):
        return [min(each, _SMALL) if type(each) is int else each for each in map(_shrunk, value)]
    return _example(value)


def _error_of(op: Any, args: Any, kwargs: Any, real: Any) -> Exception | None:
    try:
        with _disable_current_modes(), no_python_dispatcher(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            op(*map(real, args), **{name: real(value) for name, value in kwargs.items()})
    except Exception as error:
        return error
    return None


@contextlib.contextmanager
def as_in_eager(op: Any, args: Any, kwargs: Any) -> Iterator[None]:
    """Surrounds the recording of a call. Private kernels trust their arguments, so are not run."""
    is_public = op.namespace == "aten" and torch.Tag.nondeterministic_seeded not in op.tags
    is_public &= not re.match("_(?!_|upsample|softmax|log_softmax)", op._opname)
    error = _error_of(op, args, kwargs, _shrunk) if is_public else None
    if error and _AT_ANY_SIZE.search(str(error)):
        raise error
    try:
        yield
    except Exception as own:
        needs_constants = "with symbolic sizes" in str(own)
        if op.namespace != "aten" or (
            isinstance(own, Error | RuntimeError) and not needs_constants
        ):
            raise
        error = (
            None if needs_constants else _error_of(op, args, kwargs, partial(tree_map, _example))
        )
        message = f"PyTorch cannot trace {op.name()} with these arguments: {own}"
        raise error or UnsupportedError(message, where=_code.where()) from None
