"""ONNX's random ops: their distributions, and when they repeat."""

import math
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import compile_c, report, save_model
from onnx_models import model_of, run_all

import dimguard

COUNT = 200_000
ZEROS = np.zeros(COUNT, np.float32)


def graph(nodes, outputs="float[] y", inputs="float[n] x"):
    return model_of(f"({inputs}) => ({outputs}) {{ {nodes} }}")


def loaded(model, **options):
    return dimguard.load(model.SerializeToString(), **options)


def seeded(model):
    function = loaded(model)
    function.seed(0)
    return function


def assert_distributed(samples, cumulative):
    """Kolmogorov's test at a level of about 1e-5, and no correlation between neighbours."""
    shares = cumulative(np.sort(samples.astype(np.float64)))
    limit = 2.5 / math.sqrt(len(samples))
    assert np.abs(shares - np.arange(0.5, len(samples)) / len(samples)).max() < limit
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 2 * limit


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("form", ["Like<{}>(x)", f"<{{}}, shape = [2, {COUNT // 2}]>()"])
def test_normal_and_uniform(form, dtype):
    number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    normal = form.format(f"dtype = {number}, mean = 1.0, scale = 3.0")
    uniform = form.format(f"dtype = {number}, low = -1.0, high = 3.0")
    model = graph(f"y = RandomNormal{normal} z = RandomUniform{uniform}", "float[] y, float[] z")
    y, z = seeded(model).run([ZEROS])
    assert y.dtype == z.dtype == dtype
    assert y.shape == z.shape == ((COUNT,) if "Like" in form else (2, COUNT // 2))
    assert_distributed(y.ravel(), np.vectorize(lambda v: math.erfc((1 - v) / 3 / 2**0.5) / 2))
    assert_distributed(z.ravel(), lambda v: (v + 1) / 4)
    assert z.min() >= -1
    assert z.max() < 3


def test_bernoulli():
    chances = np.float32([0, 0.1, 0.75, 1])
    model = graph("y = Bernoulli<dtype = 9>(x)", "bool[] y", "float[n,4] x")
    [y] = seeded(model).run([np.tile(chances, (COUNT, 1))])
    assert y.dtype == bool
    assert not y[:, 0].any()
    assert y[:, 3].all()
    np.testing.assert_allclose(y.mean(0), chances, atol=0.005)


def test_multinomial():
    chances = np.array([[0, 0.2, 0.8, 0], [0.5, 0, 0.25, 0.25]])
    with np.errstate(divide="ignore"):
        logits = np.float32(np.log(chances) + 1000)
    model = graph(f"y = Multinomial<sample_size = {COUNT}>(x)", "int32[] y", "float[b,c] x")
    [y] = seeded(model).run([logits])
    assert (y.dtype, y.shape) == (np.int32, (2, COUNT))
    shares = np.array([np.bincount(row, minlength=4) for row in y]) / COUNT
    np.testing.assert_allclose(shares, chances, atol=0.005)
    assert not shares[chances == 0].any()


def test_dropout_follows_its_inputs_in_one_variant():
    inputs = "float[n] x, float ratio, bool training"
    model = seeded(graph("y, kept = Dropout(x, ratio, training)", "float[] y, bool[] kept", inputs))
    x = np.arange(COUNT, dtype=np.float32)
    for training, share in (True, 0.25), (False, 1):
        y, kept = model.run([x, np.array(0.75, np.float32), np.array(training)])
        assert kept.mean() == pytest.approx(share, abs=0.005 * training)
        np.testing.assert_array_equal(y, x * kept / share)
    assert model.stats().compiles == 1
    with pytest.raises(dimguard.Error, match="the ratio must be at least 0 and below 1"):
        model.run([x, np.array(1, np.float32), np.array(True)])


@pytest.mark.parametrize("seed", ["", ", seed = 1.5"])
def test_no_two_draws_are_the_same(seed):
    """Not those of equal nodes without inputs, nor of a loop's turns, nor of two calls."""
    draw = f"RandomUniform<shape = [1], dtype = 11{seed}>()"
    model = loaded(
        graph(
            f"""a = {draw} b = {draw} n = Size(x) go = Equal(n, n)
            c = Loop(n, go) <body = turn (int64 i, bool on)
            => (bool more, double[] d) {{ more = Identity(on) d = {draw} }}>""",
            "double[] a, double[] b, double[] c",
        )
    )
    drawn = np.concatenate([y.ravel() for _ in range(2) for y in model.run([ZEROS[:20]])])
    assert len(set(drawn)) == len(drawn) == 44


def calls(model, count=2):
    return [model.run([ZEROS])[0].tobytes() for _ in range(count)]


def test_a_nodes_seed_gives_one_sequence_on_any_threads_and_from_an_artifact():
    model = graph("y = RandomNormalLike<seed = 7.0>(x)")
    first = loaded(model, threads=1)
    wanted = calls(first)
    first.save("noise.dimguard")
    assert calls(loaded(model, threads=3)) == wanted
    assert calls(loaded(model, policy="static")) == wanted
    assert calls(dimguard.load("noise.dimguard")) == wanted
    assert calls(loaded(graph("y = RandomNormalLike<seed = 7.5>(x)")), 1)[0] not in wanted
    assert report("info", "noise.dimguard")["custom_ops"] == []


def test_without_a_seed_loads_and_forks_differ():
    model = graph("y = RandomUniformLike(x)")
    first = loaded(model, threads=1)
    assert calls(first, 1) != calls(loaded(model), 1)
    if (child := os.fork()) == 0:
        try:
            Path("child").write_bytes(calls(first, 1)[0])
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert len({Path("child").read_bytes(), *calls(first, 1)}) == 2


SERVER = r"""
#include <dimguard/runtime.h>
#include <stdio.h>

int main(void)
{
    dg_artifact *artifact;
    float x[5] = {0};
    dg_buffer in = {.data = x, .dtype = DG_FLOAT32, .rank = 1, .sizes = {5}}, out = {0};
    if (dg_artifact_load("noise.dimguard", NULL, &artifact) || dg_artifact_seed(artifact, 0) ||
        dg_artifact_call(artifact, &in, &out))
        return 1;
    fwrite(out.data, sizeof(float), 5, stdout);
    dg_buffer_release(&out);
    dg_artifact_free(artifact);
}
"""


def test_a_functions_seed_means_the_same_everywhere():
    model = graph("y = RandomUniformLike(x)")
    function = seeded(model)
    wanted = calls(function)
    assert wanted[0] != wanted[1]
    function.save("noise.dimguard")
    for each in function, dimguard.load("noise.dimguard"):
        each.seed(1)
        assert calls(each, 1)[0] not in wanted
        each.seed(0)
        assert calls(each) == wanted

    _, results = run_all(save_model(model), [{"x": ZEROS}] * 2, "--seed", 0)
    assert [y.tobytes() for [y] in results] == wanted

    Path("server.c").write_text(SERVER)
    compile_c("server.c", "-o", "server", library="dimguard_rt")
    assert subprocess.check_output(["./server"]) == wanted[0][:20]
