#include "guards/risks/risks.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "guards/risks/risk_trials.h"
#include "guards/space/points.h"
#include "guards/space/simplest.h"
#include "symbolic/eliminate.h"

/* The budget for a path's trials, in elements that the interpreter computes. It takes a few
 * seconds. */
#define WORK_FOR_PATH ((int64_t)1 << 26)
/* The smallest size that avoids models' special cases for 0 and 1. */
#define SMALL_SIZE 2

/* A graph's assertions. */
typedef struct analysis {
    assertion_vec general;      /* On any inputs. */
    assertion_vec typical;      /* The same assertions, analysed for typical inputs. */
    assertion_sources *sources; /* For each assertion that is not trivially safe. */
} analysis;

/* A trace that does not assume the declarations. It is made on first use. */
typedef struct bare_trace {
    const path *path;
    analysis assertions;
} bare_trace;

typedef struct classifier {
    path_risks *risks;
    space *dims;
    analysis assertions; /* Of the path's own graph. */
    bare_trace bare;
    bare_trace small; /* Traced with SMALL_SIZE for each dim that a guard fixes. */
} classifier;

/* Whether the outcome depends on an input's raw values. A summed non-bool input, such as a mask,
 * counts even if it is clamped. */
static bool needs_typical_inputs(const ir_graph *graph, const assertion *check,
                                 const assertion_sources *sources)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        if (sources->roles[i] == ROLE_SUMMED && graph->inputs.items[i]->dtype != DG_BOOL)
            return true;
    }
    return check->is_unbounded_by_input;
}

static assertion imported(space *dims, assertion check)
{
    check.reached = space_import(dims, check.reached);
    check.safe = sym_by_cases(space_import(dims, check.safe));
    check.may_pass = sym_by_cases(space_import(dims, check.may_pass));
    check.span_fits = space_import(dims, check.span_fits);
    check.enclosing.items =
        ARENA_COPY(scratch(), enclosing_body, check.enclosing.items, check.enclosing.count);
    for (int i = 0; i < check.enclosing.count; i++)
        check.enclosing.items[i].avoidable = space_import(dims, check.enclosing.items[i].avoidable);
    return check;
}

static bool counts_padding(const ir_graph *graph, const assertion_sources *sources)
{
    return memchr(sources->counts_padding, true, (size_t)graph->inputs.count) != NULL;
}

/* Reanalyses assertions into `typical`, with each contributing input at its typical value. With
 * `of_padding`, only the assertions that count padding are replaced. */
static void assume_typical_inputs(const ir_graph *graph, const assertion_vec *general,
                                  const assertion_sources *all, bool of_padding,
                                  assertion_vec *typical)
{
    const interval **inputs = ARENA_ARRAY(scratch(), const interval *, graph->inputs.count);
    interval *values = ARENA_ARRAY(scratch(), interval, graph->inputs.count);
    bool any = false;
    for (int i = 0; i < general->count; i++) {
        if (!all[i].roles || general->items[i].is_byte_limit ||
            counts_padding(graph, &all[i]) != of_padding ||
            !needs_typical_inputs(graph, &general->items[i], &all[i]))
            continue;
        for (int k = 0; k < graph->inputs.count; k++) {
            if (all[i].roles[k] < ROLE_BLENDED || graph->inputs.items[k]->dtype == DG_BOOL)
                continue;
            int64_t value = int_max(values[k].max.value, typical_value(&all[i], k));
            values[k] = interval_at(sym_const(value));
            inputs[k] = &values[k];
            any = true;
        }
    }
    assertion_vec reanalyzed = any ? assertions_of(graph, inputs) : (assertion_vec){0};
    for (int i = 0; i < reanalyzed.count; i++) {
        if (!of_padding || (all[i].roles && counts_padding(graph, &all[i])))
            typical->items[i] = reanalyzed.items[i];
    }
}

static analysis analyze(const ir_graph *graph)
{
    assertion_vec general = assertions_of(graph, NULL);
    assertion_sources *sources = ARENA_ARRAY(scratch(), assertion_sources, general.count);
    assertion_vec typical = {0};
    source_cache *cache = source_cache_new(graph);
    for (int i = 0; i < general.count; i++) {
        if (!sym_is(general.items[i].safe, 1))
            sources[i] = sources_of(cache, &general.items[i]);
        VEC_PUSH(scratch(), &typical, general.items[i]);
    }
    assume_typical_inputs(graph, &general, sources, false, &typical);
    assume_typical_inputs(graph, &general, sources, true, &typical);
    return (analysis){general, typical, sources};
}

