"""The Python state that captures have relied on, and that each call checks.

A compiled call runs none of the function's Python. That is correct only while the state matches
what the capture saw, and only if running the function leaves the state unchanged.
"""

import contextlib
import contextvars
import operator
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from dimguard._errors import UnsupportedError
from dimguard.torch._places import Place, StateGuard
from dimguard.torch._private import _disable_current_modes
from dimguard.torch._program import CapturedTensor
from dimguard.torch._reads import Depth, Reads, unrepeatable_error

_DTYPE, _VERSION = operator.attrgetter("dtype"), operator.attrgetter("_version")
_METADATA_GETTERS = (torch.Tensor.data_ptr, torch.Tensor.stride, torch.Tensor.size, _DTYPE)
_REQUIRES_GRAD = operator.attrgetter("requires_grad")
FROZEN = "a frozen tensor"
_REMEDY = "do that outside it, or keep the state in a buffer"

# Runs the function once, and returns a Capture. The set has the source lines whose ops are run for
# real instead of recorded.
_Attempt = Callable[[Reads | None, frozenset[str]], Any]


class UnsettledError(UnsupportedError):
    """A capture changed state that earlier captures rely on. Recapturing from scratch may
    succeed."""


class _Run(NamedTuple):
    """One run of the function, with the places that it read and those that it left changed."""

    capture: Any
    reads: Reads
    changes: dict[Any, Place]


class _TensorGuards:
    """Guards on properties of tensors. Any compile may add one, not only a capture."""

    def __init__(self) -> None:
        self._places: list[Place] = []
        self._guard = 0, StateGuard()
        self.by_storage: dict[int, list[torch.Tensor]] = {}  # Frozen tensors, by their storage.

    def add(self, tensor: torch.Tensor, getter: Callable[[torch.Tensor], Any]) -> None:
        place = Place(partial(getter, tensor))
        place.name = f"{FROZEN} of sizes {list(tensor.shape)}"
        self._places.append(place)

    def add_version(self, tensor: torch.Tensor) -> None:
        self.by_storage.setdefault(tensor.untyped_storage().data_ptr(), []).append(tensor)
        if not tensor.is_inference():  # Inference tensors have no version counter.
            self.add(tensor, _VERSION)

    def first_change(self) -> str | None:
        if self._guard[0] != (count := len(self._places)):
            self._guard = count, StateGuard(self._places[:count])
        return self._guard[1].first_change() if count else None


class TensorState:
    """The real tensors that captures read. Dynamo's graphs have no other state."""

    def __init__(self) -> None:
        self.needs_compiling_flag = False  # Whether torch.compiler.is_compiling() must be true.
        self.asks_if_compiling = False  # Whether the function calls that.
        # Pre-existing objects that the function reaches, by id.
        self.preexisting: dict[int, object] = {}
        # Ids of the objects that the function compares by identity.
        self.compared: set[int] = set()
        self.capturing_threads: list[int] = []  # The thread of each capture.
        self._captured: dict[object, CapturedTensor] = {}
        self._frozen = _TensorGuards()
        self.frozen_storages = self._frozen.by_storage

    def first_change(self) -> str | None:
        """Names a value that has changed since the captures, if any. Each call checks this
        first."""
        return self._frozen.first_change()

    def rely_on(self, tensor: torch.Tensor, getter: Callable[[torch.Tensor], Any]) -> None:
        """Overridden to guard a property of a captured tensor."""
        pass

    def requires_grad(self, captured: CapturedTensor) -> bool:
        with _disable_current_modes():
            self.rely_on(captured.tensor, _REQUIRES_GRAD)
            return bool(captured.tensor.requires_grad)

    def capture_tensor(self, tensor: torch.Tensor, is_literal: bool) -> CapturedTensor:
        """Returns the unique `CapturedTensor` for a tensor. Literals, which the function builds
        from lists, are unique by value."""
        key: object = id(tensor)
        if is_literal:
            tensor = tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            key = tensor.dtype, tensor.shape, tensor.view(-1).view(torch.uint8).numpy().tobytes()
        else:
            for getter in _METADATA_GETTERS:
                self.rely_on(tensor, getter)
        result = CapturedTensor(tensor, self._frozen.add_version, is_literal=is_literal)
        return self._captured.setdefault(key, result)

    def run_capture(self, attempt: _Attempt) -> Any:
        return attempt(None, frozenset())


class Weights(TensorState):
    """An export's weights, which it shares with the module that was exported."""

    def rely_on(self, tensor: torch.Tensor, getter: Callable[[torch.Tensor], Any]) -> None:
        if id(tensor) not in self._captured:
            self._frozen.add(tensor, getter)


def _undo(reads: Reads) -> None:
    for place in reversed(reads.written()):
        place.undo()


def _is_copy(old: Any, new: Any) -> bool:
    """Whether both are plain containers of one type that hold identical objects."""
    if type(old) is not type(new) or type(old) not in (list, dict, set) or len(old) != len(new):
        return False
    parts = ([*each, *(each.values() if type(each) is dict else ())] for each in (old, new))
    return all(map(operator.is_, *parts))


