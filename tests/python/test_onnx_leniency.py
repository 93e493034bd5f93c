"""Sizes that the specification forbids but ONNX Runtime takes."""

import numpy as np
import pytest
from command import refusal, report, save_model
from onnx_models import assert_same_outputs, model_of, reference_for, run_all

JOINED = model_of("""(float[a,b] x, float[c,d] z, float[e,f] w) => (float[] y) {
    y = Concat<axis = 0>(x, z, w) }""")


def counting(*sizes):
    return np.arange(np.prod(sizes), dtype=np.float32).reshape(sizes)


def test_an_empty_input_of_concat_need_not_match():
    cases = [
        [(2, 4), (1, 4), (3, 4)],
        [(2, 4), (0, 3), (3, 4)],
        [(0, 3), (0, 5), (3, 4)],
        [(0, 3), (0, 5), (0, 4)],
    ]
    calls = [{k: counting(*each) for k, each in zip("xzw", case, strict=True)} for case in cases]
    reference = reference_for(JOINED)
    bounds = ["--dim", "b=3:4", "--dim", "d=3:5", "--dim", "f=4"]
    bounds += ["--assume", "a == 0 or b == 4", "--assume", "c == 0 or d == 4"]
    for got, inputs in zip(run_all(save_model(JOINED), calls, *bounds)[1], calls, strict=True):
        assert_same_outputs(got, reference(inputs))


@pytest.mark.parametrize(
    ("dims", "first"),
    [
        ("a=0:3 b=3 c=1:2 d=4 e=1 f=4", [1, 3, 1, 4, 1, 4]),
        ("a=0: b=3: c=1:2 d=4 e=1 f=4", [1, 3, 1, 4, 1, 4]),
        ("a=1:2 b=3 c=0 d=2:3 e=0:1 f=2", [1, 3, 0, 2, 1, 2]),
    ],
)
def test_concat_is_refuted_only_at_an_input_that_is_not_empty(dims, first):
    words = [word for each in dims.split() for word in ("--dim", each)]
    point = refusal("check", save_model(JOINED), *words, status=1)["counterexample"]
    assert [point[name] for name in "abcdef"] == first


def test_an_empty_item_of_a_sequence_need_not_match():
    model = model_of("""(float[a,4] x, float[n,k] z) => (float[] y) {
        both = SequenceConstruct(x, z) y = ConcatFromSequence<axis = 0>(both) }""")
    calls = [{"x": counting(2, 4), "z": counting(*sizes)} for sizes in [(0, 3), (1, 4)]]
    bounds = ["--dim", "n=0:2", "--dim", "k=3:4", "--assume", "n == 0 or k == 4", "--cover"]
    for got, inputs in zip(run_all(save_model(model), calls, *bounds)[1], calls, strict=True):
        assert_same_outputs(got, reference_for(model)(inputs))


def test_a_concat_of_empty_inputs_has_the_sizes_of_the_first():
    model = model_of("(float[0,k] x, float[n,4] z) => (float[] y) { y = Concat<axis = 0>(x, z) }")
    calls = [{"x": counting(0, 3), "z": counting(n, 4)} for n in (2, 0)]
    results = run_all(save_model(model), calls, "--dim", "k=3")[1]
    for got, inputs in zip(results, calls, strict=True):
        assert_same_outputs(got, reference_for(model)(inputs))


def test_the_fix_for_a_concat_does_not_spell_out_every_empty_case():
    words = [w for each in "ace" for w in ("--dim", f"{each}=0:2")]
    words += [w for each in "bdf" for w in ("--dim", f"{each}=1:3")]
    fix = report("check", save_model(JOINED), *words, status=1)["error"]["fix"]
    assert fix == [*words, "--assume", "b == f", "--assume", "d == f"]


@pytest.mark.parametrize(("opset", "count"), [(18, 2), (21, 4)])
def test_one_scale_or_bias_serves_all_groups(opset, count):
    text = """(float[1,4,3] x, float[k] scale, float[j] bias) => (float[] y) {
        y = GroupNormalization<num_groups = 2>(x, scale, bias) }"""
    model = model_of(text, opset)
    path = save_model(model)
    bounds = ["--dim", f"k=1,{count}", "--dim", f"j=1,{count}"]
    calls = [
        {"x": counting(1, 4, 3), "scale": counting(k) + 2, "bias": counting(j) + 1}
        for k, j in [(1, count), (count, 1)]
    ]
    for got, inputs in zip(run_all(path, calls, *bounds)[1], calls, strict=True):
        assert_same_outputs(got, reference_for(model)(inputs))
    assert report("check", path, "--dim", "k=1:4", status=1)["error"]["counterexample"] == {
        "k": 3 if count == 2 else 2
    }


def test_inputs_of_concat_need_not_match_if_they_and_the_result_are_empty():
    deep = model_of("(float[2,b,1] x, float[1,2,e] z) => (float[] y) { y = Concat<axis=0>(x, z) }")
    inputs = {"x": counting(2, 0, 1), "z": counting(1, 2, 0)}
    [got] = run_all(save_model(deep), [inputs], "--dim", "b=0", "--dim", "e=0")[1]
    assert got[0].shape == reference_for(deep)(inputs)[0].shape == (3, 0, 1)


@pytest.mark.parametrize(("a", "b", "d"), [(1, 0, 2), (1, 2, 0), (0, 2, 0)])
def test_a_concat_that_would_leave_elements_unwritten_is_refused(a, b, d):
    dims = {"a": a, "b": b, "c": 1, "d": d, "e": 0, "f": 2}
    words = [word for name, size in dims.items() for word in ("--dim", f"{name}={size}")]
    assert refusal("check", save_model(JOINED), *words, status=1)["kind"] == "constraint_violation"


def padded(mode, pads):
    return model_of(f"""(float[a,b] x) => (float[] y) <int64[4] pads = {{{pads}}}> {{
        y = Pad<mode = "{mode}">(x, pads) }}""")


@pytest.mark.parametrize(
    ("mode", "pads", "sizes"),
    [
        ("edge", "1, 0, -1, 0", (0, 2)),
        ("reflect", "0, -3, 0, 2", (0, 1)),
    ],
)
def test_an_input_that_stays_empty_needs_no_element_to_pad_with(mode, pads, sizes):
    model = padded(mode, pads)
    inputs = {"x": counting(0, 2)}
    [[y]] = run_all(save_model(model), [inputs], "--dim", "a=0", "--dim", "b=2")[1]
    assert y.shape == reference_for(model)(inputs)[0].shape == sizes


@pytest.mark.parametrize(
    ("pads", "a"), [("1, -2, 0, 0", 0), ("0, -3, 0, 0", 0), ("0, -2, 0, 1", 1)]
)
def test_other_padding_needs_an_element(pads, a):
    words = ["--dim", f"a={a}", "--dim", "b=2"]
    error = refusal("check", save_model(padded("edge", pads)), *words, status=1)
    assert error["kind"] == "constraint_violation"
