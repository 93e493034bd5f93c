/* Access to the local variables and value stack of a frame that a trace function has stopped.
 * Python has no API for them, so this file alone knows CPython's frame layout. */
#include "python/native/native.h"

/* The Python versions, as Py_Version has them, in which the layout changes. */
#define FIRST_WITH_FUNCTION_THIRD 0x030C0000 /* The function moves from word 0 to word 2. */
#define FIRST_WITH_TAGS 0x030E0000           /* Slots are tagged, and start one word later. */
#define FIRST_UNKNOWN 0x030F0000

/* A slot with this bit set holds a borrowed reference. */
enum {
    TAG_BORROWED = 1
};

/* The start of a PyFrameObject. */
typedef struct frame_head {
    PyObject_HEAD PyObject *back;
    uintptr_t *words; /* Its _PyInterpreterFrame, as an array of machine words. */
} frame_head;

static uintptr_t *words_of(PyObject *frame)
{
    if (Py_Version < FIRST_UNKNOWN)
        return ((frame_head *)frame)->words;
    PyErr_SetString(PyExc_NotImplementedError, "dimguard.torch.compile needs Python 3.11 to 3.14");
    return NULL;
}

/* The frame's `localsplus`: its variables, and then its value stack. */
static uintptr_t *slots_of(PyObject *frame)
{
    uintptr_t *words = words_of(frame);
    return words ? words + (Py_Version < FIRST_WITH_TAGS ? 9 : 10) : NULL;
}

/* NULL for an empty slot. */
static PyObject *object_in(uintptr_t slot)
{
    return (PyObject *)(slot & ~(uintptr_t)TAG_BORROWED); /* NOLINT(performance-no-int-to-ptr) */
}

static PyObject *frame_function(PyObject *module, PyObject *frame)
{
    (void)module;
    uintptr_t *words = words_of(frame);
    if (!words)
        return NULL;
    return Py_NewRef(object_in(words[Py_Version < FIRST_WITH_FUNCTION_THIRD ? 0 : 2]));
}

/* Returns the objects in slots `start` to `stop`, exclusive. Empty slots are left out. */
static PyObject *frame_slots(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *frame;
    int start;
    int stop;
    if (!PyArg_ParseTuple(arguments, "Oii", &frame, &start, &stop))
        return NULL;
    uintptr_t *slots = slots_of(frame);
    OWNED PyObject *objects = slots ? PyList_New(0) : NULL;
    for (int i = start; objects && i < stop; i++)
        if (object_in(slots[i]) && PyList_Append(objects, object_in(slots[i])) != 0)
            return NULL;
    return Py_XNewRef(objects);
}

/* Stores a list's objects in the non-empty slots from `start` on. */
static PyObject *set_frame_slots(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *frame;
    PyObject *objects;
    int start;
    if (!PyArg_ParseTuple(arguments, "OiO!", &frame, &start, &PyList_Type, &objects))
        return NULL;
    uintptr_t *slot = slots_of(frame);
    if (!slot)
        return NULL;
    slot += start;
    for (Py_ssize_t i = 0; i < PyList_Size(objects); i++, slot++) {
        while (!object_in(*slot))
            slot++;
        uintptr_t old = *slot;
        PyObject *object = PyList_GetItem(objects, i);
        if (object == object_in(old))
            continue;
        *slot = (uintptr_t)Py_NewRef(object);
        if (!(old & TAG_BORROWED))
            Py_DECREF(object_in(old));
    }
    Py_RETURN_NONE;
}

PyMethodDef frame_functions[] = {
    METHOD("frame_function", frame_function, METH_O),
    METHOD("frame_slots", frame_slots, METH_VARARGS),
    METHOD("set_frame_slots", set_frame_slots, METH_VARARGS),
    {0},
};
