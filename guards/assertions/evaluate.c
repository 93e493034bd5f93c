#include "guards/assertions/evaluate.h"

#include <string.h>

#include "base/integer.h"
#include "ir/internal.h"
#include "ir/interpret.h"
#include "ir/step.h"
#include "runtime/control.h"

/* The fixed cost of a node, so that an endless loop of tiny nodes exhausts the budget. */
#define NODE_WORK 50
#define MAX_DEPTH 400 /* Of recursion through operands. */

typedef struct trial {
    const assertion *tested;
    const data_pattern *patterns;
    int64_t *work;
    bool has_failed;
    int depth;
} trial;

/* One execution of a graph. Values are computed lazily. */
typedef struct activation {
    trial *trial;
    const ir_graph *graph;
    arena *owner;
    const rt_tensor **values; /* By node id. */
    int64_t *symbols;
    bool *is_bound; /* By symbol id. */

    /* A body's inputs and symbols are either all supplied, or fetched on demand from `outer`. */
    const rt_tensor *inputs;
    struct activation *outer;
    ir_node *const *operands; /* The nodes in `outer` that are the body's inputs. */
} activation;

static const rt_tensor *value_of(activation *run, const ir_node *node);

static activation *activation_new(trial *t, const ir_graph *graph)
{
    int symbol_count = sym_symbol_count(graph->env);
    activation result = {t,
                         graph,
                         scratch(),
                         .values = ARENA_ARRAY(scratch(), const rt_tensor *, graph->nodes.count),
                         .symbols = ARENA_ARRAY(scratch(), int64_t, symbol_count),
                         .is_bound = ARENA_ARRAY(scratch(), bool, symbol_count)};
    return ARENA_COPY(scratch(), activation, &result, 1);
}

static void spend_work(const trial *t, double work)
{
    if (work > (double)*t->work)
        raise_error(DG_ERROR_LIMIT, "a trial takes too much work");
    *t->work -= (int64_t)work;
}

/* Records whether the assertion under test holds. A failure ends the trial. */
static void record_outcome(trial *t, bool holds)
{
    t->has_failed = !holds;
    if (!holds)
        raise_error(DG_ERROR_ASSERTION, "the assertion on trial fails");
}

static int64_t evaluate(activation *run, sym a);

static void bind_symbols(activation *run, sym a)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), a, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        const sym_symbol *symbol = symbols.items[i];
        if (run->is_bound[symbol->id])
            continue;
        if (symbol->outer)
            run->symbols[symbol->id] = evaluate(run->outer, symbol->outer->self);
        else
            value_of(run, graph_binder(run->graph, symbol));
        run->is_bound[symbol->id] = true;
    }
}

static int64_t evaluate(activation *run, sym a)
{
    bind_symbols(run, a);
    return step_evaluate(a, run->symbols);
}

/* Kernels rely on each of these checks, so the first failure ends the trial. */
static void run_checks(activation *run, const ir_node *node, const ir_check_vec *checks)
{
    const assertion *tested = run->trial->tested;
    for (int i = 0; i < checks->count; i++) {
        sym condition = checks->items[i].condition;
        bool holds = evaluate(run, condition) != 0;
        if (tested->graph == run->graph && tested->node == node &&
            sym_same(tested->condition, condition))
            record_outcome(run->trial, holds);
        if (!holds)
            raise_error(DG_ERROR_ASSERTION, "an earlier assertion fails");
    }
}

/* Runs the assertion under test, which is in this activation's graph. */
static void run_assertion(activation *run)
{
    const assertion *tested = run->trial->tested;
    if (tested->node)
        value_of(run, tested->node);
    if (!tested->is_byte_limit)
        return;
    if (sym_is(tested->condition, 0))
        raise_error(DG_ERROR_LIMIT, "a limit on bytes is too large to write");
    bind_symbols(run, tested->condition);
    int64_t holds = 0;
    record_outcome(run->trial, sym_evaluate(tested->condition, run->symbols, &holds) && holds);
}

