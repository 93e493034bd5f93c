#include "tools/replay/stream.h"

#include "base/error.h"
#include "base/map.h"
#include "frontend/tensor/tensor.h"
#include "jit/inspect/record_sizes.h"
#include "tools/checked_api.h"
#include "tools/formats/readable.h"
#include "tools/io/shapes_file.h"

const char *const *copy_strings(arena *owner, const char *const *strings, int count)
{
    const char **copies = ARENA_ARRAY(owner, const char *, count);
    for (int i = 0; i < count; i++)
        copies[i] = arena_strdup(owner, strings[i]);
    return copies;
}

dg_stream *stream_new(const char *const *dims, int dim_count, const int64_t *sizes, int call_count)
{
    arena *owner = scope_arena();
    dg_stream *stream = ARENA_NEW(owner, dg_stream);
    stream->dim_count = dim_count;
    stream->dims = copy_strings(owner, dims, dim_count);
    stream->call_count = call_count;
    stream->sizes = ARENA_COPY(owner, int64_t, sizes, (int64_t)call_count *dim_count);
    return stream;
}

dg_status dg_stream_new(const char *const *dims, int dim_count, const int64_t *sizes,
                        int call_count, const dg_stream **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    if (dim_count < 0 || call_count < 1 || (dim_count > 0 && !(dims && sizes)))
        raise_error(DG_ERROR_ARGUMENT, "a stream needs at least one call, with its dims and sizes");
    dg_dim_sizes first = {dim_count, dims, sizes};
    sizes_expect_valid(&first);
    for (int64_t i = 0; i < (int64_t)call_count * dim_count; i++)
        if (sizes[i] < 0)
            raise_error(DG_ERROR_ARGUMENT, "the size %lld of %s is negative", (long long)sizes[i],
                        dims[i % dim_count]);
    *out = stream_new(dims, dim_count, sizes, call_count);
    return DG_OK;
}

static const char *tag_of(const void *function)
{
    return record_tag(scratch(), function);
}

dg_status dg_stream_load(dg_function *function, const char *path, const dg_stream **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(path);
    EXPECT_NOT_NULL(out);
    const dg_dim_sizes *dims = function_dims(function);
    int64_t *defaults = ARENA_ARRAY(scratch(), int64_t, dims->count);
    for (int dim = 0; dim < dims->count; dim++) {
        const dg_dim_bounds *bounds = function_bounds(function, dims->dims[dim]);
        defaults[dim] = bounds->min == bounds->max ? bounds->min : NO_DEFAULT_SIZE;
    }
    shape_columns wanted = {dims->count, dims->dims, defaults, tag_of, function};
    shapes_file log = shapes_file_read(scratch(), path, &wanted);
    dg_stream *stream =
        stream_new(dims->dims, dims->count, log.sizes.items, log.line_numbers.count);
    stream->path = arena_strdup(scope_arena(), path);
    stream->rows = ARENA_COPY(scope_arena(), int, log.line_numbers.items, log.line_numbers.count);
    stream->skipped_count = log.skipped_count;
    *out = stream;
    return DG_OK;
}

dg_status dg_stream_save(const dg_stream *stream, const char *path)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(stream);
    EXPECT_NOT_NULL(path);
    shapes_file_write(path, stream->dims, stream->dim_count, stream->sizes, stream->call_count);
    return DG_OK;
}

call_groups stream_groups(const dg_stream *stream, int call_count)
{
    call_groups groups = {0};
    map by_sizes = {0};
    size_t bytes = (size_t)stream->dim_count * sizeof(int64_t);
    for (int call = 0; call < call_count; call++) {
        int **slot = (int **)map_at(scratch(), &by_sizes, stream_call(stream, call).sizes, bytes);
        if (!*slot) {
            *slot = ARENA_COPY(scratch(), int, &groups.count, 1);
            VEC_PUSH(scratch(), &groups, {.first = call});
        }
        ENSURE(groups.items);
        VEC_PUSH(scratch(), &groups.items[**slot].calls, call);
    }
    return groups;
}

declaration stream_dim_sizes(const dg_stream *stream, int dim)
{
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, stream->call_count);
    for (int call = 0; call < stream->call_count; call++)
        sizes[call] = stream_call(stream, call).sizes[dim];
    declaration seen = {stream->dims[dim], DECLARED_SET, .sizes = sizes,
                        .size_count = stream->call_count};
    declaration_normalize(scratch(), &seen);
    return seen;
}

int stream_first_refused(const dg_stream *stream, dg_function *function)
{
    call_groups groups = stream_groups(stream, stream->call_count);
    for (int i = 0; i < groups.count; i++) {
        dg_dim_sizes sizes = stream_call(stream, groups.items[i].first);
        if (!function_admits(function, &sizes))
            return groups.items[i].first;
    }
    return -1;
}

/* Whether this call caused the error. A failed proof or an unsupported op merely surfaces at the
 * first call. */
static bool is_about_call(const dg_error *error, const dg_dim_sizes *call)
{
    for (int i = 0; i < error->counterexample_count; i++) {
        int index = sizes_find(call, error->counterexample_dims[i]);
        if (index >= 0 && call->sizes[index] != error->counterexample_sizes[i])
            return false;
    }
    return error->kind != DG_ERROR_UNSUPPORTED && error->kind != DG_ERROR_UNPROVEN;
}

dg_error stream_error(const dg_stream *stream, int call)
{
    dg_error error = *error_keep(scratch(), dg_last_error());
    dg_dim_sizes sizes = stream_call(stream, call);
    if (!is_about_call(&error, &sizes))
        return error;
    error.message = stream->path
                        ? format("%s, row %d: %s", stream->path, stream->rows[call], error.message)
                        : format("call %d: %s", call, error.message);
    return error;
}

int64_t bounds_last(const dg_dim_bounds *bounds)
{
    return bounds->size_count ? bounds->size_count - 1 : (bounds->max - bounds->min) / bounds->step;
}

int64_t bounds_size(const dg_dim_bounds *bounds, int64_t index)
{
    return bounds->size_count ? bounds->sizes[index] : bounds->min + index * bounds->step;
}

int64_t bounds_index(const dg_dim_bounds *bounds, int64_t size)
{
    if (!bounds->size_count)
        return size <= bounds->min ? 0 : (size - bounds->min - 1) / bounds->step + 1;
    int index = 0;
    while (index < bounds->size_count && bounds->sizes[index] < size)
        index++;
    return index;
}

double draw_uniform(random_state *random)
{
    random->count++;
    return (double)(hash_bytes(random, sizeof *random) >> 11) * 0x1p-53;
}
