/* Converts arrays to and from the library's tensors and buffers. Inputs use the buffer protocol,
 * which is cheaper than DLPack, and dimguard._arrays handles what that protocol cannot describe. */
#include "python/native/native.h"

/* The buffer protocol's format character for each dtype. */
static const char formats[] = {
    [DG_FLOAT32] = 'f', [DG_FLOAT64] = 'd', [DG_FLOAT16] = 'e', [DG_BOOL] = '?',
    [DG_INT8] = 'b',    [DG_INT16] = 'h',   [DG_INT32] = 'i',   [DG_INT64] = 'l',
    [DG_UINT8] = 'B',   [DG_UINT16] = 'H',  [DG_UINT32] = 'I',  [DG_UINT64] = 'L',
};

_Static_assert(sizeof(long) == sizeof(int64_t), "the format \"l\" must mean int64");

static bool buffer_from_view(borrowed_array *borrowed, dg_buffer *out)
{
    const Py_buffer *view = &borrowed->view;
    dg_dtype dtype = 0;
    while (dtype < sizeof formats && formats[dtype] != view->format[0])
        dtype++;
    if (dtype == sizeof formats || !view->format[0] || view->format[1] ||
        view->ndim > DG_MAX_RANK || (uintptr_t)view->buf % view->itemsize)
        return false;
    for (int axis = 0; axis < view->ndim; axis++) {
        if (!view->strides || view->strides[axis] < 0 || view->strides[axis] % view->itemsize)
            return false;
        out->sizes[axis] = view->shape[axis];
        borrowed->strides[axis] = view->strides[axis] / view->itemsize;
    }
    out->dtype = dtype;
    out->rank = view->ndim;
    out->data = view->buf;
    out->strides = borrowed->strides;
    return true;
}

bool buffer_over_array(PyObject *array, borrowed_array *borrowed, dg_buffer *out)
{
    borrowed->view.obj = NULL;
    if (!PyObject_CheckBuffer(array))
        return false;
    if (PyObject_GetBuffer(array, &borrowed->view, PyBUF_RECORDS_RO) != 0) {
        PyErr_Clear();
        return false;
    }
    if (buffer_from_view(borrowed, out))
        return true;
    PyBuffer_Release(&borrowed->view);
    return false;
}

static dg_tensor *wrap(const dg_buffer *buffer, const borrowed_array *borrowed)
{
    dg_tensor *tensor =
        dg_tensor_wrap(buffer->dtype, buffer->rank, buffer->sizes, buffer->strides, buffer->data);
    return borrowed->view.readonly ? dg_freeze(tensor) : tensor;
}

dg_tensor *tensor_over_array(PyObject *array, borrowed_array *borrowed)
{
    dg_buffer buffer;
    if (buffer_over_array(array, borrowed, &buffer))
        return wrap(&buffer, borrowed);
    if (tensor_inside(array) || PyCapsule_CheckExact(array))
        return tensor_from_object(array);
    OWNED PyObject *convert = imported("dimguard._arrays", "readable");
    OWNED PyObject *pair = convert ? PyObject_CallFunctionObjArgs(convert, array, NULL) : NULL;
    PyObject *converted = NULL;
    int is_bfloat16 = 0;
    if (!pair || !PyArg_ParseTuple(pair, "Op", &converted, &is_bfloat16))
        return NULL;
    if (PyCapsule_CheckExact(converted))
        return tensor_from_object(converted);
    if (!buffer_over_array(converted, borrowed, &buffer)) {
        dg_set_last_error(DG_ERROR_SHAPE, "an input has more axes than a tensor may");
        raise_last_error();
        return NULL;
    }
    buffer.dtype = is_bfloat16 ? DG_BFLOAT16 : buffer.dtype;
    return wrap(&buffer, borrowed);
}

/* NumPy's C API creates an array much faster than any protocol. Below are indices in its function
 * table, an array flag and its type numbers, all of which NumPy keeps stable. */
enum {
    NUMPY_ARRAY_TYPE = 2,
    NUMPY_NEW = 93,
    NUMPY_SET_BASE = 282,
    NUMPY_WRITEABLE = 0x400
};

