/* The canonical form: interning, and the ring operations. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "symbolic/internal.h"

#define MAX_DEPTH 1000
#define MAX_TERMS 1200
#define MAX_WEIGHT (1 << 28)
#define SMALL_SUM 16 /* A sum of up to this many terms is built on the stack. */

/* Orders by descending degree, then by atom. Multiplication preserves this order, which long
 * division needs. */
static int compare_monomials(const void *left, const void *right)
{
    const sym_term *a = left;
    const sym_term *b = right;
    if (a->factor_count != b->factor_count)
        return b->factor_count - a->factor_count;
    for (int i = 0; i < a->factor_count; i++) {
        if (a->factors[i] != b->factors[i])
            return a->factors[i]->id - b->factors[i]->id;
    }
    return 0;
}

static void note_unbacked(sym_expr *expr, const sym_symbol *symbol)
{
    if (symbol && (!expr->newest_unbacked || symbol->id > expr->newest_unbacked->id))
        expr->newest_unbacked = symbol;
}

static void measure_symbol(sym_expr *expr, const sym_symbol *symbol)
{
    expr->symbol_bits |= (uint64_t)1 << (symbol->id % 64);
    expr->has_index |= symbol->role == SYM_INDEX;
    note_unbacked(expr, symbol->role == SYM_UNBACKED ? symbol : NULL);
}

static void measure_operand(sym_expr *expr, sym operand)
{
    if (!operand.expr)
        return;
    expr->depth = (int)int_max(expr->depth, operand.expr->depth + 1);
    expr->weight = (int)int_min(MAX_WEIGHT, expr->weight + operand.expr->weight);
    expr->symbol_bits |= operand.expr->symbol_bits;
    expr->has_index |= operand.expr->has_index;
    note_unbacked(expr, operand.expr->newest_unbacked);
}

static sym_expr *new_expr(sym_env *env, const sym_term *terms, int count, int64_t constant)
{
    sym_expr *expr = ARENA_NEW(env->arena, sym_expr);
    sym_term *kept = ARENA_COPY(env->arena, sym_term, terms, count);
    *expr = (sym_expr){env, constant, count, kept, .weight = constant != 0};
    for (int t = 0; t < count; t++) {
        kept[t].factors =
            ARENA_COPY(env->arena, const sym_atom *, terms[t].factors, terms[t].factor_count);
        expr->weight += terms[t].coefficient != 1;
        for (int f = 0; f < terms[t].factor_count; f++) {
            const sym_atom *atom = terms[t].factors[f];
            expr->weight++;
            if (atom->symbol)
                measure_symbol(expr, atom->symbol);
            measure_operand(expr, atom->a);
            measure_operand(expr, atom->b);
        }
    }
    if (expr->depth > MAX_DEPTH)
        raise_error(DG_ERROR_LIMIT, "a size expression is nested more than %d deep", MAX_DEPTH);
    return expr;
}

/* The terms must be sorted, distinct and non-zero. */
static sym intern(sym_env *env, const sym_term *terms, int count, int64_t constant)
{
    if (count == 0)
        return sym_const(constant);
    size_t words = 1;
    for (int t = 0; t < count; t++)
        words += 2 + (size_t)terms[t].factor_count;
    int64_t small[8 * SMALL_SUM];
    int64_t *key = words <= COUNT_OF(small) ? small : ARENA_ARRAY(scratch(), int64_t, words);
    int64_t *next = key;
    *next++ = constant;
    for (int t = 0; t < count; t++) {
        *next++ = terms[t].coefficient;
        *next++ = terms[t].factor_count;
        for (int f = 0; f < terms[t].factor_count; f++)
            *next++ = terms[t].factors[f]->id;
    }
    void **slot = map_at(env->arena, &env->interned_exprs, key, words * sizeof *key);
    if (!*slot)
        *slot = new_expr(env, terms, count, constant);
    return (sym){*slot, 0};
}

static void expect_few_terms(int count)
{
    if (count > MAX_TERMS)
        raise_error(DG_ERROR_LIMIT, "a size expression has more than %d terms", MAX_TERMS);
}

static sym_term *term_space(sym_term *small, int count)
{
    expect_few_terms(count);
    return count <= SMALL_SUM ? small : ARENA_ARRAY(scratch(), sym_term, count);
}

