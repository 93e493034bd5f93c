"""Recurrent layers."""

import functools
from typing import Any

from dimguard.torch import _ops as ops
from dimguard.torch._rules.table import rule

CELLS = ["rnn_tanh", "rnn_relu", "gru", "lstm"]  # As the library numbers them.


def _recur(cell: int, x: ops.Tensor, state: Any, weights: Any, *options: Any) -> Any:
    has_biases, layers, dropout, is_training, *layout = options
    states = state if isinstance(state, list) else [state]
    recur = ops.op("dimguard::recurrent")
    return recur(x, states, weights, cell, has_biases, layers, *layout, dropout * is_training)


for number, name in enumerate(CELLS):
    rule(f"{name}.input")(functools.partial(_recur, number))
