"""Recurrent layers."""

import functools
from typing import Any

from dimguard.torch import _ops as ops
from dimguard.torch._rules.table import rule

CELLS = ["rnn_tanh", "rnn_relu", "gru", "lstm"]  # As the library numbers them.


def _recur(cell: int, x: ops.Tensor, state: Any, weights: Any, *options: Any) -> Any:
    has_biases, layers, _dropout, _training, *layout = options
    states = state if isinstance(state, list) else [state]
    return ops.op("dimguard::recurrent")(x, states, weights, cell, has_biases, layers, *layout)


# With dropout between its layers, PyTorch unrolls it.
for number, name in enumerate(CELLS):
    rule(f"{name}.input", when=lambda *args: not all(args[5:7]))(functools.partial(_recur, number))
