#include "frontend/ops/control/region.h"

#include "frontend/dispatch/op.h"
#include "frontend/tensor/history.h"
#include "frontend/trace/trace.h"
#include "ir/regions.h"

#undef DG_HERE
#define DG_HERE op_internal_caller

/* Loops up to this trip count are unrolled, so that their bodies can fuse and can compute sizes. */
#define MAX_UNROLLED_TRIPS 8

/* Rules under which an input's elements are data, and never become symbolic sizes. */
static const ir_element_rules sizes_only = {.may_guard = true, .tables = IR_EXACT_TABLES};

static void expect_flag(const dg_tensor *flag)
{
    tensor_expect_on_cpu(flag);
    if (flag->dtype != DG_BOOL)
        raise_error(DG_ERROR_DTYPE, "a condition must be a bool, not %s",
                    dg_dtype_name(flag->dtype));
    SYM_REQUIRE(sym_eq(shape_numel(&flag->shape), sym_const(1)),
                "the condition %s must have one element", shape_text(&flag->shape));
}

static ir_node *flag_value(dg_tensor *flag)
{
    expect_flag(flag);
    return ir_reshape(trace_value(flag), &(dg_shape){0});
}

/* Branches on one flag, or on its negation, share a symbol, so facts from one carry over to the
 * next. */
static sym flag_condition(ir_node *flag)
{
    if (flag->op == IR_NOT)
        return sym_not(flag_condition(flag->operands[0]));
    if (flag->op == IR_RESHAPE && sym_is(shape_numel(&flag->operands[0]->shape), 1))
        return flag_condition(flag->operands[0]);
    trace *active = trace_active();
    void **symbol = map_at_pointer(active->owner, &active->flag_symbols, flag);
    if (!*symbol)
        *symbol = (void *)sym_as_symbol(ir_bind(flag, (sym_range){0, 1}));
    return sym_ne(((const sym_symbol *)*symbol)->self, sym_const(0));
}

sym region_condition(dg_tensor *flag)
{
    expect_flag(flag);
    sym value = sym_const(0);
    if (!trace_graph())
        value = trace_ints(flag).items[0];
    else if (!ir_element(flag_value(flag), &(sym){0}, &sizes_only, &value))
        return flag_condition(flag_value(flag));
    return sym_ne(value, sym_const(0));
}

/* The fallback when no region can be built: returns the flag's value, under a guard if necessary.
 * If the flag depends on data, raises `region_error`, the error that prevented the region. */
static bool guarded_flag(dg_tensor *flag, const dg_error *region_error)
{
    expect_flag(flag);
    if (!trace_ints_are_backed(flag))
        raise_described(region_error);
    return sym_branch(sym_ne(trace_ints(flag).items[0], sym_const(0)), "the model branches on it");
}

static dg_tensor **inline_inputs(dg_tensors state, const region_body *body)
{
    dg_tensor **inputs = ARENA_ARRAY(scratch(), dg_tensor *, state.count + body->captured.count);
    for (int i = 0; i < state.count + body->captured.count; i++)
        inputs[i] = i < state.count ? state.items[i] : body->captured.items[i - state.count];
    return inputs;
}

/* The value of a tensor that enters or leaves a region. Raises if a region cannot carry it. */
static ir_node *carried_value(dg_tensor *tensor)
{
    if (tensor->part_count > 0)
        raise_error(DG_ERROR_UNSUPPORTED,
                    "a branch or loop on data that gives a sequence is not supported");
    if (history_should_record(DG_TENSORS(tensor)))
        raise_error(DG_ERROR_UNSUPPORTED,
                    "gradients through a branch or loop on data are not supported");
    return trace_value(tensor);
}

/* Imports the tensor, or each of its parts, into the body, and maps its address to the body's
 * node. */
static void import_values(ir_body *body, dg_tensor *tensor, map *values)
{
    for (int i = 0; tensor && i < tensor->part_count; i++)
        import_values(body, tensor->parts[i].tensor, values);
    if (tensor && tensor->part_count == 0)
        *map_at_pointer(scratch(), values, tensor) = ir_body_import(body, carried_value(tensor));
}

