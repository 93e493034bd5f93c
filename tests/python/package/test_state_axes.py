"""Which axis of a session's state grows, which is its batch, and what is refused if unknown."""

import copy

import numpy as np
import pytest
from onnx_models import model_of

import dimguard


def load(text, **options):
    return dimguard.load(model_of(text).SerializeToString(), **options)


def counting(*sizes):
    return np.arange(np.prod(sizes), dtype=np.float32).reshape(sizes)


def window(past, present):
    return load(f"""(float[s] x, float[{past}] past_x) => (float[{present}] present_x, float mean)
        <int64[1] first = {{-3}}, int64[1] end = {{99}}> {{
            all = Concat<axis = 0>(past_x, x)
            present_x = Slice(all, first, end)
            mean = ReduceMean<keepdims = 0>(all) }}""")


def test_a_window_starts_empty_again_after_a_reset():
    session = window("past", "kept").session()
    for _ in range(2):
        assert session.run([np.ones(3, np.float32)]) == [1]
        assert session.length == 3
        session.reset()


def test_a_window_that_slides_at_once_has_a_length():
    session = window("past", "kept").session(initial={"past_x": counting(2)})
    session.run([counting(2)])
    assert session.length == 3


def test_a_window_with_no_names_is_not_taken_for_a_batch():
    with pytest.raises(dimguard.DeclarationError, match="give its initial value"):
        window("?", "?").session().run([np.ones(3, np.float32)])
    session = window("?", "?").session(initial={"past_x": counting(2)})
    with pytest.raises(dimguard.UnsupportedError, match="whether the state 'past_x' grows"):
        session.truncate(0)


GROWING = """(float[b, 2, s, 4] x, float[b, 2, past, 4] past_x, float[4] gain, float bias)
    => (float[] y, float[] present_x) {
        present_x = Concat<axis = 2>(past_x, x) scaled = Mul(x, gain) y = Add(scaled, bias) }"""
CONSTANTS = {"gain": counting(4), "bias": np.array(1, np.float32)}


@pytest.mark.parametrize("policy", ["dynamic", "auto", "static"])
def test_a_given_state_has_a_length_before_any_step(policy):
    given = counting(1, 2, 5, 4)
    session = load(GROWING, policy=policy).session(initial={"past_x": given} | CONSTANTS)
    assert session.length == 5
    session.truncate(2)
    np.testing.assert_array_equal(session.state()["past_x"], given[:, :, :2], strict=True)


@pytest.mark.parametrize("batch", [2, 4])
def test_reordering_leaves_what_all_rows_share(batch):
    session, x = load(GROWING).session(initial=CONSTANTS), counting(batch, 2, 1, 4)
    session.run([x])
    session.reorder(reversed(range(batch)))
    np.testing.assert_equal(session.state(), {"past_x": x[::-1]} | CONSTANTS)


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_the_batch_may_follow_time(steps):
    model = load("""(float[t, b, 4] x, float[1, b, 4] h) => (float[] y, float[] next)
        <int64[1] time = {0}> { sum = ReduceSum(x, time) next = Add(h, sum) y = Neg(x) }""")
    session, x = model.session({"h": "next"}), counting(steps, 2, 4)
    session.run([x])
    session.reorder([1, 1, 0])
    np.testing.assert_array_equal(session.state()["h"], x.sum(0)[None, [1, 1, 0]], strict=True)


def merged_decoder(cross, length="known"):
    """Like optimum's: once it is given the encoder's cache, it gives an empty one back."""
    return load(f"""(float[b, 1, s, 2] x, float[b, 1, source, 2] encoded, bool is_cached,
                     float[b, 1, past, 2] past_self, float[b, 1, {length}, 2] past_{cross})
        => (float[] y, float[] present_self, float[] present_{cross}) {{
            present_self = Concat<axis = 2>(past_self, x)
            y, present_{cross} = If(is_cached) <
                then_branch = cached() => (float[] kept, float[] nothing) {{
                    kept = Identity(past_{cross})
                    nothing = Constant<value = float[0, 1, 1, 2] {{}}>() }},
                else_branch = first() => (float[] used, float[] made) {{
                    used = Neg(encoded) made = Neg(encoded) }}> }}""")


@pytest.mark.parametrize("length", ["known", "source"])
def test_the_cache_of_cross_attention_is_filled_once_and_never_truncated(length):
    session, encoded = merged_decoder("cross", length).session(), counting(1, 1, 3, 2)
    session.run([counting(1, 1, 3, 2), encoded, np.array(False)])
    for _ in range(3):
        session.truncate(1)
        [y] = session.run([counting(1, 1, 1, 2), encoded * 0, np.array(True)])
        np.testing.assert_array_equal(y, -encoded, strict=True)
        assert session.length == 2


def test_a_cache_that_grows_in_spite_of_its_name_is_not_left_behind():
    model = load("""(int64[1, 1, s, 1] x, int64[1, 1, past, 1] past_cross)
        => (int64[] y, int64[] present_cross) {
            present_cross = Concat<axis = 2>(past_cross, x) y = Neg(x) }""")
    session = model.session()
    for _ in range(2):
        session.run([np.ones((1, 1, 1, 1), np.int64)])
    with pytest.raises(dimguard.UnsupportedError, match="'past_cross' has changed"):
        session.truncate(0)


def test_states_of_different_lengths_are_not_truncated():
    session = merged_decoder("memory").session()
    session.run([counting(1, 1, 2, 2), counting(1, 1, 3, 2), np.array(False)])
    with pytest.raises(dimguard.UnsupportedError, match="different lengths"):
        session.truncate(1)


@pytest.mark.parametrize("source", ["past_x", "present_x"])
def test_another_output_does_not_take_the_states_memory(source):
    model = load(f"""(float[b, s] x, float[b, past] past_x) => (float[] y, float[] present_x) {{
        present_x = Concat<axis = 1>(past_x, x) y = Identity({source}) }}""")
    assert [(each["output"], each["kind"]) for each in model.check()["state"]] == [
        ("present_x", "grows")
    ]


def test_a_copy_is_a_fork():
    session = window("past", "kept").session()
    copy.copy(session).run([counting(2)])
    assert session.length == 0
