/* NumPy's advanced indexing: by several index tensors, which broadcast together. */
#include "frontend/ops/family.h"

enum {
    SELF,
    AXES,
    INDICES,
    VALUES,
    ACCUMULATE
};

/* The indexed axes are made adjacent and flattened into one. */
typedef struct index_plan {
    int order[DG_MAX_RANK];  /* The permutation that makes them adjacent. */
    int axis;                /* Where they then start: at the front, unless already adjacent. */
    dg_shape permuted_sizes; /* The tensor's sizes in that order. */
    dg_shape positions;      /* The indices' broadcast sizes. */
    dg_shape result_sizes;   /* The result's sizes. */
} index_plan;

static void plan_permutation(const op_call *call, index_plan *plan)
{
    const dg_shape *axes = &call->args[AXES].list;
    const dg_shape *sizes = op_sizes(call, SELF);
    int first = (int)axes->sizes[0].value;
    plan->axis = axes->sizes[axes->rank - 1].value - first == axes->rank - 1 ? first : 0;
    for (int axis = 0, indexed = 0, others = 0; axis < sizes->rank; axis++) {
        bool is_indexed = axis_bits(axes) >> axis & 1;
        int index = is_indexed ? plan->axis + indexed++ : others++;
        index += !is_indexed && index >= plan->axis ? axes->rank : 0;
        plan->order[index] = axis;
        plan->permuted_sizes.sizes[index] = sizes->sizes[axis];
    }
    plan->permuted_sizes.rank = sizes->rank;
}

static void check_pick(op_call *call)
{
    const dg_shape *axes = &call->args[AXES].list;
    dg_tensors indices = call->args[INDICES].tensors;
    wrap_axes_arg(call, AXES, op_sizes(call, SELF)->rank);
    bool is_valid = axes->rank == indices.count;
    for (int i = 1; i < axes->rank; i++)
        is_valid &= axes->sizes[i - 1].value < axes->sizes[i].value;
    if (!is_valid)
        raise_error(DG_ERROR_ARGUMENT, "the axes %s must ascend, and each have one of %d indices",
                    shape_text(axes), indices.count);
    index_plan *plan = ARENA_NEW(scratch(), index_plan);
    for (int i = 0; i < indices.count; i++) {
        expect_dtype(call, "an index", indices.items[i]->dtype, INTEGERS);
        require_broadcast(&plan->positions, &indices.items[i]->shape);
        plan->positions = broadcast_shape(&plan->positions, &indices.items[i]->shape);
    }
    plan_permutation(call, plan);
    plan->result_sizes =
        with_axes_replaced(&plan->permuted_sizes, plan->axis, axes->rank, &plan->positions);
    call->geometry = plan;
}

static void meta_pick(const op_call *call, op_meta *results)
{
    results[0] =
        (op_meta){op_dtype(call, SELF), ((const index_plan *)call->geometry)->result_sizes};
}

static ir_node *flattened_source(const op_call *call)
{
    const index_plan *plan = call->geometry;
    return node_join_axes(ir_permute(op_value(call, SELF), plan->order), plan->axis,
                          call->args[AXES].list.rank);
}

static ir_node *flat_index(const op_call *call)
{
    const index_plan *plan = call->geometry;
    ir_node *joined = NULL;
    for (int i = 0; i < call->args[AXES].list.rank; i++) {
        sym size = plan->permuted_sizes.sizes[plan->axis + i];
        ir_node *index = ir_broadcast(call->args[INDICES].values[i], &plan->positions);
        index = ir_checked_index(index, size, true);
        joined = joined ? node_add(node_mul(joined, ir_sym(call->graph, size)), index) : index;
    }
    return joined;
}

static void decompose_pick(const op_call *call, ir_node **results)
{
    const index_plan *plan = call->geometry;
    results[0] = node_take(flattened_source(call), plan->axis, flat_index(call));
}

static dg_tensors saved_indices(const op_backward *back)
{
    int count = back->call->args[INDICES].tensors.count;
    dg_tensor **indices = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        indices[i] = op_saved_item(back, INDICES, i);
    return (dg_tensors){count, indices};
}

