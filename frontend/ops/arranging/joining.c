/* Ops that copy elements into a new arrangement. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/common/nodes.h"

static dg_dtype joined_dtype(const op_call *call)
{
    return promoted_dtype(call->args[0].tensors.items, call->args[0].tensors.count);
}

static const shape *part_sizes(const op_call *call, int part)
{
    return &call->args[0].tensors.items[part]->shape;
}

/* The first part that is not a vector, or else the first of all. */
static const shape *leading_part(const op_call *call)
{
    for (int part = 0; part < call->args[0].tensors.count; part++) {
        if (part_sizes(call, part)->rank != 1)
            return part_sizes(call, part);
    }
    return part_sizes(call, 0);
}

/* As in PyTorch, a vector may stand beside parts of another rank if it is empty. */
static bool is_passed_over(const shape *part, const shape *leading)
{
    return part->rank != leading->rank && part->rank == 1;
}

/* Requires two parts to match, except along one axis or, if that is -1, none. */
static void require_matching(const shape *first, const shape *sizes, int free_axis)
{
    if (sizes->rank != first->rank)
        raise_error(DG_ERROR_SHAPE, "to be joined, %s and %s must have the same rank",
                    shape_text(first), shape_text(sizes));
    for (int axis = 0; axis < first->rank; axis++) {
        if (axis != free_axis)
            SYM_REQUIRE(sym_eq(first->sizes[axis], sizes->sizes[axis]),
                        "to be joined, %s and %s must be equal along axis %d", shape_text(first),
                        shape_text(sizes), axis);
    }
}

/* PyTorch then ignores the axis. */
static bool has_only_empty_vectors(const op_call *call)
{
    bool has_only = true;
    for (int part = 0; part < call->args[0].tensors.count; part++)
        has_only &= shape_same(part_sizes(call, part), &(shape){.rank = 1});
    return has_only;
}

static void check_cat(op_call *call)
{
    const shape *leading = leading_part(call);
    if (has_only_empty_vectors(call))
        call->args[1] = arg_int(0);
    int axis = wrap_axis_arg(call, 1, leading->rank);
    for (int part = 0; part < call->args[0].tensors.count; part++) {
        const shape *sizes = part_sizes(call, part);
        if (is_passed_over(sizes, leading))
            SYM_REQUIRE(sym_eq(sizes->sizes[0], sym_const(0)),
                        "to be joined with %s, the vector %s must be empty", shape_text(leading),
                        shape_text(sizes));
        else
            require_matching(leading, sizes, axis);
    }
}

/* The length of the first `count` parts. */
static sym joined_length(const op_call *call, int count)
{
    const shape *leading = leading_part(call);
    sym total = sym_const(0);
    for (int part = 0; part < count; part++) {
        if (!is_passed_over(part_sizes(call, part), leading))
            total = sym_add(total, part_sizes(call, part)->sizes[op_int(call, 1)]);
    }
    return total;
}

static void meta_cat(const op_call *call, op_meta *results)
{
    results[0].dtype = joined_dtype(call);
    results[0].shape = with_size(leading_part(call), op_int(call, 1),
                                 joined_length(call, call->args[0].tensors.count));
}

/* Channels last only if every part suggests that. */
static op_placement layout_cat(const op_call *call, int result, const shape *sizes)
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
    const shape *leading = leading_part(call);
    dg_dtype dtype = joined_dtype(call);
    ir_node_vec parts = {0};
    for (int part = 0; part < call->args[0].tensors.count; part++) {
        if (!is_passed_over(part_sizes(call, part), leading))
            VEC_PUSH(scratch(), &parts, ir_cast(call->args[0].values[part], dtype));
    }
    results[0] = ir_concat(parts.items, parts.count, op_int(call, 1));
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
    results[0].shape = with_axis(part_sizes(call, 0), op_int(call, 1), count);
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

static void check_repeat(op_call *call)
{
    const shape *repeats = &call->args[1].list;
    if (repeats->rank < op_sizes(call, 0)->rank)
        raise_error(DG_ERROR_SHAPE, "the repeats %s must cover each axis of %s",
                    shape_text(repeats), shape_text(op_sizes(call, 0)));
    for (int axis = 0; axis < repeats->rank; axis++)
        require_size(repeats->sizes[axis]);
}

