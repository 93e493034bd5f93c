/* A panel: a block of a product's operand in shared memory. A fiber is a slice along the depth: a
 * row of the left operand, or a column of the right. */
#ifndef DIMGUARD_CODEGEN_NVPTX_PANEL_H
#define DIMGUARD_CODEGEN_NVPTX_PANEL_H

#include "codegen/nvptx/schedule.h"

/* The size of one asynchronous copy, and of one thread's row in an ldmatrix. */
#define CHUNK_BYTES 16

typedef struct panel {
    loop_function *fn;
    loop_value *base;
    dg_dtype dtype;
    int fibers; /* This and `depth` are powers of two. */
    int depth;
    bool is_right;
    bool on_tensor_cores;
    bool is_depth_contiguous; /* Contiguous along the depth; otherwise along the fibers. */
} panel;

/* A coordinate as a per-thread part plus a constant part, which have no bit in common. */
typedef struct coordinate {
    loop_value *per_thread;
    int fixed;
} coordinate;

static inline int panel_bytes_of(const panel *of)
{
    return of->fibers * of->depth * (int)dg_dtype_size(of->dtype);
}

/* The address of an element. Chunks are swizzled to avoid bank conflicts. */
loop_value *panel_address(const panel *in, coordinate fiber, coordinate depth);

/* A panel, and the operand that fills it. */
typedef struct packed_operand {
    panel panel;
    loop_nest *nest;
    kernel_operand source; /* What holds the elements in the panel's dtype. */
    const kernel_axis *fiber_axis;
    const kernel_axis *depth_axis;
    bool uses_async_copy; /* The source has aligned chunks, which are copied asynchronously. */
} packed_operand;

/* The 16-bit dtype that the operand is widened from, or else its own dtype. */
dg_dtype packing_source_dtype(const kernel_operand *operand);

/* The panels' dtype. It is 16-bit only if both operands are widened from the same 16-bit dtype. */
dg_dtype packing_dtype(const kernel_stage *product);

bool packing_suits_tensor_cores(const codegen_target *target, dg_dtype dtype);

/* The operand under its views, and under its widening cast if `dtype` is the 16-bit one. */
kernel_operand packing_source(const kernel_operand *operand, dg_dtype dtype);

/* Chooses a panel's layout. The caller sets its `base`. */
packed_operand packing_layout(loop_nest *nest, const kernel_stage *product, bool is_right,
                              dg_dtype dtype, int fibers, int depth);

/* The block's threads start to fill the panel from where the spans begin, with zeros past their
 * ends. */
void packing_fill(const packed_operand *operand, span fibers, span depths);

#endif
