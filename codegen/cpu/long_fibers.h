/* Scans, sorts and reductions that spread a few long fibers over threads. A fiber is a 1-D slice
 * along the scanned, sorted or reduced axis. Its chunks depend on the sizes, but never on the
 * number of threads. Several launches pass their work on in partial results. */
#ifndef DIMGUARD_CODEGEN_CPU_LONG_FIBERS_H
#define DIMGUARD_CODEGEN_CPU_LONG_FIBERS_H

#include "codegen/schedule/nest.h"

/* How many chunks the kernel's fibers are split into, perhaps 1, and how long all but the last
 * are. */
typedef struct fiber_chunks {
    sym count;
    sym length;
    sym is_split;
    axis_role along; /* ROLE_DEPTH, with a fiber for each column; or ROLE_COLUMN. */
} fiber_chunks;

fiber_chunks fiber_chunks_of(const kernel_ir *kernel);

/* Whether chunks give exactly what one pass does. */
bool fiber_is_exact(const kernel_stage *stage);

/* Starts a launch for one stage, as schedule_launch_if does. A task takes one row, and with
 * `by_chunk` one chunk of it. */
schedule *fiber_launch(schedule *first, sym condition, int stage, bool by_chunk);

/* The number of the chunk that the task has. */
loop_value *fiber_chunk_number(loop_nest *nest);

/* Each row has two areas of partial results, or one for each stage if that is more. An area has a
 * slot for each chunk, which holds an element for each column or a vector's lanes. This gives that
 * chunk's slot for the current row, and if fibers run along the depth, the current column in it. */
memory_ref fiber_slot(loop_nest *nest, int area, sym chunk, dg_dtype dtype);
loop_value *fiber_slot_address(loop_nest *nest, int area, loop_value *chunk, dg_dtype dtype);

/* Adds a launch that does a stage's work on each chunk, and leaves its total in the chunk's slot.
 * `vectors` is as for STEP_VECTORIZE. */
void fiber_add_totals(schedule *first, int stage, int vectors);

/* Adds to the nest's total those of the chunks before `end`. */
void fiber_join_totals(loop_nest *nest, int stage, loop_value *end);

/* Adds the launches of a kernel of reductions in chunks. Returns the launch for the other sizes, or
 * NULL if there are none. */
schedule *reduce_in_chunks(schedule *first);

/* After fiber_add_totals, `scan_chunk` scans a chunk, starting from the total of the earlier ones.
 * scan_add_repair adds the last launch. */
extern const step_routine scan_chunk;
void scan_add_repair(schedule *first);

/* A sort's areas: the threshold that each task found, and how many indices each chunk sorted. */
enum {
    AREA_THRESHOLDS,
    AREA_COUNTS
};

/* The vector width for finding a shared threshold. A group's vectors are far apart in memory, so
 * each should fill a cache line. */
#define SHARED_KEY_LANES 16

/* If the chunks of a top-k share one threshold, how many groups of keys each task takes to find it.
 * Otherwise 0. */
sym sort_shared_groups(const kernel_ir *kernel);

/* These add the launches before and after the one that sorts the chunks. */
void sort_add_threshold(schedule *first);
void sort_add_merges(schedule *first);

/* Adds a launch in which a task takes one chunk of one of a sort's fibers. */
void sort_add_launch(schedule *first, sym condition, const step_routine *routine, sym amount);

#endif
