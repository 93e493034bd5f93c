/* The code generator's state across the compiles of one function. Unrelated to a dg_session. */
#ifndef DIMGUARD_CODEGEN_CONTEXT_H
#define DIMGUARD_CODEGEN_CONTEXT_H

#include "codegen/cache.h"
#include "runtime/abi.h"
#include "symbolic/sym.h"

/* What the variants of one function share: the target, compiled kernels and packed weights. One
 * thread uses it at a time. Programs and guard functions may outlive it. */
typedef struct codegen_context codegen_context;

typedef struct codegen_options {
    const char *target; /* NULL, "host", a CPU's name, or such as "cuda:sm_90". */
    const char
        *device; /* As rt_device_parse takes it. NULL means the first that suits the target. */
    bool allow_tf32;
    int threads;       /* The most that compiling uses; 0 means all. */
    code_cache *cache; /* May be NULL. It must outlive the context. */
} codegen_options;

/* Raises DG_ERROR_ARGUMENT for an unknown target or device, or if the two disagree. A context never
 * calls the GPU driver. It lives until the arena is cleared. */
codegen_context *codegen_context_new(arena *owner, codegen_options options);

/* The device that the context's programs run on, as runtime/device.h numbers them. */
int64_t codegen_context_device(const codegen_context *codegen);

/* The random generator that all the context's programs share. */
struct rt_generator *codegen_context_generator(const codegen_context *codegen);

/* Forgets the packed weights, whose sources have changed. */
void codegen_context_refresh(codegen_context *codegen);

/* Shares the weights that `other` has packed so far, so that `codegen` need not pack them again. */
void codegen_context_share_weights(codegen_context *codegen, const codegen_context *other);

typedef struct codegen_memory {
    sym workspace_bytes; /* In the graph's symbols. */
    int64_t weight_bytes;
    bool runs_in_groups;
    bool skips_padding;
    VEC(rt_append) appends; /* Only from codegen_measure, in the scratch arena. */
} codegen_memory;

#endif
