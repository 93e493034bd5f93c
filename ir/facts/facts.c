/* Applies the transfer rules, and fits what they give to each node's dtype. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "ir/facts/rules.h"
#include "symbolic/eliminate.h"

#define MAX_DEPTH 400
/* Tracing starts a new analysis for each index that it checks, so each visits only this many
 * nodes. */
#define STEPS_FOR_KERNELS 500
#define STEPS_FOR_VERDICTS 4000000
#define MAX_DESCENDANT_STEPS 24
/* A larger expression for a bound is replaced by a constant. */
#define MAX_BOUND_WEIGHT 200
/* Far enough from the ends of 64 bits that a bound's own arithmetic cannot overflow. */
#define SAFE_MAGNITUDE ((int64_t)1 << 61)
#define LARGEST_FLOAT16 65504

facts *facts_new(const ir_graph *graph, facts_purpose purpose, const interval *const *inputs)
{
    facts *result = ARENA_NEW(scratch(), facts);
    *result = (facts){graph,
                      purpose,
                      scratch(),
                      .assumed_inputs = inputs,
                      .depth = ARENA_NEW(scratch(), int),
                      .steps_left = ARENA_NEW(scratch(), int)};
    *result->steps_left = purpose == FACTS_FOR_KERNELS ? STEPS_FOR_KERNELS : STEPS_FOR_VERDICTS;
    return result;
}

bounds bounds_within(interval values)
{
    sym_range range = interval_range(values);
    return (bounds){values, sym_const(1),
                    .magnitude = fmax(fabs((double)range.min), fabs((double)range.max))};
}

bounds bounds_unknown(bool is_input_unbounded)
{
    bounds all = bounds_within(interval_all());
    all.may_be_nan = true;
    all.is_input_unbounded = is_input_unbounded;
    return all;
}

bounds bounds_from(interval values, bounds a, bounds b)
{
    bounds result = bounds_within(values);
    result.valid = sym_and(a.valid, b.valid);
    result.may_be_nan = a.may_be_nan || b.may_be_nan;
    result.is_input_unbounded = a.is_input_unbounded || b.is_input_unbounded;
    return result;
}

bounds bounds_union(bounds a, bounds b)
{
    bounds both = bounds_from(interval_hull(a.values, b.values), a, b);
    both.magnitude = fmax(a.magnitude, b.magnitude);
    return both;
}

/* The range in which the dtype represents every integer. */
static sym_range exact_integers_of(dg_dtype dtype)
{
    if (dtype_is_float(dtype)) {
        int digits = dtype == DG_FLOAT64   ? DBL_MANT_DIG
                     : dtype == DG_FLOAT32 ? FLT_MANT_DIG
                     : dtype == DG_FLOAT16 ? 11
                                           : 8;
        return (sym_range){-((int64_t)1 << digits), (int64_t)1 << digits};
    }
    return (sym_range){dtype == DG_INT64 ? -SAFE_MAGNITUDE : dtype_min(dtype),
                       dg_dtype_size(dtype) == sizeof(int64_t) ? SAFE_MAGNITUDE : dtype_max(dtype)};
}

static bool is_unbounded_dim(const sym_symbol *symbol)
{
    sym_range range = sym_range_of(symbol->self);
    return symbol->role == SYM_BACKED && range.min >= 0 && range.max == INT64_MAX;
}

static sym huge_if_unbounded(const sym_symbol *symbol, void *huge)
{
    return is_unbounded_dim(symbol)
               ? sym_const(int_max(sym_range_of(symbol->self).min, *(const int64_t *)huge))
               : symbol->self;
}

int64_t facts_huge_dim(sym about)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), about, &symbols);
    int unbounded_count = 0;
    for (int i = 0; i < symbols.count; i++)
        unbounded_count += is_unbounded_dim(symbols.items[i]);
    return (int64_t)1 << (unbounded_count > 3    ? 12
                          : unbounded_count == 3 ? 16
                          : symbols.count > 1    ? 20
                                                 : 30);
}

