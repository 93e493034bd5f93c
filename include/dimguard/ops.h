/* The ops, in PyTorch's vocabulary. They run at once on real tensors, and are recorded in a trace.
 *
 * A negative axis counts from the end. Where a macro takes a dg_int, it takes a C integer too. On
 * failure an op returns poison, which later ops pass on. */
#ifndef DIMGUARD_OPS_H
#define DIMGUARD_OPS_H

#include <dimguard/lists.h>

/* Elementwise, on one tensor. These keep the dtype; dg_round takes ties to even. */
DG_API dg_tensor *dg_neg_at(const char *where, dg_tensor *x);
#define dg_neg(x) dg_neg_at(DG_HERE, x)
DG_API dg_tensor *dg_abs_at(const char *where, dg_tensor *x);
#define dg_abs(x) dg_abs_at(DG_HERE, x)
DG_API dg_tensor *dg_sign_at(const char *where, dg_tensor *x);
#define dg_sign(x) dg_sign_at(DG_HERE, x)
DG_API dg_tensor *dg_floor_at(const char *where, dg_tensor *x);
#define dg_floor(x) dg_floor_at(DG_HERE, x)
DG_API dg_tensor *dg_ceil_at(const char *where, dg_tensor *x);
#define dg_ceil(x) dg_ceil_at(DG_HERE, x)
DG_API dg_tensor *dg_round_at(const char *where, dg_tensor *x);
#define dg_round(x) dg_round_at(DG_HERE, x)
DG_API dg_tensor *dg_trunc_at(const char *where, dg_tensor *x);
#define dg_trunc(x) dg_trunc_at(DG_HERE, x)
DG_API dg_tensor *dg_relu_at(const char *where, dg_tensor *x);
#define dg_relu(x) dg_relu_at(DG_HERE, x)
DG_API dg_tensor *dg_bitwise_not_at(const char *where, dg_tensor *x);
#define dg_bitwise_not(x) dg_bitwise_not_at(DG_HERE, x)

/* These give float32 for integers and bool. */
DG_API dg_tensor *dg_sqrt_at(const char *where, dg_tensor *x);
#define dg_sqrt(x) dg_sqrt_at(DG_HERE, x)
DG_API dg_tensor *dg_rsqrt_at(const char *where, dg_tensor *x);
#define dg_rsqrt(x) dg_rsqrt_at(DG_HERE, x)
DG_API dg_tensor *dg_reciprocal_at(const char *where, dg_tensor *x);
#define dg_reciprocal(x) dg_reciprocal_at(DG_HERE, x)
DG_API dg_tensor *dg_exp_at(const char *where, dg_tensor *x);
#define dg_exp(x) dg_exp_at(DG_HERE, x)
DG_API dg_tensor *dg_expm1_at(const char *where, dg_tensor *x);
#define dg_expm1(x) dg_expm1_at(DG_HERE, x)
DG_API dg_tensor *dg_log_at(const char *where, dg_tensor *x);
#define dg_log(x) dg_log_at(DG_HERE, x)
DG_API dg_tensor *dg_log1p_at(const char *where, dg_tensor *x);
#define dg_log1p(x) dg_log1p_at(DG_HERE, x)
DG_API dg_tensor *dg_sin_at(const char *where, dg_tensor *x);
#define dg_sin(x) dg_sin_at(DG_HERE, x)
DG_API dg_tensor *dg_cos_at(const char *where, dg_tensor *x);
#define dg_cos(x) dg_cos_at(DG_HERE, x)
DG_API dg_tensor *dg_tan_at(const char *where, dg_tensor *x);
#define dg_tan(x) dg_tan_at(DG_HERE, x)
DG_API dg_tensor *dg_asin_at(const char *where, dg_tensor *x);
#define dg_asin(x) dg_asin_at(DG_HERE, x)
DG_API dg_tensor *dg_acos_at(const char *where, dg_tensor *x);
#define dg_acos(x) dg_acos_at(DG_HERE, x)
DG_API dg_tensor *dg_atan_at(const char *where, dg_tensor *x);
#define dg_atan(x) dg_atan_at(DG_HERE, x)
DG_API dg_tensor *dg_sinh_at(const char *where, dg_tensor *x);
#define dg_sinh(x) dg_sinh_at(DG_HERE, x)
DG_API dg_tensor *dg_cosh_at(const char *where, dg_tensor *x);
#define dg_cosh(x) dg_cosh_at(DG_HERE, x)
DG_API dg_tensor *dg_tanh_at(const char *where, dg_tensor *x);
#define dg_tanh(x) dg_tanh_at(DG_HERE, x)
DG_API dg_tensor *dg_asinh_at(const char *where, dg_tensor *x);
#define dg_asinh(x) dg_asinh_at(DG_HERE, x)
DG_API dg_tensor *dg_acosh_at(const char *where, dg_tensor *x);
#define dg_acosh(x) dg_acosh_at(DG_HERE, x)
DG_API dg_tensor *dg_atanh_at(const char *where, dg_tensor *x);
#define dg_atanh(x) dg_atanh_at(DG_HERE, x)
DG_API dg_tensor *dg_erf_at(const char *where, dg_tensor *x);
#define dg_erf(x) dg_erf_at(DG_HERE, x)
DG_API dg_tensor *dg_sigmoid_at(const char *where, dg_tensor *x);
#define dg_sigmoid(x) dg_sigmoid_at(DG_HERE, x)

