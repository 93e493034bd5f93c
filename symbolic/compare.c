/* Comparisons, logic, minima and maxima. */
#include "symbolic/internal.h"

/* Deeper chains of `and` or `or` (junctions), and of min or max (extrema), are rebalanced. */
#define MAX_UNBALANCED_JUNCTION_DEPTH 16
#define MAX_UNBALANCED_EXTREMUM_DEPTH 256

/* How many levels of min and max is_at_most_operandwise descends. */
#define MAX_OPERANDWISE_DEPTH 2

/* Whether arithmetic on the constant term risks overflow, as with a slice's end of INT64_MAX. */
static bool has_huge_constant(sym a)
{
    const int64_t huge = (int64_t)1 << 61;
    return constant_part(a) >= huge || constant_part(a) <= -huge;
}

/* Compares without subtracting, which could overflow because slices end at INT64_MAX. Every value
 * is taken to fit 64 bits. */
static bool is_plainly_at_most(sym a, sym b)
{
    sym_range left = sym_range_of(a);
    sym_range right = sym_range_of(b);
    return sym_same(a, b) || sym_is(a, INT64_MIN) || sym_is(b, INT64_MAX) ||
           (left.max <= right.min && left.max != INT64_MAX && right.min != INT64_MIN);
}

static bool is_at_most(sym a, sym b)
{
    return is_plainly_at_most(a, b) ||
           (!has_huge_constant(a) && !has_huge_constant(b) && is_never_negative(sym_sub(b, a)));
}

/* The canonical order of a minimum's or maximum's operands. A constant comes second. */
static bool comes_before(sym a, sym b)
{
    if (!a.expr || !b.expr)
        return a.expr != NULL;
    int order = a.expr->terms[0].factors[0]->id - b.expr->terms[0].factors[0]->id;
    return order != 0 ? order < 0 : a.expr->weight <= b.expr->weight;
}

/* True only if the minimum or maximum of `a` and `b` is always `a`. */
static bool dominates(sym_kind kind, sym a, sym b)
{
    return kind == SYM_MIN ? is_at_most(a, b) : is_at_most(b, a);
}

/* Inside max(a, floor), simplifies a = max(x, c) + k to x + k if c + k <= floor. This keeps the
 * sizes of chained slices from nesting. */
static sym without_lower_floor(sym a, sym floor)
{
    if (!a.expr || floor.expr || has_huge_constant(a))
        return a;
    int64_t shift = constant_part(a);
    const sym_atom *inner = sym_as_atom(sym_offset(a, -shift));
    bool is_redundant = inner && inner->kind == SYM_MAX && sym_is_const(inner->b) &&
                        !has_huge_constant(inner->b) && inner->b.value + shift <= floor.value &&
                        !has_huge_constant(sym_const(sym_range_of(inner->a).min));
    return is_redundant ? sym_offset(inner->a, shift) : a;
}

static sym extremum(sym_kind kind, sym a, sym b);

static int depth_of(sym a)
{
    return a.expr ? a.expr->depth : 0;
}

/* Adds to the shallower operand of a very deep minimum or maximum, to stay within the depth
 * limit. */
static void balance(sym_kind kind, sym *list, sym *added)
{
    const sym_atom *atom = sym_as_atom(*list);
    if (!atom || atom->kind != kind || depth_of(*list) <= MAX_UNBALANCED_EXTREMUM_DEPTH)
        return;
    bool is_left_deep = depth_of(atom->a) > depth_of(atom->b);
    sym deep = is_left_deep ? atom->a : atom->b;
    sym shallow = is_left_deep ? atom->b : atom->a;
    if (depth_of(shallow) < depth_of(deep) &&
        depth_of(*added) < MAX_UNBALANCED_EXTREMUM_DEPTH / 2) {
        *list = deep;
        *added = extremum(kind, shallow, *added);
    }
}

