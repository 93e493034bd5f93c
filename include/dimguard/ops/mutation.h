/* Ops that change a tensor in place, and return it. Its sizes and dtype stay: the result must have
 * those sizes, and a dtype of the same kind or a lower one (bool, integer, float). The operands are
 * read before anything is written, so they may overlap it. A refused op changes nothing.
 *
 * Every elementwise op on one or two tensors has an in-place and an `_out` form that dg_op_find can
 * give, such as "aten::erf_" and "aten::erf.out". An `_out` form writes to `out` and returns it;
 * with grad on, none of its tensors may require grad. */
#ifndef DIMGUARD_OPS_MUTATION_H
#define DIMGUARD_OPS_MUTATION_H

#include <dimguard/lists.h>

/* x = source, which is broadcast, and converted from any dtype. */
DG_API dg_tensor *dg_copy_inplace_at(const char *where, dg_tensor *x, dg_tensor *source);
#define dg_copy_(x, source) dg_copy_inplace_at(DG_HERE, x, source)

/* x = value, which is a number or of rank 0. */
DG_API dg_tensor *dg_fill_inplace_at(const char *where, dg_tensor *x, dg_tensor *value);
#define dg_fill_(x, value) dg_fill_inplace_at(DG_HERE, x, value)

/* x = 0 */
DG_API dg_tensor *dg_zero_inplace_at(const char *where, dg_tensor *x);
#define dg_zero_(x) dg_zero_inplace_at(DG_HERE, x)

/* x = dg_neg(x) */
DG_API dg_tensor *dg_neg_inplace_at(const char *where, dg_tensor *x);
#define dg_neg_(x) dg_neg_inplace_at(DG_HERE, x)

/* x = dg_abs(x) */
DG_API dg_tensor *dg_abs_inplace_at(const char *where, dg_tensor *x);
#define dg_abs_(x) dg_abs_inplace_at(DG_HERE, x)

/* x = dg_relu(x) */
DG_API dg_tensor *dg_relu_inplace_at(const char *where, dg_tensor *x);
#define dg_relu_(x) dg_relu_inplace_at(DG_HERE, x)

/* x = dg_exp(x) */
DG_API dg_tensor *dg_exp_inplace_at(const char *where, dg_tensor *x);
#define dg_exp_(x) dg_exp_inplace_at(DG_HERE, x)

/* x = dg_log(x) */
DG_API dg_tensor *dg_log_inplace_at(const char *where, dg_tensor *x);
#define dg_log_(x) dg_log_inplace_at(DG_HERE, x)

/* x = dg_sqrt(x) */
DG_API dg_tensor *dg_sqrt_inplace_at(const char *where, dg_tensor *x);
#define dg_sqrt_(x) dg_sqrt_inplace_at(DG_HERE, x)

/* x = dg_sin(x) */
DG_API dg_tensor *dg_sin_inplace_at(const char *where, dg_tensor *x);
#define dg_sin_(x) dg_sin_inplace_at(DG_HERE, x)

/* x = dg_cos(x) */
DG_API dg_tensor *dg_cos_inplace_at(const char *where, dg_tensor *x);
#define dg_cos_(x) dg_cos_inplace_at(DG_HERE, x)

/* x = dg_tanh(x) */
DG_API dg_tensor *dg_tanh_inplace_at(const char *where, dg_tensor *x);
#define dg_tanh_(x) dg_tanh_inplace_at(DG_HERE, x)

/* x = dg_sigmoid(x) */
DG_API dg_tensor *dg_sigmoid_inplace_at(const char *where, dg_tensor *x);
#define dg_sigmoid_(x) dg_sigmoid_inplace_at(DG_HERE, x)

/* x = dg_add(x, other) */
DG_API dg_tensor *dg_add_inplace_at(const char *where, dg_tensor *x, dg_tensor *other);
#define dg_add_(x, other) dg_add_inplace_at(DG_HERE, x, other)

