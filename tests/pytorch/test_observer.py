"""A capture learns what the function reads by watching it run, however it comes by its state."""

import array
import builtins
import collections
import configparser
import contextlib
import contextvars
import copy
import ctypes
import dataclasses
import datetime as dt
import enum
import functools
import heapq
import io
import itertools
import json
import logging
import operator
import os
import pathlib
import queue
import random
import re
import sys
import threading
import time
import types
import uuid
import weakref

import numpy as np
import pytest
import torch
from compare import assert_same, bounded, check_call, check_sizes
from torch import nn

import dimguard
from dimguard.torch import compile
from dimguard.torch._dispatch import Dispatcher


class Plain:
    shared = 1

    def __init__(self):
        self.k = 1

    def __getitem__(self, key):
        return self.k


class Child(Plain):
    def inherited(self):
        return super().shared


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.k = 1.0

    def forward(self, x):
        return x * self.k


class AttributeDict(dict):
    __getattr__ = dict.get
    __setattr__ = dict.__setitem__


def cached_locally(it):
    return functools.cache(lambda k: it.k * k)(1)


class Helper:
    @functools.cache  # noqa: B019
    def k_of(self, it):
        return it.k


def parser():
    made = configparser.ConfigParser()
    made["a"] = {"k": "1"}
    return made


def with_default():
    return lambda k=1: k


def matched(it):
    match it:
        case Plain(k=k):
            return k


def assign(name, value=2):
    return lambda it: setattr(it, name, value)


def put(key, value=2):
    return lambda it: operator.setitem(it, key, value)


def set_inner(it):
    it[0][0] = 2


