"""Training through torch.compile(backend="dimguard"), against eager PyTorch from the same seed."""

import copy
import gc
from functools import partial

import pytest
import torch
from compare import assert_same
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import dimguard.torch._training
from dimguard.torch._hooks import registry


@pytest.fixture(autouse=True)
def _with_gradients(_seeded_and_without_gradients):
    with torch.enable_grad():
        yield


@pytest.fixture
def graphs(monkeypatch):
    made, make = [], dimguard.torch._training.Graph
    monkeypatch.setattr(
        dimguard.torch._training, "Graph", lambda *args: made.append(make(*args)) or made[-1]
    )
    return made


class Transformer(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16, padding_idx=0), nn.Embedding(32, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 24, dropout, "gelu", batch_first=True)
        self.head = nn.Linear(16, 50)

    def forward(self, ids):
        x = self.words(ids) + self.places(torch.arange(ids.size(1)))
        logits = self.head(self.layer(x))
        return functional.cross_entropy(logits.flatten(0, 1), ids.roll(1, 1).flatten())


def trained(model, call, batches):
    torch.manual_seed(1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for each in batches:
        optimizer.zero_grad()
        call(each).backward()
        optimizer.step()
    return dict(model.state_dict())


@pytest.mark.parametrize("dropout", [0.0, 0.2])
def test_twenty_steps_on_varying_batches_give_eagers_weights(dropout, graphs):
    model = Transformer(dropout)
    twin, start = copy.deepcopy(model), model.head.weight.detach().clone()
    batches = [torch.randint(50, (2 + step % 5, 3 + step * 7 % 23)) for step in range(20)]
    fast = torch.compile(model, backend="dimguard", fullgraph=True)
    assert_same(trained(model, fast, batches), trained(twin, twin, batches), 1e-4)
    assert (model.head.weight - start).abs().max() > 0.05
    # Dynamo's static and dynamic graph, each forward and backward, as under any backend.
    assert [each.compiled.stats().compiles for each in graphs] == [1, 1, 1, 1]


def check_gradients(function, *sizes, dynamic=True):
    fast = torch.compile(function, backend="dimguard", fullgraph=True, dynamic=dynamic)
    parameters = list(function.parameters()) if isinstance(function, nn.Module) else []
    for size in sizes:
        x, found = torch.randn(size, requires_grad=True), []
        for call in (fast, function):
            torch.manual_seed(2)
            y = call(x)
            weights = torch.linspace(-1, 2, y.numel()).view(y.shape)
            found.append((y, torch.autograd.grad(y, [x, *parameters], weights)))
        assert_same(*found, 1e-4)


def grouped_attention(x):
    key = x[:, :2] * 0.5
    return functional.scaled_dot_product_attention(x, key, key + 1, is_causal=True, enable_gqa=True)


def masked_attention(x):
    mask = torch.arange(x.size(2)).unsqueeze(1) > torch.arange(x.size(2))  # No key in row 0.
    return functional.scaled_dot_product_attention(x, x * 2, x.sin(), mask, scale=0.3)


def checkpointed(x):
    return checkpoint(lambda y: functional.dropout(y.sin(), 0.5).exp(), x, use_reentrant=False)


LAYERS = {
    "convolution": lambda: nn.Conv2d(4, 6, (3, 2), stride=(2, 3), padding=(1, 2), dilation=(1, 2)),
    "grouped convolution": lambda: nn.Conv2d(4, 8, 3, padding=1, groups=2, bias=False),
    "transposed convolution": lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
    "maximum": lambda: nn.MaxPool2d(3, 2, 1),
    "average": lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "average without padding": lambda: nn.AvgPool2d((3, 2), 2, 1, count_include_pad=False),
    "adaptive average": lambda: nn.AdaptiveAvgPool2d((3, 4)),
    "group norm": lambda: nn.GroupNorm(2, 4),
    "dropout of channels": lambda: nn.Dropout2d(0.5),
    "dropout of a transpose": lambda: lambda x: functional.dropout(x.transpose(1, 3), 0.5),
    "dropout under a checkpoint": lambda: checkpointed,
    "grouped attention": lambda: grouped_attention,
    "masked attention": lambda: masked_attention,
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_gradients_at_two_sizes(make):
    check_gradients(make(), (2, 4, 9, 8), (3, 4, 10, 8))


@pytest.mark.parametrize("pool", [nn.AvgPool2d(3, 2, 1), nn.AdaptiveAvgPool2d((2, 3))])
def test_an_infinite_gradient_stays_in_its_window(pool):
    x = torch.randn(1, 1, 4, 5, requires_grad=True)
    weights = torch.tensor([[[[1, torch.inf, 2], [3, 4, 5]]]])
    calls = torch.compile(pool, backend="dimguard"), pool
    assert_same(*(torch.autograd.grad(call(x), x, weights) for call in calls))


def test_a_compiled_step_of_an_optimizer():
    weights, x = [], torch.randn(3, 5)
    for wrap in (lambda step: torch.compile(step, backend="dimguard"), lambda step: step):
        weights.append(nn.Parameter(torch.ones(5)))
        step = wrap(torch.optim.AdamW(weights[-1:], 0.1).step)
        for gradient in x:
            weights[-1].grad = gradient.clone()
            step()
    assert_same(*weights)


def test_running_statistics_and_a_break_in_the_graph():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.norm, self.last = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1)

        def forward(self, x):
            x = self.norm(self.first(x)).relu_()
            return self.last(x if x.mean() > 0.4 else -x).square().mean()

    model = Model()
    twin, batches = copy.deepcopy(model), [torch.randn(n, 3) for n in (4, 6, 5, 2, 9)]
    fast = torch.compile(model, backend="dimguard")
    assert_same(trained(model, fast, batches), trained(twin, twin, batches), 1e-4)


def test_autocast_and_a_constant():
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 1))

    def loss(x):
        with torch.autocast("cpu"):
            return (model(x) * torch.tensor([1.0, -2.0])).float().square().mean()

    x, calls = torch.randn(5, 8), (torch.compile(loss, backend="dimguard"), loss)
    # Four roundings to bfloat16's 8 bits.
    assert_same(*(torch.autograd.grad(call(x), [*model.parameters()]) for call in calls), 2**-5)


