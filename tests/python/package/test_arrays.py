"""What `run` takes and gives."""

import array
import ctypes
import gc
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command import compile_c, parse_model
from numpy.testing import assert_array_equal

import dimguard

TYPES = {
    "float": "f4",
    "double": "f8",
    "float16": "f2",
    "bool": "?",
    "bfloat16": ml_dtypes.bfloat16,
}
TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def load(graph, **options):
    return dimguard.load(parse_model(graph).SerializeToString(), **options)


@pytest.fixture(scope="module")
def negate():
    return load("g (float[m, n] x) => (float[m, n] y) { y = Neg(x) }")


class Foreign:
    """An array of another library's, which has DLPack and nothing else."""

    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)


class Legacy(Foreign):
    def __dlpack__(self, stream=None):
        return self.data.__dlpack__()


@pytest.mark.parametrize(("name", "dtype"), TYPES.items())
def test_every_dtype(name, dtype):
    model = load(f"g ({name}[m, n] x) => ({name}[n, m] y) {{ y = Transpose(x) }}")
    x = np.arange(6).reshape(2, 3).astype(dtype)
    [y] = model.run([x])
    assert_array_equal(y, x.T, strict=True)


def test_bfloat16_comes_as_float32_without_ml_dtypes(monkeypatch):
    model = load("g (float[n] x) => (bfloat16[n] y) { y = Cast<to = 16>(x) }")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert_array_equal(model.run([np.float32([1.5, -3])])[0], np.float32([1.5, -3]), strict=True)


X = np.arange(12, dtype=np.float32).reshape(3, 4)
LAYOUTS = {
    "transposed": X.T,
    "stepped": X[:, ::2],
    "reversed": X[::-1, ::-1],
    "broadcast": np.broadcast_to(X[:1], (5, 4)),
    "big-endian": X.astype(">f4"),
    "unaligned": np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(3, 4),
    "field": np.rec.fromarrays([X, X.astype(np.int8)]).f0,
    "empty": X[:0],
    "memoryview": memoryview(array.array("f", range(4))).cast("B").cast("f", (2, 2)),
}


