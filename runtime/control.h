/* Runs a branch or a loop, for host programs and for the interpreter. */
#ifndef DIMGUARD_RUNTIME_CONTROL_H
#define DIMGUARD_RUNTIME_CONTROL_H

#include "runtime/abi.h"
#include "runtime/results.h"

/* Fills `outputs` with contiguous tensors, whose references are the caller's; or raises. */
typedef void (*rt_body_fn)(const void *context, int body, const int64_t *symbols,
                           const rt_tensor *inputs, rt_tensor *outputs);

typedef struct rt_control_call {
    const rt_tensor *operands;
    const int64_t *integers;
    int integer_count;
    int64_t device;
    rt_body_fn run_body;
    const void *context;
} rt_control_call;

rt_results *rt_control_run(arena *owner, const rt_control *control, const rt_control_call *call);

#endif
