/* Once one failure is known, only earlier sizes matter. Those agree with it on every leading dim
 * that is already at its declared minimum, which is enough to prove most other requirements. So
 * requirements on the last dims are tried first, and few of the rest need a search. */
#include "guards/verdict/hazards.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/map.h"
#include "guards/space/points.h"
#include "symbolic/rewriter.h"

typedef struct candidate {
    const hazard *hazard;
    int last_dim; /* The last strict dim that its requirement mentions, or -1. */
} candidate;

static int last_strict_dim(const space *dims, sym condition)
{
    sym_symbol_vec named = {0};
    sym_collect(scratch(), condition, &named);
    for (int i = named.count - 1; i >= 0; i--) {
        if (dims->dims.items[named.items[i]->id].mode == DIM_STRICT)
            return named.items[i]->id;
    }
    return -1;
}

static int by_last_dim(const void *left, const void *right)
{
    const candidate *a = left;
    const candidate *b = right;
    return a->last_dim != b->last_dim ? b->last_dim - a->last_dim : (int)(a->hazard - b->hazard);
}

/* The hazard that the first declared sizes fail, or -1. */
static int hazard_at_first_sizes(const survey *surveyed, sym domain)
{
    int64_t *min = NULL;
    if (surveyed->hazards.count < 2 || space_first(surveyed->space, domain, &min) != SYM_POSSIBLE)
        return -1;
    for (int i = 0; i < surveyed->hazards.count; i++) {
        const hazard *each = &surveyed->hazards.items[i];
        if (!condition_holds(each->requirement.condition, min) &&
            condition_holds(each->reached, min))
            return i;
    }
    return -1;
}

static const candidate *in_search_order(const survey *surveyed, sym domain)
{
    candidate *all = ARENA_ARRAY(scratch(), candidate, surveyed->hazards.count);
    for (int i = 0; i < surveyed->hazards.count; i++) {
        const hazard *each = &surveyed->hazards.items[i];
        all[i] = (candidate){each, last_strict_dim(surveyed->space, each->requirement.condition)};
    }
    /* No size comes before such a failure, so testing it first spares the other searches. */
    int earliest = hazard_at_first_sizes(surveyed, domain);
    if (earliest >= 0)
        all[earliest].last_dim = surveyed->space->dims.count;
    if (surveyed->hazards.count > 1)
        qsort(all, (size_t)surveyed->hazards.count, sizeof *all, by_last_dim);
    return all;
}

/* The sizes that may come before a point. */
typedef struct earlier_sizes {
    sym condition; /* Holds for at least all such sizes in the domain. */
    const int64_t *point;
    int fixed_count; /* Strict dims with a lower id equal the point's at all such sizes. */
    const space *dims;
} earlier_sizes;

static earlier_sizes sizes_before(const space *dims, sym domain, const int64_t *point)
{
    int64_t *min = NULL;
    bool is_leading = space_first(dims, domain, &min) == SYM_POSSIBLE;
    earlier_sizes result = {.point = point, .dims = dims};
    sym_vec all = {0};
    sym_vec lower = {0};
    VEC_PUSH(scratch(), &all, domain);
    for (int id = 0; id < dims->dims.count; id++) {
        if (dims->dims.items[id].mode != DIM_STRICT)
            continue;
        sym size = dims->dims.items[id].symbol;
        if (lower.count == 0)
            VEC_PUSH(scratch(), &all, sym_le(size, sym_const(point[id])));
        is_leading = is_leading && point[id] == min[id];
        if (is_leading)
            result.fixed_count = id + 1;
        else
            VEC_PUSH(scratch(), &lower, sym_lt(size, sym_const(point[id])));
    }
    result.condition = sym_and(sym_all(all.items, all.count), sym_any(lower.items, lower.count));
    return result;
}

static sym substitute_fixed_dim(const sym_symbol *symbol, void *context)
{
    const earlier_sizes *earlier = context;
    bool is_fixed = symbol->id < earlier->fixed_count &&
                    earlier->dims->dims.items[symbol->id].mode == DIM_STRICT;
    return is_fixed ? sym_const(earlier->point[symbol->id]) : symbol->self;
}

hazard_outcome hazards_first_failure(const survey *surveyed)
{
    const space *dims = surveyed->space;
    sym domain = space_domain(dims);
    const candidate *order = in_search_order(surveyed, domain);
    const hazard *failed = NULL;
    const hazard *undecided = NULL;
    int64_t *first = NULL;
    earlier_sizes earlier = {.condition = domain};
    /* Substitutes the dims that `earlier` fixes. A requirement in a chain of broadcasts then no
     * longer mentions all the sizes before it. */
    sym_rewriter with_fixed_dims = {0};
    map seen = {0}; /* Paths share the hazards that come before they diverge. */
    for (int i = 0; i < surveyed->hazards.count; i++) {
        const hazard *each = order[i].hazard;
        sym required = each->requirement.condition;
        if (!map_add(scratch(), &seen, (sym[]){each->reached, required}, 2 * sizeof(sym)) ||
            (failed && (failed < each || condition_holds(required, first)) &&
             sym_entails(earlier.condition, sym_rewrite(&with_fixed_dims, required))))
            continue;
        int64_t *point = NULL;
        sym fails = sym_and(each->reached, sym_not(required));
        sym_answer answer = space_first(dims, sym_and(domain, fails), &point);
        if (answer == SYM_UNKNOWN && (!undecided || each < undecided))
            undecided = each;
        if (answer != SYM_POSSIBLE ||
            (failed && (points_precede(dims, first, point) ||
                        (failed < each && !points_precede(dims, point, first)))))
            continue;
        failed = each;
        first = point;
        earlier = sizes_before(dims, domain, first);
        with_fixed_dims = (sym_rewriter){scratch(), substitute_fixed_dim, .context = &earlier};
    }
    return (hazard_outcome){failed ? &failed->requirement : NULL, first,
                            undecided ? &undecided->requirement : NULL};
}
