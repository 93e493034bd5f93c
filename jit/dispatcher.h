/* The compiled guard function of a set of variants, and how a call's tensors reach it. */
#ifndef DIMGUARD_JIT_DISPATCHER_H
#define DIMGUARD_JIT_DISPATCHER_H

#include "jit/variant.h"

/* A value that guards need and no descriptor holds. */
typedef struct extra {
    int slot;
    int element; /* A position, or -1 for whether the tensor is a number. */
} extra;

typedef struct route {
    const variant *variant;
    const int *slots;            /* Of each of its inputs. */
    const rt_source *parameters; /* Of each of its program's symbols. */
} route;

typedef struct dispatcher {
    rt_guard_fn select;
    VEC(leaf_key) slots; /* Every tensor that some variant takes. */
    VEC(extra) extras;   /* They follow extra 0, which counts the call's numbers and parts. */
    VEC(route) routes;   /* By variant. */
} dispatcher;

/* Variants are tried oldest first. One is compiled only when all before it miss, so where two
 * accept a call, the older is never the more general. */
const dispatcher *dispatcher_new(arena *owner, codegen_session *session,
                                 const variant_vec *variants);

/* The guard function as LLVM IR or assembly. */
const char *dispatcher_listing(arena *owner, codegen_session *session, const variant_vec *variants,
                               bool assembly);

#define SMALL_CALL 32

/* A call as the guard function takes it. */
typedef struct dispatch_view {
    const rt_tensor **tensors;
    int64_t *extras;
    const rt_tensor *small_tensors[SMALL_CALL];
    int64_t small_extras[SMALL_CALL];
} dispatch_view;

/* A missing, fake or poison tensor matches no variant. A large call uses the scratch arena. */
void dispatcher_view(const dispatcher *subject, dg_tensor *const *inputs, int input_count,
                     dispatch_view *view);

#endif
