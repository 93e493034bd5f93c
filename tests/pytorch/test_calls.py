"""Arguments, results, state, mutation and gradients."""

import collections
import dataclasses
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from compare import assert_same, bounded, check_call, check_sizes
from torch import nn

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
    with pytest.raises(dimguard.LimitError, match="passed as a tensor"):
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
    fast = compile(lambda x: x * factors.tolist()[0] * factors[1].item())
    check_sizes(fast, [2])
    factors.add_(1)
    check_sizes(fast, [2])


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


@pytest.mark.parametrize(
    ("function", "x", "words"),
    [
        (lambda x: torch.linalg.inv(x), torch.eye(2), "linalg_inv"),
        (lambda x: nn.functional.dropout(x, 0.5), torch.eye(2), "aten::dropout"),
        (lambda x: x + torch.rand(2), torch.eye(2), "aten::rand"),
        (lambda x: x * 1j, torch.eye(2), "complex64"),
        (lambda x: x.t_(), torch.eye(2), "aten::t_"),
        (lambda x: x.contiguous().add_(1), torch.eye(2)[:, 0], "input 'x'"),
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


def test_a_list_that_would_keep_a_fake_tensor_is_refused_and_left_alone():
    module = nn.Identity()
    module.seen = [1]
    with pytest.raises(dimguard.UnsupportedError, match=r"Identity\.seen"):
        compile(lambda module, x: module.seen.append(x + 1))(module, torch.ones(3))
    assert module.seen == [1]


def test_results_that_alias_each_other():
    whole, part = compile(lambda x: (y := x * 2, y.view(2, 2)[1]))(torch.ones(4))
    part.add_(100)
    assert whole.tolist() == [2, 2, 102, 102]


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
