"""The rules against eager PyTorch. The rows vary within strict bounds, so each compiles once."""

import pytest
import torch
from compare import bounded, check_call
from torch.nn import functional as nn

import dimguard
from dimguard.torch import compile

W = torch.linspace(-1, 1, 72).reshape(12, 6).sin()
INDEX = torch.tensor([3, 0, 5, 0])
LSTM = torch.nn.LSTM(2, 3, batch_first=True)


def image(x):
    return torch.stack([x, x * x], 1).unsqueeze(-1) * W[0, :5]  # [n, 2, 6, 5]


def heads(x, count):
    return (x.unsqueeze(0) * W[:count].unsqueeze(1)).unsqueeze(0)  # [1, count, n, 6]


# Each gives a list, so that one compile tests a family.
CASES = {
    "arithmetic": lambda x: [
        *(torch.add(x, W[0], alpha=2), 3 - x, torch.rsub(x, W[0], alpha=3), 2**x, x // 0.3),
        *(torch.div(x, 0.3, rounding_mode="trunc"), x % 0.7, x.clamp(max=0.1), x.clamp_min(0)),
        *(x.abs().log2(), x.abs().log10(), x.exp2(), x.erfc(), x.round(decimals=1), x.signbit()),
        *(x.log().fmax(x), x.fmin(x.log()), x.hypot(W[0]), nn.gelu(x, approximate="tanh")),
    ],
    "decomposed": lambda x: [
        *(nn.elu(x), nn.leaky_relu(x), nn.hardswish(x), nn.softplus(x, 2), nn.mish(x), nn.glu(x)),
        *(nn.normalize(x), x.lerp(W[0], 0.3), x.nan_to_num(), torch.einsum("ni,ki->nk", x, W)),
    ],
    "dtypes": lambda x: [
        torch.arange(-0.9, 2.1, 2.0, dtype=torch.int64),
        torch.addmv((x[:, 0] * 9).long(), (x * 9).long(), (W[0] * 9).long(), beta=2.5, alpha=1.5),
        *((x * 9).long() << 1, (x * 9).int() / 2, (x > 0) & (x < 1), (x > 0).sum(), x.half()),
        *(x.double().sum(dtype=torch.float32), torch.cat([x.long(), x, torch.tensor([])])),
    ],
    "factories": lambda x: [
        *(x.new_ones(x.size(0), 2), torch.full_like(x, 3, dtype=torch.int8), torch.zeros_like(x)),
        *(torch.arange(2, x.size(0) + 5, 2), torch.arange(0, 1, 0.3), torch.eye(x.size(0))),
        *(torch.linspace(0, 1, 5), x.clone().fill_(2), x.clone().zero_()),
    ],
    "views": lambda x: [
        *(x.t()[1:5:2], x[None, -1], x.diagonal(1), *x.chunk(2, 1), x.unfold(1, 3, 2), x.flip(0)),
        *(x.roll((1, -8), (0, 1)), x.repeat(2, 1), x.tril(1), x.as_strided((2, 2), (2, 1), 1)),
        *(x.slice_scatter(x[:, :2] * 2, 1, end=2), x.repeat_interleave(2, 1), x.flatten()),
    ],
    "padding": lambda x: [
        nn.pad(image(x), (2, -1, 0, 1), mode) for mode in ("constant", "reflect", "replicate")
    ],
    "padding that crops": lambda x: [
        nn.pad(x, (4, -4), "reflect"),
        nn.pad(x, (-6, 2), "replicate"),
    ],
    "indexing": lambda x: [
        *(x[:, INDEX - 6], x.index_select(1, INDEX), x.gather(1, x.argsort(1)), W[x.argmax(1)]),
        *(x.scatter(1, x.argmin(1, True), 7.0), x.index_add(1, INDEX, x[:, :4])),
        *(x.masked_scatter(x > 0, x.flip(1)), torch.bucketize(x, torch.tensor([-1.0, 0, 1]))),
        *(x.histc(3), x.scatter(1, x.argmin(1, True), 7.0, reduce="multiply")),
        *(x.histc(4, -1, 1), nn.one_hot(x.argmax(1), 6), x.masked_fill(x > 0, -torch.inf)),
        *(
            x.scatter_reduce(1, INDEX.expand(x.size(0), 4), x + 1, way, include_self=own)
            for way, own in [("mean", True), ("prod", False), ("amax", False), ("amin", True)]
        ),
    ],
    "bags": lambda x: [
        nn.embedding_bag(INDEX, x.t(), torch.tensor([0, 1, 1]), mode=mode, padding_idx=5)
        for mode in ("sum", "mean", "max")
    ],
    "reductions": lambda x: [
        *(x.sum(), x.mean(0, True), x.prod(1), x.max(), *x.min(0), x.argmax(), (x > 0).any(0)),
        *(x.var(1), x.std(1, correction=0), *torch.var_mean(x), x.norm(3, 1), x.norm(torch.inf)),
        *(x.logsumexp(1), x.cumsum(0), x.softmax(0), x.log_softmax(1), *x.topk(2), x.median()),
        *(*x.sort(dim=0, stable=True, descending=True), *x.kthvalue(2), torch.cdist(x, W, 1)),
    ],
    "products": lambda x: [
        *(torch.addmm(W[:, 0], x, W.t(), beta=2, alpha=3), x @ W[0], nn.linear(x, W, W[:, 1])),
        *(torch.addmm(W[:, 0].log(), x, W.t(), beta=0), nn.bilinear(x, x, W.view(2, 6, 6))),
    ],
    "norms": lambda x: [
        *(nn.layer_norm(image(x), (6, 5)), nn.rms_norm(x, [6], W[0]), nn.instance_norm(image(x))),
        nn.group_norm(image(x).transpose(1, 2), 2, W[0], W[1]),
        nn.batch_norm(x, W[0], W[1].abs(), W[2], W[3]),
    ],
    "attention": lambda x: [
        nn.scaled_dot_product_attention(
            heads(x, 4), heads(x, 2), heads(-x, 2), enable_gqa=True, **how
        )
        for how in [{"is_causal": True}, {"scale": 0.9}, {"attn_mask": x @ x.t() > 1}]
    ],
    "convolutions": lambda x: [
        nn.conv2d(image(x), W.view(4, 2, 3, 3), W[0, :4], (2, 1), (1, 0), (1, 2)),
        nn.conv1d(image(x)[..., 0], W[:4, None, :3], padding="same", groups=2),
        nn.conv_transpose2d(image(x), W.view(2, 4, 3, 3), None, 2, 1, 1),
    ],
    "pools": lambda x: [
        *(nn.max_pool2d(image(x), 3, 2, 1, ceil_mode=True), nn.avg_pool2d(image(x), 2)),
        *nn.max_pool2d(image(x), (2, 3), padding=1, return_indices=True),
        *(nn.avg_pool2d(image(x), 3, 2, 1, True, own) for own in (True, False)),
        *(nn.adaptive_avg_pool2d(image(x), size) for size in (1, (3, 2))),
        *nn.adaptive_max_pool2d(image(x), (4, 2), return_indices=True),
    ],
    "resizing": lambda x: [
        nn.interpolate(image(x), scale_factor=1.5),
        nn.interpolate(image(x), (4, 7), mode="bilinear"),
        nn.pixel_shuffle(image(x).repeat(1, 2, 1, 1), 2),
    ],
    "rank 0": lambda x: [
        *(*x[0, 0].topk(1), x[0, 0].gather(0, INDEX[1]), x[0].index_select(0, INDEX[0])),
        *(x[0, 0].scatter_add(0, INDEX[1], x[1, 1]), x[0, 0].index_add(0, INDEX[1], x[1, 1])),
        x[0, 0].scatter_reduce(0, INDEX[1], x[1, 1], "amax"),
    ],
    "flash attention": lambda x: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        heads(x, 4), heads(x, 2), heads(-x, 2), is_causal=True
    ),
    "sizes from data": lambda x: [
        *((x > 0).nonzero(), x.masked_select(x > 0), x.round().unique()),
        x.repeat_interleave(x.argmax(1), 0),
    ],
    "transformer": torch.nn.TransformerEncoderLayer(6, 2, 8, batch_first=True).eval(),
    "lstm": lambda x: LSTM(x.view(-1, 3, 2)),
}


