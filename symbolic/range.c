/* Analyses of an expression that need no solver: ranges, divisibility and signs. */
#include <stdlib.h>

#include "symbolic/internal.h"

/* Wide enough for a product of two bounds. A magnitude of WIDE_INFINITY or more stands for
 * infinity. */
__extension__ typedef __int128 wide;
#define WIDE_INFINITY ((wide)1 << 126)
#define SIGN_SEARCH_STEPS 24

static wide lower(sym_range range)
{
    return range.min == INT64_MIN ? -WIDE_INFINITY : range.min;
}

static wide upper(sym_range range)
{
    return range.max == INT64_MAX ? WIDE_INFINITY : range.max;
}

static bool is_infinite(wide value)
{
    return value >= WIDE_INFINITY || value <= -WIDE_INFINITY;
}

static int64_t clamp(wide value)
{
    if (value < INT64_MIN)
        return INT64_MIN;
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static sym_range hull(const wide corners[4])
{
    sym_range range = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < 4; i++)
        range = (sym_range){int_min(range.min, clamp(corners[i])),
                            int_max(range.max, clamp(corners[i]))};
    return range;
}

static sym_range range_add(sym_range a, sym_range b)
{
    bool no_min = a.min == INT64_MIN || b.min == INT64_MIN;
    bool no_max = a.max == INT64_MAX || b.max == INT64_MAX;
    return (sym_range){no_min ? INT64_MIN : clamp((wide)a.min + b.min),
                       no_max ? INT64_MAX : clamp((wide)a.max + b.max)};
}

static wide bound_mul(wide a, wide b)
{
    if (a != 0 && b != 0 && (is_infinite(a) || is_infinite(b)))
        return (a < 0) == (b < 0) ? WIDE_INFINITY : -WIDE_INFINITY;
    return a * b;
}

static sym_range range_mul(sym_range a, sym_range b)
{
    return hull((wide[]){bound_mul(lower(a), lower(b)), bound_mul(lower(a), upper(b)),
                         bound_mul(upper(a), lower(b)), bound_mul(upper(a), upper(b))});
}

static sym_range range_neg(sym_range a)
{
    return (sym_range){clamp(-upper(a)), clamp(-lower(a))};
}

static wide bound_div(wide a, int64_t positive)
{
    return is_infinite(a) ? a : int_floor_div((int64_t)a, positive);
}

static sym_range range_div(sym_range a, sym_range b)
{
    sym_range range = {INT64_MAX, INT64_MIN};
    if (b.min <= 0 && b.max >= 0)
        range = (sym_range){0, 0};
    for (int side = 0; side < 2; side++, a = range_neg(a), b = range_neg(b)) {
        if (b.max < 1)
            continue;
        int64_t min = int_max(b.min, 1);
        /* As the divisor grows without bound, the quotient tends to 0 or -1. */
        wide far_low = b.max == INT64_MAX ? -(a.min < 0) : bound_div(lower(a), b.max);
        wide far_high = b.max == INT64_MAX ? -(a.max < 0) : bound_div(upper(a), b.max);
        sym_range part =
            hull((wide[]){bound_div(lower(a), min), bound_div(upper(a), min), far_low, far_high});
        range = (sym_range){int_min(range.min, part.min), int_max(range.max, part.max)};
    }
    return range;
}

static sym_range range_mod(sym_range a, sym_range b)
{
    sym_range quotient = range_div(a, b);
    if (is_point(quotient) && (quotient.min == 0 || is_point(b)))
        return range_add(a, range_neg(range_mul(quotient, b)));
    sym_range range = {0, 0};
    if (b.max > 0)
        range.max = int_min(b.max - (b.max != INT64_MAX), a.min >= 0 ? a.max : INT64_MAX);
    if (b.min < 0)
        range.min = b.min + (b.min != INT64_MIN);
    if (b.min <= 0 && b.max >= 0)
        range = (sym_range){int_min(range.min, a.min), int_max(range.max, a.max)};
    return range;
}

sym_range range_of_polynomial(sym a, const sym_range *ranges)
{
    sym_range sum = {constant_part(a), constant_part(a)};
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        sym_range product = ranges[term->factors[0]->id];
        for (int f = 1; f < term->factor_count; f++)
            product = range_mul(product, ranges[term->factors[f]->id]);
        if (term->coefficient != 1)
            product = range_mul(product, (sym_range){term->coefficient, term->coefficient});
        sum = range_add(sum, product);
    }
    return sum;
}

