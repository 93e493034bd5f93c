/* Ops whose results follow from attributes and sizes. */
#include "frontend/onnx/translate.h"

#include "base/integer.h"

static void constant(onnx_call *call)
{
    const onnx_attribute *tensor = typed_attribute(call, "value", ATTRIBUTE_TENSOR);
    const onnx_attribute *floats = typed_attribute(call, "value_floats", ATTRIBUTE_FLOATS);
    const onnx_attribute *ints = typed_attribute(call, "value_ints", ATTRIBUTE_INTS);
    if (tensor)
        call->outputs[0] = onnx_tensor_value(tensor->tensor);
    else if (floats)
        call->outputs[0] = frozen_list(DG_FLOAT32, floats->floats.count, floats->floats.items);
    else if (ints)
        call->outputs[0] = frozen_list(DG_INT64, ints->ints.count, ints->ints.items);
    else if (onnx_find_attribute(call, "value_int"))
        call->outputs[0] =
            frozen_list(DG_INT64, -1, &(int64_t){int_attribute(call, "value_int", 0)});
    else if (onnx_find_attribute(call, "value_float"))
        call->outputs[0] =
            frozen_list(DG_FLOAT32, -1, &(float){(float)float_attribute(call, "value_float", 0)});
    else
        malformed(call, "has no value");
}

static void constant_of_shape(onnx_call *call)
{
    sym_vec sizes = required_ints(call, NULL, 0);
    const onnx_attribute *fill = typed_attribute(call, "value", ATTRIBUTE_TENSOR);
    dg_tensor *value = fill ? as_scalar(onnx_tensor_value(fill->tensor)) : dg_float(0);
    call->outputs[0] =
        dg_full(shape_of(sizes.count, sizes.items), value, fill ? value->dtype : DG_FLOAT32);
}

static int clamped_axis(int64_t axis, int rank)
{
    return (int)int_min(int_max(axis < 0 ? axis + rank : axis, 0), rank);
}

static void shape_op(onnx_call *call)
{
    const dg_tensor *x = input(call, 0);
    int start = clamped_axis(int_attribute(call, "start", 0), rank_of(x));
    int end = clamped_axis(int_attribute(call, "end", rank_of(x)), rank_of(x));
    dg_shape sizes = {1, {sym_const(int_max(end - start, 0))}};
    call->outputs[0] = trace_tensor_of_ints(&sizes, x->shape.sizes + start);
}

static void size_op(onnx_call *call)
{
    call->outputs[0] = size_tensor(shape_numel(&input(call, 0)->shape), DG_INT64);
}

static dg_tensor *float_range(dg_tensor *start, dg_tensor *limit, dg_tensor *step)
{
    dg_tensor *span = converted(dg_sub(limit, start), DG_FLOAT64);
    dg_tensor *count = converted(dg_ceil(dg_div(span, converted(step, DG_FLOAT64))), DG_INT64);
    dg_tensor *steps = converted(dg_arange(0, scalar_int(count), 1), start->dtype);
    return dg_add(dg_mul(steps, step), start);
}

static void range(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *start = input(call, 0);
    if (dtype_is_float(start->dtype)) {
        call->outputs[0] =
            float_range(as_scalar(start), as_scalar(input(call, 1)), as_scalar(input(call, 2)));
        return;
    }
    sym first = input_int(call, 0);
    sym limit = input_int(call, 1);
    call->outputs[0] = converted(dg_arange(first, limit, input_int(call, 2)), start->dtype);
}

static void eye_like(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 2, 2);
    dg_tensor *offset = dg_sub(iota_along(size_of(x, 1), 1, 2), iota_along(size_of(x, 0), 0, 2));
    dg_tensor *diagonal = dg_eq(offset, dg_integer(int_attribute(call, "k", 0)));
    call->outputs[0] = converted(diagonal, dtype_attribute(call, "dtype", x->dtype));
}

const onnx_op onnx_constants[] = {
    {"Constant", constant, 0, .attributes = "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, 1, .attributes = "value"},
    {"Shape", shape_op, 1, .attributes = "start end"},
    {"Size", size_op, .max_inputs = 1},
    {"Range", range, 3, "stash_type", .widens = true},
    {"EyeLike", eye_like, 1, .attributes = "dtype k"},
    {0},
};
