#include "symbolic/solve.h"

#include "base/cancel.h"
#include "base/log.h"
#include "symbolic/bisect.h"
#include "symbolic/equalities.h"
#include "symbolic/groups.h"
#include "symbolic/internal.h"
#include "symbolic/periodic.h"
#include "symbolic/propagate.h"
#include "symbolic/z3.h"

/* Budgets for bisection, in boxes visited. Trying every point is quicker than Z3 up to about 10,000
 * points, which takes twice as many boxes. */
#define BOXES_BEFORE_Z3 20000
#define BOXES_IF_UNBOUNDED 400
/* The budget for bisection after Z3 has given up, in boxes times the size of the condition's
 * expression. */
#define EFFORT_AFTER_Z3 20000000
#define FIXED_EFFORT_PER_BOX 20 /* Added to the expression's size, for each box's overhead. */
#define UNBOUNDED_BOXES_AFTER_Z3 20000

int64_t *sym_point_new(const sym_env *env)
{
    return ARENA_ARRAY(scratch(), int64_t, env->symbols.count);
}

/* Turns SYM_POSSIBLE into SYM_UNKNOWN unless the condition evaluates to true at the point. */
static sym_answer confirmed(sym_answer answer, sym condition, const int64_t *point)
{
    int64_t holds = 0;
    if (answer == SYM_POSSIBLE && !(sym_evaluate(condition, point, &holds) && holds))
        return SYM_UNKNOWN;
    return answer;
}

static sym_answer ask_z3(sym condition, int64_t *point)
{
    static const char *const names[] = {"never", "possible", "unknown"};
    sym_answer answer = confirmed(z3_solve(condition, point), condition, point);
    if (log_wants(LOG_SOLVER))
        log_line(LOG_SOLVER, "Z3 answers %s: %s", names[answer], sym_text(condition));
    return answer;
}

/* Gives each symbol a default value in its range, in case the condition does not mention it. */
static void start_in_range(const sym_symbol_vec *symbols, int64_t *point)
{
    for (int i = 0; i < symbols->count; i++) {
        sym_range range = state_of_symbol(symbols->items[i])->range;
        point[symbols->items[i]->id] = int_min(int_max(0, range.min), range.max);
    }
}

static sym_answer ask_after_substitution(sym condition, const sym_symbol_vec *symbols,
                                         int64_t *point)
{
    reduction smaller;
    if (!reduce_by_equalities(condition, &smaller))
        return SYM_UNKNOWN;
    start_in_range(symbols, point);
    sym_answer answer = sym_solve(smaller.condition, point);
    for (int i = 0; answer == SYM_POSSIBLE && i < smaller.removed.count; i++) {
        if (!sym_evaluate(smaller.values.items[i], point, &point[smaller.removed.items[i]->id]))
            return SYM_UNKNOWN;
    }
    return confirmed(answer, condition, point);
}

static sym_answer try_each_method(sym condition, int64_t *point)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), condition, &symbols);
    if (symbols.count == 1 && periodic_refutes(condition, symbols.items[0]))
        return SYM_NEVER;
    sym_answer answer = SYM_UNKNOWN;
    if (symbols.count > FEW_SYMBOLS) {
        answer = ask_after_substitution(condition, &symbols, point);
        if (answer == SYM_UNKNOWN)
            answer = propagate_first(condition, &(sym_symbol_vec){0}, point);
    }
    if (answer != SYM_UNKNOWN)
        return answer;
    answer = bisect_solve(condition, BOXES_BEFORE_Z3, BOXES_IF_UNBOUNDED, point);
    answer = confirmed(answer, condition, point);
    if (answer == SYM_UNKNOWN)
        answer = ask_z3(condition, point);
    if (answer == SYM_UNKNOWN) {
        int64_t boxes = EFFORT_AFTER_Z3 / (sym_weight(condition) + FIXED_EFFORT_PER_BOX);
        answer = confirmed(bisect_solve(condition, boxes, UNBOUNDED_BOXES_AFTER_Z3, point),
                           condition, point);
    }
    return answer;
}

/* A cached answer. It depends only on the condition and the ranges, so it is valid until the
 * environment's `epoch` advances. */
typedef struct solution {
    uint64_t epoch;
    sym_answer answer;
    sym_symbol_vec symbols;
    int64_t *values; /* Of those symbols. */
} solution;

static void solve_uncached(sym_answer (*method)(sym, int64_t *), sym condition, solution *out)
{
    CATCH(frame)
        raise_again();
    cancel_point();
    sym_env *env = condition.expr->env;
    int64_t *point = scratch_point(env);
    out->answer = method(condition, point);
    for (int i = 0; i < out->symbols.count; i++)
        out->values[i] = point[out->symbols.items[i]->id];
    out->epoch = env->epoch;
}

