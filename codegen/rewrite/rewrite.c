/* Copies the graph node by node, propagating the channels-last layout. A direct convolution
 * produces its channels as the last axis, and the model then moves them back. That move is delayed
 * for as long as the following nodes can work with the channels last, so between two convolutions
 * it never happens. */
#include "codegen/rewrite/rewrite.h"

#include "base/error.h"
#include "codegen/rewrite/quantised.h"
#include "ir/axes.h"

/* What a node of the old graph has become. */
typedef struct arranged {
    ir_node *node;
    int channels; /* The old node's axis that is the new one's last; -1 if it has no channels. */
} arranged;

typedef struct rewriter {
    ir_graph *graph;
    const codegen_target *target;
    arranged *nodes; /* This and `feeds_convolution` are by the old node's id. */
    bool *feeds_convolution;
} rewriter;

static int place_after_move(int axis, int moved, int rank)
{
    return axis == moved ? rank - 1 : axis - (axis > moved);
}

static dg_shape with_axis_last(const sym *sizes, int rank, int moved)
{
    dg_shape result = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        result.sizes[place_after_move(axis, moved, rank)] = sizes[axis];
    return result;
}

ir_node *pad_with_axis_last(const ir_node *pad, int axis, ir_node *source, ir_node *fill)
{
    dg_shape before = with_axis_last(pad->pad_before, pad->shape.rank, axis);
    ir_node draft = *pad;
    draft.shape = with_axis_last(pad->shape.sizes, pad->shape.rank, axis);
    draft.pad_before = before.sizes;
    return ir_copy(source->graph, &draft, (ir_node *[]){source, fill});
}

/* The old node's value, with its axes in their original order. */
static ir_node *in_original_order(const rewriter *out, const ir_node *old)
{
    arranged value = out->nodes[old->id];
    if (value.channels < 0)
        return value.node;
    return ir_move_axis(value.node, old->shape.rank - 1, value.channels);
}

