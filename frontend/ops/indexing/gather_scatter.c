/* Gathers and scatters along one axis, at the indices in an integer tensor. */
#include "frontend/ops/family.h"

/* The arguments, of which only a scatter has the last two. */
enum {
    SELF,
    AXIS,
    INDEX,
    UPDATES,
    COMBINE
};

typedef struct index_traits {
    bool wraps;    /* A negative index counts from the end. */
    ir_op combine; /* For a scatter with no COMBINE argument. IR_SELECT overwrites. */
} index_traits;

static int check_axis_and_index(op_call *call)
{
    expect_dtype(call, "an index", op_dtype(call, INDEX), INTEGERS);
    return wrap_axis_arg(call, AXIS, op_sizes(call, SELF)->rank);
}

static ir_node *checked_index(const op_call *call)
{
    const index_traits *traits = call->op->traits;
    sym limit = op_sizes(call, SELF)->sizes[op_int(call, AXIS)];
    return ir_checked_index(op_value(call, INDEX), limit, traits->wraps);
}

static dg_tensor *apply_indexed(const char *where, const op_def *op, dg_tensor *x, int axis,
                                dg_tensor *index)
{
    return op_apply(where, op, OP_ARGS(arg_tensor(x), arg_int(axis), arg_tensor(index)));
}

static void check_take(op_call *call)
{
    check_axis_and_index(call);
}

static void meta_take(const op_call *call, op_meta *results)
{
    results[0].dtype = op_dtype(call, SELF);
    results[0].shape =
        with_axes_replaced(op_sizes(call, SELF), op_int(call, AXIS), 1, op_sizes(call, INDEX));
}

static void decompose_take(const op_call *call, ir_node **results)
{
    results[0] = node_take(op_value(call, SELF), op_int(call, AXIS), checked_index(call));
}

static dg_tensor *take_gradient(const op_backward *back)
{
    return op_put(zeros_like_arg(back), DG_AXES(op_int(back->call, AXIS)),
                  DG_TENSORS(op_saved(back, INDEX)), result_grad(back), true);
}

#define INDEXED_SIGNATURE "(Tensor self, int dim, Tensor index) -> Tensor"

static const op_def take_op = {
    .name = "dimguard::take",
    .signature = INDEXED_SIGNATURE,
    .traits = &(const index_traits){.wraps = true},
    .check = check_take,
    .meta = meta_take,
    .decompose = decompose_take,
    .gradient = take_gradient,
    .samples = "float32[2,4,3] 1 int64[2,3]~4; float32[5] 0 int32[]~5; int8[3,2] 0 int64[0,2]",
};

dg_tensor *op_take(dg_tensor *x, int axis, dg_tensor *index)
{
    return apply_indexed(op_internal_caller, &take_op, x, axis, index);
}

static void check_index_select(op_call *call)
{
    check_axis_and_index(call);
    expect_rank(call, INDEX, 1);
}

static const op_def index_select_op = {
    .name = "aten::index_select",
    .signature = INDEXED_SIGNATURE,
    .traits = &(const index_traits){0},
    .check = check_index_select,
    .meta = meta_take,
    .decompose = decompose_take,
    .gradient = take_gradient,
    .samples = "float32[3,4] -1 int64[6]<4; float32[3,2]T 0 int32[2]<3",
};

dg_tensor *dg_index_select_at(const char *where, dg_tensor *x, int axis, dg_tensor *index)
{
    return apply_indexed(where, &index_select_op, x, axis, index);
}

/* Puts the arguments in the order of the other ops. */
static void check_embedding(op_call *call)
{
    expect_rank(call, SELF, 2);
    replace_args(call, OP_ARGS(call->args[0], arg_int(0), call->args[1]));
    check_axis_and_index(call);
}

static const op_def embedding_op = {
    .name = "aten::embedding",
    .signature = "(Tensor weight, Tensor indices) -> Tensor",
    .traits = &(const index_traits){0},
    .check = check_embedding,
    .meta = meta_take,
    .decompose = decompose_take,
    .gradient = take_gradient,
    .samples = "float32[5,3] int64[2,4]<5",
};