static void note_user(const sym_atom *user, sym operand)
{
    for (int t = 0; operand.expr && t < operand.expr->term_count; t++) {
        const sym_term *term = &operand.expr->terms[t];
        for (int f = 0; f < term->factor_count; f++)
            VEC_PUSH(operand.expr->env->arena, &state_of_atom(term->factors[f])->users, user);
    }
}

static sym add_atom(sym_env *env, sym_atom atom, sym_range range)
{
    atom_state *state = ARENA_NEW(env->arena, atom_state);
    state->atom = atom;
    state->atom.id = env->atoms.count;
    state->list = size_list_of(&atom);
    const sym_atom *factor = &state->atom;
    env->ranges.count = env->atoms.count;
    VEC_PUSH(env->arena, &env->ranges, range);
    VEC_PUSH(env->arena, &env->atoms, factor);
    state->self = intern(env, &(sym_term){1, 1, &factor}, 1, 0);
    note_user(factor, atom.a);
    note_user(factor, atom.b);
    return state->self;
}

sym make_symbol_atom(sym_env *env, const sym_symbol *symbol)
{
    sym_atom atom = {.kind = SYM_SYMBOL, .symbol = symbol};
    return add_atom(env, atom, state_of_symbol(symbol)->range);
}

static sym_env *shared_env(sym a, sym b)
{
    ENSURE(!a.expr || !b.expr || a.expr->env == b.expr->env);
    const sym_expr *either = a.expr ? a.expr : b.expr;
    ENSURE(either);
    return either->env;
}

sym make_atom(sym_kind kind, sym a, sym b)
{
    sym_env *env = shared_env(a, b);
    sym_atom atom = {.kind = kind, .a = a, .b = b};
    sym_range range = range_of_atom(&atom, env->ranges.items);
    if (is_point(range))
        return sym_const(range.min);
    sym key[] = {sym_const(kind), a, b};
    void **slot = map_at(env->arena, &env->interned_atoms, key, sizeof key);
    if (!*slot)
        *slot = (void *)add_atom(env, atom, range).expr;
    return (sym){*slot, 0};
}

sym sym_from_atom(const sym_atom *atom)
{
    return state_of_atom(atom)->self;
}

const sym_atom *sym_as_atom(sym a)
{
    if (!a.expr || a.expr->constant != 0 || a.expr->term_count != 1)
        return NULL;
    const sym_term *term = a.expr->terms;
    return term->coefficient == 1 && term->factor_count == 1 ? term->factors[0] : NULL;
}

const sym_symbol *sym_as_symbol(sym a)
{
    const sym_atom *atom = sym_as_atom(a);
    return atom ? atom->symbol : NULL;
}

sym term_value(sym_env *env, const sym_term *term)
{
    if (term->factor_count == 0 || term->coefficient == 0)
        return sym_const(term->coefficient);
    return intern(env, term, 1, 0);
}

sym sym_offset(sym a, int64_t amount)
{
    int64_t constant = int_checked_add(constant_part(a), amount);
    if (!a.expr)
        return sym_const(constant);
    return amount ? intern(a.expr->env, a.expr->terms, a.expr->term_count, constant) : a;
}

sym sym_add(sym a, sym b)
{
    if (!a.expr || !b.expr)
        return a.expr ? sym_offset(a, b.value) : sym_offset(b, a.value);
    sym_term small[SMALL_SUM];
    sym_term *sum = term_space(small, a.expr->term_count + b.expr->term_count);
    int count = 0;
    for (int i = 0, j = 0; i < a.expr->term_count || j < b.expr->term_count;) {
        int order = i == a.expr->term_count ? 1 : -1;
        if (i < a.expr->term_count && j < b.expr->term_count)
            order = compare_monomials(&a.expr->terms[i], &b.expr->terms[j]);
        sym_term term = order > 0 ? b.expr->terms[j++] : a.expr->terms[i++];
        if (order == 0)
            term.coefficient = int_checked_add(term.coefficient, b.expr->terms[j++].coefficient);
        if (term.coefficient != 0)
            sum[count++] = term;
    }
    return intern(shared_env(a, b), sum, count,
                  int_checked_add(a.expr->constant, b.expr->constant));
}

