/* Session: state that a function keeps between calls. Input arrays arrive as (array, is_bfloat16)
 * pairs from dimguard._arrays.on_host. */
#include "python/native/native.h"

typedef struct session_object {
    PyObject_HEAD dg_session *session;
    PyObject *function; /* Must outlive the session. */
} session_object;

PyObject *session_type;

/* Buffers over a list of arrays. */
typedef struct borrowed_list {
    int count; /* The number borrowed so far. */
    dg_buffer *buffers;
    borrowed_array *borrowed;
} borrowed_list;

static void release_list(borrowed_list *list)
{
    KEEPING_EXCEPTION;
    for (int i = 0; i < list->count; i++)
        PyBuffer_Release(&list->borrowed[i].view);
    PyMem_Free(list->buffers);
    PyMem_Free(list->borrowed);
}

#define BORROWED_LIST(name) __attribute__((cleanup(release_list))) borrowed_list name = {0}

/* Borrows `count` arrays, and allocates `spare` zeroed buffers after them. */
static bool borrow_list(borrowed_list *list, PyObject *arrays, int count, int spare)
{
    list->buffers = PyMem_Calloc((size_t)count + spare, sizeof *list->buffers);
    list->borrowed = PyMem_New(borrowed_array, (size_t)count);
    if (!list->buffers || !list->borrowed)
        return PyErr_NoMemory() != NULL;
    for (; list->count < count; list->count++) {
        PyObject *pair = PyList_GetItem(arrays, list->count);
        PyObject *array = NULL;
        int is_bfloat16 = 0;
        if (!pair || !PyArg_ParseTuple(pair, "Op", &array, &is_bfloat16))
            return false;
        dg_buffer *buffer = &list->buffers[list->count];
        if (!buffer_over_array(array, &list->borrowed[list->count], buffer)) {
            dg_set_last_error(DG_ERROR_SHAPE, "an input has more axes than a tensor may");
            return raise_last_error() != NULL;
        }
        buffer->dtype = is_bfloat16 ? DG_BFLOAT16 : buffer->dtype;
    }
    return true;
}

static PyObject *session_new(PyObject *function)
{
    PyObject *result = PyType_GenericAlloc((PyTypeObject *)session_type, 0);
    if (result)
        ((session_object *)result)->function = Py_NewRef(function);
    return result;
}

PyObject *function_session(function_object *self, PyObject *arguments)
{
    PyObject *lists[4] = {0}; /* State inputs, their outputs, initial names, initial values. */
    if (!PyArg_ParseTuple(arguments, "O!O!O!O!", &PyList_Type, &lists[0], &PyList_Type, &lists[1],
                          &PyList_Type, &lists[2], &PyList_Type, &lists[3]))
        return NULL;
    dg_session_options options = {.size = sizeof options};
    OWNED PyObject *keep_alive = PyList_New(0);
    options.state_inputs =
        keep_alive ? strings_of(lists[0], keep_alive, &options.state_count) : NULL;
    options.state_outputs =
        options.state_inputs ? strings_of(lists[1], keep_alive, &options.state_count) : NULL;
    int initial_count = 0;
    options.initial_names =
        options.state_outputs ? strings_of(lists[2], keep_alive, &initial_count) : NULL;
    BORROWED_LIST(values);
    if (!options.initial_names || !borrow_list(&values, lists[3], initial_count, 0))
        return NULL;
    options.initial_count = initial_count;
    options.initial_values = values.buffers;
    OWNED PyObject *result = session_new((PyObject *)self);
    if (!result)
        return NULL;
    dg_status status = DG_OK;
    WITHOUT_GIL(status = dg_function_session(self->function, &options,
                                             &((session_object *)result)->session));
    return succeeded(status) ? Py_NewRef(result) : NULL;
}

static PyObject *run(session_object *self, PyObject *arguments)
{
    PyObject *arrays = NULL;
    int is_last_only = 0;
    const dg_session_info *info = dg_session_get_info(self->session);
    BORROWED_LIST(inputs);
    if (!PyArg_ParseTuple(arguments, "O!p", &PyList_Type, &arrays, &is_last_only) ||
        !borrow_list(&inputs, arrays, info->input_count, info->output_count))
        return NULL;
    dg_buffer *outputs = inputs.buffers + info->input_count;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = (is_last_only ? dg_session_run_last
                                         : dg_session_run)(self->session, inputs.buffers, outputs));
    return arrays_from_buffers(outputs, info->output_count, succeeded(status));
}

static PyObject *name_at(const void *item)
{
    return text_object((*(const dg_tensor_info *const *)item)->name);
}

static PyObject *names(session_object *self, PyObject *unused)
{
    (void)unused;
    const dg_session_info *info = dg_session_get_info(self->session);
    OWNED PyObject *inputs =
        list_of((const void *)info->inputs, info->input_count, sizeof(void *), name_at);
    OWNED PyObject *outputs =
        inputs ? list_of((const void *)info->outputs, info->output_count, sizeof(void *), name_at)
               : NULL;
    OWNED PyObject *states =
        outputs ? list_of((const void *)info->states, info->state_count, sizeof(void *), name_at)
                : NULL;
    return states ? PyTuple_Pack(3, inputs, outputs, states) : NULL;
}

static PyObject *length(session_object *self, PyObject *unused)
{
    (void)unused;
    int64_t count = 0;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_session_length(self->session, &count));
    return succeeded(status) ? PyLong_FromLongLong(count) : NULL;
}

static PyObject *read_state(session_object *self, PyObject *name)
{
    const char *text = NULL;
    if (!PyArg_Parse(name, "s", &text))
        return NULL;
    __attribute__((cleanup(dg_buffer_release))) dg_buffer value = {0};
    dg_status status = DG_OK;
    WITHOUT_GIL(status = dg_session_read_state(self->session, text, &value));
    return succeeded(status) ? array_from_buffer(&value) : NULL;
}

static PyObject *reset(session_object *self, PyObject *unused)
{
    (void)unused;
    return succeeded(dg_session_reset(self->session)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *truncate_to(session_object *self, PyObject *number)
{
    long long count = 0;
    if (!PyArg_Parse(number, "L", &count))
        return NULL;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_session_truncate(self->session, count));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *fork_session(session_object *self, PyObject *unused)
{
    (void)unused;
    OWNED PyObject *result = session_new(self->function);
    return result && succeeded(dg_session_fork(self->session, &((session_object *)result)->session))
               ? Py_NewRef(result)
               : NULL;
}

/* Takes a buffer of int64 row indices. */
static PyObject *reorder(session_object *self, PyObject *bytes)
{
    Py_buffer rows;
    if (!PyArg_Parse(bytes, "y*", &rows))
        return NULL;
    dg_status status = DG_OK;
    WITHOUT_GIL(status = dg_session_reorder(self->session, rows.buf,
                                            rows.len / (Py_ssize_t)sizeof(int64_t)));
    PyBuffer_Release(&rows);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static void deallocate(session_object *self)
{
    dg_session_free(self->session);
    Py_XDECREF(self->function);
    free_object((PyObject *)self);
}

static PyMethodDef methods[] = {
    METHOD("run", run, METH_VARARGS),
    METHOD("names", names, METH_NOARGS),
    METHOD("length", length, METH_NOARGS),
    METHOD("read_state", read_state, METH_O),
    METHOD("reset", reset, METH_NOARGS),
    METHOD("truncate", truncate_to, METH_O),
    METHOD("fork", fork_session, METH_NOARGS),
    METHOD("reorder", reorder, METH_O),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, deallocate},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec session_spec = {"dimguard._native.Session", sizeof(session_object), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
