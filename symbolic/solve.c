#include "symbolic/solve.h"

#include "base/cancel.h"
#include "base/log.h"
#include "symbolic/bisect.h"
#include "symbolic/internal.h"
#include "symbolic/z3.h"

/* Up to about 10,000 points, trying them all is quicker than Z3. */
#define BOXES_BEFORE_Z3 20000
#define BOXES_IF_UNBOUNDED 400
/* After Z3 has given up: the cost of a box grows with the condition's weight. */
#define EFFORT_AFTER_Z3 20000000
/* An objective that can pass this has no bound that is of use. */
#define BOUNDLESS ((int64_t)1 << 60)

int64_t *sym_point_new(const sym_env *env)
{
    return ARENA_ARRAY(scratch(), int64_t, env->symbols.count);
}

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

static sym_answer ask_each_method(sym condition, int64_t *point)
{
    sym_answer answer = bisect_solve(condition, BOXES_BEFORE_Z3, BOXES_IF_UNBOUNDED, point);
    answer = confirmed(answer, condition, point);
    if (answer == SYM_UNKNOWN)
        answer = ask_z3(condition, point);
    if (answer == SYM_UNKNOWN) {
        int64_t boxes = EFFORT_AFTER_Z3 / (sym_weight(condition) + 20);
        answer =
            confirmed(bisect_solve(condition, boxes, BOXES_BEFORE_Z3, point), condition, point);
    }
    return answer;
}

static sym_answer solve_with(sym_answer (*method)(sym, int64_t *), sym condition, int64_t *point)
{
    condition = sym_and(condition, sym_const(1));
    if (!condition.expr)
        return condition.value ? SYM_POSSIBLE : SYM_NEVER;
    CATCH(frame)
        raise_again();
    cancel_point();
    int64_t *found = sym_point_new(condition.expr->env);
    sym_answer answer = method(condition, found);
    if (answer == SYM_POSSIBLE && point) {
        sym_symbol_vec symbols = {0};
        sym_collect(scratch(), condition, &symbols);
        for (int i = 0; i < symbols.count; i++)
            point[symbols.items[i]->id] = found[symbols.items[i]->id];
    }
    return answer;
}

/* Conjuncts that share no symbol are solved apart, so that each search has few dimensions. */
static sym_answer ask_by_groups(sym condition, int64_t *point)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), condition, &parts);
    sym_answer answer = SYM_POSSIBLE;
    while (parts.count > 0 && answer != SYM_NEVER) {
        sym last = parts.items[--parts.count];
        sym group = sym_and(take_related(&parts, last), last);
        sym_answer part = solve_with(ask_each_method, group, point);
        answer = part == SYM_POSSIBLE ? answer : part;
    }
    return answer;
}

sym take_related(sym_vec *conditions, sym subject)
{
    sym_vec related = {0};
    uint64_t bits = subject.expr ? subject.expr->symbol_bits : 0;
    for (int before = -1; before != related.count;) {
        before = related.count;
        int kept = 0;
        for (int i = 0; i < conditions->count; i++) {
            sym condition = conditions->items[i];
            if (condition.expr && (condition.expr->symbol_bits & bits)) {
                bits |= condition.expr->symbol_bits;
                VEC_PUSH(scratch(), &related, condition);
            } else {
                conditions->items[kept++] = condition;
            }
        }
        conditions->count = kept;
    }
    return sym_all(related.items, related.count);
}

sym_answer sym_solve(sym condition, int64_t *point)
{
    return solve_with(ask_by_groups, condition, point);
}

sym_answer sym_solve_by_z3(sym condition, int64_t *point)
{
    return solve_with(ask_z3, condition, point);
}

bool sym_entails(sym premise, sym conclusion)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), conclusion, &parts);
    for (int i = 0; i < parts.count; i++) {
        if (sym_solve(sym_and(premise, sym_not(parts.items[i])), NULL) != SYM_NEVER)
            return false;
    }
    return true;
}

/* Moves a point that satisfies the condition to where the objective is as small as can be found.
 * Returns a proven lower bound, which the point attains unless the solver gave up on the way. */
static int64_t descend(sym condition, sym objective, int64_t *point)
{
    int64_t proven = sym_range_of(objective).min;
    int64_t best = BOUNDLESS;
    if (!sym_evaluate(objective, point, &best) || best > BOUNDLESS)
        best = BOUNDLESS;
    if (proven < -BOUNDLESS) {
        if (sym_solve(sym_and(condition, sym_le(objective, sym_const(-BOUNDLESS))), NULL) !=
            SYM_NEVER)
            return INT64_MIN;
        proven = -BOUNDLESS + 1;
    }
    /* The point in hand is often the best already, so the first probe is just below it. */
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

/* Gives each symbol a value in its range, for those that a condition turns out not to mention. */
static void start_in_range(const sym_symbol_vec *symbols, int64_t *point)
{
    for (int i = 0; i < symbols->count; i++) {
        sym_range range = state_of_symbol(symbols->items[i])->range;
        point[symbols->items[i]->id] = int_min(int_max(0, range.min), range.max);
    }
}

sym_answer sym_minimum(sym condition, sym objective, int64_t *least)
{
    *least = sym_range_of(objective).min;
    if (!objective.expr)
        return sym_solve(condition, NULL);
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), objective, &symbols);
    int64_t *point = sym_point_new(objective.expr->env);
    start_in_range(&symbols, point);
    sym_answer answer = sym_solve(condition, point);
    if (answer != SYM_POSSIBLE)
        return answer;
    *least = descend(condition, objective, point);
    int64_t best = 0;
    bool attained = sym_evaluate(objective, point, &best) && best == *least;
    return attained || *least == INT64_MIN ? SYM_POSSIBLE : SYM_UNKNOWN;
}

sym_answer sym_maximum(sym condition, sym objective, int64_t *most)
{
    sym_answer answer = sym_minimum(condition, sym_neg(objective), most);
    *most = *most == INT64_MIN ? INT64_MAX : -*most;
    return answer;
}

sym_answer sym_solve_first(sym condition, const sym_symbol_vec *order, int64_t *point)
{
    start_in_range(order, point);
    sym_answer answer = sym_solve(condition, point);
    for (int i = 0; answer == SYM_POSSIBLE && i < order->count; i++) {
        sym symbol = order->items[i]->self;
        bool is_signed = sym_range_of(symbol).min == INT64_MIN;
        descend(condition, is_signed ? sym_max(symbol, sym_neg(symbol)) : symbol, point);
        condition = sym_and(condition, sym_eq(symbol, sym_const(point[order->items[i]->id])));
    }
    return answer;
}
