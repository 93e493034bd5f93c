/* PyTorch's recurrent layers. Each direction of a layer is a loop over the sequence. */
#include "frontend/ops/control/region.h"
#include "frontend/ops/family.h"

enum {
    INPUT,
    STATES, /* The hidden state, and for an LSTM the cell: [layers * directions, batch, width]. */
    PARAMETERS,
    CELL,
    HAS_BIASES,
    LAYERS,
    BIDIRECTIONAL,
    BATCH_FIRST,
    DROPOUT
};

typedef enum cell_kind {
    TANH_CELL,
    RELU_CELL,
    GRU_CELL,
    LSTM_CELL,
} cell_kind;

/* What a step reads besides its state. The last two may be NULL. */
enum {
    PROJECTED, /* The whole input times its weight: [steps, batch, gates * width]. */
    HIDDEN_WEIGHT,
    HIDDEN_BIAS,
    OUTPUT_PROJECTION,
    STEP_TENSOR_COUNT
};

typedef struct direction {
    cell_kind kind;
    bool is_backwards;
} direction;

static int state_count(cell_kind kind)
{
    return kind == LSTM_CELL ? 2 : 1;
}

static dg_tensor *gate(dg_tensor *gates, int index, const dg_tensor *state)
{
    sym width = size_of(state, 1);
    return dg_narrow(gates, 1, sym_scale(width, index), width);
}

/* The gates are reset, update and new. */
static dg_tensor *gru_step(dg_tensor *input_projection, dg_tensor *hidden_projection,
                           dg_tensor *hidden)
{
    dg_tensor *sums = dg_add(input_projection, hidden_projection);
    dg_tensor *reset_hidden =
        dg_mul(dg_sigmoid(gate(sums, 0, hidden)), gate(hidden_projection, 2, hidden));
    dg_tensor *candidate = dg_tanh(dg_add(gate(input_projection, 2, hidden), reset_hidden));
    return dg_add(dg_mul(dg_sub(hidden, candidate), dg_sigmoid(gate(sums, 1, hidden))), candidate);
}

/* The gates are input, forget, cell and output. Updates the cell, and gives the hidden state. */
static dg_tensor *lstm_step(dg_tensor *sums, dg_tensor **cell)
{
    dg_tensor *gated_input =
        dg_mul(dg_sigmoid(gate(sums, 0, *cell)), dg_tanh(gate(sums, 2, *cell)));
    *cell = dg_add(dg_mul(dg_sigmoid(gate(sums, 1, *cell)), *cell), gated_input);
    return dg_mul(dg_sigmoid(gate(sums, 3, *cell)), dg_tanh(*cell));
}

/* The loop's body. It outputs the hidden state to collect, and then the next state. */
static void take_step(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    const direction *self = context;
    dg_tensor **tensors = inputs + state_count(self->kind);
    sym last = sym_offset(size_of(tensors[PROJECTED], 0), -1);
    dg_tensor *input_projection =
        dg_select(tensors[PROJECTED], 0, self->is_backwards ? sym_sub(last, iteration) : iteration);
    dg_tensor *hidden_projection =
        dg_linear(inputs[0], tensors[HIDDEN_WEIGHT], tensors[HIDDEN_BIAS]);
    dg_tensor *hidden = NULL;
    if (self->kind == LSTM_CELL) {
        outputs[2] = inputs[1];
        hidden = lstm_step(dg_add(input_projection, hidden_projection), &outputs[2]);
    } else if (self->kind == GRU_CELL) {
        hidden = gru_step(input_projection, hidden_projection, inputs[0]);
    } else {
        hidden = dg_add(input_projection, hidden_projection);
        hidden = self->kind == TANH_CELL ? dg_tanh(hidden) : dg_relu(hidden);
    }
    if (tensors[OUTPUT_PROJECTION])
        hidden = dg_linear(hidden, tensors[OUTPUT_PROJECTION], NULL);
    outputs[0] = outputs[1] = hidden;
}

/* Converts between the call's layout and the time-major one. */
static dg_tensor *time_major(const op_call *call, dg_tensor *x)
{
    return op_int(call, BATCH_FIRST) ? dg_transpose(x, 0, 1) : x;
}

static int directions_of(const op_call *call)
{
    return op_int(call, BIDIRECTIONAL) ? 2 : 1;
}

/* Each direction of each layer has two weights, perhaps two biases, and perhaps a projection. */
static int parameters_per_direction(const op_call *call)
{
    return call->args[PARAMETERS].tensors.count / op_int(call, LAYERS) / directions_of(call);
}

