"""One capture: the function run on fake tensors of symbolic sizes, and all that PyTorch assumed.

The symbols range from 0, are never unified for having equal example values (duck sizing), and have
their own shape environment. Each of PyTorch's defaults would assume something without a guard.
"""

import contextlib
import functools
import gc
import logging
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest.mock import patch

import sympy
import torch

from dimguard._errors import Error, UnsupportedError
from dimguard.torch import _code
from dimguard.torch._devices import current_gpu
from dimguard.torch._folding import Folding, lines_that_produce
from dimguard.torch._inputs import FakeInputs
from dimguard.torch._lineage import Source, Uses
from dimguard.torch._numbers import PLAIN_KINDS, wrap
from dimguard.torch._observer import Observer
from dimguard.torch._private import (
    ConstantSource,
    DimDynamic,
    GuardOnDataDependentSymNode,
    ShapeEnv,
    ValueRanges,
    enable_python_dispatcher,
    examples_of,
    fake_tensor,
    int_oo,
)
from dimguard.torch._program import Outcome, Program, needs_data
from dimguard.torch._reads import Reads
from dimguard.torch._recording import Recorder
from dimguard.torch._state import TensorState
from dimguard.torch._text import Text
from dimguard.torch._traits import Traits
from dimguard.torch._trees import (
    Builder,
    Flattener,
    Structure,
    constants_in,
    contents_of,
    leaf_names,
)
from dimguard.torch._watcher import Watcher

_NEEDS_DATA = (
    GuardOnDataDependentSymNode,
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
)
_NUMBER_TYPES = {**PLAIN_KINDS, int: int}
_MAX_UNTAKEN = 16  # Without a cap, a loop on data might never end.
_FAKE_TENSOR_LOG = logging.getLogger("torch._subclasses.fake_tensor")

_lock = threading.RLock()  # A capture changes state that the whole process shares.
_capturing: set[int] = set()


def is_capturing() -> bool:
    return threading.get_ident() in _capturing


class InputDim(NamedTuple):
    """A size or integer argument. Dims with the same name are equal, and an unnamed one is
    static."""

    name: str | None
    example: int


class Input(NamedTuple):
    dtype: torch.dtype | None  # None for an integer argument, whose value is its only dim.
    device: torch.device | None
    traits: Traits
    dims: list[InputDim]


class Call(NamedTuple):
    """The structures of a call's arguments."""

    args: tuple[Structure, ...]
    kwargs: tuple[tuple[str, Structure], ...]


@dataclass
class Capture:
    """The result of one capture: a program or an exception, and the assumptions behind it."""

    symbols: list[tuple[Any, int, int | None]] = field(default_factory=list)  # As in `Program`.
    assumptions: list[tuple[Any, str]] = field(default_factory=list)  # (condition, file:line)
    origins: list[tuple[str, _code.Origin]] = field(default_factory=list)  # (file:line, origin)
    program: Program | None = None
    refusal: Exception | None = None  # The exception raised, if there is no program.
    uses: Uses = field(default_factory=Uses)
    gpu: torch.device | None = None
    formatted_at: str | None = None  # A line that specialises a size by formatting it as a string.
    orders: dict[int, list[int]] = field(default_factory=dict)  # Outputs' axis orders in memory.
    state_lines: frozenset[str] = frozenset()  # Lines that compute tensors kept as state.


class _Guards(list[Any]):
    """Replaces ShapeEnv's list of guards, to record the user's source line for each guard."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.origins: dict[tuple[str, _code.Origin], None] = {}
        self.is_specialising = False  # True while a size is being specialised to a constant.

    def append(self, guard: Any) -> None:
        super().append(guard)
        self.lines.append(_code.where())
        self.origins[self.lines[-1], _code.origin(specialises=self.is_specialising)] = None


class _RecordingShapeEnv(ShapeEnv):
    def __init__(self, max_untaken: int) -> None:
        super().__init__(specialize_zero_one=False, duck_shape=False)
        self.guards = _Guards()
        # Conditions on data that were taken as false, and their lines.
        self.untaken: dict[Any, str] = {}
        self._max_untaken = max_untaken

    def evaluate_sym_node(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        """Treats a data-dependent condition as false. The interpreter must prove or assert that."""
        try:
            return super().evaluate_sym_node(node, *args, **kwargs)
        except GuardOnDataDependentSymNode:
            if node.pytype is not bool or len(self.untaken) >= self._max_untaken:
                raise
            self.untaken.setdefault(node._expr, _code.where())
            return sympy.false

    def evaluate_expr(self, expression: Any, *args: Any, **kwargs: Any) -> Any:
        self.guards.is_specialising = isinstance(expression, sympy.Expr)
        try:
            return super().evaluate_expr(expression, *args, **kwargs)
        finally:
            self.guards.is_specialising = False

    def _maybe_guard_rel(self, relation: Any) -> None:
        """Skips PyTorch's solving of a relation among several symbols if one's example is 0. It
        would solve `a * (b - 1) == 0` for `b`, even where it is `a` that is 0."""
        examples = [examples_of(self).get(symbol) for symbol in relation.free_symbols]
        if len(examples) < 2 or 0 not in examples:
            super()._maybe_guard_rel(relation)


def _symbolic_dims(env: Any, inputs: Sequence[Input], capture: Capture) -> list[list[Any]]:
    """Returns each input's sizes, with one symbol for each named dim. Fills `capture.symbols`."""
    created: dict[str | None, Any] = {}
    for position, (dtype, *_, dims) in enumerate(inputs):
        for axis, (name, example) in enumerate(dims):
            if name is None or name in created:
                continue
            source = ConstantSource(f"dim{len(created)}")
            symbol = env.create_symbol(
                example, source, DimDynamic.DYNAMIC, positive=None, do_not_specialize_zero_one=True
            )
            if dtype is not None:
                env._update_var_to_range(symbol, ValueRanges(0, int_oo))
            created[name] = env.create_symintnode(symbol, hint=example, source=source)
            capture.symbols.append((symbol, position, None if dtype is None else axis))
    return [[created.get(name, example) for name, example in each.dims] for each in inputs]