/* The condition under which the sizes are not at fault. An offset can shift the indices anywhere,
 * so sizes are at fault only if no offset makes them fit. */
static sym safe_for(const risk *subject, const ir_graph *graph, const assertion *analyzed)
{
    return subject->assumes_typical_inputs && risk_has_offset(graph, subject)
               ? sym_or(analyzed->safe, analyzed->span_fits)
               : analyzed->safe;
}

/* Whether all data passes at some sizes. If so, failures at other sizes are due to the sizes. */
static bool is_safe_somewhere(sym subspace, sym reached, sym safe)
{
    sym wanted = sym_and(reached, sym_and(safe, points_at_least_two(safe)));
    return sym_solve(sym_and(sym_related_conjuncts(subspace, wanted), wanted), NULL) ==
           SYM_POSSIBLE;
}

static bare_trace trace_bare(const classifier *s, const int64_t *example)
{
    const survey *surveyed = s->risks->survey;
    const int64_t *before = space_example(s->dims);
    int count = s->dims->dims.count;
    space_set_example(s->dims, example, s->risks->path->example.count);
    bare_trace result = {.path = surveyed->trace(true, surveyed->context)};
    space_set_example(s->dims, before, count);
    if (!result.path->error)
        result.assertions = analyze(result.path->graph);
    return result;
}

static const assertion_vec *assertions_for(const risk *subject, const bare_trace *traced)
{
    return subject->assumes_typical_inputs ? &traced->assertions.typical
                                           : &traced->assertions.general;
}

static bool same_location(const assertion *a, const assertion *b)
{
    return a->is_byte_limit == b->is_byte_limit &&
           strcmp(a->where ? a->where : "", b->where ? b->where : "") == 0;
}

static bool same_source_check(const assertion *a, const assertion *b)
{
    return same_location(a, b) && assertion_is_index(a) == assertion_is_index(b) &&
           a->is_upper == b->is_upper;
}

/* When a guard fixes a dim, constant folding hides its limit, even in a trace without declarations.
 * Sizes are at fault if all data passes when those dims are fixed at a small size instead. */
static bool find_limit_of_fixed_dims(classifier *s, risk *subject)
{
    const path *taken = s->risks->path;
    int64_t *example = ARENA_COPY(scratch(), int64_t, taken->example.items, taken->example.count);
    sym fixed = sym_const(1);
    sym are_small = sym_const(1);
    for (int i = 0; i < s->bare.path->predicates.count; i++) {
        const guard *predicate = &s->bare.path->predicates.items[i];
        const sym_symbol *size = simplest_only_dim(predicate->condition);
        if (predicate->kind != SYM_GUARD || !size || !space_is_strict(s->dims, size->self) ||
            example[size->id] <= SMALL_SIZE ||
            !sym_same(predicate->condition, sym_eq(size->self, sym_const(example[size->id]))))
            continue;
        example[size->id] = SMALL_SIZE;
        fixed = sym_and(fixed, predicate->condition);
        are_small = sym_and(are_small, sym_eq(size->self, sym_const(SMALL_SIZE)));
    }
    if (!fixed.expr)
        return false;
    if (!s->small.path)
        s->small = trace_bare(s, example);
    sym subspace = guards_all(&s->small.path->predicates);
    if (s->small.path->error || !sym_entails(subspace, are_small))
        return false;
    const assertion_vec *all = assertions_for(subject, &s->small);
    for (int i = 0; i < all->count; i++) {
        if (!same_source_check(&all->items[i], &subject->assertion))
            continue;
        assertion analyzed = imported(s->dims, all->items[i]);
        if (!sym_entails(subspace,
                         sym_implies(analyzed.reached, safe_for(subject, taken->graph, &analyzed))))
            return false;
    }
    subject->limit = sym_not(fixed);
    return true;
}

/* If the declared bounds lie entirely past a limit, folding hides the limit. A trace without the
 * declarations still shows it. */
static bool find_limit_outside_bounds(classifier *s, risk *subject)
{
    if (s->dims->declared.count == 0)
        return false;
    if (!s->bare.path)
        s->bare = trace_bare(s, s->risks->path->example.items);
    const assertion_vec *all = assertions_for(subject, &s->bare);
    for (int i = 0; i < all->count; i++) {
        if (!same_source_check(&all->items[i], &subject->assertion))
            continue;
        assertion analyzed = imported(s->dims, all->items[i]);
        sym safe = safe_for(subject, s->risks->path->graph, &analyzed);
        sym limit = sym_implies(analyzed.reached, safe);
        /* A node may have several assertions. Take the one that is safe nowhere within the
         * bounds. */
        if (is_safe_somewhere(guards_all(&s->bare.path->predicates), analyzed.reached, safe) &&
            !is_safe_somewhere(s->risks->subspace, analyzed.reached, safe) &&
            !sym_entails(s->risks->subspace, limit)) {
            subject->limit = limit;
            return true;
        }
    }
    return subject->sources.has_data && find_limit_of_fixed_dims(s, subject);
}

