#include "frontend/custom/call.h"

#include <string.h>

#include "frontend/custom/context.h"
#include "frontend/custom/fake.h"
#include "frontend/dispatch/op.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/trace.h"

/* The dispatcher sees only two lists of tensors. The other arguments are stored in the
 * descriptor. */
enum {
    READ_TENSORS,
    MUTATED_TENSORS,
    LIST_COUNT
};

/* One call's descriptor, which lives as long as autograd needs the call. */
typedef struct custom_def {
    op_def def;
    custom_args args;
    rt_buffer *keep_alive;
} custom_def;

static void check_custom(op_call *call)
{
    call->keep_alive = ((const custom_def *)call->op->traits)->keep_alive;
}

/* The call's arguments with the dispatcher's current tensors, which may be fakes that stand in for
 * the given ones. */
static custom_args arguments_of(const op_call *call)
{
    const custom_args *original = &((const custom_def *)call->op->traits)->args;
    custom_args args = custom_args_new(scratch(), original->op, original->values, original->count);
    int used[LIST_COUNT] = {0};
    for (int i = 0; i < args.operands.count; i++) {
        int list = args.operands.items[i].is_mutated ? MUTATED_TENSORS : READ_TENSORS;
        args.operands.items[i].value->tensor = call->args[list].tensors.items[used[list]++];
    }
    return args;
}

static dg_tensors run_custom(op_call *call)
{
    custom_args args = arguments_of(call);
    dg_tensors all = trace_graph() ? custom_trace(&args) : custom_run_kernel(&args);
    dg_tensors mutated = call->args[MUTATED_TENSORS].tensors;
    dg_tensors new_results = {all.count - mutated.count, all.items + mutated.count};
    dg_tensors read = call->args[READ_TENSORS].tensors;
    for (int i = 0; i < mutated.count; i++)
        tensor_write(mutated.items[i], all.items[i]);
    trace_note_op(call->op->name, read.items, read.count, all.items, all.count);
    return custom_all_results(&args, new_results);
}

/* A saved tensor that has changed since the call becomes poison, so that it is an error only if the
 * gradient reads it. */
static dg_tensor *saved_or_poison(const op_backward *back, int item, bool is_result)
{
    CATCH(frame) {
        if (error_status() != DG_ERROR_SAVED_CHANGED)
            raise_again();
        return tensor_quiet_poison();
    }
    return is_result ? op_saved_result(back, item) : op_saved_item(back, READ_TENSORS, item);
}

static dg_tensors run_gradient(const op_backward *back)
{
    CATCH(frame)
        raise_again();
    custom_args args = arguments_of(back->call);
    for (int i = 0; i < args.operands.count; i++)
        args.operands.items[i].value->tensor = saved_or_poison(back, i, false);
    int count = back->call->result_count;
    dg_tensor **results = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        results[i] = saved_or_poison(back, i, true);

    const rt_callback *rule = args.op->callbacks[RT_GRADIENT];
    dg_op_context *call = rule_begin(&args, RT_GRADIENT);
    dg_tensors grads =
        rule_end(call, ((dg_gradient_fn)rule->function)(
                           call, args.values, args.count, &(dg_tensors){count, results},
                           &(dg_tensors){count, back->grads}, rule->user));
    if (grads.count != args.operands.count)
        raise_error(DG_ERROR_NO_GRADIENT,
                    "the gradient of %s gave %d results for %d tensors; pass dg_op_return one for "
                    "each tensor among the arguments, or NULL",
                    back->call->op->name, grads.count, args.operands.count);
    return grads;
}

static dg_tensor *gradient_custom(const op_backward *back)
{
    if (!*back->memo)
        *back->memo = (void *)run_gradient(back).items;
    return ((dg_tensor *const *)*back->memo)[back->item];
}

dg_status dg_op_register_gradient(dg_op *op, dg_gradient_fn gradient, void *user)
{
    CATCH(frame)
        return error_status();
    for (int i = 0; op && op->info.is_custom && i < op->schema.arguments.count; i++) {
        if (rt_op_mutates(op, i))
            raise_error(DG_ERROR_MUTATES_ARGS,
                        "%s changes `%s`, so it can have no gradient; define an op that returns "
                        "the new value",
                        op->info.qualified_name, op->schema.arguments.items[i].name);
    }
    rt_op_register(op, RT_GRADIENT, (rt_callback){(void (*)(void))gradient, user, NULL}, false);
    return DG_OK;
}

static const custom_def *describe(const dg_op *op, const value_vec *bound)
{
    arena *owner = arena_new_child(scratch());
    custom_def *custom = ARENA_NEW(owner, custom_def);
    custom->def = (op_def){.name = op->info.qualified_name,
                           .signature = op->info.schema + strlen(op->info.qualified_name),
                           .traits = custom,
                           .check = check_custom,
                           .run = run_custom,
                           .gradient = op->callbacks[RT_GRADIENT] ? gradient_custom : NULL,
                           .writes = 1U << MUTATED_TENSORS};
    custom->args = custom_args_new(owner, op, bound->items, bound->count);
    custom->keep_alive = rt_buffer_wrap(NULL, 0, arena_free, owner);
    arena_undefer(scratch(), owner);
    rt_buffer_defer(scratch(), custom->keep_alive);
    return custom;
}

dg_tensors custom_dispatch(const dg_op *op, const value_vec *bound)
{
    const custom_def *custom = describe(op, bound);
    VEC(dg_tensor *) lists[LIST_COUNT] = {0};
    for (int i = 0; i < custom->args.operands.count; i++) {
        int list = custom->args.operands.items[i].is_mutated ? MUTATED_TENSORS : READ_TENSORS;
        VEC_PUSH(scratch(), &lists[list], custom_tensor(&custom->args, i));
    }
    op_arg args[LIST_COUNT];
    for (int list = 0; list < LIST_COUNT; list++)
        args[list] = arg_tensors((dg_tensors){lists[list].count, lists[list].items});
    return op_dispatch(&custom->def, args, LIST_COUNT);
}
