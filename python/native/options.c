/* dg_options from a dict, which dimguard._options has put in the library's terms. */
#include "python/native/native.h"

static void free_kept(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, NULL));
}

void *kept_memory(PyObject *keeper, Py_ssize_t count, size_t size)
{
    void *memory = PyMem_Calloc((size_t)count, size);
    OWNED PyObject *capsule = memory ? PyCapsule_New(memory, NULL, free_kept) : PyErr_NoMemory();
    if (!capsule) {
        PyMem_Free(memory);
        return NULL;
    }
    return PyList_Append(keeper, capsule) == 0 ? memory : NULL;
}

const char *const *strings_of(PyObject *list, PyObject *keeper, int *count)
{
    *count = (int)PyList_Size(list);
    const char **strings = *count < 0 ? NULL : kept_memory(keeper, *count, sizeof *strings);
    for (int i = 0; strings && i < *count; i++) {
        if (!PyArg_Parse(PyList_GetItem(list, i), "s", &strings[i]))
            return NULL;
    }
    return strings;
}

PyObject *options_read(PyObject *given, dg_options *options)
{
    static char *names[] = {"dims",    "assume",       "policy",       "out_of_range",
                            "cover",   "ignore_marks", "no_recompile", "validate",
                            "profile", "allow_tf32",   "max_variants", "threads",
                            "target",  "device",       "dump",         NULL};
    *options = (dg_options){.size = sizeof *options};
    PyObject *dims = NULL;
    PyObject *assumptions = NULL;
    bool *const flags[] = {&options->cover,    &options->ignore_marks, &options->no_recompile,
                           &options->validate, &options->profile,      &options->allow_tf32};
    int values[sizeof flags / sizeof *flags] = {0};
    OWNED PyObject *keeper = PyList_New(0);
    OWNED PyObject *nothing = PyTuple_New(0);
    if (!keeper || !nothing ||
        !PyArg_ParseTupleAndKeywords(nothing, given, "OO|iippppppiizzz:dimguard", names, &dims,
                                     &assumptions, &options->policy, &options->out_of_range,
                                     &values[0], &values[1], &values[2], &values[3], &values[4],
                                     &values[5], &options->max_variants, &options->threads,
                                     &options->target, &options->device, &options->dump_dir))
        return NULL;
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        *flags[i] = values[i];
    options->dims = strings_of(dims, keeper, &options->dim_count);
    if (options->dims)
        options->assumptions = strings_of(assumptions, keeper, &options->assumption_count);
    return options->assumptions ? Py_NewRef(keeper) : NULL;
}
