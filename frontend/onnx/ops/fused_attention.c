/* Attention as ONNX Runtime's optimisers and model builders write it. */
#include "frontend/onnx/ops/attention.h"
#include "frontend/onnx/ops/quantised.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PART_COUNT
};

typedef struct fused_inputs {
    dg_tensor *parts[PART_COUNT]; /* Q, K, V: [batch, length, hidden], or split into heads. */
    dg_tensor *pasts[PART_COUNT]; /* The key and value caches, which `attend` extends. */
    dg_tensor *stacked;           /* Or both caches, stacked along a new first axis. */
    dg_tensor *mask;              /* Bounds (see keys_between), or 1 where attention is allowed. */
    dg_tensor *bias;
} fused_inputs;

/* Turns a vector of bounds into a mask of keys. The vector holds each sequence's end. With left
 * padding, each sequence's start follows. A third form appends cumulative lengths, which are
 * redundant. */
static dg_tensor *keys_between(dg_tensor *bounds, const dg_tensor *scores)
{
    sym batch = size_of(scores, 0);
    sym count = size_of(bounds, 0);
    sym has_starts = sym_eq(count, sym_scale(batch, 2));
    SYM_REQUIRE(sym_or(sym_or(sym_eq(count, batch), has_starts),
                       sym_eq(count, sym_offset(sym_scale(batch, 3), 2))),
                "for a batch of n = %s, the mask %s must have n, 2 * n or 3 * n + 2 elements",
                sym_text(batch), shape_text(&bounds->shape));
    dg_tensor *allowed = keys_within(dg_narrow(bounds, 0, 0, batch), scores);
    if (sym_prove(sym_implies(has_starts, sym_eq(batch, sym_const(0)))))
        return allowed;
    dg_tensor *starts = dg_narrow(dg_pad(bounds, DG_SHAPE(0, batch), 0), 0, batch, batch);
    starts = dg_mul(starts, size_tensor(has_starts, starts->dtype));
    return dg_logical_and(allowed, dg_logical_not(keys_within(starts, scores)));
}

static dg_tensor *allowed_by(const onnx_call *call, dg_tensor *mask, const dg_tensor *scores)
{
    if (rank_of(mask) < 1 || rank_of(mask) > 3)
        refuse(call, "a mask of rank %d", rank_of(mask));
    if (rank_of(mask) == 1)
        return keys_between(mask, scores);
    dg_tensor *allowed = dg_unsqueeze(dg_gt(mask, dg_integer(0)), 1);
    return require_broadcastable(rank_of(mask) == 2 ? dg_unsqueeze(allowed, 1) : allowed, scores);
}

static dg_tensor *in_heads(dg_tensor *x, sym heads)
{
    return rank_of(x) == 4 ? x : split_heads(x, heads);
}

/* The causal mask: each query sees the keys up to its own position, and the last query sees them
 * all. */
static dg_tensor *causal_mask(const dg_tensor *scores, sym past_length)
{
    sym queries = size_of(scores, 2);
    dg_tensor *allowed = dg_tril(dg_ones(sizes_between(scores, 2, 4), DG_BOOL), past_length);
    if (sym_prove(sym_ge(sym_add(past_length, queries), size_of(scores, 3))))
        return allowed;
    return dg_logical_or(allowed,
                         dg_eq(iota_along(queries, 0, 2), dg_integer(sym_offset(queries, -1))));
}

static dg_tensor *attend(const onnx_call *call, fused_inputs *operands)
{
    if (flag_attribute(call, "past_present_share_buffer", false))
        refuse(call, "past_present_share_buffer");
    sym heads = sym_const(positive_attribute(call, "num_heads"));
    dg_tensor *query = widened(split_heads(operands->parts[QUERY], heads));
    sym past_length = operands->pasts[KEY] ? size_of(operands->pasts[KEY], 2) : sym_const(0);
    for (int part = KEY; part <= VALUE; part++)
        operands->parts[part] = in_heads(operands->parts[part], heads);
    if (operands->stacked) {
        past_length = size_of(operands->stacked, 3);
        operands->stacked =
            append_to_cache(operands->stacked,
                            dg_stack(DG_TENSORS(operands->parts[KEY], operands->parts[VALUE]), 0));
    }
    for (int part = KEY; part <= VALUE; part++)
        operands->pasts[part] = operands->stacked
                                    ? dg_select(operands->stacked, 0, part - KEY)
                                    : append_to_cache(operands->pasts[part], operands->parts[part]);

    dg_tensor *scores = attention_scores(call, query, operands->pasts[KEY]);
    if (operands->bias)
        scores = dg_add(scores, require_broadcastable(operands->bias, scores));
    if (operands->mask) {
        dg_tensor *penalty = dg_float(float_attribute(call, "mask_filter_value", -10000));
        dg_tensor *allowed = allowed_by(call, operands->mask, scores);
        scores = dg_add(scores, dg_where(allowed, dg_float(0), penalty));
    }
    if (flag_attribute(call, "unidirectional", false))
        scores = mask_scores(causal_mask(scores, past_length), scores);
    return join_heads(weighted_values(dg_softmax(scores, 3), operands->pasts[VALUE], query));
}

/* `qkv` holds the queries, keys and values side by side. `past` is the index of the input that
 * holds the past keys and values. */
