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
    dg_tensor *pasts[PART_COUNT]; /* Of the keys and values, in heads. They become the presents. */
    dg_tensor *mask; /* The keys' lengths, or 1 for each key or pair that is allowed. */
    dg_tensor *bias;
} fused_inputs;

static dg_tensor *allowed_by(const onnx_call *call, dg_tensor *mask, const dg_tensor *scores)
{
    if (rank_of(mask) < 1 || rank_of(mask) > 3)
        refuse(call, "a mask of rank %d", rank_of(mask));
    if (rank_of(mask) == 1)
        return keys_within(mask, scores);
    dg_tensor *allowed = dg_unsqueeze(dg_gt(mask, dg_integer(0)), 1);
    return fitted_to(rank_of(mask) == 2 ? dg_unsqueeze(allowed, 1) : allowed, scores);
}

static dg_tensor *in_heads(dg_tensor *x, sym heads)
{
    return rank_of(x) == 4 ? x : split_heads(x, heads);
}

static dg_tensor *attend(const onnx_call *call, fused_inputs *given)
{
    if (flag_attribute(call, "past_present_share_buffer", false))
        refuse(call, "past_present_share_buffer");
    sym heads = sym_const(positive_attribute(call, "num_heads"));
    dg_tensor *query = split_heads(given->parts[QUERY], heads);
    sym past_length = given->pasts[KEY] ? size_of(given->pasts[KEY], 2) : sym_const(0);
    for (int part = KEY; part <= VALUE; part++)
        given->pasts[part] = after_past(given->pasts[part], in_heads(given->parts[part], heads));

    dg_tensor *scores = scores_of(call, query, given->pasts[KEY]);
    if (given->bias)
        scores = dg_add(scores, fitted_to(given->bias, scores));
    if (given->mask) {
        dg_tensor *penalty = dg_float(float_attribute(call, "mask_filter_value", -10000));
        dg_tensor *allowed = allowed_by(call, given->mask, scores);
        scores = dg_add(scores, dg_where(allowed, dg_float(0), penalty));
    }
    if (flag_attribute(call, "unidirectional", false)) {
        SYM_REQUIRE(sym_eq(sym_add(past_length, size_of(scores, 2)), size_of(scores, 3)),
                    "unidirectional attention needs a new key for each query");
        dg_tensor *everything = dg_ones(sizes_between(scores, 2, 4), DG_BOOL);
        scores = only_where(dg_tril(everything, past_length), scores);
    }
    dg_tensor *value = for_each_query_head(given->pasts[VALUE], query);
    return join_heads(dg_matmul(dg_softmax(scores, 3), value));
}

/* `all` holds the queries, keys and values side by side, and `past` the old keys and values. */
static void attend_to_all(onnx_call *call, dg_tensor *all, fused_inputs given, int past)
{
    if (flag_attribute(call, "do_rotary", false))
        refuse(call, "do_rotary");
    dg_shape widths = list_attribute(call, "qkv_hidden_sizes", PART_COUNT, 0);
    for (int i = 0; i < widths.rank && !onnx_find_attribute(call, "qkv_hidden_sizes"); i++)
        widths.sizes[i] = sym_div(size_of(all, 2), sym_const(PART_COUNT));
    dg_tensor *const *parts = dg_split_with_sizes(all, widths, 2).items;
    memcpy((void *)given.parts, (const void *)parts, sizeof given.parts);
    for (int part = KEY; part <= VALUE && optional_input(call, past); part++)
        given.pasts[part] = dg_select(input_of_rank(call, past, 5, 5), 0, part - KEY);
    call->outputs[0] = attend(call, &given);
    if (wants_output(call, 1))
        call->outputs[1] = dg_stack(DG_TENSORS(given.pasts[KEY], given.pasts[VALUE]), 0);
}

