#include "ir/bounds.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "ir/fold.h"

#define MOST_DEPTH 12

static bounds bounds_within(const ir_node *node, int depth);

bounds bounds_of_dtype(dg_dtype dtype)
{
    return (bounds){sym_const(dtype_min(dtype)), sym_const(dtype_max(dtype))};
}

static bounds either(bounds a, bounds b)
{
    return (bounds){sym_min(a.least, b.least), sym_max(a.most, b.most)};
}

bounds bounds_of_constant(const ir_node *node)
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

bool bounds_are_moderate(bounds a)
{
    const int64_t far = (int64_t)1 << 60;
    return (a.least.expr || (a.least.value > -far && a.least.value < far)) &&
           (a.most.expr || (a.most.value > -far && a.most.value < far));
}

static bounds arithmetic_bounds(const ir_node *node, int depth)
{
    bounds a = bounds_within(node->operands[0], depth);
    bounds b = bounds_within(node->operands[1], depth);
    if (node->op == IR_MIN || node->op == IR_MAX) {
        sym (*pick)(sym, sym) = node->op == IR_MIN ? sym_min : sym_max;
        return (bounds){pick(a.least, b.least), pick(a.most, b.most)};
    }
    if (node->op == IR_FLOOR_MOD && bounds_are_moderate(b) &&
        sym_prove(sym_gt(b.least, sym_const(0))))
        return (bounds){sym_const(0), sym_offset(b.most, -1)};
    if (node->op == IR_FLOOR_MOD || node->dtype != DG_INT64 || !bounds_are_moderate(a) ||
        !bounds_are_moderate(b))
        return bounds_of_dtype(node->dtype);
    if (node->op == IR_SUB)
        return (bounds){sym_sub(a.least, b.most), sym_sub(a.most, b.least)};
    return (bounds){sym_add(a.least, b.least), sym_add(a.most, b.most)};
}

/* For nodes whose elements are those of their operands from `first` on, `stride` apart. */
static bounds moved_bounds(const ir_node *node, int first, int stride, int depth)
{
    bounds all = bounds_within(node->operands[first], depth);
    for (int i = first + stride; i < node->operand_count; i += stride)
        all = either(all, bounds_within(node->operands[i], depth));
    return all;
}

static bool cast_keeps_values(const ir_node *node)
{
    dg_dtype from = node->operands[0]->dtype;
    return !dtype_is_float(from) && from != DG_UINT64 &&
           dtype_min(from) >= dtype_min(node->dtype) && dtype_max(from) <= dtype_max(node->dtype);
}

static bounds bounds_within(const ir_node *node, int depth)
{
    if (depth-- == 0)
        return bounds_of_dtype(node->dtype);
    if (node->origin == IR_FROM_CONSTANTS && node->op != IR_VIEW)
        return bounds_of_constant(node);
    switch (node->op) {
    case IR_INTS:
        return shape_numel(&node->shape).value == 1 ? (bounds){node->ints[0], node->ints[0]}
                                                    : bounds_of_dtype(node->dtype);
    case IR_IOTA:
    case IR_ARGSORT:
        return (bounds){sym_const(0), sym_offset(node->shape.sizes[node->axis], -1)};
    case IR_CHECK_INDEX:
        return (bounds){node->check.wraps ? sym_neg(node->check.limit) : sym_const(0),
                        sym_offset(node->check.limit, -1)};
    case IR_CAST:
        return cast_keeps_values(node) ? bounds_within(node->operands[0], depth)
                                       : bounds_of_dtype(node->dtype);
    case IR_VIEW:
    case IR_RESHAPE:
    case IR_GATHER:
        return bounds_within(node->operands[0], depth);
    case IR_CONCAT:
    case IR_PAD:
    case IR_SELECT:
        return moved_bounds(node, node->op == IR_SELECT, 1, depth);
    case IR_SCATTER:
        return node->combine == IR_SELECT ? moved_bounds(node, 0, 2, depth)
                                          : bounds_of_dtype(node->dtype);
    case IR_ADD:
    case IR_SUB:
    case IR_MIN:
    case IR_MAX:
    case IR_FLOOR_MOD:
        return arithmetic_bounds(node, depth);
    default:
        return bounds_of_dtype(node->dtype);
    }
}

bounds bounds_of(const ir_node *node)
{
    return bounds_within(node, MOST_DEPTH);
}
