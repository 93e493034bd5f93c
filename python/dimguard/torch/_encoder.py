"""Emulates the inference fast path of `nn.TransformerEncoder`, which a capture cannot take. That
path uses nested tensors, which drop the padded positions and return zeros there."""

from typing import Any

import torch

ORIGINAL = torch.nn.TransformerEncoder.forward


def forward(
    self: Any, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None
) -> Any:
    padding, first = src_key_padding_mask, self.layers[0]
    takes_fast_path = (
        (padding is not None and mask is None and src.dim() == 3 and not first.training)
        and getattr(self, "use_nested_tensor", False)
        and torch.backends.mha.get_fastpath_enabled()
        and not torch.is_autocast_enabled()
        and not (
            torch.is_grad_enabled() and any(x.requires_grad for x in (src, *first.parameters()))
        )
    )
    if not takes_fast_path:
        return ORIGINAL(self, src, mask, padding, is_causal)
    lengths = (padding == 0).sum(1, keepdim=True)
    is_dropped = torch.arange(src.size(1), device=src.device) >= lengths
    if getattr(self, "mask_check", True):  # PyTorch nests only if all the padding is at the end.
        is_dropped &= (is_dropped == (padding != 0)).all()
    else:
        padding = is_dropped
    padding = padding.masked_fill(is_dropped, True if padding.dtype is torch.bool else -torch.inf)
    for layer in self.layers:
        src = layer(src, src_key_padding_mask=padding, is_causal=bool(is_causal))
    src = src.masked_fill(is_dropped.unsqueeze(2), 0)
    return src if self.norm is None else self.norm(src)
