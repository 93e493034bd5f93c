#include "guards/verdict/verdict.h"

#include <inttypes.h>

#include "base/error.h"
#include "guards/risks/limits.h"
#include "guards/space/points.h"
#include "guards/verdict/hazards.h"

static dg_error error_at(const survey *surveyed, dg_status kind, const guard *cause,
                         const int64_t *point, const char *message)
{
    dg_error error = {.kind = kind, .message = message, .where = cause->where};
    if (point)
        space_describe_point(surveyed->space, cause->condition, point, &error);
    return error;
}

static dg_error unproven(const survey *surveyed, const guard *cause)
{
    return error_at(surveyed, DG_ERROR_UNPROVEN, cause, NULL,
                    arena_format(scratch(),
                                 "%s: the solver can neither prove that %s at every declared size "
                                 "nor find a size where it fails",
                                 cause->why, guard_text(cause)));
}

/* The limits of the path on which data fails first, or NULL. */
static const path_limits *first_failing_data(const survey *surveyed)
{
    const path_limits *first = NULL;
    for (int i = 0; i < surveyed->paths.count; i++) {
        const path_limits *each = surveyed->paths.items[i]->limits;
        if (each && each->failing &&
            (!first || points_precede(surveyed->space, each->failing, first->failing)))
            first = each;
    }
    return first;
}

static dg_error judge_requirements(const survey *surveyed)
{
    hazard_outcome outcome = hazards_first_failure(surveyed);
    const guard *failed = outcome.failed;
    const int64_t *first = outcome.point;
    const path_limits *data = first_failing_data(surveyed);
    if (data && (!first || points_precede(surveyed->space, data->failing, first)))
        return error_at(surveyed, DG_ERROR_CONSTRAINT_VIOLATION, &data->failed, data->failing,
                        data->failed.why);
    if (!failed)
        return outcome.undecided ? unproven(surveyed, outcome.undecided) : (dg_error){0};
    const char *message = failed->why;
    if (failed->condition.expr)
        message = arena_format(scratch(), "%s: %s is false at %s", failed->why, guard_text(failed),
                               sym_values_text(failed->condition, first));
    return error_at(surveyed, DG_ERROR_CONSTRAINT_VIOLATION, failed, first, message);
}

static const path *path_of(const survey *surveyed, const int64_t *point)
{
    for (int i = 0; i < surveyed->paths.count; i++) {
        if (!guards_first_failed(&surveyed->paths.items[i]->predicates, point))
            return surveyed->paths.items[i];
    }
    return surveyed->paths.items[0];
}

static sym followed_guards(const survey *surveyed, const path *taken)
{
    sym all = sym_const(1);
    for (int i = 0; i < taken->predicates.count; i++) {
        if (survey_follows(surveyed, &taken->predicates.items[i]))
            all = sym_and(all, taken->predicates.items[i].condition);
    }
    return all;
}

/* The path's first guard that the survey follows, or NULL. If `failed_at` is not NULL, the guard
 * must also be false there. */
static const guard *first_followed_guard(const survey *surveyed, const path *taken,
                                         const int64_t *failed_at)
{
    for (int i = 0; i < taken->predicates.count; i++) {
        const guard *predicate = &taken->predicates.items[i];
        if (survey_follows(surveyed, predicate) &&
            !(failed_at && condition_holds(predicate->condition, failed_at)))
            return predicate;
    }
    return NULL;
}

/* Whether the dims that `about` mentions have the point's sizes throughout the subspace. */
static bool is_only_point(const survey *surveyed, sym subspace, sym about, const int64_t *point)
{
    sym same = sym_const(1);
    for (int i = 0; i < surveyed->space->dims.count; i++) {
        sym symbol = surveyed->space->dims.items[i].symbol;
        if (sym_uses(about, sym_as_symbol(symbol)))
            same = sym_and(same, sym_eq(symbol, sym_const(point[i])));
    }
    return sym_entails(subspace, same);
}

/* The error for bounds that need too many paths. The counterexample is the first size that takes a
 * different path from the smallest size. But if only the smallest size is alone on its path, it is
 * the counterexample. */
