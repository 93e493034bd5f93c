/* Translates nodes that call custom ops. A node's attributes become the op's arguments of the same
 * names, and its inputs become the remaining tensor arguments. */
#include "frontend/onnx/custom.h"

#include "base/text.h"
#include "frontend/custom/call.h"
#include "frontend/onnx/translate.h"

static const dg_op *op_of(const onnx_node *node)
{
    return rt_op_find(arena_format(scratch(), "%s::%s%s%s", node->domain, node->op_type,
                                   *node->overload ? "." : "", node->overload));
}

/* Boxes one item of the attribute as the schema's type `base`. A protobuf writer may omit a scalar
 * that is 0 or empty. */
static dg_value boxed_item(const onnx_call *call, const onnx_attribute *attribute, int item,
                           schema_base base)
{
    if (attribute->type == ATTRIBUTE_FLOAT || attribute->type == ATTRIBUTE_FLOATS)
        return dg_box_float(item < attribute->floats.count ? attribute->floats.items[item] : 0);
    if (attribute->type == ATTRIBUTE_STRING || attribute->type == ATTRIBUTE_STRINGS)
        return dg_box_string(item < attribute->strings.count ? attribute->strings.items[item] : "");
    if (attribute->type == ATTRIBUTE_TENSOR && attribute->tensor)
        return dg_box_tensor(onnx_tensor_value(attribute->tensor));
    if (attribute->type != ATTRIBUTE_INT && attribute->type != ATTRIBUTE_INTS)
        refuse(call,
               "an attribute %s that is no number, string, tensor or list of numbers or strings",
               attribute->name);
    int64_t value = item < attribute->ints.count ? attribute->ints.items[item] : 0;
    dg_dtype dtype = DG_FLOAT32;
    if (base == SCHEMA_DTYPE && !onnx_dtype(value, &dtype))
        refuse(call, "the %s", onnx_type_text(value));
    if (base == SCHEMA_BOOL || base == SCHEMA_SYM_BOOL)
        return dg_box_bool(value != 0);
    return dg_box_int(base == SCHEMA_DTYPE ? dtype : value);
}

static dg_value boxed_attribute(const onnx_call *call, const onnx_attribute *attribute,
                                schema_base base)
{
    int count = attribute->type == ATTRIBUTE_FLOATS    ? attribute->floats.count
                : attribute->type == ATTRIBUTE_INTS    ? attribute->ints.count
                : attribute->type == ATTRIBUTE_STRINGS ? attribute->strings.count
                                                       : -1;
    if (count < 0)
        return boxed_item(call, attribute, 0, base);
    dg_value *items = ARENA_ARRAY(scratch(), dg_value, count);
    for (int i = 0; i < count; i++)
        items[i] = boxed_item(call, attribute, i, base);
    return dg_box_list(items, count);
}

/* A graph's values never change, so an op that mutates gets a copy. */
static dg_value boxed_input(const onnx_call *call, int index, bool is_mutated)
{
    dg_tensor *tensor = optional_input(call, index);
    return dg_box_tensor(tensor && is_mutated ? dg_clone(tensor) : tensor);
}

/* An argument that is a list takes all the remaining inputs. */
static dg_value take_inputs(const onnx_call *call, const schema_type *type, int *used)
{
    if (!type->is_list)
        return boxed_input(call, (*used)++, schema_is_write(type));
    value_vec items = {0};
    while (*used < call->input_count)
        VEC_PUSH(scratch(), &items, boxed_input(call, (*used)++, schema_is_write(type)));
    return dg_box_list(items.items, items.count);
}

static void translate_custom(onnx_call *call)
{
    const dg_op *op = op_of(call->node);
    const schema_fields *fields = &op->schema.arguments;
    value_vec args = {0};
    int used = 0;
    for (int i = 0; i < fields->count; i++) {
        const schema_field *field = &fields->items[i];
        const onnx_attribute *attribute = onnx_find_attribute(call, field->name);
        if (!attribute && field->type.base != SCHEMA_TENSOR)
            continue;
        dg_value value = attribute ? boxed_attribute(call, attribute, field->type.base)
                                   : take_inputs(call, &field->type, &used);
        VEC_PUSH(scratch(), &args, dg_keyword(fields->is_open ? NULL : field->name, value));
    }
    if (used < call->input_count && !fields->is_open)
        bind_refuse(op, "the node has %d inputs, and the op takes %d", call->input_count, used);
    while (used < call->input_count)
        VEC_PUSH(scratch(), &args, boxed_input(call, used++, false));

    value_vec bound = bind_arguments(op, args.items, args.count);
    dg_tensors results = custom_dispatch(op, &bound);
    for (int i = 0; i < call->output_count; i++) {
        if (i >= results.count && wants_output(call, i))
            bind_refuse(op, "the node has %d outputs, and the op gave %d", call->output_count,
                        results.count);
        call->outputs[i] = i < results.count ? results.items[i] : NULL;
    }
}

const onnx_op *onnx_custom_op(arena *owner, const onnx_node *node)
{
    const dg_op *op = op_of(node);
    if (!op)
        return NULL;
    text names = {.owner = owner};
    for (int i = 0; i < op->schema.arguments.count; i++) {
        text_separate(&names, " ");
        text_add(&names, op->schema.arguments.items[i].name);
    }
    onnx_op translation = {op->info.qualified_name, translate_custom, ANY_NUMBER,
                           .attributes = text_string(&names)};
    return ARENA_COPY(owner, onnx_op, &translation, 1);
}
