"""A session gives what plain calls do when the caller hands the state back."""

import numpy as np
import pytest
from command import report, save_model
from onnx_models import model_of, reference_for

import dimguard

WIDTH = 16
HEAD = np.random.default_rng(0).standard_normal(2 * WIDTH * 5).round(2)
CACHE = f"[batch, 1, past, {WIDTH}]"

ATTENTIONS = {
    "concat": """
        new = Unsqueeze(k, one)
        present_k = Concat<axis = 2>(past_k, new)
        present_v = Concat<axis = 2>(past_v, new)
        mean = ReduceMean<keepdims = 0>(present_k, two)
        most = ReduceMax<keepdims = 0>(present_v, two)
        both = Concat<axis = 2>(mean, most)
        hidden = Add(q, both)""",
    "attention": """hidden, present_k, present_v = Attention<q_num_heads = 2, kv_num_heads = 1,
        is_causal = 1>(q, k, k, , past_k, past_v)""",
    "grouped": """
        lengths = ReduceSum<keepdims = 0>(mask, one)
        ends = Sub(lengths, one)
        last = Cast<to = 6>(ends)
        sizes = Shape<start = 1>(mask)
        total = Cast<to = 6>(sizes)
        hidden, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads = 2,
            kv_num_heads = 1>(q, k, k, past_k, past_v, last, total)""",
}


def decoder(kind, dtype="float"):
    return model_of(
        f"""({dtype}[batch, s, {2 * WIDTH}] q, {dtype}[batch, s, {WIDTH}] k,
             int64[batch, total] mask, {dtype}{CACHE} past_k, {dtype}{CACHE} past_v)
         => (float[] logits, {dtype}[] present_k, {dtype}[] present_v)
        <int64[1] one = {{1}}, int64[1] two = {{2}},
         float[{2 * WIDTH}, 5] head = {{{", ".join(map(str, HEAD))}}}> {{
            {ATTENTIONS[kind]}
            wide = Cast<to = 1>(hidden)
            logits = MatMul(wide, head)
        }}""",
        opset=24,
    )


def load(model, **options):
    return dimguard.load(model.SerializeToString(), **options)


