/* In-place and out= forms. Each is its functional op, and then a write. */
#include "frontend/autograd/history.h"
#include "frontend/ops/common/rules.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/trace.h"

/* The value has the target's dtype and sizes. */
static dg_tensor *assign(const op_call *call, dg_tensor *target, dg_tensor *value)
{
    dg_tensor *both[] = {target, trace_admit(value)};
    bool is_recorded = history_records((dg_tensors){2, both});
    grad_edge edge = is_recorded ? history_edge(both[1]) : (grad_edge){0};
    tensor_write(target, both[1]);
    trace_note_op("aten::copy_", both, 2, both, 1);
    if (is_recorded)
        history_note_write(target, edge, call->op->name);
    return scope_adopt(dg_keep(target));
}

static dg_tensor *assign_broadcast(const op_call *call, dg_tensor *value)
{
    dg_tensor *target = call->args[0].tensor;
    require_broadcast_to(&value->shape, &target->shape);
    value = dg_to_at(op_inside, value, target->dtype);
    return assign(call, target, dg_expand_at(op_inside, value, tensor_sizes(target)));
}

static void compose_copy(const op_call *call, dg_tensor **results)
{
    results[0] = assign_broadcast(call, call->args[1].tensor);
}

static void compose_fill(const op_call *call, dg_tensor **results)
{
    expect_rank(call, 1, 0);
    compose_copy(call, results);
}

static void compose_zero(const op_call *call, dg_tensor **results)
{
    results[0] = assign_broadcast(call, dg_zeros_at(op_inside, DG_NO_SIZES, op_dtype(call, 0)));
}

static int kind_of(dg_dtype dtype)
{
    return dtype_is_float(dtype) ? 2 : dtype_is_integer(dtype);
}

static dg_tensor *apply_into(const op_call *call, op_arg *args, int count, dg_tensor *target)
{
    const op_def *functional = op_find(call->op->traits);
    ENSURE(functional);
    dg_tensor *value = op_apply(op_inside, functional, args, count);
    if (kind_of(value->dtype) > kind_of(target->dtype))
        raise_error(DG_ERROR_DTYPE, "%s gives %s, which cannot be stored in %s; convert it first",
                    call->op->name, dg_dtype_name(value->dtype), dg_dtype_name(target->dtype));
    tensor_require_sizes(value, target,
                         arena_format(scratch(), "the result of %s", call->op->name));
    return assign(call, target, dg_to_at(op_inside, value, target->dtype));
}

static void compose_in_place(const op_call *call, dg_tensor **results)
{
    dg_tensor *target = call->args[0].tensor;
    op_arg *args = ARENA_COPY(scratch(), op_arg, call->args, call->arg_count);
    /* The gradient may need the elements that are about to be overwritten. */
    bool is_recorded = history_records(op_tensors(call, OP_ALL_ARGS));
    for (int i = 0; is_recorded && i < call->arg_count; i++) {
        dg_tensor **items = op_arg_own_tensors(scratch(), &args[i]);
        for (int k = 0; k < op_arg_tensors(&args[i]).count; k++) {
            if (items[k] && items[k]->storage == target->storage)
                items[k] = dg_clone_at(op_inside, items[k]);
        }
    }
    results[0] = apply_into(call, args, call->arg_count, target);
}

static void compose_out(const op_call *call, dg_tensor **results)
{
    int last = call->arg_count - 1;
    results[0] = apply_into(call, call->args, last, call->args[last].tensor);
}

#define WRITER(symbol, name_, parameters, compose_, functional)                                    \
    static const op_def symbol = {.name = (name_),                                                 \
                                  .signature = "(Tensor(a!) self" parameters ") -> Tensor(a!)",    \
                                  .traits = (functional),                                          \
                                  .compose = (compose_),                                           \
                                  .writes = 1};
#define IN_PLACE(name, overload, parameters)                                                       \
    WRITER(name##_in_place, "aten::" #name "_" overload, parameters, compose_in_place,             \
           "aten::" #name overload)
#define OUT_FORM(name_, overload, parameters, count)                                               \
    static const op_def name_##_out = {.name = "aten::" #name_ ".out",                             \
                                       .signature =                                                \
                                           "(" parameters ", *, Tensor(a!) out) -> Tensor(a!)",    \
                                       .traits = "aten::" #name_ overload,                         \
                                       .compose = compose_out,                                     \
                                       .writes = 1U << (count),                                    \
                                       .has_out = true};

static const op_def copy_in_place = {
    .name = "aten::copy_",
    .signature = "(Tensor(a!) self, Tensor src) -> Tensor(a!)",
    .compose = compose_copy,
    .writes = 1,
    .crosses_devices = true,
};

/* clang-format off */
#define UNARY_OPS(X)                                                                               \
    X(neg) X(abs) X(sign) X(floor) X(ceil) X(round) X(trunc) X(relu) X(bitwise_not) X(sqrt)        \
    X(rsqrt) X(reciprocal) X(exp) X(expm1) X(log) X(log1p) X(sin) X(cos) X(tan) X(asin) X(acos)    \
    X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) X(erf) X(sigmoid) X(gelu) X(silu)   \
    X(softplus) X(logical_not)