static solution *solution_new(arena *owner, sym condition)
{
    solution *result = ARENA_NEW(owner, solution);
    sym_collect(owner, condition, &result->symbols);
    result->values = ARENA_ARRAY(owner, int64_t, result->symbols.count);
    return result;
}

static sym_answer copy_solution(const solution *found, int64_t *point)
{
    for (int i = 0; point && found->answer == SYM_POSSIBLE && i < found->symbols.count; i++)
        point[found->symbols.items[i]->id] = found->values[i];
    return found->answer;
}

static const solution *solve_group(sym condition)
{
    static const solution constants[] = {{.answer = SYM_NEVER}, {.answer = SYM_POSSIBLE}};
    if (!condition.expr)
        return &constants[condition.value != 0];
    sym_env *env = condition.expr->env;
    void **slot = map_at_pointer(env->arena, &env->solutions, condition.expr);
    if (!*slot)
        *slot = solution_new(env->arena, condition);
    solution *known = *slot;
    if (known->epoch != env->epoch)
        solve_uncached(try_each_method, condition, known);
    return known;
}

/* The conjunction of the members that are among the first `count` parts. */
static sym conjunction_of(const sym *parts, int count, const int_vec *members)
{
    sym_vec chosen = {0};
    for (int i = 0; i < members->count && members->items[i] < count; i++)
        VEC_PUSH(scratch(), &chosen, parts[members->items[i]]);
    return sym_all(chosen.items, chosen.count);
}

/* Whether an equality and its negation are both among the conjuncts. Bisection would notice only in
 * boxes small enough to decide the equality. */
static bool has_opposites(const sym_vec *parts)
{
    uint64_t walk = 0; /* The visit number that marks the atoms seen so far. */
    for (int i = 0; i < parts->count; i++) {
        const sym_atom *atom = sym_as_atom(parts->items[i]);
        if (!atom || (atom->kind != SYM_EQ && atom->kind != SYM_NE))
            continue;
        walk = walk ? walk : ++parts->items[i].expr->env->visits;
        first_visit(atom, walk);
        const sym_atom *opposite = sym_as_atom(sym_not(parts->items[i]));
        if (opposite && state_of_atom(opposite)->visit == walk)
            return true;
    }
    return false;
}

/* Conjuncts that share no symbol are solved apart, so that each search has few dimensions. */
sym_answer sym_solve(sym condition, int64_t *point)
{
    CATCH(frame)
        raise_again();
    sym_vec parts = {0};
    sym_conjuncts(scratch(), sym_and(condition, sym_const(1)), &parts);
    if (has_opposites(&parts))
        return SYM_NEVER;
    sym_groups groups = sym_groups_of(parts.items, parts.count);
    const solution **found = ARENA_ARRAY(scratch(), const solution *, groups.count);
    sym_answer answer = SYM_POSSIBLE;
    /* Start from the end, where the conjunct most likely to fail usually is. */
    for (int i = parts.count - 1; i >= 0 && answer != SYM_NEVER; i--) {
        int group = groups.group_of[i];
        if (!found[group])
            found[group] =
                solve_group(conjunction_of(parts.items, parts.count, &groups.members[group]));
        answer = found[group]->answer == SYM_POSSIBLE ? answer : found[group]->answer;
    }
    for (int group = 0; answer == SYM_POSSIBLE && group < groups.count; group++)
        copy_solution(found[group], point);
    return answer;
}

sym_answer sym_solve_by_z3(sym condition, int64_t *point)
{
    condition = sym_and(condition, sym_const(1));
    if (!condition.expr)
        return solve_group(condition)->answer;
    solution *found = solution_new(scratch(), condition);
    solve_uncached(ask_z3, condition, found);
    return copy_solution(found, point);
}

/* Moves a point that satisfies the condition to where the objective is as small as can be found.
 * Returns a proven lower bound, which the point attains unless the solver gave up on the way. */
static int64_t minimize_from(sym condition, sym objective, int64_t *point)
{
    int64_t proven = sym_range_of(objective).min;
    int64_t best = SYM_UNBOUNDED;
    if (!sym_evaluate(objective, point, &best) || best > SYM_UNBOUNDED)
        best = SYM_UNBOUNDED;
    if (proven < -SYM_UNBOUNDED) {
        if (sym_solve(sym_and(condition, sym_le(objective, sym_const(-SYM_UNBOUNDED))), NULL) !=
            SYM_NEVER)
            return INT64_MIN;
        proven = -SYM_UNBOUNDED + 1;
    }
    /* The current point is often optimal already, so the first probe is just below it. */
    for (bool is_first = true; proven < best; is_first = false) {
        int64_t probe = is_first ? best - 1 : proven + (best - 1 - proven) / 2;
        sym_answer answer =
            sym_solve(sym_and(condition, sym_le(objective, sym_const(probe))), point);
        if (answer == SYM_POSSIBLE && (!sym_evaluate(objective, point, &best) || best > probe))
            best = probe;
        if (answer == SYM_NEVER)
            proven = probe + 1;
        if (answer == SYM_UNKNOWN && !is_first)
            break;
    }
    return proven;
}

