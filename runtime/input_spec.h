/* Input specs: the dtype, rank, layout and dims that a variant expects of each tensor in a call,
 * and where the call supplies each dim's value. */
#ifndef DIMGUARD_RUNTIME_INPUT_SPEC_H
#define DIMGUARD_RUNTIME_INPUT_SPEC_H

#include "runtime/tensor.h"

/* Identifies one tensor of a call: an input, or a part of a composite input. */
typedef struct leaf_key {
    int input;
    int part; /* -1 for the input itself. */
    const char *part_name;
} leaf_key;

bool leaf_key_same(const leaf_key *a, const leaf_key *b);

typedef enum input_layout {
    LAYOUT_CONTIGUOUS,
    LAYOUT_COPIED,   /* Any layout; one that is not contiguous is copied first. */
    LAYOUT_PERMUTED, /* Contiguous with its axes in `order`, outermost first. */
    LAYOUT_STRIDED,  /* Any layout; the strides are dims. */
} input_layout;

#define NO_DIM (-1)

typedef struct input_spec {
    leaf_key key;
    const char *name;
    dg_dtype dtype;
    int rank;
    bool is_number;
    int value_dim;                    /* The dim that holds an integer or bool number's value. */
    int size_dims[DG_MAX_RANK];       /* Indices of dims, or NO_DIM. */
    int64_t fixed_sizes[DG_MAX_RANK]; /* Where there is no dim. */
    input_layout layout;
    int order[DG_MAX_RANK];
    int stride_dims[DG_MAX_RANK];
} input_spec;

typedef enum field_kind {
    FIELD_SIZE,
    FIELD_STRIDE,
    FIELD_ELEMENT,
} field_kind;

/* Where a call gives a dim its value. */
typedef struct dim_source {
    int spec;
    field_kind kind;
    int index;
} dim_source;

int64_t dim_source_read(dim_source source, const rt_tensor *tensor);

/* Whether the tensor is contiguous with its axes in that order, outermost first. */
bool is_contiguous_in_order(const rt_tensor *tensor, const int *order);

/* The layout as text, as in dg_tensor_info. */
const char *spec_layout_text(arena *owner, const input_spec *spec);

/* An integer element by its row-major position; 0 if the tensor has no such element. */
int64_t rt_tensor_integer(const rt_tensor *tensor, int64_t position);

#endif
