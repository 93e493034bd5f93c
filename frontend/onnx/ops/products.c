/* Matrix products and determinants. */
#include "frontend/onnx/ops/activations.h"
#include "frontend/ops/control/region.h"

static void mat_mul(onnx_call *call)
{
    call->outputs[0] = dg_matmul(input(call, 0), input(call, 1));
}

static dg_tensor *maybe_transposed(const onnx_call *call, dg_tensor *x, const char *transposes)
{
    bool swaps = flag_attribute(call, transposes, false) && rank_of(x) > 1;
    return swaps ? dg_transpose(x, -2, -1) : x;
}

static void fused_mat_mul(onnx_call *call)
{
    if (flag_attribute(call, "transBatchA", false) || flag_attribute(call, "transBatchB", false))
        refuse(call, "transBatchA or transBatchB");
    dg_tensor *a = maybe_transposed(call, input(call, 0), "transA");
    dg_tensor *product = dg_matmul(a, maybe_transposed(call, input(call, 1), "transB"));
    call->outputs[0] = times(product, float_attribute(call, "alpha", 1));
}

static void gemm(onnx_call *call)
{
    expect_one_dtype(call, 0);
    if (call->node->opset < 29)
        input_of_rank(call, 0, 2, 2);
    input_of_rank(call, 1, 2, 2);
    fused_mat_mul(call);
    dg_tensor *y = call->outputs[0];
    double beta = float_attribute(call, "beta", 1);
    dg_tensor *addend = optional_input(call, 2) ? require_broadcastable(input(call, 2), y) : NULL;
    if (addend && beta != 0)
        y = dg_add(y, times(addend, beta));
    call->outputs[0] = converted(y, input(call, 0)->dtype);
}

static void fused_gemm(onnx_call *call)
{
    gemm(call);
    float parameters[] = {(float)float_attribute(call, "activation_alpha", 0),
                          (float)float_attribute(call, "activation_beta", 0)};
    int count = onnx_find_attribute(call, "activation_alpha") != NULL;
    count += count > 0 && onnx_find_attribute(call, "activation_beta");
    call->outputs[0] = fused_activation(call, call->outputs[0], parameters, count);
}

/* Written as a sum of products instead of a matmul, so that the selected matrices are read in
 * place. */
static void grouped_mat_mul(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 2, 2);
    dg_tensor *weights = input_of_rank(call, 1, 3, 3);
    dg_tensor *groups = integer_input(call, 2);
    if (int_attribute(call, "transB", 0) != 0)
        weights = dg_transpose(weights, 1, 2);
    sym count = size_of(weights, 0);
    require_sizes(weights, DG_SHAPE(count, size_of(x, 1), size_of(weights, 2)), "the weights");
    require_sizes(groups, DG_SHAPE(size_of(x, 0), size_of(groups, -1)), "the groups");
    groups = dg_embedding(iota_along(count, 0, 2), groups); /* Rejects negative indices. */
    groups = dg_select(groups, 2, 0);
    dg_tensor *terms = dg_mul(dg_unsqueeze(dg_unsqueeze(x, 1), 3), op_take(weights, 0, groups));
    dg_tensor *y = dg_sum(terms, DG_AXES(2), false);
    if (optional_input(call, 3)) {
        require_sizes(input(call, 3), DG_SHAPE(count, size_of(weights, 2)), "the bias");
        y = dg_add(y, op_take(input(call, 3), 0, groups));
    }
    call->outputs[0] = y;
}

/* Eliminates one column, with partial pivoting. The state is the matrix, whose rows before
 * `iteration` are no longer needed, and the signed product of the pivots so far. */
static void eliminate(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)context;
    dg_tensor *x = inputs[0];
    dg_tensor *rows = iota_along(size_of(x, -1), 0, 2);
    dg_tensor *here = dg_integer(iteration);
    dg_tensor *candidates =
        dg_where(dg_ge(rows, here), dg_abs(dg_narrow(x, -1, iteration, 1)), dg_float(-1));
    dg_tensor *best = dg_argmax(candidates, -2, true);
    dg_tensor *current_row = dg_narrow(x, -2, iteration, 1);
    dg_tensor *chosen = dg_gather(x, -2, dg_expand(best, sizes_of(current_row)));
    dg_tensor *pivot = dg_narrow(chosen, -1, iteration, 1);
    x = dg_where(dg_eq(rows, best), current_row, x);
    dg_tensor *factors =
        dg_where(dg_eq(pivot, dg_float(0)), pivot, dg_div(dg_narrow(x, -1, iteration, 1), pivot));
    outputs[0] = dg_sub(x, dg_mul(factors, chosen));
    dg_tensor *with_sign = dg_where(dg_eq(best, here), pivot, dg_neg(pivot));
    outputs[1] = dg_mul(inputs[1], dg_reshape(with_sign, sizes_of(inputs[1])));
}

static void determinant(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 2, DG_MAX_RANK);
    dg_shape batch = sizes_between(x, 0, rank_of(x) - 2);
    sym order = size_of(x, -1);
    require_sizes(x, shape_join(batch, DG_SHAPE(order, order)), "a square matrix");
    dg_tensor *state[] = {x, dg_ones(batch, x->dtype)};
    dg_tensor *last[] = {state[0], state[1]};
    if (!sym_is(order, 0))
        region_loop(order, (dg_tensors){2, state}, &(region_body){eliminate, .output_count = 3},
                    last);
    call->outputs[0] = last[1];
}

const onnx_op onnx_products[] = {
    {"MatMul", mat_mul, .max_inputs = 2},
    {"Gemm", gemm, 3, "alpha beta transA transB", .since = 7, .widens = true},
    {"GroupedMatMul", grouped_mat_mul, 4, "transB", .widens = true},
    {"Det", determinant, 1, .widens = true},
    {"com.microsoft::FusedMatMul", fused_mat_mul, 2, "alpha transA transB transBatchA transBatchB",
     .widens = true},
    {"com.microsoft::FusedGemm", fused_gemm, 3,
     "activation activation_alpha activation_beta alpha beta transA transB", .widens = true},
    {0},
};
