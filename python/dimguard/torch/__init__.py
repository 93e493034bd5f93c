"""Compiles PyTorch modules and functions; see docs/pytorch.md."""

# A call goes from _compiled through _dispatch, which checks _state and finds the _signature that
# holds the library's function. On a miss the library calls _tracer back: _capture runs the Python
# under _recording, _watcher and _observer, and _program replays that record by the _rules.
# Then _admission may still refuse the call, and _results puts together what it gives.
# _module, _backend with _training, and _exported are the other ways in.

from dimguard.torch import _version  # noqa: F401  It must come first.
from dimguard.torch._backend import backend
from dimguard.torch._compile import compile
from dimguard.torch._compiled import Compiled
from dimguard.torch._marks import mark_dynamic, mark_static

__all__ = ["Compiled", "backend", "compile", "mark_dynamic", "mark_static"]
