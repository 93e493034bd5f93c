#include "guards/suggest/fixes.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "guards/risks/limits.h"
#include "guards/space/points.h"
#include "guards/space/simplest.h"
#include "guards/suggest/box.h"
#include "symbolic/broadcast.h"
#include "symbolic/ends.h"
#include "symbolic/groups.h"

/* In sym_weight. Nobody would paste a longer assumption. */
#define MAX_ASSUMPTION_WEIGHT 400
/* In characters. A fix that leaves sizes out is better than one that assumes more than this. */
#define MAX_READABLE_LENGTH 100
/* For a longer assumption, even plain ranges that leave out most sizes are better. */
#define MAX_BEARABLE_LENGTH 140
#define MAX_LISTED_SIZES 24
#define MAX_ASSUMED_EQUAL 4 /* With more equalities between dims, the dims become derived. */
#define MAX_STEP_REFINEMENTS 64

static sym symbol_of(const space *dims, const declaration *stated)
{
    const dim *declared =
        declaration_has_bounds(stated) ? space_find_dim(dims, stated->name) : NULL;
    return declared ? declared->symbol : sym_const(0);
}

/* A set of dims that conditions link, which can be narrowed independently of all other dims. */
typedef struct cluster {
    int_vec indices; /* Indices into the list of declarations. */
    sym_vec domain;  /* The domain's conjuncts on these dims. */
    sym_vec wanted;  /* The conjuncts that the fix must imply. */
} cluster;

static sym bounds_of(const space *dims, const cluster *linked, const declarations *list)
{
    sym_vec all = {0};
    VEC_PUSH(scratch(), &all, sym_all(linked->domain.items, linked->domain.count));
    for (int i = 0; i < linked->indices.count; i++) {
        const declaration *stated = &list->dims.items[linked->indices.items[i]];
        VEC_PUSH(scratch(), &all, declaration_condition(stated, symbol_of(dims, stated)));
    }
    return sym_all(all.items, all.count);
}

static void narrow_set(declaration *set, sym size, sym valid)
{
    VEC(int64_t) kept = {0};
    for (int i = 0; i < set->size_count; i++) {
        if (sym_solve(sym_and(valid, sym_eq(size, sym_const(set->sizes[i]))), NULL) != SYM_NEVER)
            VEC_PUSH(scratch(), &kept, set->sizes[i]);
    }
    set->sizes = kept.items;
    set->size_count = kept.count;
    declaration_normalize(scratch(), set);
}

static void narrow_declarations(const space *dims, const cluster *linked, declarations *fix,
                                sym valid)
{
    VEC(declaration *) ranges = {0};
    sym_symbol_vec sizes = {0};
    for (int i = 0; i < linked->indices.count; i++) {
        declaration *each = &fix->dims.items[linked->indices.items[i]];
        if (each->kind == DECLARED_SET) {
            narrow_set(each, symbol_of(dims, each), valid);
        } else {
            VEC_PUSH(scratch(), &ranges, each);
            VEC_PUSH(scratch(), &sizes, sym_as_symbol(symbol_of(dims, each)));
        }
    }
    const sym_range *extremes = sym_extremes(valid, &sizes, SYM_UNBOUNDED);
    for (int i = 0; i < ranges.count; i++) {
        ranges.items[i]->min = int_max(ranges.items[i]->min, extremes[i].min);
        ranges.items[i]->max = int_min(ranges.items[i]->max, extremes[i].max);
    }
}

/* A declared range, and the largest step that fits all valid sizes found so far. */
typedef struct step_search {
    declaration *range;
    sym size;
    int64_t step;
} step_search;

typedef VEC(step_search) step_search_vec;

/* Finds one solution of the condition, and reduces each range's step to fit it. So most ranges need
 * no query of their own. */
