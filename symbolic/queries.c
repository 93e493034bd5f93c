/* Prove, branch, require and specialise. */
#include "symbolic/bisect.h"
#include "symbolic/groups.h"
#include "symbolic/internal.h"
#include "symbolic/solve.h"

#define MAX_INSTANCES 32 /* How many instances sym_require_for_all may require. */
/* Well within the limit on the terms of one expression. */
#define MAX_TERMS_PER_BOUND 512

typedef struct proof_attempt {
    bool proven;
    int fact_count; /* Facts known at the last attempt. With more, the proof is tried again. */
} proof_attempt;

/* False if the expression has no value in the example, since it depends on data or on an index. */
static bool example_value(sym a, int64_t *value)
{
    if (!a.expr) {
        *value = a.value;
        return true;
    }
    if (a.expr->has_index || a.expr->newest_unbacked)
        return false;
    sym_env *env = a.expr->env;
    moving_point *example = &env->example;
    while (example->values.count < env->symbols.count)
        VEC_PUSH(env->arena, &example->values, env->symbols.items[example->values.count]->example);
    if (!moving_point_evaluate(example, a, value))
        raise_error(DG_ERROR_OVERFLOW, "%s overflows 64 bits at %s", sym_text(a),
                    sym_values_text(a, example->values.items));
    return true;
}

/* The sorted indices of the facts that shared symbols link to the `pending` symbols, leaving out
 * facts on an unbacked symbol newer than `newest`. With `is_direct`, only those that mention one of
 * them. The cost does not depend on unrelated facts. */
static int_vec linked_facts(sym_env *env, sym_symbol_vec pending, const sym_symbol *newest,
                            bool is_direct)
{
    int_vec indices = {0};
    uint64_t search = ++env->visits;
    for (int i = 0; i < pending.count; i++)
        state_of_symbol(pending.items[i])->linked_in = search;
    while (pending.count > 0) {
        const symbol_state *state = state_of_symbol(pending.items[--pending.count]);
        for (int i = 0; i < state->facts.count; i++) {
            sym fact = env->facts.items[state->facts.items[i]];
            const sym_symbol *needed = fact.expr->newest_unbacked;
            uint64_t *linked_in = &env->facts_linked_in.items[state->facts.items[i]];
            if (*linked_in == search || (needed && (!newest || needed->id > newest->id)))
                continue;
            *linked_in = search;
            VEC_PUSH(scratch(), &indices, state->facts.items[i]);
            sym_symbol_vec fact_symbols = {0};
            if (!is_direct)
                sym_collect(scratch(), fact, &fact_symbols);
            for (int k = 0; k < fact_symbols.count; k++) {
                if (state_of_symbol(fact_symbols.items[k])->linked_in != search)
                    VEC_PUSH(scratch(), &pending, fact_symbols.items[k]);
                state_of_symbol(fact_symbols.items[k])->linked_in = search;
            }
        }
    }
    sort_indices(&indices);
    return indices;
}

/* The facts that are relevant to `expression` and have been checked by the time that it has a
 * value. `is_direct` is as in linked_facts. */
static sym some_facts_about(sym expression, bool is_direct)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), expression, &symbols);
    sym_vec known = {0};
    const sym_symbol *newest = NULL;
    /* An extent mentions only older symbols, so they are inserted in the unread part of the
     * list. */
    for (int i = symbols.count - 1; i >= 0; i--) {
        const sym_symbol *symbol = symbols.items[i];
        if (symbol->role == SYM_UNBACKED && !newest)
            newest = symbol;
        if (symbol->role == SYM_INDEX) {
            int before = symbols.count;
            sym_collect(scratch(), symbol->extent, &symbols);
            i += symbols.count - before;
            /* Use make_atom: sym_ge would fold this fact to true, as it knows an index's extent. */
            sym slack = sym_offset(sym_sub(symbol->extent, symbol->self), -1);
            VEC_PUSH(scratch(), &known, make_atom(SYM_GE, slack, sym_const(0)));
        }
    }
    sym_env *env = expression.expr->env;
    int_vec indices = linked_facts(env, symbols, newest, is_direct);
    for (int i = 0; i < indices.count; i++)
        VEC_PUSH(scratch(), &known, env->facts.items[indices.items[i]]);
    return sym_all_related(known.items, known.count, expression);
}

static sym facts_about(sym expression)
{
    return some_facts_about(expression, false);
}

