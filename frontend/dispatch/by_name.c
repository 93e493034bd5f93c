/* Handles for the built-in ops, and finding and calling any op through its handle. */
#include <string.h>

#include "frontend/custom/call.h"
#include "frontend/dispatch/op.h"

typedef struct handle_table {
    VEC(dg_op *) ops;
    map by_name;
} handle_table;

/* Made on first use. Of threads that race to, one wins and the others' tables are dropped. */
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
        arena_cancel(scratch(), owner);
    return published;
}

dg_op *dg_op_find(const char *name)
{
    CATCH(frame)
        return NULL;
    EXPECT_GIVEN(name);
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
    for (int place = table->ops.count; op && place < index; place++)
        op = op->next;
    return op;
}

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

/* The only strings that built-in ops take name a way to combine elements. */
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
    /* As in dg_op_call(dg_op_find(name), ...), whose error has the name. */
    if (!op && dg_last_error() && error_status() == DG_ERROR_UNKNOWN_OP)
        raise_again();
    EXPECT_GIVEN(op);
    value_vec bound = bind_arguments(op, args, count);
    return op->built_in ? call_built_in(op, &bound) : custom_dispatch(op, &bound);
}
