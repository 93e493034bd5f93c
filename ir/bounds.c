#include "ir/bounds.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "ir/fold.h"

#define MOST_DEPTH 12
#define FAR ((int64_t)1 << 60)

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
    return (a.least.expr || (a.least.value > -FAR && a.least.value < FAR)) &&
           (a.most.expr || (a.most.value > -FAR && a.most.value < FAR));
}

static bounds product_bounds(bounds a, bounds b)
{
    bool may_wrap =
        (double)sym_range_of(a.most).max * (double)sym_range_of(b.most).max >= (double)FAR;
    if (may_wrap || sym_range_of(a.least).min < 0 || sym_range_of(b.least).min < 0)
        return bounds_of_dtype(DG_INT64);
    return (bounds){sym_const(0), sym_mul(a.most, b.most)};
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
    if (node->op == IR_MUL)
        return product_bounds(a, b);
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

static bool repeats_one_size(const ir_node *ints)
{
    int64_t count = shape_numel(&ints->shape).value;
    for (int64_t i = 1; i < count; i++)
        if (!sym_same(ints->ints[i], ints->ints[0]))
            return false;
    return count > 0;
}

static bool is_everywhere(const ir_node *node, sym value, int depth)
{
    bounds all = bounds_within(node, depth);
    return sym_same(all.least, value) && sym_same(all.most, value);
}

/* Whether the choice is `i < 0 ? i + limit : i`, of an index that was checked against the limit. */
static bool wraps_checked_index(const ir_node *choice, int depth)
{
    const ir_node *test = choice->operands[0];
    const ir_node *sum = choice->operands[1];
    const ir_node *index = choice->operands[2];
    return index->op == IR_CHECK_INDEX && test->op == IR_LT && test->operands[0] == index &&
           sum->op == IR_ADD && sum->operands[0] == index &&
           is_everywhere(test->operands[1], sym_const(0), depth) &&
           is_everywhere(sum->operands[1], index->check.limit, depth);
}

static bounds bounds_within(const ir_node *node, int depth)
{
    if (depth-- == 0)
        return bounds_of_dtype(node->dtype);
    if (node->origin == IR_FROM_CONSTANTS && node->op != IR_VIEW)
        return bounds_of_constant(node);
    switch (node->op) {
    case IR_INTS:
        return repeats_one_size(node) ? (bounds){node->ints[0], node->ints[0]}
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
        return moved_bounds(node, 0, 1, depth);
    case IR_SELECT:
        return wraps_checked_index(node, depth)
                   ? (bounds){sym_const(0), sym_offset(node->operands[2]->check.limit, -1)}
                   : moved_bounds(node, 1, 1, depth);
    case IR_SCATTER:
        return node->combine == IR_SELECT ? moved_bounds(node, 0, 2, depth)
                                          : bounds_of_dtype(node->dtype);
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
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
