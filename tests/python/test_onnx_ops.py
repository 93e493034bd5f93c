"""Ops and opsets that ONNX's node tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from command import refusal, report, save_model
from onnx_models import assert_same_outputs, model_of, random_inputs, reference_for, run_all

HIDDEN = "float[b,5,8] x"

# Each with its opset. The dim b is run at 1 and 3.
GRAPHS = {
    "softmax_flattens": (11, "(float[b,2,3] x) => (float[] y) { y = Softmax(x) }"),
    "attributes_for_inputs": (
        9,
        """(float[b,4] x) => (float[] y, float[] v, int64[] i) {
          a = Clip<min = -0.5, max = 0.7>(x)
          c = Pad<pads = [0,1,0,2], value = 3.0>(a)
          d = Slice<starts = [1], ends = [-1], axes = [1]>(c)
          e = Unsqueeze<axes = [2,0]>(d)
          f, g = Split<axis = 3, split = [2,3]>(e)
          h = Squeeze<axes = [0]>(g)
          y = ReduceSum<axes = [1]>(h)
          v, i = TopK<k = 2>(x) }""",
    ),
    "upsample": (
        7,
        "(float[b,1,2,3] x) => (float[] y)"
        '{ y = Upsample<mode = "linear", scales = [1.0,1.0,2.0,1.5]>(x) }',
    ),
    "first_resize": (
        10,
        "(float[b,1,5,4] x) => (float[] y) <float[4] s = {1,1,0.6,2.5}> { y = Resize(x, s) }",
    ),
    "halves": (
        20,
        "(float16[b,6] x, float16[6] g) => (float16[] y)"
        "{ n = LayerNormalization(x, g) y = HardSigmoid(n) }",
    ),
    "sign_of_nan": (13, "(float[b,6] x) => (float[] y) { h = Log(x) y = Sign(h) }"),
    "batch_norm_of_each_element": (
        7,
        "(float[b,2,3] x, float[2,3] p) => (float[] y)"
        "{ v = Abs(p) y = BatchNormalization<spatial = 0>(x, p, v, p, v) }",
    ),
    "saturated_product": (
        20,
        """(float[b,3] x) => (int8[] y) <float s = {0.0213}, float t = {0.0071}, int8 p = {3},
          int8 none = {0}, int8[3,2] w = {50,-7,31,60,-22,9}>
          { q = QuantizeLinear(x, s, p) y = QLinearMatMul(q, s, p, w, s, none, t, p) }""",
    ),
    "mel_bands_narrower_than_a_bin": (
        20,
        """(float[b,33] x) => (float[] y) <int64 bands = {40}, int64 length = {64},
          int64 rate = {16000}, float low = {20}, float high = {7600}>
          { m = MelWeightMatrix(bands, length, rate, low, high) y = MatMul(x, m) }""",
    ),
    "places_among_constants": (
        20,
        """(float[b,2] x) => (float[] y) <bool[3] kept = {1,0,1}, int64[3] sizes = {-1,7,1}>
          { target = Compress(sizes, kept) y = Reshape(x, target) }""",
    ),
    "einsum": (
        20,
        "(float[b,1,3,3] x, float[1,2,3,4] z, float[4] v) => (float[] y)"
        '{ y = Einsum<equation = "...ii, ...ij, j -> j...">(x, z, v) }',
    ),
    "loop": (
        20,
        """(float[b,3] x) => (float[] y, float[] all) <int64 n = {3}, bool go = {1}> {
          y, all = Loop(n, go, x) <body = turn (int64 i, bool c, float[] s)
            => (bool d, float[] t, float[] u) { d = Identity(c) t = Mul(s, x) u = Neg(t) }> }""",
    ),
    "function": (
        20,
        """(float[b,3] x) => (float[] y) { h = local.Leak<slope = 0.5>(x) y = local.Leak(h) }
        <domain: "local", opset_import: ["" : 20]>
        Leak <slope: float = 3.0> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }""",
    ),
    "fused_attention": (
        20,
        f"({HIDDEN}, float[8,24] w, float[24] c, int32[b,5] m) => (float[] y)"
        """<int32[1,5] first = {1,0,0,0,0}> { mask = Max(m, first)
          y = com.microsoft.Attention<num_heads = 2>(x, w, c, mask) }""",
    ),
    "multi_head_attention": (
        20,
        f"({HIDDEN}, float[b,5,8] k, float[b,5,4] v, float[20] c, float[b,2,5,5] e) => (float[] y)"
        "{ y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>"
        "(x, k, v, c, , e) }",
    ),
    "fused_attention_with_past": (
        20,
        f"({HIDDEN}, float[8,24] w, float[24] c, float[2,b,2,3,4] past, float[b,2,4,4] old)"
        """=> (float[] y, float[] now, float[] k, float[] v) {
          h, now = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, c, , past)
          y, k, v = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>
            (h, x, x, , , , old, old) }""",
    ),
    "grouped_prompt": (
        20,
        """(float[b,5,64] x, float[b,1,0,16] none, float[9,8] c, float[9,8] s, int32[b] m)
          => (float[] y, float[] k, float[] v) <int32 four = {4}, int32 total = {5}> {
          last = Max(m, four)
          y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1,
            do_rotary = 1, local_window_size = 2>(x, , , none, none, last, total, c, s) }""",
    ),
    "grouped_step": (
        20,
        """(float[b,1,32] x, float[b,1,16] z, float[b,2,4,8] past, int32[b] m)
          => (float[] y, float[] k, float[] v) <int32 three = {3}, int32 total = {5}> {
          last = Add(m, three)
          y, k, v = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2,
            softcap = 2.0>(x, z, z, past, past, last, total) }""",
    ),
    "grouped_with_extras": (
        20,
        """(float[b,1,32] x, float[b,1,16] z, float[b,1,4,16] past, int32[b] m, int64[b,1] at,
          float[9,8] c, float[9,8] s, float[b,1,1,5] e, float[2] sinks)
          => (float[] y, float[] k, float[] v) <int32 three = {3}, int32 total = {5}> {
          last = Add(m, three)
          y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1,
            do_rotary = 1>(x, z, z, past, past, last, total, c, s, at, e, sinks) }""",
    ),
    "grouped_prompt_with_positions": (
        20,
        """(float[b,3,64] x, float[b,1,0,16] none, float[9,8] c, float[9,8] s, int32[b] m,
          int64[b,3] p) => (float[] y, float[] k, float[] v)
          <int32 two = {2}, int32 total = {3}, int64[3] apart = {4,0,2}> {
          last = Max(m, two) at = Add(p, apart)
          y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1,
            do_rotary = 1>(x, , , none, none, last, total, c, s, at) }""",
    ),
    **{
        f"grouped_{name}": (
            20,
            f"""(float[b,3,32] x, int32[b] m) => (float[] y, float[] k, float[] v)
              <int32 two = {{2}}, int32 total = {{3}}> {{ last = Max(m, two)
              y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1,
                {attribute}>(x, , , , , last, total) }}""",
        )
        for name, attribute in [
            ("empty_window", "local_window_size = 0"),
            ("both_ways", "causal = 0"),
        ]
    },
    **{
        f"grouped_padded_prompt_{name}": (
            20,
            f"""(float[b,5,32] x, int32[b] m) => (float[] y, float[] k, float[] v)
              <int32 one = {{1}}, int32 total = {{5}}> {{ last = Add(m, one)
              y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1,
                local_window_size = {window}>(x, , , , , last, total) }}""",
        )
        for name, window in [("whole", -1), ("in_windows", 2)]
    },
    "grouped_shared_cache": (
        20,
        """(float[b,1,32] x, float[b,0,16] z, float[b,1,4,16] past, int32[b] m, float[9,8] c)
          => (float[] y, float[] k, float[] v) <int32 three = {3}, int32 total = {4}> {
          last = Max(m, three)
          y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1,
            do_rotary = 1>(x, z, z, past, past, last, total, c, c) }""",
    ),
    "left_padding": (
        20,
        f"({HIDDEN}, float[8,24] w, float[24] c, int32[b] m, int32[b] n) => (float[] y)"
        """<int32 four = {4}, int32 one = {1}> { ends = Add(m, four) starts = Add(n, one)
          mask = Concat<axis = 0>(ends, starts)
          h = com.microsoft.Attention<num_heads = 2>(x, w, c, mask)
          y = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(h, w, c, mask) }""",
    ),
    "mask_with_running_totals": (
        20,
        f"({HIDDEN}, int32[b] m) => (float[] y) <int32 three = {{3}}, int32[2] more = {{2,2}}>"
        """{ ends = Add(m, three) mask = Concat<axis = 0>(ends, ends, ends, more)
          y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, , mask) }""",
    ),
    "unidirectional_to_other_keys": (
        20,
        "(float[2,b,4] x, float[2,5,4] k, float[2,2,4] j) => (float[] y, float[] z) {"
        "y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, k, k)"
        "z = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, j, j) }",
    ),
    **{
        f"attention_stage_{mode}": (
            23,
            "(float[b,2,3,4] q, float[b,2,5,4] k, float[3,5] m) => (float[] y, float[] s) {"
            f"y, , , s = Attention<softcap = 1.5, qk_matmul_output_mode = {mode}>(q, k, k, m) }}",
        )
        for mode in (1, 2)
    },
    "norm_of_zeros": (
        20,
        "(float[b,3] x) => (float[] y, float[] z) <float[2,1,1] kept = {0,1}>"
        "{ h = Mul(x, kept) y = LpNormalization(h) z = LpNormalization<p = 1>(h) }",
    ),
    "no_thresholds": (
        20,
        """(float[b,4,4] boxes, float[b,1,4] scores) => (int64[] y) <int64[1] most = {2},
          float[0] none = {}> { y = NonMaxSuppression(boxes, scores, most, none, none) }""",
    ),
    "recurrence_of_no_steps": (
        20,
        "(float[0,b,2] x, float[1,4,2] w, float[1,4,1] r) => (float[] y, float[] h)"
        "{ y, h = LSTM<hidden_size = 1>(x, w, r) }",
    ),
    "attention_to_cached_keys": (
        20,
        f"({HIDDEN}, float[b,2,3,4] k, float[b,2,3,4] v, float[24] c) => (float[] y)"
        '{ y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, k, v, c, "", "") }',
    ),
    "quantised_attention": (
        20,
        f"({HIDDEN}, uint8[8,24] w, float[24] c, float[24] s, int32[b] m) => (float[] y)"
        """<int32 four = {4}> { q, scale, point = DynamicQuantizeLinear(x) lengths = Add(m, four)
          y = com.microsoft.QAttention<num_heads = 2>(q, w, c, scale, s, lengths, point) }""",
    ),
    "quantised_layers": (
        20,
        """(float[b,4,4,2] x, bool[2] on, uint8[3,4] w, int32[3] e) => (uint8[] y, float[] z)
          <float s = {0.0213}, float t = {0.0171}, uint8 p = {120}, uint8 none = {0},
           float fine = {0.00390625}, float one = {1}> {
          q = com.microsoft.QuantizeLinear(x, s, p)
          a = com.microsoft.QLinearLeakyRelu<alpha = 0.3>(q, s, p, t, p)
          c = com.microsoft.QLinearSigmoid(a, t, p, t, none)
          d = com.microsoft.QLinearMul(a, t, p, c, t, none, s, p)
          f = com.microsoft.QLinearAdd(d, s, p, q, s, p, t, p)
          g = com.microsoft.QLinearWhere(on, f, t, p, q, s, p, s, p)
          h = com.microsoft.QLinearConcat<axis = 3>(t, p, g, s, p, f, t, p)
          i = com.microsoft.QLinearAveragePool<kernel_shape = [3,3], channels_last = 1>
            (h, t, p, s, p)
          j = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(i, s, p, t, p)
          k = Flatten(j)
          z = com.microsoft.QGemm<transB = 1, alpha = 0.5>(k, t, p, w, one, none, e)
          l = com.microsoft.QGemm<transB = 1>(k, t, p, w, one, none, e, s, p)
          y = com.microsoft.QLinearSoftmax<axis = -1, opset = 13>(l, s, p, fine, none) }""",
    ),
    "quantised_softmax_of_the_last_axis": (
        20,
        """(uint8[b,3,4] x) => (uint8[] y) <float s = {3}, float t = {0.00390625}, uint8 p = {0}>
          { y = com.microsoft.QLinearSoftmax<opset = 11>(x, s, p, t, p) }""",
    ),
    "rows_of_packed_bytes": (
        20,
        """(uint8[2,16] bits, int64[b,2] i, float[2,2] s, uint8[2,1] zeros) => (float[] y)
          <uint8 spread = {55}> { packed = Mul(bits, spread) points = Mul(zeros, spread)
          y = com.microsoft.GatherBlockQuantized<block_size = 16>(packed, i, s, points) }""",
    ),
    "fused_activations": (
        20,
        """(float[b,2,3,3] x, float[2,2,1,1] w, float[2] c, float[18,4] m) => (float[] y) {
          a = com.microsoft.FusedConv<activation = "Clip", activation_params = [-1.0, 0.5]>
            (x, w, c, x)
          d = com.microsoft.FusedConv<activation = "LeakyRelu", activation_params = [0.2]>(a, w)
          e = Flatten(d)
          y = com.microsoft.FusedGemm<activation = "HardSigmoid", activation_alpha = 0.1,
            activation_beta = 0.4, alpha = 2.0>(e, m) }""",
    ),
    "fused_rotation": (
        20,
        f"({HIDDEN}, int64[1] first, int64[b,5] all, float[7,2] c, float[7,2] s) => (float[] y)"
        """{ h = com.microsoft.RotaryEmbedding(x, first, c, s)
          y = com.microsoft.RotaryEmbedding<interleaved = 1, num_heads = 1,
            rotary_embedding_dim = 4>(h, all, c, s) }""",
    ),
    "quantised_products": (
        20,
        """(float[b,24] x, uint8[3,2,8] bits, uint8[3] zeros, float[6] s, uint8[3,2] w, float[2] t)
          => (float[] y, float[] z) <uint8 spread = {55}, uint8[2] zero = {1,0}> {
          packed = Mul(bits, spread)
          points = Mul(zeros, spread)
          h = com.microsoft.MatMulNBits<K = 24, N = 3, bits = 4, block_size = 16>
            (x, packed, s, points)
          y = com.microsoft.DynamicQuantizeMatMul(h, w, t, zero, t)
          q, scale, point = DynamicQuantizeLinear(h)
          z = com.microsoft.MatMulIntegerToFloat(q, w, scale, t, point) }""",
    ),
    "one_scale_in_a_list": (
        21,
        "(int8[4] x, float[b] s) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}>"
        "{ first = Slice(s, zero, one) y = DequantizeLinear(x, first) }",
    ),
    "sequences": (
        20,
        """(float[b,5] x) => (float[] y, float[] z, int64 n)
          <int64 two = {2}, int64 back = {-1}, int64[2] lengths = {1,4}> {
          pairs = SplitToSequence<axis = 1>(x, two)
          fewer = SequenceErase(pairs, back)
          more = SequenceInsert(fewer, x, back)
          y = ConcatFromSequence<axis = 1>(more)
          columns = SplitToSequence<axis = -1, keepdims = 0>(y)
          n = SequenceLength(columns)
          stacked = ConcatFromSequence<axis = -1, new_axis = 1>(columns)
          both = SplitToSequence<axis = 1>(x, lengths)
          tail = SequenceAt(both, back)
          z = Concat<axis = 1>(stacked, tail) }""",
    ),
    "fused_layers": (
        20,
        f"({HIDDEN}, float[8] g, float[8] c) => (float[] y, float[] total)"
        """{ a = com.microsoft.BiasGelu(x, c)
          d = com.microsoft.FastGelu(a, g)
          e = com.microsoft.QuickGelu(d)
          f = com.microsoft.SkipLayerNormalization(e, x, g, c, g)
          h, , , total = com.microsoft.SkipSimplifiedLayerNormalization(f, x, g, c)
          i = SimplifiedLayerNormalization(h, g)
          y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.25>(i, x) }""",
    ),
    "fused_embedding": (
        20,
        """(int32[b,5] ids, int32[b,5] m, float[2,8] w, float[6,8] p, float[2,8] s, float[8] g)
          => (float[] y, int32[] n)
          { y, n = com.microsoft.EmbedLayerNormalization(ids, m, w, p, s, g, g, m) }""",
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name):
    opset, text = GRAPHS[name]
    model = model_of(text, opset)
    calls = [random_inputs(model, {"b": size}) for size in (1, 3)]
    summary, results = run_all(save_model(model), calls)
    assert summary["compiles"] == 1
    for got, wanted in zip(results, map(reference_for(model), calls), strict=True):
        assert_same_outputs(got, wanted, rtol=2e-3 if name == "halves" else 1e-4)


@pytest.mark.parametrize(
    ("nodes", "named"),
    [
        ('y = Pad<mode = "mirror">(x, p)', "Pad with mode 'mirror'"),
        ("h = Cast<to = 17>(x) y = Cast<to = 1>(h)", "Cast with the dtype float8e4m3fn"),
        ("y = Add<broadcast = 1>(x, x)", "Add with the attribute broadcast"),
        ("y = ReduceSum<keepdims = 2>(x)", "ReduceSum with keepdims = 2"),
        ("y = Relu(x, x)", "Relu with 2 inputs"),
        ("y, more = Relu(x)", "Relu with output 1"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(nodes, named):
    model = model_of(f"(float[n] x) => (float[] y) <int64[2] p = {{1,1}}> {{ {nodes} }}")
    error = refusal("check", save_model(model), status=3)
    assert error["kind"] == "unsupported"
    assert named in error["message"]


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND"])
def test_float_indices_are_refused_in_the_name_of_the_node(op):
    path = save_model(model_of(f"(float[1] x) => (float[] y) {{ y = {op}(x, x) }}"))
    assert f"input 1 of {op} must hold integers" in refusal("check", path, status=1)["message"]


def test_axes_from_an_input_can_be_checked_without_an_example():
    model = model_of("(float[3,4,5] x, int64[2] axes) => (float[] y) { y = ReduceSum(x, axes) }")
    assert report("check", save_model(model))["outputs"][0]["shape"].count(1) == 2


@pytest.mark.parametrize(
    "node", ["ReduceSum(x, j)", "Tile(x, j)", "Pad(x, i, , j)", "Slice(x, i, j)"]
)
def test_lists_of_any_length_can_be_checked_without_an_example(node):
    model = model_of(f"(float[a,b] x, int64[c] i, int64[d] j) => (float[] y) {{ y = {node} }}")
    assert len(report("check", save_model(model))["outputs"][0]["shape"]) == 2


def test_axes_from_an_input_are_not_blamed_on_a_bounded_dim():
    path = save_model(
        model_of("(float[1,4,1,n] x, int64[2] a) => (float[] y) { y = Squeeze(x, a) }")
    )
    assert report("check", path, "--dim", "n=1:5")["variants"] == 1
    _, [[y]] = run_all(
        path, [{"x": np.ones((1, 4, 1, 3), np.float32), "a": np.array([-2, 0])}], "--dim", "n=1:5"
    )
    assert y.shape == (4, 3)


def test_an_opset_from_the_future_is_refused():
    path = save_model(model_of("(float[n] x) => (float[] y) { y = Relu(x) }", opset=99))
    assert report("info", path)["unsupported"] == ["Relu of opset 99"]


def test_a_fused_activation_needs_its_own_parameter():
    model = model_of("""(float[2,2] x) => (float[] y) {
        y = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_beta = 0.4>(x, x) }""")
    assert "lacks the parameters" in refusal("check", save_model(model), status=3)["message"]
