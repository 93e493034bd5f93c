#include "frontend/custom/fake.h"

#include <string.h>

#include "base/error.h"
#include "frontend/custom/context.h"
#include "frontend/trace/fake_mode.h"
#include "ir/build.h"

dg_status dg_op_register_fake(dg_op *op, dg_fake_fn rule, void *user, bool allow_override)
{
    CATCH(frame)
        return error_status();
    rt_op_register(op, RT_FAKE_RULE, (rt_callback){(void (*)(void))rule, user, NULL},
                   allow_override);
    return DG_OK;
}

dg_status dg_op_register_fake_by_name(const char *name, dg_fake_fn rule, void *user,
                                      bool allow_override)
{
    dg_op *op = dg_op_find(name);
    return op ? dg_op_register_fake(op, rule, user, allow_override) : error_status();
}

dg_int dg_op_unbacked_size(dg_op_context *call, dg_int min, dg_int max)
{
    CATCH(frame) {
        rt_context_note_error(call);
        return size_poison();
    }
    tensor_context *context = call ? call->frontend : NULL;
    if (!context || context->role != RT_FAKE_RULE)
        raise_error(DG_ERROR_ARGUMENT, "only a fake rule can make an unbacked size");
    size_expect_valid(min);
    size_expect_valid(max);
    /* The bounds are checked at run time, not assumed, since nothing else stops a kernel from
     * breaking them. */
    sym size = sym_new_unbacked(trace_graph()->env, (sym_range){0, INT64_MAX});
    if (context->unbacked_count++ == 0)
        context->first_unbacked = sym_as_symbol(size)->id;
    const char *name = call->op->info.qualified_name;
    SYM_REQUIRE(sym_ge(size, min), "the fake rule of %s promises at least %s", name, sym_text(min));
    SYM_REQUIRE(sym_le(size, max), "the fake rule of %s promises at most %s", name, sym_text(max));
    return size;
}

/* The trace as it was before a rule began to add to it. */
typedef struct trace_snapshot {
    trace *tracing;
    text *ops;
    map interned;
    int first_node;
} trace_snapshot;

/* Only the sizes of a rule's results matter. Its checks need not run, and later nodes must not
 * reuse its nodes, which precede the call that binds their symbols. */
static void restore_trace(void *snapshot)
{
    const trace_snapshot *before = snapshot;
    ir_graph *graph = before->tracing->graph;
    before->tracing->ops = before->ops;
    graph->interned = before->interned;
    for (int id = before->first_node; id < graph->nodes.count; id++)
        graph->nodes.items[id]->is_optional = graph->nodes.items[id]->op != IR_BIND;
}

/* Isolates the nodes that a fake rule adds, until the scratch arena is cleared. */
static void snapshot_trace(trace *tracing)
{
    ir_graph *graph = tracing->graph;
    trace_snapshot before = {tracing, tracing->ops, graph->interned, graph->nodes.count};
    arena_defer(scratch(), restore_trace, ARENA_COPY(scratch(), trace_snapshot, &before, 1));
    tracing->ops = NULL;
    graph->interned = (map){0};
}

static const rt_callback *record_fake_rule(const dg_op *op, ir_graph *graph)
{
    const rt_callback *rule = op->callbacks[RT_FAKE_RULE];
    if (!rule)
        raise_error(DG_ERROR_NO_FAKE_RULE,
                    "%s cannot be traced without a fake rule, which gives its results' dtypes and "
                    "sizes; register one with dg_op_register_fake",
                    op->info.qualified_name);
    for (int i = 0; i < graph->custom_ops.count; i++) {
        if (graph->custom_ops.items[i].rule == rule)
            return rule;
    }
    VEC_PUSH(graph->arena, &graph->custom_ops, (ir_custom_op){op, rule});
    return rule;
}

/* A contiguous copy, as the kernel will get, which isolates the original from the rule's writes. */
static dg_tensor *detached_fake(ir_node *value, int64_t device)
{
    dg_tensor *tensor = tensor_new_fake(value, NULL);
    tensor->storage->device = device;
    return tensor;
}

static dg_tensors run_rule(const custom_args *original, ir_node *const *values, int *first_symbol)
{
    CATCH(frame)
        raise_again();
    const sym_env *env = trace_graph()->env;
    const rt_callback *rule = record_fake_rule(original->op, trace_graph());
    snapshot_trace(trace_active());
    custom_args args = custom_args_new(scratch(), original->op, original->values, original->count);
    dg_op_context *call = rule_begin(&args, RT_FAKE_RULE);
    for (int i = 0; i < args.operands.count; i++)
        args.operands.items[i].value->tensor =
            detached_fake(values[i], custom_tensor(original, i)->storage->device);
    dg_tensors new_results =
        rule_end(call, ((dg_fake_fn)rule->function)(call, args.values, args.count, rule->user));

    const tensor_context *context = call->frontend;
    *first_symbol = context->unbacked_count ? context->first_unbacked : sym_symbol_count(env);
    int unbacked_since = 0;
    for (int id = *first_symbol; id < sym_symbol_count(env); id++)
        unbacked_since += sym_symbol_at(env, id)->role == SYM_UNBACKED;
    if (unbacked_since > context->unbacked_count)
        raise_error(DG_ERROR_FAKE_RULE,
                    "the fake rule of %s reads a size from data after dg_op_unbacked_size; read it "
                    "first",
                    original->op->info.qualified_name);
    return new_results;
}

