/* Dead slice elimination. If every user of a value takes the same index of one axis, as a
 * classifier takes its first token, only that index is computed. */
#include "base/error.h"
#include "codegen/rewrite/rewrite.h"
#include "ir/facts/subaxis.h"

/* How far back a slice is recomputed through ops whose other users need the whole value. */
#define MAX_RECOMPUTED_STEPS 24

typedef enum demand_kind {
    DEMAND_NONE,
    DEMAND_SLICE,
    DEMAND_ALL,
} demand_kind;

/* How much of a value its users need. A slice is the one `index` of the subaxis `along`. */
typedef struct demand {
    demand_kind kind;
    subaxis along;
    sym index;
} demand;

typedef struct narrower {
    ir_graph *graph;
    demand *demands; /* The three arrays are by the old node's id. */
    bool *follows_product;
    ir_node **nodes; /* For a node with DEMAND_SLICE, only that slice. */
    map recomputed;
} narrower;

static const demand all = {.kind = DEMAND_ALL};

/* The slice that the view reads, if it takes one index of an axis. Otherwise all. */
static demand slice_read_by_view(const ir_node *view)
{
    const dg_shape *source = &view->operands[0]->shape;
    for (int axis = 0; axis < source->rank; axis++) {
        subaxis along = subaxis_whole(source, axis);
        subaxis unused;
        sym index = sym_simplify(view->view->starts[axis]);
        if (!sym_is(along.extent, 1) &&
            subaxis_forward(view, 0, along, &unused) == SUBAXIS_PICKED &&
            sym_range_of(index).min >= 0 && sym_range_of(sym_sub(along.extent, index)).min > 0 &&
            !sym_newest_unbacked(index))
            return (demand){DEMAND_SLICE, along, index};
    }
    return all;
}

/* What a slice of the node needs of an operand. DEMAND_NONE if the slice cannot be computed
 * alone. */
static demand slice_of_operand(const ir_node *node, int operand, demand slice)
{
    subaxis at = slice.along;
    subaxis_source source = subaxis_backward(node, operand, at, &slice.along);
    if (source == SUBAXIS_ABSENT)
        return all;
    bool is_same = source == SUBAXIS_SAME && sym_same(slice.along.extent, at.extent) &&
                   sym_is(slice.along.offset, 0) &&
                   subaxis_lies_in(&node->operands[operand]->shape, slice.along);
    return is_same ? slice : (demand){DEMAND_NONE};
}

/* Weights are left whole, since other products may share them. */
static bool can_narrow(const ir_node *node, demand slice)
{
    if (node->operand_count == 0 || node->origin == IR_FROM_CONSTANTS || ir_is_effect(node->op) ||
        node->op == IR_CONVOLUTION ||
        (node->op == IR_MATMUL && slice.along.axis == node->shape.rank - 1))
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (slice_of_operand(node, i, slice).kind == DEMAND_NONE)
            return false;
    return true;
}

static demand demand_on_operand(const ir_node *node, int operand, demand of_node)
{
    if (of_node.kind == DEMAND_SLICE)
        return slice_of_operand(node, operand, of_node);
    return node->op == IR_VIEW ? slice_read_by_view(node) : all;
}

static bool is_same_slice(demand a, demand b)
{
    return a.kind == DEMAND_SLICE && b.kind == DEMAND_SLICE && subaxis_same(a.along, b.along) &&
           sym_same(a.index, b.index);
}

static void join(demand *so_far, demand next)
{
    *so_far = so_far->kind == DEMAND_NONE || is_same_slice(*so_far, next) ? next : all;
}

/* Returns whether a matmul gets smaller. */
static bool find_demands(const ir_graph *graph, demand *demands)
{
    for (int i = 0; i < graph->outputs.count; i++)
        demands[graph->outputs.items[i]->id] = all;
    bool gains = false;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const ir_node *node = graph->nodes.items[id];
        if (demands[id].kind != DEMAND_SLICE || !can_narrow(node, demands[id]))
            demands[id] = all;
        gains |= demands[id].kind == DEMAND_SLICE && node->op == IR_MATMUL;
        for (int i = 0; i < node->operand_count; i++)
            join(&demands[node->operands[i]->id], demand_on_operand(node, i, demands[id]));
    }
    return gains;
}