static void meta_repeat(const op_call *call, op_meta *results)
{
    const shape *sizes = op_sizes(call, 0);
    results[0] = (op_meta){op_dtype(call, 0), call->args[1].list};
    sym *repeated = results[0].shape.sizes + results[0].shape.rank - sizes->rank;
    for (int axis = 0; axis < sizes->rank; axis++)
        repeated[axis] = sym_mul(repeated[axis], sizes->sizes[axis]);
}

static void decompose_repeat(const op_call *call, ir_node **results)
{
    const shape *repeats = &call->args[1].list;
    ir_node *x = op_value(call, 0);
    while (x->shape.rank < repeats->rank)
        x = ir_unsqueeze(x, 0);
    for (int axis = 0; axis < repeats->rank; axis++) {
        if (sym_is(repeats->sizes[axis], 1))
            continue;
        sym length = sym_mul(x->shape.sizes[axis], repeats->sizes[axis]);
        shape apart = with_axis(&x->shape, axis, repeats->sizes[axis]);
        shape joined = with_size(&x->shape, axis, length);
        x = ir_reshape(ir_broadcast(ir_unsqueeze(x, axis), &apart), &joined);
    }
    results[0] = x;
}

static const op_def repeat_op = {
    .name = "aten::repeat",
    .signature = "(Tensor self, SymInt[] repeats) -> Tensor",
    .check = check_repeat,
    .meta = meta_repeat,
    .decompose = decompose_repeat,
    .gradient = repeat_gradient,
    .samples = "float32[2,3] [2,1,2]; int8[2] [0]",
};

dg_tensor *dg_repeat_at(const char *where, dg_tensor *x, dg_shape repeats)
{
    return op_apply(where, &repeat_op, OP_ARGS(arg_tensor(x), arg_ints(&repeats)));
}

static void check_flip(op_call *call)
{
    wrap_axes_arg(call, 1, at_least_1d(op_sizes(call, 0)).rank);
}

static void decompose_flip(const op_call *call, ir_node **results)
{
    results[0] = node_flip(op_value(call, 0), axis_bits(&call->args[1].list));
}

static const op_def flip_op = {
    .name = "aten::flip",
    .signature = "(Tensor self, int[] dims) -> Tensor",
    .check = check_flip,
    .meta = meta_like_first,
    .layout = layout_like_operands,
    .decompose = decompose_flip,
    .gradient = flip_gradient,
    .samples = "float32[2,3,4] [0,-1]; int32[0] [0]",
};

dg_tensor *dg_flip_at(const char *where, dg_tensor *x, dg_shape axes)
{
    return op_apply(where, &flip_op, OP_ARGS(arg_tensor(x), arg_ints(&axes)));
}

static void check_triangle(op_call *call)
{
    expect_rank_from(call, 0, 2);
}

/* The trait is whether the upper triangle stays. */
static void decompose_triangle(const op_call *call, ir_node **results)
{
    ir_node *x = op_value(call, 0);
    shape matrix = shape_part(&x->shape, x->shape.rank - 2, x->shape.rank);
    ir_node *kept =
        node_triangle(call->graph, &matrix, call->args[1].integer, *(const bool *)call->op->traits);
    results[0] = ir_select(ir_broadcast(kept, &x->shape), x, node_like(x, 0));
}

#define TRIANGLE_OP(op, is_upper)                                                                  \
    static const op_def op##_op = {                                                                \
        .name = "aten::" #op,                                                                      \
        .signature = "(Tensor self, SymInt diagonal=0) -> Tensor",                                 \
        .traits = &(const bool){is_upper},                                                         \
        .check = check_triangle,                                                                   \
        .meta = meta_like_first,                                                                   \
        .decompose = decompose_triangle,                                                           \
        .gradient = op##_gradient,                                                                 \
        .samples = "float32[3,4] 0; int32[2,3,3] -1; bool[2,4] 2",                                 \
    };                                                                                             \
    dg_tensor *dg_##op##_at(const char *where, dg_tensor *x, dg_int diagonal)                      \
    {                                                                                              \
        return op_apply(where, &op##_op, OP_ARGS(arg_tensor(x), arg_size(diagonal)));              \
    }
TRIANGLE_OP(tril, false)
TRIANGLE_OP(triu, true)

op_family joining_ops = {&cat_op, &stack_op, &repeat_op, &flip_op, &tril_op, &triu_op, NULL};
