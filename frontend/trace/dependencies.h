/* What a trace depends on beyond sizes, so that its variant can guard that too. */
#ifndef DIMGUARD_FRONTEND_TRACE_DEPENDENCIES_H
#define DIMGUARD_FRONTEND_TRACE_DEPENDENCIES_H

#include "frontend/tensor/active_trace.h"

/* These do nothing without an active trace. */
void trace_note_stride_read(void);
void trace_note_storage_read(const dg_tensor *tensor); /* Of its offset, or beyond its elements. */
void trace_note_autograd_use(void);
void trace_note_backward(void);

bool trace_settles_next_view(void);
void trace_note_view_or_copy(const dg_tensor *source, const dg_tensor *result, bool is_doubtful);

/* Once the model has run: notes which views and copies a later write has told apart, and adds the
 * doubtful ones to `settled_views`. */
void trace_settle_views(trace *ended);

#endif