static void projecting_attention(onnx_call *call)
{
    dg_tensor *all = dg_matmul(input_of_rank(call, 0, 3, 3), input_of_rank(call, 1, 2, 2));
    if (optional_input(call, 2))
        all = dg_add(all, fitted_to(input(call, 2), all));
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

/* Keys and values that come in heads were cached, and have had their bias. */
static void multi_head_attention(onnx_call *call)
{
    fused_inputs given = {.pasts = {NULL, optional_input(call, 6), optional_input(call, 7)},
                          .mask = optional_input(call, 4),
                          .bias = optional_input(call, 5)};
    sym start = sym_const(0);
    for (int part = 0; part < PART_COUNT; part++) {
        dg_tensor *x = optional_input(call, part);
        if (!x || !(rank_of(x) == 3 || (rank_of(x) == 4 && part != QUERY)))
            refuse(call, "packed inputs");
        if (optional_input(call, 3) && rank_of(x) == 3) {
            x = dg_add(x, dg_narrow(input_of_rank(call, 3, 1, 1), 0, start, size_of(x, 2)));
            start = sym_add(start, size_of(x, 2));
        }
        given.parts[part] = x;
    }
    call->outputs[0] = attend(call, &given);
    call->outputs[KEY] = given.pasts[KEY];
    call->outputs[VALUE] = given.pasts[VALUE];
}

enum {
    PAST_KEY = PART_COUNT,
    PAST_VALUE,
    LAST_PLACES,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    SCORE_BIAS,
    SINKS
};

/* The queries, keys and values in heads. The first input may hold all three. */
static void grouped_parts(const onnx_call *call, dg_tensor **parts)
{
    int64_t shared = positive_attribute(call, "kv_num_heads");
    dg_shape heads = DG_SHAPE(positive_attribute(call, "num_heads"), shared, shared);
    if (optional_input(call, KEY)) {
        for (int part = 0; part < PART_COUNT; part++)
            parts[part] = split_heads(input_of_rank(call, part, 3, 3), heads.sizes[part]);
        return;
    }
    dg_tensor *all =
        split_heads(input_of_rank(call, QUERY, 3, 3), sym_offset(heads.sizes[QUERY], 2 * shared));
    memcpy((void *)parts, (const void *)dg_split_with_sizes(all, heads, 1).items,
           PART_COUNT * sizeof *parts);
}

/* Each batch's own length of the past, then the new elements, then zeros. `places` is
 * [batch, 1, length, 1]. */
static dg_tensor *cached(dg_tensor *past, dg_tensor *x, dg_tensor *starts, dg_tensor *places,
                         sym total)
{
    if (!past)
        past = dg_narrow(x, 2, 0, 0);
    dg_tensor *is_kept = dg_lt(places_along(size_of(past, 2), 2, 4), starts);
    sym added = positive_part(sym_sub(total, size_of(past, 2)));
    dg_tensor *room = dg_pad(dg_where(is_kept, past, dg_float(0)), DG_SHAPE(0, 0, 0, added), 0);
    return dg_scatter(room, 2, dg_expand(places, sizes_of(x)), x);
}

/* A sink is the score of one more key, which takes its share of the attention and gives nothing. */
static dg_tensor *softmax_with_sinks(const onnx_call *call, dg_tensor *scores)
{
    dg_tensor *sinks = optional_input(call, SINKS);
    if (!sinks && int_attribute(call, "smooth_softmax", 0) != 1)
        return dg_softmax(scores, 3);
    if (sinks)
        require_sizes(sinks, DG_SHAPE(size_of(scores, 1)), "the heads' sinks");
    sinks = sinks ? placed_at(sinks, 1, 4) : dg_float(0);
    dg_tensor *highest = dg_maximum(op_highest(scores, DG_AXES(3), true), sinks);
    dg_tensor *shares = dg_exp(dg_sub(scores, highest));
    return dg_div(shares, dg_add(dg_sum(shares, DG_AXES(3), true), dg_exp(dg_sub(sinks, highest))));
}

static void group_query_attention(onnx_call *call)
{
    if (int_attribute(call, "qk_output", 0))
        refuse(call, "qk_output");
    dg_tensor *parts[PART_COUNT];
    grouped_parts(call, parts);
    sym length = size_of(parts[QUERY], 2);
    sym total = input_int(call, TOTAL_LENGTH);
    /* A first prompt starts at 0, however it is padded. */
    dg_tensor *last = dg_reshape(converted(input(call, LAST_PLACES), DG_INT64),
                                 DG_SHAPE(size_of(parts[QUERY], 0), 1, 1, 1));
    dg_tensor *starts =
        dg_mul(dg_sub(last, dg_integer(sym_offset(length, -1))), dg_integer(sym_ne(length, total)));
    dg_tensor *places = dg_add(starts, places_along(length, 2, 4));
    for (int part = QUERY; part <= KEY && flag_attribute(call, "do_rotary", false); part++) {
        dg_tensor *positions = optional_input(call, POSITIONS);
        rotation by = {input(call, COSINES), input(call, SINES),
                       positions ? positions : dg_flatten(places, 1, 3),
                       sym_scale(size_of(input(call, COSINES), 1), 2),
                       flag_attribute(call, "rotary_interleaved", false)};
        parts[part] = rotated(parts[part], &by);
    }
    for (int part = KEY; part <= VALUE; part++)
        call->outputs[part] =
            cached(optional_input(call, PAST_KEY + part - KEY), parts[part], starts, places, total);

    dg_tensor *scores = capped(call, scores_of(call, parts[QUERY], call->outputs[KEY]));
    if (optional_input(call, SCORE_BIAS)) {
        dg_tensor *bias = input_of_rank(call, SCORE_BIAS, 4, 4);
        bias = dg_pad(bias, DG_SHAPE(0, sym_sub(size_of(scores, 3), size_of(bias, 3))), 0);
        scores = dg_add(scores, fitted_to(bias, scores));
    }
    dg_tensor *distances = dg_sub(places, places_along(size_of(scores, 3), 3, 4));
    dg_tensor *allowed = dg_ge(distances, dg_integer(0));
    int64_t window = int_attribute(call, "local_window_size", -1);
    if (window >= 0)
        allowed = dg_logical_and(allowed, dg_lt(distances, dg_integer(window)));
    dg_tensor *value = for_each_query_head(call->outputs[VALUE], parts[QUERY]);
    call->outputs[0] =
        join_heads(dg_matmul(softmax_with_sinks(call, only_where(allowed, scores)), value));
}

/* The positions may be just the first one, and the tables may stand in for the number of heads. */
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
        by.positions = dg_add(as_scalar(by.positions), places_along(size_of(x, 2), 1, 2));
    call->outputs[0] = rotated_input(call, x, by);
}

#define ATTRIBUTES "mask_filter_value num_heads scale unidirectional"

const onnx_op onnx_fused_attention[] = {
    {"com.microsoft::Attention", projecting_attention, 6,
     ATTRIBUTES " do_rotary past_present_share_buffer qkv_hidden_sizes", .widens = true},
    {"com.microsoft::QAttention", quantised_attention, 9,
     .attributes = ATTRIBUTES " do_rotary past_present_share_buffer"},
    {"com.microsoft::MultiHeadAttention", multi_head_attention, 8, ATTRIBUTES, .widens = true},
    {"com.microsoft::GroupQueryAttention", group_query_attention, SINKS + 1,
     "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
     "smooth_softmax softcap",
     .widens = true},
    {"com.microsoft::RotaryEmbedding", rotary_embedding, 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", .widens = true},
    {0},
};
