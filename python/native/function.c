/* Function: a compiled function and its model. */
#include "python/native/native.h"

/* The most inputs, and the most outputs, of a call that `run` makes on plain buffers. */
#define MAX_BUFFERS 8

PyObject *function_type;

PyObject *function_new(PyObject *options)
{
    PyObject *result = PyType_GenericAlloc((PyTypeObject *)function_type, 0);
    if (result)
        ((function_object *)result)->options = Py_NewRef(options);
    return result;
}

bool function_compile(function_object *self)
{
    dg_options options_struct;
    OWNED PyObject *keep_alive = options_read(self->options, &options_struct);
    if (!keep_alive)
        return false;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_compile(self->model, &options_struct, &self->function));
    return succeeded(status);
}

PyObject *function_load(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path = NULL;
    PyObject *options = NULL;
    int shares_weights = 0;
    int is_onnx_only = 0;
    int scales_rows = 0;
    if (!PyArg_ParseTuple(arguments, "yO!ppp", &path, &PyDict_Type, &options, &shares_weights,
                          &scales_rows, &is_onnx_only))
        return NULL;
    OWNED PyObject *result = function_new(options);
    function_object *self = (function_object *)result;
    if (!self)
        return NULL;
    dg_load_options load_options = {sizeof load_options, .onnx_only = is_onnx_only,
                                    .share_weights = shares_weights, .row_scales = scales_rows};
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_model_load_with(path, &load_options, &self->model));
    return succeeded(status) && function_compile(self) ? Py_NewRef(result) : NULL;
}

static PyObject *extract(function_object *self, PyObject *arguments)
{
    PyObject *output_list = NULL;
    PyObject *overridden_list = NULL;
    PyObject *options = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", &PyList_Type, &output_list, &PyList_Type,
                          &overridden_list, &PyDict_Type, &options))
        return NULL;
    int output_count = 0;
    int overridden_count = 0;
    OWNED PyObject *keep_alive = PyList_New(0);
    const char *const *outputs =
        keep_alive ? strings_of(output_list, keep_alive, &output_count) : NULL;
    const char *const *overridden =
        outputs ? strings_of(overridden_list, keep_alive, &overridden_count) : NULL;
    OWNED PyObject *result = overridden ? function_new(options) : NULL;
    function_object *part = (function_object *)result;
    if (!part)
        return NULL;
    dg_status status = dg_model_extract(self->model, outputs, output_count, overridden,
                                        overridden_count, &part->model);
    return succeeded(status) && function_compile(part) ? Py_NewRef(result) : NULL;
}

/* A call's inputs and then its outputs, as tensors, and the arrays that it borrows. */
typedef struct call {
    int input_count; /* The number converted so far. */
    dg_tensor **tensors;
    borrowed_array *borrowed;
} call;

static void call_end(call *pending)
{
    KEEPING_EXCEPTION;
    for (int i = 0; i < pending->input_count; i++)
        PyBuffer_Release(&pending->borrowed[i].view);
    PyMem_Free((void *)pending->tensors);
    PyMem_Free(pending->borrowed);
}

/* Declares a `call` that is released when the block ends. */
#define CALL(name) __attribute__((cleanup(call_end))) call name = {0}

/* `inputs` is a list in the model's order, or None for a call without an example. */
static bool call_begin(call *pending, const function_object *self, PyObject *inputs)
{
    const dg_model_info *info = dg_model_get_info(self->model);
    pending->tensors = PyMem_New(dg_tensor *, (size_t)info->input_count + info->output_count);
    pending->borrowed = PyMem_New(borrowed_array, (size_t)info->input_count);
    if (!pending->tensors || !pending->borrowed)
        return PyErr_NoMemory() != NULL;
    for (int i = 0; inputs != Py_None && i < info->input_count; i++) {
        PyObject *input = PyList_GetItem(inputs, i);
        if (!input)
            return false;
        pending->tensors[i] = tensor_over_array(input, &pending->borrowed[i]);
        pending->input_count++;
        if (!pending->tensors[i])
            return false;
    }
    return true;
}

static PyObject *call_and_convert(function_object *self, PyObject *inputs,
                                  PyObject *(*convert)(dg_tensor *const *, int))
{
    SCOPED;
    CALL(result);
    if (!call_begin(&result, self, inputs))
        return NULL;
    dg_tensor **outputs = result.tensors + result.input_count;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status =
                      dg_call(self->function, inputs == Py_None ? NULL : result.tensors, outputs));
    int count = dg_model_get_info(self->model)->output_count;
    return succeeded(status) ? convert(outputs, count) : NULL;
}

static PyObject *run_on_buffers(function_object *self, const dg_buffer *inputs, int output_count)
{
    dg_buffer outputs[MAX_BUFFERS];
    memset(outputs, 0, output_count * sizeof *outputs);
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_call_buffers(self->function, inputs, outputs));
    return arrays_from_buffers(outputs, output_count, succeeded(status));
}

