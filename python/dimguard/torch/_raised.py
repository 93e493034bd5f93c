"""Exceptions cannot unwind through the C library, so a callback's is stored here for the caller."""

import contextlib
import threading
from collections.abc import Iterator


class _Raised(threading.local):
    error: BaseException | None = None

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.error = error

    @property
    def is_interrupted(self) -> bool:
        """The library recovers from some failures, but a KeyboardInterrupt must reach the user."""
        return self.error is not None and not isinstance(self.error, Exception)


raised = _Raised()
