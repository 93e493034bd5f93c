/* dg_if_else for Python, which interprets the two sides through a callback. */
#include "python/native/native.h"

typedef struct python_sides {
    PyObject *interpret; /* (is_then_side, inputs) -> outputs */
    PyObject *keep_alive;
    int input_count;
    int output_count;
} python_sides;

/* Runs inside `if_else`, which holds the GIL and propagates any exception. */
static bool interpret_side(bool is_then_side, dg_tensor *const *inputs, dg_tensor **outputs,
                           void *user)
{
    const python_sides *sides = user;
    OWNED PyObject *output_list =
        PyObject_CallFunction(sides->interpret, "NN", PyBool_FromLong(is_then_side),
                              tensor_list(inputs, sides->input_count));
    bool ok = output_list && PyList_Append(sides->keep_alive, output_list) == 0;
    for (int i = 0; ok && i < sides->output_count; i++) {
        PyObject *output = PyList_GetItem(output_list, i);
        outputs[i] = output ? tensor_from_object(output) : NULL;
        ok = outputs[i] != NULL;
    }
    return ok;
}

PyObject *if_else(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *flag = NULL;
    PyObject *input_list = NULL;
    OWNED PyObject *keep_alive = PyList_New(0);
    python_sides sides = {.keep_alive = keep_alive};
    if (!keep_alive || !PyArg_ParseTuple(arguments, "O!O!Oi", tensor_type, &flag, &PyList_Type,
                                         &input_list, &sides.interpret, &sides.output_count))
        return NULL;
    sides.input_count = (int)PyList_Size(input_list);
    dg_tensor **inputs = (dg_tensor **)kept_memory(keep_alive, sides.input_count, sizeof *inputs);
    dg_tensor **outputs =
        (dg_tensor **)kept_memory(keep_alive, sides.output_count, sizeof *outputs);
    /* Copied, since interpreting the sides overwrites the thread's source location. */
    OWNED PyObject *where =
        inputs && outputs ? PyBytes_FromString(current_source_location()) : NULL;
    if (!where)
        return NULL;
    for (int i = 0; i < sides.input_count; i++) {
        inputs[i] = tensor_from_object(PyList_GetItem(input_list, i));
        if (!inputs[i])
            return NULL;
    }
    dg_status status =
        dg_if_else_at(PyBytes_AsString(where), tensor_inside(flag), inputs, sides.input_count,
                      interpret_side, &sides, outputs, sides.output_count);
    return succeeded(status) ? tensor_list(outputs, sides.output_count) : NULL;
}