static sym_answer refine_steps(const space *dims, const step_search_vec *all, sym condition)
{
    CATCH(frame)
        raise_again();
    int64_t *point = sym_point_new(dims->env);
    for (int i = 0; i < all->count; i++)
        point[sym_as_symbol(all->items[i].size)->id] = all->items[i].range->min;
    sym_answer answer = sym_solve(condition, point);
    for (int i = 0; answer == SYM_POSSIBLE && i < all->count; i++) {
        step_search *each = &all->items[i];
        each->step = int_gcd(each->step, point[sym_as_symbol(each->size)->id] - each->range->min);
    }
    return answer;
}

/* Raises each range's step to the largest that fits every valid size. */
static void widen_steps(const space *dims, const cluster *linked, declarations *fix, sym valid)
{
    step_search_vec all = {0};
    sym_vec above_min = {0};
    for (int i = 0; i < linked->indices.count; i++) {
        declaration *each = &fix->dims.items[linked->indices.items[i]];
        if (each->kind != DECLARED_RANGE || each->min == each->max)
            continue;
        VEC_PUSH(scratch(), &all, (step_search){each, .size = symbol_of(dims, each)});
        VEC_PUSH(scratch(), &above_min, sym_gt(symbol_of(dims, each), sym_const(each->min)));
    }
    refine_steps(dims, &all, sym_and(valid, sym_all(above_min.items, above_min.count)));
    for (int i = 0; i < all.count; i++) {
        const step_search *each = &all.items[i];
        sym_answer answer = SYM_POSSIBLE;
        for (int round = 0; answer == SYM_POSSIBLE && round < MAX_STEP_REFINEMENTS &&
                            each->step != each->range->step;
             round++) {
            sym rest = sym_mod(sym_offset(each->size, -each->range->min), sym_const(each->step));
            answer = refine_steps(dims, &all, sym_and(valid, sym_ne(rest, sym_const(0))));
        }
        if (answer == SYM_NEVER && each->step > 0)
            each->range->step = each->step;
    }
}

/* `equals` maps a dim to an equal one, as in union-find. */
static sym representative(const sym_symbol *symbol, void *equals)
{
    const sym_symbol *other = map_get_pointer(equals, symbol);
    return other ? representative(other, equals) : symbol->self;
}

static sym_vec with_dims_replaced(const sym_vec *conditions, map *equals)
{
    sym_vec parts = {0};
    sym_vec distinct = {0};
    map seen = {0};
    for (int i = 0; i < conditions->count; i++)
        sym_conjuncts(scratch(), sym_map(conditions->items[i], representative, equals), &parts);
    for (int i = 0; i < parts.count; i++) {
        if (map_add_pointer(scratch(), &seen, parts.items[i].expr))
            VEC_PUSH(scratch(), &distinct, parts.items[i]);
    }
    return distinct;
}

/* Many dims that must be equal become derived from the first, rather than assumed equal. */
static void derive_equal_dims(const space *dims, cluster *linked, declarations *fix)
{
    map equals = {0};
    for (int i = 0; i < linked->wanted.count; i++) {
        sym condition = sym_map(linked->wanted.items[i], representative, &equals);
        sym_symbol_vec pair = {0};
        sym_collect(scratch(), condition, &pair);
        if (pair.count == 2 && space_count_dims(dims, condition, DIM_STRICT) == 2 &&
            sym_same(condition, sym_eq(pair.items[0]->self, pair.items[1]->self)))
            *map_at_pointer(scratch(), &equals, pair.items[1]) = (void *)pair.items[0];
    }
    if (equals.count <= MAX_ASSUMED_EQUAL)
        return;
    int_vec kept = {0};
    for (int i = 0; i < linked->indices.count; i++) {
        declaration *each = &fix->dims.items[linked->indices.items[i]];
        sym size = symbol_of(dims, each);
        sym first = sym_map(size, representative, &equals);
        if (sym_same(first, size))
            VEC_PUSH(scratch(), &kept, linked->indices.items[i]);
        else
            *each = (declaration){each->name, DECLARED_DERIVED, .equals = sym_text(first)};
    }
    /* The first dim must now satisfy the others' bounds too. */
    sym_vec all = with_dims_replaced(&linked->wanted, &equals);
    sym_vec declared = with_dims_replaced(&linked->domain, &equals);
    for (int i = 0; i < declared.count; i++)
        VEC_PUSH(scratch(), &all, declared.items[i]);
    *linked = (cluster){kept, .wanted = all};
}

