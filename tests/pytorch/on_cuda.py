"""CUDA tensors, against eager PyTorch on the same device. That is the emulator, which must be in
LD_LIBRARY_PATH as test_cuda.py arranges, unless DIMGUARD_TEST_GPU=hardware."""

import copy
import os

import pytest
import torch
from compare import assert_same, bounded, check_call
from torch import nn
from torch.nn import functional

import dimguard
from dimguard.torch import compile
from dimguard.torch._callees import has_effect

IS_EMULATED = os.environ.get("DIMGUARD_TEST_GPU") != "hardware"
BUSY_CYCLES = 500_000_000  # Keeps a real stream waiting for a good part of a second.

aten = torch.ops.aten
torch.backends.cudnn.allow_tf32 = False
if IS_EMULATED:
    import emulated_cuda

    emulated_cuda.install()


def randn(*sizes, **options):
    return torch.randn(sizes, **options).cuda()


def through_dynamo(function):
    return torch.compile(function, backend="dimguard", fullgraph=True, dynamic=True)


def check_once(function, *args, **options):
    return check_call(compile(function), function, *args, **options)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(20, 8), nn.Embedding(16, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, 0.0, batch_first=True)

    def forward(self, ids):
        return self.layer(
            self.words(ids) + self.places(torch.arange(ids.size(1), device=ids.device))
        )


def test_a_transformer_compiles_once_for_its_bounds():
    model = Encoder().cuda().eval()
    fast = compile(model, dims={"ids[1]": (2, 16)})
    for length in (5, 16):
        assert check_call(
            fast, model, torch.randint(20, (2, length)).cuda(), tolerance=1e-4
        ).is_cuda
    assert fast.stats().compiles == 1


@pytest.mark.parametrize("make", [compile, lambda x: compile(x, freeze=True), through_dynamo])
def test_weights_are_followed_through_changes_and_moves(make):
    model, x = nn.Linear(3, 4).cuda(), randn(5, 3)
    fast = make(model)
    check_call(fast, model, x)
    model.bias.add_(1)
    check_call(fast, model, x)
    check_call(fast, model.cpu(), x.cpu())


def test_the_device_picks_the_compiled_function():
    def function(x):
        return x + x.is_cuda, x.new_tensor([x.size(0)])

    fast, x = compile(function), torch.randn(3)
    for each in (x, x.cuda(), x, x.cuda()):
        check_call(fast, function, bounded(each))
    assert fast.stats().compiles == 2
    assert "the device of `x` changes" in str(fast.guards())


def test_another_current_gpu_is_another_function(monkeypatch):
    fast = compile(lambda x: x.to("cuda"), no_recompile=True)
    assert_same(fast(torch.ones(2)), torch.ones(2).cuda())
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    with pytest.raises(dimguard.RecompileError, match="the current GPU changes"):
        fast(torch.ones(2))


def test_a_weight_whose_device_alone_is_read_is_followed():
    model = nn.Linear(1, 1)
    fast = compile(lambda x: x.to(model.weight.device) + 1)
    assert_same(fast(torch.ones(2)), torch.full([2], 2.0))
    model.cuda()
    assert_same(fast(torch.ones(2)), torch.full([2], 2.0).cuda())


def test_tensors_of_the_host_mix_in_as_eager_allows():
    offset = torch.tensor(3.0)

    def function(x, scale, rows, n):
        y = x[rows] * scale + offset + torch.tensor([1.0, 2.0], device=x.device)
        return y, y.sum().cpu(), rows + n, rows.cuda(), rows[1:], (x > 0).sum().item()

    rows = torch.tensor([2, 0])
    results = check_once(function, randn(3, 2), torch.tensor(0.5), rows, 4)
    assert results[4].data_ptr() == rows[1:].data_ptr()
    with pytest.raises(RuntimeError, match="device"):
        compile(torch.add)(randn(2), torch.ones(2))


def test_writes_reach_inputs_and_buffers_and_results_alias_them():
    total = torch.zeros(3).cuda()

    def function(x, count):
        x[:, 1:].mul_(2)
        total.add_(x.sum(0))
        count += 1
        return x[1], total, x.t() * 2

    x, count = randn(3, 4)[:, 1:].t(), torch.zeros(())
    wanted = x * torch.tensor([1, 2, 2]).cuda()
    row, same, product = compile(function)(x, count)
    assert_same((x, total, count.item(), product), (wanted, wanted.sum(0), 1.0, wanted.t() * 2))
    assert (row.data_ptr(), same.data_ptr()) == (x[1].data_ptr(), total.data_ptr())
    assert product.stride() == (x.t() * 2).stride()


