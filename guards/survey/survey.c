#include "guards/survey/survey.h"

#include "base/error.h"
#include "base/integer.h"
#include "guards/survey/frontier.h"

/* The limit on traces at sizes that the model refuses. Each distinct failure takes one trace, and
 * complete paths do not count. */
#define MAX_REFUSALS 64
/* After this many refusals in a row, all dims are increased together. */
#define REFUSALS_BEFORE_INCREASING_ALL 8
#define LARGEST_INCREASED_SIZE 4096

bool survey_follows(const survey *surveyed, const guard *predicate)
{
    const space *dims = surveyed->space;
    if (predicate->kind != SYM_GUARD)
        return false;
    if (dims->declarations.cover && !surveyed->has_dropped_declarations)
        return space_count_dims(dims, predicate->condition, DIM_ELEMENT) == 0;
    return space_is_strict(dims, predicate->condition);
}

/* Non-strict dims keep their example sizes if they can. Otherwise they avoid 0 and 1, where models
 * take their rare branches. `level` 0 asks for the examples, 1 for sizes of at least 2, and 2 for
 * sizes of at least 1. */
static sym preferred_sizes(const space *dims, int level)
{
    sym wanted = sym_const(1);
    for (int i = 0; level < 3 && i < dims->dims.count; i++) {
        const dim *each = &dims->dims.items[i];
        if (each->mode == DIM_STRICT || each->mode == DIM_STATIC)
            continue;
        wanted = sym_and(wanted, level == 0 ? sym_eq(each->symbol, sym_const(each->example))
                                            : sym_ge(each->symbol, sym_const(3 - level)));
    }
    return wanted;
}

static sym_answer pick_sizes(const space *dims, sym among, int64_t **point)
{
    sym_answer answer = space_first(dims, among, point);
    for (int level = 0; answer == SYM_POSSIBLE && level < 3; level++) {
        int64_t *preferred = NULL;
        sym wanted = preferred_sizes(dims, level);
        if (condition_holds(wanted, *point) && level == 0)
            break;
        if (space_first(dims, sym_and(among, wanted), &preferred) == SYM_POSSIBLE) {
            *point = preferred;
            break;
        }
    }
    return answer;
}

/* A trace stops at the first dim that is too small, so increasing one at a time would take a trace
 * for each. This increases them all to the power of 2 that the latest one needed, within their
 * bounds. */
static int64_t *increased_together(const survey *surveyed, const int64_t *point)
{
    const space *dims = surveyed->space;
    const guard_vec *predicates = &surveyed->refused->predicates;
    sym_symbol_vec blamed = {0};
    sym_collect(scratch(), predicates->items[predicates->count - 1].condition, &blamed);
    int64_t size = 1;
    for (int i = 0; i < blamed.count; i++) {
        while (size < int_min(point[blamed.items[i]->id], LARGEST_INCREASED_SIZE))
            size *= 2;
    }
    int64_t *increased = ARENA_COPY(scratch(), int64_t, point, dims->dims.count);
    for (int id = 0; id < dims->dims.count; id++) {
        const dim *each = &dims->dims.items[id];
        const declaration *stated = declarations_find(&dims->declarations, each->name);
        int64_t max = stated && declaration_has_bounds(stated) ? stated->max : DG_UNBOUNDED;
        if (each->mode != DIM_STATIC && each->mode != DIM_ELEMENT)
            increased[id] = int_max(point[id], int_min(size, max));
    }
    return increased;
}

static sym_answer pick_example(const survey *surveyed, frontier *remaining, int refusals_in_a_row)
{
    int64_t *point = NULL;
    sym_answer answer = frontier_next(remaining, &point);
    if (answer != SYM_POSSIBLE)
        return answer;
    if (refusals_in_a_row >= REFUSALS_BEFORE_INCREASING_ALL) {
        int64_t *increased = increased_together(surveyed, point);
        point = frontier_has(remaining, increased) ? increased : point;
    }
    space_set_example(surveyed->space, point, surveyed->space->dims.count);
    return answer;
}

