/* Makes sure that indices are in range: by proof, by a requirement on sizes, or at run time. */
#include "ir/axes.h"
#include "ir/elements.h"
#include "ir/facts/facts.h"
#include "ir/internal.h"

typedef struct index_rule {
    sym min;
    sym limit;
    sym is_empty; /* The condition that there are no indices to check. */
    const char *why;
} index_rule;

/* The condition that the value satisfies the upper or the lower bound, or that there are no
 * indices. */
static sym within_bound(const index_rule *rule, sym value, bool upper)
{
    return sym_or(rule->is_empty, upper ? sym_lt(value, rule->limit) : sym_ge(value, rule->min));
}

static void require_bounds(const index_rule *rule, interval exact)
{
    SYM_REQUIRE(within_bound(rule, exact.max, true), "%s", rule->why);
    SYM_REQUIRE(within_bound(rule, exact.min, false), "%s", rule->why);
}

/* Requires one bound of `value` at every value of the symbolic index `at`. */
static bool require_side(const index_rule *rule, sym value, const dg_shape *at, bool upper)
{
    for (int axis = 0; axis < at->rank; axis++) {
        const sym_symbol *index = sym_as_symbol(at->sizes[axis]);
        if (index)
            (void)sym_extreme_over(value, index, upper, &value);
    }
    return sym_require_for_all(within_bound(rule, value, upper), rule->why);
}

/* A new index symbol for each axis of the node, or 0 where its size is 1. */
static dg_shape symbolic_index(const ir_node *index)
{
    dg_shape at = index->shape;
    for (int axis = 0; axis < at.rank; axis++)
        at.sizes[axis] = sym_is(at.sizes[axis], 1)
                             ? sym_const(0)
                             : sym_new_index(index->graph->env, "i", at.sizes[axis]);
    return at;
}

/* For monotonic indices computed in floats, as in interpolation: checks only the first and last. */
static bool require_on_ends(const ir_node *index, const index_rule *rule)
{
    dg_shape at = symbolic_index(index);
    sym holds;
    if (!ir_elements_within(index, at.sizes, rule->min, rule->limit, &holds))
        return false;
    SYM_REQUIRE(sym_or(rule->is_empty, holds), "%s", rule->why);
    return true;
}

/* Whether the check became requirements on sizes. If so, `is_nonnegative` tells whether all indices
 * are proven non-negative. */
static bool require_on_sizes(const ir_node *index, const index_rule *rule, ir_tables tables,
                             bool *is_nonnegative)
{
    const ir_element_rules rules = {.tables = tables};
    const sym *elements = shape_is_small(&index->shape) ? ir_elements(index, &rules) : NULL;
    if (elements) {
        *is_nonnegative = true;
        for (int64_t i = 0; i < shape_numel(&index->shape).value; i++) {
            require_bounds(rule, interval_at(elements[i]));
            *is_nonnegative = *is_nonnegative && sym_prove(sym_ge(elements[i], sym_const(0)));
        }
        return true;
    }
    dg_shape at = symbolic_index(index);
    sym value;
    if (!ir_element(index, at.sizes, &rules, &value) || !require_side(rule, value, &at, true) ||
        !require_side(rule, value, &at, false))
        return false;
    *is_nonnegative = sym_prove(sym_ge(value, sym_const(0)));
    return true;
}

/* Whether the bounds are small enough that comparing them with a size cannot overflow. */
static bool is_moderate(interval a)
{
    const int64_t huge = (int64_t)1 << 60;
    return (a.min.expr || (a.min.value > -huge && a.min.value < huge)) &&
           (a.max.expr || (a.max.value > -huge && a.max.value < huge));
}

/* A broadcast index is checked before the broadcast, so that later passes still see the
 * broadcast. */
static ir_node *check_at_run_time(ir_node *index, sym limit, bool wraps, bool is_required)
{
    dg_shape distinct = index->shape;
    for (int axis = 0; axis < distinct.rank; axis++)
        if (node_is_broadcast_along(index, axis, axis + 1) &&
            sym_range_of(sym_simplify(distinct.sizes[axis])).min > 0)
            distinct.sizes[axis] = sym_const(1);
    ir_view_map mapping = ir_identity_map(distinct.rank);
    ir_node *unchecked = ir_view(index, &distinct, &mapping);
    ir_node draft = {.op = IR_CHECK_INDEX,
                     .dtype = DG_INT64,
                     .shape = distinct,
                     .operand_count = 1,
                     .operands = &unchecked,
                     .check = {limit, wraps, is_required}};
    return ir_broadcast(graph_add(index->graph, &draft), &index->shape);
}

ir_node *ir_checked_index(ir_node *index, sym limit, bool wraps)
{
    ir_graph *graph = index->graph;
    index = ir_cast(index, DG_INT64);
    index_rule rule = {
        .min = wraps ? sym_neg(limit) : sym_const(0),
        .limit = limit,
        .is_empty = sym_eq(shape_numel(&index->shape), sym_const(0)),
        .why = arena_format(scratch(), "each index must lie within a size of %s", sym_text(limit)),
    };
    interval known = graph->folds ? ir_bounds(index) : interval_all();
    bool is_nonnegative = sym_prove(sym_ge(known.min, sym_const(0)));
    bool is_safe = is_moderate(known) && sym_prove(within_bound(&rule, known.max, true)) &&
                   sym_prove(within_bound(&rule, known.min, false));
    if (!is_safe && graph->folds && index->origin == IR_FROM_CONSTANTS) {
        if (!sym_is(rule.is_empty, 1))
            require_bounds(&rule, facts_of_constant(index));
        is_safe = true;
    }
    if (!is_safe && graph->folds && index->origin == IR_FROM_SIZES)
        is_safe = require_on_sizes(index, &rule, IR_NO_TABLES, &is_nonnegative);
    if (!is_safe) {
        /* A kernel may round a float differently from the tabulation, so the run-time check
         * stays. */
        bool is_required = graph->folds && index->origin == IR_FROM_SIZES &&
                           (require_on_ends(index, &rule) ||
                            require_on_sizes(index, &rule, IR_TABLES_FOR_RANGES, &(bool){false}));
        index = check_at_run_time(index, limit, wraps, is_required);
    }
    if (!wraps || is_nonnegative)
        return index;
    return ir_select(ir_binary(IR_LT, index, ir_int(graph, DG_INT64, 0)),
                     ir_binary(IR_ADD, index, ir_sym(graph, limit)), index);
}
