/* Matmuls on CPUs. A microkernel multiplies rows of the left operand by panels of the right. */
#ifndef DIMGUARD_CODEGEN_CPU_MATMUL_MATMUL_H
#define DIMGUARD_CODEGEN_CPU_MATMUL_MATMUL_H

#include "codegen/cpu/register_tile.h"
#include "codegen/schedule/nest.h"

/* The microkernel's parameters. Strides are between rows, in elements. It writes whole panels of
 * the product. */
enum {
    MICROKERNEL_LEFT,
    MICROKERNEL_RIGHT,
    MICROKERNEL_PRODUCT,
    MICROKERNEL_LEFT_STRIDE,
    MICROKERNEL_PRODUCT_STRIDE,
    MICROKERNEL_ROWS, /* At least 1. */
    MICROKERNEL_DEPTH,
    MICROKERNEL_PANEL_DEPTH, /* The rows that each panel has, which may be more. */
    MICROKERNEL_PANELS,
    MICROKERNEL_CONTINUES,  /* Unless it is 0, the sums start from what the product holds. */
    MICROKERNEL_PREFETCHES, /* 1 if the right operand is far from the core, else 0. */
    MICROKERNEL_PARAMETER_COUNT,
};

/* Each element is summed in order of depth, so it is the same however the product is tiled. */
void matmul_microkernel(loop_function *fn, const microkernel_form *form);

/* Whether the rows of the left operand lie in memory, contiguous and evenly spaced. */
bool matmul_reads_left_in_place(const kernel_ir *kernel, const kernel_stage *stage);

static inline bool matmul_has_plain_rows(const fused_node *node)
{
    return node->storage != STORAGE_NONE || !(node->is_strided || node->is_ragged);
}

/* The first two stage the left operand, and the third the right. */
extern const step_routine matmul_rows;
extern const step_routine matmul_transposed_rows;
extern const step_routine matmul_panels;
extern const step_routine matmul_register_tiles;

/* Weights in blocks are either decoded to float32 a part at a time, for the routine above. Or the
 * left operand is rounded to bytes, for a microkernel that multiplies the codes themselves. */
extern const step_routine matmul_decoded_panel;
extern const step_routine matmul_rounded_rows;
extern const step_routine matmul_byte_tiles;

/* The rows that the last keeps in registers. */
int matmul_byte_tile_rows(const codegen_target *target);

/* For those routines. */

/* Where the left operand's current rows lie, staged or not. */
memory_block matmul_find_left(loop_nest *nest);

/* Opens a block that is skipped if this thread has just packed the same part of the same batch's
 * operand. */
void matmul_begin_if_not_packed(loop_nest *nest, axis_role down, axis_role across);

void matmul_call(loop_nest *nest, const microkernel_form *form, loop_value *const *given,
                 int count);

#endif
