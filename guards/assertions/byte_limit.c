#include "guards/assertions/byte_limit.h"

#include "base/dtype.h"
#include "base/error.h"
#include "symbolic/eliminate.h"

bool byte_limit_applies(byte_limit_walk *walk, const ir_node *node)
{
    sym key[DG_MAX_RANK + 1] = {sym_const((int64_t)dg_dtype_size(node->dtype))};
    bool is_computed = false;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        sym size = key[axis + 1] = node->shape.sizes[axis];
        is_computed = is_computed || (sym_newest_unbacked(size) &&
                                      magnitude_of_size(walk->magnitudes, size) != SET_BY_DATA);
    }
    return is_computed &&
           map_add(scratch(), &walk->seen, key, (size_t)(node->shape.rank + 1) * sizeof(sym));
}

bool byte_limit_may_be_set_by_data(const byte_limit_walk *walk, const ir_node *node)
{
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (magnitude_of_size(walk->magnitudes, node->shape.sizes[axis]) == SET_BY_EITHER)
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

static interval values_of(byte_limit_walk *walk, interval a);

/* Memoised, since each count in a chain is bounded by the one before. */
static interval values_of_symbol(byte_limit_walk *walk, const sym_symbol *local)
{
    const interval *known = map_get_pointer(&walk->values, local);
    if (known)
        return *known;
    interval widened = values_of(walk, facts_of_symbol(walk->known, local).values);
    *map_at_pointer(walk->owner, &walk->values, local) =
        ARENA_COPY(walk->owner, interval, &widened, 1);
    return widened;
}

/* Widens the interval until it mentions no local symbol. */
static interval values_of(byte_limit_walk *walk, interval a)
{
    for (;;) {
        const sym_symbol *local = facts_local_symbol(a.max);
        local = local ? local : facts_local_symbol(a.min);
        if (!local)
            return a;
        a = interval_over(a, local, values_of_symbol(walk, local));
    }
}

static sym upper_bound(byte_limit_walk *walk, sym size)
{
    return values_of(walk, interval_at(size)).max;
}

/* Whether the bounds show that `count` elements fit. Unbounded dims are considered only up to half
 * of facts_huge_dim. That leaves room for a dim's square, which is what a loop over the dim may
 * collect. */
static bool always_fits(byte_limit_walk *walk, sym count, int64_t element_bytes)
{
    CATCH(frame) {
        raise_unless_too_large();
        return false;
    }
    sym max = upper_bound(walk, count);
    return !interval_is_unbounded(max) && !sym_newest_unbacked(max) &&
           sym_always_fits(sym_scale(max, element_bytes), facts_huge_dim(max) / 2);
}

static sym count_fits(byte_limit_walk *walk, sym count, int64_t element_bytes)
{
    return !sym_newest_unbacked(count) || always_fits(walk, count, element_bytes)
               ? sym_const(1)
               : sym_le(count, sym_const((INT64_MAX - 1) / element_bytes));
}

/* Whether each symbol in `size` fits by itself. An overflow that needs a product of unbounded dims,
 * or of counts over them, is left to run time. */
static bool each_symbol_fits(byte_limit_walk *walk, sym size, int64_t element_bytes)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), size, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        if (!sym_is(count_fits(walk, symbols.items[i]->self, element_bytes), 1))
            return false;
    }
    return true;
}

sym byte_limit_of(byte_limit_walk *walk, const ir_node *node)
{
    int64_t element_bytes = (int64_t)dg_dtype_size(node->dtype);
    sym all = sym_const(1);
    sym count = sym_const(1);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        sym size = node->shape.sizes[axis];
        if (magnitude_of_size(walk->magnitudes, size) == SET_BY_DATA)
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