class Twin:
    """A session, and the state that its caller would have kept without one."""

    def __init__(self, model, session, state):
        self.model, self.session, self.state = model, session, state

    def inputs(self, draw, count):
        batch, _, past, _ = self.state[0].shape
        q, k = (draw.standard_normal((batch, count, w)) for w in (2 * WIDTH, WIDTH))
        dtype = self.state[0].dtype
        return [q.astype(dtype), k.astype(dtype), np.ones((batch, past + count), np.int64)]

    def step(self, inputs, last_only=False):
        wanted, *self.state = self.model.run(inputs + self.state)
        [got] = self.session.run(inputs, last_only=last_only)
        np.testing.assert_array_equal(got, wanted[:, -1:] if last_only else wanted, strict=True)

    def assert_same_state(self):
        assert self.session.length == self.state[0].shape[2]
        for got, wanted in zip(self.session.state().values(), self.state, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


def twin_of(model, batch=2, dtype=np.float32):
    return Twin(model, model.session(), [np.zeros((batch, 1, 0, WIDTH), dtype)] * 2)


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("kind", ATTENTIONS)
def test_random_steps_forks_truncations_and_reorderings(kind, dtype):
    model = load(decoder(kind, dtype))
    assert [each["kind"] for each in model.check()["state"]] == ["grows", "grows"]
    draw = np.random.default_rng(1)
    twins = [twin_of(model, dtype=np.float32 if dtype == "float" else np.float16)]
    twins[0].step(twins[0].inputs(draw, 3))
    for _ in range(60):
        twin = twins[draw.integers(len(twins))]
        batch, _, past, _ = twin.state[0].shape
        match draw.integers(6):
            case 0:
                twins.append(Twin(model, twin.session.fork(), twin.state))
            case 1:
                length = draw.integers(past + 1)
                twin.session.truncate(length)
                twin.state = [each[:, :, :length].copy() for each in twin.state]
            case 2:
                rows = draw.integers(batch, size=draw.integers(1, 4))
                twin.session.reorder(rows)
                twin.state = [each[rows] for each in twin.state]
            case _:
                twin.step(twin.inputs(draw, draw.choice([1, 1, 2, 40])), draw.random() < 0.5)
        for each in twins:
            each.assert_same_state()
    assert model.stats().compiles == 1


@pytest.mark.parametrize("kind", ATTENTIONS)
def test_plain_calls_give_onnx_runtimes_values(kind):
    twin, draw = twin_of(load(decoder(kind)), batch=1), np.random.default_rng(2)
    reference = reference_for(decoder(kind))
    for count in (70, 1, 1):
        inputs = twin.inputs(draw, count)
        wanted = reference(dict(zip(twin.model.input_names, inputs + twin.state, strict=True)))
        for got, each in zip(twin.model.run(inputs + twin.state), wanted, strict=True):
            np.testing.assert_allclose(got, each, atol=2e-5)
        twin.step(inputs)


def test_rows_of_unequal_length_overwrite_their_padding():
    twin, draw = twin_of(load(decoder("grouped"))), np.random.default_rng(3)
    for count in (6, 1, 1, 1):
        inputs = twin.inputs(draw, count)
        inputs[2][1, 2:6] = 0
        twin.step(inputs)
        twin.assert_same_state()


def test_an_artifact_keeps_sessions_and_their_bounds():
    dims = {"batch": (1, 2), "s": (1, 8), "past": (0, 8), "total": (1, 16)}
    load(decoder("attention"), dims=dims).save("saved")
    twin, draw = twin_of(dimguard.load("saved")), np.random.default_rng(4)
    twin.step(twin.inputs(draw, 8), last_only=True)
    twin.step(twin.inputs(draw, 1))
    with pytest.raises(dimguard.ConstraintViolationError, match="past"):
        twin.session.run(twin.inputs(draw, 1))
    twin.assert_same_state()


def test_reset_goes_back_to_what_was_given():
    model, draw = load(decoder("concat")), np.random.default_rng(5)
    given = [draw.standard_normal((1, 1, 4, WIDTH), np.float32) for _ in range(2)]
    session = model.session(initial={"past_k": given[0], "past_v": given[1]})
    for _ in range(2):
        twin = Twin(model, session, given)
        twin.assert_same_state()
        session.truncate(3)
        twin.state = [each[:, :, :3] for each in given]
        twin.step(twin.inputs(draw, 2))
        session.reset()


RECURRENT = """(float[n, 3] x, float[2, ?, 3] h, float[3] bias)
    => (float[] y, float[2, ?, 3] next) {
    shifted = Add(x, bias) next = Add(h, shifted) y = Neg(next) }"""


def test_other_state_starts_as_zeros_and_an_input_without_an_output_stays():
    session = load(model_of(RECURRENT)).session({"h": "next"}, initial={"bias": np.ones(3, "f")})
    assert (session.input_names, session.output_names) == (["x"], ["y"])
    for count in (1, 2, 3):
        [y] = session.run({"x": np.ones((4, 3), np.float32)})
        np.testing.assert_array_equal(y, np.full((2, 4, 3), -2 * count, np.float32), strict=True)
    with pytest.raises(dimguard.UnsupportedError, match="'h' has changed other than by growing"):
        session.truncate(0)


SLOTS = """(float[b, 1, 2] x, int64[b] at, float[b, 4, 2] past_slots)
    => (float[] y, float[] present_slots) {
    present_slots = TensorScatter<axis = 1>(past_slots, x, at) y = Neg(present_slots) }"""


def test_a_cache_of_fixed_size_is_overwritten_in_place():
    model = load(model_of(SLOTS, opset=24), dims={"b": (1, 3)})
    proof = model.check()
    assert (proof["state"][0]["kind"], proof["session_bytes"]) == ("overwritten", 3 * 4 * 2 * 4)
    session, wanted = model.session(), np.zeros((2, 4, 2), np.float32)
    for value, places in enumerate([[0, 3], [1, 3], [2, 0]], 1):
        wanted[[0, 1], places] = value
        [y] = session.run([np.full((2, 1, 2), value, np.float32), np.array(places)])
        np.testing.assert_array_equal(y, -wanted)


WINDOW = """(float[1, 1, 1, 2] x, float[1, 1, past, 2] past_x) => (float[] y, float[] present_x)
<int64[1] first = {-3}, int64[1] end = {99}, int64[1] two = {2}> {
    all = Concat<axis = 2>(past_x, x) present_x = Slice(all, first, end, two) y = Neg(all) }"""


def test_state_that_is_not_proven_to_grow_is_truncated_only_while_it_has():
    model = load(model_of(WINDOW))
    assert model.check()["state"][0]["kind"] == "swapped"
    session = model.session()
    steps = [[np.full((1, 1, 1, 2), value, np.float32)] for value in range(6)]
    for inputs in steps[:3]:
        session.run(inputs)
    session.truncate(1)
    assert [session.run(inputs)[0][0, 0, :, 0].tolist() for inputs in steps[3:]][-1] == [
        0,
        -3,
        -4,
        -5,
    ]
    with pytest.raises(dimguard.UnsupportedError):
        session.truncate(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "say which ones are its state"),
        ({"state": {"H": "next"}}, "no input 'H'"),
        ({"state": {"h": "later"}}, "no output 'later'"),
        ({"state": {"h": "next", "x": "next"}}, "'next' is paired twice"),
        ({"state": {"h": "next"}, "initial": {"h": np.ones(3)}}, "must be float32"),
    ],
)
def test_wrong_pairs_are_named(arguments, message):
    with pytest.raises(dimguard.Error, match=message):
        load(model_of(RECURRENT)).session(**arguments)


def test_wrong_lengths_and_rows_change_nothing():
    twin = twin_of(load(decoder("concat")))
    twin.step(twin.inputs(np.random.default_rng(6), 3))
    with pytest.raises(dimguard.Error, match="length 3, and cannot be truncated to 4"):
        twin.session.truncate(4)
    with pytest.raises(dimguard.InputError, match="row 2 is out of range"):
        twin.session.reorder([0, 2])
    with pytest.raises(dimguard.InputError, match="not one of the session's inputs"):
        twin.session.run({"q": 0, "k": 0, "mask": 0, "past_k": 0})
    twin.assert_same_state()


def test_a_decoder_stream_goes_through_a_session():
    dims = ["batch=1:2", "s=1:9", "past=0:40", "total=1:49"]
    line = ["bench", save_model(decoder("grouped")), *(f"--dim={each}" for each in dims)]
    line += ["--assume", "total == past + s", "--calls", "90"]
    found = report(*line, "--stream", "decoder")
    assert (found["uses_session"], found["runs"][0]["compiles"]) == (True, 1)
    assert not report(*line, "--stream", "uniform")["uses_session"]
