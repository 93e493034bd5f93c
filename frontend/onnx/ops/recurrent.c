/* Recurrent layers, as loops over the sequence. */
#include "frontend/onnx/ops/activations.h"
#include "frontend/onnx/ops/quantised.h"
#include "frontend/ops/control/region.h"

/* The inputs, named as in ONNX: W weights the input X, and R the hidden state. */
enum {
    X,
    W,
    R,
    BIAS,
    LENGTHS,
    INITIAL_HIDDEN,
    INITIAL_CELL,
    PEEPHOLES,
    W_SCALE, /* From here on, only if the weights are quantised. */
    W_ZERO_POINT,
    R_SCALE,
    R_ZERO_POINT
};

/* The tensors of one direction. Only the first two are always there. */
enum {
    PROJECTED,  /* [steps, batch, gates * width] */
    RECURRENCE, /* [gates * width, width] */
    RECURRENCE_BIAS,
    RECURRENCE_SCALE,
    RECURRENCE_ZERO_POINT,
    PEEPHOLE_WEIGHTS,
    ROW_LENGTHS,
    LAYER_TENSOR_COUNT
};

#define MAX_ACTIVATIONS 3

/* One direction of a layer. */
typedef struct layer {
    const onnx_call *call;
    const struct cell_kind *kind;
    bool is_backwards;
    activation activations[MAX_ACTIVATIONS];
    dg_tensor *tensors[LAYER_TENSOR_COUNT];
} layer;

/* The hidden state, and for an LSTM the cell. */
typedef struct state {
    dg_tensor *parts[2];
} state;

typedef struct cell_kind {
    int gates;
    int state_count;
    int activation_count;
    const char *activations[MAX_ACTIVATIONS];
    /* `projected` is the step's input times W, plus its bias: [batch, gates * width]. */
    state (*step)(const layer *self, dg_tensor *projected, state before);
} cell_kind;

/* Slices `count` gates from an axis, starting at gate `first`. Returns NULL if `x` is NULL. */
static dg_tensor *gates_of(const layer *self, dg_tensor *x, int axis, int first, int count)
{
    sym width = size_of(self->tensors[RECURRENCE], 1);
    return x ? dg_narrow(x, axis, sym_scale(width, first), sym_scale(width, count)) : NULL;
}

/* As dg_linear. If the weight has a scale, `x` is quantised too. */
static dg_tensor *projection(dg_tensor *x, quantised weight, dg_tensor *bias)
{
    if (!weight.scale)
        return dg_linear(x, weight.values, bias);
    weight.values = dg_transpose(weight.values, 0, 1);
    return dequantised_matmul(dynamically_quantised(x, false), weight, bias);
}

/* Only an LSTM is quantised, and it takes all its gates at once. */
static dg_tensor *hidden_projection(const layer *self, dg_tensor *hidden, int first, int count)
{
    quantised weight = {gates_of(self, self->tensors[RECURRENCE], 0, first, count),
                        self->tensors[RECURRENCE_SCALE], self->tensors[RECURRENCE_ZERO_POINT]};
    return projection(hidden, weight,
                      gates_of(self, self->tensors[RECURRENCE_BIAS], 0, first, count));
}

/* Clips `x` if the node has `clip`, and applies the layer's activation with this index. */
static dg_tensor *activate_gate(const layer *self, int index, dg_tensor *x)
{
    double limit = float_attribute(self->call, "clip", 0);
    return activated(&self->activations[index],
                     limit > 0 ? dg_clamp(x, dg_float(-limit), dg_float(limit)) : x);
}

static state rnn_step(const layer *self, dg_tensor *projected, state before)
{
    return (state){{activate_gate(
        self, 0, dg_add(projected, hidden_projection(self, before.parts[0], 0, 1)))}};
}

