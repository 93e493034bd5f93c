/* Runs the command in this process, with a Python object that reads exports. The object has two
 * methods:
 *
 *     load(path, dims) -> (function, dims), or on failure (None, [kind, message])
 *     explain(kind, message) -> [kind, message] for an error that a capture has met, or None
 *
 * The object keeps the results of `load` alive. */
#include "python/native/native.h"
#include "tools/cli/entry.h"

typedef struct reader_context {
    PyObject *reader;
    PyObject *keep_alive;
} reader_context;

/* Sets the library's latest error from a list, [kind, message]. */
static dg_status set_error_from(PyObject *error, PyObject *keep_alive)
{
    int count = 0;
    const char *const *parts = strings_of(error, keep_alive, &count);
    if (!parts || count != 2)
        return dg_set_last_error(DG_ERROR_INTERNAL, "Python could not read the export");
    for (dg_status kind = DG_OK + 1; kind <= DG_ERROR_CANCELLED; kind++)
        if (strcmp(dg_status_name(kind), parts[0]) == 0)
            return dg_set_last_error(kind, parts[1]);
    return dg_set_last_error(DG_ERROR_INTERNAL, parts[1]);
}

static dg_status load(const char *path, dg_model **model, words *dims, void *user)
{
    IN_PYTHON;
    const reader_context *context = user;
    OWNED PyObject *answer = PyObject_CallMethod(context->reader, "load", "yN", path,
                                                 text_list(dims->items, dims->count));
    PyObject *function = NULL;
    PyObject *list = NULL;
    if (!answer || !PyArg_ParseTuple(answer, "OO!", &function, &PyList_Type, &list))
        return dg_set_last_error(DG_ERROR_INTERNAL, "Python could not read the export");
    if (!Py_IS_TYPE(function, (PyTypeObject *)function_type))
        return set_error_from(list, context->keep_alive);
    *model = ((function_object *)function)->model;
    dims->items = (const char **)strings_of(list, context->keep_alive, &dims->count);
    return dims->items ? DG_OK : dg_set_last_error(DG_ERROR_MEMORY, "out of memory");
}

static dg_status explain(dg_status failure, void *user)
{
    IN_PYTHON;
    const reader_context *context = user;
    OWNED PyObject *error = PyObject_CallMethod(context->reader, "explain", "ss",
                                                dg_status_name(failure), dg_last_error()->message);
    return error && PyList_Check(error) ? set_error_from(error, context->keep_alive) : failure;
}

PyObject *run_command(PyObject *module, PyObject *call_arguments)
{
    (void)module;
    PyObject *list = NULL;
    OWNED PyObject *keep_alive = PyList_New(0);
    reader_context context = {.keep_alive = keep_alive};
    if (!keep_alive ||
        !PyArg_ParseTuple(call_arguments, "O!O", &PyList_Type, &list, &context.reader))
        return NULL;
    int count = (int)PyList_Size(list);
    char **argv = (char **)kept_memory(keep_alive, count + 1, sizeof *argv);
    for (int i = 0; argv && i < count; i++) {
        argv[i] = PyBytes_AsString(PyList_GetItem(list, i));
        if (!argv[i])
            return NULL;
    }
    if (!argv)
        return NULL;
    int status = 0;
    WITHOUT_GIL(status = command_main(count, argv, &(export_reader){load, explain, &context}));
    return PyLong_FromLong(status);
}
