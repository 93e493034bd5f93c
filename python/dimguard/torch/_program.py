"""What a capture records, and an interpreter that turns it into the library's ops."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy
import torch

from dimguard._errors import DataDependentError, Error, UnsupportedError
from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._expressions import Evaluator
from dimguard.torch._ops import Int, Operand, Tensor
from dimguard.torch._trees import Node, Structure


@dataclass(frozen=True)
class Slot:
    """A tensor in the program, by number. The program's inputs come first."""

    number: int


class Result(NamedTuple):
    """One result of a step."""

    slot: Slot | None  # None for a number.
    dtype: torch.dtype
    sizes: tuple[Any, ...]  # For each axis, or for the number: a symbol that it binds, or None.


@dataclass
class Step:
    """One recorded op, and the rule that translates it."""

    name: str
    rule: Any  # None for a branch, whose arguments are a flag and two sides.
    arguments: tuple[Any, ...]  # Slots, SymPy expressions, constants, and lists of them.
    results: tuple[Result | None, ...]
    where: str = field(compare=False)
    arguments_repr: str  # The arguments' repr, which tells 1 from 1.0 and True, and 0.0 from -0.0.
    copies: bool = False  # The results must not alias the arguments, whatever the rule gives.
    # For results that are viewed: the order of their axes in memory, from the outermost.
    orders: dict[Slot, list[int]] = field(default_factory=dict)


class Side(NamedTuple):
    """One of the two branches of a `torch.cond`."""

    steps: list[Step]
    outputs: list[Slot]
    reads: list[Slot]  # Every tensor that the side reads, from inside or outside it.


class Outcome(NamedTuple):
    """How a call's result is put together from its inputs and outputs."""

    result: Structure
    changed: tuple[tuple[int, Node], ...]  # The argument containers that the call mutated.
    kinds: tuple[type[Any], ...]  # Each output's type: Tensor, int, bool or float.
    devices: tuple[torch.device | None, ...]  # Each output's; None for a number.


class Appends(NamedTuple):
    """The outputs that are an input with positions added at its end, the same number to each."""

    pairs: dict[int, int]  # Maps an input's index to that of the output that extends it.
    axis: int
    dtypes: tuple[torch.dtype | None, ...]  # Of every output; None for a number.


@dataclass
class Program:
    """The ops that one capture recorded, and what is needed to interpret them."""

    symbols: list[tuple[Any, int, int | None]]  # (symbol, input index, axis or None for an int)
    captured: dict[Slot, "CapturedTensor"]
    steps: list[Step]
    checks: list[tuple[Any, str]]  # Conditions on sizes that depend on data, with their origins.
    outputs: list[Any]
    outcome: Outcome
    untaken: dict[Any, str]  # Conditions of branches on data, which must be false.
    appends: Appends | None = None


class Policy(NamedTuple):
    """The options of `compile` that affect the interpreter. Unrelated to the `policy` option."""

    freezes: bool = False
    asserts_untaken: bool = False


def needs_data(where: str) -> DataDependentError:
    return DataDependentError(
        "the function needs a tensor's data to go on, which a capture does not have; "
        "use torch.where in place of a branch, state the outcome with torch._check, or pass "
        "assert_untaken=True if the condition is never true",
        where=where,
    )


def why_unreadable(tensor: torch.Tensor) -> str | None:
    """Returns why the library cannot read the tensor in place, or None if it can."""
    if not (tensor.is_cpu or tensor.is_cuda):
        return f"on {tensor.device}"
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        return "sparse, nested or quantised"
    if tensor.is_neg() or tensor.is_conj():
        return "negated or conjugated lazily"
    for kind in type(tensor).__mro__:
        if kind in (torch.Tensor, torch.nn.Parameter):
            break
        if vars(kind).keys() & {"__torch_function__", "__torch_dispatch__"}:
            return f"a {kind.__name__}, with ops of its own"
    return None


class CapturedTensor:
    """A real tensor that programs read."""

    def __init__(
        self, tensor: torch.Tensor, on_freeze: Callable[[torch.Tensor], None], *, is_literal: bool
    ) -> None:
        self.tensor = tensor
        # Keep the storage alive. If `to` freed it, a new tensor could reuse its address and pass
        # the guard.
        self._storage = tensor.untyped_storage()
        self._on_freeze = on_freeze
        # The function built it from Python values, as by `torch.tensor`.
        self.is_literal = is_literal
        self.may_freeze = True  # False once a program changes it, or returns a view of it.
        self._native_tensors: dict[bool, Tensor] = {}  # By whether it is frozen.

    def to_native(self, freezes: bool) -> Tensor:
        is_frozen = self.is_literal or (freezes and self.may_freeze)
        if is_frozen not in self._native_tensors:
            if is_frozen and not self.is_literal:
                self._on_freeze(self.tensor)
            real = torch.view_as_real(self.tensor) if self.tensor.is_complex() else self.tensor
            # The library folds and packs only what the host can read.
            capsule = torch.to_dlpack(real.cpu() if is_frozen else real)
            self._native_tensors[is_frozen] = native.tensor(capsule, is_frozen)
        return self._native_tensors[is_frozen]


