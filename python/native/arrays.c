/* Arrays in and out through the buffer protocol, which costs less than DLPack for small ones.
 * dimguard._arrays handles what that cannot describe. */
#include "python/native/native.h"

static const char *const formats[] = {
    [DG_FLOAT32] = "f", [DG_FLOAT64] = "d", [DG_FLOAT16] = "e", [DG_BOOL] = "?",
    [DG_INT8] = "b",    [DG_INT16] = "h",   [DG_INT32] = "i",   [DG_INT64] = "l",
    [DG_UINT8] = "B",   [DG_UINT16] = "H",  [DG_UINT32] = "I",  [DG_UINT64] = "L",
};

#define FORMAT_COUNT (sizeof formats / sizeof *formats)

_Static_assert(sizeof(long) == sizeof(int64_t), "the format \"l\" must mean int64");

const char *buffer_format(dg_dtype dtype)
{
    return (size_t)dtype < FORMAT_COUNT ? formats[dtype] : NULL;
}

/* NULL if the library has no such dtype or layout. */
static dg_tensor *wrap_view(const Py_buffer *view, bool is_bfloat16)
{
    dg_dtype dtype = 0;
    while (dtype < FORMAT_COUNT && !(formats[dtype] && strcmp(formats[dtype], view->format) == 0))
        dtype++;
    if (dtype == FORMAT_COUNT || view->ndim > DG_MAX_RANK || (uintptr_t)view->buf % view->itemsize)
        return NULL;
    int64_t strides[DG_MAX_RANK];
    for (int axis = 0; axis < view->ndim; axis++) {
        if (!view->strides || view->strides[axis] < 0 || view->strides[axis] % view->itemsize)
            return NULL;
        strides[axis] = view->strides[axis] / view->itemsize;
    }
    return dg_tensor_wrap(is_bfloat16 ? DG_BFLOAT16 : dtype, view->ndim, view->shape, strides,
                          view->buf);
}

static dg_tensor *tensor_over_buffer(PyObject *array, Py_buffer *view, bool is_bfloat16)
{
    if (!PyObject_CheckBuffer(array))
        return NULL;
    if (PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO) != 0) {
        PyErr_Clear();
        return NULL;
    }
    dg_tensor *tensor = wrap_view(view, is_bfloat16);
    if (!tensor)
        PyBuffer_Release(view);
    return tensor;
}

dg_tensor *tensor_over_array(PyObject *array, Py_buffer *view)
{
    view->obj = NULL;
    if (tensor_inside(array) || PyCapsule_CheckExact(array))
        return tensor_from_object(array);
    dg_tensor *tensor = tensor_over_buffer(array, view, false);
    if (tensor)
        return tensor;
    OWNED PyObject *convert = imported("dimguard._arrays", "capsule_or_bits");
    OWNED PyObject *other = convert ? PyObject_CallFunctionObjArgs(convert, array, NULL) : NULL;
    if (!other)
        return NULL;
    tensor = tensor_over_buffer(other, view, true);
    return tensor ? tensor : tensor_from_object(other);
}

PyObject *array_over_tensor(dg_tensor *tensor)
{
    static PyObject *as_array;
    OWNED PyObject *held = tensor_object(tensor);
    if (!held || dg_gpu_of(tensor) >= 0)
        return Py_XNewRef(held);
    if (dg_dtype_of(tensor) == DG_BFLOAT16) {
        OWNED PyObject *convert = imported("dimguard._arrays", "bfloat16_array");
        return convert ? PyObject_CallFunctionObjArgs(convert, held, NULL) : NULL;
    }
    as_array = as_array ? as_array : imported("numpy", "asarray");
    return as_array ? PyObject_CallFunctionObjArgs(as_array, held, NULL) : NULL;
}