/* Returns whether the bounds show how the outcome depends on the sizes. */
static bool find_limit(classifier *s, risk *subject, const assertion *analyzed)
{
    sym safe = safe_for(subject, s->risks->path->graph, analyzed);
    sym limit = sym_implies(analyzed->reached, safe);
    if (sym_entails(s->risks->subspace, limit))
        return true;
    if (is_safe_somewhere(s->risks->subspace, analyzed->reached, safe)) {
        subject->limit = limit;
        return true;
    }
    return !analyzed->is_unbounded_by_input && !analyzed->has_unknown_bound &&
           find_limit_outside_bounds(s, subject);
}

/* A branch whose condition does not depend on data gives the caller no choice of side. This clears
 * the `key` of each such branch, and makes `may_pass` true where the branch avoids the check. */
static void unmark_branches_on_sizes(const ir_graph *graph, risk *subject)
{
    enclosing_body_vec *enclosing = &subject->assertion.enclosing;
    for (int i = 0; i < enclosing->count; i++) {
        enclosing_body *entry = &enclosing->items[i];
        if (entry->region->region->attributes.is_loop ||
            (entry->key && branch_depends_on_data(graph, &subject->assertion, i)))
            continue;
        entry->key = NULL;
        subject->may_pass = sym_or(entry->avoidable, subject->may_pass);
    }
}

/* Whether the limit pins some dim to a single size, as `b == n` does. */
static bool is_exact_fit(const space *dims, sym limit)
{
    sym_symbol_vec named = {0};
    sym_collect(scratch(), limit, &named);
    sym large_sizes = limit;
    for (int i = 0; i < named.count; i++)
        large_sizes = sym_and(large_sizes, sym_ge(named.items[i]->self, sym_const(3)));
    int64_t *point = space_example(dims);
    if (sym_solve(large_sizes, point) != SYM_POSSIBLE)
        return false;
    for (int i = 0; i < named.count; i++) {
        int64_t *size = &point[named.items[i]->id];
        int64_t original = *size;
        *size = original - 1;
        bool neighbour_holds = condition_holds(limit, point);
        *size = original + (original < INT64_MAX);
        neighbour_holds = neighbour_holds || condition_holds(limit, point);
        *size = original;
        if (!neighbour_holds)
            return true;
    }
    return false;
}

/* Finds the limit for typical inputs. A sum that must reach or equal some size gets none: it is a
 * sum of lengths, not of a mask, and lengths have no typical value. */
static void find_typical_limit(classifier *s, risk *subject, int index)
{
    bool is_index = assertion_is_index(&subject->assertion);
    if (risk_is_lower_bound(subject->assertion.condition))
        return;
    subject->assumes_typical_inputs = true;
    assertion typical = imported(s->dims, s->assertions.typical.items[index]);
    if (!find_limit(s, subject, &typical) && !risk_has_offset(s->risks->path->graph, subject))
        risk_classify_by_trials(s->risks, subject, typical.has_unknown_bound);
    if (!is_index && is_exact_fit(s->dims, subject->limit)) {
        subject->limit = sym_const(1);
        subject->assumes_typical_inputs = false;
    }
}

/* Whether the check passes its trials at `point`, which the declarations may exclude. */
static bool passes_in_bare_trace(classifier *s, const risk *subject, const int64_t *point)
{
    bare_trace traced = trace_bare(s, point);
    if (traced.path->error)
        return false;
    path_risks bare = *s->risks;
    bare.path = traced.path;
    bare.list = (risk_vec){0};
    bool passes = true;
    bool is_found = false;
    for (int i = 0; passes && i < traced.assertions.general.count; i++) {
        risk counterpart = {traced.assertions.general.items[i],
                            .sources = traced.assertions.sources[i]};
        /* The declarations may have turned an index check into a condition on sizes. */
        if (!same_location(&counterpart.assertion, &subject->assertion))
            continue;
        is_found = true;
        passes =
            !counterpart.sources.roles ||
            risk_run_trial(&bare, &counterpart, point, &(const char *){NULL}) == OUTCOME_PASSES;
    }
    s->risks->work = bare.work;
    s->risks->work_on_bytes = bare.work_on_bytes;
    return is_found && passes;
}

