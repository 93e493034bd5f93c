/* The inner loops of every matmul. There is one function for each dtype, which kernels call. */
#ifndef DIMGUARD_CODEGEN_CPU_MICROKERNEL_H
#define DIMGUARD_CODEGEN_CPU_MICROKERNEL_H

#include "codegen/cpu/target.h"
#include "codegen/loop/loop.h"

/* The part of the product that stays in registers. The right operand is packed in panels of that
 * many columns, each holding its rows one after the other. */
typedef struct register_tile {
    int rows;
    int lanes;
    int columns;
} register_tile;

register_tile microkernel_tile(const cpu_target *target, dg_dtype dtype);

/* Its parameters. Strides are between rows, in elements. It writes whole panels of the product. */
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

/* Each element is summed in order of depth, so it is the same however the product is tiled. */
loop_function *microkernel_build(arena *owner, const cpu_target *target, dg_dtype dtype);

#endif
