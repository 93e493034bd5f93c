#include "guards/survey/survey.h"

#include "base/error.h"
#include "base/integer.h"
#include "guards/survey/frontier.h"

/* The limit on traces at sizes that the model refuses. Each distinct failure takes one trace, and
 * complete paths do not count. */
#define MAX_REFUSALS 64
/* After this many refusals in a row, all dims are raised together. */
#define REFUSALS_BEFORE_RAISING_ALL 8
#define LARGEST_RAISED_SIZE 4096

bool survey_follows(const survey *subject, const guard *predicate)
{
    const space *dims = subject->space;
    if (predicate->kind != SYM_GUARD)
        return false;
    if (dims->declarations.cover && !subject->has_dropped_declarations)
        return space_count_dims(dims, predicate->condition, DIM_ELEMENT) == 0;
    return space_is_strict(dims, predicate->condition);
}

/* Non-strict dims keep their example sizes if they can. Otherwise they avoid 0 and 1, where models
 * take their rare branches. `choice` 0 asks for the examples, 1 for sizes of at least 2, and 2 for
 * sizes of at least 1. */
static sym preference(const space *dims, int choice)
{
    sym wanted = sym_const(1);
    for (int i = 0; choice < 3 && i < dims->dims.count; i++) {
        const dim *each = &dims->dims.items[i];
        if (each->mode == DIM_STRICT || each->mode == DIM_STATIC)
            continue;
        wanted = sym_and(wanted, choice == 0 ? sym_eq(each->symbol, sym_const(each->example))
                                             : sym_ge(each->symbol, sym_const(3 - choice)));
    }
    return wanted;
}

static sym_answer pick_sizes(const space *dims, sym among, int64_t **point)
{
    sym_answer answer = space_first(dims, among, point);
    for (int choice = 0; answer == SYM_POSSIBLE && choice < 3; choice++) {
        int64_t *preferred = NULL;
        sym wanted = preference(dims, choice);
        if (condition_holds(wanted, *point) && choice == 0)
            break;
        if (space_first(dims, sym_and(among, wanted), &preferred) == SYM_POSSIBLE) {
            *point = preferred;
            break;
        }
    }
    return answer;
}

/* A trace stops at the first dim that is too small, so raising one at a time would take a trace for
 * each. This raises them all to the power of 2 that the latest one needed, within their bounds. */
static int64_t *raised_together(const survey *subject, const int64_t *point)
{
    const space *dims = subject->space;
    const guard_vec *predicates = &subject->refused->predicates;
    sym_symbol_vec blamed = {0};
    sym_collect(scratch(), predicates->items[predicates->count - 1].condition, &blamed);
    int64_t size = 1;
    for (int i = 0; i < blamed.count; i++) {
        while (size < int_min(point[blamed.items[i]->id], LARGEST_RAISED_SIZE))
            size *= 2;
    }
    int64_t *raised = ARENA_COPY(scratch(), int64_t, point, dims->dims.count);
    for (int id = 0; id < dims->dims.count; id++) {
        const dim *each = &dims->dims.items[id];
        const declaration *own = declarations_find(&dims->declarations, each->name);
        int64_t max = own && declaration_has_bounds(own) ? own->max : DG_UNBOUNDED;
        if (each->mode != DIM_STATIC && each->mode != DIM_ELEMENT)
            raised[id] = int_max(point[id], int_min(size, max));
    }
    return raised;
}

static sym_answer pick_example(const survey *subject, frontier *remaining, int refusals_in_a_row)
{
    int64_t *point = NULL;
    sym_answer answer = frontier_next(remaining, &point);
    if (answer != SYM_POSSIBLE)
        return answer;
    if (refusals_in_a_row >= REFUSALS_BEFORE_RAISING_ALL) {
        int64_t *raised = raised_together(subject, point);
        point = frontier_has(remaining, raised) ? raised : point;
    }
    space_set_example(subject->space, point, subject->space->dims.count);
    return answer;
}

static path *trace_example(const survey *subject)
{
    path *found = subject->trace(false, subject->context);
    /* If the bounds make a requirement false everywhere, it folds away. A bare trace recovers
     * it. */
    if (found->error && !found->failed_last && subject->space->declared.count > 0) {
        path *bare = subject->trace(true, subject->context);
        found = bare->failed_last ? bare : found;
    }
    if (found->error && !found->failed_last) {
        guard never = {SYM_REQUIREMENT, sym_const(0), .where = found->error->where,
                       .why = found->error->message};
        VEC_PUSH(scratch(), &found->predicates, never);
    }
    for (int i = 0; i < subject->space->dims.count; i++)
        VEC_PUSH(scratch(), &found->example, subject->space->dims.items[i].example);
    return found;
}

/* Splits `b == 0 or s <= 512` into the strict part, which is returned, and the case of an empty
 * input, `*empty_case`. A model is not valid for s > 512 just because its undeclared batch might be
 * 0. */