/* Whether the condition holds even where each dim that has no bound is huge. */
static bool holds_for_huge_sizes(sym condition)
{
    CATCH(frame) {
        if (error_status() != DG_ERROR_OVERFLOW)
            raise_again();
        return false;
    }
    return sym_is(sym_map(condition, huge_if_unbounded, &(int64_t){facts_huge_dim(condition)}), 1);
}

/* The condition under which the dtype can represent a finite bound. */
static sym end_fits(const facts *known, dg_dtype dtype, sym end, double magnitude)
{
    sym_range exact_range = exact_integers_of(dtype);
    if (interval_is_unbounded(end) || (magnitude <= (double)exact_range.max && exact_range.min < 0))
        return sym_const(1);
    sym fits =
        sym_and(sym_ge(end, sym_const(exact_range.min)), sym_le(end, sym_const(exact_range.max)));
    /* Do not report a limit on a dim that arises only from the range of int64. */
    bool ignores_int64_limit = known->purpose == FACTS_FOR_VERDICTS && dtype == DG_INT64;
    return ignores_int64_limit && holds_for_huge_sizes(fits) ? sym_const(1) : fits;
}

/* Whether the primitive only picks among its operands' values, so that nothing can wrap. */
static bool only_selects_values(const ir_node *node)
{
    ir_op op = node->op;
    if (op == IR_REDUCE || op == IR_SCAN || op == IR_SCATTER)
        op = node->combine;
    if (op == IR_CAST)
        return dtype_is_float(node->operands[0]->dtype) ||
               (node->dtype == DG_INT64 && node->operands[0]->dtype != DG_UINT64);
    return op < IR_CAST || op == IR_MIN || op == IR_MAX || op == IR_AND || op == IR_FLOOR_MOD ||
           op == IR_REM || (op >= IR_SELECT && op <= IR_GATHER) || ir_is_effect(op);
}

/* A sum of operands of opposite signs cannot wrap. An example is a negative index plus the size of
 * its axis. */
static bool adds_opposite_signs(facts *known, const ir_node *node)
{
    if (node->op != IR_ADD || !dtype_is_signed(node->dtype))
        return false;
    sym_range a = interval_range(facts_bounds(known, node->operands[0]).values);
    sym_range b = interval_range(facts_bounds(known, node->operands[1]).values);
    return (a.max <= 0 && b.min >= 0) || (b.max <= 0 && a.min >= 0);
}

static bounds any_of_dtype(const facts *known, dg_dtype dtype, bool is_input_unbounded)
{
    if (dtype == DG_BOOL ||
        (known->purpose == FACTS_FOR_KERNELS && !dtype_is_float(dtype) && dtype != DG_UINT64))
        return bounds_within(interval_of_range((sym_range){dtype_min(dtype), dtype_max(dtype)}));
    bounds all = bounds_unknown(is_input_unbounded);
    all.may_be_nan = dtype_is_float(dtype);
    return all;
}

/* A uint64 with no upper bound may exceed int64, so it loses its lower bound too. */
static bool may_wrap_unbounded(const ir_node *node, interval values)
{
    return !dtype_is_float(node->dtype) && !interval_is_finite(values) &&
           (node->dtype == DG_BOOL || node->dtype == DG_UINT64 || !only_selects_values(node));
}

static bool rounds_once(ir_op op)
{
    return op == IR_INTS || op == IR_IOTA || op == IR_CAST || (op >= IR_ADD && op <= IR_DIV);
}

static bool is_exact_on_floats(ir_op op)
{
    return op == IR_NEG || op == IR_ABS || (op >= IR_FLOOR && op <= IR_ROUND) || op == IR_MIN ||
           op == IR_MAX || (op >= IR_SELECT && op <= IR_GATHER);
}