@pytest.mark.parametrize("function", CASES.values(), ids=CASES)
def test_rules(function):
    fast = compile(function)
    for n in (4, 2, 7):
        check_call(fast, function, bounded(torch.randn(n, 6), 2, 8))
    assert fast.stats().compiles == 1


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_resizing_an_image_of_any_size(mode):
    def function(x):
        return nn.interpolate(nn.interpolate(x, scale_factor=2, mode=mode), (5, 9), mode=mode)

    fast = compile(function, dims={"x[2]": (2, 64), "x[3]": (2, 64)})
    for size in [(17, 30), (2, 64), (5, 9)]:
        check_call(fast, function, torch.randn(1, 2, *size), tolerance=1e-4)
    assert fast.stats().compiles == 1


@pytest.mark.parametrize(
    ("mode", "antialias", "dtype"),
    [
        *(("nearest", False, torch.float32), ("nearest-exact", False, torch.float64)),
        *(("bilinear", False, torch.float32), ("bicubic", False, torch.uint8)),
        *(("bilinear", True, torch.uint8), ("lanczos", True, torch.float32)),
        ("area", False, torch.float32),
    ],
)
def test_resizing_by_fractions(mode, antialias, dtype):
    def function(x):
        ways = [{"scale_factor": 1.01}, {"scale_factor": (2.1, 0.6)}, {"size": (41, 82)}]
        return [nn.interpolate(x, mode=mode, antialias=antialias, **how) for how in ways]

    if mode == "lanczos" and not hasattr(torch.ops.aten, "_upsample_lanczos2d_aa"):
        with pytest.raises(ValueError, match="restricted to bilinear and bicubic"):
            compile(function)(torch.ones(1, 1, 4, 4))
        return

    fast = compile(function, dims={"x[2]": (4, 200), "x[3]": (4, 200)})
    for size in [
        (64, 64),
        (64, 65),
        (8, 14),
        (4, 130),
        (41, 6),
        *((n, n + 1) for n in range(5, 40)),
    ]:
        x = (torch.rand(1, 2, *size) * 255).to(dtype)
        if dtype.is_floating_point and not antialias:
            x[0, 0, 1, 2] = torch.inf
        check_call(fast, function, x, tolerance=1e-3)
    assert fast.stats().compiles == 1