static bool is_result_size(const fake_results *predicted, sym symbol)
{
    for (int i = 0; i < predicted->types.count; i++) {
        const dg_shape *sizes = &predicted->types.items[i].shape;
        for (int axis = 0; axis < sizes->rank; axis++) {
            if (sym_same(sizes->sizes[axis], symbol))
                return true;
        }
    }
    return false;
}

/* Each unbacked symbol must be some result's size, since that is where a call reads its value. */
static void expect_bindable(const dg_op *op, const fake_results *predicted)
{
    const sym_env *env = trace_graph()->env;
    for (int id = predicted->first_symbol; id < sym_symbol_count(env); id++) {
        const sym_symbol *symbol = sym_symbol_at(env, id);
        if (symbol->role == SYM_UNBACKED && !is_result_size(predicted, symbol->self))
            raise_error(DG_ERROR_FAKE_RULE,
                        "the fake rule of %s makes the unbacked size %s, which is no result's size "
                        "by itself; make one for each size that only the kernel knows",
                        op->info.qualified_name, symbol->name);
    }
}

static ir_node **operand_values(const custom_args *args)
{
    ir_node **values = ARENA_ARRAY(scratch(), ir_node *, args->operands.count);
    for (int i = 0; i < args->operands.count; i++)
        values[i] = trace_value(custom_tensor(args, i));
    return values;
}

fake_results custom_run_fake_rule(const custom_args *args)
{
    ir_node **values = operand_values(args);
    fake_results predicted = {0};
    dg_tensors results = run_rule(args, values, &predicted.first_symbol);
    custom_expect_results(args->op, results, true);
    for (int i = 0; i < args->operands.count; i++) {
        if (args->operands.items[i].is_mutated)
            VEC_PUSH(scratch(), &predicted.types, (ir_type){values[i]->dtype, values[i]->shape});
    }
    for (int i = 0; i < results.count; i++)
        VEC_PUSH(scratch(), &predicted.types,
                 (ir_type){results.items[i]->dtype, results.items[i]->shape});
    expect_bindable(args->op, &predicted);
    return predicted;
}

/* Whether the view only permutes and broadcasts, so that it contains every element of its
 * source. */
static bool covers_source(const ir_node *view)
{
    const dg_shape *source = &view->operands[0]->shape;
    uint32_t covered_axes = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int from = view->view->axes[axis];
        sym size = view->shape.sizes[axis];
        if (from < 0 ? sym_range_of(size).min < 1
                     : (covered_axes >> from & 1) || !sym_is(view->view->steps[axis], 1) ||
                           !sym_same(size, source->sizes[from]))
            return false;
        covered_axes |= from < 0 ? 0 : 1U << from;
    }
    for (int axis = 0; axis < source->rank; axis++) {
        if (!(covered_axes >> axis & 1) && !sym_is(source->sizes[axis], 1))
            return false;
    }
    return true;
}

static bool is_same_view(const ir_node *a, const ir_node *b)
{
    return a->op == IR_VIEW && covers_source(a) && shape_same(&a->shape, &b->shape) &&
           shape_same(&a->operands[0]->shape, &b->operands[0]->shape) &&
           memcmp(a->view->axes, b->view->axes, (size_t)a->shape.rank * sizeof(int)) == 0;
}

/* Finds a view that can be moved after a pointwise op, so that it is never materialised; or NULL.
 * All operands of rank above 0 must be the same view, and every result must have its sizes. */
static const ir_node *shared_view(const custom_args *args, ir_node *const *values,
                                  const fake_results *predicted)
{
    if (args->op->info.tags != DG_TAG_POINTWISE || custom_mutated_count(args) > 0)
        return NULL;
    const ir_node *view = NULL;
    for (int i = 0; i < args->operands.count; i++) {
        if (values[i]->shape.rank == 0)
            continue;
        view = view ? view : values[i];
        if (!is_same_view(values[i], view))
            return NULL;
    }
    for (int i = 0; view && i < predicted->types.count; i++) {
        if (!shape_same(&predicted->types.items[i].shape, &view->shape))
            return NULL;
    }
    return predicted->types.count > 0 ? view : NULL;
}

static ir_node **add_call(const custom_args *original, ir_node **values,
                          const fake_results *predicted)
{
    custom_args args = custom_args_new(scratch(), original->op, original->values, original->count);
    for (int i = 0; i < args.operands.count; i++)
        args.operands.items[i].value->tensor = tensor_new_fake(values[i], NULL);
    ir_call call = custom_describe(&args);
    call.attributes.result_count = predicted->types.count;
    return ir_add_results(ir_call_op(trace_graph(), &call, values, args.operands.count),
                          predicted->types.items, predicted->types.count, predicted->first_symbol);
}

dg_tensors custom_trace(const custom_args *args)
{
    ir_node **values = operand_values(args);
    fake_results predicted = custom_run_fake_rule(args);
    int count = predicted.types.count;
    const ir_node *view = shared_view(args, values, &predicted);
    for (int i = 0; view && i < args->operands.count; i++)
        values[i] = values[i]->shape.rank > 0 ? values[i]->operands[0] : values[i];
    for (int i = 0; view && i < count; i++)
        predicted.types.items[i].shape = view->operands[0]->shape;
    ir_node **nodes = add_call(args, values, &predicted);
    dg_tensor **results = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        results[i] = detached_fake(view ? ir_view(nodes[i], &view->shape, view->view) : nodes[i],
                                   custom_device(args));
    return (dg_tensors){count, results};
}