/* Widens a bound by the rounding error: at most half an ulp, and 0 for integers up to `exact`. */
static sym widen_for_rounding(sym end, int direction, int64_t exact)
{
    sym magnitude = sym_prove(sym_ge(end, sym_const(0))) ? end : sym_max(end, sym_neg(end));
    sym past_one = sym_max(sym_offset(magnitude, -1), sym_const(0));
    return sym_add(end, sym_scale(sym_div(past_one, sym_const(exact)), direction));
}

/* Ordinary sizes exceed what a 16-bit float represents exactly. So its bounds are widened for
 * rounding, and are valid as long as they do not overflow. */
static bounds rounded_to_half(dg_dtype dtype, bounds result)
{
    int64_t exact = exact_integers_of(dtype).max;
    if (result.magnitude <= (double)exact)
        return result;
    sym max = sym_const(dtype == DG_FLOAT16 ? LARGEST_FLOAT16 : SAFE_MAGNITUDE);
    result.valid = sym_and(result.valid, sym_le(interval_abs(result.values).max, max));
    result.values = (interval){widen_for_rounding(result.values.min, -1, exact),
                               widen_for_rounding(result.values.max, 1, exact)};
    result.magnitude += result.magnitude / (double)exact;
    return result;
}

/* Rounds `end` up (direction 1) or down (-1) to a number that the float represents. `exact` is the
 * end of its exact integers. */
static int64_t round_outward(int64_t end, int direction, int64_t exact)
{
    int64_t unit = 1;
    while (llabs(end) / unit >= exact)
        unit *= 2;
    return direction * -int_floor_div(-direction * end, unit) * unit;
}

/* A float32 or float64 bound that exceeds the dtype's exact integers at all sizes would never be
 * valid. Rounding is monotonic, so the bounds are rounded outwards to constants that the dtype
 * represents. Returns whether they were. */
static bool widen_past_exact_range(const facts *known, const ir_node *node, bounds *result)
{
    ir_op op = node->op;
    if (known->purpose == FACTS_FOR_KERNELS || !dtype_is_float(node->dtype) ||
        dtype_is_half(node->dtype) ||
        !(rounds_once(op) || is_exact_on_floats(op) || op == IR_EXP || op == IR_POW))
        return false;
    int64_t exact = exact_integers_of(node->dtype).max;
    if (sym_range_of(result->values.max).min <= exact &&
        sym_range_of(result->values.min).max >= -exact)
        return false;
    sym_range range = interval_range(result->values);
    if (range.min <= -SAFE_MAGNITUDE || range.max >= SAFE_MAGNITUDE)
        return false;
    result->values = interval_of_range(
        (sym_range){round_outward(range.min, -1, exact), round_outward(range.max, 1, exact)});
    result->magnitude = bounds_within(result->values).magnitude;
    return true;
}

/* Adjusts a rule's bounds for the wrapping and rounding of the node's dtype. */
static bounds fit_to_dtype(facts *known, const ir_node *node, bounds result)
{
    interval *values = &result.values;
    if (sym_weight(values->min) > MAX_BOUND_WEIGHT || sym_weight(values->max) > MAX_BOUND_WEIGHT)
        *values = interval_of_range(interval_range(*values));
    result.magnitude = fmin(result.magnitude, bounds_within(*values).magnitude);
    result.may_be_nan = result.may_be_nan && dtype_is_float(node->dtype);
    result.is_input_unbounded = result.is_input_unbounded && !interval_is_finite(*values);
    bool allows_rounding = dtype_is_half(node->dtype) && interval_is_finite(*values) &&
                           (rounds_once(node->op) || is_exact_on_floats(node->op));
    if (allows_rounding)
        result = rounds_once(node->op) ? rounded_to_half(node->dtype, result) : result;
    else if (dtype_is_float(node->dtype)
                 ? !widen_past_exact_range(known, node, &result)
                 : !(only_selects_values(node) || adds_opposite_signs(known, node)))
        result.valid = sym_and(
            result.valid, sym_and(end_fits(known, node->dtype, values->min, result.magnitude),
                                  end_fits(known, node->dtype, values->max, result.magnitude)));
    if (known->purpose == FACTS_FOR_KERNELS)
        result.valid = sym_const(sym_prove(result.valid));
    if (sym_is(result.valid, 0) || sym_weight(result.valid) > MAX_BOUND_WEIGHT ||
        may_wrap_unbounded(node, *values))
        return any_of_dtype(known, node->dtype, result.is_input_unbounded);
    if (known->purpose == FACTS_FOR_KERNELS && !interval_is_finite(*values))
        *values = interval_meet(*values, any_of_dtype(known, node->dtype, false).values);
    return result;
}

