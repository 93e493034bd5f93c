/* Emits index expressions. The host computes the parts that depend on no index. */
#include "codegen/loop/primitive.h"
#include "codegen/lower/lanes.h"

void lower_set_index(lowering *lower, sym index, loop_value *value)
{
    if (!sym_is_const(index))
        *map_at_pointer(lower->arena, &lower->indices, sym_as_symbol(index)) = value;
}

sym lower_bind(lowering *lower, const char *name, loop_value *value, sym extent)
{
    sym index = position_new_index(lower->env, name, extent);
    lower_set_index(lower, index, value);
    return index;
}

static dg_dtype narrowest_dtype(sym a)
{
    sym_range range = sym_range_of(a);
    return range.min >= INT32_MIN && range.max <= INT32_MAX ? DG_INT32 : DG_INT64;
}

/* With `all_lanes`, gives a vector if the lanes differ. Otherwise gives only the first lane. */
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
    if (!lower_atom_uses_index(lower, atom))
        return lower_scalar(lower, sym_from_atom(atom));
    if (atom->symbol)
        return lower_bound_value(lower, atom->symbol);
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

/* Sorts outermost first, so that partial sums and products are hoisted out of inner loops. */
static void sort_by_depth(loop_value **values, int count)
{
    for (int i = 1; i < count; i++) {
        loop_value *value = values[i];
        int index = i;
        for (; index > 0 && values[index - 1]->block->depth > value->block->depth; index--)
            values[index] = values[index - 1];
        values[index] = value;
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

loop_value *lower_lane_steps(lowering *lower, sym stride, dg_dtype dtype)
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
            lane_pattern pattern = all_lanes ? lane_pattern_of_atom(lower, term->factors[f])
                                             : (lane_pattern){.is_linear = true};
            factors[f] =
                loop_convert(fn, evaluate_atom(lower, term->factors[f], !pattern.is_linear), dtype);
            if (pattern.is_aligned)
                factors[f] = loop_binary(fn, LOOP_ADD, factors[f],
                                         lower_lane_steps(lower, pattern.stride, dtype));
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
    if (!lower_uses_index(lower, a))
        return loop_convert(
            fn, lower_add_argument(lower, (kernel_argument){ARGUMENT_SIZE, a, NULL}), dtype);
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
    if (atom && atom->kind == SYM_GE && lower_atom_uses_index(lower, atom))
        return evaluate_atom(lower, atom,
                             !lane_pattern_is_uniform(lane_pattern_of_atom(lower, atom)));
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
