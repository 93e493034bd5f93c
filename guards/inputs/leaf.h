/* One tensor of a call: an input, or a part of a composite one. */
#ifndef DIMGUARD_GUARDS_INPUTS_LEAF_H
#define DIMGUARD_GUARDS_INPUTS_LEAF_H

#include <dimguard/tensor.h>

#include "guards/space/declarations.h"
#include "runtime/form.h"

typedef struct leaf {
    leaf_key key;
    const char *name;                /* "x0", or "x0.values" for a part. */
    const dg_tensor_info *described; /* NULL for a part. */
    rt_tensor plain;

    bool is_given; /* Otherwise there is no example: the sizes are a guess, and the rest is zero. */
    bool is_number;
    const declaration *const *marks; /* By axis. */
    uint8_t autograd_state;          /* Only the tracer reads it. */
} leaf;

typedef VEC(leaf) leaf_vec;

#endif
