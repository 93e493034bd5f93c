/* Weight formats: how a product's constant operand is stored, and how a microkernel multiplies by
 * it. */
#ifndef DIMGUARD_CODEGEN_FORMATS_FORMATS_H
#define DIMGUARD_CODEGEN_FORMATS_FORMATS_H

#include "codegen/fusion/fusion.h"
#include "codegen/loop/loop.h"

typedef struct weight_format {
    const char *name;

    /* The length of a run: consecutive elements along the depth that are stored together, for one
     * lane to multiply at once. */
    int run;

    /* The node whose elements are packed, in its own dtype; NULL if the format does not suit. It
     * has the sizes of `product->weights->source`. */
    const ir_node *(*stored)(const codegen_target *target, const fused_node *product);

    /* sums + left * weights. `weights` is a vector as it was packed, and `left` is one element.
     * Either may instead be int32 that each hold a run. */
    loop_value *(*multiply_add)(loop_function *fn, loop_value *left, loop_value *weights,
                                loop_value *sums);

    /* If not 0, the format is for block-quantised weights with codes of this many bits. It then
     * needs neither function; see block_layout. */
    int bits;

    /* If not 0, the format is for filters transformed for Winograd tiles of this size. The
     * transformed taps are stored as [taps, panels, inputs, a panel's outputs]. The filters follow
     * in the plain format, for small images and for results that are not finite. */
    int tile;
} weight_format;

extern const weight_format *const plain_format;

/* The format of a right operand that is packed in each call: plain, or runs that fill an int32. */
const weight_format *format_of_varying(const codegen_target *target, const fused_node *product);

/* Packed weights are stored as [groups, panels, taps, runs, a panel's outputs, a run's inputs],
 * padded with zeros. A matrix has one group and one tap. */
typedef struct panel_layout {
    const weight_format *format;
    int64_t groups;
    int64_t taps;
    int64_t inputs; /* This and `outputs` are per group. */
    int64_t outputs;
    int64_t width; /* Of a panel. A convolution's schedule chooses it. */

    /* If not 0, the filters are depthwise and their runs are of taps. A panel is stored as [runs,
     * outputs, a run's taps]. Its outputs go round-robin to this many vectors, ZIPPED_PIECE at a
     * time, which is the order that zipping leaves the inputs in. */
    int64_t zipped_vectors;
} panel_layout;

#define ZIPPED_PIECE 4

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

/* A block-quantised panel stores its codes as [runs, a panel's outputs], where a run is one word of
 * codes in order of depth. Then come the scales as [blocks, a panel's outputs], and likewise the
 * zero points. */
typedef struct block_layout {
    int64_t unit;  /* The depth that a kernel takes at a time. It divides a block. */
    int64_t units; /* The last is padded with zeros. */
    int64_t blocks;
    int64_t starts[PART_COUNT]; /* Byte offsets in the panel. */
    int64_t panel_bytes;
} block_layout;

static inline int block_unit(const block_quantization *quantization)
{
    return quantization->size % DEFAULT_BLOCK_SIZE ? MIN_BLOCK_SIZE : DEFAULT_BLOCK_SIZE;
}

block_layout block_layout_of(const packed_weights *weights);

int64_t panel_bytes(const packed_weights *weights);

/* Describes the product's weights in the first format that suits. In the scratch arena. */
packed_weights *weights_in_format(const codegen_target *target, const fused_node *product);

#endif
