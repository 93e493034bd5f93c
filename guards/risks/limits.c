#include "guards/risks/limits.h"

#include "base/error.h"
#include "guards/risks/element_limits.h"
#include "guards/space/points.h"
#include "guards/space/simplest.h"
#include "symbolic/groups.h"

/* Loose value bounds can make a limit slightly too strict, so the first few sizes past it are each
 * tried. */
#define SIZES_TRIED_IN_TURN 12

typedef VEC(const risk *) risk_list;

/* The risks under one data-dependent branch, or one risk that is under none. */
typedef struct risk_group {
    risk_list risks;
    sym limit;
} risk_group;

typedef VEC(risk_group) risk_group_vec;

/* Among the data-dependent branches that enclose the risk, the one at index `depth`, or NULL. */
static const enclosing_body *data_branch_at(const risk *subject, int depth)
{
    const enclosing_body_vec *enclosing = &subject->assertion.enclosing;
    for (int i = 0; i < enclosing->count; i++) {
        if (enclosing->items[i].key && depth-- == 0)
            return &enclosing->items[i];
    }
    return NULL;
}

static risk_group_vec groups_of(const risk_list *risks, int depth)
{
    VEC(risk_list *) lists = {0};
    map by_key = {0};
    for (int i = 0; i < risks->count; i++) {
        const enclosing_body *entry = data_branch_at(risks->items[i], depth);
        void **slot = map_at_pointer(scratch(), &by_key, entry ? entry->key : risks->items[i]);
        if (!*slot)
            VEC_PUSH(scratch(), &lists, *slot = ARENA_NEW(scratch(), risk_list));
        VEC_PUSH(scratch(), (risk_list *)*slot, risks->items[i]);
    }
    risk_group_vec groups = {0};
    for (int i = 0; i < lists.count; i++)
        VEC_PUSH(scratch(), &groups, (risk_group){.risks = *lists.items[i]});
    return groups;
}

/* The branch's risks on one side. `*avoidable` receives that side's `avoidable` condition. */
static risk_list risks_on_side(const risk_group *branch, int depth, bool side, sym *avoidable)
{
    risk_list side_risks = {0};
    *avoidable = sym_const(1);
    for (int i = 0; i < branch->risks.count; i++) {
        const enclosing_body *entry = data_branch_at(branch->risks.items[i], depth);
        if (entry->side == side) {
            VEC_PUSH(scratch(), &side_risks, branch->risks.items[i]);
            *avoidable = entry->avoidable;
        }
    }
    return side_risks;
}

/* A callback that gives the condition under which one risk passes. */
typedef struct pass_criterion {
    sym (*passes)(const risk *subject, void *context);
    void *context;
} pass_criterion;

static sym all_pass(const risk_list *risks, int depth, const pass_criterion *criterion);

/* The condition that the group passes. For a branch, some side must pass, and so must a side that
 * data cannot avoid. */
static sym group_passes(const risk_group *subject, int depth, const pass_criterion *criterion)
{
    if (!data_branch_at(subject->risks.items[0], depth))
        return criterion->passes(subject->risks.items[0], criterion->context);
    sym passes[2];
    sym avoidable[2];
    for (int side = 0; side < 2; side++) {
        risk_list side_risks = risks_on_side(subject, depth, side, &avoidable[side]);
        passes[side] = all_pass(&side_risks, depth + 1, criterion);
    }
    return sym_and(sym_or(passes[0], passes[1]),
                   sym_and(sym_or(passes[0], avoidable[0]), sym_or(passes[1], avoidable[1])));
}

static sym all_pass(const risk_list *risks, int depth, const pass_criterion *criterion)
{
    risk_group_vec groups = groups_of(risks, depth);
    sym *each = ARENA_ARRAY(scratch(), sym, groups.count);
    for (int i = 0; i < groups.count; i++)
        each[i] = group_passes(&groups.items[i], depth, criterion);
    return sym_all(each, groups.count);
}

