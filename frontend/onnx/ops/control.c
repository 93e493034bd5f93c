/* If, Loop and Scan. */
#include "frontend/onnx/ops/sequences.h"
#include "frontend/ops/control/region.h"
#include "symbolic/nested.h"

/* The trip count of a loop with no limit. Exporters write INT64_MAX; this is just as unreachable,
 * and cannot overflow. */
#define UNLIMITED_ITERATIONS ((int64_t)1 << 48)

/* A graph in one of the node's attributes. */
typedef struct subgraph {
    const onnx_call *call;
    const onnx_graph *graph;
    int state_count;
    int scan_output_count;
    bool *is_appended; /* For each Loop state: whether it is a sequence built from a scan output. */
} subgraph;

static subgraph subgraph_of(const onnx_call *call, const char *name, int input_count,
                            int output_count)
{
    const onnx_attribute *attribute = typed_attribute(call, name, ATTRIBUTE_GRAPH);
    if (!attribute)
        malformed(call, "lacks the attribute %s", name);
    const onnx_graph *graph = attribute->graph;
    if (graph->inputs.count != input_count || graph->outputs.count != output_count)
        malformed(call, "needs a %s with %d inputs and %d outputs", name, input_count,
                  output_count);
    return (subgraph){.call = call, .graph = graph};
}

static dg_tensor **new_list(int count)
{
    return ARENA_ARRAY(scratch(), dg_tensor *, count);
}

static void copy_list(dg_tensor **to, dg_tensor *const *from, int count)
{
    for (int i = 0; i < count; i++)
        to[i] = from[i];
}

/* Moves the first `count` items to the end. A region lists its scan outputs first, while ONNX lists
 * the state first. */
static void rotate_list(dg_tensor **to, dg_tensor *const *from, int count, int total)
{
    for (int i = 0; i < total; i++)
        to[i] = from[(i + count) % total];
}

static void trace_side(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    (void)iteration;
    const subgraph *side = context;
    onnx_interpret_subgraph(side->call, side->graph, NULL, inputs, outputs);
}

static void branch(onnx_call *call)
{
    subgraph graphs[] = {subgraph_of(call, "then_branch", 0, call->output_count),
                         subgraph_of(call, "else_branch", 0, call->output_count)};
    region_body sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = (region_body){trace_side, &graphs[i], onnx_outer_values(call, graphs[i].graph),
                                 call->output_count};
    region_branch(input(call, 0), sides, call->outputs);
}

static void count_outputs(subgraph *body, int state_count)
{
    body->state_count = state_count;
    body->scan_output_count = body->call->output_count - state_count;
    if (state_count < 0 || body->scan_output_count < 0)
        malformed(body->call, "has too few inputs or outputs");
}

/* The item that one iteration appends. The items are stacked, so their sizes must be the same in
 * every iteration. */
static dg_tensor *appended_item(const subgraph *body, const dg_tensor *before,
                                const dg_tensor *after)
{
    dg_tensor *item = sequence_appended(before, after);
    bool is_invariant = item != NULL;
    for (int axis = 0; is_invariant && axis < rank_of(item); axis++)
        is_invariant =
            sym_to_outer(sym_simplify(size_of(item, axis)), NULL, sym_const(0), &(sym){0});
    if (!is_invariant)
        refuse(body->call, "a sequence that does not gain one like item in each iteration");
    return item;
}

/* The graph takes the iteration, the condition and the state, and gives the condition, the state
 * and the scan outputs. */