dg_tensor *dg_embedding_at(const char *where, dg_tensor *table, dg_tensor *index)
{
    return op_apply(where, &embedding_op, OP_ARGS(arg_tensor(table), arg_tensor(index)));
}

/* Requires the index to be no larger than a tensor argument on every axis but `exempt_axis`. With
 * -1, no axis is exempt. */
static void require_index_within(const op_call *call, int arg, int exempt_axis)
{
    const dg_shape *index = op_sizes(call, INDEX);
    const dg_shape *sizes = op_sizes(call, arg);
    expect_rank(call, INDEX, sizes->rank);
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (axis != exempt_axis)
            SYM_REQUIRE(sym_le(index->sizes[axis], sizes->sizes[axis]),
                        "the index %s must be no longer than %s along axis %d", shape_text(index),
                        shape_text(sizes), axis);
    }
}

/* The slice of `x` that starts at the origin and has these sizes. */
static ir_node *leading_slice(ir_node *x, const dg_shape *sizes)
{
    ir_view_map view = ir_identity_map(sizes->rank);
    return ir_view(x, sizes, &view);
}

/* The part of the first argument that the index can reach. */
static ir_node *reachable(const op_call *call)
{
    int axis = op_int(call, AXIS);
    dg_shape sizes = with_size(op_sizes(call, INDEX), axis, op_sizes(call, SELF)->sizes[axis]);
    return leading_slice(op_value(call, SELF), &sizes);
}

static void check_gather(op_call *call)
{
    require_index_within(call, SELF, check_axis_and_index(call));
}

static void meta_gather(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, SELF), *op_sizes(call, INDEX)};
}

static void decompose_gather(const op_call *call, ir_node **results)
{
    results[0] = ir_gather(reachable(call), checked_index(call), op_int(call, AXIS));
}

static dg_tensor *scattered(const op_backward *back, dg_tensor *x, dg_tensor *updates,
                            ir_op combine)
{
    return op_put_along(x, op_int(back->call, AXIS), op_saved(back, INDEX), updates, combine);
}

static dg_tensor *gather_gradient(const op_backward *back)
{
    return scattered(back, zeros_like_arg(back), result_grad(back), IR_ADD);
}

#define GATHER_OP(name_, wraps_, samples_)                                                         \
    {.name = (name_),                                                                              \
     .signature = INDEXED_SIGNATURE,                                                               \
     .traits = &(const index_traits){.wraps = (wraps_)},                                           \
     .check = check_gather,                                                                        \
     .meta = meta_gather,                                                                          \
     .decompose = decompose_gather,                                                                \
     .gradient = gather_gradient,                                                                  \
     .samples = (samples_)}

static const op_def gather_op =
    GATHER_OP("aten::gather", false, "float32[3,4] 1 int64[2,5]<4; int32[3,2] 0 int64[4,2]<3");
static const op_def take_along_op =
    GATHER_OP("dimguard::take_along", true, "float32[3,4] 1 int64[3,5]~4");

dg_tensor *dg_gather_at(const char *where, dg_tensor *x, int axis, dg_tensor *index)
{
    return apply_indexed(where, &gather_op, x, axis, index);
}

dg_tensor *op_take_along(dg_tensor *x, int axis, dg_tensor *index)
{
    return apply_indexed(op_internal_caller, &take_along_op, x, axis, index);
}

static void check_scatter(op_call *call)
{
    check_gather(call);
    expect_same_dtype(call, UPDATES);
    require_index_within(call, UPDATES, -1);
}

/* `x` with the block at its origin replaced by `part`. */
static ir_node *update_leading_slice(ir_node *x, ir_node *part)
{
    dg_shape before = {.rank = x->shape.rank};
    dg_shape after = before;
    bool is_whole = true;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        after.sizes[axis] = sym_sub(x->shape.sizes[axis], part->shape.sizes[axis]);
        is_whole &= sym_prove(sym_eq(after.sizes[axis], sym_const(0)));
    }
    if (is_whole)
        return part;
    ir_node *zero = ir_int(x->graph, DG_BOOL, 0);
    ir_node *inside = ir_broadcast(ir_int(x->graph, DG_BOOL, 1), &part->shape);
    return ir_select(node_pad(inside, &before, &after, zero), node_pad(part, &before, &after, zero),
                     x);
}