@pytest.mark.parametrize("x", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout(negate, x):
    assert_array_equal(negate.run({"x": x})[0], -np.asarray(x, np.float32), strict=True)


def test_scalars_and_lists():
    model = load(
        "g (int64[n] x, int64 k) => (int64 y) { p = Mul(x, k) y = ReduceSum<keepdims=0>(p) }"
    )
    for x, k in [([1, 2], 3), (np.longlong([4, 5]), np.int64(1)), ((0, 1), np.array(9))]:
        assert_array_equal(model.run({"x": x, "k": k})[0], np.array(9), strict=True)


@pytest.mark.parametrize("kind", [Foreign, Legacy, np.asarray])
def test_inputs_are_read_in_place_and_let_go(kind):
    model = load("g (float[m, n] x) => (float[m, n] y) { y = Neg(x) }")
    x = X.copy().T
    alive = weakref.ref(x)
    assert_array_equal(model.run([kind(x)])[0], -X.T)
    assert model.guards()["variants"][0]["inputs"][0]["layout"] == "order 1,0"
    del x
    assert alive() is None


@pytest.mark.parametrize("kind", [Foreign, Legacy])
def test_outputs_are_shared_and_outlive_the_model(kind):
    model = load("g (float[m, n] x) => (float[m, n] y) { y = Neg(x) }")
    [plain], [y] = model.run([X]), model.run([kind(X)])
    tensor = y.base
    tensor.__dlpack__()  # A capsule that nobody takes frees itself.
    shared = np.from_dlpack(kind(tensor))
    assert np.shares_memory(shared, y)
    del model, y, tensor
    gc.collect()
    assert_array_equal([shared, plain], [-X, -X])


@pytest.mark.parametrize("node", ["Identity(x)", "Transpose(x)"])
def test_an_output_never_shares_an_input(node):
    x = X.copy()
    [y] = load(f"g (float[m, n] x) => (float[a, b] y) {{ y = {node} }}").run([x])
    assert not np.shares_memory(x, y)


DOUBLE_IN_PLACE = """
#include <dimguard/dimguard.h>

static dg_tensor *double_in_place(dg_tensor *x) { return dg_neg(dg_add_(x, x)); }

int main(void)
{
    dg_model *model;
    dg_function *function = NULL;
    dg_options options = {sizeof options, (const char *[]){"n=1:4"}, 1};
    int failed = dg_model_new_unary(double_in_place, &model) ||
                 dg_model_describe_input(model, 0, "x", DG_FLOAT32, "n") ||
                 dg_compile(model, &options, &function) || dg_prepare(function, NULL) ||
                 dg_function_save(function, "double.dimguard");
    dg_function_free(function);
    dg_model_free(model);
    return failed;
}
"""


def test_a_change_reaches_an_input_or_is_refused():
    Path("save.c").write_text(DOUBLE_IN_PLACE)
    compile_c("save.c")
    subprocess.run(["./a.out"], check=True)
    model, x = dimguard.load("double.dimguard"), np.float32([1, 2, 3, 4])
    assert_array_equal(model.run([x[::2]])[0], [-2, -6])
    assert_array_equal(x, [2, 2, 6, 4])
    read_only = np.frombuffer(x.tobytes(), np.float32)
    for each in (read_only, Foreign(read_only), x[::-1], x.astype(">f4")):
        with pytest.raises(dimguard.InputError, match="changes x"):
            model.run([each])
    assert_array_equal([x, read_only], [[2, 2, 6, 4]] * 2)


def test_many_inputs_and_outputs():
    inputs = ", ".join(f"float[n] x{k}" for k in range(9))
    nodes = " ".join(f"y{k} = Neg(x{k})" for k in range(9))
    model = load(f"g ({inputs}) => ({inputs.replace('x', 'y')}) {{ {nodes} }}")
    assert_array_equal(model.run([X[0] + k for k in range(9)]), [-X[0] - k for k in range(9)])


@pytest.mark.parametrize(
    ("inputs", "kind", "words"),
    [
        ({}, "input", "'x' is missing"),
        ({"x": X, "z": X}, "input", "'z' is not one of"),
        ([X, X], "input", "2 inputs are given"),
        ([X.astype(np.float64)], "dtype", "must be float32"),
        ([X.astype(np.complex64)], "dtype", "complex64"),
        ([None], "dtype", "object"),
        ([np.ones([1] * 17, np.float32)], "shape", "more axes"),
        ([X[0]], "shape", "must have rank 2"),
    ],
)
def test_wrong_inputs(negate, inputs, kind, words):
    with pytest.raises(dimguard.InputError, match=words) as raised:
        negate.run(inputs)
    assert raised.value.kind == kind


def test_other_threads_run_during_a_call():
    model = load("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }", threads=1)
    x = np.ones((256, 256), np.float32)
    model.run([x])
    go, ran = threading.Event(), []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The GIL now moves only where it is released.
    try:
        other = threading.Thread(target=lambda: ran.append(go.wait()))
        other.start()
        go.set()
        assert any(model.run([x]) and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
    other.join()


@pytest.mark.parametrize("kind", [Foreign, Legacy])
@pytest.mark.parametrize("x", [X[::-1], X[:, ::-2], X[::-1, ::-1].T, X[:1][::-1], X[:0, ::-1]])
def test_dlpack_with_a_negative_stride(kind, x):
    [y] = load("g (float[m, n] x) => (float[m, n] y) { y = Neg(x) }").run([kind(x)])
    assert_array_equal(y, -x, strict=True)


class WithPythonDeleter(Foreign):
    """Its deleter runs Python, as that of a library written with ctypes or cffi does."""

    DELETER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    DELETER_OFFSET = 16

    deletions = 0

    def __dlpack__(self, **options):
        capsule = self.data.__dlpack__(**options)
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        managed = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
            capsule, b"dltensor_versioned"
        )
        field = ctypes.c_void_p.from_address(managed + self.DELETER_OFFSET)
        numpys = self.DELETER(field.value)

        def delete(pointer):
            self.deletions += 1
            numpys(pointer)

        self.deleter = self.DELETER(delete)
        field.value = ctypes.cast(self.deleter, ctypes.c_void_p).value
        return capsule


@pytest.mark.parametrize("method", ["run", "check", "prepare"])
@pytest.mark.parametrize("other", [X.astype(np.int8), X.astype(np.complex64)])
def test_a_deleter_that_runs_python_leaves_the_error_as_it_is(method, other):
    model = load("g (float[m, n] x, float[m, n] z) => (float[m, n] y) { y = Add(x, z) }")
    x = WithPythonDeleter(X)
    with pytest.raises(dimguard.InputError, match=other.dtype.name):
        getattr(model, method)([x, other])
    assert x.deletions == 1
