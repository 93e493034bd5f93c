/* Custom ops whose kernel is a Python function. The function takes tensors and ints, and returns a
 * list of tensors or an error message.
 *
 * A foreign tracer has already run the op's own fake rule. So the op's schema ends with that rule's
 * results, as a `ScalarType` and a `SymInt[]` for each, and the rule here returns them. A negative
 * size is one that only the kernel will know. */
#include "python/native/native.h"

static dg_status fake_rule(dg_op_context *call, const dg_value *args, int count, void *user)
{
    (void)user;
    dg_status status = DG_OK;
    for (int i = 1; i < count && status == DG_OK; i++) {
        if (args[i].kind != DG_VALUE_LIST)
            continue;
        dg_shape sizes = {.rank = args[i].count};
        for (int axis = 0; axis < sizes.rank && axis < DG_MAX_RANK; axis++) {
            dg_int size = args[i].items[axis].integer;
            sizes.sizes[axis] = dg_is_proven(dg_compare(size, DG_LT, 0))
                                    ? dg_op_unbacked_size(call, DG_INT(0), DG_INT(DG_UNBOUNDED))
                                    : size;
        }
        status = dg_op_return(call, dg_zeros(sizes, (dg_dtype)dg_int_value(args[i - 1].integer)));
    }
    return status;
}

static PyObject *call_kernel(PyObject *kernel, dg_op_context *call, const dg_kernel_arg *args,
                             int count)
{
    OWNED PyObject *arguments_tuple = PyTuple_New(count);
    for (int i = 0; arguments_tuple && i < count; i++) {
        PyObject *argument = args[i].kind == DG_VALUE_TENSOR
                                 ? tensor_object(dg_op_tensor(call, &args[i]))
                                 : PyLong_FromLongLong(args[i].integer);
        if (!argument || PyTuple_SetItem(arguments_tuple, i, argument) != 0)
            return NULL;
    }
    return arguments_tuple ? PyObject_CallObject(kernel, arguments_tuple) : NULL;
}

static dg_status run_kernel(dg_op_context *call, const dg_kernel_arg *args, int count, void *kernel)
{
    IN_PYTHON;
    OWNED PyObject *results = call_kernel(kernel, call, args, count);
    if (results && PyUnicode_Check(results))
        return dg_op_fail(call, DG_ERROR_KERNEL, PyUnicode_AsUTF8AndSize(results, NULL));
    dg_status status = DG_OK;
    for (int i = 0; results && status == DG_OK && i < PyList_Size(results); i++)
        status = dg_op_return(call, tensor_from_object(PyList_GetItem(results, i)));
    return results ? status : dg_op_fail(call, DG_ERROR_KERNEL, "the kernel could not be called");
}

static PyObject *define_op(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *name = NULL;
    PyObject *mutated = NULL;
    /* Eager PyTorch makes every call, in order, and a kernel may count on that. So the op is tagged
     * as nondeterministic. */
    dg_op_options options = {sizeof options, run_kernel,
                             .device_types = (const char *[]){"cpu", "cuda"},
                             .device_type_count = 2, .tags = DG_TAG_NONDETERMINISTIC};
    OWNED PyObject *keep_alive = PyList_New(0);
    if (!keep_alive || !PyArg_ParseTuple(arguments, "ssO!O", &name, &options.schema, &PyList_Type,
                                         &mutated, &options.user))
        return NULL;
    options.mutates_args = strings_of(mutated, keep_alive, &options.mutates_count);
    dg_op *op = NULL;
    if (!options.mutates_args || !succeeded(dg_op_define(name, &options, &op)))
        return NULL;
    Py_INCREF((PyObject *)options.user); /* An op lives as long as the process. */
    return succeeded(dg_op_register_fake(op, fake_rule, NULL, false)) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef custom_functions[] = {
    METHOD("define_op", define_op, METH_VARARGS),
    {0},
};
