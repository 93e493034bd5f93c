#include "guards/risks/risk_trials.h"

#include "base/error.h"
#include "base/integer.h"
#include "guards/space/points.h"

/* In elements that the interpreter computes. */
#define WORK_FOR_TRIAL ((int64_t)1 << 24)
/* A check that does not depend on data is run at every size, up to this many. */
#define MAX_ENUMERATED 4096
/* Passing data is searched for at this many of the first sizes, and at the last size. */
#define SIZES_SHOWN_TO_RUN 16
#define MAX_HALVINGS 3

sym_symbol_vec risk_dims(space *dims, const sym_symbol_vec *traced, bool only_strict)
{
    sym_symbol_vec found = {0};
    for (int i = 0; i < traced->count; i++) {
        sym own = space_import(dims, traced->items[i]->self);
        if (!only_strict || space_is_strict(dims, own))
            sym_collect(scratch(), own, &found);
    }
    return found;
}

/* Reindexes a point of the space by the symbol ids of the path's graph. */
static const int64_t *traced_sizes(const path_risks *risks, const int64_t *point)
{
    const ir_graph *graph = risks->path->graph;
    int64_t *sizes = sym_point_new(graph->env);
    for (int i = 0; i < graph->parameters.count; i++) {
        const sym_symbol *symbol = graph->parameters.items[i];
        sizes[symbol->id] = point[sym_find_symbol(risks->survey->space->env, symbol->name)->id];
    }
    return sizes;
}

static bool is_exact_check(const risk *subject)
{
    const sym_atom *atom = sym_as_atom(subject->assertion.condition);
    return subject->sources.has_data && atom && atom->kind != SYM_GE;
}

/* The exact checks before the subject that the caller must meet with the subject's own inputs, such
 * as that the ids hold one image token for each feature. */
static assertion_vec checks_before(const path_risks *risks, const risk *subject)
{
    assertion_vec found = {0};
    for (int i = 0; i < risks->list.count && &risks->list.items[i] != subject; i++) {
        const risk *each = &risks->list.items[i];
        bool counts = each->is_left_to_caller && is_exact_check(each);
        for (int k = 0; counts && k < risks->path->graph->inputs.count; k++)
            counts = each->sources.roles[k] == ROLE_NONE || subject->sources.roles[k] != ROLE_NONE;
        if (counts)
            VEC_PUSH(scratch(), &found, each->assertion);
    }
    return found;
}

trial_outcome risk_try(path_risks *risks, const risk *subject, const int64_t *point,
                       const char **data)
{
    const ir_graph *graph = risks->path->graph;
    const int64_t *sizes = traced_sizes(risks, point);
    int64_t *budget = subject->assertion.is_byte_limit ? &risks->work_on_bytes : &risks->work;
    int64_t granted = int_min(*budget, WORK_FOR_TRIAL);
    int64_t left = granted;
    witness_search search = {graph,
                             risks->path->input_names,
                             &subject->assertion,
                             &subject->sources,
                             subject->assumes_typical_inputs,
                             &left,
                             checks_before(risks, subject)};
    trial_outcome outcome = find_witness(&search, sizes, data);
    *budget -= granted - left;
    return outcome;
}

static bool has_choice(const risk *subject)
{
    for (int i = 0; i < subject->assertion.enclosing.count; i++) {
        if (subject->assertion.enclosing.items[i].key)
            return true;
    }
    return false;
}

bool risk_has_offset(const ir_graph *graph, const risk *subject)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        input_role role = subject->sources.roles[i];
        if ((role == ROLE_ADDED || role == ROLE_BLENDED) &&
            graph->inputs.items[i]->dtype != DG_BOOL)
            return true;
    }
    return false;
}

bool risk_is_lower_bound(sym condition)
{
    const sym_atom *atom = sym_as_atom(condition);
    const sym_symbol *size = sym_newest_unbacked(condition);
    sym coefficient;
    sym rest;
    return size && atom->kind == SYM_GE && sym_split_linear(atom->a, size, &coefficient, &rest) &&
           sym_range_of(coefficient).max > 0;
}