def test_same_padding_with_a_kernel_of_any_size():
    def function(x, weight):
        return nn.conv1d(x, weight, padding="same")

    fast = compile(function, policy="dynamic")
    for size in (3, 5):
        check_call(fast, function, torch.randn(2, 2, 9), torch.randn(2, 2, size))


def test_a_scale_that_rounds_needs_no_capture_for_each_size(capsys):
    def function(x):
        print("captured")
        return nn.interpolate(x, scale_factor=0.7).relu()

    fast = compile(function, dims={"x[2]": (4, 200), "x[3]": (4, 200)})
    fast(torch.randn(1, 2, 9, 12))
    assert capsys.readouterr().out.count("captured") < 4
    for n in (10, 90, 170):  # 90 * 0.7 is below 63.
        check_call(fast, function, torch.randn(1, 2, n, 91))


def test_the_layout_decides_how_the_nearest_element_is_found():
    def function(x):
        return nn.interpolate(x, scale_factor=1.01)

    fast, x = compile(function), torch.randn(1, 4, 70, 70)
    plain = check_call(fast, function, x)
    last = check_call(fast, function, x.contiguous(memory_format=torch.channels_last))
    assert not torch.equal(plain, last)


def test_linspace_of_any_length():
    def function(x):
        n = x.size(0)
        return torch.linspace(-1, 0.7, n), torch.linspace(0, 2 * n, steps=n + 3, dtype=torch.int64)

    fast = compile(function)
    for n in range(40):
        check_call(fast, function, bounded(torch.ones(n), 0, 64), tolerance=1e-7)
    assert fast.stats().compiles == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_scalar_is_rounded_to_a_half_unless_it_scales(dtype):
    def function(x):
        rounded = x + 2049, 1.7 - x, x % 1.7, x.fmod(1.7), 1.7 // x, x**1.7, x.add(x, alpha=1.7)
        return *rounded, x * 1.7, x / 1.7, x // 1.7

    check_call(compile(function), function, (torch.randn(256) * 20).to(dtype), tolerance=0)


