#include "tests/codegen/quantised.h"

#include "ir/bit_fields.h"

#define N(value) sym_const(value)

recipe random_recipe(graph_test *test, int seed)
{
    static const int blocks[] = {16, 32, 48, 128};
    static const dg_dtype scales[] = {DG_FLOAT32, DG_FLOAT16, DG_BFLOAT16};
    rng *random = &test->random;
    *random = (rng){(uint64_t)seed};
    recipe made = {2 << seed % 3, .zeros = seed / 3 % ZERO_KIND_COUNT};
    made.is_signed = made.zeros != FLOAT_ZEROS && rng_between(random, 0, 1);
    made.block = blocks[rng_between(random, 0, COUNT_OF(blocks) - 1)];
    made.depth = 4 * (int)rng_between(random, 5, 70);
    made.columns = (int)rng_between(random, 2, 75);
    made.scales = scales[rng_between(random, 0, COUNT_OF(scales) - 1)];
    made.is_by_depth = rng_between(random, 0, 2) == 0;
    test->label = arena_format(scratch(), "seed %d", seed);
    return made;
}

static ir_node *random_codes(graph_test *test, const recipe *made, int rows, int length)
{
    int in_a_byte = 8 / made->bits;
    int width = (length + in_a_byte - 1) / in_a_byte;
    uint8_t *data = ARENA_ARRAY(scratch(), uint8_t, rows *width);
    for (int i = 0; i < rows * width; i++)
        data[i] = (uint8_t)rng_between(&test->random, 0, UINT8_MAX);
    dg_dtype dtype = made->bits == 8 && made->is_signed ? DG_INT8 : DG_UINT8;
    ir_node *codes = ir_constant(test->graph, dtype, SIZES(N(rows), N(width)), data, NULL);
    if (made->bits < 8)
        codes = ir_reshape(ir_unpack_bits(codes, made->bits, made->is_signed),
                           SIZES(N(rows), N((int64_t)width * in_a_byte)));
    return ir_slice(codes, 1, N(0), N(length), N(1));
}

/* From [columns, blocks] to float32 [columns, depth]. */
static ir_node *spread(const recipe *made, ir_node *by_block)
{
    sym blocks = by_block->shape.sizes[1];
    ir_node *repeated = ir_broadcast(ir_unsqueeze(ir_cast(by_block, DG_FLOAT32), 2),
                                     SIZES(N(made->columns), blocks, N(made->block)));
    return ir_slice(ir_reshape(repeated, SIZES(N(made->columns), sym_scale(blocks, made->block))),
                    1, N(0), N(made->depth), N(1));
}

ir_node *dequantised(graph_test *test, const recipe *made)
{
    int blocks = (made->depth + made->block - 1) / made->block;
    const dg_shape *by_block = SIZES(N(made->columns), N(blocks));
    ir_node *codes = made->is_by_depth
                         ? ir_move_axis(random_codes(test, made, made->depth, made->columns), 0, 1)
                         : random_codes(test, made, made->columns, made->depth);
    ir_node *weights = ir_cast(codes, DG_FLOAT32);
    if (made->zeros == ONE_ZERO)
        weights = with_number(IR_SUB, weights, 1);
    if (made->zeros == PACKED_ZEROS)
        weights = ir_binary(IR_SUB, weights,
                            spread(made, random_codes(test, made, made->columns, blocks)));
    if (made->zeros == FLOAT_ZEROS)
        weights = ir_binary(IR_SUB, weights,
                            spread(made, graph_test_constant(test, DG_FLOAT32, by_block)));
    return ir_binary(IR_MUL, weights,
                     spread(made, graph_test_constant(test, made->scales, by_block)));
}
