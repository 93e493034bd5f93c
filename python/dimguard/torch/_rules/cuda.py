"""Ops that PyTorch uses only for CUDA tensors, and has no decomposition for."""

from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from dimguard.torch import _ops as ops
from dimguard.torch._ops import Tensor
from dimguard.torch._rules.layers import attention
from dimguard.torch._rules.table import decomposition, rule

aten = torch.ops.aten

# The fused kernels draw dropout's mask inside, where a backward graph could not repeat it.
unfused_attention = partial(sdpa_kernel, SDPBackend.MATH)


@decomposition("scaled_dot_product_attention")
def attention_with_dropout(*args: Any, **options: Any) -> Any:
    with unfused_attention():
        return aten.scaled_dot_product_attention.default.decompose(*args, **options)


@rule(
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
    when=lambda *args: args[5] == 0,  # No dropout.
)
def fused_attention(query: Tensor, key: Tensor, value: Tensor, bias: Any, *options: Any) -> Tensor:
    """Gives only the first result. The others are for the kernel's own backward pass."""
    _, _, is_causal, *_, scale = options
    return attention(query, key, value, bias, 0, is_causal, scale, True)


# Applies only without dropout.
@rule("_scaled_dot_product_flash_attention.default", when=lambda *args: args[3] == 0)
def flash_attention(query: Tensor, key: Tensor, value: Tensor, *options: Any) -> Tensor:
    if options[1]:  # is_causal
        why = "this kernel aligns a causal mask with the last key, and not the first"
        ops.require_equal(query.shape[-2], key.shape[-2], why)
    return fused_attention(query, key, value, None, False, *options)


def _biased(gates: Any, bias: Any) -> Any:
    gates = gates.to(torch.promote_types(gates.dtype, torch.float32))
    return gates if bias is None else gates + bias


@decomposition("_thnn_fused_lstm_cell")
def lstm_cell(x: Any, hidden: Any, cell: Any, x_bias: Any = None, hidden_bias: Any = None) -> Any:
    """`x` and `hidden` are products with the weights. The last result is the activated gates."""
    gates = (_biased(x, x_bias) + _biased(hidden, hidden_bias)).chunk(4, 1)
    input_gate, forget_gate, candidate, output_gate = (
        y.tanh() if k == 2 else y.sigmoid() for k, y in enumerate(gates)
    )
    cell = forget_gate * cell + input_gate * candidate
    results = (
        output_gate * cell.tanh(),
        cell,
        torch.cat([input_gate, forget_gate, candidate, output_gate], 1),
    )
    return tuple(each.to(x.dtype) for each in results)


@decomposition("_thnn_fused_gru_cell")
def gru_cell(x: Any, hidden: Any, state: Any, x_bias: Any = None, hidden_bias: Any = None) -> Any:
    a, b = _biased(x, x_bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1)
    reset, update = (a[0] + b[0]).sigmoid(), (a[1] + b[1]).sigmoid()
    candidate = (a[2] + reset * b[2]).tanh()
    results = (
        candidate + update * (state - candidate),
        torch.cat([reset, update, candidate, state, b[2]], 1),
    )
    return tuple(each.to(x.dtype) for each in results)
