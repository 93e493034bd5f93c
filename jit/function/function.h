/* The definition of dg_function: a model, its declarations and its compiled variants. */
#ifndef DIMGUARD_JIT_FUNCTION_FUNCTION_H
#define DIMGUARD_JIT_FUNCTION_FUNCTION_H

#include "codegen/codegen.h"
#include "guards/prove/request.h"
#include "jit/function/compile_lock.h"
#include "jit/function/lock.h"
#include "jit/function/variant.h"
#include "jit/tracing/arguments.h"

struct dg_function {
    arena *arena; /* Holds the function itself. */
    dg_model *model;
    dg_options options; /* With defaults filled in, and its declarations moved to `contract`. */
    int64_t device;
    int record_file; /* For DIMGUARD_RECORD; -1 if there is none. */
    const char *record_tag;

    /* Never changed once it is published, so a hit needs no lock. NULL before the first compile. */
    _Atomic(const rt_variant_selector *) selector;
    rt_buffer *invocation_pool;
    struct hot_sizes *hot; /* NULL unless it is to specialise in the background. */
    /* The count of fake rule overrides at the last check for stale variants. */
    _Atomic int64_t overrides_seen;

    /* These count read sections (see jit/call/call.c). The selector is in use while uses_begun
     * exceeds the sum of the other two. */
    atomic_llong uses_begun;
    atomic_llong calls_served;
    atomic_llong other_uses_ended;

    /* The lock guards all below, and the symbolic side of the variants. It is recursive, so that
     * on_compile can look at the function. */
    compile_lock lock;
    size_contract contract;
    const space *declared; /* The conditions of `contract`. */
    code_cache *cache;     /* May be NULL. */
    codegen_context *codegen;
    arena compiled; /* Holds the variants and selectors. */
    variant_vec variants;
    const char *stale_reason; /* Why variants were dropped since the last compile, or NULL. */
    int compiles;
    double compile_seconds;
};

/* A function with no variants and no background thread. Its arena is a child of the scratch arena,
 * and a fork waits until the scratch arena is cleared. jit/lifecycle.h makes the complete functions
 * that users get. */
dg_function *function_new(dg_model *model, const dg_options *options);

/* Sets `declared` from `contract`, and raises if the declarations cannot hold. function_new does
 * this, unless the contract is still to be read from an artifact. */
void function_check_declarations(dg_function *function);

/* The prover's inputs, in the scratch arena. `inputs` may be NULL. The caller holds the lock. */
tracer function_tracer(const dg_function *function);
proof_subject function_proof_subject(const dg_function *function, dg_tensor *const *inputs);

#endif
