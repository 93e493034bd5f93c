/* Handles for the built-in ops, and finding any op by name or index. */
#include <string.h>

#include <dimguard/registry.h>

#include "frontend/dispatch/op.h"
#include "runtime/custom/registry.h"

typedef struct handle_table {
    VEC(dg_op *) ops;
    map by_name;
} handle_table;

/* Built on first use. If threads race, one table wins and the others are dropped. */
static const handle_table *built_ins(void)
{
    static _Atomic(const handle_table *) published;
    if (published)
        return published;
    arena *owner = arena_new_child(scratch());
    handle_table *table = ARENA_NEW(owner, handle_table);
    for (int family = 0; op_families[family]; family++) {
        for (const op_def *const *def = op_families[family]; *def; def++) {
            dg_op *op =
                rt_op_new(owner, arena_format(scratch(), "%s%s", (*def)->name, (*def)->signature));
            op->built_in = *def;
            VEC_PUSH(owner, &table->ops, op);
            *map_at_string(owner, &table->by_name, op->info.qualified_name) = op;
        }
    }
    const handle_table *none = NULL;
    if (atomic_compare_exchange_strong(&published, &none, table))
        arena_undefer(scratch(), owner);
    return published;
}

dg_op *dg_op_find(const char *name)
{
    CATCH(frame)
        return NULL;
    EXPECT_NOT_NULL(name);
    const char *overload = strrchr(name, '.');
    if (overload && strcmp(overload, ".default") == 0)
        name = arena_strndup(scratch(), name, (size_t)(overload - name));
    dg_op *op = map_get_string(&built_ins()->by_name, name);
    if (!op && !(op = rt_op_find(name)))
        raise_error(DG_ERROR_UNKNOWN_OP,
                    "no op is named \"%s\"; write namespace::name with any .overload, and define a "
                    "custom op with dg_op_define first",
                    name);
    return op;
}

dg_op *dg_op_by_index(int index)
{
    CATCH(frame)
        return NULL;
    const handle_table *table = built_ins();
    if (index < table->ops.count)
        return index < 0 ? NULL : table->ops.items[index];
    dg_op *op = rt_ops_first();
    for (int position = table->ops.count; op && position < index; position++)
        op = op->next;
    return op;
}
