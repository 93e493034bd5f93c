#include "symbolic/ends.h"

#include "symbolic/groups.h"
#include "symbolic/internal.h"
#include "symbolic/propagate.h"

static int64_t minimum_of(sym condition, sym size)
{
    int64_t end = 0;
    return sym_minimum(condition, size, &end) == SYM_POSSIBLE ? end : INT64_MIN;
}

static int64_t maximum_of(sym condition, sym size, int64_t cutoff)
{
    if (cutoff < SYM_UNBOUNDED) {
        sym beyond = sym_gt(size, sym_const(cutoff));
        if (sym_solve(sym_and(condition, beyond), NULL) != SYM_NEVER)
            return INT64_MAX;
        condition = sym_and(condition, sym_not(beyond));
    }
    int64_t end = 0;
    return sym_maximum(condition, size, &end) == SYM_POSSIBLE ? end : INT64_MAX;
}

/* The range of symbol i is written to ranges[indices[i]]. */
static void find_extremes(sym condition, const sym_symbol_vec *symbols, const int *indices,
                          int64_t cutoff, sym_range *ranges)
{
    CATCH(frame)
        raise_again();
    const known_extremes *known = symbols->count > FEW_SYMBOLS && condition.expr
                                      ? propagate_extremes(condition, symbols, cutoff)
                                      : ARENA_ARRAY(scratch(), known_extremes, symbols->count);
    for (int i = 0; i < symbols->count; i++) {
        sym size = symbols->items[i]->self;
        sym_range *range = &ranges[indices[i]];
        range->min = known[i].has_min ? known[i].range.min : minimum_of(condition, size);
        if (known[i].has_max)
            range->max = known[i].range.max > cutoff ? INT64_MAX : known[i].range.max;
        else
            range->max = maximum_of(condition, size, cutoff);
    }
}

const sym_range *sym_extremes(sym condition, const sym_symbol_vec *symbols, int64_t cutoff)
{
    sym_range *ranges = ARENA_ARRAY(scratch(), sym_range, symbols->count);
    if (symbols->count <= 0)
        return ranges;
    sym_vec all = {0};
    for (int i = 0; i < symbols->count; i++)
        VEC_PUSH(scratch(), &all, symbols->items[i]->self);
    /* If the whole condition is satisfiable, a symbol's range depends only on its own group. */
    bool splits = symbols->count > 1 && sym_solve(condition, NULL) == SYM_POSSIBLE;
    if (splits)
        sym_conjuncts(scratch(), sym_and(condition, sym_const(1)), &all);
    sym_groups groups = sym_groups_of(all.items, all.count);
    for (int g = 0; g < groups.count && groups.members[g].items[0] < symbols->count; g++) {
        const int_vec *members = &groups.members[g];
        sym_symbol_vec group_symbols = {0};
        sym_vec parts = {0};
        for (int i = 0; i < members->count; i++) {
            if (members->items[i] < symbols->count)
                VEC_PUSH(scratch(), &group_symbols, symbols->items[members->items[i]]);
            else
                VEC_PUSH(scratch(), &parts, all.items[members->items[i]]);
        }
        find_extremes(splits ? sym_all(parts.items, parts.count) : condition, &group_symbols,
                      members->items, cutoff, ranges);
    }
    return ranges;
}