static bool try_prove(sym condition)
{
    CATCH(frame)
        raise_again();
    sym simple = sym_simplify(condition);
    if (!simple.expr)
        return simple.value != 0;
    /* Data-dependent sizes form long chains, each bounded by the one before. The facts that mention
     * the condition's own symbols are usually enough, so try those first. */
    if (sym_newest_unbacked(simple) && sym_entails(some_facts_about(condition, true), simple))
        return true;
    return !witnesses_refute(simple) && sym_entails(facts_about(condition), simple);
}

bool sym_prove(sym condition)
{
    if (!condition.expr)
        return condition.value != 0;
    sym_env *env = condition.expr->env;
    void **slot = map_at_pointer(env->arena, &env->proofs, condition.expr);
    if (!*slot)
        *slot = arena_copy(env->arena, &(proof_attempt){false, -1}, sizeof(proof_attempt));
    proof_attempt *known = *slot;
    if (!known->proven && known->fact_count != env->facts.count)
        *known = (proof_attempt){try_prove(condition), env->facts.count};
    return known->proven;
}

static void record(sym_predicate_kind kind, sym condition, const char *why)
{
    sym_env *env = condition.expr->env;
    if (env->example_failed)
        return; /* A model keeps running after an error, but its later queries do not count. */
    sym_predicate predicate = {kind, condition, arena_strdup(env->arena, current_where()),
                               arena_strdup(env->arena, why)};
    VEC_PUSH(env->arena, &env->predicates, predicate);
}

/* Records the predicate, and makes it a fact. */
static void rely_on(sym_predicate_kind kind, sym condition, const char *why)
{
    record(kind, condition, why);
    sym_assume(condition);
    sym_env *env = condition.expr->env;
    *map_at_pointer(env->arena, &env->proofs, condition.expr) =
        arena_copy(env->arena, &(proof_attempt){true, 0}, sizeof(proof_attempt));
}

_Noreturn static void raise_data_dependent(sym expression, const char *question, const char *remedy)
{
    const sym_symbol *symbol = sym_newest_unbacked(expression);
    ENSURE(symbol);
    raise_error(DG_ERROR_DATA_DEPENDENT,
                "%s cannot be known while tracing, because %s comes from data at %s; a check that "
                "%s would settle it",
                question, symbol->name, symbol->origin ? symbol->origin : "an earlier op", remedy);
}

bool sym_branch(sym condition, const char *why)
{
    condition = sym_and(condition, sym_const(1));
    if (sym_prove(condition))
        return true;
    sym opposite = sym_not(condition);
    if (sym_prove(opposite))
        return false;
    int64_t holds = 0;
    if (!example_value(condition, &holds)) {
        sym simple = sym_simplify(condition);
        if (!sym_newest_unbacked(simple) && !sym_same(simple, condition))
            return sym_branch(simple, why);
        raise_data_dependent(
            condition, arena_format(scratch(), "whether %s", sym_text(condition)),
            arena_format(scratch(), "%s, or that %s,", sym_text(condition), sym_text(opposite)));
    }
    rely_on(SYM_GUARD, holds ? condition : opposite, why);
    return holds != 0;
}

/* How many calls of sym_expect_implied are in effect. */
static _Thread_local int implied_frames;

static void end_implied(void *unused)
{
    (void)unused;
    implied_frames--;
}

void sym_expect_implied(void)
{
    implied_frames++;
    arena_defer(scratch(), end_implied, NULL);
}

bool sym_expects_implied(void)
{
    return implied_frames > 0;
}

/* Classifies an unproven requirement on backed symbols; see sym_expect_implied. */
static sym_predicate_kind requirement_kind(sym condition)
{
    bool lacks_counterexample =
        sym_expects_implied() &&
        sym_solve(sym_and(facts_about(condition), sym_not(condition)), NULL) != SYM_POSSIBLE;
    return lacks_counterexample ? SYM_ASSERTION : SYM_REQUIREMENT;
}

static void require_part(sym condition, const char *why)
{
    if (sym_prove(condition))
        return;
    int64_t holds = 1;
    bool is_backed = example_value(condition, &holds);
    if (is_backed && condition.expr && condition.expr->env->is_nested) {
        condition.expr->env->example_violates_facts |= !holds;
        is_backed = false;
    }
    if (is_backed && holds) {
        rely_on(requirement_kind(condition), condition, why);
    } else if (!is_backed && !sym_prove(sym_not(condition))) {
        rely_on(SYM_ASSERTION, condition, why);
    } else {
        if (is_backed && condition.expr) {
            record(SYM_REQUIREMENT, condition, why);
            condition.expr->env->example_failed = true;
        }
        raise_error(DG_ERROR_SHAPE, "%s", why);
    }
}