static void attend_to_qkv(onnx_call *call, dg_tensor *qkv, fused_inputs operands, int past)
{
    if (flag_attribute(call, "do_rotary", false))
        refuse(call, "do_rotary");
    dg_shape widths = list_attribute(call, "qkv_hidden_sizes", PART_COUNT, 0);
    for (int i = 0; i < widths.rank && !onnx_find_attribute(call, "qkv_hidden_sizes"); i++)
        widths.sizes[i] = sym_div(size_of(qkv, 2), sym_const(PART_COUNT));
    dg_tensor *const *parts = dg_split_with_sizes(qkv, widths, 2).items;
    memcpy((void *)operands.parts, (const void *)parts, sizeof operands.parts);
    if (optional_input(call, past))
        operands.stacked = input_of_rank(call, past, 5, 5);
    call->outputs[0] = converted(attend(call, &operands), qkv->dtype);
    if (wants_output(call, 1))
        call->outputs[1] =
            operands.stacked ? operands.stacked
                             : dg_stack(DG_TENSORS(operands.pasts[KEY], operands.pasts[VALUE]), 0);
}

static void projecting_attention(onnx_call *call)
{
    dg_tensor *qkv = dg_matmul(input_of_rank(call, 0, 3, 3), input_of_rank(call, 1, 2, 2));
    if (optional_input(call, 2))
        qkv = dg_add(qkv, require_broadcastable(input(call, 2), qkv));
    attend_to_qkv(call, qkv,
                  (fused_inputs){.mask = optional_input(call, 3), .bias = optional_input(call, 5)},
                  4);
}

static void quantised_attention(onnx_call *call)
{
    quantised x = {input_of_rank(call, 0, 3, 3), input(call, 3), optional_input(call, 6)};
    quantised weight = {input_of_rank(call, 1, 2, 2), input(call, 4), optional_input(call, 7)};
    attend_to_qkv(call, dequantised_matmul(x, weight, input(call, 2)),
                  (fused_inputs){.mask = optional_input(call, 5)}, 8);
}

/* A packed input has the sizes [batch, length, heads, parts, width]. It holds its own part and the
 * later ones, in the order query, key, value. */
static void unpack_parts(const onnx_call *call, dg_tensor **parts)
{
    for (int part = 0; part < PART_COUNT; part++) {
        dg_tensor *x = input_of_rank(call, part, 3, part == VALUE ? 4 : 5);
        if (rank_of(x) < 5) {
            parts[part] = part == QUERY ? input_of_rank(call, part, 3, 3) : x;
            continue;
        }
        if (optional_input(call, part + 1) || optional_input(call, VALUE))
            malformed(call, "has inputs that its packed input %d holds already", part);
        require_sizes(x,
                      DG_SHAPE(size_of(x, 0), size_of(x, 1), positive_attribute(call, "num_heads"),
                               PART_COUNT - part, size_of(x, 4)),
                      "the packed input");
        for (int held = part; held < PART_COUNT; held++)
            parts[held] = dg_flatten(dg_select(x, 3, held - part), 2, 3);
        return;
    }
}

/* Keys and values that are already split into heads come from a cache, so they include their
 * bias. */
static void multi_head_attention(onnx_call *call)
{
    fused_inputs operands = {.pasts = {NULL, optional_input(call, 6), optional_input(call, 7)},
                             .mask = optional_input(call, 4),
                             .bias = optional_input(call, 5)};
    unpack_parts(call, operands.parts);
    sym start = sym_const(0);
    for (int part = 0; part < PART_COUNT && optional_input(call, 3); part++) {
        dg_tensor *x = operands.parts[part];
        if (rank_of(x) == 3) {
            operands.parts[part] =
                dg_add(x, dg_narrow(input_of_rank(call, 3, 1, 1), 0, start, size_of(x, 2)));
            start = sym_add(start, size_of(x, 2));
        }
    }
    call->outputs[0] = attend(call, &operands);
    call->outputs[KEY] = operands.pasts[KEY];
    call->outputs[VALUE] = operands.pasts[VALUE];
}

/* The positions input may hold only the first position, and the tables' width may determine the
 * number of heads. */
static void rotary_embedding(onnx_call *call)
{
    if (flag_attribute(call, "is_packed_batching", false) || float_attribute(call, "scale", 1) != 1)
        refuse(call, "is_packed_batching or a scale");
    dg_tensor *x = input_of_rank(call, 0, 3, 4);
    rotation by = {input(call, 2), input(call, 3), .positions = input(call, 1)};
    if (rank_of(x) == 3 && int_attribute(call, "rotary_embedding_dim", 0))
        x = split_heads(x, sym_const(positive_attribute(call, "num_heads")));
    else if (rank_of(x) == 3)
        x = split_heads(x, sym_div(size_of(x, 2), sym_scale(size_of(by.cosines, 1), 2)));
    if (rank_of(by.positions) < 2)
        by.positions = dg_add(as_scalar(by.positions), iota_along(size_of(x, 2), 1, 2));
    call->outputs[0] = rotated_input(call, x, by);
}

#define ATTRIBUTES "mask_filter_value num_heads scale unidirectional"

const onnx_op onnx_fused_attention[] = {
    {"com.microsoft::Attention", projecting_attention, 6,
     ATTRIBUTES " do_rotary past_present_share_buffer qkv_hidden_sizes", .widens = true,
     .cache_input_bits = 1 << 4},
    {"com.microsoft::QAttention", quantised_attention, 9,
     .attributes = ATTRIBUTES " do_rotary past_present_share_buffer"},
    {"com.microsoft::MultiHeadAttention", multi_head_attention, 8, ATTRIBUTES, .widens = true,
     .cache_input_bits = 1 << 6 | 1 << 7},
    {"com.microsoft::RotaryEmbedding", rotary_embedding, 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", .widens = true},
    {0},
};
