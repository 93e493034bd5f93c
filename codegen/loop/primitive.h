/* The elementwise primitives of ir/graph.h in the loop IR, on scalars or vectors. */
#ifndef DIMGUARD_CODEGEN_LOOP_PRIMITIVE_H
#define DIMGUARD_CODEGEN_LOOP_PRIMITIVE_H

#include "codegen/loop/loop.h"
#include "ir/graph.h"

loop_value *primitive_cast(loop_function *fn, loop_value *x, dg_dtype dtype);
loop_value *primitive_unary(loop_function *fn, ir_op op, loop_value *x);
loop_value *primitive_binary(loop_function *fn, ir_op op, loop_value *a, loop_value *b);

/* What a reduction of no elements gives. */
loop_value *primitive_identity(loop_function *fn, ir_op combine, dg_dtype dtype);

#endif
