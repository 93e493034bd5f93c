"""Reproduces the errors of an op's CPU kernel, by running that kernel on zeros.

Fake tensors skip the kernel's checks of dtypes and scalars, and have errors of their own. A
CUDA kernel is never tried, since an assertion in one would make the GPU unusable.
"""

import contextlib
import re
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from dimguard._errors import Error, UnsupportedError
from dimguard.torch import _code
from dimguard.torch._private import (
    _disable_current_modes,
    no_python_dispatcher,
    tree_leaves,
    tree_map,
)
from dimguard.torch._traits import example_size

_MAX_SIZE = 8
_SIZE_INDEPENDENT_ERROR = re.compile(r"not implemented for|type|bool|integ|floating", re.IGNORECASE)
_CPU_ONLY_ERROR = re.compile("Half|BFloat16|Could not run")


def _example(value: Any) -> Any:
    """Returns a real argument on the CPU with the example's sizes. Tensors hold zeros."""
    if isinstance(value, torch.Tensor):
        layout = tree_map(_example, (list(value.shape), value.stride()))
        return torch.empty_strided(*layout, dtype=value.dtype).zero_()
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("cpu")
    if isinstance(value, torch.SymFloat | torch.SymBool):
        return value.node.pytype(value.node.hint or 0)
    return example_size(value) if isinstance(value, torch.SymInt) else value


def _shrunk(value: Any) -> Any:
    """Like `_example`, with the sizes capped so that the kernel is cheap to run."""
    if isinstance(value, torch.Tensor):
        return torch.zeros(_shrunk(list(value.shape)), dtype=value.dtype)
    if isinstance(value, list):
        return [min(each, _MAX_SIZE) if type(each) is int else each for each in map(_shrunk, value)]
    return _example(value)


def _error_of(op: Any, args: Any, kwargs: Any, make_real: Any) -> Exception | None:
    try:
        with _disable_current_modes(), no_python_dispatcher(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            op(*map(make_real, args), **{name: make_real(value) for name, value in kwargs.items()})
    except Exception as error:
        return error
    return None


def _can_try(op: Any, values: Any) -> bool:
    """Whether it is safe to run the real kernel. Private kernels trust their arguments, and some
    others crash on a size of 0, which a survey may reach even if no call does."""
    leaves = tree_leaves(values)
    sizes = [n for x in leaves if isinstance(x, torch.Tensor) for n in x.shape]
    sizes += [x for x in leaves if isinstance(x, torch.SymInt)]
    is_private = op.namespace != "aten" or re.match("_(?!_|upsample|(log_)?softmax)", op._opname)
    draws_random = torch.Tag.nondeterministic_seeded in op.tags
    # LAPACK counts pivots from 1, and older kernels pass it a 0 unchecked.
    has_pivots = any("pivots" in each.name.lower() for each in op._schema.arguments)
    return not (is_private or draws_random or has_pivots) and all(
        _example(each) > 0 for each in sizes
    )


def _cache_key(value: Any) -> Any:
    """Returns a cache key that is equal for arguments with the same example values."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.is_cuda, *map(example_size, value.shape)
    return tuple(map(_cache_key, value)) if isinstance(value, list) else repr(_example(value))


@contextlib.contextmanager
def with_eager_errors(op: Any, args: Any, kwargs: Any, passed: set[object]) -> Iterator[None]:
    """Wraps the recording of an op, to raise what its real kernel would. `passed` caches successes,
    so repeated layers skip the kernel."""
    key = op, _cache_key([args, *kwargs.values()]), *kwargs
    if key not in passed:
        error = _error_of(op, args, kwargs, _shrunk) if _can_try(op, (args, kwargs)) else None
        if error and any(torch.is_tensor(x) and x.is_cuda for x in tree_leaves(args)):
            error = None if _CPU_ONLY_ERROR.search(str(error)) else error
        if error and _SIZE_INDEPENDENT_ERROR.search(str(error)):
            raise error
        passed.add(key)
    try:
        yield
    except Exception as fake_error:
        message = f"PyTorch cannot trace {op.name()} with these arguments: {fake_error}"
        if "with symbolic sizes" in message:
            raise UnsupportedError(message, where=_code.where()) from None
        if op.namespace != "aten" or isinstance(fake_error, Error | RuntimeError):
            raise
        if not _can_try(op, (args, kwargs)):
            raise (
                fake_error if isinstance(fake_error, IndexError) else RuntimeError(message)
            ) from None
        error = _error_of(op, args, kwargs, partial(tree_map, _example))
        raise error or UnsupportedError(message, where=_code.where()) from None
