/* Checks the guards on Python state: compares current values with those that a capture saw. It is
 * in C because every call checks many of them. */
#include "python/native/native.h"

static bool has_same_bits(double a, double b)
{
    uint64_t bits[2];
    memcpy(&bits[0], &a, sizeof a);
    memcpy(&bits[1], &b, sizeof b);
    return bits[0] == bits[1];
}

/* Whether they are one object, or equal immutable values. `by_value` is the set of types that `==`
 * may compare. For floats, `==` would equate -0.0 with 0.0, and no NaN with itself. */
static bool is_same(PyObject *a, PyObject *b, PyObject *by_value)
{
    if (a == b || Py_TYPE(a) != Py_TYPE(b))
        return a == b;
    if (PyFloat_Check(a))
        return has_same_bits(PyFloat_AsDouble(a), PyFloat_AsDouble(b));
    if (!PyTuple_Check(a))
        return PySet_Contains(by_value, (PyObject *)Py_TYPE(a)) == 1 &&
               PyObject_RichCompareBool(a, b, Py_EQ) == 1;
    Py_ssize_t length = PyTuple_Size(a);
    if (length != PyTuple_Size(b) || Py_EnterRecursiveCall("") != 0)
        return false;
    Py_ssize_t i = 0;
    while (i < length && is_same(PyTuple_GetItem(a, i), PyTuple_GetItem(b, i), by_value))
        i++;
    Py_LeaveRecursiveCall();
    return i == length;
}

/* A getter is a function, or for speed a tuple: (dict,) for the dict's length, or (dict, key,
 * default) for a lookup. */
static PyObject *value_from(PyObject *getter)
{
    if (!PyTuple_CheckExact(getter))
        return PyObject_CallNoArgs(getter);
    PyObject *table = PyTuple_GetItem(getter, 0);
    if (PyTuple_Size(getter) == 1)
        return PyLong_FromSsize_t(PyDict_Size(table));
    PyObject *value = PyDict_GetItemWithError(table, PyTuple_GetItem(getter, 1));
    return Py_XNewRef(value || PyErr_Occurred() ? value : PyTuple_GetItem(getter, 2));
}

/* Returns the index of the first getter whose value has changed, or None. A getter that raises an
 * Exception counts as changed. */
static PyObject *first_changed(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *getters;
    PyObject *values;
    PyObject *by_value;
    if (!PyArg_ParseTuple(arguments, "O!O!O", &PyList_Type, &getters, &PyList_Type, &values,
                          &by_value))
        return NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(getters); i++) {
        OWNED PyObject *now = value_from(PyList_GetItem(getters, i));
        if (now && is_same(now, PyList_GetItem(values, i), by_value))
            continue;
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
            return NULL;
        PyErr_Clear();
        return PyLong_FromSsize_t(i);
    }
    Py_RETURN_NONE;
}

PyMethodDef place_functions[] = {
    METHOD("first_changed", first_changed, METH_VARARGS),
    {0},
};
