/* Expands a node into others that have better kernels. */
#include "base/integer.h"
#include "codegen/rewrite/rewrite.h"
#include "ir/axes.h"

/* Enough for the window of a convolution with one output for each group. */
#define MAX_THIN_DEPTH 49

/* Trailing axes with fewer elements are not worth a reduction of their own. */
#define SHORTEST_SPLIT_ROW 32

/* A reduction that is neither of rows nor of columns computes each result on one thread, so one
 * with more terms than this is split in two. */
#define MAX_WINDOW 65536

/* Which operand of a matmul is a vector that would leave most of a register tile empty, or -1. */
static int thin_operand(const ir_node *product)
{
    if (product->op != IR_MATMUL || product->operands[0]->dtype != product->dtype)
        return -1;
    const sym *left = product->operands[0]->shape.sizes + product->shape.rank - 2;
    if (sym_is(sym_simplify(product->shape.sizes[product->shape.rank - 1]), 1))
        return 1;
    bool is_short_row =
        sym_is(sym_simplify(left[0]), 1) && sym_range_of(left[1]).max <= MAX_THIN_DEPTH;
    /* With one right operand, the rows of all batches make one matrix, however few each has. */
    bool shares_right = node_is_broadcast_along(product->operands[1], 0, product->shape.rank - 2);
    return is_short_row && !shares_right ? 0 : -1;
}

/* The product as a sum over the matrix times the transposed, broadcast vector. */
static ir_node *thin_product(const ir_node *product, int thin)
{
    ir_node *matrix = product->operands[1 - thin];
    int depth_axis = product->shape.rank - 2 + thin;
    int other_axis = product->shape.rank - 1 - thin;
    ir_view_map transposed = ir_identity_map(product->shape.rank);
    transposed.axes[depth_axis] = other_axis;
    transposed.axes[other_axis] = -1;
    ir_node *vector = ir_view(product->operands[thin], &matrix->shape, &transposed);
    return ir_reduce(IR_ADD, ir_binary(IR_MUL, matrix, vector), 1U << depth_axis);
}

/* Concatenates many parts as a tree of smaller concats. */
static ir_node *nested_concat(ir_node *const *parts, int count, int axis)
{
    if (count <= MAX_CONCAT_PARTS)
        return ir_concat(parts, count, axis);
    int group = MAX_CONCAT_PARTS;
    while ((int64_t)group * MAX_CONCAT_PARTS < count)
        group *= MAX_CONCAT_PARTS;
    ir_node *groups[MAX_CONCAT_PARTS];
    int added = 0;
    for (int next = 0; next < count; next += group)
        groups[added++] = nested_concat(parts + next, (int)int_min(group, count - next), axis);
    return ir_concat(groups, added, axis);
}

static bool may_be_huge(const ir_node *reduction)
{
    sym terms = sym_const(1);
    for (int axis = 0; axis < reduction->shape.rank; axis++)
        if (reduction->axes >> axis & 1)
            terms = sym_mul(terms, reduction->operands[0]->shape.sizes[axis]);
    return sym_range_of(terms).max > MAX_WINDOW;
}

/* The mask of the trailing axes to reduce in a separate first step, or 0. If the node also reduces
 * an axis before a kept one, as for a channel's statistics, that is all its trailing reduced axes.
 * If it reduces a view whose last axis is short, it is that axis. What remains is a reduction of
 * rows or of columns. */
static uint32_t axes_to_reduce_first(const ir_node *node)
{
    if (node->op != IR_REDUCE || node->origin == IR_FROM_CONSTANTS)
        return 0;
    const dg_shape *source = &node->operands[0]->shape;
    int first = shape_previous_axis(&node->shape, source->rank) + 1;
    int last = shape_previous_axis(source, source->rank);
    uint32_t rows = node->axes >> first << first;
    if (last < first)
        return 0;
    bool is_long =
        sym_range_of(shape_product(source, first, source->rank)).max >= SHORTEST_SPLIT_ROW;
    if (rows != node->axes)
        return is_long || may_be_huge(node) ? rows : 0;
    bool ends_short =
        node->operands[0]->op == IR_VIEW && sym_range_of(source->sizes[last]).max < SHORTEST_ROW;
    return ends_short && may_be_huge(node) ? 1U << last : 0;
}

static bool has_many_parts(const ir_node *node)
{
    return node->op == IR_CONCAT && node->operand_count > MAX_CONCAT_PARTS;
}

bool needs_expanding(const ir_node *node)
{
    return thin_operand(node) >= 0 || axes_to_reduce_first(node) || has_many_parts(node);
}

ir_node *expand_node(ir_node *node)
{
    if (thin_operand(node) >= 0)
        return thin_product(node, thin_operand(node));
    uint32_t rows = axes_to_reduce_first(node);
    if (rows)
        return ir_reduce(node->combine,
                         expand_node(ir_reduce(node->combine, node->operands[0], rows)),
                         node->axes & ~rows);
    return has_many_parts(node) ? nested_concat(node->operands, node->operand_count, node->axis)
                                : node;
}
