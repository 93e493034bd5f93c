/* Making and marking tensors, and calling ops on them by name. */
#include "python/native/native.h"

static bool box(PyObject *object, PyObject *keep_alive, dg_value *out);

/* Boxes the items of a list or tuple, from index `first` on. */
static bool box_items(PyObject *sequence, int first, PyObject *keep_alive, dg_value *out)
{
    int count = (int)PySequence_Size(sequence) - first;
    dg_value *items = kept_memory(keep_alive, count, sizeof *items);
    for (int i = 0; items && i < count; i++) {
        OWNED PyObject *each = PySequence_GetItem(sequence, first + i);
        if (!each || !box(each, keep_alive, &items[i]))
            return false;
    }
    *out = dg_box_list(items, count);
    return items != NULL;
}

static bool box(PyObject *object, PyObject *keep_alive, dg_value *out)
{
    if (PyList_Check(object) || PyTuple_Check(object))
        return box_items(object, 0, keep_alive, out);
    if (PyBool_Check(object)) {
        *out = dg_box_bool(object == Py_True);
    } else if (is_size(object)) {
        *out = dg_box_int(0);
        size_from_object(object, &out->integer);
    } else if (PyFloat_Check(object)) {
        *out = dg_box_float(PyFloat_AsDouble(object));
    } else if (PyUnicode_Check(object)) {
        *out = dg_box_string(PyUnicode_AsUTF8AndSize(object, NULL));
    } else {
        *out = dg_box_tensor(object == Py_None ? NULL : tensor_from_object(object));
    }
    return !PyErr_Occurred();
}

/* Returns a single result as a Tensor, and any other number of results as a list. */
static PyObject *call_op(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *name = NULL;
    dg_value boxed;
    OWNED PyObject *keep_alive = PyList_New(0);
    PyObject *first = PyTuple_GetItem(arguments, 0);
    if (!keep_alive || !first || !PyArg_Parse(first, "s", &name) ||
        !box_items(arguments, 1, keep_alive, &boxed))
        return NULL;
    const dg_op *op = dg_op_find(name);
    if (!op)
        return raise_last_error();
    dg_tensors results = dg_op_call_at(current_source_location(), op, boxed.items, boxed.count);
    return results.count == 1 ? tensor_object(results.items[0])
                              : tensor_list(results.items, results.count);
}

/* Makes a Tensor from a number or a DLPack capsule. */
static PyObject *new_tensor(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *source = NULL;
    int is_frozen = 0;
    if (!PyArg_ParseTuple(arguments, "O|p", &source, &is_frozen))
        return NULL;
    SCOPED;
    dg_int size;
    if (PyFloat_Check(source))
        return tensor_object(dg_float(PyFloat_AsDouble(source)));
    if (is_size(source))
        return size_from_object(source, &size) ? tensor_object(dg_integer(size)) : NULL;
    dg_tensor *tensor = tensor_from_object(source);
    return tensor ? tensor_object(is_frozen ? dg_freeze(tensor) : tensor) : NULL;
}

static PyObject *mark(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *tensor_argument = NULL;
    PyObject *size_tuple = NULL;
    int axis = 0;
    int is_static = 0;
    int is_hint = 0;
    dg_mark_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "O!izlllO!pp", tensor_type, &tensor_argument, &axis,
                          &options.name, &options.min, &options.max, &options.step, &PyTuple_Type,
                          &size_tuple, &is_static, &is_hint))
        return NULL;
    options.is_static = is_static;
    options.is_hint = is_hint;
    options.size_count = (int)PyTuple_Size(size_tuple);
    OWNED PyObject *keep_alive = PyList_New(0);
    int64_t *sizes = keep_alive ? kept_memory(keep_alive, options.size_count, sizeof *sizes) : NULL;
    for (int i = 0; sizes && i < options.size_count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(size_tuple, i), "l", &sizes[i]))
            return NULL;
    }
    options.sizes = sizes;
    SCOPED;
    if (!sizes || !succeeded(dg_mark(tensor_inside(tensor_argument), &axis, 1, &options)))
        return NULL;
    Py_RETURN_NONE;
}

int dtype_from_object(PyObject *name, void *dtype)
{
    for (dg_dtype each = 0; PyUnicode_Check(name) && dg_dtype_size(each); each++) {
        if (PyUnicode_CompareWithASCIIString(name, dg_dtype_name(each)) == 0) {
            *(dg_dtype *)dtype = each;
            return true;
        }
    }
    PyErr_Format(PyExc_KeyError, "there is no dtype %R", name);
    return false;
}

static PyObject *dtype_number(PyObject *module, PyObject *name)
{
    (void)module;
    dg_dtype dtype = DG_FLOAT32;
    return dtype_from_object(name, &dtype) ? PyLong_FromLong(dtype) : NULL;
}

PyMethodDef op_functions[] = {
    METHOD("call_op", call_op, METH_VARARGS),
    METHOD("tensor", new_tensor, METH_VARARGS),
    METHOD("mark", mark, METH_VARARGS),
    METHOD("dtype_number", dtype_number, METH_O),
    {0},
};
