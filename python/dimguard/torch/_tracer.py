"""Implements the library's tracer interface (dimguard/foreign.h) for one signature."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from dimguard._errors import Error, LimitError, UnsupportedError, options_in_python
from dimguard._library import native
from dimguard.torch import _ops as ops
from dimguard.torch._capture import Call, Capture, CaptureRequest, Input, InputDim
from dimguard.torch._code import Origin
from dimguard.torch._devices import gpu_among
from dimguard.torch._expressions import GuardEvaluator, InexpressibleError
from dimguard.torch._intervals import guards_for
from dimguard.torch._lineage import Uses
from dimguard.torch._ops import Int, Tensor
from dimguard.torch._program import (
    Appends,
    CapturedTensor,
    Outcome,
    Policy,
    Program,
    interpret,
    size_at,
)
from dimguard.torch._raised import raised
from dimguard.torch._state import TensorState
from dimguard.torch._text import REMEDY
from dimguard.torch._traits import Traits, order_of, traits_of

_T = TypeVar("_T")

# The limit on captures that differ only in the formatted text of a size.
_MAX_FORMATTED_SIZES = 64
_TEXT_OF_A_SIZE = f"the function makes text of a size, which needs a capture for each; {REMEDY}"


class OutgrownError(Exception):
    """A program needs outputs or a GPU that the library's function was not made with."""


def _evaluator(capture: Capture, values: dict[Any, Any]) -> GuardEvaluator:
    return GuardEvaluator({s: values[position, axis] for s, position, axis in capture.symbols})


def _conditions(capture: Capture, values: dict[Any, Any]) -> list[Int]:
    sizes = _evaluator(capture, values)
    return [sizes.guard(condition) for condition, _ in capture.assumptions]


def _holds(capture: Capture, examples: dict[Any, int]) -> bool:
    try:
        return all(_conditions(capture, examples))
    except (InexpressibleError, OverflowError):
        return False


def _refuse_endless_formatting(captures: Sequence[Capture]) -> None:
    formatted = [each for each in captures if each.formatted_at and each.program]
    if len(formatted) - len({id(each.program) for each in formatted}) >= _MAX_FORMATTED_SIZES:
        raise UnsupportedError(_TEXT_OF_A_SIZE, where=formatted[-1].formatted_at)


