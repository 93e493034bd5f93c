"""The tensors and the Python state that a function reads or changes."""

import collections
import contextvars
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
from torch import distributions, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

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


@pytest.mark.parametrize("make", [compile, lambda x: torch.compile(x, backend="dimguard")])
def test_by_default_a_write_that_pytorch_does_not_count_is_seen(make):
    module, x = nn.Linear(3, 40), torch.randn(4, 3)
    with torch.inference_mode():
        offset = torch.zeros(40)
    fast = make(function := lambda x: module(x) + offset)
    check_call(fast, function, x)
    module.weight.data.mul_(2)
    module.bias.detach().numpy()[:] += 1
    with torch.inference_mode():
        offset += 3
    check_call(fast, function, x)


def test_a_write_that_a_frozen_view_would_miss_is_refused():
    whole = torch.zeros(4)
    part = whole[:2]
    fast = compile(lambda x: (x.add_(1), part * 2)[1], freeze=True)
    assert fast(whole[2:]).tolist() == [0, 0]
    for call in (lambda: fast(whole[1:3]), compile(lambda: (whole.add_(1), part * 2), freeze=True)):
        with pytest.raises(dimguard.UnsupportedError, match="overlaps a frozen tensor"):
            call()
    assert whole.tolist() == [0, 0, 1, 1]


def test_a_returned_weight_is_an_alias_though_frozen(tmp_path):
    table = torch.arange(4.0)
    fast = compile(lambda x, gives: table[1 : x.size(0)] if gives else x + table, freeze=True)
    x = torch.zeros(4)
    assert fast(x, False).tolist() == [0, 1, 2, 3]
    part = fast(x, True)
    assert part.data_ptr() == table[1:].data_ptr()
    with pytest.raises(dimguard.UnsupportedError, match="returns a weight"):
        fast.save(tmp_path / "table.dimguard")
    part.neg_()
    assert table.tolist() == fast(x, False).tolist() == [0, -1, -2, -3]


