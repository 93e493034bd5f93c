/* Attention and rotary embeddings. */
#include "frontend/onnx/ops/attention.h"

#include <math.h>

/* The inputs of Attention. */
enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_LENGTHS
};

dg_tensor *split_heads(dg_tensor *x, sym heads)
{
    dg_shape sizes = DG_SHAPE(size_of(x, 0), size_of(x, 1), heads, divided_size(x, 2, heads));
    return dg_transpose(dg_reshape(x, sizes), 1, 2);
}

dg_tensor *join_heads(dg_tensor *x)
{
    return dg_flatten(dg_transpose(x, 1, 2), 2, 3);
}

static dg_tensor *input_in_heads(const onnx_call *call, int index, const char *heads)
{
    dg_tensor *x = input_of_rank(call, index, 3, 4);
    return rank_of(x) == 4 ? x : split_heads(x, sym_const(positive_attribute(call, heads)));
}

dg_tensor *in_cache_dtype(dg_tensor *x, const dg_tensor *past)
{
    return dtype_is_half(past->dtype) && x->dtype == DG_FLOAT32 ? converted(x, past->dtype) : x;
}

dg_tensor *append_to_cache(dg_tensor *past, dg_tensor *x)
{
    return past ? dg_cat(DG_TENSORS(past, in_cache_dtype(x, past)), -2) : x;
}

dg_tensor *repeat_kv_heads(dg_tensor *x, const dg_tensor *query)
{
    sym heads = size_of(x, 1);
    sym wanted = size_of(query, 1);
    SYM_REQUIRE(
        sym_and(sym_eq(size_of(x, 0), size_of(query, 0)),
                sym_and(sym_gt(heads, sym_const(0)), sym_eq(sym_mod(wanted, heads), sym_const(0)))),
        "the queries %s must have the batch of %s, and a multiple of its heads",
        shape_text(&query->shape), shape_text(&x->shape));
    if (sym_same(heads, wanted))
        return x;
    dg_shape sizes = DG_SHAPE(-1, -1, sym_div_positive(wanted, heads), -1, -1);
    return dg_reshape(dg_expand(dg_unsqueeze(x, 2), sizes),
                      DG_SHAPE(size_of(x, 0), wanted, size_of(x, 2), size_of(x, 3)));
}

dg_tensor *weighted_values(dg_tensor *weights, dg_tensor *value, const dg_tensor *query)
{
    value = widened(repeat_kv_heads(value, query));
    return dg_matmul(converted(weights, value->dtype), value);
}

dg_tensor *attention_scores(const onnx_call *call, dg_tensor *query, dg_tensor *key)
{
    dg_tensor *scores = dg_matmul(query, widened(dg_transpose(repeat_kv_heads(key, query), 2, 3)));
    double scale = float_attribute(call, "scale", 0);
    return scale != 0 ? times(scores, scale)
                      : dg_mul(scores, dg_rsqrt(size_tensor(size_of(query, 3), scores->dtype)));
}

dg_tensor *softcapped(const onnx_call *call, dg_tensor *scores)
{
    double cap = float_attribute(call, "softcap", 0);
    return cap > 0 ? times(dg_tanh(dg_div(scores, dg_float(cap))), cap) : scores;
}

dg_tensor *mask_scores(dg_tensor *allowed, dg_tensor *scores)
{
    return dg_where(require_broadcastable(allowed, scores), scores, dg_float(-INFINITY));
}

dg_tensor *keys_within(dg_tensor *lengths, const dg_tensor *scores)
{
    require_sizes(lengths, DG_SHAPE(size_of(scores, 0)), "the keys' lengths");
    return dg_lt(iota_along(size_of(scores, 3), 3, 4), aligned_to_axis(lengths, 0, 4));
}

/* Keys beyond the end of a short mask are masked out. Before opset 24, a last size of 1 broadcasts
 * instead. */
