/* Control flow. A branch on sizes becomes a guard, one on data is predicated, and a loop is
 * unrolled. */
#include "frontend/onnx/predication.h"

/* Every turn runs, even those after the data has ended the loop. */
#define MOST_TURNS_ON_DATA 256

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

static bool is_on_data(dg_tensor *condition)
{
    return condition->dtype == DG_BOOL && !trace_ints_are_backed(condition);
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
    if (!is_on_data(input(call, 0))) {
        onnx_replay_inner(call, holds(call, input(call, 0)) ? yes : no, NULL, call->outputs);
        return;
    }
    dg_tensor *condition = as_scalar(input(call, 0));
    dg_tensor **otherwise = ARENA_ARRAY(scratch(), dg_tensor *, call->output_count);
    replay_speculatively(call, yes, NULL, call->outputs);
    replay_speculatively(call, no, NULL, otherwise);
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] = chosen_by(call, condition, call->outputs[i], otherwise[i]);
}

/* What each turn gave, along a new first axis. */
static dg_tensor *stacked(const onnx_call *call, const tensor_vec *turns)
{
    if (turns->count == 0)
        refuse(call, "outputs from no turns at all");
    return dg_stack(((dg_tensors){turns->count, turns->items}), 0);
}

/* A turn that the data may have ruled out. It changes the condition and the state only if not. */
static void speculative_turn(const onnx_call *call, const onnx_graph *body, dg_tensor **results)
{
    dg_tensor *goes_on = as_scalar(call->inputs[1]);
    replay_speculatively(call, body, call->inputs, results);
    results[0] = dg_logical_and(goes_on, as_scalar(results[0]));
    for (int i = 1; i + 1 < call->input_count; i++)
        results[i] = chosen_by(call, goes_on, results[i], call->inputs[i + 1]);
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
    dg_tensor *turns_taken = NULL; /* Counted once the data has a say. */
    for (int64_t turn = 0; turn < most_turns; turn++) {
        given[0] = size_tensor(sym_const(turn), DG_INT64);
        if (turns_taken || (may_stop && is_on_data(given[1]))) {
            if (most_turns > MOST_TURNS_ON_DATA)
                refuse(call, "a condition that depends on data, and no trip count of at most %d,",
                       MOST_TURNS_ON_DATA);
            turns_taken = dg_add(turns_taken ? turns_taken : given[0], as_scalar(given[1]));
            speculative_turn(call, body, results);
        } else if (!may_stop || holds(call, given[1])) {
            onnx_replay_inner(call, body, given, results);
        } else {
            break;
        }
        memcpy((void *)(given + 1), (const void *)results,
               sizeof *given * (size_t)(state_count + 1));
        for (int i = state_count; i < call->output_count; i++)
            VEC_PUSH(scratch(), &collected[i], results[i + 1]);
    }
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] = i < state_count ? input(call, i + 2) : stacked(call, &collected[i]);
    sym taken =
        turns_taken && state_count < call->output_count ? int_in(turns_taken) : sym_const(0);
    for (int i = state_count; turns_taken && i < call->output_count; i++)
        call->outputs[i] = dg_narrow(call->outputs[i], 0, 0, taken);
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