static void decompose_scatter(const op_call *call, ir_node **results)
{
    const index_traits *traits = call->op->traits;
    ir_op combine = call->arg_count > COMBINE ? (ir_op)op_int(call, COMBINE) : traits->combine;
    ir_node *updates = leading_slice(op_value(call, UPDATES), op_sizes(call, INDEX));
    results[0] = update_leading_slice(
        op_value(call, SELF),
        node_scatter(reachable(call), checked_index(call), updates, op_int(call, AXIS), combine));
}

static dg_tensor *gathered(const op_backward *back, dg_tensor *x)
{
    return op_take_along(x, op_int(back->call, AXIS), op_saved(back, INDEX));
}

/* Pads or cuts the end of each axis, since the updates may be larger than the index. */
static dg_tensor *resized(dg_tensor *x, const dg_tensor *like)
{
    dg_shape after = sizes_of(like);
    for (int axis = 0; axis < after.rank; axis++)
        after.sizes[axis] = sym_sub(after.sizes[axis], size_of(x, axis));
    return op_pad(x, repeated(after.rank, 0), after, dg_float(0));
}

static dg_tensor *scatter_add_gradient(const op_backward *back)
{
    dg_tensor *g = result_grad(back);
    return back->arg == SELF ? g : resized(gathered(back, g), shape_only_arg(back, UPDATES));
}

static dg_tensor *scatter_gradient(const op_backward *back)
{
    if (back->arg == UPDATES)
        return scatter_add_gradient(back);
    dg_tensor *g = result_grad(back);
    return scattered(back, g, dg_zeros(sizes_of(shape_only_arg(back, INDEX)), g->dtype), IR_SELECT);
}

/* Updates that tie for an element share its gradient. */
static dg_tensor *scattered_extreme_gradient(const op_backward *back, dg_tensor *updates)
{
    dg_tensor *g = result_grad(back);
    dg_tensor *y = forward_result(back);
    dg_tensor *self_is_extreme = converted(dg_eq(operand(back, SELF), y), g->dtype);
    dg_tensor *update_is_extreme = converted(dg_eq(updates, gathered(back, y)), g->dtype);
    dg_tensor *share = dg_div(g, scattered(back, self_is_extreme, update_is_extreme, IR_ADD));
    return back->arg == SELF ? dg_mul(share, self_is_extreme)
                             : dg_mul(gathered(back, share), update_is_extreme);
}

/* An update's gradient is the product of its element's other factors. Zeros are counted separately,
 * to avoid dividing by zero. */
static dg_tensor *scattered_product_gradient(const op_backward *back, dg_tensor *updates)
{
    dg_tensor *g = result_grad(back);
    if (back->arg == SELF)
        return scattered(back, g, updates, IR_MUL);
    dg_tensor *zeros = dg_to(is_zero(updates), DG_INT64);
    dg_tensor *factors = dg_where(is_zero(updates), dg_float(1), updates);
    dg_tensor *product = scattered(back, dg_mul(g, operand(back, SELF)), factors, IR_MUL);
    dg_tensor *count = scattered(back, dg_zeros(sizes_of(g), DG_INT64), zeros, IR_ADD);
    return only_where(dg_eq(gathered(back, count), zeros),
                      dg_div(gathered(back, product), factors));
}

static dg_tensor *put_along_gradient(const op_backward *back)
{
    ir_op combine = (ir_op)op_int(back->call, COMBINE);
    if (combine == IR_SELECT)
        return scatter_gradient(back);
    if (combine == IR_ADD)
        return scatter_add_gradient(back);
    dg_tensor *updates = resized(operand(back, UPDATES), shape_only_arg(back, INDEX));
    dg_tensor *g = combine == IR_MUL ? scattered_product_gradient(back, updates)
                                     : scattered_extreme_gradient(back, updates);
    return resized(g, shape_only_arg(back, back->arg));
}