def test_a_returned_weight_is_an_alias_though_frozen():
    weights = torch.randn(3), randn(3)
    results = compile(lambda: [each[1:] for each in weights], freeze=True)()
    assert [x.data_ptr() for x in results] == [x[1:].data_ptr() for x in weights]


def test_sizes_from_data_and_empty_tensors():
    fast = compile(lambda x: x[x > 0])
    for x in (randn(7), randn(0), -randn(7).abs()):
        check_call(fast, fast.original, x)


def test_a_call_follows_what_the_current_stream_has_queued():
    model, x, later = nn.Linear(2, 2).cuda(), randn(3, 2), randn(3, 2)
    fast, bias = compile(model), model.bias + 1
    wanted = fast(later) + 1
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        x.copy_(later)
        model.bias.copy_(bias)
        assert_same(fast(x), wanted)


def test_a_result_may_be_dropped_while_a_stream_has_yet_to_read_it():
    fast, x, y, kept = compile(torch.neg), randn(64), randn(64), randn(64)
    fast(x)
    result = fast(x)
    address = result.data_ptr()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        kept.copy_(result)
    del result
    later = [fast(y) for _ in range(4)]
    assert address in [each.data_ptr() for each in later]
    torch.cuda.synchronize()
    assert_same(kept, -x)


@torch.library.custom_op("on_cuda::staged", mutates_args=["into"])
def staged(x: torch.Tensor, scale: torch.Tensor, into: torch.Tensor) -> torch.Tensor:
    assert (x.is_cuda, scale.is_cuda) == (True, False)
    result = torch.empty_like(x)
    scaled = x * scale
    torch.cuda._sleep(BUSY_CYCLES)
    into.copy_(x)
    return result.copy_(scaled)


staged.register_fake(lambda x, scale, into: torch.empty_like(x))


def test_a_custom_op_runs_on_the_current_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        check_once(lambda x, into: staged(x + 1, torch.tensor(2.0), into) - 1, randn(4), randn(4))


def test_cudas_autocast_is_followed():
    model, x = nn.Linear(4, 4).cuda(), torch.ones(2, 4).cuda()
    model.weight.fill_(0.5)
    model.bias.fill_(0.25)
    fast = compile(lambda x: (y := model(x), y.softmax(1)))
    with torch.autocast("cuda"):
        assert_same(fast(x), (torch.full((2, 4), 2.25).half().cuda(), x / 4))
    check_call(fast, fast.original, x)


def test_dropout_repeats_from_a_seed():
    def function(x):
        attended = functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
        return functional.dropout(x, 0.5), attended * 8

    fast, x, found = compile(function), torch.ones(1, 1, 16, 8).cuda(), []
    for _ in range(2):
        torch.manual_seed(1)
        found.append(fast(x))
    assert_same(*found)
    dropped, kept_keys = found[0]
    assert dropped.unique().tolist() == [0, 2]
    assert_same(kept_keys, kept_keys.round())
    assert kept_keys.unique().numel() > 1


@pytest.mark.parametrize("make", [nn.LSTMCell, nn.GRUCell, nn.LSTM])
def test_recurrent_layers(make):
    layer, x = make(3, 4), torch.randn(2, 3)
    wanted = torch.utils._pytree.tree_map(torch.Tensor.cuda, layer(x))
    assert_same(compile(layer.cuda())(x.cuda()), wanted)


def test_the_fused_attentions():
    def function(q, k, v, bias):
        return (
            aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)[0],
            aten._scaled_dot_product_cudnn_attention(q, k, v, None, False, 0.0, True)[0],
            aten._scaled_dot_product_efficient_attention(q, k, v, bias, False, scale=0.5)[0],
        )

    given = [torch.randn(1, 2, 8, 8) for _ in range(4)]
    causal = functional.scaled_dot_product_attention(*given[:3], is_causal=True).cuda()
    biased = functional.scaled_dot_product_attention(*given, scale=0.5).cuda()
    given = [each.cuda() for each in given]
    assert_same(compile(function)(*given), (causal, causal, biased))
    with pytest.raises(dimguard.UnsupportedError, match="only PyTorch's own kernels"):
        compile(lambda q: aten._scaled_dot_product_flash_attention(q, q, q)[1])(given[0])
    with pytest.raises(dimguard.Error, match="aligns a causal mask"):
        compile(function)(given[0][:, :, :4], *given[1:3], None)


