#include "guards/fixes.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "guards/limits.h"
#include "guards/simplest.h"

/* Nobody would paste a longer assumption. */
#define HEAVIEST_ASSUMPTION 400
#define MOST_STEP_REFINEMENTS 64

static sym symbol_of(const space *dims, const declaration *stated)
{
    const dim *found = declaration_has_bounds(stated) ? space_find_dim(dims, stated->name) : NULL;
    return found ? found->symbol : sym_const(0);
}

static sym bounds_of(const space *dims, const declarations *list)
{
    sym all = space_domain(dims);
    for (int i = 0; i < list->dims.count; i++) {
        sym size = symbol_of(dims, &list->dims.items[i]);
        if (size.expr)
            all = sym_and(all, declaration_condition(&list->dims.items[i], size));
    }
    return all;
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

static void narrow_range(declaration *range, sym size, sym valid)
{
    int64_t bound = 0;
    if (sym_minimum(valid, size, &bound) == SYM_POSSIBLE)
        range->min = int_max(range->min, bound);
    if (sym_maximum(valid, size, &bound) == SYM_POSSIBLE)
        range->max = int_min(range->max, bound);
}

/* Grows the step to the largest that every valid size keeps to. */
static void widen_step(const space *dims, declaration *range, sym size, sym valid)
{
    int64_t *point = sym_point_new(dims->env);
    int64_t step = 0;
    for (int round = 0; round < MOST_STEP_REFINEMENTS && step != range->step; round++) {
        sym off_step =
            sym_ne(sym_mod(sym_offset(size, -range->min), sym_const(step)), sym_const(0));
        sym_answer answer = sym_solve(sym_and(valid, off_step), point);
        if (answer == SYM_NEVER && step > 0)
            range->step = step;
        if (answer != SYM_POSSIBLE)
            return;
        step = int_gcd(step, point[sym_as_symbol(size)->id] - range->min);
    }
}

static void tighten(const space *dims, declarations *fix, sym valid, bool by_steps)
{
    for (int i = 0; i < fix->dims.count; i++) {
        declaration *each = &fix->dims.items[i];
        sym size = symbol_of(dims, each);
        if (size.expr && !by_steps)
            (each->kind == DECLARED_SET ? narrow_set : narrow_range)(each, size, valid);
        if (size.expr && by_steps && each->kind == DECLARED_RANGE)
            widen_step(dims, each, size, valid);
    }
}

/* Declares exactly the sizes that meet the conditions: by ranges if those can, else with steps too,
 * else with assumptions too. False if there are none. */
static bool declare_exactly(space *dims, sym wanted, declarations *fix)
{
    sym valid = sym_and(space_domain(dims), wanted);
    if (sym_solve(valid, NULL) != SYM_POSSIBLE)
        return false;
    sym_vec needed = {0};
    sym_conjuncts(scratch(), wanted, &needed);
    *fix = declarations_copy(scratch(), &dims->declarations);
    tighten(dims, fix, valid, false);
    needed = simplest_needed(bounds_of(dims, fix), needed);
    if (needed.count > 0) {
        tighten(dims, fix, valid, true);
        needed = simplest_needed(bounds_of(dims, fix), needed);
    }
    sym assumed = sym_all(needed.items, needed.count);
    sym plainer = needed.count > 0 ? simplest_form(dims, bounds_of(dims, fix), assumed) : assumed;
    if (sym_weight(plainer) < sym_weight(assumed)) {
        needed.count = 0;
        sym_conjuncts(scratch(), assumed = plainer, &needed);
    }
    /* A declaration stays as the user wrote it wherever the rest is enough. */
    for (int i = fix->dims.count - 1; i >= 0; i--) {
        declaration changed = fix->dims.items[i];
        fix->dims.items[i] = dims->declarations.dims.items[i];
        if (strcmp(declaration_text(&changed), declaration_text(&fix->dims.items[i])) != 0 &&
            !sym_entails(sym_and(bounds_of(dims, fix), assumed), wanted))
            fix->dims.items[i] = changed;
    }
    for (int i = 0; i < needed.count; i++)
        VEC_PUSH(scratch(), &fix->assumptions, sym_text(needed.items[i]));
    return sym_weight(assumed) <= HEAVIEST_ASSUMPTION;
}

static void propose(const survey *subject, sym wanted, bool cover, declarations_vec *fixes)
{
    declarations fix;
    if (declare_exactly(subject->space, wanted, &fix)) {
        fix.cover = cover;
        VEC_PUSH(scratch(), fixes, fix);
    }
}

static sym strict_events(const survey *subject, const path *taken)
{
    sym all = sym_const(1);
    for (int i = 0; i < taken->events.count; i++) {
        if (space_is_strict(subject->space, taken->events.items[i].condition))
            all = sym_and(all, taken->events.items[i].condition);
    }
    return all;
}

static sym strict_part(const survey *subject, const path *taken)
{
    return sym_and(strict_events(subject, taken),
                   taken->limits ? taken->limits->on_strict_dims : sym_const(1));
}

static bool starts_later(const path *a, const path *b)
{
    for (int i = 0; i < a->example.count && i < b->example.count; i++) {
        if (a->example.items[i] != b->example.items[i])
            return a->example.items[i] > b->example.items[i];
    }
    return false;
}

/* The sizes of as many paths as the limit allows, and failing that, of the first. */
static void propose_some_paths(const survey *subject, declarations_vec *fixes)
{
    const path *first = subject->paths.items[0];
    const path *last = first;
    for (int i = 1; i < subject->paths.count; i++) {
        first = starts_later(first, subject->paths.items[i]) ? subject->paths.items[i] : first;
        last = starts_later(subject->paths.items[i], last) ? subject->paths.items[i] : last;
    }
    sym_vec regions = {0};
    for (int i = 0; i < subject->paths.count; i++) {
        if (subject->paths.items[i] != last || subject->end != SURVEY_TOO_MANY_PATHS)
            VEC_PUSH(scratch(), &regions, strict_part(subject, subject->paths.items[i]));
    }
    if (regions.count > 1)
        propose(subject, sym_any(regions.items, regions.count), true, fixes);
    propose(subject, strict_part(subject, first), false, fixes);
}

static declarations with_dim_fixed(const survey *subject, const verdict *failed)
{
    declarations fix = declarations_copy(scratch(), &subject->space->declarations);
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

declarations_vec fixes_for_verdict(const survey *subject, const verdict *failed)
{
    declarations_vec fixes = {0};
    if (failed->constant) {
        VEC_PUSH(scratch(), &fixes, with_dim_fixed(subject, failed));
        return fixes;
    }
    if (subject->paths.count == 0)
        return fixes;
    sym valid = sym_const(1);
    for (int i = 0; i < subject->hazards.count; i++) {
        const hazard *each = &subject->hazards.items[i];
        valid = sym_and(valid, sym_implies(each->guards, each->requirement.condition));
    }
    for (int i = 0; i < subject->paths.count; i++) {
        const path *each = subject->paths.items[i];
        if (each->limits)
            valid = sym_and(valid, subject->paths.count == 1
                                       ? each->limits->on_strict_dims
                                       : sym_implies(strict_events(subject, each),
                                                     each->limits->on_strict_dims));
    }
    if (subject->end == SURVEY_WHOLE)
        propose(subject, valid, subject->paths.count > 1, &fixes);
    if (subject->end != SURVEY_WHOLE || subject->paths.count > 1)
        propose_some_paths(subject, &fixes);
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

static declarations loosened(const space *dims, bool releases)
{
    declarations list = declarations_copy(scratch(), &dims->declarations);
    const int64_t *example = space_example(dims);
    list.assumptions.count = 0;
    for (int i = 0; i < dims->declared.count; i++) {
        const guard *stated = &dims->declared.items[i];
        bool holds = condition_holds(stated->condition, example);
        declaration *own = stated->dim ? declarations_find(&list, stated->dim) : NULL;
        if (!own && holds)
            VEC_PUSH(scratch(), &list.assumptions, stated->text);
        if (!own || holds)
            continue;
        int64_t size = space_find_dim(dims, own->name)->example;
        if (releases || size < 0 || !declaration_has_bounds(own))
            *own = (declaration){.name = own->name, .kind = DECLARED_FREE};
        else
            admit_size(own, size);
    }
    return list;
}

declarations fix_to_admit_example(const space *dims)
{
    return loosened(dims, false);
}

declarations declarations_released_for_example(const space *dims)
{
    return loosened(dims, true);
}