static sym without_empty_case(const space *dims, sym condition, sym *empty_case)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (atom && atom->kind == SYM_OR) {
        sym first = without_empty_case(dims, atom->a, empty_case);
        return sym_or(first, without_empty_case(dims, atom->b, empty_case));
    }
    if (!atom || atom->kind != SYM_EQ || !sym_as_symbol(atom->a) ||
        space_is_strict(dims, condition))
        return condition;
    *empty_case = sym_or(*empty_case, condition);
    return sym_const(0);
}

/* Removes the path's sizes from the frontier, and records its hazards. Returns whether its last
 * predicate is a hazard. */
static bool account_for(survey *subject, const path *traced, frontier *remaining)
{
    sym reached = sym_const(1);
    sym strict_guards = sym_const(1);
    sym_vec elsewhere = {0};     /* Sizes that leave the path at a guard that is followed. */
    sym branches = sym_const(1); /* The predicates so far that are not requirements. */
    /* For each requirement, that the earlier branches imply it. Earlier requirements are left out
     * of the premise, since they would link all their dims in the solver. */
    sym_vec met = {0};
    /* A constant false requirement may be due to earlier predicates on strict dims. */
    bool any_strict = false;
    bool is_hazard = false;
    for (int i = 0; i < traced->predicates.count; i++) {
        const guard *predicate = &traced->predicates.items[i];
        guard core = *predicate;
        sym empty_case = sym_const(0);
        if (predicate->kind == SYM_REQUIREMENT)
            core.condition = without_empty_case(subject->space, predicate->condition, &empty_case);
        bool is_strict = predicate->condition.expr ? space_is_strict(subject->space, core.condition)
                                                   : any_strict;
        any_strict = any_strict || is_strict;
        is_hazard = is_strict && predicate->kind == SYM_REQUIREMENT;
        if (is_hazard)
            VEC_PUSH(scratch(), &subject->hazards,
                     (hazard){core, sym_and(reached, sym_not(empty_case)), strict_guards});
        if (predicate->kind == SYM_REQUIREMENT)
            VEC_PUSH(scratch(), &met, sym_implies(branches, predicate->condition));
        else
            branches = sym_and(branches, predicate->condition);
        if (survey_follows(subject, predicate))
            VEC_PUSH(scratch(), &elsewhere, sym_and(reached, sym_not(predicate->condition)));
        if (is_strict && predicate->kind == SYM_GUARD)
            strict_guards = sym_and(strict_guards, predicate->condition);
        reached = sym_and(reached, predicate->condition);
    }
    if (traced->error) {
        elsewhere = (sym_vec){0};
        VEC_PUSH(scratch(), &elsewhere, sym_all(met.items, met.count));
    }
    frontier_keep(remaining, &elsewhere);
    return is_hazard;
}

dg_error survey_refusal(const survey *subject, const path *refused)
{
    const guard *last = &refused->predicates.items[refused->predicates.count - 1];
    dg_error error = *refused->error;
    if (refused->failed_last) {
        error.message =
            arena_format(scratch(), "%s: %s is false at %s", last->why, guard_text(last),
                         sym_values_text(last->condition, refused->example.items));
        int64_t *point = space_example(subject->space);
        for (int i = 0; i < refused->example.count; i++)
            point[i] = refused->example.items[i];
        space_describe_point(subject->space, last->condition, point, &error);
    }
    return error;
}

_Noreturn static void raise_refusal(const survey *subject, const path *refused)
{
    dg_error error = survey_refusal(subject, refused);
    raise_described(&error);
}

static survey_end trace_until_done(survey *subject)
{
    frontier *remaining = frontier_new(subject->space, pick_sizes);
    for (int traces = 0, refusals_in_a_row = 0;; traces++) {
        bool is_call = traces == 0 && subject->has_example;
        sym_answer answer =
            is_call ? SYM_POSSIBLE : pick_example(subject, remaining, refusals_in_a_row);
        if (answer != SYM_POSSIBLE)
            return answer == SYM_NEVER ? SURVEY_COMPLETE : SURVEY_UNDECIDED;
        if (traces - subject->paths.count > MAX_REFUSALS)
            return SURVEY_UNDECIDED;
        path *traced = trace_example(subject);
        bool ends_in_hazard = account_for(subject, traced, remaining);
        if (traced->error && is_call && !ends_in_hazard)
            raise_refusal(subject, traced);
        refusals_in_a_row = traced->error ? refusals_in_a_row + 1 : 0;
        if (traced->error)
            subject->refused = traced;
        else
            VEC_PUSH(scratch(), &subject->paths, traced);
        if (subject->paths.count > subject->max_paths)
            return SURVEY_TOO_MANY_PATHS;
    }
}

void survey_run(survey *subject)
{
    subject->end = trace_until_done(subject);
    if (subject->paths.count == 0 && subject->hazards.count == 0 && subject->refused)
        raise_refusal(subject, subject->refused);
}
