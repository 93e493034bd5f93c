"""One capture: the function run on fake tensors of symbolic sizes, and all that PyTorch assumed.

The symbols range from 0, are never merged for having equal examples, and have a shape environment
of their own. PyTorch's defaults would each decide a question without leaving a guard.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import DimDynamic, GuardOnDataDependentSymNode, ShapeEnv
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from dimguard._errors import DataDependentError, Error, UnsupportedError
from dimguard.torch import _user_code
from dimguard.torch._program import Outcome, Program, Slot
from dimguard.torch._recording import Recorder
from dimguard.torch._state import Modules, State
from dimguard.torch._trees import Builder, Flattener, Form, constants_in, contents_of

_NEEDS_DATA = (
    GuardOnDataDependentSymNode,
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
)
_KINDS = {torch.SymInt: int, torch.SymBool: bool, torch.SymFloat: float, int: int}


class Dim(NamedTuple):
    """A size or an integer argument. Those of one name are equal, and one with none is fixed."""

    name: str | None
    example: int


class Input(NamedTuple):
    dtype: torch.dtype | None  # None for an integer, which is its one dim.
    dims: list[Dim]


class Call(NamedTuple):
    """The forms of a call's arguments."""

    args: tuple[Form, ...]
    kwargs: tuple[tuple[str, Form], ...]


@dataclass
class Capture:
    symbols: list[tuple[Any, int, int | None]] = field(default_factory=list)
    assumptions: list[tuple[Any, str]] = field(default_factory=list)
    program: Program | None = None
    refusal: Exception | None = None  # What the function raised, in place of a program.

    # Inputs by their place, and captured tensors.
    written: list[Any] = field(default_factory=list)
    laid_out: list[Any] = field(default_factory=list)  # It relies on their being contiguous.
    differentiated: list[Any] = field(default_factory=list)  # Their gradients reach a result,
    differentiated_writes: list[Any] = field(default_factory=list)  # or a write to one of these.


class _Guards(list[Any]):
    """PyTorch's own list, which also notes the user's line for each."""

    def __init__(self) -> None:
        super().__init__()
        self.origins: list[str] = []

    def append(self, guard: Any) -> None:
        super().append(guard)
        self.origins.append(_user_code.where())


def _symbolic_dims(env: Any, inputs: Sequence[Input], found: Capture) -> list[list[Any]]:
    made: dict[str | None, Any] = {}
    for place, (dtype, dims) in enumerate(inputs):
        for axis, (name, example) in enumerate(dims):
            if name is None or name in made:
                continue
            source = ConstantSource(f"dim{len(made)}")
            symbol = env.create_symbol(
                example, source, DimDynamic.DYNAMIC, positive=None, do_not_specialize_zero_one=True
            )
            if dtype is not None:
                env._update_var_to_range(symbol, ValueRanges(0, int_oo))
            made[name] = env.create_symintnode(symbol, hint=example, source=source)
            found.symbols.append((symbol, place, None if dtype is None else axis))
    return [[made.get(name, example) for name, example in dims] for _, dims in inputs]


def _conditions_of(env: Any) -> Iterator[tuple[Any, str]]:
    """Everything that the environment takes to be true, with where it came from."""
    yield from zip((guard.expr for guard in env.guards), env.guards.origins, strict=True)
    here = _user_code.where()
    for asserts in env.deferred_runtime_asserts.values():
        yield from ((each.expr, here) for each in asserts)
    for symbol, value in env.replacements.items():
        yield sympy.Eq(symbol, value, evaluate=False), here
    for symbol, bounds in env.var_to_range.items():
        for relation, bound in [(sympy.Ge, bounds.lower), (sympy.Le, bounds.upper)]:
            if bound.is_Integer:
                yield relation(symbol, bound, evaluate=False), here


