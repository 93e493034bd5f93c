/* What tracing and autograd need to know of a custom op, and a way to test those rules. */
#ifndef DIMGUARD_RULES_H
#define DIMGUARD_RULES_H

#include <dimguard/registry.h>

/* Gets every argument of the schema, with fake tensors, and passes dg_op_return a tensor with the
 * dtype and sizes of each result that the kernel makes. Its elements are ignored. It runs in a
 * scope of its own, and fails if any op in it does. */
typedef dg_status (*dg_fake_fn)(dg_op_context *call, const dg_value *args, int count, void *user);

/* Gives a custom op its fake rule. A second rule is an error unless `allow_override` is set.
 * Compiled functions then drop the variants that were traced with the old one. */
DG_API dg_status dg_op_register_fake(dg_op *op, dg_fake_fn rule, void *user, bool allow_override);

/* The same for the op that dg_op_find gives. */
DG_API dg_status dg_op_register_fake_by_name(const char *name, dg_fake_fn rule, void *user,
                                             bool allow_override);

/* Sets the next result of a rule or of a kernel. A kernel's result is copied. */
DG_API dg_status dg_op_return(dg_op_context *call, dg_tensor *result);

/* For a fake rule: a size that only the kernel will know, from `min` to `max` inclusive. Compiled
 * code takes it from the real result, and asserts the bounds. */
DG_API dg_int dg_op_unbacked_size(dg_op_context *call, dg_int min, dg_int max);

/* For a kernel that is written in ops: a tensor over the argument's memory. From the first use of
 * this function, the tensors that the kernel makes are released when it returns, and it fails if
 * any op does. */
DG_API dg_tensor *dg_op_tensor(dg_op_context *call, const dg_kernel_arg *arg);

/* Gets the call's arguments, its results and their gradients (NULL for a result that is not a
 * float). Passes dg_op_return the gradient of each tensor among the arguments in turn, or NULL for
 * none. Written in ops, custom ones included, it is traced and compiled like any other code. */
typedef dg_status (*dg_gradient_fn)(dg_op_context *call, const dg_value *args, int count,
                                    const dg_tensors *results, const dg_tensors *grads, void *user);

/* Gives a custom op its gradient. An op that mutates its arguments can have none. */
DG_API dg_status dg_op_register_gradient(dg_op *op, dg_gradient_fn gradient, void *user);

/* Tests a custom op on one sample of real arguments, which it leaves unchanged: that the kernel
 * keeps to the schema, `mutates_args` and the tags, that no result aliases an argument, and that
 * the fake rule predicts the results, both from these sizes and from symbolic ones. */
DG_API dg_status dg_opcheck(const dg_op *op, const dg_value *args, int count);

#endif
