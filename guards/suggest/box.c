#include "guards/suggest/box.h"

#include "base/error.h"
#include "guards/space/points.h"
#include "symbolic/solve.h"

/* Each dim takes two solver searches, and each search involves all the dims. */
#define MAX_BOX_DIMS 16
/* A conjunct up to this sym_weight is kept as it is. That is enough for a relation such as total ==
 * past + length, which no box could express. */
#define MAX_KEPT_WEIGHT 8

/* The bound on `size` that stops short of the nearest `failing` size on one side of `from`. */
static sym bound_before_failure(sym failing, sym size, int64_t from, bool is_upper)
{
    sym (*const past)(sym, sym) = is_upper ? sym_gt : sym_lt;
    int64_t nearest = 0;
    sym_answer answer = (is_upper ? sym_minimum : sym_maximum)(
        sym_and(failing, past(size, sym_const(from))), size, &nearest);
    if (answer == SYM_NEVER)
        return sym_const(1);
    return answer == SYM_POSSIBLE ? past(sym_const(nearest), size)
                                  : sym_not(past(size, sym_const(from)));
}

/* The largest valid sizes, with no empty one if that is possible. */
static const int64_t *seed_of(const space *dims, sym valid, const sym_symbol_vec *named)
{
    sym nonempty = valid;
    for (int i = 0; i < named->count; i++)
        nonempty = sym_and(nonempty, sym_ge(named->items[i]->self, sym_const(1)));
    const int64_t *point = points_last(dims, nonempty, named);
    return point ? point : points_last(dims, valid, named);
}

sym box_inside(const space *dims, sym wanted)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), wanted, &parts);
    sym_symbol_vec named = {0};
    for (int i = 0; i < parts.count; i++) {
        if (sym_weight(parts.items[i]) <= MAX_KEPT_WEIGHT)
            continue;
        sym_collect(scratch(), parts.items[i], &named);
        parts.items[i] = sym_const(1);
    }
    if (named.count > MAX_BOX_DIMS || !space_is_strict(dims, wanted))
        return sym_const(0);
    sym kept = sym_all(parts.items, parts.count);
    sym domain = sym_and(space_domain(dims), kept);
    const int64_t *point = seed_of(dims, sym_and(domain, wanted), &named);
    if (!point)
        return sym_const(0);
    sym intervals[MAX_BOX_DIMS] = {0};
    for (int i = 0; i < named.count; i++)
        intervals[i] = sym_eq(named.items[i]->self, sym_const(point[named.items[i]->id]));
    for (int i = 0; i < named.count; i++) {
        const sym_symbol *size = named.items[i];
        intervals[i] = sym_const(1);
        sym failing = sym_and(sym_and(domain, sym_all(intervals, named.count)), sym_not(wanted));
        intervals[i] = sym_and(bound_before_failure(failing, size->self, point[size->id], false),
                               bound_before_failure(failing, size->self, point[size->id], true));
    }
    return sym_and(kept, sym_all(intervals, named.count));
}
