"""Arguments, results, mutation and gradients."""

import collections
import dataclasses
import gc
import os
import pickle
import threading
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from compare import assert_same, bounded, check_call, check_sizes
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import dimguard
from dimguard.torch import compile

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Batch:
    x: torch.Tensor
    history: list


def test_structures_in_and_out():
    def function(batch, *, options):
        batch.history.append(batch.x * options["scale"])
        return {"pair": Pair(batch.x + 1, None), "batch": batch, "max": batch.x.max(0)}

    fast, batch = compile(function), Batch(torch.randn(3), [])
    for _ in range(2):
        result = check_call(fast, function, batch, options={"scale": 0.5, "name": "a"})
        assert result["batch"] is batch


def test_numbers_are_guarded():
    def function(x, k, scale, flag):
        return (x[:k] * scale if flag else x + k), k + 1

    fast, x = compile(function), torch.arange(6)
    for args in [(2, 1.0, True), (3, 1.0, True), (-1, 1.0, True), (3, 1, True), (3, 1.0, False)]:
        check_call(fast, function, x, *args)
    signed = compile(lambda x, zero: 1 / (x * zero))
    assert [signed(torch.ones(()), zero).item() for zero in (0.0, -0.0)] == [torch.inf, -torch.inf]


def test_too_many_forms_of_call():
    fast = compile(torch.mul, max_variants=2)
    fast(torch.ones(2), 0.5), fast(torch.ones(2), 1.5)
    with pytest.raises(dimguard.LimitError, match=r"pass torch.tensor\(x1\)"):
        fast(torch.ones(2), 2.5)
    fast = compile(torch.neg, no_recompile=True)
    fast(torch.ones(2))
    with pytest.raises(dimguard.RecompileError):
        fast(torch.ones(2, 2))


def test_one_tensor_passed_twice():
    fast, x = compile(lambda a, b: a + 1 if a is b else a - b), torch.randn(3)
    for other in (x, torch.randn(3)):
        check_call(fast, fast.original, x, other)


def test_a_result_is_not_the_input_unless_it_is_in_eager():
    x = torch.ones(2, 3)
    same, copied = compile(lambda x: (x, x.to(torch.float32, copy=True)))(x)
    assert same is x
    assert copied.data_ptr() != x.data_ptr()


def update_views(x):
    y = x * 2
    y[:, 1:].add_(1).mul_(y[:, :1])
    y.view(-1)[::2] = 0
    y[y > 1] = -1
    copied = y.t().reshape(-1)
    copied += 1
    return torch.relu_(y).unsqueeze_(0), copied, torch.add(x, 1, out=torch.empty_like(x))


def update_input(x):
    x[:, 0] += 1
    return x.mul_(2).sum()


@pytest.mark.parametrize("function", [update_views, update_input])
def test_in_place_ops(function):
    fast = compile(function, cover=True)
    fast(bounded(torch.ones(4, 3)))
    check_sizes(fast, [1, 2, 5], 3)


@pytest.mark.parametrize(
    ("function", "x", "words"),
    [
        (lambda x: torch.linalg.inv(x), torch.eye(2), "linalg_inv"),
        (torch.poisson, torch.eye(2), "aten::poisson"),
        (lambda x: x * 1j, torch.eye(2), "complex"),
        (lambda x: x.t_(), torch.eye(2), "aten::t_"),
        (lambda x: x * x.stride(0), torch.eye(2).t(), "by strides"),
        (lambda x: x * x.data_ptr(), torch.eye(2), "`data_ptr`"),
        (lambda x: x.requires_grad_(), torch.eye(2), "`requires_grad_`"),
        (lambda x: torch.from_numpy(np.ones(2)).add_(x), torch.ones(2), "NumPy array's memory"),
        (lambda x: torch.Tensor([x[0]]), torch.ones(2), "past the dispatcher"),
        (lambda x: lambda: x, torch.ones(2), "function"),
        (lambda x: setattr(x + 1, "data", x), torch.eye(2), "`data`"),
        (lambda x: torch.set_grad_enabled(True) and x, torch.eye(2), "grad mode"),
        (lambda x: {x + 1}, torch.eye(2), "set"),
        (lambda x: x, torch.eye(2).to_sparse(), "sparse"),
        (lambda x: x, torch.eye(2, device="meta"), "on meta"),
    ],
)
def test_what_is_not_supported_is_named(function, x, words):
    with pytest.raises(dimguard.UnsupportedError, match=words):
        compile(function)(x)


def test_results_that_alias_each_other():
    whole, part = compile(lambda x: (y := x * 2, y.view(2, 2)[1]))(torch.ones(4))
    part.add_(100)
    assert whole.tolist() == [2, 2, 102, 102]


