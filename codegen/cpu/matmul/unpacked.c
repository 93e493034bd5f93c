/* Matmuls of a few rows, such as those of attention to a cache, which only stream the right
 * operand.
 */
#include "codegen/cpu/matmul/parts.h"

#define DEPTH_AT_A_TIME 8

typedef struct row_product {
    matmul *mm;
    loop_value *left;
    loop_value *product;
    loop_value *sums;      /* Of a dot product, in every lane. */
    loop_value *wide_sums; /* The same, for its widest vectors. */
} row_product;

static row_product open_row_loop(matmul *mm)
{
    loop_function *fn = mm->plan->lower.fn;
    loop_value *const *given = mm->given;
    dg_dtype dtype = mm->product->dtype;
    loop_value *row = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), given[MICROKERNEL_ROWS], 1);
    loop_value *left = loop_binary(fn, LOOP_MUL, row, given[MICROKERNEL_LEFT_STRIDE]);
    loop_value *product = loop_binary(fn, LOOP_MUL, row, given[MICROKERNEL_PRODUCT_STRIDE]);
    return (row_product){mm, loop_address(fn, given[MICROKERNEL_LEFT], dtype, left),
                         .product = loop_address(fn, given[MICROKERNEL_PRODUCT], dtype, product)};
}

static loop_value *new_sums(const matmul *mm, int lanes)
{
    loop_function *fn = mm->plan->lower.fn;
    return loop_variable(fn, loop_splat(fn, loop_int(fn, mm->product->dtype, 0), lanes));
}

static loop_value *add_products(const row_product *row, sym k, loop_value *sums)
{
    matmul *mm = row->mm;
    lowering *lower = &mm->plan->lower;
    mm->place.at[mm->rank - 2] = k;
    return loop_fma(lower->fn, lower_load(lower, row->left, mm->product->dtype, k),
                    lower_element(lower, mm->product->operands[1], &mm->place), sums);
}

/* The product has whole panels, so it needs no mask. */
static void add_scaled_rows(void *context, sym column)
{
    const row_product *row = context;
    matmul *mm = row->mm;
    lowering *lower = &mm->plan->lower;
    loop_function *fn = lower->fn;
    dg_dtype dtype = mm->product->dtype;
    mm->place.at[mm->rank - 1] = column;
    loop_value *address = lower_address(lower, row->product, dtype, lower->local_column);
    loop_value *sums = new_sums(mm, lower->lanes);
    loop_if(fn, loop_with_int(fn, LOOP_NE, mm->depths.begin, 0));
    loop_set(fn, sums, loop_load(fn, address, dtype, lower->lanes, NULL));
    loop_end(fn);
    sym k = tile_loop(mm->plan, "depth", mm->depths);
    loop_set(fn, sums, add_products(row, k, loop_get(fn, sums)));
    loop_end(fn);
    loop_store(fn, address, loop_get(fn, sums), NULL);
}

static void multiply_by_rows(matmul *mm)
{
    schedule *plan = mm->plan;
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    sym step = sym_const(DEPTH_AT_A_TIME);
    loop_value *block = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0),
                                 lower_scalar(lower, sym_ceil_div(mm->depth, step)), 1);
    mm->depths = tile_block(lower, "first_depth", block, step, mm->depth);
    row_product row = open_row_loop(mm);
    tile_wide_loop(plan, mm->columns, mm->tile.lanes,
                   tile_widest(plan, mm->tile.lanes, WIDE_VECTORS), add_scaled_rows, &row);
    loop_end(fn);
    loop_end(fn);
}

static void add_to_dot_product(void *context, sym k)
{
    const row_product *row = context;
    lowering *lower = &row->mm->plan->lower;
    loop_function *fn = lower->fn;
    loop_value *variable = lower->lanes == row->sums->lanes ? row->sums : row->wide_sums;
    loop_value *before = loop_get(fn, variable);
    loop_value *after = add_products(row, k, before);
    loop_set(fn, variable, lower->mask ? loop_select(fn, lower->mask, after, before) : after);
}

static void multiply_by_columns(matmul *mm)
{
    schedule *plan = mm->plan;
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    int lanes = mm->tile.lanes;
    sym column = mm->place.at[mm->rank - 1] = tile_loop(plan, "column", mm->columns);
    row_product row = open_row_loop(mm);
    row.sums = new_sums(mm, lanes);
    row.wide_sums = new_sums(mm, lanes * WIDE_VECTORS);
    tile_wide_loop(plan, tile_whole(plan, mm->depth), lanes, lanes * WIDE_VECTORS,
                   add_to_dot_product, &row);
    accumulator total = {IR_ADD, mm->product->dtype, row.sums};
    accumulator_add(lower, &total, loop_get(fn, row.wide_sums), NULL);
    lower_store(lower, row.product, sym_sub(column, mm->columns.first),
                accumulator_across_lanes(lower, &total));
    loop_end(fn);
    loop_end(fn);
}

void matmul_emit_unpacked(matmul *mm)
{
    if (mm->right_axis == mm->rank - 1)
        multiply_by_rows(mm);
    else
        multiply_by_columns(mm);
}