/* These need floats. dg_gelu_tanh is GELU's approximation by tanh. */
DG_API dg_tensor *dg_gelu_at(const char *where, dg_tensor *x);
#define dg_gelu(x) dg_gelu_at(DG_HERE, x)
DG_API dg_tensor *dg_gelu_tanh_at(const char *where, dg_tensor *x);
#define dg_gelu_tanh(x) dg_gelu_tanh_at(DG_HERE, x)
DG_API dg_tensor *dg_silu_at(const char *where, dg_tensor *x);
#define dg_silu(x) dg_silu_at(DG_HERE, x)
DG_API dg_tensor *dg_softplus_at(const char *where, dg_tensor *x);
#define dg_softplus(x) dg_softplus_at(DG_HERE, x)

/* These give bool. */
DG_API dg_tensor *dg_isnan_at(const char *where, dg_tensor *x);
#define dg_isnan(x) dg_isnan_at(DG_HERE, x)
DG_API dg_tensor *dg_isinf_at(const char *where, dg_tensor *x);
#define dg_isinf(x) dg_isinf_at(DG_HERE, x)
DG_API dg_tensor *dg_logical_not_at(const char *where, dg_tensor *x);
#define dg_logical_not(x) dg_logical_not_at(DG_HERE, x)

/* Elementwise, with broadcasting and type promotion. dg_div is true division; dg_remainder takes
 * the divisor's sign and dg_fmod the dividend's. */
DG_API dg_tensor *dg_add_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_add(a, b) dg_add_at(DG_HERE, a, b)
DG_API dg_tensor *dg_sub_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_sub(a, b) dg_sub_at(DG_HERE, a, b)
DG_API dg_tensor *dg_mul_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_mul(a, b) dg_mul_at(DG_HERE, a, b)
DG_API dg_tensor *dg_div_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_div(a, b) dg_div_at(DG_HERE, a, b)
DG_API dg_tensor *dg_floor_divide_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_floor_divide(a, b) dg_floor_divide_at(DG_HERE, a, b)
DG_API dg_tensor *dg_trunc_divide_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_trunc_divide(a, b) dg_trunc_divide_at(DG_HERE, a, b)
DG_API dg_tensor *dg_remainder_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_remainder(a, b) dg_remainder_at(DG_HERE, a, b)
DG_API dg_tensor *dg_fmod_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_fmod(a, b) dg_fmod_at(DG_HERE, a, b)
DG_API dg_tensor *dg_pow_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_pow(a, b) dg_pow_at(DG_HERE, a, b)
DG_API dg_tensor *dg_minimum_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_minimum(a, b) dg_minimum_at(DG_HERE, a, b)
DG_API dg_tensor *dg_maximum_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_maximum(a, b) dg_maximum_at(DG_HERE, a, b)
DG_API dg_tensor *dg_bitwise_and_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_bitwise_and(a, b) dg_bitwise_and_at(DG_HERE, a, b)
DG_API dg_tensor *dg_bitwise_or_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_bitwise_or(a, b) dg_bitwise_or_at(DG_HERE, a, b)
DG_API dg_tensor *dg_bitwise_xor_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_bitwise_xor(a, b) dg_bitwise_xor_at(DG_HERE, a, b)

