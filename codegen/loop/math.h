/* Elementary functions as vector code, for float32 and float64. They follow C's on NaN, infinities
 * and denormals; docs/codegen.md gives their error bounds. */
#ifndef DIMGUARD_CODEGEN_LOOP_MATH_H
#define DIMGUARD_CODEGEN_LOOP_MATH_H

#include "codegen/loop/loop.h"

loop_value *math_exp(loop_function *fn, loop_value *x);
loop_value *math_log(loop_function *fn, loop_value *x);
loop_value *math_sin(loop_function *fn, loop_value *x);
loop_value *math_cos(loop_function *fn, loop_value *x);
loop_value *math_tanh(loop_function *fn, loop_value *x);
loop_value *math_erf(loop_function *fn, loop_value *x);
loop_value *math_pow(loop_function *fn, loop_value *x, loop_value *y);

#endif
