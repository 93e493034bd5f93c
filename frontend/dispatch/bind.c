#include "frontend/dispatch/bind.h"

#include "base/dtype.h"
#include "base/error.h"
#include "frontend/trace/fake_mode.h"

void bind_refuse(const dg_op *op, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vformat(scratch(), format, arguments);
    va_end(arguments);
    raise_error(DG_ERROR_OP_ARGUMENTS, "%s; call it as %s", reason, op->info.schema);
}

static _Noreturn void refuse_kind(const dg_op *op, const schema_field *field, dg_value_kind kind)
{
    static const char *const names[] = {"None",   "a tensor", "an int", "a float",
                                        "a bool", "a string", "a list"};
    bind_refuse(op, "the argument `%s` is a %s, and %s does not fit that", field->name,
                schema_type_text(&field->type),
                (unsigned)kind <= DG_VALUE_LIST ? names[kind] : "a value of no known kind");
}

static int64_t specialized_integer(dg_int size)
{
    return sym_specialize(size_expect_valid(size), "the op's schema takes no SymInt there");
}

static dg_tensor *tensor_of(const dg_value *passed)
{
    switch (passed->kind) {
    case DG_VALUE_INT:
        return dg_integer_at(current_where(), passed->integer);
    case DG_VALUE_FLOAT:
        return dg_float(passed->real);
    case DG_VALUE_BOOL:
        return dg_bool(specialized_integer(passed->integer) != 0);
    default:
        return passed->tensor;
    }
}

static dg_value bind_integer(const dg_op *op, const schema_field *field, dg_int size)
{
    schema_base base = field->type.base;
    if (base == SCHEMA_SYM_INT || (base == SCHEMA_SCALAR && op->info.is_custom))
        return dg_box_size(size_expect_valid(size));
    int64_t value = specialized_integer(size);
    if (base == SCHEMA_DTYPE && (value < 0 || value >= DTYPE_COUNT))
        bind_refuse(op, "the argument `%s` is no dg_dtype", field->name);
    bool is_real = base == SCHEMA_FLOAT || base == SCHEMA_SYM_FLOAT;
    return is_real ? dg_box_float((double)value) : dg_box_int(value);
}

static dg_value bind_single(const dg_op *op, const schema_field *field, const dg_value *passed,
                            bool may_be_none)
{
    if (passed->kind == DG_VALUE_NONE && may_be_none)
        return dg_box_none();
    bool is_tensor = field->type.base == SCHEMA_TENSOR;
    bool is_number = schema_base_accepts(SCHEMA_SCALAR, passed->kind);
    if (!schema_base_accepts(field->type.base, passed->kind) &&
        !(is_tensor && is_number && !schema_is_write(&field->type)))
        refuse_kind(op, field, passed->kind);
    if (is_tensor) {
        dg_tensor *tensor = tensor_of(passed);
        tensor_expect_single(tensor);
        fake_mode_join(tensor);
        return dg_box_tensor(tensor);
    }
    switch (passed->kind) {
    case DG_VALUE_INT:
        return bind_integer(op, field, passed->integer);
    case DG_VALUE_BOOL:
        return dg_box_bool(specialized_integer(passed->integer) != 0);
    case DG_VALUE_FLOAT:
        return dg_box_float(passed->real);
    default:
        if (!passed->string)
            refuse_kind(op, field, DG_VALUE_NONE);
        return dg_box_string(passed->string);
    }
}

static dg_value bind_value(const dg_op *op, const schema_field *field, const dg_value *passed)
{
    const schema_type *type = &field->type;
    if (!type->is_list || (passed->kind == DG_VALUE_NONE && type->is_optional))
        return bind_single(op, field, passed, type->is_optional);
    bool is_list = passed->kind == DG_VALUE_LIST;
    if (!is_list && type->length == 0)
        refuse_kind(op, field, passed->kind);
    int count = is_list ? passed->count : type->length;
    if (count < 0 || (is_list && count > 0 && !passed->items))
        bind_refuse(op, "the list `%s` does not hold %d items", field->name, count);
    /* As in PyTorch, "int[1]" takes any length, and an empty list stands for a default. */
    if (type->length > 1 && count > 0 && count != type->length)
        bind_refuse(op, "the list `%s` has %d items, not %d", field->name, count, type->length);
    dg_value *items = ARENA_ARRAY(scratch(), dg_value, count);
    for (int i = 0; i < count; i++)
        items[i] =
            bind_single(op, field, is_list ? &passed->items[i] : passed, type->has_optional_items);
    return dg_box_list(items, count);
}

static dg_value boxed_default(const dg_kernel_arg *plain)
{
    dg_value *items = ARENA_ARRAY(scratch(), dg_value, plain->count);
    for (int i = 0; i < plain->count; i++)
        items[i] = boxed_default(&plain->items[i]);
    return (dg_value){
        plain->kind,         (int)plain->count,      items, .integer = sym_const(plain->integer),
        .real = plain->real, .string = plain->string};
}

/* The parameter index of the given argument. Indices from the schema's count on belong to "...". */
static int parameter_index(const dg_op *op, const dg_value *passed, int index)
{
    const schema_fields *fields = &op->schema.arguments;
    if (passed[index].keyword) {
        int position = schema_find(fields, passed[index].keyword);
        if (position < 0)
            bind_refuse(op, "there is no argument `%s`", passed[index].keyword);
        return position;
    }
    if (index > 0 && passed[index - 1].keyword)
        bind_refuse(op, "an argument without a keyword follows one with a keyword");
    if (index < fields->count ? fields->items[index].is_keyword_only : !fields->is_open)
        bind_refuse(op, "at most %d arguments can be passed by position", index);
    return index;
}

value_vec bind_arguments(const dg_op *op, const dg_value *passed, int count)
{
    if (count < 0 || (count > 0 && !passed))
        raise_error(DG_ERROR_ARGUMENT, "`args` does not hold %d values", count);
    fake_mode_lock();
    const schema_fields *fields = &op->schema.arguments;
    int max = count > fields->count ? count : fields->count;
    const dg_value **by_parameter = ARENA_ARRAY(scratch(), const dg_value *, max);
    for (int i = 0; i < count; i++) {
        int index = parameter_index(op, passed, i);
        if (by_parameter[index])
            bind_refuse(op, "the argument `%s` is given twice", fields->items[index].name);
        by_parameter[index] = &passed[i];
    }
    value_vec bound = {0};
    for (int i = 0; i < max; i++) {
        schema_field field = i < fields->count
                                 ? fields->items[i]
                                 : (schema_field){.name = arena_format(scratch(), "x%d", i)};
        if (!by_parameter[i] && !field.default_text)
            bind_refuse(op, "the argument `%s` is missing", field.name);
        dg_value value = by_parameter[i] ? *by_parameter[i] : boxed_default(&field.default_value);
        VEC_PUSH(scratch(), &bound, dg_keyword(field.name, bind_value(op, &field, &value)));
    }
    return bound;
}