static void check_recurrent(op_call *call)
{
    cell_kind kind = (cell_kind)op_int(call, CELL);
    dg_tensors states = call->args[STATES].tensors;
    int count = call->args[PARAMETERS].tensors.count;
    if (op_int(call, CELL) < TANH_CELL || kind > LSTM_CELL || states.count != state_count(kind))
        raise_error(DG_ERROR_ARGUMENT, "the cell must be 0 for tanh, 1 for relu or 2 for a GRU, "
                                       "with one state, or 3 for an LSTM, with two");
    int layers = op_int(call, LAYERS);
    int projection_count =
        layers > 0 ? parameters_per_direction(call) - (op_int(call, HAS_BIASES) ? 4 : 2) : -1;
    if (projection_count < 0 || projection_count > (kind == LSTM_CELL) ||
        count % (layers * directions_of(call)) != 0)
        raise_error(DG_ERROR_ARGUMENT, "%d parameters do not make %d layers", count, layers);
    expect_rank(call, INPUT, 3);
    const dg_tensor *x = time_major(call, call->args[INPUT].tensor);
    expect_dtype(call, "an input", x->dtype, FLOATS);
    dg_tensors operands = op_operands(call);
    for (int i = 0; i < operands.count; i++)
        expect_unpromoted(call, operands.items[i]->dtype, x->dtype);
    SYM_REQUIRE(sym_gt(size_of(x, 0), sym_const(0)), "a sequence must have at least one step");
    for (int i = 0; i < states.count; i++) {
        sym width = size_of(states.items[i], -1);
        require_sizes(states.items[i], DG_SHAPE(layers * directions_of(call), size_of(x, 1), width),
                      "the initial state");
    }
    call->result_count = 1 + states.count;
}

/* `index` counts the directions of all layers. The results are the output and the last state. */
static void run_direction(const op_call *call, int index, dg_tensor *x, dg_tensor **results)
{
    direction self = {(cell_kind)op_int(call, CELL), index % directions_of(call) == 1};
    int parameter_count = parameters_per_direction(call);
    dg_tensor *const *parameters =
        call->args[PARAMETERS].tensors.items + ((ptrdiff_t)index * parameter_count);
    bool has_biases = op_int(call, HAS_BIASES);
    dg_tensor *tensors[STEP_TENSOR_COUNT] = {
        [PROJECTED] =
            dg_linear(x, widened(parameters[0]), has_biases ? widened(parameters[2]) : NULL),
        [HIDDEN_WEIGHT] = widened(parameters[1]),
        [HIDDEN_BIAS] = has_biases ? widened(parameters[3]) : NULL,
        [OUTPUT_PROJECTION] =
            parameter_count % 2 ? widened(parameters[parameter_count - 1]) : NULL};
    int count = state_count(self.kind);
    dg_tensor *initial[2];
    for (int i = 0; i < count; i++)
        initial[i] = widened(dg_select(call->args[STATES].tensors.items[i], 0, index));
    region_body body = {take_step, &self, {STEP_TENSOR_COUNT, tensors}, count + 2};
    region_loop(size_of(x, 0), (dg_tensors){count, initial}, &body, results);
    if (self.is_backwards)
        results[0] = dg_flip(results[0], DG_AXES(0));
}

static dg_tensor *with_dropout(dg_tensor *x, double ratio)
{
    if (!(ratio >= 0 && ratio <= 1))
        raise_error(DG_ERROR_SHAPE, "the dropout must be from 0 to 1, not %g", ratio);
    dg_tensor *uniforms = op_random(RANDOM_UNIFORM, sizes_of(x), x->dtype, NULL);
    return times(dg_mul(x, dg_ge(uniforms, dg_float(ratio))), ratio < 1 ? 1 / (1 - ratio) : 0);
}

static void compose_recurrent(const op_call *call, dg_tensor **results)
{
    int directions = directions_of(call);
    dg_tensor *x = widened(time_major(call, call->args[INPUT].tensor));
    VEC(dg_tensor *) finals[2] = {0};
    for (int layer = 0; layer < op_int(call, LAYERS); layer++) {
        dg_tensor *outputs[2];
        if (layer > 0 && call->args[DROPOUT].real != 0)
            x = with_dropout(x, call->args[DROPOUT].real);
        for (int direction_index = 0; direction_index < directions; direction_index++) {
            dg_tensor *result[3];
            run_direction(call, (layer * directions) + direction_index, x, result);
            outputs[direction_index] = result[0];
            for (int i = 1; i < call->result_count; i++)
                VEC_PUSH(scratch(), &finals[i - 1], result[i]);
        }
        x = dg_cat(((dg_tensors){directions, outputs}), 2);
    }
    results[0] = converted(time_major(call, x), op_dtype(call, INPUT));
    for (int i = 1; i < call->result_count; i++) {
        dg_tensors parts = {finals[i - 1].count, finals[i - 1].items};
        results[i] = converted(dg_stack(parts, 0), op_dtype(call, INPUT));
    }
}

static const op_def recurrent_op = {
    .name = "dimguard::recurrent",
    .signature = "(Tensor input, Tensor[] hx, Tensor[] params, int cell, bool has_biases, "
                 "int num_layers, bool bidirectional, bool batch_first, float dropout) -> Tensor[]",
    .check = check_recurrent,
    .compose = compose_recurrent,
    .samples =
        "float32[3,1,1] (float32[1,1,1]) (float32[1,1],float32[1,1]) 0 False 1 False False 0.0",
};

op_family recurrent_ops = {&recurrent_op, NULL};