static sym within_limit(const risk *subject, void *unused)
{
    (void)unused;
    return sym_and(sym_implies(subject->assertion.reached, subject->may_pass), subject->limit);
}

static sym passes_for_some_data(const risk *subject, void *unused)
{
    (void)unused;
    return subject->may_pass;
}

static sym within_limit_unless_typical(const risk *subject, void *unused)
{
    return subject->assumes_typical_inputs ? subject->may_pass : within_limit(subject, unused);
}

/* Trials of a group at one point. A limit counts only if some data actually fails. */
typedef struct group_trial {
    path_risks *risks;
    const risk_group *subject;
    const int64_t *point;
    struct failure {
        const risk *blamed; /* The first risk that failed. */
        const char *data;   /* The data on which it failed. */
    } at_point, latest;     /* `latest` is the last failure that failed the whole group. */
    bool is_limit_loose;    /* Sizes past the limit passed first, so the limit is loose. */
    const int64_t *passed;  /* The first of those sizes. */
    bool is_untried;        /* The first size past the limit took too much work to run. */
} group_trial;

static sym passes_trial(const risk *subject, void *context)
{
    group_trial *t = context;
    const char *data = subject->sources.has_data ? "whatever the data" : NULL;
    bool fails = !condition_holds(subject->may_pass, t->point);
    if (!fails && !condition_holds(subject->limit, t->point)) {
        trial_outcome outcome = risk_run_trial(t->risks, subject, t->point, &data);
        fails = outcome == OUTCOME_FAILS;
        t->is_untried |= outcome == OUTCOME_UNKNOWN && !t->is_limit_loose;
    }
    if (fails && !t->at_point.blamed)
        t->at_point = (struct failure){subject, data};
    return sym_const(!fails);
}

static bool fails_at(const int64_t *point, void *context)
{
    group_trial *t = context;
    t->point = point;
    t->at_point.blamed = NULL;
    bool fails =
        !condition_holds(group_passes(t->subject, 0, &(pass_criterion){passes_trial, t}), point);
    if (fails)
        t->latest = t->at_point;
    return fails;
}

/* `beyond` may leave out the conjuncts of the path's subspace that are on unrelated dims. */
static sym_answer first_beyond(const path_risks *risks, sym beyond, int64_t **point)
{
    const space *dims = risks->survey->space;
    return risks->first ? points_first_from(dims, risks->first, beyond, point)
                        : points_first(dims, sym_and(risks->subspace, beyond), point);
}

/* The first point in `beyond` at which a trial fails, or NULL. It tries the first few sizes, then
 * bisects from the largest, and then tries sizes at which all data must fail. */
static int64_t *first_failing_point(group_trial *t, sym beyond)
{
    space *dims = t->risks->survey->space;
    sym_symbol_vec order = {0};
    sym_collect(scratch(), t->subject->limit, &order);
    order = risk_dims(dims, &order, true);
    int64_t *point = NULL;
    sym remaining = beyond;
    for (int i = 0; i < SIZES_TRIED_IN_TURN; i++) {
        if (first_beyond(t->risks, remaining, &point) != SYM_POSSIBLE)
            return NULL;
        if (fails_at(point, t))
            return point;
        t->passed = t->is_limit_loose ? t->passed : point;
        t->is_limit_loose = true;
        remaining = sym_and(beyond, points_after(&order, point));
    }
    remaining = sym_and(t->risks->subspace, remaining);
    point = points_last(dims, remaining, &order);
    if (point && fails_at(point, t))
        return points_bisect(dims, remaining, &order, point, fails_at, t);
    sym certain =
        sym_not(group_passes(t->subject, 0, &(pass_criterion){passes_for_some_data, NULL}));
    sym_answer answer =
        points_first(dims, sym_and(t->risks->subspace, sym_and(beyond, certain)), &point);
    return answer == SYM_POSSIBLE && fails_at(point, t) ? point : NULL;
}

