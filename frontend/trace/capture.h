/* Real tensors that a trace meets. Each gets a fake stand-in, and those share storages as they do.
 */
#ifndef DIMGUARD_FRONTEND_TRACE_CAPTURE_H
#define DIMGUARD_FRONTEND_TRACE_CAPTURE_H

#include "frontend/trace/trace.h"

/* Its elements are constants if it is frozen or the trace's own, else an input of every call. */
dg_tensor *capture_tensor(trace *tracing, dg_tensor *real);

/* Before the model runs, these give a real tensor's storage a place: in a fake storage that others
 * share, or as the whole of a contiguous fake tensor, whose elements then replace its own. */
void capture_storage_at(trace *tracing, dg_tensor *real, dg_tensor *shared, int64_t offset);
void capture_storage_as(trace *tracing, dg_tensor *real, dg_tensor *fake);

/* Once the model's scopes have ended. The tensors that it made are constants of the graph, so this
 * freezes those that it kept, and raises if it changed one of them. */
void capture_settle_locals(const trace *ended);

/* Whether a real tensor's data is what the active trace, if any, takes its elements to be. */
bool capture_is_known(const dg_tensor *real);

#endif
