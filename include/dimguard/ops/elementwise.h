/* Ops that work on each element by itself. ops.h says what all ops share.
 *
 * Operands broadcast, and their dtypes are promoted. An op that is said to be real-valued gives
 * float32 for integers and bool. */
#ifndef DIMGUARD_OPS_ELEMENTWISE_H
#define DIMGUARD_OPS_ELEMENTWISE_H

#include <dimguard/lists.h>

/* -x */
DG_API dg_tensor *dg_neg_at(const char *where, dg_tensor *x);
#define dg_neg(x) dg_neg_at(DG_HERE, x)

/* The magnitude. */
DG_API dg_tensor *dg_abs_at(const char *where, dg_tensor *x);
#define dg_abs(x) dg_abs_at(DG_HERE, x)

/* -1, 0 or 1, in the same dtype. */
DG_API dg_tensor *dg_sign_at(const char *where, dg_tensor *x);
#define dg_sign(x) dg_sign_at(DG_HERE, x)

/* Rounds down. */
DG_API dg_tensor *dg_floor_at(const char *where, dg_tensor *x);
#define dg_floor(x) dg_floor_at(DG_HERE, x)

/* Rounds up. */
DG_API dg_tensor *dg_ceil_at(const char *where, dg_tensor *x);
#define dg_ceil(x) dg_ceil_at(DG_HERE, x)

/* Rounds to the nearest whole number, and ties to the even one. */
DG_API dg_tensor *dg_round_at(const char *where, dg_tensor *x);
#define dg_round(x) dg_round_at(DG_HERE, x)

/* Rounds toward zero. */
DG_API dg_tensor *dg_trunc_at(const char *where, dg_tensor *x);
#define dg_trunc(x) dg_trunc_at(DG_HERE, x)

/* max(x, 0) */
DG_API dg_tensor *dg_relu_at(const char *where, dg_tensor *x);
#define dg_relu(x) dg_relu_at(DG_HERE, x)

/* ~x, on integers and bool. */
DG_API dg_tensor *dg_bitwise_not_at(const char *where, dg_tensor *x);
#define dg_bitwise_not(x) dg_bitwise_not_at(DG_HERE, x)

/* The square root. Real-valued. */
DG_API dg_tensor *dg_sqrt_at(const char *where, dg_tensor *x);
#define dg_sqrt(x) dg_sqrt_at(DG_HERE, x)

/* 1 / sqrt(x). Real-valued. */
DG_API dg_tensor *dg_rsqrt_at(const char *where, dg_tensor *x);
#define dg_rsqrt(x) dg_rsqrt_at(DG_HERE, x)

/* 1 / x. Real-valued. */
DG_API dg_tensor *dg_reciprocal_at(const char *where, dg_tensor *x);
#define dg_reciprocal(x) dg_reciprocal_at(DG_HERE, x)

/* e to the power x. Real-valued. */
DG_API dg_tensor *dg_exp_at(const char *where, dg_tensor *x);
#define dg_exp(x) dg_exp_at(DG_HERE, x)

/* exp(x) - 1, accurate near 0. Real-valued. */
DG_API dg_tensor *dg_expm1_at(const char *where, dg_tensor *x);
#define dg_expm1(x) dg_expm1_at(DG_HERE, x)

/* The natural logarithm. Real-valued. */
DG_API dg_tensor *dg_log_at(const char *where, dg_tensor *x);
#define dg_log(x) dg_log_at(DG_HERE, x)

/* log(1 + x), accurate near 0. Real-valued. */
DG_API dg_tensor *dg_log1p_at(const char *where, dg_tensor *x);
#define dg_log1p(x) dg_log1p_at(DG_HERE, x)

/* The sine of radians. Real-valued. */
DG_API dg_tensor *dg_sin_at(const char *where, dg_tensor *x);
#define dg_sin(x) dg_sin_at(DG_HERE, x)

