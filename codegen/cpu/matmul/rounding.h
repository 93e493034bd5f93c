/* The layout of the left operand's rows after dynamic quantisation to int8, for a product with
 * block-quantised weights. */
#ifndef DIMGUARD_CODEGEN_CPU_MATMUL_ROUNDING_H
#define DIMGUARD_CODEGEN_CPU_MATMUL_ROUNDING_H

#include "codegen/cpu/matmul/matmul.h"

/* A row has one record for each unit of the depth: a header, and then the bytes. The bytes are
 * deinterleaved, so that each four match one bit field of the four bytes in a run of codes. */
enum {
    ROUNDED_SCALE = 0, /* A float32. */
    /* Minus the sum of the bytes as a float32, if each block has its own zero point. Otherwise that
     * times the zero point, as an int32. */
    ROUNDED_SUM = 4,
    ROUNDED_BYTES = 8,
};

static inline int64_t rounded_record_bytes(const block_quantization *blocks)
{
    return ROUNDED_BYTES + block_unit(blocks);
}

/* Signed dot products take narrow codes as they are. Codes of 8 bits would be negative, so without
 * a mixed dot product they are multiplied less 128, and so is the zero point in ROUNDED_SUM. */
static inline bool rounded_shifts_codes(const loop_function *fn, const block_quantization *blocks)
{
    return blocks->bits == 8 && fn->has_signed_byte_dots && !fn->has_byte_dots;
}

#endif