def test_cudnns_batch_norm_updates_its_statistics():
    given = [torch.randn(4, 3, 2, 2), *(torch.rand(3) + 1 for _ in range(4))]
    moved = [each.cuda() for each in given]
    got = compile(lambda *args: torch.cudnn_batch_norm(*args, True, 0.1, 1e-5)[0])(*moved)
    wanted = functional.batch_norm(given[0], *given[3:], *given[1:3], True)
    assert_same([each.cpu() for each in (got, *moved)], [wanted, *given])


def test_resizing_takes_no_scale_at_which_the_kernels_disagree():
    check_once(lambda x: functional.interpolate(x, scale_factor=1.5), randn(1, 1, 5, 6))
    with pytest.raises(RuntimeError, match="keeps or doubles a size"):
        compile(lambda x: functional.interpolate(x, scale_factor=2.1))(randn(1, 1, 5, 6))


def flash_attention(x):
    return aten._scaled_dot_product_flash_attention(*[x[None, None]] * 3)


class Trained(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.AvgPool2d(2))

    def forward(self, x):
        y = self.layers(x)
        return functional.scaled_dot_product_attention(y, y, y, is_causal=True).sin().mean(), y


def test_training_gives_eagers_gradients_and_statistics():
    model, x, found = Trained().cuda(), randn(2, 1, 4, 16), []
    twin = copy.deepcopy(model)
    for module, call in [(model, torch.compile(model, backend="dimguard")), (twin, twin)]:
        with torch.enable_grad():
            call(x)[0].backward()
        found.append(([each.grad for each in module.parameters()], [*module.buffers()]))
    assert_same(*found, 1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.LSTMCell(8, 2).cuda(), "lstm_cell_backward_impl is not supported"),
        (lambda: flash_attention, "only PyTorch's own kernels"),
    ],
)
def test_training_through_a_fused_kernel_is_refused(make, message):
    fast, x = torch.compile(make(), backend="dimguard"), randn(2, 8).requires_grad_()
    with torch.enable_grad(), pytest.raises(dimguard.UnsupportedError, match=message):
        fast(x)[0].sum().backward()


def test_the_gradient_of_dropout_has_its_mask():
    x = torch.ones(64).cuda().requires_grad_()
    with torch.enable_grad():
        y = through_dynamo(lambda x: functional.dropout(x, 0.5))(x)
        y.sum().backward()
    assert y.unique().tolist() == [0, 2]
    assert_same(x.grad, y.detach())


def test_a_replay_and_an_export_take_weights_on_the_gpu():
    model, x = nn.Linear(3, 2).cuda(), randn(4, 3)
    fast = compile(model)
    check_call(fast, model, bounded(x))
    assert fast.replay([{"input[0]": 7}])["runs"][0]["compiles"] == 1
    [y] = dimguard.load(torch.export.export(model, (randn(4, 3),))).run([x.cpu()])
    assert_same(torch.from_numpy(y), model(x).cpu())


def waits(x):
    torch.Stream("cpu").synchronize()
    return x + 1


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (torch.neg, {"device": "cpu"}, "tensors are on cuda:0, and `device` is 'cpu'"),
        (lambda x: x.to("cuda:1"), {}, "uses cuda:0 and cuda:1"),
        (lambda x: (y := x.cpu(), y[1:]), {}, "returning aliases on cpu"),
        (waits, {}, "calls torch.synchronize"),
        (lambda x: x + x.is_pinned(), {}, "is_pinned"),
    ],
)
def test_what_cannot_be_right_is_refused(function, options, message, monkeypatch):
    # Before it fakes a tensor on a GPU, PyTorch makes a real one there.
    monkeypatch.setattr(torch._subclasses.fake_tensor, "init_gpu_context", lambda _: None)
    with pytest.raises(dimguard.Error, match=message):
        compile(function, **options)(randn(3))


@pytest.mark.parametrize("name", ["replay", "elapsed_time", "_cuda_memoryStats", "cudaMemGetInfo"])
def test_a_graphs_replay_and_a_gpus_meters_are_effects(name):
    assert has_effect("torch", name, [])  # Only a CUDA build of PyTorch could call them.


def test_a_cuda_graph_cannot_capture_a_call(monkeypatch):
    fast, x = compile(torch.neg), randn(3)
    fast(x)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(dimguard.UnsupportedError, match="a CUDA graph"):
        fast(x)
