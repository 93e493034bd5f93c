/* The definition of the extension module. */
#include "python/native/native.h"

/* Takes a dict and a list of keys. Returns the values in that order if the dict has exactly those
 * keys, and otherwise None. */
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

static PyObject *load_ops(PyObject *module, PyObject *path)
{
    (void)module;
    const char *bytes = NULL;
    if (!PyArg_Parse(path, "y", &bytes))
        return NULL;
    dg_status status = DG_OK;
    WITHOUT_GIL(status = dg_op_load_library(bytes));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

/* Raises an error if the device cannot be used. */
static PyObject *expect_device(PyObject *module, PyObject *name)
{
    (void)module;
    const char *device = NULL;
    if (!PyArg_Parse(name, "s", &device))
        return NULL;
    SCOPED;
    dg_status status = DG_OK;
    WITHOUT_GIL(status = dg_tensor_status(
                    dg_to_device(dg_tensor_new(DG_UINT8, 1, (int64_t[]){1}, NULL), device)));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *use_gpu_stream(PyObject *module, PyObject *handle)
{
    (void)module;
    size_t stream = PyLong_AsSize_t(handle);
    return PyErr_Occurred() ? NULL : PyLong_FromSize_t(dg_use_gpu_stream(stream));
}

static PyMethodDef functions[] = {
    METHOD("load", function_load, METH_VARARGS),
    METHOD("run_command", run_command, METH_VARARGS),
    METHOD("load_ops", load_ops, METH_O),
    METHOD("expect_device", expect_device, METH_O),
    METHOD("use_gpu_stream", use_gpu_stream, METH_O),
    METHOD("save_report", report_save, METH_VARARGS),
    METHOD("report_message", report_message, METH_VARARGS),
    METHOD("if_else", if_else, METH_VARARGS),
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
    bool ok = module && PyModule_AddStringConstant(module, "VERSION", DG_VERSION) == 0 &&
              add_type(module, &tensor_spec, &tensor_type) &&
              add_type(module, &size_spec, &size_type) &&
              add_type(module, &function_spec, &function_type) &&
              add_type(module, &session_spec, &session_type) &&
              PyModule_AddFunctions(module, size_functions) == 0 &&
              PyModule_AddFunctions(module, op_functions) == 0 &&
              PyModule_AddFunctions(module, custom_functions) == 0 &&
              PyModule_AddFunctions(module, frame_functions) == 0 &&
              PyModule_AddFunctions(module, place_functions) == 0 &&
              PyModule_AddFunctions(module, tracer_functions) == 0;
    return ok ? Py_NewRef(module) : NULL;
}
