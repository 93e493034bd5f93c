/* The dg_op type, and the process's registry of custom ops. Nothing is ever removed, so reads need
 * no lock. */
#ifndef DIMGUARD_RUNTIME_CUSTOM_REGISTRY_H
#define DIMGUARD_RUNTIME_CUSTOM_REGISTRY_H

#include <stdatomic.h>

#include "runtime/custom/schema.h"

/* The callbacks that an op may have. Only the frontend calls the fake rule and the gradient. */
typedef enum rt_callback_kind {
    RT_CPU_KERNEL,
    RT_GPU_KERNEL,
    RT_FAKE_RULE,
    RT_GRADIENT,
    RT_ROLE_COUNT,
} rt_callback_kind;

/* A user's function. The struct's address identifies one registration, and stays valid after an
 * override. */
typedef struct rt_callback {
    void (*function)(void);
    void *user;
    const struct rt_callback *overridden;
} rt_callback;

struct dg_op {
    dg_op_info info;
    schema schema;
    const struct op_def *built_in; /* NULL for a custom op. */
    _Atomic(const rt_callback *) callbacks[RT_ROLE_COUNT];
    _Atomic(dg_op *) next; /* The custom op that was defined after it. */
    arena *owner;          /* Holds the op itself. */
};

/* Creates an op from its full schema, without registering it. */
dg_op *rt_op_new(arena *owner, const char *source);

/* Registers a custom op permanently. Raises DG_ERROR_OP_DEFINED if its name is taken. */
void rt_op_add(dg_op *op);

/* The custom op that was defined first, or NULL. */
dg_op *rt_ops_first(void);

/* The custom op of that name, or NULL. */
dg_op *rt_op_find(const char *name);

/* For compiled code: these raise DG_ERROR_UNKNOWN_OP unless an op has exactly each schema. */
void rt_ops_expect_defined(const char *const *schemas, int count);
const dg_op *rt_op_expect(const char *schema_source);

/* Raises DG_ERROR_REGISTERED if the op is built in, or if it has that callback already and
 * `may_override` is false. */
void rt_op_register(dg_op *op, rt_callback_kind role, rt_callback callback, bool may_override);

/* The number of overrides so far. Compiled code can go stale only when this changes. */
int64_t rt_override_count(void);

static inline bool rt_op_mutates(const dg_op *op, int argument)
{
    const schema_fields *fields = &op->schema.arguments;
    return argument < fields->count && schema_is_write(&fields->items[argument].type);
}

/* The argument that the result aliases, as in "(Tensor(a!) x) -> Tensor(a!)", or -1. */
int rt_op_returned_argument(const dg_op *op, int result);

#endif
