"""Keeps a fork from happening while another thread is in a compiled function.

The library makes a fork wait for compiles, but by then the forking thread holds the GIL, which a
capture needs in order to finish. So the fork waits here first, with the GIL released.
"""

import os
import threading

# The wait times out because the captured function may need a lock that the forking thread holds.
_TIMEOUT_SECONDS = 30


class _Gate:
    """Any number of threads may be inside. `close` keeps new ones out, and waits for the others to
    leave."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: list[int] = []  # Thread ids, once for each nested entry.
        self._pending_forks = 0

    def __enter__(self) -> None:
        """Lock-free unless a fork is pending. The thread registers before it reads
        `_pending_forks`, so either it sees `close`, or `close` sees it."""
        thread = threading.get_ident()
        self._inside.append(thread)
        while self._pending_forks and self._inside.count(thread) == 1:
            self.__exit__()
            with self._changed:
                self._changed.wait_for(lambda: not self._pending_forks)
            self._inside.append(thread)

    def __exit__(self, *_: object) -> None:
        self._inside.remove(threading.get_ident())
        if self._pending_forks:
            with self._changed:
                self._changed.notify_all()

    def close(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._pending_forks += 1
            self._changed.wait_for(lambda: set(self._inside) <= {thread}, _TIMEOUT_SECONDS)

    def open(self) -> None:
        with self._changed:
            self._pending_forks -= 1
            self._changed.notify_all()

    def open_in_child(self) -> None:
        self._changed = threading.Condition()
        self._inside = [each for each in self._inside if each == threading.get_ident()]
        self._pending_forks = 0


no_fork = _Gate()
os.register_at_fork(
    before=no_fork.close, after_in_parent=no_fork.open, after_in_child=no_fork.open_in_child
)
