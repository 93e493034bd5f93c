"""Edges of the specification at which ONNX Runtime is no reference, against their definitions."""

import itertools

import numpy as np
import onnx
import pytest
from command import report, save_model
from onnx_models import assert_same_outputs, model_of, random_inputs, reference_for, run_all


@pytest.mark.parametrize(("opset", "row"), [(23, [1, 1, 1]), (24, [1, 0, 0])])
def test_a_mask_of_one_column_broadcasts_before_opset_24(opset, row):
    text = """(float[1,1,2,4] q, float[1,1,3,4] k, bool[2,n] m) => (float[] y)
        { y = Attention(q, k, k, m) }"""
    model = model_of(text, opset)
    inputs = random_inputs(model, {"n": 1}) | {"m": np.ones((2, 1), bool)}
    whole = inputs | {"m": np.array([row, row], bool)}
    summary, results = run_all(save_model(model), [inputs, whole])
    assert summary["compiles"] == 1
    for got in results:
        assert_same_outputs(got, reference_for(model)(whole))


@pytest.mark.parametrize("parts", [3, 2])
def test_packed_attention_equals_the_plain_form(parts):
    node = "y = com.microsoft.MultiHeadAttention<num_heads = 2>({}, c)"
    plain = model_of(
        "(float[b,5,8] q, float[b,5,8] k, float[b,5,8] v, float[24] c) => (float[] y)"
        f"{{ {node.format('q, k, v')} }}"
    )
    inputs = random_inputs(plain, {"b": 3})
    wanted = reference_for(plain)(inputs)
    packed = np.stack([inputs.pop(name).reshape(3, 5, 2, 4) for name in "qkv"[-parts:]], 3)
    ports, names = ("", "p, , ") if parts == 3 else ("float[b,5,8] q,", "q, p, ")
    model = model_of(
        f"({ports} float[b,5,2,{parts},4] p, float[24] c) => (float[] y) {{ {node.format(names)} }}"
    )
    assert_same_outputs(run_all(save_model(model), [inputs | {"p": packed}])[1][0], wanted)


def test_reflection_repeats_as_in_numpy():
    model = model_of("""(float[n] x) => (float[] y) <int64[2] p = {3,4}>
        { y = Pad<mode = "reflect">(x, p) }""")
    lines = [np.arange(1, n + 1, dtype=np.float32) for n in range(1, 7)]
    _, results = run_all(save_model(model), [{"x": x} for x in lines], "--dim", "n=1:6")
    for x, got in zip(lines, results, strict=True):
        assert_same_outputs(got, [np.pad(x, (3, 4), "reflect")])


def test_a_short_time_transform_takes_the_whole_signal_by_default():
    model = model_of("(float[2,n,1] x) => (float[] y) <int64 step = {2}> { y = STFT(x, step) }")
    calls = [random_inputs(model, {"n": n}) for n in (1, 6, 7)]
    for call, got in zip(calls, run_all(save_model(model), calls)[1], strict=True):
        spectrum = np.fft.rfft(call["x"][:, None, :, 0])
        assert_same_outputs(got, [np.float32(np.stack([spectrum.real, spectrum.imag], -1))])


def test_a_real_signal_of_any_length_from_half_its_spectrum():
    model = model_of("""(float[2,4,2] x, float[n] like) => (float[] y)
        { n = Size(like) y = DFT<inverse = 1, onesided = 1>(x, n) }""")
    calls = [random_inputs(model, {"n": n}) for n in (1, 2, 5, 6, 7, 12)]
    for call, got in zip(calls, run_all(save_model(model), calls)[1], strict=True):
        signal = np.fft.irfft(call["x"] @ [1, 1j], len(call["like"]))
        assert_same_outputs(got, [np.float32(signal[..., None])])


def test_the_logarithm_of_a_probability_near_one():
    model = model_of("(float[n] x) => (float[] y) { y = LogSoftmax(x) }")
    _, [[y]] = run_all(save_model(model), [{"x": np.float32([-18, 0, -18])}])
    np.testing.assert_allclose(y[1], -2 * np.exp(-18), 1e-5)


