"""Records the ATen ops that PyTorch code runs on fake tensors.

The recorder runs below autograd, where composite ops such as `linear` and `reshape` are not yet
decomposed. Ops that have a rule stay whole, which keeps PyTorch's stride-dependent choices out of
the record. The rest are decomposed towards core ATen.
"""

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from dimguard._errors import UnsupportedError
from dimguard.torch import _code, _custom, _fakes, _observer, _rules
from dimguard.torch._devices import gpu_among
from dimguard.torch._kernel_errors import with_eager_errors
from dimguard.torch._lineage import Lineage, storage_of
from dimguard.torch._numbers import SYMBOLIC, map_nested
from dimguard.torch._ops import dtype_name
from dimguard.torch._private import (
    FakeTensor,
    FakeTensorMode,
    TorchDispatchMode,
    _disable_current_modes,
    core_aten_decompositions,
    decomposition_table,
)
from dimguard.torch._program import (
    Appends,
    CapturedTensor,
    Result,
    Side,
    Slot,
    Step,
    why_unreadable,
)
from dimguard.torch._rules import complex_numbers, distributions
from dimguard.torch._scalars import Scalars
from dimguard.torch._traits import order_of

aten = torch.ops.aten

_Decomposition = Callable[..., Any]

_OVERFLOW_MESSAGE = "an int64 tensor made of sizes is read as a number, so it must not overflow"
# Ops that only query a tensor's metadata, or inform the shape environment.
_METADATA_OPS = {
    *("dim", "numel", "size", "stride", "storage_offset", "is_contiguous", "is_same_size"),
    *("sym_numel", "sym_size", "sym_stride", "sym_storage_offset", "sym_is_contiguous"),
    *("is_strides_like_format", "is_non_overlapping_and_dense", "is_pinned", "_fused_sdp_choice"),
    *("sym_constrain_range", "sym_constrain_range_for_size", "_assert_tensor_metadata"),
    *("result_type", "can_cast", "promote_types", "_has_compatible_shallow_copy_type"),
}
_FILLS = ("full", "full_like", "new_full", "fill", "masked_fill", "scalar_tensor")
_NARROW_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32)

_decompositions = functools.cache(lambda: dict(core_aten_decompositions()))


def _decomposition_of(op: Any) -> _Decomposition | None:
    if registered := _rules.find_decomposition(op):
        return registered
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    if op.has_kernel_for_dispatch_key(composite):
        return op.decompose
    return _decompositions().get(op) or decomposition_table.get(op)


def _in_order(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    later = op._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(each.name, each.default_value) for each in later)]


def _tensors_in(value: Any) -> Iterator[Any]:
    return filter(torch.is_tensor, _custom.results_in(value))


def _mutated_among(op: Any, args: Sequence[Any]) -> list[Any]:
    pairs = zip(op._schema.arguments, args, strict=True) if op._schema.is_mutable else ()
    return list(_tensors_in([value for schema, value in pairs if schema.is_write]))


def _expect_fill_to_fit(op: Any, args: list[Any], result: Any) -> None:
    """PyTorch's real kernels refuse a value that the dtype cannot hold, but its fakes do not."""
    if op._opname.rstrip("_") in _FILLS and result.dtype in _NARROW_INTEGERS:
        limits = torch.iinfo(result.dtype)
        for schema, value in zip(op._schema.arguments, args, strict=True):
            if isinstance(value, torch.SymInt | torch.SymFloat) and str(schema.type) == "number":
                fits = (value >= (limits.min or -limits.max)) & (value <= limits.max)
                torch._check(fits, lambda: f"value cannot be converted to type {result.dtype}")


def _out_of_place_of(op: Any) -> Any:
    """Returns the out-of-place counterpart of an in-place op, or None."""
    name = op._opname
    name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    name = "normal_functional" if op._opname == "normal_" else name
    packet = getattr(aten, name, None) if name != op._opname else None
    wanted = [str(each.type) for each in op._schema.arguments]
    for overload in (getattr(packet, each) for each in packet.overloads()) if packet else ():
        if [str(each.type) for each in overload._schema.arguments] == wanted:
            return overload
    return None


