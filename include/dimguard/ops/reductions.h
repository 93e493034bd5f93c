/* Ops that combine or order the elements along axes. ops.h says what all ops share.
 *
 * `axes` is DG_AXES(...) or DG_ALL_AXES. With `keepdim` they stay, at size 1. */
#ifndef DIMGUARD_OPS_REDUCTIONS_H
#define DIMGUARD_OPS_REDUCTIONS_H

#include <dimguard/lists.h>

/* The sum, which for integers and bool is int64. */
DG_API dg_tensor *dg_sum_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_sum(x, axes, keepdim) dg_sum_at(DG_HERE, x, axes, keepdim)

/* The product, which for integers and bool is int64. */
DG_API dg_tensor *dg_prod_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_prod(x, axes, keepdim) dg_prod_at(DG_HERE, x, axes, keepdim)

/* The mean of floats, which is NaN if there are no elements. */
DG_API dg_tensor *dg_mean_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_mean(x, axes, keepdim) dg_mean_at(DG_HERE, x, axes, keepdim)

/* The largest element. There must be at least one. */
DG_API dg_tensor *dg_amax_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_amax(x, axes, keepdim) dg_amax_at(DG_HERE, x, axes, keepdim)

/* The smallest element. There must be at least one. */
DG_API dg_tensor *dg_amin_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_amin(x, axes, keepdim) dg_amin_at(DG_HERE, x, axes, keepdim)

/* Whether any element is not 0. */
DG_API dg_tensor *dg_any_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_any(x, axes, keepdim) dg_any_at(DG_HERE, x, axes, keepdim)

/* Whether no element is 0. */
DG_API dg_tensor *dg_all_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_all(x, axes, keepdim) dg_all_at(DG_HERE, x, axes, keepdim)

/* log(sum(exp(x))), with no overflow on the way. */
DG_API dg_tensor *dg_logsumexp_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_logsumexp(x, axes, keepdim) dg_logsumexp_at(DG_HERE, x, axes, keepdim)

/* The sum of squared deviations over (count - correction); a correction of 1 is unbiased. */
DG_API dg_tensor *dg_var_at(const char *where, dg_tensor *x, dg_shape axes, int correction,
                            bool keepdim);
#define dg_var(x, axes, correction, keepdim) dg_var_at(DG_HERE, x, axes, correction, keepdim)

/* The int64 index of the first largest element. There must be at least one element. */
DG_API dg_tensor *dg_argmax_at(const char *where, dg_tensor *x, int axis, bool keepdim);
#define dg_argmax(x, axis, keepdim) dg_argmax_at(DG_HERE, x, axis, keepdim)

/* The same for the smallest. */
DG_API dg_tensor *dg_argmin_at(const char *where, dg_tensor *x, int axis, bool keepdim);
#define dg_argmin(x, axis, keepdim) dg_argmin_at(DG_HERE, x, axis, keepdim)

/* The running sum along the axis. */
DG_API dg_tensor *dg_cumsum_at(const char *where, dg_tensor *x, int axis);
#define dg_cumsum(x, axis) dg_cumsum_at(DG_HERE, x, axis)

/* The running product along the axis. */
DG_API dg_tensor *dg_cumprod_at(const char *where, dg_tensor *x, int axis);
#define dg_cumprod(x, axis) dg_cumprod_at(DG_HERE, x, axis)

/* exp(x) / sum(exp(x)) along the axis. */
DG_API dg_tensor *dg_softmax_at(const char *where, dg_tensor *x, int axis);
#define dg_softmax(x, axis) dg_softmax_at(DG_HERE, x, axis)

/* The logarithm of dg_softmax, with no underflow on the way. */
DG_API dg_tensor *dg_log_softmax_at(const char *where, dg_tensor *x, int axis);
#define dg_log_softmax(x, axis) dg_log_softmax_at(DG_HERE, x, axis)

/* Sorts along the axis. It is stable, and NaN is the largest value. */
DG_API dg_selection dg_sort_at(const char *where, dg_tensor *x, int axis, bool descending);
#define dg_sort(x, axis, descending) dg_sort_at(DG_HERE, x, axis, descending)

/* The k largest or smallest along the axis, in order. It requires k <= size. */
DG_API dg_selection dg_topk_at(const char *where, dg_tensor *x, dg_int k, int axis, bool largest);
#define dg_topk(x, k, axis, largest) dg_topk_at(DG_HERE, x, DG_INT(k), axis, largest)

#endif
