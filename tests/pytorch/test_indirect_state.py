"""State that a function reaches through a thread, a context or a cache."""

import contextvars
import functools
import threading
import types

import pytest
import torch
from compare import check_sizes
from torch import nn

import dimguard
from dimguard.torch import compile


def settings(scale):
    return types.SimpleNamespace(scale=scale)


def test_each_request_gets_the_settings_of_its_own_context():
    current = contextvars.ContextVar("current")
    fast = compile(lambda x: x * current.get().scale)
    for scale in (1.0, 2.0, 3.0, 4.0):
        token = current.set(settings(scale))
        assert fast(torch.ones(1)).item() == scale
        current.reset(token)


def test_an_object_in_a_thread_local_is_guarded():
    local = threading.local()
    fast = compile(lambda x: x * local.settings.scale)
    for scale in (1.0, 2.0, 3.0):
        local.settings = settings(scale)
        assert fast(torch.ones(1)).item() == scale
        local.settings.scale = -scale
        assert fast(torch.ones(1)).item() == -scale
        del local.settings


@pytest.mark.parametrize("cache", [functools.cache, functools.lru_cache])
@pytest.mark.parametrize("is_warm", [False, True])
def test_an_object_that_a_cache_returns_is_guarded(cache, is_warm):
    cached = cache(lambda: settings(1.0))
    if is_warm:
        cached()
    fast = compile(lambda x: x * cached().scale)
    assert fast(torch.ones(1)).item() == 1
    cached().scale = 5.0
    assert fast(torch.ones(1)).item() == 5
    cached.cache_clear()
    cached().scale = 7.0
    assert fast(torch.ones(1)).item() == 7


def test_a_capture_leaves_a_caches_real_entries_in_it():
    table = functools.cache(lambda name: torch.zeros(1))
    table("filled").fill_(7)
    fast = compile(lambda x: x + table("filled") + table("new"))
    assert [fast(torch.ones(n)).tolist() for n in (1, 2)] == [[8], [8, 8]]
    assert table("filled").item() == 7


class NamedLikeWeightNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.h = torch.zeros(1)
        self.h_g = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return x * self.h_g + self.h

    def accumulate(self, x):
        self.h = self(x)
        return self.h


def test_an_attribute_is_not_taken_for_a_derived_weight_by_its_name():
    module = NamedLikeWeightNorm()
    fast = compile(module)
    check_sizes(fast, [2])
    module.h = torch.full((1,), 5.0)
    check_sizes(fast, [2])
    with pytest.raises(dimguard.UnsupportedError, match=r"\bh\b"):
        compile(module.accumulate)(torch.ones(1))
