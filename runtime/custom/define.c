/* Defines custom ops, and validates their names, schemas and options. */
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/text.h"
#include "runtime/custom/registry.h"

#define MAX_NUMBERED_ARGUMENTS 64
#define ALL_TAGS (DG_TAG_POINTWISE | DG_TAG_NONDETERMINISTIC)

static void expect_good_name(const char *name)
{
    static const char *const reserved[] = {"aten", "prim", "prims", "dimguard"};
    CATCH(frame) {
        if (error_status() != DG_ERROR_SCHEMA)
            raise_again();
        raise_error(DG_ERROR_OP_NAME,
                    "\"%s\" cannot name an op; write namespace::name or namespace::name.overload, "
                    "in letters, digits and underscores",
                    name);
    }
    schema named = schema_parse(scratch(), arena_format(scratch(), "%s() -> ()", name));
    if (!*named.name_space)
        raise_error(DG_ERROR_OP_NAME, "the name \"%s\" has no namespace; write such as mylib::%s",
                    name, name);
    for (int i = 0; i < COUNT_OF(reserved); i++) {
        if (strcmp(named.name_space, reserved[i]) == 0)
            raise_error(DG_ERROR_OP_NAME,
                        "the namespace %s is kept for built-in ops; use one of your own",
                        reserved[i]);
    }
}

static void expect_strings(const char *const *items, int count, const char *field)
{
    bool is_valid = count == 0 || (count > 0 && items);
    for (int i = 0; is_valid && i < count; i++)
        is_valid = items[i] != NULL;
    if (!is_valid)
        raise_error(DG_ERROR_ARGUMENT, "`%s` does not hold %d strings", field, count);
}

static bool is_listed_as_mutated(const dg_op_options *options, const char *name)
{
    for (int i = 0; i < options->mutates_count; i++) {
        if (strcmp(options->mutates_args[i], name) == 0)
            return true;
    }
    return false;
}

/* For an op defined without a schema: names the tensors x0, x1, ... up to the last mutated one, and
 * ends in "...". */
static const char *variadic_signature(const dg_op_options *options)
{
    text listed = {.owner = scratch()};
    size_t kept_length = 0;
    for (int i = 0; i < MAX_NUMBERED_ARGUMENTS; i++) {
        const char *name = arena_format(scratch(), "x%d", i);
        bool is_mutated = is_listed_as_mutated(options, name);
        text_format(&listed, "Tensor%s %s, ", is_mutated ? "!" : "", name);
        kept_length = is_mutated ? listed.length : kept_length;
    }
    return arena_format(scratch(), "(%.*s...) -> ...", (int)kept_length, text_string(&listed));
}

static dg_op *op_from_schema(arena *owner, const char *name, const dg_op_options *options)
{
    const char *signature = options->schema ? options->schema : variadic_signature(options);
    bool starts_with_name = signature[strspn(signature, " \t\r\n")] != '(';
    dg_op *op = rt_op_new(
        owner, starts_with_name ? signature : arena_format(scratch(), "%s%s", name, signature));
    if (strcmp(op->info.qualified_name, name) != 0)
        raise_error(DG_ERROR_OP_NAME,
                    "the op is named \"%s\" and its schema names %s; make them the same, or start "
                    "the schema at its `(`",
                    name, op->info.qualified_name);
    return op;
}

static void expect_mutations_agree(const dg_op *op, const dg_op_options *options)
{
    const schema_fields *arguments = &op->schema.arguments;
    for (int i = 0; i < options->mutates_count; i++) {
        if (schema_find(arguments, options->mutates_args[i]) < 0)
            raise_error(DG_ERROR_MUTATES_ARGS,
                        "`mutates_args` lists \"%s\", which is no argument of %s; %s",
                        options->mutates_args[i], op->info.schema,
                        options->schema ? "use the schema's names" : "name them x0, x1, ...");
    }
    for (int i = 0; i < arguments->count; i++) {
        const schema_field *field = &arguments->items[i];
        bool is_listed = is_listed_as_mutated(options, field->name);
        if (is_listed != schema_is_write(&field->type))
            raise_error(DG_ERROR_MUTATES_ARGS,
                        "`mutates_args` %s `%s`, and %s %s; an argument that the kernel changes "
                        "must be listed there and be written as Tensor(a!)",
                        is_listed ? "lists" : "leaves out", field->name, op->info.schema,
                        is_listed ? "only reads it" : "changes it");
    }
}