def test_a_scattered_mean_of_integers_does_not_overflow():
    model = model_of(
        """(int64[2] x, int64[3] i, int64[3] u) => (int64[] y)
        { y = ScatterElements<reduction = "mean">(x, i, u) }""",
        29,
    )
    big = 2**63 - 1
    inputs = {"x": [big, -3], "i": [0, 0, -1], "u": [big, big - 1, 0]}
    assert run_all(save_model(model), [inputs])[1][0][0].tolist() == [big - 1, -2]


EXTREMES = [-(2**63), -(2**63) + 1, -(2**31), -3, -1, 0, 2, 2**31 - 1, 2**40, 2**63 - 2, 2**63 - 1]


def sliced(x, start, end, step):
    """Python's slice, except in the two ways that docs/onnx.md gives."""
    if step < 0:
        start = max(start, -len(x))
        end = None if end in (2**31 - 1, 2**63 - 1) else end
    return x[start:end:step]


@pytest.mark.parametrize("source", ["inputs", "data"])
def test_extreme_slice_bounds_that_are_not_constant(source):
    hidden = "r = ReduceMin(x) z = Cast<to = 7>(r) s = Add(start, z) e = Add(end, z)"
    nodes = hidden if source == "data" else "s = Identity(start) e = Identity(end)"
    model = model_of(f"""(float[n] x, int64[1] start, int64[1] end, int64[1] step) => (float[] y)
        <int64[1] axis = {{0}}> {{ {nodes} y = Slice(x, s, e, axis, step) }}""")
    x = np.arange(5, dtype=np.float32)
    cases = list(itertools.product(EXTREMES, EXTREMES, [1, 2**63 - 1, -2, 1 - 2**63, -(2**63)]))
    calls = [{"x": x, "start": [start], "end": [end], "step": [step]} for start, end, step in cases]
    summary, results = run_all(save_model(model), calls)
    assert summary["compiles"] == 2
    for case, [y] in zip(cases, results, strict=True):
        assert y.tolist() == sliced(x, *case).tolist(), case


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("other", [0, -2, 2**63 - 1])
def test_extreme_slice_bounds_that_are_constant_or_chosen_by_sizes(other, step):
    names = [f"{kind}{k}" for kind in "yz" for k in range(len(EXTREMES))]
    nodes = " ".join(
        f"e{k} = Constant<value_ints = [{end}]>() y{k} = Slice(x, one, e{k}, axis, step)"
        f"c{k} = Where(is_long, e{k}, back) z{k} = Slice(x, one, c{k}, axis, step)"
        for k, end in enumerate(EXTREMES)
    )
    model = model_of(f"""(float[n] x) => ({", ".join(f"float[] {name}" for name in names)})
        <int64[1] axis = {{0}}, int64[1] one = {{1}}, int64[1] step = {{{step}}},
        int64[1] back = {{{other}}}>
        {{ n = Shape(x) is_long = Greater(n, one) {nodes} }}""")
    lines = [np.arange(n, dtype=np.float32) for n in (1, 5)]
    _, results = run_all(save_model(model), [{"x": x} for x in lines], "--dim", "n=1:5")
    for x, got in zip(lines, results, strict=True):
        chosen = EXTREMES if len(x) > 1 else [other] * len(EXTREMES)
        assert_same_outputs(got, [sliced(x, 1, end, step) for end in EXTREMES + chosen])


