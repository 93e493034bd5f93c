/* Real tensors that a traced model uses, such as its weights. Each gets a fake stand-in, and the
 * stand-ins alias each other as the real tensors do. */
#ifndef DIMGUARD_FRONTEND_TRACE_CAPTURED_TENSORS_H
#define DIMGUARD_FRONTEND_TRACE_CAPTURED_TENSORS_H

#include "frontend/trace/trace.h"

/* Returns the stand-in. Its elements are constants if the tensor is frozen or the traced model made
 * it, and otherwise an extra input of every call. */
dg_tensor *capture_tensor(trace *tracing, dg_tensor *real);

/* Call these before the model runs, to choose the stand-in of a real tensor's storage. The first
 * places the storage at an offset in the fake storage of `shared`. The second replaces its elements
 * with those of `fake`, which is contiguous and fills its storage. */
void capture_storage_at(trace *tracing, dg_tensor *real, dg_tensor *shared, int64_t offset);
void capture_storage_as(trace *tracing, dg_tensor *real, dg_tensor *fake);

/* Call it once the model's scopes have ended. The tensors that the model made are constants of the
 * graph, so this freezes those that the model still holds, and raises if it changed one of
 * those. */
void freeze_captured_locals(const trace *ended);

/* Whether a real tensor's data may be read now. In a trace, its stand-in must be unwritten and,
 * except in fake mode, it must be a constant. */
bool captured_tensor_is_known(const dg_tensor *real);

#endif
