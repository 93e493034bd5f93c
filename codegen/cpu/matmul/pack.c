/* Constant right operands, packed while compiling. */
#include <stdlib.h>

#include "base/integer.h"
#include "codegen/cpu/matmul/parts.h"
#include "codegen/cpu/strided.h"

/* Rows packed at a time, where the source lies in rows, so that reads stay in the cache. */
#define DEPTH_BLOCK 16

static int64_t offset_of(const rt_tensor *tensor, const int64_t *index)
{
    return (char *)rt_tensor_element(tensor, index) - (char *)tensor->data;
}

int64_t matmul_packed_bytes(const cpu_target *target, const fused_node *product)
{
    const fused_weights *weights = product->weights;
    sym columns = lower_round_up(sym_const(weights->columns),
                                 register_tile_of(target, product->dtype).columns);
    return lower_aligned_bytes(product->dtype, sym_scale(columns, weights->depth)).value;
}

void matmul_pack(const cpu_target *target, const fused_node *product, const rt_tensor *source,
                 int64_t first_column, int64_t end_column, char *packed)
{
    const fused_weights *weights = product->weights;
    const char *start = rt_tensor_element(source, weights->start);
    int64_t depth_step = offset_of(source, weights->depth_step);
    int64_t column_step = offset_of(source, weights->column_step);
    int64_t depth = weights->depth;
    int64_t width = register_tile_of(target, product->dtype).columns;
    size_t size = dg_dtype_size(product->dtype);
    int64_t rows = llabs(depth_step) < llabs(column_step) ? depth : DEPTH_BLOCK;
    for (int64_t block = 0; block < depth; block += rows) {
        for (int64_t column = first_column; column < end_column; column += width) {
            strided_copy copy = {int_min(width, weights->columns - column), (int64_t)size,
                                 column_step};
            for (int64_t k = block; k < int_min(block + rows, depth); k++) {
                char *row = packed + (column * depth + k * width) * (int64_t)size;
                if (copy.count < width)
                    memset(row, 0, (size_t)width * size);
                copy_elements(row, start + k * depth_step + column * column_step, copy, size);
            }
        }
    }
}
