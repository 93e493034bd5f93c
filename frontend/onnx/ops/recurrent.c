/* Recurrent layers, unrolled over a sequence whose length is therefore specialised. */
#include "frontend/onnx/translate.h"

#include <strings.h>

#define MOST_STEPS 4096

enum {
    X,
    W,
    R,
    BIAS,
    LENGTHS,
    INITIAL_HIDDEN,
    INITIAL_CELL,
    PEEPHOLES
};

/* One direction of a layer. */
typedef struct layer {
    const onnx_call *call;
    const struct cell_kind *kind;
    int direction;
    sym width;
    dg_tensor *recurrence; /* [gates * width, width] */
    dg_tensor *recurrence_bias;
} layer;

/* The hidden state, and for an LSTM the cell. */
typedef struct state {
    dg_tensor *parts[2];
} state;

typedef struct cell_kind {
    int gates;
    int state_count;
    int activation_count;
    const char *activations[3];
    /* `given` is the step's input, already projected: [batch, gates * width]. */
    state (*step)(const layer *self, dg_tensor *given, state before);
} cell_kind;

/* `count` gates' worth of an axis. NULL stays NULL. */
static dg_tensor *gates_of(const layer *self, dg_tensor *x, int axis, int first, int count)
{
    return x ? dg_narrow(x, axis, sym_scale(self->width, first), sym_scale(self->width, count))
             : NULL;
}

static dg_tensor *recurring(const layer *self, dg_tensor *hidden, int first, int count)
{
    return dg_linear(hidden, gates_of(self, self->recurrence, 0, first, count),
                     gates_of(self, self->recurrence_bias, 0, first, count));
}

static dg_tensor *activation(const layer *self, int index, dg_tensor *x)
{
    const onnx_attribute *names = typed_attribute(self->call, "activations", ATTRIBUTE_STRINGS);
    int place = self->direction * self->kind->activation_count + index;
    if (names && place >= names->strings.count)
        malformed(self->call, "has too few activations");
    const char *name = names ? names->strings.items[place] : self->kind->activations[index];
    if (strcasecmp(name, "Sigmoid") == 0)
        return dg_sigmoid(x);
    if (strcasecmp(name, "Tanh") == 0)
        return dg_tanh(x);
    if (strcasecmp(name, "Relu") != 0)
        refuse(self->call, "the activation %s", name);
    return dg_relu(x);
}

static dg_tensor *gate(const layer *self, int index, dg_tensor *x)
{
    double limit = float_attribute(self->call, "clip", 0);
    return activation(self, index, limit > 0 ? dg_clamp(x, dg_float(-limit), dg_float(limit)) : x);
}

static state plain_step(const layer *self, dg_tensor *given, state before)
{
    return (state){{gate(self, 0, dg_add(given, recurring(self, before.parts[0], 0, 1)))}};
}

static state gru_step(const layer *self, dg_tensor *given, state before)
{
    dg_tensor *hidden = before.parts[0];
    dg_tensor *both =
        gate(self, 0, dg_add(gates_of(self, given, 1, 0, 2), recurring(self, hidden, 0, 2)));
    dg_tensor *update = gates_of(self, both, 1, 0, 1);
    dg_tensor *reset = gates_of(self, both, 1, 1, 1);
    dg_tensor *carried = flag_attribute(self->call, "linear_before_reset", false)
                             ? dg_mul(reset, recurring(self, hidden, 2, 1))
                             : recurring(self, dg_mul(reset, hidden), 2, 1);
    dg_tensor *fresh = gate(self, 1, dg_add(gates_of(self, given, 1, 2, 1), carried));
    return (state){{dg_add(dg_mul(dg_sub(dg_float(1), update), fresh), dg_mul(update, hidden))}};
}

enum {
    INPUT_GATE,
    OUTPUT_GATE,
    FORGET_GATE,
    CELL_GATE
};

static dg_tensor *peeping_gate(const layer *self, dg_tensor *sums, int which, dg_tensor *cell)
{
    dg_tensor *x = gates_of(self, sums, 1, which, 1);
    if (optional_input(self->call, PEEPHOLES)) {
        dg_tensor *weights =
            dg_select(input_of_rank(self->call, PEEPHOLES, 2, 2), 0, self->direction);
        x = dg_add(x, dg_mul(gates_of(self, weights, 0, which, 1), cell));
    }
    return gate(self, 0, x);
}

static state lstm_step(const layer *self, dg_tensor *given, state before)
{
    dg_tensor *sums = dg_add(given, recurring(self, before.parts[0], 0, 4));
    dg_tensor *cell = before.parts[1];
    dg_tensor *admits = peeping_gate(self, sums, INPUT_GATE, cell);
    dg_tensor *keeps = flag_attribute(self->call, "input_forget", false)
                           ? dg_sub(dg_float(1), admits)
                           : peeping_gate(self, sums, FORGET_GATE, cell);
    dg_tensor *fresh = gate(self, 1, gates_of(self, sums, 1, CELL_GATE, 1));
    cell = dg_add(dg_mul(keeps, cell), dg_mul(admits, fresh));
    dg_tensor *shows = peeping_gate(self, sums, OUTPUT_GATE, cell);
    return (state){{dg_mul(shows, activation(self, 2, cell)), cell}};
}