static _Noreturn void refuse_schema(const dg_op *op, const char *reason)
{
    raise_error(DG_ERROR_SCHEMA, "a custom op cannot be %s: %s", op->info.schema, reason);
}

static void expect_usable_schema(const dg_op *op)
{
    const schema_fields *arguments = &op->schema.arguments;
    for (int i = 0; i < arguments->count; i++) {
        const schema_field *field = &arguments->items[i];
        if (schema_find(arguments, field->name) != i)
            refuse_schema(op, "two arguments have one name; rename one");
        if (schema_has_alias(&field->type) && field->type.base != SCHEMA_TENSOR)
            refuse_schema(op, "only tensors can be changed in place; return the new value");
    }
    int lists = 0;
    for (int i = 0; i < op->schema.results.count; i++) {
        const schema_type *type = &op->schema.results.items[i].type;
        if (schema_has_alias(type) && rt_op_returned_argument(op, i) < 0)
            refuse_schema(op, "a result is new, or is a tensor that the op mutates; take views "
                              "with built-in ops");
        if (type->base > SCHEMA_SCALAR || type->is_optional || type->has_optional_items)
            refuse_schema(op, "its results must be tensors or numbers, and never None");
        lists += type->is_list && type->base == SCHEMA_TENSOR;
    }
    if (lists > 1)
        refuse_schema(op, "only one result can be a list of tensors; join the lists");
}

static void register_kernel(dg_op *op, const char *device_type, dg_kernel_fn kernel, void *user)
{
    EXPECT_NOT_NULL(device_type);
    bool is_gpu = strcmp(device_type, "cuda") == 0;
    if (!is_gpu && strcmp(device_type, "cpu") != 0)
        raise_error(DG_ERROR_ARGUMENT, "the device type \"%s\" is neither cpu nor cuda",
                    device_type);
    rt_op_register(op, is_gpu ? RT_GPU_KERNEL : RT_CPU_KERNEL,
                   (rt_callback){(void (*)(void))kernel, user, NULL}, false);
}

static void forget_callbacks(void *undefined)
{
    dg_op *op = undefined;
    for (int role = 0; role < RT_ROLE_COUNT; role++)
        memory_free((void *)op->callbacks[role]);
}

dg_status dg_op_define(const char *name, const dg_op_options *options, dg_op **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(name);
    dg_op_options chosen;
    options_read(&chosen, sizeof chosen, options, "dg_op_options");
    expect_strings(chosen.mutates_args, chosen.mutates_count, "mutates_args");
    expect_strings(chosen.device_types, chosen.device_type_count, "device_types");
    if (chosen.tags & ~(unsigned)ALL_TAGS)
        raise_error(DG_ERROR_ARGUMENT, "`tags` holds a bit that is no dg_op_tag");
    expect_good_name(name);

    arena *owner = arena_new_child(scratch());
    dg_op *op = op_from_schema(owner, name, &chosen);
    op->info.tags = chosen.tags;
    op->info.is_custom = true;
    expect_usable_schema(op);
    expect_mutations_agree(op, &chosen);
    arena_defer(owner, forget_callbacks, op);
    for (int i = 0; i < chosen.device_type_count; i++)
        register_kernel(op, chosen.device_types[i], chosen.kernel, chosen.user);
    if (chosen.kernel && chosen.device_type_count == 0)
        register_kernel(op, "cpu", chosen.kernel, chosen.user);
    rt_op_add(op);
    arena_undefer(scratch(), owner);
    if (out)
        *out = op;
    return DG_OK;
}

dg_status dg_op_register_kernel(dg_op *op, const char *device_type, dg_kernel_fn kernel, void *user)
{
    CATCH(frame)
        return error_status();
    register_kernel(op, device_type, kernel, user);
    return DG_OK;
}
