/* Runs the command in this process, with a Python object that reads exports. The object has two
 * methods:
 *
 *     load(path, dims) -> (function, dims), or why not as (None, [kind, message])
 *     explain(kind, message) -> [kind, message] for an error that a capture has met, or None
 *
 * The object keeps the results of `load` alive. */
#include "python/native/native.h"
#include "tools/cli/entry.h"

typedef struct reading {
    PyObject *reader;
    PyObject *keep_alive;
} reading;

static dg_status fail_as(PyObject *error, PyObject *keep_alive)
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
    const reading *from = user;
    OWNED PyObject *answer =
        PyObject_CallMethod(from->reader, "load", "yN", path, text_list(dims->items, dims->count));
    PyObject *function = NULL;
    PyObject *list = NULL;
    if (!answer || !PyArg_ParseTuple(answer, "OO!", &function, &PyList_Type, &list))
        return dg_set_last_error(DG_ERROR_INTERNAL, "Python could not read the export");
    if (!Py_IS_TYPE(function, (PyTypeObject *)function_type))
        return fail_as(list, from->keep_alive);
    *model = ((function_object *)function)->model;
    dims->items = (const char **)strings_of(list, from->keep_alive, &dims->count);
    return dims->items ? DG_OK : dg_set_last_error(DG_ERROR_MEMORY, "out of memory");
}

static dg_status explain(dg_status failure, void *user)
{
    IN_PYTHON;
    const reading *from = user;
    OWNED PyObject *error = PyObject_CallMethod(from->reader, "explain", "ss",
                                                dg_status_name(failure), dg_last_error()->message);
    return error && PyList_Check(error) ? fail_as(error, from->keep_alive) : failure;
}

PyObject *run_command(PyObject *module, PyObject *given)
{
    (void)module;
    PyObject *list = NULL;
    OWNED PyObject *keep_alive = PyList_New(0);
    reading from = {.keep_alive = keep_alive};
    if (!keep_alive || !PyArg_ParseTuple(given, "O!O", &PyList_Type, &list, &from.reader))
        return NULL;
    int count = (int)PyList_Size(list);
    char **line = (char **)kept_memory(keep_alive, count + 1, sizeof *line);
    for (int i = 0; line && i < count; i++) {
        line[i] = PyBytes_AsString(PyList_GetItem(list, i));
        if (!line[i])
            return NULL;
    }
    if (!line)
        return NULL;
    int status = 0;
    WITHOUT_GIL(status = command_main(count, line, &(export_reader){load, explain, &from}));
    return PyLong_FromLong(status);
}
