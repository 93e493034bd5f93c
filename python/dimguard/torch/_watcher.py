"""Intercepts the PyTorch functions that bypass the dispatcher, and so would escape the recorder."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.distributions import distribution
from torch.overrides import TorchFunctionMode

from dimguard._errors import UnsupportedError
from dimguard.torch import _branching, _code
from dimguard.torch._code import unsupported
from dimguard.torch._lineage import Source
from dimguard.torch._numbers import STAND_INS, SYMBOLIC, unwrap, wrap
from dimguard.torch._private import FakeTensor, GuardOnDataDependentSymNode, tree_any
from dimguard.torch._program import why_unreadable
from dimguard.torch._recording import Recorder
from dimguard.torch._rules.decompositions import linspace
from dimguard.torch._text import example_of

_CONSTRUCTORS = (torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor)
_LINSPACE_OPTIONS = {"start", "end", "steps", "dtype", "device"}
_READS_DATA = {"tolist", "numpy", "__array__"}
_READS_METADATA = {"shape", "size", "dtype", "ndim", "dim", "numel", "__len__"}
_READS_METADATA |= {"device", "is_cuda", "is_cpu", "get_device"}
_VIEWS_OR_COPIES = {"contiguous", "reshape", "reshape_as", "flatten", "ravel"}
_READS_LAYOUT = {"is_contiguous", "dim_order"}
_READS_STRIDES = {"stride", "storage_offset", "as_strided"}
_READS_AUTOGRAD = {"requires_grad", "grad_fn", "is_leaf"}
_CHANGES_AUTOGRAD = {"requires_grad=", "requires_grad_", "grad=", "register_hook", "retain_grad"}
# PyTorch's versions of these can return only a plain bool, not a symbolic one.
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "equal": lambda input, other: input.shape == other.shape and (input == other).all().item(),
    "allclose": lambda *args, **kwargs: torch.isclose(*args, **kwargs).all().item(),
}
# Queries that a fake tensor answers differently from the real one.
_UNKNOWABLE = {
    *("grad", "_version", "_base", "_is_view", "is_inference", "is_set_to", "is_shared"),
    *("data_ptr", "const_data_ptr", "untyped_storage", "storage", "is_pinned"),
}


def _name_of(call: Any) -> str:
    """A property's getter has the property's name, and its setter that name and "="."""
    name = getattr(call, "__name__", "")
    if name in ("__get__", "__set__"):
        owner = getattr(call.__self__, "fget", call.__self__)
        return owner.__name__ + "=" * (name == "__set__")
    return name


class Watcher(TorchFunctionMode):
    """Sees each PyTorch function that the captured code calls. Having any such mode active also
    stops torch.nn's transformer layers using fused kernels."""

    def __init__(self, recorder: Recorder, requires_grad: Callable[[Source], bool]) -> None:
        super().__init__()
        self._recorder = recorder
        self._lineage = recorder.lineage
        self._requires_grad = requires_grad
        self._broadcasts: dict[int, tuple[Any, Any]] = {}  # Results, by id, and their operands.
        self.refusal: Exception | None = None  # Kept in case the function catches it.

    def __torch_function__(
        self, call: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if call in STAND_INS:
            return STAND_INS[call](*args)
        args, kwargs = unwrap(args), unwrap(kwargs or {})
        try:
            if call in _CONSTRUCTORS:
                return _construct(call, *args, **kwargs)
            if call is torch.linspace and kwargs.keys() <= _LINSPACE_OPTIONS:
                return linspace(*args, **kwargs)  # PyTorch's parser would specialise `steps`.
            if call is torch.ops.higher_order.cond:
                with self:
                    return _branching.cond(self._recorder, args[0], args[1:3], wrap(args[3]))
            if isinstance(call, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
                args, kwargs = _with_plain_repeats(call, args, kwargs)
            tensor = args[0] if args else kwargs.get("input")
            if not isinstance(tensor, torch.Tensor):
                return wrap(call(*args, **kwargs))
            name = _name_of(call)
            if name == "data=":
                if args[1] is not tensor:  # A no-op `Module.to` assigns the same tensor.
                    raise unsupported("assigning to a tensor's `data`")
                return None
            if name == "_is_all_true" and sys._getframe(1).f_globals is vars(distribution):
                return self._validate_later(tensor, sys._getframe(1).f_locals)
            if torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python):
                raise unsupported("reading past the dispatcher, as torch.Tensor([x]) does,")
            if name in ("__repr__", "__format__"):
                return repr(example_of(tensor))
            if name in _READS_DATA:
                return wrap(getattr(self._recorder.fake_of(tensor), name)())
            if _code.is_captured(sys._getframe(1)):
                self._note_query(name, tensor)
                if name in _READS_AUTOGRAD and self._needs_grad(tensor):
                    if name != "requires_grad":
                        raise unsupported(f"using the `{name}` of a tensor that requires grad")
                    return True
            if name in ("__getitem__", "__setitem__"):
                args = (*_select_by_symbols(tensor, self._as_numbers(args[1])), *args[2:])
            result = _COMPARISONS.get(name, call)(*args, **kwargs)
            if name == "broadcast_tensors":
                self._broadcasts |= {id(pair[0]): pair for pair in zip(result, args, strict=True)}
            if name in _VIEWS_OR_COPIES or (name == "to" and "memory_format" in kwargs):
                self._lineage.note_view_or_copy(*map(self._recorder.fake_of, (tensor, result)))
            return tensor if self._recorder.stands_for(result, tensor) else wrap(result)
        except (UnsupportedError, GuardOnDataDependentSymNode) as error:
            self.refusal = error
            raise

    def _as_numbers(self, index: Any, is_bound: bool = False) -> Any:
        """Replaces the tensors that an index uses as ints, which PyTorch would specialise."""
        if type(index) is tuple:
            return tuple(map(self._as_numbers, index))
        if type(index) is slice:
            return slice(
                *(self._as_numbers(x, True) for x in (index.start, index.stop, index.step))
            )
        if not isinstance(index, FakeTensor) or index.dtype is not torch.int64:
            return index
        is_number = is_bound or index.ndim == 0
        is_known = is_number and self._recorder.scalars.item_of(index) is not None
        return index.item() if is_known else index

    def _validate_later(self, is_valid: Any, variables: Mapping[str, Any]) -> bool:
        """Turns a distribution's check of a parameter or sample into a run-time assertion."""
        kind, name = type(variables["self"]).__name__, variables.get("param", "value")
        constraint, pair = variables.get("constraint"), self._broadcasts.get(id(variables["value"]))
        # Check the value before broadcasting. For a constant, the broadcast check would depend only
        # on sizes, and the bounds would have to prove it.
        if constraint and pair and constraint.event_dim == 0:
            is_valid = constraint.check(pair[1])
        torch._assert_async(is_valid.all(), f"{kind} needs a valid `{name}`")
        return True

    def _note_query(self, name: str, tensor: Any) -> None:
        """Records what a query of a tensor makes the function depend on, or refuses the query."""
        is_input = isinstance(tensor, FakeTensor) and self._recorder.is_source(tensor)
        if name in _UNKNOWABLE or (name in _CHANGES_AUTOGRAD and is_input):
            raise unsupported(f"using a tensor's `{name.rstrip('=')}`")
        if (
            name in _READS_METADATA
            and not isinstance(tensor, FakeTensor)
            and not why_unreadable(tensor)
        ):
            self._recorder.fake_of(tensor)  # From now on it is guarded.
        if name in _READS_LAYOUT or name in _READS_STRIDES:
            fake = self._recorder.fake_of(tensor)
            self._lineage.note(layout_dependent=self._lineage.layouts_of([fake]))
            if name in _READS_STRIDES:
                self._lineage.note(strided=self._lineage.sources_aliasing(fake))

    def _needs_grad(self, tensor: Any) -> bool:
        sources = self._lineage.gradients_of([self._recorder.fake_of(tensor)])
        self._lineage.note(reads_requires_grad=sources)
        return any([self._requires_grad(each) for each in sources])  # noqa: C419  Each is guarded.


def _axes_consumed(item: Any) -> int:
    if item is None or isinstance(item, slice | torch.SymInt):
        return item is not None
    index = _construct(torch.as_tensor, item)
    return index.ndim if index.dtype in (torch.bool, torch.uint8) else 1


def _select_by_symbols(x: Any, index: Any) -> tuple[Any, Any]:
    """Applies an index's symbolic ints with `select`, since PyTorch would specialise them."""
    items = index if type(index) is tuple else (index,)
    if not any(isinstance(each, torch.SymInt | torch.SymBool) for each in items):
        return x, index
    items = tuple(bool(each) if isinstance(each, torch.SymBool) else each for each in items)
    axis = 0
    for k, item in enumerate(items):
        if isinstance(item, torch.SymInt):
            x = x.select(axis, item)
        elif item is Ellipsis:
            axis = x.ndim - sum(map(_axes_consumed, items[k + 1 :]))
        else:
            axis += _axes_consumed(item)
    return x, tuple(each for each in items if not isinstance(each, torch.SymInt))


def _with_plain_repeats(op: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Specialises a single size that stands for an `int[2]`, where `torch.ops` takes no symbol."""
    schemas = op._schemas.values() if hasattr(op, "overloads") else [op._schema]
    keys = {key for s in schemas for k, x in enumerate(s.arguments) if x.N for key in (k, x.name)}
    arguments = dict(enumerate(args)) | kwargs
    arguments |= {
        key: int(arguments[key]) for key in keys if isinstance(arguments.get(key), torch.SymInt)
    }
    return [arguments.pop(k) for k in range(len(args))], arguments


def _is_tensor_or_symbolic(item: object) -> bool:
    return isinstance(item, (torch.Tensor, *SYMBOLIC))


def _construct(call: Any, *args: Any, **kwargs: Any) -> Any:
    """Builds a tensor from symbolic items. PyTorch's constructors would read each item without the
    dispatcher, and so make it a constant."""
    is_method = call is torch.Tensor.new_tensor
    options = dict(zip(["data", "dtype", "device"], args[is_method:], strict=False)) | kwargs
    data = options.pop("data", options.pop("obj", None))
    if isinstance(data, torch.Tensor) or not tree_any(_is_tensor_or_symbolic, data):
        return call(*args, **kwargs)
    options.pop("copy", None)
    for name in ("dtype", "device") if is_method else ():
        if options.get(name) is None:
            options[name] = getattr(args[0], name)
    return torch._refs.tensor(data, **options)
