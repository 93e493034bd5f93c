/* Integers of 2 or 4 bits that are packed into bytes, the first in the low bits. */
#ifndef DIMGUARD_IR_BIT_FIELDS_H
#define DIMGUARD_IR_BIT_FIELDS_H

#include "ir/graph.h"

/* The fields of uint8 [rows, width], as uint8 or int8 [rows, width, 8 / bits]. */
ir_node *ir_unpack_bits(ir_node *bytes, int bits, bool is_signed);

typedef struct ir_bit_fields {
    const ir_node *bytes; /* NULL unless the node is a result of ir_unpack_bits. */
    int bits;
    bool is_signed;
} ir_bit_fields;

/* Recognises the nodes that ir_unpack_bits builds. */
ir_bit_fields ir_as_bit_fields(const ir_node *node);

#endif
