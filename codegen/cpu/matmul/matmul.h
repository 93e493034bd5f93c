/* Matmuls on CPUs. A microkernel multiplies rows of the left operand by panels of the right. */
#ifndef DIMGUARD_CODEGEN_CPU_MATMUL_MATMUL_H
#define DIMGUARD_CODEGEN_CPU_MATMUL_MATMUL_H

#include "codegen/cpu/register_tile.h"
#include "codegen/schedule/nest.h"

/* The microkernel's parameters. Strides are between rows. The left stride and both depths count
 * runs (see matmul_run), and the other strides count elements. It writes whole panels of the
 * product. */
enum {
    MICROKERNEL_LEFT,
    MICROKERNEL_RIGHT,
    MICROKERNEL_PRODUCT,
    /* The same block of the epilogue's result and of an array that it reads, to prefetch. */
    MICROKERNEL_RESULT,
    MICROKERNEL_RESIDUAL, /* MICROKERNEL_RESULT if there is none. */
    MICROKERNEL_BIAS,
    MICROKERNEL_RESULT_STRIDE, /* Also the residual's. If it is 0, neither is prefetched. */
    MICROKERNEL_ADDS_BIAS,     /* These two are 0 or 1. The bias is added to the sums first. */
    MICROKERNEL_ADDS_RESIDUAL,
    MICROKERNEL_LEFT_STRIDE,
    MICROKERNEL_PRODUCT_STRIDE,
    MICROKERNEL_ROWS, /* At least 1. */
    MICROKERNEL_DEPTH,
    MICROKERNEL_PANEL_DEPTH, /* Each panel's allocated depth, which may be larger. */
    MICROKERNEL_PANELS,
    MICROKERNEL_CONTINUES,  /* If not 0, the sums start from the product's current values. */
    MICROKERNEL_PREFETCHES, /* 1 if the right operand is likely not cached, else 0. */
    MICROKERNEL_PARAMETER_COUNT,
};

/* Each element is summed in order of depth, so it is the same however the product is tiled. */
void matmul_microkernel(loop_function *fn, const microkernel_config *config);

/* The length of a run: how many elements along the depth a lane multiplies at once. The microkernel
 * takes a run of small integers as one int32. */
int matmul_run(const kernel_stage *stage);

/* Whether the left operand is in memory with contiguous, evenly spaced rows of whole runs. */
bool matmul_reads_left_in_place(const kernel_ir *kernel, const kernel_stage *stage);

/* Whether the microkernel can do the epilogue's work itself: adding a bias, a residual or both. */
bool matmul_epilogue_fits_registers(const kernel_ir *kernel);

/* Whether the node is stored, or is computed without strided or ragged reads, so that it is cheap
 * to read along its rows. */
static inline bool matmul_has_contiguous_rows(const fused_node *node)
{
    return node->storage != STORAGE_NONE || !(node->is_strided || node->is_ragged);
}

/* matmul_rows and matmul_transposed_rows pack the left operand, and matmul_panels the right. */
extern const step_routine matmul_rows;
extern const step_routine matmul_transposed_rows;
extern const step_routine matmul_panels;
extern const step_routine matmul_register_tiles;

/* Block-quantised weights take one of two routes. Either they are decoded to float32 a part at a
 * time, for matmul_register_tiles. Or the left operand is quantised to int8, for matmul_byte_tiles,
 * which multiplies the codes directly. */
extern const step_routine matmul_decoded_panel;
extern const step_routine matmul_rounded_rows;
extern const step_routine matmul_byte_tiles;

/* The rows that matmul_byte_tiles keeps in registers. */
int matmul_byte_tile_rows(const codegen_target *target);

/* Helpers for those routines. */

/* Where the left operand's current rows are, whether packed or in place. */
memory_block matmul_find_left(loop_nest *nest);

/* Opens a block that is skipped if this thread has just packed the same part of the same batch's
 * operand. */
void matmul_begin_if_not_packed(loop_nest *nest, axis_role down, axis_role across);

/* Sets the parameters from MICROKERNEL_RESULT to MICROKERNEL_ADDS_RESIDUAL for no epilogue. */
void matmul_set_no_epilogue(loop_function *fn, loop_value **arguments);

/* Sets those, and the product's, for the stage. A stage with no buffer stores its results
 * directly. */
void matmul_set_epilogue(loop_nest *nest, int stage, loop_value **arguments);

void matmul_call(loop_nest *nest, const microkernel_config *config, loop_value *const *arguments,
                 int count);

#endif
