/* The verifier: the dtype and shape rules of each primitive. */
#include "ir/internal.h"

static bool accepts_dtype(ir_op op, dg_dtype dtype)
{
    if (op == IR_CAST || op == IR_COPY || op == IR_SELECT)
        return true;
    if (dtype_is_half(dtype))
        return false;
    if (ir_needs_floats(op))
        return dtype_is_float(dtype);
    if (ir_is_bitwise(op))
        return !dtype_is_float(dtype);
    if (op == IR_RANDOM)
        return dtype == DG_UINT64;
    if (op == IR_FLOOR_DIV || op == IR_FLOOR_MOD)
        return dtype_is_integer(dtype);
    return dtype != DG_BOOL || op == IR_MIN || op == IR_MAX || ir_is_comparison(op);
}

/* Different expressions may be equal under the facts. The caller of the builder ensures that. */
static bool may_be_equal(sym a, sym b)
{
    return a.expr || b.expr || a.value == b.value;
}

static bool agree_except(const dg_shape *a, const dg_shape *b, uint32_t axes)
{
    bool agree = a->rank == b->rank;
    for (int axis = 0; agree && axis < a->rank; axis++)
        agree = (axes >> axis & 1) || may_be_equal(a->sizes[axis], b->sizes[axis]);
    return agree;
}

static bool elementwise_is_valid(const ir_node *node)
{
    const ir_node *last = node->operands[node->operand_count - 1];
    bool compares = ir_is_comparison(node->op);
    int arity = node->op == IR_SELECT ? 3 : 1 + ir_is_binary(node->op);
    bool valid = node->operand_count == arity && accepts_dtype(node->op, last->dtype) &&
                 (node->op == IR_CAST || node->dtype == (compares ? DG_BOOL : last->dtype));
    for (int i = 0; i < node->operand_count; i++) {
        dg_dtype wanted = node->op == IR_SELECT && i == 0 ? DG_BOOL : last->dtype;
        valid = valid && node->operands[i]->dtype == wanted &&
                agree_except(&node->operands[i]->shape, &node->shape, 0);
    }
    return valid;
}

static bool view_is_valid(const ir_node *node)
{
    bool valid = true;
    for (int axis = 0; axis < node->shape.rank; axis++)
        valid = valid && node->view->axes[axis] >= -1 &&
                node->view->axes[axis] < node->operands[0]->shape.rank;
    return valid;
}

static bool is_combiner(ir_op op, dg_dtype dtype)
{
    return (op == IR_ADD || op == IR_MUL || op == IR_MIN || op == IR_MAX) &&
           accepts_dtype(op, dtype);
}

static bool along_axis_is_valid(const ir_node *node)
{
    if (node->axis < 0 || node->axis >= node->shape.rank)
        return false;
    bool valid = true;
    for (int i = 0; i < node->operand_count; i++) {
        bool is_index = i == 1 && (node->op == IR_GATHER || node->op == IR_SCATTER);
        valid = valid && agree_except(&node->operands[i]->shape, &node->shape, 1U << node->axis) &&
                node->operands[i]->dtype == (is_index ? DG_INT64 : node->operands[0]->dtype);
    }
    if (node->op == IR_SCATTER)
        valid = valid && agree_except(&node->operands[1]->shape, &node->operands[2]->shape, 0) &&
                (node->combine == IR_SELECT || is_combiner(node->combine, node->dtype));
    if (node->op == IR_SCAN)
        valid = valid && is_combiner(node->combine, node->dtype);
    return valid && (node->op != IR_ARGSORT || !dtype_is_half(node->operands[0]->dtype));
}

static bool factors_are_valid(const ir_node *product)
{
    dg_dtype left = product->operands[0]->dtype;
    dg_dtype right = product->operands[1]->dtype;
    if (product->dtype == DG_INT32 && left == DG_INT16)
        return right == DG_INT16 || right == DG_INT8;
    if (product->dtype == DG_INT32 && (left == DG_UINT8 || left == DG_INT8))
        return right == DG_INT8;
    return left == product->dtype && right == product->dtype && accepts_dtype(IR_MUL, left);
}

static bool matmul_is_valid(const ir_node *node)
{
    const dg_shape *a = &node->operands[0]->shape;
    const dg_shape *b = &node->operands[1]->shape;
    return a->rank >= 2 && agree_except(a, b, 3U << (a->rank - 2)) &&
           may_be_equal(a->sizes[a->rank - 1], b->sizes[a->rank - 2]) && factors_are_valid(node);
}

static bool convolution_is_valid(const ir_node *node)
{
    const ir_node *windows = node->operands[0];
    const ir_node *filters = node->operands[1];
    const sym *taps = windows->shape.sizes + node->shape.rank - 1;
    int tap_axes = filters->shape.rank - 3;
    bool valid = windows->shape.rank == node->shape.rank + tap_axes;
    for (int axis = 0; valid && axis < tap_axes; axis++)
        valid = may_be_equal(taps[axis], filters->shape.sizes[1 + axis]);
    return valid && factors_are_valid(node);
}

static bool is_valid(const ir_node *node)
{
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (sym_is_const(node->shape.sizes[axis]) && node->shape.sizes[axis].value < 0)
            return false;
    }
    for (int i = 0; i < node->operand_count; i++) {
        if (ir_has_results(node->operands[i]->op))
            return ir_producer(node) && (node->op == IR_RESULT || node->op == IR_BIND) &&
                   node->result >= 0;
    }
    switch (node->op) {
    case IR_RESULT:
        return false;
    case IR_CALL:
    case IR_REGION:
    case IR_INPUT:
    case IR_IOTA:
        return true;
    case IR_CONSTANT:
    case IR_INTS:
        return shape_is_fixed(&node->shape);
    case IR_VIEW:
        return view_is_valid(node);
    case IR_RESHAPE:
        return may_be_equal(shape_numel(&node->shape), shape_numel(&node->operands[0]->shape));
    case IR_PAD:
        return node->operands[1]->shape.rank == 0 && node->operands[1]->dtype == node->dtype;
    case IR_REDUCE:
        return is_combiner(node->combine, node->dtype) && node->axes >> node->shape.rank == 0;
    case IR_MATMUL:
        return matmul_is_valid(node);
    case IR_CONVOLUTION:
        return convolution_is_valid(node);
    case IR_CHECK_INDEX:
    case IR_BIND:
        return node->operands[0]->dtype == DG_INT64;
    default:
        return ir_is_elementwise(node->op) ? elementwise_is_valid(node) : along_axis_is_valid(node);
    }
}

void verify_node(const ir_node *node)
{
    if (is_valid(node))
        return;
    const char *operands = "";
    for (int i = 0; i < node->operand_count; i++)
        operands =
            arena_format(scratch(), "%s %s%s", operands, dg_dtype_name(node->operands[i]->dtype),
                         shape_text(&node->operands[i]->shape));
    raise_error(DG_ERROR_INTERNAL, "the primitive %s cannot give %s%s from%s", ir_op_name(node->op),
                dg_dtype_name(node->dtype), shape_text(&node->shape), operands);
}

void ir_graph_verify(const ir_graph *graph)
{
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        ENSURE(node->id == id && node->graph == graph);
        for (int i = 0; i < node->operand_count; i++)
            ENSURE(node->operands[i]->graph == graph && node->operands[i]->id >= 0 &&
                   node->operands[i]->id < id);
        verify_node(node);
        for (int i = 0;
             node->op == IR_REGION && i < rt_control_body_count(&node->region->attributes); i++)
            ir_graph_verify(node->region->bodies[i]);
    }
}
