"""The tensors and the Python state that a function reads or changes."""

import dataclasses
import functools
import itertools
import os
import random
import threading
import types
import weakref

import numpy as np
import pytest
import torch
from compare import assert_same, bounded, check_call, check_sizes
from torch import nn

import dimguard
from dimguard.torch import compile

SCALE = 2.0
STEP = 0


def small_network():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.0)).eval()


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: lambda x: m(x), lambda m: lambda x: m.forward(x)]
)
def test_parameters_are_read_on_every_call(wrap):
    module = small_network()
    fast = compile(wrap(module))
    check_sizes(fast, [4], 3)
    module.load_state_dict(small_network().state_dict())
    module[1].running_mean.add_(1)
    check_sizes(fast, [4], 3)
    assert fast.stats().compiles == 1
    for change in [
        lambda: setattr(module[0].weight, "data", torch.randn(4, 3)),
        lambda: setattr(module[0], "bias", nn.Parameter(torch.randn(4))),
        lambda: setattr(module[1], "eps", 0.5),
        lambda: module.append(nn.Tanh()),
        lambda: module[0].register_forward_hook(lambda module, args, y: -y),
    ]:
        change()
        check_sizes(fast, [4], 3)


def test_frozen_parameters_wait_for_a_refresh(tmp_path):
    module, x = nn.Linear(3, 40), bounded(torch.randn(4, 3))
    fast = compile(module, freeze=True)
    before = check_call(fast, module, x)
    fast.save(tmp_path / "linear.dimguard")
    module.weight.mul_(2)
    fast.refresh()
    check_sizes(fast, [1, 9], 3)
    assert fast.stats().compiles == 2
    [saved] = dimguard.load(tmp_path / "linear.dimguard").run({"input": x[:2]})
    assert_same(torch.from_numpy(saved), before[:2])


def test_a_real_tensors_data_is_never_taken_for_a_constant():
    factors = torch.tensor([2, 3])
    fast = compile(
        lambda x: x * factors.tolist()[0] * factors[1].item() * x.new_tensor([factors[0]])
    )
    check_sizes(fast, [2])
    factors.add_(1)
    check_sizes(fast, [2])


def test_buffers_change_as_in_eager():
    module, twin = small_network().train(), small_network().train()
    twin.load_state_dict(module.state_dict())
    fast = compile(module)
    for _ in range(2):
        check_call(fast, twin, torch.randn(5, 3))
    assert_same(dict(module.state_dict()), dict(twin.state_dict()))
    module.eval()
    check_call(fast, twin.eval(), torch.randn(5, 3))


