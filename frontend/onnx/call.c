/* Reads a node's inputs and attributes. */
#include "frontend/onnx/translate.h"

#include <inttypes.h>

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

dg_tensor *input(const onnx_call *call, int index)
{
    dg_tensor *value = optional_input(call, index);
    if (!value)
        malformed(call, "lacks input %d", index);
    return value;
}

dg_tensor *input_of_rank(const onnx_call *call, int index, int least, int most)
{
    dg_tensor *x = input(call, index);
    if (rank_of(x) < least || rank_of(x) > most)
        raise_error(DG_ERROR_SHAPE, "input %d of %s must have a rank of at %s %d, and is %s", index,
                    call->node->op_type, rank_of(x) < least ? "least" : "most",
                    rank_of(x) < least ? least : most, shape_text(&x->shape));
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

static dg_tensor *integer_input(const onnx_call *call, int index)
{
    dg_tensor *x = input(call, index);
    if (dtype_is_float(x->dtype))
        raise_error(DG_ERROR_DTYPE, "input %d of %s must hold integers, not %s", index,
                    call->node->op_type, dg_dtype_name(x->dtype));
    return x;
}

sym input_int(const onnx_call *call, int index)
{
    return int_in(integer_input(call, index));
}

bool given_ints(const onnx_call *call, const char *attribute, int index, sym_vec *values)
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
    if (!given_ints(call, attribute, index, &values))
        malformed(call, "lacks its %s",
                  attribute ? attribute : arena_format(scratch(), "input %d", index));
    return values;
}

int specialised_axis(sym axis, int rank)
{
    if (!sym_is_const(axis))
        SYM_REQUIRE(sym_and(sym_ge(axis, sym_const(-rank)), sym_lt(axis, sym_const(rank))),
                    "the axis %s must be one of %d", sym_text(axis), rank);
    return tensor_wrap_axis(sym_specialize(axis, "it is an axis"), rank);
}

bool given_axes(const onnx_call *call, const char *attribute, int index, int rank, dg_shape *axes)
{
    sym_vec values;
    bool is_given = given_ints(call, attribute, index, &values);
    *axes = (dg_shape){0};
    for (int i = 0; i < values.count; i++) {
        /* As requirements, so that the solver can pick axes where there is no example. */
        sym given = values.items[i];
        for (int j = 0; j < i; j++)
            SYM_REQUIRE(sym_and(sym_ne(given, axes->sizes[j]),
                                sym_ne(given, sym_offset(axes->sizes[j], -rank))),
                        "axis %s must not be listed twice", sym_text(axes->sizes[j]));
        int axis = specialised_axis(given, rank);
        list_append(axes, sym_const(axis));
    }
    return is_given;
}

const onnx_attribute *typed_attribute(const onnx_call *call, const char *name,
                                      onnx_attribute_type type)
{
    const onnx_attribute *attribute = onnx_find_attribute(call, name);
    if (attribute && (attribute->type != type || (type == ATTRIBUTE_TENSOR && !attribute->tensor) ||
                      (type == ATTRIBUTE_GRAPH && !attribute->graph)))
        malformed(call, "has an attribute %s of the wrong type", name);
    return attribute;
}

/* A writer may leave out a value that is 0 or empty. */

int64_t int_attribute(const onnx_call *call, const char *name, int64_t otherwise)
{
    const onnx_attribute *attribute = typed_attribute(call, name, ATTRIBUTE_INT);
    if (!attribute)
        return otherwise;
    return attribute->ints.count > 0 ? attribute->ints.items[0] : 0;
}

double float_attribute(const onnx_call *call, const char *name, double otherwise)
{
    const onnx_attribute *attribute = typed_attribute(call, name, ATTRIBUTE_FLOAT);
    if (!attribute)
        return otherwise;
    return attribute->floats.count > 0 ? attribute->floats.items[0] : 0;
}

const char *string_attribute(const onnx_call *call, const char *name, const char *otherwise)
{
    const onnx_attribute *attribute = typed_attribute(call, name, ATTRIBUTE_STRING);
    if (!attribute)
        return otherwise;
    return attribute->strings.count > 0 ? attribute->strings.items[0] : "";
}

/* Runtimes disagree on whether other values than 1 are true. */
bool flag_attribute(const onnx_call *call, const char *name, bool otherwise)
{
    int64_t value = int_attribute(call, name, otherwise);
    if (value != 0 && value != 1)
        refuse(call, "%s = %" PRId64, name, value);
    return value == 1;
}

int64_t required_int_attribute(const onnx_call *call, const char *name)
{
    if (!onnx_find_attribute(call, name))
        malformed(call, "lacks the attribute %s", name);
    return int_attribute(call, name, 0);
}

int64_t positive_attribute(const onnx_call *call, const char *name)
{
    int64_t value = required_int_attribute(call, name);
    if (value <= 0 || value > INT32_MAX)
        malformed(call, "has %s = %" PRId64 ", which is out of range", name, value);
    return value;
}

dg_dtype dtype_attribute(const onnx_call *call, const char *name, dg_dtype otherwise)
{
    dg_dtype dtype = otherwise;
    int64_t type = int_attribute(call, name, 0);
    if (type != 0 && !onnx_dtype(type, &dtype))
        refuse(call, "the %s", onnx_type_text(type));
    return dtype;
}

int axis_attribute(const onnx_call *call, const char *name, int64_t otherwise, int rank)
{
    return tensor_wrap_axis(int_attribute(call, name, otherwise), rank);
}

int choice_attribute(const onnx_call *call, const char *name, const char *choices)
{
    const char *value = string_attribute(call, name, "");
    for (int place = 0; *choices; place++) {
        size_t length = strcspn(choices, " ");
        if (!*value || (strlen(value) == length && strncmp(value, choices, length) == 0))
            return place;
        choices += length + (choices[length] == ' ');
    }
    refuse(call, "%s '%s'", name, value);
}

dg_shape list_attribute(const onnx_call *call, const char *name, int count, int64_t otherwise)
{
    sym_vec values;
    given_ints(call, name, -1, &values);
    if (values.count > 0 && values.count != count)
        raise_error(DG_ERROR_SHAPE, "the attribute %s must have %d values, not %d", name, count,
                    values.count);
    dg_shape list = {0};
    for (int i = 0; i < count; i++)
        list_append(&list, values.count > 0 ? values.items[i] : sym_const(otherwise));
    return list;
}
