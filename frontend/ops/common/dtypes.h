/* The dtypes that ops accept, and type promotion. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_DTYPES_H
#define DIMGUARD_FRONTEND_OPS_COMMON_DTYPES_H

#include "base/dtype.h"
#include "frontend/dispatch/op.h"

typedef enum dtype_set {
    BOOLS = 1,
    INTEGERS = 2,
    FLOATS = 4,
    BITS = BOOLS | INTEGERS,
    NUMBERS = INTEGERS | FLOATS,
    ALL_DTYPES = BOOLS | NUMBERS,
} dtype_set;

/* BOOLS, INTEGERS or FLOATS. They compare in that order, as in type promotion. */
dtype_set dtype_kind(dg_dtype dtype);

/* Raises DG_ERROR_DTYPE unless the dtype is in the set. `role` names the operand in the message, as
 * in "an index". */
void expect_dtype(const op_call *call, const char *role, dg_dtype dtype, dtype_set accepted);

/* Raises DG_ERROR_DTYPE unless the tensor argument, if given, has the dtype of the first. */
void expect_same_dtype(const op_call *call, int arg);

/* For a primitive: raises DG_ERROR_DTYPE unless the two are the same. */
void expect_unpromoted(const op_call *call, dg_dtype dtype, dg_dtype wanted);

/* Raises DG_ERROR_ARGUMENT unless the argument is a dtype. */
void expect_dtype_arg(const op_call *call, int arg);

/* The promoted dtype of the operands, by PyTorch's rule. NULL operands are ignored. */
dg_dtype promoted_dtype(dg_tensor *const *operands, int count);

/* float32 for float16 and bfloat16, and otherwise the dtype itself. */
dg_dtype compute_dtype(dg_dtype dtype);

/* The dtype itself if it is a float, else float32. */
dg_dtype float_dtype(dg_dtype dtype);

#endif