/* Narrows the cluster's declarations in `fix`. Returns what must be assumed in addition. */
static sym narrow_cluster(space *dims, const cluster *linked, declarations *fix)
{
    sym wanted = sym_all(linked->wanted.items, linked->wanted.count);
    sym valid = sym_and(sym_all(linked->domain.items, linked->domain.count), wanted);
    narrow_declarations(dims, linked, fix, valid);
    sym_vec needed = simplest_needed(bounds_of(dims, linked, fix), linked->wanted);
    if (needed.count > 0) {
        widen_steps(dims, linked, fix, valid);
        needed = simplest_needed(bounds_of(dims, linked, fix), needed);
    }
    sym assumed = sym_all(needed.items, needed.count);
    if (needed.count > 0 && sym_weight(assumed) <= MAX_ASSUMPTION_WEIGHT) {
        sym simpler = simplest_form(dims, bounds_of(dims, linked, fix), assumed);
        assumed = sym_weight(simpler) < sym_weight(assumed) ? simpler : assumed;
    }
    /* Restore each declaration that the user wrote, if the other changes are enough. */
    for (int i = linked->indices.count - 1; i >= 0; i--) {
        declaration *each = &fix->dims.items[linked->indices.items[i]];
        declaration changed = *each;
        *each = dims->declarations.dims.items[linked->indices.items[i]];
        if (strcmp(declaration_text(&changed), declaration_text(each)) != 0 &&
            !sym_entails(sym_and(bounds_of(dims, linked, fix), assumed), wanted))
            *each = changed;
    }
    return assumed;
}

/* Declares exactly the sizes that satisfy `wanted`: by ranges if possible, else adding steps, else
 * adding assumptions. False if there are no such sizes, or the assumptions would be too long. */
static bool declare_exactly(space *dims, sym wanted, declarations *fix)
{
    if (sym_solve(sym_and(space_domain(dims), wanted), NULL) != SYM_POSSIBLE)
        return false;
    *fix = declarations_copy(scratch(), &dims->declarations);
    sym_vec all = {0};
    sym_conjuncts(scratch(), wanted, &all);
    int wanted_end = all.count;
    sym_conjuncts(scratch(), space_domain(dims), &all);
    int domain_end = all.count;
    for (int i = 0; i < fix->dims.count; i++)
        VEC_PUSH(scratch(), &all, symbol_of(dims, &fix->dims.items[i]));
    sym_groups groups = sym_groups_of(all.items, all.count);
    sym_vec assumed = {0};
    for (int g = 0; g < groups.count && groups.members[g].items[0] < wanted_end; g++) {
        cluster linked = {0};
        for (int i = 0; i < groups.members[g].count; i++) {
            int member = groups.members[g].items[i];
            if (member >= domain_end)
                VEC_PUSH(scratch(), &linked.indices, member - domain_end);
            else
                VEC_PUSH(scratch(), member < wanted_end ? &linked.wanted : &linked.domain,
                         all.items[member]);
        }
        derive_equal_dims(dims, &linked, fix);
        sym_conjuncts(scratch(), narrow_cluster(dims, &linked, fix), &assumed);
    }
    for (int i = 0; i < assumed.count; i++)
        VEC_PUSH(scratch(), &fix->assumptions, sym_text(assumed.items[i]));
    return sym_weight(sym_all(assumed.items, assumed.count)) <= MAX_ASSUMPTION_WEIGHT;
}

/* The least size that is at least `from` and meets the condition, or -1. */
static int64_t next_size(sym condition, sym size, int64_t from)
{
    int64_t least = 0;
    return sym_minimum(sym_and(condition, sym_ge(size, sym_const(from))), size, &least) ==
                   SYM_POSSIBLE
               ? least
               : -1;
}

/* The first run of sizes that meet the condition, or else the first few sizes, whichever has more.
 */