class Captures:
    """All the captures of one function for one signature. `leaves` come from an example call."""

    def __init__(
        self,
        function: Callable[..., Any],
        call: Call,
        leaves: Sequence[Any],
        traits: Sequence[Traits],
        state: TensorState,
    ) -> None:
        self.title = getattr(function, "__qualname__", type(function).__name__)
        self.outcomes: list[Outcome] = []
        self.uses = Uses()  # The union over all captures.
        self.changed_containers: frozenset[int] = frozenset()  # Indices of mutated containers.
        self.refusal: Exception | None = None  # The latest exception that a capture raised.
        self.formatted_at: str | None = None  # From the latest capture.
        self.origins: dict[str, dict[Origin, None]] = {}  # The guards' origins, by line.
        self._target = function, call
        self.dtypes = [getattr(each, "dtype", None) for each in leaves]
        self._devices = [getattr(each, "device", None) for each in leaves]
        self.gpu = gpu_among(self._devices)  # A capture may find one that no input is on.
        self.state = state
        self._traits = traits
        self._by_sizes: dict[object, list[Capture]] = {}  # By the inputs' symbolic sizes, as text.
        self._programs: list[Program] = []
        # Each value is (how many sizes were below 2 in the capture, the outputs' axis orders).
        self._orders: dict[object, tuple[int, dict[int, list[int]]]] = {}

    def find(self, tensors: Sequence[Tensor], example: Sequence[int]) -> tuple[Capture, list[Int]]:
        """A capture that holds at the example, and its assumptions in the tensors' sizes."""
        positions = [
            (position, axis)
            for position, dtype in enumerate(self.dtypes)
            for axis in ([None] if dtype is None else range(tensors[position].ndim))
        ]
        sizes = {position: size_at(tensors, *position) for position in positions}
        examples = dict(zip(positions, example, strict=True))
        candidates = self._by_sizes.setdefault(tuple(map(repr, sizes.values())), [])
        capture = next((each for each in candidates if _holds(each, examples)), None)
        if capture is None:
            _refuse_endless_formatting(candidates)
            kinds = zip(self.dtypes, self._devices, self._traits, strict=True)
            inputs = [Input(*each, []) for each in kinds]
            for position, size in sizes.items():
                name = None if isinstance(size, int) else repr(size)
                inputs[position[0]].dims.append(InputDim(name, examples[position]))
            capture = CaptureRequest(*self._target, inputs, self.state).capture()
            self._specialise_the_inexpressible(capture, sizes, examples)
            self._merge(capture)
            for line, origin in capture.origins:
                self.origins.setdefault(line, {})[origin] = None
            candidates.append(capture)
            # Sizes of 0 and 1 hide the order of axes, so trust the capture that has the fewest.
            key, small = capture.program and capture.program.outcome, sum(n < 2 for n in example)
            if key not in self._orders or small < self._orders[key][0]:
                self._orders[key] = small, capture.orders
        self.refusal = capture.refusal or self.refusal
        self.formatted_at = capture.formatted_at
        return capture, _conditions(capture, sizes)

    def fresh_copy(self) -> "Captures":
        """Returns a copy for another library function, with its own cache of captures."""
        other = copy.copy(self)
        other._by_sizes, other.outcomes, other._orders = {}, [*self.outcomes], {}
        return other

    def forget(self) -> None:
        """Later traces capture again, as after a cold start."""
        self._by_sizes.clear()

    def appends(self) -> Appends | None:
        """Returns the appends that every program makes, if their results are put together alike."""
        first, *rest = [each.appends for each in self._programs]
        return first if len(self.outcomes) == 1 and all(each == first for each in rest) else None

    def orders_for(self, outcome: Outcome, leaves: Sequence[Any]) -> dict[int, list[int]]:
        """Returns eager mode's axis order for the outputs, which follows that of permuted
        inputs."""
        tensors = [x for x in leaves if not isinstance(x, int) and not x.is_contiguous()]
        if all(order_of(x.stride()) == list(range(x.ndim)) for x in tensors):
            return self._orders[outcome][1]
        traits = tuple(map(traits_of, leaves))
        sizes = [[x] if isinstance(x, int) else x.shape for x in leaves]
        key = outcome, traits, tuple(n < 2 for each in sizes for n in each)
        if key not in self._orders:
            dims = [[InputDim(None, n) for n in each] for each in sizes]
            inputs = list(map(Input, self.dtypes, self._devices, traits, dims))
            self._orders[key] = (
                0,
                CaptureRequest(*self._target, inputs, self.state).capture().orders,
            )
        return self._orders[key][1]

    @staticmethod
    def _specialise_the_inexpressible(
        capture: Capture, sizes: dict[Any, Int], examples: dict[Any, int]
    ) -> None:
        """Replaces each assumption that the library cannot express with bounds around the
        example."""

        def example_of(expression: Any) -> int | None:
            try:
                _evaluator(capture, sizes).exact(expression)
                at_example = _evaluator(capture, examples)
                value = at_example.exact(expression)
                return value if at_example.is_sound else None
            except (InexpressibleError, OverflowError):
                return None

        capture.assumptions = [
            (guard, where)
            for each, where in capture.assumptions
            for guard in ([each] if example_of(each) is not None else guards_for(each, example_of))
        ]

    def _merge(self, capture: Capture) -> None:
        """Adds a capture's program, outcome and uses. Equal programs become one object."""
        if capture.program is None:
            return
        self.gpu = gpu_among([self.gpu, capture.gpu])
        if capture.program not in self._programs:
            self._programs.append(capture.program)
        capture.program = self._programs[self._programs.index(capture.program)]
        if capture.program.outcome not in self.outcomes:
            self.outcomes.append(capture.program.outcome)
        for each in [*capture.uses.written, *(source for _, source in capture.uses.returned)]:
            if isinstance(each, CapturedTensor):
                each.may_freeze = False
        self.uses |= capture.uses
        self.changed_containers |= {position for position, _ in capture.program.outcome.changed}


