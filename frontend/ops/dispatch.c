/* The one path that every op takes: check, then trace or run. */
#include "frontend/ops/op.h"

#include <string.h>

#include "frontend/trace.h"
#include "ir/interpret.h"

const char op_inside[] = "inside the library";

op_arg arg_tensor(dg_tensor *tensor)
{
    return (op_arg){.kind = ARG_TENSOR, .tensor = tensor};
}

op_arg arg_optional(dg_tensor *tensor)
{
    return (op_arg){.kind = ARG_OPTIONAL, .tensor = tensor};
}

op_arg arg_tensors(dg_tensors tensors)
{
    return (op_arg){.kind = ARG_TENSORS, .tensors = tensors};
}

op_arg arg_size(sym size)
{
    return (op_arg){.kind = ARG_INT, .integer = size};
}

op_arg arg_int(int64_t value)
{
    return arg_size(sym_const(value));
}

op_arg arg_ints(const dg_shape *list)
{
    op_arg arg = {.kind = ARG_INTS, .list = {.rank = list->rank}};
    memcpy(arg.list.sizes, list->sizes, sizeof list->sizes);
    return arg;
}

op_arg arg_real(double value)
{
    return (op_arg){.kind = ARG_REAL, .real = value};
}

static dg_tensors tensors_in(const op_arg *arg)
{
    if (arg->kind == ARG_TENSORS)
        return arg->tensors;
    bool has_one = arg->kind == ARG_TENSOR || (arg->kind == ARG_OPTIONAL && arg->tensor);
    return (dg_tensors){has_one, &arg->tensor};
}

static void expect_valid(op_arg *arg)
{
    if (arg->kind == ARG_INT)
        size_expect_valid(arg->integer);
    if (arg->kind == ARG_INTS) {
        if (arg->list.rank < 0 || arg->list.rank > DG_MAX_RANK)
            raise_error(DG_ERROR_ARGUMENT, "a list holds 0 to %d sizes, not %d", DG_MAX_RANK,
                        arg->list.rank);
        for (int i = 0; i < arg->list.rank; i++)
            size_expect_valid(arg->list.sizes[i]);
    }
    dg_tensors tensors = tensors_in(arg);
    if (arg->kind == ARG_TENSORS && (tensors.count < 1 || !tensors.items))
        raise_error(DG_ERROR_ARGUMENT, "the list of tensors is empty");
    for (int i = 0; i < tensors.count; i++) {
        tensor_expect_plain(tensors.items[i]);
        if (tensors.items[i]->value && !trace_graph())
            raise_error(DG_ERROR_ARGUMENT, "a fake tensor was used outside the trace that made it");
    }
}

/* Every tensor among the arguments, in order. */
static dg_tensors operands_of(const op_call *call)
{
    VEC(dg_tensor *) operands = {0};
    for (int i = 0; i < call->arg_count; i++) {
        dg_tensors tensors = tensors_in(&call->args[i]);
        for (int j = 0; j < tensors.count; j++)
            VEC_PUSH(scratch(), &operands, tensors.items[j]);
    }
    return (dg_tensors){operands.count, operands.items};
}

/* Builds the results in the graph, from a value for each operand. */
static ir_node **decompose(op_call *call, ir_graph *graph, ir_node **values)
{
    call->graph = graph;
    for (int i = 0, used = 0; i < call->arg_count; i++) {
        call->args[i].values = values + used;
        used += tensors_in(&call->args[i]).count;
    }
    ir_node **results = ARENA_ARRAY(scratch(), ir_node *, call->result_count);
    call->op->decompose(call, results);
    return results;
}

static op_placement placement_of(const op_call *call, int result, const shape *sizes)
{
    if (call->op->layout)
        return call->op->layout(call, result, sizes);
    return (op_placement){.layout = tensor_contiguous_layout(sizes)};
}

static bool agrees(const op_meta *meta, const ir_node *value)
{
    if (meta->dtype != value->dtype || meta->shape.rank != value->shape.rank)
        return false;
    for (int axis = 0; axis < meta->shape.rank; axis++) {
        sym promised = meta->shape.sizes[axis];
        sym built = value->shape.sizes[axis];
        if (!sym_same(promised, built) && !sym_is(promised, OP_SIZE_FROM_DATA) &&
            !sym_prove(sym_eq(promised, built)))
            return false;
    }
    return true;
}

static void trace(op_call *call, dg_tensor **results)
{
    dg_tensors operands = operands_of(call);
    ir_node **inputs = ARENA_ARRAY(scratch(), ir_node *, operands.count);
    for (int i = 0; i < operands.count; i++)
        inputs[i] = trace_value(operands.items[i]);
    op_meta *metas = ARENA_ARRAY(scratch(), op_meta, call->result_count);
    call->op->meta(call, metas);
    ir_node **values = decompose(call, trace_graph(), inputs);

    for (int i = 0; i < call->result_count; i++) {
        const shape *sizes = &values[i]->shape;
        if (!agrees(&metas[i], values[i]))
            raise_error(DG_ERROR_INTERNAL, "%s promises %s %s but builds %s %s", call->op->name,
                        dg_dtype_name(metas[i].dtype), shape_text(&metas[i].shape),
                        dg_dtype_name(values[i]->dtype), shape_text(sizes));
        op_placement place = placement_of(call, i, sizes);
        results[i] = place.is_view
                         ? tensor_new_view(call->args[0].tensor, sizes, &place.layout, values[i])
                         : tensor_new_fake(values[i], &place.layout);
    }
    trace_note_op(call->op->name, operands.items, operands.count, results, call->result_count);
}