static dg_tensor *inner_tensor(const dg_tensor *outer, const map *values)
{
    if (!outer || outer->part_count == 0)
        return outer ? tensor_new_fake(map_get_pointer(values, outer), NULL) : NULL;
    tensor_part *parts = ARENA_COPY(scratch(), tensor_part, outer->parts, outer->part_count);
    for (int i = 0; i < outer->part_count; i++)
        parts[i].tensor = inner_tensor(parts[i].tensor, values);
    return tensor_new_composite(parts, outer->part_count);
}

/* A flag that the body captures keeps its symbol, so that the facts known about it hold inside the
 * body too. */
static void inherit_flags(trace *inner, const trace *outer, const ir_body *body)
{
    const ir_node_vec *inputs = &body->graph->inputs;
    for (int i = 0; i < body->captured.count; i++) {
        const sym_symbol *symbol = map_get_pointer(&outer->flag_symbols, body->captured.items[i]);
        const ir_node *body_input = inputs->items[inputs->count - body->captured.count + i];
        if (symbol)
            *map_at_pointer(inner->owner, &inner->flag_symbols, body_input) =
                (void *)sym_find_symbol(body->graph->env, symbol->name);
    }
}

static void build_body(const void *context, ir_body *body, bool is_loop)
{
    CATCH(frame)
        raise_again();
    const region_body *source = context;
    map imported = {0};
    for (int i = 0; i < source->captured.count; i++)
        import_values(body, source->captured.items[i], &imported);
    trace *inner = ARENA_NEW(scratch(), trace);
    inner->owner = scratch();
    inner->graph = body->graph;
    inner->rules = sizes_only;
    inherit_flags(inner, trace_active(), body);
    trace_activate(scratch(), inner);

    int count = body->state.count + source->captured.count;
    dg_tensor **inputs = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        inputs[i] = i < body->state.count
                        ? tensor_new_fake(body->state.items[i], NULL)
                        : inner_tensor(source->captured.items[i - body->state.count], &imported);
    dg_tensor **outputs = ARENA_ARRAY(scratch(), dg_tensor *, source->output_count);
    source->trace(source->context, body->iteration, inputs, outputs);
    for (int i = 0; i < source->output_count - is_loop; i++)
        VEC_PUSH(body->graph->arena, &body->outputs, carried_value(outputs[i]));
    if (is_loop) {
        dg_tensor *flag = outputs[source->output_count - 1];
        VEC_PUSH(body->graph->arena, &body->outputs,
                 flag ? flag_value(flag) : ir_int(body->graph, DG_BOOL, 1));
    }
}

static void build_side(const void *context, ir_body *body)
{
    build_body(context, body, false);
}

static void build_iteration(const void *context, ir_body *body)
{
    build_body(context, body, true);
}

/* For use in a CATCH: returns the latest error if it only means that no region can be built, and
 * rethrows any other. */
static const dg_error *keep_region_error(arena *owner)
{
    if (error_status() != DG_ERROR_UNSUPPORTED && error_status() != DG_ERROR_DATA_DEPENDENT)
        raise_again();
    return error_keep(owner, dg_last_error());
}

static void wrap_results(const char *name, dg_tensors operands, ir_node *const *values,
                         dg_tensor **results, int count)
{
    for (int i = 0; i < count; i++)
        results[i] = tensor_new_fake(values[i], NULL);
    trace_note_op(name, operands.items, operands.count, results, count);
}

/* Builds a branch region, or returns the error that prevents it. If one side always fails, it
 * leaves the results unset, and the other side's condition becomes a requirement. */
static const dg_error *try_branch(dg_tensor *flag, sym condition, const region_body sides[2],
                                  dg_tensor **results, bool *is_built)
{
    arena *caller_arena = scratch();
    CATCH(frame)
        return keep_region_error(caller_arena);
    ir_body_builder builders[] = {{build_side, &sides[0]}, {build_side, &sides[1]}};
    ir_node **values = ir_branch(trace_graph(), condition, builders);
    *is_built = values != NULL;
    if (values)
        wrap_results("branch", DG_TENSORS(flag), values, results, sides->output_count);
    return NULL;
}

