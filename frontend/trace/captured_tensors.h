/* Real tensors that a traced model uses, such as its weights. Each gets a fake stand-in, and the
 * stand-ins alias each other as the real tensors do. */
#ifndef DIMGUARD_FRONTEND_TRACE_CAPTURED_TENSORS_H
#define DIMGUARD_FRONTEND_TRACE_CAPTURED_TENSORS_H

#include "frontend/trace/trace.h"

/* Returns the stand-in. Its elements are constants if the tensor is frozen or the traced model made
 * it, and otherwise an extra input of every call. */
dg_tensor *capture_tensor(trace *tracing, dg_tensor *real);

/* Before the model runs, these bind a real tensor's storage: to an offset in a shared fake storage,
 * or to a whole contiguous fake tensor, whose elements then replace its own. */
void capture_storage_at(trace *tracing, dg_tensor *real, dg_tensor *shared, int64_t offset);
void capture_storage_as(trace *tracing, dg_tensor *real, dg_tensor *fake);

/* Call it once the model's scopes have ended. The tensors that the model made are constants of the
 * graph, so this freezes those that it kept, and raises if it changed one of them. */
void freeze_captured_locals(const trace *ended);

/* Whether a real tensor's data is what the active trace, if any, takes its elements to be. */
bool captured_tensor_is_known(const dg_tensor *real);

#endif