static sym find_extremum(sym_kind kind, sym a, sym b)
{
    if (dominates(kind, a, b))
        return a;
    if (dominates(kind, b, a))
        return b;
    for (int side = 0; side < 2; side++) {
        const sym_atom *nested = sym_as_atom(side ? b : a);
        sym other = side ? a : b;
        if (nested && nested->kind == kind && dominates(kind, other, nested->a))
            return extremum(kind, nested->b, other);
        if (nested && nested->kind == kind && dominates(kind, other, nested->b))
            return extremum(kind, nested->a, other);
    }
    if (depth_of(a) > depth_of(b))
        balance(kind, &a, &b);
    else
        balance(kind, &b, &a);
    return comes_before(a, b) ? make_atom(kind, a, b) : make_atom(kind, b, a);
}

typedef struct known_extremum {
    uint64_t epoch;
    sym value;
} known_extremum;

/* Memoised: ordering the operands takes a search, which would be repeated each time a long list is
 * rebuilt. */
static sym extremum(sym_kind kind, sym a, sym b)
{
    if (!a.expr && !b.expr)
        return (a.value < b.value) == (kind == SYM_MIN) ? a : b;
    sym_env *env = a.expr ? a.expr->env : b.expr->env;
    sym key[] = {sym_const(kind), a, b};
    void **slot = map_at(env->arena, &env->extrema, key, sizeof key);
    if (!*slot)
        *slot = ARENA_NEW(env->arena, known_extremum);
    known_extremum *known = *slot;
    if (known->epoch != env->epoch)
        *known = (known_extremum){env->epoch, find_extremum(kind, a, b)};
    return known->value;
}

sym sym_min(sym a, sym b)
{
    return extremum(SYM_MIN, a, b);
}

sym sym_max(sym a, sym b)
{
    return extremum(SYM_MAX, without_lower_floor(a, b), without_lower_floor(b, a));
}

static sym is_zero(sym a);
static sym is_nonnegative(sym a);

/* If `a` is a constant plus a multiple of one condition, applies `test` to its two possible
 * values. */
static bool test_by_cases(sym a, sym (*test)(sym), sym *out)
{
    const sym_term *term = a.expr->terms;
    if (a.expr->term_count > 1 || term->factor_count > 1 || !is_logical(term->factors[0]->kind))
        return false;
    sym condition = sym_from_atom(term->factors[0]);
    sym no = test(sym_const(a.expr->constant));
    sym yes = test(sym_const(int_checked_add(a.expr->constant, term->coefficient)));
    if (sym_same(yes, no))
        *out = yes;
    else
        *out = yes.value ? condition : sym_not(condition);
    return true;
}

/* Whether `a` can be written as the minimum or maximum of two `sides`, one of them constant. For
 * example, s - min(s, 512) is max(0, s - 512), so comparing it with 0 gives s <= 512. */
static bool split_extremum(sym a, sym sides[2], bool *is_minimum)
{
    for (int t = 0; t < a.expr->term_count && !has_huge_constant(a); t++) {
        const sym_term *term = &a.expr->terms[t];
        const sym_atom *atom = term->factors[0];
        if (term->factor_count > 1 || (atom->kind != SYM_MIN && atom->kind != SYM_MAX) ||
            (term->coefficient != 1 && term->coefficient != -1) || has_huge_constant(atom->a) ||
            has_huge_constant(atom->b))
            continue;
        sym rest = sym_sub(a, term_value(a.expr->env, term));
        sides[0] = sym_add(rest, sym_scale(atom->a, term->coefficient));
        sides[1] = sym_add(rest, sym_scale(atom->b, term->coefficient));
        *is_minimum = (atom->kind == SYM_MIN) == (term->coefficient > 0);
        if (!sides[0].expr || !sides[1].expr)
            return true;
    }
    return false;
}

static sym is_nonnegative(sym a)
{
    if (!a.expr)
        return sym_const(a.value >= 0);
    a = divide_coefficients(a, coefficient_gcd(a));
    sym result;
    if (test_by_cases(a, is_nonnegative, &result))
        return result;
    if (is_never_negative(a))
        return sym_const(1);
    if (!has_huge_constant(a) && is_never_negative(sym_offset(sym_neg(a), -1)))
        return sym_const(0);
    sym sides[2];
    bool is_minimum = false;
    if (split_extremum(a, sides, &is_minimum))
        return (is_minimum ? sym_and : sym_or)(is_nonnegative(sides[0]), is_nonnegative(sides[1]));
    return solve_nonnegative(a, &result) ? result : make_atom(SYM_GE, a, sym_const(0));
}

