/* Index expressions as code. What does not depend on an index is computed by the host. */
#include "base/error.h"
#include "codegen/loop/primitive.h"
#include "codegen/lower/lower.h"

/* How an expression changes from one lane to the next. */
typedef struct lane_form {
    bool is_linear;
    sym stride;
    bool is_aligned; /* The stride is 1, and the first lane is a multiple of the lanes. */
} lane_form;

static const lane_form uniform = {.is_linear = true};
static const lane_form irregular = {.is_linear = false};
static const lane_form aligned = {true, {NULL, 1}, true};

static bool is_uniform(lane_form form)
{
    return form.is_linear && sym_is(form.stride, 0);
}

static bool uses_index(lowering *lower, sym a);

static bool atom_uses_index(lowering *lower, const sym_atom *atom)
{
    static bool answers[] = {false, true};
    if (atom->symbol)
        return atom->symbol->role == SYM_INDEX;
    void **known = map_at_pointer(lower->arena, &lower->indexed_atoms, atom);
    if (!*known)
        *known = &answers[uses_index(lower, atom->a) || uses_index(lower, atom->b)];
    return *(const bool *)*known;
}

static bool uses_index(lowering *lower, sym a)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++)
        for (int f = 0; f < a.expr->terms[t].factor_count; f++)
            if (atom_uses_index(lower, a.expr->terms[t].factors[f]))
                return true;
    return false;
}

static loop_value *bound_value(const lowering *lower, const sym_symbol *symbol)
{
    loop_value *value = map_get_pointer(&lower->indices, symbol);
    ENSURE(value);
    return value;
}

sym lower_bind(lowering *lower, const char *name, loop_value *value, sym extent)
{
    sym index = position_new_index(lower->env, name, extent);
    if (!sym_is_const(index))
        *map_at_pointer(lower->arena, &lower->indices, sym_as_symbol(index)) = value;
    return index;
}

/* The term without one of its factors, or whole if that is -1. */
static sym term_without(const sym_term *term, int left_out)
{
    sym product = sym_const(term->coefficient);
    for (int f = 0; f < term->factor_count; f++)
        if (f != left_out)
            product = sym_mul(product, sym_from_atom(term->factors[f]));
    return product;
}

static lane_form form_of(lowering *lower, sym a);

static lane_form form_of_atom(lowering *lower, const sym_atom *atom)
{
    if (lower->lanes == 1 || !atom_uses_index(lower, atom))
        return uniform;
    if (atom->symbol && atom->symbol == lower->lane_symbol)
        return aligned;
    if (atom->symbol)
        return bound_value(lower, atom->symbol)->lanes == 1 ? uniform : irregular;
    lane_form a = form_of(lower, atom->a);
    if (is_uniform(a) && is_uniform(form_of(lower, atom->b)))
        return uniform;
    /* Aligned lanes never straddle a multiple of their number. */
    if (atom->kind == SYM_GE &&
        (a.is_aligned || form_of(lower, sym_offset(sym_neg(atom->a), -1)).is_aligned))
        return uniform;
    if ((atom->kind == SYM_DIV || atom->kind == SYM_MOD) && a.is_aligned &&
        sym_known_divisor(atom->b) % lower->lanes == 0)
        return atom->kind == SYM_DIV ? uniform : aligned;
    return irregular;
}

static lane_form form_of_term(lowering *lower, const sym_term *term)
{
    lane_form result = uniform;
    for (int f = 0; f < term->factor_count; f++) {
        lane_form factor = form_of_atom(lower, term->factors[f]);
        if (is_uniform(factor))
            continue;
        if (!factor.is_linear || !is_uniform(result))
            return irregular;
        result.stride = term_without(term, f);
        result.is_aligned = sym_is(result.stride, 1);
    }
    return result;
}

