/* Calls any op, built in or custom, through its handle. */
#include <string.h>

#include "frontend/custom/call.h"
#include "frontend/dispatch/op.h"

static op_arg unboxed_list(const dg_op *op, schema_base base, const dg_value *list)
{
    if (base == SCHEMA_TENSOR) {
        dg_tensor **items = ARENA_ARRAY(scratch(), dg_tensor *, list->count);
        for (int i = 0; i < list->count; i++)
            items[i] = list->items[i].tensor;
        return arg_tensors((dg_tensors){list->count, items});
    }
    if (list->count > DG_MAX_RANK)
        bind_refuse(op, "the list `%s` has more than %d items", list->keyword, DG_MAX_RANK);
    dg_shape sizes = {.rank = list->count};
    for (int i = 0; i < list->count; i++)
        sizes.sizes[i] = list->items[i].integer;
    return arg_ints(&sizes);
}

/* Built-in ops take a string only to name how elements are combined. */
static op_arg unboxed_combiner(const dg_op *op, const dg_value *word)
{
    static const ir_op combiners[] = {IR_SELECT, IR_ADD, IR_MUL, IR_MIN, IR_MAX};
    for (int i = 0; i < COUNT_OF(combiners); i++) {
        if (strcmp(word->string, ir_op_name(combiners[i])) == 0)
            return arg_int(combiners[i]);
    }
    bind_refuse(op, "the argument `%s` must be select, add, mul, min or max", word->keyword);
}

static op_arg unboxed(const dg_op *op, const schema_type *type, const dg_value *value)
{
    if (type->is_list)
        return unboxed_list(op, type->base, value);
    if (type->base == SCHEMA_TENSOR)
        return type->is_optional ? arg_optional(value->tensor) : arg_tensor(value->tensor);
    if (value->kind == DG_VALUE_STRING)
        return unboxed_combiner(op, value);
    if (type->base == SCHEMA_FLOAT)
        return arg_real(value->real);
    if (value->kind == DG_VALUE_NONE || value->kind == DG_VALUE_FLOAT ||
        (type->base != SCHEMA_SYM_INT && value->integer.value != (int)value->integer.value))
        bind_refuse(op, "the argument `%s` must be an integer that fits 32 bits", value->keyword);
    return arg_size(value->integer);
}

static dg_tensors call_built_in(const dg_op *op, const value_vec *bound)
{
    op_arg *args = ARENA_ARRAY(scratch(), op_arg, bound->count);
    for (int i = 0; i < bound->count; i++)
        args[i] = unboxed(op, &op->schema.arguments.items[i].type, &bound->items[i]);
    return op_dispatch(op->built_in, args, bound->count);
}

dg_tensors dg_op_call_at(const char *where, const dg_op *op, const dg_value *args, int count)
{
    CATCH(frame)
        return tensors_poison(1);
    frame.where = where;
    /* In dg_op_call(dg_op_find(name), ...), keep the lookup's error, since it has the name. */
    if (!op && dg_last_error() && error_status() == DG_ERROR_UNKNOWN_OP)
        raise_again();
    EXPECT_NOT_NULL(op);
    value_vec bound = bind_arguments(op, args, count);
    return op->built_in ? call_built_in(op, &bound) : custom_dispatch(op, &bound);
}