static bool first_sizes(const space *dims, sym size, sym wanted, declaration *out)
{
    sym valid = sym_and(space_domain(dims), wanted);
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, MAX_LISTED_SIZES);
    int count = 0;
    while (count < MAX_LISTED_SIZES &&
           (sizes[count] = next_size(valid, size, count ? sizes[count - 1] + 1 : 0)) >= 0)
        count++;
    int64_t gap =
        count ? next_size(sym_and(space_domain(dims), sym_not(wanted)), size, sizes[0]) : -1;
    if (gap < 0)
        return false;
    if (out->kind == DECLARED_RANGE && gap > sizes[count - 1]) {
        out->min = sizes[0];
        out->max = gap - out->step;
    } else {
        *out = (declaration){out->name, DECLARED_SET, .sizes = sizes, .size_count = count};
    }
    declaration_normalize(scratch(), out);
    return true;
}

static bool omits_any(const space *dims, sym valid, sym kept)
{
    return !sym_entails(sym_and(space_domain(dims), valid), kept);
}

/* Where only a long assumption could describe a dim's valid sizes, declares a simple subset. */
static bool declare_simple_subset(space *dims, sym wanted, declarations *fix, bool *leaves_out)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), wanted, &parts);
    VEC(declaration) narrowed = {0};
    for (int i = 0; i < parts.count; i++) {
        const sym_symbol *size = simplest_only_dim(parts.items[i]);
        const declaration *stated =
            size ? declarations_find(&dims->declarations, size->name) : NULL;
        if (!stated || !declaration_has_bounds(stated) ||
            strlen(sym_text(parts.items[i])) <= MAX_READABLE_LENGTH)
            continue;
        declaration subset = *stated;
        if (!first_sizes(dims, size->self, wanted, &subset))
            return false;
        *leaves_out =
            *leaves_out || omits_any(dims, wanted, declaration_condition(&subset, size->self));
        VEC_PUSH(scratch(), &narrowed, subset);
        parts.items[i] = sym_const(1);
    }
    if (narrowed.count == 0 || !declare_exactly(dims, sym_all(parts.items, parts.count), fix))
        return false;
    for (int i = 0; i < narrowed.count; i++)
        *declarations_find(fix, narrowed.items[i].name) = narrowed.items[i];
    return true;
}

static size_t assumed_length(const space *dims, const declarations *fix)
{
    size_t length = 0;
    for (int i = 0; i < fix->assumptions.count; i++)
        length += i < dims->declarations.assumptions.count ? 0 : strlen(fix->assumptions.items[i]);
    return length;
}

static bool is_readable(const space *dims, const declarations *fix)
{
    return assumed_length(dims, fix) <= MAX_READABLE_LENGTH;
}

/* `is_partial` says that `wanted` already omits sizes that work. */
static void propose(const survey *surveyed, sym wanted, bool cover, bool is_partial, fix_vec *fixes)
{
    space *dims = surveyed->space;
    declarations fix = {0};
    bool is_found = declare_exactly(dims, wanted, &fix);
    declarations simpler;
    bool leaves_out = is_partial;
    if (!is_readable(dims, &fix) && declare_simple_subset(dims, wanted, &simpler, &leaves_out)) {
        simpler.cover = cover;
        VEC_PUSH(scratch(), fixes, (proposed_fix){simpler, leaves_out});
    }
    fix.cover = cover;
    if (is_found)
        VEC_PUSH(scratch(), fixes, (proposed_fix){fix, is_partial});
}

static sym strict_predicates(const survey *surveyed, const path *taken)
{
    sym all = sym_const(1);
    for (int i = 0; i < taken->predicates.count; i++) {
        if (space_is_strict(surveyed->space, taken->predicates.items[i].condition))
            all = sym_and(all, taken->predicates.items[i].condition);
    }
    return all;
}

static sym valid_strict_sizes(const survey *surveyed, const path *taken)
{
    return sym_and(strict_predicates(surveyed, taken),
                   taken->limits ? taken->limits->on_strict_dims : sym_const(1));
}

/* Whether the example of `a` comes lexicographically after that of `b`. */
static bool starts_later(const path *a, const path *b)
{
    for (int i = 0; i < a->example.count && i < b->example.count; i++) {
        if (a->example.items[i] != b->example.items[i])
            return a->example.items[i] > b->example.items[i];
    }
    return false;
}

