#include "codegen/rewrite/quantised.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "ir/axes.h"
#include "ir/elements.h"

/* How far back values are followed. */
#define MAX_STEPS 8

static bool only_moves(const ir_node *node)
{
    return node->op == IR_VIEW || node->op == IR_RESHAPE;
}

static bool casts_integers(const ir_node *node)
{
    return node->op == IR_CAST && dtype_is_integer(node->operands[0]->dtype);
}

bool is_all_zeros(const ir_node *node)
{
    while (only_moves(node) || node->op == IR_CAST)
        node = node->operands[0];
    if (node->op != IR_CONSTANT)
        return false;
    for (int64_t i = 0, count = shape_numel(&node->shape).value; i < count; i++)
        if (element_load_float(node->dtype, element_at(node->dtype, node->constant.data, i)) != 0)
            return false;
    return true;
}

static bool moves_or_pads(const ir_node *node)
{
    return only_moves(node) || (node->op == IR_PAD && is_all_zeros(node->operands[1]));
}

static bool fits(sym_range range, dg_dtype dtype)
{
    return range.min >= dtype_min(dtype) && range.max <= dtype_max(dtype);
}

/* Constant folding has cast small constants to a wider dtype already, so only their values show
 * their range. */
static sym_range range_of_constant(const ir_node *node)
{
    sym_range range = {0, 0};
    for (int64_t i = 0, count = shape_numel(&node->shape).value; i < count; i++) {
        int64_t value =
            element_load_int(node->dtype, element_at(node->dtype, node->constant.data, i));
        range = (sym_range){int_min(range.min, value), int_max(range.max, value)};
    }
    return range;
}

/* A range that contains an integer node's values, and 0. */
static sym_range range_of(const ir_node *node, int steps)
{
    sym_range any = {dtype_min(node->dtype), dtype_max(node->dtype)};
    sym_range range = any;
    if (steps == 0 || dg_dtype_size(node->dtype) == 1)
        return any;
    if (node->op == IR_CONSTANT) {
        range = range_of_constant(node);
    } else if (moves_or_pads(node) || casts_integers(node)) {
        range = range_of(node->operands[0], steps - 1);
    } else if (node->op == IR_SUB) {
        sym_range a = range_of(node->operands[0], steps - 1);
        sym_range b = range_of(node->operands[1], steps - 1);
        if (is_all_zeros(node->operands[1]))
            range = a;
        else if (fits(a, DG_INT16) && fits(b, DG_INT16))
            range = (sym_range){a.min - b.max, a.max - b.min};
    }
    return fits(range, node->dtype) ? range : any;
}

bool quantised_fits(const ir_node *node, dg_dtype dtype)
{
    return fits(range_of(node, MAX_STEPS), dtype);
}

int64_t quantised_magnitude(const ir_node *node)
{
    sym_range range = range_of(node, MAX_STEPS);
    return int_max(int_max(-range.min, range.max), 1);
}

/* Applies the node's view, reshape or pad to an operand of another dtype. A NULL fill means 0. */
static ir_node *moved_like(const ir_node *node, ir_node *operand, ir_node *fill)
{
    if (node->op == IR_VIEW)
        return ir_view(operand, &node->shape, node->view);
    if (node->op == IR_RESHAPE)
        return ir_reshape(operand, &node->shape);
    ir_node draft = *node;
    draft.dtype = operand->dtype;
    return ir_copy(node->graph, &draft,
                   (ir_node *[]){operand, fill ? fill : ir_int(node->graph, draft.dtype, 0)});
}

static ir_node *narrowed(ir_node *node, dg_dtype dtype, int steps)
{
    if (steps == 0 || dg_dtype_size(node->dtype) < dg_dtype_size(dtype))
        return ir_cast(node, dtype);
    if (moves_or_pads(node))
        return moved_like(node, narrowed(node->operands[0], dtype, steps - 1), NULL);
    if (dg_dtype_size(node->dtype) == dg_dtype_size(dtype))
        return ir_cast(node, dtype);
    if (casts_integers(node) || (node->op == IR_SUB && is_all_zeros(node->operands[1])))
        return narrowed(node->operands[0], dtype, steps - 1);
    if (node->op == IR_SUB)
        return ir_binary(IR_SUB, narrowed(node->operands[0], dtype, steps - 1),
                         narrowed(node->operands[1], dtype, steps - 1));
    return ir_cast(node, dtype);
}

ir_node *quantised_narrowed(ir_node *node, dg_dtype dtype)
{
    return narrowed(node, dtype, MAX_STEPS);
}

static ir_node *as_one_number(ir_node *scale)
{
    ir_node *source = scale->op == IR_VIEW ? scale->operands[0] : scale;
    return sym_is(shape_numel(&source->shape), 1) ? ir_reshape(source, &(dg_shape){0}) : scale;
}

static const ir_node *beneath_moves(const ir_node *node)
{
    while (moves_or_pads(node))
        node = node->operands[0];
    return node;
}

bool is_quantised(const ir_node *node)
{
    if (node->dtype == DG_FLOAT32) {
        node = beneath_moves(node);
        if (node->op != IR_MUL || !casts_integers(node->operands[0]))
            return false;
        node = node->operands[0]->operands[0];
    }
    return node->dtype == DG_INT32 && quantised_fits(node, DG_INT16);
}

