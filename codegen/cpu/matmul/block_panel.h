/* Reads a panel of block-quantised weights, inside a microkernel. */
#ifndef DIMGUARD_CODEGEN_CPU_MATMUL_BLOCK_PANEL_H
#define DIMGUARD_CODEGEN_CPU_MATMUL_BLOCK_PANEL_H

#include "codegen/cpu/matmul/matmul.h"

/* The prefetch distance. Panels are consecutive in memory, so it may reach into the next. */
#define PANEL_PREFETCH_BYTES (12 << 10)

/* The first parameters of each microkernel that reads such a panel. */
enum {
    PANEL_START,
    PANEL_SCALES, /* This and PANEL_ZEROS are byte offsets from the start. */
    PANEL_ZEROS,
    PANEL_PARAMETER_COUNT
};

/* Fills in those arguments for the panel of the first current column. Returns the config, with
 * `build` and `rows` left to set. */
microkernel_config block_panel_arguments(loop_nest *nest, loop_value **arguments);

/* One unit of a panel's depth; see block_layout. */
typedef struct panel_unit {
    loop_function *fn;
    const microkernel_config *config;
    loop_value *parts[PART_COUNT];
} panel_unit;

panel_unit panel_unit_at(loop_function *fn, const microkernel_config *config, loop_value *panel,
                         loop_value *number);

/* Loads for one vector of outputs: an int32 with a run of codes, and its block's scale and zero
 * point as float32. */
loop_value *panel_run(const panel_unit *unit, int run_index, int vector);
loop_value *panel_scale(const panel_unit *unit, int vector);
loop_value *panel_zero(const panel_unit *unit, int vector);

#endif