class Recorder(TorchDispatchMode):
    """Records each op as a `Step`. `capture` returns the unique `CapturedTensor` for a real
    tensor."""

    supports_higher_order_operators = True

    def __init__(
        self,
        mode: FakeTensorMode,
        inputs: Sequence[Any],
        capture: Callable[[Any, bool], CapturedTensor],
    ) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.captured: dict[Slot, CapturedTensor] = {}
        self.lineage = Lineage()
        self.result_orders: dict[int, list[int]] = {}  # Axis orders of non-contiguous new outputs.
        self.appends: Appends | None = None
        self.scalars = Scalars()
        self._mode = mode
        self._has_gpu_input = any(each.is_cuda for each in _tensors_in(inputs))
        self._capture = capture
        self._tensors: list[Any] = list(inputs)  # By slot. Kept alive, so that no id is reused.
        self._slots = {id(each): Slot(k) for k, each in enumerate(inputs)}
        self._sources = set(self._slots.values())  # The slots of inputs and captured tensors.
        self._aliased_outputs: set[int] = set()  # Storages of outputs whose aliases must be exact.
        # Storages with an alias that the program lacks, so that a write would not reach it.
        self._unwritable: dict[int, str] = {}
        self._reads: list[Slot] = []  # Every use of a slot, in order.
        self._random_storages: set[int] = set()  # Storages of random numbers.
        self._fakes_of_real: dict[int, Any] = {}  # (fake, real), by the real tensor's id.
        self._aliases: list[tuple[Step, int | None]] = []  # Each step, and the storage it views.
        self._last_writes: dict[int, float] = {}  # By storage, as an index into `_aliases`.
        self._layouts: dict[Slot, tuple[int, Any]] = {}  # Storage and strides, as an op made them.
        self._bound = set(mode.shape_env.var_to_range)  # The symbols that an input or step defines.
        self._untaken = mode.shape_env.untaken
        self._decomposing: list[Any] = []  # The ops being decomposed, outermost first.
        self._passed: set[object] = set()  # The cache of `with_eager_errors`.
        # Kept in case the function catches it.
        self._unsupported_error: UnsupportedError | None = None
        for position, each in enumerate(inputs):
            if isinstance(each, torch.Tensor):
                self.lineage.add_source(each, position)

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        with _observer.paused(), torch._C.DisableTorchFunction():
            if not isinstance(op, torch._ops.OpOverload):
                raise self._unsupported(f"the op {op.name()}")
            if op.namespace in ("prim", "profiler") or op._opname in _METADATA_OPS:
                return op(*args, **(kwargs or {}))
            if op is aten.lift_fresh.default:
                return self._run_literal(args[0])
            named = {name: self._to_fakes(value) for name, value in (kwargs or {}).items()}
            positional = self._to_fakes(list(args))
            is_item = op is aten._local_scalar_dense.default
            if is_item and (item := self.scalars.item_of(positional[0])) is not None:
                if self.scalars.may_wrap(positional[0]):
                    same = self._run(aten.eq.Scalar, [positional[0], item], {})
                    self._run(aten._assert_async.msg, [same, _OVERFLOW_MESSAGE], {})
                return item
            checked = with_eager_errors(op, positional, named, self._passed)
            with contextlib.nullcontext() if self._decomposing else checked:
                result = self._run(op, positional, named)
            written = _mutated_among(op, _in_order(op, positional, named))
            self.scalars.note(op, positional, named, result, written)
            return result

    def _run_literal(self, tensor: Any) -> Any:
        copy = self._run(aten.clone.default, [self.fake_of(tensor, is_literal=True)], {})
        is_real = not isinstance(tensor, FakeTensor)
        if is_real and tensor.is_cpu and not tensor.untyped_storage().resizable():
            self._unwritable[storage_of(copy)] = "a tensor that shares a NumPy array's memory"
        elif is_real:
            self.scalars.note_literal(copy, tensor)
        return copy

    def _unsupported(self, what: str) -> UnsupportedError:
        needed_by = f", which {self._decomposing[0].name()} needs," if self._decomposing else ""
        self._unsupported_error = _code.unsupported(what + needed_by)
        return self._unsupported_error

    def fake_of(self, tensor: Any, *, is_literal: bool = False) -> Any:
        if isinstance(tensor, FakeTensor):
            if id(tensor) not in self._slots:
                raise self._unsupported("a fake tensor that no recorded op made")
            return tensor
        if id(tensor) not in self._fakes_of_real:
            if problem := why_unreadable(tensor):
                raise self._unsupported(f"reading a tensor that is {problem}")
            with _disable_current_modes():
                captured = self._capture(tensor, is_literal)
                converter = self._mode.fake_tensor_converter
                fake = converter.from_real_tensor(self._mode, tensor, make_constant=is_literal)
            self._fakes_of_real[id(tensor)] = fake, tensor
            slot = self._new_slot(fake)
            self.captured[slot] = captured
            self._sources.add(slot)
            self.lineage.add_source(fake, captured)
        return self._fakes_of_real[id(tensor)][0]

    def stands_for(self, fake: Any, tensor: Any) -> bool:
        return id(tensor) in self._fakes_of_real and self._fakes_of_real[id(tensor)][0] is fake

    def gpu(self) -> torch.device | None:
        return gpu_among(each.device for each in _tensors_in(self._tensors))

    def storage_at(self, slot: Slot) -> int:
        return storage_of(self._tensors[slot.number])

    def is_source(self, fake: Any) -> bool:
        """Whether it is an input, or stands for a captured tensor."""
        return self._slots.get(id(fake)) in self._sources

    def _to_fakes(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._to_fakes(each) for each in value]
        return self.fake_of(value) if isinstance(value, torch.Tensor) else value

    def _new_slot(self, tensor: Any) -> Slot:
        self._slots[id(tensor)] = Slot(len(self._tensors))
        self._tensors.append(tensor)
        return self._slots[id(tensor)]

    def to_operand(self, value: Any) -> Any:
        """Converts an argument or output to a program's form: slots and SymPy expressions."""
        if isinstance(value, torch.Tensor):
            self._reads.append(self._slots[id(self.fake_of(value))])
            return self._reads[-1]
        if isinstance(value, list | tuple):
            return [self.to_operand(each) for each in value]
        # Not `expr`, which substitutes the equalities that are known so far.
        return value.node._expr if isinstance(value, SYMBOLIC) else value

    def outputs(
        self, values: Sequence[Any], returned: Sequence[Any], strided: Sequence[Any]
    ) -> list[Any]:
        """Like `to_operand`, but outputs alias each other and the sources exactly as in PyTorch.
        `returned` has everything that the caller gets, inputs included. `strided` has the inputs
        that are not contiguous."""
        self.lineage.note_returned([self.fake_of(each) for each in _tensors_in(returned)])
        tensors = [self.fake_of(each) for each in _tensors_in(values)]
        if any(each.is_complex() for each in tensors):
            raise self._unsupported("returning a complex tensor")
        storages = list(map(storage_of, tensors))
        source_storages = {
            storage_of(each) for each in tensors if self.lineage.sources_aliasing(each)
        }
        self.lineage.note_outputs(self._to_fakes(values))
        self._aliased_outputs = {
            each for each in storages if storages.count(each) > 1
        } - source_storages
        for each in (x for x in tensors if storage_of(x) in self._aliased_outputs):
            # A result is copied if the library gives it on another device.
            if each.is_cuda != self._has_gpu_input:
                raise self._unsupported(f"returning aliases on {each.device} from these inputs")
        aliased = source_storages | self._aliased_outputs
        for each in aliased & self._unwritable.keys():
            raise self._unsupported(f"returning an alias of {self._unwritable[each]}")
        self._aliased_outputs |= source_storages.intersection(map(storage_of, strided))
        self.lineage.note(differentiated=self.lineage.gradients_of(tensors))
        self.appends = None if aliased else self._appends_among(values)

        def copied_unless_aliased(position: int, value: Any) -> Any:
            if not isinstance(value, torch.Tensor) or storage_of(self.fake_of(value)) in aliased:
                return value
            if (order := order_of(value.stride())) != sorted(order):
                self.result_orders[position] = order
            # To preserve the layout, PyTorch would guard on the order of the strides.
            layout = {"memory_format": torch.contiguous_format}
            return self._run(aten.clone.default, [value], layout)

        return [self.to_operand(copied_unless_aliased(*each)) for each in enumerate(values)]

    def _appends_among(self, values: Sequence[Any]) -> Appends | None:
        """Finds the outputs that are a `cat` of an input and new positions, as a key-value cache's
        are."""
        cats = {x.results[0]: x.arguments for x in self.steps if x.name == "aten::cat"}
        created = {result.slot: arguments for result, arguments in cats.items() if result}
        pairs, additions = {}, set()
        for position, value in enumerate(values):
            slot = self._slots.get(id(value)) if isinstance(value, torch.Tensor) else None
            if slot not in created or storage_of(value) in self.lineage.written:
                continue
            (first, *rest), axis = created[slot]
            old = self._tensors[first.number]
            is_input = first in self._sources and first not in self.captured
            if is_input and (old.dtype, old.ndim) == (value.dtype, value.ndim):
                pairs[first.number] = position
                added = (self._tensors[each.number] for each in rest)
                sizes = [x.size(axis) for x in added if x.ndim == old.ndim]
                additions.add((axis % old.ndim, tuple(self.to_operand(sizes))))
        dtypes = tuple(x.dtype if isinstance(x, torch.Tensor) else None for x in values)
        return (
            Appends(dict(sorted(pairs.items())), additions.pop()[0], dtypes)
            if len(additions) == 1
            else None
        )

    def _run(self, op: Any, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
        ordered = _in_order(op, args, kwargs)
        if any(isinstance(each, torch.Generator) for each in ordered):
            raise self._unsupported(f"giving {op.name()} a `generator`")
        if op is aten.as_strided.default:
            args = ordered = self._from_storage(*ordered)
            kwargs = {}
        if rule := _rules.find(op, ordered):
            result = _fakes.run(op, args, kwargs, ordered)
            if torch.Tag.pointwise in op.tags and getattr(result, "dtype", None) is torch.float64:
                ordered = [self._in_float64(each) for each in ordered]
            elif torch.Tag.pointwise in op.tags and torch.SymFloat in map(type, ordered):
                ordered = self._with_float32_scalars(op, ordered)
            _expect_fill_to_fit(op, ordered, result)
            return self._record(op, ordered, result, rule, _rules.arguments(op, ordered, result))
        if op.namespace == "aten" and op._schema.is_mutable:
            result = self._run_mutating(op, args, kwargs)
            if result is not None:
                return result
        decompose = None if op in self._decomposing else _decomposition_of(op)
        if decompose:
            self._decomposing.append(op)
            try:
                with self:
                    result = decompose(*args, **kwargs)
            finally:
                self._decomposing.pop()
            if result is not NotImplemented:
                return result
        if op.namespace in ("aten", "prims", "streams"):
            raise self._unsupported(f"the op {op.name()}")
        return self._run_custom(op, args, kwargs)

    def _from_storage(self, x: Any, sizes: Any, strides: Any, offset: Any) -> list[Any]:
        """Rewrites the arguments of `as_strided` to use the storage's base tensor, in memory
        order."""
        base = next(t for t in _tensors_in(self._tensors) if storage_of(t) == storage_of(x))
        if not base.is_contiguous():
            base = self._run(aten.permute.default, [base, order_of(base.stride())], {})
        return [base, sizes, strides, x.storage_offset() if offset is None else offset]

    def record_side(self, function: Callable[[], list[Any]]) -> tuple[Side, list[Any]]:
        """Records one side of a branch, and returns it with its results."""
        outer, self.steps, bound = self.steps, [], set(self._bound)
        first_read, first_slot = len(self._reads), len(self._tensors)
        earlier, self.lineage.written = self.lineage.written, set()
        try:
            results = list(map(self.fake_of, function()))
            side = Side(self.steps, self.to_operand(results), self._reads[first_read:])
        finally:
            written, self.lineage.written = self.lineage.written, self.lineage.written | earlier
            self.steps, self._bound = outer, bound
        older = (x for x in side.reads if x.number < first_slot or x in self._sources)
        outside = {storage_of(self._tensors[each.number]) for each in older}
        if written & outside:
            raise UnsupportedError("torch.cond cannot change a tensor from outside its functions")
        storages = list(map(storage_of, results))
        aliased = (each for each in storages if each in outside or storages.count(each) > 1)
        self._unwritable |= dict.fromkeys(aliased, "a tensor of which torch.cond gives an alias")
        return side, results

    def record_branch(
        self, flag: Any, sides: Any, side_results: list[Any], results: list[Any]
    ) -> None:
        """Records a `torch.cond`. `side_results` has the results of one side and then of the
        other."""
        for side_result, result in zip(side_results, results * 2, strict=True):
            if what := self._unwritable.get(storage_of(side_result)):
                self._unwritable[storage_of(result)] = what
            elif order_of(side_result.stride()) != order_of(result.stride()):
                self._unwritable[storage_of(result)] = "a result of torch.cond that has two layouts"
        self.lineage.note_op(aten.where.self, side_results, [], results)
        step_results = tuple(self._result(each, []) for each in results)
        arguments = self.to_operand(flag), *sides
        self.steps.append(Step("cond", None, arguments, step_results, _code.where(), ""))

    def _run_custom(self, op: Any, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
        ordered = _in_order(op, args, kwargs)
        targets, sources_aliasing = _mutated_among(op, ordered), self.lineage.sources_aliasing
        for a, b in itertools.product(targets, _tensors_in(ordered)):
            if a is not b and _custom.may_overlap(a, b):
                raise self._unsupported(f"changing a tensor that overlaps another in {op.name()}")
            pairs = itertools.product(
                sources_aliasing(a), sources_aliasing(b) - sources_aliasing(a)
            )
            self.lineage.note(disjoint=frozenset(pairs))
        earlier = set(self._untaken)
        result = _custom.run_fake(op, args, kwargs)
        rule, rule_args = _custom.call(op, ordered, targets, result, self._is_bound)
        result = self._record(op, ordered, result, rule, rule_args)
        # No call could check such a branch. PyTorch takes one to return a bool.
        if any(each.free_symbols - self._bound for each in self._untaken.keys() - earlier):
            raise self._unsupported(f"a bool that data decides in the fake rule of {op.name()}")
        return result

    def _in_float64(self, value: Any) -> Any:
        """Casts an operand to float64. The library would promote an integer tensor to float32,
        whatever PyTorch's default dtype is."""
        if not isinstance(value, torch.Tensor) or value.dtype in (torch.bool, torch.float64):
            return value
        return self._run(aten._to_copy.default, [value], {"dtype": torch.float64})

    def _with_float32_scalars(self, op: Any, args: list[Any]) -> list[Any]:
        """Narrows symbolic floats to float32 where needed. The library holds one as a float64
        tensor, which unlike a Python float would widen an op on integers or on rank-0 tensors."""
        has_mask = op._opname.startswith(("where", "masked_fill"))
        tensors = [x for x in _tensors_in(args) if not (has_mask and x.dtype is torch.bool)]
        dtypes = {torch.result_type(each, 1.0) for each in tensors}
        if dtypes != {torch.float32} or any(x.ndim and x.is_floating_point() for x in tensors):
            return args
        narrow = functools.partial(self._run, aten.scalar_tensor.default)
        return map_nested(args, lambda x: narrow([x], {"dtype": torch.float32}), {torch.SymFloat})

    def _run_mutating(self, op: Any, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
        """Records an in-place or `out=` op as a pure op and a copy. Returns None if no pure op
        exists."""
        if "out" in kwargs and isinstance(kwargs["out"], torch.Tensor):
            others = {name: value for name, value in kwargs.items() if name != "out"}
            with self:
                value, target = op.overloadpacket(*args, **others), kwargs["out"]
            is_widened = value.dtype != target.dtype and torch.Tag.pointwise not in op.tags
            if value.shape != target.shape or is_widened:
                raise self._unsupported(f"{op.name()} with an `out` of other sizes or dtype")
        elif pure := _out_of_place_of(op):
            # The pure op may lack a default that this one has.
            count = sum(not each.kwarg_only for each in op._schema.arguments)
            value, target = self._run(pure, _in_order(op, args, kwargs)[:count], kwargs), args[0]
        else:
            return None
        if torch.Tag.inplace_view in op.tags or op is aten.detach_.default:
            if self.is_source(target):
                raise self._unsupported(f"{op.name()} on an argument or a captured tensor")
            self._slots[id(target)] = self._slots[id(value)]
            return op(*args, **kwargs)
        _fakes.run(op, args, kwargs, _in_order(op, args, kwargs))  # For PyTorch's error checks.
        return self._run(aten.copy_.default, [target, value], {})

    def _record(
        self, op: Any, args: list[Any], result: Any, rule: Callable[..., Any], rule_args: list[Any]
    ) -> Any:
        """Appends a step. `rule_args` are the arguments for the rule, derived from the op's
        `args`."""
        results = list(_custom.results_in(result))
        operands = list(_tensors_in(args))
        if not op._schema.is_mutable and any(result is each for each in operands):
            return result
        created = [each for each in _tensors_in(results) if not any(each is x for x in operands)]
        if any(each.is_complex() for each in operands + created):
            rule = self._on_complex(op, rule, args, result)
        lost_gradients = self.lineage.note_op(op, operands, _mutated_among(op, args), created)
        # A norm's running statistics get no gradients.
        if lost_gradients and not self._decomposing:
            self.lineage.note(differentiated_writes=lost_gradients)
        if op is aten.as_strided.default:
            self.lineage.note(strided=self.lineage.sources_aliasing(args[0]))
        if op.name() == "dimguard::resize" and args[-1] is not None:
            self.lineage.note(layout_dependent=self.lineage.layouts_of(operands))
        arguments = tuple(self.to_operand(rule_args))
        step_results = tuple(self._result(each, operands) for each in results)
        self.steps.append(
            Step(op.name(), rule, arguments, step_results, _code.where(), repr(arguments))
        )
        storages = set(map(storage_of, _tensors_in(results)))
        self._random_storages |= storages if distributions.draws_random(op, rule, args) else set()
        for each in _mutated_among(op, args):  # The caller may write to a source later, too.
            is_intermediate = not self.lineage.sources_aliasing(each)
            self._last_writes[storage_of(each)] = (
                len(self._aliases) if is_intermediate else math.inf
            )
        viewed = next((each for each in map(storage_of, operands) if each in storages), None)
        self._aliases.append((self.steps[-1], viewed))
        return result

    def _on_complex(self, op: Any, rule: Callable[..., Any], args: Any, result: Any) -> Any:
        adapted = complex_numbers.adapted(op, rule, args, result)
        if adapted is None:
            raise self._unsupported(f"the op {op.name()} on complex numbers")
        self._unwritable[storage_of(result)] = "a tensor that has a complex view"
        return adapted

    def _is_bound(self, size: Any) -> bool:
        """False for a size with an unbacked symbol that the latest op introduced."""
        return not isinstance(size, SYMBOLIC) or size.node._expr.free_symbols <= self._bound

    def _fresh_symbol(self, size: Any) -> Any:
        """If the size is a new unbacked symbol, binds and returns it."""
        if self._is_bound(size) or not size.node._expr.is_Symbol:
            return None
        self._bound.add(size.node._expr)
        return size.node._expr

    def _result(self, value: Any, operands: list[Any]) -> Result | None:
        if isinstance(value, SYMBOLIC):
            expression = value.node._expr
            fresh = expression.free_symbols - self._bound
            # The number is bound to the symbol. PyTorch writes a bool as `symbol == 1`.
            is_flag = expression.is_Equality and expression.rhs == 1
            if fresh and not (expression.lhs if is_flag else expression).is_Symbol:
                raise self._unsupported(f"a fake rule that computes the number {expression}")
            self._bound |= fresh
            dtype = torch.float64 if isinstance(value, torch.SymFloat) else torch.int64
            return Result(None, dtype, tuple(fresh)) if fresh else None
        if not isinstance(value, torch.Tensor) or any(value is each for each in operands):
            return None
        try:
            dtype_name(value.dtype.to_real())
        except UnsupportedError:
            raise self._unsupported(f"the dtype {value.dtype}") from None
        slot = self._new_slot(value)
        self._layouts[slot] = storage_of(value), value.stride()
        sizes = [*value.shape, 2] if value.is_complex() else value.shape
        return Result(slot, value.dtype.to_real(), tuple(map(self._fresh_symbol, sizes)))

    def finish(self) -> None:
        """Makes each step alias exactly as in PyTorch, wherever a write could reveal a
        difference."""
        # The function caught this error, and so diverged from eager mode.
        if self._unsupported_error:
            raise self._unsupported_error
        for changed in self.lineage.written & self._unwritable.keys():
            raise self._unsupported(f"changing {self._unwritable[changed]}")
        # Views do not count as uses of random numbers, since PyTorch views each new tensor.
        reads = Counter(storage_of(self._tensors[slot.number]) for slot in self._reads)
        reads -= Counter(storage for _, storage in self._aliases if storage)
        self.lineage.note(draws_random=not self._random_storages.isdisjoint(reads))
        exact = self.lineage.written | self._aliased_outputs
        viewed = set()  # Storages that need PyTorch's layout for the library to allow a view.
        for position, (step, storage) in enumerate(self._aliases):
            step.copies = storage is None and bool(exact)
            if storage is None:
                continue
            is_observable = storage in self._aliased_outputs or position <= self._last_writes.get(
                storage, -1
            )
            if is_observable and (view := _rules.as_view(step)) is not step.rule:
                step.rule = view
                viewed.add(storage)
                self.lineage.note_view(storage)
        for step, _ in self._aliases if viewed else ():
            for slot in (each.slot for each in step.results if each and each.slot):
                storage, strides = self._layouts[slot]
                if step.copies and storage in viewed:
                    step.orders[slot] = order_of(strides)
