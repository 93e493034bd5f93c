/* Analyses how a stage accesses memory, from the views that it reads through. */
#include "base/integer.h"
#include "codegen/fusion/fusion.h"
#include "codegen/fusion/position.h"

static int last_axis(const dg_shape *sizes)
{
    return (int)int_max(shape_previous_axis(sizes, sizes->rank), 0);
}

/* The `flat_from` that a reader sees. A stored array is flat from axis 0. */
static int flat_when_read(const fused_node *node)
{
    return node->storage == STORAGE_NONE ? node->flat_from : 0;
}

static bool is_ragged_when_read(const fused_node *node)
{
    return node->storage == STORAGE_NONE && node->is_ragged;
}

/* Whether the view's axis is all of the source's, in order. */
static bool keeps_axis(const fused_node *view, int axis, int source_axis)
{
    const ir_view_map *mapping = view->ir->view;
    return source_axis >= 0 && mapping->axes[axis] == source_axis &&
           sym_is(mapping->steps[axis], 1) && sym_is(mapping->starts[source_axis], 0) &&
           sym_same(view->shape.sizes[axis], view->operands[0]->shape.sizes[source_axis]);
}

/* A view's `flat_from`. Axes can be flattened if they all broadcast, or are all whole axes of the
 * source, in order. */
static int view_flat_from(const fused_node *view)
{
    const fused_node *source = view->operands[0];
    const int *axes = view->ir->view->axes;
    int axis = last_axis(&view->shape);
    int source_axis = last_axis(&source->shape);
    for (;;) {
        int outer = shape_previous_axis(&view->shape, axis);
        if (outer < 0)
            return 0;
        int source_outer = shape_previous_axis(&source->shape, source_axis);
        bool both_broadcast = axes[axis] < 0 && axes[outer] < 0;
        bool both_kept = keeps_axis(view, axis, source_axis) &&
                         keeps_axis(view, outer, source_outer) &&
                         source_outer >= flat_when_read(source);
        if (!both_broadcast && !both_kept)
            return axis;
        axis = outer;
        source_axis = source_outer;
    }
}

static int last_reduced_axis(const fused_node *reduction)
{
    dg_shape window = fused_window(reduction);
    return shape_previous_axis(&window, window.rank);
}

static int flat_from(const fused_node *node)
{
    int last = last_axis(&node->shape);
    int first = 0;
    for (int i = 0; i < node->operand_count; i++)
        first = (int)int_max(first, flat_when_read(node->operands[i]));
    switch (node->op) {
    case IR_VIEW:
        return view_flat_from(node);
    case IR_RESHAPE:
        first = shape_split(&node->shape, shape_product(&node->operands[0]->shape, 0, first));
        return first < 0 || is_ragged_when_read(node->operands[0]) ? last
                                                                   : (int)int_min(first, last);
    case IR_CONCAT:
    case IR_GATHER:
        return (int)int_min(int_max(first, node->ir->axis + 1), last);
    case IR_REDUCE:
        return fused_reduces_columns(node)
                   ? (int)int_min(int_max(first, last_reduced_axis(node) + 1), last)
                   : last;
    case IR_SCATTER:
        return flat_when_read(node->operands[0]);
    case IR_OVERWRITE:
        return (int)int_max(first, node->ir->axis);
    default:
        return ir_is_elementwise(node->op) ? (int)int_min(first, last) : last;
    }
}

static bool transposes(const fused_node *node)
{
    if (node->op != IR_VIEW || node->shape.rank == 0)
        return false;
    int source_axis = node->ir->view->axes[last_axis(&node->shape)];
    return source_axis >= 0 && source_axis < last_axis(&node->operands[0]->shape);
}

static bool joins_ragged_axes(const fused_node *node)
{
    if (node->op != IR_RESHAPE || node->shape.rank == 0)
        return false;
    const fused_node *source = node->operands[0];
    int split =
        shape_split(&source->shape, shape_product(&node->shape, 0, last_axis(&node->shape)));
    return split >= 0 && shape_previous_axis(&source->shape, flat_when_read(source)) >= split;
}

/* Whether the op is short vector code. Other ops branch, go lane by lane, or take many
 * registers. */
static bool is_plain_op(const fused_node *node)
{
    if (dg_dtype_size(node->ir->dtype) > sizeof(float) || transposes(node) ||
        joins_ragged_axes(node))
        return false;
    if (node->op == IR_POW)
        return node->dtype == DG_FLOAT32 && fused_scalar(node->operands[1]);
    if (node->op >= IR_DIV && node->op <= IR_FLOOR_MOD)
        return node->op == IR_DIV && node->dtype == DG_FLOAT32;
    return (ir_is_elementwise(node->op) && node->op != IR_SIN && node->op != IR_COS) ||
           fused_is_view(node) || node->op == IR_REDUCE;
}

void fusion_describe_access(fused_node *node)
{
    node->flat_from = flat_from(node);
    node->is_strided = node->op == IR_REDUCE || transposes(node);
    node->is_ragged = joins_ragged_axes(node);
    node->is_plain = is_plain_op(node);
    for (int i = 0; i < node->operand_count; i++) {
        const fused_node *operand = node->operands[i];
        if (operand->storage != STORAGE_NONE)
            continue;
        node->is_strided |= operand->is_strided;
        node->is_ragged |= operand->is_ragged;
        node->is_plain &= (operand->is_plain && operand->op != IR_REDUCE) ||
                          sym_is(shape_numel(&operand->shape), 1);
    }
}