/* Whether the risk's inputs are all single bools, of which trials give both values. */
static bool depends_on_flags_alone(const ir_graph *graph, const risk *subject)
{
    int flags = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        const ir_node *input = graph->inputs.items[i];
        if (subject->sources.roles[i] == ROLE_NONE)
            continue;
        if (input->dtype != DG_BOOL || !sym_is(shape_numel(&input->shape), 1))
            return false;
        flags++;
    }
    return flags > 0;
}

/* Whether passing needs one exact offset or count, which the caller knows but trials would miss. */
static bool takes_exact_data(const ir_graph *graph, const risk *subject)
{
    return (is_exact_check(subject) && !depends_on_flags_alone(graph, subject)) ||
           (subject->assertion.is_unbounded_by_input && risk_has_offset(graph, subject));
}

const risk *risk_never_passed(path_risks *risks, sym subspace, int64_t **point)
{
    const ir_graph *graph = risks->path->graph;
    VEC(const risk *) tried = {0};
    assertion_vec subjects = {0};
    assertion_sources sources = {0};
    for (int i = 0; i < risks->list.count; i++) {
        const risk *each = &risks->list.items[i];
        if ((!each->is_left_to_caller && !has_choice(each)) || takes_exact_data(graph, each))
            continue;
        VEC_PUSH(scratch(), &tried, each);
        VEC_PUSH(scratch(), &subjects, each->assertion);
        assertion_sources own = each->sources;
        /* A summed input may hold lengths, so do not restrict it to 0s and 1s. */
        if (risk_is_lower_bound(each->assertion.condition))
            own.is_summed = ARENA_ARRAY(scratch(), bool, graph->inputs.count);
        sources_merge(graph, &sources, &own);
    }
    space *dims = risks->survey->space;
    sym_symbol_vec order = risk_dims(dims, &sources.dims, true);
    sym left = subspace;
    for (int i = 0; tried.count > 0 && space_has_strict_dims(dims) && i <= SIZES_SHOWN_TO_RUN;
         i++) {
        if (i == SIZES_SHOWN_TO_RUN ? !(*point = points_last(dims, left, &order))
                                    : points_first(dims, left, point) != SYM_POSSIBLE)
            break;
        int64_t granted = int_min(risks->work, WORK_FOR_TRIAL / SIZES_SHOWN_TO_RUN);
        int64_t work = granted;
        int passed =
            find_passing_data(graph, &subjects, &sources, traced_sizes(risks, *point), &work);
        risks->work -= granted - work;
        if (passed < tried.count)
            return tried.items[passed];
        left = sym_and(subspace, points_after(&order, *point));
    }
    return NULL;
}

/* The condition that some dim is below its value at the point. */
static sym short_of(const sym_symbol_vec *order, const int64_t *point)
{
    sym any = sym_const(0);
    for (int i = 0; i < order->count; i++)
        any = sym_or(any, sym_lt(order->items[i]->self, sym_const(point[order->items[i]->id])));
    return any;
}

typedef struct trial_of_risk {
    path_risks *risks;
    const risk *subject;
} trial_of_risk;

static bool fails_at(const int64_t *point, void *context)
{
    const trial_of_risk *trial = context;
    return risk_try(trial->risks, trial->subject, point, &(const char *){NULL}) == OUTCOME_FAILS;
}

/* If a trial fails at the largest sizes, bisects down to the first failing size and sets the limit
 * there. */
static bool find_limit_by_trials(path_risks *risks, risk *subject, sym subspace)
{
    sym_symbol_vec order = risk_dims(risks->survey->space, &subject->sources.dims, true);
    int64_t *last = order.count > 0 ? points_last(risks->survey->space, subspace, &order) : NULL;
    trial_of_risk trial = {risks, subject};
    if (!last || !fails_at(last, &trial))
        return false;
    subject->limit = short_of(
        &order, points_descend(risks->survey->space, subspace, &order, last, fails_at, &trial));
    return true;
}

/* For a check that does not depend on data, one trial decides a size. Returns whether the trials
 * decided the risk. */