static dg_error judge_branches(const survey *surveyed)
{
    sym domain = space_domain(surveyed->space);
    int64_t *points[2] = {NULL, NULL};
    space_first(surveyed->space, domain, &points[0]);
    const path *first_path = path_of(surveyed, points[0]);
    sym stays = followed_guards(surveyed, first_path);
    const guard *branch = first_followed_guard(surveyed, first_path, NULL);
    ENSURE(branch);
    if (space_first(surveyed->space, sym_and(domain, stays), &points[0]) != SYM_POSSIBLE ||
        space_first(surveyed->space, sym_and(domain, sym_not(stays)), &points[1]) != SYM_POSSIBLE)
        return unproven(surveyed, branch);
    branch = first_followed_guard(surveyed, first_path, points[1]);
    sym condition = branch->condition;
    bool first_is_outlier =
        is_only_point(surveyed, sym_and(domain, stays), condition, points[0]) &&
        !is_only_point(surveyed,
                       sym_and(domain, followed_guards(surveyed, path_of(surveyed, points[1]))),
                       condition, points[1]);
    const int64_t *outlier = points[!first_is_outlier];
    const char *sides = arena_format(scratch(), "%s: %s holds at %s but not at %s", branch->why,
                                     sym_text(first_is_outlier ? condition : sym_not(condition)),
                                     sym_values_text(condition, outlier),
                                     sym_values_text(condition, points[first_is_outlier]));
    if (!surveyed->space->declarations.cover)
        return error_at(surveyed, DG_ERROR_CONSTRAINT_VIOLATION, branch, outlier,
                        arena_format(scratch(), "one variant cannot serve the bounds; %s", sides));
    return error_at(surveyed, DG_ERROR_VARIANT_LIMIT, branch, outlier,
                    arena_format(scratch(), "covering the bounds takes more than %d variant%s; %s",
                                 surveyed->max_paths, surveyed->max_paths == 1 ? "" : "s", sides));
}

const guard *predicate_that_fixes(const space *dims, const path *taken, const dim *tested)
{
    int id = sym_as_symbol(tested->symbol)->id;
    sym fixed = sym_eq(tested->symbol, sym_const(taken->example.items[id]));
    sym known = space_domain(dims);
    if (taken->predicates.count == 0 || sym_entails(known, fixed) ||
        !sym_entails(sym_and(known, guards_all(&taken->predicates)), fixed))
        return NULL;
    /* A predicate on other dims, such as that none is empty, may complete the proof but is not the
     * cause. */
    for (int i = 0; i < taken->predicates.count; i++) {
        if (!sym_uses(taken->predicates.items[i].condition, sym_as_symbol(tested->symbol)))
            known = sym_and(known, taken->predicates.items[i].condition);
    }
    for (int i = 0;; i++) {
        known = sym_and(known, taken->predicates.items[i].condition);
        if (i + 1 == taken->predicates.count || sym_entails(known, fixed))
            return &taken->predicates.items[i];
    }
}

/* If every path fixes the dim to the same size, the predicate that does so on the first path. */
static const guard *predicate_that_always_fixes(const survey *surveyed, int id)
{
    const guard *cause = NULL;
    for (int i = surveyed->paths.count - 1; i >= 0; i--) {
        const path *each = surveyed->paths.items[i];
        cause = predicate_that_fixes(surveyed->space, each, &surveyed->space->dims.items[id]);
        if (!cause || each->example.items[id] != surveyed->paths.items[0]->example.items[id])
            return NULL;
    }
    return cause;
}

/* A counterexample for a dim that became a constant, or NULL. For a requirement it is the first
 * size that fails. For a guard, other sizes may work, so it is the path's own size. */
static const int64_t *counterexample_for_constant(const survey *surveyed, const guard *cause,
                                                  const dim *constant)
{
    const space *dims = surveyed->space;
    const path *taken = surveyed->paths.items[0];
    sym wanted = cause->kind == SYM_GUARD
                     ? guards_all(&taken->predicates)
                     : sym_and(sym_not(cause->condition), sym_ge(constant->symbol, sym_const(1)));
    int64_t *point = NULL;
    return space_first(dims, sym_and(space_domain(dims), wanted), &point) == SYM_POSSIBLE ? point
                                                                                          : NULL;
}

static verdict judge_relaxed_dims(const survey *surveyed)
{
    for (int id = 0; id < surveyed->space->dims.count; id++) {
        const dim *each = &surveyed->space->dims.items[id];
        const guard *cause =
            each->mode == DIM_RELAXED ? predicate_that_always_fixes(surveyed, id) : NULL;
        if (!cause)
            continue;
        const char *message = arena_format(
            scratch(),
            "the dim '%s' is declared dynamic, but %s makes it the constant %" PRId64 " (%s)",
            each->name, guard_text(cause), surveyed->paths.items[0]->example.items[id], cause->why);
        const int64_t *point = counterexample_for_constant(surveyed, cause, each);
        return (verdict){error_at(surveyed, DG_ERROR_CONSTRAINT_VIOLATION, cause, point, message),
                         each, surveyed->paths.items[0]->example.items[id]};
    }
    return (verdict){0};
}

