/* Generates seeded random streams of sizes that satisfy a function's declarations. */
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "tools/checked_api.h"
#include "tools/formats/escape.h"
#include "tools/formats/readable.h"
#include "tools/replay/stream.h"

#define MAX_DRAWS 200
#define DRAWS_BEFORE_REPAIR 20
#define MAX_REPAIR_STEPS 4096
#define NONE (-1)

typedef struct generator {
    dg_function *function;
    draws random;
    const dg_dim_bounds **bounds;
    int64_t *sizes; /* The sizes of the call being generated. */
    dg_dim_sizes call;

    /* The index of the dim in each of a decoder's roles, or NONE. */
    int cache;
    int tokens;
    int total;
} generator;

static bool is_admitted(const generator *making)
{
    return function_admits(making->function, &making->call);
}

static int64_t draw_size(generator *making, int dim, bool long_tail)
{
    double share = draw_uniform(&making->random);
    if (long_tail)
        share *= share * share;
    int64_t last = bounds_last(making->bounds[dim]);
    return bounds_size(making->bounds[dim], int_min((int64_t)(share * ((double)last + 1)), last));
}

/* Whether the declarations admit the sizes of the dims up to this one, ignoring the later dims. */
static bool is_admitted_through(const generator *making, int dim)
{
    return function_admits(making->function,
                           &(dg_dim_sizes){dim + 1, making->call.dims, making->sizes});
}

/* Random sizes rarely satisfy an equation such as `total == past + s`, so solve each equation for
 * its last dim. */
static bool solve_equations(generator *making)
{
    for (int dim = 0; dim < making->call.count; dim++) {
        int64_t last = int_min(bounds_last(making->bounds[dim]), MAX_REPAIR_STEPS);
        for (int64_t i = 0; !is_admitted_through(making, dim); i++) {
            if (i > last)
                return false;
            making->sizes[dim] = bounds_size(making->bounds[dim], i);
        }
    }
    return is_admitted(making);
}

static void draw_call(generator *making, bool long_tail)
{
    for (int attempt = 0; attempt < MAX_DRAWS; attempt++) {
        for (int dim = 0; dim < making->call.count; dim++)
            making->sizes[dim] = draw_size(making, dim, long_tail);
        if (attempt < DRAWS_BEFORE_REPAIR ? is_admitted(making) : solve_equations(making))
            return;
    }
    raise_error(DG_ERROR_LIMIT,
                "no sizes that meet the assumptions were drawn in %d tries; give a shapes file",
                MAX_DRAWS);
}

static bool is_named(const generator *making, int dim, const char *part)
{
    return strcasestr(making->call.dims[dim], part) != NULL;
}

/* The dim with the highest upper bound, among those that are not the cache, total or batch. */
static int longest_free_dim(const generator *making)
{
    int longest = NONE;
    for (int dim = 0; dim < making->call.count; dim++) {
        bool is_batch =
            is_named(making, dim, "batch") || strcasecmp(making->call.dims[dim], "b") == 0;
        if (dim != making->cache && dim != making->total && !is_batch &&
            (longest == NONE || making->bounds[dim]->max > making->bounds[longest]->max))
            longest = dim;
    }
    return longest;
}

/* Guesses the roles from the dims' names. A decoder without a cache is fed its whole sequence at
 * each step, so the sequence's dim takes the cache's role of growing. */
static void assign_roles(generator *making)
{
    making->cache = making->tokens = making->total = NONE;
    for (int dim = 0; dim < making->call.count; dim++) {
        if (is_named(making, dim, "total") || is_named(making, dim, "+"))
            making->total = dim;
        else if (is_named(making, dim, "past") ||
                 (is_named(making, dim, "cache") && bounds_last(making->bounds[dim]) > 0))
            making->cache = dim;
    }
    if (making->cache != NONE)
        making->tokens = longest_free_dim(making);
    else
        making->cache = longest_free_dim(making);
    if (making->cache == NONE)
        raise_error(DG_ERROR_ARGUMENT, "a decoder stream needs a dim that can grow");
}

/* Sets the dim to its smallest declared size that is at least `size`. Returns false if there is
 * none. */
static bool set_size(generator *making, int dim, int64_t size)
{
    if (dim == NONE)
        return true;
    int64_t index = bounds_index(making->bounds[dim], size);
    if (index > bounds_last(making->bounds[dim]))
        return false;
    making->sizes[dim] = bounds_size(making->bounds[dim], index);
    return true;
}

static bool set_lengths(generator *making, int64_t cache, int64_t tokens)
{
    if (!set_size(making, making->cache, cache) || !set_size(making, making->tokens, tokens))
        return false;
    int64_t fed = making->tokens == NONE ? 0 : making->sizes[making->tokens];
    return set_size(making, making->total, int_checked_add(making->sizes[making->cache], fed)) &&
           is_admitted(making);
}

static void start_sequence(generator *making)
{
    draw_call(making, true);
    if (making->tokens != NONE &&
        !set_lengths(making, 0, int_max(making->sizes[making->tokens], 1)))
        draw_call(making, true);
}

static bool continue_sequence(generator *making)
{
    const double chance_to_end = 1.0 / 64;
    int64_t fed = making->tokens == NONE ? 1 : making->sizes[making->tokens];
    return draw_uniform(&making->random) >= chance_to_end &&
           set_lengths(making, int_checked_add(making->sizes[making->cache], fed), 1);
}

static generator generator_new(dg_function *function, uint64_t seed)
{
    generator making = {.function = function, .random = {.seed = seed}};
    making.call = *function_dims(function);
    making.call.sizes = making.sizes = ARENA_ARRAY(scratch(), int64_t, making.call.count);
    making.bounds = ARENA_ARRAY(scratch(), const dg_dim_bounds *, making.call.count);
    for (int dim = 0; dim < making.call.count; dim++) {
        const char *name = making.call.dims[dim];
        making.bounds[dim] = function_bounds(function, name);
        if (making.bounds[dim]->max == DG_UNBOUNDED)
            raise_error(DG_ERROR_ARGUMENT,
                        "a synthetic stream needs an upper bound for %s, as in --dim %s", name,
                        format_words((const char *[]){format("%s=1:64", name)}, 1));
    }
    return making;
}

dg_status dg_stream_generate(dg_function *function, dg_stream_kind traffic, int call_count,
                             uint64_t seed, const dg_stream **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_GIVEN(out);
    if ((unsigned)traffic > DG_STREAM_DECODER || call_count < 1)
        raise_error(DG_ERROR_ARGUMENT, "a stream needs a kind of traffic and at least one call");
    generator making = generator_new(function, seed);
    if (traffic == DG_STREAM_DECODER)
        assign_roles(&making);
    size_t dims = (size_t)making.call.count;
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, dims *(size_t)call_count);
    for (int call = 0; call < call_count; call++) {
        if (traffic != DG_STREAM_DECODER)
            draw_call(&making, traffic == DG_STREAM_LONG_TAIL);
        else if (call == 0 || !continue_sequence(&making))
            start_sequence(&making);
        memcpy(sizes + dims * (size_t)call, making.sizes, dims * sizeof *sizes);
    }
    dg_stream *stream = stream_new(making.call.dims, making.call.count, sizes, call_count);
    stream->is_decoding = traffic == DG_STREAM_DECODER;
    *out = stream;
    return DG_OK;
}
