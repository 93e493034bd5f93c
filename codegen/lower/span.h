/* A span: the range of an axis that the code being emitted works on. Also the loops over one. */
#ifndef DIMGUARD_CODEGEN_LOWER_SPAN_H
#define DIMGUARD_CODEGEN_LOWER_SPAN_H

#include "codegen/lower/lower.h"

typedef struct span {
    sym index; /* The symbol that a loop over the span binds. */
    sym extent;
    sym block; /* The size of the block that the span is; 0 if it is the whole extent. */
    sym first;
    loop_value *begin; /* The value of `first`. */
    loop_value *end;
    bool may_be_empty;
} span;

span span_whole(lowering *lower, sym index, sym extent);

/* Block number `number` of the span, which must not be empty. */
span span_block(lowering *lower, span over, loop_value *number, sym block);

/* An upper bound on the span's length. */
static inline sym span_max_length(span over)
{
    return sym_is(over.block, 0) ? over.extent : sym_min(over.block, over.extent);
}

static inline loop_value *span_length(loop_function *fn, span over)
{
    return loop_binary(fn, LOOP_SUB, over.end, over.begin);
}

/* The index, counted from the span's start. */
static inline sym span_offset(span over)
{
    return sym_sub(over.index, over.first);
}

/* Opens a loop over the span. No load is hoisted to where it would run for an empty span. */
void span_loop(lowering *lower, span over);
void span_loop_end(lowering *lower, span over);

typedef void (*span_body)(void *context);

/* Emits `body` for the one vector that starts at `first_lane`. */
void span_emit_vector(lowering *lower, sym index, loop_value *first_lane, int lanes, span_body body,
                      void *context);

/* Emits `body` up to three times: for `vectors` vectors at a time, for single vectors, and under a
 * mask for the tail, if there can be one. */
void span_vector_loop(lowering *lower, span over, int lanes, int vectors, span_body body,
                      void *context);

/* Opens a block that no load is hoisted out of, so that its loads see earlier stores. */
void lower_open_scope(lowering *lower);

#endif
