"""The library's function for one `CallKey`, and the steps of a call through it."""

import contextlib
import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch

from dimguard._errors import DeclarationError, UnsupportedError
from dimguard._library import native
from dimguard._reports import Report, Stats
from dimguard._streams import Source as StreamSource
from dimguard.torch import _replays
from dimguard.torch._admission import refuse_what_would_differ
from dimguard.torch._alike import Group
from dimguard.torch._causes import NEW_MARK, OUTGROWN, Cause
from dimguard.torch._devices import on_current_stream, options_on
from dimguard.torch._growth import CacheGrowth
from dimguard.torch._guards_report import SignatureReport, causes_in
from dimguard.torch._lineage import Source
from dimguard.torch._marks import Mark, Marks, marks_of
from dimguard.torch._ops import INT64_MAX, Tensor, dtype_name
from dimguard.torch._program import CapturedTensor, Policy, why_unreadable
from dimguard.torch._results import deliver, with_axis_order
from dimguard.torch._tracer import Captures, OutgrownError, Tracer
from dimguard.torch._trees import Flattener

_T = TypeVar("_T")

_serial_numbers = itertools.count()


def sum_stats(all_stats: Iterable[Stats], *, keeps_variants: bool = True) -> Stats:
    rows = [dataclasses.astuple(each) for each in (Stats(0, 0, 0, 0.0), *all_stats)]
    total = Stats(*map(sum, zip(*rows, strict=True)))
    return total if keeps_variants else dataclasses.replace(total, variants=0)


