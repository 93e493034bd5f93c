/* Rebuilds an expression, to substitute symbols or to simplify it under the current facts. */
#include "base/memory.h"
#include "symbolic/internal.h"
#include "symbolic/rewriter.h"

static sym apply(sym_kind kind, sym a, sym b)
{
    static sym (*const operations[])(sym, sym) = {
        [SYM_DIV] = sym_div, [SYM_MOD] = sym_mod, [SYM_MIN] = sym_min,
        [SYM_MAX] = sym_max, [SYM_EQ] = sym_eq,   [SYM_NE] = sym_ne,
        [SYM_GE] = sym_ge,   [SYM_AND] = sym_and, [SYM_OR] = sym_or,
    };
    return operations[kind](a, b);
}

typedef struct rebuild {
    uint64_t walk;
    sym (*replace)(const sym_symbol *symbol, void *context);
    void *context;
    sym (*postprocess)(sym); /* Applied to each rebuilt polynomial; may be NULL. */
    sym_rewriter *rewriter;  /* May be NULL. */
} rebuild;

static sym rebuild_polynomial(sym a, const rebuild *how);

static sym rebuild_atom(const sym_atom *atom, const rebuild *how)
{
    atom_state *state = state_of_atom(atom);
    if (state->rebuilt_in == how->walk)
        return state->rebuilt;
    sym_rewriter *rewriter = atom->symbol ? NULL : how->rewriter;
    const sym *shorter = rewriter ? map_get_pointer(&rewriter->shortened, atom) : NULL;
    sym result;
    if (atom->symbol) {
        result = how->replace(atom->symbol, how->context);
    } else if (shorter) {
        result = rebuild_polynomial(*shorter, how);
    } else {
        sym a = rebuild_polynomial(atom->a, how);
        result = apply(atom->kind, a, rebuild_polynomial(atom->b, how));
    }
    if (rewriter && sym_weight(result) < sym_weight(state->self))
        *map_at_pointer(rewriter->owner, &rewriter->shortened, atom) =
            ARENA_COPY(rewriter->owner, sym, &result, 1);
    state->rebuilt_in = how->walk;
    state->rebuilt = result;
    return result;
}

static sym rebuild_polynomial(sym a, const rebuild *how)
{
    if (!a.expr)
        return a;
    int count = a.expr->term_count;
    sym few[4];
    sym *addends = count < COUNT_OF(few) ? few : ARENA_ARRAY(scratch(), sym, count + 1);
    for (int t = 0; t < count; t++) {
        const sym_term *term = &a.expr->terms[t];
        addends[t] = sym_const(term->coefficient);
        for (int f = 0; f < term->factor_count; f++)
            addends[t] = sym_mul(addends[t], rebuild_atom(term->factors[f], how));
    }
    addends[count] = sym_const(a.expr->constant);
    sym sum = sym_sum(addends, count + 1);
    return how->postprocess ? how->postprocess(sum) : sum;
}

void sym_map_all(sym *items, int count, sym (*replace)(const sym_symbol *symbol, void *context),
                 void *context)
{
    rebuild how = {0, replace, .context = context};
    for (int i = 0; i < count; i++) {
        if (items[i].expr && !how.walk)
            how.walk = ++items[i].expr->env->visits;
        items[i] = rebuild_polynomial(items[i], &how);
    }
}

sym sym_map(sym a, sym (*replace)(const sym_symbol *symbol, void *context), void *context)
{
    sym_map_all(&a, 1, replace, context);
    return a;
}

sym sym_rewrite(sym_rewriter *rewriter, sym a)
{
    if (!a.expr)
        return a;
    if (!rewriter->walk)
        rewriter->walk = ++a.expr->env->visits;
    return rebuild_polynomial(
        a, &(rebuild){rewriter->walk, rewriter->replace, rewriter->context, .rewriter = rewriter});
}

typedef struct substitution {
    const sym_symbol *symbol;
    sym value;
} substitution;

static sym substitute_one(const sym_symbol *symbol, void *context)
{
    const substitution *one = context;
    return symbol == one->symbol ? one->value : symbol->self;
}

sym sym_substitute(sym a, const sym_symbol *symbol, sym value)
{
    return sym_uses(a, symbol) ? sym_map(a, substitute_one, &(substitution){symbol, value}) : a;
}

/* Rewrites a quotient in `a` in terms of its remainder, or the reverse, by x == d * (x // d) + x %
 * d. Returns `a` if that does not apply. */
static sym swap_div_and_mod(sym a, const sym_atom *atom)
{
    sym coefficient;
    sym rest;
    if ((atom->kind != SYM_DIV && atom->kind != SYM_MOD) ||
        !split_on_atom(a, atom, &coefficient, &rest))
        return a;
    if (atom->kind == SYM_MOD) {
        sym remainder = sym_sub(atom->a, sym_mul(atom->b, sym_div(atom->a, atom->b)));
        return sym_add(rest, sym_mul(coefficient, remainder));
    }
    sym times;
    sym left;
    divide_polynomial(coefficient, atom->b, &times, &left);
    if (!sym_is(left, 0))
        return a;
    return sym_add(rest, sym_mul(times, sym_sub(atom->a, sym_mod(atom->a, atom->b))));
}

static sym join_divisions(sym a)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        for (int f = 0; f < a.expr->terms[t].factor_count; f++) {
            sym joined = swap_div_and_mod(a, a.expr->terms[t].factors[f]);
            if (sym_weight(joined) < sym_weight(a))
                return join_divisions(joined);
        }
    }
    return a;
}

static sym known_value(const sym_symbol *symbol, void *context)
{
    (void)context;
    const symbol_state *state = state_of_symbol(symbol);
    if (is_point(state->range))
        return sym_const(state->range.min);
    return state->is_replaced ? sym_simplify(state->replacement) : symbol->self;
}

sym sym_simplify(sym a)
{
    if (!a.expr)
        return a;
    /* One traversal id serves the whole epoch, so results stay cached. `visits` never gets this
     * high. */
    uint64_t walk = ~a.expr->env->epoch;
    return rebuild_polynomial(a, &(rebuild){walk, known_value, .postprocess = join_divisions});
}
