/* Recognises the quantised operands of a product, however the model writes their zero points and
 * scales. Private to codegen/rewrite/. */
#ifndef DIMGUARD_CODEGEN_REWRITE_QUANTISED_H
#define DIMGUARD_CODEGEN_REWRITE_QUANTISED_H

#include "ir/build.h"

/* Whether the node's values are known to fit 16 bits, or are such values times a scale. */
bool is_quantised(const ir_node *node);

/* The largest magnitude that an integer node may hold, and at least 1. */
int64_t quantised_magnitude(const ir_node *node);

bool quantised_fits(const ir_node *node, dg_dtype dtype);
bool is_all_zeros(const ir_node *node);

/* Casts to a narrower dtype that holds the values, as early in the graph as possible. Views and
 * pads stay after the cast, where the kernel looks for them. */
ir_node *quantised_narrowed(ir_node *node, dg_dtype dtype);

/* A scale or zero point has rank 0 if it is one number, and otherwise the sizes of its values. */
typedef struct quantised {
    ir_node *values; /* NULL if there are none. */
    ir_node *scale;  /* NULL for integers. */
} quantised;

/* Splits a node for which is_quantised holds. */
quantised quantised_take_apart(ir_node *node);

typedef struct offset_bytes {
    ir_node *bytes;  /* NULL if the values are not bytes minus a zero point. */
    ir_node *offset; /* The zero point. */
} offset_bytes;

/* Splits an int32 node into bytes and a zero point. Bytes stored as int8 are converted to
 * `from_int8`, and uint8 to `from_uint8`, with the zero point shifted to match. */
offset_bytes quantised_bytes(ir_node *node, dg_dtype from_int8, dg_dtype from_uint8);

/* The scale or zero point with size 1 along the axes in that mask; NULL if it may vary along
 * them. */
ir_node *quantised_parameter(ir_node *parameter, uint32_t axes);

/* int32 values from -255 to 255 are their part 0 minus their part 1, which both fit int8. */
ir_node *quantised_part(ir_node *node, int part);

#endif
