#include "guards/risks.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "guards/points.h"
#include "symbolic/eliminate.h"

/* In elements that the interpreter computes: a few seconds for a path, and less for one trial. */
#define WORK_FOR_PATH ((int64_t)1 << 26)
#define WORK_FOR_TRIAL ((int64_t)1 << 24)
/* A check that no data bears on is run at each of so many sizes. */
#define MOST_ENUMERATED 4096
/* Data that passes is looked for at so many of the first sizes, and at the last. */
#define SIZES_SHOWN_TO_RUN 16

typedef struct sorter {
    path_risks *risks;
    space *dims;
    ir_assertion_vec ordinary; /* The same assertions, on ordinary inputs. */

    /* Of a trace without the declarations, once it is needed. */
    const path *bare;
    ir_assertion_vec bare_assertions[2]; /* On any inputs, and on ordinary ones. */
} sorter;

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

/* A point of the space, by the ids that the path's own symbols have. */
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

ir_outcome risk_try(path_risks *risks, const risk *subject, const int64_t *point, const char **data)
{
    const ir_graph *graph = risks->path->graph;
    const int64_t *sizes = traced_sizes(risks, point);
    int64_t granted = int_min(risks->work, WORK_FOR_TRIAL);
    int64_t left = granted;
    ir_witness_search search = {graph,
                                risks->path->input_names,
                                &subject->assertion,
                                &subject->sources,
                                subject->is_ordinary,
                                &left};
    ir_outcome outcome = ir_find_witness(&search, sizes, data);
    risks->work -= granted - left;
    return outcome;
}

static bool has_choice(const risk *subject)
{
    for (int i = 0; i < subject->assertion.route.count; i++) {
        if (subject->assertion.route.items[i].key)
            return true;
    }
    return false;
}

static bool has_offset(const ir_graph *graph, const risk *subject)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        ir_role role = subject->sources.roles[i];
        if ((role == ROLE_ADDED || role == ROLE_BLENDED) &&
            graph->inputs.items[i]->dtype != DG_BOOL)
            return true;
    }
    return false;
}

/* Whether the outcome turns on an input's own numbers. A clamp does not hide a mask's. */
static bool needs_ordinary_inputs(const ir_graph *graph, const ir_assertion *subject,
                                  const ir_sources *sources)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        if (sources->roles[i] == ROLE_SUMMED && graph->inputs.items[i]->dtype != DG_BOOL)
            return true;
    }
    return subject->is_open;
}

/* Trials would not hit on the one right offset or count, which the caller knows. */
static bool takes_exact_data(const ir_graph *graph, const risk *subject)
{
    const sym_atom *atom = sym_as_atom(subject->assertion.condition);
    return (subject->sources.has_data && atom && atom->kind != SYM_GE) ||
           (subject->assertion.is_open && has_offset(graph, subject));
}

const risk *risk_never_passed(path_risks *risks, sym region, int64_t **point)
{
    const ir_graph *graph = risks->path->graph;
    VEC(const risk *) tried = {0};
    ir_assertion_vec subjects = {0};
    ir_sources sources = {0};
    for (int i = 0; i < risks->list.count; i++) {
        const risk *each = &risks->list.items[i];
        if ((!each->is_callers && !has_choice(each)) || takes_exact_data(graph, each))
            continue;
        VEC_PUSH(scratch(), &tried, each);
        VEC_PUSH(scratch(), &subjects, each->assertion);
        ir_sources_merge(graph, &sources, &each->sources);
    }
    space *dims = risks->survey->space;
    sym_symbol_vec order = risk_dims(dims, &sources.dims, true);
    sym left = region;
    for (int i = 0; tried.count > 0 && space_has_strict_dims(dims) && i <= SIZES_SHOWN_TO_RUN;
         i++) {
        if (i == SIZES_SHOWN_TO_RUN ? !(*point = points_last(dims, left, &order))
                                    : points_first(dims, left, point) != SYM_POSSIBLE)
            break;
        int64_t granted = int_min(risks->work, WORK_FOR_TRIAL / SIZES_SHOWN_TO_RUN);
        int64_t work = granted;
        int passed =
            ir_find_passing_data(graph, &subjects, &sources, traced_sizes(risks, *point), &work);
        risks->work -= granted - work;
        if (passed < tried.count)
            return tried.items[passed];
        left = sym_and(region, points_after(&order, *point));
    }
    return NULL;
}

