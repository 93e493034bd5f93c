"""The library's function for one form of call, and the way of a call through it."""

import dataclasses
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

import torch

from dimguard._errors import Error, UnsupportedError
from dimguard._library import native
from dimguard._reports import Report, Stats
from dimguard.torch._lineage import Source
from dimguard.torch._marks import Marks, marks_of
from dimguard.torch._ops import Tensor, dtype_name
from dimguard.torch._program import Captured, problem_with
from dimguard.torch._raised import raised
from dimguard.torch._tracer import Captures, OutgrownError, Tracer
from dimguard.torch._trees import Builder, Flattener

_T = TypeVar("_T")


class _NoBackward(torch.autograd.Function):
    """Ties results to what they came from, so that a backward pass through them fails."""

    @staticmethod
    def forward(context: Any, results: list[torch.Tensor], *sources: torch.Tensor) -> Any:
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> NoReturn:
        raise UnsupportedError(
            "a backward pass reached the results of a function that dimguard compiled, which has "
            "no gradients; train with the original, or call this one under torch.no_grad()"
        )


def _leaf_of(source: Source, leaves: Sequence[Any]) -> Any:
    return source.tensor if isinstance(source, Captured) else leaves[source]


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    """By addresses, since tensors of two storages may share memory too."""

    def end_of(x: torch.Tensor) -> int:
        last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
        return x.data_ptr() + (last + 1) * x.element_size() * (x.numel() > 0)

    return a.data_ptr() < end_of(b) and b.data_ptr() < end_of(a)


def add_up(all_stats: Iterable[Stats], *, keeps_variants: bool = True) -> Stats:
    rows = [dataclasses.astuple(each) for each in (Stats(0, 0, 0, 0.0), *all_stats)]
    total = Stats(*map(sum, zip(*rows, strict=True)))
    return total if keeps_variants else dataclasses.replace(total, variants=0)


