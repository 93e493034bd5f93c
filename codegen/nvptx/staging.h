/* Brings a matmul's operands into shared memory, a panel at a time. */
#ifndef DIMGUARD_CODEGEN_NVPTX_STAGING_H
#define DIMGUARD_CODEGEN_NVPTX_STAGING_H

#include "codegen/nvptx/schedule.h"

/* A panel has this many bytes along the depth, and the padding that spreads it over the banks. */
#define PANEL_DEPTH_BYTES 64
#define PANEL_PADDING_BYTES 16
#define PANEL_BYTES (PRODUCT_TILE * (PANEL_DEPTH_BYTES + PANEL_PADDING_BYTES))

/* A line is a row of the left operand, or a column of the right. */
typedef struct staged_operand {
    loop_nest *nest;
    kernel_operand source; /* What holds the elements in the panel's dtype. */
    const kernel_axis *line_axis;
    bool is_right;
    dg_dtype dtype; /* The product's, or the half that the operand is cast from. */
    int lines;      /* Of a panel, like the next. */
    int depth;
    bool runs_deep; /* Its panels follow memory: neighbours differ in depth, or else in line. */
    bool is_copied; /* It lies in aligned runs, which are copied asynchronously. */
} staged_operand;

/* Of the panels. Halves are multiplied as they are only if both operands come from the same kind.
 */
dg_dtype staging_dtype(const kernel_stage *product);

staged_operand staging_plan(loop_nest *nest, bool is_right, int lines);

/* Starts to fill a panel, with zeros beyond the operand's edges. */
void staging_fill(const staged_operand *operand, loop_value *panel, loop_value *first_depth);

loop_value *staging_address(const staged_operand *operand, loop_value *panel, loop_value *line,
                            loop_value *depth);

#endif