static ir_assertion imported(space *dims, ir_assertion own)
{
    own.reached = space_import(dims, own.reached);
    own.safe = sym_by_cases(space_import(dims, own.safe));
    own.passable = sym_by_cases(space_import(dims, own.passable));
    own.narrow = space_import(dims, own.narrow);
    own.route.items = ARENA_COPY(scratch(), ir_entry, own.route.items, own.route.count);
    for (int i = 0; i < own.route.count; i++)
        own.route.items[i].avoidable = space_import(dims, own.route.items[i].avoidable);
    return own;
}

/* Each input whose numbers go into an open value has its ordinary one. */
static ir_assertion_vec on_ordinary_inputs(const ir_graph *graph, const ir_assertion_vec *general)
{
    const interval **inputs = ARENA_ARRAY(scratch(), const interval *, graph->inputs.count);
    interval *values = ARENA_ARRAY(scratch(), interval, graph->inputs.count);
    bool any = false;
    for (int i = 0; i < general->count; i++) {
        if (sym_is(general->items[i].safe, 1))
            continue;
        ir_sources sources = ir_sources_of(graph, &general->items[i]);
        if (!needs_ordinary_inputs(graph, &general->items[i], &sources))
            continue;
        for (int k = 0; k < graph->inputs.count; k++) {
            if (sources.roles[k] < ROLE_BLENDED || graph->inputs.items[k]->dtype == DG_BOOL)
                continue;
            int64_t value = int_max(values[k].most.value, ir_ordinary_value(sources.roles[k]));
            values[k] = interval_at(sym_const(value));
            inputs[k] = &values[k];
            any = true;
        }
    }
    return any ? ir_assertions_of(graph, inputs) : *general;
}

/* Sizes 0 and 1 leave data so little room that it passes by accident. */
static sym is_roomy(sym about)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), about, &symbols);
    sym roomy = sym_const(1);
    for (int i = 0; i < symbols.count; i++)
        roomy = sym_and(roomy, sym_ge(symbols.items[i]->self, sym_const(2)));
    return roomy;
}

/* An offset can move indices anywhere, so sizes are to blame only once no offset would do. */
static sym safe_for(const risk *subject, const ir_graph *graph, const ir_assertion *seen)
{
    return subject->is_ordinary && has_offset(graph, subject) ? sym_or(seen->safe, seen->narrow)
                                                              : seen->safe;
}

/* Whether all data passes at some sizes. If so, it is the sizes that let other data fail. */
static bool is_safe_somewhere(sym region, sym reached, sym safe)
{
    return sym_solve(sym_and(sym_and(region, reached), sym_and(safe, is_roomy(safe))), NULL) ==
           SYM_POSSIBLE;
}

static void trace_bare(sorter *s)
{
    const path *taken = s->risks->path;
    const survey *surveyed = s->risks->survey;
    const int64_t *before = space_example(s->dims);
    int count = s->dims->dims.count;
    space_set_example(s->dims, taken->example.items, taken->example.count);
    s->bare = surveyed->trace(true, surveyed->context);
    space_set_example(s->dims, before, count);
    if (s->bare->error)
        return;
    s->bare_assertions[0] = ir_assertions_of(s->bare->graph, NULL);
    s->bare_assertions[1] = on_ordinary_inputs(s->bare->graph, &s->bare_assertions[0]);
}

static bool same_place(const ir_assertion *a, const ir_assertion *b)
{
    return ir_assertion_is_index(a) == ir_assertion_is_index(b) && a->is_upper == b->is_upper &&
           strcmp(a->where ? a->where : "", b->where ? b->where : "") == 0;
}