/* A check that fails at the first declared sizes looks as if it constrained the data alone. But if
 * it passes at smaller sizes, the sizes are at fault, and this sets its limit. */
static void find_limit_below_bounds(classifier *s, risk *subject)
{
    const int64_t *first = subject->first_failing;
    if (!first)
        return;
    int64_t *small = ARENA_COPY(scratch(), int64_t, first, s->dims->dims.count);
    sym_symbol_vec scaling = risk_dims(s->dims, &subject->sources.scaling, true);
    sym limit = sym_const(0);
    for (int i = 0; i < scaling.count; i++) {
        const sym_symbol *size = scaling.items[i];
        if (first[size->id] <= SMALL_SIZE)
            continue;
        small[size->id] = SMALL_SIZE;
        limit = sym_or(limit, sym_lt(size->self, sym_const(first[size->id])));
    }
    if (memcmp(small, first, (size_t)s->dims->dims.count * sizeof *first) == 0 ||
        !passes_in_bare_trace(s, subject, small))
        return;
    subject->limit = limit;
    subject->is_left_to_caller = false;
}

/* Decides whether sizes or data make the check fail: it gets a limit, is left to the caller, or
 * stays undecided. */
static void find_cause(classifier *s, risk *subject, int index)
{
    const assertion *check = &subject->assertion;
    if (needs_typical_inputs(s->risks->path->graph, check, &subject->sources)) {
        /* Some limits hold whatever the input's values, as with a clamp to a dim. */
        if (check->is_unbounded_by_input && find_limit(s, subject, check))
            return;
        find_typical_limit(s, subject, index);
        subject->is_left_to_caller = true;
    } else if (!find_limit(s, subject, check)) {
        risk_classify_by_trials(s->risks, subject, check->has_unknown_bound);
        find_limit_below_bounds(s, subject);
    } else if (!subject->sources.has_data) {
        risk_refine_limit_by_trials(s->risks, subject);
    }
}

/* For a limit on the bytes of a size that has no known bound, which trials can refute but never
 * prove. If even the first sizes fail, either the data or the dims may be at fault, so it is never
 * left to the caller. */
static void classify_unbounded_bytes(classifier *s, risk *subject)
{
    risk_classify_by_trials(s->risks, subject, true);
    find_limit_below_bounds(s, subject);
    subject->is_undecided |= subject->is_left_to_caller && subject->sources.scaling.count > 0;
    subject->is_left_to_caller = false;
    VEC_PUSH(scratch(), &s->risks->list, *subject);
}

static void classify_assertion(classifier *s, int index)
{
    const ir_graph *graph = s->risks->path->graph;
    const assertion *general = &s->assertions.general.items[index];
    bool is_memory_for_data = general->is_byte_limit && s->assertions.sources[index].has_data;
    /* If an input's values can ask for any amount of memory, the caller is responsible. */
    if (is_memory_for_data && general->is_unbounded_by_input && !general->may_be_set_by_data)
        return;
    risk result = {imported(s->dims, s->assertions.general.items[index]), .limit = sym_const(1)};
    const assertion *check = &result.assertion;
    sym holds = sym_implies(check->reached, check->safe);
    if (sym_entails(s->risks->subspace, holds))
        return;
    result.sources = s->assertions.sources[index];
    result.may_pass = check->may_pass;
    unmark_branches_on_sizes(graph, &result);
    if (is_memory_for_data && (check->has_unknown_bound || check->is_unbounded_by_input)) {
        classify_unbounded_bytes(s, &result);
        return;
    }
    /* If sizes alone decide the outcome, `may_pass` describes it fully. */
    if (!sym_entails(sym_and(s->risks->subspace, result.may_pass), holds))
        find_cause(s, &result, index);
    VEC_PUSH(scratch(), &s->risks->list, result);
}

path_risks *risks_of_path(survey *surveyed, const path *taken)
{
    path_risks *risks = ARENA_NEW(scratch(), path_risks);
    *risks =
        (path_risks){surveyed, taken, .work = WORK_FOR_PATH, .work_on_bytes = WORK_FOR_PATH / 2};
    risks->subspace = sym_and(space_domain(surveyed->space), guards_all(&taken->predicates));
    classifier s = {risks, surveyed->space, .assertions = analyze(taken->graph)};
    for (int i = 0; i < s.assertions.general.count; i++)
        classify_assertion(&s, i);
    return risks;
}
