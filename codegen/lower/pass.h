/* A pass over a tile runs one stage, or a map and the reduction that it feeds. */
#ifndef DIMGUARD_CODEGEN_LOWER_PASS_H
#define DIMGUARD_CODEGEN_LOWER_PASS_H

#include "codegen/lower/tile.h"

/* The loops of a stage. The domain's axes before `split` count rows, and those from `flat` on are
 * walked as one by the vector loop. */
typedef struct pass {
    schedule *plan;
    const shape *domain;
    int split;
    int flat;
    position place;
    const fused_node *mapped; /* Either may be NULL. */
    const fused_node *reduced;
    accumulator total;
} pass;

pass pass_new(schedule *plan, const fused_stage *first, const fused_stage *last);

static inline sym pass_columns(const pass *loops)
{
    return shape_span(loops->domain, loops->flat, loops->domain->rank);
}

/* How many of the domain's axes count rows. */
int pass_row_axes(const fused_stage *stage);

/* Gives scratch memory to those of the stages' values that are local. */
void pass_make_room(schedule *plan, const fused_stage *first, const fused_stage *last);

/* `context` is the pass, whose `place` has the axes before `flat`. */
void pass_emit_elements(void *context, sym column);

void pass_store_reduction(pass *loops, sym row, loop_value *total);

/* Such as "map" or "attention". */
const char *pass_kernel_kind(const fused_kernel *kernel);

#endif
