"""Grows a key-value cache in place while transformers' `generate` runs.

A session holds the cache, and appends to it. Its spare capacity gives it other strides than
eager's, so PyTorch never sees that memory. It gets placeholders: ordinary allocations that are not
written until something uses more than their sizes, or `generate` returns. An append changes no
earlier position, so the session can fill a placeholder from any earlier step.
"""

import contextlib
import contextvars
import inspect
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from dimguard._library import native
from dimguard.torch._program import Appends
from dimguard.torch._tracer import Captures

_READS_METADATA = {torch.Tensor.size, torch.Tensor.dim, torch.Tensor.numel}
_READS_METADATA |= {getattr(torch.Tensor, x).__get__ for x in ("shape", "ndim", "dtype", "device")}

current: contextvars.ContextVar["CacheGrowth | None"] = contextvars.ContextVar(
    "growth", default=None
)


def _as_session_array(leaf: torch.Tensor | int) -> tuple[Any, bool]:
    """Returns an array as a session takes it. `Tensor.numpy` would forbid resizing the tensor."""
    if isinstance(leaf, int):
        return np.array(leaf, np.int64), False
    is_bfloat16 = leaf.dtype is torch.bfloat16
    return np.from_dlpack(
        leaf.detach().view(torch.int16 if is_bfloat16 else leaf.dtype)
    ), is_bfloat16


def _tensor_of(array: Any, dtype: torch.dtype | None) -> torch.Tensor:
    """bfloat16 arrives as float32, unless ml_dtypes is installed."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array).to(dtype)


def _appends_for(captures: Captures, leaves: Sequence[Any]) -> Appends | None:
    """Returns the call's appends, if a session's step is all that the call needs."""
    uses, appends = captures.uses, captures.appends()
    if not appends or uses.written or uses.differentiated or uses.draws_random or captures.gpu:
        return None
    permuted = captures.orders_for(captures.outcomes[0], leaves)
    if any(output in permuted for output in appends.pairs.values()):
        return None
    caches = [leaves[k] for k in appends.pairs]
    have_one_length = len({each.size(appends.axis) for each in caches}) == 1
    return appends if have_one_length and all(each.is_contiguous() for each in caches) else None


class CacheGrowth:
    """The cache of one call of `generate`."""

    def __init__(self) -> None:
        self._session: native.Session | None = None
        # The function, appends and placeholders that the next step must have.
        self._next_step: object = None
        # By id: a placeholder, and the name of its state.
        self._placeholders: dict[int, tuple[weakref.ref[torch.Tensor], str]] = {}
        self._is_disabled = False

        def intercept(_: Any, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if call not in _READS_METADATA:
                self.fill_placeholders()
            with torch._C.DisableTorchFunctionSubclass():
                return call(*args, **(kwargs or {}))

        self._placeholder_class = type(
            "Tensor", (torch.Tensor,), {"__torch_function__": classmethod(intercept)}
        )

    def _alive(self) -> list[tuple[torch.Tensor, str]]:
        entries = [(reference(), name) for reference, name in self._placeholders.values()]
        return [(tensor, name) for tensor, name in entries if tensor is not None]

    def _set_class(self, kind: type[torch.Tensor]) -> None:
        for tensor, _ in self._alive():
            tensor.__class__ = kind

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        """Gives the placeholders the plain Tensor class, so that a compiled call can take them
        without filling them. That call must go through `step`."""
        try:
            self._set_class(torch.Tensor)
            yield
        finally:
            self._set_class(self._placeholder_class)

    def fill_placeholders(self) -> None:
        """Fills the placeholders, which become ordinary tensors. Code that reads one step's cache,
        as beam search does, is likely to read the next too, so later steps use no session."""
        for tensor, name in self._alive():
            assert self._session
            state = _tensor_of(self._session.read_state(name), tensor.dtype)
            with torch._C.DisableTorchFunction(), torch.inference_mode():
                tensor.data.copy_(state[tuple(map(slice, tensor.shape))])
            tensor.__class__ = torch.Tensor
            self._is_disabled = True
            del self._placeholders[id(tensor)]
        self._session = self._next_step = None

    def _start(self, function: native.Function, appends: Appends, leaves: Sequence[Any]) -> None:
        inputs, outputs, _ = ([port[0] for port in each] for each in function.ports())
        names = [inputs[k] for k in appends.pairs]
        paired = [outputs[k] for k in appends.pairs.values()]
        self._session = function.session(
            names, paired, names, [_as_session_array(leaves[k]) for k in appends.pairs]
        )

    def step(
        self, function: native.Function, captures: Captures, leaves: Sequence[Any]
    ) -> list[torch.Tensor] | None:
        """Returns the call's outputs, or None if it must be made in the ordinary way."""
        appends = None if self._is_disabled else _appends_for(captures, leaves)
        alive = {id(tensor): name for tensor, name in self._alive()}
        self._placeholders = {key: self._placeholders[key] for key in alive}
        passed = {k: id(leaf) for k, leaf in enumerate(leaves) if id(leaf) in alive}
        if appends and not alive:
            self._start(function, appends, leaves)
        elif not appends or self._next_step != (function, appends, passed):
            if passed:
                self.fill_placeholders()
            return None
        return self._run(function, appends, leaves)

    def _run(self, function: native.Function, appends: Appends, leaves: Sequence[Any]) -> list[Any]:
        assert self._session
        self._next_step = None  # After an interrupt, the session may be a step ahead.
        others = [
            _as_session_array(leaf) for k, leaf in enumerate(leaves) if k not in appends.pairs
        ]
        results = self._session.run(others, False)
        length, result = self._session.length(), {}
        for (k, output), name in zip(appends.pairs.items(), self._session.names()[2], strict=True):
            sizes = [*leaves[k].shape]
            if length <= sizes[appends.axis]:  # The session has no length until it sees growth.
                result[output] = _tensor_of(self._session.read_state(name), leaves[k].dtype)
                continue
            sizes[appends.axis] = length
            tensor = result[output] = leaves[k].new_empty(sizes)
            self._placeholders[id(tensor)] = weakref.ref(tensor), name
        self._next_step = function, appends, {k: id(result[x]) for k, x in appends.pairs.items()}
        return [
            result[k] if k in result else _tensor_of(results.pop(0), dtype)
            for k, dtype in enumerate(appends.dtypes)
        ]


def _calls_back(argument: Any) -> bool:
    """Whether it is a function, a streamer, or a collection of processors or criteria."""
    if isinstance(argument, list | tuple | set):
        return any(map(callable, argument))
    return callable(argument) or hasattr(argument, "end")


def hides_its_cache(method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether this is a call of transformers' `generate` in which none of the user's code can reach
    the cache. Such code could detect a placeholder by its `type`."""
    if method.__name__ != "generate" or "custom_generate" in kwargs:
        return False
    model, arguments = method.__self__, [*args, *kwargs.values()]
    caches = [each for each in arguments if hasattr(each, "get_seq_length")]
    patches = filter(inspect.isroutine, vars(model).values())
    owners = (getattr(each, "__module__", "") for each in (method, model, *caches, *patches))
    is_exposed = bool(caches) and any(map(_calls_back, arguments))
    return all(str(x).startswith("transformers.") for x in owners) and not is_exposed


@contextlib.contextmanager
def growing(is_allowed: bool) -> Iterator[None]:
    """Sets `current` while a compiled module's method runs, and fills the placeholders at its
    end."""
    growth = CacheGrowth() if is_allowed else None
    token = current.set(growth)
    try:
        yield
    finally:
        current.reset(token)
        if growth:
            growth.fill_placeholders()