def test_a_view_of_an_input_and_a_change_to_one():
    def function(x, counts):
        counts += 1
        return x.t()[1:], x * counts

    x, counts = torch.randn(3, 2, requires_grad=True), torch.ones(2)
    view, product = torch.compile(function, backend="dimguard")(x, counts)
    (view.sum() + product.sum()).backward()
    assert (view.data_ptr(), view.stride()) == (x.t()[1:].data_ptr(), (1, 2))
    assert (counts.tolist(), x.grad.tolist()) == ([2, 2], [[2, 3]] * 3)


def heads(x, shared, first, second):
    a, b = (x * shared).chunk(2, 1)
    return (a * first).sum(), (b * second).abs().sqrt().t(), x.sum(0) * shared


def test_an_output_that_the_loss_ignores_gives_no_gradient(graphs):
    fast = torch.compile(heads, backend="dimguard", dynamic=True)
    for rows, used in [(3, [0]), (5, [0]), (5, [1, 2])]:
        x, found = torch.rand(rows, 4) + 1, []
        x[0, 3] = 1 in used  # The root's slope at 0 is infinite, and would make NaN of a zero.
        for call in (fast, heads):
            weights = [torch.full([n], 2.0, requires_grad=True) for n in (4, 2, 2)]
            outputs = call(x, *weights)
            sum(outputs[k].sum() for k in used).backward()
            found.append([each.grad for each in weights])
        assert_same(*found)
        assert [each is None for each in found[0]] == [False, 0 not in used, 1 not in used]
    assert [each.compiled.stats().compiles for each in graphs] == [1, 1, 1]