static dg_tensor *pick_gradient(const op_backward *back)
{
    return op_put(zeros_like_arg(back), list_arg(back, AXES), saved_indices(back),
                  result_grad(back), true);
}

static const op_def pick_op = {
    .name = "dimguard::pick",
    .signature = "(Tensor self, int[] dims, Tensor[] indices) -> Tensor",
    .check = check_pick,
    .meta = meta_pick,
    .decompose = decompose_pick,
    .gradient = pick_gradient,
    .promises_strides = true,
    .samples = "float32[2,3,4] [1,2] (int64[2,1]~3,int32[5]~4);"
               "float32[2,3,2,4]T [1,3] (int64[5]~3,int64[]~4); int8[3] [0] (int64[0,2])",
};

static dg_tensor *pick(dg_tensor *x, dg_shape axes, dg_tensors indices)
{
    return op_apply(op_internal_caller, &pick_op,
                    OP_ARGS(arg_tensor(x), arg_ints(&axes), arg_tensors(indices)));
}

static void check_put(op_call *call)
{
    check_pick(call);
    if (!call->args[VALUES].tensor->is_number)
        expect_same_dtype(call, VALUES);
    require_broadcast_to(op_sizes(call, VALUES),
                         &((const index_plan *)call->geometry)->result_sizes);
}

static void decompose_put(const op_call *call, ir_node **results)
{
    const index_plan *plan = call->geometry;
    ir_node *values =
        ir_broadcast(ir_cast(op_value(call, VALUES), op_dtype(call, SELF)), &plan->result_sizes);
    values = node_join_axes(values, plan->axis, plan->positions.rank);
    ir_node *index = node_along(node_flatten(flat_index(call)), &values->shape, plan->axis);
    ir_node *joined = node_scatter(flattened_source(call), index, values, plan->axis,
                                   op_int(call, ACCUMULATE) ? IR_ADD : IR_SELECT);
    int inverse_order[DG_MAX_RANK] = {0};
    for (int position = 0; position < plan->permuted_sizes.rank; position++)
        inverse_order[plan->order[position]] = position;
    results[0] = ir_permute(ir_reshape(joined, &plan->permuted_sizes), inverse_order);
}

static dg_tensor *put_gradient(const op_backward *back)
{
    dg_tensor *g = result_grad(back);
    if (back->arg == VALUES)
        return unbroadcast(back, pick(g, list_arg(back, AXES), saved_indices(back)));
    bool accumulates = op_int(back->call, ACCUMULATE);
    return accumulates ? g
                       : op_put(g, list_arg(back, AXES), saved_indices(back), dg_float(0), false);
}

static const op_def put_op = {
    .name = "dimguard::put",
    .signature =
        "(Tensor self, int[] dims, Tensor[] indices, Tensor values, bool accumulate) -> Tensor",
    .check = check_put,
    .meta = meta_like_first,
    .layout = layout_like_first,
    .decompose = decompose_put,
    .gradient = put_gradient,
    .promises_strides = true,
    .samples = "float32[2,3,4] [1,2] (int64[2,1]~3,int32[5]~4) float32[2,5] True;"
               "float32[2,3,2,4]T [1,3] (int64[3]^3,int64[]~4) float32[3,1,2] False;"
               "bool[3] [0] (int64[4]<3) bool[4] True",
};

dg_tensor *op_put(dg_tensor *x, dg_shape axes, dg_tensors indices, dg_tensor *values,
                  bool accumulate)
{
    return op_apply(op_internal_caller, &put_op,
                    OP_ARGS(arg_tensor(x), arg_ints(&axes), arg_tensors(indices),
                            arg_tensor(values), arg_int(accumulate)));
}

/* A list of indices as PyTorch takes it, with each mask turned into the indices of its true
 * elements. */
typedef struct integer_indices {
    dg_shape axes;
    dg_tensor *indices[DG_MAX_RANK];
} integer_indices;

