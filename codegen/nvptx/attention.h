/* Streamed attention whose scores never leave the registers. */
#ifndef DIMGUARD_CODEGEN_NVPTX_ATTENTION_H
#define DIMGUARD_CODEGEN_NVPTX_ATTENTION_H

#include "codegen/nvptx/warp_tile.h"

/* A warp takes one PIECE of queries, so a thread has two slots. */
#define QUERY_SLOTS (PIECE / SLOT_ROWS)
#define BLOCK_QUERIES (RT_GPU_THREADS / WARP_THREADS * PIECE)
#define WIDEST_HEAD (MOST_IN_SLOT * QUAD_THREADS)

typedef struct attention_form {
    const kernel_stage *scores;
    dg_dtype key_dtype; /* Of the panels, like the next. */
    dg_dtype value_dtype;
    int key_width; /* Rounded up to whole pieces, like the next. */
    int value_width;
    int keys; /* In a block. */
} attention_form;

/* Of float32 that a thread leaves as partial results. */
static inline int attention_record(const attention_form *form)
{
    return QUERY_SLOTS * (form->value_width / QUAD_THREADS + 2);
}

/* Both take an attention_form as their step's `form`, and do all stages. If `amount` is above 1,
 * so many tasks of the first have shared all blocks of keys but the last. */
extern const step_routine gpu_partial_attention;
extern const step_routine gpu_attention;

bool gpu_choose_attention(schedule *plan);

/* What a thread's rows carry from block to block, as in codegen/schedule/stream.c. */
typedef struct attention_rows {
    loop_nest *nest;
    span rows;
    warp_tile results;
    loop_value *maxima[QUERY_SLOTS]; /* Variables, like the next. */
    loop_value *sums[QUERY_SLOTS];
} attention_rows;

/* Runs the stages between the products on one block of keys, and rescales the results. The scores'
 * sums become the weights, as the operand has them. */
void attention_weigh(const attention_rows *own, const attention_form *form, const warp_tile *scores,
                     span keys, loop_value *is_last);

/* Where the keys end that some row of the block sees. */
loop_value *attention_visible_end(const attention_rows *own);

#endif
