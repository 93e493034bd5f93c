/* Size: a symbolic dg_int with Python's operators. A condition is a size that is 0 or 1. bool()
 * branches on it and int() specialises it, so every use is guarded. */
#include "python/native/native.h"

typedef struct held_size {
    PyObject_HEAD dg_int size;
} held_size;

PyObject *size_type;

static _Thread_local char source_location[512];

const char *current_source_location(void)
{
    return source_location;
}

PyObject *size_object(dg_int size)
{
    if (!size.expr)
        return PyLong_FromLongLong(size.value);
    held_size *self = PyObject_New(held_size, (PyTypeObject *)size_type);
    if (self)
        self->size = size;
    return (PyObject *)self;
}

bool is_size(PyObject *object)
{
    return PyLong_Check(object) || Py_IS_TYPE(object, (PyTypeObject *)size_type);
}

int size_from_object(PyObject *object, void *size)
{
    if (Py_IS_TYPE(object, (PyTypeObject *)size_type)) {
        *(dg_int *)size = ((held_size *)object)->size;
        return true;
    }
    long long value = PyLong_AsLongLong(object);
    *(dg_int *)size = dg_int_from(value);
    return value != -1 || !PyErr_Occurred();
}

static dg_cond is_nonzero(dg_int size)
{
    return dg_compare_at(source_location, size, DG_NE, dg_int_from(0));
}

typedef dg_int (*operation)(int which, dg_int a, dg_int b);

static dg_int arithmetic(int op, dg_int a, dg_int b)
{
    return dg_int_apply_at(source_location, (dg_int_op)op, a, b);
}

static dg_int comparison(int python_op, dg_int a, dg_int b)
{
    static const dg_relation relations[] = {[Py_LT] = DG_LT, [Py_LE] = DG_LE, [Py_EQ] = DG_EQ,
                                            [Py_NE] = DG_NE, [Py_GT] = DG_GT, [Py_GE] = DG_GE};
    return dg_compare_at(source_location, a, relations[python_op], b).truth;
}

static dg_int logical(int needs_both, dg_int a, dg_int b)
{
    return (needs_both ? dg_cond_and : dg_cond_or)(is_nonzero(a), is_nonzero(b)).truth;
}

static PyObject *binary_operator(operation apply, int which, PyObject *first, PyObject *second)
{
    if (!is_size(first) || !is_size(second))
        Py_RETURN_NOTIMPLEMENTED;
    dg_int a;
    dg_int b;
    if (!size_from_object(first, &a) || !size_from_object(second, &b))
        return NULL;
    return size_object(apply(which, a, b));
}

#define OPERATOR(name, apply, which)                                                               \
    static PyObject *name(PyObject *a, PyObject *b)                                                \
    {                                                                                              \
        return binary_operator(apply, which, a, b);                                                \
    }
OPERATOR(add, arithmetic, DG_INT_ADD)
OPERATOR(subtract, arithmetic, DG_INT_SUB)
OPERATOR(multiply, arithmetic, DG_INT_MUL)
OPERATOR(divide, arithmetic, DG_INT_DIV)
OPERATOR(modulo, arithmetic, DG_INT_MOD)
OPERATOR(both, logical, true)
OPERATOR(either, logical, false)

static PyObject *compare(PyObject *a, PyObject *b, int op)
{
    return binary_operator(comparison, op, a, b);
}

static PyObject *negate(held_size *self)
{
    return size_object(arithmetic(DG_INT_SUB, dg_int_from(0), self->size));
}

static int branch(held_size *self)
{
    (void)dg_scope_begin();
    bool holds = dg_branch_at(source_location, is_nonzero(self->size));
    return succeeded(dg_scope_end()) ? holds : -1;
}

static PyObject *specialize(held_size *self)
{
    (void)dg_scope_begin();
    int64_t value = dg_int_value_at(source_location, self->size);
    return succeeded(dg_scope_end()) ? PyLong_FromLongLong(value) : NULL;
}

static PyObject *size_repr(held_size *self)
{
    return text_object(dg_int_text(self->size));
}

static PyType_Slot slots[] = {
    {Py_nb_add, add},
    {Py_nb_subtract, subtract},
    {Py_nb_multiply, multiply},
    {Py_nb_floor_divide, divide},
    {Py_nb_remainder, modulo},
    {Py_nb_and, both},
    {Py_nb_or, either},
    {Py_nb_negative, negate},
    {Py_nb_bool, branch},
    {Py_nb_index, specialize},
    {Py_tp_richcompare, compare},
    {Py_tp_repr, size_repr},
    {0},
};

PyType_Spec size_spec = {"dimguard._native.Size", sizeof(held_size), 0,
                         Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

static PyObject *min_or_max(dg_int_op op, PyObject *arguments)
{
    dg_int a;
    dg_int b;
    if (!PyArg_ParseTuple(arguments, "O&O&", size_from_object, &a, size_from_object, &b))
        return NULL;
    return size_object(arithmetic(op, a, b));
}

static PyObject *min(PyObject *module, PyObject *arguments)
{
    (void)module;
    return min_or_max(DG_INT_MIN, arguments);
}

static PyObject *max(PyObject *module, PyObject *arguments)
{
    (void)module;
    return min_or_max(DG_INT_MAX, arguments);
}

static PyObject *is_proven(PyObject *module, PyObject *condition)
{
    (void)module;
    dg_int truth;
    return size_from_object(condition, &truth) ? PyBool_FromLong(dg_is_proven(is_nonzero(truth)))
                                               : NULL;
}

static PyObject *check(PyObject *module, PyObject *arguments)
{
    (void)module;
    dg_int truth;
    const char *why = NULL;
    if (!PyArg_ParseTuple(arguments, "O&s", size_from_object, &truth, &why))
        return NULL;
    return succeeded(dg_check_at(source_location, is_nonzero(truth), why)) ? Py_NewRef(Py_None)
                                                                           : NULL;
}

static PyObject *item(PyObject *module, PyObject *object)
{
    (void)module;
    dg_tensor *tensor = tensor_from_object(object);
    return tensor ? size_object(dg_item_at(source_location, tensor)) : NULL;
}

/* Sets the thread's source location. */
static PyObject *locate(PyObject *module, PyObject *where)
{
    (void)module;
    const char *text = NULL;
    if (!PyArg_Parse(where, "s", &text))
        return NULL;
    /* If the path is too long, keep its end, which says more. */
    size_t length = strlen(text);
    size_t cut = length < sizeof source_location ? 0 : length + 1 - sizeof source_location;
    memcpy(source_location, text + cut, length + 1 - cut);
    Py_RETURN_NONE;
}

PyMethodDef size_functions[] = {
    METHOD("minimum", min, METH_VARARGS),
    METHOD("maximum", max, METH_VARARGS),
    METHOD("is_proven", is_proven, METH_O),
    METHOD("check", check, METH_VARARGS),
    METHOD("item", item, METH_O),
    METHOD("locate", locate, METH_O),
    {0},
};
