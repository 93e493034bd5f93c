/* The module itself, and errors as exceptions. */
#include "python/native/native.h"

PyObject *text_object(const char *text)
{
    if (!text)
        Py_RETURN_NONE;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *imported(const char *module, const char *name)
{
    OWNED PyObject *found = PyImport_ImportModule(module);
    return found ? PyObject_GetAttrString(found, name) : NULL;
}

void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static bool append_new(PyObject *list, PyObject *item)
{
    OWNED PyObject *owned = item;
    return owned && PyList_Append(list, owned) == 0;
}

PyObject *raise_last_error(void)
{
    const dg_error *error = dg_last_error();
    OWNED PyObject *sizes = PyList_New(0);
    OWNED PyObject *fix = PyList_New(0);
    bool is_whole = sizes && fix;
    for (int i = 0; is_whole && i < error->counterexample_count; i++)
        is_whole =
            append_new(sizes, Py_BuildValue("(NL)", text_object(error->counterexample_dims[i]),
                                            (long long)error->counterexample_sizes[i]));
    for (int i = 0; is_whole && i < error->fix_count; i++)
        is_whole = append_new(fix, text_object(error->fix[i]));
    if (!is_whole)
        return NULL;
    OWNED PyObject *fields =
        Py_BuildValue("(sNNOO)", dg_status_name(error->kind), text_object(error->message),
                      text_object(error->where), sizes, fix);
    OWNED PyObject *make = fields ? imported("dimguard._errors", "error_of_kind") : NULL;
    OWNED PyObject *exception = make ? PyObject_CallObject(make, fields) : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return NULL;
}

bool succeeded(dg_status status)
{
    if (status != DG_OK)
        raise_last_error();
    return status == DG_OK;
}

static PyObject *load(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path = NULL;
    PyObject *options = NULL;
    if (!PyArg_ParseTuple(arguments, "yO!", &path, &PyDict_Type, &options))
        return NULL;
    OWNED PyObject *made = function_new(options);
    function_object *self = (function_object *)made;
    if (!self)
        return NULL;
    dg_status status = DG_OK;
    WITHOUT_GIL(status = dg_model_load(path, &self->model));
    return succeeded(status) && function_compile(self) ? Py_NewRef(made) : NULL;
}

/* The values at a list's keys, if it is a dict of exactly those; else None. */
static PyObject *values_at(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module;
    if (count != 2 || !PyDict_CheckExact(arguments[0]) || !PyList_Check(arguments[1]) ||
        PyDict_Size(arguments[0]) != PyList_Size(arguments[1]))
        Py_RETURN_NONE;
    Py_ssize_t length = PyList_Size(arguments[1]);
    OWNED PyObject *values = PyList_New(length);
    for (Py_ssize_t i = 0; values && i < length; i++) {
        PyObject *value = PyDict_GetItem(arguments[0], PyList_GetItem(arguments[1], i));
        if (!value)
            Py_RETURN_NONE;
        PyList_SetItem(values, i, Py_NewRef(value));
    }
    return Py_XNewRef(values);
}

static PyMethodDef functions[] = {
    METHOD("load", load, METH_VARARGS),
    METHOD("values_at", values_at, METH_FASTCALL),
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "dimguard._native", .m_size = -1,
                                 .m_methods = functions};

static bool add_type(PyObject *module, PyType_Spec *spec, PyObject **type)
{
    *type = PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, (PyTypeObject *)*type) == 0;
}

PyMODINIT_FUNC PyInit__native(void); /* NOLINT(readability-identifier-naming) */

PyMODINIT_FUNC PyInit__native(void)
{
    OWNED PyObject *module = PyModule_Create(&definition);
    bool is_whole = module && PyModule_AddStringConstant(module, "VERSION", DG_VERSION) == 0 &&
                    add_type(module, &tensor_spec, &tensor_type) &&
                    add_type(module, &size_spec, &size_type) &&
                    add_type(module, &function_spec, &function_type) &&
                    PyModule_AddFunctions(module, size_functions) == 0 &&
                    PyModule_AddFunctions(module, op_functions) == 0 &&
                    PyModule_AddFunctions(module, custom_functions) == 0 &&
                    PyModule_AddFunctions(module, tracer_functions) == 0;
    return is_whole ? Py_NewRef(module) : NULL;
}
