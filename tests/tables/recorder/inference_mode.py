"""What each kind of tensor allows in each grad mode.

A row runs `op` under `mode` on a tensor x, which `subject` and `requires_grad` describe. `result`
is read after leaving the mode. `version_moved` (null without a counter) and `values_changed`
describe x, even after an error.
"""

import itertools
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import torch
from torch import Tensor

from .common import (
    Json,
    label,
)

SUBJECTS = ["leaf", "non_leaf", "inference", "inference_view", "no_grad_view"]
MODES: dict[str, Callable[[], Any]] = {
    "inference": torch.inference_mode,
    "no_grad": torch.no_grad,
    "normal": torch.enable_grad,
}
# x is the subject; p is a plain tensor; w is a non-leaf that requires grad.
MODE_OPS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "x*x": lambda x, p, w: x * x,
    "x.mul_(2)": lambda x, p, w: x.mul_(2),
    "x.view(6)": lambda x, p, w: x.view(6),
    "add(p,p,out=x)": lambda x, p, w: torch.add(p, p, out=x),
    "add(x,x,out=p)": lambda x, p, w: torch.add(x, x, out=p),
    "x+w": lambda x, p, w: x + w,
    "x*w": lambda x, p, w: x * w,
    "cat(x,w)": lambda x, p, w: torch.cat([x, w]),
    "x.add_(w)": lambda x, p, w: x.add_(w),
    "w.add_(x)": lambda x, p, w: w.add_(x),
}
MODE_ERRORS = {
    "Inplace update to inference tensor": "inference_inplace",
    "Inference tensors cannot be saved": "inference_saved",
    "A view was created in inference mode": "inference_view_inplace",
    "A view was created in no_grad mode": "no_grad_view_inplace",
    "a leaf Variable that requires grad": "leaf_inplace",
    "functions with out=... arguments": "out_requires_grad",
}
STALE_ERRORS = {
    "A view was created in inference mode": "inference_view_stale",
    "A view was created in no_grad mode": "no_grad_view_stale",
}


def subject(kind: str, requires_grad: bool) -> Tensor:
    with torch.inference_mode(kind == "inference"):
        leaf = torch.ones(2, 3, requires_grad=requires_grad)
    if kind in ("leaf", "inference"):
        return leaf
    base = leaf.clone()
    if kind == "non_leaf":
        return base
    with MODES[kind.removesuffix("_view")]():
        return base.view(2, 3)


def record(_: Random) -> Iterator[Json]:
    for kind, grad, mode, op in itertools.product(SUBJECTS, (True, False), MODES, MODE_OPS):
        case: Json = {"subject": kind, "requires_grad": grad, "mode": mode, "op": op}
        x, p, w = subject(kind, grad), subject("leaf", False), subject("non_leaf", True)
        before = None if x.is_inference() else x._version
        try:
            with MODES[mode]():
                y = MODE_OPS[op](x, p, w)
        except RuntimeError as error:
            case["error"] = label(error, MODE_ERRORS)
        else:
            case["result"] = {
                "is_inference": y.is_inference(),
                "requires_grad": y.requires_grad,
                "is_leaf": torch.ops.aten.is_leaf(y),  # y.is_leaf can raise; see below.
            }
            try:
                assert (y.grad_fn is None) == case["result"]["is_leaf"]
            except RuntimeError as error:  # A stale view refuses to be asked.
                case["result"]["grad_fn_error"] = label(error, STALE_ERRORS)
        case["version_moved"] = None if before is None else x._version != before
        yield case | {"values_changed": x.tolist() != [[1.0] * 3] * 2}
