#include "frontend/ops/common/gradients.h"

dg_tensor *scatter_gradient_to_sources(const op_backward *back, int axis, dg_tensor *sources)
{
    return dg_scatter_add(zeros_like_arg(back), axis, sources, result_grad(back));
}

dg_tensor *zero_gradient(const op_backward *back)
{
    (void)back;
    return NULL;
}

dg_tensor *broadcast_gradient(const op_backward *back)
{
    return unbroadcast(back, result_grad(back));
}

dg_tensor *reshape_gradient(const op_backward *back)
{
    return dg_reshape(result_grad(back), sizes_of(shape_only_arg(back, 0)));
}
