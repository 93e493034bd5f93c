/* Tensor: a dg_tensor that Python holds, and shares through DLPack. */
#include "python/native/native.h"

#define CAPSULE "dltensor_versioned"
#define LEGACY_CAPSULE "dltensor"

enum {
    DLPACK_CPU = 1,
    DLPACK_CUDA = 2,
    DLPACK_IS_COPIED = 2
};

/* The start of a DLManagedTensorVersioned. */
typedef struct dlpack_head {
    uint32_t version[2];
    void *manager;
    void (*deleter)(void *self);
    uint64_t flags;
} dlpack_head;

typedef struct held_tensor {
    PyObject_HEAD dg_tensor *tensor;
} held_tensor;

PyObject *tensor_type;

PyObject *tensor_object(dg_tensor *tensor)
{
    if (!succeeded(dg_tensor_status(tensor)))
        return NULL;
    held_tensor *self = PyObject_New(held_tensor, (PyTypeObject *)tensor_type);
    if (self)
        self->tensor = dg_keep(tensor);
    return (PyObject *)self;
}

static PyObject *tensor_at(const void *item)
{
    return tensor_object(*(dg_tensor *const *)item);
}

PyObject *tensor_list(dg_tensor *const *tensors, int count)
{
    return list_of((const void *)tensors, count, sizeof *tensors, tensor_at);
}

dg_tensor *tensor_inside(PyObject *object)
{
    return Py_IS_TYPE(object, (PyTypeObject *)tensor_type) ? ((held_tensor *)object)->tensor : NULL;
}

/* Returns NULL if the object is not a DLPack capsule, or has already been consumed. */
static dg_tensor *consume(PyObject *capsule)
{
    bool is_legacy = PyCapsule_IsValid(capsule, LEGACY_CAPSULE);
    if (!is_legacy && !PyCapsule_IsValid(capsule, CAPSULE))
        return NULL;
    void *managed = PyCapsule_GetPointer(capsule, is_legacy ? LEGACY_CAPSULE : CAPSULE);
    PyCapsule_SetName(capsule, is_legacy ? "used_" LEGACY_CAPSULE : "used_" CAPSULE);
    return is_legacy ? dg_from_legacy_dlpack(managed) : dg_from_dlpack(managed);
}

dg_tensor *tensor_from_object(PyObject *object)
{
    dg_tensor *tensor = tensor_inside(object);
    tensor = tensor ? tensor : consume(object);
    if (!tensor)
        PyErr_SetString(PyExc_TypeError, "expected a tensor or an unused DLPack capsule");
    return tensor && succeeded(dg_tensor_status(tensor)) ? tensor : NULL;
}

static void drop_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, CAPSULE) || PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        KEEPING_EXCEPTION;
        SCOPED;
        consume(capsule);
    }
}

static PyObject *dlpack_device(held_tensor *self, PyObject *unused)
{
    (void)unused;
    int gpu = dg_gpu_of(self->tensor);
    return Py_BuildValue("(ii)", gpu < 0 ? DLPACK_CPU : DLPACK_CUDA, gpu < 0 ? 0 : gpu);
}

/* A copy on the tensor's device, or with `to_host` on the CPU. */
static dg_tensor *copied(dg_tensor *tensor, bool to_host)
{
    int gpu = dg_gpu_of(tensor);
    if (gpu < 0)
        return dg_clone(tensor);
    char device[sizeof "cuda:-2147483648"];
    (void)PyOS_snprintf(device, sizeof device, "cuda:%d", gpu);
    tensor = dg_to_device(tensor, "cpu");
    return to_host ? tensor : dg_to_device(tensor, device);
}

