/* Locates a matrix inside a constant, which may pack several numbers in a byte. */
#ifndef DIMGUARD_CODEGEN_FUSION_STORED_NUMBERS_H
#define DIMGUARD_CODEGEN_FUSION_STORED_NUMBERS_H

#include "base/dtype.h"
#include "ir/graph.h"

/* Number (i, n) is the source's at the flat position start + i * depth_step + n * column_step.
 * Compared bytewise, so it must have no padding. */
typedef struct stored_numbers {
    const ir_node *source; /* NULL if there are none. */
    int64_t start;
    int64_t depth_step;
    int64_t column_step;
    int field_bits; /* If not 0, the source is bytes, and positions count bit fields. */
    int is_signed;  /* Whether those bit fields are signed. */
} stored_numbers;

/* `data` is the source's. */
static inline double stored_number_at(const stored_numbers *numbers, const void *data,
                                      int64_t index)
{
    int bits = numbers->field_bits;
    if (bits == 0)
        return element_load_float(numbers->source->dtype,
                                  element_at(numbers->source->dtype, data, index));
    int sign = numbers->is_signed << (bits - 1);
    int field = ((const uint8_t *)data)[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
    return (field ^ sign) - sign;
}

static inline int64_t stored_offset(const stored_numbers *numbers, int64_t depth, int64_t column)
{
    return numbers->start + depth * numbers->depth_step + column * numbers->column_step;
}

#endif