/* These give bool. */
DG_API dg_tensor *dg_eq_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_eq(a, b) dg_eq_at(DG_HERE, a, b)
DG_API dg_tensor *dg_ne_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_ne(a, b) dg_ne_at(DG_HERE, a, b)
DG_API dg_tensor *dg_lt_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_lt(a, b) dg_lt_at(DG_HERE, a, b)
DG_API dg_tensor *dg_le_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_le(a, b) dg_le_at(DG_HERE, a, b)
DG_API dg_tensor *dg_gt_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_gt(a, b) dg_gt_at(DG_HERE, a, b)
DG_API dg_tensor *dg_ge_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_ge(a, b) dg_ge_at(DG_HERE, a, b)
DG_API dg_tensor *dg_logical_and_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_logical_and(a, b) dg_logical_and_at(DG_HERE, a, b)
DG_API dg_tensor *dg_logical_or_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_logical_or(a, b) dg_logical_or_at(DG_HERE, a, b)
DG_API dg_tensor *dg_logical_xor_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_logical_xor(a, b) dg_logical_xor_at(DG_HERE, a, b)

/* The condition and the mask are bool. Either bound of dg_clamp may be NULL. */
DG_API dg_tensor *dg_where_at(const char *where, dg_tensor *condition, dg_tensor *yes,
                              dg_tensor *no);
#define dg_where(condition, yes, no) dg_where_at(DG_HERE, condition, yes, no)
DG_API dg_tensor *dg_masked_fill_at(const char *where, dg_tensor *x, dg_tensor *mask,
                                    dg_tensor *value);
#define dg_masked_fill(x, mask, value) dg_masked_fill_at(DG_HERE, x, mask, value)
DG_API dg_tensor *dg_clamp_at(const char *where, dg_tensor *x, dg_tensor *min, dg_tensor *max);
#define dg_clamp(x, min, max) dg_clamp_at(DG_HERE, x, min, max)

/* Copies. Floats become integers by truncating, and saturate. */
DG_API dg_tensor *dg_to_at(const char *where, dg_tensor *x, dg_dtype dtype);
#define dg_to(x, dtype) dg_to_at(DG_HERE, x, dtype)
DG_API dg_tensor *dg_clone_at(const char *where, dg_tensor *x);
#define dg_clone(x) dg_clone_at(DG_HERE, x)
DG_API dg_tensor *dg_contiguous_at(const char *where, dg_tensor *x);
#define dg_contiguous(x) dg_contiguous_at(DG_HERE, x)

/* New tensors. The value of dg_full is a number or a tensor of rank 0. */
DG_API dg_tensor *dg_full_at(const char *where, dg_shape sizes, dg_tensor *value, dg_dtype dtype);
#define dg_full(sizes, value, dtype) dg_full_at(DG_HERE, sizes, value, dtype)
DG_API dg_tensor *dg_zeros_at(const char *where, dg_shape sizes, dg_dtype dtype);
#define dg_zeros(sizes, dtype) dg_zeros_at(DG_HERE, sizes, dtype)
DG_API dg_tensor *dg_ones_at(const char *where, dg_shape sizes, dg_dtype dtype);
#define dg_ones(sizes, dtype) dg_ones_at(DG_HERE, sizes, dtype)

/* int64: start, start + step, ... up to but without `end`. */
DG_API dg_tensor *dg_arange_at(const char *where, dg_int start, dg_int end, dg_int step);
#define dg_arange(start, end, step) dg_arange_at(DG_HERE, DG_INT(start), DG_INT(end), DG_INT(step))

/* Views, which share their base's storage. One size may be -1, for what is left. dg_reshape and
 * dg_flatten copy where the strides allow no view, and dg_view is then an error. */
DG_API dg_tensor *dg_reshape_at(const char *where, dg_tensor *x, dg_shape sizes);
#define dg_reshape(x, sizes) dg_reshape_at(DG_HERE, x, sizes)
DG_API dg_tensor *dg_view_at(const char *where, dg_tensor *x, dg_shape sizes);
#define dg_view(x, sizes) dg_view_at(DG_HERE, x, sizes)
DG_API dg_tensor *dg_flatten_at(const char *where, dg_tensor *x, int first_axis, int last_axis);
#define dg_flatten(x, first_axis, last_axis) dg_flatten_at(DG_HERE, x, first_axis, last_axis)
DG_API dg_tensor *dg_permute_at(const char *where, dg_tensor *x, dg_shape axes);
#define dg_permute(x, axes) dg_permute_at(DG_HERE, x, axes)
DG_API dg_tensor *dg_transpose_at(const char *where, dg_tensor *x, int axis, int other_axis);
#define dg_transpose(x, axis, other_axis) dg_transpose_at(DG_HERE, x, axis, other_axis)
DG_API dg_tensor *dg_unsqueeze_at(const char *where, dg_tensor *x, int axis);
#define dg_unsqueeze(x, axis) dg_unsqueeze_at(DG_HERE, x, axis)

