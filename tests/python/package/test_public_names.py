"""The released names, and that the check on them would notice a break."""

import types

import pytest
from public_names import breaks, expect_promises_kept

import dimguard
import dimguard.onnx_backend


@pytest.mark.parametrize("module", [dimguard, dimguard.onnx_backend])
def test_released_names(module):
    expect_promises_kept(module)


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda a, /, b=1, *, c=2: None, True),
        (lambda z, b=1, c=2, d=3, **more: None, True),
        (lambda a, /, z=1, *, c=2: None, False),
        (lambda a, /, b=0, *, c=2: None, False),
        (lambda a, /, b, *, c=2: None, False),
        (lambda a, /, *, b=1, c=2: None, False),
        (lambda a, /, c=2, b=1: None, False),
        (lambda a, /, b=1: None, False),
        (lambda a, /, b=1, *, c=2, d: None, False),
        (None, False),
    ],
)
def test_a_signature_may_only_grow(function, is_compatible):
    module = types.SimpleNamespace(__all__=["f"], f=function)
    assert (breaks(module, "f(a, /, b=1, *, c=2)") == []) == is_compatible


def test_a_lost_base_or_field_is_a_break():
    assert breaks(dimguard, "FileError: builtins.OSError") == ["it is no builtins.OSError"]
    assert breaks(dimguard, "Options.absent") == ["it is gone"]
