/* Attention with online softmax, whose scores never leave the registers. "Weights" here are the
 * softmax's probabilities. */
#ifndef DIMGUARD_CODEGEN_NVPTX_ATTENTION_H
#define DIMGUARD_CODEGEN_NVPTX_ATTENTION_H

#include "codegen/nvptx/warp_tile.h"

/* A warp takes MMA_SIDE queries, so a thread has two slots; see warp_tile.h. */
#define QUERY_SLOTS (MMA_SIDE / SLOT_ROWS)
#define BLOCK_QUERIES (RT_GPU_THREADS / WARP_THREADS * MMA_SIDE)
#define MAX_HEAD_WIDTH (MAX_SLOT_LENGTH * QUAD_THREADS)

typedef struct attention_config {
    const kernel_stage *scores;
    dg_dtype key_dtype; /* The dtypes of the key and value panels. */
    dg_dtype value_dtype;
    int key_width; /* Both widths are rounded up to a multiple of MMA_SIDE. */
    int value_width;
    int keys; /* Keys per block. */
} attention_config;

/* How many float32 values each thread writes as partial results. */
static inline int attention_record_length(const attention_config *config)
{
    return QUERY_SLOTS * (config->value_width / QUAD_THREADS + 2);
}

/* Both routines take an attention_config as their step's `config`, and do all stages. If `amount`
 * is above 1, that many gpu_partial_attention tasks have split all blocks of keys but the last. */
extern const step_routine gpu_partial_attention;
extern const step_routine gpu_attention;

bool gpu_choose_attention(schedule *sched);

/* What a thread's rows carry from block to block, as in codegen/schedule/online_softmax.c. */
typedef struct attention_rows {
    loop_nest *nest;
    span rows;
    warp_tile results;
    loop_value *maxima[QUERY_SLOTS]; /* This and `sums` are variables. */
    loop_value *sums[QUERY_SLOTS];
    /* Whether each of the warp's rows has a clearly visible key. NULL if there is no mask. */
    loop_value *may_skip;
} attention_rows;

/* Runs the stages between the two products on one block of keys, and rescales the results. The
 * accumulators of `scores` are replaced by the weights, in the form that the second product
 * takes. */
void attention_weigh(const attention_rows *state, const attention_config *config,
                     const warp_tile *scores, span keys, loop_value *is_last);

/* One past the last key that some row of the thread block sees. Sets `may_skip`. */
loop_value *attention_visible_end(attention_rows *state);

/* No row of the thread block sees any of those keys before this one. */
loop_value *attention_visible_start(const attention_rows *state, span keys);

#endif
