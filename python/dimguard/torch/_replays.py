"""Replays a stream of sizes through a captured function, on synthetic inputs."""

import contextlib
import html
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from dimguard._errors import DeclarationError, options_in_python
from dimguard._library import native
from dimguard._reports import Report
from dimguard.torch._marks import Marks
from dimguard.torch._program import CapturedTensor
from dimguard.torch._raised import raised
from dimguard.torch._tracer import Captures


class InputDims:
    """The dims of a variant's inputs, and their sizes in the call that compiled the variant."""

    def __init__(self, inputs: Sequence[Mapping[str, Any]], example: Sequence[Any]) -> None:
        """`example` has each input's sizes, or for an int its value."""
        self.inputs = inputs
        self.sizes: dict[str, int] = {}
        self._axes: dict[str, int | None] = {}
        for each, sizes in zip(inputs, example, strict=True):
            if isinstance(sizes, int):
                self.sizes[each["name"]], self._axes[each["name"]] = sizes, None
                continue
            for axis, dim in enumerate(each["shape"]):
                self.sizes.setdefault(dim, sizes[axis])
                self._axes.setdefault(dim, axis)

    def matching_dim(self, dim: str, among: Iterable[str]) -> str | None:
        """Finds a dim that had the same size at the same axis, as a mask's and its input's do."""
        size_and_axis = self.sizes[dim], self._axes[dim]
        return next(
            (x for x in among if (self.sizes.get(x), self._axes.get(x)) == size_and_axis), None
        )

    def completed(self, row: Mapping[str, int]) -> dict[str, int]:
        """Fills in the dims that a row omits, each from a matching dim or else from the example."""
        for dim in row.keys() - self.sizes.keys():
            message = f"there is no dim {dim}; there are {', '.join(self.sizes) or 'none'}"
            raise DeclarationError(message, kind="argument")
        leaders = {dim: dim if dim in row else self.matching_dim(dim, row) for dim in self.sizes}
        return {dim: row[x] if x else self.sizes[dim] for dim, x in leaders.items()}

    def declarations(self, dims: list[str], marks: Marks) -> list[str]:
        """Returns `dims` plus the declarations that the marks imply."""
        declared = {each.rpartition("=")[0]: each for each in dims}
        for each in self.inputs:
            for axis, mark in marks.get(each["name"], {}).items():
                dim = each["shape"][axis] if axis < len(each["shape"]) else None
                if dim and not mark.is_hint and declared.get(dim) in (None, f"{dim}=dynamic"):
                    declared[dim] = f"{dim}={mark.as_declaration()}"
        return list(declared.values())

    def for_a_stream(self, dims: list[str], *, is_drawn: bool) -> list[str]:
        """Adds a declaration for each dim without bounds. A shapes file may still set its sizes."""
        bounded = [each for each in dims if not each.endswith(("=dynamic", "=static"))]
        names = [each.rpartition("=")[0] for each in bounded]
        for dim in (each for each in self.sizes if each not in names):
            leader = self.matching_dim(dim, names) if is_drawn else None
            bounded.append(f"{dim}=`{leader}`" if leader else f"{dim}={self.sizes[dim]}")
        return bounded


class Feeder:
    """The callbacks that supply the library with inputs during a replay."""

    def __init__(self, input_dims: InputDims, captures: Captures) -> None:
        self._input_dims = input_dims
        self._captures = captures
        self._random = torch.Generator().manual_seed(0)
        self._tensors: list[Any] = []

    def begin(self) -> None:
        """Drops the captures, so that each policy starts cold."""
        self._captures.forget()

    def inputs(self, dims: list[str], sizes: list[int]) -> list[Any] | None:
        with raised.catching():
            return self._make(dict(zip(dims, sizes, strict=True)))
        return None

    def _make(self, sizes: Mapping[str, int]) -> list[Any]:
        self._tensors = []
        for each, dtype in zip(self._input_dims.inputs, self._captures.dtypes, strict=True):
            if dtype is None:
                self._tensors.append(native.tensor(sizes[each["name"]]))
                continue
            result = torch.ones([sizes[dim] for dim in each["shape"]], dtype=dtype)
            if dtype.is_floating_point:
                result.normal_(generator=self._random)
            self._tensors.append(native.tensor(torch.to_dlpack(result)))
        return self._tensors


@contextlib.contextmanager
def buffers_restored(captures: Captures) -> Iterator[None]:
    """Restores mutated buffers afterwards, since a replay must not change the user's state."""
    written = [each.tensor for each in captures.uses.written if isinstance(each, CapturedTensor)]
    saved = [each.detach().clone() for each in written]
    try:
        yield
    finally:
        for tensor, old in zip(written, saved, strict=True):
            tensor.data.copy_(old)


def with_python_advice(report: Report) -> Report:
    """Rewrites the report's suggested declarations as Python keyword arguments."""
    if words := report["suggestion"]:
        advice = options_in_python(words)
        report.text = f"{report.text.rstrip().rpartition(chr(10))[0]}\n  {advice}\n"
        pasted = f"<code class=paste>{html.escape(advice)}</code>"
        report.html = re.sub("<code class=paste>.*?</code>", lambda _: pasted, report.html, count=1)
    return report
