/* ONNX Runtime's GroupQueryAttention, which also rotates its inputs and updates their cache. */
#include "frontend/onnx/ops/attention.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    SCORE_BIAS,
    SINKS
};

#define PART_COUNT (VALUE + 1)

/* The queries, keys and values, split into heads. The first input may hold all three. */
static void split_qkv(const onnx_call *call, dg_tensor **parts)
{
    int64_t kv_heads = positive_attribute(call, "kv_num_heads");
    dg_shape heads = DG_SHAPE(positive_attribute(call, "num_heads"), kv_heads, kv_heads);
    if (optional_input(call, KEY)) {
        for (int part = 0; part < PART_COUNT; part++)
            parts[part] = split_heads(input_of_rank(call, part, 3, 3), heads.sizes[part]);
        return;
    }
    dg_tensor *all =
        split_heads(input_of_rank(call, QUERY, 3, 3), sym_offset(heads.sizes[QUERY], 2 * kv_heads));
    memcpy((void *)parts, (const void *)dg_split_with_sizes(all, heads, 1).items,
           PART_COUNT * sizeof *parts);
}

/* Updates a KV cache. Each sequence keeps `starts` past elements, followed by the new ones and then
 * zeros. `positions` is [batch, 1, length, 1]. */
static dg_tensor *updated_cache(dg_tensor *past, dg_tensor *x, dg_tensor *starts,
                                dg_tensor *positions, sym total)
{
    if (!past)
        past = dg_narrow(x, 2, 0, 0);
    dg_shape sizes = sizes_of(x);
    sizes.sizes[2] = size_of(past, 2);
    require_sizes(past, sizes, "the past");
    dg_tensor *is_kept = dg_lt(iota_along(size_of(past, 2), 2, 4), starts);
    sym added = positive_part(sym_sub(total, size_of(past, 2)));
    dg_tensor *grown = dg_pad(dg_where(is_kept, past, dg_float(0)), DG_SHAPE(0, 0, 0, added), 0);
    sizes = sizes_of(grown);
    sizes.sizes[2] = size_of(x, 2);
    return dg_scatter(grown, 2, dg_expand(positions, sizes), in_cache_dtype(x, past));
}

/* An attention sink is an extra score in the softmax's denominator, with no value to attend to. */
static dg_tensor *softmax_with_sinks(const onnx_call *call, dg_tensor *scores)
{
    dg_tensor *sinks = optional_input(call, SINKS);
    if (!sinks && int_attribute(call, "smooth_softmax", 0) != 1)
        return dg_softmax(scores, 3);
    if (sinks)
        require_sizes(sinks, DG_SHAPE(size_of(scores, 1)), "the heads' sinks");
    sinks = sinks ? aligned_to_axis(sinks, 1, 4) : dg_float(0);
    dg_tensor *highest = dg_maximum(op_amax_or_identity(scores, DG_AXES(3), true), sinks);
    dg_tensor *exponentials = dg_exp(dg_sub(scores, highest));
    return dg_div(exponentials,
                  dg_add(dg_sum(exponentials, DG_AXES(3), true), dg_exp(dg_sub(sinks, highest))));
}

/* The positions for the rotary embedding. A first prompt is a call whose length is the total
 * length. Its positions count up from the first element of the POSITIONS input, if there is one. */
static dg_tensor *positions_for(const onnx_call *call, dg_tensor *positions, sym is_first_prompt)
{
    if (!optional_input(call, POSITIONS))
        return dg_flatten(positions, 1, 3);
    dg_tensor *position_ids = input_of_rank(call, POSITIONS, 2, 2);
    sym length = size_of(positions, 2);
    dg_tensor *first = dg_slice(dg_slice(position_ids, 0, 0, 1, 1), 1, 0, 1, 1);
    return dg_where(size_tensor(is_first_prompt, DG_BOOL), dg_add(first, iota_along(length, 1, 2)),
                    dg_narrow(position_ids, 1, 0, length));
}

static void rotate_parts(const onnx_call *call, dg_tensor **parts, dg_tensor *positions)
{
    for (int part = QUERY; part <= KEY; part++) {
        rotation by = {input(call, COSINES), input(call, SINES),
                       dg_narrow(positions, 1, 0, size_of(parts[part], 2)),
                       sym_scale(size_of(input(call, COSINES), 1), 2),
                       flag_attribute(call, "rotary_interleaved", false)};
        parts[part] = rotated(parts[part], &by);
    }
}