/* Proposes the sizes of as many paths as the limit allows, and then those of the first path
 * alone. */
static void propose_some_paths(const survey *surveyed, fix_vec *fixes)
{
    const path *first = surveyed->paths.items[0];
    const path *last = first;
    for (int i = 1; i < surveyed->paths.count; i++) {
        first = starts_later(first, surveyed->paths.items[i]) ? surveyed->paths.items[i] : first;
        last = starts_later(surveyed->paths.items[i], last) ? surveyed->paths.items[i] : last;
    }
    sym_vec subspaces = {0};
    for (int i = 0; i < surveyed->paths.count; i++) {
        if (surveyed->paths.items[i] != last || surveyed->end != SURVEY_TOO_MANY_PATHS)
            VEC_PUSH(scratch(), &subspaces, valid_strict_sizes(surveyed, surveyed->paths.items[i]));
    }
    if (subspaces.count > 1)
        propose(surveyed, sym_any(subspaces.items, subspaces.count), true,
                surveyed->end != SURVEY_COMPLETE, fixes);
    propose(surveyed, valid_strict_sizes(surveyed, first), false, surveyed->paths.count > 1, fixes);
}

static declarations with_dim_fixed(const survey *surveyed, const verdict *failed)
{
    declarations fix = declarations_copy(scratch(), &surveyed->space->declarations);
    declaration fixed = {failed->constant->name, DECLARED_SET, .sizes = &failed->constant_size,
                         .size_count = 1};
    declaration_normalize(scratch(), &fixed);
    declaration *stated = declarations_find(&fix, fixed.name);
    if (stated)
        *stated = fixed;
    else
        VEC_PUSH(scratch(), &fix.dims, fixed);
    return fix;
}

/* Strengthens a broadcast's requirement to an equality of its two sizes. Further down a chain, one
 * size is the result of the earlier broadcasts, so the first and last dims are made equal
 * instead. */
static sym without_broadcasts(sym requirement)
{
    sym sizes[2];
    if (!sym_as_broadcast(requirement, sizes))
        return requirement;
    sym_symbol_vec named = {0};
    sym_collect(scratch(), requirement, &named);
    if (named.count <= 2)
        return sym_eq(sizes[0], sizes[1]);
    return sym_eq(named.items[0]->self, named.items[named.count - 1]->self);
}

/* The condition that each requirement holds whichever branches are taken, with equal sizes in place
 * of broadcasts. */
static sym unconditional_requirements(const survey *surveyed)
{
    sym always = sym_const(1);
    for (int i = 0; i < surveyed->hazards.count; i++)
        always =
            sym_and(always, without_broadcasts(surveyed->hazards.items[i].requirement.condition));
    for (int i = 0; i < surveyed->paths.count; i++) {
        const path_limits *limits = surveyed->paths.items[i]->limits;
        always = sym_and(always, limits ? limits->on_strict_dims : sym_const(1));
    }
    return always;
}

/* Proposes a subset of the valid sizes if it is easy to read, without `cover` and then with it. */
static void propose_subset(space *dims, sym valid, sym subset, fix_vec *fixes)
{
    declarations fix;
    if (sym_same(subset, valid) || !declare_exactly(dims, subset, &fix) || !is_readable(dims, &fix))
        return;
    bool leaves_out = omits_any(dims, valid, subset);
    for (int cover = 0; cover < 2; cover++) {
        fix.cover = cover;
        VEC_PUSH(scratch(), fixes, (proposed_fix){fix, leaves_out});
    }
}