/* The cosine of radians. Real-valued. */
DG_API dg_tensor *dg_cos_at(const char *where, dg_tensor *x);
#define dg_cos(x) dg_cos_at(DG_HERE, x)

/* The tangent of radians. Real-valued. */
DG_API dg_tensor *dg_tan_at(const char *where, dg_tensor *x);
#define dg_tan(x) dg_tan_at(DG_HERE, x)

/* The inverse sine. Real-valued. */
DG_API dg_tensor *dg_asin_at(const char *where, dg_tensor *x);
#define dg_asin(x) dg_asin_at(DG_HERE, x)

/* The inverse cosine. Real-valued. */
DG_API dg_tensor *dg_acos_at(const char *where, dg_tensor *x);
#define dg_acos(x) dg_acos_at(DG_HERE, x)

/* The inverse tangent. Real-valued. */
DG_API dg_tensor *dg_atan_at(const char *where, dg_tensor *x);
#define dg_atan(x) dg_atan_at(DG_HERE, x)

/* The hyperbolic sine. Real-valued. */
DG_API dg_tensor *dg_sinh_at(const char *where, dg_tensor *x);
#define dg_sinh(x) dg_sinh_at(DG_HERE, x)

/* The hyperbolic cosine. Real-valued. */
DG_API dg_tensor *dg_cosh_at(const char *where, dg_tensor *x);
#define dg_cosh(x) dg_cosh_at(DG_HERE, x)

/* The hyperbolic tangent. Real-valued. */
DG_API dg_tensor *dg_tanh_at(const char *where, dg_tensor *x);
#define dg_tanh(x) dg_tanh_at(DG_HERE, x)

/* The inverse of dg_sinh. Real-valued. */
DG_API dg_tensor *dg_asinh_at(const char *where, dg_tensor *x);
#define dg_asinh(x) dg_asinh_at(DG_HERE, x)

/* The inverse of dg_cosh. Real-valued. */
DG_API dg_tensor *dg_acosh_at(const char *where, dg_tensor *x);
#define dg_acosh(x) dg_acosh_at(DG_HERE, x)

/* The inverse of dg_tanh. Real-valued. */
DG_API dg_tensor *dg_atanh_at(const char *where, dg_tensor *x);
#define dg_atanh(x) dg_atanh_at(DG_HERE, x)

/* The error function. Real-valued. */
DG_API dg_tensor *dg_erf_at(const char *where, dg_tensor *x);
#define dg_erf(x) dg_erf_at(DG_HERE, x)

/* 1 - erf(x), accurate far from 0. Real-valued. */
DG_API dg_tensor *dg_erfc_at(const char *where, dg_tensor *x);
#define dg_erfc(x) dg_erfc_at(DG_HERE, x)

/* exp(x * x) * erfc(x), which does not underflow. Real-valued. */
DG_API dg_tensor *dg_erfcx_at(const char *where, dg_tensor *x);
#define dg_erfcx(x) dg_erfcx_at(DG_HERE, x)

/* The inverse of the error function. Real-valued. */
DG_API dg_tensor *dg_erfinv_at(const char *where, dg_tensor *x);
#define dg_erfinv(x) dg_erfinv_at(DG_HERE, x)

/* The quantile of the standard normal distribution. Real-valued. */
DG_API dg_tensor *dg_ndtri_at(const char *where, dg_tensor *x);
#define dg_ndtri(x) dg_ndtri_at(DG_HERE, x)

/* The logarithm to base 2, exact at its powers. Real-valued. */
DG_API dg_tensor *dg_log2_at(const char *where, dg_tensor *x);
#define dg_log2(x) dg_log2_at(DG_HERE, x)

/* The logarithm to base 10, exact at its powers. Real-valued. */
DG_API dg_tensor *dg_log10_at(const char *where, dg_tensor *x);
#define dg_log10(x) dg_log10_at(DG_HERE, x)

/* The logarithm of the gamma function's magnitude. Real-valued. */
DG_API dg_tensor *dg_lgamma_at(const char *where, dg_tensor *x);
#define dg_lgamma(x) dg_lgamma_at(DG_HERE, x)

