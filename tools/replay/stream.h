/* Streams of sizes and the dims that they range over. */
#ifndef DIMGUARD_TOOLS_REPLAY_STREAM_H
#define DIMGUARD_TOOLS_REPLAY_STREAM_H

#include <dimguard/replay.h>

#include "guards/space/declarations.h"
#include "jit/inspect/sizes.h"

static inline dg_dim_sizes stream_call(const dg_stream *stream, int call)
{
    return (dg_dim_sizes){stream->dim_count, stream->dims,
                          stream->sizes + (size_t)call * (size_t)stream->dim_count};
}

const char *const *copy_strings(arena *owner, const char *const *strings, int count);

/* A copy in the innermost scope. */
dg_stream *stream_new(const char *const *dims, int dim_count, const int64_t *sizes, int call_count);

/* The calls with the same sizes. */
typedef struct call_group {
    int first;
    int_vec calls;
} call_group;
typedef VEC(call_group) call_groups;

/* Of the first `call_count` calls, in order of appearance and in scratch(). */
call_groups stream_groups(const dg_stream *stream, int call_count);

/* The set of the dim's sizes in the stream, in scratch(). */
declaration stream_dim_sizes(const dg_stream *stream, int dim);

/* The first call that the function's declarations refuse, whose error is then the latest; or -1. */
int stream_first_refused(const dg_stream *stream, dg_function *function);

/* The latest error, saying which call of the stream caused it. In scratch(). */
dg_error stream_error(const dg_stream *stream, int call);

/* The sizes that the bounds allow are indexed from 0 to bounds_last, in ascending order. */
int64_t bounds_last(const dg_dim_bounds *bounds);
int64_t bounds_size(const dg_dim_bounds *bounds, int64_t index);

/* The index of the first size that is at least `size`; past the last if there is none. */
int64_t bounds_index(const dg_dim_bounds *bounds, int64_t size);

/* A random number generator that is the same on every machine. Start one as `{.seed = seed}`. */
typedef struct random_state {
    uint64_t seed;
    uint64_t count;
} random_state;

/* In [0, 1). */
double draw_uniform(random_state *random);

#endif