class Accumulates(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total = self.total + x
        return self.total


def test_state_that_is_assigned_is_refused_and_left_alone():
    module = Accumulates()
    total = module.total
    with pytest.raises(dimguard.UnsupportedError, match=r"Accumulates\.total"):
        compile(module)(torch.ones(3))
    assert module.total is total


def test_a_list_that_would_keep_a_fake_tensor_is_refused_and_left_alone():
    module = nn.Identity()
    module.seen = [1]
    with pytest.raises(dimguard.UnsupportedError, match=r"Identity\.seen"):
        compile(lambda module, x: module.seen.append(x + 1))(module, torch.ones(3))
    assert module.seen == [1]


def scaled(x):
    return x * SCALE


@dataclasses.dataclass(slots=True)
class Slotted:
    shift: float = 0.0


class Configured(nn.Module):
    power = 1

    def __init__(self):
        super().__init__()
        self.config = types.SimpleNamespace(terms=[1, 2], inner=Slotted(), unused=0)
        self.table = np.ones(1, np.float32)

    @property
    def term(self):
        return self.config.terms[0] + getattr(self.config, "extra", 0)

    def forward(self, x):
        x = scaled(x) * torch.from_numpy(self.table) * int(os.environ.get("TIMES", "1"))
        return x**self.power + self.term + self.config.inner.shift


def test_python_state_is_guarded(monkeypatch):
    module = Configured()
    fast = compile(module)
    check_sizes(fast, [2])
    changes = [
        lambda: monkeypatch.setitem(globals(), "SCALE", 3.0),
        lambda: monkeypatch.setattr(Configured, "power", 2),
        lambda: monkeypatch.setenv("TIMES", "2"),
        lambda: setattr(module.config, "extra", 5),
        lambda: setattr(module.config.inner, "shift", 0.5),
        lambda: module.table.fill(4),
        module.config.terms.reverse,
    ]
    for change in changes:
        change()
        check_sizes(fast, [2])
    with nn.modules.module.register_module_forward_hook(lambda module, args, y: -y):
        check_sizes(fast, [2])
    assert fast.stats().compiles == len(changes) + 2


def test_state_in_other_places_is_guarded():
    local, weight, module = threading.local(), torch.ones(2), Counts()
    weight.scale, proxy = 1, weakref.proxy(module)
    fast = compile(lambda x: x * getattr(local, "times", 1) * weight.scale + proxy.calls)
    check_sizes(fast, [2])
    for owner, name in [(local, "times"), (weight, "scale"), (module, "calls")]:
        setattr(owner, name, 3)
        check_sizes(fast, [2])


def test_a_global_that_is_not_read_is_not_kept_alive():
    globals()["unread"] = torch.ones(2)
    fast, alive = compile(scaled), weakref.ref(globals()["unread"])
    check_sizes(fast, [2])
    del globals()["unread"]
    assert alive() is None


def test_state_that_is_not_read_or_is_equal_costs_no_compile(monkeypatch):
    module = Configured()
    fast = compile(module, no_recompile=True)
    check_sizes(fast, [2])
    module.config.unused += 1
    monkeypatch.setitem(globals(), "SCALE", float("2"))
    monkeypatch.setitem(globals(), "STEP", 1)
    monkeypatch.setenv("UNRELATED", "1")
    random.random()
    check_sizes(fast, [2])
    module.power = 3
    with pytest.raises(dimguard.RecompileError, match=r"Configured\.power has changed"):
        fast(torch.ones(2))


def test_state_that_changes_before_every_call_reaches_the_limit():
    fast = compile(lambda x: x * scale, max_variants=2)
    for scale in (1.0, 2.0):
        assert fast(torch.ones(())) == scale
    scale = 3.0
    with pytest.raises(dimguard.LimitError, match="because scale has changed"):
        fast(torch.ones(()))
    fast.refresh()
    assert fast(torch.ones(())) == 3


class Counts(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x


def test_a_counter_is_refused_and_left_alone():
    module = Counts()
    with pytest.raises(dimguard.UnsupportedError, match=r"changes Counts\.calls each time"):
        compile(module)(torch.ones(2))
    assert module.calls == 0


def takes_a_step(x):
    global STEP
    STEP += 1
    return x


def holding(state, use):
    return lambda x: x * use(state)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (takes_a_step, "changes STEP each time"),
        (holding([], lambda log: log.append("called") or 1), "changes state each time"),
        (holding({"first": 0}, lambda flags: flags.pop("first", 1)), "on its first call"),
        (holding(itertools.count(), next), "uses the iterator state"),
        (holding(np.random.default_rng(0), lambda draw: draw.normal()), "random generator state"),
        (lambda x: x * random.random(), "random generator"),
        (holding(Slotted(), lambda it: setattr(it, "shift", torch.ones(1)) or 1), "computed value"),
    ],
)
def test_an_effect_that_would_not_be_repeated_is_refused(function, words):
    with pytest.raises(dimguard.UnsupportedError, match=words):
        compile(function)(torch.ones(2))
    assert STEP == 0


def test_lazy_state_settles():
    seen = {}

    def function(x):
        if x.size(0) > 2:
            seen["long"] = 2
        return x * seen.get("long", 1)

    fast = compile(function, policy="static")
    assert [fast(torch.ones(n))[0] for n in (2, 3, 2)] == [1, 2, 2]
    seen.clear()
    with pytest.raises(dimguard.UnsupportedError, match="changes seen on some calls"):
        compile(function, cover=True)(bounded(torch.ones(2), 2, 3))
    assert not seen


def test_a_cache_keeps_no_fake_tensor():
    table = functools.cache(torch.arange)
    assert compile(lambda x: x + table(3))(torch.ones(3)).tolist() == table(3).add(1).tolist()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_weight_that_is_computed_before_each_call():
    module = nn.utils.weight_norm(nn.Linear(2, 2))
    fast = compile(module)
    check_sizes(fast, [2])
    module.weight_g.mul_(2)
    check_sizes(fast, [2])
    assert fast.stats().compiles == 1