static void test_indices(activation *run, const ir_node *check, const rt_tensor *indices)
{
    int64_t limit = evaluate(run, check->check.limit);
    int64_t min = check->check.wraps ? -limit : 0;
    rt_tensor packed = rt_tensor_allocate(DG_INT64, (int)indices->rank, indices->sizes);
    rt_buffer_defer(run->owner, packed.buffer);
    rt_tensor_copy(&packed, indices);
    for (int64_t i = 0, count = rt_tensor_numel(&packed); i < count; i++) {
        int64_t index = ((const int64_t *)packed.data)[i];
        record_outcome(run->trial, run->trial->tested->is_upper ? index < limit : index >= min);
    }
}

static rt_tensor synthetic_input(activation *run, const ir_node *input)
{
    int64_t sizes[DG_MAX_RANK];
    for (int axis = 0; axis < input->shape.rank; axis++)
        sizes[axis] = evaluate(run, input->shape.sizes[axis]);
    rt_tensor result = rt_tensor_allocate(input->dtype, input->shape.rank, sizes);
    rt_buffer_defer(run->owner, result.buffer);
    const data_pattern *pattern = &run->trial->patterns[input->input];
    for (int64_t i = 0, count = rt_tensor_numel(&result); i < count; i++) {
        int64_t element = pattern_element(pattern, i);
        element_convert(input->dtype, (void *)element_at(input->dtype, result.data, i), DG_INT64,
                        &element);
    }
    return result;
}

typedef struct region_run {
    trial *trial;
    const ir_region *region;
} region_run;

/* Computes only the body's outputs and the assertion under test. */
static void run_body(const void *context, int body, const int64_t *symbols, const rt_tensor *inputs,
                     rt_tensor *outputs)
{
    CATCH(frame)
        raise_again();
    const region_run *caller = context;
    const ir_graph *graph = caller->region->bodies[body];
    spend_work(caller->trial, NODE_WORK + graph->nodes.count);
    activation *run = activation_new(caller->trial, graph);
    run->inputs = inputs;
    for (int i = 0; i < graph->parameters.count; i++) {
        run->symbols[graph->parameters.items[i]->id] = symbols[i];
        run->is_bound[graph->parameters.items[i]->id] = true;
    }
    run_checks(run, NULL, &graph->requirements);
    const assertion *tested = caller->trial->tested;
    for (int i = 0; i < tested->enclosing.count; i++) {
        if (tested->enclosing.items[i].region->graph == graph)
            value_of(run, tested->enclosing.items[i].region);
    }
    if (tested->graph == graph)
        run_assertion(run);
    rt_tensor *copies = ARENA_ARRAY(scratch(), rt_tensor, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        const rt_tensor *value = value_of(run, graph->outputs.items[i]);
        spend_work(caller->trial, (double)rt_tensor_numel(value));
        copies[i] = rt_tensor_allocate((dg_dtype)value->dtype, (int)value->rank, value->sizes);
        rt_buffer_defer(scratch(), copies[i].buffer);
        rt_tensor_copy(&copies[i], value);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        outputs[i] = copies[i];
        rt_buffer_retain(outputs[i].buffer);
    }
}

