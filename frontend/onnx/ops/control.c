/* Control flow that sizes decide. A branch becomes a guard, and a loop is unrolled. */
#include "frontend/onnx/translate.h"

typedef VEC(dg_tensor *) tensor_vec;

static const onnx_graph *body_of(const onnx_call *call, const char *name, int input_count,
                                 int output_count)
{
    const onnx_attribute *attribute = typed_attribute(call, name, ATTRIBUTE_GRAPH);
    if (!attribute)
        malformed(call, "lacks the attribute %s", name);
    const onnx_graph *graph = attribute->graph;
    if (graph->inputs.count != input_count || graph->outputs.count != output_count)
        malformed(call, "needs a %s with %d inputs and %d outputs", name, input_count,
                  output_count);
    return graph;
}

static sym known_from_sizes(const onnx_call *call, dg_tensor *value, const char *role)
{
    if (dtype_is_float(value->dtype))
        raise_error(DG_ERROR_DTYPE, "%s must not be a float", role);
    if (!trace_ints_are_backed(value))
        refuse(call, "%s that depends on data", role);
    return int_in(value);
}

static bool holds(const onnx_call *call, dg_tensor *condition)
{
    sym value = known_from_sizes(call, condition, "a condition");
    return sym_branch(sym_ne(value, sym_const(0)), "the model branches on it");
}

static void branch(onnx_call *call)
{
    const onnx_graph *yes = body_of(call, "then_branch", 0, call->output_count);
    const onnx_graph *no = body_of(call, "else_branch", 0, call->output_count);
    onnx_replay_inner(call, holds(call, input(call, 0)) ? yes : no, NULL, call->outputs);
}

/* What each turn gave, along a new first axis. */
static dg_tensor *stacked(const onnx_call *call, const tensor_vec *turns)
{
    if (turns->count == 0)
        refuse(call, "outputs from no turns at all");
    return dg_stack(((dg_tensors){turns->count, turns->items}), 0);
}

/* The body takes the turn, the condition and the state, and gives the condition, the state and the
 * values to collect. */
static void loop(onnx_call *call)
{
    int state_count = call->input_count - 2;
    if (state_count < 0 || call->output_count < state_count)
        malformed(call, "has too few inputs or outputs");
    const onnx_graph *body = body_of(call, "body", call->input_count, call->output_count + 1);
    int64_t most_turns = INT64_MAX;
    if (optional_input(call, 0))
        most_turns = sym_specialize(known_from_sizes(call, input(call, 0), "a trip count"),
                                    "the loop is unrolled");
    bool may_stop = optional_input(call, 1) != NULL;
    dg_tensor **given = call->inputs;
    dg_tensor **results = ARENA_ARRAY(scratch(), dg_tensor *, call->output_count + 1);
    tensor_vec *collected = ARENA_ARRAY(scratch(), tensor_vec, call->output_count);
    if (!may_stop)
        given[1] = size_tensor(sym_const(1), DG_BOOL);
    for (int64_t turn = 0; turn < most_turns && (!may_stop || holds(call, given[1])); turn++) {
        given[0] = size_tensor(sym_const(turn), DG_INT64);
        onnx_replay_inner(call, body, given, results);
        memcpy((void *)(given + 1), (const void *)results,
               sizeof *given * (size_t)(state_count + 1));
        for (int i = state_count; i < call->output_count; i++)
            VEC_PUSH(scratch(), &collected[i], results[i + 1]);
    }
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] = i < state_count ? input(call, i + 2) : stacked(call, &collected[i]);
}

static int64_t listed_or_zero(const onnx_call *call, const char *name, int index)
{
    const onnx_attribute *list = typed_attribute(call, name, ATTRIBUTE_INTS);
    if (list && index >= list->ints.count)
        malformed(call, "has too few %s", name);
    return list ? list->ints.items[index] : 0;
}

/* A scanned input with its axis first, in the order in which it is read. */
static dg_tensor *scanned_input(const onnx_call *call, int state_count, int index)
{
    dg_tensor *x = input(call, state_count + index);
    x = move_axis(x, tensor_wrap_axis(listed_or_zero(call, "scan_input_axes", index), rank_of(x)),
                  0);
    return listed_or_zero(call, "scan_input_directions", index) ? dg_flip(x, DG_AXES(0)) : x;
}

static dg_tensor *scanned_output(const onnx_call *call, const tensor_vec *turns, int index)
{
    dg_tensor *y = stacked(call, turns);
    if (listed_or_zero(call, "scan_output_directions", index))
        y = dg_flip(y, DG_AXES(0));
    return move_axis(y, 0,
                     tensor_wrap_axis(listed_or_zero(call, "scan_output_axes", index), rank_of(y)));
}

static void scan(onnx_call *call)
{
    int scanned_count = (int)positive_attribute(call, "num_scan_inputs");
    int state_count = call->input_count - scanned_count;
    if (state_count < 0 || call->output_count < state_count)
        malformed(call, "has too few inputs or outputs");
    const onnx_graph *body = body_of(call, "body", call->input_count, call->output_count);
    dg_tensor **scanned = ARENA_ARRAY(scratch(), dg_tensor *, scanned_count);
    for (int i = 0; i < scanned_count; i++) {
        scanned[i] = scanned_input(call, state_count, i);
        SYM_REQUIRE(sym_eq(size_of(scanned[i], 0), size_of(scanned[0], 0)),
                    "the scanned inputs must have one length");
    }
    int64_t turns = sym_specialize(size_of(scanned[0], 0), "the scan is unrolled");
    tensor_vec *collected = ARENA_ARRAY(scratch(), tensor_vec, call->output_count);
    for (int64_t turn = 0; turn < turns; turn++) {
        for (int i = 0; i < scanned_count; i++)
            call->inputs[state_count + i] = dg_select(scanned[i], 0, turn);
        onnx_replay_inner(call, body, call->inputs, call->outputs);
        memcpy((void *)call->inputs, (const void *)call->outputs,
               sizeof *scanned * (size_t)state_count);
        for (int i = state_count; i < call->output_count; i++)
            VEC_PUSH(scratch(), &collected[i], call->outputs[i]);
    }
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] =
            i < state_count ? input(call, i) : scanned_output(call, &collected[i], i - state_count);
}

const onnx_op onnx_control[] = {
    {"If", branch, 1, .attributes = "then_branch else_branch"},
    {"Loop", loop, ANY_NUMBER, "body", .takes_sequences = true},
    {"Scan", scan, ANY_NUMBER,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     .since = 9},
    {0},
};