/* Between the node's layout and the one with the batch second. */
static dg_tensor *relaid(const onnx_call *call, dg_tensor *x)
{
    return flag_attribute(call, "layout", false) ? dg_transpose(x, 0, 1) : x;
}

static state initial_state(const layer *self, sym batch, int directions)
{
    state first = {0};
    for (int i = 0; i < self->kind->state_count; i++) {
        dg_tensor *given = optional_input(self->call, INITIAL_HIDDEN + i);
        dg_shape sizes = DG_SHAPE(directions, batch, self->width);
        given = given ? relaid(self->call, given) : dg_zeros(sizes, self->recurrence->dtype);
        require_sizes(given, sizes, "the initial state");
        first.parts[i] = dg_select(given, 0, self->direction);
    }
    return first;
}

/* Gives every step's hidden state, and leaves the last state in `now`. */
static dg_tensor *unroll(const layer *self, dg_tensor *projected, bool backwards, state *now)
{
    int64_t steps = sym_specialize(size_of(projected, 0), "the recurrence is unrolled");
    if (steps < 1 || steps > MOST_STEPS)
        refuse(self->call, "a sequence outside 1 to %d steps", MOST_STEPS);
    dg_tensor *lengths = optional_input(self->call, LENGTHS);
    if (lengths)
        require_sizes(lengths, DG_SHAPE(size_of(projected, 1)), "the sequences' lengths");
    dg_tensor **shown = ARENA_ARRAY(scratch(), dg_tensor *, steps);
    for (int64_t turn = 0; turn < steps; turn++) {
        int64_t step = backwards ? steps - 1 - turn : turn;
        state next = self->kind->step(self, dg_select(projected, 0, step), *now);
        shown[step] = next.parts[0];
        if (lengths) {
            dg_tensor *is_live = dg_unsqueeze(dg_gt(lengths, dg_integer(step)), 1);
            shown[step] = dg_where(is_live, shown[step], dg_float(0));
            for (int i = 0; i < self->kind->state_count; i++)
                next.parts[i] = dg_where(is_live, next.parts[i], now->parts[i]);
        }
        *now = next;
    }
    return dg_stack(((dg_tensors){(int)steps, shown}), 0);
}

static void recur(onnx_call *call, const cell_kind *kind)
{
    int way = choice_attribute(call, "direction", "forward reverse bidirectional");
    int directions = way == 2 ? 2 : 1;
    dg_tensor *x = relaid(call, input_of_rank(call, X, 3, 3));
    sym width = onnx_find_attribute(call, "hidden_size")
                    ? sym_const(positive_attribute(call, "hidden_size"))
                    : size_of(input(call, R), 2);
    sym all_gates = sym_scale(width, kind->gates);
    require_sizes(input(call, W), DG_SHAPE(directions, all_gates, size_of(x, 2)), "the weights");
    require_sizes(input(call, R), DG_SHAPE(directions, all_gates, width), "the recurrence");
    if (optional_input(call, BIAS))
        require_sizes(input(call, BIAS), DG_SHAPE(directions, sym_scale(all_gates, 2)), "the bias");

    dg_tensor *results[3][2] = {0}; /* For each output, each direction's part. */
    for (int i = 0; i < directions; i++) {
        dg_tensor *bias = optional_input(call, BIAS) ? dg_select(input(call, BIAS), 0, i) : NULL;
        layer self = {call, kind, i, width, .recurrence = dg_select(input(call, R), 0, i)};
        self.recurrence_bias = gates_of(&self, bias, 0, kind->gates, kind->gates);
        dg_tensor *projected =
            dg_linear(x, dg_select(input(call, W), 0, i), gates_of(&self, bias, 0, 0, kind->gates));
        state now = initial_state(&self, size_of(x, 1), directions);
        results[0][i] = unroll(&self, projected, way == 1 || i == 1, &now);
        results[1][i] = now.parts[0];
        results[2][i] = now.parts[1];
    }
    dg_tensor *y = dg_stack(((dg_tensors){directions, results[0]}), 1);
    call->outputs[0] = flag_attribute(call, "layout", false) ? move_axis(y, 2, 0) : y;
    for (int i = 1; i <= kind->state_count; i++)
        call->outputs[i] = relaid(call, dg_stack(((dg_tensors){directions, results[i]}), 0));
}

static void rnn(onnx_call *call)
{
    recur(call, &(cell_kind){1, 1, 1, {"Tanh"}, plain_step});
}

static void gru(onnx_call *call)
{
    recur(call, &(cell_kind){3, 1, 2, {"Sigmoid", "Tanh"}, gru_step});
}

static void lstm(onnx_call *call)
{
    recur(call, &(cell_kind){4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
}

/* None of the supported activations reads activation_alpha or activation_beta. */
#define ATTRIBUTES "activation_alpha activation_beta activations clip direction hidden_size layout"

const onnx_op onnx_recurrent[] = {
    {"RNN", rnn, 6, ATTRIBUTES, .since = 7, .widens = true},
    {"GRU", gru, 6, ATTRIBUTES " linear_before_reset", .since = 7, .widens = true},
    {"LSTM", lstm, 8, ATTRIBUTES " input_forget", .since = 7, .widens = true},
    {0},
};
