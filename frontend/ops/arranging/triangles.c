/* triu and tril: ops that keep one triangle of each matrix. */
#include "frontend/ops/family.h"

static void check_triangle(op_call *call)
{
    expect_min_rank(call, 0, 2);
}

/* The op's trait says whether it keeps the upper triangle. */
static void decompose_triangle(const op_call *call, ir_node **results)
{
    ir_node *x = op_value(call, 0);
    dg_shape matrix = shape_part(&x->shape, x->shape.rank - 2, x->shape.rank);
    ir_node *kept =
        node_triangle(call->graph, &matrix, call->args[1].integer, *(const bool *)call->op->traits);
    results[0] = ir_select(ir_broadcast(kept, &x->shape), x, node_like(x, 0));
}

static dg_tensor *tril_gradient(const op_backward *back)
{
    return dg_tril(result_grad(back), size_arg(back, 1));
}

static dg_tensor *triu_gradient(const op_backward *back)
{
    return dg_triu(result_grad(back), size_arg(back, 1));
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

op_family triangle_ops = {&tril_op, &triu_op, NULL};