static lane_form form_of(lowering *lower, sym a)
{
    if (!a.expr || lower->lanes == 1)
        return uniform;
    lane_form sum = {.is_linear = true, .is_aligned = a.expr->constant % lower->lanes == 0};
    for (int t = 0; t < a.expr->term_count; t++) {
        lane_form term = form_of_term(lower, &a.expr->terms[t]);
        if (!term.is_linear)
            return irregular;
        sum.stride = sym_add(sum.stride, term.stride);
        sum.is_aligned &= term.is_aligned || a.expr->terms[t].coefficient % lower->lanes == 0;
    }
    sum.is_aligned &= sym_is(sum.stride, 1);
    return sum;
}

static dg_dtype narrowest_dtype(sym a)
{
    sym_range range = sym_range_of(a);
    return range.min >= INT32_MIN && range.max <= INT32_MAX ? DG_INT32 : DG_INT64;
}

/* `all_lanes` asks for a vector if the lanes differ, and not just for the first. */
static loop_value *evaluate(lowering *lower, sym a, dg_dtype dtype, bool all_lanes);

/* The divisor is an extent, so it is positive wherever the result matters. */
static loop_value *evaluate_division(lowering *lower, const sym_atom *atom, dg_dtype dtype,
                                     loop_value *a, loop_value *b)
{
    loop_function *fn = lower->fn;
    if (sym_range_of(atom->a).min < 0)
        return primitive_binary(fn, atom->kind == SYM_DIV ? IR_FLOOR_DIV : IR_FLOOR_MOD, a, b);
    if (sym_range_of(atom->b).min < 1)
        b = loop_max(fn, b, loop_int(fn, dtype, 1));
    dg_dtype plain = dtype == DG_INT32 ? DG_UINT32 : DG_UINT64;
    return loop_binary(fn, atom->kind == SYM_DIV ? LOOP_DIV : LOOP_REM, loop_convert(fn, a, plain),
                       loop_convert(fn, b, plain));
}

static loop_value *evaluate_atom(lowering *lower, const sym_atom *atom, bool all_lanes)
{
    loop_function *fn = lower->fn;
    if (!atom_uses_index(lower, atom))
        return lower_scalar(lower, sym_from_atom(atom));
    if (atom->symbol)
        return bound_value(lower, atom->symbol);
    dg_dtype dtype = narrowest_dtype(atom->a) == DG_INT32 ? narrowest_dtype(atom->b) : DG_INT64;
    loop_value *a = evaluate(lower, atom->a, dtype, all_lanes);
    loop_value *b = evaluate(lower, atom->b, dtype, all_lanes);
    switch (atom->kind) {
    case SYM_DIV:
    case SYM_MOD:
        return evaluate_division(lower, atom, dtype, a, b);
    case SYM_MIN:
    case SYM_AND:
        return loop_min(fn, a, b);
    case SYM_MAX:
    case SYM_OR:
        return loop_max(fn, a, b);
    case SYM_EQ:
        return loop_binary(fn, LOOP_EQ, a, b);
    case SYM_NE:
        return loop_binary(fn, LOOP_NE, a, b);
    default:
        return loop_binary(fn, LOOP_LE, b, a);
    }
}

