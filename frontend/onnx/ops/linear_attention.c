/* Linear attention: a loop over the tokens, whose state is a matrix for each head. */
#include "frontend/onnx/ops/attention.h"
#include "frontend/ops/control/region.h"

/* The inputs. The loop gets them as [batch, heads, length, width], except the state. */
enum {
    QUERY,
    KEY,
    VALUE,
    PAST_STATE,
    DECAY,
    BETA,
    INPUT_COUNT
};

/* The loop's body. It outputs the token's result, the state if the node wants every state, and the
 * next state. */
static void trace_token(const void *context, sym iteration, dg_tensor **inputs, dg_tensor **outputs)
{
    dg_tensor *state = *inputs++;
    dg_tensor *columns[INPUT_COUNT] = {0}; /* [batch, heads, width, 1] */
    for (int i = 0; i < INPUT_COUNT; i++)
        columns[i] = inputs[i] ? dg_unsqueeze(dg_select(inputs[i], 2, iteration), 3) : NULL;
    if (columns[DECAY])
        state = dg_mul(state, dg_exp(columns[DECAY]));
    dg_tensor *update = dg_transpose(columns[VALUE], 2, 3);
    if (columns[BETA]) {
        dg_tensor *recalled = dg_sum(dg_mul(state, columns[KEY]), DG_AXES(2), true);
        update = dg_mul(columns[BETA], dg_sub(update, recalled));
    }
    state = dg_add(state, dg_mul(columns[KEY], update));
    dg_tensor *read = repeat_kv_heads(state, columns[QUERY]);
    *outputs++ = dg_sum(dg_mul(read, columns[QUERY]), DG_AXES(2), false);
    if (wants_output(context, 2))
        *outputs++ = state;
    *outputs = state;
}

/* Splits an input into heads, and requires it to have the queries' batch and length. */
static dg_tensor *part_in_heads(const onnx_call *call, int index, sym heads)
{
    dg_tensor *x = input_of_rank(call, index, 3, 3);
    require_sizes(x, shape_join(sizes_between(input(call, QUERY), 0, 2), DG_SHAPE(size_of(x, 2))),
                  "each input with a row for each token");
    return split_heads(converted(x, DG_FLOAT32), heads);
}

static void read_gates(const onnx_call *call, dg_tensor **parts)
{
    int rule = choice_attribute(call, "update_rule", "gated_delta gated delta linear");
    if ((rule <= 1) != (optional_input(call, DECAY) != NULL) ||
        (rule % 2 == 0) != (optional_input(call, BETA) != NULL))
        malformed(call, "must have a decay only if it is gated, and a beta only for a delta rule");
    sym heads = size_of(parts[VALUE], 1);
    if (optional_input(call, DECAY))
        parts[DECAY] = require_broadcastable(part_in_heads(call, DECAY, heads), parts[KEY]);
    if (optional_input(call, BETA)) {
        dg_tensor *rates = dg_transpose(part_in_heads(call, BETA, sym_const(1)), 1, 3);
        parts[BETA] = require_broadcastable(rates, parts[VALUE]);
    }
}

static void linear_attention(onnx_call *call)
{
    sym key_heads = sym_const(positive_attribute(call, "kv_num_heads"));
    bool has_value_heads = int_attribute(call, "v_num_heads", 0) != 0;
    sym heads = has_value_heads ? sym_const(positive_attribute(call, "v_num_heads")) : key_heads;
    dg_tensor *parts[INPUT_COUNT] = {
        part_in_heads(call, QUERY, sym_const(positive_attribute(call, "q_num_heads"))),
        part_in_heads(call, KEY, key_heads), part_in_heads(call, VALUE, heads)};
    parts[KEY] = repeat_kv_heads(parts[KEY], parts[VALUE]);
    if (has_value_heads)
        parts[QUERY] = repeat_kv_heads(parts[QUERY], parts[VALUE]);
    sym width = size_of(parts[KEY], 3);
    SYM_REQUIRE(sym_eq(size_of(parts[QUERY], 3), width),
                "the heads of the queries and of the keys must have one width");
    read_gates(call, parts);

    dg_tensor *past = optional_input(call, PAST_STATE);
    dg_shape sizes = DG_SHAPE(size_of(parts[KEY], 0), heads, width, size_of(parts[VALUE], 3));
    dg_tensor *state = past ? converted(past, DG_FLOAT32) : dg_zeros(sizes, DG_FLOAT32);
    require_sizes(state, sizes, "the past state");
    for (int i = 0; i < INPUT_COUNT; i++)
        parts[i] = parts[i] ? padded_if_empty(parts[i], 2) : NULL;
    int scan_output_count = 1 + wants_output(call, 2);
    dg_tensor *results[3];
    region_loop(size_of(input(call, KEY), 1), DG_TENSORS(state),
                &(region_body){trace_token, call, {INPUT_COUNT, parts}, scan_output_count + 2},
                results);

    dg_tensor *y = dg_flatten(dg_transpose(results[0], 0, 1), 2, 3);
    double scale = float_attribute(call, "scale", 0);
    y = scale != 0 ? times(y, scale) : dg_mul(y, dg_rsqrt(size_tensor(width, DG_FLOAT32)));
    dg_dtype state_dtype = (past ? past : input(call, QUERY))->dtype;
    call->outputs[0] = converted(y, input(call, QUERY)->dtype);
    call->outputs[1] = converted(results[scan_output_count], state_dtype);
    if (wants_output(call, 2))
        call->outputs[2] = converted(dg_transpose(results[1], 0, 1), state_dtype);
}

const onnx_op onnx_linear_attention[] = {
    {"LinearAttention", linear_attention, INPUT_COUNT,
     .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {0},
};
