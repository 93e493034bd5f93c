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
    random_state random;
    const dg_dim_bounds **bounds;
    int64_t *sizes; /* The sizes of the call being generated. */
    dg_dim_sizes call;

    /* The index of the dim in each of a decoder's roles, or NONE. */
    int cache;
    int tokens;
    int total;
} generator;

static bool is_admitted(const generator *gen)
{
    return function_admits(gen->function, &gen->call);
}

static int64_t draw_size(generator *gen, int dim, bool long_tail)
{
    double share = draw_uniform(&gen->random);
    if (long_tail)
        share *= share * share;
    int64_t last = bounds_last(gen->bounds[dim]);
    return bounds_size(gen->bounds[dim], int_min((int64_t)(share * ((double)last + 1)), last));
}

/* Whether the declarations admit the sizes of the dims up to this one, ignoring the later dims. */
static bool is_admitted_through(const generator *gen, int dim)
{
    return function_admits(gen->function, &(dg_dim_sizes){dim + 1, gen->call.dims, gen->sizes});
}

/* Random sizes rarely satisfy an equation such as `total == past + s`, so solve each equation for
 * its last dim. */
static bool solve_equations(generator *gen)
{
    for (int dim = 0; dim < gen->call.count; dim++) {
        int64_t last = int_min(bounds_last(gen->bounds[dim]), MAX_REPAIR_STEPS);
        for (int64_t i = 0; !is_admitted_through(gen, dim); i++) {
            if (i > last)
                return false;
            gen->sizes[dim] = bounds_size(gen->bounds[dim], i);
        }
    }
    return is_admitted(gen);
}

static void draw_call(generator *gen, bool long_tail)
{
    for (int attempt = 0; attempt < MAX_DRAWS; attempt++) {
        for (int dim = 0; dim < gen->call.count; dim++)
            gen->sizes[dim] = draw_size(gen, dim, long_tail);
        if (attempt < DRAWS_BEFORE_REPAIR ? is_admitted(gen) : solve_equations(gen))
            return;
    }
    raise_error(DG_ERROR_LIMIT,
                "no sizes that meet the assumptions were drawn in %d tries; give a shapes file",
                MAX_DRAWS);
}

static bool is_named(const generator *gen, int dim, const char *part)
{
    return strcasestr(gen->call.dims[dim], part) != NULL;
}

/* The dim with the highest upper bound, among those that are not the cache, total or batch. */
static int longest_free_dim(const generator *gen)
{
    int longest = NONE;
    for (int dim = 0; dim < gen->call.count; dim++) {
        bool is_batch = is_named(gen, dim, "batch") || strcasecmp(gen->call.dims[dim], "b") == 0;
        if (dim != gen->cache && dim != gen->total && !is_batch &&
            (longest == NONE || gen->bounds[dim]->max > gen->bounds[longest]->max))
            longest = dim;
    }
    return longest;
}

/* Guesses the roles from the dims' names. A decoder without a cache is fed its whole sequence at
 * each step, so the sequence's dim takes the cache's role of growing. */
static void assign_roles(generator *gen)
{
    gen->cache = gen->tokens = gen->total = NONE;
    for (int dim = 0; dim < gen->call.count; dim++) {
        if (is_named(gen, dim, "total") || is_named(gen, dim, "+"))
            gen->total = dim;
        else if (is_named(gen, dim, "past") ||
                 (is_named(gen, dim, "cache") && bounds_last(gen->bounds[dim]) > 0))
            gen->cache = dim;
    }
    if (gen->cache != NONE)
        gen->tokens = longest_free_dim(gen);
    else
        gen->cache = longest_free_dim(gen);
    if (gen->cache == NONE)
        raise_error(DG_ERROR_ARGUMENT, "a decoder stream needs a dim that can grow");
}

/* Sets the dim to its smallest declared size that is at least `size`. Returns false if there is
 * none. */
static bool set_size(generator *gen, int dim, int64_t size)
{
    if (dim == NONE)
        return true;
    int64_t index = bounds_index(gen->bounds[dim], size);
    if (index > bounds_last(gen->bounds[dim]))
        return false;
    gen->sizes[dim] = bounds_size(gen->bounds[dim], index);
    return true;
}

static bool set_lengths(generator *gen, int64_t cache, int64_t tokens)
{
    if (!set_size(gen, gen->cache, cache) || !set_size(gen, gen->tokens, tokens))
        return false;
    int64_t fed = gen->tokens == NONE ? 0 : gen->sizes[gen->tokens];
    return set_size(gen, gen->total, int_checked_add(gen->sizes[gen->cache], fed)) &&
           is_admitted(gen);
}

static void start_sequence(generator *gen)
{
    draw_call(gen, true);
    if (gen->tokens != NONE && !set_lengths(gen, 0, int_max(gen->sizes[gen->tokens], 1)))
        draw_call(gen, true);
}

static bool continue_sequence(generator *gen)
{
    const double chance_to_end = 1.0 / 64;
    int64_t fed = gen->tokens == NONE ? 1 : gen->sizes[gen->tokens];
    return draw_uniform(&gen->random) >= chance_to_end &&
           set_lengths(gen, int_checked_add(gen->sizes[gen->cache], fed), 1);
}

static generator generator_new(dg_function *function, uint64_t seed)
{
    generator gen = {.function = function, .random = {.seed = seed}};
    gen.call = *function_dims(function);
    gen.call.sizes = gen.sizes = ARENA_ARRAY(scratch(), int64_t, gen.call.count);
    gen.bounds = ARENA_ARRAY(scratch(), const dg_dim_bounds *, gen.call.count);
    for (int dim = 0; dim < gen.call.count; dim++) {
        const char *name = gen.call.dims[dim];
        gen.bounds[dim] = function_bounds(function, name);
        if (gen.bounds[dim]->max == DG_UNBOUNDED)
            raise_error(DG_ERROR_ARGUMENT,
                        "a synthetic stream needs an upper bound for %s, as in --dim %s", name,
                        format_command_line((const char *[]){format("%s=1:64", name)}, 1));
    }
    return gen;
}

dg_status dg_stream_generate(dg_function *function, dg_stream_kind traffic, int call_count,
                             uint64_t seed, const dg_stream **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    if ((unsigned)traffic > DG_STREAM_DECODER || call_count < 1)
        raise_error(DG_ERROR_ARGUMENT, "a stream needs a kind of traffic and at least one call");
    generator gen = generator_new(function, seed);
    if (traffic == DG_STREAM_DECODER)
        assign_roles(&gen);
    size_t dims = (size_t)gen.call.count;
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, dims *(size_t)call_count);
    for (int call = 0; call < call_count; call++) {
        if (traffic != DG_STREAM_DECODER)
            draw_call(&gen, traffic == DG_STREAM_LONG_TAIL);
        else if (call == 0 || !continue_sequence(&gen))
            start_sequence(&gen);
        memcpy(sizes + dims * (size_t)call, gen.sizes, dims * sizeof *sizes);
    }
    dg_stream *stream = stream_new(gen.call.dims, gen.call.count, sizes, call_count);
    stream->is_decoding = traffic == DG_STREAM_DECODER;
    *out = stream;
    return DG_OK;
}
