/* Models that a Python object captures. The object has the two methods of a dg_tracer:
 *
 *     capture(inputs, example) -> (program, refusal, conditions, origins)
 *     interpret(program, inputs) -> outputs
 *
 * The object keeps its programs alive. On an exception, it stores that and returns None. */
#include "python/native/native.h"

/* A key in the thread's dict. Its value keeps a dg_capture's memory alive until the next one. */
#define KEPT_CAPTURE "dimguard.capture"

static const dg_model_info *info_of(const function_object *self)
{
    return dg_model_get_info(self->model);
}

static bool read_capture(PyObject *answer, dg_capture *out)
{
    dg_capture parsed = {0};
    PyObject *program = NULL;
    PyObject *conditions = NULL;
    PyObject *origins = NULL;
    OWNED PyObject *keep_alive = Py_BuildValue("[O]", answer);
    if (!keep_alive ||
        PyDict_SetItemString(PyThreadState_GetDict(), KEPT_CAPTURE, keep_alive) != 0 ||
        !PyArg_ParseTuple(answer, "OzO!O!", &program, &parsed.refusal, &PyList_Type, &conditions,
                          &PyList_Type, &origins))
        return false;
    parsed.program = program == Py_None ? NULL : program;
    parsed.origins = strings_of(origins, keep_alive, &parsed.assumption_count);
    dg_cond *assumed =
        parsed.origins ? kept_memory(keep_alive, parsed.assumption_count, sizeof *assumed) : NULL;
    for (int i = 0; assumed && i < parsed.assumption_count; i++) {
        PyObject *item = PyList_GetItem(conditions, i);
        if (!item || !size_from_object(item, &assumed[i].truth))
            return false;
    }
    parsed.assumptions = assumed;
    if (assumed)
        *out = parsed;
    return assumed != NULL;
}

static void capture(dg_tensor *const *inputs, const int64_t *example, int count, dg_capture *out,
                    void *user)
{
    IN_PYTHON;
    const function_object *self = user;
    OWNED PyObject *answer = PyObject_CallMethod(self->tracer, "capture", "NN",
                                                 tensor_list(inputs, info_of(self)->input_count),
                                                 integer_list(example, count));
    if (answer && answer != Py_None)
        read_capture(answer, out);
}

static bool interpret(void *program, dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    IN_PYTHON;
    const function_object *self = user;
    OWNED PyObject *answer = PyObject_CallMethod(self->tracer, "interpret", "ON", program,
                                                 tensor_list(inputs, info_of(self)->input_count));
    bool ok = answer && answer != Py_None;
    for (int i = 0; ok && i < info_of(self)->output_count; i++) {
        PyObject *item = PyList_GetItem(answer, i);
        outputs[i] = item ? tensor_from_object(item) : NULL;
        ok = outputs[i] != NULL;
    }
    return ok;
}

/* Each item of `inputs` is (name, dtype, sizes). */
static bool describe_inputs(dg_model *model, PyObject *inputs)
{
    for (int i = 0; i < PyList_Size(inputs); i++) {
        const char *name = NULL;
        const char *sizes = NULL;
        dg_dtype dtype = DG_FLOAT32;
        if (!PyArg_ParseTuple(PyList_GetItem(inputs, i), "sO&s", &name, dtype_from_object, &dtype,
                              &sizes) ||
            !succeeded(dg_model_describe_input(model, i, name, dtype, sizes)))
            return false;
    }
    return true;
}

static PyObject *captured(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *tracer = NULL;
    PyObject *inputs = NULL;
    PyObject *options = NULL;
    int output_count = 0;
    if (!PyArg_ParseTuple(arguments, "OO!iO!", &tracer, &PyList_Type, &inputs, &output_count,
                          &PyDict_Type, &options))
        return NULL;
    OWNED PyObject *result = function_new(options);
    function_object *self = (function_object *)result;
    if (!self)
        return NULL;
    self->tracer = Py_NewRef(tracer);
    dg_tracer callbacks = {sizeof callbacks, capture, interpret, self};
    bool ok = succeeded(dg_model_new_captured(&callbacks, (int)PyList_Size(inputs), output_count,
                                              &self->model)) &&
              describe_inputs(self->model, inputs) && function_compile(self);
    return ok ? Py_NewRef(result) : NULL;
}

PyMethodDef tracer_functions[] = {
    METHOD("captured", captured, METH_VARARGS),
    {0},
};
