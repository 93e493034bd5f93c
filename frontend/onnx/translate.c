/* Reads a node's inputs, and reports unsupported or malformed nodes. */
#include "frontend/onnx/translate.h"

void refuse(const onnx_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *what = arena_vformat(scratch(), format, arguments);
    va_end(arguments);
    raise_error(DG_ERROR_UNSUPPORTED, "%s with %s is not supported", call->node->op_type, what);
}

void malformed(const onnx_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *what = arena_vformat(scratch(), format, arguments);
    va_end(arguments);
    raise_error(DG_ERROR_DAMAGED, "%s %s", call->node->op_type, what);
}

bool is_op(const onnx_call *call, const char *op_type)
{
    return strcmp(call->node->op_type, op_type) == 0;
}

dg_tensor *optional_input(const onnx_call *call, int index)
{
    return index >= 0 && index < call->input_count ? call->inputs[index] : NULL;
}

dg_tensor *nonempty_input(const onnx_call *call, int index)
{
    dg_tensor *value = optional_input(call, index);
    return value && !sym_is(shape_numel(&value->shape), 0) ? value : NULL;
}

dg_tensor *input(const onnx_call *call, int index)
{
    dg_tensor *value = optional_input(call, index);
    if (!value)
        malformed(call, "lacks input %d", index);
    return value;
}

dg_tensor *input_of_rank(const onnx_call *call, int index, int min, int max)
{
    dg_tensor *x = input(call, index);
    if (rank_of(x) < min || rank_of(x) > max)
        raise_error(DG_ERROR_SHAPE, "input %d of %s must have a rank of at %s %d, and is %s", index,
                    call->node->op_type, rank_of(x) < min ? "least" : "most",
                    rank_of(x) < min ? min : max, shape_text(&x->shape));
    return x;
}

bool wants_output(const onnx_call *call, int index)
{
    return index < call->output_count && *call->node->outputs.items[index];
}

void expect_one_dtype(const onnx_call *call, int first)
{
    dg_dtype dtype = input(call, first)->dtype;
    for (int i = first + 1; i < call->input_count; i++) {
        if (call->inputs[i] && call->inputs[i]->dtype != dtype)
            raise_error(DG_ERROR_DTYPE, "%s needs inputs of one dtype, not %s and %s",
                        call->node->op_type, dg_dtype_name(dtype),
                        dg_dtype_name(call->inputs[i]->dtype));
    }
}

dg_tensor *integer_input(const onnx_call *call, int index)
{
    dg_tensor *x = input(call, index);
    if (dtype_is_float(x->dtype))
        raise_error(DG_ERROR_DTYPE, "input %d of %s must hold integers, not %s", index,
                    call->node->op_type, dg_dtype_name(x->dtype));
    return x;
}

sym input_int(const onnx_call *call, int index)
{
    return scalar_int(integer_input(call, index));
}

bool optional_ints(const onnx_call *call, const char *attribute, int index, sym_vec *values)
{
    const onnx_attribute *listed =
        attribute ? typed_attribute(call, attribute, ATTRIBUTE_INTS) : NULL;
    *values = (sym_vec){0};
    for (int i = 0; listed && i < listed->ints.count; i++)
        VEC_PUSH(scratch(), values, sym_const(listed->ints.items[i]));
    if (!listed && optional_input(call, index))
        *values = trace_ints(integer_input(call, index));
    return listed || optional_input(call, index);
}

sym_vec required_ints(const onnx_call *call, const char *attribute, int index)
{
    sym_vec values;
    if (!optional_ints(call, attribute, index, &values))
        malformed(call, "lacks its %s",
                  attribute ? attribute : arena_format(scratch(), "input %d", index));
    return values;
}

void require_count(const onnx_call *call, int index, int min, int max)
{
    const dg_tensor *list = optional_input(call, index);
    if (!list)
        return;
    sym count = shape_numel(&list->shape);
    SYM_REQUIRE(sym_ge(count, sym_const(min)), "input %d of %s must list at least %d, not %s",
                index, call->node->op_type, min, sym_text(count));
    SYM_REQUIRE(sym_le(count, sym_const(max)), "input %d of %s must list at most %d, not %s", index,
                call->node->op_type, max, sym_text(count));
}

sym_vec counted_ints(const onnx_call *call, const char *attribute, int index, int count)
{
    require_count(call, index, count, count);
    sym_vec values = required_ints(call, attribute, index);
    if (values.count != count)
        raise_error(DG_ERROR_SHAPE, "the attribute %s must have %d values, not %d", attribute,
                    count, values.count);
    return values;
}

int specialised_axis(sym axis, int rank)
{
    if (!sym_is_const(axis))
        SYM_REQUIRE(sym_and(sym_ge(axis, sym_const(-rank)), sym_lt(axis, sym_const(rank))),
                    "the axis %s must be one of %d", sym_text(axis), rank);
    return tensor_wrap_axis(sym_specialize(axis, "it is an axis"), rank);
}

bool optional_axes(const onnx_call *call, const char *attribute, int index, int rank,
                   dg_shape *axes)
{
    require_count(call, index, 0, rank);
    sym_vec values;
    bool is_present = optional_ints(call, attribute, index, &values);
    *axes = (dg_shape){0};
    for (int i = 0; i < values.count; i++) {
        /* Stated as requirements, so that the solver can pick distinct axes when there are no
         * example inputs. */
        sym listed = values.items[i];
        for (int j = 0; j < i; j++)
            SYM_REQUIRE(sym_and(sym_ne(listed, axes->sizes[j]),
                                sym_ne(listed, sym_offset(axes->sizes[j], -rank))),
                        "axis %s must not be listed twice", sym_text(axes->sizes[j]));
        int axis = specialised_axis(listed, rank);
        shape_append(axes, sym_const(axis));
    }
    return is_present;
}

dg_tensor *as_scalar(dg_tensor *x)
{
    return rank_of(x) == 0 ? x : dg_reshape(x, DG_NO_SIZES);
}

sym divided_size(const dg_tensor *x, int axis, sym parts)
{
    sym size = size_of(x, axis);
    SYM_REQUIRE(sym_and(sym_gt(parts, sym_const(0)), sym_eq(sym_mod(size, parts), sym_const(0))),
                "axis %d of %s must be a multiple of %s", axis, shape_text(&x->shape),
                sym_text(parts));
    return sym_div_positive(size, parts);
}

dg_tensor *padded_if_empty(dg_tensor *x, int axis)
{
    if (!sym_prove(sym_eq(size_of(x, axis), sym_const(0))))
        return x;
    dg_shape sizes = sizes_of(x);
    sizes.sizes[axis] = sym_const(1);
    return dg_zeros(sizes, x->dtype);
}

sym scalar_int(dg_tensor *x)
{
    SYM_REQUIRE(sym_eq(shape_numel(&x->shape), sym_const(1)), "%s must have one element",
                shape_text(&x->shape));
    return trace_ints(x).items[0];
}

bool follows_from_sizes(dg_tensor *x)
{
    bool is_data = trace_graph() && trace_value(x)->origin > IR_FROM_SIZES;
    return !is_data && !dtype_is_float(x->dtype) && sym_is(shape_numel(&x->shape), 1) &&
           trace_ints_are_backed(x);
}

dg_tensor *frozen_list(dg_dtype dtype, int64_t count, const void *items)
{
    dg_tensor *tensor = dg_freeze(dg_tensor_new(dtype, count >= 0, &count, items));
    tensor_expect_valid(tensor);
    return tensor;
}
