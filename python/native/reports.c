/* The methods that describe a function. A report is a tuple of documents, in the order of
 * dg_format. */
#include "python/native/native.h"

#define FORMAT_COUNT (DG_FORMAT_HTML + 1)

typedef struct documents {
    const char *texts[FORMAT_COUNT];
    dg_status status;
} documents;

static PyObject *report_object(const documents *docs)
{
    if (!succeeded(docs->status))
        return NULL;
    return Py_BuildValue("(NNN)", text_object(docs->texts[DG_FORMAT_TEXT]),
                         text_object(docs->texts[DG_FORMAT_JSON]),
                         text_object(docs->texts[DG_FORMAT_HTML]));
}

static dg_report_options report_options(dg_format format, const char *title)
{
    return (dg_report_options){.size = sizeof(dg_report_options), .format = format, .title = title};
}

PyObject *function_info(function_object *self, PyObject *unused)
{
    (void)unused;
    SCOPED;
    documents docs = {0};
    for (dg_format format = 0; !docs.status && format < DG_FORMAT_HTML; format++) {
        dg_report_options options = report_options(format, NULL);
        docs.status = dg_report_model(self->model, &options, &docs.texts[format]);
    }
    return report_object(&docs);
}

/* Describes an input or output as (name, dtype or None, has a shape, fixed sizes or -1, dims as the
 * file writes them) */
static PyObject *port_at(const void *item)
{
    const dg_tensor_info *port = *(const dg_tensor_info *const *)item;
    int rank = port->written_dims ? port->rank : 0;
    return Py_BuildValue("(NzNNN)", text_object(port->name),
                         port->has_dtype ? dg_dtype_name(port->dtype) : NULL,
                         PyBool_FromLong(port->rank >= 0), integer_list(port->sizes, rank),
                         text_list(port->written_dims, rank));
}

static PyObject *port_list(const dg_tensor_info *const *ports, int count)
{
    return list_of((const void *)ports, count, sizeof(void *), port_at);
}

PyObject *function_ports(function_object *self, PyObject *unused)
{
    (void)unused;
    const dg_model_info *info = dg_model_get_info(self->model);
    return Py_BuildValue("(NNN)", port_list(info->inputs, info->input_count),
                         port_list(info->outputs, info->output_count),
                         port_list(info->overridable, info->overridable_count));
}

PyObject *proof_reports(const dg_proof *proof)
{
    documents docs = {0};
    for (dg_format format = 0; !docs.status && format < DG_FORMAT_HTML; format++) {
        dg_report_options options = report_options(format, NULL);
        docs.status = dg_report_proof(proof, &options, &docs.texts[format]);
    }
    return report_object(&docs);
}

PyObject *function_stats(function_object *self, PyObject *unused)
{
    (void)unused;
    dg_stats stats = {.size = sizeof stats};
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_function_stats(self->function, &stats));
    if (!succeeded(status))
        return NULL;
    return Py_BuildValue("(iiLdL)", stats.variants, stats.compiles, (long long)stats.calls,
                         stats.compile_seconds, (long long)stats.skipped_places);
}

static PyObject *guard_at(const void *item)
{
    const dg_guard_info *guard = *(const dg_guard_info *const *)item;
    return Py_BuildValue("{sNsNsN}", "expr", text_object(guard->expr), "where",
                         text_object(guard->where), "why", text_object(guard->why));
}

static PyObject *guard_list(const dg_guard_list *guards)
{
    return list_of((const void *)guards->items, guards->count, sizeof(void *), guard_at);
}

/* Returns each variant's reason and guards, under the guards report's keys. Unlike that report,
 * this never traces. */
