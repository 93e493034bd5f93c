/* A block of a product's operand in shared memory. A line is a row of the left operand, or a column
 * of the right. */
#ifndef DIMGUARD_CODEGEN_NVPTX_PANEL_H
#define DIMGUARD_CODEGEN_NVPTX_PANEL_H

#include "codegen/nvptx/schedule.h"

/* What one asynchronous copy moves, and what a thread names in an ldmatrix. */
#define CHUNK_BYTES 16

typedef struct panel {
    loop_function *fn;
    loop_value *base;
    dg_dtype dtype;
    int lines; /* A power of two, like the next. */
    int depth;
    bool is_right;
    bool on_tensor_cores;
    bool runs_deep; /* Neighbours in memory differ in depth, or else in line. */
} panel;

/* A thread's own part of a coordinate and a constant part, which have no bit in common. */
typedef struct coordinate {
    loop_value *own;
    int fixed;
} coordinate;

static inline int panel_bytes_of(const panel *of)
{
    return of->lines * of->depth * (int)dg_dtype_size(of->dtype);
}

/* Its chunks are swizzled, so that threads which read together use different banks. */
loop_value *panel_address(const panel *in, coordinate line, coordinate depth);

/* A panel, with what fills it. */
typedef struct staged_operand {
    panel panel;
    loop_nest *nest;
    kernel_operand source; /* What holds the elements in the panel's dtype. */
    const kernel_axis *line_axis;
    const kernel_axis *depth_axis;
    bool is_copied; /* It lies in aligned runs, which are copied asynchronously. */
} staged_operand;

/* The half that the operand is only widened from, or else its own dtype. */
dg_dtype staging_source_dtype(const kernel_operand *operand);

/* Of the panels. Halves are multiplied as they are only if both operands come from the same kind.
 */
dg_dtype staging_dtype(const kernel_stage *product);

bool staging_suits_tensor_cores(const codegen_target *target, dg_dtype dtype);

/* The operand beneath its views, and beneath its widening if it is wanted as halves. */
kernel_operand staging_source(const kernel_operand *operand, dg_dtype dtype);

/* Its panel has no base yet. */
staged_operand staging_plan(loop_nest *nest, const kernel_stage *product, bool is_right,
                            dg_dtype dtype, int lines, int depth);

/* The block's threads start to fill the panel from where the spans begin, with zeros past their
 * ends. */
void staging_fill(const staged_operand *operand, span lines, span depths);

#endif