/* Moves a scale or zero point as `node` moves its values. One with several elements gives NULL at a
 * pad, and at a reshape whose sizes vary. */
static ir_node *moved_parameter(const ir_node *node, ir_node *parameter)
{
    if (parameter->shape.rank == 0)
        return parameter;
    bool can_follow =
        node->op == IR_VIEW ||
        (node->op == IR_RESHAPE && shape_is_fixed(&node->shape) && !shape_is_empty(&node->shape));
    return can_follow ? moved_like(node, parameter, NULL) : NULL;
}

quantised quantised_take_apart(ir_node *node)
{
    if (node->dtype == DG_INT32)
        return (quantised){node, NULL};
    if (node->op == IR_MUL)
        return (quantised){node->operands[0]->operands[0], as_one_number(node->operands[1])};
    quantised inner = quantised_take_apart(node->operands[0]);
    ir_node *scale = inner.scale ? moved_parameter(node, inner.scale) : NULL;
    return (quantised){scale ? moved_like(node, inner.values, NULL) : NULL, scale};
}

offset_bytes quantised_bytes(ir_node *node, dg_dtype from_int8, dg_dtype from_uint8)
{
    if (moves_or_pads(node)) {
        offset_bytes inner = quantised_bytes(node->operands[0], from_int8, from_uint8);
        ir_node *offset = inner.bytes ? moved_parameter(node, inner.offset) : NULL;
        if (!offset)
            return (offset_bytes){0};
        ir_node *fill = node->op == IR_PAD ? ir_cast(offset, inner.bytes->dtype) : NULL;
        return (offset_bytes){moved_like(node, inner.bytes, fill), offset};
    }
    ir_node *offset = ir_int(node->graph, DG_INT32, 0);
    if (node->op == IR_SUB) {
        offset = as_one_number(node->operands[1]);
        node = node->operands[0];
    }
    dg_dtype stored = casts_integers(node) ? node->operands[0]->dtype : node->dtype;
    if (dg_dtype_size(stored) > 1 || !quantised_fits(offset, stored))
        return (offset_bytes){0};
    dg_dtype wanted = stored == DG_INT8 ? from_int8 : from_uint8;
    if (stored == wanted)
        return (offset_bytes){node->operands[0], offset};
    ir_node *shift = ir_int(node->graph, DG_INT32, dtype_min(wanted) - dtype_min(stored));
    ir_node *source = offset->op == IR_VIEW ? offset->operands[0] : offset;
    ir_node *shifted = ir_binary(IR_ADD, source, shift);
    return (offset_bytes){ir_cast(ir_binary(IR_ADD, node, shift), wanted),
                          source == offset ? shifted : moved_like(offset, shifted, NULL)};
}

/* Whether a step along that axis of a fixed reshape can change the index along its source's. */
static bool overlaps(const dg_shape *sizes, int axis, const dg_shape *source, int source_axis)
{
    return shape_product(source, source_axis + 1, source->rank).value %
                   shape_product(sizes, axis, sizes->rank).value !=
               0 &&
           shape_product(sizes, axis + 1, sizes->rank).value %
                   shape_product(source, source_axis, source->rank).value !=
               0;
}

/* The mask of the axes along which the node's elements may differ. */
static uint32_t varying_axes(const ir_node *node, int steps)
{
    const dg_shape *source = only_moves(node) ? &node->operands[0]->shape : NULL;
    bool is_followed = source && steps > 0 &&
                       (node->op == IR_VIEW || (shape_is_fixed(&node->shape) &&
                                                shape_is_fixed(source) && !shape_is_empty(source)));
    uint32_t in_source = is_followed ? varying_axes(node->operands[0], steps - 1) : 0;
    uint32_t axes = 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        bool varies = !is_followed;
        for (int from = 0; is_followed && from < source->rank; from++)
            varies |= (in_source >> from & 1) &&
                      (node->op == IR_VIEW ? node->view->axes[axis] == from
                                           : overlaps(&node->shape, axis, source, from));
        axes |= (uint32_t)(varies && !sym_is(node->shape.sizes[axis], 1)) << axis;
    }
    return axes;
}

ir_node *quantised_parameter(ir_node *parameter, uint32_t axes)
{
    if (varying_axes(parameter, MAX_STEPS) & axes)
        return NULL;
    for (int axis = 0; axis < parameter->shape.rank; axis++)
        if (axes >> axis & 1)
            parameter = ir_slice(parameter, axis, sym_const(0), sym_const(1), sym_const(1));
    return parameter;
}

ir_node *quantised_part(ir_node *node, int part)
{
    if (moves_or_pads(node))
        return moved_like(node, quantised_part(node->operands[0], part), NULL);
    ir_node *above = ir_binary(IR_MAX, node, ir_int(node->graph, DG_INT32, INT8_MIN));
    ir_node *clamped = ir_binary(IR_MIN, above, ir_int(node->graph, DG_INT32, INT8_MAX));
    return ir_cast(ir_cast(part == 0 ? clamped : ir_binary(IR_SUB, clamped, node), DG_INT8),
                   DG_INT32);
}
