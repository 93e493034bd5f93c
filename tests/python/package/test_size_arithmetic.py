"""Arithmetic on sizes wraps as it does on data, and no proof passes a size at which it cannot."""

import numpy as np
import pytest
from command import parse_model
from numpy.testing import assert_array_equal

import dimguard

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] seven = {7}, int64[1] four = {4},
    int64[1] near = {9223372036854775800}, int64[1] big = {2305843009213693953}>"""
FOURTH = "a = Mul(s, s) p = Mul(a, a)"

COMPUTATIONS = [
    f"{FOURTH} y = Identity(p)",
    f"{FOURTH} y = Div(p, s)",
    f"{FOURTH} y = Mod(p, seven)",
    f"{FOURTH} y = Max(p, zero)",
    f"{FOURTH} c = Less(p, zero) y = Where(c, s, one)",
    f"{FOURTH} u = Cast<to = 13>(p) h = Cast<to = 13>(four) d = Div(u, h) y = Cast<to = 7>(d)",
    f"{FOURTH} f = Cast<to = 11>(p) g = Sign(f) y = Cast<to = 7>(g)",
    "y = Pow(s, four)",
    "l = Concat<axis = 0>(s, s, s, s) y = ReduceProd(l)",
    "y = Add(s, near)",
    "p = Mul(s, big) y = Div(p, big)",
    "p = Mul(s, big) q = Neg(p) c = Greater(p, q) y = Cast<to = 7>(c)",
    "m = Neg(near) c = Greater(s, seven) p = Add(s, m) y = Where(c, near, p)",
    *(
        f"t = Cast<to = {to}>(s) a = Mul(t, t) b = Add(a, t) m = Max(b, t) y = Cast<to = 7>(m)"
        for to in (2, 3, 6, 12)
    ),
]


def load(text, **options):
    return dimguard.load(parse_model(text).SerializeToString(), threads=1, **options)


@pytest.mark.parametrize("dims", [{"n": (1, 70000)}, {}], ids=["declared", "undeclared"])
@pytest.mark.parametrize("body", COMPUTATIONS)
def test_a_size_wraps_as_data_does(body, dims):
    from_size = load(
        f"g (uint8[n] x) => (int64[] y) {CONSTANTS} {{ s = Shape(x) {body} }}", dims=dims
    )
    from_data = load(f"g (int64[1] s) => (int64[] y) {CONSTANTS} {{ {body} }}")
    from_size.check()
    for n in (1, 3, 4, 7, 8, 200, 55108, 55109, 60000, 65536, 70000):
        assert_array_equal(
            from_size.run([np.zeros(n, np.uint8)])[0], from_data.run([np.array([n])])[0]
        )


def test_a_product_wraps_to_numpys_value():
    model = load(
        f"g (uint8[n] x) => (int64[] p) {{ s = Shape(x) {FOURTH} }}", dims={"n": (1, 70000)}
    )
    assert_array_equal(model.run([np.zeros(60000, np.uint8)])[0], np.array([60000]) ** 4)


@pytest.mark.parametrize(
    "use",
    [
        "y = Slice(x, zero, p)",
        "y = Slice(x, p, near)",
        "q = Div(p, a) r = Div(q, s) y = Reshape(x, r)",
    ],
)
def test_a_size_that_wraps_fails_the_proof_where_it_first_does(use):
    text = f"g (uint8[n] x) => (uint8[] y) {CONSTANTS} {{ s = Shape(x) {FOURTH} {use} }}"
    with pytest.raises(dimguard.ConstraintViolationError) as caught:
        load(text, dims={"n": (1, 70000)}).check()
    assert caught.value.counterexample == {"n": 55109}
    model = load(text, dims={"n": (1, 55108)})
    model.check()
    assert model.run([np.zeros(55108, np.uint8)])[0].size == (0 if "near" in use else 55108)


@pytest.mark.parametrize("sizes", ["zero, s, s, s, s", "s, s, s, s, zero"])
def test_an_empty_tensor_whose_strides_overflow_is_not_proven(sizes):
    body = f"s = Shape(x) w = Concat<axis = 0>({sizes}) y = ConstantOfShape(w)"
    text = f"g (uint8[n] x) => (float[] y) {CONSTANTS} {{ {body} }}"
    model = load(text, dims={"n": (1, 38967)})
    assert model.run([np.zeros(38967, np.uint8)])[0].size == 0
    with pytest.raises(dimguard.LimitError, match="overflow"):
        load(text, dims={"n": (1, 38968)}).check()


def negation(**options):
    model = parse_model("g (float[n,m] x) => (float[n,m] y) { y = Neg(x) }")
    return dimguard.load(model.SerializeToString(), **options)


def test_an_assumption_must_not_overflow_at_sizes_that_satisfy_it():
    dims = {"n": (1, 2**24), "m": (1, 9)}
    with pytest.raises(dimguard.Error, match="assumed as n\\*n\\*n >= m overflows") as caught:
        negation(dims=dims, assume=["n*n*n >= m"]).check()
    assert caught.value.kind == "overflow"
    negation(dims=dims, assume=["n*n*n*m <= 1000"]).check()
    with pytest.raises(dimguard.Error, match="n=2, m=3, which overflows 64 bits"):
        negation(assume=[f"n*m*{2**62} >= n"]).run([np.ones((2, 3), np.float32)])


def test_an_exception_prints_a_long_expression_in_parts():
    table = " + ".join(f"(n >= {k})" for k in range(10, 90))
    error = dimguard.Error(f"the size {table} must be even", where="Split")
    assert table in error.message
    assert str(error).splitlines() == [
        "the size $1 must be even",
        "  with  $1 = (n >= 10) + (n >= 11) + ... (80 terms in n)",
        "  where: Split",
    ]
