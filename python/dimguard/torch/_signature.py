"""The library's function for one form of call, and the way of a call through it."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

import torch

from dimguard._errors import Error, UnsupportedError
from dimguard._library import native
from dimguard._reports import Stats
from dimguard.torch._marks import Mark, marks_of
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


def _tensors_among(sources: Iterable[Any], leaves: Sequence[Any]) -> list[torch.Tensor]:
    found = (each.tensor if isinstance(each, Captured) else leaves[each] for each in sources)
    return [each for each in found if isinstance(each, torch.Tensor)]


def add_up(all_stats: Iterable[Stats]) -> Stats:
    return Stats(*map(sum, zip(Stats(0, 0, 0, 0.0), *all_stats, strict=True)))


class Signature:
    """`inputs` has each leaf's name, dtype and sizes, as dg_model_describe_input takes them."""

    def __init__(
        self,
        captures: Captures,
        inputs: list[tuple[str, str, str]],
        options: dict[str, Any],
        marks: dict[str, dict[int, Mark]],
        freezes: bool,
    ) -> None:
        self._captures = captures
        self._inputs = inputs
        self._options = options
        self._marks = marks  # By input name. A function's signatures share its bounds.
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
                self._retired = self.stats()._replace(variants=0)
                self._current = self._make_function()

    def is_in_use(self) -> bool:
        """False if all its calls have failed before there was a program."""
        return bool(self._captures.outcomes)

    def stats(self) -> Stats:
        return add_up([self._retired, Stats(*self._current[0].stats())])

    def use(self, action: Callable[[native.Function], _T]) -> tuple[_T, Tracer]:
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

    def save(self, path: bytes) -> None:
        if self._captures.written or None in self._captures.dtypes:
            raise UnsupportedError(
                "a function that takes ints, or changes an input or a buffer, cannot be saved"
            )
        self.use(lambda function: function.save(path))

    def share(self, leaves: Sequence[Any]) -> tuple[list[Tensor], dict[str, dict[int, Mark]]]:
        """The library's tensors for the leaves, and the marks that are on them."""
        tensors = []
        marked = {}
        for leaf, (name, _, _) in zip(leaves, self._inputs, strict=True):
            if isinstance(leaf, int):
                tensors.append(native.tensor(leaf))
                continue
            if problem := problem_with(leaf):
                raise UnsupportedError(f"the input '{name}' is {problem}, which is not supported")
            tensors.append(native.tensor(torch.to_dlpack(leaf)))
            if leaf.__dict__ or name in self._marks:
                marked[name] = marks_of(leaf) | self._marks.get(name, {})
                for axis, mark in marked[name].items():
                    if axis < leaf.ndim or axis not in self._marks.get(name, ()):
                        mark.apply(tensors[-1], axis)
        return tensors, marked

    def _name_of(self, source: Any) -> str:
        if isinstance(source, Captured):
            return f"a captured tensor of sizes {list(source.tensor.shape)}"
        return f"the input '{self._inputs[source][0]}'"

    def _refuse_what_would_differ(self, leaves: Sequence[Any]) -> None:
        captures = self._captures
        for source in captures.laid_out | {k for k in captures.written if isinstance(k, int)}:
            [tensor] = _tensors_among([source], leaves)
            if not tensor.is_contiguous() or (
                source in captures.laid_out and tensor.storage_offset()
            ):
                raise UnsupportedError(
                    f"the function changes {self._name_of(source)} in place or reads it by "
                    "strides, which is supported only if it is contiguous"
                )
        for source in captures.differentiated_writes:
            if any(each.requires_grad for each in _tensors_among([source], leaves)):
                raise UnsupportedError(
                    f"the function changes an input or a buffer in place, which would lose the "
                    f"gradient of {self._name_of(source)}; call it under torch.no_grad()"
                )

    def prepare(self, leaves: Sequence[Any]) -> list[Tensor]:
        """Compiles if need be. Nothing has run yet, so that a call can still be refused."""
        tensors, marked = self.share(leaves)
        before = self._current[1].trace_count
        _, tracer = self.use(lambda function: function.prepare(tensors))
        if tracer.trace_count != before:
            self._marks |= {name: marks for name, marks in marked.items() if marks}
        return tensors

    def call(self, arguments: Flattener) -> Any:
        leaves, captures = arguments.leaves, self._captures
        tensors = self.prepare(leaves)
        if captures.written or captures.laid_out:
            self._refuse_what_would_differ(leaves)
        outputs, tracer = self.use(lambda function: function.call(tensors))
        if captures.written:
            written = _tensors_among(captures.written, leaves)
            torch.autograd.graph.increment_version([t for t in written if not t.is_inference()])

        results = [torch._C._from_dlpack(each.__dlpack__(max_version=(1, 0))) for each in outputs]
        outcome = captures.outcomes[int(results[-1]) if tracer.names_outcome else 0]
        if captures.differentiated:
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
        sources = _tensors_among(self._captures.differentiated, leaves)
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
