/* Real tensors that a trace meets. Each gets a fake stand-in, and those share storages as they do.
 */
#ifndef DIMGUARD_FRONTEND_CAPTURE_H
#define DIMGUARD_FRONTEND_CAPTURE_H

#include "frontend/tracer.h"

/* Its elements are constants if it is frozen or the trace's own, else an input of every call. */
dg_tensor *capture_tensor(trace *tracing, dg_tensor *real);

/* Captures a real tensor's storage before the model runs, and has its stand-ins lie in the storage
 * of `place` from that tensor's offset on. With `is_read`, its elements are put there too. */
void capture_storage_at(trace *tracing, dg_tensor *real, dg_tensor *place, bool is_read);

/* Whether a real tensor's data is what the active trace, if any, takes its elements to be. */
bool capture_is_known(const dg_tensor *real);

#endif