#define BINARY_OPS(X)                                                                              \
    X(add, ".Tensor") X(sub, ".Tensor") X(mul, ".Tensor") X(div, ".Tensor") X(floor_divide, "")    \
    X(remainder, ".Tensor") X(fmod, ".Tensor") X(pow, ".Tensor_Tensor") X(minimum, "")             \
    X(maximum, "") X(bitwise_and, ".Tensor") X(bitwise_or, ".Tensor") X(bitwise_xor, ".Tensor")    \
    X(eq, ".Tensor") X(ne, ".Tensor") X(lt, ".Tensor") X(le, ".Tensor") X(gt, ".Tensor")           \
    X(ge, ".Tensor") X(logical_and, "") X(logical_or, "") X(logical_xor, "")

#define UNARY_FORMS(name) IN_PLACE(name, "", "") OUT_FORM(name, "", "Tensor self", 1)
#define BINARY_FORMS(name, overload)                                                               \
    IN_PLACE(name, overload, ", Tensor other")                                                     \
    OUT_FORM(name, overload, "Tensor self, Tensor other", 2)

UNARY_OPS(UNARY_FORMS)
BINARY_OPS(BINARY_FORMS)
WRITER(fill_in_place, "aten::fill_.Tensor", ", Tensor value", compose_fill, NULL)
WRITER(zero_in_place, "aten::zero_", "", compose_zero, NULL)
IN_PLACE(clamp, ".Tensor", ", Tensor? min=None, Tensor? max=None")
IN_PLACE(masked_fill, ".Tensor", ", Tensor mask, Tensor value")
IN_PLACE(scatter, ".src", ", int dim, Tensor index, Tensor src")
IN_PLACE(scatter_add, "", ", int dim, Tensor index, Tensor src")
IN_PLACE(index_put, "", ", Tensor?[] indices, Tensor values, bool accumulate=False")
OUT_FORM(matmul, "", "Tensor self, Tensor other", 2)
OUT_FORM(cat, "", "Tensor[] tensors, int dim=0", 2)

#define UNARY_BOTH(name) &name##_in_place, &name##_out,
#define BINARY_BOTH(name, overload) UNARY_BOTH(name)
op_family mutating_ops = {
    UNARY_OPS(UNARY_BOTH) BINARY_OPS(BINARY_BOTH)
    &copy_in_place, &fill_in_place, &zero_in_place, &clamp_in_place, &masked_fill_in_place,
    &scatter_in_place, &scatter_add_in_place, &index_put_in_place, &matmul_out, &cat_out, NULL,
};

#define ON_ONE(name)                                                                               \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x)                             \
    {                                                                                              \
        return op_apply(where, &name##_in_place, OP_ARGS(arg_tensor(x)));                          \
    }
#define ON_TWO(name, second)                                                                       \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x, dg_tensor *(second))        \
    {                                                                                              \
        return op_apply(where, &name##_in_place, OP_ARGS(arg_tensor(x), arg_tensor(second)));      \
    }
#define BY_INDEX(name)                                                                             \
    dg_tensor *dg_##name##_inplace_at(const char *where, dg_tensor *x, int axis,                   \
                                      dg_tensor *index, dg_tensor *updates)                        \
    {                                                                                              \
        return op_apply(where, &name##_in_place, OP_ARGS(arg_tensor(x), arg_int(axis),             \
                        arg_tensor(index), arg_tensor(updates)));                                  \
    }
#define INTO(name)                                                                                 \
    dg_tensor *dg_##name##_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out)   \
    {                                                                                              \
        return op_apply(where, &name##_out,                                                        \
                        OP_ARGS(arg_tensor(a), arg_tensor(b), arg_tensor(out)));                   \
    }

ON_ONE(zero) ON_ONE(neg) ON_ONE(abs) ON_ONE(relu) ON_ONE(exp) ON_ONE(log) ON_ONE(sqrt) ON_ONE(sin)
ON_ONE(cos) ON_ONE(tanh) ON_ONE(sigmoid)
ON_TWO(copy, source) ON_TWO(fill, value) ON_TWO(add, other) ON_TWO(sub, other) ON_TWO(mul, other)
ON_TWO(div, other) ON_TWO(pow, other)
BY_INDEX(scatter) BY_INDEX(scatter_add)
INTO(add) INTO(sub) INTO(mul) INTO(div) INTO(pow) INTO(matmul)

dg_tensor *dg_clamp_inplace_at(const char *where, dg_tensor *x, dg_tensor *min, dg_tensor *max)
/* clang-format on */
{
    return op_apply(where, &clamp_in_place,
                    OP_ARGS(arg_tensor(x), arg_optional(min), arg_optional(max)));
}

dg_tensor *dg_masked_fill_inplace_at(const char *where, dg_tensor *x, dg_tensor *mask,
                                     dg_tensor *value)
{
    return op_apply(where, &masked_fill_in_place,
                    OP_ARGS(arg_tensor(x), arg_tensor(mask), arg_tensor(value)));
}

dg_tensor *dg_cat_out_at(const char *where, dg_tensors parts, int axis, dg_tensor *out)
{
    return op_apply(where, &cat_out, OP_ARGS(arg_tensors(parts), arg_int(axis), arg_tensor(out)));
}
