/* What a compile takes its inputs to be: their dtypes, ranks and layouts, and the dims in them. */
#ifndef DIMGUARD_JIT_PROVE_PLAN_H
#define DIMGUARD_JIT_PROVE_PLAN_H

#include <dimguard/function.h>

#include "guards/space.h"
#include "jit/prove/contract.h"

typedef struct plan {
    space *space;
    int form_count;
    input_form *forms;
    VEC(dim_source) sources; /* By dim. */
    const uint8_t *states;   /* By form: the history_state of its tensor. */
    bool keeps_layouts;      /* The model tells layouts apart, so no input may be copied. */
} plan;

/* A member of a group of jit/prove/overlaps.h. */
typedef struct overlap {
    int form;
    dg_tensor *capture; /* In place of a form: the whole of a captured storage. */
    int group;
    int64_t offset; /* In elements, from the lowest member's first. */
} overlap;

typedef VEC(overlap) overlap_vec;

typedef struct plan_rules {
    dg_policy policy;
    bool copies_layouts;
    bool keeps_layouts; /* It wins over `copies_layouts` and over strict bounds. */
    bool skips_unknown_dims;
    const struct plan *const *earlier; /* What the auto policy has seen. */
    int earlier_count;
} plan_rules;

/* The examples are the leaves' sizes. Raises DG_ERROR_SHAPE if one dim has two sizes in them. */
plan *plan_new(arena *owner, const contract *terms, const leaf_vec *leaves,
               const plan_rules *rules);

/* The dim that is an element of an integer input, added if it is new. */
const dim *plan_element_dim(plan *subject, int form, int position, int64_t example);

static inline sym_range dim_source_range(dim_source source)
{
    return source.kind == FIELD_ELEMENT ? ANY_INTEGER : SIZE_RANGE;
}

/* Sets the leaves' sizes to the dims' examples. */
void plan_resize_leaves(const plan *subject, leaf_vec *leaves);

#endif