static ir_node *slice_of(narrower *out, const ir_node *old, demand slice, int steps);

static ir_node *computed_slice(narrower *out, const ir_node *old, demand slice, int steps)
{
    ir_node **operands = ARENA_ARRAY(scratch(), ir_node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = slice_of(out, old->operands[i], slice_of_operand(old, i, slice), steps);
    split_shape split = subaxis_split(&old->shape, &slice.along, 1);
    split.sizes.sizes[split.axes[0]] = sym_const(1);
    dg_shape sizes = subaxis_join(&split);
    return subaxis_copy_resized(out->graph, old, &sizes, operands);
}

/* The slice of an old node. Cheap ops, such as a mask that other layers need whole, are recomputed
 * on the slice, which costs less than storing them. */
static ir_node *slice_of(narrower *out, const ir_node *old, demand slice, int steps)
{
    ir_node *value = out->nodes[old->id];
    if (out->demands[old->id].kind == DEMAND_SLICE) {
        ENSURE(is_same_slice(slice, out->demands[old->id]));
        return value;
    }
    if (slice.kind == DEMAND_ALL)
        return value;
    bool is_view = old->op == IR_VIEW || old->op == IR_RESHAPE;
    /* A view of a node that was narrowed has only that other slice to read. */
    bool is_cheap = is_view ? out->demands[old->operands[0]->id].kind == DEMAND_ALL
                            : ir_is_elementwise(old->op);
    if (is_cheap && steps > 0 && !out->follows_product[old->id] && can_narrow(old, slice)) {
        sym key[] = {sym_const(old->id), sym_const(slice.along.axis), slice.along.inner,
                     slice.along.extent, slice.index};
        void **known = map_at(scratch(), &out->recomputed, key, sizeof key);
        if (!*known)
            *known = computed_slice(out, old, slice, steps - 1);
        return *known;
    }
    split_shape split = subaxis_split(&old->shape, &slice.along, 1);
    value = ir_slice(ir_reshape(value, &split.sizes), split.axes[0], slice.index, sym_const(1),
                     sym_const(1));
    split.sizes = value->shape;
    dg_shape sizes = subaxis_join(&split);
    return ir_reshape(value, &sizes);
}

static ir_node *narrowed(narrower *out, const ir_node *old)
{
    if (out->demands[old->id].kind == DEMAND_SLICE)
        return computed_slice(out, old, out->demands[old->id], MAX_RECOMPUTED_STEPS);
    if (old->op != IR_VIEW)
        return ir_copy_over(out->graph, old, out->nodes);
    ir_view_map mapping = *old->view;
    const demand *of_source = &out->demands[old->operands[0]->id];
    if (of_source->kind == DEMAND_SLICE)
        mapping.starts[of_source->along.axis] = sym_const(0);
    return ir_view(out->nodes[old->operands[0]->id], &old->shape, &mapping);
}

const ir_graph *rewrite_dead_slices(const ir_graph *graph)
{
    int count = graph->nodes.count;
    narrower out = {.demands = ARENA_ARRAY(scratch(), demand, count)};
    if (!find_demands(graph, out.demands))
        return graph;
    out.graph = ir_graph_like(scratch(), graph);
    CATCH(frame)
        raise_again();
    out.nodes = ARENA_ARRAY(scratch(), ir_node *, count);
    out.follows_product = ARENA_ARRAY(scratch(), bool, count);
    for (int id = 0; id < count; id++) {
        const ir_node *old = graph->nodes.items[id];
        frame.where = old->where;
        out.follows_product[id] = old->op == IR_MATMUL || old->op == IR_CONVOLUTION;
        for (int i = 0; i < old->operand_count; i++)
            out.follows_product[id] |= out.follows_product[old->operands[i]->id];
        out.nodes[id] = narrowed(&out, old);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        VEC_PUSH(out.graph->arena, &out.graph->outputs, out.nodes[graph->outputs.items[i]->id]);
    ir_graph_prune(out.graph);
    return out.graph;
}
