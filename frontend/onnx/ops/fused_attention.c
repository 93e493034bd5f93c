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
    dg_tensor *parts[PART_COUNT]; /* [batch, length, hidden], or in heads. */
    dg_tensor *pasts[PART_COUNT]; /* Past keys and values, in heads; updated to the presents. */
    dg_tensor *stacked;           /* Alternatively, both stacked along a first axis. */
    dg_tensor *mask;              /* The keys' bounds, or 1 for each key or pair that is allowed. */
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

static dg_tensor *attend(const onnx_call *call, fused_inputs *given)
{
    if (flag_attribute(call, "past_present_share_buffer", false))
        refuse(call, "past_present_share_buffer");
    sym heads = sym_const(positive_attribute(call, "num_heads"));
    dg_tensor *query = widened(split_heads(given->parts[QUERY], heads));
    sym past_length = given->pasts[KEY] ? size_of(given->pasts[KEY], 2) : sym_const(0);
    for (int part = KEY; part <= VALUE; part++)
        given->parts[part] = in_heads(given->parts[part], heads);
    if (given->stacked) {
        past_length = size_of(given->stacked, 3);
        given->stacked = after_past(
            given->stacked, dg_stack(DG_TENSORS(given->parts[KEY], given->parts[VALUE]), 0));
    }
    for (int part = KEY; part <= VALUE; part++)
        given->pasts[part] = given->stacked ? dg_select(given->stacked, 0, part - KEY)
                                            : after_past(given->pasts[part], given->parts[part]);

    dg_tensor *scores = scores_of(call, query, given->pasts[KEY]);
    if (given->bias)
        scores = dg_add(scores, require_broadcastable(given->bias, scores));
    if (given->mask) {
        dg_tensor *penalty = dg_float(float_attribute(call, "mask_filter_value", -10000));
        dg_tensor *allowed = allowed_by(call, given->mask, scores);
        scores = dg_add(scores, dg_where(allowed, dg_float(0), penalty));
    }
    if (flag_attribute(call, "unidirectional", false))
        scores = only_where(causal_mask(scores, past_length), scores);
    return join_heads(weighted_values(dg_softmax(scores, 3), given->pasts[VALUE], query));
}

/* `all` holds the queries, keys and values side by side. `past` is the index of the input that
 * holds the past keys and values. */
static void attend_to_all(onnx_call *call, dg_tensor *all, fused_inputs given, int past)
{
    if (flag_attribute(call, "do_rotary", false))
        refuse(call, "do_rotary");
    shape widths = list_attribute(call, "qkv_hidden_sizes", PART_COUNT, 0);
    for (int i = 0; i < widths.rank && !onnx_find_attribute(call, "qkv_hidden_sizes"); i++)
        widths.sizes[i] = sym_div(size_of(all, 2), sym_const(PART_COUNT));
    dg_tensor *const *parts = dg_split_with_sizes(all, widths, 2).items;
    memcpy((void *)given.parts, (const void *)parts, sizeof given.parts);
    if (optional_input(call, past))
        given.stacked = input_of_rank(call, past, 5, 5);
    call->outputs[0] = converted(attend(call, &given), all->dtype);
    if (wants_output(call, 1))
        call->outputs[1] = given.stacked
                               ? given.stacked
                               : dg_stack(DG_TENSORS(given.pasts[KEY], given.pasts[VALUE]), 0);
}

static void projecting_attention(onnx_call *call)
{
    dg_tensor *all = dg_matmul(input_of_rank(call, 0, 3, 3), input_of_rank(call, 1, 2, 2));
    if (optional_input(call, 2))
        all = dg_add(all, require_broadcastable(input(call, 2), all));
    attend_to_all(call, all,
                  (fused_inputs){.mask = optional_input(call, 3), .bias = optional_input(call, 5)},
                  4);
}

static void quantised_attention(onnx_call *call)
{
    quantised x = {input_of_rank(call, 0, 3, 3), input(call, 3), optional_input(call, 6)};
    quantised weight = {input_of_rank(call, 1, 2, 2), input(call, 4), optional_input(call, 7)};
    attend_to_all(call, float_product(x, weight, input(call, 2)),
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
    fused_inputs given = {.pasts = {NULL, optional_input(call, 6), optional_input(call, 7)},
                          .mask = optional_input(call, 4),
                          .bias = optional_input(call, 5)};
    unpack_parts(call, given.parts);
    sym start = sym_const(0);
    for (int part = 0; part < PART_COUNT && optional_input(call, 3); part++) {
        dg_tensor *x = given.parts[part];
        if (rank_of(x) == 3) {
            given.parts[part] =
                dg_add(x, dg_narrow(input_of_rank(call, 3, 1, 1), 0, start, size_of(x, 2)));
            start = sym_add(start, size_of(x, 2));
        }
    }
    call->outputs[0] = attend(call, &given);
    call->outputs[KEY] = given.pasts[KEY];
    call->outputs[VALUE] = given.pasts[VALUE];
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
     .caches = 1 << 4},
    {"com.microsoft::QAttention", quantised_attention, 9,
     .attributes = ATTRIBUTES " do_rotary past_present_share_buffer"},
    {"com.microsoft::MultiHeadAttention", multi_head_attention, 8, ATTRIBUTES, .widens = true,
     .caches = 1 << 6 | 1 << 7},
    {"com.microsoft::RotaryEmbedding", rotary_embedding, 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", .widens = true},
    {0},
};
