/* A status line on the terminal during a long compile or proof. A separate thread draws it, since
 * LLVM, Z3 or a foreign tracer can block the working thread for seconds. */
#ifndef DIMGUARD_BASE_PROGRESS_H
#define DIMGUARD_BASE_PROGRESS_H

#include <stdbool.h>

typedef enum progress_phase {
    PROGRESS_TRACING,
    PROGRESS_PROVING,
    PROGRESS_GENERATING,
    PROGRESS_PACKING,
} progress_phase;

/* For this thread. It is off at first. */
void progress_enable(bool is_enabled);

/* Bracket what the user sees as one task. They do not nest, and cost nothing unless progress_note
 * is called between them. */
void progress_begin(void);
void progress_end(void);

/* Sets the phase that this thread is entering. */
void progress_note(progress_phase phase);

#endif