static dg_tensor *apply_mask_input(const onnx_call *call, dg_tensor *scores, dg_tensor *mask)
{
    if (rank_of(mask) == 0)
        mask = dg_expand(mask, DG_SHAPE(size_of(scores, 3)));
    sym is_single = sym_eq(size_of(mask, -1), sym_const(1));
    if (call->node->opset < 24 &&
        !sym_prove(sym_implies(is_single, sym_eq(size_of(scores, 3), sym_const(1))))) {
        dg_shape sizes = sizes_of(mask);
        sizes.sizes[sizes.rank - 1] = sym_select(is_single, size_of(scores, 3), size_of(mask, -1));
        mask = dg_expand(mask, sizes);
    }
    sym missing = sym_sub(size_of(scores, 3), size_of(mask, -1));
    SYM_REQUIRE(sym_ge(missing, sym_const(0)), "the mask %s must be no longer than the keys",
                shape_text(&mask->shape));
    bool is_bool = mask->dtype == DG_BOOL;
    if (!sym_prove(sym_eq(missing, sym_const(0))))
        mask = dg_pad(mask, DG_SHAPE(0, missing), is_bool ? 0 : -INFINITY);
    return is_bool ? mask_scores(mask, scores)
                   : dg_add(scores, require_broadcastable(converted(mask, scores->dtype), scores));
}

/* Each query's position minus each key's. The first query comes after `past_length` keys, unless
 * the node has key lengths and no past. */
static dg_tensor *query_key_distances(const onnx_call *call, const dg_tensor *scores,
                                      sym past_length)
{
    sym queries = size_of(scores, 2);
    dg_tensor *first = dg_integer(past_length);
    if (optional_input(call, KEY_LENGTHS) && !optional_input(call, PAST_KEY))
        first = dg_sub(aligned_to_axis(input(call, KEY_LENGTHS), 0, 4), dg_integer(queries));
    return dg_sub(dg_add(first, iota_along(queries, 2, 4)), iota_along(size_of(scores, 3), 3, 4));
}

static dg_tensor *apply_all_masks(const onnx_call *call, dg_tensor *scores, sym past_length)
{
    if (optional_input(call, MASK))
        scores = apply_mask_input(call, scores, input(call, MASK));
    if (optional_input(call, KEY_LENGTHS))
        scores = mask_scores(keys_within(input(call, KEY_LENGTHS), scores), scores);
    int64_t back = int_attribute(call, "left_window_size", -1);
    int64_t ahead =
        flag_attribute(call, "is_causal", false) ? 0 : int_attribute(call, "right_window_size", -1);
    dg_tensor *distances = query_key_distances(call, scores, past_length);
    if (back >= 0)
        scores = mask_scores(dg_le(distances, dg_integer(back)), scores);
    return ahead >= 0 ? mask_scores(dg_ge(distances, dg_integer(-ahead)), scores) : scores;
}

/* The softmax of the scores. A query whose keys are all masked gets weights of zero. */
static dg_tensor *weights_from(const onnx_call *call, dg_tensor *scores)
{
    scores = converted(scores, dtype_attribute(call, "softmax_precision", scores->dtype));
    dg_tensor *weights = dg_softmax(scores, 3);
    if (!optional_input(call, MASK) && !optional_input(call, KEY_LENGTHS) &&
        !onnx_find_attribute(call, "left_window_size"))
        return weights;
    dg_tensor *is_fully_masked =
        dg_eq(op_amax_or_identity(scores, DG_AXES(3), true), dg_float(-INFINITY));
    return dg_where(is_fully_masked, dg_float(0), weights);
}

