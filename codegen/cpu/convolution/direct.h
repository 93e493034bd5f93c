/* Direct convolution and pooling on CPUs, through an indirection buffer: a task lists the address
 * of each tap (filter position) of each of its rows, and a microkernel reads through that table, so
 * patches are never copied. */
#ifndef DIMGUARD_CODEGEN_CPU_CONVOLUTION_DIRECT_H
#define DIMGUARD_CODEGEN_CPU_CONVOLUTION_DIRECT_H

#include "codegen/cpu/register_tile.h"
#include "codegen/schedule/nest.h"

typedef struct direct_layout {
    microkernel_config config;
    panel_layout filters;
} direct_layout;

direct_layout direct_layout_of(const codegen_target *target, const kernel_stage *stage);

/* Whether a lane multiplies a run of a depthwise filter's taps, which are zipped together. */
static inline bool direct_is_zipped(const microkernel_config *config)
{
    return config->is_depthwise && config->run > 1;
}

/* direct_addresses packs the table, and direct_panels the filters that vary from call to call. */
extern const step_routine direct_addresses;
extern const step_routine direct_panels;

extern const step_routine direct_register_tiles;

typedef struct address_table {
    loop_nest *nest;
    const fused_node *node;
    loop_value *padding;  /* The address of one pixel of the fill value, as an integer; or NULL. */
    memory_block entries; /* Its rows are the taps. */
} address_table;

/* Starts a table, with no entries yet. */
address_table direct_begin_addresses(loop_nest *nest);

/* The address of the first channel at that position in the windows. */
loop_value *direct_address_of(const address_table *table, const position *pos);

/* Fills one pixel in scratch memory with the constant, or with 0 if that is NULL. Returns its
 * address as an integer. */
loop_value *direct_fill_pixel(loop_nest *nest, const ir_node *constant);

/* Opens a loop for each axis, and sets its index. Returns the tap's number. */
sym direct_open_taps(lowering *lower, const dg_shape *taps, sym *indices);
void direct_close_taps(lowering *lower, const dg_shape *taps);

/* The last axis of the product's rows that is longer than 1. */
int direct_line_axis(const fused_node *product);

/* The part of one image line whose pixels are among a task's rows. */
typedef struct line_run {
    position pos;      /* Of the line's start, in the windows. */
    loop_value *begin; /* This and `end` count along the line. */
    loop_value *end;
    loop_value
        *first_row; /* The line's start, counted from the task's first row. It may be negative. */
} line_run;

/* Opens a loop over the lines that the rows touch. */
line_run direct_open_lines(const address_table *table, span rows);

/* Opens a loop over the tile's groups, and returns its index. */
loop_value *direct_open_groups(loop_nest *nest, const panel_layout *filters);

/* The microkernel's parameters. It writes whole panels of one group. */
enum {
    DIRECT_TABLE, /* [taps, rows] of addresses. */
    DIRECT_FILTERS,
    DIRECT_SUMS,
    DIRECT_EPILOGUE, /* See epilogue.h. It is read only if DIRECT_HAS_EPILOGUE. */
    DIRECT_TABLE_STRIDE,
    DIRECT_SUMS_STRIDE,
    DIRECT_ROWS, /* At least 1. */
    DIRECT_TAPS,
    DIRECT_FIRST_INPUT, /* The range of input channels, counted from each address. */
    DIRECT_END_INPUT,
    DIRECT_PANELS,
    DIRECT_HAS_EPILOGUE,
    DIRECT_PARAMETER_COUNT,
};

/* Sets the parameters for all of the task's rows, apart from those that direct_call sets. */
void direct_set_parameters(loop_nest *nest, int stage, const direct_layout *layout,
                           memory_block table, loop_value **arguments);

/* Calls the microkernel on the columns, which must be in one group. */
void direct_call(lowering *lower, const direct_layout *layout, loop_value **arguments,
                 loop_value *group, span columns);

loop_value *const *direct_declare_parameters(loop_function *fn);

/* Each element is summed in order of taps and inputs, however the convolution is tiled. */
void direct_microkernel(loop_function *fn, const microkernel_config *config);

#endif
