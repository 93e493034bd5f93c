/* Fast refutation. A witness is a set of sizes that satisfies the facts, and most unprovable
 * conditions have a counterexample that differs from a witness in one symbol. Checking one takes
 * only the facts about that symbol, whereas the solver would take every fact linked to the
 * condition. */
#include "base/memory.h"
#include "symbolic/internal.h"

/* How many of a condition's symbols are moved, one at a time. */
#define MAX_MOVED_SYMBOLS 3
/* In a condition no deeper than this, finding all the symbols is cheap. */
#define SHALLOW_DEPTH 12

/* The first witness starts at the example, and the others with every symbol at 1 and at 2. */
static void place_new_symbols(sym_env *env)
{
    for (int w = 0; w < WITNESS_COUNT; w++) {
        witness *current = &env->witnesses[w];
        while (current->point.values.count < env->symbols.count) {
            const symbol_state *state = env->symbols.items[current->point.values.count];
            int64_t wanted = w == 0 ? state->example : w;
            VEC_PUSH(env->arena, &current->point.values,
                     int_min(int_max(wanted, state->range.min), state->range.max));
        }
    }
}

static bool has_value(sym condition, witness *at, bool wanted)
{
    int64_t value = 0;
    return moving_point_evaluate(&at->point, condition, &value) && (value != 0) == wanted;
}

/* Facts about unbacked symbols are checked late, so they do not constrain a backed symbol. */
static bool satisfies_facts_about(const symbol_state *moved, witness *at)
{
    const sym_env *env = moved->symbol.self.expr->env;
    for (int i = moved->facts.count - 1; i >= 0; i--) {
        sym fact = env->facts.items[moved->facts.items[i]];
        if (!sym_newest_unbacked(fact) && !has_value(fact, at, true))
            return false;
    }
    return true;
}

/* Tries a few values of one symbol, for one at which the condition equals `wanted` and the facts
 * hold. */
static bool move_symbol(witness *at, const symbol_state *moved, sym condition, bool wanted,
                        bool keeps_move)
{
    int64_t before = at->point.values.items[moved->symbol.id];
    sym_range range = moved->range;
    const int64_t tries[] = {before + (before < INT64_MAX), 1, range.min, range.max,
                             moved->example};
    bool is_found = false;
    for (int i = 0; i < COUNT_OF(tries) && !is_found; i++) {
        int64_t value = tries[i];
        if (value == before || value < range.min || value > range.max || value == INT64_MIN ||
            value == INT64_MAX)
            continue;
        moving_point_set(&at->point, &moved->symbol, value);
        is_found = has_value(condition, at, wanted) && satisfies_facts_about(moved, at);
    }
    if (!is_found || !keeps_move)
        moving_point_set(&at->point, &moved->symbol, before);
    return is_found;
}

/* Whether the condition equals `wanted` at the witness, or after changing one symbol. With
 * `keeps_move`, the change is kept. */
static bool can_reach(witness *at, const sym_symbol_vec *symbols, sym condition, bool wanted,
                      bool keeps_move)
{
    if (has_value(condition, at, wanted))
        return true;
    /* Symbols with the fewest facts are the least constrained, and the quickest to check. */
    const symbol_state *least_constrained[MAX_MOVED_SYMBOLS + 1] = {0};
    for (int i = symbols->count - 1; i >= 0; i--) {
        const symbol_state *state = state_of_symbol(symbols->items[i]);
        int index = MAX_MOVED_SYMBOLS;
        for (; index > 0 && (!least_constrained[index - 1] ||
                             least_constrained[index - 1]->facts.count > state->facts.count);
             index--)
            least_constrained[index] = least_constrained[index - 1];
        least_constrained[index] = state;
    }
    for (int i = 0; i < MAX_MOVED_SYMBOLS && least_constrained[i]; i++) {
        if (move_symbol(at, least_constrained[i], condition, wanted, keeps_move))
            return true;
    }
    return false;
}

void witnesses_learn(sym fact, const sym_symbol_vec *symbols)
{
    sym_env *env = fact.expr->env;
    place_new_symbols(env);
    if (sym_newest_unbacked(fact))
        return;
    for (int w = 0; w < WITNESS_COUNT; w++) {
        witness *current = &env->witnesses[w];
        current->is_lost = current->is_lost || fact.expr->has_index ||
                           !can_reach(current, symbols, fact, true, true);
    }
}

static bool refutes_by_moving(sym condition, const sym_symbol_vec *symbols)
{
    for (int w = 0; w < WITNESS_COUNT; w++) {
        witness *current = &condition.expr->env->witnesses[w];
        if (!current->is_lost && can_reach(current, symbols, condition, false, false))
            return true;
    }
    return false;
}

bool witnesses_refute(sym condition)
{
    if (condition.expr->has_index || sym_newest_unbacked(condition))
        return false;
    place_new_symbols(condition.expr->env);
    /* In a deep expression, try the symbols near the top first: moving one of them invalidates few
     * atoms. */
    sym_symbol_vec symbols = {0};
    if (condition.expr->depth > SHALLOW_DEPTH) {
        symbols = collect_shallow_symbols(condition);
        if (refutes_by_moving(condition, &symbols))
            return true;
    }
    sym_collect(scratch(), condition, &symbols);
    return refutes_by_moving(condition, &symbols);
}
