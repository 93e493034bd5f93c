/* Transposes in registers, for elements that are wanted along one axis and lie along another. */
#ifndef DIMGUARD_CODEGEN_CPU_TRANSPOSE_H
#define DIMGUARD_CODEGEN_CPU_TRANSPOSE_H

#include "codegen/lower/tile.h"

/* A block of a node's elements, whose neighbours in memory are in the same column. */
typedef struct transposed_block {
    schedule *plan;
    const fused_node *node;
    position place; /* Of the other axes. */
    int row_axis;
    int column_axis;
    span rows;
    sym most_rows;
    span columns;
    int lanes;
    bool computes; /* The node is the one that the kernel stores. */
} transposed_block;

/* Writes `lanes` columns, from the block's `first` on, into rows that are `stride` elements apart.
 * The last column repeats, and the rows are rounded up to a multiple of `lanes` with any values. */
void transpose_strip(const transposed_block *block, loop_value *first, loop_value *to,
                     loop_value *stride);

/* All of the block, in scratch memory. `stride` is a multiple of the lanes. */
loop_value *transpose_block(const transposed_block *block, sym stride);

#endif