def _outcome_of(function: Callable[..., Any], call: Call, leaves: list[Any]) -> tuple[Outcome, Any]:
    builder = Builder(leaves)
    args = [builder.build(form) for form in call.args]
    kwargs = {name: builder.build(form) for name, form in call.kwargs}
    before = [contents_of(each) for each in builder.containers]
    grad_mode = torch.is_grad_enabled()
    result = function(*args, **kwargs)
    if torch.is_grad_enabled() != grad_mode:
        raise UnsupportedError("the function leaves grad mode changed; use a `with` block")

    flattener = Flattener(leaves, builder.containers)
    form = flattener.form_of(result)
    changed = []
    for place, (container, old) in enumerate(zip(builder.containers, before, strict=True)):
        new = contents_of(container)
        if len(new) != len(old) or not all(map(operator.is_, new, old)):
            changed.append((place, flattener.form_inside(container)))
    outputs = flattener.leaves[len(leaves) :]
    kinds = tuple(_KINDS.get(type(each), torch.Tensor) for each in outputs)
    return Outcome(form, tuple(changed), kinds), outputs


@contextlib.contextmanager
def _below_autograd() -> Iterator[None]:
    is_enabled = torch.is_grad_enabled()
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(is_enabled),
        torch._C._AutoDispatchBelowAutograd(),
    ):
        try:
            yield
        finally:
            torch.clear_autocast_cache()  # It would hold on to fake tensors.


def _note_sources(found: Capture, recorder: Recorder, gradients: int) -> None:
    def sources(slots: set[Slot]) -> list[Any]:
        return [recorder.captured.get(slot, slot.number) for slot in slots]

    def in_mask(mask: int) -> list[Any]:
        return sources({Slot(k) for k in range(mask.bit_length()) if mask >> k & 1})

    found.written = sources(recorder.slots_in(recorder.written))
    found.laid_out = sources(recorder.slots_in(recorder.laid_out))
    found.differentiated = in_mask(gradients)
    found.differentiated_writes = in_mask(recorder.gradients_written)


def _attempt(
    function: Callable[..., Any], call: Call, inputs: Sequence[Input], state: State, compiling: bool
) -> Capture:
    env = ShapeEnv(specialize_zero_one=False, duck_shape=False)
    env.guards = _Guards()
    mode = fake_tensor.FakeTensorMode(
        shape_env=env, static_shapes=True, allow_non_fake_inputs=True, allow_fallback_kernels=False
    )
    found = Capture()
    sizes = _symbolic_dims(env, inputs, found)
    modules = Modules(function, constants_in(call))
    watcher = None
    try:
        with _below_autograd(), mode, enable_python_dispatcher():
            leaves = [
                dims[0] if each.dtype is None else torch.empty(dims, dtype=each.dtype, device="cpu")
                for each, dims in zip(inputs, sizes, strict=True)
            ]
            recorder = Recorder(mode, leaves, state.capture)
            watcher = _user_code.Watcher(recorder.fake_of)
            running = _user_code.running(watcher, as_compiling=compiling)
            with running, modules.watched(recorder.has_read), recorder:
                outcome, values = _outcome_of(function, call, leaves)
            if watcher.refusal:
                raise watcher.refusal
            _note_sources(found, recorder, recorder.gradients_of(values))
            outputs = recorder.outputs(values)
    except (Error, MemoryError, *_NEEDS_DATA):
        raise
    except Exception as error:
        found.refusal = error
    finally:
        state.remember(modules.met.values())

    backed = {symbol for symbol, *_ in found.symbols}
    conditions = [*_conditions_of(env), *(watcher.assumptions(found.refusal) if watcher else ())]
    found.assumptions = [each for each in conditions if each[0].free_symbols <= backed]
    if found.refusal is None:
        recorder.finish()
        checks = [each for each in conditions if not each[0].free_symbols <= backed]
        found.program = Program(
            found.symbols, recorder.captured, recorder.steps, checks, outputs, outcome
        )
    return found


def capture(
    function: Callable[..., Any], call: Call, inputs: Sequence[Input], state: State
) -> Capture:
    # Libraries keep their quickest paths for eager mode, and their traceable ones for compilers.
    if not state.needs_compiling_flag:
        with contextlib.suppress(UnsupportedError, *_NEEDS_DATA):
            return _attempt(function, call, inputs, state, compiling=False)
    try:
        found = _attempt(function, call, inputs, state, compiling=True)
    except _NEEDS_DATA as error:
        raise DataDependentError(
            "the function needs a tensor's data to go on, which a capture does not have; use "
            "torch.where in place of a branch, or state the outcome with torch._check",
            _user_code.origin_of(error),
        ) from error
    state.needs_compiling_flag = True
    return found