void sym_require(sym condition, const char *why, ...)
{
    if (sym_prove(condition))
        return;
    va_list arguments;
    va_start(arguments, why);
    const char *message = arena_vformat(scratch(), why, arguments);
    va_end(arguments);
    sym_vec parts = {0};
    sym_conjuncts(scratch(), sym_and(condition, sym_const(1)), &parts);
    for (int i = 0; i < parts.count; i++)
        require_part(parts.items[i], message);
}

/* Substitutes the first index values at which the condition can fail, giving a condition on
 * sizes. */
static bool first_failing_instance(sym condition, sym *instance)
{
    sym_symbol_vec symbols = {0};
    sym_symbol_vec indices = {0};
    sym_collect(scratch(), condition, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        if (symbols.items[i]->role == SYM_INDEX)
            VEC_PUSH(scratch(), &indices, symbols.items[i]);
    }
    int64_t *point = sym_point_new(condition.expr->env);
    sym failure = sym_and(facts_about(condition), sym_not(condition));
    if (sym_solve_first(failure, &indices, point) != SYM_POSSIBLE)
        return false;
    *instance = condition;
    for (int i = 0; i < indices.count; i++) {
        sym value = sym_const(point[indices.items[i]->id]);
        *instance = sym_or(sym_le(indices.items[i]->extent, value),
                           sym_substitute(*instance, indices.items[i], value));
    }
    return true;
}

bool sym_require_for_all(sym condition, const char *why)
{
    sym instance = condition;
    for (int round = 0; !sym_prove(condition); round++) {
        if (round == MAX_INSTANCES ||
            (condition.expr && !first_failing_instance(condition, &instance)))
            return false;
        sym_require(instance, "%s", why);
    }
    return true;
}

int64_t sym_specialize(sym a, const char *why)
{
    if (sym_newest_unbacked(a))
        a = sym_simplify(a);
    int64_t value = 0;
    if (!example_value(a, &value))
        raise_data_dependent(a, arena_format(scratch(), "the value of %s", sym_text(a)),
                             "it equals a number");
    sym same = sym_eq(a, sym_const(value));
    if (a.expr && a.expr->env->example_violates_facts && sym_prove(sym_not(same))) {
        sym simple = sym_simplify(a);
        if (simple.expr)
            raise_error(DG_ERROR_DATA_DEPENDENT, "%s must be known, because %s", sym_text(a), why);
        return simple.value;
    }
    if (!sym_prove(same))
        rely_on(SYM_GUARD, same, why);
    return value;
}

int64_t sym_upper_bound(sym a)
{
    CATCH(frame)
        raise_again();
    return a.expr ? bisect_upper_bound(facts_about(a), a) : a.value;
}

static int64_t add_upper_bound(int64_t total, const sym_vec *sizes)
{
    int64_t max = sym_upper_bound(sym_sum(sizes->items, sizes->count));
    return max == INT64_MAX || __builtin_add_overflow(total, max, &total) ? INT64_MAX : total;
}

/* Sizes that no symbol or fact links can reach their maxima together, so bounding them separately
 * loses nothing. */
int64_t sym_upper_bound_of_sum(const sym *sizes, int count)
{
    CATCH(frame)
        raise_again();
    sym_vec all = {0};
    const sym_env *env = NULL;
    for (int i = 0; i < count; i++) {
        VEC_PUSH(scratch(), &all, sizes[i]);
        env = sizes[i].expr ? sizes[i].expr->env : env;
    }
    for (int i = 0; env && i < env->facts.count; i++)
        VEC_PUSH(scratch(), &all, env->facts.items[i]);
    sym_groups groups = sym_groups_of(all.items, all.count);
    int64_t total = 0;
    for (int g = 0; g < groups.count && total < INT64_MAX; g++) {
        const int_vec *members = &groups.members[g];
        sym_vec linked = {0};
        int terms = 0;
        for (int i = 0; i < members->count && members->items[i] < count; i++) {
            sym size = sizes[members->items[i]];
            int term_count_of_size = size.expr ? size.expr->term_count : 0;
            if (terms + term_count_of_size > MAX_TERMS_PER_BOUND) {
                total = add_upper_bound(total, &linked);
                linked.count = terms = 0;
            }
            VEC_PUSH(scratch(), &linked, size);
            terms += term_count_of_size;
        }
        total = add_upper_bound(total, &linked);
    }
    return total;
}
