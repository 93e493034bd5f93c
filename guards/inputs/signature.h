/* What a compile takes its inputs to be: their dtypes, ranks and layouts, and the dims in them. */
#ifndef DIMGUARD_GUARDS_INPUTS_SIGNATURE_H
#define DIMGUARD_GUARDS_INPUTS_SIGNATURE_H

#include <dimguard/function.h>

#include "guards/inputs/contract.h"
#include "guards/space/space.h"

typedef struct signature {
    space *space;
    int form_count;
    input_form *forms;
    VEC(dim_source) sources; /* By dim. */
    const uint8_t *states;   /* By form: its leaf's `autograd_state`. */
    bool keeps_layouts;      /* The model tells layouts apart, so no input may be copied. */
} signature;

typedef VEC(const signature *) signature_vec;

typedef struct signature_rules {
    dg_policy policy;
    bool copies_layouts;
    bool keeps_layouts; /* It wins over `copies_layouts` and over strict bounds. */
    bool skips_unknown_dims;
    signature_vec earlier; /* What the auto policy has seen. */
} signature_rules;

/* The examples are the leaves' sizes. Raises DG_ERROR_SHAPE if one dim has two sizes in them. */
signature *signature_new(arena *owner, const contract *terms, const leaf_vec *leaves,
                         const signature_rules *rules);

/* The same inputs with the first `count` dims static at these sizes, and no other dims. */
signature *signature_pinned(arena *owner, const signature *general, const int64_t *sizes,
                            int count);

/* The dim that is an element of an integer input, added if it is new. */
const dim *signature_element_dim(signature *subject, int form, int position, int64_t example);

static inline sym_range dim_source_range(dim_source source)
{
    return source.kind == FIELD_ELEMENT ? ANY_INTEGER : SIZE_RANGE;
}

/* Sets the leaves' sizes to the dims' examples. */
void signature_resize_leaves(const signature *subject, leaf_vec *leaves);

#endif