/* Bounds that lie wholly past a limit fold it away. A trace without them still shows it. */
static bool find_limit_outside_bounds(sorter *s, risk *subject)
{
    if (s->dims->declared.count == 0)
        return false;
    if (!s->bare)
        trace_bare(s);
    const ir_assertion_vec *all = &s->bare_assertions[subject->is_ordinary];
    for (int i = 0; i < all->count; i++) {
        if (!same_place(&all->items[i], &subject->assertion))
            continue;
        ir_assertion seen = imported(s->dims, all->items[i]);
        sym safe = safe_for(subject, s->risks->path->graph, &seen);
        sym limit = sym_implies(seen.reached, safe);
        /* A node may have several assertions. This one is safe nowhere within the bounds. */
        if (is_safe_somewhere(guards_all(&s->bare->events), seen.reached, safe) &&
            !is_safe_somewhere(s->risks->region, seen.reached, safe) &&
            !sym_entails(s->risks->region, limit)) {
            subject->limit = limit;
            return true;
        }
    }
    return false;
}

/* Returns whether the bounds show how the outcome depends on the sizes. */
static bool find_limit(sorter *s, risk *subject, const ir_assertion *seen)
{
    sym safe = safe_for(subject, s->risks->path->graph, seen);
    sym limit = sym_implies(seen->reached, safe);
    if (sym_entails(s->risks->region, limit))
        return true;
    if (is_safe_somewhere(s->risks->region, seen->reached, safe)) {
        subject->limit = limit;
        return true;
    }
    return !seen->is_open && !seen->is_lost && find_limit_outside_bounds(s, subject);
}

/* The sizes that stay below this point in some dim. */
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

/* Looks for a failure at the largest sizes, and makes a limit of the first that it leads to. */
static bool find_limit_by_trials(const sorter *s, risk *subject, sym region)
{
    sym_symbol_vec order = risk_dims(s->dims, &subject->sources.dims, true);
    int64_t *last = order.count > 0 ? points_last(s->dims, region, &order) : NULL;
    trial_of_risk trial = {s->risks, subject};
    if (!last || !fails_at(last, &trial))
        return false;
    subject->limit =
        short_of(&order, points_descend(s->dims, region, &order, last, fails_at, &trial));
    return true;
}

/* With no data, one run settles a size. Returns whether the runs settled them all. */
static bool settle_by_runs(const sorter *s, risk *subject, sym region)
{
    sym_symbol_vec order = risk_dims(s->dims, &subject->sources.dims, false);
    bool is_declared = risk_dims(s->dims, &subject->sources.dims, true).count == order.count;
    sym left = region;
    for (int runs = 0; is_declared && runs < MOST_ENUMERATED; runs++) {
        int64_t *point = NULL;
        sym_answer answer = points_first(s->dims, left, &point);
        if (answer == SYM_NEVER)
            return true;
        ir_outcome outcome = answer == SYM_POSSIBLE
                                 ? risk_try(s->risks, subject, point, &(const char *){NULL})
                                 : OUTCOME_UNKNOWN;
        /* Behind a branch this failure is no violation, so the limit must cover the rest too. */
        if (outcome == OUTCOME_FAILS && has_choice(subject))
            subject->limit = sym_not(left);
        else if (outcome == OUTCOME_FAILS)
            subject->limit = short_of(&order, point);
        if (outcome != OUTCOME_PASSES)
            return outcome == OUTCOME_FAILS || find_limit_by_trials(s, subject, left);
        left = sym_and(region, points_after(&order, point));
    }
    return is_declared && find_limit_by_trials(s, subject, left);
}

/* Bounds may put a limit too early. With no data, runs show where it really is. */
static void tighten_by_runs(const sorter *s, risk *subject)
{
    sym loose = subject->limit;
    sym beyond = sym_and(s->risks->region, sym_not(loose));
    int64_t *first = NULL;
    if (points_first(s->dims, beyond, &first) != SYM_POSSIBLE ||
        risk_try(s->risks, subject, first, &(const char *){NULL}) != OUTCOME_PASSES)
        return;
    subject->limit = sym_const(1);
    subject->limit = settle_by_runs(s, subject, beyond) ? sym_or(loose, subject->limit) : loose;
}

