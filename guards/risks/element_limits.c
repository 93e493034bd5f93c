#include "guards/risks/element_limits.h"

#include "base/error.h"
#include "guards/space/points.h"
#include "guards/space/simplest.h"

static bool mentions_elements(const space *dims, const guard *predicate)
{
    return space_count_dims(dims, predicate->condition, DIM_ELEMENT) > 0;
}

static void add_limit(const space *dims, guard limit, sym subspace, path_limits *result)
{
    sym beyond = sym_and(subspace, sym_not(limit.condition));
    int64_t *point = NULL;
    if (points_first(dims, beyond, &point) != SYM_POSSIBLE)
        return;
    VEC_PUSH(scratch(), &result->limits, limit);
    if (!space_is_strict(dims, limit.condition))
        return;
    result->on_strict_dims = sym_and(result->on_strict_dims, limit.condition);
    if (result->failing && !points_precede(dims, point, result->failing))
        return;
    limit.why = arena_format(scratch(), "%s: %s is false at %s, whatever the data", limit.why,
                             sym_text(limit.condition), sym_values_text(limit.condition, point));
    result->failing = point;
    result->failed = limit;
}

void limits_add_from_elements(const space *dims, const path *taken, path_limits *result)
{
    sym_vec of_sizes = {0};
    guard_vec of_elements = {0};
    VEC_PUSH(scratch(), &of_sizes, space_domain(dims));
    for (int i = 0; i < taken->predicates.count; i++) {
        const guard *each = &taken->predicates.items[i];
        if (!mentions_elements(dims, each))
            VEC_PUSH(scratch(), &of_sizes, each->condition);
        else if (each->kind == SYM_GUARD)
            return; /* Other values take another path, which may succeed. */
        else
            VEC_PUSH(scratch(), &of_elements, *each);
    }
    if (of_elements.count == 0)
        return;
    sym required = guards_all(&of_elements);
    sym subspace =
        sym_and(sym_all(of_sizes.items, of_sizes.count), points_nonempty(dims, required));
    sym_symbol_vec named = {0};
    sym_symbol_vec sizes = {0};
    sym_collect(scratch(), required, &named);
    for (int i = 0; i < named.count; i++) {
        const dim *each = &dims->dims.items[named.items[i]->id];
        if (each->mode != DIM_ELEMENT && sym_range_of(each->symbol).min >= 0)
            VEC_PUSH(scratch(), &sizes, named.items[i]);
    }
    sym_vec dim_bounds = simplest_bounds(sym_and(subspace, required), &sizes, HUGE_SIZE);
    for (int i = 0; i < 2 * sizes.count; i++) {
        int first = 0;
        while (!sym_uses(of_elements.items[first].condition, sizes.items[i / 2]))
            first++;
        guard limit = of_elements.items[first];
        limit.condition = dim_bounds.items[i];
        add_limit(dims, limit, subspace, result);
    }
}