static state gru_step(const layer *self, dg_tensor *projected, state before)
{
    dg_tensor *hidden = before.parts[0];
    dg_tensor *both = activate_gate(
        self, 0, dg_add(gates_of(self, projected, 1, 0, 2), hidden_projection(self, hidden, 0, 2)));
    dg_tensor *update = gates_of(self, both, 1, 0, 1);
    dg_tensor *reset = gates_of(self, both, 1, 1, 1);
    dg_tensor *carried = flag_attribute(self->call, "linear_before_reset", false)
                             ? dg_mul(reset, hidden_projection(self, hidden, 2, 1))
                             : hidden_projection(self, dg_mul(reset, hidden), 2, 1);
    dg_tensor *candidate =
        activate_gate(self, 1, dg_add(gates_of(self, projected, 1, 2, 1), carried));
    return (state){
        {dg_add(dg_mul(dg_sub(dg_float(1), update), candidate), dg_mul(update, hidden))}};
}

enum {
    INPUT_GATE,
    OUTPUT_GATE,
    FORGET_GATE,
    CELL_GATE
};

static dg_tensor *peephole_gate(const layer *self, dg_tensor *sums, int which, dg_tensor *cell)
{
    dg_tensor *x = gates_of(self, sums, 1, which, 1);
    if (self->tensors[PEEPHOLE_WEIGHTS])
        x = dg_add(x, dg_mul(gates_of(self, self->tensors[PEEPHOLE_WEIGHTS], 0, which, 1), cell));
    return activate_gate(self, 0, x);
}

static state lstm_step(const layer *self, dg_tensor *projected, state before)
{
    dg_tensor *sums = dg_add(projected, hidden_projection(self, before.parts[0], 0, 4));
    dg_tensor *cell = before.parts[1];
    dg_tensor *input_gate = peephole_gate(self, sums, INPUT_GATE, cell);
    dg_tensor *forget_gate = flag_attribute(self->call, "input_forget", false)
                                 ? dg_sub(dg_float(1), input_gate)
                                 : peephole_gate(self, sums, FORGET_GATE, cell);
    dg_tensor *candidate = activate_gate(self, 1, gates_of(self, sums, 1, CELL_GATE, 1));
    cell = dg_add(dg_mul(forget_gate, cell), dg_mul(input_gate, candidate));
    dg_tensor *output_gate = peephole_gate(self, sums, OUTPUT_GATE, cell);
    return (state){{dg_mul(output_gate, activated(&self->activations[2], cell)), cell}};
}

/* Swaps the first two axes if the node's layout has the batch first. */
static dg_tensor *time_major(const onnx_call *call, dg_tensor *x)
{
    return flag_attribute(call, "layout", false) ? dg_transpose(x, 0, 1) : x;
}

/* The loop's body. It outputs the hidden state if the node wants the whole sequence, and then the
 * next state. */
static void trace_step(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    layer self = *(const layer *)context;
    int state_count = self.kind->state_count;
    memcpy((void *)self.tensors, (const void *)(inputs + state_count), sizeof self.tensors);
    dg_tensor *projected = self.tensors[PROJECTED];
    sym step =
        self.is_backwards ? sym_sub(sym_offset(size_of(projected, 0), -1), iteration) : iteration;
    state now = {{inputs[0], inputs[state_count - 1]}};
    state next = self.kind->step(&self, dg_select(projected, 0, step), now);
    dg_tensor *lengths = self.tensors[ROW_LENGTHS];
    dg_tensor *is_live = lengths ? dg_gt(lengths, dg_integer(step)) : NULL;
    if (wants_output(self.call, 0))
        *outputs++ = is_live ? dg_where(is_live, next.parts[0], dg_float(0)) : next.parts[0];
    for (int i = 0; i < state_count; i++)
        outputs[i] = is_live ? dg_where(is_live, next.parts[i], now.parts[i]) : next.parts[i];
}

/* Each activation that has parameters takes the next values of activation_alpha and
 * activation_beta. */