static void add_index(integer_indices *list, int axis, dg_tensor *index)
{
    list->indices[list->axes.rank] = index;
    shape_append(&list->axes, sym_const(axis));
}

static integer_indices expand_masks(const dg_tensor *x, dg_tensors passed)
{
    integer_indices list = {0};
    for (int i = 0, axis = 0; i < passed.count; axis += axes_indexed_by(passed.items[i++])) {
        dg_tensor *index = passed.items[i];
        int end = axis + axes_indexed_by(index);
        if (end > rank_of(x))
            raise_error(DG_ERROR_SHAPE, "there are more indices than %s has axes",
                        shape_text(&x->shape));
        if (end == axis)
            raise_error(DG_ERROR_SHAPE, "a mask in a list of indices needs at least one axis");
        if (index && is_mask(index)) {
            require_sizes(index, sizes_between(x, axis, end), "the mask");
            dg_tensor *positions = dg_nonzero(index);
            for (int mask_axis = axis; mask_axis < end; mask_axis++)
                add_index(&list, mask_axis, dg_select(positions, 1, mask_axis - axis));
        } else if (index) {
            add_index(&list, axis, index);
        }
    }
    if (list.axes.rank == 0)
        raise_error(DG_ERROR_ARGUMENT, "a list of indices needs at least one tensor");
    return list;
}

static void compose_index(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[0].tensor;
    integer_indices list = expand_masks(x, call->args[1].tensors);
    results[0] = pick(x, list.axes, (dg_tensors){list.axes.rank, list.indices});
}

static const op_def index_op = {
    .name = "aten::index.Tensor",
    .signature = "(Tensor self, Tensor?[] indices) -> Tensor",
    .compose = compose_index,
    .lists_allow_null = true,
    .samples = "float32[2,3,4] (None,int64[2,2]~3); float32[2,3,4] (int64[5]~2,None,int64[5]~4);"
               "float32[2,3,4] (bool[2,3]); int32[3,4] (int64[2,1]<3,bool[4])",
};

dg_tensor *op_index(dg_tensor *x, dg_tensors indices)
{
    return op_apply(op_internal_caller, &index_op, OP_ARGS(arg_tensor(x), arg_tensors(indices)));
}

/* Assigning one value under one mask is a select, and needs no data-dependent size. */
static bool fills_under_mask(const op_call *call)
{
    dg_tensors indices = call->args[1].tensors;
    const dg_tensor *mask = indices.items[0];
    return indices.count == 1 && mask && mask->dtype == DG_BOOL && op_sizes(call, 2)->rank == 0 &&
           !op_int(call, 3) && rank_of(mask) > 0 && rank_of(mask) <= op_sizes(call, 0)->rank;
}

static void compose_index_put(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[0].tensor;
    dg_tensor *values = call->args[2].tensor;
    if (fills_under_mask(call)) {
        dg_tensor *mask = call->args[1].tensors.items[0];
        require_sizes(mask, sizes_between(x, 0, rank_of(mask)), "the mask");
        results[0] = dg_masked_fill(x, aligned_to_axis(mask, 0, rank_of(x)), values);
        return;
    }
    integer_indices list = expand_masks(x, call->args[1].tensors);
    results[0] =
        op_put(x, list.axes, (dg_tensors){list.axes.rank, list.indices}, values, op_int(call, 3));
}

static const op_def index_put_op = {
    .name = "aten::index_put",
    .signature = "(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
    .compose = compose_index_put,
    .lists_allow_null = true,
    .samples = "float32[2,3,4] (None,int64[2]^3) float32[2,4] False; float32[3,4] (bool[3]) "
               "float32[] False;"
               "float32[3,4] (bool[3]) float32[4] True",
};

dg_tensor *op_index_put(dg_tensor *x, dg_tensors indices, dg_tensor *values, bool accumulate)
{
    return op_apply(
        op_internal_caller, &index_put_op,
        OP_ARGS(arg_tensor(x), arg_tensors(indices), arg_tensor(values), arg_int(accumulate)));
}

op_family advanced_indexing_ops = {&pick_op, &put_op, &index_op, &index_put_op, NULL};
