/* The loop nest that is built while a schedule is applied: the state that steps and routines
 * share. */
#ifndef DIMGUARD_CODEGEN_SCHEDULE_NEST_H
#define DIMGUARD_CODEGEN_SCHEDULE_NEST_H

#include "codegen/lower/span.h"
#include "codegen/schedule/schedule.h"

/* A block of elements in memory. */
typedef struct memory_block {
    memory_ref element; /* In the axes' indices. The base is NULL if there is none. */
    dg_dtype dtype;
    sym stride; /* Between rows. */
} memory_block;

struct loop_nest {
    lowering lower;
    const schedule *sched;
    const kernel_stage *stage;
    bool is_in_stage;      /* The kernel's outer steps are done. */
    int first_stage;       /* The stages before it have run. */
    map spans;             /* By axis: the range that the enclosing steps have left. */
    int team;              /* How many threads run the code being emitted together. */
    loop_value *task_rest; /* What is left of the task number for later STEP_PARALLELs. */
    int cache_tags;        /* Words of the scratch header in use. */
    accumulator total;     /* Of the current STEP_ACCUMULATE. */
    memory_block *buffers; /* By stage. */
    memory_block packed[MAX_STAGE_OPERANDS]; /* By operand: what a STEP_PACK has made. */

    /* While stages fill a line buffer: its size in lines, and the one being written. Else 0. */
    int64_t ring_capacity;
    sym ring_slot;

    /* For online softmax, by row: the running maximum, the running sum, and the rescaling
     * factor. */
    memory_ref carried[3];
    memory_ref visible_ends;  /* For each row, an int64. The base is NULL until they are found. */
    loop_value *last_key_end; /* Where the current rows' keys end; NULL if at the extent. */
};

/* The current part of an axis, or of the stage's axis in that role. */
span nest_span_of(loop_nest *nest, const kernel_axis *axis);
span nest_span(loop_nest *nest, axis_role role);

/* As nest_span, but including the keys that a STEP_SKIP has left out. */
span nest_unskipped_span(loop_nest *nest, axis_role role);

/* At a fused axis's current index: sets the outer index, and returns the first inner one. */
loop_value *nest_enter_fused(loop_nest *nest, const kernel_axis *axis);

/* Scratch memory for `rows` of the current rows, from the first index of `across` on. */
memory_block nest_new_block(loop_nest *nest, dg_dtype dtype, sym rows, sym stride, span across);

/* The address of the block's element at the first row, and the first index in that role. */
loop_value *nest_block_start(loop_nest *nest, memory_block block, axis_role across);

/* The buffer of the stage that computes the product. */
memory_block nest_buffer_of(const loop_nest *nest, const fused_node *product);

/* Records the key, and returns the one that this thread last recorded here in this launch, or -1.
 */
loop_value *nest_swap_cache_tag(loop_nest *nest, loop_value *key);

/* Opens a block that is skipped if this thread last reached it, in this launch, with the same
 * key. */
void nest_begin_if_not_cached(loop_nest *nest, sym key);

/* Stores the value at the current position, in the result's dtype. */
void nest_store_result(loop_nest *nest, loop_value *value);

/* Emits the stage's work at the current position. */
void nest_emit_element(loop_nest *nest);

/* The arithmetic of online softmax. softmax_factor rescales exponentials from an earlier maximum to
 * a later one. softmax_share is part / sum, or 0 for NaN. softmax_early_value is the maximum or sum
 * that stages see before the last block. */
loop_value *softmax_factor(loop_function *fn, loop_value *earlier, loop_value *maximum);
loop_value *softmax_share(loop_function *fn, loop_value *part, loop_value *sum);
loop_value *softmax_early_value(loop_function *fn, loop_value *value, bool is_sum);

/* Whether a mask element leaves its key visible. `*is_clearly_visible` says that the key also far
 * outweighs any hidden one. */
loop_value *softmax_mask_shows(loop_function *fn, const kernel_mask *mask, loop_value *value,
                               loop_value **is_clearly_visible);

/* The rest is private to codegen/schedule/. */

/* Before and after the loops inside a STEP_ACCUMULATE. */
void nest_begin_total(loop_nest *nest, const schedule_step *step);
void nest_end_total(loop_nest *nest, const schedule_step *step);

/* Allocates the carried values for the current rows. */
void softmax_begin(loop_nest *nest);

/* For a STEP_SKIP: one past the last key that the current rows see. */
loop_value *softmax_visible_end(loop_nest *nest, const schedule_step *step);

/* Whether the stage runs in this block of keys. */
loop_value *softmax_runs_stage(loop_nest *nest);

/* Merges a row's maximum or sum over this block into the running one. Returns the value that this
 * block's later stages see. */
loop_value *softmax_carry(loop_nest *nest, loop_value *value);

void softmax_rescale(loop_nest *nest);

#endif
