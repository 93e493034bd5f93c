/* A line on the terminal that says what a long compile or proof is doing. A thread of its own draws
 * it, since LLVM, Z3 or a foreign tracer can keep the working one for seconds. */
#ifndef DIMGUARD_BASE_PROGRESS_H
#define DIMGUARD_BASE_PROGRESS_H

#include <stdbool.h>

typedef enum progress_stage {
    PROGRESS_TRACING,
    PROGRESS_PROVING,
    PROGRESS_GENERATING,
    PROGRESS_PACKING,
} progress_stage;

/* For this thread. It is off at first. */
void progress_enable(bool is_enabled);

/* Around all that is one piece of work to the user. These do not nest, and cost nothing unless
 * the work has a stage. */
void progress_begin(void);
void progress_end(void);

/* What this thread does next. */
void progress_note(progress_stage stage);

#endif
