#include "frontend/dispatch/cross_check.h"

#include <string.h>

#include "frontend/tensor/history.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/fake_mode.h"

/* One application of the op. */
typedef struct outcome {
    dg_tensors operands;
    dg_tensors results;
    const dg_error *error;
} outcome;

static dg_tensors retain_list(arena *owner, dg_tensors list)
{
    for (int i = 0; i < list.count; i++)
        tensor_defer(owner, tensor_retain(list.items[i]));
    return (dg_tensors){list.count, ARENA_COPY(owner, dg_tensor *, list.items, list.count)};
}

static outcome apply_to_fakes(const op_def *op, op_arg *args, int count, dg_tensors real,
                              op_applier apply)
{
    arena *caller_arena = scratch();
    CATCH(frame)
        return (outcome){.error = error_keep(caller_arena, dg_last_error())};
    arena_defer(scratch(), scope_end_through, scope_begin_callback());
    fake_mode_enter_private();
    dg_tensor **fakes = ARENA_ARRAY(scratch(), dg_tensor *, real.count);
    for (int i = 0; i < real.count; i++)
        fakes[i] = real.items[i] ? trace_admit(real.items[i]) : NULL;
    return (outcome){retain_list(caller_arena, (dg_tensors){real.count, fakes}),
                     retain_list(caller_arena, apply(op, args, count)), NULL};
}

/* Whether the fake strides must match: also for a primitive, and for a view, whose result has an
 * alias annotation. */
static bool promises_strides(const op_def *op)
{
    return op->promises_strides || strncmp(op->name, "prims::", strlen("prims::")) == 0 ||
           strstr(strrchr(op->signature, '>'), "Tensor(");
}

/* The values of the unbacked symbols, as inferred from the sizes compared so far. */
typedef struct symbol_values {
    VEC(const sym_symbol *) symbols;
    VEC(int64_t) values;
} symbol_values;

static sym bound_value(const sym_symbol *symbol, void *context)
{
    const symbol_values *known = context;
    for (int i = 0; i < known->symbols.count; i++) {
        if (known->symbols.items[i] == symbol)
            return sym_const(known->values.items[i]);
    }
    return symbol->self;
}

/* Whether the fake size's range allows the real one. A bare symbol is then bound to that value. */
static bool predicts(symbol_values *known, sym fake, sym real)
{
    fake = sym_map(fake, bound_value, known);
    sym_range range = sym_range_of(fake);
    if (sym_as_symbol(fake)) {
        VEC_PUSH(scratch(), &known->symbols, sym_as_symbol(fake));
        VEC_PUSH(scratch(), &known->values, real.value);
    }
    return range.min <= real.value && real.value <= range.max;
}

/* The index, among the operands and then the results, of the first tensor that shares this result's
 * storage. */
static int first_alias(const outcome *run, int result)
{
    const tensor_storage *storage = run->results.items[result]->storage;
    for (int i = 0;; i++) {
        const dg_tensor *other = i < run->operands.count
                                     ? run->operands.items[i]
                                     : run->results.items[i - run->operands.count];
        if (other && other->storage == storage)
            return i;
    }
}

/* The name of the first property in which the two results differ, or NULL. */
static const char *first_difference(const op_def *op, const outcome *fake, const outcome *real,
                                    int result, symbol_values *known)
{
    const dg_tensor *a = fake->results.items[result];
    const dg_tensor *b = real->results.items[result];
    if (!a || !b)
        return a == b ? NULL : "whether there is one";
    if (a->dtype != b->dtype)
        return "dtype";
    if (a->shape.rank != b->shape.rank)
        return "rank";
    for (int axis = 0; axis < b->shape.rank; axis++) {
        if (!predicts(known, a->shape.sizes[axis], b->shape.sizes[axis]))
            return "sizes";
    }
    bool has_elements = rt_tensor_numel(&b->plain) > 0;
    for (int axis = 0; has_elements && promises_strides(op) && axis < b->shape.rank; axis++) {
        if (b->plain.sizes[axis] > 1 &&
            !predicts(known, a->layout.strides[axis], b->layout.strides[axis]))
            return "strides";
    }
    if (!predicts(known, a->layout.offset, b->layout.offset))
        return "storage offset";
    if (history_is_tracked(a) != history_is_tracked(b))
        return "requires_grad";
    return first_alias(fake, result) == first_alias(real, result) ? NULL : "aliasing";
}

static const char *describe_result(const outcome *run, int result)
{
    const dg_tensor *tensor = run->results.items[result];
    if (!tensor)
        return "None";
    dg_shape strides = shape_of(tensor->shape.rank, tensor->layout.strides);
    int alias = first_alias(run, result);
    return arena_format(scratch(), "%s%s with strides %s and offset %s%s%s",
                        dg_dtype_name(tensor->dtype), shape_text(&tensor->shape),
                        shape_text(&strides), sym_text(tensor->layout.offset),
                        history_is_tracked(tensor) ? ", requiring grad" : "",
                        alias < run->operands.count
                            ? arena_format(scratch(), ", in the storage of operand %d", alias)
                            : "");
}

static void compare(const op_def *op, const outcome *fake, const outcome *real)
{
    if (fake->error &&
        (fake->error->kind == DG_ERROR_MEMORY || fake->error->kind == DG_ERROR_CANCELLED))
        raise_described(fake->error);
    if (fake->error)
        raise_error(DG_ERROR_CROSS_CHECK, "%s runs on real tensors and fails on fake ones: %s",
                    op->name, fake->error->message);
    if (fake->results.count != real->results.count)
        raise_error(DG_ERROR_CROSS_CHECK,
                    "%s gives %d fake results and %d real ones; correct its fake rule", op->name,
                    fake->results.count, real->results.count);
    symbol_values known = {0};
    for (int i = 0; i < real->results.count; i++) {
        const char *aspect = first_difference(op, fake, real, i, &known);
        if (aspect)
            raise_error(DG_ERROR_CROSS_CHECK,
                        "result %d of %s differs in %s: the fake is %s, and the real is %s; "
                        "correct its fake rule",
                        i, op->name, aspect, describe_result(fake, i), describe_result(real, i));
    }
}

dg_tensors op_cross_check(const op_def *op, op_arg *args, int count, op_applier apply)
{
    CATCH(frame)
        raise_again();
    dg_tensors operands = op_tensors(&(op_call){.args = args, .arg_count = count}, OP_ALL_ARGS);
    outcome fake = apply_to_fakes(op, args, count, operands, apply);
    outcome real = {operands, apply(op, args, count), NULL};
    compare(op, &fake, &real);
    return real.results;
}