def test_a_write_through_a_returned_view_is_counted():
    whole, x = torch.ones(4), torch.ones(3, requires_grad=True)
    weight = whole[1:]
    frozen = compile(lambda x: x * weight.neg(), freeze=True)
    assert frozen(x).tolist() == [-1, -1, -1]
    with torch.enable_grad():
        loss = (x * weight).sum()
    compile(lambda y: y[1:])(weight).mul_(2)
    assert frozen(x).tolist() == [-1, -2, -2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_frozen_parameters_that_change_uncounted_wait_for_a_refresh(tmp_path):
    module, x = nn.Linear(3, 40), bounded(torch.randn(4, 3))
    fast = compile(module, freeze=True)
    before = check_call(fast, module, x)
    fast.save(tmp_path / "linear.dimguard")
    module.weight.data.mul_(2)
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
    with pytest.raises(dimguard.UnsupportedError, match=r"changes seen\['long'\] on some calls"):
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


def test_a_distribution_keeps_no_fake_tensor():
    choice = distributions.Categorical(logits=torch.randn(3))
    fast = compile(lambda x: x * choice.probs)
    result = fast(torch.ones(3))
    assert "probs" not in vars(choice)
    assert_same(result, choice.probs)
    choice.probs = torch.ones(3)
    check_sizes(fast, [3])


@pytest.mark.parametrize("wrap", [lambda x: types.SimpleNamespace(x=x), lambda x: lambda: x])
def test_a_fake_tensor_is_found_at_any_depth(wrap):
    kept = {}
    with pytest.raises(dimguard.UnsupportedError, match="computed value to kept"):
        compile(lambda x: kept.setdefault(0, wrap(x)) and x)(torch.ones(2))
    assert not kept


def test_a_thread_a_context_and_a_function_keep_no_fake_tensor():
    local, variable = threading.local(), contextvars.ContextVar("variable")

    def remembers(x):
        remembers.last = x

    for store in (lambda x: setattr(local, "last", x), lambda x: variable.set(x), remembers):
        with pytest.raises(dimguard.UnsupportedError, match="would not repeat"):
            compile(lambda x, store: store(x) and None)(torch.ones(2), store)
    assert (vars(local), variable.get(None), vars(remembers)) == ({}, None, {})


@dataclasses.dataclass
class Settings:
    hidden: float = 1.0


def set_all(settings):
    for field in dataclasses.fields(settings):
        setattr(settings, field.name, 2.0)


LIBRARY_STATE = {
    "vars": (Settings, lambda it: sum(vars(it).values()), set_all),
    "astuple": (Slotted, lambda it: dataclasses.astuple(it)[0], set_all),
    "a module's vars": (nn.Identity, lambda it: len(vars(it)), lambda it: setattr(it, "new", 1)),
    "optimizer": (
        lambda: torch.optim.SGD([torch.ones(1)], 1.0),
        lambda it: it.param_groups[0]["lr"],
        lambda it: it.param_groups[0].update(lr=2.0),
    ),
    "distribution": (
        lambda: distributions.Normal(0.0, 1.0),
        lambda it: it.mean,
        lambda it: setattr(it, "loc", torch.ones(())),
    ),
    "chain": (lambda: collections.ChainMap({0: 1}), lambda it: it[0], lambda it: it.update({0: 2})),
    "event": (threading.Event, lambda it: it.is_set(), threading.Event.set),
    "view": (
        lambda: types.MappingProxyType(globals().setdefault("VIEWED", {})),
        len,
        lambda _: globals()["VIEWED"].update(key=1),
    ),
}


@pytest.mark.parametrize(("make", "use", "change"), LIBRARY_STATE.values(), ids=LIBRARY_STATE)
def test_state_that_is_read_by_no_name_or_by_a_library_is_guarded(make, use, change):
    state = make()
    fast = compile(holding(state, use))
    before = check_call(fast, fast.original, torch.ones(()))
    change(state)
    assert check_call(fast, fast.original, torch.ones(())) != before


class Tidies(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.table = nn.Linear(3, 3), torch.randn(3)
        self.register_buffer("shift", torch.randn(3))

    def forward(self, x):
        self.table, self.shift = self.table.to(x.device), self.shift.to(x).float()
        self.device, self.stack = x.device, []
        self.stack.append(self.layer.to(x.device)(x))
        return self.stack.pop() + self.table + self.shift


def test_assignments_that_change_nothing_are_allowed():
    module = Tidies()
    table, weight = module.table, module.layer.weight
    fast = compile(module)
    fast(bounded(torch.ones(2, 3)))
    check_sizes(fast, [1, 5], 3)
    assert module.table is table
    assert module.layer.weight is weight
    with pytest.raises(dimguard.UnsupportedError):
        compile(lambda x: module.layer.double()(x))(torch.ones(3, dtype=torch.float64))
    assert module.layer.weight is weight
    assert weight.dtype == torch.float32


def test_a_modules_attribute_that_is_not_read_costs_no_compile():
    module = nn.Linear(3, 3)
    module.global_step, module.losses = 0, []
    fast = compile(module, no_recompile=True)
    for step in range(3):
        module.global_step += 1
        module.losses.append(step)
        module.train(step == 1)
        check_sizes(fast, [2], 3)


def test_state_that_alternates_compiles_once_for_each():
    module = small_network()
    fast = compile(module, max_variants=3)
    for step in range(6):
        module.train(step % 2 == 0)
        check_call(fast, module, torch.randn(4, 3))
    assert fast.stats().compiles == 2


@pytest.mark.parametrize(
    ("get", "put", "value"),
    [
        (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "high"),
        (torch.is_anomaly_enabled, torch.set_anomaly_enabled, True),
        (torch.is_autocast_cache_enabled, torch.set_autocast_cache_enabled, False),
        (torch.backends.cuda.math_sdp_enabled, torch.backends.cuda.enable_math_sdp, False),
    ],
)
def test_a_setting_is_made_again_once_it_is_undone(get, put, value):
    fast, before = compile(lambda x: put(value) or x * 2), get()
    try:
        for _ in range(2):
            put(before)
            fast(torch.ones(2))
            assert get() == value
    finally:
        put(before)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: torch.set_anomaly_enabled(not torch.is_anomaly_enabled()), "each time"),
        (lambda: torch.set_flush_denormal(False), "torch.set_flush_denormal"),
        (lambda: torch.set_printoptions(precision=4), "torch.set_printoptions"),
        (lambda: torch.set_autocast_enabled("cpu", True), "leaves autocast changed"),
        (lambda: torch.set_autocast_dtype("cpu", torch.float16), "leaves autocast changed"),
        (lambda: torch.set_default_dtype(torch.float64), "leaves the default dtype changed"),
        (lambda: setattr(torch.backends.mkldnn, "enabled", False), "mkldnn.enabled changed"),
        (lambda: torch.backends.nnpack.set_flags(False), "nnpack.enabled changed"),
    ],
)
def test_a_setting_that_no_guard_can_keep_is_refused(change, cause):
    with pytest.raises(dimguard.UnsupportedError, match=cause):
        compile(lambda x: (change(), x * 2)[1])(torch.ones(2))
    assert not torch.is_anomaly_enabled()
    assert not torch.is_autocast_enabled("cpu")
    assert torch.get_default_dtype() is torch.float32


def test_a_setting_that_the_capture_turns_off_reads_as_in_eager(monkeypatch):
    def function(x):
        before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
        inside, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, True
        return x + before + 2 * inside + 4 * torch.backends.mkldnn.enabled

    fast = compile(function)
    assert fast(torch.zeros(())) == 5
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    with pytest.raises(dimguard.UnsupportedError, match=r"mkldnn\.enabled changed"):
        fast(torch.zeros(()))


def test_a_setting_that_is_put_back_is_allowed():
    def function(x):
        with sdpa_kernel([SDPBackend.MATH, SDPBackend.FLASH_ATTENTION], set_priority=True):
            return torch.nn.functional.scaled_dot_product_attention(x, x, x)

    fast = compile(function)
    for _ in range(2):
        check_call(fast, function, torch.randn(1, 2, 3, 4))
    assert fast.stats().compiles == 1
