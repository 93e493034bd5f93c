/* The public functions for in-place and out= forms. Not every form has one. */
#include "frontend/dispatch/op.h"

dg_tensor *dg_clamp_inplace_at(const char *where, dg_tensor *x, dg_tensor *min, dg_tensor *max)
{
    return op_apply(where, op_find("aten::clamp_.Tensor"),
                    OP_ARGS(arg_tensor(x), arg_optional(min), arg_optional(max)));
}

dg_tensor *dg_masked_fill_inplace_at(const char *where, dg_tensor *x, dg_tensor *mask,
                                     dg_tensor *value)
{
    return op_apply(where, op_find("aten::masked_fill_.Tensor"),
                    OP_ARGS(arg_tensor(x), arg_tensor(mask), arg_tensor(value)));
}

dg_tensor *dg_cat_out_at(const char *where, dg_tensors parts, int axis, dg_tensor *out)
{
    return op_apply(where, op_find("aten::cat.out"),
                    OP_ARGS(arg_tensors(parts), arg_int(axis), arg_tensor(out)));
}

#define ON_ONE(name)                                                                               \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x)                             \
    {                                                                                              \
        return op_apply(where, op_find("aten::" #name "_"), OP_ARGS(arg_tensor(x)));               \
    }
#define ON_TWO(name, overload, second)                                                             \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x, dg_tensor *(second))        \
    {                                                                                              \
        return op_apply(where, op_find("aten::" #name "_" overload),                               \
                        OP_ARGS(arg_tensor(x), arg_tensor(second)));                               \
    }
#define BY_INDEX(name, overload)                                                                   \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x, int axis, dg_tensor *index, \
                                      dg_tensor *updates)                                          \
    {                                                                                              \
        return op_apply(                                                                           \
            where, op_find("aten::" #name "_" overload),                                           \
            OP_ARGS(arg_tensor(x), arg_int(axis), arg_tensor(index), arg_tensor(updates)));        \
    }
#define INTO(name)                                                                                 \
    dg_tensor *dg_##name##_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out)   \
    {                                                                                              \
        return op_apply(where, op_find("aten::" #name ".out"),                                     \
                        OP_ARGS(arg_tensor(a), arg_tensor(b), arg_tensor(out)));                   \
    }

ON_ONE(zero)
ON_ONE(neg)
ON_ONE(abs)
ON_ONE(relu)
ON_ONE(exp)
ON_ONE(log)
ON_ONE(sqrt)
ON_ONE(sin)
ON_ONE(cos)
ON_ONE(tanh)
ON_ONE(sigmoid)
ON_TWO(copy, "", source)
ON_TWO(fill, ".Tensor", value)
ON_TWO(add, ".Tensor", other)
ON_TWO(sub, ".Tensor", other)
ON_TWO(mul, ".Tensor", other)
ON_TWO(div, ".Tensor", other)
ON_TWO(pow, ".Tensor_Tensor", other)
BY_INDEX(scatter, ".src")
BY_INDEX(scatter_add, "")
INTO(add)
INTO(sub)
INTO(mul)
INTO(div)
INTO(pow)
INTO(matmul)
