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

#define UNARY_IN_PLACE(name)                                                                       \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x)                             \
    {                                                                                              \
        return op_apply(where, op_find("aten::" #name "_"), OP_ARGS(arg_tensor(x)));               \
    }
#define BINARY_IN_PLACE(name, overload, second)                                                    \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x, dg_tensor *(second))        \
    {                                                                                              \
        return op_apply(where, op_find("aten::" #name "_" overload),                               \
                        OP_ARGS(arg_tensor(x), arg_tensor(second)));                               \
    }
#define SCATTER_IN_PLACE(name, overload)                                                           \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x, int axis, dg_tensor *index, \
                                      dg_tensor *updates)                                          \
    {                                                                                              \
        return op_apply(                                                                           \
            where, op_find("aten::" #name "_" overload),                                           \
            OP_ARGS(arg_tensor(x), arg_int(axis), arg_tensor(index), arg_tensor(updates)));        \
    }
#define BINARY_OUT(name)                                                                           \
    dg_tensor *dg_##name##_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out)   \
    {                                                                                              \
        return op_apply(where, op_find("aten::" #name ".out"),                                     \
                        OP_ARGS(arg_tensor(a), arg_tensor(b), arg_tensor(out)));                   \
    }

UNARY_IN_PLACE(zero)
UNARY_IN_PLACE(neg)
UNARY_IN_PLACE(abs)
UNARY_IN_PLACE(relu)
UNARY_IN_PLACE(exp)
UNARY_IN_PLACE(log)
UNARY_IN_PLACE(sqrt)
UNARY_IN_PLACE(sin)
UNARY_IN_PLACE(cos)
UNARY_IN_PLACE(tanh)
UNARY_IN_PLACE(sigmoid)
BINARY_IN_PLACE(copy, "", source)
BINARY_IN_PLACE(fill, ".Tensor", value)
BINARY_IN_PLACE(add, ".Tensor", other)
BINARY_IN_PLACE(sub, ".Tensor", other)
BINARY_IN_PLACE(mul, ".Tensor", other)
BINARY_IN_PLACE(div, ".Tensor", other)
BINARY_IN_PLACE(pow, ".Tensor_Tensor", other)
SCATTER_IN_PLACE(scatter, ".src")
SCATTER_IN_PLACE(scatter_add, "")
BINARY_OUT(add)
BINARY_OUT(sub)
BINARY_OUT(mul)
BINARY_OUT(div)
BINARY_OUT(pow)
BINARY_OUT(matmul)
