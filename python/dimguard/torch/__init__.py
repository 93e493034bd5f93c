"""Compiles PyTorch modules and functions; see docs/pytorch.md."""

# A call goes from _compiled to _dispatch, which checks the Python state (_state) and finds the
# Signature that holds the C library's function. On a miss the library calls back into _tracer:
# _capture runs the user's Python under _recording, _watcher and _observer, and _program interprets
# the recorded ops through _rules. Then _admission may still refuse the call, and _results builds
# its return value. The other entry points are _module, _backend with _training, and _exported.

from dimguard.torch import _version  # noqa: F401  It must come first.
from dimguard.torch._backend import backend
from dimguard.torch._compile import compile
from dimguard.torch._compiled import Compiled
from dimguard.torch._marks import mark_dynamic, mark_static

__all__ = ["Compiled", "backend", "compile", "mark_dynamic", "mark_static"]
