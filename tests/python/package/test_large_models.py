"""Models with many dims, inputs, sizes or variants, and the expressions that they print."""

import itertools
import os
import re

import numpy as np
import pytest
from command import dimguard as command
from command import parse_model, report, save_model
from numpy.testing import assert_array_equal

import dimguard


def variadic(op, dims, repeats=1):
    inputs = ", ".join(f"float[{dim}, 2] x{i}" for i, dim in enumerate(dims))
    operands = ", ".join([f"x{i}" for i in range(len(dims))] * repeats)
    return f"g ({inputs}) => (float[] y) {{ y = {op}({operands}) }}"


def load(text, **options):
    return dimguard.load(parse_model(text).SerializeToString(), threads=1, **options)


def questions_to_z3(*words):
    done = command(*words, env={**os.environ, "DIMGUARD_LOG": "solver", "DIMGUARD_VALIDATE": "0"})
    return done.stderr.count("Z3 answers")


@pytest.mark.parametrize(("op", "repeats"), [("Concat<axis = 1>", 1), ("Sum", 1), ("Sum", 2)])
def test_many_linked_dims_do_not_each_ask_z3(op, repeats):
    few, many = (
        questions_to_z3("check", save_model(variadic(op, ["?"] * count, repeats)))
        for count in (6, 60)
    )
    assert many == few


def test_a_broadcast_of_many_dims_is_saved_opened_and_checked():
    count = 140
    command("compile", save_model(variadic("Sum", ["?"] * count)), "-o", "sum.dimguard")
    model = dimguard.load("sum.dimguard")
    inputs = [np.full((3 if i % 7 == 5 else 1, 2), i, np.float32) for i in range(count)]
    assert_array_equal(model.run(inputs)[0], sum(inputs))
    inputs[-1] = np.ones((0, 2), np.float32)
    with pytest.raises(dimguard.InputError):
        model.run(inputs)


def test_named_parts_are_python_and_can_be_assumed():
    dims = [f"a_long_name_{i}" for i in range(6)]
    path = save_model(variadic("Sum", dims))
    found = report("check", path)
    needs = [each["expr"] for each in found["requirements"]]
    assert ":=" in needs[-1]
    assert re.search(r"^ +with \$2 = max\(", command("check", path).stdout, re.MULTILINE)
    for sizes in itertools.product([0, 1, 2], repeat=len(dims)):
        point = dict(zip(dims, sizes, strict=True))
        broadcasts = len(set(sizes) - {1}) <= 1
        assert all(eval(need, {}, point) for need in needs) == broadcasts
        if broadcasts:
            size = eval(found["outputs"][0]["shape"][0], {}, point)
            assert (size,) == np.broadcast_shapes(*sizes)
    assumed = [word for need in needs for word in ("--assume", need)]
    bounds = [word for dim in dims for word in ("--dim", f"{dim}=0:9")]
    assert report("check", path, *bounds, status=1)["error"]["kind"] == "constraint_violation"
    assert report("check", path, *bounds, *assumed)["requirements"] == []


def test_a_named_part_does_not_divide_by_a_zero_that_is_ruled_out():
    part = "(total_length // block_length + total_length % block_length + other_length) // 3"
    source = f"block_length == 0 or {part} == 1 or {part} == 4 or {part} * other_length == 6"
    dims = ["total_length", "block_length", "other_length"]
    path = save_model(variadic("Concat<axis = 0>", [*dims, "m"]))
    [declared] = report("check", path, "--dim", f"m={source}")["details"][0]["declarations"]
    assert ":=" in declared["expr"]
    for sizes in itertools.product(range(7), repeat=3):
        point = dict(zip(dims, sizes, strict=True))
        assert eval(declared["expr"], {}, {**point, "m": eval(source, {}, point)})


def test_what_pools_and_a_convolution_need_is_a_least_size():
    pools = " ".join(
        f"x{i + 1} = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x{i})" for i in range(5)
    )
    inputs = "float[1, 1, height, width] x0, float[1, 1, 7, 7] w"
    found = report(
        "check", save_model(f"g ({inputs}) => (float[] y) {{ {pools} y = Conv(x5, w) }}")
    )
    needs = [each["expr"] for each in found["requirements"]]
    assert needs[-2:] == ["height >= 224", "width >= 224"]
    assert found["outputs"][0]["shape"] == [1, 1, "height // 32 - 6", "width // 32 - 6"]


def test_each_of_many_variants_serves_its_own_sizes():
    """Each bit of n is a branch that adds its value."""
    bits = 6
    body = " ".join(
        f"""p{i} = Constant<value = int64[1] {{{2**i}}}>() q{i} = Div(s, p{i}) r{i} = Mod(q{i}, two)
        c{i} = Cast<to = 9>(r{i})
        w{i} = If(c{i}) <
            then_branch = t () => (int64[] a) {{ k = Add(x{i}, p{i}) a = Unsqueeze(k, z) }},
            else_branch = e () => (int64[] b) {{ b = Identity(x{i}) }}>
        x{i + 1} = Reshape(w{i}, s)"""
        for i in range(bits)
    )
    constants = "<int64[1] z = {0}, int64[1] two = {2}>"
    text = f"g (int64[n] x0) => (int64[] x{bits}) {constants} {{ s = Shape(x0) {body} }}"
    sizes = [n for n in range(1, 2**bits) if n % 5]
    model = load(text, dims={"n": sizes}, cover=True, max_variants=100)
    assert model.check()["variants"] == len(sizes)
    for n in sizes:
        assert_array_equal(model.run([np.zeros(n, np.int64)])[0], np.full(n, n))
    with pytest.raises(dimguard.ConstraintViolationError):
        model.run([np.zeros(10, np.int64)])
