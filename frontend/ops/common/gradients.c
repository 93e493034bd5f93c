#include "frontend/ops/common/gradients.h"

dg_tensor *sent_back(const op_backward *back, int axis, dg_tensor *sources)
{
    return dg_scatter_add(blank(back), axis, sources, incoming(back));
}

dg_tensor *zero_gradient(const op_backward *back)
{
    (void)back;
    return NULL;
}

dg_tensor *broadcast_gradient(const op_backward *back)
{
    return unbroadcast(back, incoming(back));
}

dg_tensor *reshape_gradient(const op_backward *back)
{
    return dg_reshape(incoming(back), sizes_of(sized(back, 0)));
}