LARGE = 100_000
STATE = {
    "large dict": (lambda: dict.fromkeys(range(LARGE), 1), lambda it: it[7], put(7)),
    "large list": (lambda: [1] * LARGE, lambda it: it[-1], put(LARGE - 1)),
    "large sum": (lambda: [1] * LARGE, sum, put(5)),
    "large array": (lambda: np.ones(LARGE), lambda it: float(it.sum()), put(5)),
    "array element": (lambda: np.ones((2, 2)), lambda it: float(it[0][1]), put((0, 1))),
    "array view": (lambda: np.ones((2, 2)), lambda it: float(it.T[1, 0]), put((0, 1))),
    "array module": (lambda: array.array("i", [1]), lambda it: it[0], put(0)),
    "bytearray": (lambda: bytearray([1]), lambda it: it[0], put(0)),
    "absent key": (dict, lambda it: it.get("k", 1), put("k")),
    "member": (set, lambda it: 1 + (3 in it), lambda it: it.add(3)),
    "emptiness": (list, lambda it: 2 if it else 1, lambda it: it.append(0)),
    "order": (
        lambda: {1: 0, 2: 0},
        lambda it: next(iter(it)),
        lambda it: it.update({1: it.pop(1)}),
    ),
    "nested": (lambda: [[1]], lambda it: torch.tensor(it)[0, 0], set_inner),
    "nested in a new list": (lambda: [[1]], lambda it: torch.tensor([it[0]])[0, 0], set_inner),
    "through map": (lambda: [[1]], lambda it: max(map(sum, it)), set_inner),
    "through a generator": (lambda: [[1]], lambda it: max(row for row in it)[0], set_inner),
    "through chain": (
        lambda: [[1]],
        lambda it: [k for k in itertools.chain.from_iterable(row for row in it)][-1],  # noqa: C416
        set_inner,
    ),
    "spread": (lambda: [1, 0], lambda it: max(*it), put(0)),
    "keywords": (lambda: {"k": 1}, lambda it: (lambda k: k)(**it), put("k")),
    "json": (lambda: {"k": [1]}, lambda it: len(json.dumps(it)), lambda it: it["k"].append(1)),
    "computed name": (Plain, lambda it: getattr(it, "K".lower()), assign("k")),
    "attrgetter": (Plain, lambda it: operator.attrgetter("k")(it), assign("k")),
    "dotted name": (Plain, lambda it: functools.reduce(getattr, ["k", "real"], it), assign("k")),
    "attribute dict": (lambda: AttributeDict(k=1), lambda it: it.k, put("k")),
    "local cache": (Plain, cached_locally, assign("k")),
    "cache of a new object": (Plain, lambda it: Helper().k_of(it), assign("k")),
    "partial's keywords": (
        lambda: functools.partial(lambda k: k, k=1),
        lambda it: it(),
        lambda it: it.keywords.update(k=2),
    ),
    "filter": (lambda: [[]], lambda it: 1 + len([*filter(None, it)]), lambda it: it[0].append(1)),
    "buffer": (ctypes.c_int * 1, lambda it: 1 + it[0], put(0)),
    "format": (Plain, lambda it: int("{0.k}".format(it)), assign("k")),  # noqa: UP030, UP032
    "deepcopy": (Plain, lambda it: copy.deepcopy(it).k, assign("k")),
    "pattern": (Plain, matched, assign("k")),
    "operator": (Plain, lambda it: it[0], assign("k")),
    "shadowing": (Plain, lambda it: it.shared, assign("shared")),
    "new class": (Plain, lambda it: 1 + isinstance(it, Child) + it.k, assign("__class__", Child)),
    "new __dict__": (Plain, lambda it: it.k, assign("__dict__", {"k": 2})),
    "base class": (
        lambda: type("Leaf", (Child, type("Base", (Plain,), {})), {})(),
        lambda it: it.inherited(),
        lambda it: setattr(type(it).__mro__[2], "shared", 2),
    ),
    "special method": (
        lambda: type("Own", (Plain,), {})(),
        lambda it: it[0],
        lambda it: setattr(type(it), "__getitem__", lambda *_: 2),
    ),
    "default": (with_default, lambda it: it(), assign("__defaults__", (2,))),
    "partial": (
        lambda: functools.partial(lambda table: table["k"], {"k": 1}),
        lambda it: it(),
        lambda it: it.args[0].update(k=2),
    ),
    "bound builtin": (lambda: {"k": 1}.get, lambda it: it("k"), lambda it: it.__self__.update(k=2)),
    "weak reference": (
        lambda: (kept := Plain(), weakref.ref(kept)),
        lambda it: it[1]().k,
        lambda it: setattr(it[0], "k", 2),
    ),
    "enum": (
        lambda: enum.Enum("Mode", {"A": (1,)}),
        lambda it: getattr(it["A"], "k", 1),
        lambda it: setattr(it.A, "k", 2),
    ),
    "queue": (queue.Queue, lambda it: 1 + it.qsize(), lambda it: it.put(0)),
    "deque": (lambda: collections.deque([1]), lambda it: it[0], lambda it: it.appendleft(2)),
    "parser": (parser, lambda it: it.getint("a", "k"), lambda it: it.set("a", "k", "2")),
    "text in memory": (io.StringIO, lambda it: 1 + len(it.getvalue()), lambda it: it.write("a")),
    "logger's level": (
        lambda: logging.Logger("own", logging.ERROR),
        lambda it: 1 + it.isEnabledFor(logging.INFO),
        lambda it: (it.setLevel(logging.INFO), it._cache.clear()),
    ),
    "script": (
        lambda: torch.jit.script(Scripted()),
        lambda it: it(torch.ones(())),
        assign("k", 2.0),
    ),
    "under no_grad": (
        lambda: (lambda table: (table, torch.no_grad()(lambda: table[0])))([1]),
        lambda it: it[1](),
        set_inner,
    ),
    "under another compiled function": (
        lambda: (lambda module: (module, compile(module)))(Scripted()),
        lambda it: it[1](torch.ones(())),
        lambda it: setattr(it[0], "k", 2.0),
    ),
    "under torch.compile": (
        lambda: (lambda module: (module, torch.compile(module, backend="eager")))(Scripted()),
        lambda it: it[1](torch.ones(())),
        lambda it: setattr(it[0], "k", 2.0),
    ),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(("make", "use", "change"), STATE.values(), ids=STATE)
def test_a_change_is_seen(make, use, change):
    state = make()
    fast, x = compile(lambda x: x * use(state)), torch.ones(())
    before = check_call(fast, fast.original, x)
    assert fast(x) == before
    assert fast.stats().compiles == 1
    change(state)
    assert check_call(fast, fast.original, x) != before


def test_only_the_entries_that_are_read_count():
    table, rows, seen = dict.fromkeys(range(LARGE), 1), [1, 2], set()
    fast = compile(lambda x: x * table[7] * rows[0] + (1 in seen), no_recompile=True)
    check_sizes(fast, [2])
    table[8], table["new"], rows[1] = 5, 5, 5
    seen.add(2)
    check_sizes(fast, [2])
    table[7] = 5
    with pytest.raises(dimguard.RecompileError, match=r"table\[7\] has changed"):
        fast(torch.ones(2))


def module_from(source, file):
    module = types.ModuleType("tuning")
    exec(builtins.compile(source, file, "exec"), vars(module))
    return module


@pytest.mark.parametrize(
    "file", ["/lib/site-packages/tuning.py", os.__file__, torch.__file__, "<stdin>"]
)
def test_where_code_lies_makes_no_difference(file):
    source = "GAIN = 2\ndef amplify(x):\n    print(f'{x.shape} {x}')\n    return x * GAIN"
    module = module_from(source, file)
    fast = compile(lambda x: module.amplify(x))
    fast(bounded(torch.ones(2)))
    module.GAIN = 5
    check_sizes(fast, [1, 9])


def test_a_setting_of_pytorchs_is_guarded():
    def function(x):
        return x * torch.are_deterministic_algorithms_enabled() + torch.is_inference_mode_enabled()

    fast = compile(function)
    check_sizes(fast, [2])
    with torch.inference_mode():
        check_sizes(fast, [2])
    torch.use_deterministic_algorithms(True)
    try:
        check_sizes(fast, [2])
    finally:
        torch.use_deterministic_algorithms(False)


EFFECTS = {
    "clock": lambda x: x * time.monotonic(),
    "date": lambda x: x * dt.datetime.now().second,
    "file": lambda x: x * len(pathlib.Path(__file__).read_text()),
    "folder": lambda x: x * os.path.exists("absent"),  # noqa: PTH110
    "entropy": lambda x: x * (uuid.uuid4().int % 2),
    "new generator": lambda x: x * random.Random().random(),
    "new NumPy generator": lambda x: x * np.random.default_rng().random(),
    "in a partial": lambda x: x * functools.partial(time.time)(),
    "called by C": lambda x: x * next(iter(time.time, None)),
    "seeding": lambda x: torch.manual_seed(0) and x,
}


@pytest.mark.parametrize("function", EFFECTS.values(), ids=EFFECTS)
def test_an_effect_that_cannot_be_guarded_names_its_line(function):
    with pytest.raises(dimguard.UnsupportedError, match="cannot be guarded") as raised:
        compile(function)(torch.ones(2))
    assert raised.value.where == f"{__file__}:{function.__code__.co_firstlineno}"


def test_a_file_may_be_read_once():
    lazy, cached = {}, functools.cache(pathlib.Path(__file__).read_text)

    def function(x):
        if not lazy:
            lazy["text"] = pathlib.Path(__file__).read_text()
        return x * len(lazy["text"]) + len(cached()) * random.Random(1).random()

    fast = compile(function)
    assert_same(fast(torch.ones(2)), function(torch.ones(2)))


@pytest.mark.parametrize(
    ("state", "change"),
    [
        ([3, 1], lambda it: heapq.heappush(it, 0)),
        ([1], lambda it: operator.iadd(it, [1])),
        ({"a": 1, "b": 2}, lambda it: it.pop(next(iter(it)))),
        (AttributeDict(k=0), lambda it: setattr(it, "k", it.k + 1)),
        (collections.Counter(), lambda it: it.update("a")),
        (np.zeros(2), lambda it: np.add(it[:1], 1, out=it[:1])),
        ({}, lambda it: it.update(total=it.get("total", torch.zeros(1)) + 1)),
    ],
)
def test_a_change_on_each_call_is_refused_and_taken_back(state, change):
    before = repr(state)
    with pytest.raises(dimguard.UnsupportedError, match="would not repeat"):
        compile(lambda x: (change(state), x)[1])(torch.ones(2))
    assert repr(state) == before


def test_compiling_patches_no_builtin():
    before, seen = dict(vars(builtins)), []

    class Spy(logging.Handler):
        def emit(self, record):
            seen.append(vars(builtins) == before and "type" not in globals())

    logger = logging.Logger("spy")
    logger.addHandler(Spy())
    tracer = sys.gettrace()
    check_sizes(
        compile(lambda x: logger.error("") or x * (type(x.size(0)) is int), policy="dynamic"), [3]
    )
    assert seen
    assert all(seen)
    assert sys.gettrace() is tracer


def test_a_cache_gets_what_an_eager_call_would_put_in_it():
    table = functools.lru_cache(maxsize=8)(lambda n: torch.arange(n))
    kept = table(7)
    fast = compile(lambda x: x + table(x.size(0)), policy="dynamic")
    for n in (2, 3, 2):
        assert fast(torch.ones(n)).tolist() == list(range(1, n + 1))
    assert table(7) is kept
    assert type(table(2)) is torch.Tensor
    table(2).add_(1)
    check_sizes(fast, [2])


def test_a_cache_keeps_no_fake_argument():
    doubled = functools.cache(lambda x: x * 2)
    assert compile(lambda x: doubled(x))(torch.ones(1)) == 2
    assert doubled.cache_info().currsize == 0


class Lazy(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("base", torch.arange(3.0))
        self.tables = None

    @functools.cached_property
    def shift(self):
        return torch.tensor([2.0, 3.0, 4.0])

    @property
    @functools.cache  # noqa: B019
    def scale(self):
        return torch.ones(3) * 3

    def forward(self, x):
        if self.tables is None:
            self.tables = self.base.cos(), self.base.clone().sin_()
        return x * self.tables[0] * self.scale + self.tables[1] + self.shift


def test_a_lazy_table_is_filled_as_in_eager():
    module = Lazy()
    fast = compile(module)
    fast(bounded(torch.ones(2, 3)))
    assert_same(module.tables, (module.base.cos(), module.base.sin()))
    assert type(module.shift) is type(module.scale) is torch.Tensor
    module.base.add_(1)  # Eager mode would not compute the tables again.
    check_sizes(fast, [1, 9], 3)
    assert fast.stats().compiles == 1


def test_a_trial_at_another_size_leaves_no_change():
    warned = {}

    def function(x):
        if x.size(0) == 1 and not warned.get("one"):
            warned["one"] = bool(re.match(r"\w+ once", "only once"))
        return x * 2

    fast = compile(function)
    fast(bounded(torch.ones(4)))
    assert warned == {}
    assert fast(torch.ones(1)) == 2
    assert fast.stats().compiles == 1


def test_a_module_that_is_first_imported_in_a_capture_gets_real_tensors(tmp_path, monkeypatch):
    (tmp_path / "late_tables.py").write_text("import torch\nTABLE = torch.arange(2) * 2\n")
    monkeypatch.syspath_prepend(tmp_path)

    def function(x):
        import late_tables

        return x + late_tables.TABLE

    assert compile(function)(torch.ones(2)).tolist() == [1, 3]
    assert type(sys.modules.pop("late_tables").TABLE) is torch.Tensor


def test_what_the_function_makes_for_itself_is_no_state():
    def function(x):
        @dataclasses.dataclass
        class Local:
            items: list

        def count():
            nonlocal total
            total += 1
            return total

        total, local, Local.extra = 0, Local([]), 3
        local.items += [count(), count(), Local.extra]
        return nn.Sequential(nn.ReLU(), nn.Softmax(0))(x) * sum(local.items)

    check_sizes(compile(function), [2])


@pytest.mark.parametrize(
    "ask",
    [
        lambda x: isinstance(x, nn.Parameter),
        lambda x: type(x) is nn.Parameter,
        lambda x: x.__class__ is not torch.Tensor,
    ],
)
def test_an_input_is_of_its_own_class(ask):
    fast = compile(lambda x: x + ask(x))
    assert [fast(x).item() for x in (torch.ones(1), nn.Parameter(torch.ones(1)))] == [1, 2]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, held, tags: x * tags.get(id(x), 1), "by its identity"),
        (lambda x, held, tags: x * (id(x) == id(held)), "also held"),
        (lambda x, held, tags: setattr(x, "tag", 1), "setting `tag`"),
    ],
)
def test_an_inputs_identity_is_not_mistaken(function, words):
    held = torch.ones(1)
    tags = {id(held): 2}
    with pytest.raises(dimguard.UnsupportedError, match=words):
        compile(lambda x: function(x, held, tags))(held)