/* The part of the condition that the point fails. */
static sym failed_part(space *dims, sym condition, const int64_t *point)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), points_simplified_if_nonempty(dims, condition), &parts);
    for (int i = 0; i < parts.count; i++) {
        if (!condition_holds(parts.items[i], point))
            return parts.items[i];
    }
    return condition;
}

static guard violation_at(const group_trial *t, const int64_t *point)
{
    const risk *blamed = t->latest.blamed;
    ENSURE(blamed);
    const assertion *check = &blamed->assertion;
    const enclosing_body *entry = data_branch_at(blamed, 0);
    space *dims = t->risks->survey->space;
    sym condition = failed_part(dims, within_limit(blamed, NULL), point);
    sym simpler = simplest_form(dims, points_nonempty(dims, condition), condition);
    if (sym_weight(simpler) < sym_weight(condition) && !condition_holds(simpler, point))
        condition = simpler;
    const char *message = check->why;
    if (condition.expr)
        message = arena_format(scratch(), "%s: %s is false at %s", message,
                               t->is_limit_loose ? "this" : sym_text(condition),
                               sym_values_text(condition, point));
    if (t->latest.data)
        message = arena_format(scratch(), "%s, %s", message, t->latest.data);
    const char *branch_where = entry ? entry->region->where : NULL;
    if (entry)
        message = arena_format(scratch(), "no side of %s runs; %s",
                               branch_where ? branch_where : "a branch", message);
    return (guard){SYM_ASSERTION, condition, check->where, .why = message};
}

/* Searches the sizes in `beyond`, which are past the group's limit, for the first that fails.
 * Returns whether those sizes must be excluded. */
static bool judge_beyond(path_risks *risks, const risk_group *subject, sym beyond,
                         path_limits *result)
{
    if (sym_solve(beyond, NULL) == SYM_NEVER)
        return false;
    group_trial t = {risks, .subject = subject};
    const int64_t *point = first_failing_point(&t, beyond);
    if (point &&
        (!result->failing || points_precede(risks->survey->space, point, result->failing))) {
        result->failing = point;
        result->failed = violation_at(&t, point);
        result->is_limit_loose = t.is_limit_loose;
    }
    /* Only a trial can show that a limit derived for typical inputs was too strict. */
    sym needed = t.is_untried ? subject->limit
                              : group_passes(subject, 0,
                                             &(pass_criterion){within_limit_unless_typical, NULL});
    bool is_unproven = !point && !sym_entails(sym_and(risks->subspace, beyond), needed);
    if (is_unproven && !result->unproven.why) {
        const assertion *check = &subject->risks.items[0]->assertion;
        sym_vec parts = {0};
        sym_conjuncts(scratch(), points_simplified_if_nonempty(risks->survey->space, needed),
                      &parts);
        parts = simplest_needed(risks->subspace, parts);
        result->unproven = (guard){SYM_ASSERTION, sym_all(parts.items, parts.count), check->where,
                                   .why = check->why};
    }
    bool is_limit_needed = point || is_unproven;
    if (is_limit_needed && t.passed &&
        (!result->excluded || points_precede(risks->survey->space, t.passed, result->excluded)))
        result->excluded = t.passed;
    return is_limit_needed;
}

/* The conjuncts that constrain strict dims alone, assuming that no input is empty. */
static sym strict_part(space *dims, sym condition)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), points_simplified_if_nonempty(dims, condition), &parts);
    sym all = sym_const(1);
    for (int i = 0; i < parts.count; i++) {
        sym each = parts.items[i];
        if (each.expr ? space_is_strict(dims, each) : space_has_strict_dims(dims))
            all = sym_and(all, each);
    }
    return all;
}

