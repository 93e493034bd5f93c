/* The part of an axis that the code being emitted works on, and the loops over it. */
#ifndef DIMGUARD_CODEGEN_LOWER_SPAN_H
#define DIMGUARD_CODEGEN_LOWER_SPAN_H

#include "codegen/lower/lower.h"

typedef struct span {
    sym index; /* What a loop over it sets. */
    sym extent;
    sym block; /* It is one of the blocks of this size; 0 if it is the whole extent. */
    sym first;
    loop_value *begin; /* The value of `first`. */
    loop_value *end;
    bool may_be_empty;
} span;

span span_whole(lowering *lower, sym index, sym extent);

/* Its block with that number, which is not empty. */
span span_block(lowering *lower, span over, loop_value *number, sym block);

/* The most elements that it can have. */
static inline sym span_most(span over)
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

/* Opens a loop over it. Nothing is read unless that runs. */
void span_loop(lowering *lower, span over);
void span_loop_end(lowering *lower, span over);

typedef void (*span_body)(void *context);

/* Has `body` emitted for the one vector that starts there. */
void span_emit_vector(lowering *lower, sym index, loop_value *first_lane, int lanes, span_body body,
                      void *context);

/* Has `body` emitted for so many vectors at a time, for whole vectors, and again under a mask
 * unless no tail can be left. */
void span_vector_loop(lowering *lower, span over, int lanes, int vectors, span_body body,
                      void *context);

/* Opens a block that no load is moved out of, so that it sees what was stored before. */
void lower_open_scope(lowering *lower);

#endif
