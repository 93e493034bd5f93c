#include "guards/assertions/byte_limit.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "symbolic/eliminate.h"

/* What decides how large a value can be. Of several, the last one listed wins. */
typedef enum magnitude {
    SET_BY_DIMS,   /* Data may lower it, as it does a count or a position. */
    SET_BY_REGION, /* It crosses a region's edge, so it may be either of the others. */
    SET_BY_DATA,
} magnitude;

static magnitude noted(const computed_shapes *walk, const void *subject)
{
    const magnitude *known = map_get_pointer(&walk->magnitudes, subject);
    return known ? *known : SET_BY_DIMS;
}

static magnitude of_sizes(const computed_shapes *walk, const sym *sizes, int count)
{
    sym_symbol_vec symbols = {0};
    for (int i = 0; i < count; i++) {
        if (sym_newest_unbacked(sizes[i]))
            sym_collect(scratch(), sizes[i], &symbols);
    }
    magnitude found = SET_BY_DIMS;
    for (int i = 0; i < symbols.count; i++) {
        const sym_symbol *symbol = symbols.items[i];
        bool is_given = symbol->role == SYM_UNBACKED && (symbol->outer || symbol->is_given);
        found = (magnitude)int_max(found, is_given ? SET_BY_REGION : noted(walk, symbol));
    }
    return found;
}

static magnitude of_node(const computed_shapes *walk, const ir_node *node)
{
    if (node->op == IR_REGION || (node->op == IR_INPUT && node->graph->is_body))
        return SET_BY_REGION;
    magnitude found = of_sizes(walk, node->shape.sizes, node->shape.rank);
    if (node->dtype == DG_BOOL || node->op == IR_ARGSORT)
        return node->op == IR_CALL ? SET_BY_DATA : found;
    if (node->op == IR_INPUT || node->op == IR_CALL)
        return SET_BY_DATA;
    if (node->op == IR_MIN && !dtype_is_float(node->dtype))
        return (magnitude)int_max(
            found, int_min(noted(walk, node->operands[0]), noted(walk, node->operands[1])));
    if (node->op == IR_INTS)
        found = of_sizes(walk, node->ints, (int)shape_numel(&node->shape).value);
    for (int i = 0; i < node->operand_count; i++)
        found = (magnitude)int_max(found, noted(walk, node->operands[i]));
    return found;
}

static void note_magnitude(computed_shapes *walk, const ir_node *node)
{
    magnitude own = of_node(walk, node);
    if (own == SET_BY_DIMS)
        return;
    void *kept = ARENA_COPY(scratch(), magnitude, &own, 1);
    *map_at_pointer(scratch(), &walk->magnitudes, node) = kept;
    if (node->op == IR_BIND)
        *map_at_pointer(scratch(), &walk->magnitudes, node->bind.symbol) = kept;
}

bool byte_limit_applies(computed_shapes *walk, const ir_node *node)
{
    note_magnitude(walk, node);
    sym key[DG_MAX_RANK + 1] = {sym_const((int64_t)dg_dtype_size(node->dtype))};
    bool is_computed = false;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        sym size = key[axis + 1] = node->shape.sizes[axis];
        is_computed =
            is_computed || (sym_newest_unbacked(size) && of_sizes(walk, &size, 1) != SET_BY_DATA);
    }
    return is_computed &&
           map_add(scratch(), &walk->seen, key, (size_t)(node->shape.rank + 1) * sizeof(sym));
}

bool byte_limit_crosses_region(const computed_shapes *walk, const ir_node *node)
{
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (of_sizes(walk, &node->shape.sizes[axis], 1) == SET_BY_REGION)
            return true;
    }
    return false;
}

static bool has_unbounded_dim(sym a)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), a, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        if (symbols.items[i]->role == SYM_BACKED &&
            sym_range_of(symbols.items[i]->self).max == INT64_MAX)
            return true;
    }
    return false;
}

static interval values_of(computed_shapes *walk, interval a);

/* Remembered, since each count in a chain is bounded by the one before. */
static interval values_of_symbol(computed_shapes *walk, const sym_symbol *local)
{
    const interval *known = map_get_pointer(&walk->values, local);
    if (known)
        return *known;
    interval found = values_of(walk, facts_of_symbol(walk->known, local).values);
    *map_at_pointer(walk->owner, &walk->values, local) =
        ARENA_COPY(walk->owner, interval, &found, 1);
    return found;
}

/* Widens the interval until it mentions no local symbol. */
static interval values_of(computed_shapes *walk, interval a)
{
    for (;;) {
        const sym_symbol *local = facts_local_symbol(a.max);
        local = local ? local : facts_local_symbol(a.min);
        if (!local)
            return a;
        a = interval_over(a, local, values_of_symbol(walk, local));
    }
}

static sym upper_bound(computed_shapes *walk, sym size)
{
    return values_of(walk, interval_at(size)).max;
}

/* Whether the bounds show that `count` elements fit. */
static bool always_fits(computed_shapes *walk, sym count, int64_t element_bytes)
{
    CATCH(frame) {
        raise_unless_too_large();
        return false;
    }
    sym max = upper_bound(walk, count);
    return !interval_is_unbounded(max) && !sym_newest_unbacked(max) &&
           sym_always_fits(sym_scale(max, element_bytes), facts_huge_dim(max));
}

static sym count_fits(computed_shapes *walk, sym count, int64_t element_bytes)
{
    return !sym_newest_unbacked(count) || always_fits(walk, count, element_bytes)
               ? sym_const(1)
               : sym_le(count, sym_const((INT64_MAX - 1) / element_bytes));
}

/* Products of unbounded dims are left to run time, and so are products of counts of them. */
static bool each_symbol_fits(computed_shapes *walk, sym size, int64_t element_bytes)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), size, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        if (!sym_is(count_fits(walk, symbols.items[i]->self, element_bytes), 1))
            return false;
    }
    return true;
}

sym byte_limit_of(computed_shapes *walk, const ir_node *node)
{
    int64_t element_bytes = (int64_t)dg_dtype_size(node->dtype);
    sym all = sym_const(1);
    sym count = sym_const(1);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        sym size = node->shape.sizes[axis];
        if (of_sizes(walk, &size, 1) == SET_BY_DATA)
            continue;
        /* Unbounded dims cannot all be huge at once, so each such axis is judged alone. An axis of
         * size 0 counts as 1, as it does in strides. */
        if (!has_unbounded_dim(upper_bound(walk, size)))
            count = sym_is(size, 0) ? count : sym_mul(count, size);
        else if (!each_symbol_fits(walk, size, element_bytes))
            all = sym_and(all, count_fits(walk, size, element_bytes));
    }
    return sym_and(all, count_fits(walk, count, element_bytes));
}
