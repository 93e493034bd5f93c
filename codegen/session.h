/* The code generator's state across the compiles of one function. Unrelated to a dg_session. */
#ifndef DIMGUARD_CODEGEN_SESSION_H
#define DIMGUARD_CODEGEN_SESSION_H

#include "codegen/cache.h"
#include "runtime/abi.h"
#include "symbolic/sym.h"

/* What the variants of one function share: the target, compiled kernels and packed weights. One
 * thread uses it at a time. Programs and guard functions may outlive it. */
typedef struct codegen_session codegen_session;

typedef struct codegen_options {
    const char *target; /* NULL, "host", a CPU's name, or such as "cuda:sm_90". */
    const char
        *device; /* As rt_device_parse takes it. NULL means the first that suits the target. */
    bool allow_tf32;
    int threads;       /* The most that compiling uses; 0 means all. */
    code_cache *cache; /* May be NULL. It must outlive the session. */
} codegen_options;

/* Raises DG_ERROR_ARGUMENT for an unknown target or device, or if the two disagree. A session never
 * calls the GPU driver. It lives until the arena is cleared. */
codegen_session *codegen_session_new(arena *owner, codegen_options options);

/* The device that the session's programs run on, as runtime/device.h numbers them. */
int64_t codegen_session_device(const codegen_session *session);

/* The random generator that all the session's programs share. */
struct rt_generator *codegen_session_generator(const codegen_session *session);

/* Forgets the packed weights, whose sources have changed. */
void codegen_session_refresh(codegen_session *session);

/* Shares the weights that `other` has packed so far, so that `session` need not pack them again. */
void codegen_session_share_weights(codegen_session *session, const codegen_session *other);

typedef struct codegen_memory {
    sym workspace_bytes; /* In the graph's symbols. */
    int64_t weight_bytes;
    bool runs_in_groups;
    bool skips_padding;
    VEC(rt_append) appends; /* Only from codegen_measure, in the scratch arena. */
} codegen_memory;

#endif