PyObject *function_variants(function_object *self, PyObject *unused)
{
    (void)unused;
    dg_stats stats = {.size = sizeof stats};
    dg_status status = DG_OK;
    INTERRUPTIBLY(status = dg_function_stats(self->function, &stats));
    OWNED PyObject *list = succeeded(status) ? PyList_New(0) : NULL;
    for (int id = 0; list && id < stats.variants; id++) {
        const dg_variant_info *variant = NULL;
        WITHOUT_GIL(variant = dg_function_variant(self->function, id));
        if (!variant)
            return raise_last_error();
        OWNED PyObject *result =
            Py_BuildValue("{sNsdsNsN}", "reason", text_object(variant->reason), "compile_seconds",
                          variant->seconds.total, "guards", guard_list(&variant->guards),
                          "specialized", guard_list(&variant->specialized));
        if (!result || PyList_Append(list, result) != 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

static documents report_guards(dg_function *function, dg_report_options options)
{
    documents docs = {0};
    for (options.format = 0; !docs.status && options.format < FORMAT_COUNT; options.format++)
        docs.status = dg_report_guards(function, &options, &docs.texts[options.format]);
    return docs;
}

/* Reads a tuple of two lists: the dims' names and their sizes. */
static bool read_question(PyObject *pair, PyObject *keep_alive, dg_dim_sizes *question)
{
    PyObject *dims = NULL;
    PyObject *size_list = NULL;
    if (!PyArg_ParseTuple(pair, "O!O!", &PyList_Type, &dims, &PyList_Type, &size_list))
        return false;
    question->dims = strings_of(dims, keep_alive, &question->count);
    int64_t *sizes =
        question->dims ? kept_memory(keep_alive, question->count, sizeof *sizes) : NULL;
    for (int i = 0; sizes && i < question->count; i++) {
        PyObject *size = PyList_GetItem(size_list, i);
        if (!size || !PyArg_Parse(size, "l", &sizes[i]))
            return false;
    }
    question->sizes = sizes;
    return sizes != NULL;
}

static bool read_questions(PyObject *list, PyObject *keep_alive, dg_report_options *options)
{
    options->question_count = (int)PyList_Size(list);
    dg_dim_sizes *questions = kept_memory(keep_alive, options->question_count, sizeof *questions);
    for (int i = 0; questions && i < options->question_count; i++) {
        if (!read_question(PyList_GetItem(list, i), keep_alive, &questions[i]))
            return false;
    }
    options->questions = questions;
    return questions != NULL;
}

PyObject *function_guards(function_object *self, PyObject *arguments)
{
    dg_report_options options = report_options(DG_FORMAT_TEXT, NULL);
    PyObject *questions = NULL;
    int listing = DG_LISTING_NONE;
    if (!PyArg_ParseTuple(arguments, "y|O!i", &options.title, &PyList_Type, &questions, &listing))
        return NULL;
    options.listing = listing;
    OWNED PyObject *keep_alive = PyList_New(0);
    if (!keep_alive || (questions && !read_questions(questions, keep_alive, &options)))
        return NULL;
    SCOPED;
    documents docs;
    INTERRUPTIBLY(docs = report_guards(self->function, options));
    return report_object(&docs);
}

/* Loads a stream from a file's path, or generates one from (kind, calls, seed). */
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

/* A feeder has two methods. `inputs(dims, sizes)` returns tensors that the feeder keeps alive, or
 * None on failure. `begin()` is called before each policy. */
static void feed(const dg_dim_sizes *sizes, dg_tensor **inputs, void *feeder)
{
    IN_PYTHON;
    OWNED PyObject *result =
        PyObject_CallMethod(feeder, "inputs", "NN", text_list(sizes->dims, sizes->count),
                            integer_list(sizes->sizes, sizes->count));
    for (Py_ssize_t i = 0; result && PyList_Check(result) && i < PyList_Size(result); i++)
        inputs[i] = tensor_inside(PyList_GetItem(result, i));
}

static void note_progress(const char *policy, int done, int total, void *feeder)
{
    (void)policy;
    (void)total;
    if (done > 0)
        return;
    IN_PYTHON;
    Py_XDECREF(PyObject_CallMethod(feeder, "begin", NULL));
}

static documents report_replay(dg_model *model, const dg_options *declared, const dg_stream *stream,
                               const dg_replay_options *replay_options, const char *title)
{
    const dg_replay *replay = NULL;
    documents docs = {.status = dg_replay_stream(model, declared, stream, replay_options, &replay)};
    for (dg_format format = 0; !docs.status && format < FORMAT_COUNT; format++) {
        dg_report_options options = report_options(format, title);
        docs.status = dg_report_replay(replay, &options, &docs.texts[format]);
    }
    return docs;
}

PyObject *function_replay(function_object *self, PyObject *arguments)
{
    const char *title = NULL;
    PyObject *source = NULL;
    int compares = 0;
    dg_replay_options replay_options = {.size = sizeof replay_options};
    function_object *for_stream = self; /* Its declarations are used to read or draw the stream. */
    if (!PyArg_ParseTuple(arguments, "yOpz|O!O", &title, &source, &compares, &replay_options.mask,
                          function_type, &for_stream, &replay_options.user))
        return NULL;
    replay_options.compare = compares;
    replay_options.make_inputs = replay_options.user ? feed : NULL;
    replay_options.on_progress = replay_options.user ? note_progress : NULL;
    SCOPED;
    dg_options declared;
    const dg_stream *stream = NULL;
    OWNED PyObject *keep_alive = options_read(self->options, &declared);
    if (!keep_alive || !read_stream(for_stream->function, source, &stream))
        return NULL;
    documents docs;
    INTERRUPTIBLY(docs = report_replay(self->model, &declared, stream, &replay_options, title));
    return report_object(&docs);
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
