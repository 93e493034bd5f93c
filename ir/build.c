/* The primitives other than views. */
#include "ir/build.h"

#include "ir/internal.h"

static ir_node draft_of(ir_op op, dg_dtype dtype, const dg_shape *sizes, ir_node **operands,
                        int count)
{
    return (ir_node){
        .op = op, .dtype = dtype, .shape = *sizes, .operands = operands, .operand_count = count};
}

ir_node *ir_input(ir_graph *graph, dg_dtype dtype, const dg_shape *sizes)
{
    ir_node draft = draft_of(IR_INPUT, dtype, sizes, NULL, 0);
    draft.input = graph->inputs.count;
    VEC_PUSH(graph->arena, &graph->inputs, graph_add(graph, &draft));
    return graph->inputs.items[draft.input];
}

ir_node *ir_constant(ir_graph *graph, dg_dtype dtype, const dg_shape *sizes, const void *data,
                     rt_buffer *buffer)
{
    ir_node draft = draft_of(IR_CONSTANT, dtype, sizes, NULL, 0);
    draft.constant.data = data;
    /* Scalars are interned by value, so that all layers share one node for an epsilon. */
    draft.constant.buffer = sym_is(shape_numel(sizes), 1) ? NULL : buffer;
    return graph_add(graph, &draft);
}

ir_node *ir_float(ir_graph *graph, dg_dtype dtype, double value)
{
    int64_t element = 0;
    element_store_float(dtype, &element, value);
    return ir_constant(graph, dtype, &(dg_shape){0}, &element, NULL);
}

ir_node *ir_int(ir_graph *graph, dg_dtype dtype, int64_t value)
{
    int64_t element = 0;
    element_convert(dtype, &element, DG_INT64, &value);
    return ir_constant(graph, dtype, &(dg_shape){0}, &element, NULL);
}

ir_node *ir_ints(ir_graph *graph, const dg_shape *sizes, const sym *elements)
{
    ENSURE(shape_is_fixed(sizes));
    int64_t count = shape_numel(sizes).value;
    int64_t *values = ARENA_ARRAY(scratch(), int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        if (!sym_is_const(elements[i])) {
            ir_node draft = draft_of(IR_INTS, DG_INT64, sizes, NULL, 0);
            draft.ints = elements;
            return graph_add(graph, &draft);
        }
        values[i] = elements[i].value;
    }
    return ir_constant(graph, DG_INT64, sizes, values, NULL);
}

ir_node *ir_sym(ir_graph *graph, sym value)
{
    return ir_ints(graph, &(dg_shape){0}, &value);
}

ir_node *ir_iota(ir_graph *graph, sym count)
{
    ir_node draft = draft_of(IR_IOTA, DG_INT64, &(dg_shape){1, {count}}, NULL, 0);
    return graph_add(graph, &draft);
}

ir_node *ir_cast(ir_node *x, dg_dtype dtype)
{
    ir_node draft = draft_of(IR_CAST, dtype, &x->shape, &x, 1);
    return x->dtype == dtype ? x : graph_add(x->graph, &draft);
}

ir_node *ir_unary(ir_op op, ir_node *x)
{
    ir_node draft = draft_of(op, x->dtype, &x->shape, &x, 1);
    return graph_add(x->graph, &draft);
}

/* Broadcasts the axes whose size is the constant 1. Other axes keep their size expressions. */
static ir_node *stretch(ir_node *x, const dg_shape *sizes)
{
    dg_shape stretched = *sizes;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!sym_is(x->shape.sizes[axis], 1))
            stretched.sizes[axis] = x->shape.sizes[axis];
    }
    return ir_broadcast(x, &stretched);
}

static ir_node *elementwise(ir_op op, dg_dtype dtype, ir_node **operands, int count)
{
    dg_shape sizes = {0};
    for (int i = 0; i < count; i++) {
        const dg_shape *own = &operands[i]->shape;
        ENSURE(own->rank == 0 || sizes.rank == 0 || own->rank == sizes.rank);
        if (sizes.rank == 0)
            sizes = *own;
        for (int axis = 0; axis < own->rank; axis++) {
            sym size = own->sizes[axis];
            if (sym_is(sizes.sizes[axis], 1) ||
                (!sym_is(size, 1) && sym_weight(size) < sym_weight(sizes.sizes[axis])))
                sizes.sizes[axis] = size;
        }
    }
    for (int i = 0; i < count; i++)
        operands[i] = stretch(operands[i], &sizes);
    ir_node draft = draft_of(op, dtype, &sizes, operands, count);
    return graph_add(operands[0]->graph, &draft);
}

ir_node *ir_binary(ir_op op, ir_node *a, ir_node *b)
{
    return elementwise(op, ir_is_comparison(op) ? DG_BOOL : a->dtype, (ir_node *[]){a, b}, 2);
}

ir_node *ir_select(ir_node *condition, ir_node *yes, ir_node *no)
{
    return elementwise(IR_SELECT, yes->dtype, (ir_node *[]){condition, yes, no}, 3);
}

