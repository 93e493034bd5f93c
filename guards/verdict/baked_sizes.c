#include "guards/verdict/baked_sizes.h"

#include <inttypes.h>

#include "base/error.h"
#include "guards/space/points.h"

/* The axis of a reshape's source that has the same size, and the same product of sizes before it,
 * or -1. */
static int axis_before_reshape(const ir_node *reshape, int axis)
{
    const dg_shape *source = &reshape->operands[0]->shape;
    sym before = sym_simplify(sym_product(reshape->shape.sizes, axis));
    for (int source_axis = 0; source_axis < source->rank; source_axis++) {
        if (sym_same(sym_simplify(sym_product(source->sizes, source_axis)), before) &&
            sym_same(sym_simplify(source->sizes[source_axis]),
                     sym_simplify(reshape->shape.sizes[axis])))
            return source_axis;
    }
    return -1;
}

/* The operand's axis that the node's axis runs along, or -1. */
static int axis_in_operand(const ir_node *node, int axis, int operand)
{
    int last = node->shape.rank - 1;
    switch (node->op) {
    case IR_VIEW:
        return node->view->axes[axis];
    case IR_RESHAPE:
        return axis_before_reshape(node, axis);
    case IR_MATMUL:
        return axis == (operand == 0 ? last : last - 1) ? -1 : axis;
    case IR_CONVOLUTION:
        return operand == 0 && axis < last ? axis : -1;
    default:
        return node->operands[operand]->shape.rank == node->shape.rank && !ir_producer(node) ? axis
                                                                                             : -1;
    }
}

/* Follows the axis back through the graph, to the location of the node that first gave it that
 * size. */
static const char *where_size_originates(const ir_node *node, int axis, sym size)
{
    const char *where = node->where;
    for (int i = 0; i < node->operand_count; i++) {
        const ir_node *operand = node->operands[i];
        int source_axis = axis_in_operand(node, axis, i);
        if (source_axis < 0 || operand->origin < IR_FROM_ARGUMENTS || operand->op == IR_INPUT ||
            !sym_same(sym_simplify(operand->shape.sizes[source_axis]), size))
            continue;
        node = operand;
        axis = source_axis;
        where = node->where ? node->where : where;
        i = -1;
    }
    return where;
}

static verdict judge_axis(const survey *surveyed, const path *taken, const ir_node *output,
                          const dg_tensor_info *described, int axis)
{
    const space *dims = surveyed->space;
    const dim *named = described->dims[axis] ? space_find_dim(dims, described->dims[axis]) : NULL;
    sym size = sym_simplify(output->shape.sizes[axis]);
    if (!named || size.expr)
        return (verdict){0};
    sym subspace = sym_and(space_domain(dims), guards_all(&taken->predicates));
    subspace = sym_and(subspace, points_nonempty(dims, subspace));
    int64_t *point = NULL;
    if (points_first(dims, sym_and(subspace, sym_ne(named->symbol, size)), &point) != SYM_POSSIBLE)
        return (verdict){0};
    int64_t other_size = point[sym_as_symbol(named->symbol)->id];
    if (sym_entails(subspace, sym_eq(named->symbol, sym_const(other_size))))
        return (verdict){0};
    dg_error error = {
        DG_ERROR_CONSTRAINT_VIOLATION,
        arena_format(scratch(),
                     "the file says that %s[%d] is '%s', but it is the constant %" PRId64
                     ", also at %s=%" PRId64 "; the export may have baked in its example's size",
                     described->name, axis, named->name, size.value, named->name, other_size),
        .where = where_size_originates(output, axis, size)};
    space_describe_point(dims, named->symbol, point, &error);
    return (verdict){error, named, size.value};
}

verdict verdict_on_outputs(const survey *surveyed, const dg_tensor_info *const *outputs, int count)
{
    for (int p = 0; p < surveyed->paths.count; p++) {
        const path *taken = surveyed->paths.items[p];
        for (int i = 0; i < count; i++) {
            const ir_node *output = taken->graph->outputs.items[i];
            for (int axis = 0; outputs[i]->rank == output->shape.rank && axis < outputs[i]->rank;
                 axis++) {
                verdict judged = judge_axis(surveyed, taken, output, outputs[i], axis);
                if (judged.error.kind != DG_OK)
                    return judged;
            }
        }
    }
    return (verdict){0};
}