static void trace_loop_iteration(const void *context, sym iteration, dg_tensor **inputs,
                                 dg_tensor **outputs)
{
    const subgraph *body = context;
    dg_tensor **graph_inputs = new_list(2 + body->state_count);
    graph_inputs[0] = size_tensor(iteration, DG_INT64);
    graph_inputs[1] = size_tensor(sym_const(1), DG_BOOL);
    dg_tensor **state = graph_inputs + 2;
    for (int i = 0; i < body->state_count; i++)
        state[i] = body->is_appended[i] ? sequence_unknown() : *inputs++;
    dg_tensor **results = new_list(body->graph->outputs.count);
    onnx_interpret_subgraph(body->call, body->graph, graph_inputs, inputs, results);

    dg_tensor **next = results + 1;
    copy_list(outputs, next + body->state_count, body->scan_output_count);
    outputs += body->scan_output_count;
    for (int i = 0; i < body->state_count; i++) {
        if (body->is_appended[i])
            *outputs++ = appended_item(body, state[i], next[i]);
    }
    for (int i = 0; i < body->state_count; i++) {
        if (!body->is_appended[i])
            *outputs++ = next[i];
    }
    /* As in ONNX Runtime, the body's condition ends the loop even if the node has no condition
     * input. */
    *outputs = results[0];
}

/* Traces the loop as a region if it has sequences in its state and only appends to them: the
 * appended items become scan outputs. Returns false if it cannot. */
static bool try_appending_loop(onnx_call *call, subgraph body, sym max_iterations,
                               region_body loop_body)
{
    body.is_appended = ARENA_ARRAY(scratch(), bool, body.state_count);
    dg_tensor **state = new_list(body.state_count);
    int count = 0;
    for (int i = 0; i < body.state_count; i++) {
        body.is_appended[i] = input(call, 2 + i)->part_count > 0;
        if (!body.is_appended[i])
            state[count++] = input(call, 2 + i);
    }
    loop_body.context = &body;
    dg_tensor **results = new_list(call->output_count);
    if (count == body.state_count || !trace_graph() ||
        region_try_loop(max_iterations, (dg_tensors){count, state}, &loop_body, results))
        return false;
    copy_list(call->outputs + body.state_count, results, body.scan_output_count);
    dg_tensor **rows = results + body.scan_output_count;
    dg_tensor **last = rows + (body.state_count - count);
    for (int i = 0; i < body.state_count; i++) {
        call->outputs[i] =
            body.is_appended[i] ? sequence_extended(input(call, 2 + i), *rows++) : *last++;
        if (!call->outputs[i])
            return false;
    }
    return true;
}

static sym max_iterations_of(const onnx_call *call)
{
    sym max = optional_input(call, 0) ? positive_part(input_int(call, 0))
                                      : sym_const(UNLIMITED_ITERATIONS);
    if (sym_is_const(max) && max.value > UNLIMITED_ITERATIONS)
        max = sym_const(UNLIMITED_ITERATIONS);
    return optional_input(call, 1) ? sym_mul(max, region_condition(input(call, 1))) : max;
}

static void loop(onnx_call *call)
{
    int state_count = call->input_count - 2;
    subgraph body = subgraph_of(call, "body", call->input_count, call->output_count + 1);
    count_outputs(&body, state_count);
    body.is_appended = ARENA_ARRAY(scratch(), bool, state_count);
    for (int i = 0; i < state_count; i++)
        input(call, 2 + i);
    sym max_iterations = max_iterations_of(call);
    region_body loop_body = {trace_loop_iteration, &body, onnx_outer_values(call, body.graph),
                             call->output_count + 1};
    if (try_appending_loop(call, body, max_iterations, loop_body))
        return;
    dg_tensor **results = new_list(call->output_count);
    region_loop(max_iterations, (dg_tensors){state_count, call->inputs + 2}, &loop_body, results);
    rotate_list(call->outputs, results, body.scan_output_count, call->output_count);
}

static int64_t listed_or_zero(const onnx_call *call, const char *name, int index)
{
    const onnx_attribute *list = typed_attribute(call, name, ATTRIBUTE_INTS);
    if (list && index >= list->ints.count)
        malformed(call, "has too few %s", name);
    return list ? list->ints.items[index] : 0;
}

/* A scanned input with its axis first, in the order in which it is read. */
static dg_tensor *scanned_input(const onnx_call *call, dg_tensor *x, int index)
{
    x = move_axis(x, tensor_wrap_axis(listed_or_zero(call, "scan_input_axes", index), rank_of(x)),
                  0);
    const char *directions = call->node->opset < 9 ? "directions" : "scan_input_directions";
    return listed_or_zero(call, directions, index) ? dg_flip(x, DG_AXES(0)) : x;
}

