/* The layers of neural networks. ops.h says what all ops share. */
#ifndef DIMGUARD_OPS_LAYERS_H
#define DIMGUARD_OPS_LAYERS_H

#include <dimguard/lists.h>

/* The matrix product over the last two axes; the others broadcast. Either may be a vector. */
DG_API dg_tensor *dg_matmul_at(const char *where, dg_tensor *a, dg_tensor *b);
#define dg_matmul(a, b) dg_matmul_at(DG_HERE, a, b)

/* x times the transposed weight, which is [out, in], plus the bias, which may be NULL. */
DG_API dg_tensor *dg_linear_at(const char *where, dg_tensor *x, dg_tensor *weight, dg_tensor *bias);
#define dg_linear(x, weight, bias) dg_linear_at(DG_HERE, x, weight, bias)

/* Normalises to mean 0 and variance 1 over the weight's axes, or without one over the last, and
 * then scales and shifts. The weight and the bias may be NULL. */
DG_API dg_tensor *dg_layer_norm_at(const char *where, dg_tensor *x, dg_tensor *weight,
                                   dg_tensor *bias, double epsilon);
#define dg_layer_norm(x, weight, bias, epsilon) dg_layer_norm_at(DG_HERE, x, weight, bias, epsilon)

/* The same, but it only divides by the root mean square, and scales. */
DG_API dg_tensor *dg_rms_norm_at(const char *where, dg_tensor *x, dg_tensor *weight,
                                 double epsilon);
#define dg_rms_norm(x, weight, epsilon) dg_rms_norm_at(DG_HERE, x, weight, epsilon)

/* softmax(query * key' / sqrt(width)) * value, on [..., length, width]. The mask may be NULL: a
 * bool one is true where attention is allowed, and a float one is added. */
DG_API dg_tensor *dg_scaled_dot_product_attention_at(const char *where, dg_tensor *query,
                                                     dg_tensor *key, dg_tensor *value,
                                                     dg_tensor *mask, bool is_causal);
#define dg_scaled_dot_product_attention(query, key, value, mask, is_causal)                        \
    dg_scaled_dot_product_attention_at(DG_HERE, query, key, value, mask, is_causal)

/* Convolves [batch, channels, length] with a weight of [out, channels / groups, kernel]. The
 * bias may be NULL. */
DG_API dg_tensor *dg_conv1d_at(const char *where, dg_tensor *x, dg_tensor *weight, dg_tensor *bias,
                               int stride, int padding, int dilation, int groups);
#define dg_conv1d(x, weight, bias, stride, padding, dilation, groups)                              \
    dg_conv1d_at(DG_HERE, x, weight, bias, stride, padding, dilation, groups)

/* The same over two axes, which share the stride, padding and dilation. */
DG_API dg_tensor *dg_conv2d_at(const char *where, dg_tensor *x, dg_tensor *weight, dg_tensor *bias,
                               int stride, int padding, int dilation, int groups);
#define dg_conv2d(x, weight, bias, stride, padding, dilation, groups)                              \
    dg_conv2d_at(DG_HERE, x, weight, bias, stride, padding, dilation, groups)

/* The largest element of each window along the last axis. */
DG_API dg_tensor *dg_max_pool1d_at(const char *where, dg_tensor *x, int kernel, int stride,
                                   int padding);
#define dg_max_pool1d(x, kernel, stride, padding)                                                  \
    dg_max_pool1d_at(DG_HERE, x, kernel, stride, padding)

/* The same for square windows over the last two. */
DG_API dg_tensor *dg_max_pool2d_at(const char *where, dg_tensor *x, int kernel, int stride,
                                   int padding);
#define dg_max_pool2d(x, kernel, stride, padding)                                                  \
    dg_max_pool2d_at(DG_HERE, x, kernel, stride, padding)

/* The mean of each window along the last axis, counting the padding. */
DG_API dg_tensor *dg_avg_pool1d_at(const char *where, dg_tensor *x, int kernel, int stride,
                                   int padding);
#define dg_avg_pool1d(x, kernel, stride, padding)                                                  \
    dg_avg_pool1d_at(DG_HERE, x, kernel, stride, padding)

/* The same for square windows over the last two. */
DG_API dg_tensor *dg_avg_pool2d_at(const char *where, dg_tensor *x, int kernel, int stride,
                                   int padding);
#define dg_avg_pool2d(x, kernel, stride, padding)                                                  \
    dg_avg_pool2d_at(DG_HERE, x, kernel, stride, padding)

/* How a loss combines its values for each element or sample. */
typedef enum dg_reduction {
    DG_REDUCTION_NONE = 0,
    DG_REDUCTION_MEAN = 1,
    DG_REDUCTION_SUM = 2,
} dg_reduction;

/* The squared difference. The two broadcast. */
DG_API dg_tensor *dg_mse_loss_at(const char *where, dg_tensor *x, dg_tensor *target,
                                 dg_reduction reduction);
#define dg_mse_loss(x, target, reduction) dg_mse_loss_at(DG_HERE, x, target, reduction)

/* For dg_cross_entropy: a sample with this class adds no loss, and a mean does not count it. */
#define DG_IGNORED_CLASS (-100)

/* The negative log likelihood of logits of [classes] or [batch, classes, ...]. A float target
 * holds probabilities, in the same sizes. An integer one lacks the classes' axis, and holds a
 * class or DG_IGNORED_CLASS. */
DG_API dg_tensor *dg_cross_entropy_at(const char *where, dg_tensor *logits, dg_tensor *target,
                                      dg_reduction reduction);
#define dg_cross_entropy(logits, target, reduction)                                                \
    dg_cross_entropy_at(DG_HERE, logits, target, reduction)

#endif