static void branch(dg_tensor *flag, bool guards_sizes, const region_body sides[2],
                   dg_tensor **results)
{
    sym condition = region_condition(flag);
    const dg_error *region_error = NULL;
    bool wants_region =
        guards_sizes ? sym_newest_unbacked(condition) != NULL : trace_graph() != NULL;
    if (wants_region && !sym_prove(condition) && !sym_prove(sym_not(condition))) {
        bool is_built = false;
        region_error = try_branch(flag, condition, sides, results, &is_built);
        if (is_built)
            return;
    }
    bool is_then_branch = region_error ? guarded_flag(flag, region_error)
                                       : sym_branch(condition, "the model branches on it");
    const region_body *side = &sides[!is_then_branch];
    side->trace(side->context, sym_const(0), inline_inputs((dg_tensors){0}, side), results);
}

void region_branch(dg_tensor *flag, const region_body sides[2], dg_tensor **results)
{
    branch(flag, true, sides, results);
}

void region_branch_unguarded(dg_tensor *flag, const region_body sides[2], dg_tensor **results)
{
    branch(flag, false, sides, results);
}

static ir_node **carried_values(dg_tensors state)
{
    ir_node **values = ARENA_ARRAY(scratch(), ir_node *, state.count);
    for (int i = 0; i < state.count; i++)
        values[i] = carried_value(state.items[i]);
    return values;
}

const dg_error *region_try_loop(sym max_iterations, dg_tensors state, const region_body *body,
                                dg_tensor **results)
{
    arena *caller_arena = scratch();
    CATCH(frame)
        return keep_region_error(caller_arena);
    ir_node **values = ir_loop(trace_graph(), max_iterations, carried_values(state), state.count,
                               (ir_body_builder){build_iteration, body});
    wrap_results("loop", state, values, results, body->output_count - 1);
    return NULL;
}

/* Whether the trip count is a small constant, and the loop cannot stop early. */
static bool should_unroll(sym max_iterations, dg_tensors state, const region_body *body)
{
    bool has_scan_outputs = body->output_count - 1 > state.count;
    if (!sym_is_const(max_iterations) || max_iterations.value < has_scan_outputs ||
        max_iterations.value > MAX_UNROLLED_TRIPS)
        return false;
    CATCH(frame) {
        keep_region_error(scratch());
        return false;
    }
    return max_iterations.value <= 1 ||
           !ir_loop_may_stop(trace_graph(), max_iterations, carried_values(state), state.count,
                             (ir_body_builder){build_iteration, body});
}

/* Traces or runs each iteration inline. When tracing, a NULL `region_error` means that the loop
 * never stops early. */
static void unroll(int64_t max_iterations, dg_tensors state, const region_body *body,
                   const dg_error *region_error, dg_tensor **results)
{
    int scan_count = body->output_count - 1 - state.count;
    if (scan_count > 0 && max_iterations == 0)
        raise_error(DG_ERROR_UNSUPPORTED,
                    "collecting from no iterations at all is not supported here");
    tensor_vec *scan_outputs = ARENA_ARRAY(scratch(), tensor_vec, scan_count);
    dg_tensor **outputs = ARENA_ARRAY(scratch(), dg_tensor *, body->output_count);
    for (int64_t iteration = 0; iteration < max_iterations; iteration++) {
        body->trace(body->context, sym_const(iteration), inline_inputs(state, body), outputs);
        state.items = outputs + scan_count;
        for (int i = 0; i < scan_count; i++)
            VEC_PUSH(scratch(), &scan_outputs[i], outputs[i]);
        dg_tensor *flag = outputs[body->output_count - 1];
        if (flag && iteration + 1 < max_iterations && (region_error || !trace_graph()) &&
            !guarded_flag(flag, region_error))
            break;
    }
    for (int i = 0; i < scan_count; i++)
        results[i] = dg_stack(((dg_tensors){scan_outputs[i].count, scan_outputs[i].items}), 0);
    for (int i = 0; i < state.count; i++)
        results[scan_count + i] = state.items[i];
}

void region_loop(sym max_iterations, dg_tensors state, const region_body *body, dg_tensor **results)
{
    max_iterations = sym_simplify(max_iterations);
    const dg_error *region_error = NULL;
    if (trace_graph() && !should_unroll(max_iterations, state, body)) {
        region_error = region_try_loop(max_iterations, state, body, results);
        if (!region_error)
            return;
        if (sym_newest_unbacked(max_iterations))
            raise_described(region_error);
    }
    unroll(sym_specialize(max_iterations, "the loop is unrolled"), state, body, region_error,
           results);
}
