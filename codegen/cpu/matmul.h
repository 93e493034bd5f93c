/* What the files that emit a matmul share. */
#ifndef DIMGUARD_CODEGEN_CPU_MATMUL_H
#define DIMGUARD_CODEGEN_CPU_MATMUL_H

#include "codegen/cpu/microkernel.h"
#include "codegen/lower/tile.h"

typedef struct matmul {
    schedule *plan;
    const fused_node *product;
    register_tile tile;
    int rank;
    sym depth;
    span columns;
    sym width;      /* Of the tile, in whole panels. */
    int right_axis; /* Along which the right operand lies in memory, or -1. */
    loop_value *given[MICROKERNEL_PARAMETER_COUNT];

    /* Of the operand being read. */
    loop_value *packed;
    position place;
    span depths;
} matmul;

/* Multiplies a few rows by the right operand where it lies, since packing it would take longer.
 * `place` has its batch axes, and `given` the left operand and the product. */
void matmul_emit_unpacked(matmul *mm);

#endif