def test_no_gradient_passes_through_a_break_in_the_graph_or_a_changed_input():
    def function(total, u, v, w):
        early = u.exp()
        torch._dynamo.graph_break()
        total += v.sin()
        return early.cos(), w * w

    weights = [torch.ones(2, requires_grad=True) for _ in range(3)]
    torch.compile(function, backend="dimguard")(torch.zeros(2), *weights)[1].sum().backward()
    assert_same([each.grad for each in weights], [None, None, torch.full([2], 2.0)])


def test_no_hook_is_called_for_what_only_an_ignored_output_uses(monkeypatch):
    def two_heads(x, y, z, shared):
        return x * 2, y * z * shared

    def calls_under(call):
        calls = []

        def noted(name, x):
            x.register_hook(lambda gradient: calls.append((name, gradient.tolist())))
            return x

        x, y, z, shared = (noted(k, torch.ones(1, requires_grad=True)) for k in range(4))
        layer, hooks = nn.Tanh(), dict(z._backward_hooks)
        layer.register_full_backward_hook(lambda *_: calls.append(("layer", None)))
        y = noted("input", layer(noted("gone", y * 2) + 1))
        y.grad_fn.register_prehook(lambda _: calls.append(("node", None)))
        (call(x, y, z, shared)[0] + shared * 3).backward()
        assert z._backward_hooks == hooks
        return sorted(calls)

    fast = torch.compile(two_heads, backend="dimguard")
    assert calls_under(fast) == calls_under(two_heads) == [(0, [2]), (3, [3])]
    monkeypatch.setattr(gc, "get_objects", None)  # A step that adds no hook must not search.
    monkeypatch.setattr(registry, "_known_handles", torch.utils.hooks.RemovableHandle.next_id)
    for _ in range(2):
        x = torch.ones(1, requires_grad=True)
        fast(x, x * 2, *(torch.ones(1, requires_grad=True) for _ in range(2)))[0].backward()
        assert x.grad == 2


def test_a_hook_still_gets_none_where_eager_gives_it():
    def two_heads(x, y):
        return x * 2, y * 3

    def calls_under(call):
        calls, x = [], torch.ones(4, requires_grad=True)
        used, ignored = x.chunk(2)
        outside, unused = x.chunk(2)
        stopped = x * 2
        for name, each in [("ignored", ignored), ("unused", unused), ("stopped", stopped)]:
            each.register_hook(lambda gradient, name=name: calls.append((name, gradient)))
        loss = call(used, ignored * 1)[0].sum() + outside.sum() + Stopped.apply(stopped).sum()
        loss.backward()
        return sorted(calls)

    wanted = [("ignored", None), ("stopped", None), ("unused", None)]
    assert calls_under(torch.compile(two_heads, backend="dimguard")) == wanted
    assert calls_under(two_heads) == wanted


def test_an_optimizer_in_backward_leaves_what_only_an_ignored_output_uses():
    weights = [torch.ones(1, requires_grad=True) for _ in range(3)]
    for each in weights:
        each.grad = torch.ones(1)
        each.register_post_accumulate_grad_hook(lambda x: (x.data.sub_(x.grad), None)[1])
    fast = torch.compile(lambda x, y, shared: (x * 2, y * shared), backend="dimguard")
    (fast(*weights)[0] + weights[2] * 3).backward()
    assert [each.item() for each in weights] == [-2, 1, -3]


class Stopped(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())
    backward = staticmethod(lambda *_: None)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 1, x * 1

    @staticmethod
    def backward(context, first, second):
        return first + second


def test_a_function_before_a_returned_view_still_gets_zeros():
    x = torch.ones(3, requires_grad=True)
    fast = torch.compile(lambda y: (y[1:], y.sin()), backend="dimguard")
    fast(Doubled.apply(x)[0][:2])[0].sum().backward()
    assert x.grad.tolist() == [0, 1, 0]