static sym extremum_is_zero(const sym sides[2], bool is_minimum)
{
    sym fixed = sym_scale(sides[0].expr ? sides[1] : sides[0], is_minimum ? 1 : -1);
    sym varying = sym_scale(sides[0].expr ? sides[0] : sides[1], is_minimum ? 1 : -1);
    if (fixed.value < 0)
        return sym_const(0);
    return fixed.value == 0 ? is_nonnegative(varying) : is_zero(varying);
}

static sym is_zero(sym a)
{
    if (!a.expr)
        return sym_const(a.value == 0);
    congruence residue_class = congruence_of(a);
    int64_t divisor = coefficient_gcd(a);
    if (residue_class.residue != 0 || a.expr->constant % divisor != 0)
        return sym_const(0);
    a = divide_coefficients(a, divisor);
    if (a.expr->terms[0].coefficient < 0 && a.expr->constant != INT64_MIN)
        a = sym_neg(a);
    sym result;
    if (test_by_cases(a, is_zero, &result))
        return result;
    const sym_term *term = a.expr->terms;
    if (a.expr->term_count == 1 && a.expr->constant == 0 && term->factor_count > 1) {
        result = sym_const(0);
        for (int f = 0; f < term->factor_count; f++)
            result = sym_or(result, is_zero(sym_from_atom(term->factors[f])));
        return result;
    }
    sym sides[2];
    bool is_minimum = false;
    if (split_extremum(a, sides, &is_minimum))
        return extremum_is_zero(sides, is_minimum);
    return solve_zero(a, &result) ? result : make_atom(SYM_EQ, a, sym_const(0));
}

sym sym_eq(sym a, sym b)
{
    if (!a.expr && !b.expr)
        return sym_const(a.value == b.value);
    sym_range left = sym_range_of(a);
    sym_range right = sym_range_of(b);
    if (left.max < right.min || right.max < left.min)
        return sym_const(0);
    return is_zero(sym_sub(a, b));
}

sym sym_ne(sym a, sym b)
{
    return sym_not(sym_eq(a, b));
}

/* Proves a <= b operand by operand, where both are the same shallow tree of minima and maxima. */
static bool is_at_most_operandwise(sym a, sym b, int depth)
{
    const sym_atom *left = sym_as_atom(a);
    const sym_atom *right = sym_as_atom(b);
    if (left && right && left->kind == right->kind && !sym_same(a, b) &&
        (left->kind == SYM_MIN || left->kind == SYM_MAX))
        return depth > 0 && is_at_most_operandwise(left->a, right->a, depth - 1) &&
               is_at_most_operandwise(left->b, right->b, depth - 1);
    return depth < MAX_OPERANDWISE_DEPTH && is_at_most(a, b);
}

sym sym_le(sym a, sym b)
{
    if (is_plainly_at_most(a, b) || is_at_most_operandwise(a, b, MAX_OPERANDWISE_DEPTH))
        return sym_const(1);
    if (sym_range_of(a).min > sym_range_of(b).max)
        return sym_const(0);
    return is_nonnegative(sym_sub(b, a));
}

sym sym_lt(sym a, sym b)
{
    return sym_not(sym_le(b, a));
}

sym sym_gt(sym a, sym b)
{
    return sym_lt(b, a);
}

sym sym_ge(sym a, sym b)
{
    return sym_le(b, a);
}

/* Negates an `and` or `or`. Memoised, because a condition that grows by one operand at a time
 * shares all the others with its previous form. */
static sym negate_junction(const sym_atom *atom)
{
    atom_state *state = state_of_atom(atom);
    uint64_t epoch = state->self.expr->env->epoch;
    if (state->negated_in != epoch) {
        sym first = sym_not(atom->a);
        state->negation = (atom->kind == SYM_AND ? sym_or : sym_and)(first, sym_not(atom->b));
        state->negated_in = epoch;
    }
    return state->negation;
}

sym sym_not(sym a)
{
    const sym_atom *atom = sym_as_atom(a);
    if (!atom || !is_logical(atom->kind))
        return is_zero(a);
    if (atom->kind == SYM_AND || atom->kind == SYM_OR)
        return negate_junction(atom);
    if (atom->kind == SYM_GE)
        return make_atom(SYM_GE, sym_neg(sym_offset(atom->a, 1)), atom->b);
    return make_atom(atom->kind == SYM_EQ ? SYM_NE : SYM_EQ, atom->a, atom->b);
}