def test_an_argument_that_the_function_also_holds_is_not_taken_for_another():
    held = Plain()
    table = {held: 2}
    for function in (lambda x, it: x * (it is held), lambda x, it: x * table.get(it, 1)):
        check_call(compile(function), function, torch.ones(1), Plain())
        with pytest.raises(dimguard.UnsupportedError, match="Plain that it also holds"):
            compile(function)(torch.ones(1), held)


def test_text_that_is_stored_is_used():
    status = {}
    fast = compile(lambda x: status.update(rows=f"{len(x)} rows") or x * 2, policy="dynamic")
    for n in (3, 7):
        fast(torch.ones(n))
        assert status == {"rows": f"{n} rows"}
    with pytest.raises(dimguard.DataDependentError, match="makes text of"):
        compile(lambda x: status.update(rows=f"{x.sum()}"))(torch.ones(2))
    assert status == {"rows": "7 rows"}


def test_a_reset_is_repeated():
    owner = types.SimpleNamespace(found=[])
    fast = compile(lambda x: setattr(owner, "found", []) or x * 2)
    fast(torch.ones(1))
    owner.found.append(1)
    fast(torch.ones(1))
    assert owner.found == []


def test_an_open_file_is_not_read_once_and_for_all():
    with open(__file__) as file, pytest.raises(dimguard.UnsupportedError, match="uses the file"):  # noqa: PTH123
        compile(lambda x: x * len(next(file)))(torch.ones(1))