/* A few plain arrays are passed as buffers, since making tensors would take half of a tiny model's
 * time. */
static PyObject *run(function_object *self, PyObject *inputs)
{
    const dg_model_info *info = dg_model_get_info(self->model);
    borrowed_array borrowed[MAX_BUFFERS];
    dg_buffer buffers[MAX_BUFFERS];
    bool is_small = info->input_count <= MAX_BUFFERS && info->output_count <= MAX_BUFFERS &&
                    PyList_Check(inputs) && PyList_Size(inputs) == info->input_count;
    int count = 0;
    while (is_small && count < info->input_count &&
           buffer_over_array(PyList_GetItem(inputs, count), &borrowed[count], &buffers[count])) {
        /* An artifact may change an input, and a buffer cannot say that it is read-only. */
        is_small = !(info->is_artifact && borrowed[count].view.readonly);
        count++;
    }
    PyObject *results = is_small && count == info->input_count
                            ? run_on_buffers(self, buffers, info->output_count)
                            : call_and_convert(self, inputs, array_list);
    while (count > 0)
        PyBuffer_Release(&borrowed[--count].view);
    return results;
}

static PyObject *call_for_tensors(function_object *self, PyObject *inputs)
{
    return call_and_convert(self, inputs, tensor_list);
}

static PyObject *prepare(function_object *self, PyObject *inputs)
{
    SCOPED;
    CALL(result);
    if (!call_begin(&result, self, inputs))
        return NULL;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_prepare(self->function, inputs == Py_None ? NULL : result.tensors));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *prove(function_object *self, PyObject *inputs)
{
    SCOPED;
    CALL(result);
    if (!call_begin(&result, self, inputs))
        return NULL;
    const dg_proof *proof = NULL;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status =
                      dg_prove(self->function, inputs == Py_None ? NULL : result.tensors, &proof));
    return succeeded(status) ? proof_reports(proof) : NULL;
}

static PyObject *save(function_object *self, PyObject *path)
{
    const char *bytes = NULL;
    if (!PyArg_Parse(path, "y", &bytes))
        return NULL;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_function_save(self->function, bytes));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *share_packing(function_object *self, PyObject *arguments)
{
    function_object *other = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", function_type, &other))
        return NULL;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_function_share_packing(self->function, other->function));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *seed(function_object *self, PyObject *number)
{
    unsigned long long value = PyLong_AsUnsignedLongLongMask(number);
    if (PyErr_Occurred())
        return NULL;
    dg_status status = DG_OK;
    WITHOUT_GIL(status = dg_function_seed(self->function, value));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *path_at(const void *item)
{
    return PyUnicode_DecodeFSDefault(*(const char *const *)item);
}

static PyObject *external_files(function_object *self, PyObject *unused)
{
    (void)unused;
    const dg_model_info *info = dg_model_get_info(self->model);
    return list_of((const void *)info->external_files, info->external_file_count,
                   sizeof *info->external_files, path_at);
}

static PyObject *view_at(const void *item)
{
    const dg_model_file *file = *(const dg_model_file *const *)item;
    return PyMemoryView_FromMemory((char *)file->data, (Py_ssize_t)file->bytes, PyBUF_READ);
}

/* The views are valid only while the function lives. */
static PyObject *file_contents(function_object *self, PyObject *unused)
{
    (void)unused;
    const dg_model_info *info = dg_model_get_info(self->model);
    return list_of((const void *)info->files, info->file_count, sizeof(void *), view_at);
}

/* The tracer holds the user's module, which may hold the function. */
static int traverse(function_object *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->tracer);
    return 0;
}

static void deallocate(function_object *self)
{
    KEEPING_EXCEPTION;
    PyObject_GC_UnTrack(self);
    WITHOUT_GIL(dg_function_free(self->function));
    dg_model_free(self->model);
    Py_XDECREF(self->options);
    Py_XDECREF(self->tracer);
    free_object((PyObject *)self);
}

static PyMethodDef methods[] = {
    METHOD("run", run, METH_O),
    METHOD("extract", extract, METH_VARARGS),
    METHOD("session", function_session, METH_VARARGS),
    METHOD("call", call_for_tensors, METH_O),
    METHOD("prepare", prepare, METH_O),
    METHOD("prove", prove, METH_O),
    METHOD("share_packing", share_packing, METH_VARARGS),
    METHOD("seed", seed, METH_O),
    METHOD("save", save, METH_O),
    METHOD("info", function_info, METH_NOARGS),
    METHOD("ports", function_ports, METH_NOARGS),
    METHOD("external_files", external_files, METH_NOARGS),
    METHOD("file_contents", file_contents, METH_NOARGS),
    METHOD("stats", function_stats, METH_NOARGS),
    METHOD("variants", function_variants, METH_NOARGS),
    METHOD("guards", function_guards, METH_VARARGS),
    METHOD("replay", function_replay, METH_VARARGS),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, deallocate},
    {Py_tp_traverse, traverse},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec function_spec = {
    "dimguard._native.Function", sizeof(function_object), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
