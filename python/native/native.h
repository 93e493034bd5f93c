/* The extension module dimguard._native. It uses only the public headers and, except in frames.c,
 * Python's stable ABI. As in Python, NULL or false means that an exception is set. */
#ifndef DIMGUARD_PYTHON_NATIVE_H
#define DIMGUARD_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>

#include <dimguard/dimguard.h>

/* Wrap every call that may take a function's lock in this, since the lock's holder may be waiting
 * for the GIL. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_);                                                             \
    } while (0)

/* Holds the GIL for the rest of a callback, which cannot propagate an exception. */
#define IN_PYTHON                                                                                  \
    __attribute__((cleanup(leave_python), unused)) PyGILState_STATE state_ = PyGILState_Ensure()

static inline void leave_python(const PyGILState_STATE *state)
{
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(NULL);
    PyGILState_Release(*state);
}

/* A method table's entry for a function of any calling convention. */
#define METHOD(name, function, flags) {name, (PyCFunction)(void (*)(void))(function), flags, NULL}

/* Drops the variable's reference when its block ends. */
#define OWNED __attribute__((cleanup(drop_reference)))

static inline void drop_reference(PyObject **variable)
{
    Py_XDECREF(*variable);
}

/* Saves and clears any pending exception until the block ends. Releasing a tensor may call its
 * DLPack deleter, and Python code that runs while an exception is set would fail or lose it. */
#define KEEPING_EXCEPTION                                                                          \
    __attribute__((cleanup(restore_exception), unused)) held_exception held_ = take_exception()

typedef struct held_exception {
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
} held_exception;

static inline held_exception take_exception(void)
{
    held_exception held;
    PyErr_Fetch(&held.type, &held.value, &held.traceback);
    return held;
}

static inline void restore_exception(const held_exception *held)
{
    if (held->type)
        PyErr_Restore(held->type, held->value, held->traceback);
}

/* Opens a dimguard scope that ends with the block. */
#define SCOPED __attribute__((cleanup(end_scope), unused)) dg_status scope_ = dg_scope_begin()

static inline void end_scope(const dg_status *begun)
{
    KEEPING_EXCEPTION;
    if (*begun == DG_OK)
        (void)dg_scope_end();
}

/* errors.c */

/* Raises the library's latest error, and returns NULL. */
PyObject *raise_last_error(void);

/* Whether the status is DG_OK and no exception is set. For a failed status with no exception yet,
 * raises the library's latest error. */
bool succeeded(dg_status status);

/* interrupts.c */

/* Work in the library that Ctrl-C can stop. */
typedef struct interruptible {
    bool is_outermost;     /* Nested work is polled through the outermost. */
    bool has_been_polled;  /* The library has called the cancellation callback. */
    bool is_listening;     /* It is on the main thread, and watches for SIGINT. */
    held_exception raised; /* By a signal's handler. */
} interruptible;

void interruptible_begin(interruptible *work);

/* Sets the exception that a handler raised, if one did. */
void interruptible_end(interruptible *work);

/* Like WITHOUT_GIL, but Ctrl-C can stop the statement. Pass the resulting status to `succeeded`. */
#define INTERRUPTIBLY(statement)                                                                   \
    do {                                                                                           \
        interruptible work_;                                                                       \
        interruptible_begin(&work_);                                                               \
        WITHOUT_GIL(statement);                                                                    \
        interruptible_end(&work_);                                                                 \
    } while (0)

/* objects.c */

/* A str, or None for NULL. Bytes that are not UTF-8 become escapes. */
PyObject *text_object(const char *text);

/* A new reference to a name in a module, which is imported if need be. */
PyObject *imported(const char *module, const char *name);

/* Frees an object of a heap type, once its own fields are released. */
void free_object(PyObject *self);

/* Builds a list by calling `convert` on the address of each element of an array. */
PyObject *list_of(const void *items, int count, size_t size,
                  PyObject *(*convert)(const void *item));
PyObject *integer_list(const int64_t *integers, int count);
PyObject *text_list(const char *const *texts, int count);

/* An array of the strings in a list. It is valid while the list is unchanged and `keep_alive`,
 * another list, lives. */
const char *const *strings_of(PyObject *list, PyObject *keep_alive, int *count);

/* Zeroed memory that lives as long as the list `keep_alive`. */
void *kept_memory(PyObject *keep_alive, Py_ssize_t count, size_t size);

/* tensor.c */

extern PyType_Spec tensor_spec;
extern PyObject *tensor_type;