def test_hypot_and_roots_at_the_edges():
    def function(x):
        return x.hypot(x[:, None]), x.float().hypot(x.float()[:, None]), x**0.5, x**-0.5

    x = torch.tensor(
        [-0.0, 3e-200, 4e-200, 3e30, 1e200, -torch.inf, torch.nan], dtype=torch.float64
    )
    torch.testing.assert_close(compile(function)(x), function(x), rtol=1e-7, atol=0, equal_nan=True)


def test_special_functions():
    def function(x):
        erfs = x.erfc(), torch.special.erfcx(x), x.erfinv(), torch.special.ndtri(x)
        erfs += x.i0(), torch.special.i1e(x * 3), nn.pdist(x[12:24].view(4, 3), 1.5)
        return *erfs, x.lgamma(), x.digamma(), x.polygamma(2), torch.special.zeta(3.5, x)

    edges = [0, -0.0, 1, -1, 2, -3, 1e-300, 1 - 1e-15, 1e15, torch.inf, -torch.inf, torch.nan]
    x = torch.cat([torch.tensor(edges, dtype=torch.float64), torch.randn(99) * 8, torch.rand(99)])
    torch.testing.assert_close(
        compile(function)(x), function(x), rtol=1e-11, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_trigamma_at_its_poles(dtype):
    def function(x):
        return x.polygamma(1)

    x = torch.tensor([0, -0.0, -1, -2, -7, -0.5, -1.001, -100.5, 0.5, 3, torch.inf, -torch.inf])
    check_call(compile(function), function, x.to(dtype), tolerance=1e-5)


def test_antialiasing_to_a_width_of_1():
    def function(x, height):
        return nn.interpolate(x, (height, 1), mode="bilinear", antialias=True)

    fast, x = compile(function), torch.randn(1, 2, 5, 6)
    for height in (5, 1):
        check_call(fast, function, x, height)
    with pytest.raises(dimguard.Error, match="a width of 1"):
        fast(x, 3)


def test_a_size_from_data_is_not_expanded_in_silence():
    fast = compile(lambda x: x[x > 0].expand(3))
    check_call(fast, fast.original, torch.tensor([1.0, 2, 3, -1]))
    with pytest.raises(dimguard.InputError, match="u0 == 3"):
        fast(torch.tensor([1.0, -2, -3, -1]))


INVALID_CALLS = {
    "not implemented for 'Int'": lambda x: nn.interpolate(image(x).int(), 4, mode="bilinear"),
    "without overflow": lambda x: x.to(torch.uint8).clamp(max=300),
    "negative integer powers": lambda x: x.int() ** -1,
    "between 0 and 1": lambda x: nn.binary_cross_entropy(x.sigmoid(), x.abs() + 1),
    "output padding": lambda x: nn.conv_transpose1d(x, W[:4, None], stride=2, output_padding=2),
    "expand|broadcast": lambda x: torch.addmm(x, x[:1], W[:6]),
    "is out of range": lambda x: x.index_add(1, x.argmax(1) - 6, x[:, :4]),
    r"the index -\d": lambda x: x.index_copy(1, x.argmax(1) - 6, x[:, :4]),
    "out of range for a size of 6": lambda x: x.scatter_reduce(1, x.argmax(1, True) - 6, x, "sum"),
    "for a size of 3": lambda x: nn.one_hot(x.argmax(1) + 3, 3),
    "fewer than 0": lambda x: x.repeat_interleave(x.argmax(1) * 0 + INDEX - 1, 0),
    "offsets": lambda x: nn.embedding_bag(INDEX, x.t(), x.argmax(1)[:2] + 5),
    "one slice for each index": lambda x: x.index_add(1, INDEX, x[:1, :4]),
    "output_size must": lambda x: nn.adaptive_avg_pool2d(image(x), ()),
    "index_reduce is": lambda x: x[:0].index_reduce(1, x.argmax(1) + 6, x[:0, :4], "amax"),
    "zero-dimensional": lambda x: torch.cat([x[0, 0], x[0, 1]]),
}


@pytest.mark.parametrize(("cause", "function"), INVALID_CALLS.items(), ids=INVALID_CALLS)
def test_what_eager_rejects_is_an_error(cause, function):
    x = torch.randn(4, 6)
    with pytest.raises((RuntimeError, IndexError)):
        function(x)
    with pytest.raises((RuntimeError, dimguard.InputError), match=cause):
        compile(function)(x)


def test_an_order_of_a_norm_that_varies():
    fast = compile(torch.linalg.vector_norm, policy="dynamic")
    for order in (2, 0, -1):
        check_call(fast, torch.linalg.vector_norm, W, order)


@pytest.mark.parametrize("copy", [torch.Tensor.contiguous, torch.Tensor.flatten])
def test_a_write_that_only_data_can_place(copy):
    def function(x, gives_source):
        kept = x[x[:, 0] > 0]
        changed = copy(kept.t()).add_(1)
        return kept * 2 if gives_source else changed

    check_call(compile(function), function, W, False)
    with pytest.raises(dimguard.DataDependentError, match="use `clone`"):
        compile(function)(W, True)


@pytest.mark.parametrize("mask_check", [True, False])
def test_an_encoder_drops_padding_where_eager_does(mask_check):
    layer = torch.nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 1, torch.nn.LayerNorm(4), True, mask_check).eval()
    encoder.norm.bias.normal_()
    fast, x = compile(encoder), torch.randn(2, 4, 4)
    padding = torch.arange(4) >= torch.tensor([[3], [2]])
    for each in (padding, padding.flip(1)):
        check_call(fast, encoder, x, src_key_padding_mask=each)
    encoder.use_nested_tensor = False
    check_call(fast, encoder, x, src_key_padding_mask=padding)


def test_values_at_the_edges():
    def function(twos, tens, small, far):
        logs = twos.log2().floor(), twos.double().log2().ceil(), tens.log10().floor()
        return *logs, torch.add(far, small, alpha=2), far.erfc().log()

    twos, tens = 2 ** torch.arange(40.0), torch.tensor([1e3, 1e9, 1e15], dtype=torch.float64)
    small, far = torch.tensor([200], dtype=torch.uint8), torch.tensor([2.9, 3.1, 7])
    check_call(compile(function), function, twos, tens, small, far)


@pytest.mark.parametrize(
    "function",
    [
        *(lambda a, b: a // b, lambda a, b: a % b, lambda a, b: a.fmod(b), lambda a, b: 7 // b),
        lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    ],
)
def test_an_integer_divisor_of_zero_is_an_error(function):
    fast = compile(function)
    a, zero = torch.tensor([7, -9]), torch.tensor([2, 0])
    check_call(fast, function, a, torch.tensor([2, 5]))
    check_call(fast, function, a, zero.float())
    with pytest.raises(dimguard.Error, match="divisor must not be 0"):
        fast(a, zero)
