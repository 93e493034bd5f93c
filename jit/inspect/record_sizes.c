#include "jit/inspect/record_sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <jansson.h>

#include "base/error.h"
#include "base/model_files.h"
#include "base/text.h"
#include "jit/function/function.h"
#include "jit/inspect/sizes.h"

static void close_file(void *file)
{
    close(*(int *)file);
}

/* Identifies a model that has no file by the order in which models are first tagged, which is the
 * same in each run of a program. */
static digest identify_without_file(dg_model *model)
{
    static atomic_int numbered;
    int none = 0;
    if (model->record_number == 0)
        (void)atomic_compare_exchange_strong(&model->record_number, &none, ++numbered);
    text key = {.owner = scratch()};
    text_format(&key, "%s %d", program_invocation_short_name, model->record_number);
    for (int i = 0; i < model->info.input_count; i++) {
        const dg_tensor_info *input = model->info.inputs[i];
        text_format(&key, " %s %d %d", input->name, input->dtype, input->rank);
    }
    return hash_of(text_string(&key), key.length);
}

const char *record_tag(arena *owner, const dg_function *function)
{
    const dg_model_info *info = &function->model->info;
    digest identity =
        info->file_count ? model_files_digest(info) : identify_without_file(function->model);
    const char *name =
        info->file_count ? basename(info->files[0]->path) : program_invocation_short_name;
    char *tag = arena_format(owner, "%s#%016" PRIx64, name, identity.low);
    for (char *letter = tag; *letter; letter++) /* JSON must be UTF-8, and a path need not be. */
        if (*letter < ' ' || *letter > '~')
            *letter = '?';
    return tag;
}

void record_open(dg_function *function)
{
    const char *name = getenv("DIMGUARD_RECORD");
    if (!name || !*name)
        return;
    model_files_expect_not_loaded(name, false);
    function->record_tag = record_tag(function->arena, function);
    function->record_file = open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (function->record_file < 0)
        raise_error(DG_ERROR_UNWRITABLE, "cannot write %s, which DIMGUARD_RECORD names: %s", name,
                    strerror(errno));
    arena_defer(function->arena, close_file, &function->record_file);
}

static void release_json(void *value)
{
    json_decref(value);
}

void record_call(dg_function *function, dg_tensor *const *inputs)
{
    /* If the sizes cannot be recorded, carry on: an invalid call fails later, and a valid one must
     * still run. */
    CATCH(frame)
        return;
    function_lock(function);
    dg_dim_sizes sizes = sizes_of_call(scratch(), function, inputs);
    json_t *row = json_object();
    arena_defer(scratch(), release_json, row);
    for (int i = 0; i < sizes.count; i++)
        json_object_set_new(row, sizes.dims[i], json_integer(sizes.sizes[i]));
    if (json_object_set_new(row, SHAPES_FILE_MODEL_KEY, json_string(function->record_tag)) != 0)
        return;
    size_t length = json_dumpb(row, NULL, 0, 0);
    char *line = arena_alloc(scratch(), 1, length + 1);
    json_dumpb(row, line, length, 0);
    line[length] = '\n';
    /* One write, so that processes which share the file do not mix their lines. */
    if (write(function->record_file, line, length + 1) < 0)
        return;
}
