"""Comparing compiled functions with eager PyTorch."""

import copy

import torch

import dimguard.torch


def bounded(x, least=1, most=64, axis=0, **options):
    dimguard.torch.mark_dynamic(x, axis, min=least, max=most, **options)
    return x


def assert_same(got, wanted, tolerance=1e-5):
    assert type(got) is type(wanted)
    if isinstance(wanted, torch.Tensor):
        torch.testing.assert_close(got, wanted, atol=tolerance, rtol=tolerance, equal_nan=True)
    elif isinstance(wanted, dict):
        assert_same(list(got.items()), list(wanted.items()), tolerance)
    elif isinstance(wanted, list | tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, tolerance)
    elif hasattr(wanted, "__dict__") and not callable(wanted):
        assert_same(vars(got), vars(wanted), tolerance)
    else:
        assert got == wanted


def check_call(fast, original, *args, tolerance=1e-5, **kwargs):
    """The results must agree, and so must what the call leaves in its arguments."""
    own_args, own_kwargs = copy.deepcopy((args, kwargs))
    wanted = original(*own_args, **own_kwargs)
    got = fast(*args, **kwargs)
    assert_same((got, args, kwargs), (wanted, own_args, own_kwargs), tolerance)
    return got


def check_sizes(fast, sizes, *rest):
    for n in sizes:
        check_call(fast, fast.original, torch.randn(n, *rest))
