/* The steps of attention. Queries, keys and values are [batch, heads, length, width], and scores
 * [batch, heads, queries, keys]. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_ATTENTION_H
#define DIMGUARD_FRONTEND_ONNX_OPS_ATTENTION_H

#include "frontend/onnx/translate.h"

/* From and to [batch, length, heads * width]. */
dg_tensor *split_heads(dg_tensor *x, sym heads);
dg_tensor *join_heads(dg_tensor *x);

/* Converts new keys or values to the dtype of a cache that was kept in 16-bit floats. */
dg_tensor *like_past(dg_tensor *x, const dg_tensor *past);

/* Appends `x` to the cache `past`, which may be NULL, along the length axis. */
dg_tensor *after_past(dg_tensor *past, dg_tensor *x);

/* Repeats each key or value head for the query heads that share it. */
dg_tensor *for_each_query_head(dg_tensor *x, const dg_tensor *query);

/* The values, like the keys below, may have fewer heads than the queries, and may be halves. */
dg_tensor *weighted_values(dg_tensor *weights, dg_tensor *value, const dg_tensor *query);

/* These read the node's attributes `scale` and `softcap`. */
dg_tensor *scores_of(const onnx_call *call, dg_tensor *query, dg_tensor *key);
dg_tensor *capped(const onnx_call *call, dg_tensor *scores);

/* The scores with -inf where attention is not allowed. */
dg_tensor *only_where(dg_tensor *allowed, dg_tensor *scores);

/* Whether each key lies within the length that a vector gives for its batch. */
dg_tensor *keys_within(dg_tensor *lengths, const dg_tensor *scores);

typedef struct rotation {
    dg_tensor *cosines; /* [positions, pairs], or without positions [batch, length, pairs]. */
    dg_tensor *sines;
    dg_tensor *positions; /* [batch, length], or NULL. */
    sym width;            /* How much of each head is rotated. */
    bool interleaves;     /* Pairs are adjacent elements, instead of one from each half. */
} rotation;

dg_tensor *rotated(dg_tensor *x, const rotation *by);

/* The result of a RotaryEmbedding, whose attributes give the width and the pairing. `x` is its
 * first input in heads. */
dg_tensor *rotated_input(const onnx_call *call, dg_tensor *x, rotation by);

#endif