/* Drops the axis if its size is 1. The rank depends on that, so it is a branch. */
DG_API dg_tensor *dg_squeeze_at(const char *where, dg_tensor *x, int axis);
#define dg_squeeze(x, axis) dg_squeeze_at(DG_HERE, x, axis)

/* A size of -1 keeps the tensor's own. */
DG_API dg_tensor *dg_expand_at(const char *where, dg_tensor *x, dg_shape sizes);
#define dg_expand(x, sizes) dg_expand_at(DG_HERE, x, sizes)

/* Python's x[start:end:step] along the axis, with a positive step. The ends are clamped, so DG_END
 * reaches the end. */
#define DG_END INT64_MAX
DG_API dg_tensor *dg_slice_at(const char *where, dg_tensor *x, int axis, dg_int start, dg_int end,
                              dg_int step);
#define dg_slice(x, axis, start, end, step)                                                        \
    dg_slice_at(DG_HERE, x, axis, DG_INT(start), DG_INT(end), DG_INT(step))

/* These require what they take to exist. */
DG_API dg_tensor *dg_narrow_at(const char *where, dg_tensor *x, int axis, dg_int start,
                               dg_int length);
#define dg_narrow(x, axis, start, length)                                                          \
    dg_narrow_at(DG_HERE, x, axis, DG_INT(start), DG_INT(length))
DG_API dg_tensor *dg_select_at(const char *where, dg_tensor *x, int axis, dg_int index);
#define dg_select(x, axis, index) dg_select_at(DG_HERE, x, axis, DG_INT(index))

/* Windows of `size` elements, `step` apart, which lie along a new last axis. */
DG_API dg_tensor *dg_unfold_at(const char *where, dg_tensor *x, int axis, dg_int size, dg_int step);
#define dg_unfold(x, axis, size, step) dg_unfold_at(DG_HERE, x, axis, DG_INT(size), DG_INT(step))

/* Pieces of `size`, of which the last may be shorter. Their number is specialised. */
DG_API dg_tensors dg_split_at(const char *where, dg_tensor *x, dg_int size, int axis);
#define dg_split(x, size, axis) dg_split_at(DG_HERE, x, DG_INT(size), axis)
DG_API dg_tensors dg_split_with_sizes_at(const char *where, dg_tensor *x, dg_shape sizes, int axis);
#define dg_split_with_sizes(x, sizes, axis) dg_split_with_sizes_at(DG_HERE, x, sizes, axis)

/* Joining and rearranging. */
DG_API dg_tensor *dg_cat_at(const char *where, dg_tensors parts, int axis);
#define dg_cat(parts, axis) dg_cat_at(DG_HERE, parts, axis)
DG_API dg_tensor *dg_stack_at(const char *where, dg_tensors parts, int axis);
#define dg_stack(parts, axis) dg_stack_at(DG_HERE, parts, axis)
DG_API dg_tensor *dg_repeat_at(const char *where, dg_tensor *x, dg_shape repeats);
#define dg_repeat(x, repeats) dg_repeat_at(DG_HERE, x, repeats)
DG_API dg_tensor *dg_flip_at(const char *where, dg_tensor *x, dg_shape axes);
#define dg_flip(x, axes) dg_flip_at(DG_HERE, x, axes)
DG_API dg_tensor *dg_tril_at(const char *where, dg_tensor *x, dg_int diagonal);
#define dg_tril(x, diagonal) dg_tril_at(DG_HERE, x, DG_INT(diagonal))
DG_API dg_tensor *dg_triu_at(const char *where, dg_tensor *x, dg_int diagonal);
#define dg_triu(x, diagonal) dg_triu_at(DG_HERE, x, DG_INT(diagonal))

/* The amounts are pairs (before, after), from the last axis backwards. A negative one cuts. */
DG_API dg_tensor *dg_pad_at(const char *where, dg_tensor *x, dg_shape amounts, double value);
#define dg_pad(x, amounts, value) dg_pad_at(DG_HERE, x, amounts, value)