sym sum_of_terms(sym_env *env, sym_term *terms, int count, int64_t constant)
{
    if (count > 1)
        qsort(terms, (size_t)count, sizeof *terms, compare_monomials);
    int kept = 0;
    for (int t = 0; t < count;) {
        sym_term term = terms[t++];
        for (; t < count && compare_monomials(&term, &terms[t]) == 0; t++)
            term.coefficient = int_checked_add(term.coefficient, terms[t].coefficient);
        if (term.coefficient != 0)
            terms[kept++] = term;
    }
    expect_few_terms(kept);
    return intern(env, terms, kept, constant);
}

sym sym_sum(const sym *addends, int count)
{
    if (count <= 2)
        return count == 0 ? sym_const(0)
                          : sym_add(addends[0], count == 2 ? addends[1] : sym_const(0));
    sym last = sym_const(0);
    int64_t constant = 0;
    int term_count = 0;
    for (int i = 0; i < count; i++) {
        constant = int_checked_add(constant, constant_part(addends[i]));
        term_count += addends[i].expr ? addends[i].expr->term_count : 0;
    }
    sym_term small[SMALL_SUM];
    sym_term *terms =
        term_count <= SMALL_SUM ? small : ARENA_ARRAY(scratch(), sym_term, term_count);
    sym_env *env = NULL;
    for (int i = 0, next = 0; i < count; i++) {
        if (!addends[i].expr)
            continue;
        env = shared_env(last, addends[i]);
        last = addends[i];
        for (int t = 0; t < last.expr->term_count; t++)
            terms[next++] = last.expr->terms[t];
    }
    return env ? sum_of_terms(env, terms, term_count, constant) : sym_const(constant);
}

static sym map_coefficients(sym a, int64_t (*apply)(int64_t, int64_t), int64_t operand)
{
    if (!a.expr)
        return sym_const(apply(a.value, operand));
    sym_term small[SMALL_SUM];
    sym_term *terms = term_space(small, a.expr->term_count);
    for (int t = 0; t < a.expr->term_count; t++) {
        terms[t] = a.expr->terms[t];
        terms[t].coefficient = apply(terms[t].coefficient, operand);
    }
    return intern(a.expr->env, terms, a.expr->term_count, apply(a.expr->constant, operand));
}

sym sym_scale(sym a, int64_t factor)
{
    if (factor == 0 || factor == 1)
        return factor ? a : sym_const(0);
    return map_coefficients(a, int_checked_mul, factor);
}

sym divide_coefficients(sym a, int64_t divisor)
{
    return divisor == 1 ? a : map_coefficients(a, int_floor_div, divisor);
}

int64_t coefficient_gcd(sym a)
{
    int64_t divisor = 0;
    for (int t = 0; a.expr && t < a.expr->term_count; t++)
        divisor = int_gcd(divisor, a.expr->terms[t].coefficient);
    return divisor;
}

sym sym_neg(sym a)
{
    return sym_scale(a, -1);
}

sym sym_sub(sym a, sym b)
{
    return sym_same(a, b) ? sym_const(0) : sym_add(a, sym_neg(b));
}

static sym multiply_terms(sym_env *env, const sym_term *a, const sym_term *b)
{
    if (a->factor_count + b->factor_count > MAX_DEGREE)
        raise_error(DG_ERROR_LIMIT, "a size is a product of more than %d dims", MAX_DEGREE);
    const sym_atom *factors[MAX_DEGREE];
    int count = 0;
    for (int i = 0, j = 0; i < a->factor_count || j < b->factor_count;) {
        bool from_a =
            j == b->factor_count || (i < a->factor_count && a->factors[i]->id <= b->factors[j]->id);
        const sym_atom *atom = from_a ? a->factors[i++] : b->factors[j++];
        /* A condition is 0 or 1, so its square is itself. */
        if (count == 0 || factors[count - 1] != atom || !is_logical(atom->kind))
            factors[count++] = atom;
    }
    int64_t coefficient = int_checked_mul(a->coefficient, b->coefficient);
    return term_value(env, &(sym_term){coefficient, count, factors});
}

sym sym_mul(sym a, sym b)
{
    if (!a.expr || !b.expr)
        return a.expr ? sym_scale(a, b.value) : sym_scale(b, a.value);
    sym_env *env = shared_env(a, b);
    expect_few_terms(a.expr->term_count * b.expr->term_count);
    sym product = sym_scale(b, a.expr->constant);
    for (int i = 0; i < a.expr->term_count; i++) {
        sym row = sym_scale(term_value(env, &a.expr->terms[i]), b.expr->constant);
        for (int j = 0; j < b.expr->term_count; j++)
            row = sym_add(row, multiply_terms(env, &a.expr->terms[i], &b.expr->terms[j]));
        product = sym_add(product, row);
    }
    return product;
}