/* If the whole condition is satisfiable, only the conjuncts linked to the objective affect it. */
static sym related_part(sym condition, sym objective)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), sym_and(condition, sym_const(1)), &parts);
    return sym_all_related(parts.items, parts.count, objective);
}

sym_answer sym_minimum(sym condition, sym objective, int64_t *min)
{
    *min = sym_range_of(objective).min;
    if (!objective.expr)
        return sym_solve(condition, NULL);
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), objective, &symbols);
    int64_t *point = sym_point_new(objective.expr->env);
    start_in_range(&symbols, point);
    sym_answer answer = sym_solve(condition, point);
    if (answer != SYM_POSSIBLE)
        return answer;
    *min = minimize_from(related_part(condition, objective), objective, point);
    int64_t best = 0;
    bool attained = sym_evaluate(objective, point, &best) && best == *min;
    return attained || *min == INT64_MIN ? SYM_POSSIBLE : SYM_UNKNOWN;
}

sym_answer sym_maximum(sym condition, sym objective, int64_t *max)
{
    sym_answer answer = sym_minimum(condition, sym_neg(objective), max);
    *max = *max == INT64_MIN ? INT64_MAX : -*max;
    return answer;
}

/* Sets each symbol's lower bound from the conjuncts that mention it alone, if that is above 0. */
static void find_lower_bounds(sym condition, int64_t *lower_bounds)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), condition, &parts);
    for (int i = 0; i < parts.count; i++) {
        sym_symbol_vec mentioned = {0};
        sym_collect(scratch(), parts.items[i], &mentioned);
        if (mentioned.count == 1) {
            int64_t *bound = &lower_bounds[mentioned.items[0]->id];
            *bound = int_max(*bound, bisect_narrow(parts.items[i], mentioned.items[0]).min);
        }
    }
}

static bool is_only_point(sym condition, const sym_symbol *const *symbols, int count,
                          const int64_t *point)
{
    sym *others = ARENA_ARRAY(scratch(), sym, count);
    for (int i = 0; i < count; i++)
        others[i] = sym_ne(symbols[i]->self, sym_const(point[symbols[i]->id]));
    return sym_solve(sym_and(condition, sym_any(others, count)), NULL) == SYM_NEVER;
}

/* Moves a solution to the lexicographically first solution, in the order of the symbols. */
static void move_to_first(sym condition, const sym_symbol_vec *order, int64_t *lower_bounds,
                          int64_t *point)
{
    if (order->count > FEW_SYMBOLS) {
        if (propagate_first(condition, order, point) == SYM_POSSIBLE)
            return;
        find_lower_bounds(condition, lower_bounds);
    }
    for (int i = 0, searches = 0; i < order->count; i++) {
        sym symbol = order->items[i]->self;
        int id = order->items[i]->id;
        bool is_unbounded_below = sym_range_of(symbol).min == INT64_MIN;
        if (lower_bounds[id] == 0 || point[id] != lower_bounds[id]) {
            minimize_from(condition, is_unbounded_below ? sym_max(symbol, sym_neg(symbol)) : symbol,
                          point);
            searches++;
        }
        condition = sym_and(condition, sym_eq(symbol, sym_const(point[id])));
        /* The first few dims often determine all the others, which one query can confirm. */
        if (searches == FEW_SYMBOLS) {
            if (is_only_point(condition, &order->items[i + 1], order->count - i - 1, point))
                return;
            searches++; /* So that this is asked only once. */
        }
    }
}

sym_answer sym_solve_first(sym condition, const sym_symbol_vec *order, int64_t *point)
{
    start_in_range(order, point);
    sym_answer answer = sym_solve(condition, point);
    if (answer != SYM_POSSIBLE || order->count == 0)
        return answer;
    sym_vec parts = {0};
    sym_conjuncts(scratch(), sym_and(condition, sym_const(1)), &parts);
    int count = parts.count;
    int64_t *lower_bounds = sym_point_new(order->items[0]->self.expr->env);
    for (int i = 0; i < order->count; i++)
        VEC_PUSH(scratch(), &parts, order->items[i]->self);
    sym_groups groups = sym_groups_of(parts.items, parts.count);
    for (int g = 0; g < groups.count; g++) {
        const int_vec *members = &groups.members[g];
        sym_symbol_vec group_symbols = {0};
        for (int i = 0; i < members->count; i++) {
            if (members->items[i] >= count)
                VEC_PUSH(scratch(), &group_symbols, order->items[members->items[i] - count]);
        }
        move_to_first(conjunction_of(parts.items, count, members), &group_symbols, lower_bounds,
                      point);
    }
    return answer;
}