/* For an assertion that the bounds let fail at every size. They may be loose, so trials must not
 * show otherwise. */
static void sort_by_trials(const sorter *s, risk *subject, bool is_lost)
{
    const ir_assertion *own = &subject->assertion;
    sym region = sym_and(s->risks->region, own->reached);
    if (!subject->sources.has_data) {
        subject->is_undecided = !settle_by_runs(s, subject, region);
        return;
    }
    sym_symbol_vec scaling = risk_dims(s->dims, &subject->sources.scaling, false);
    sym roomy = region;
    for (int i = 0; i < scaling.count; i++) {
        sym narrower = sym_and(roomy, is_roomy(scaling.items[i]->self));
        roomy = sym_solve(narrower, NULL) == SYM_POSSIBLE ? narrower : roomy;
    }
    int64_t *first = NULL;
    ir_outcome outcome = OUTCOME_UNKNOWN;
    if (scaling.count > 0 && points_first(s->dims, roomy, &first) == SYM_POSSIBLE)
        outcome = risk_try(s->risks, subject, first, &(const char *){NULL});
    if (outcome == OUTCOME_PASSES && find_limit_by_trials(s, subject, roomy))
        return;
    subject->is_undecided = is_lost && scaling.count > 0 && outcome != OUTCOME_FAILS;
    subject->is_callers = !subject->is_undecided;
}

/* A branch that no data steers leaves the caller no choice of side. */
static void drop_false_choices(const ir_graph *graph, risk *subject)
{
    ir_entry_vec *route = &subject->assertion.route;
    for (int i = 0; i < route->count; i++) {
        ir_entry *entry = &route->items[i];
        if (entry->region->region->form.is_loop ||
            (entry->key && ir_data_picks_side(graph, &subject->assertion, i)))
            continue;
        entry->key = NULL;
        subject->passable = sym_or(entry->avoidable, subject->passable);
    }
}

static void find_cause(sorter *s, risk *subject, int index)
{
    const ir_assertion *own = &subject->assertion;
    if (needs_ordinary_inputs(s->risks->path->graph, own, &subject->sources)) {
        /* A clamp to a dim, say, sets a limit whatever the input's numbers. */
        if (own->is_open && find_limit(s, subject, own))
            return;
        subject->is_callers = subject->is_ordinary = true;
        ir_assertion ordinary = imported(s->dims, s->ordinary.items[index]);
        if (!find_limit(s, subject, &ordinary) && !has_offset(s->risks->path->graph, subject))
            sort_by_trials(s, subject, ordinary.is_lost);
        subject->is_callers = true;
    } else if (!find_limit(s, subject, own)) {
        sort_by_trials(s, subject, own->is_lost);
    } else if (!subject->sources.has_data) {
        tighten_by_runs(s, subject);
    }
}

static void sort_assertion(sorter *s, const ir_assertion *general, int index)
{
    const ir_graph *graph = s->risks->path->graph;
    risk made = {imported(s->dims, *general), .limit = sym_const(1)};
    const ir_assertion *own = &made.assertion;
    sym holds = sym_implies(own->reached, own->safe);
    if (sym_entails(s->risks->region, holds))
        return;
    made.sources = ir_sources_of(graph, general);
    made.passable = own->passable;
    drop_false_choices(graph, &made);
    /* Where sizes alone decide it, `passable` says all. */
    if (!sym_entails(sym_and(s->risks->region, made.passable), holds))
        find_cause(s, &made, index);
    VEC_PUSH(scratch(), &s->risks->list, made);
}

path_risks *risks_of_path(survey *subject, const path *taken)
{
    path_risks *risks = ARENA_NEW(scratch(), path_risks);
    *risks = (path_risks){subject, taken, .work = WORK_FOR_PATH};
    ir_assertion_vec all = ir_assertions_of(taken->graph, NULL);
    risks->region = sym_and(space_domain(subject->space), guards_all(&taken->events));
    sorter s = {risks, subject->space, .ordinary = on_ordinary_inputs(taken->graph, &all)};
    for (int i = 0; i < all.count; i++)
        sort_assertion(&s, &all.items[i], i);
    return risks;
}
