/* Simplifies expressions in a single symbol, by evaluating their ranges over intervals of that
 * symbol. The sizes after a chain of pools and strided convolutions are of this kind. */
#include "symbolic/internal.h"

/* The search for thresholds stays within this distance of 0, so that it cannot overflow. */
#define MAX_MAGNITUDE ((int64_t)1 << 61)
/* Special cases are tried one by one, and only among this many sizes. */
#define MAX_SPECIAL_SIZES 4096
#define MAX_STAIRCASE_STEPS 3
#define MAX_WEIGHT 400

/* An expression as a function of its only symbol, `variable`, whose range is `domain`. */
typedef struct univariate {
    sym value;
    atom_vec atoms;
    const sym_atom *variable;
    sym_range domain;
} univariate;

static bool univariate_of(sym a, univariate *out)
{
    uint64_t bits = a.expr->symbol_bits;
    if ((bits & (bits - 1)) != 0 || sym_weight(a) > MAX_WEIGHT)
        return false;
    *out = (univariate){a, .atoms = collect_atoms(scratch(), &a, 1)};
    out->variable = out->atoms.items[0];
    out->domain = state_of_symbol(out->variable->symbol)->range;
    for (int i = 1; i < out->atoms.count; i++) {
        if (out->atoms.items[i]->symbol)
            return false;
    }
    return out->domain.min < out->domain.max;
}

static const sym_range *box_within(const univariate *f, int64_t from, int64_t to)
{
    sym_range *box = box_over(&f->atoms);
    box[f->variable->id] = (sym_range){int_min(from, to), int_max(from, to)};
    box_propagate(box, &f->atoms);
    return box;
}

/* Whether the value is within `target` at all sizes between `from` and `to`, in either order. */
static bool stays_in(const univariate *f, sym_range target, int64_t from, int64_t to)
{
    sym_range range = range_of_polynomial(f->value, box_within(f, from, to));
    return range.min >= target.min && range.max <= target.max;
}

/* Scans from one end of the domain for the last size at which the value is still within `target`.
 * False if no size at that end qualifies, or if all sizes do. */
static bool find_threshold(const univariate *f, sym_range target, bool from_top, int64_t *last)
{
    int64_t end = from_top ? f->domain.max : f->domain.min;
    int64_t inside = int_min(int_max(end, -MAX_MAGNITUDE), MAX_MAGNITUDE);
    int64_t outside =
        int_min(int_max(from_top ? f->domain.min : f->domain.max, -MAX_MAGNITUDE), MAX_MAGNITUDE);
    if (inside == outside || !stays_in(f, target, end, inside) || stays_in(f, target, end, outside))
        return false;
    while (inside - outside > 1 || outside - inside > 1) {
        int64_t low = int_min(inside, outside);
        int64_t half = (int_max(inside, outside) - low) / 2;
        /* Most thresholds are small. */
        int64_t middle = low + (low >= 0 && low < half / 16 ? int_min(half, 15 * low + 15) : half);
        *(stays_in(f, target, end, middle) ? &inside : &outside) = middle;
    }
    *last = inside;
    return true;
}

/* Rejects a plain multiple of the symbol, since that is already the form being solved for. */
static bool nonlinear_univariate_of(sym a, univariate *out)
{
    const sym_term *term = a.expr->terms;
    bool is_linear = a.expr->term_count == 1 && term->factor_count == 1 && term->factors[0]->symbol;
    return !is_linear && univariate_of(a, out);
}

/* Expresses "the value is within `target`" as a comparison of the symbol with a threshold. */
static bool solve_at_one_end(const univariate *f, sym_range target, sym *out)
{
    const sym_range negative = {INT64_MIN, -1};
    const sym_range positive = {1, INT64_MAX};
    for (int from_top = 0; from_top < 2; from_top++) {
        int64_t last = 0;
        if (!find_threshold(f, target, from_top, &last))
            continue;
        int64_t next = from_top ? last - 1 : last + 1;
        int64_t far_end = from_top ? f->domain.min : f->domain.max;
        if (!stays_in(f, negative, next, far_end) &&
            !(target.max == 0 && stays_in(f, positive, next, far_end)))
            return false;
        *out = (from_top ? sym_ge : sym_le)(sym_from_atom(f->variable), sym_const(last));
        return true;
    }
    return false;
}

bool solve_nonnegative(sym a, sym *out)
{
    univariate f;
    return nonlinear_univariate_of(a, &f) && solve_at_one_end(&f, (sym_range){0, INT64_MAX}, out);
}

bool solve_zero(sym a, sym *out)
{
    univariate f;
    return nonlinear_univariate_of(a, &f) && solve_at_one_end(&f, (sym_range){0, 0}, out);
}

/* Whether the term is a special case: a multiple of one condition or one maximum. */
static bool is_special(const sym_term *term)
{
    sym_kind kind = term->factors[0]->kind;
    return term->factor_count == 1 && (kind == SYM_MAX || is_logical(kind));
}