/* A Tensor that keeps the tensor alive. Raises a poison tensor's error. */
PyObject *tensor_object(dg_tensor *tensor);

/* A list of Tensors. */
PyObject *tensor_list(dg_tensor *const *tensors, int count);

/* The tensor in a Tensor, or NULL, with no exception, for any other object. */
dg_tensor *tensor_inside(PyObject *object);

/* Returns the tensor in a Tensor, or consumes a DLPack capsule to make a tensor in the innermost
 * scope. */
dg_tensor *tensor_from_object(PyObject *object);

/* arrays.c */

/* An array's memory, for as long as `view` is held. `strides` are in elements. */
typedef struct borrowed_array {
    Py_buffer view;
    int64_t strides[DG_MAX_RANK];
} borrowed_array;

/* Fills `out` from an array that has the buffer protocol, and a dtype and layout that the library
 * can read. Otherwise returns false with no exception, and `borrowed->view.obj` is NULL. */
bool buffer_over_array(PyObject *array, borrowed_array *borrowed, dg_buffer *out);

/* Wraps any array as a tensor in the innermost scope, and may hold `borrowed->view` for it. The
 * tensor is frozen if the array is read-only or had to be copied. */
dg_tensor *tensor_over_array(PyObject *array, borrowed_array *borrowed);

/* A NumPy array that takes over an output's memory, which leaves the buffer zeroed. */
PyObject *array_from_buffer(dg_buffer *output);

/* Converts each output as array_from_buffer does. If the call failed, only releases the outputs. */
PyObject *arrays_from_buffers(dg_buffer *outputs, int count, bool has_succeeded);

/* For each contiguous tensor a NumPy array over its memory, or a Tensor if that is on a GPU. */
PyObject *array_list(dg_tensor *const *tensors, int count);

/* options.c */

/* Fills the options from a dict. The dict and the returned object must both outlive the options. */
PyObject *options_read(PyObject *dict, dg_options *options);

/* function.c */

typedef struct function_object {
    PyObject_HEAD dg_model *model;
    dg_function *function;
    PyObject *options; /* The dict for options_read. */
    PyObject *tracer;  /* For a model that Python captures. */
} function_object;

extern PyType_Spec function_spec;
extern PyObject *function_type;

/* A new Function. The caller sets its model and then calls function_compile. */
PyObject *function_new(PyObject *options);
bool function_compile(function_object *self);

/* The module's `load`. */
PyObject *function_load(PyObject *module, PyObject *arguments);

/* session.c */

extern PyType_Spec session_spec;
extern PyObject *session_type;

/* A method of Function. */
PyObject *function_session(function_object *self, PyObject *arguments);

/* sizes.c */

extern PyType_Spec size_spec;
extern PyObject *size_type;
extern PyMethodDef size_functions[];

/* The source location to which this thread's ops are attributed. */
const char *current_source_location(void);

/* An int if the size is a constant, and else a Size. */
PyObject *size_object(dg_int size);

/* Whether the object is an int, a bool or a Size. */
bool is_size(PyObject *object);

/* Reads an int, a bool or a Size as a dg_int; a converter for PyArg_Parse. */
int size_from_object(PyObject *object, void *size);

/* ops.c */

extern PyMethodDef op_functions[];

/* Reads a dtype from its name; a converter for PyArg_Parse. */
int dtype_from_object(PyObject *name, void *dtype);

/* branch.c: the module's `if_else`. */
PyObject *if_else(PyObject *module, PyObject *arguments);

/* command.c: the module's `run_command`. */
PyObject *run_command(PyObject *module, PyObject *arguments);

/* custom.c */

extern PyMethodDef custom_functions[];

/* frames.c */

extern PyMethodDef frame_functions[];

/* places.c */

extern PyMethodDef place_functions[];

/* tracer.c */

extern PyMethodDef tracer_functions[];

/* reports.c: methods of Function. */

PyObject *function_info(function_object *self, PyObject *unused);
PyObject *function_ports(function_object *self, PyObject *unused);
PyObject *function_stats(function_object *self, PyObject *unused);
PyObject *function_variants(function_object *self, PyObject *unused);
PyObject *function_guards(function_object *self, PyObject *arguments);
PyObject *function_replay(function_object *self, PyObject *arguments);
PyObject *proof_reports(const dg_proof *proof);

/* The module's `save_report` and `report_message`. */
PyObject *report_save(PyObject *module, PyObject *arguments);
PyObject *report_message(PyObject *module, PyObject *arguments);

#endif
