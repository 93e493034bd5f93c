/* One tensor of a call: an input, or a part of a composite one. */
#ifndef DIMGUARD_GUARDS_INPUTS_LEAF_H
#define DIMGUARD_GUARDS_INPUTS_LEAF_H

#include <dimguard/tensor.h>

#include "guards/space/declarations.h"
#include "runtime/input_spec.h"

typedef struct leaf {
    leaf_key key;
    const char *name;                /* "x0", or "x0.values" for a part. */
    const dg_tensor_info *described; /* The model's description of it; NULL for a part. */
    rt_tensor plain;

    /* False if there is no example: the sizes are then a guess, and the other fields zero. */
    bool has_example;
    bool is_number;                  /* It stands for a scalar number, not a tensor. */
    const declaration *const *marks; /* By axis; NULL where there is no mark. */
    uint8_t autograd_state;          /* Only the tracer reads it. */
} leaf;

typedef VEC(leaf) leaf_vec;

#endif