def test_the_functions_handlers_get_its_own_errors():
    table, row = {}, np.ones(1)

    def function(x):
        with contextlib.suppress(TypeError):
            return x * table[1, []]
        with contextlib.suppress(IndexError):
            return x * row[5]
        return x + 1

    check_sizes(compile(function), [2])


def test_autocast_inside_the_function_costs_no_recompile():
    layer = torch.autocast("cpu")(nn.Linear(2, 2).forward)
    fast = compile(layer, no_recompile=True)
    for _ in range(2):
        check_call(fast, layer, torch.ones(2), tolerance=1e-2)


def test_another_threads_change_is_not_taken_back():
    history, asked, done = [1.0], threading.Event(), threading.Event()

    class Pause(logging.Handler):
        def emit(self, record):
            asked.set()
            done.wait()

    logger = logging.Logger("pause")
    logger.addHandler(Pause())
    other = threading.Thread(target=lambda: (asked.wait(), history.append(3.0), done.set()))
    other.start()
    fast = compile(lambda x: (x * float(np.mean(history)), logger.error(""))[0])
    fast(torch.ones(()))
    other.join()
    assert history == [1.0, 3.0]
    assert fast(torch.ones(())) == 2


def test_a_call_is_not_served_from_another_threads_state(monkeypatch):
    scale = contextvars.ContextVar("scale")
    fast, route = compile(lambda x: x * scale.get()), Dispatcher._route

    def call_with(value):
        scale.set(value)
        return fast(torch.ones(()))

    def route_after_another(*args):
        monkeypatch.setattr(Dispatcher, "_route", route)
        other = threading.Thread(target=call_with, args=[3])
        other.start()
        other.join()
        return route(*args)

    monkeypatch.setattr(Dispatcher, "_route", route_after_another)
    assert call_with(2) == 2