sym sym_product(const sym *factors, int count)
{
    sym product = sym_const(1);
    for (int i = 0; i < count; i++)
        product = sym_mul(product, factors[i]);
    return product;
}

sym_term term_gcd(const sym_term *a, const sym_term *b, const sym_atom **factors)
{
    int count = 0;
    for (int i = 0, j = 0; i < a->factor_count && j < b->factor_count;) {
        int order = a->factors[i]->id - b->factors[j]->id;
        if (order == 0)
            factors[count++] = a->factors[i];
        i += order <= 0;
        j += order >= 0;
    }
    return (sym_term){int_gcd(a->coefficient, b->coefficient), count, factors};
}

static bool divides(int64_t divisor, int64_t number)
{
    return int_floor_mod(number, divisor) == 0 && !int_div_overflows(number, divisor);
}

static bool divide_term(sym_env *env, const sym_term *a, const sym_term *b, sym *quotient)
{
    if (!divides(b->coefficient, a->coefficient))
        return false;
    const sym_atom *factors[MAX_DEGREE];
    int count = 0;
    int matched = 0;
    for (int i = 0; i < a->factor_count; i++) {
        if (matched < b->factor_count && a->factors[i] == b->factors[matched])
            matched++;
        else
            factors[count++] = a->factors[i];
    }
    if (matched < b->factor_count)
        return false;
    int64_t coefficient = int_floor_div(a->coefficient, b->coefficient);
    *quotient = term_value(env, &(sym_term){coefficient, count, factors});
    return true;
}

/* With a constant divisor the terms are independent, so one pass is enough. */
static void divide_by_number(sym a, int64_t divisor, sym *quotient, sym *rest)
{
    int count = a.expr ? a.expr->term_count : 0;
    sym_term small[2][SMALL_SUM];
    sym_term *divided = term_space(small[0], count);
    sym_term *left = term_space(small[1], count);
    int kept = 0;
    for (int t = 0; t < count; t++) {
        sym_term term = a.expr->terms[t];
        if (divides(divisor, term.coefficient)) {
            term.coefficient = int_floor_div(term.coefficient, divisor);
            divided[t - kept] = term;
        } else {
            left[kept++] = term;
        }
    }
    sym_env *env = a.expr ? a.expr->env : NULL;
    *quotient = intern(env, divided, count - kept, int_floor_div(constant_part(a), divisor));
    *rest = intern(env, left, kept, int_floor_mod(constant_part(a), divisor));
}

void divide_polynomial(sym a, sym divisor, sym *quotient, sym *rest)
{
    if (!divisor.expr) {
        divide_by_number(a, divisor.value, quotient, rest);
        return;
    }
    sym_term leading = divisor.expr->terms[0];
    *quotient = sym_const(0);
    *rest = a;
    /* A condition times itself is itself, which can undo progress, so the steps are limited. */
    int steps = a.expr ? 4 * a.expr->term_count : 0;
    for (int t = 0; steps > 0 && rest->expr && t < rest->expr->term_count;) {
        sym part;
        if (divide_term(rest->expr->env, &rest->expr->terms[t], &leading, &part)) {
            *quotient = sym_add(*quotient, part);
            *rest = sym_sub(*rest, sym_mul(part, divisor));
            steps--;
        } else {
            t++;
        }
    }
}

bool split_on_atom(sym a, const sym_atom *atom, sym *coefficient, sym *rest)
{
    *coefficient = sym_const(0);
    *rest = a;
    if (!a.expr)
        return true;
    sym_term divisor = {1, 1, &atom};
    sym_term small[SMALL_SUM];
    sym_term *others = term_space(small, a.expr->term_count);
    int count = 0;
    for (int t = 0; t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        sym part;
        sym twice;
        if (!divide_term(a.expr->env, term, &divisor, &part))
            others[count++] = *term;
        else if (part.expr && divide_term(a.expr->env, part.expr->terms, &divisor, &twice))
            return false;
        else
            *coefficient = sym_add(*coefficient, part);
    }
    *rest = intern(a.expr->env, others, count, a.expr->constant);
    return true;
}