class Affine(torch.autograd.Function):
    """Zeros give it gradients that are not zero, and one is constant."""

    @staticmethod
    def forward(context, x, y, z):
        return x * 1, y * 1

    @staticmethod
    def backward(context, first, second):
        return first * (second + 3), second, torch.full([2], 5.0)


def gradients_from(outputs_of, used):
    weights = [torch.ones(2, requires_grad=True) for _ in range(6)]
    outputs_of(*weights)[used].sum().backward()
    return [None if each.grad is None else each.grad[0].item() for each in weights]


def doubled_again(*values):
    return checkpoint(lambda *inner: tuple(x * 2 for x in inner), *values, use_reentrant=True)


def test_a_function_inside_the_graph_runs_whole_or_not_at_all():
    def function(a, b, c, d, e, _):
        return *Affine.apply(a, b, c), *doubled_again(d, e)

    fast = torch.compile(function, backend="dimguard")
    for used, wanted in [(0, [3, 0, 5, None, None, None]), (2, [None, None, None, 2, 0, None])]:
        assert gradients_from(fast, used) == gradients_from(function, used) == wanted


def test_a_function_before_the_graph_runs_only_for_an_output_that_is_used():
    def inner(x, y):
        return x * 2, y * 3

    def outer(call, a, b, c, d, e, f):
        return call(f, Affine.apply(a, b, c)[0] + doubled_again(d, e)[0])

    for call in (inner, torch.compile(inner, backend="dimguard", dynamic=True)):
        assert gradients_from(partial(outer, call), 0) == [None] * 5 + [2]
        weights = [torch.ones(2, requires_grad=True) for _ in range(6)]
        first, second = outer(call, *weights)
        first.sum().backward(retain_graph=True)
        second.sum().backward()
        assert [each.grad[0] for each in weights] == [9, 0, 5, 6, 0, 2]


class Lazy(Doubled):
    @staticmethod
    def forward(context, x):
        context.set_materialize_grads(False)
        return x * 1, x * 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [(torch.copysign, "depends on no output"), (lambda x, w: Lazy.apply(w)[0], "Dynamo drops")],
)
def test_an_ignored_output_whose_part_is_unclear_is_refused(make, cause):
    fast = torch.compile(lambda x, w: (x * 2, make(x, w)), backend="dimguard")
    outputs = fast(*(torch.ones(2, requires_grad=True) for _ in range(2)))
    with pytest.raises(dimguard.UnsupportedError, match=cause):
        outputs[0].sum().backward()


def test_a_function_that_wants_none_for_a_result_unused_inside_is_refused():
    x = torch.ones(2, requires_grad=True)
    result = torch.compile(lambda x: Lazy.apply(x)[0].sin(), backend="dimguard")(x)
    with pytest.raises(dimguard.UnsupportedError, match="a Function with several results"):
        result.sum().backward()


@pytest.mark.parametrize(
    "function",
    [lambda x, w: (x * 2).exp() + w, lambda x, w: x @ w.t(), lambda x, w: x.sin() @ w.t()],
    ids=["no input saved", "a view saved", "one input saved"],
)
def test_a_second_derivative_is_refused(function):
    x, w = (torch.randn(3, 3, requires_grad=True) for _ in range(2))
    loss = torch.compile(function, backend="dimguard")(x, w).sum()
    with pytest.raises(dimguard.UnsupportedError, match="create_graph"):
        torch.autograd.grad(loss, x, create_graph=True)


def test_a_backward_op_that_is_missing_is_named():
    fast = torch.compile(lambda x: functional.max_pool3d(x, 2).sum(), backend="dimguard")
    with pytest.raises(dimguard.UnsupportedError, match="max_pool3d_with_indices_backward"):
        fast(torch.randn(1, 1, 2, 2, 2, requires_grad=True)).backward()
