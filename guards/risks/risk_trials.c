#include "guards/risks/risk_trials.h"

#include "base/error.h"
#include "base/integer.h"
#include "guards/space/points.h"

/* The budget for one search for a witness, in elements that the interpreter computes. */
#define WORK_FOR_TRIAL ((int64_t)1 << 24)
/* A check that does not depend on data is run at every size, up to this many. */
#define MAX_ENUMERATED 4096
/* Passing data is searched for at this many of the first sizes, and at the last size. */
#define SIZES_SEARCHED 16
#define MAX_HALVINGS 3 /* Of the sizes, in find_limit_below_last. */

sym_symbol_vec risk_dims(space *dims, const sym_symbol_vec *traced, bool only_strict)
{
    sym_symbol_vec result = {0};
    for (int i = 0; i < traced->count; i++) {
        sym imported = space_import(dims, traced->items[i]->self);
        if (!only_strict || space_is_strict(dims, imported))
            sym_collect(scratch(), imported, &result);
    }
    return result;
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

/* Whether it is a condition on data other than an inequality, such as an equality. */
static bool is_exact_check(const risk *subject)
{
    const sym_atom *atom = sym_as_atom(subject->assertion.condition);
    return subject->sources.has_data && atom && atom->kind != SYM_GE;
}

/* The earlier exact checks that are left to the caller and read no input that this risk does not.
 * An example is that the ids hold one image token for each feature. */
static assertion_vec checks_before(const path_risks *risks, const risk *subject)
{
    assertion_vec earlier = {0};
    for (int i = 0; i < risks->list.count && &risks->list.items[i] != subject; i++) {
        const risk *each = &risks->list.items[i];
        bool is_relevant = each->is_left_to_caller && is_exact_check(each);
        for (int k = 0; is_relevant && k < risks->path->graph->inputs.count; k++)
            is_relevant =
                each->sources.roles[k] == ROLE_NONE || subject->sources.roles[k] != ROLE_NONE;
        if (is_relevant)
            VEC_PUSH(scratch(), &earlier, each->assertion);
    }
    return earlier;
}

trial_outcome risk_run_trial(path_risks *risks, const risk *subject, const int64_t *point,
                             const char **data)
{
    const ir_graph *graph = risks->path->graph;
    const int64_t *sizes = traced_sizes(risks, point);
    int64_t *budget = subject->assertion.is_byte_limit ? &risks->work_on_bytes : &risks->work;
    int64_t granted = int_min(*budget, WORK_FOR_TRIAL);
    int64_t remaining = granted;
    witness_search search = {graph,
                             risks->path->input_names,
                             &subject->assertion,
                             &subject->sources,
                             subject->assumes_typical_inputs,
                             &remaining,
                             checks_before(risks, subject)};
    trial_outcome outcome = find_witness(&search, sizes, data);
    *budget -= granted - remaining;
    return outcome;
}

static bool is_under_data_branch(const risk *subject)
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
static bool needs_exact_data(const ir_graph *graph, const risk *subject)
{
    return (is_exact_check(subject) && !depends_on_flags_alone(graph, subject)) ||
           (subject->assertion.is_unbounded_by_input && risk_has_offset(graph, subject));
}

const risk *risk_never_passed(path_risks *risks, sym subspace, int64_t **point)
{
    const ir_graph *graph = risks->path->graph;
    VEC(const risk *) tried = {0};
    assertion_vec assertions = {0};
    assertion_sources sources = {0};
    for (int i = 0; i < risks->list.count; i++) {
        const risk *each = &risks->list.items[i];
        if ((!each->is_left_to_caller && !is_under_data_branch(each)) ||
            needs_exact_data(graph, each))
            continue;
        VEC_PUSH(scratch(), &tried, each);
        VEC_PUSH(scratch(), &assertions, each->assertion);
        assertion_sources adjusted = each->sources;
        /* A summed input may hold lengths, so do not restrict it to 0s and 1s. */
        if (risk_is_lower_bound(each->assertion.condition))
            adjusted.is_summed = ARENA_ARRAY(scratch(), bool, graph->inputs.count);
        sources_merge(graph, &sources, &adjusted);
    }
    space *dims = risks->survey->space;
    sym_symbol_vec order = risk_dims(dims, &sources.dims, true);
    sym remaining = subspace;
    for (int i = 0; tried.count > 0 && space_has_strict_dims(dims) && i <= SIZES_SEARCHED; i++) {
        if (i == SIZES_SEARCHED ? !(*point = points_last(dims, remaining, &order))
                                : points_first(dims, remaining, point) != SYM_POSSIBLE)
            break;
        int64_t granted = int_min(risks->work, WORK_FOR_TRIAL / SIZES_SEARCHED);
        int64_t work = granted;
        int passed =
            find_passing_data(graph, &assertions, &sources, traced_sizes(risks, *point), &work);
        risks->work -= granted - work;
        if (passed < tried.count)
            return tried.items[passed];
        remaining = sym_and(subspace, points_after(&order, *point));
    }
    return NULL;
}

/* The condition that some dim is below its value at the point. */
static sym some_dim_below(const sym_symbol_vec *order, const int64_t *point)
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
    return risk_run_trial(trial->risks, trial->subject, point, &(const char *){NULL}) ==
           OUTCOME_FAILS;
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
    subject->limit = some_dim_below(
        &order, points_bisect(risks->survey->space, subspace, &order, last, fails_at, &trial));
    return true;
}