static path *trace_example(const survey *surveyed)
{
    path *traced = surveyed->trace(false, surveyed->context);
    /* If the bounds make a requirement false everywhere, it folds away. A bare trace recovers
     * it. */
    if (traced->error && !traced->failed_last && surveyed->space->declared.count > 0) {
        path *bare = surveyed->trace(true, surveyed->context);
        traced = bare->failed_last ? bare : traced;
    }
    if (traced->error && !traced->failed_last) {
        guard never = {SYM_REQUIREMENT, sym_const(0), .where = traced->error->where,
                       .why = traced->error->message};
        VEC_PUSH(scratch(), &traced->predicates, never);
    }
    for (int i = 0; i < surveyed->space->dims.count; i++)
        VEC_PUSH(scratch(), &traced->example, surveyed->space->dims.items[i].example);
    return traced;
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
static bool record_path(survey *surveyed, const path *traced, frontier *remaining)
{
    sym reached = sym_const(1);
    sym strict_guards = sym_const(1);
    sym_vec still_to_trace = {0}; /* Sizes that leave the path at a guard that is followed. */
    sym branches = sym_const(1);  /* The predicates so far that are not requirements. */
    /* For each requirement, the condition that the earlier branches imply it. Earlier requirements
     * are left out of the premise, since they would link all their dims in the solver. */
    sym_vec met = {0};
    /* A constant false requirement may be due to earlier predicates on strict dims. */
    bool any_strict = false;
    bool is_hazard = false;
    for (int i = 0; i < traced->predicates.count; i++) {
        const guard *predicate = &traced->predicates.items[i];
        guard core = *predicate;
        sym empty_case = sym_const(0);
        if (predicate->kind == SYM_REQUIREMENT)
            core.condition = without_empty_case(surveyed->space, predicate->condition, &empty_case);
        bool is_strict = predicate->condition.expr
                             ? space_is_strict(surveyed->space, core.condition)
                             : any_strict;
        any_strict = any_strict || is_strict;
        is_hazard = is_strict && predicate->kind == SYM_REQUIREMENT;
        if (is_hazard)
            VEC_PUSH(scratch(), &surveyed->hazards,
                     (hazard){core, sym_and(reached, sym_not(empty_case)), strict_guards});
        if (predicate->kind == SYM_REQUIREMENT)
            VEC_PUSH(scratch(), &met, sym_implies(branches, predicate->condition));
        else
            branches = sym_and(branches, predicate->condition);
        if (survey_follows(surveyed, predicate))
            VEC_PUSH(scratch(), &still_to_trace, sym_and(reached, sym_not(predicate->condition)));
        if (is_strict && predicate->kind == SYM_GUARD)
            strict_guards = sym_and(strict_guards, predicate->condition);
        reached = sym_and(reached, predicate->condition);
    }
    /* A refused path removes only the sizes that reach one of its requirements and fail it. */
    if (traced->error) {
        still_to_trace = (sym_vec){0};
        VEC_PUSH(scratch(), &still_to_trace, sym_all(met.items, met.count));
    }
    frontier_restrict(remaining, &still_to_trace);
    return is_hazard;
}

dg_error survey_refusal(const survey *surveyed, const path *refused)
{
    const guard *last = &refused->predicates.items[refused->predicates.count - 1];
    dg_error error = *refused->error;
    if (refused->failed_last) {
        error.message =
            arena_format(scratch(), "%s: %s is false at %s", last->why, guard_text(last),
                         sym_values_text(last->condition, refused->example.items));
        int64_t *point = space_example(surveyed->space);
        for (int i = 0; i < refused->example.count; i++)
            point[i] = refused->example.items[i];
        space_describe_point(surveyed->space, last->condition, point, &error);
    }
    return error;
}

_Noreturn static void raise_refusal(const survey *surveyed, const path *refused)
{
    dg_error error = survey_refusal(surveyed, refused);
    raise_described(&error);
}

static survey_end trace_until_done(survey *surveyed)
{
    frontier *remaining = frontier_new(surveyed->space, pick_sizes);
    for (int traces = 0, refusals_in_a_row = 0;; traces++) {
        bool is_call = traces == 0 && surveyed->has_example;
        sym_answer answer =
            is_call ? SYM_POSSIBLE : pick_example(surveyed, remaining, refusals_in_a_row);
        if (answer != SYM_POSSIBLE)
            return answer == SYM_NEVER ? SURVEY_COMPLETE : SURVEY_UNDECIDED;
        if (traces - surveyed->paths.count > MAX_REFUSALS)
            return SURVEY_UNDECIDED;
        path *traced = trace_example(surveyed);
        bool ends_in_hazard = record_path(surveyed, traced, remaining);
        if (traced->error && is_call && !ends_in_hazard)
            raise_refusal(surveyed, traced);
        refusals_in_a_row = traced->error ? refusals_in_a_row + 1 : 0;
        if (traced->error)
            surveyed->refused = traced;
        else
            VEC_PUSH(scratch(), &surveyed->paths, traced);
        if (surveyed->paths.count > surveyed->max_paths)
            return SURVEY_TOO_MANY_PATHS;
    }
}

void survey_run(survey *surveyed)
{
    surveyed->end = trace_until_done(surveyed);
    if (surveyed->paths.count == 0 && surveyed->hazards.count == 0 && surveyed->refused)
        raise_refusal(surveyed, surveyed->refused);
}