def scale_a_copy_or_a_view(x):
    y = x * 2
    y.t().contiguous().add_(1)
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.contiguous(),
        lambda x: x * 2 if x.is_contiguous() else x * 3,
        scale_a_copy_or_a_view,
        lambda x: x.flatten().mul_(2) + 1,
        lambda x: x.add_(1).reshape(-1) * 2,
    ],
)
def test_a_function_that_can_tell_sees_the_layout_of_its_input(function):
    fast = compile(function)
    for view in (lambda base: base[:2], lambda base: base[:, :2], torch.t):
        base = torch.randn(3, 3)
        twin = base.clone()
        got, wanted = fast(view(base)), function(view(twin))
        assert_same((got, base), (wanted, twin))
        assert (got.data_ptr() == base.data_ptr()) == (wanted.data_ptr() == twin.data_ptr())


LAYOUTS = [
    lambda base: base,
    lambda base: base.transpose(1, 2),
    lambda base: base.repeat(1, 2, 1, 1)[:, :2],
    lambda base: base.contiguous(memory_format=torch.channels_last),
]


@pytest.mark.parametrize(
    "function",
    [lambda x: x * 2, lambda x: x.mT.sin(), lambda x: x.mT.contiguous() + 1, nn.Conv2d(2, 3, 1)],
)
def test_results_are_laid_out_as_in_eager(function):
    fast = compile(lambda x: function(x), dims={"x[0]": (1, 8)})
    for layout in LAYOUTS:
        x = layout(torch.randn(3, 2, 2, 4))
        assert check_call(fast, function, x).stride() == function(x).stride()
    assert fast.stats().compiles == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[0].mT,
        lambda x: x.reshape(3, 2, 8),
        lambda x: x.transpose(1, 2).flatten(1, 2),
        lambda x: x.permute(0, 2, 3, 1).contiguous(),
        lambda x: x.view(3, 2, 2, 2, 2),
    ],
)
def test_a_result_shares_an_inputs_memory_as_in_eager(function):
    fast = compile(function)
    for layout in LAYOUTS:
        x = layout(torch.randn(3, 2, 2, 4))
        got, wanted = fast(x), function(x)
        assert_same(got, wanted)
        assert (got.data_ptr() == x.data_ptr()) == (wanted.data_ptr() == x.data_ptr())


def test_a_function_that_asks_sees_what_requires_grad():
    module = nn.Linear(2, 2)
    fast = compile(lambda x: torch.full([], module(x).requires_grad))
    with torch.enable_grad():
        assert fast(torch.ones(2))
        module.requires_grad_(False)
        assert not fast(torch.ones(2))
        assert fast(torch.ones(2, requires_grad=True))


def test_an_input_that_the_function_could_tell_from_its_fake_is_refused():
    held, history = torch.ones(2), []
    with pytest.raises(dimguard.UnsupportedError, match="`is` would be wrong"):
        compile(lambda x: x * 2 if x is held else x)(held)
    with pytest.raises(dimguard.UnsupportedError, match="list that it is given and also holds"):
        compile(lambda given: given.append(1) or len(history))(history)
    held.scale = 3
    with pytest.raises(dimguard.UnsupportedError, match="attribute `scale`"):
        compile(lambda x: x * getattr(x, "scale", 1))(held)


def test_a_trace_or_a_mode_does_not_miss_the_ops():
    fast = compile(torch.neg)
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(lambda x: fast(x), torch.ones(2))
    assert traced(torch.full([2], 3.0)).tolist() == [-3, -3]
    with pytest.raises(dimguard.UnsupportedError, match="would not see the ops"):
        make_fx(lambda x: fast(x))(torch.ones(2))


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_fork_waits_only_until_another_threads_capture_ends():
    began = threading.Event()

    def slow(x):
        began.set()
        time.sleep(0.1)
        return x * 2

    fast = compile(slow, threads=1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fast, torch.ones(2))
        began.wait()
        if (child := os.fork()) == 0:
            try:
                os._exit(int(fast(torch.ones(2, 3)).sum()))  # A torn child could not compile.
            finally:
                os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 12


def test_catching_a_need_for_data_changes_nothing():
    def function(x):
        try:
            return x if x.sum() > 0 else -x
        except RuntimeError:
            return x

    with pytest.raises(dimguard.DataDependentError):
        compile(function)(-torch.ones(2))


def test_catching_a_refusal_changes_nothing():
    def function(x):
        try:
            return torch.linalg.inv(x)
        except Exception:
            return x

    with pytest.raises(dimguard.UnsupportedError, match="linalg_inv"):
        compile(function)(torch.eye(2) * 2)