/* For a check that does not depend on data, one trial decides a size. Returns whether the trials
 * decided the risk. */
static bool decide_by_enumeration(path_risks *risks, risk *subject, sym subspace)
{
    sym_symbol_vec order = risk_dims(risks->survey->space, &subject->sources.dims, false);
    bool are_all_strict =
        risk_dims(risks->survey->space, &subject->sources.dims, true).count == order.count;
    sym remaining = subspace;
    for (int trials = 0; are_all_strict && trials < MAX_ENUMERATED; trials++) {
        int64_t *point = NULL;
        sym_answer answer = points_first(risks->survey->space, remaining, &point);
        if (answer == SYM_NEVER)
            return true;
        trial_outcome outcome = answer == SYM_POSSIBLE
                                    ? risk_run_trial(risks, subject, point, &(const char *){NULL})
                                    : OUTCOME_UNKNOWN;
        /* The caller may avoid this branch, so the failure is no violation. The limit must then
         * exclude the untried sizes too. */
        if (outcome == OUTCOME_FAILS && is_under_data_branch(subject))
            subject->limit = sym_not(remaining);
        else if (outcome == OUTCOME_FAILS)
            subject->limit = some_dim_below(&order, point);
        if (outcome != OUTCOME_PASSES)
            return outcome == OUTCOME_FAILS || find_limit_by_trials(risks, subject, remaining);
        remaining = sym_and(subspace, points_after(&order, point));
    }
    return are_all_strict && find_limit_by_trials(risks, subject, remaining);
}

void risk_refine_limit_by_trials(path_risks *risks, risk *subject)
{
    sym loose = subject->limit;
    sym beyond = sym_and(risks->subspace, sym_not(loose));
    int64_t *first = NULL;
    if (points_first(risks->survey->space, beyond, &first) != SYM_POSSIBLE ||
        risk_run_trial(risks, subject, first, &(const char *){NULL}) != OUTCOME_PASSES)
        return;
    subject->limit = sym_const(1);
    subject->limit =
        decide_by_enumeration(risks, subject, beyond) ? sym_or(loose, subject->limit) : loose;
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
    const assertion *check = &subject->assertion;
    sym subspace = sym_and(risks->subspace, check->reached);
    if (!subject->sources.has_data) {
        subject->is_undecided = !decide_by_enumeration(risks, subject, subspace);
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
        outcome = risk_run_trial(risks, subject, first, &(const char *){NULL});
    if (outcome == OUTCOME_PASSES &&
        (find_limit_by_trials(risks, subject, at_least_two) ||
         (has_unknown_bound && find_limit_below_last(risks, subject, at_least_two))))
        return;
    subject->first_failing = outcome == OUTCOME_FAILS ? first : NULL;
    subject->is_undecided = has_unknown_bound && scaling.count > 0 && outcome != OUTCOME_FAILS;
    subject->is_left_to_caller = !subject->is_undecided;
}