/* x = dg_sub(x, other) */
DG_API dg_tensor *dg_sub_inplace_at(const char *where, dg_tensor *x, dg_tensor *other);
#define dg_sub_(x, other) dg_sub_inplace_at(DG_HERE, x, other)

/* x = dg_mul(x, other) */
DG_API dg_tensor *dg_mul_inplace_at(const char *where, dg_tensor *x, dg_tensor *other);
#define dg_mul_(x, other) dg_mul_inplace_at(DG_HERE, x, other)

/* x = dg_div(x, other) */
DG_API dg_tensor *dg_div_inplace_at(const char *where, dg_tensor *x, dg_tensor *other);
#define dg_div_(x, other) dg_div_inplace_at(DG_HERE, x, other)

/* x = dg_pow(x, other) */
DG_API dg_tensor *dg_pow_inplace_at(const char *where, dg_tensor *x, dg_tensor *other);
#define dg_pow_(x, other) dg_pow_inplace_at(DG_HERE, x, other)

/* x = dg_clamp(x, min, max) */
DG_API dg_tensor *dg_clamp_inplace_at(const char *where, dg_tensor *x, dg_tensor *min,
                                      dg_tensor *max);
#define dg_clamp_(x, min, max) dg_clamp_inplace_at(DG_HERE, x, min, max)

/* x = dg_masked_fill(x, mask, value) */
DG_API dg_tensor *dg_masked_fill_inplace_at(const char *where, dg_tensor *x, dg_tensor *mask,
                                            dg_tensor *value);
#define dg_masked_fill_(x, mask, value) dg_masked_fill_inplace_at(DG_HERE, x, mask, value)

/* x = dg_scatter(x, axis, index, updates) */
DG_API dg_tensor *dg_scatter_inplace_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                                        dg_tensor *updates);
#define dg_scatter_(x, axis, index, updates) dg_scatter_inplace_at(DG_HERE, x, axis, index, updates)

/* x = dg_scatter_add(x, axis, index, updates) */
DG_API dg_tensor *dg_scatter_add_inplace_at(const char *where, dg_tensor *x, int axis,
                                            dg_tensor *index, dg_tensor *updates);
#define dg_scatter_add_(x, axis, index, updates)                                                   \
    dg_scatter_add_inplace_at(DG_HERE, x, axis, index, updates)

/* out = dg_add(a, b) */
DG_API dg_tensor *dg_add_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out);
#define dg_add_out(a, b, out) dg_add_out_at(DG_HERE, a, b, out)

/* out = dg_sub(a, b) */
DG_API dg_tensor *dg_sub_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out);
#define dg_sub_out(a, b, out) dg_sub_out_at(DG_HERE, a, b, out)

/* out = dg_mul(a, b) */
DG_API dg_tensor *dg_mul_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out);
#define dg_mul_out(a, b, out) dg_mul_out_at(DG_HERE, a, b, out)

/* out = dg_div(a, b) */
DG_API dg_tensor *dg_div_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out);
#define dg_div_out(a, b, out) dg_div_out_at(DG_HERE, a, b, out)

/* out = dg_pow(a, b) */
DG_API dg_tensor *dg_pow_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out);
#define dg_pow_out(a, b, out) dg_pow_out_at(DG_HERE, a, b, out)

/* out = dg_matmul(a, b) */
DG_API dg_tensor *dg_matmul_out_at(const char *where, dg_tensor *a, dg_tensor *b, dg_tensor *out);
#define dg_matmul_out(a, b, out) dg_matmul_out_at(DG_HERE, a, b, out)

/* out = dg_cat(parts, axis) */
DG_API dg_tensor *dg_cat_out_at(const char *where, dg_tensors parts, int axis, dg_tensor *out);
#define dg_cat_out(parts, axis, out) dg_cat_out_at(DG_HERE, parts, axis, out)

#endif
