/* What a dg_function is. */
#ifndef DIMGUARD_JIT_STATE_H
#define DIMGUARD_JIT_STATE_H

#include "codegen/codegen.h"
#include "jit/compile_lock.h"
#include "jit/function.h"
#include "jit/variant.h"

struct dg_function {
    arena *arena; /* Holds the function itself. */
    dg_model *model;
    dg_options options; /* With defaults filled in, and its declarations moved to `terms`. */
    int64_t device;
    int record_file; /* For DIMGUARD_RECORD; -1 if there is none. */
    const char *record_tag;

    /* Never changed once it is published, so a hit needs no lock. NULL before the first compile. */
    _Atomic(const rt_dispatcher *) dispatcher;
    rt_buffer *frame_shelf;
    struct hot_sizes *hot;          /* NULL unless it is to specialise in the background. */
    _Atomic int64_t overrides_seen; /* Of fake rules, when the variants were last found fresh. */

    /* Whoever uses the dispatcher has begun and not yet ended, in one of two ways. */
    atomic_llong uses_begun;
    atomic_llong calls_served;
    atomic_llong other_uses_ended;

    /* The lock guards all below, and the symbolic side of the variants. It is recursive, so that
     * on_compile can look at the function. */
    compile_lock lock;
    contract terms;
    const space *declared; /* The conditions of `terms`. */
    code_cache *cache;     /* May be NULL. */
    codegen_session *session;
    arena compiled; /* Holds the variants and dispatchers. */
    variant_vec variants;
    const char *stale_reason; /* Why some were dropped since the last compile, or NULL. */
    int compiles;
    double compile_seconds;
};

#endif
