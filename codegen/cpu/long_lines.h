/* Scans and sorts that spread one long line over threads. The line is cut into chunks that follow
 * from its length alone, and several launches pass their work on in the result's own memory. */
#ifndef DIMGUARD_CODEGEN_CPU_LONG_LINES_H
#define DIMGUARD_CODEGEN_CPU_LONG_LINES_H

#include "codegen/schedule/nest.h"

/* How many chunks the stage's depth is cut into, perhaps 1, and how long all but the last are. */
typedef struct line_chunks {
    sym count;
    sym length;
} line_chunks;

line_chunks line_chunks_of(const kernel_stage *stage);

/* Starts a launch in which a task takes one chunk of one line, as schedule_launch_if does. */
schedule *line_chunks_launch(schedule *first, line_chunks chunks, sym condition);

/* The address of the current line's result at that depth. */
loop_value *line_result_at(loop_nest *nest, loop_value *depth);

/* Adds the launch that a scan in chunks needs first. In the scan itself, `scan_carry` then starts
 * the total from that of the earlier chunks. */
void scan_add_totals(schedule *first, line_chunks chunks);
extern const step_routine scan_carry;

/* Adds the launches that merge a line's sorted chunks. */
void sort_add_merges(schedule *first, line_chunks chunks);

#endif
