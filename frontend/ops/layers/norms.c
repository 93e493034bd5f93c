/* Normalisation layers over the last axes. */
#include "frontend/ops/family.h"

/* The arguments are a tensor, optional parameters of which the first is a weight, and epsilon. */
static int normalised_rank(const op_call *call)
{
    return call->args[1].tensor ? op_sizes(call, 1)->rank : 1;
}

static void check_norm(op_call *call)
{
    const dg_shape *sizes = op_sizes(call, 0);
    int rank = normalised_rank(call);
    expect_dtype(call, "a tensor", op_dtype(call, 0), FLOATS);
    expect_min_rank(call, 0, rank > 0 ? rank : 1);
    for (int arg = 1; arg < call->arg_count - 1; arg++) {
        if (!call->args[arg].tensor)
            continue;
        const dg_shape *parameter_sizes = op_sizes(call, arg);
        expect_dtype(call, "parameters", op_dtype(call, arg), FLOATS);
        expect_rank(call, arg, rank > 0 ? rank : 1);
        for (int axis = 0; axis < rank; axis++)
            SYM_REQUIRE(
                sym_eq(parameter_sizes->sizes[axis], sizes->sizes[sizes->rank - rank + axis]),
                "a norm's parameters %s must have the last sizes of %s",
                shape_text(parameter_sizes), shape_text(sizes));
    }
}

static ir_node *parameter(const op_call *call, int arg, const ir_node *x)
{
    return ir_broadcast(ir_cast(op_value(call, arg), x->dtype), &x->shape);
}

/* A norm whose schema has a bias subtracts the mean first. */
static void decompose_norm(const op_call *call, ir_node **results)
{
    bool centres = call->arg_count == 4;
    ir_node *x = node_widened(op_value(call, 0));
    int rank = normalised_rank(call);
    uint32_t axes = ((1U << rank) - 1) << (x->shape.rank - rank);
    if (centres)
        x = node_sub(x, node_mean(x, axes));
    double epsilon = call->args[call->arg_count - 1].real;
    x = node_mul(x, node_rsqrt(node_plus(node_mean(node_mul(x, x), axes), epsilon)));
    if (op_value(call, 1))
        x = node_mul(x, parameter(call, 1, x));
    if (centres && op_value(call, 2))
        x = node_add(x, parameter(call, 2, x));
    results[0] = ir_cast(x, op_dtype(call, 0));
}

/* The arguments are a tensor, a weight, a bias if the norm centres, and epsilon. */
static dg_tensor *norm_gradient(const op_backward *back, bool centres)
{
    dg_tensor *g = result_grad(back);
    if (back->arg == 2)
        return unbroadcast(back, g);
    const dg_tensor *weight = shape_only_arg(back, 1);
    dg_shape axes = axes_between(weight ? -rank_of(weight) : -1, 0);
    dg_tensor *x = operand(back, 0);
    x = centres ? dg_sub(x, dg_mean(x, axes, true)) : x;
    double epsilon = back->call->args[back->call->arg_count - 1].real;
    dg_tensor *scale = dg_rsqrt(plus(dg_mean(squared(x), axes, true), epsilon));
    dg_tensor *normalised = dg_mul(x, scale);
    if (back->arg == 1)
        return unbroadcast(back, dg_mul(g, normalised));
    g = weight ? dg_mul(g, operand(back, 1)) : g;
    dg_tensor *projection = dg_mul(normalised, dg_mean(dg_mul(g, normalised), axes, true));
    return dg_mul(dg_sub(centres ? dg_sub(g, dg_mean(g, axes, true)) : g, projection), scale);
}

static dg_tensor *layer_norm_gradient(const op_backward *back)
{
    return norm_gradient(back, true);
}

static dg_tensor *rms_norm_gradient(const op_backward *back)
{
    return norm_gradient(back, false);
}

static const op_def layer_norm_op = {
    .name = "dimguard::layer_norm",
    .signature = "(Tensor input, Tensor? weight, Tensor? bias, float eps) -> Tensor",
    .check = check_norm,
    .meta = meta_like_first,
    .decompose = decompose_norm,
    .gradient = layer_norm_gradient,
    .samples = "float32[2,3,4] float32[4] float32[4] 1e-5; float32[2,3,2] float32[3,2] None 0.1;"
               "float16[2,5] None None 1e-5",
};

dg_tensor *dg_layer_norm_at(const char *where, dg_tensor *x, dg_tensor *weight, dg_tensor *bias,
                            double epsilon)
{
    return op_apply(
        where, &layer_norm_op,
        OP_ARGS(arg_tensor(x), arg_optional(weight), arg_optional(bias), arg_real(epsilon)));
}

static const op_def rms_norm_op = {
    .name = "dimguard::rms_norm",
    .signature = "(Tensor input, Tensor? weight, float eps) -> Tensor",
    .check = check_norm,
    .meta = meta_like_first,
    .decompose = decompose_norm,
    .gradient = rms_norm_gradient,
    .samples = "float32[2,3,4] float32[4] 1e-6; float64[5] None 0.5",
};

dg_tensor *dg_rms_norm_at(const char *where, dg_tensor *x, dg_tensor *weight, double epsilon)
{
    return op_apply(where, &rms_norm_op,
                    OP_ARGS(arg_tensor(x), arg_optional(weight), arg_real(epsilon)));
}

op_family norm_ops = {&layer_norm_op, &rms_norm_op, NULL};