sym_range range_of_atom(const sym_atom *atom, const sym_range *ranges)
{
    sym_range a = range_of_polynomial(atom->a, ranges);
    sym_range b = range_of_polynomial(atom->b, ranges);
    bool is_zero = a.min == 0 && a.max == 0;
    bool may_be_zero = a.min <= 0 && a.max >= 0;
    switch (atom->kind) {
    case SYM_DIV:
        return range_div(a, b);
    case SYM_MOD:
        return range_mod(a, b);
    case SYM_MIN:
    case SYM_AND:
        return (sym_range){int_min(a.min, b.min), int_min(a.max, b.max)};
    case SYM_MAX:
    case SYM_OR:
        return (sym_range){int_max(a.min, b.min), int_max(a.max, b.max)};
    case SYM_EQ:
        return (sym_range){is_zero, may_be_zero};
    case SYM_NE:
        return (sym_range){!may_be_zero, !is_zero};
    case SYM_GE:
        return (sym_range){a.min >= 0, a.max >= 0};
    case SYM_SYMBOL:
        break;
    }
    return state_of_symbol(atom->symbol)->range;
}

sym_range sym_range_of(sym a)
{
    return range_of_polynomial(a, a.expr ? a.expr->env->ranges.items : NULL);
}

static int by_id(const void *a, const void *b)
{
    return (*(const sym_atom *const *)a)->id - (*(const sym_atom *const *)b)->id;
}

void refresh_ranges(const sym_symbol *narrowed)
{
    sym_env *env = narrowed->self.expr->env;
    const sym_atom *symbol_atom = sym_as_atom(narrowed->self);
    uint64_t walk = ++env->visits;
    atom_vec stale = {0};
    VEC_PUSH(scratch(), &stale, symbol_atom);
    for (int i = 0; i < stale.count; i++) {
        const atom_vec *users = &state_of_atom(stale.items[i])->users;
        for (int k = 0; k < users->count; k++) {
            if (first_visit(users->items[k], walk))
                VEC_PUSH(scratch(), &stale, users->items[k]);
        }
    }
    qsort((void *)stale.items, (size_t)stale.count, sizeof *stale.items, by_id);
    for (int i = 0; i < stale.count; i++)
        env->ranges.items[stale.items[i]->id] = range_of_atom(stale.items[i], env->ranges.items);
}

sym_range *box_over(const atom_vec *atoms)
{
    sym_env *env = sym_from_atom(atoms->items[0]).expr->env;
    while (env->box.count < env->atoms.count)
        VEC_PUSH(env->arena, &env->box, (sym_range){0, 0});
    for (int i = 0; i < atoms->count; i++)
        env->box.items[atoms->items[i]->id] = env->ranges.items[atoms->items[i]->id];
    return env->box.items;
}

size_list size_list_of(const sym_atom *atom)
{
    if (atom->kind == SYM_OR) {
        size_list a = state_of_atom(sym_as_atom(atom->a))->list;
        size_list b = state_of_atom(sym_as_atom(atom->b))->list;
        return (size_list){a.variable == b.variable ? a.variable : NULL,
                           {int_min(a.hull.min, b.hull.min), int_max(a.hull.max, b.hull.max)}};
    }
    const sym_expr *sum = atom->kind == SYM_EQ ? atom->a.expr : NULL;
    if (!sum || sum->term_count > 1 || sum->terms->coefficient != 1 ||
        sum->terms->factor_count > 1 || !sum->terms->factors[0]->symbol || sum->constant > 0 ||
        sum->constant <= -INT64_MAX)
        return (size_list){0};
    return (size_list){sum->terms->factors[0], {-sum->constant, -sum->constant}};
}

/* A sorted list forms a search tree, so this takes logarithmic time. */
bool size_list_intersects(const sym_atom *list, sym_range side)
{
    sym_range hull = state_of_atom(list)->list.hull;
    if (hull.max < side.min || hull.min > side.max)
        return false;
    return hull.min >= side.min || hull.max <= side.max ||
           size_list_intersects(sym_as_atom(list->a), side) ||
           size_list_intersects(sym_as_atom(list->b), side);
}

sym_range size_list_hull_within(const sym_atom *list, sym_range side)
{
    sym_range hull = state_of_atom(list)->list.hull;
    if (hull.max < side.min || hull.min > side.max)
        return (sym_range){INT64_MAX, INT64_MIN};
    if (hull.min >= side.min && hull.max <= side.max)
        return hull;
    sym_range a = size_list_hull_within(sym_as_atom(list->a), side);
    sym_range b = size_list_hull_within(sym_as_atom(list->b), side);
    return (sym_range){int_min(a.min, b.min), int_max(a.max, b.max)};
}

