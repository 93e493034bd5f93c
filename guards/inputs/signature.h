/* What a compile takes its inputs to be: their dtypes, ranks and layouts, and the dims in them. */
#ifndef DIMGUARD_GUARDS_INPUTS_SIGNATURE_H
#define DIMGUARD_GUARDS_INPUTS_SIGNATURE_H

#include <dimguard/function.h>

#include "guards/inputs/contract.h"
#include "guards/space/space.h"

typedef struct signature {
    space *space;
    int spec_count;
    input_spec *specs;
    VEC(dim_source) sources;        /* By dim: where a call holds its value. */
    const uint8_t *autograd_states; /* By spec, from its leaf. */
    bool keeps_layouts; /* The model depends on strides, so no input may be made contiguous. */
} signature;

typedef VEC(const signature *) signature_vec;

typedef struct signature_rules {
    dg_policy policy;
    bool makes_contiguous; /* Accept inputs in any layout, by copying those that need it. */
    /* Overrides `makes_contiguous`, and the copying that strict bounds imply. */
    bool keeps_layouts;
    bool skips_unknown_dims; /* See space_declare. */
    signature_vec earlier;   /* The earlier signatures, which the auto policy compares with. */
} signature_rules;

/* The dims' examples are the leaves' sizes. Raises DG_ERROR_SHAPE if they give one dim two
 * sizes. */
signature *signature_new(arena *owner, const size_contract *contract, const leaf_vec *leaves,
                         const signature_rules *rules);

/* A copy that has only the first `count` dims, each static at the given size. */
signature *signature_static_at(arena *owner, const signature *general, const int64_t *sizes,
                               int count);

/* The dim that stands for one element of an integer input. It is added if it is new. */
const dim *signature_element_dim(signature *sig, int spec, int position, int64_t example);

static inline sym_range dim_source_range(dim_source source)
{
    return source.kind == FIELD_ELEMENT ? ANY_INTEGER : SIZE_RANGE;
}

/* Sets the leaves' sizes to the dims' examples. */
void signature_resize_leaves(const signature *sig, leaf_vec *leaves);

#endif