class Signature:
    """The compiled function for the calls that share a `CallKey`. `inputs` has each leaf's name,
    dtype and sizes, as dg_model_describe_input takes them."""

    def __init__(
        self,
        captures: Captures,
        inputs: list[tuple[str, str, str]],
        options: dict[str, Any],
        marks: Marks,
        policy: Policy,
        cause: Cause,
        groups: Sequence[Group],
    ) -> None:
        self.number = next(_serial_numbers)
        self.groups = groups
        self.dropped: list[tuple[Cause, float]] = []  # Like `costs`, for dropped variants.
        self._cause = cause
        self._hints: list[tuple[int, int]] = []  # (leaf index, axis)
        self._example: list[Any] | None = None  # The sizes of the latest call that compiled.
        self.state = captures.state
        self._captures = captures
        self._inputs = inputs
        self._options = options
        self._marks = marks  # A function's signatures share its bounds.
        self._proven: Marks | None = None  # The marks that the variants were compiled under.
        self._policy = policy
        self._dropped_stats = sum_stats([])
        self._lock = threading.Lock()
        # One item for each running call that uses random numbers.
        self._random_calls: list[None] = []
        self._current = self._make_function()

    def _make_function(self) -> tuple[native.Function, Tracer]:
        tracer = Tracer(self._captures, self._policy)
        options = options_on(tracer.gpu, self._options)
        return native.captured(tracer, self._inputs, tracer.output_count, options), tracer

    def _rebuild(self, function: native.Function) -> None:
        """Replaces a library function that raised OutgrownError, unless another thread has done
        so."""
        with self._lock:
            if function is self._current[0]:
                self._dropped_stats = sum_stats([self.stats()], keeps_variants=False)
                if function.stats()[0]:
                    self.dropped, self._cause = self.costs(), OUTGROWN
                self._current = self._make_function()
                self._current[0].share_packing(function)

    def is_in_use(self) -> bool:
        """False if every call so far failed before producing a program."""
        return bool(self._captures.outcomes)

    def stats(self) -> Stats:
        return sum_stats([self._dropped_stats, Stats(*self._current[0].stats())])

    def _run_action(self, action: Callable[[native.Function], _T]) -> tuple[_T, Tracer]:
        """Runs an action that may trace, rebuilding the function if it needs more outputs."""
        while True:
            function, tracer = self._current
            attempt = functools.partial(tracer.attempt, functools.partial(action, function))
            try:
                return on_current_stream(tracer.gpu, attempt), tracer
            except OutgrownError:
                self._rebuild(function)

    def guards(self) -> SignatureReport:
        title = self._captures.title.encode()
        report = Report(*self._run_action(lambda function: function.guards(title))[0])
        return SignatureReport(report, self._cause, self._captures.origins)

    def costs(self) -> list[tuple[Cause, float]]:
        """The cause of each compile so far, and its seconds."""
        variants = self._current[0].variants()
        return self.dropped + list(causes_in(variants, self._cause, self._captures.origins))

    def _input_dims(self) -> _replays.InputDims:
        if self._example is None:
            raise DeclarationError("this needs a call first, or `prepare`", kind="argument")
        return _replays.InputDims(self.guards().report["variants"][-1]["inputs"], self._example)

    def completed(self, rows: Iterable[Mapping[str, int]]) -> list[dict[str, int]]:
        return list(map(self._input_dims().completed, rows))

    def replay(self, source: StreamSource, compare: bool) -> Report:
        """Replays on separate library functions, in which the marks become declarations."""
        input_dims, captures = self._input_dims(), self._captures.fresh_copy()
        inputs = [(x["name"], x["dtype"], ", ".join(x["shape"])) for x in input_dims.inputs]
        dims = input_dims.declarations(self._options["dims"], self._marks)
        stream_dims = input_dims.for_a_stream(dims, is_drawn=isinstance(source, tuple))
        # An int has no dim until a call passes it, so the stream describes it as a vector's length.
        stream_inputs = [
            (*x[:2], x[2] if dtype else x[0])
            for x, dtype in zip(inputs, captures.dtypes, strict=True)
        ]
        while True:
            tracer = Tracer(captures, self._policy)
            options = options_on(tracer.gpu, self._options)
            function, for_stream = (
                native.captured(tracer, described, tracer.output_count, options | {"dims": x})
                for described, x in [(inputs, dims), (stream_inputs, stream_dims)]
            )
            arguments = (
                captures.title.encode(),
                source,
                compare,
                None,
                for_stream,
                _replays.Feeder(input_dims, captures),
            )
            attempt = functools.partial(
                tracer.attempt, functools.partial(function.replay, *arguments)
            )
            with _replays.buffers_restored(captures), contextlib.suppress(OutgrownError):
                report = Report(*on_current_stream(tracer.gpu, attempt))
                return _replays.with_python_advice(report)

    def save(self, path: bytes) -> None:
        uses = self._captures.uses
        if uses.written or None in self._captures.dtypes:
            raise UnsupportedError(
                "a function that takes ints, or changes an input or a buffer, cannot be saved"
            )
        if any(isinstance(source, CapturedTensor) for _, source in uses.returned):
            raise UnsupportedError("a function that returns a weight cannot be saved; clone it")
        self._run_action(lambda function: function.save(path))

    def share_packing(self, other: "Signature") -> None:
        self._current[0].share_packing(other._current[0])

    def hint_dynamic(self, leaves: Sequence[Any]) -> None:
        """Makes the leaves' dims dynamic from the first call. A size of 1 stays static until it
        changes, since most never do, and capturing it as a symbol is slower."""
        shared = {(position, each.axis) for each in self.groups for position in each.positions}
        self._hints = [
            (position, axis)
            for position, leaf in enumerate(leaves)
            for axis, size in enumerate(() if isinstance(leaf, int) else leaf.shape)
            if size > 1 or (position, axis) in shared
        ]

    def _marks_on(self, leaves: Sequence[Any]) -> Marks:
        """Merges the leaves' marks with the remembered ones. A remembered mark wins only if it is
        stronger."""
        marks = {}
        for leaf, (name, _, _) in zip(leaves, self._inputs, strict=True):
            if not isinstance(leaf, int) and (leaf.__dict__ or name in self._marks):
                by_axis = marks[name] = marks_of(leaf)
                for axis, remembered in self._marks.get(name, {}).items():
                    if axis < leaf.ndim and (
                        axis not in by_axis or remembered.strength > by_axis[axis].strength
                    ):
                        by_axis[axis] = remembered
        return marks

    def has_unproven_marks_on(self, leaves: Sequence[Any]) -> bool:
        """Whether a leaf has a mark that the existing variants were not proven to satisfy."""
        marks = self._marks_on(leaves)
        if self._proven is None or marks == self._proven or self._options.get("ignore_marks"):
            return False
        return any(
            mark != self._proven.get(name, {}).get(axis)
            and not mark.is_hint
            and not any(dim.startswith(f"{name}[{axis}]=") for dim in self._options["dims"])
            for name, by_axis in marks.items()
            for axis, mark in by_axis.items()
        )

    def renewed_for(self, leaves: Sequence[Any]) -> "Signature":
        """Returns a replacement signature, prepared under the leaves' marks."""
        settings = self._options, self._marks, self._policy
        fresh = Signature(self._captures, self._inputs, *settings, NEW_MARK, self.groups)
        fresh.share_packing(self)
        fresh.prepare(leaves)
        fresh._dropped_stats = sum_stats([fresh._dropped_stats, self.stats()], keeps_variants=False)
        fresh.dropped += self.costs()
        return fresh

    def depends_on_traits_of(self, leaves: Sequence[Any]) -> bool:
        """Whether a capture has relied on a default of `Traits` that a leaf does not have."""
        uses = self._captures.uses
        return bool(uses.layout_dependent or uses.reads_requires_grad or uses.reads_class) and (
            any(not leaves[k].is_contiguous() for k in uses.layout_dependent if isinstance(k, int))
            or any(leaves[k].requires_grad for k in uses.reads_requires_grad if isinstance(k, int))
            or any(type(leaves[k]) is not torch.Tensor for k in uses.reads_class)
        )

    def _to_native(self, leaves: Sequence[Any], marks: Marks) -> list[Tensor]:
        """Wraps the leaves as library tensors, without copying, and applies the marks."""
        tensors = []
        for leaf, (name, _, sizes) in zip(leaves, self._inputs, strict=True):
            if isinstance(leaf, int):
                tensors.append(native.tensor(leaf))
                continue
            if problem := why_unreadable(leaf):
                raise UnsupportedError(f"the input '{name}' is {problem}, which is not supported")
            tensors.append(native.tensor(torch.to_dlpack(leaf)))
            for axis, mark in marks.get(name, {}).items():
                # Dynamo may have fixed a size that had only a hint.
                fixed = (k for k, size in enumerate(sizes.split(", ")) if size.isdigit())
                if not (mark.is_hint and axis in fixed):
                    mark.apply(tensors[-1], axis)
        for position, axis in self._hints if self._proven is None else ():
            if axis not in marks.get(self._inputs[position][0], ()):
                Mark(is_hint=True).apply(tensors[position], axis)
        return tensors

    def prove(self, leaves: Sequence[Any]) -> Report:
        tensors = self._to_native(leaves, self._marks_on(leaves))
        return Report(*self._run_action(lambda function: function.prove(tensors))[0])

    def prepare(self, leaves: Sequence[Any]) -> list[Tensor]:
        """Compiles if needed. Runs nothing, so that the call can still be refused."""
        marks = self._marks_on(leaves)
        tensors = self._to_native(leaves, marks)
        before = self._current[1], self._current[1].trace_count
        _, tracer = self._run_action(lambda function: function.prepare(tensors))
        if (tracer, tracer.trace_count) != before:
            self._proven = marks
            self._example = [x if isinstance(x, int) else x.shape for x in leaves]
            for name, by_axis in marks.items():
                self._marks[name] = self._marks.get(name, {}) | by_axis
        return tensors

    def call(
        self, arguments: Flattener, tensors: list[Tensor], growth: CacheGrowth | None = None
    ) -> Any:
        """Runs the call and builds its result. `tensors` are what `prepare` returned."""
        captures = self._captures
        refuse_what_would_differ(captures, arguments, self._name_of)
        call = self._call_seeded if captures.uses.draws_random else native.Function.call

        def run(function: native.Function) -> list[torch.Tensor]:
            if growth and (results := growth.step(function, captures, arguments.leaves)):
                return results
            outputs = call(function, tensors)
            return [torch._C._from_dlpack(each.__dlpack__(max_version=(1, 0))) for each in outputs]

        results, tracer = self._run_action(run)
        outcome = captures.outcomes[int(results[-1]) if tracer.has_outcome_output else 0]
        for position, device in enumerate(outcome.devices if captures.gpu else ()):
            results[position] = results[position].to(device)
        for position, order in captures.orders_for(outcome, arguments.leaves).items():
            results[position] = with_axis_order(results[position], order)
        return deliver(outcome, captures.uses, arguments, results)

    def _call_seeded(self, function: native.Function, tensors: list[Tensor]) -> list[Tensor]:
        """Seeds from PyTorch's generator. A call that overlaps another is not reseeded, but
        continues the same random stream, so that no numbers repeat."""
        with self._lock:
            if not self._random_calls:
                function.seed(int(torch.randint(INT64_MAX, (), device=self._captures.gpu)))
            self._random_calls.append(None)
        try:
            return function.call(tensors)
        finally:
            self._random_calls.pop()

    def _name_of(self, source: Source) -> str:
        if isinstance(source, CapturedTensor):
            return f"a captured tensor of sizes {list(source.tensor.shape)}"
        return f"the input '{self._inputs[source][0]}'"


def describe(
    name: str,
    leaf: Any,
    dims: Sequence[str | int] | None,
    position: int,
    shared: Mapping[tuple[int, int], str],
) -> tuple[str, str, str]:
    """Returns a leaf's name, dtype and sizes. `shared` has the names of dims that several leaves
    share, by leaf index and axis."""
    if isinstance(leaf, int):
        return name, "int64", ""
    listed = dims or [shared.get((position, axis), f"{name}[{axis}]") for axis in range(leaf.ndim)]
    return name, dtype_name(leaf.dtype), ", ".join(map(str, listed))
