/* What a trace depends on beyond sizes, so that its variant can guard that too. */
#ifndef DIMGUARD_FRONTEND_TRACE_DEPENDENCIES_H
#define DIMGUARD_FRONTEND_TRACE_DEPENDENCIES_H

#include "frontend/tensor/active_trace.h"

/* These do nothing without an active trace. */
void trace_note_stride_read(void);
/* For a read of the tensor's storage offset, or of storage outside its own elements. */
void trace_note_storage_read(const dg_tensor *tensor);
void trace_note_autograd_use(void);
void trace_note_backward(void);

/* Whether the next view-or-copy op is in `branching_views`. It needs an active trace. */
bool trace_next_view_branches(void);
void trace_note_view_or_copy(const dg_tensor *source, const dg_tensor *result, bool may_be_view);

/* Call it once the model has run. A write to the source or result of a view-or-copy op makes the
 * difference observable. If that op's outcome depends on the sizes, this adds it to
 * `branching_views`. */
void trace_find_branching_views(trace *ended);

#endif