def size_at(inputs: Sequence[Tensor], position: int, axis: int | None) -> Int:
    """Returns an input's size along the axis, or with no axis the value of an int input."""
    return native.item(inputs[position]) if axis is None else inputs[position].shape[axis]


class _Interpreter:
    def __init__(self, program: Program, inputs: Sequence[Tensor], policy: Policy) -> None:
        self.tensors = {Slot(k): each for k, each in enumerate(inputs)}
        self.tensors |= {slot: x.to_native(policy.freezes) for slot, x in program.captured.items()}
        self.sizes = Evaluator({s: size_at(inputs, k, axis) for s, k, axis in program.symbols})
        self.checks = program.checks
        self.untaken = program.untaken
        self.policy = policy

    def resolve(self, argument: Any) -> Any:
        if isinstance(argument, Slot):
            if argument not in self.tensors:
                raise UnsupportedError("it uses a result that only PyTorch's own kernels give")
            return self.tensors[argument]
        if isinstance(argument, list):
            return [self.resolve(each) for each in argument]
        return self.sizes.value(argument) if isinstance(argument, sympy.Basic) else argument

    def branch(self, flag: Operand, *sides: Side) -> list[Tensor]:
        """Each branch is a separate graph, so every outer tensor and size it reads is passed in."""
        slots = list(dict.fromkeys(x for side in sides for x in side.reads if x in self.tensors))
        symbols = {key: value for key, value in self.sizes.values.items() if key.is_Symbol}

        def interpret_side(is_then_side: bool, side_inputs: list[Tensor]) -> list[Tensor]:
            inner, side = copy.copy(self), sides[not is_then_side]
            inner.tensors = dict(zip(slots, side_inputs, strict=False))
            numbers = zip(symbols.items(), side_inputs[len(slots) :], strict=True)
            inner.sizes = Evaluator(
                {key: x if isinstance(old, Tensor) else native.item(x) for (key, old), x in numbers}
            )
            for step in side.steps:
                inner.run(step)
            return list(map(inner.resolve, side.outputs))

        inputs = [*self.resolve(slots), *(ops.to(each, None) for each in symbols.values())]
        return native.if_else(
            ops.to(flag, torch.bool), inputs, interpret_side, len(sides[0].outputs)
        )

    def run(self, step: Step) -> None:
        native.locate(step.where)
        try:
            created = (step.rule or self.branch)(*map(self.resolve, step.arguments))
        except Error as error:
            if error.kind in ("op_arguments", "unsupported"):
                raise UnsupportedError(f"{step.name}: {error.message}", where=step.where) from None
            raise
        except (ArithmeticError, LookupError, TypeError) as error:
            message = f"{step.name} is not supported with these arguments"
            raise UnsupportedError(message, where=step.where) from error
        results = created if isinstance(created, list | tuple) else [created]
        for expected, result in zip(step.results, results, strict=False):
            if expected is not None:
                self._store_result(step, expected, result)

    def _store_result(self, step: Step, expected: Result, result: Tensor) -> None:
        result = ops.to(result, expected.dtype)
        if expected.slot is None:
            self._bind(
                expected.sizes[0],
                result if expected.dtype.is_floating_point else native.item(result),
            )
            return
        if result.ndim != len(expected.sizes):
            message = f"{step.name} gave rank {result.ndim}, not {len(expected.sizes)}"
            raise Error(message, where=step.where)
        self.tensors[expected.slot] = (
            ops.copy(result, step.orders.get(expected.slot)) if step.copies else result
        )
        for axis, symbol in enumerate(expected.sizes):
            if symbol is not None:
                self._bind(symbol, result.shape[axis])

    def _bind(self, symbol: Any, value: Int | Tensor) -> None:
        """Gives a data-dependent symbol its value, and checks the conditions that can now be
        evaluated."""
        self.sizes.values[symbol] = value
        for condition, where in self.untaken.items():
            if symbol in condition.free_symbols and self.sizes.knows(condition):
                is_false = self.sizes.exact(condition) < 1
                if not self.policy.asserts_untaken and not native.is_proven(is_false):
                    raise needs_data(where)
                native.locate(where)
                native.check(is_false, "with `assert_untaken`, a branch on data must be false")
        for condition, where in self.checks:
            if symbol in condition.free_symbols and self.sizes.knows(condition):
                native.locate(where)
                truth: Any = self.sizes.value(condition)
                native.check(truth, "PyTorch checks it")


def interpret(program: Program, inputs: Sequence[Tensor], policy: Policy) -> list[Tensor]:
    state = _Interpreter(program, inputs, policy)
    for step in program.steps:
        state.run(step)
    values = map(state.resolve, program.outputs)
    # A float's default tensor would not belong to the trace, and so would not outlive this call.
    return [ops.to(each, torch.float64 if isinstance(each, float) else None) for each in values]
