#include "jit/call/record_sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <jansson.h>

#include "base/error.h"
#include "base/model_files.h"
#include "base/text.h"
#include "jit/inspect/sizes.h"

static void close_file(void *file)
{
    close(*(int *)file);
}

void record_open(arena *owner, int *file)
{
    const char *name = getenv("DIMGUARD_RECORD");
    *file = -1;
    if (!name || !*name)
        return;
    model_files_expect_spared(name, false);
    *file = open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (*file < 0)
        raise_error(DG_ERROR_UNWRITABLE, "cannot write %s, which DIMGUARD_RECORD names: %s", name,
                    strerror(errno));
    arena_defer(owner, close_file, file);
}

static void release_json(void *value)
{
    json_decref(value);
}

void record_call(dg_function *function, dg_tensor *const *inputs)
{
    /* A call that has no sizes to record gets its own error later, and the rest must be served. */
    CATCH(frame)
        return;
    function_lock(function);
    dg_dim_sizes sizes = sizes_of_call(scratch(), function, inputs);
    json_t *row = json_object();
    arena_defer(scratch(), release_json, row);
    for (int i = 0; i < sizes.count; i++)
        json_object_set_new(row, sizes.dims[i], json_integer(sizes.sizes[i]));
    size_t length = json_dumpb(row, NULL, 0, 0);
    char *line = arena_alloc(scratch(), 1, length + 1);
    json_dumpb(row, line, length, 0);
    line[length] = '\n';
    /* One write, so that processes which share the file do not mix their lines. */
    if (write(function->record_file, line, length + 1) < 0)
        return;
}