def _conditions_of(env: Any) -> Iterator[tuple[Any, str]]:
    """Yields every condition that the shape environment assumes, with its source line."""
    yield from zip((guard.expr for guard in env.guards), env.guards.lines, strict=True)
    here = _code.where()
    for asserts in env.deferred_runtime_asserts.values():
        yield from ((each.expr, here) for each in asserts)
    for symbol, value in env.replacements.items():
        yield sympy.Eq(symbol, value, evaluate=False), here
    for symbol, bounds in env.var_to_range.items():
        for relation, bound in [(sympy.Ge, bounds.lower), (sympy.Le, bounds.upper)]:
            if bound.is_Integer:
                yield relation(symbol, bound, evaluate=False), here


def thread_modes() -> dict[str, Any]:
    return {
        "grad mode": torch.is_grad_enabled(),
        "the default dtype": torch.get_default_dtype(),
        "autocast": (torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")),
        "CUDA's autocast": (torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")),
        "the current GPU": current_gpu(),
    }


def _outcome_of(
    function: Callable[..., Any], call: Call, leaves: list[Any], preexisting: Reads | None
) -> tuple[Outcome, Any]:
    """Calls the function on the fake leaves. Returns its outcome, and the leaves that it added."""
    builder = Builder(leaves)
    args = [builder.build(structure) for structure in call.args]
    kwargs = {name: builder.build(structure) for name, structure in call.kwargs}
    before = [contents_of(each) for each in builder.containers]
    modes = thread_modes()
    try:
        result = function(*args, **kwargs)
    finally:
        for error in builder.misuses:
            raise error
    changed_modes = [name for name, value in thread_modes().items() if value != modes[name]]
    for name in changed_modes + (preexisting.switched() if preexisting else []):
        raise UnsupportedError(f"the function leaves {name} changed; change it outside")

    flattener = Flattener(leaves, builder.containers, preexisting)
    structure = flattener.structure_of(result)
    changed = []
    for position, (container, old) in enumerate(zip(builder.containers, before, strict=True)):
        new = contents_of(container)
        if len(new) != len(old) or not all(map(operator.is_, new, old)):
            changed.append((position, flattener.structure_of_contents(container)))
    outputs = flattener.leaves[len(leaves) :]
    kinds = tuple(_NUMBER_TYPES.get(type(each), torch.Tensor) for each in outputs)
    devices = tuple(each.device if torch.is_tensor(each) else None for each in outputs)
    return Outcome(structure, tuple(changed), kinds, devices), outputs


@contextlib.contextmanager
def _below_autograd() -> Iterator[None]:
    """Runs the body below autograd's dispatch keys. Restores the thread's modes on exit, so that a
    function which changes one is refused every time."""
    is_enabled, dtype, (_, cpu_dtype), (_, cuda_dtype), _ = thread_modes().values()
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(is_enabled),
        torch._C._AutoDispatchBelowAutograd(),
    ):
        try:
            yield
        finally:
            torch.clear_autocast_cache()  # The cache would keep fake tensors alive.
            torch.set_autocast_dtype("cpu", cpu_dtype)
            torch.set_autocast_dtype("cuda", cuda_dtype)
            if torch.get_default_dtype() != dtype:  # The default dtype is shared by all threads.
                torch.set_default_dtype(dtype)


@contextlib.contextmanager
def _capture_settings(*, as_compiling: bool) -> Iterator[None]:
    with (
        patch.object(torch.compiler, "_is_compiling_flag", as_compiling),
        patch.object(_FAKE_TENSOR_LOG, "disabled", True),  # FakeTensor logs each error it raises.
        # Choosing among these libraries' kernels would guard on sizes.
        torch.backends.mkldnn.flags(False, None, None, None),
        torch.backends.nnpack.flags(enabled=False),
    ):
        _capturing.add(threading.get_ident())
        try:
            yield
        finally:
            _capturing.discard(threading.get_ident())


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Pauses the garbage collector: a capture keeps most of what it allocates, and each full
    collection would walk all of PyTorch's objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass
class CaptureRequest:
    """A function and the description of a call, ready to be captured."""

    function: Callable[..., Any]
    call: Call
    inputs: Sequence[Input]
    state: TensorState
    as_compiling: bool = False  # The value of torch.compiler.is_compiling() in the capture.

    def _requires_grad(self, source: Source) -> bool:
        if isinstance(source, int):
            return self.inputs[source].traits.requires_grad
        return self.state.requires_grad(source)

    def _run(
        self,
        recorder: Recorder,
        leaves: list[Any],
        reads: Reads | None,
        text: Text,
        folded_lines: Any,
    ) -> tuple[Outcome, list[Any]]:
        watcher, function = Watcher(recorder, self._requires_grad), self.function
        if reads:
            inputs = FakeInputs(leaves, [each.traits for each in self.inputs], recorder.lineage)
            for root in [function, *constants_in(self.call)]:
                reads.add_preexisting(root, type(root).__name__)
            function = functools.partial(Observer(reads, inputs, text).run, function)
        folding = Folding(folded_lines) if folded_lines else contextlib.nullcontext()
        try:
            with _capture_settings(as_compiling=self.as_compiling), watcher, recorder, folding:
                outcome, values = _outcome_of(function, self.call, leaves, reads)
        finally:
            if watcher.refusal:
                raise watcher.refusal
        for each in [*constants_in(outcome), *(reads.find(reads.stored(), str) if reads else ())]:
            text.reader(text.used)(each)
        all_leaves = [*leaves, *values]
        structures = [outcome.result, *(structure for _, structure in outcome.changed)]
        returned = [
            all_leaves[position]
            for structure in structures
            for position, _ in leaf_names(structure, "")
        ]
        strided = [x for x, each in zip(leaves, self.inputs, strict=True) if each.traits.layout]
        return outcome, recorder.outputs(values, returned, strided)

    def _attempt(self, reads: Reads | None, folded_lines: frozenset[str]) -> Capture:
        """Runs the function once. The ops of `folded_lines` run on real tensors; see _folding."""
        env = _RecordingShapeEnv(_MAX_UNTAKEN if self.as_compiling else 0)
        mode = fake_tensor.FakeTensorMode(
            shape_env=env,
            static_shapes=True,
            allow_non_fake_inputs=True,
            allow_fallback_kernels=False,
        )
        capture, text = Capture(), Text()
        sizes = _symbolic_dims(env, self.inputs, capture)
        try:
            with _below_autograd(), mode, enable_python_dispatcher():
                leaves = [
                    traits.fake(dims, dtype, device) if dtype else wrap(dims[0])
                    for (dtype, device, traits, _), dims in zip(self.inputs, sizes, strict=True)
                ]
                recorder = Recorder(mode, leaves, self.state.capture_tensor)
                outcome, outputs = self._run(recorder, leaves, reads, text, folded_lines)
        except Exception as error:
            if env.untaken:  # The error may come from a path that no real data would take.
                raise needs_data(next(iter(env.untaken.values()))) from error
            if isinstance(error, (Error, MemoryError, *_NEEDS_DATA)):
                raise
            capture.refusal = error

        backed = {symbol for symbol, *_ in capture.symbols}
        text_assumptions = text.assumptions()
        capture.formatted_at = next((each.where for each in text_assumptions), None)
        capture.origins = [*env.guards.origins]
        conditions = [*_conditions_of(env), *text_assumptions]
        capture.assumptions = [each for each in conditions if each[0].free_symbols <= backed]
        if capture.refusal is None:
            recorder.finish()
            checks = [each for each in conditions if not each[0].free_symbols <= backed]
            stored = reads.find(reads.stored()) if reads else []
            capture.state_lines = lines_that_produce(recorder, stored)
            capture.uses, capture.orders = recorder.lineage.uses, recorder.result_orders
            capture.gpu = recorder.gpu()
            recorded = recorder.captured, recorder.steps, checks, outputs
            capture.program = Program(
                capture.symbols, *recorded, outcome, env.untaken, recorder.appends
            )
        return capture

    def capture(self) -> Capture:
        """Captures with `torch.compiler.is_compiling()` false, and with it true only if that fails.
        Libraries take their fastest paths in eager mode and their traceable ones under a
        compiler."""
        with _lock, _without_collections():
            if not self.state.needs_compiling_flag:
                with contextlib.suppress(UnsupportedError, *_NEEDS_DATA):
                    return self.state.run_capture(self._attempt)
            self.as_compiling = True
            try:
                capture = self.state.run_capture(self._attempt)
            except _NEEDS_DATA as error:
                raise needs_data(_code.where_raised(error)) from error
            self.state.needs_compiling_flag = True
            return capture