def _run(attempt: _Attempt, lines: frozenset[str], undo_stack: contextlib.ExitStack) -> _Run:
    reads = Reads()
    undo_stack.callback(_undo, reads)

    def run() -> _Run:
        try:
            capture = attempt(reads, lines)
        finally:
            for place in reads.derived:
                place.undo()
        changes = {key: p for key, p in reads.places.items() if p.is_written and p.has_changed()}
        for key, place in list(changes.items()):
            if place.get() not in reads and _is_copy(place.before, place.get()):
                changes.pop(key).undo()
                reads.note_contents(place.before, Depth.ITEMS)
        return _Run(capture, reads, changes)

    # Running in a copied context is the only way to unset a context variable that the function
    # sets.
    return contextvars.copy_context().run(run)


def _computed_value_error(place: Place) -> UnsupportedError:
    remedy = "change a buffer in place, return the value, or fill a cache by an eager call"
    return unrepeatable_error(f"assigns a computed value to {place.name}", remedy)


class PythonState(TensorState):
    """The Python state that all the captures of one function rely on."""

    def __init__(self) -> None:
        super().__init__()
        self._places: dict[object, Place] = {}
        self._guard = StateGuard()
        # Names a place that had already changed when a capture began.
        self._stale: str | None = None
        self._unchanged: set[object] = set()  # Places that a capture reads and leaves unchanged.
        self._uninitialised: set[object] = set()  # Places that a capture would initialise.
        # The call's own sizes are captured, so any further capture is the survey's.
        self._is_surveying = False

    def first_change(self) -> str | None:
        self._is_surveying = False
        return self._stale or self._guard.first_change() or super().first_change()

    def _rely(self, key: object, name: str, get: Callable[[], Any]) -> None:
        if key not in self._places:
            self._places[key] = Place(get)
            self._places[key].name = name

    def rely_on(self, tensor: torch.Tensor, getter: Callable[[torch.Tensor], Any]) -> None:
        name = f"a captured tensor of sizes {list(tensor.shape)}"
        self._rely((id(tensor), getter), name, partial(getter, tensor))

    def run_capture(self, attempt: _Attempt) -> Any:
        """Captures, and lets the function change its state only as a lazy initialiser would: once,
        and without affecting the program. Changes made by a capture at the survey's other sizes are
        undone."""
        self._stale = self._stale or self._guard.first_change()
        self.capturing_threads.append(threading.get_ident())
        with contextlib.ExitStack() as undo_stack:
            first = last = _run(attempt, frozenset(), undo_stack)
            if first.changes and first.capture.program:
                first, last = self._confirm_initialiser(first, attempt, undo_stack)
            for error in last.reads.effects:
                raise error
            keeps_changes = bool(last.capture.program) and not self._is_surveying
            reads = last.reads if keeps_changes else first.reads
            self._refuse_conflicts(
                first.changes if last.capture.program else {}, reads, keeps_changes
            )
            if keeps_changes:
                undo_stack.pop_all()
        self._is_surveying = True
        self._places = reads.places | self._places
        self.preexisting |= reads.preexisting
        self.asks_if_compiling |= torch.compiler.is_compiling in reads.settings
        self.compared |= reads.compared
        for get in reads.settings:  # Read the settings' values outside the capture.
            if not Place(get).has_changed():  # Skip a getter that returns a new object each time.
                self._rely(get, f"{get.__name__}()", get)
        self._guard = StateGuard(self._places.values())
        return last.capture

    def _refuse_conflicts(
        self, changes: dict[Any, Place], reads: Reads, keeps_changes: bool
    ) -> None:
        """Refuses a place that one capture changes and another reads without changing."""
        unchanged = reads.places.keys() - ({} if keeps_changes else changes.keys())
        for key in (changes.keys() & self._unchanged) | (
            (unchanged - changes.keys()) & self._uninitialised
        ):
            name = (changes.get(key) or reads.places[key]).name
            raise UnsettledError(
                unrepeatable_error(f"changes {name} on some calls", _REMEDY).message
            )
        self._unchanged |= unchanged
        self._uninitialised |= set() if keeps_changes else changes.keys()

    @staticmethod
    def _confirm_initialiser(
        first: _Run, attempt: _Attempt, undo_stack: contextlib.ExitStack
    ) -> tuple[_Run, _Run]:
        """Checks that the first run's changes are a lazy initialiser's: another run must change
        nothing, and record the same program. Returns both runs."""
        lines = first.capture.state_lines
        if lines:
            _undo(first.reads)
            first = _run(attempt, lines, undo_stack)
        for place in first.changes.values():
            if first.reads.find(place.get()):
                raise _computed_value_error(place)
        again = _run(attempt, lines, undo_stack)
        for error in again.reads.effects:
            raise error
        for place in again.changes.values():
            action = f"changes {place.name} each time"
            raise _computed_value_error(place) if lines else unrepeatable_error(action, _REMEDY)
        if again.capture.program != first.capture.program:
            name = next(iter(first.changes.values())).name
            raise UnsupportedError(
                f"the function changes {name} on its first call, and computes something else "
                "afterwards; make that call before compiling"
            )
        return first, again
