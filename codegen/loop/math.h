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

/* Cheaper special cases of math_exp, with the same results. math_exp_of_nonpositive also takes
 * NaN. */
loop_value *math_exp_of_nonpositive(loop_function *fn, loop_value *x);
loop_value *math_one_plus_exp(loop_function *fn, loop_value *x);

/* Building blocks of those functions, for targets that have no C library. */

/* The sum of `count` terms sign^i * x^i / (first + i * stride)!. `count` is at most 16. */
loop_value *math_factorial_series(loop_function *fn, loop_value *x, int first, int stride,
                                  double sign, int count);

/* Splits a positive finite x into m * 2^exponent, with m between sqrt(1/2) and sqrt(2). */
loop_value *math_split_exponent(loop_function *fn, loop_value *x, loop_value **exponent);

/* sin(r + quadrant * pi / 2), for |r| up to pi / 4. */
loop_value *math_sine_in_quarter(loop_function *fn, loop_value *r, loop_value *quadrant, int terms);

/* x^y, given `result`, which is |x|^y except in the special cases. */
loop_value *math_pow_from_magnitude(loop_function *fn, loop_value *x, loop_value *y,
                                    loop_value *result);

#endif
