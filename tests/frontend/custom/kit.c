#include "tests/frontend/custom/kit.h"

dg_op *op_with(dg_fake_fn rule, const dg_op_options *options)
{
    static int defined;
    dg_op *op = NULL;
    assert_ok(dg_op_define(arena_format(scratch(), "kit::op%d", defined++), options, &op));
    if (rule)
        assert_ok(dg_op_register_fake(op, rule, NULL, false));
    return op;
}

static dg_status count_call(int *calls)
{
    if (calls)
        ++*calls;
    return DG_OK;
}

KERNEL(scale_kernel)
{
    const float *x = args[0].data;
    float *y = dg_op_result(context, DG_FLOAT32, args[0].rank, args[0].sizes);
    for (int64_t i = 0; y && i < args[0].count; i++)
        y[i] = x[i] * (float)args[1].real;
    return count_call(user);
}

KERNEL(accumulate_kernel)
{
    float *total = args[0].data;
    for (int64_t i = 0; i < args[0].count; i++)
        total[i] += ((const float *)args[1].data)[i];
    return count_call(user);
}

KERNEL(positive_kernel)
{
    const float *x = args[0].data;
    int64_t kept = 0;
    for (int64_t i = 0; i < args[0].count; i++)
        kept += x[i] > 0;
    float *y = dg_op_result(context, DG_FLOAT32, 1, &kept);
    for (int64_t i = 0; y && i < args[0].count; i++) {
        if (x[i] > 0)
            *y++ = x[i];
    }
    return count_call(user);
}

FAKE_RULE(like_first)
{
    return dg_op_return(context, dg_neg(args[0].tensor));
}

FAKE_RULE(no_results)
{
    return DG_OK;
}

FAKE_RULE(up_to_all)
{
    dg_int size = dg_op_unbacked_size(context, DG_INT(0), dg_numel(args[0].tensor));
    return dg_op_return(context, dg_zeros(DG_SHAPE(size), DG_FLOAT32));
}

static void applying(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    outputs[0] = apply(op, inputs[0]);
}

subject compile_applying(dg_op *op, const dg_options *options)
{
    return compile_model(model_of(applying, 1, op), options);
}

dg_tensor *floats_of(const float *elements, int64_t count)
{
    return dg_tensor_new(DG_FLOAT32, 1, &count, elements);
}
