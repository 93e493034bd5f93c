"""Resize at ties, on integers and at large sizes."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from command import report, save_model
from onnx.reference import ReferenceEvaluator
from onnx_models import assert_same_outputs, model_of, reference_for, run_all

HALF = Fraction(1, 2)
PLACES = {
    "half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF,
    "half_pixel_symmetric": lambda i, n, m: (i + HALF) * n / m - HALF,
    "pytorch_half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF if m > 1 else 0,
    "align_corners": lambda i, n, m: Fraction(i * (n - 1), max(m - 1, 1)),
    "asymmetric": lambda i, n, m: Fraction(i * n, m),
    "tf_half_pixel_for_nn": lambda i, n, m: (i + HALF) * n / m,
}
ROUNDINGS = {
    "round_prefer_floor": lambda place: math.ceil(place - HALF),
    "round_prefer_ceil": lambda place: math.floor(place + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
# At each of these, float32 arithmetic misses a tie or a whole place in some mode.
HARD_PAIRS = [(14, 19), (18, 21), (7, 2), (36, 21), (30, 9), (7, 39), (14, 2), (26, 28), (14, 38)]


def in_every_nearest_mode(second, more_inputs):
    nodes = " ".join(
        f'y{k} = Resize<coordinate_transformation_mode = "{place}", nearest_mode = "{rounding}">'
        f"(x, {more_inputs})"
        for k, (place, rounding) in enumerate(itertools.product(PLACES, ROUNDINGS))
    )
    outputs = ", ".join(f"float[] y{k}" for k in range(len(PLACES) * len(ROUNDINGS)))
    return model_of(f"(float[n] x, {second}) => ({outputs}) {{ {nodes} }}")


def test_the_nearest_element_for_sizes_is_exact():
    pairs = [*HARD_PAIRS, (5, 1), (1, 3), (1000, 777)]
    calls = [{"x": np.arange(n, dtype=np.float32), "m": [m]} for n, m in pairs]
    summary, results = run_all(save_model(in_every_nearest_mode("int64[1] m", ", , m")), calls)
    assert summary["compiles"] == 1
    for (n, m), got in zip(pairs, results, strict=True):
        for (place, rounding), y in zip(itertools.product(PLACES, ROUNDINGS), got, strict=True):
            wanted = [ROUNDINGS[rounding](PLACES[place](i, n, m)) for i in range(m)]
            assert y.tolist() == np.clip(wanted, 0, n - 1).tolist(), (n, m, place, rounding)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_the_nearest_element_for_a_scale_is_onnx_runtimes(rounding):
    model = model_of(f"""(float[n] x, float[1] s) => (float[] y)
        {{ y = Resize<nearest_mode = "{rounding}">(x, , s) }}""")
    calls = [{"x": np.arange(n, dtype=np.float32), "s": np.float32([m / n])} for n, m in HARD_PAIRS]
    for call, got in zip(calls, run_all(save_model(model), calls)[1], strict=True):
        assert_same_outputs(got, reference_for(model)(call), call["s"])


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_the_nearest_element_for_a_symmetric_scale_is_exact(rounding):
    model = model_of(f"""(float[n] x, float[1] s) => (float[] y) {{ y = Resize<nearest_mode =
        "{rounding}", coordinate_transformation_mode = "half_pixel_symmetric">(x, , s) }}""")
    cases = list(itertools.product(range(4, 40), [0.75, 1.25, 1.5, 2.5]))
    calls = [{"x": np.arange(n, dtype=np.float32), "s": np.float32([s])} for n, s in cases]
    for (n, s), [y] in zip(cases, run_all(save_model(model), calls)[1], strict=True):
        scale, m = Fraction(s), int(n * s)
        offset = HALF * n * (1 - m / (scale * n))
        wanted = [ROUNDINGS[rounding](offset + (i + HALF) / scale - HALF) for i in range(m)]
        assert y.tolist() == np.clip(wanted, 0, n - 1).tolist(), (n, s)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
def test_integers_are_rounded_once_and_saturate(dtype, mode):
    model = model_of(f"""({dtype}[2,n] x) => ({dtype}[] y) <float[2] s = {{2,4}}>
        {{ y = Resize<mode = "{mode}">(x, , s) }}""")
    limits = np.iinfo(dtype)
    x = np.array([[limits.min, limits.max, limits.max, 7], [3, 100, limits.max, limits.min]], dtype)
    [exact] = ReferenceEvaluator(model).run(None, {"x": x.astype(np.float64)})
    wanted = exact.round().clip(limits.min, limits.max).astype(dtype)
    assert_same_outputs(run_all(save_model(model), [{"x": x}])[1][0], [wanted])


@pytest.mark.parametrize("largest", [160000, 10**8])
@pytest.mark.parametrize("scale", [1 / 3, 16000 / 44100, 1.1])
def test_a_long_axis_is_proven(scale, largest):
    model = model_of(f"""(float[1,1,n] x) => (float[] y) <float[3] s = {{1,1,{scale}}},
        float[1,1,2] w = {{1,-1}}> {{ h = Resize(x, , s) y = Conv(h, w) }}""")
    path = save_model(model)
    bounds = ["--dim", f"n=20:{largest}"]
    assert report("check", path, *bounds)["variants"] == 1
    calls = [{"x": np.arange(n, dtype=np.float32)[None, None]} for n in (20, 65537, 159_999)]
    for call, got in zip(calls, run_all(path, calls, *bounds)[1], strict=True):
        assert_same_outputs(got, reference_for(model)(call))


def test_a_grid_reaches_the_end_of_an_axis_too_long_for_float32():
    model = model_of("""(float[1,1,h,w] x, float[1,1,1,2] g) => (float[] y)
        { y = GridSample<mode = "nearest", padding_mode = "border">(x, g) }""")
    x = np.zeros((1, 1, 1, 2**24 + 4), np.float32)
    x[..., -1] = 7
    call = {"x": x, "g": np.float32([[[[2, 0]]]])}
    [[y]] = run_all(save_model(model), [call], "--dim", "h=1:", "--dim", "w=1:")[1]
    assert y.item() == 7


def test_regions_are_proven_on_an_axis_of_any_length():
    model = model_of("""(float[1,1,h,4] x, float[r,4] boxes, int64[r] images) => (float[] y)
        { y = RoiAlign(x, boxes, images) }""")
    assert report("check", save_model(model), "--dim", "h=1:")["variants"] == 1
