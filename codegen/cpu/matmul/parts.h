/* What the files that emit a matmul share. */
#ifndef DIMGUARD_CODEGEN_CPU_MATMUL_PARTS_H
#define DIMGUARD_CODEGEN_CPU_MATMUL_PARTS_H

#include "codegen/cpu/matmul/matmul.h"
#include "codegen/cpu/register_tile.h"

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
    MICROKERNEL_PANELS,
    MICROKERNEL_CONTINUES,  /* Unless it is 0, the sums start from what the product holds. */
    MICROKERNEL_PREFETCHES, /* 1 if the right operand is far from the core, else 0. */
    MICROKERNEL_PARAMETER_COUNT,
};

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