/* Indexing by integer tensors. An index outside [0, size) is DG_ERROR_INDEX. */
DG_API dg_tensor *dg_embedding_at(const char *where, dg_tensor *table, dg_tensor *index);
#define dg_embedding(table, index) dg_embedding_at(DG_HERE, table, index)
DG_API dg_tensor *dg_index_select_at(const char *where, dg_tensor *x, int axis, dg_tensor *index);
#define dg_index_select(x, axis, index) dg_index_select_at(DG_HERE, x, axis, index)
DG_API dg_tensor *dg_gather_at(const char *where, dg_tensor *x, int axis, dg_tensor *index);
#define dg_gather(x, axis, index) dg_gather_at(DG_HERE, x, axis, index)
DG_API dg_tensor *dg_scatter_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                                dg_tensor *updates);
#define dg_scatter(x, axis, index, updates) dg_scatter_at(DG_HERE, x, axis, index, updates)
DG_API dg_tensor *dg_scatter_add_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                                    dg_tensor *updates);
#define dg_scatter_add(x, axis, index, updates) dg_scatter_add_at(DG_HERE, x, axis, index, updates)

/* Reductions over DG_AXES(...) or DG_ALL_AXES. Sums and products of integers are int64. dg_amax,
 * dg_amin and their arg forms require an element to choose. */
DG_API dg_tensor *dg_sum_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_sum(x, axes, keepdim) dg_sum_at(DG_HERE, x, axes, keepdim)
DG_API dg_tensor *dg_prod_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_prod(x, axes, keepdim) dg_prod_at(DG_HERE, x, axes, keepdim)
DG_API dg_tensor *dg_mean_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_mean(x, axes, keepdim) dg_mean_at(DG_HERE, x, axes, keepdim)
DG_API dg_tensor *dg_amax_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_amax(x, axes, keepdim) dg_amax_at(DG_HERE, x, axes, keepdim)
DG_API dg_tensor *dg_amin_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_amin(x, axes, keepdim) dg_amin_at(DG_HERE, x, axes, keepdim)
DG_API dg_tensor *dg_any_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_any(x, axes, keepdim) dg_any_at(DG_HERE, x, axes, keepdim)
DG_API dg_tensor *dg_all_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_all(x, axes, keepdim) dg_all_at(DG_HERE, x, axes, keepdim)
DG_API dg_tensor *dg_logsumexp_at(const char *where, dg_tensor *x, dg_shape axes, bool keepdim);
#define dg_logsumexp(x, axes, keepdim) dg_logsumexp_at(DG_HERE, x, axes, keepdim)
DG_API dg_tensor *dg_var_at(const char *where, dg_tensor *x, dg_shape axes, int correction,
                            bool keepdim);
#define dg_var(x, axes, correction, keepdim) dg_var_at(DG_HERE, x, axes, correction, keepdim)
DG_API dg_tensor *dg_argmax_at(const char *where, dg_tensor *x, int axis, bool keepdim);
#define dg_argmax(x, axis, keepdim) dg_argmax_at(DG_HERE, x, axis, keepdim)
DG_API dg_tensor *dg_argmin_at(const char *where, dg_tensor *x, int axis, bool keepdim);
#define dg_argmin(x, axis, keepdim) dg_argmin_at(DG_HERE, x, axis, keepdim)

/* Along one axis. Sorting is stable, and NaN is the largest value. */
DG_API dg_tensor *dg_cumsum_at(const char *where, dg_tensor *x, int axis);
#define dg_cumsum(x, axis) dg_cumsum_at(DG_HERE, x, axis)
DG_API dg_tensor *dg_cumprod_at(const char *where, dg_tensor *x, int axis);
#define dg_cumprod(x, axis) dg_cumprod_at(DG_HERE, x, axis)
DG_API dg_tensor *dg_softmax_at(const char *where, dg_tensor *x, int axis);
#define dg_softmax(x, axis) dg_softmax_at(DG_HERE, x, axis)
DG_API dg_tensor *dg_log_softmax_at(const char *where, dg_tensor *x, int axis);
#define dg_log_softmax(x, axis) dg_log_softmax_at(DG_HERE, x, axis)
DG_API dg_selection dg_sort_at(const char *where, dg_tensor *x, int axis, bool descending);
#define dg_sort(x, axis, descending) dg_sort_at(DG_HERE, x, axis, descending)
DG_API dg_selection dg_topk_at(const char *where, dg_tensor *x, dg_int k, int axis, bool largest);
#define dg_topk(x, k, axis, largest) dg_topk_at(DG_HERE, x, DG_INT(k), axis, largest)