bool sym_is_condition(sym a)
{
    const sym_atom *atom = sym_as_atom(a);
    return atom ? is_logical(atom->kind) : sym_is(a, 0) || sym_is(a, 1);
}

static sym as_condition(sym a)
{
    return sym_is_condition(a) ? a : sym_not(is_zero(a));
}

/* Whether `part` is an operand of `whole`, read as a chain of `kind` (`and` or `or`). */
static bool chain_contains(sym_kind kind, sym whole, sym part)
{
    const sym_atom *atom = sym_as_atom(whole);
    if (sym_same(whole, part) || !atom || atom->kind != kind || sym_weight(whole) > 256)
        return sym_same(whole, part);
    return chain_contains(kind, atom->a, part) || chain_contains(kind, atom->b, part);
}

/* Whether `a` sets a symbol to a value at which `b` holds, as n == 0 does for n <= 16. */
static bool is_special_case(sym a, sym b)
{
    const sym_atom *atom = sym_as_atom(a);
    if (atom->kind != SYM_EQ || sym_weight(b) > 16 || has_huge_constant(atom->a))
        return false;
    int64_t value = -constant_part(atom->a);
    const sym_symbol *symbol = sym_as_symbol(sym_offset(atom->a, value));
    int64_t holds = 0;
    return symbol && b.expr->symbol_bits == a.expr->symbol_bits &&
           evaluate_at(b, symbol, value, &holds) && holds;
}

static sym join(sym_kind kind, sym a, sym b)
{
    int64_t decisive = kind == SYM_OR;
    a = as_condition(a);
    b = as_condition(b);
    if (sym_is(a, decisive) || sym_is(b, !decisive) || chain_contains(kind, a, b))
        return a;
    if (sym_is(b, decisive) || sym_is(a, !decisive) || chain_contains(kind, b, a))
        return b;
    if (sym_as_atom(b)->kind < SYM_AND && chain_contains(kind, a, sym_not(b)))
        return sym_const(decisive);
    if (kind == SYM_OR && is_special_case(a, b))
        return b;
    if (kind == SYM_OR && is_special_case(b, a))
        return a;
    /* Append to the shallower operand of a long chain, to keep its depth logarithmic. */
    const sym_atom *chain = sym_as_atom(a);
    int chain_depth = chain->kind == kind ? chain->a.expr->depth : 0;
    if (chain_depth > MAX_UNBALANCED_JUNCTION_DEPTH && chain->b.expr->depth < chain_depth &&
        b.expr->depth < chain_depth) {
        b = join(kind, chain->b, b);
        return b.expr ? make_atom(kind, chain->a, b) : join(kind, chain->a, b);
    }
    return make_atom(kind, a, b);
}

sym sym_and(sym a, sym b)
{
    return join(SYM_AND, a, b);
}

sym sym_or(sym a, sym b)
{
    return join(SYM_OR, a, b);
}

sym sym_implies(sym a, sym b)
{
    return sym_or(sym_not(a), b);
}

sym sym_select(sym condition, sym yes, sym no)
{
    condition = as_condition(condition);
    if (!condition.expr || sym_same(yes, no))
        return sym_is(condition, 0) ? no : yes;
    if (has_huge_constant(yes) || has_huge_constant(no))
        return sym_add(sym_mul(condition, yes), sym_mul(sym_not(condition), no));
    return sym_add(no, sym_mul(condition, sym_sub(yes, no)));
}

/* Joins halves, so that a long list stays shallow. */
static sym join_list(sym_kind kind, const sym *conditions, int count)
{
    if (count <= 1)
        return count ? as_condition(conditions[0]) : sym_const(kind == SYM_AND);
    sym first = join_list(kind, conditions, count / 2);
    return join(kind, first, join_list(kind, conditions + count / 2, count - count / 2));
}

sym sym_all(const sym *conditions, int count)
{
    return join_list(SYM_AND, conditions, count);
}

sym sym_any(const sym *conditions, int count)
{
    return join_list(SYM_OR, conditions, count);
}
