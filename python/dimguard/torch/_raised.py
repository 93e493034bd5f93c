"""No exception can pass through the library, so a callback's waits here for the caller."""

import contextlib
import threading
from collections.abc import Iterator


class _Raised(threading.local):
    error: BaseException | None = None

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.error = error

    @property
    def is_interrupted(self) -> bool:
        """The library gets over some failures, but the user must not lose a KeyboardInterrupt."""
        return self.error is not None and not isinstance(self.error, Exception)


raised = _Raised()