static rt_tensor run_region(activation *run, const ir_node *node)
{
    const sym_vec *integers = &node->region->integers;
    int64_t *numbers = ARENA_ARRAY(scratch(), int64_t, integers->count);
    for (int i = 0; i < integers->count; i++)
        numbers[i] = evaluate(run, integers->items[i]);
    rt_tensor *operands = ARENA_ARRAY(scratch(), rt_tensor, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = *value_of(run, node->operands[i]);
    rt_control_call call = {operands, numbers, integers->count, .run_body = run_body,
                            .context = &(region_run){run->trial, node->region}};
    return (rt_tensor){.data = rt_control_run(run->owner, &node->region->attributes, &call)};
}

static double elements_of(activation *run, const dg_shape *sizes)
{
    double count = 1;
    for (int axis = 0; axis < sizes->rank; axis++)
        count *= (double)evaluate(run, sizes->sizes[axis]);
    return count;
}

static double work_of(activation *run, const ir_node *node)
{
    double elements = elements_of(run, &node->shape);
    if (node->op == IR_VIEW || node->op == IR_CONSTANT)
        return 0;
    if (node->op == IR_MATMUL)
        return elements *
               (double)evaluate(run, node->operands[0]->shape.sizes[node->shape.rank - 1]);
    if (node->op == IR_CONVOLUTION) {
        const dg_shape *filters = &node->operands[1]->shape;
        return elements * (double)evaluate(run, sym_product(&filters->sizes[1], filters->rank - 2));
    }
    for (int i = 0; (node->op == IR_REDUCE || node->op == IR_SCATTER) && i < node->operand_count;
         i++)
        elements += elements_of(run, &node->operands[i]->shape);
    return elements;
}

static rt_tensor compute(activation *run, const ir_node *node)
{
    if (node->op == IR_INPUT && (run->inputs || run->outer))
        return run->inputs ? run->inputs[node->input]
                           : *value_of(run->outer, run->operands[node->input]);
    if (node->op == IR_CALL)
        raise_error(DG_ERROR_LIMIT, "a trial runs no custom op");
    /* Charging before the operands are computed rejects a large network without running any of
     * it. */
    spend_work(run->trial, NODE_WORK + work_of(run, node));
    if (node->op == IR_INPUT)
        return synthetic_input(run, node);
    if (node->op == IR_REGION)
        return run_region(run, node);
    const rt_tensor **operands = ARENA_ARRAY(scratch(), const rt_tensor *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = value_of(run, node->operands[i]);
    sym_vec attributes = node_attributes(node);
    for (int i = 0; i < attributes.count; i++)
        bind_symbols(run, attributes.items[i]);
    if (node->op == IR_CHECK_INDEX && node == run->trial->tested->node)
        test_indices(run, node, operands[0]);
    if (node->op != IR_BIND)
        return ir_interpret_node(run->owner, node, operands, run->symbols);
    ir_node unchecked = *node;
    unchecked.bind.assertions.count = 0;
    rt_tensor value = ir_interpret_node(run->owner, &unchecked, operands, run->symbols);
    run->is_bound[node->bind.symbol->id] = true;
    run_checks(run, node, &node->bind.assertions);
    return value;
}

static const rt_tensor *value_of(activation *run, const ir_node *node)
{
    if (!run->values[node->id]) {
        if (++run->trial->depth > MAX_DEPTH)
            raise_error(DG_ERROR_LIMIT, "a trial goes too deep");
        rt_tensor value = compute(run, node);
        run->trial->depth--;
        run->values[node->id] = ARENA_COPY(run->owner, rt_tensor, &value, 1);
    }
    return run->values[node->id];
}

/* Enters a branch directly, which skips its unrelated work. A loop has to run in full. */
static void run_to_assertion(activation *run)
{
    const assertion *tested = run->trial->tested;
    for (int i = 0; i < tested->enclosing.count; i++) {
        const enclosing_body *entry = &tested->enclosing.items[i];
        const ir_region *region = entry->region->region;
        if (region->attributes.is_loop) {
            value_of(run, entry->region);
            return;
        }
        if ((evaluate(run, region->integers.items[0]) == 0) != entry->body)
            return;
        activation *inner = activation_new(run->trial, region->bodies[entry->body]);
        inner->outer = run;
        inner->operands =
            entry->region->operands + (entry->body ? region->attributes.else_operand : 0);
        run_checks(inner, NULL, &inner->graph->requirements);
        run = inner;
    }
    run_assertion(run);
}

trial_outcome assertion_evaluate(const ir_graph *outermost, const assertion *tested,
                                 const int64_t *dims, const data_pattern *inputs, int64_t *work)
{
    trial *t = ARENA_COPY(scratch(), trial, &((trial){tested, inputs, work, false, 0}), 1);
    CATCH(frame) {
        dg_status kind = error_status();
        if (kind == DG_ERROR_LIMIT || kind == DG_ERROR_OVERFLOW)
            return OUTCOME_UNKNOWN;
        if (kind != DG_ERROR_ASSERTION && kind != DG_ERROR_INDEX)
            raise_again();
        /* The runtime checks the sizes that a loop collects, and reports the loop's location. */
        const char *where = dg_last_error()->where;
        if (tested->node && tested->node->op == IR_REGION && where && tested->where)
            t->has_failed = strcmp(where, tested->where) == 0;
        return t->has_failed ? OUTCOME_FAILS : OUTCOME_PASSES;
    }
    frame.where = NULL;
    activation *run = activation_new(t, outermost);
    for (int i = 0; i < outermost->parameters.count; i++) {
        int id = outermost->parameters.items[i]->id;
        run->symbols[id] = dims[id];
        run->is_bound[id] = true;
    }
    run_to_assertion(run);
    return OUTCOME_PASSES;
}
