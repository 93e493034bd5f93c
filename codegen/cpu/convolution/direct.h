/* Direct convolution and pooling on CPUs. A task lists where each tap of each of its rows lies, and
 * a microkernel multiplies through that table, so patches are never copied. */
#ifndef DIMGUARD_CODEGEN_CPU_CONVOLUTION_DIRECT_H
#define DIMGUARD_CODEGEN_CPU_CONVOLUTION_DIRECT_H

#include "codegen/cpu/register_tile.h"
#include "codegen/lower/tile.h"
#include "runtime/tensor.h"

/* All that decides a microkernel's code. Its bytes identify it, so every field is an int's size. */
typedef struct direct_form {
    dg_dtype source;
    dg_dtype filter;
    dg_dtype sum;
    ir_op combine;    /* Of the products. */
    int has_filters;  /* Without, it pools: the inputs themselves are combined. */
    int is_depthwise; /* Each output reads one input, the one at its own place. */
    int rows;         /* Of the sums that stay in registers. */
    int lanes;
    int vectors;
    int step;     /* The inputs that one lane multiplies at a time: 1, 2 or 4. */
    int leftover; /* The inputs after the last whole step; if depthwise, whether a vector is cut. */
} direct_form;

/* Filters are packed as [groups, panels, taps, steps, a panel's outputs, a step's inputs], with
 * zeros to fill. A depthwise convolution counts as one group with one input. */
typedef struct direct_layout {
    direct_form form;
    int64_t groups;
    int64_t taps;
    int64_t inputs; /* Of a group, like the next two. */
    int64_t outputs;
    int64_t panels;
    int64_t panel_width;
    int64_t panel_elements;
} direct_layout;

direct_layout direct_layout_of(const cpu_target *target, const fused_node *convolution);

int64_t direct_packed_bytes(const cpu_target *target, const fused_node *convolution);
void direct_pack(const cpu_target *target, const fused_node *convolution, const rt_tensor *filters,
                 char *packed);

tiling direct_tiling(const cpu_target *target, const fused_node *convolution);

/* Computes the tile of the convolution, as a local value. */
void direct_emit(schedule *plan, const fused_node *convolution);

/* For the files of this folder. */

/* Opens a loop for each axis, and sets its index. Returns the tap's number. */
sym direct_open_taps(lowering *lower, const shape *taps, sym *indices);
void direct_close_taps(lowering *lower, const shape *taps);

/* Opens a loop over the tile's groups, and returns its index. */
loop_value *direct_open_groups(schedule *plan, const direct_layout *layout);

/* Packs the tile's part of filters that are not `weights`. Returns where all of them would start.
 */
loop_value *direct_pack_varying(schedule *plan, const fused_node *convolution,
                                const direct_layout *layout);

/* The microkernel's parameters. It writes whole panels of one group. */
enum {
    DIRECT_TABLE, /* [taps, rows] of addresses. */
    DIRECT_FILTERS,
    DIRECT_SUMS,
    DIRECT_TABLE_STRIDE,
    DIRECT_SUMS_STRIDE,
    DIRECT_ROWS, /* At least 1. */
    DIRECT_TAPS,
    DIRECT_FIRST_INPUT, /* The inputs, counted from each address. */
    DIRECT_END_INPUT,
    DIRECT_PANELS,
    DIRECT_PARAMETER_COUNT,
};

/* Each element is summed in order of taps and inputs, however the convolution is tiled. */
loop_function *direct_microkernel(arena *owner, const direct_form *form);

#endif
