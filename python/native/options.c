/* dg_options from a dict, which dimguard._options has put in the library's terms. */
#include "python/native/native.h"

typedef struct option {
    const char *name;
    size_t offset;
    char code; /* A PyArg_Parse format code. */
} option;

#define OPTION(field, code) {#field, offsetof(dg_options, field), code}

static const option plain_options[] = {
    OPTION(policy, 'i'),
    OPTION(out_of_range, 'i'),
    OPTION(cover, 'p'),
    OPTION(ignore_marks, 'p'),
    OPTION(no_recompile, 'p'),
    OPTION(validate, 'p'),
    OPTION(profile, 'p'),
    OPTION(max_variants, 'i'),
    OPTION(threads, 'i'),
    OPTION(target, 's'),
    OPTION(dump_dir, 'y'),
    OPTION(device, 's'),
    OPTION(allow_tf32, 'p'),
    OPTION(cache, 'p'),
    OPTION(cache_dir, 'y'),
    OPTION(cache_bytes, 'l'),
    OPTION(specialize_after, 'i'),
    OPTION(padding, 's'),
};

static bool read_option(PyObject *value, const option *spec, dg_options *options)
{
    void *field = (char *)options + spec->offset;
    if (spec->code != 'p')
        return PyArg_Parse(value, (char[]){spec->code, '\0'}, field);
    int truth = PyObject_IsTrue(value);
    *(bool *)field = truth > 0;
    return truth >= 0;
}

PyObject *options_read(PyObject *dict, dg_options *options)
{
    *options = (dg_options){.size = sizeof *options};
    for (size_t i = 0; i < sizeof plain_options / sizeof *plain_options; i++) {
        PyObject *value = PyDict_GetItemString(dict, plain_options[i].name);
        if (value && !read_option(value, &plain_options[i], options))
            return NULL;
    }
    OWNED PyObject *keep_alive = PyList_New(0);
    OWNED PyObject *dims = keep_alive ? PyMapping_GetItemString(dict, "dims") : NULL;
    OWNED PyObject *assumed = dims ? PyMapping_GetItemString(dict, "assume") : NULL;
    options->dims = assumed ? strings_of(dims, keep_alive, &options->dim_count) : NULL;
    if (options->dims)
        options->assumptions = strings_of(assumed, keep_alive, &options->assumption_count);
    return options->assumptions ? Py_NewRef(keep_alive) : NULL;
}