class Tracer:
    """The callbacks for one library function. Such a function has a fixed number of outputs, but
    programs may differ in theirs. So shorter lists are padded, and once there are several outcomes,
    an extra output says which one applies."""

    def __init__(self, captures: Captures, policy: Policy, max_results: int = 0) -> None:
        self.captures = captures
        self.max_results = max((len(each.kinds) for each in captures.outcomes), default=max_results)
        self.has_outcome_output = len(captures.outcomes) > 1
        self.output_count = self.max_results + self.has_outcome_output
        self.gpu = captures.gpu
        self.trace_count = 0
        self._policy = policy
        self._is_first = not captures.outcomes  # No capture had given a program when this was made.

    def capture(self, tensors: list[Tensor], example: list[int]) -> Any:
        self.trace_count += 1
        with raised.catching():
            if not raised.is_interrupted:
                capture, conditions = self.captures.find(tensors, example)
                origins = [where for _, where in capture.assumptions]
                return capture.program, _refusal_text(capture.refusal), conditions, origins
        return None

    def interpret(self, program: Program, tensors: list[Tensor]) -> list[Tensor] | None:
        with raised.catching():
            number = self.captures.outcomes.index(program.outcome)
            lacks_outputs = len(program.outputs) > self.max_results or (
                number and not self.has_outcome_output
            )
            if lacks_outputs or self.gpu != self.captures.gpu:
                raise OutgrownError
            if not raised.is_interrupted:
                outputs = interpret(program, tensors, self._policy)
                outputs += [ops.full([0], 0, torch.int64)] * (self.max_results - len(outputs))
                return outputs + [native.tensor(number)] * self.has_outcome_output
        return None

    def attempt(self, action: Callable[[], _T]) -> _T:
        """Runs a library call that may trace, and raises the underlying cause of any failure."""
        raised.error = None
        try:
            result = action()
        except Error as error:
            cause = self.cause_of(error)
        else:
            if not raised.is_interrupted:
                return result
            cause = self.cause_of(Error("the call was interrupted"))
        if isinstance(cause, Error):
            cause._format_fix = options_in_python
        raise cause

    def cause_of(self, error: Error) -> BaseException:
        """Picks the exception for the user: the library's error, or one that a callback raised."""
        callback_error, raised.error = raised.error, None
        is_from_callback = error.kind in ("argument", "op_arguments", "kernel")
        # The search for a fix swallows any failure, and may be the first to capture.
        is_from_callback |= isinstance(callback_error, OutgrownError) and self._is_first
        if callback_error is not None and (
            is_from_callback or not isinstance(callback_error, Exception)
        ):
            return callback_error
        if error.kind == "variant_limit" and (where := self.captures.formatted_at):
            message = f"the limit of variants is reached, and {_TEXT_OF_A_SIZE}"
            return LimitError(message, kind=error.kind, where=where)
        refusal = self.captures.refusal
        if refusal is not None and str(_refusal_text(refusal)) in error.message:
            # If the function works at no size, sizes are not the cause, so raise its own exception.
            if not self.captures.outcomes or error.kind == "shape":
                return refusal
            error.__cause__ = refusal
        return error


def _refusal_text(refusal: Exception | None) -> str | None:
    if refusal is None:
        return None
    first_line = str(refusal).partition("\n")[0].replace("\0", "")
    return f"the function raises {type(refusal).__name__} ({first_line})"
