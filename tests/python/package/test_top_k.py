"""Top-k selects its candidates in vectors, and must still agree with a stable sort."""

import numpy as np
import pytest
from onnx_models import model_of

import dimguard

TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "int8": np.int8}


def lines(dtype, length, draw):
    few = draw.integers(-3, 4, length)
    rising = np.arange(length) % 120
    rows = np.array([draw.integers(-120, 120, length), few, rising, rising[::-1], 0 * few], dtype)
    if rows.dtype.kind == "f":
        rows[0, draw.integers(0, length, 3)] = [np.nan, np.inf, -np.inf]
        rows[1, draw.random(length) < 0.9] = np.nan
    return rows


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("k", [1, 5])
def test_it_gives_the_first_of_a_stable_sort(k, name, largest):
    model = model_of(f"""({name}[b, n] x) => (int64[b, {k}] places) <int64[1] k = {{{k}}}>
        {{ values, places = TopK<largest = {largest}>(x, k) }}""")
    function = dimguard.load(model.SerializeToString(), dims={"b": (1, 8), "n": (5, 2000)})
    draw = np.random.default_rng(k)
    for length in (5, 8, 9, 39, 40, 41, 87, 1003):
        x = lines(TYPES[name], length, draw)
        keys = np.nan_to_num(x.astype(np.float64), nan=2e9, posinf=1e9, neginf=-1e9)
        wanted = np.argsort(-keys if largest else keys, kind="stable")[:, :k]
        np.testing.assert_array_equal(function.run([x])[0], wanted)