def test_float64_keeps_its_precision():
    def function(k):
        x = k / 3
        return x, k.sin(), torch.add(x, 0.1, alpha=0.3), torch.arange(0.1, 1, 0.3), x.var()

    torch.set_default_dtype(torch.float64)
    try:
        check_call(compile(function), function, torch.arange(5), tolerance=1e-14)
    finally:
        torch.set_default_dtype(torch.float32)


def test_tensors_that_overlap_see_each_others_changes():
    base = torch.zeros(4)
    tail = base[2:]

    def function(x, y):
        base.add_(1)
        x.mul_(2)
        return tail + y

    fast, x = compile(function), torch.ones(3)
    assert fast(x, x[1:]).tolist() == [3, 3]
    assert fast(x, torch.ones(2)).tolist() == [3, 3]
    assert fast(base[1:], torch.ones(2)).tolist() == [7, 7]


def test_a_branch_on_data_names_its_line():
    def function(x):
        return x if x.sum() > 0 else -x

    with pytest.raises(dimguard.DataDependentError) as raised:
        compile(function)(torch.ones(2))
    assert raised.value.where == f"{__file__}:{function.__code__.co_firstlineno + 1}"


def test_a_path_for_compilers_is_taken_where_the_eager_one_needs_data():
    def function(x):
        return x * 2 if torch.compiler.is_compiling() or x.any() else x

    check_sizes(compile(function), [3])
    assert not torch.compiler.is_compiling()


def test_a_path_for_compilers_is_taken_where_the_eager_one_breaks_the_bounds():
    def function(x):
        return x + x if x.size(0) == 1 and not torch.compiler.is_compiling() else x * 2

    fast = compile(function, dims={"x[0]": (1, 8)})
    check_sizes(fast, [3, 1, 8])
    assert fast.stats().compiles == 1


def test_sizes_from_data_and_checks_on_them():
    def function(x):
        kept = x[x > 0]
        torch._check(kept.size(0) >= 2)
        return kept[1] + torch.arange((x < 0).sum().item()), kept.size(0)

    fast = compile(function)
    for values in ([1.0, -1, 2, 3], [-1.0, 5, -2, 6]):
        check_call(fast, function, torch.tensor(values))
    with pytest.raises(dimguard.InputError, match=">= 2"):
        fast(torch.tensor([1.0, 0, 0, 0]))
    assert fast.stats().compiles == 1


class Doubles(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)


@pytest.mark.parametrize("function", [nn.Linear(3, 3), torch.sin, Doubles.apply])
def test_gradients_are_never_lost_in_silence(function):
    with torch.enable_grad():
        x = torch.ones(3, requires_grad=not isinstance(function, nn.Module))
        y = compile(function)(x)
        assert_same(y, function(x))
        with pytest.raises(dimguard.UnsupportedError, match="backward pass"):
            (y.sum() + torch.ones((), requires_grad=True)).backward()


def test_results_that_need_no_gradient_have_none():
    with torch.enable_grad():
        x = torch.ones(3, requires_grad=True)
        for function in (lambda x: x.detach() * 2, torch.no_grad()(lambda x: x * 2)):
            assert not compile(function)(x).requires_grad
        with pytest.raises(dimguard.UnsupportedError, match="lose the gradient of the input 'x'"):
            compile(lambda total, x: total.add_(x))(torch.zeros(3), x)


def test_modes():
    module = nn.Linear(3, 3)
    fast = compile(module)
    with torch.inference_mode():
        check_sizes(fast, [2], 3)
        check_sizes(compile(torch.inference_mode()(lambda x: module(x)[0].t())), [2], 3)
    with torch.autocast("cpu"):
        check_call(fast, module, torch.randn(2, 3), tolerance=1e-2)


def test_compiled_functions_nest_and_are_methods():
    inner = compile(torch.sin)

    class Outer(nn.Module):
        @compile
        def forward(self, x):
            return inner(x) + 1

    check_call(Outer(), lambda x: x.sin() + 1, torch.randn(3))


def test_a_pickle_keeps_the_bounds():
    fast = compile(nn.Linear(3, 3))
    fast(bounded(torch.ones(2, 3), 1, 4))
    copied = pickle.loads(pickle.dumps(fast))
    check_sizes(copied, [1, 4], 3)
    with pytest.raises(dimguard.ConstraintViolationError):
        copied(torch.ones(5, 3))


def test_threads_share_a_function():
    fast = compile(lambda x: x * 2, policy="static")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: check_sizes(fast, [n % 4 + 1]), range(16)))
    assert fast.stats().compiles == 4


def test_a_module_that_holds_its_compiled_form_is_freed():
    module = nn.Linear(3, 3)
    module.fast = compile(module)
    module.fast(torch.ones(3))
    alive = weakref.ref(module)
    del module
    gc.collect()
    assert alive() is None
