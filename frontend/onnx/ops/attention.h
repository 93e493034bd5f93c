/* The steps of attention. Queries, keys and values are [batch, heads, length, width], and scores
 * [batch, heads, queries, keys]. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_ATTENTION_H
#define DIMGUARD_FRONTEND_ONNX_OPS_ATTENTION_H

#include "frontend/onnx/translate.h"

/* From and to [batch, length, heads * width]. */
dg_tensor *split_heads(dg_tensor *x, sym heads);
dg_tensor *join_heads(dg_tensor *x);

/* Converts new keys or values to the dtype of a cache that was kept in 16-bit floats. */
dg_tensor *in_cache_dtype(dg_tensor *x, const dg_tensor *past);

/* Appends `x` to the cache `past`, which may be NULL, along the length axis. */
dg_tensor *append_to_cache(dg_tensor *past, dg_tensor *x);

/* Repeats each key or value head for the query heads that share it. */
dg_tensor *repeat_kv_heads(dg_tensor *x, const dg_tensor *query);

/* The matmul of weights and values. The values, like the keys below, may have fewer heads than the
 * queries, and may be 16-bit floats. */
dg_tensor *weighted_values(dg_tensor *weights, dg_tensor *value, const dg_tensor *query);

/* The matmul of queries and keys, scaled by the attribute `scale` or else by 1 / sqrt(width). */
dg_tensor *attention_scores(const onnx_call *call, dg_tensor *query, dg_tensor *key);

/* Applies the attribute `softcap`, if it is positive. */
dg_tensor *softcapped(const onnx_call *call, dg_tensor *scores);

/* The scores with -inf where attention is not allowed. */
dg_tensor *mask_scores(dg_tensor *allowed, dg_tensor *scores);

/* A mask of the keys whose position is below their sequence's entry in `lengths`. */
dg_tensor *keys_within(dg_tensor *lengths, const dg_tensor *scores);

/* The parameters of a rotary position embedding. */
typedef struct rotation {
    dg_tensor *cosines; /* [positions, pairs], or without positions [batch, length, pairs]. */
    dg_tensor *sines;
    dg_tensor *positions; /* [batch, length], or NULL. */
    sym width;            /* How much of each head is rotated. */
    bool interleaves;     /* Pairs are adjacent elements, instead of one from each half. */
} rotation;

dg_tensor *rotated(dg_tensor *x, const rotation *by);

/* The result of a RotaryEmbedding, whose attributes give the width and the pairing. `x` is its
 * first input, split into heads. */
dg_tensor *rotated_input(const onnx_call *call, dg_tensor *x, rotation by);

#endif