static PyObject *dlpack(held_tensor *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = NULL; /* Ignored: the data is ready on every stream. */
    PyObject *version = Py_None;
    PyObject *device = Py_None;
    PyObject *copy = Py_None;
    int major = 0;
    int minor = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO", names, &stream, &version,
                                     &device, &copy) ||
        (version != Py_None && !PyArg_ParseTuple(version, "ii", &major, &minor)))
        return NULL;
    OWNED PyObject *current_device = dlpack_device(self, NULL);
    OWNED PyObject *host = current_device ? Py_BuildValue("(ii)", DLPACK_CPU, 0) : NULL;
    if (!host)
        return NULL;
    bool changes_device =
        device != Py_None && PyObject_RichCompareBool(device, current_device, Py_EQ) != 1;
    if (changes_device && PyObject_RichCompareBool(device, host, Py_EQ) != 1)
        return PyErr_Format(PyExc_BufferError, "a tensor is given out where it is, or on the CPU");
    if (changes_device && copy == Py_False)
        return PyErr_Format(PyExc_BufferError, "the tensor cannot leave its GPU without a copy");
    SCOPED;
    dg_tensor *tensor =
        changes_device || copy == Py_True ? copied(self->tensor, changes_device) : self->tensor;
    void *managed = major ? (void *)dg_to_dlpack(tensor) : dg_to_legacy_dlpack(tensor);
    if (managed && major && tensor != self->tensor)
        ((dlpack_head *)managed)->flags |= DLPACK_IS_COPIED;
    return managed ? PyCapsule_New(managed, major ? CAPSULE : LEGACY_CAPSULE, drop_capsule)
                   : raise_last_error();
}

/* NumPy converts the result to the dtype that it asked for. */
static PyObject *as_array(held_tensor *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"dtype", "copy", NULL};
    PyObject *dtype = NULL;
    PyObject *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO", names, &dtype, &copy))
        return NULL;
    if (copy == Py_False)
        return PyErr_Format(PyExc_ValueError, "the tensor cannot become an array without a copy");
    SCOPED;
    dg_tensor *tensor = dg_contiguous(copied(self->tensor, true));
    OWNED PyObject *arrays = array_list(&tensor, 1);
    return arrays ? Py_XNewRef(PyList_GetItem(arrays, 0)) : NULL;
}

static PyObject *get_dtype(held_tensor *self, void *unused)
{
    (void)unused;
    return PyUnicode_FromString(dg_dtype_name(dg_dtype_of(self->tensor)));
}

static PyObject *get_ndim(held_tensor *self, void *unused)
{
    (void)unused;
    return PyLong_FromLong(dg_rank(self->tensor));
}

static PyObject *get_shape(held_tensor *self, void *unused)
{
    (void)unused;
    int rank = dg_rank(self->tensor);
    OWNED PyObject *sizes = PyTuple_New(rank);
    for (int axis = 0; sizes && axis < rank; axis++) {
        PyObject *size = size_object(dg_size(self->tensor, axis));
        if (!size || PyTuple_SetItem(sizes, axis, size) != 0)
            return NULL;
    }
    return Py_XNewRef(sizes);
}

static void deallocate(held_tensor *self)
{
    KEEPING_EXCEPTION;
    dg_release(self->tensor);
    free_object((PyObject *)self);
}

static const char documentation[] =
    "An output that is on a GPU. Any library's `from_dlpack` takes it, without a copy. "
    "`np.asarray` downloads it.";

static PyMethodDef methods[] = {
    METHOD("__array__", as_array, METH_VARARGS | METH_KEYWORDS),
    METHOD("__dlpack__", dlpack, METH_VARARGS | METH_KEYWORDS),
    METHOD("__dlpack_device__", dlpack_device, METH_NOARGS),
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "dtype", .get = (getter)get_dtype, .doc = "Its name, such as \"float32\"."},
    {.name = "shape", .get = (getter)get_shape, .doc = "The sizes, as a tuple."},
    {.name = "ndim", .get = (getter)get_ndim, .doc = "The number of axes."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, deallocate},
    {Py_tp_doc, (void *)documentation},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec tensor_spec = {"dimguard.Tensor", sizeof(held_tensor), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