/* Which stage of the scores the fourth output holds. */
static int qk_output_stage(const onnx_call *call)
{
    int64_t mode = int_attribute(call, "qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3)
        refuse(call, "a qk_matmul_output_mode outside 0 to 3");
    return (int)mode;
}

static void attention(onnx_call *call)
{
    dg_tensor *query = input_in_heads(call, QUERY, "q_num_heads");
    dg_tensor *new_key = input_in_heads(call, KEY, "kv_num_heads");
    dg_tensor *key = append_to_cache(optional_input(call, PAST_KEY), new_key);
    dg_tensor *value = append_to_cache(optional_input(call, PAST_VALUE),
                                       input_in_heads(call, VALUE, "kv_num_heads"));

    dg_tensor *stages[4] = {attention_scores(call, query, key)};
    stages[1] = softcapped(call, stages[0]);
    stages[2] = apply_all_masks(call, stages[1], sym_sub(size_of(key, 2), size_of(new_key, 2)));
    stages[3] = converted(weights_from(call, stages[2]), compute_dtype(value->dtype));
    dg_tensor *y = weighted_values(stages[3], value, query);
    call->outputs[0] = rank_of(input(call, QUERY)) == 3 ? join_heads(y) : y;
    call->outputs[1] = key;
    call->outputs[2] = value;
    call->outputs[3] = stages[qk_output_stage(call)];
}

/* Passes the scores or weights through the subgraph in the named attribute, if there is one. */
static dg_tensor *apply_modifier(const onnx_call *call, const char *name, dg_tensor *x)
{
    const onnx_attribute *modifier = typed_attribute(call, name, ATTRIBUTE_GRAPH);
    if (!modifier)
        return x;
    if (modifier->graph->inputs.count != 1 || modifier->graph->outputs.count != 1)
        malformed(call, "needs one input and one output in its %s", name);
    dg_tensor *y = NULL;
    onnx_interpret_subgraph(call, modifier->graph, &x,
                            onnx_outer_values(call, modifier->graph).items, &y);
    require_sizes(y, sizes_of(x), name);
    return y;
}

static void flex_attention(onnx_call *call)
{
    dg_tensor *query = input_of_rank(call, QUERY, 4, 4);
    dg_tensor *value = input_of_rank(call, VALUE, 4, 4);
    dg_tensor *scores = attention_scores(call, query, input_of_rank(call, KEY, 4, 4));
    scores = converted(scores, dtype_attribute(call, "softmax_precision", scores->dtype));
    dg_tensor *weights =
        apply_modifier(call, "prob_mod", dg_softmax(apply_modifier(call, "score_mod", scores), 3));
    call->outputs[0] = weighted_values(weights, value, query);
}

/* The cosines or sines for each element of `half`, which holds one element of every pair, with an
 * axis that broadcasts over the heads. */
static dg_tensor *angles_for(const dg_tensor *half, dg_tensor *table, dg_tensor *positions)
{
    if (positions)
        table = dg_embedding(table, positions);
    if (rank_of(table) != 3)
        raise_error(DG_ERROR_SHAPE, "the angles must be [batch, length, pairs], not %s",
                    shape_text(&table->shape));
    SYM_REQUIRE(sym_eq(size_of(table, 2), size_of(half, 3)),
                "the table %s must have an angle for each pair that is rotated",
                shape_text(&table->shape));
    return require_broadcastable(dg_unsqueeze(table, 1), half);
}

dg_tensor *rotated(dg_tensor *x, const rotation *by)
{
    sym pairs = sym_div(by->width, sym_const(2));
    int pair_axis = by->interleaves ? 4 : 3;
    dg_shape sizes = shape_join(sizes_between(x, 0, 3),
                                by->interleaves ? DG_SHAPE(pairs, 2) : DG_SHAPE(2, pairs));
    dg_tensor *paired = dg_reshape(dg_narrow(x, 3, 0, by->width), sizes);
    dg_tensor *first = dg_select(paired, pair_axis, 0);
    dg_tensor *second = dg_select(paired, pair_axis, 1);
    dg_tensor *cosines = angles_for(first, by->cosines, by->positions);
    dg_tensor *sines = angles_for(first, by->sines, by->positions);
    dg_tensor *real = dg_sub(dg_mul(cosines, first), dg_mul(sines, second));
    dg_tensor *imaginary = dg_add(dg_mul(sines, first), dg_mul(cosines, second));
    dg_tensor *rotated_pairs = dg_flatten(dg_stack(DG_TENSORS(real, imaginary), pair_axis), 3, 4);
    return dg_cat(DG_TENSORS(rotated_pairs, dg_slice(x, 3, by->width, DG_END, 1)), 3);
}

dg_tensor *rotated_input(const onnx_call *call, dg_tensor *x, rotation by)
{
    int64_t width = int_attribute(call, "rotary_embedding_dim", 0);
    by.width = width ? sym_const(width) : size_of(x, 3);
    by.interleaves = flag_attribute(call, "interleaved", false);
    dg_tensor *y = rotated(x, &by);
    return rank_of(input(call, 0)) == 3 ? join_heads(y) : y;
}

static void rotary_embedding(onnx_call *call)
{
    rotation by = {input(call, 1), input(call, 2), .positions = optional_input(call, 3)};
    call->outputs[0] = rotated_input(call, input_in_heads(call, 0, "num_heads"), by);
}

const onnx_op onnx_attention[] = {
    {"Attention", attention, KEY_LENGTHS + 1,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
     "right_window_size scale softcap softmax_precision",
     .since = 23, .widens = true, .cache_input_bits = 1 << PAST_KEY | 1 << PAST_VALUE},
    {"ai.onnx.preview::FlexAttention", flex_attention, 3,
     "prob_mod scale score_mod softmax_precision", .widens = true},
    {"RotaryEmbedding", rotary_embedding, 4, "interleaved num_heads rotary_embedding_dim",
     .since = 23, .widens = true},
    {0},
};