@pytest.mark.parametrize("far", ["Add(least, m)", "Sub(most, m)"])
def test_extreme_slice_bounds_that_a_size_is_added_to(far):
    bounds = ["far, back, axis, one", "far, one, axis, back", "one, far, axis, one"]
    bounds += ["back, far, axis, back", "one, far, axis, far"]
    outputs = ", ".join(f"float[] y{k}" for k in range(len(bounds)))
    nodes = " ".join(f"y{k} = Slice(x, {each})" for k, each in enumerate(bounds))
    model = model_of(f"""(float[n] x, float[m] z) => ({outputs})
        <int64[1] axis = {{0}}, int64[1] one = {{1}}, int64[1] back = {{-1}},
        int64[1] least = {{{-(2**63)}}}, int64[1] most = {{{2**63 - 1}}}>
        {{ m = Shape(z) far = {far} {nodes} }}""")
    x = np.arange(4, dtype=np.float32)
    calls = [{"x": x, "z": x[:m]} for m in (2, 0, 1)]
    for call, got in zip(calls, run_all(save_model(model), calls)[1], strict=True):
        m = len(call["z"])
        value = m - 2**63 if "least" in far else 2**63 - 1 - m
        cases = [(value, -1, 1), (value, 1, -1), (1, value, 1), (-1, value, -1), (1, value, value)]
        assert_same_outputs(got, [sliced(x, *case) for case in cases])


@pytest.mark.parametrize("bounds", ["one, back", "one, less{k}", "far, back"])
def test_the_size_after_a_chain_of_slices_stays_short(bounds):
    count = 2000
    step = "n{k} = Shape(x{k}) less{k} = Sub(n{k}, one) x{next} = Slice(x{k}, " + bounds + ")"
    model = model_of(f"""(float[n] x0) => (float[] x{count})
        <int64[1] one = {{1}}, int64[1] back = {{-1}}, int64[1] far = {{-9000}}>
        {{ {" ".join(step.format(k=k, next=k + 1) for k in range(count))} }}""")
    [found] = report("check", save_model(model))["outputs"][0]["shape"]
    assert len(found) < 50
    for n in (0, 1, 3999, 4001, 20000):
        wanted = max(n - 2 * count if "one" in bounds else min(n, 9000) - count, 0)
        assert eval(found, {"n": n}) == wanted


@pytest.mark.parametrize("end", [0, -(2**63)])
def test_the_size_after_a_chain_of_backward_slices_stays_short(end):
    count = 1000
    nodes = [f"x{k + 1} = Slice(x{k}, start, end, axis, back)" for k in range(count)]
    model = model_of(f"""(float[n] x0) => (float[] x{count})
        <int64[1] start = {{-2}}, int64[1] end = {{{end}}}, int64[1] axis = {{0}},
        int64[1] back = {{-1}}> {{ {" ".join(nodes)} }}""")
    [found] = report("check", save_model(model))["outputs"][0]["shape"]
    assert len(found) < 50
    for n in (0, 1, 2, 1000, 1002, 2001):
        x = np.zeros(n)
        for _ in range(count):
            x = sliced(x, -2, end, -1)
        assert eval(found, {"n": n}) == len(x)


@pytest.mark.parametrize("factor", [1, 0.3])
@pytest.mark.parametrize("dtype", ["FLOAT16", "BFLOAT16"])
def test_a_size_that_passes_through_a_narrow_float_is_exact(dtype, factor):
    number = getattr(onnx.TensorProto, dtype)
    model = model_of(f"""(float[n] x) => (float[] y) <float factor = {{{factor}}}> {{
        n = Shape(x) h = Cast<to = {number}>(n) f = Cast<to = {number}>(factor) g = Mul(h, f)
        k = Cast<to = 7>(g) y = ConstantOfShape(k) }}""")
    [size] = report("check", save_model(model), "--dim", "n=1:9000")["outputs"][0]["shape"]
    narrow = onnx.helper.tensor_dtype_to_np_dtype(number).type
    formula = compile(size, "size", "eval")
    wanted = (np.arange(1, 9001, dtype=np.float32).astype(narrow) * narrow(factor)).astype(int)
    assert [eval(formula, {"n": n}) for n in range(1, 9001)] == wanted.tolist()


def test_the_coordinates_that_non_zero_gives_are_within_their_axes():
    model = model_of("""(float[b,1,n] x) => (float[] y)
        { i = NonZero(x) t = Transpose(i) y = GatherND(x, t) }""")
    assert report("check", save_model(model), "--dim", "b=1:3", "--dim", "n=1:20")["variants"] == 1
