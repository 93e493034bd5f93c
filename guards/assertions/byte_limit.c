#include "guards/assertions/byte_limit.h"

#include "base/error.h"

#define LARGEST_USUAL_DIM ((int64_t)1 << 30)

/* A region's result need not depend on all its operands, so it is never certain. */
static void note_dependence(computed_shapes *walk, const ir_node *node)
{
    bool depends = node->op == IR_INPUT && !node->graph->is_body;
    for (int i = 0; node->op != IR_REGION && i < node->operand_count; i++)
        depends = depends || map_get_pointer(&walk->from_inputs, node->operands[i]);
    if (depends)
        *map_at_pointer(scratch(), &walk->from_inputs, node) = walk;
    if (depends && node->op == IR_BIND)
        *map_at_pointer(scratch(), &walk->from_inputs, node->bind.symbol) = walk;
}

bool byte_limit_applies(computed_shapes *walk, const ir_node *node)
{
    note_dependence(walk, node);
    sym key[DG_MAX_RANK + 1] = {sym_const((int64_t)dg_dtype_size(node->dtype))};
    bool is_computed = false;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        key[axis + 1] = node->shape.sizes[axis];
        const sym_symbol *newest = sym_newest_unbacked(key[axis + 1]);
        is_computed = is_computed || (newest && !map_get_pointer(&walk->from_inputs, newest));
    }
    return is_computed &&
           map_add(scratch(), &walk->seen, key, (size_t)(node->shape.rank + 1) * sizeof(sym));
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

static sym upper_bound(facts *known, sym size)
{
    bounds exact = {.values = interval_at(size), .valid = sym_const(1)};
    return facts_without_locals(known, exact).values.max;
}

/* Whether the bounds show that `count` elements fit. */
static bool always_fits(facts *known, sym count, int64_t element_bytes)
{
    CATCH(frame) {
        raise_unless_too_large();
        return false;
    }
    sym max = upper_bound(known, count);
    return !interval_is_unbounded(max) && !sym_newest_unbacked(max) &&
           sym_always_fits(sym_scale(max, element_bytes), LARGEST_USUAL_DIM);
}

static sym count_fits(facts *known, sym count, int64_t element_bytes)
{
    return !sym_newest_unbacked(count) || always_fits(known, count, element_bytes)
               ? sym_const(1)
               : sym_le(count, sym_const((INT64_MAX - 1) / element_bytes));
}

sym byte_limit_of(const computed_shapes *walk, facts *known, const ir_node *node)
{
    int64_t element_bytes = (int64_t)dg_dtype_size(node->dtype);
    sym all = sym_const(1);
    sym count = sym_const(1);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        sym size = node->shape.sizes[axis];
        const sym_symbol *newest = sym_newest_unbacked(size);
        if (newest && map_get_pointer(&walk->from_inputs, newest))
            continue;
        /* Unbounded dims cannot all be huge at once, so each such axis is judged alone. An axis of
         * size 0 counts as 1, as it does in strides. */
        if (has_unbounded_dim(upper_bound(known, size)))
            all = sym_and(all, count_fits(known, size, element_bytes));
        else if (!sym_is(size, 0))
            count = sym_mul(count, size);
    }
    return sym_and(all, count_fits(known, count, element_bytes));
}