static bounds apply_rule(facts *known, const ir_node *node)
{
    int depth = *known->depth;
    CATCH(frame) {
        raise_unless_too_large();
        *known->depth = depth;
        return any_of_dtype(known, node->dtype, false);
    }
    bounds_rule rule = ir_transfer_rules[node->op].bounds;
    if (node->origin == IR_FROM_CONSTANTS && node->op != IR_VIEW)
        rule = bounds_of_constant;
    if (!rule || depth == MAX_DEPTH || *known->steps_left == 0)
        return any_of_dtype(known, node->dtype, false);
    --*known->steps_left;
    *known->depth = depth + 1;
    bounds result = fit_to_dtype(known, node, rule(known, node));
    *known->depth = depth;
    return result;
}

static bool descends_within(const ir_node *node, const ir_node *source, int *steps)
{
    if (node->id <= source->id || !ir_is_elementwise(node->op) || --*steps < 0)
        return node == source;
    for (int i = 0; i < node->operand_count; i++) {
        if (descends_within(node->operands[i], source, steps))
            return true;
    }
    return false;
}

bool is_elementwise_descendant(const ir_node *node, const ir_node *source)
{
    return descends_within(node, source, &(int){MAX_DESCENDANT_STEPS});
}

bounds facts_bounds(facts *known, const ir_node *node)
{
    if (node == known->narrowed)
        return known->narrowed_to;
    if (known->general && !is_elementwise_descendant(node, known->narrowed))
        return facts_bounds(known->general, node);
    void **slot = map_at_pointer(known->owner, &known->bounds_by_node, node);
    if (!*slot) {
        bounds result = apply_rule(known, node);
        *slot = ARENA_COPY(known->owner, bounds, &result, 1);
    }
    return *(const bounds *)*slot;
}

bounds facts_bounds_given(facts *known, const ir_node *node, const ir_node *narrowed, bounds to)
{
    facts within = {known->graph,
                    known->purpose,
                    scratch(),
                    .depth = known->depth,
                    .steps_left = known->steps_left,
                    .general = known,
                    .narrowed = narrowed,
                    .narrowed_to = to};
    return facts_bounds(&within, node);
}

const sym_symbol *facts_local_symbol(sym a)
{
    const sym_symbol *newest = sym_newest_unbacked(a);
    return newest && !newest->outer ? newest : NULL;
}

static const sym_symbol *newer(const sym_symbol *a, const sym_symbol *b)
{
    return !a || (b && b->id > a->id) ? b : a;
}

bounds facts_without_locals(facts *known, bounds a)
{
    for (;;) {
        const sym_symbol *local =
            newer(facts_local_symbol(a.valid),
                  newer(facts_local_symbol(a.values.min), facts_local_symbol(a.values.max)));
        if (!local)
            return a;
        bounds local_bounds = facts_of_symbol(known, local);
        a.valid = sym_and(sym_for_all(a.valid, local, local_bounds.values), local_bounds.valid);
        a.values = interval_over(a.values, local, local_bounds.values);
        a.is_input_unbounded = a.is_input_unbounded || local_bounds.is_input_unbounded;
    }
}