static bool settle_by_runs(path_risks *risks, risk *subject, sym subspace)
{
    sym_symbol_vec order = risk_dims(risks->survey->space, &subject->sources.dims, false);
    bool is_declared =
        risk_dims(risks->survey->space, &subject->sources.dims, true).count == order.count;
    sym left = subspace;
    for (int runs = 0; is_declared && runs < MAX_ENUMERATED; runs++) {
        int64_t *point = NULL;
        sym_answer answer = points_first(risks->survey->space, left, &point);
        if (answer == SYM_NEVER)
            return true;
        trial_outcome outcome = answer == SYM_POSSIBLE
                                    ? risk_try(risks, subject, point, &(const char *){NULL})
                                    : OUTCOME_UNKNOWN;
        /* The caller may avoid this branch, so the failure is no violation. The limit must then
         * exclude the untried sizes too. */
        if (outcome == OUTCOME_FAILS && has_choice(subject))
            subject->limit = sym_not(left);
        else if (outcome == OUTCOME_FAILS)
            subject->limit = short_of(&order, point);
        if (outcome != OUTCOME_PASSES)
            return outcome == OUTCOME_FAILS || find_limit_by_trials(risks, subject, left);
        left = sym_and(subspace, points_after(&order, point));
    }
    return is_declared && find_limit_by_trials(risks, subject, left);
}

void risk_tighten_by_runs(path_risks *risks, risk *subject)
{
    sym loose = subject->limit;
    sym beyond = sym_and(risks->subspace, sym_not(loose));
    int64_t *first = NULL;
    if (points_first(risks->survey->space, beyond, &first) != SYM_POSSIBLE ||
        risk_try(risks, subject, first, &(const char *){NULL}) != OUTCOME_PASSES)
        return;
    subject->limit = sym_const(1);
    subject->limit = settle_by_runs(risks, subject, beyond) ? sym_or(loose, subject->limit) : loose;
}

/* A value with no bound may wrap back into range at the largest sizes, so smaller ones are tried.
 */
static bool find_limit_below_last(path_risks *risks, risk *subject, sym subspace)
{
    space *dims = risks->survey->space;
    sym_symbol_vec order = risk_dims(dims, &subject->sources.scaling, true);
    for (int i = 0; order.count > 0 && i < MAX_HALVINGS; i++) {
        const int64_t *last = points_last(dims, subspace, &order);
        for (int k = 0; last && k < order.count; k++) {
            const sym_symbol *size = order.items[k];
            subspace = sym_and(subspace, sym_le(size->self, sym_const(last[size->id] / 2)));
        }
        if (!last || sym_solve(subspace, NULL) != SYM_POSSIBLE)
            return false;
        if (find_limit_by_trials(risks, subject, subspace))
            return true;
    }
    return false;
}

void risk_classify_by_trials(path_risks *risks, risk *subject, bool has_unknown_bound)
{
    const assertion *own = &subject->assertion;
    sym subspace = sym_and(risks->subspace, own->reached);
    if (!subject->sources.has_data) {
        subject->is_undecided = !settle_by_runs(risks, subject, subspace);
        return;
    }
    sym_symbol_vec scaling = risk_dims(risks->survey->space, &subject->sources.scaling, false);
    sym at_least_two = subspace;
    for (int i = 0; i < scaling.count; i++) {
        sym narrower = sym_and(at_least_two, points_at_least_two(scaling.items[i]->self));
        at_least_two = sym_solve(narrower, NULL) == SYM_POSSIBLE ? narrower : at_least_two;
    }
    int64_t *first = NULL;
    trial_outcome outcome = OUTCOME_UNKNOWN;
    if (scaling.count > 0 &&
        points_first(risks->survey->space, at_least_two, &first) == SYM_POSSIBLE)
        outcome = risk_try(risks, subject, first, &(const char *){NULL});
    if (outcome == OUTCOME_PASSES &&
        (find_limit_by_trials(risks, subject, at_least_two) ||
         (has_unknown_bound && find_limit_below_last(risks, subject, at_least_two))))
        return;
    subject->first_failing = outcome == OUTCOME_FAILS ? first : NULL;
    subject->is_undecided = has_unknown_bound && scaling.count > 0 && outcome != OUTCOME_FAILS;
    subject->is_left_to_caller = !subject->is_undecided;
}