static void read_activations(layer *self, int direction)
{
    const onnx_attribute *names = typed_attribute(self->call, "activations", ATTRIBUTE_STRINGS);
    const onnx_attribute *lists[] = {
        typed_attribute(self->call, "activation_alpha", ATTRIBUTE_FLOATS),
        typed_attribute(self->call, "activation_beta", ATTRIBUTE_FLOATS)};
    int count = self->kind->activation_count;
    if (names && names->strings.count < (direction + 1) * count)
        malformed(self->call, "has too few activations");
    int used[2] = {0};
    for (int name_index = 0; name_index < (direction + 1) * count; name_index++) {
        activation *current = &self->activations[name_index % count];
        *current =
            activation_named(self->call, names ? names->strings.items[name_index]
                                               : self->kind->activations[name_index % count]);
        for (int i = 0; i < COUNT_OF(lists); i++) {
            if (i < current->parameter_count && lists[i] && used[i] < lists[i]->floats.count)
                current->parameters[i] = lists[i]->floats.items[used[i]++];
        }
    }
}

/* One direction's part of an input that may be left out. */
static dg_tensor *direction_input(const onnx_call *call, int index, int direction)
{
    return optional_input(call, index) ? dg_select(input(call, index), 0, direction) : NULL;
}

/* The sequence lengths, as [batch, 1]. Gathering them from an iota checks that each is in range. */
static dg_tensor *lengths_within(const onnx_call *call, const dg_tensor *x)
{
    require_sizes(input(call, LENGTHS), DG_SHAPE(size_of(x, 1)), "the sequences' lengths");
    dg_tensor *valid = iota_along(sym_offset(size_of(x, 0), 1), 0, 2);
    return dg_embedding(valid, input(call, LENGTHS));
}

/* Computes the node's outputs for one direction, starting from the state `initial`. */
static void run_direction(layer self, int direction, dg_tensor *x, const state *initial,
                          dg_tensor **results)
{
    const onnx_call *call = self.call;
    int gates = self.kind->gates;
    read_activations(&self, direction);
    dg_tensor *bias = direction_input(call, BIAS, direction);
    self.tensors[RECURRENCE] = direction_input(call, R, direction);
    self.tensors[RECURRENCE_BIAS] = gates_of(&self, bias, 0, gates, gates);
    self.tensors[PEEPHOLE_WEIGHTS] = direction_input(call, PEEPHOLES, direction);
    self.tensors[RECURRENCE_SCALE] = direction_input(call, R_SCALE, direction);
    self.tensors[RECURRENCE_ZERO_POINT] = direction_input(call, R_ZERO_POINT, direction);
    quantised weight = {direction_input(call, W, direction),
                        direction_input(call, W_SCALE, direction),
                        direction_input(call, W_ZERO_POINT, direction)};
    self.tensors[PROJECTED] =
        padded_if_empty(projection(x, weight, gates_of(&self, bias, 0, 0, gates)), 0);
    dg_tensor *lengths = optional_input(call, LENGTHS) ? lengths_within(call, x) : NULL;
    self.tensors[ROW_LENGTHS] = lengths;

    int count = self.kind->state_count;
    state first = {0};
    for (int i = 0; i < count; i++)
        first.parts[i] = dg_select(initial->parts[i], 0, direction);
    bool wants_sequence = wants_output(call, 0);
    region_body body = {
        trace_step, &self, {LAYER_TENSOR_COUNT, self.tensors}, wants_sequence + count + 1};
    region_loop(size_of(x, 0), (dg_tensors){count, first.parts}, &body, results + !wants_sequence);
    if (wants_sequence && self.is_backwards)
        results[0] = dg_flip(results[0], DG_AXES(0));
    /* The final state of an empty sequence is zero, as in ONNX Runtime. */
    for (int i = 1; i <= count; i++) {
        dg_tensor *steps = lengths ? lengths : dg_integer(size_of(x, 0));
        results[i] = dg_where(dg_gt(steps, dg_integer(0)), results[i], dg_float(0));
    }
}

enum {
    FORWARDS,
    BACKWARDS,
    BOTH_WAYS
};

