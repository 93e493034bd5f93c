/* Matching boxed arguments to a schema. */
#ifndef DIMGUARD_FRONTEND_DISPATCH_BIND_H
#define DIMGUARD_FRONTEND_DISPATCH_BIND_H

#include <dimguard/registry.h>

#include "runtime/custom/registry.h"

typedef VEC(dg_value) value_vec;

/* Returns one value for each of the schema's arguments, in its order and of its type, then any that
 * "..." takes. A value's unused fields are zero, and its `keyword` is its argument's name. A
 * symbolic size is specialised unless the type is SymInt, or Scalar in a custom op. The values are
 * in the scratch arena, and borrow their strings. */
value_vec bind_arguments(const dg_op *op, const dg_value *passed, int count);

/* Raises DG_ERROR_OP_ARGUMENTS, with the op's schema after the reason. */
__attribute__((format(printf, 2, 3))) _Noreturn void bind_refuse(const dg_op *op,
                                                                 const char *format, ...);

#endif