void box_propagate(sym_range *box, const atom_vec *atoms)
{
    for (int i = 0; i < atoms->count; i++) {
        const sym_atom *atom = atoms->items[i];
        const sym_atom *variable = state_of_atom(atom)->list.variable;
        if (variable) {
            bool may_hold = size_list_intersects(atom, box[variable->id]);
            box[atom->id] = (sym_range){may_hold && is_point(box[variable->id]), may_hold};
        } else if (!atom->symbol) {
            box[atom->id] = range_of_atom(atom, box);
        }
    }
}

static congruence reduced(wide modulus, wide residue)
{
    if (modulus != 0)
        residue = (residue % modulus + modulus) % modulus;
    if (modulus != clamp(modulus) || residue != clamp(residue))
        return (congruence){1, 0};
    return (congruence){(int64_t)modulus, (int64_t)residue};
}

static congruence congruence_mul(congruence a, congruence b)
{
    wide parts[] = {(wide)a.modulus * b.modulus, (wide)a.modulus * b.residue,
                    (wide)a.residue * b.modulus};
    int64_t modulus = 0;
    for (int i = 0; i < 3; i++)
        modulus = parts[i] == clamp(parts[i]) ? int_gcd(modulus, (int64_t)parts[i]) : 1;
    return reduced(modulus, (wide)a.residue * b.residue);
}

congruence congruence_of(sym a)
{
    congruence sum = {0, constant_part(a)};
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        congruence product = {0, term->coefficient};
        for (int f = 0; f < term->factor_count; f++) {
            const sym_symbol *symbol = term->factors[f]->symbol;
            product = congruence_mul(product, symbol ? state_of_symbol(symbol)->residue_class
                                                     : (congruence){1, 0});
        }
        sum = reduced(int_gcd(sum.modulus, product.modulus), (wide)sum.residue + product.residue);
    }
    return sum;
}

int64_t sym_known_divisor(sym a)
{
    congruence residue_class = congruence_of(a);
    return int_gcd(residue_class.modulus, residue_class.residue);
}

bool has_small_coefficients(sym a)
{
    const int64_t max = (int64_t)1 << 30;
    bool is_small = constant_part(a) > -max && constant_part(a) < max;
    for (int t = 0; is_small && a.expr && t < a.expr->term_count; t++)
        is_small = a.expr->terms[t].coefficient > -max && a.expr->terms[t].coefficient < max;
    return is_small && sym_weight(a) < 200;
}

/* Upper bounds on the atom if `above`, else lower bounds, tightest first. */
static int bounds_of_atom(const sym_atom *atom, bool above, sym bounds[3])
{
    int count = 0;
    if (above && atom->symbol && atom->symbol->role == SYM_INDEX)
        bounds[count++] = sym_offset(atom->symbol->extent, -1);
    if (above && atom->kind == SYM_MOD && atom->b.expr && sym_range_of(atom->b).min > 0)
        bounds[count++] = sym_offset(atom->b, -1);
    if (above && atom->kind == SYM_DIV && sym_range_of(atom->a).min >= 0)
        bounds[count++] = atom->a;
    if (atom->kind == (above ? SYM_MIN : SYM_MAX)) {
        bounds[count++] = atom->a;
        bounds[count++] = atom->b;
    }
    sym_range range = sym_range_of(sym_from_atom(atom));
    bounds[count++] = sym_const(above ? range.max : range.min);
    return count;
}

static const sym_atom *newest_factor(sym a)
{
    const sym_atom *newest = a.expr->terms[0].factors[0];
    for (int t = 0; t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        if (term->factors[term->factor_count - 1]->id > newest->id)
            newest = term->factors[term->factor_count - 1];
    }
    return newest;
}

/* Tries to prove a >= 0 by replacing atoms, newest first, with whichever of their bounds makes the
 * sum smallest. */
static bool search_sign(sym a, int *steps_left)
{
    sym_range range = sym_range_of(a);
    if (range.min >= 0 || range.max < 0 || !a.expr || --*steps_left < 0 ||
        !has_small_coefficients(a))
        return range.min >= 0;
    const sym_atom *atom = newest_factor(a);
    sym coefficient;
    sym rest;
    if (!split_on_atom(a, atom, &coefficient, &rest))
        return false;
    bool above = !search_sign(coefficient, steps_left);
    if (above && !search_sign(sym_neg(coefficient), steps_left))
        return false;
    sym bounds[3];
    for (int i = 0, count = bounds_of_atom(atom, above, bounds); i < count; i++) {
        if (has_small_coefficients(bounds[i]) &&
            search_sign(sym_add(rest, sym_mul(coefficient, bounds[i])), steps_left))
            return true;
    }
    return false;
}

bool is_never_negative(sym a)
{
    int steps_left = SIGN_SEARCH_STEPS;
    return search_sign(a, &steps_left);
}