static dg_error judge_undecided(const survey *surveyed)
{
    for (int i = 0; i < surveyed->paths.count; i++) {
        const path *each = surveyed->paths.items[i];
        const guard *branch = first_followed_guard(surveyed, each, NULL);
        if (surveyed->end == SURVEY_UNDECIDED && branch)
            return unproven(surveyed, branch);
    }
    if (surveyed->end == SURVEY_COMPLETE && surveyed->paths.count == 0 && surveyed->refused)
        return survey_refusal(surveyed, surveyed->refused);
    if (surveyed->end == SURVEY_UNDECIDED || surveyed->paths.count == 0)
        return (dg_error){DG_ERROR_UNPROVEN,
                          .message = "the solver cannot find a size that the declarations "
                                     "allow and the model accepts"};
    return (dg_error){0};
}

verdict verdict_of(const survey *surveyed)
{
    dg_error error = judge_requirements(surveyed);
    bool has_too_many_paths = surveyed->space->declarations.cover
                                  ? surveyed->end == SURVEY_TOO_MANY_PATHS
                                  : surveyed->paths.count > 1;
    if (error.kind == DG_OK && has_too_many_paths)
        error = judge_branches(surveyed);
    if (error.kind == DG_OK)
        error = judge_undecided(surveyed);
    return error.kind == DG_OK ? judge_relaxed_dims(surveyed) : (verdict){.error = error};
}

static verdict unproven_verdict(const char *where, const char *what)
{
    const char *message = arena_format(scratch(), "%s; calls still run, and each is checked", what);
    return (verdict){.error = {DG_ERROR_UNPROVEN, message, .where = where}};
}

/* A check that is left to the caller counts as proven only if some data passes it. */
static verdict judge_data_preconditions(const survey *surveyed, const path *taken)
{
    int64_t *point = NULL;
    sym subspace = sym_and(taken->risks->subspace, guards_all(&taken->limits->limits));
    const risk *never_passed = risk_never_passed(taken->risks, subspace, &point);
    if (!never_passed)
        return (verdict){0};
    verdict result = unproven_verdict(
        never_passed->assertion.where,
        arena_format(scratch(), "%s: all the data that was tried fails at these sizes",
                     never_passed->assertion.why));
    space_describe_point(surveyed->space, sym_const(1), point, &result.error);
    return result;
}

verdict verdict_on_undecided(const survey *surveyed)
{
    for (int i = 0; i < surveyed->paths.count; i++) {
        const path *taken = surveyed->paths.items[i];
        const guard *unproven = &taken->limits->unproven;
        if (unproven->why)
            return unproven_verdict(
                unproven->where,
                arena_format(scratch(),
                             "%s: this is proven only where %s, though no data was "
                             "found that fails elsewhere",
                             unproven->why, guard_text(unproven)));
        for (int k = 0; k < taken->risks->list.count; k++) {
            const risk *each = &taken->risks->list.items[k];
            const assertion_sources *sources = &each->sources;
            if (each->is_undecided &&
                risk_dims(surveyed->space, sources->has_data ? &sources->scaling : &sources->dims,
                          true)
                        .count > 0)
                return unproven_verdict(
                    each->assertion.where,
                    arena_format(scratch(),
                                 "%s: this depends on the dims by steps that no proof "
                                 "follows over these bounds",
                                 each->assertion.why));
        }
        verdict result = judge_data_preconditions(surveyed, taken);
        if (result.error.kind != DG_OK)
            return result;
    }
    return (verdict){0};
}

dg_error out_of_bounds_error(const space *dims, const guard *failed, const int64_t *point)
{
    bool fits = sym_evaluate(failed->condition, point, &(int64_t){0});
    dg_error error = {
        .kind = DG_ERROR_CONSTRAINT_VIOLATION,
        .message =
            arena_format(scratch(), "the call has %s, which %s what is %s",
                         sym_values_text(failed->condition, point),
                         fits ? "is outside" : "overflows 64 bits in computing", failed->why),
        .where = failed->where,
    };
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), failed->condition, &symbols);
    if (!error.where && symbols.count > 0)
        error.where = dims->dims.items[symbols.items[0]->id].where;
    space_describe_point(dims, failed->condition, point, &error);
    return error;
}