class Signature:
    """`inputs` has each leaf's name, dtype and sizes, as dg_model_describe_input takes them."""

    def __init__(
        self,
        captures: Captures,
        inputs: list[tuple[str, str, str]],
        options: dict[str, Any],
        marks: Marks,
        freezes: bool,
    ) -> None:
        self._captures = captures
        self._inputs = inputs
        self._options = options
        self._marks = marks  # A function's signatures share its bounds.
        self._proven: Marks | None = None  # Those that its variants have, once there are any.
        self._freezes = freezes
        self._retired = add_up([])
        self._lock = threading.Lock()
        self._current = self._make_function()

    def _make_function(self) -> tuple[native.Function, Tracer]:
        tracer = Tracer(self._captures, freezes=self._freezes)
        count = tracer.width + tracer.names_outcome
        return native.captured(tracer, self._inputs, count, self._options), tracer

    def _outgrow(self, function: native.Function) -> None:
        with self._lock:
            if function is self._current[0]:
                self._retired = add_up([self.stats()], keeps_variants=False)
                self._current = self._make_function()

    def is_in_use(self) -> bool:
        """False if all its calls have failed before there was a program."""
        return bool(self._captures.outcomes)

    def stats(self) -> Stats:
        return add_up([self._retired, Stats(*self._current[0].stats())])

    def _use(self, action: Callable[[native.Function], _T]) -> tuple[_T, Tracer]:
        """Does anything with the function that may trace it."""
        while True:
            function, tracer = self._current
            raised.error = None
            try:
                result = action(function)
            except Error as error:
                cause = tracer.cause_of(error)
            else:
                if not raised.is_interrupted:
                    return result, tracer
                cause = tracer.cause_of(Error("the call was interrupted"))
            if not isinstance(cause, OutgrownError):
                raise cause
            self._outgrow(function)

    def guards(self, title: bytes) -> Report:
        return Report(*self._use(lambda function: function.guards(title))[0])

    def save(self, path: bytes) -> None:
        uses = self._captures.uses
        if uses.written or None in self._captures.dtypes:
            raise UnsupportedError(
                "a function that takes ints, or changes an input or a buffer, cannot be saved"
            )
        self._use(lambda function: function.save(path))

    def _marks_on(self, leaves: Sequence[Any]) -> Marks:
        """The function's own win over those of the tensors."""
        marks = {}
        for leaf, (name, _, _) in zip(leaves, self._inputs, strict=True):
            if not isinstance(leaf, int) and (leaf.__dict__ or name in self._marks):
                own = {k: m for k, m in self._marks.get(name, {}).items() if k < leaf.ndim}
                marks[name] = marks_of(leaf) | own
        return marks

    def lacks_marks_on(self, leaves: Sequence[Any]) -> bool:
        """Whether a mark asks for what its variants have not been proven to give."""
        if self._proven is None or self._options.get("ignore_marks"):
            return False
        return any(
            axis not in self._proven.get(name, ())
            and not mark.is_hint
            and not any(dim.startswith(f"{name}[{axis}]=") for dim in self._options["dims"])
            for name, marks in self._marks_on(leaves).items()
            for axis, mark in marks.items()
        )

    def renewed_for(self, leaves: Sequence[Any]) -> "Signature":
        """Its successor, prepared under the leaves' marks."""
        fresh = Signature(self._captures, self._inputs, self._options, self._marks, self._freezes)
        fresh.prepare(leaves)
        fresh._retired = add_up([fresh._retired, self.stats()], keeps_variants=False)
        return fresh

    def looks_at_traits_of(self, leaves: Sequence[Any]) -> bool:
        """Whether a capture has relied on a default of `Traits` that a leaf does not have."""
        uses = self._captures.uses
        return bool(uses.laid_out or uses.asked_for_grad) and (
            any(not leaves[k].is_contiguous() for k in uses.laid_out if isinstance(k, int))
            or any(leaves[k].requires_grad for k in uses.asked_for_grad if isinstance(k, int))
        )

    def _share(self, leaves: Sequence[Any], marks: Marks) -> list[Tensor]:
        """The library's tensors for the leaves."""
        tensors = []
        for leaf, (name, _, _) in zip(leaves, self._inputs, strict=True):
            if isinstance(leaf, int):
                tensors.append(native.tensor(leaf))
                continue
            if problem := problem_with(leaf):
                raise UnsupportedError(f"the input '{name}' is {problem}, which is not supported")
            tensors.append(native.tensor(torch.to_dlpack(leaf)))
            for axis, mark in marks.get(name, {}).items():
                mark.apply(tensors[-1], axis)
        return tensors

    def prove(self, leaves: Sequence[Any]) -> Report:
        tensors = self._share(leaves, self._marks_on(leaves))
        return Report(*self._use(lambda function: function.prove(tensors))[0])

    def prepare(self, leaves: Sequence[Any]) -> list[Tensor]:
        """Compiles if need be. Nothing has run yet, so that a call can still be refused."""
        marks = self._marks_on(leaves)
        tensors = self._share(leaves, marks)
        before = self._current[1].trace_count
        _, tracer = self._use(lambda function: function.prepare(tensors))
        if tracer.trace_count != before:
            self._proven = marks
            for name, found in marks.items():
                self._marks[name] = self._marks.get(name, {}) | found
        return tensors

    def _name_of(self, source: Source) -> str:
        if isinstance(source, Captured):
            return f"a captured tensor of sizes {list(source.tensor.shape)}"
        return f"the input '{self._inputs[source][0]}'"

    def _refuse_what_would_differ(self, leaves: Sequence[Any]) -> None:
        uses = self._captures.uses
        for source in uses.strided | {k for k in uses.written if isinstance(k, int)}:
            tensor = _leaf_of(source, leaves)
            if not tensor.is_contiguous() or (source in uses.strided and tensor.storage_offset()):
                raise UnsupportedError(
                    f"the function changes {self._name_of(source)} in place or reads it by "
                    "strides, which is supported only if it is contiguous"
                )
        for source in uses.differentiated_writes:
            if _leaf_of(source, leaves).requires_grad:
                raise UnsupportedError(
                    f"the function changes an input or a buffer in place, which would lose the "
                    f"gradient of {self._name_of(source)}; call it under torch.no_grad()"
                )
        for a, b in uses.apart:
            if _overlap(_leaf_of(a, leaves), _leaf_of(b, leaves)):
                raise UnsupportedError(
                    f"a custom op changes {self._name_of(a)}, and is given {self._name_of(b)} too, "
                    "which overlaps it"
                )

    def call(self, arguments: Flattener, tensors: list[Tensor]) -> Any:
        """`tensors` are what `prepare` gave."""
        leaves, captures, uses = arguments.leaves, self._captures, self._captures.uses
        for place, leaf in enumerate(leaves):
            if not isinstance(leaf, int) and (how := captures.state.problem_with_input(leaf)):
                raise UnsupportedError(f"{self._name_of(place)} {how}")
        for place in captures.changed_containers:
            if arguments.containers[place] in captures.state.reach:
                raise UnsupportedError(
                    f"the function changes a {type(arguments.containers[place]).__name__} that it "
                    "is given and also holds, and would not see the change by the other name"
                )
        if uses.written or uses.strided:
            self._refuse_what_would_differ(leaves)
        outputs, tracer = self._use(lambda function: function.call(tensors))
        if uses.written:
            written = [_leaf_of(each, leaves) for each in uses.written]
            torch.autograd.graph.increment_version([t for t in written if not t.is_inference()])

        results = [torch._C._from_dlpack(each.__dlpack__(max_version=(1, 0))) for each in outputs]
        outcome = captures.outcomes[int(results[-1]) if tracer.names_outcome else 0]
        if uses.differentiated:
            self._tie_to_sources(results, leaves)
        values = [
            result if kind is torch.Tensor else kind(result)
            for result, kind in zip(results, outcome.kinds, strict=False)
        ]
        builder = Builder(leaves + values, arguments.containers)
        result = builder.build(outcome.result)
        for place, form in outcome.changed:
            builder.fill(arguments.containers[place], form)
        return result

    def _tie_to_sources(self, results: list[torch.Tensor], leaves: Sequence[Any]) -> None:
        sources = [_leaf_of(each, leaves) for each in self._captures.uses.differentiated]
        if sources := [each for each in sources if each.requires_grad]:
            places = [k for k, each in enumerate(results) if each.is_floating_point()]
            with torch.enable_grad():
                tied = _NoBackward.apply([results[k] for k in places], *sources)
            for place, result in zip(places, tied, strict=True):
                results[place] = result


def describe(name: str, leaf: Any, dims: Sequence[str | int] | None) -> tuple[str, str, str]:
    if isinstance(leaf, int):
        return name, "int64", ""
    listed = dims or [f"{name}[{axis}]" for axis in range(leaf.ndim)]
    return name, dtype_name(leaf.dtype), ", ".join(map(str, listed))