static void recurrent_op(onnx_call *call, const cell_kind *kind)
{
    int way = choice_attribute(call, "direction", "forward reverse bidirectional");
    int directions = way == BOTH_WAYS ? 2 : 1;
    dg_tensor *x = time_major(call, input_of_rank(call, X, 3, 3));
    sym width = onnx_find_attribute(call, "hidden_size")
                    ? sym_const(positive_attribute(call, "hidden_size"))
                    : size_of(input(call, R), 2);
    sym all_gates = sym_scale(width, kind->gates);
    require_sizes(input(call, W), DG_SHAPE(directions, all_gates, size_of(x, 2)), "the weights");
    require_sizes(input(call, R), DG_SHAPE(directions, all_gates, width), "the recurrence");
    if (optional_input(call, BIAS))
        require_sizes(input(call, BIAS), DG_SHAPE(directions, sym_scale(all_gates, 2)), "the bias");
    if (optional_input(call, PEEPHOLES))
        require_sizes(input(call, PEEPHOLES), DG_SHAPE(directions, sym_scale(width, 3)),
                      "the peepholes");
    state initial = {0};
    for (int i = 0; i < kind->state_count; i++) {
        dg_tensor *initial_input = optional_input(call, INITIAL_HIDDEN + i);
        dg_shape sizes = DG_SHAPE(directions, size_of(x, 1), width);
        initial.parts[i] =
            initial_input ? time_major(call, initial_input) : dg_zeros(sizes, x->dtype);
        require_sizes(initial.parts[i], sizes, "the initial state");
    }

    dg_tensor *results[2][3] = {0};
    for (int i = 0; i < directions; i++)
        run_direction((layer){call, kind, .is_backwards = way == BACKWARDS || i == 1}, i, x,
                      &initial, results[i]);
    for (int i = !wants_output(call, 0); i <= kind->state_count; i++) {
        dg_tensor *both[] = {results[0][i], results[1][i]};
        dg_tensor *y = dg_stack(((dg_tensors){directions, both}), i == 0);
        call->outputs[i] = flag_attribute(call, "layout", false) ? move_axis(y, -2, 0) : y;
    }
}

static void rnn(onnx_call *call)
{
    recurrent_op(call, &(cell_kind){1, 1, 1, {"Tanh"}, rnn_step});
}

static void gru(onnx_call *call)
{
    recurrent_op(call, &(cell_kind){3, 1, 2, {"Sigmoid", "Tanh"}, gru_step});
}

static void lstm(onnx_call *call)
{
    recurrent_op(call, &(cell_kind){4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
}

/* DynamicQuantizeLSTM's weights have the gates on their last axis, so they are transposed. */
static void quantised_lstm(onnx_call *call)
{
    for (int index = W_SCALE; index <= R_ZERO_POINT; index++) {
        dg_tensor *parameter = input_of_rank(call, index, 1, 2);
        dg_shape sizes = DG_SHAPE(size_of(input_of_rank(call, W, 3, 3), 0));
        if (rank_of(parameter) == 2)
            shape_append(&sizes, size_of(input(call, W), 2));
        require_sizes(parameter, sizes, "a scale or zero point");
    }
    for (int index = W; index <= R; index++)
        call->inputs[index] = dg_transpose(input_of_rank(call, index, 3, 3), 1, 2);
    lstm(call);
}

#define ATTRIBUTES "activation_alpha activation_beta activations clip direction hidden_size layout"

const onnx_op onnx_recurrent[] = {
    {"RNN", rnn, 6, ATTRIBUTES, .since = 7, .widens = true},
    {"GRU", gru, 6, ATTRIBUTES " linear_before_reset", .since = 7, .widens = true},
    {"LSTM", lstm, 8, ATTRIBUTES " input_forget", .since = 7, .widens = true},
    {"com.microsoft::DynamicQuantizeLSTM", quantised_lstm, R_ZERO_POINT + 1,
     .attributes = ATTRIBUTES " input_forget"},
    {0},
};
