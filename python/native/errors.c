/* The library's errors as exceptions. */
#include "python/native/native.h"

PyObject *raise_last_error(void)
{
    const dg_error *error = dg_last_error();
    OWNED PyObject *fields = Py_BuildValue(
        "(sNNNNNNN)", dg_status_name(error->kind), text_object(error->message),
        text_object(error->where),
        text_list(error->counterexample_dims, error->counterexample_count),
        integer_list(error->counterexample_sizes, error->counterexample_count),
        text_list(error->fix, error->fix_count), PyBool_FromLong(error->fix_leaves_out),
        text_list(error->exact_fix, error->exact_fix_count));
    OWNED PyObject *make = fields ? imported("dimguard._errors", "error_of_kind") : NULL;
    OWNED PyObject *exception = make ? PyObject_CallObject(make, fields) : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return NULL;
}

bool succeeded(dg_status status)
{
    if (PyErr_Occurred())
        return false;
    if (status != DG_OK)
        raise_last_error();
    return status == DG_OK;
}
