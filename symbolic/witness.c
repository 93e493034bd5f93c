/* Fast refutation. A witness is a set of sizes that satisfies the facts, and most unprovable
 * conditions have a counterexample that differs from a witness in one symbol. Checking one takes
 * only the facts about that symbol, whereas the solver would take every fact linked to the
 * condition. */
#include "base/memory.h"
#include "symbolic/internal.h"

/* How many of a condition's symbols are moved, one at a time. */
#define MAX_MOVED_SYMBOLS 3

/* The first witness starts at the example, and the others with every symbol at 1 and at 2. */
static void place_new_symbols(sym_env *env)
{
    for (int w = 0; w < WITNESS_COUNT; w++) {
        witness *each = &env->witnesses[w];
        while (each->values.count < env->symbols.count) {
            const symbol_state *state = env->symbols.items[each->values.count];
            int64_t wanted = w == 0 ? state->example : w;
            VEC_PUSH(env->arena, &each->values,
                     int_min(int_max(wanted, state->range.min), state->range.max));
        }
    }
}

static bool has_value(sym condition, const witness *at, bool wanted)
{
    int64_t value = 0;
    return sym_evaluate(condition, at->values.items, &value) && (value != 0) == wanted;
}

/* Facts about unbacked symbols are checked late, so they do not constrain a backed symbol. */
static bool satisfies_facts_about(const symbol_state *moved, const witness *at)
{
    const sym_env *env = moved->symbol.self.expr->env;
    for (int i = moved->facts.count - 1; i >= 0; i--) {
        sym fact = env->facts.items[moved->facts.items[i]];
        if (!sym_newest_unbacked(fact) && !has_value(fact, at, true))
            return false;
    }
    return true;
}

static bool move_symbol(witness *at, const symbol_state *moved, sym condition, bool wanted,
                        bool stays)
{
    int64_t *value = &at->values.items[moved->symbol.id];
    int64_t before = *value;
    sym_range range = moved->range;
    const int64_t tries[] = {before + (before < INT64_MAX), 1, range.min, range.max,
                             moved->example};
    bool is_found = false;
    for (int i = 0; i < COUNT_OF(tries) && !is_found; i++) {
        *value = tries[i];
        is_found = *value != before && *value >= range.min && *value <= range.max &&
                   *value != INT64_MIN && *value != INT64_MAX && has_value(condition, at, wanted) &&
                   satisfies_facts_about(moved, at);
    }
    if (!is_found || !stays)
        *value = before;
    return is_found;
}

/* Whether the condition equals `wanted` at the witness, or after changing one symbol. With `stays`,
 * the change is kept. */
static bool reaches(witness *at, const sym_symbol_vec *symbols, sym condition, bool wanted,
                    bool stays)
{
    if (has_value(condition, at, wanted))
        return true;
    /* Symbols with the fewest facts are the least constrained, and the quickest to check. */
    const symbol_state *freest[MAX_MOVED_SYMBOLS + 1] = {0};
    for (int i = symbols->count - 1; i >= 0; i--) {
        const symbol_state *state = state_of_symbol(symbols->items[i]);
        int index = MAX_MOVED_SYMBOLS;
        for (; index > 0 &&
               (!freest[index - 1] || freest[index - 1]->facts.count > state->facts.count);
             index--)
            freest[index] = freest[index - 1];
        freest[index] = state;
    }
    for (int i = 0; i < MAX_MOVED_SYMBOLS && freest[i]; i++) {
        if (move_symbol(at, freest[i], condition, wanted, stays))
            return true;
    }
    return false;
}

static bool are_backed(const sym_symbol_vec *symbols)
{
    for (int i = 0; i < symbols->count; i++) {
        if (symbols->items[i]->role != SYM_BACKED)
            return false;
    }
    return true;
}

void witnesses_learn(sym fact, const sym_symbol_vec *symbols)
{
    sym_env *env = fact.expr->env;
    place_new_symbols(env);
    if (sym_newest_unbacked(fact))
        return;
    for (int w = 0; w < WITNESS_COUNT; w++) {
        witness *each = &env->witnesses[w];
        each->is_lost =
            each->is_lost || !are_backed(symbols) || !reaches(each, symbols, fact, true, true);
    }
}

bool witnesses_refute(sym condition)
{
    sym_env *env = condition.expr->env;
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), condition, &symbols);
    if (!are_backed(&symbols))
        return false;
    place_new_symbols(env);
    for (int w = 0; w < WITNESS_COUNT; w++) {
        witness *each = &env->witnesses[w];
        if (!each->is_lost && reaches(each, &symbols, condition, false, false))
            return true;
    }
    return false;
}