/* The mask of the keys that each query sees. `last` is the position of each sequence's last key. */
static dg_tensor *visible_keys(const onnx_call *call, dg_tensor *positions, dg_tensor *last,
                               sym count)
{
    dg_tensor *keys = iota_along(count, 3, 4);
    int64_t window = int_attribute(call, "local_window_size", -1);
    if (!flag_attribute(call, "causal", true)) {
        if (window >= 0)
            malformed(call, "has a local_window_size, but is not causal");
        return dg_le(keys, last);
    }
    /* The padding of a first prompt lies past the last key. */
    dg_tensor *allowed = dg_le(keys, dg_minimum(positions, last));
    if (window < 0)
        return allowed;
    return dg_logical_and(allowed, dg_lt(dg_sub(positions, keys), dg_integer(window)));
}

static void group_query_attention(onnx_call *call)
{
    if (int_attribute(call, "qk_output", 0))
        refuse(call, "qk_output");
    dg_tensor *parts[PART_COUNT];
    split_qkv(call, parts);
    sym length = size_of(parts[QUERY], 2);
    sym added = size_of(parts[KEY], 2);
    /* A layer that shares another layer's cache adds no keys to it. */
    sym shares_cache = optional_input(call, PAST_KEY) ? sym_eq(added, sym_const(0)) : sym_const(0);
    SYM_REQUIRE(sym_or(sym_eq(added, length), shares_cache),
                "there must be a new key for each query, or a past and no new key");
    require_sizes(parts[VALUE], sizes_of(parts[KEY]), "the values");
    sym total = input_int(call, TOTAL_LENGTH);
    /* A first prompt starts at 0, however it is padded. */
    dg_tensor *last = dg_reshape(converted(input(call, LAST_POSITIONS), DG_INT64),
                                 DG_SHAPE(size_of(parts[QUERY], 0), 1, 1, 1));
    dg_tensor *starts =
        dg_mul(dg_sub(last, dg_integer(sym_offset(length, -1))), dg_integer(sym_ne(length, total)));
    dg_tensor *positions = dg_add(starts, iota_along(length, 2, 4));
    if (flag_attribute(call, "do_rotary", false))
        rotate_parts(call, parts, positions_for(call, positions, sym_eq(length, total)));
    dg_tensor *kept = starts;
    if (!sym_prove(sym_eq(added, length)))
        kept = dg_add(starts, dg_integer(sym_sub(length, added)));
    for (int part = KEY; part <= VALUE; part++)
        call->outputs[part] =
            updated_cache(optional_input(call, PAST_KEY + part - KEY), parts[part], kept,
                          dg_narrow(positions, 2, 0, added), total);

    dg_tensor *scores = softcapped(call, attention_scores(call, parts[QUERY], call->outputs[KEY]));
    if (optional_input(call, SCORE_BIAS)) {
        dg_tensor *bias = input_of_rank(call, SCORE_BIAS, 4, 4);
        bias = dg_pad(bias, DG_SHAPE(0, sym_sub(size_of(scores, 3), size_of(bias, 3))), 0);
        scores = dg_add(scores, require_broadcastable(bias, scores));
    }
    dg_tensor *allowed = visible_keys(call, positions, last, size_of(scores, 3));
    dg_tensor *weights = softmax_with_sinks(call, mask_scores(allowed, scores));
    /* A query whose window is empty or all padding sees no key, and gets zeros. */
    if (int_attribute(call, "local_window_size", -1) >= 0)
        weights = dg_where(allowed, weights, dg_float(0));
    call->outputs[0] = join_heads(weighted_values(weights, call->outputs[VALUE], parts[QUERY]));
}

const onnx_op onnx_grouped_attention[] = {
    {"com.microsoft::GroupQueryAttention", group_query_attention, SINKS + 1,
     "causal do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
     "smooth_softmax softcap",
     .widens = true, .cache_input_bits = 1 << PAST_KEY | 1 << PAST_VALUE},
    {0},
};
