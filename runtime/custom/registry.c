#include "runtime/custom/registry.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/random.h"

static _Atomic(dg_op *) first_op;
static _Atomic int64_t override_count;

dg_op *rt_op_new(arena *owner, const char *source)
{
    dg_op *op = ARENA_NEW(owner, dg_op);
    op->owner = owner;
    op->schema = schema_parse(owner, source);
    op->info = (dg_op_info){arena_strdup(owner, schema_qualified_name(&op->schema)),
                            op->schema.name_space, op->schema.name, op->schema.overload,
                            .schema = arena_strdup(owner, schema_text(&op->schema))};
    return op;
}

dg_op *rt_ops_first(void)
{
    return first_op;
}

dg_op *rt_op_find(const char *name)
{
    dg_op *op = first_op;
    while (op && strcmp(op->info.qualified_name, name) != 0)
        op = op->next;
    return op;
}

void rt_op_add(dg_op *op)
{
    for (_Atomic(dg_op *) *slot = &first_op;;) {
        dg_op *existing = NULL;
        if (atomic_compare_exchange_strong(slot, &existing, op))
            return;
        if (strcmp(existing->info.qualified_name, op->info.qualified_name) == 0)
            raise_error(DG_ERROR_OP_DEFINED,
                        "the op %s is defined already; give this one another name or an overload",
                        op->info.qualified_name);
        slot = &existing->next;
    }
}

static const dg_op *find_by_schema(const char *schema_source)
{
    if (strcmp(schema_source, rt_random_key_op.info.schema) == 0)
        return &rt_random_key_op;
    return rt_op_find(arena_strndup(scratch(), schema_source, strcspn(schema_source, "(")));
}

void rt_ops_expect_defined(const char *const *schemas, int count)
{
    text missing = {.owner = scratch()};
    for (int i = 0; i < count; i++) {
        const dg_op *op = find_by_schema(schemas[i]);
        if (!op)
            text_format(&missing, "%s%s", missing.length ? " and " : "", schemas[i]);
        else if (strcmp(op->info.schema, schemas[i]) != 0)
            raise_error(DG_ERROR_UNKNOWN_OP,
                        "the code calls %s, which is now defined as %s; compile it again",
                        schemas[i], op->info.schema);
    }
    if (missing.length > 0)
        raise_error(DG_ERROR_UNKNOWN_OP,
                    "the code calls %s; define each custom op first, with dg_op_define or by "
                    "passing its library to --ops",
                    text_string(&missing));
}

const dg_op *rt_op_expect(const char *schema_source)
{
    rt_ops_expect_defined(&schema_source, 1);
    return find_by_schema(schema_source);
}

static _Noreturn void raise_already_registered(const dg_op *op, rt_callback_kind role)
{
    static const char *const descriptions[RT_ROLE_COUNT] = {
        [RT_CPU_KERNEL] = "a kernel for cpu already; register each kernel once",
        [RT_GPU_KERNEL] = "a kernel for cuda already; register each kernel once",
        [RT_FAKE_RULE] = "a fake rule already; set `allow_override` to replace it",
        [RT_GRADIENT] = "a gradient already; register it once",
    };
    raise_error(DG_ERROR_REGISTERED, "%s has %s", op->info.qualified_name, descriptions[role]);
}

void rt_op_register(dg_op *op, rt_callback_kind role, rt_callback callback, bool may_override)
{
    EXPECT_NOT_NULL(op);
    if (!op->info.is_custom)
        raise_error(DG_ERROR_REGISTERED,
                    "%s is built in, with all its rules and kernels; define an op of your own",
                    op->info.qualified_name);
    if (!callback.function)
        raise_error(DG_ERROR_ARGUMENT, "the function to register must not be NULL");
    rt_callback *kept = memory_alloc(sizeof *kept);
    *kept = callback;
    while (!atomic_compare_exchange_strong(&op->callbacks[role], &kept->overridden, kept)) {
        if (!may_override) {
            memory_free(kept);
            raise_already_registered(op, role);
        }
    }
    if (kept->overridden)
        override_count++;
}

int64_t rt_override_count(void)
{
    return override_count;
}

const dg_op_info *dg_op_get_info(const dg_op *op)
{
    return op ? &op->info : NULL;
}

int rt_op_returned_argument(const dg_op *op, int result)
{
    const schema_type *type = &op->schema.results.items[result].type;
    if (!type->alias.is_write || type->is_list || type->alias.before.count != 1)
        return -1;
    for (int i = 0; i < op->schema.arguments.count; i++) {
        const schema_type *argument = &op->schema.arguments.items[i].type;
        if (argument->alias.is_write && !argument->is_list && !argument->is_optional &&
            strcmp(argument->alias.before.items[0], type->alias.before.items[0]) == 0)
            return i;
    }
    return -1;
}