/* The sizes of the strict dims at which no sizes of the other dims satisfy all the limits. */
static sym infeasible_sizes(const space *dims, sym subspace, sym limits)
{
    sym_symbol_vec named = {0};
    sym_symbol_vec strict = {0};
    sym_collect(scratch(), limits, &named);
    for (int i = 0; i < named.count; i++) {
        if (space_is_strict(dims, named.items[i]->self))
            VEC_PUSH(scratch(), &strict, named.items[i]);
    }
    sym_vec dim_bounds = simplest_bounds(sym_and(subspace, limits), &strict, SYM_UNBOUNDED);
    return sym_not(sym_all(dim_bounds.items, dim_bounds.count));
}

/* Judges the limits that link strict dims to other dims. The other dims are chosen to meet as many
 * limits as possible, so that a failure is clearly due to the strict sizes. */
static void judge_linked_limits(path_risks *risks, const risk_group_vec *groups,
                                path_limits *result)
{
    const space *dims = risks->survey->space;
    sym limits = guards_all(&result->limits);
    sym nonempty = points_nonempty(dims, limits);
    if (sym_is(nonempty, 1))
        return;
    sym subspace = sym_and(risks->subspace, nonempty);
    sym outside = infeasible_sizes(dims, subspace, limits);
    sym infeasible = sym_and(subspace, outside);
    for (int i = groups->count - 1; i >= 0 && sym_solve(infeasible, NULL) == SYM_POSSIBLE; i--) {
        sym meeting = sym_and(infeasible, groups->items[i].limit);
        if (sym_solve(meeting, NULL) == SYM_POSSIBLE)
            infeasible = meeting;
        else if (judge_beyond(risks, &groups->items[i], infeasible, result))
            result->on_strict_dims = sym_and(result->on_strict_dims, sym_not(outside));
    }
}

/* Adds to `sides` the limits of each side of the branch, and of the branches nested in it. */
static void add_side_limits(const risk_group *branch, int depth, sym subspace, path_limits *result)
{
    for (int side = 1; side >= 0; side--) {
        risk_list side_risks = risks_on_side(branch, depth, side, &(sym){0});
        sym needs = all_pass(&side_risks, depth + 1, &(pass_criterion){within_limit, NULL});
        const enclosing_body *entry =
            side_risks.count > 0 ? data_branch_at(side_risks.items[0], depth) : NULL;
        if (entry && !sym_entails(subspace, needs))
            VEC_PUSH(scratch(), &result->sides,
                     (guard){SYM_ASSERTION, needs, entry->region->where,
                             .why = entry->body == 0 ? "then" : "else"});
        risk_group_vec inner = groups_of(&side_risks, depth + 1);
        for (int i = 0; i < inner.count; i++) {
            if (data_branch_at(inner.items[i].risks.items[0], depth + 1))
                add_side_limits(&inner.items[i], depth + 1, sym_and(subspace, needs), result);
        }
    }
}

static const char *limit_reason(const risk_group *subject)
{
    const risk *first = subject->risks.items[0];
    if (data_branch_at(first, 0))
        return "one side of the branch must run";
    return arena_format(scratch(), "%s%s", first->assertion.why,
                        first->assumes_typical_inputs ? ", with ordinary inputs" : "");
}

static risk_group_vec groups_with_limits(const path_risks *risks)
{
    risk_list all = {0};
    for (int i = 0; i < risks->list.count; i++)
        VEC_PUSH(scratch(), &all, &risks->list.items[i]);
    risk_group_vec groups = groups_of(&all, 0);
    for (int i = 0; i < groups.count; i++)
        groups.items[i].limit =
            group_passes(&groups.items[i], 0, &(pass_criterion){within_limit, NULL});
    return groups;
}

/* Each limit is tried at sizes where the earlier limits on its dims hold, as do the limits on
 * unrelated dims. */
