/* Reading a panel of weights in blocks, in a microkernel. */
#ifndef DIMGUARD_CODEGEN_CPU_MATMUL_BLOCK_PANEL_H
#define DIMGUARD_CODEGEN_CPU_MATMUL_BLOCK_PANEL_H

#include "codegen/cpu/matmul/matmul.h"

/* How far ahead a microkernel asks for the panels, which follow each other in memory. */
#define PANEL_PREFETCH_BYTES (12 << 10)

/* The first parameters of each such microkernel. */
enum {
    PANEL_START,
    PANEL_SCALES, /* This and the next are bytes from the start. */
    PANEL_ZEROS,
    PANEL_PARAMETER_COUNT
};

/* Fills in those arguments for the first of the current columns, and gives the form but for its
 * `build` and its `rows`. */
microkernel_form block_panel_arguments(loop_nest *nest, loop_value **given);

/* One unit of the depth, of one panel. */
typedef struct panel_unit {
    loop_function *fn;
    const microkernel_form *form;
    loop_value *parts[PART_COUNT];
} panel_unit;

panel_unit panel_unit_at(loop_function *fn, const microkernel_form *form, loop_value *panel,
                         loop_value *number);

/* For the outputs of one vector: an int32 with a run of codes, and the float32 of their block. */
loop_value *panel_run(const panel_unit *unit, int run, int vector);
loop_value *panel_scale(const panel_unit *unit, int vector);
loop_value *panel_zero(const panel_unit *unit, int vector);

#endif
