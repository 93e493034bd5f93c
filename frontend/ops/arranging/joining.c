/* Ops that concatenate or stack a list of tensors. */
#include "frontend/ops/family.h"

static dg_dtype joined_dtype(const op_call *call)
{
    return promoted_dtype(call->args[0].tensors.items, call->args[0].tensors.count);
}

static const dg_shape *part_sizes(const op_call *call, int part)
{
    return &call->args[0].tensors.items[part]->shape;
}

/* The sizes of the first part that is not a vector, or of the first part if all are. */
static const dg_shape *reference_sizes(const op_call *call)
{
    for (int part = 0; part < call->args[0].tensors.count; part++) {
        if (part_sizes(call, part)->rank != 1)
            return part_sizes(call, part);
    }
    return part_sizes(call, 0);
}

/* As in PyTorch, an empty vector may be joined with parts of another rank. */
static bool is_skipped_vector(const dg_shape *part, const dg_shape *reference)
{
    return part->rank != reference->rank && part->rank == 1;
}

/* Requires two parts to have equal sizes on every axis but `exempt_axis`. With -1, no axis is
 * exempt. */
static void require_matching(const dg_shape *first, const dg_shape *sizes, int exempt_axis)
{
    if (sizes->rank != first->rank)
        raise_error(DG_ERROR_SHAPE, "to be joined, %s and %s must have the same rank",
                    shape_text(first), shape_text(sizes));
    for (int axis = 0; axis < first->rank; axis++) {
        if (axis != exempt_axis)
            SYM_REQUIRE(sym_eq(first->sizes[axis], sizes->sizes[axis]),
                        "to be joined, %s and %s must be equal along axis %d", shape_text(first),
                        shape_text(sizes), axis);
    }
}

/* PyTorch ignores the axis if every part is an empty vector. */
static bool has_only_empty_vectors(const op_call *call)
{
    bool has_only = true;
    for (int part = 0; part < call->args[0].tensors.count; part++)
        has_only &= shape_same(part_sizes(call, part), &(dg_shape){.rank = 1});
    return has_only;
}

static void check_cat(op_call *call)
{
    const dg_shape *reference = reference_sizes(call);
    if (has_only_empty_vectors(call))
        call->args[1] = arg_int(0);
    int axis = wrap_axis_arg(call, 1, reference->rank);
    for (int part = 0; part < call->args[0].tensors.count; part++) {
        const dg_shape *sizes = part_sizes(call, part);
        if (is_skipped_vector(sizes, reference))
            SYM_REQUIRE(sym_eq(sizes->sizes[0], sym_const(0)),
                        "to be joined with %s, the vector %s must be empty", shape_text(reference),
                        shape_text(sizes));
        else
            require_matching(reference, sizes, axis);
    }
}

/* The length of the first `count` parts. */
static sym joined_length(const op_call *call, int count)
{
    const dg_shape *reference = reference_sizes(call);
    sym total = sym_const(0);
    for (int part = 0; part < count; part++) {
        if (!is_skipped_vector(part_sizes(call, part), reference))
            total = sym_add(total, part_sizes(call, part)->sizes[op_int(call, 1)]);
    }
    return total;
}

static void meta_cat(const op_call *call, op_meta *results)
{
    results[0].dtype = joined_dtype(call);
    results[0].shape = with_size(reference_sizes(call), op_int(call, 1),
                                 joined_length(call, call->args[0].tensors.count));
}

/* The result is channels-last only if every part suggests that format. */
static op_placement layout_cat(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    dg_tensors parts = call->args[0].tensors;
    dg_memory_format format = suggested_format(parts.items[0]);
    for (int part = 1; part < parts.count && format != DG_CONTIGUOUS_FORMAT; part++)
        format = suggested_format(parts.items[part]);
    return layout_in_format(sizes, format);
}

static void decompose_cat(const op_call *call, ir_node **results)
{
    const dg_shape *reference = reference_sizes(call);
    dg_dtype dtype = joined_dtype(call);
    ir_node_vec parts = {0};
    for (int part = 0; part < call->args[0].tensors.count; part++) {
        if (!is_skipped_vector(part_sizes(call, part), reference))
            VEC_PUSH(scratch(), &parts, ir_cast(call->args[0].values[part], dtype));
    }
    results[0] = ir_concat(parts.items, parts.count, op_int(call, 1));
}

static dg_tensor *cat_gradient(const op_backward *back)
{
    dg_tensor *g = result_grad(back);
    dg_tensor *const *parts = back->call->args[0].tensors.items;
    int axis = op_int(back->call, 1);
    /* A part of another rank is empty. */
    if (rank_of(parts[back->item]) != rank_of(g))
        return NULL;
    sym start = sym_const(0);
    for (int i = 0; i < back->item; i++) {
        if (rank_of(parts[i]) == rank_of(g))
            start = sym_add(start, size_of(parts[i], axis));
    }
    return dg_narrow(g, axis, start, size_of(parts[back->item], axis));
}

static const op_def cat_op = {
    .name = "aten::cat",
    .signature = "(Tensor[] tensors, int dim=0) -> Tensor",
    .check = check_cat,
    .meta = meta_cat,
    .layout = layout_cat,
    .decompose = decompose_cat,
    .gradient = cat_gradient,
    .samples = "(float32[2,3],float32[2,0],float32[2,4]T) -1; (int32[2],float16[3]) 0;"
               "(float64[0],float32[3,3]) 1",
};

dg_tensor *dg_cat_at(const char *where, dg_tensors parts, int axis)
{
    return op_apply(where, &cat_op, OP_ARGS(arg_tensors(parts), arg_int(axis)));
}

static void check_stack(op_call *call)
{
    wrap_axis_arg(call, 1, part_sizes(call, 0)->rank + 1);
    for (int part = 1; part < call->args[0].tensors.count; part++)
        require_matching(part_sizes(call, 0), part_sizes(call, part), -1);
}

static void meta_stack(const op_call *call, op_meta *results)
{
    sym count = sym_const(call->args[0].tensors.count);
    results[0].dtype = joined_dtype(call);
    results[0].shape = with_inserted_axis(part_sizes(call, 0), op_int(call, 1), count);
}

static void decompose_stack(const op_call *call, ir_node **results)
{
    int count = call->args[0].tensors.count;
    dg_dtype dtype = joined_dtype(call);
    ir_node **parts = ARENA_ARRAY(scratch(), ir_node *, count);
    for (int part = 0; part < count; part++)
        parts[part] = ir_unsqueeze(ir_cast(call->args[0].values[part], dtype), op_int(call, 1));
    results[0] = ir_concat(parts, count, op_int(call, 1));
}

static dg_tensor *stack_gradient(const op_backward *back)
{
    return dg_select(result_grad(back), op_int(back->call, 1), back->item);
}

static const op_def stack_op = {
    .name = "aten::stack",
    .signature = "(Tensor[] tensors, int dim=0) -> Tensor",
    .check = check_stack,
    .meta = meta_stack,
    .decompose = decompose_stack,
    .gradient = stack_gradient,
    .samples = "(float32[2,3],float32[2,3]) 1; (int64[],int64[],int64[]) -1",
};

dg_tensor *dg_stack_at(const char *where, dg_tensors parts, int axis)
{
    return op_apply(where, &stack_op, OP_ARGS(arg_tensors(parts), arg_int(axis)));
}

op_family joining_ops = {&cat_op, &stack_op, NULL};