bool limits_are_tight(const path *taken)
{
    const space *dims = taken->risks->survey->space;
    const guard_vec *limits = &taken->limits->limits;
    sym all = guards_all(limits);
    sym nonempty = sym_and(taken->risks->subspace, points_nonempty(dims, all));
    int64_t *start = NULL;
    if (limits->count == 0 || points_first(dims, sym_and(nonempty, all), &start) != SYM_POSSIBLE)
        return limits->count == 0;
    sym_vec parts = {0};
    for (int i = 0; i < limits->count; i++)
        VEC_PUSH(scratch(), &parts, limits->items[i].condition);
    sym_conjuncts(scratch(), nonempty, &parts);
    sym_groups linked = sym_groups_of(parts.items, parts.count);
    sym_vec *known = ARENA_ARRAY(scratch(), sym_vec, linked.count);
    for (int i = limits->count; i < parts.count; i++)
        VEC_PUSH(scratch(), &known[linked.group_of[i]], parts.items[i]);
    risk_group_vec groups = groups_with_limits(taken->risks);
    for (int i = 0, next = 0; i < groups.count && next < limits->count; i++) {
        const risk_group *each = &groups.items[i];
        if (!sym_same(each->limit, limits->items[next].condition))
            continue;
        sym_vec *premises = &known[linked.group_of[next++]];
        sym beyond = sym_and(sym_all(premises->items, premises->count), sym_not(each->limit));
        int64_t *point = NULL;
        sym_answer answer = points_first_from(dims, start, beyond, &point);
        if (answer == SYM_UNKNOWN ||
            (answer == SYM_POSSIBLE &&
             !fails_at(point, &(group_trial){taken->risks, .subject = each})))
            return false;
        VEC_PUSH(scratch(), premises, each->limit);
    }
    return true;
}

static path_limits limits_of_risks(path_risks *risks)
{
    space *dims = risks->survey->space;
    risk_group_vec groups = groups_with_limits(risks);
    risk_group_vec limiting = {0};
    path_limits result = {.on_strict_dims = sym_const(1)};
    int64_t *first = NULL;
    if (groups.count > 0 && points_first(dims, risks->subspace, &first) == SYM_POSSIBLE)
        risks->first = first;
    map seen = {0}; /* Each layer of a model repeats the same limits. */
    for (int i = 0; i < groups.count; i++) {
        risk_group each = groups.items[i];
        const enclosing_body *entry = data_branch_at(each.risks.items[0], 0);
        if (entry)
            add_side_limits(&each, 0, risks->subspace, &result);
        void **slot = map_at(scratch(), &seen, &each.limit, sizeof each.limit);
        if ((*slot && result.failing && !result.is_limit_loose) ||
            sym_entails(risks->subspace, each.limit))
            continue;
        sym subspace = sym_and(sym_related_conjuncts(risks->subspace, each.limit),
                               points_nonempty(dims, each.limit));
        sym strict = strict_part(dims, each.limit);
        sym beyond = sym_and(subspace, sym_not(strict));
        bool is_limit_needed = judge_beyond(risks, &each, beyond, &result);
        if (is_limit_needed)
            result.on_strict_dims = sym_and(result.on_strict_dims, strict);
        /* Skip a duplicate, or a limit past which typical data passed, which shows that its value
         * bounds were just loose. */
        if (*slot || (!is_limit_needed && sym_solve(beyond, NULL) != SYM_NEVER))
            continue;
        *slot = &seen;
        VEC_PUSH(scratch(), &limiting, each);
        VEC_PUSH(scratch(), &result.limits,
                 (guard){SYM_ASSERTION, each.limit,
                         entry ? entry->region->where : each.risks.items[0]->assertion.where,
                         .why = limit_reason(&each)});
    }
    if (space_has_strict_dims(dims))
        judge_linked_limits(risks, &limiting, &result);
    risks->first = NULL;
    return result;
}

void survey_assess_risks(survey *surveyed)
{
    for (int i = 0; i < surveyed->paths.count; i++) {
        path *taken = surveyed->paths.items[i];
        path_risks *risks = risks_of_path(surveyed, taken);
        path_limits limits = limits_of_risks(risks);
        limits_add_from_elements(surveyed->space, taken, &limits);
        taken->risks = risks;
        taken->limits = ARENA_COPY(scratch(), path_limits, &limits, 1);
    }
}