/* Resolves a condition to a constant, or a maximum to one operand, if that holds throughout the
 * box. */
static bool resolve_in_box(const sym_atom *atom, const sym_range *box, sym *out)
{
    if (atom->kind != SYM_MAX) {
        *out = sym_const(box[atom->id].min);
        return is_point(box[atom->id]);
    }
    sym_range a = range_of_polynomial(atom->a, box);
    sym_range b = range_of_polynomial(atom->b, box);
    bool is_first = a.min >= b.max && b.max != INT64_MAX && a.min != INT64_MIN;
    *out = is_first ? atom->a : atom->b;
    return is_first || (b.min >= a.max && a.max != INT64_MAX && b.min != INT64_MIN);
}

/* The value without its special cases. False if some case is still undecided at sizes from `from`
 * on. */
static bool general_form(const univariate *f, int64_t from, sym *out)
{
    const sym_expr *sum = f->value.expr;
    sym *resolved = ARENA_ARRAY(scratch(), sym, sum->term_count);
    const sym_range *box = box_within(f, from, f->domain.max);
    for (int t = 0; t < sum->term_count; t++) {
        if (is_special(&sum->terms[t]) &&
            !resolve_in_box(sum->terms[t].factors[0], box, &resolved[t]))
            return false;
    }
    *out = sym_const(sum->constant);
    for (int t = 0; t < sum->term_count; t++) {
        const sym_term *term = &sum->terms[t];
        *out = sym_add(*out, is_special(term) ? sym_scale(resolved[t], term->coefficient)
                                              : term_value(sum->env, term));
    }
    return true;
}

/* False if the value is so large that adding to it could overflow. */
static bool value_at(const univariate *f, int64_t size, int64_t *out)
{
    sym_range range = range_of_polynomial(f->value, box_within(f, size, size));
    *out = range.min;
    return is_point(range) && range.min > -MAX_MAGNITUDE && range.min < MAX_MAGNITUDE;
}

/* A non-decreasing step function that equals f // divisor up to `last`, and is constant after
 * it. */
static bool staircase(const univariate *f, int64_t divisor, int64_t last, sym *out)
{
    int64_t level = 0;
    int steps = 0;
    for (int64_t size = f->domain.min; size <= last; size++) {
        int64_t value = 0;
        if (!value_at(f, size, &value))
            return false;
        value = int_floor_div(value, divisor);
        if (size == f->domain.min) {
            *out = sym_const(value);
        } else if (value != level) {
            if (value < level || ++steps > MAX_STAIRCASE_STEPS)
                return false;
            sym reached = sym_ge(sym_from_atom(f->variable), sym_const(size));
            *out = sym_add(*out, sym_scale(reached, value - level));
        }
        level = value;
    }
    return true;
}

static bool has_small_special_cases(sym a)
{
    const int64_t max_coefficient = (int64_t)1 << 20;
    bool has_any = false;
    for (int t = 0; t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        if (!is_special(term))
            continue;
        const sym_atom *atom = term->factors[0];
        if (term->coefficient < 0 || term->coefficient > max_coefficient ||
            !has_small_coefficients(atom->a) || !has_small_coefficients(atom->b))
            return false;
        has_any = true;
    }
    return has_any && has_small_coefficients(a);
}

bool flatten_quotient(sym a, int64_t divisor, sym *out)
{
    univariate f;
    if (!has_small_special_cases(a) || !univariate_of(a, &f) ||
        f.variable->symbol->role != SYM_BACKED || f.domain.min < 0 || f.domain.min > MAX_MAGNITUDE)
        return false;
    sym general;
    int64_t count = 1;
    for (; !general_form(&f, int_min(f.domain.min + count, f.domain.max), &general); count *= 2) {
        if (count == MAX_SPECIAL_SIZES || f.domain.min + count >= f.domain.max)
            return false;
    }
    int64_t from = int_min(f.domain.min + count, f.domain.max);
    univariate plain;
    if (!general.expr || !univariate_of(general, &plain))
        return false;

    /* Wherever the true quotient differs from that of the general form, it must be the greater. */
    int64_t last = -1;
    int64_t level = 0;
    for (int64_t size = f.domain.min; size < from; size++) {
        int64_t values[2];
        if (!value_at(&f, size, &values[0]) || !value_at(&plain, size, &values[1]))
            return false;
        int64_t excess = int_floor_div(values[0], divisor) - int_floor_div(values[1], divisor);
        if (excess < 0)
            return false;
        if (excess > 0) {
            last = size;
            level = int_floor_div(values[0], divisor);
        }
    }
    *out = sym_div(general, sym_const(divisor));
    if (last < 0)
        return true;
    sym floor = sym_const(0);
    sym_range after = range_of_polynomial(general, box_within(&plain, last + 1, f.domain.max));
    if (after.min == INT64_MIN || int_floor_div(after.min, divisor) < level ||
        !staircase(&f, divisor, last, &floor))
        return false;
    *out = sym_max(*out, floor);
    return sym_weight(*out) <= sym_weight(a) + 1;
}
