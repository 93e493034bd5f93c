/* Matrix products. */
#include "frontend/onnx/ops/activations.h"

static void mat_mul(onnx_call *call)
{
    call->outputs[0] = dg_matmul(input(call, 0), input(call, 1));
}

static dg_tensor *factor(const onnx_call *call, dg_tensor *x, const char *transposes)
{
    bool swaps = flag_attribute(call, transposes, false) && rank_of(x) > 1;
    return swaps ? dg_transpose(x, -2, -1) : x;
}

static void fused_mat_mul(onnx_call *call)
{
    if (flag_attribute(call, "transBatchA", false) || flag_attribute(call, "transBatchB", false))
        refuse(call, "transBatchA or transBatchB");
    dg_tensor *a = factor(call, input(call, 0), "transA");
    dg_tensor *product = dg_matmul(a, factor(call, input(call, 1), "transB"));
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
    dg_tensor *addend = optional_input(call, 2) ? fitted_to(input(call, 2), y) : NULL;
    if (addend && beta != 0)
        y = dg_add(y, times(addend, beta));
    call->outputs[0] = converted(y, input(call, 0)->dtype);
}

static void fused_gemm(onnx_call *call)
{
    gemm(call);
    float given[] = {(float)float_attribute(call, "activation_alpha", 0),
                     (float)float_attribute(call, "activation_beta", 0)};
    int count = (onnx_find_attribute(call, "activation_alpha") != NULL) +
                (onnx_find_attribute(call, "activation_beta") != NULL);
    call->outputs[0] = fused_activation(call, call->outputs[0], given, count);
}

const onnx_op onnx_products[] = {
    {"MatMul", mat_mul, .most_inputs = 2},
    {"Gemm", gemm, 3, "alpha beta transA transB", .since = 7, .widens = true},
    {"com.microsoft::FusedMatMul", fused_mat_mul, 2, "alpha transA transB transBatchA transBatchB",
     .widens = true},
    {"com.microsoft::FusedGemm", fused_gemm, 3,
     "activation activation_alpha activation_beta alpha beta transA transB", .widens = true},
    {0},
};
