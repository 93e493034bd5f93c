/* The attributes that convolutions and pools share. Axes count from the first spatial one. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_WINDOWS_H
#define DIMGUARD_FRONTEND_ONNX_OPS_WINDOWS_H

#include "frontend/onnx/translate.h"

#define POOL_ATTRIBUTES "auto_pad ceil_mode dilations kernel_shape pads strides"

typedef enum auto_pad {
    PAD_NOT_SET,
    PAD_VALID,
    PAD_SAME_UPPER,
    PAD_SAME_LOWER
} auto_pad;

auto_pad auto_pad_of(const onnx_call *call);

/* The window with the padding that the attribute `pads` gives. */
op_window explicit_window(const onnx_call *call, dg_shape kernel);

/* The same with the padding that `auto_pad` may give `x` instead. */
op_window window_over(const onnx_call *call, const dg_tensor *x, dg_shape kernel);

/* Pads each end by half of the total. `more_after` says which end gets an odd element. */
void split_padding(op_window *window, int axis, sym total, bool more_after);

/* The length that one window covers, and that `count` consecutive windows cover. */
sym window_extent(const op_window *window, int axis);
sym covered_length(const op_window *window, int axis, sym count);

#endif