const fused_node *fused_array_under(const fused_node *node, position *pos)
{
    node = position_follow(node, pos);
    while (node->is_live && node->storage == STORAGE_NONE && fused_converted_view(node))
        node = position_follow(fused_converted_view(node), pos);
    return fused_is_array(node) ? node : NULL;
}

bool fused_is_contiguous_along(const fused_node *node, position pos, sym index)
{
    node = fused_array_under(node, &pos);
    if (!node)
        return false;
    sym offset = position_flatten(&pos, &node->shape, 0, node->shape.rank);
    return position_take_unit_step(&offset, index);
}

static bool view_keeps_rows(const fused_node *view, int split, int source_split)
{
    const dg_shape *source = &view->operands[0]->shape;
    for (int axis = split; axis < view->shape.rank; axis++) {
        int source_axis = view->ir->view->axes[axis];
        if (source_axis >= 0 && source_axis < source_split && !sym_is(view->shape.sizes[axis], 1))
            return false;
    }
    int source_axis = source_split;
    for (int axis = shape_previous_axis(&view->shape, split); axis >= 0;
         axis = shape_previous_axis(&view->shape, axis)) {
        source_axis = shape_previous_axis(source, source_axis);
        if (!keeps_axis(view, axis, source_axis))
            return false;
    }
    return true;
}

static bool pad_keeps_rows(const fused_node *pad, int split)
{
    for (int axis = 0; axis < split; axis++)
        if (fused_pads_axis(pad, axis))
            return false;
    return true;
}

bool fused_is_pointwise(const fused_node *node)
{
    const windowed_product *windows = node->windows;
    if (!windows || windows->is_depthwise || windows->groups > 1 || windows->parts.pad ||
        !sym_is(shape_numel(&windows->taps), 1))
        return false;
    const window_parts *parts = &windows->parts;
    int previous = -1;
    for (int axis = 0; axis < parts->sizes.rank; axis++) {
        if (sym_is(sym_simplify(parts->sizes.sizes[axis]), 1))
            continue;
        if (parts->view.axes[axis] <= previous || !sym_is(parts->view.steps[axis], 1))
            return false;
        previous = parts->view.axes[axis];
    }
    return sym_same(sym_simplify(shape_numel(&parts->sizes)),
                    shape_numel(&node->operands[0]->shape));
}

/* Whether each of the node's rows needs only the same row of the operand. */
static bool keeps_rows(const fused_node *node, int operand, sym rows)
{
    int split = shape_split(&node->shape, rows);
    int source_split = shape_split(&node->operands[operand]->shape, rows);
    if (split < 0 || source_split < 0)
        return false;
    switch (node->op) {
    case IR_VIEW:
        return view_keeps_rows(node, split, source_split);
    case IR_CONCAT:
    case IR_GATHER:
        return node->ir->axis >= split;
    case IR_PAD:
        return operand == 0 && pad_keeps_rows(node, split);
    case IR_REDUCE:
        return split == source_split && (node->ir->axes & ((1U << split) - 1)) == 0;
    case IR_MATMUL:
        return operand == 0 && split < node->shape.rank;
    case IR_CONVOLUTION:
        return operand == 0 && split < node->shape.rank && fused_is_pointwise(node);
    default:
        return ir_is_elementwise(node->op) || node->op == IR_RESHAPE;
    }
}

typedef struct read_walk {
    arena *owner;
    sym rows;
    bool updates; /* Walk the updates of a scatter or overwrite, and not its base. */
    map seen;
    fused_read_vec reads;
} read_walk;

static void walk_operands(read_walk *walk, const fused_node *node, bool in_row,
                          bool at_same_position)
{
    for (int i = 0; i < fused_read_count(node); i++) {
        fused_node *operand = node->operands[i];
        if (!operand->is_live || (fused_updates_base(node) && walk->updates == (i == 0)))
            continue;
        fused_read read = {operand, in_row && keeps_rows(node, i, walk->rows),
                           at_same_position &&
                               (ir_is_elementwise(node->op) || fused_reduces_rows(node)),
                           .in_windows = node->windows && i == 0};
        int key[] = {operand->id, read.in_row, read.at_same_position, read.in_windows};
        void **seen = map_at(walk->owner, &walk->seen, key, sizeof key);
        if (*seen)
            continue;
        *seen = operand;
        if (operand->storage == STORAGE_NONE || fused_is_product(operand))
            walk_operands(walk, operand, read.in_row, read.at_same_position);
        else
            VEC_PUSH(walk->owner, &walk->reads, read);
    }
}

fused_read_vec fused_stage_reads(arena *owner, const fused_stage *stage, sym rows)
{
    read_walk walk = {.owner = owner,
                      .rows = rows,
                      .updates = stage->kind == STAGE_SCATTER || stage->node->op == IR_OVERWRITE};
    if (stage->kind != STAGE_EFFECT)
        walk_operands(&walk, stage->node, true, true);
    for (int i = 0; stage->kind == STAGE_EFFECT && i < stage->node->operand_count; i++) {
        fused_node *source = fused_effect_source(stage->node, i);
        if (source)
            VEC_PUSH(owner, &walk.reads, (fused_read){.node = source});
    }
    return walk.reads;
}

bool fused_reads_in_place(arena *owner, const fused_stage *stage, const fused_node *node)
{
    fused_read_vec reads = fused_stage_reads(owner, stage, stage->kernel->rows);
    for (int i = 0; i < reads.count; i++)
        if (reads.items[i].node == node && !reads.items[i].at_same_position)
            return false;
    return true;
}
