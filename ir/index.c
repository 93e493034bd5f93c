/* Makes sure that indices are in range: by proof, by a requirement on sizes, or at run time. */
#include "base/integer.h"
#include "ir/elements.h"
#include "ir/internal.h"

#define BOUNDS_DEPTH 12

/* Every element is in [least, most]. */
typedef struct bounds {
    sym least;
    sym most;
} bounds;

static bounds bounds_of(const ir_node *node, int depth);

static bounds any_of(dg_dtype dtype)
{
    return (bounds){sym_const(dtype_min(dtype)), sym_const(dtype_max(dtype))};
}

static bounds either(bounds a, bounds b)
{
    return (bounds){sym_min(a.least, b.least), sym_max(a.most, b.most)};
}

static bounds constant_bounds(const ir_node *node)
{
    const rt_tensor *value = ir_constant_value(node);
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    for (int64_t i = 0, count = rt_tensor_numel(value); i < count; i++) {
        const void *place = element_at(node->dtype, value->data, i);
        least = int_min(least, element_load_int(node->dtype, place));
        most = int_max(most, element_load_int(node->dtype, place));
    }
    return (bounds){sym_const(least), sym_const(most)};
}

/* Far enough from the ends of 64 bits that a sum cannot wrap. */
static bool is_moderate(bounds a)
{
    const int64_t far = (int64_t)1 << 60;
    return (a.least.expr || (a.least.value > -far && a.least.value < far)) &&
           (a.most.expr || (a.most.value > -far && a.most.value < far));
}

static bounds arithmetic_bounds(const ir_node *node, int depth)
{
    bounds a = bounds_of(node->operands[0], depth);
    bounds b = bounds_of(node->operands[1], depth);
    if (node->op == IR_MIN || node->op == IR_MAX) {
        sym (*pick)(sym, sym) = node->op == IR_MIN ? sym_min : sym_max;
        return (bounds){pick(a.least, b.least), pick(a.most, b.most)};
    }
    if (node->op == IR_FLOOR_MOD && is_moderate(b) && sym_prove(sym_gt(b.least, sym_const(0))))
        return (bounds){sym_const(0), sym_offset(b.most, -1)};
    if (node->op == IR_FLOOR_MOD || node->dtype != DG_INT64 || !is_moderate(a) || !is_moderate(b))
        return any_of(node->dtype);
    if (node->op == IR_SUB)
        return (bounds){sym_sub(a.least, b.most), sym_sub(a.most, b.least)};
    return (bounds){sym_add(a.least, b.least), sym_add(a.most, b.most)};
}

/* For nodes whose elements are those of their operands from `first` on, `stride` apart. */
static bounds moved_bounds(const ir_node *node, int first, int stride, int depth)
{
    bounds all = bounds_of(node->operands[first], depth);
    for (int i = first + stride; i < node->operand_count; i += stride)
        all = either(all, bounds_of(node->operands[i], depth));
    return all;
}

static bool cast_keeps_values(const ir_node *node)
{
    dg_dtype from = node->operands[0]->dtype;
    return !dtype_is_float(from) && from != DG_UINT64 &&
           dtype_min(from) >= dtype_min(node->dtype) && dtype_max(from) <= dtype_max(node->dtype);
}

static bounds bounds_of(const ir_node *node, int depth)
{
    if (depth-- == 0)
        return any_of(node->dtype);
    if (node->origin == IR_FROM_CONSTANTS && node->op != IR_VIEW)
        return constant_bounds(node);
    switch (node->op) {
    case IR_INTS:
        return shape_numel(&node->shape).value == 1 ? (bounds){node->ints[0], node->ints[0]}
                                                    : any_of(node->dtype);
    case IR_IOTA:
    case IR_ARGSORT:
        return (bounds){sym_const(0), sym_offset(node->shape.sizes[node->axis], -1)};
    case IR_CHECK_INDEX:
        return (bounds){node->check.wraps ? sym_neg(node->check.limit) : sym_const(0),
                        sym_offset(node->check.limit, -1)};
    case IR_CAST:
        return cast_keeps_values(node) ? bounds_of(node->operands[0], depth) : any_of(node->dtype);
    case IR_VIEW:
    case IR_RESHAPE:
    case IR_GATHER:
        return bounds_of(node->operands[0], depth);
    case IR_CONCAT:
    case IR_PAD:
    case IR_SELECT:
        return moved_bounds(node, node->op == IR_SELECT, 1, depth);
    case IR_SCATTER:
        return node->combine == IR_SELECT ? moved_bounds(node, 0, 2, depth) : any_of(node->dtype);
    case IR_ADD:
    case IR_SUB:
    case IR_MIN:
    case IR_MAX:
    case IR_FLOOR_MOD:
        return arithmetic_bounds(node, depth);
    default:
        return any_of(node->dtype);
    }
}