static const int numpy_types[] = {
    [DG_BOOL] = 0,     [DG_INT8] = 1,     [DG_UINT8] = 2,    [DG_INT16] = 3,  [DG_UINT16] = 4,
    [DG_INT32] = 5,    [DG_UINT32] = 6,   [DG_INT64] = 7,    [DG_UINT64] = 8, [DG_FLOAT32] = 11,
    [DG_FLOAT64] = 12, [DG_FLOAT16] = 23, [DG_BFLOAT16] = 4, /* As uint16 bits. */
};

typedef PyObject *(*numpy_new)(void *type, int rank, const int64_t *sizes, int type_number,
                               const int64_t *strides, void *data, int item_bytes, int flags,
                               PyObject *prototype);
typedef int (*numpy_set_base)(PyObject *array, PyObject *base);

static void **numpy_table(void)
{
    static void **table;
    OWNED PyObject *capsule =
        table ? NULL : imported("numpy._core._multiarray_umath", "_ARRAY_API");
    if (capsule)
        table = (void **)PyCapsule_GetPointer(capsule, NULL);
    return table;
}

/* An array over a contiguous buffer's memory, which `owner` keeps alive. */
static PyObject *numpy_array(const dg_buffer *buffer, PyObject *owner)
{
    void **table = numpy_table();
    OWNED PyObject *array =
        table ? ((numpy_new)table[NUMPY_NEW])(table[NUMPY_ARRAY_TYPE], buffer->rank, buffer->sizes,
                                              numpy_types[buffer->dtype], NULL, buffer->data, 0,
                                              NUMPY_WRITEABLE, NULL)
              : NULL;
    if (!array || ((numpy_set_base)table[NUMPY_SET_BASE])(array, Py_NewRef(owner)) != 0)
        return NULL;
    if (buffer->dtype != DG_BFLOAT16)
        return Py_NewRef(array);
    OWNED PyObject *convert = imported("dimguard._arrays", "bfloat16_array");
    return convert ? PyObject_CallFunctionObjArgs(convert, array, NULL) : NULL;
}

static void release_output(PyObject *capsule)
{
    dg_buffer *output = PyCapsule_GetPointer(capsule, NULL);
    dg_buffer_release(output);
    PyMem_Free(output);
}

PyObject *array_from_buffer(dg_buffer *output)
{
    dg_buffer *moved = PyMem_Malloc(sizeof *moved);
    if (!moved)
        return PyErr_NoMemory();
    OWNED PyObject *owner = PyCapsule_New(moved, NULL, release_output);
    if (!owner) {
        PyMem_Free(moved);
        return NULL;
    }
    *moved = *output;
    *output = (dg_buffer){0};
    return numpy_array(moved, owner);
}

PyObject *arrays_from_buffers(dg_buffer *outputs, int count, bool has_succeeded)
{
    PyObject *results = has_succeeded ? PyList_New(count) : NULL;
    for (int i = 0; i < count; i++) {
        PyObject *result = results ? array_from_buffer(&outputs[i]) : NULL;
        if (!result || PyList_SetItem(results, i, result) != 0) {
            Py_CLEAR(results);
            dg_buffer_release(&outputs[i]);
        }
    }
    return results;
}

static PyObject *array_at(const void *item)
{
    dg_tensor *tensor = *(dg_tensor *const *)item;
    OWNED PyObject *held = tensor_object(tensor);
    if (!held || dg_gpu_of(tensor) >= 0)
        return Py_XNewRef(held);
    dg_buffer buffer = {dg_dtype_of(tensor), dg_rank(tensor), .data = dg_data(tensor)};
    for (int axis = 0; axis < buffer.rank; axis++)
        buffer.sizes[axis] = dg_int_value(dg_size(tensor, axis));
    return numpy_array(&buffer, held);
}

PyObject *array_list(dg_tensor *const *tensors, int count)
{
    return list_of((const void *)tensors, count, sizeof *tensors, array_at);
}
