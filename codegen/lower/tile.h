/* A kernel's work is a stack of matrices, and a task is one tile of one of them. */
#ifndef DIMGUARD_CODEGEN_LOWER_TILE_H
#define DIMGUARD_CODEGEN_LOWER_TILE_H

#include "codegen/lower/lower.h"

/* Block sizes are the host's to compute, so they can suit each call's sizes. */
typedef struct tiling {
    sym batches;
    sym rows; /* Of each batch. */
    sym row_block;
    bool splits_columns; /* Otherwise a tile has whole rows, and the next two are unused. */
    sym columns;
    sym column_block; /* A multiple of any vector's lanes. */
    sym depth_block;  /* For a matmul; 0 for all of its depth at once. */
    bool rows_first;  /* Neighbouring tasks share their columns, rather than their rows. */
} tiling;

/* Part of an extent. */
typedef struct span {
    sym extent;
    sym first;
    loop_value *begin;
    loop_value *end;
} span;

typedef struct schedule {
    lowering lower;
    const struct cpu_target *target; /* NULL for a GPU. */
    tiling tiles;

    /* The current task's tile. */
    sym batch;
    span rows;
    span columns;

    int notes; /* Words of the scratch header in use. */
} schedule;

/* Finds the task's tile. Returns the number of tasks. */
sym tile_locate(schedule *plan);

/* Tiles with about that many elements. */
tiling tiling_of_matrix(sym rows, sym columns, int64_t elements, int64_t most_columns);

/* A matmul's batches, rows and columns, without their blocks. */
tiling tiling_of_product(const fused_node *product);

/* Blocks of at most `most` units, all about the same size, so that none is a sliver. */
sym tiling_even_block(sym extent, int unit, sym most);

sym tile_most_rows(const schedule *plan);

span tile_block(lowering *lower, const char *name, loop_value *index, sym block, sym extent);
span tile_whole(schedule *plan, sym extent);

static inline loop_value *tile_length(loop_function *fn, span over)
{
    return loop_binary(fn, LOOP_SUB, over.end, over.begin);
}

/* As long a span that begins at 0, for one of at most `most` elements that may begin anywhere. */
span tile_from_zero(schedule *plan, span over, sym most);

/* The tile's columns if it splits them, and otherwise all of the extent. */
span tile_columns(schedule *plan, sym extent);

/* Opens a loop over the span, which loop_end closes. */
sym tile_loop(schedule *plan, const char *name, span over);

/* Has local values stand for that row of the tile. Returns its number among all batches' rows. */
sym tile_enter_row(schedule *plan, sym row);

/* Opens a loop over the tile's rows, and enters each. */
sym tile_row_loop(schedule *plan);

typedef void (*tile_body)(void *context, sym index);

/* Has `body` emitted for the one vector of the span that starts there. */
void tile_emit_vector(lowering *lower, span over, loop_value *first_lane, int lanes, tile_body body,
                      void *context);

/* Has `body` emitted for whole vectors, and again under a mask unless no tail can be left. */
void tile_vector_loop(schedule *plan, span over, int lanes, tile_body body, void *context);

/* The same, but most of the span goes `wide` lanes at a time. It must begin at a multiple of them.
 */
void tile_wide_loop(schedule *plan, span over, int lanes, int wide, tile_body body, void *context);

/* The lanes of that many vectors, if every tile's columns begin at a multiple; otherwise of one. */
int tile_widest(const schedule *plan, int lanes, int vectors);

/* Opens a block that nothing is moved out of, so that it sees what was stored before. */
void tile_open_stage(schedule *plan);

/* Opens a block that is skipped if this thread last came to it, in this launch, with the same key.
 */
void tile_open_unless_noted(schedule *plan, sym key);

#endif