static dg_tensor *scanned_output(const onnx_call *call, dg_tensor *y, int index)
{
    if (listed_or_zero(call, "scan_output_directions", index))
        y = dg_flip(y, DG_AXES(0));
    return move_axis(y, 0,
                     tensor_wrap_axis(listed_or_zero(call, "scan_output_axes", index), rank_of(y)));
}

static sym common_length(dg_tensor *const *tensors, int count)
{
    for (int i = 1; i < count; i++)
        SYM_REQUIRE(sym_eq(size_of(tensors[i], 0), size_of(tensors[0], 0)),
                    "the scanned inputs must have one length");
    return size_of(tensors[0], 0);
}

static void take_rows(dg_tensor **tensors, int first, int end, sym row)
{
    for (int i = first; i < end; i++)
        tensors[i] = dg_select(tensors[i], 0, row);
}

static void trace_scan_iteration(const void *context, sym iteration, dg_tensor **inputs,
                                 dg_tensor **outputs)
{
    const subgraph *body = context;
    int input_count = body->graph->inputs.count;
    take_rows(inputs, body->state_count, input_count, iteration);
    dg_tensor **results = new_list(body->call->output_count);
    onnx_interpret_subgraph(body->call, body->graph, inputs, inputs + input_count, results);
    rotate_list(outputs, results, body->state_count, body->call->output_count);
}

/* `inputs` are the state, the scanned inputs and what the graph reads from outside. */
static void scan_over(const subgraph *body, dg_tensor **inputs, dg_tensor **outputs)
{
    const onnx_call *call = body->call;
    dg_tensor **scanned = inputs + body->state_count;
    int scanned_count = body->graph->inputs.count - body->state_count;
    for (int i = 0; i < scanned_count; i++)
        scanned[i] = scanned_input(call, scanned[i], i);
    dg_tensors captured = {scanned_count + body->graph->outer_values.count, scanned};
    dg_tensor **results = new_list(call->output_count);
    region_loop(common_length(scanned, scanned_count), (dg_tensors){body->state_count, inputs},
                &(region_body){trace_scan_iteration, body, captured, call->output_count + 1},
                results);
    for (int i = 0; i < body->scan_output_count; i++)
        results[i] = scanned_output(call, results[i], i);
    rotate_list(outputs, results, body->scan_output_count, call->output_count);
}

static void trace_batch_row(const void *context, sym row, dg_tensor **inputs, dg_tensor **outputs)
{
    const subgraph *body = context;
    take_rows(inputs, 0, body->graph->inputs.count, row);
    scan_over(body, inputs, outputs);
}

/* In opset 8 the first input holds lengths, and every other has a batch axis. */
static void scan(onnx_call *call)
{
    bool has_batch = call->node->opset < 9;
    if (has_batch && optional_input(call, 0))
        refuse(call, "sequence_lens");
    int count = call->input_count - has_batch;
    subgraph body = subgraph_of(call, "body", count, call->output_count);
    count_outputs(&body, count - (int)positive_attribute(call, "num_scan_inputs"));
    dg_tensors captured = onnx_outer_values(call, body.graph);
    dg_tensor **inputs = new_list(count + captured.count);
    for (int i = 0; i < count; i++)
        inputs[i] = input(call, has_batch + i);
    copy_list(inputs + count, captured.items, captured.count);
    if (!has_batch) {
        scan_over(&body, inputs, call->outputs);
        return;
    }
    region_body rows = {
        trace_batch_row, &body, {count + captured.count, inputs}, call->output_count + 1};
    region_loop(common_length(inputs, count), (dg_tensors){0}, &rows, call->outputs);
}

const onnx_op onnx_control[] = {
    {"If", branch, 1, .attributes = "then_branch else_branch"},
    {"Loop", loop, ANY_NUMBER, "body", .takes_sequences = true},
    {"Scan", scan, ANY_NUMBER,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     .since = 8},
    {0},
};
