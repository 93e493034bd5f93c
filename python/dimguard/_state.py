"""Sessions, which keep state between calls."""

import operator
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dimguard._arrays import on_host
from dimguard._errors import DeclarationError
from dimguard._inputs import Inputs, in_order

if TYPE_CHECKING:
    from dimguard import _native


class Session:
    """A stateful run of a model, from `Model.session`. Only one thread may use a session at a time,
    but many sessions may share a model. A call that fails leaves the state unchanged."""

    def __init__(self, session: "_native.Session", /) -> None:
        self._session = session
        self._input_names, self._output_names, self._state_names = session.names()

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs that are not state, in the order that `run` expects in a list."""
        return list(self._input_names)

    @property
    def output_names(self) -> list[str]:
        """The names of the outputs that are not state, in the order that `run` returns them."""
        return list(self._output_names)

    @property
    def length(self) -> int:
        """The state's current size along the axis that grows."""
        return self._session.length()

    def run(self, inputs: Inputs, *, last_only: bool = False) -> list[Any]:
        """Takes one step. With `last_only`, the logits have only their last position."""
        ordered = in_order(inputs, self._input_names, "session")
        return self._session.run([on_host(each) for each in ordered], last_only)

    def state(self) -> dict[str, Any]:
        """A copy of the state by the names of its inputs, as `initial` takes it."""
        return {name: self._session.read_state(name) for name in self._state_names}

    def reset(self) -> None:
        """Restores the initial state."""
        self._session.reset()

    def truncate(self, length: int) -> None:
        """Keeps the first `length` positions along the state's growing axis."""
        self._session.truncate(length)

    def fork(self) -> "Session":
        """Returns a new session in the same state. The two share memory until one takes a step."""
        return Session(self._session.fork())

    def reorder(self, rows: Iterable[int]) -> None:
        """Makes row i of the batch what `rows[i]` was. Rows may repeat or be left out."""
        self._session.reorder(np.array([operator.index(row) for row in rows], np.int64))

    def __copy__(self) -> "Session":
        return self.fork()

    def __repr__(self) -> str:
        return f"<dimguard.Session of {self._input_names} to {self._output_names}>"


def start_session(
    function: "_native.Function", state: Mapping[str, str] | None, initial: Mapping[str, Any] | None
) -> Session:
    if not isinstance(state, Mapping | None):
        raise TypeError(f"`state` is a dict of outputs by input, not {type(state).__name__}")
    if not isinstance(initial, Mapping | None):
        raise TypeError(f"`initial` is a dict of arrays by input, not {type(initial).__name__}")
    if state is not None and not state:
        raise DeclarationError("`state` pairs no input with an output", kind="argument")
    pairs, initial = state or {}, initial or {}
    values = [on_host(each) for each in initial.values()]
    return Session(function.session([*pairs], [*pairs.values()], [*initial], values))