typedef struct index_rule {
    sym least;
    sym limit;
    sym is_empty; /* Then there is no index to be wrong. */
    const char *why;
} index_rule;

static sym admits(const index_rule *rule, sym value, bool upper)
{
    return sym_or(rule->is_empty, upper ? sym_lt(value, rule->limit) : sym_ge(value, rule->least));
}

static void require_bounds(const index_rule *rule, bounds exact)
{
    SYM_REQUIRE(admits(rule, exact.most, true), "%s", rule->why);
    SYM_REQUIRE(admits(rule, exact.least, false), "%s", rule->why);
}

static bool require_side(const index_rule *rule, sym value, const shape *at, bool upper)
{
    for (int axis = 0; axis < at->rank; axis++) {
        const sym_symbol *index = sym_as_symbol(at->sizes[axis]);
        if (index)
            (void)sym_extreme_over(value, index, upper, &value);
    }
    return sym_require_for_all(admits(rule, value, upper), rule->why);
}

/* Whether the rule became requirements on sizes. If so, `is_forward` says that none is negative. */
static bool require_of_sizes(const ir_node *index, const index_rule *rule, ir_tables tables,
                             bool *is_forward)
{
    const ir_element_rules rules = {.tables = tables};
    const sym *listed = shape_is_small(&index->shape) ? ir_elements(index, &rules) : NULL;
    if (listed) {
        *is_forward = true;
        for (int64_t i = 0; i < shape_numel(&index->shape).value; i++) {
            require_bounds(rule, (bounds){listed[i], listed[i]});
            *is_forward = *is_forward && sym_prove(sym_ge(listed[i], sym_const(0)));
        }
        return true;
    }
    shape at = index->shape;
    for (int axis = 0; axis < at.rank; axis++)
        at.sizes[axis] = sym_is(at.sizes[axis], 1)
                             ? sym_const(0)
                             : sym_new_index(index->graph->env, "i", at.sizes[axis]);
    sym value;
    if (!ir_element(index, at.sizes, &rules, &value) || !require_side(rule, value, &at, true) ||
        !require_side(rule, value, &at, false))
        return false;
    *is_forward = sym_prove(sym_ge(value, sym_const(0)));
    return true;
}

ir_node *ir_checked_index(ir_node *index, sym limit, bool wraps)
{
    ir_graph *graph = index->graph;
    index = ir_cast(index, DG_INT64);
    index_rule rule = {
        .least = wraps ? sym_neg(limit) : sym_const(0),
        .limit = limit,
        .is_empty = sym_eq(shape_numel(&index->shape), sym_const(0)),
        .why = arena_format(scratch(), "each index must lie within a size of %s", sym_text(limit)),
    };
    bounds known = graph->folds ? bounds_of(index, BOUNDS_DEPTH) : any_of(DG_INT64);
    bool is_forward = sym_prove(sym_ge(known.least, sym_const(0)));
    bool is_safe = is_moderate(known) && sym_prove(admits(&rule, known.most, true)) &&
                   sym_prove(admits(&rule, known.least, false));
    if (!is_safe && graph->folds && index->origin == IR_FROM_CONSTANTS) {
        if (!sym_is(rule.is_empty, 1))
            require_bounds(&rule, constant_bounds(index));
        is_safe = true;
    }
    if (!is_safe && graph->folds && index->origin == IR_FROM_SIZES)
        is_safe = require_of_sizes(index, &rule, IR_NO_TABLES, &is_forward);
    if (!is_safe) {
        /* A kernel may round a float otherwise than a table did, so the check stays. */
        bool is_required = graph->folds && index->origin == IR_FROM_SIZES &&
                           require_of_sizes(index, &rule, IR_TABLES_FOR_RANGES, &(bool){false});
        ir_node *unchecked = index;
        index = graph_add(graph, &(ir_node){.op = IR_CHECK_INDEX,
                                            .dtype = DG_INT64,
                                            .shape = index->shape,
                                            .operand_count = 1,
                                            .operands = &unchecked,
                                            .check = {limit, wraps, is_required}});
    }
    if (!wraps || is_forward)
        return index;
    return ir_select(ir_binary(IR_LT, index, ir_int(graph, DG_INT64, 0)),
                     ir_binary(IR_ADD, index, ir_sym(graph, limit)), index);
}