/* The derivative of dg_lgamma. Real-valued. */
DG_API dg_tensor *dg_digamma_at(const char *where, dg_tensor *x);
#define dg_digamma(x) dg_digamma_at(DG_HERE, x)

/* 1 / (1 + exp(-x)). Real-valued. */
DG_API dg_tensor *dg_sigmoid_at(const char *where, dg_tensor *x);
#define dg_sigmoid(x) dg_sigmoid_at(DG_HERE, x)

/* x times the normal distribution's CDF at x. It needs floats. */
DG_API dg_tensor *dg_gelu_at(const char *where, dg_tensor *x);
#define dg_gelu(x) dg_gelu_at(DG_HERE, x)

/* GELU's approximation by tanh. It needs floats. */
DG_API dg_tensor *dg_gelu_tanh_at(const char *where, dg_tensor *x);
#define dg_gelu_tanh(x) dg_gelu_tanh_at(DG_HERE, x)

/* x * sigmoid(x). It needs floats. */
DG_API dg_tensor *dg_silu_at(const char *where, dg_tensor *x);
#define dg_silu(x) dg_silu_at(DG_HERE, x)

/* log(1 + exp(x)). It needs floats. */
DG_API dg_tensor *dg_softplus_at(const char *where, dg_tensor *x);
#define dg_softplus(x) dg_softplus_at(DG_HERE, x)

/* x * tanh(softplus(x)). It needs floats. */
DG_API dg_tensor *dg_mish_at(const char *where, dg_tensor *x);
#define dg_mish(x) dg_mish_at(DG_HERE, x)

/* Whether it is NaN, as bool. */
DG_API dg_tensor *dg_isnan_at(const char *where, dg_tensor *x);
#define dg_isnan(x) dg_isnan_at(DG_HERE, x)

/* Whether it is an infinity of either sign, as bool. */
DG_API dg_tensor *dg_isinf_at(const char *where, dg_tensor *x);
#define dg_isinf(x) dg_isinf_at(DG_HERE, x)

/* Whether it is 0, as bool. */
DG_API dg_tensor *dg_logical_not_at(const char *where, dg_tensor *x);
#define dg_logical_not(x) dg_logical_not_at(DG_HERE, x)

/* a + b */
DG_API dg_tensor *dg_add_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_add(a, b) dg_add_at(DG_HERE, a, b)

/* a - b */
DG_API dg_tensor *dg_sub_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_sub(a, b) dg_sub_at(DG_HERE, a, b)

/* a * b */
DG_API dg_tensor *dg_mul_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_mul(a, b) dg_mul_at(DG_HERE, a, b)

/* True division. Real-valued. */
DG_API dg_tensor *dg_div_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_div(a, b) dg_div_at(DG_HERE, a, b)

/* a / b, rounded down. */
DG_API dg_tensor *dg_floor_divide_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_floor_divide(a, b) dg_floor_divide_at(DG_HERE, a, b)

/* a / b, rounded toward zero. */
DG_API dg_tensor *dg_trunc_divide_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_trunc_divide(a, b) dg_trunc_divide_at(DG_HERE, a, b)

/* The remainder of dg_floor_divide, with the divisor's sign. */
DG_API dg_tensor *dg_remainder_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_remainder(a, b) dg_remainder_at(DG_HERE, a, b)

/* The remainder of dg_trunc_divide, with the dividend's sign. */
DG_API dg_tensor *dg_fmod_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_fmod(a, b) dg_fmod_at(DG_HERE, a, b)

/* a to the power b. */
DG_API dg_tensor *dg_pow_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_pow(a, b) dg_pow_at(DG_HERE, a, b)

/* The smaller, or NaN if either is. */
DG_API dg_tensor *dg_minimum_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_minimum(a, b) dg_minimum_at(DG_HERE, a, b)

/* The larger, or NaN if either is. */
DG_API dg_tensor *dg_maximum_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_maximum(a, b) dg_maximum_at(DG_HERE, a, b)

