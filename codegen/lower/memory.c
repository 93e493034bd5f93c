/* Loads and stores. A load is a scalar, a vector or a gather, depending on how its offset changes
 * from lane to lane. */
#include "codegen/loop/primitive.h"
#include "codegen/lower/lanes.h"

/* Enough to keep as many cache misses in flight as a core can. */
#define PREFETCHED_ROWS 16

/* Emits a vector load for when the lanes' elements are adjacent, and opens the block for when they
 * are not. That block must set the variable that this returns. */
static loop_value *open_unless_adjacent(lowering *lower, loop_value *is_apart, loop_value *address,
                                        dg_dtype dtype)
{
    loop_function *fn = lower->fn;
    loop_value *result = loop_variable(fn, loop_splat(fn, loop_int(fn, dtype, 0), lower->lanes));
    loop_if(fn, primitive_unary(fn, IR_NOT, is_apart));
    loop_set(fn, result, loop_load(fn, address, dtype, lower->lanes, lower->mask));
    loop_end(fn);
    loop_if(fn, is_apart);
    return result;
}

static loop_value *close_with(lowering *lower, loop_value *result, loop_value *value)
{
    loop_set(lower->fn, result, value);
    loop_end(lower->fn);
    return loop_get(lower->fn, result);
}

/* For a stride that is 0 or 1, which is known only at run time. */
static loop_value *load_maybe_broadcast(lowering *lower, loop_value *address, dg_dtype dtype,
                                        sym stride)
{
    loop_value *repeats = loop_with_int(lower->fn, LOOP_EQ, lower_scalar(lower, stride), 0);
    loop_value *result = open_unless_adjacent(lower, repeats, address, dtype);
    return close_with(lower, result, loop_load(lower->fn, address, dtype, 1, NULL));
}

/* Loop-invariant offsets are worth testing for adjacency, since those of a convolution's pixels are
 * adjacent except at the end of a line. */
static loop_value *gather(lowering *lower, loop_value *base, dg_dtype dtype, loop_value *offsets)
{
    loop_function *fn = lower->fn;
    if (lower->mask || offsets->block == fn->current)
        return loop_gather(fn, base, dtype, offsets);
    loop_value *first = loop_shuffle(fn, LOOP_EXTRACT, offsets, 0);
    loop_value *adjacent =
        loop_binary(fn, LOOP_ADD, first, loop_lane(fn, offsets->dtype, offsets->lanes));
    loop_value *is_apart = loop_any(fn, loop_binary(fn, LOOP_NE, offsets, adjacent));
    loop_value *address = loop_address(fn, base, dtype, loop_convert(fn, first, DG_INT64));
    loop_value *result = open_unless_adjacent(lower, is_apart, address, dtype);
    return close_with(lower, result, loop_gather(fn, base, dtype, offsets));
}

/* The part of the offset that all lanes share goes into the pointer, so the rest can often be
 * hoisted. */
static loop_value *load_irregular(lowering *lower, loop_value *base, dg_dtype dtype, sym offset)
{
    loop_function *fn = lower->fn;
    sym varying = sym_const(0);
    for (int t = 0; t < offset.expr->term_count; t++)
        if (!lane_pattern_is_uniform(lane_pattern_of_term(lower, &offset.expr->terms[t])))
            varying = sym_add(varying, term_without(&offset.expr->terms[t], -1));
    loop_value *offsets = lower_integer(lower, varying);
    if (lower->mask) {
        /* An idle lane reads what an active one does: the lowest of their offsets. */
        loop_value *highest = loop_int(fn, offsets->dtype, dtype_max(offsets->dtype));
        loop_value *lowest = loop_select(fn, lower->mask, offsets, highest);
        for (int distance = lower->lanes / 2; distance > 0; distance /= 2)
            lowest = loop_min(fn, lowest, loop_shuffle(fn, LOOP_ROTATE, lowest, distance));
        offsets = loop_select(fn, lower->mask, offsets, lowest);
    }
    return gather(lower, lower_address(lower, base, dtype, sym_sub(offset, varying)), dtype,
                  offsets);
}

loop_value *lower_load(lowering *lower, loop_value *base, dg_dtype dtype, sym offset)
{
    loop_function *fn = lower->fn;
    lane_pattern pattern = lane_pattern_of(lower, offset);
    if (lane_pattern_is_uniform(pattern))
        return loop_load(fn, lower_address(lower, base, dtype, offset), dtype, 1, NULL);
    if (pattern.is_linear && sym_is(pattern.stride, 1))
        return loop_load(fn, lower_address(lower, base, dtype, offset), dtype, lower->lanes,
                         lower->mask);
    sym_range strides = sym_range_of(pattern.stride);
    if (pattern.is_linear && strides.min >= 0 && strides.max <= 1)
        return load_maybe_broadcast(lower, lower_address(lower, base, dtype, offset), dtype,
                                    pattern.stride);
    if (pattern.is_linear && !lower->mask && sym_is(pattern.stride, 2) &&
        !lower->target->gpu_architecture)
        return loop_load_alternate(fn, lower_address(lower, base, dtype, offset), dtype,
                                   lower->lanes);
    if (pattern.is_linear && !lower->mask)
        return loop_gather(fn, lower_address(lower, base, dtype, offset), dtype,
                           lower_lane_steps(lower, pattern.stride, DG_INT64));
    return load_irregular(lower, base, dtype, offset);
}

void lower_store(lowering *lower, loop_value *base, sym offset, loop_value *value)
{
    loop_store(lower->fn, lower_address(lower, base, value->dtype, offset),
               loop_splat(lower->fn, value, lower->lanes), lower->mask);
}

void lower_prefetch_later_row(lowering *lower, memory_ref element, dg_dtype dtype)
{
    sym stride = sym_const(0);
    sym rest = sym_const(0);
    if (!sym_split_linear(element.offset, lower->prefetched_row, &stride, &rest) ||
        sym_is(stride, 0) || !lane_pattern_of(lower, element.offset).is_linear)
        return;
    sym later = sym_add(element.offset, sym_scale(stride, PREFETCHED_ROWS));
    loop_prefetch(lower->fn, lower_address(lower, element.base, dtype, later));
}