/* Proposes all the valid sizes. If that is hard to read, simpler subsets come before it. */
static fix_vec proposals_of_valid(const survey *surveyed, sym valid)
{
    space *dims = surveyed->space;
    fix_vec exact = {0};
    propose(surveyed, valid, surveyed->paths.count > 1, false, &exact);
    if (exact.count > 0 && is_readable(dims, &exact.items[0].declarations))
        return exact;
    fix_vec all = {0};
    if (surveyed->hazards.count > 0)
        propose_subset(dims, valid, unconditional_requirements(surveyed), &all);
    if (exact.count == 0 ||
        assumed_length(dims, &exact.items[0].declarations) > MAX_BEARABLE_LENGTH)
        propose_subset(dims, valid, box_inside(dims, valid), &all);
    for (int i = 0; i < exact.count; i++)
        VEC_PUSH(scratch(), &all, exact.items[i]);
    return all;
}

/* Whether trials passed at sizes that value bounds could not prove. */
static bool has_loose_limit(const survey *surveyed)
{
    for (int i = 0; i < surveyed->paths.count; i++) {
        const path_limits *limits = surveyed->paths.items[i]->limits;
        if (limits && limits->excluded &&
            (!limits->failing ||
             points_precede(surveyed->space, limits->excluded, limits->failing)))
            return true;
    }
    return false;
}

fix_vec fixes_for_verdict(const survey *surveyed, const verdict *failed)
{
    fix_vec fixes = {0};
    if (failed->constant) {
        VEC_PUSH(scratch(), &fixes,
                 (proposed_fix){.declarations = with_dim_fixed(surveyed, failed)});
        return fixes;
    }
    if (surveyed->paths.count == 0)
        return fixes;
    sym valid = sym_const(1);
    for (int i = 0; i < surveyed->hazards.count; i++) {
        const hazard *each = &surveyed->hazards.items[i];
        valid = sym_and(valid, sym_implies(each->guards, each->requirement.condition));
    }
    for (int i = 0; i < surveyed->paths.count; i++) {
        const path *each = surveyed->paths.items[i];
        if (each->limits)
            valid = sym_and(valid, surveyed->paths.count == 1
                                       ? each->limits->on_strict_dims
                                       : sym_implies(strict_predicates(surveyed, each),
                                                     each->limits->on_strict_dims));
    }
    if (surveyed->end == SURVEY_COMPLETE)
        fixes = proposals_of_valid(surveyed, valid);
    if (surveyed->end != SURVEY_COMPLETE || surveyed->paths.count > 1)
        propose_some_paths(surveyed, &fixes);
    for (int i = 0; i < fixes.count; i++)
        fixes.items[i].leaves_out |= has_loose_limit(surveyed);
    return fixes;
}

static void admit_size(declaration *stated, int64_t size)
{
    if (stated->kind == DECLARED_SET) {
        int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, stated->size_count + 1);
        memcpy(sizes, stated->sizes, (size_t)stated->size_count * sizeof *sizes);
        sizes[stated->size_count++] = size;
        stated->sizes = sizes;
    } else {
        stated->step = int_gcd(stated->step, size - stated->min);
        stated->min = int_min(stated->min, size);
        stated->max = int_max(stated->max, size);
    }
    declaration_normalize(scratch(), stated);
}

/* Drops the assumptions that the example fails. A declaration that it fails is widened if that is
 * possible and `frees_dims` is false; otherwise the dim becomes free. */
static declarations loosened(const space *dims, bool frees_dims)
{
    declarations list = declarations_copy(scratch(), &dims->declarations);
    const int64_t *example = space_example(dims);
    list.assumptions.count = 0;
    for (int i = 0; i < dims->declared.count; i++) {
        const guard *stated = &dims->declared.items[i];
        bool holds = condition_holds(stated->condition, example);
        declaration *changed = stated->dim ? declarations_find(&list, stated->dim) : NULL;
        if (!changed && holds)
            VEC_PUSH(scratch(), &list.assumptions, stated->text);
        if (!changed || holds)
            continue;
        int64_t size = space_find_dim(dims, changed->name)->example;
        if (frees_dims || size < 0 || !declaration_has_bounds(changed))
            *changed = (declaration){.name = changed->name, .kind = DECLARED_FREE};
        else
            admit_size(changed, size);
    }
    return list;
}

declarations fix_to_admit_example(const space *dims)
{
    return loosened(dims, false);
}

declarations declarations_met_by_example(const space *dims)
{
    return loosened(dims, true);
}