/* The interpreter's result as a tensor, moved if the op's layout is not contiguous. */
static dg_tensor *placed(const op_call *call, int result, const rt_tensor *computed)
{
    dg_tensor *tensor = tensor_from_plain(computed);
    op_placement place = placement_of(call, result, &tensor->shape);
    bool in_place = true;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        in_place &= sym_same(place.layout.strides[axis], tensor->layout.strides[axis]);
    if (in_place)
        return tensor;
    dg_tensor *moved = tensor_new_real(tensor->dtype, &tensor->shape, &place.layout);
    rt_tensor_copy(&moved->plain, computed);
    return moved;
}

/* Whether the results are views, which need no computing. An op's results are all of one kind. */
static bool take_views(const op_call *call, ir_node *const *values, dg_tensor **results)
{
    for (int i = 0; i < call->result_count; i++) {
        op_placement place = placement_of(call, i, &values[i]->shape);
        if (!place.is_view)
            return false;
        results[i] = tensor_new_view(call->args[0].tensor, &values[i]->shape, &place.layout, NULL);
    }
    return true;
}

static void run_eagerly(op_call *call, dg_tensor **results)
{
    ir_graph *graph = ir_graph_new(scratch(), sym_env_new(scratch()), false);
    dg_tensors operands = operands_of(call);
    ir_node **inputs = ARENA_ARRAY(scratch(), ir_node *, operands.count);
    const rt_tensor **data = ARENA_ARRAY(scratch(), const rt_tensor *, operands.count);
    for (int i = 0; i < operands.count; i++) {
        inputs[i] = ir_input(graph, operands.items[i]->dtype, &operands.items[i]->shape);
        data[i] = &operands.items[i]->plain;
    }
    ir_node **values = decompose(call, graph, inputs);
    if (take_views(call, values, results))
        return;

    ir_graph_finish(graph, values, call->result_count);
    rt_tensor *computed = ARENA_ARRAY(scratch(), rt_tensor, call->result_count);
    ir_interpret(graph, NULL, data, computed);
    for (int i = 0; i < call->result_count; i++)
        rt_buffer_defer(scratch(), computed[i].buffer);
    for (int i = 0; i < call->result_count; i++)
        results[i] = placed(call, i, &computed[i]);
}

dg_tensors op_dispatch(const op_def *op, op_arg *args, int count)
{
    CATCH(frame)
        raise_again();
    for (int i = 0; i < count; i++)
        expect_valid(&args[i]);
    op_call call = {.op = op, .args = args, .arg_count = count, .result_count = 1};
    if (op->check)
        op->check(&call);
    dg_tensor **results = ARENA_ARRAY(scope_arena(), dg_tensor *, call.result_count);
    if (op->compose)
        op->compose(&call, results);
    else if (trace_graph())
        trace(&call, results);
    else if (op->run)
        op->run(&call, results);
    else
        run_eagerly(&call, results);
    return (dg_tensors){call.result_count, results};
}

/* After an error the list has no items. */
static dg_tensors dispatch(const char *where, const op_def *op, op_arg *args, int count)
{
    CATCH(frame) {
        if (where == op_inside)
            raise_again();
        return (dg_tensors){0};
    }
    if (where != op_inside)
        frame.where = where;
    return op_dispatch(op, args, count);
}

dg_tensor *op_apply(const char *where, const op_def *op, op_arg *args, int count)
{
    dg_tensors results = dispatch(where, op, args, count);
    return results.count ? results.items[0] : tensor_poison();
}

dg_selection op_apply_selection(const char *where, const op_def *op, op_arg *args, int count)
{
    dg_tensors results = dispatch(where, op, args, count);
    if (results.count)
        return (dg_selection){results.items[0], results.items[1]};
    dg_tensor *poison = tensor_poison();
    return (dg_selection){poison, poison};
}

static dg_tensors poison_list(void)
{
    /* Without memory for a list of its own, the poison goes into one that the thread reuses. */
    static _Thread_local dg_tensor *last_resort;
    last_resort = tensor_poison();
    CATCH(frame)
        return (dg_tensors){1, &last_resort};
    return (dg_tensors){1, ARENA_COPY(scope_arena(), dg_tensor *, &last_resort, 1)};
}

dg_tensors op_apply_list(const char *where, const op_def *op, op_arg *args, int count)
{
    dg_tensors results = dispatch(where, op, args, count);
    return results.items ? results : poison_list();
}
