/* What a function says of itself. A report is a tuple of documents, in the order of dg_format. */
#include "python/native/native.h"

#define FORMAT_COUNT (DG_FORMAT_HTML + 1)

typedef struct documents {
    const char *texts[FORMAT_COUNT];
    dg_status status;
} documents;

static PyObject *report_object(const documents *made)
{
    if (!succeeded(made->status))
        return NULL;
    return Py_BuildValue("(NNN)", text_object(made->texts[DG_FORMAT_TEXT]),
                         text_object(made->texts[DG_FORMAT_JSON]),
                         text_object(made->texts[DG_FORMAT_HTML]));
}

static dg_report_options report_options(dg_format format, const char *title)
{
    return (dg_report_options){.size = sizeof(dg_report_options), .format = format, .title = title};
}

PyObject *function_info(function_object *self, PyObject *unused)
{
    (void)unused;
    SCOPED;
    documents made = {0};
    for (dg_format format = 0; !made.status && format < DG_FORMAT_HTML; format++) {
        dg_report_options options = report_options(format, NULL);
        made.status = dg_report_model(self->model, &options, &made.texts[format]);
    }
    return report_object(&made);
}

PyObject *proof_reports(const dg_proof *proof)
{
    documents made = {0};
    for (dg_format format = 0; !made.status && format < DG_FORMAT_HTML; format++) {
        dg_report_options options = report_options(format, NULL);
        made.status = dg_report_proof(proof, &options, &made.texts[format]);
    }
    return report_object(&made);
}

PyObject *function_stats(function_object *self, PyObject *unused)
{
    (void)unused;
    dg_stats stats = {.size = sizeof stats};
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_function_stats(self->function, &stats));
    if (!succeeded(status))
        return NULL;
    return Py_BuildValue("(iiLd)", stats.variants, stats.compiles, (long long)stats.calls,
                         stats.compile_seconds);
}

static documents report_guards(dg_function *function, const char *title)
{
    documents made = {0};
    for (dg_format format = 0; !made.status && format < FORMAT_COUNT; format++) {
        dg_report_options options = report_options(format, title);
        made.status = dg_report_guards(function, &options, &made.texts[format]);
    }
    return made;
}

PyObject *function_guards(function_object *self, PyObject *arguments)
{
    const char *title = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &title))
        return NULL;
    SCOPED;
    documents made;
    INTERRUPTIBLY(made = report_guards(self->function, title));
    return report_object(&made);
}

/* From a file's path, or from (kind, calls, seed). */
static bool read_stream(dg_function *function, PyObject *source, const dg_stream **stream)
{
    const char *path = NULL;
    int kind = 0;
    int calls = 0;
    unsigned long long seed = 0;
    if (PyTuple_Check(source) ? !PyArg_ParseTuple(source, "iiK", &kind, &calls, &seed)
                              : !PyArg_Parse(source, "y", &path))
        return false;
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = path ? dg_stream_load(function, path, stream)
                                : dg_stream_generate(function, kind, calls, seed, stream));
    return succeeded(status);
}

static documents report_replay(dg_model *model, const dg_options *declared, const dg_stream *stream,
                               bool compares, const char *title)
{
    const dg_replay *replay = NULL;
    dg_replay_options how = {.size = sizeof how, .compare = compares};
    documents made = {.status = dg_replay_stream(model, declared, stream, &how, &replay)};
    for (dg_format format = 0; !made.status && format < FORMAT_COUNT; format++) {
        dg_report_options options = report_options(format, title);
        made.status = dg_report_replay(replay, &options, &made.texts[format]);
    }
    return made;
}

PyObject *function_replay(function_object *self, PyObject *arguments)
{
    const char *title = NULL;
    PyObject *source = NULL;
    int compares = 0;
    if (!PyArg_ParseTuple(arguments, "yOp", &title, &source, &compares))
        return NULL;
    SCOPED;
    dg_options declared;
    const dg_stream *stream = NULL;
    OWNED PyObject *keeper = options_read(self->options, &declared);
    if (!keeper || !read_stream(self->function, source, &stream))
        return NULL;
    documents made;
    INTERRUPTIBLY(made = report_replay(self->model, &declared, stream, compares, title));
    return report_object(&made);
}

PyObject *report_save(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *document = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "sy", &document, &path))
        return NULL;
    dg_status status = DG_OK;
    WITHOUT_GIL(status = dg_report_save(document, path));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

PyObject *report_message(PyObject *module, PyObject *arguments)
{
    (void)module;
    dg_error error = {.kind = DG_ERROR_CONSTRAINT_VIOLATION};
    if (!PyArg_ParseTuple(arguments, "y", &error.message))
        return NULL;
    SCOPED;
    dg_report_options options = report_options(DG_FORMAT_TEXT, NULL);
    const char *report = NULL;
    return succeeded(dg_report_error(&error, &options, &report)) ? text_object(report) : NULL;
}