static ir_node **operands_in_original_order(const rewriter *out, const ir_node *old)
{
    ir_node **operands = ARENA_ARRAY(scratch(), ir_node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = in_original_order(out, old->operands[i]);
    return operands;
}

static arranged copy_in_original_order(const rewriter *out, const ir_node *old)
{
    return (arranged){expand_node(ir_copy(out->graph, old, operands_in_original_order(out, old))),
                      -1};
}

/* For an op whose operands have its rank, and which treats all axes alike. */
static arranged with_channels_last(const rewriter *out, const ir_node *old, int channels)
{
    int rank = old->shape.rank;
    ENSURE(channels >= 0 && channels < rank);
    ir_node **operands = operands_in_original_order(out, old);
    for (int i = 0; i < (old->op == IR_PAD ? 1 : old->operand_count); i++)
        operands[i] = ir_move_axis(operands[i], channels, rank - 1);
    if (old->op == IR_PAD)
        return (arranged){pad_with_axis_last(old, channels, operands[0], operands[1]), channels};
    ir_node draft = *old;
    draft.shape = with_axis_last(old->shape.sizes, rank, channels);
    if (old->op == IR_CONCAT || old->op == IR_GATHER)
        draft.axis = place_after_move(old->axis, channels, rank);
    if (old->op == IR_REDUCE) {
        draft.axes = 0;
        for (int axis = 0; axis < rank; axis++)
            draft.axes |= (old->axes >> axis & 1) << place_after_move(axis, channels, rank);
    }
    return (arranged){expand_node(ir_copy(out->graph, &draft, operands)), channels};
}

/* Whether the view only adds and drops axes of size 1. */
static bool keeps_order(const ir_node *view)
{
    const dg_shape *source = &view->operands[0]->shape;
    int from = source->rank;
    for (int axis = shape_previous_axis(&view->shape, view->shape.rank); axis >= 0;
         axis = shape_previous_axis(&view->shape, axis)) {
        from = shape_previous_axis(source, from);
        if (from < 0 || view->view->axes[axis] != from || !sym_is(view->view->steps[axis], 1) ||
            !sym_same(view->shape.sizes[axis], source->sizes[from]))
            return false;
    }
    return shape_previous_axis(source, from) < 0;
}

/* A reshape is better than a view: an epilogue can be fused through it, and a convolution reads it
 * without a copy. */
static ir_node *as_reshape_if_possible(ir_node *node)
{
    if (node->op != IR_VIEW || !keeps_order(node))
        return node;
    ir_node draft = {
        .op = IR_RESHAPE, .dtype = node->dtype, .shape = node->shape, .operand_count = 1};
    return ir_copy(node->graph, &draft, node->operands);
}

static arranged arrange_view(const rewriter *out, const ir_node *old, int source_channels)
{
    ir_node *view = ir_view(in_original_order(out, old->operands[0]), &old->shape, old->view);
    int last = old->shape.rank - 1;
    for (int axis = last; axis >= 0; axis--)
        if (old->view->axes[axis] == source_channels && !sym_is(old->shape.sizes[axis], 1))
            return (arranged){as_reshape_if_possible(ir_move_axis(view, axis, last)), axis};
    return (arranged){view, -1};
}

/* The axis of the reshape that is all of its source's channels and nothing else, or -1. */
static int surviving_axis(const ir_node *reshape, int channels)
{
    const dg_shape *source = &reshape->operands[0]->shape;
    for (int axis = 0; axis < reshape->shape.rank; axis++)
        if (sym_same(reshape->shape.sizes[axis], source->sizes[channels]) &&
            sym_same(shape_product(&reshape->shape, 0, axis), shape_product(source, 0, channels)))
            return axis;
    return -1;
}

static arranged arrange_reshape(const rewriter *out, const ir_node *old, int source_channels)
{
    const ir_node *source = old->operands[0];
    int rank = old->shape.rank;
    int channels =
        source_channels == source->shape.rank - 1 ? rank - 1 : surviving_axis(old, source_channels);
    if (channels < 0) /* If it is read many times, fusion can then store the moved source. */
        return (arranged){
            ir_reshape(ir_unary(IR_COPY, in_original_order(out, source)), &old->shape), -1};
    dg_shape sizes = with_axis_last(old->shape.sizes, rank, channels);
    return (arranged){ir_reshape(out->nodes[source->id].node, &sizes), channels};
}

static arranged arrange_convolution(const rewriter *out, const ir_node *old)
{
    ir_node *windows = in_original_order(out, old->operands[0]);
    ir_node *filters = in_original_order(out, old->operands[1]);
    ir_node *direct = NULL;
    if (out->target->convolves && convolution_can_be_direct(windows, filters)) {
        bool gains =
            convolution_gains_from_direct(windows, filters, out->feeds_convolution[old->id]);
        /* A matmul would pack constants in each call, and has no dot product for depthwise ones. */
        if (gains || filters->origin == IR_FROM_CONSTANTS || !sym_is(filters->shape.sizes[0], 1))
            direct = convolution_of_integers(out->target, windows, filters);
        if (!direct && gains)
            direct = convolution_direct(windows, filters, old->dtype);
    }
    if (direct)
        return (arranged){direct, old->shape.rank - 1};
    if (out->target->multiplies_halves)
        windows = convolution_pad_as_halves(windows);
    return (arranged){convolution_as_matmul(out->target, ir_cast(windows, old->dtype),
                                            ir_cast(filters, old->dtype)),
                      -1};
}

static bool multiplies_integers(const codegen_target *target, const ir_node *node)
{
    return target->products_per_lane > 0 && node->op == IR_MATMUL &&
           is_quantised(node->operands[1]) && is_quantised(node->operands[0]);
}

static arranged arrange_integer_product(const rewriter *out, const ir_node *old)
{
    ir_node **operands = operands_in_original_order(out, old);
    ir_node *node = matmul_of_integers(out->target, operands[0], operands[1]);
    return node ? (arranged){node, -1} : copy_in_original_order(out, old);
}

static arranged arrange(const rewriter *out, const ir_node *old)
{
    if (old->op == IR_CONVOLUTION)
        return arrange_convolution(out, old);
    if (multiplies_integers(out->target, old))
        return arrange_integer_product(out, old);
    int channels = -1;
    for (int i = 0; i < old->operand_count && channels < 0; i++)
        channels = out->nodes[old->operands[i]->id].channels;
    if (old->op == IR_VIEW && channels < 0)
        return (arranged){ir_view(in_original_order(out, old->operands[0]), &old->shape, old->view),
                          -1};
    if (channels < 0)
        return copy_in_original_order(out, old);
    switch (old->op) {
    case IR_VIEW:
        return arrange_view(out, old, channels);
    case IR_RESHAPE:
        return arrange_reshape(out, old, channels);
    case IR_PAD:
    case IR_CONCAT:
    case IR_GATHER:
    case IR_REDUCE:
        return with_channels_last(out, old, channels);
    default:
        return ir_is_elementwise(old->op) ? with_channels_last(out, old, channels)
                                          : copy_in_original_order(out, old);
    }
}

static bool needs_rewriting(const ir_graph *graph, const codegen_target *target)
{
    for (int i = 0; i < graph->nodes.count; i++) {
        const ir_node *node = graph->nodes.items[i];
        if (node->op == IR_CONVOLUTION || multiplies_integers(target, node) ||
            needs_expanding(node))
            return true;
    }
    return false;
}

/* Which nodes lead to a convolution's windows, other than through a matmul. */
static bool *find_feeders(const ir_graph *graph)
{
    bool *feeds = ARENA_ARRAY(scratch(), bool, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const ir_node *node = graph->nodes.items[id];
        if (node->op == IR_CONVOLUTION)
            feeds[node->operands[0]->id] = true;
        for (int i = 0; feeds[id] && node->op != IR_MATMUL && i < node->operand_count; i++)
            feeds[node->operands[i]->id] = true;
    }
    return feeds;
}

/* A KV cache that grows in place stays whole, so its graph is not run in groups. A GPU gains
 * nothing from groups unless they skip padding. */
static const ir_graph *rewrite_batch(const ir_graph *graph, const codegen_target *target)
{
    const ir_graph *packed = rewrite_padding(graph, target);
    if (packed)
        return packed;
    graph = rewrite_dead_slices(graph);
    const ir_graph *appending = target->appends ? rewrite_appends(graph) : graph;
    if (appending != graph || target->gpu_architecture)
        return appending;
    const ir_graph *grouped = rewrite_row_groups(graph, target);
    return grouped ? grouped : graph;
}

const ir_graph *rewrite_graph(const ir_graph *graph, const codegen_target *target)
{
    if (!graph->is_body)
        graph = rewrite_batch(graph, target);
    if (!target->gpu_architecture)
        graph = rewrite_adjacent_loops(graph);
    if (!needs_rewriting(graph, target))
        return graph;
    ir_graph *copy = ir_graph_like(scratch(), graph);
    CATCH(frame)
        raise_again();
    rewriter out = {copy, target, ARENA_ARRAY(scratch(), arranged, graph->nodes.count),
                    find_feeders(graph)};
    for (int i = 0; i < graph->nodes.count; i++) {
        frame.where = graph->nodes.items[i]->where;
        out.nodes[i] = arrange(&out, graph->nodes.items[i]);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        frame.where = graph->outputs.items[i]->where;
        VEC_PUSH(copy->arena, &copy->outputs, in_original_order(&out, graph->outputs.items[i]));
    }
    ir_graph_prune(copy);
    return copy;
}
