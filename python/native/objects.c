/* Conversions between C values and Python objects. */
#include "python/native/native.h"

PyObject *text_object(const char *text)
{
    if (!text)
        Py_RETURN_NONE;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *imported(const char *module, const char *name)
{
    OWNED PyObject *module_object = PyImport_ImportModule(module);
    return module_object ? PyObject_GetAttrString(module_object, name) : NULL;
}

void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

PyObject *list_of(const void *items, int count, size_t size, PyObject *(*convert)(const void *item))
{
    OWNED PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *element = convert((const char *)items + i * size);
        if (!element || PyList_SetItem(list, i, element) != 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

static PyObject *integer_at(const void *item)
{
    return PyLong_FromLongLong(*(const int64_t *)item);
}

PyObject *integer_list(const int64_t *integers, int count)
{
    return list_of(integers, count, sizeof *integers, integer_at);
}

static PyObject *text_at(const void *item)
{
    return text_object(*(const char *const *)item);
}

PyObject *text_list(const char *const *texts, int count)
{
    return list_of((const void *)texts, count, sizeof *texts, text_at);
}

static void free_kept(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, NULL));
}

void *kept_memory(PyObject *keep_alive, Py_ssize_t count, size_t size)
{
    void *memory = PyMem_Calloc((size_t)count, size);
    OWNED PyObject *capsule = memory ? PyCapsule_New(memory, NULL, free_kept) : PyErr_NoMemory();
    if (!capsule) {
        PyMem_Free(memory);
        return NULL;
    }
    return PyList_Append(keep_alive, capsule) == 0 ? memory : NULL;
}

const char *const *strings_of(PyObject *list, PyObject *keep_alive, int *count)
{
    *count = (int)PyList_Size(list);
    const char **strings = *count < 0 ? NULL : kept_memory(keep_alive, *count, sizeof *strings);
    for (int i = 0; strings && i < *count; i++) {
        if (!PyArg_Parse(PyList_GetItem(list, i), "s", &strings[i]))
            return NULL;
    }
    return strings;
}
