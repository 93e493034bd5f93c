/* What a compile takes its inputs to be: their dtypes, ranks and layouts, and the dims in them. */
#ifndef DIMGUARD_JIT_PLAN_H
#define DIMGUARD_JIT_PLAN_H

#include <dimguard/function.h>

#include "guards/space.h"
#include "jit/naming.h"

typedef enum input_layout {
    LAYOUT_CONTIGUOUS,
    LAYOUT_COPIED,   /* Any layout; one that is not contiguous is copied first. */
    LAYOUT_PERMUTED, /* Contiguous with its axes in `order`, outermost first. */
    LAYOUT_STRIDED,  /* Any layout; the strides are dims. */
} input_layout;

#define NO_DIM (-1)

typedef struct input_form {
    leaf_key key;
    const char *name;
    dg_dtype dtype;
    int rank;
    bool is_number;
    int value_dim; /* For a number that is an integer or bool. */
    int size_dims[DG_MAX_RANK];
    int64_t fixed_sizes[DG_MAX_RANK]; /* Where there is no dim. */
    input_layout layout;
    int order[DG_MAX_RANK];
    int stride_dims[DG_MAX_RANK];
} input_form;

typedef enum field_kind {
    FIELD_SIZE,
    FIELD_STRIDE,
    FIELD_ELEMENT,
} field_kind;

/* Where a call gives a dim its value. */
typedef struct dim_source {
    int form;
    field_kind kind;
    int index;
} dim_source;

typedef struct plan {
    space *space;
    int form_count;
    input_form *forms;
    VEC(dim_source) sources; /* By dim. */
} plan;

typedef struct plan_rules {
    dg_policy policy;
    bool copies_layouts;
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

int64_t dim_source_read(dim_source source, const rt_tensor *tensor);

/* Whether the tensor is contiguous with its axes in that order, outermost first. */
bool is_packed_in_order(const rt_tensor *tensor, const int *order);

/* Sets the leaves' sizes to the dims' examples. */
void plan_resize_leaves(const plan *subject, leaf_vec *leaves);

#endif
