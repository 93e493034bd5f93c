/* What the elementwise primitives do to single values. */
#ifndef DIMGUARD_IR_SCALAR_H
#define DIMGUARD_IR_SCALAR_H

#include "ir/graph.h"

/* Floats are held as doubles, and rounded when they are stored. */
typedef union scalar {
    double real;
    int64_t whole;
} scalar;

scalar scalar_load(dg_dtype dtype, const void *address);
void scalar_store(dg_dtype dtype, void *address, scalar value);

/* A unary or binary primitive other than the cast. `dtype` is that of the operands. */
scalar scalar_apply(ir_op op, dg_dtype dtype, scalar a, scalar b);

/* The identity of a reduction, which is its result for no elements. */
scalar scalar_identity(ir_op combine, dg_dtype dtype);

#endif