ir_node *ir_concat(ir_node *const *parts, int count, int axis)
{
    ENSURE(count > 0 && axis >= 0 && axis < parts[0]->shape.rank);
    ir_node_vec nonempty = {0};
    dg_shape sizes = parts[0]->shape;
    sizes.sizes[axis] = sym_const(0);
    for (int i = 0; i < count; i++) {
        sizes.sizes[axis] = sym_add(sizes.sizes[axis], parts[i]->shape.sizes[axis]);
        if (!sym_is(parts[i]->shape.sizes[axis], 0))
            VEC_PUSH(scratch(), &nonempty, parts[i]);
    }
    if (nonempty.count <= 1)
        return nonempty.count ? nonempty.items[0] : parts[0];
    ir_node draft = draft_of(IR_CONCAT, parts[0]->dtype, &sizes, nonempty.items, nonempty.count);
    draft.axis = axis;
    return graph_add(parts[0]->graph, &draft);
}

ir_node *ir_pad(ir_node *x, const sym *before, const sym *after, ir_node *fill)
{
    dg_shape sizes = x->shape;
    bool pads = false;
    for (int axis = 0; axis < sizes.rank; axis++) {
        sizes.sizes[axis] = sym_add(sizes.sizes[axis], sym_add(before[axis], after[axis]));
        pads = pads || !sym_is(before[axis], 0) || !sym_is(after[axis], 0);
    }
    ir_node *operands[] = {x, fill};
    ir_node draft = draft_of(IR_PAD, x->dtype, &sizes, operands, 2);
    draft.pad_before = before;
    return pads ? graph_add(x->graph, &draft) : x;
}

ir_node *ir_gather(ir_node *source, ir_node *index, int axis)
{
    ir_node *simpler = source->graph->folds ? gather_simplified(source, index, axis) : NULL;
    if (simpler)
        return simpler;
    ir_node *operands[] = {source, index};
    ir_node draft = draft_of(IR_GATHER, source->dtype, &index->shape, operands, 2);
    draft.axis = axis;
    return graph_add(source->graph, &draft);
}

ir_node *ir_scatter(ir_node *base, ir_node *index, ir_node *updates, int axis, ir_op combine)
{
    ir_node *operands[] = {base, index, updates};
    ir_node draft = draft_of(IR_SCATTER, base->dtype, &base->shape, operands, 3);
    draft.axis = axis;
    draft.combine = combine;
    return graph_add(base->graph, &draft);
}

ir_node *ir_reduce(ir_op combine, ir_node *x, uint32_t axes)
{
    ir_node draft = draft_of(IR_REDUCE, x->dtype, &x->shape, &x, 1);
    draft.combine = combine;
    draft.axes = axes;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (axes >> axis & 1)
            draft.shape.sizes[axis] = sym_const(1);
    }
    return shape_same(&draft.shape, &x->shape) ? x : graph_add(x->graph, &draft);
}

ir_node *ir_scan(ir_op combine, ir_node *x, int axis)
{
    ir_node draft = draft_of(IR_SCAN, x->dtype, &x->shape, &x, 1);
    draft.combine = combine;
    draft.axis = axis;
    return graph_add(x->graph, &draft);
}

ir_node *ir_argsort(ir_node *x, int axis, bool descending)
{
    ir_node draft = draft_of(IR_ARGSORT, DG_INT64, &x->shape, &x, 1);
    draft.axis = axis;
    draft.descending = descending;
    return graph_add(x->graph, &draft);
}

ir_node *ir_matmul(ir_node *a, ir_node *b)
{
    return ir_widening_matmul(a, b, a->dtype);
}

ir_node *ir_widening_matmul(ir_node *a, ir_node *b, dg_dtype dtype)
{
    int last = a->shape.rank - 1;
    ENSURE(last >= 1 && b->shape.rank == a->shape.rank);
    ir_node *operands[] = {a, b};
    ir_node draft = draft_of(IR_MATMUL, dtype, &a->shape, operands, 2);
    draft.shape.sizes[last] = b->shape.sizes[last];
    return graph_add(a->graph, &draft);
}

ir_node *ir_convolution(ir_node *windows, ir_node *filters, dg_dtype dtype)
{
    const dg_shape *bank = &filters->shape;
    int row_axes = windows->shape.rank - (bank->rank - 2);
    ENSURE(bank->rank >= 3 && row_axes >= 1);
    dg_shape sizes = shape_of(row_axes, windows->shape.sizes);
    shape_append(&sizes, sym_mul(bank->sizes[0], bank->sizes[bank->rank - 1]));
    ir_node *operands[] = {windows, filters};
    ir_node draft = draft_of(IR_CONVOLUTION, dtype, &sizes, operands, 2);
    return graph_add(windows->graph, &draft);
}

ir_node *ir_copy(ir_graph *graph, const ir_node *draft, ir_node **operands)
{
    ir_node copy = *draft;
    copy.operands = operands;
    ir_node *node = graph_add(graph, &copy);
    if (node->op == IR_INPUT)
        VEC_PUSH(graph->arena, &graph->inputs, node);
    return node;
}

ir_node *ir_copy_over(ir_graph *graph, const ir_node *old, ir_node *const *copies)
{
    ir_node **operands = ARENA_ARRAY(scratch(), ir_node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = copies[old->operands[i]->id];
    return ir_copy(graph, old, operands);
}

sym ir_bind(ir_node *x, sym_range range)
{
    ir_node *value = ir_cast(ir_reshape(x, &(dg_shape){0}), DG_INT64);
    sym symbol = sym_new_unbacked(x->graph->env, range);
    ir_node draft = draft_of(IR_BIND, DG_INT64, &value->shape, &value, 1);
    draft.bind.symbol = sym_as_symbol(symbol);
    graph_add(x->graph, &draft);
    return symbol;
}
