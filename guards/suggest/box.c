#include "guards/suggest/box.h"

#include "base/error.h"
#include "guards/space/points.h"
#include "symbolic/solve.h"

/* Each dim takes two searches over all of them. */
#define MAX_BOX_DIMS 16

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

sym box_inside(const space *dims, sym wanted)
{
    sym_symbol_vec named = {0};
    sym_collect(scratch(), wanted, &named);
    sym domain = space_domain(dims);
    if (named.count > MAX_BOX_DIMS || !space_is_strict(dims, wanted))
        return sym_const(0);
    const int64_t *point = points_last(dims, sym_and(domain, wanted), &named);
    if (!point)
        return sym_const(0);
    sym sides[MAX_BOX_DIMS] = {0};
    for (int i = 0; i < named.count; i++)
        sides[i] = sym_eq(named.items[i]->self, sym_const(point[named.items[i]->id]));
    for (int i = 0; i < named.count; i++) {
        const sym_symbol *size = named.items[i];
        sides[i] = sym_const(1);
        sym failing = sym_and(sym_and(domain, sym_all(sides, named.count)), sym_not(wanted));
        sides[i] = sym_and(bound_before_failure(failing, size->self, point[size->id], false),
                           bound_before_failure(failing, size->self, point[size->id], true));
    }
    return sym_all(sides, named.count);
}