/* The angle of the point (b, a). Real-valued. */
DG_API dg_tensor *dg_atan2_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_atan2(a, b) dg_atan2_at(DG_HERE, a, b)

/* The root of a * a + b * b, for floats. The squares never overflow. */
DG_API dg_tensor *dg_hypot_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_hypot(a, b) dg_hypot_at(DG_HERE, a, b)

/* The sum of (b + k)^-a over k = 0, 1, ... Real-valued. As in PyTorch, `a` gets no gradient. */
DG_API dg_tensor *dg_zeta_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_zeta(a, b) dg_zeta_at(DG_HERE, a, b)

/* a << b, on integers. */
DG_API dg_tensor *dg_bitwise_left_shift_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_bitwise_left_shift(a, b) dg_bitwise_left_shift_at(DG_HERE, a, b)

/* a >> b, on integers. It keeps the sign. */
DG_API dg_tensor *dg_bitwise_right_shift_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_bitwise_right_shift(a, b) dg_bitwise_right_shift_at(DG_HERE, a, b)

/* a & b, on integers and bool. */
DG_API dg_tensor *dg_bitwise_and_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_bitwise_and(a, b) dg_bitwise_and_at(DG_HERE, a, b)

/* a | b, on integers and bool. */
DG_API dg_tensor *dg_bitwise_or_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_bitwise_or(a, b) dg_bitwise_or_at(DG_HERE, a, b)

/* a ^ b, on integers and bool. */
DG_API dg_tensor *dg_bitwise_xor_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_bitwise_xor(a, b) dg_bitwise_xor_at(DG_HERE, a, b)

/* a == b, as bool. */
DG_API dg_tensor *dg_eq_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_eq(a, b) dg_eq_at(DG_HERE, a, b)

/* a != b, as bool. */
DG_API dg_tensor *dg_ne_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_ne(a, b) dg_ne_at(DG_HERE, a, b)

/* a < b, as bool. */
DG_API dg_tensor *dg_lt_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_lt(a, b) dg_lt_at(DG_HERE, a, b)

/* a <= b, as bool. */
DG_API dg_tensor *dg_le_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_le(a, b) dg_le_at(DG_HERE, a, b)

/* a > b, as bool. */
DG_API dg_tensor *dg_gt_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_gt(a, b) dg_gt_at(DG_HERE, a, b)

/* a >= b, as bool. */
DG_API dg_tensor *dg_ge_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_ge(a, b) dg_ge_at(DG_HERE, a, b)

/* Whether neither is 0, as bool. */
DG_API dg_tensor *dg_logical_and_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_logical_and(a, b) dg_logical_and_at(DG_HERE, a, b)

/* Whether either is not 0, as bool. */
DG_API dg_tensor *dg_logical_or_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_logical_or(a, b) dg_logical_or_at(DG_HERE, a, b)

/* Whether just one is not 0, as bool. */
DG_API dg_tensor *dg_logical_xor_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_logical_xor(a, b) dg_logical_xor_at(DG_HERE, a, b)

/* `yes` where the bool condition is true, and `no` elsewhere. */
DG_API dg_tensor *dg_where_at(const char *where, dg_tensor *condition, dg_tensor *yes,
                              dg_tensor *no);
#define dg_where(condition, yes, no) dg_where_at(DG_HERE, condition, yes, no)

/* `x`, with the value where the bool mask is true. */
DG_API dg_tensor *dg_masked_fill_at(const char *where, dg_tensor *x, dg_tensor *mask,
                                    dg_tensor *value);
#define dg_masked_fill(x, mask, value) dg_masked_fill_at(DG_HERE, x, mask, value)

/* min(max(x, min), max). Either bound may be NULL. */
DG_API dg_tensor *dg_clamp_at(const char *where, dg_tensor *x, dg_tensor *min, dg_tensor *max);
#define dg_clamp(x, min, max) dg_clamp_at(DG_HERE, x, min, max)

#endif