/* Outermost first, so that partial sums and products leave the inner loops. */
static void sort_by_depth(loop_value **values, int count)
{
    for (int i = 1; i < count; i++) {
        loop_value *value = values[i];
        int place = i;
        for (; place > 0 && values[place - 1]->block->depth > value->block->depth; place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

static loop_value *combine_all(lowering *lower, loop_op op, loop_value *first, loop_value **values,
                               int count)
{
    sort_by_depth(values, count);
    for (int i = 0; i < count; i++)
        first = loop_binary(lower->fn, op, first, values[i]);
    return first;
}

static loop_value *lane_steps(lowering *lower, sym stride, dg_dtype dtype)
{
    return loop_binary(lower->fn, LOOP_MUL, loop_lane(lower->fn, dtype, lower->lanes),
                       evaluate(lower, stride, dtype, false));
}

static loop_value **evaluate_terms(lowering *lower, const sym_expr *sum, dg_dtype dtype,
                                   bool all_lanes)
{
    loop_function *fn = lower->fn;
    loop_value **terms = ARENA_ARRAY(lower->arena, loop_value *, sum->term_count);
    for (int t = 0; t < sum->term_count; t++) {
        const sym_term *term = &sum->terms[t];
        loop_value **factors = ARENA_ARRAY(lower->arena, loop_value *, term->factor_count);
        for (int f = 0; f < term->factor_count; f++) {
            lane_form form = all_lanes ? form_of_atom(lower, term->factors[f]) : uniform;
            factors[f] =
                loop_convert(fn, evaluate_atom(lower, term->factors[f], !form.is_linear), dtype);
            if (form.is_aligned)
                factors[f] =
                    loop_binary(fn, LOOP_ADD, factors[f], lane_steps(lower, form.stride, dtype));
        }
        terms[t] = combine_all(lower, LOOP_MUL, loop_int(fn, dtype, term->coefficient), factors,
                               term->factor_count);
    }
    return terms;
}

/* Sums and products wrap, so only the result has to fit the dtype. */
static loop_value *evaluate(lowering *lower, sym a, dg_dtype dtype, bool all_lanes)
{
    loop_function *fn = lower->fn;
    if (!a.expr)
        return loop_int(fn, dtype, a.value);
    if (!uses_index(lower, a))
        return loop_convert(fn, lower_pass(lower, (kernel_argument){ARGUMENT_SIZE, a, NULL}),
                            dtype);
    return combine_all(lower, LOOP_ADD, loop_int(fn, dtype, a.expr->constant),
                       evaluate_terms(lower, a.expr, dtype, all_lanes), a.expr->term_count);
}

loop_value *lower_scalar(lowering *lower, sym a)
{
    return evaluate(lower, a, DG_INT64, false);
}

loop_value *lower_integer(lowering *lower, sym a)
{
    return evaluate(lower, a, narrowest_dtype(a), true);
}

loop_value *lower_condition(lowering *lower, sym condition)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (atom && atom->kind == SYM_GE && atom_uses_index(lower, atom))
        return evaluate_atom(lower, atom, !is_uniform(form_of_atom(lower, atom)));
    return loop_with_int(lower->fn, LOOP_NE, lower_integer(lower, condition), 0);
}

loop_value *lower_address(lowering *lower, loop_value *base, dg_dtype dtype, sym offset)
{
    loop_function *fn = lower->fn;
    if (!offset.expr)
        return loop_address(fn, base, dtype, loop_index(fn, offset.value));
    loop_value **terms = evaluate_terms(lower, offset.expr, DG_INT64, false);
    sort_by_depth(terms, offset.expr->term_count);
    base = loop_address(fn, base, dtype, loop_index(fn, offset.expr->constant));
    for (int t = 0; t < offset.expr->term_count; t++)
        base = loop_address(fn, base, dtype, terms[t]);
    return base;
}

/* Opens the block for when the lanes' elements turn out not to lie side by side. It sets the
 * variable that this returns, which otherwise holds those at `address`. */
static loop_value *open_unless_adjacent(lowering *lower, loop_value *is_apart, loop_value *address,
                                        dg_dtype dtype)
{
    loop_function *fn = lower->fn;
    loop_value *result = loop_variable(fn, loop_splat(fn, loop_int(fn, dtype, 0), lower->lanes));
    loop_if(fn, primitive_unary(fn, IR_NOT, is_apart));
    loop_set(fn, result, loop_load(fn, address, dtype, lower->lanes, lower->mask));
    loop_end(fn);
    loop_if(fn, is_apart);
    return result;
}

static loop_value *close_with(lowering *lower, loop_value *result, loop_value *value)
{
    loop_set(lower->fn, result, value);
    loop_end(lower->fn);
    return loop_get(lower->fn, result);
}

/* For an axis that may or may not broadcast. */
static loop_value *load_either_way(lowering *lower, loop_value *address, dg_dtype dtype, sym stride)
{
    loop_value *repeats = loop_with_int(lower->fn, LOOP_EQ, lower_scalar(lower, stride), 0);
    loop_value *result = open_unless_adjacent(lower, repeats, address, dtype);
    return close_with(lower, result, loop_load(lower->fn, address, dtype, 1, NULL));
}

/* Offsets that stay the same through a loop are worth testing, since those of a convolution's
 * pixels are adjacent except at the end of a line. */
static loop_value *gather(lowering *lower, loop_value *base, dg_dtype dtype, loop_value *offsets)
{
    loop_function *fn = lower->fn;
    if (lower->mask || offsets->block == fn->current)
        return loop_gather(fn, base, dtype, offsets);
    loop_value *first = loop_shuffle(fn, LOOP_EXTRACT, offsets, 0);
    loop_value *adjacent =
        loop_binary(fn, LOOP_ADD, first, loop_lane(fn, offsets->dtype, offsets->lanes));
    loop_value *is_apart = loop_any(fn, loop_binary(fn, LOOP_NE, offsets, adjacent));
    loop_value *address = loop_address(fn, base, dtype, loop_convert(fn, first, DG_INT64));
    loop_value *result = open_unless_adjacent(lower, is_apart, address, dtype);
    return close_with(lower, result, loop_gather(fn, base, dtype, offsets));
}

/* The part that all lanes share goes into the pointer, so the rest can often leave the loop. */
static loop_value *load_irregular(lowering *lower, loop_value *base, dg_dtype dtype, sym offset)
{
    loop_function *fn = lower->fn;
    sym varying = sym_const(0);
    for (int t = 0; t < offset.expr->term_count; t++)
        if (!is_uniform(form_of_term(lower, &offset.expr->terms[t])))
            varying = sym_add(varying, term_without(&offset.expr->terms[t], -1));
    loop_value *offsets = lower_integer(lower, varying);
    if (lower->mask) {
        /* An idle lane reads what an active one does: the lowest of their offsets. */
        loop_value *highest = loop_int(fn, offsets->dtype, dtype_max(offsets->dtype));
        loop_value *lowest = loop_select(fn, lower->mask, offsets, highest);
        for (int distance = lower->lanes / 2; distance > 0; distance /= 2)
            lowest = loop_min(fn, lowest, loop_shuffle(fn, LOOP_ROTATE, lowest, distance));
        offsets = loop_select(fn, lower->mask, offsets, lowest);
    }
    return gather(lower, lower_address(lower, base, dtype, sym_sub(offset, varying)), dtype,
                  offsets);
}

loop_value *lower_load(lowering *lower, loop_value *base, dg_dtype dtype, sym offset)
{
    loop_function *fn = lower->fn;
    lane_form form = form_of(lower, offset);
    if (is_uniform(form))
        return loop_load(fn, lower_address(lower, base, dtype, offset), dtype, 1, NULL);
    if (form.is_linear && sym_is(form.stride, 1))
        return loop_load(fn, lower_address(lower, base, dtype, offset), dtype, lower->lanes,
                         lower->mask);
    sym_range strides = sym_range_of(form.stride);
    if (form.is_linear && strides.min >= 0 && strides.max <= 1)
        return load_either_way(lower, lower_address(lower, base, dtype, offset), dtype,
                               form.stride);
    if (form.is_linear && !lower->mask)
        return loop_gather(fn, lower_address(lower, base, dtype, offset), dtype,
                           lane_steps(lower, form.stride, DG_INT64));
    return load_irregular(lower, base, dtype, offset);
}

void lower_store(lowering *lower, loop_value *base, sym offset, loop_value *value)
{
    loop_store(lower->fn, lower_address(lower, base, value->dtype, offset),
               loop_splat(lower->fn, value, lower->lanes), lower->mask);
}

static bool may_be_empty(sym extent)
{
    return sym_range_of(extent).min < 1;
}

sym lower_loop(lowering *lower, const char *name, sym extent)
{
    loop_function *fn = lower->fn;
    if (sym_is(extent, 1))
        return sym_const(0);
    loop_value *end = lower_scalar(lower, extent);
    if (may_be_empty(extent))
        loop_if(fn, loop_binary(fn, LOOP_LT, loop_index(fn, 0), end));
    return lower_bind(lower, name, loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), end, 1), extent);
}

void lower_loop_end(lowering *lower, sym extent)
{
    if (!sym_is(extent, 1))
        loop_end(lower->fn);
    if (may_be_empty(extent))
        loop_end(lower->fn);
}
