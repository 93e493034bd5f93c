/* How a product's constant operand is stored, and how a microkernel multiplies by it. */
#ifndef DIMGUARD_CODEGEN_FORMATS_FORMATS_H
#define DIMGUARD_CODEGEN_FORMATS_FORMATS_H

#include "codegen/fusion/fusion.h"
#include "codegen/loop/loop.h"

typedef struct weight_format {
    const char *name;

    /* How many neighbours along the depth lie together, for one lane to multiply at once. Of a
     * matmul's formats, only those of blocks have more than 1. */
    int run;

    /* The node whose elements are packed, in its own dtype; NULL if the format does not suit. It
     * has the sizes of `product->weights->source`. */
    const ir_node *(*stored)(const codegen_target *target, const fused_node *product);

    /* sums + left * weights. `weights` is a vector as it was packed, and `left` is one element, or
     * an int32 that holds a run of them. */
    loop_value *(*multiply_add)(loop_function *fn, loop_value *left, loop_value *weights,
                                loop_value *sums);

    /* Unless it is 0, the format is for the weights that fusion found to be blocks of codes of so
     * many bits. It then needs neither function; see block_layout. */
    int bits;

    /* Unless it is 0, the format is for filters that are transformed for Winograd's tiles of that
     * size. The transformed taps lie as [taps, panels, inputs, a panel's outputs]. After them come
     * the filters as in the plain format, for small images and for results that are not finite. */
    int tile;
} weight_format;

/* That of operands which are packed in each call. */
extern const weight_format *const plain_format;

/* They lie as [groups, panels, taps, runs, a panel's outputs, a run's inputs], with zeros to fill.
 * A matrix has one group and one tap. */
typedef struct panel_layout {
    const weight_format *format;
    int64_t groups;
    int64_t taps;
    int64_t inputs; /* Of a group, like the next. */
    int64_t outputs;
    int64_t width; /* Of a panel. A convolution's schedule chooses it. */
} panel_layout;

static inline int64_t panel_count(const panel_layout *layout)
{
    return (layout->outputs + layout->width - 1) / layout->width;
}

int64_t panel_elements(const panel_layout *layout);

typedef struct packed_weights {
    fused_weights from;
    const fused_node *product;
    panel_layout layout;
} packed_weights;

/* A panel of blocks holds its codes as [runs, a panel's outputs], where a run is a word of them in
 * the order of the depth. Then come the scales as [blocks, a panel's outputs], and likewise the
 * zero points. */
typedef struct block_layout {
    int64_t unit;  /* The depth that a kernel takes at a time. It divides a block. */
    int64_t units; /* The last may go past the depth, with zeros. */
    int64_t blocks;
    int64_t starts[PART_COUNT]; /* In bytes, like the next. */
    int64_t panel_bytes;
} block_layout;

static inline int block_unit(const block_form *form)
{
    return form->size % USUAL_BLOCK ? LEAST_BLOCK : USUAL_BLOCK;
}

block_layout block_layout_of(const packed_weights *weights);

int64_t panel_bytes(const packed_weights *weights);

/* In the first format that suits, and in the scratch arena. */
packed_weights *weights_in_format(const codegen_target *target, const fused_node *product);

#endif