/* The first size of these results depends on the data: while tracing it is an unbacked symbol.
 * dg_nonzero gives [count, rank], and dg_unique the distinct values in order. */
DG_API dg_tensor *dg_nonzero_at(const char *where, dg_tensor *x);
#define dg_nonzero(x) dg_nonzero_at(DG_HERE, x)
DG_API dg_tensor *dg_masked_select_at(const char *where, dg_tensor *x, dg_tensor *mask);
#define dg_masked_select(x, mask) dg_masked_select_at(DG_HERE, x, mask)
DG_API dg_tensor *dg_unique_at(const char *where, dg_tensor *x);
#define dg_unique(x) dg_unique_at(DG_HERE, x)

/* Layers. Any bias, a norm's weight and the mask may be NULL. The weight of dg_linear is [out, in].
 * The norms work on the weight's axes, or without one on the last. */
DG_API dg_tensor *dg_matmul_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_matmul(a, b) dg_matmul_at(DG_HERE, a, b)
DG_API dg_tensor *dg_linear_at(const char *where, dg_tensor *x, dg_tensor *weight, dg_tensor *bias);
#define dg_linear(x, weight, bias) dg_linear_at(DG_HERE, x, weight, bias)
DG_API dg_tensor *dg_layer_norm_at(const char *where, dg_tensor *x, dg_tensor *weight,
                                   dg_tensor *bias, double epsilon);
#define dg_layer_norm(x, weight, bias, epsilon) dg_layer_norm_at(DG_HERE, x, weight, bias, epsilon)
DG_API dg_tensor *dg_rms_norm_at(const char *where, dg_tensor *x, dg_tensor *weight,
                                 double epsilon);
#define dg_rms_norm(x, weight, epsilon) dg_rms_norm_at(DG_HERE, x, weight, epsilon)

/* On [..., length, width]. A bool mask is true where attention is allowed; a float one is added. */
DG_API dg_tensor *dg_scaled_dot_product_attention_at(const char *where, dg_tensor *query,
                                                     dg_tensor *key, dg_tensor *value,
                                                     dg_tensor *mask, bool is_causal);
#define dg_scaled_dot_product_attention(query, key, value, mask, is_causal)                        \
    dg_scaled_dot_product_attention_at(DG_HERE, query, key, value, mask, is_causal)

/* On [batch, channels, ...], with a weight of [out, channels / groups, ...]. The same stride,
 * padding and dilation serve every axis. */
DG_API dg_tensor *dg_conv1d_at(const char *where, dg_tensor *x, dg_tensor *weight, dg_tensor *bias,
                               int stride, int padding, int dilation, int groups);
#define dg_conv1d(x, weight, bias, stride, padding, dilation, groups)                              \
    dg_conv1d_at(DG_HERE, x, weight, bias, stride, padding, dilation, groups)
DG_API dg_tensor *dg_conv2d_at(const char *where, dg_tensor *x, dg_tensor *weight, dg_tensor *bias,
                               int stride, int padding, int dilation, int groups);
#define dg_conv2d(x, weight, bias, stride, padding, dilation, groups)                              \
    dg_conv2d_at(DG_HERE, x, weight, bias, stride, padding, dilation, groups)

/* Averages count the padding. */
DG_API dg_tensor *dg_max_pool1d_at(const char *where, dg_tensor *x, int kernel, int stride,
                                   int padding);
#define dg_max_pool1d(x, kernel, stride, padding)                                                  \
    dg_max_pool1d_at(DG_HERE, x, kernel, stride, padding)
DG_API dg_tensor *dg_max_pool2d_at(const char *where, dg_tensor *x, int kernel, int stride,
                                   int padding);
#define dg_max_pool2d(x, kernel, stride, padding)                                                  \
    dg_max_pool2d_at(DG_HERE, x, kernel, stride, padding)
DG_API dg_tensor *dg_avg_pool1d_at(const char *where, dg_tensor *x, int kernel, int stride,
                                   int padding);
#define dg_avg_pool1d(x, kernel, stride, padding)                                                  \
    dg_avg_pool1d_at(DG_HERE, x, kernel, stride, padding)
DG_API dg_tensor *dg_avg_pool2d_at(const char *where, dg_tensor *x, int kernel, int stride,
                                   int padding);
#define dg_avg_pool2d(x, kernel, stride, padding)                                                  \
    dg_avg_pool2d_at(DG_HERE, x, kernel, stride, padding)

#endif