#define SCATTER_OP(name_, more_, gradient_, samples_, ...)                                         \
    {.name = (name_),                                                                              \
     .signature = "(Tensor self, int dim, Tensor index, Tensor src" more_ ") -> Tensor",           \
     .traits = &(const index_traits){__VA_ARGS__},                                                 \
     .check = check_scatter,                                                                       \
     .meta = meta_like_first,                                                                      \
     .decompose = decompose_scatter,                                                               \
     .gradient = (gradient_),                                                                      \
     .samples = (samples_)}

static const op_def scatter_op =
    SCATTER_OP("aten::scatter.src", "", scatter_gradient,
               "float32[3,4] 1 int64[2,3]^4 float32[3,3]; int32[4] 0 int64[6]<4 int32[6]",
               .combine = IR_SELECT);
static const op_def scatter_add_op = SCATTER_OP(
    "aten::scatter_add", "", scatter_add_gradient,
    "float32[3,4] 1 int64[2,3]<4 float32[3,3]; int32[4] 0 int64[6]<4 int32[6]", .combine = IR_ADD);
static const op_def put_along_op =
    SCATTER_OP("dimguard::put_along", ", str reduce", put_along_gradient,
               "float32[2,4] 1 int64[2,6]~4 float32[2,6] max;"
               "float32[4] 0 int64[6]~4 float32[6] mul;"
               "float64[3]% 0 int64[9]~3 float64[9]% max; float64[4] 0 int64[7]~4 float64[7]% mul",
               .wraps = true);

dg_tensor *dg_scatter_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                         dg_tensor *updates)
{
    return op_apply(where, &scatter_op,
                    OP_ARGS(arg_tensor(x), arg_int(axis), arg_tensor(index), arg_tensor(updates)));
}

dg_tensor *dg_scatter_add_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                             dg_tensor *updates)
{
    return op_apply(where, &scatter_add_op,
                    OP_ARGS(arg_tensor(x), arg_int(axis), arg_tensor(index), arg_tensor(updates)));
}

dg_tensor *op_put_along(dg_tensor *x, int axis, dg_tensor *index, dg_tensor *updates, ir_op combine)
{
    return op_apply(op_internal_caller, &put_along_op,
                    OP_ARGS(arg_tensor(x), arg_int(axis), arg_tensor(index), arg_tensor(updates),
                            arg_int(combine)));
}

static void check_checked_index(op_call *call)
{
    expect_dtype(call, "an index", op_dtype(call, 0), INTEGERS);
}

static void meta_checked_index(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){DG_INT64, *op_sizes(call, 0)};
}

static void decompose_checked_index(const op_call *call, ir_node **results)
{
    const index_traits *traits = call->op->traits;
    results[0] = ir_checked_index(op_value(call, 0), call->args[1].integer, traits->wraps);
}

static const op_def checked_index_op = {
    .name = "dimguard::checked_index",
    .signature = "(Tensor index, SymInt limit) -> Tensor",
    .traits = &(const index_traits){.wraps = true},
    .check = check_checked_index,
    .meta = meta_checked_index,
    .decompose = decompose_checked_index,
    .samples = "int32[2,4]~5 5",
};

static const op_def nonnegative_index_op = {
    .name = "dimguard::nonnegative_index",
    .signature = "(Tensor index, SymInt limit) -> Tensor",
    .traits = &(const index_traits){0},
    .check = check_checked_index,
    .meta = meta_checked_index,
    .decompose = decompose_checked_index,
    .samples = "int32[2,4]<5 5",
};

dg_tensor *op_checked_index(dg_tensor *index, sym limit)
{
    return op_apply(op_internal_caller, &checked_index_op,
                    OP_ARGS(arg_tensor(index), arg_size(limit)));
}

dg_tensor *op_nonnegative_index(dg_tensor *index, sym limit)
{
    return op_apply(op_internal_caller, &nonnegative_index_op,
                    OP_ARGS(arg_tensor(index), arg_size(limit)));
}

op_family gather_scatter_ops = {
    &take_op,    &index_select_op, &embedding_op, &gather_op,        &take_along_op,
    &scatter_op, &scatter_add_op,  &put_along_op, &checked_index_op, &nonnegative_index_op,
    NULL,
};
