/* One tensor of a call: an input, or a part of a composite one. */
#ifndef DIMGUARD_GUARDS_INPUTS_LEAF_H
#define DIMGUARD_GUARDS_INPUTS_LEAF_H

#include <dimguard/tensor.h>

#include "guards/space/declarations.h"
#include "runtime/input_spec.h"

typedef struct leaf {
    leaf_key key;
    const char *name;                /* "x0", or "x0.values" for a part. */
    const dg_tensor_info *described; /* NULL for a part. */
    rt_tensor plain;

    /* False if there is no example: the sizes are then a guess, and the other fields zero. */
    bool is_given;
    bool is_number;
    const declaration *const *marks; /* By axis. */
    uint8_t autograd_state;          /* Only the tracer reads it. */
} leaf;

typedef VEC(leaf) leaf_vec;

#endif
