/* Reads a node's attributes. A protobuf writer may omit a value that is 0 or empty. */
#include "frontend/onnx/translate.h"

#include <inttypes.h>

const onnx_attribute *typed_attribute(const onnx_call *call, const char *name,
                                      onnx_attribute_type type)
{
    const onnx_attribute *attribute = onnx_find_attribute(call, name);
    if (attribute && (attribute->type != type || (type == ATTRIBUTE_TENSOR && !attribute->tensor) ||
                      (type == ATTRIBUTE_GRAPH && !attribute->graph)))
        malformed(call, "has an attribute %s of the wrong type", name);
    return attribute;
}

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

/* Accepts only 0 and 1, since runtimes disagree on whether other values are true. */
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

int64_t positive_attribute_or(const onnx_call *call, const char *name, int64_t otherwise)
{
    return onnx_find_attribute(call, name) ? positive_attribute(call, name) : otherwise;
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
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, " ");
        if (!*value || (strlen(value) == length && strncmp(value, choices, length) == 0))
            return index;
        choices += length + (choices[length] == ' ');
    }
    refuse(call, "%s '%s'", name, value);
}

dg_shape list_attribute(const onnx_call *call, const char *name, int count, int64_t otherwise)
{
    sym_vec values;
    optional_ints(call, name, -1, &values);
    return values.count == 0 ? repeated(count, otherwise)
                             : shape_of(count, counted_ints(call, name, -1, count).items);
}
