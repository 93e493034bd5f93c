#include "frontend/onnx/ops/windows.h"

auto_pad auto_pad_of(const onnx_call *call)
{
    return (auto_pad)choice_attribute(call, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

sym window_extent(const op_window *window, int axis)
{
    sym gaps = sym_offset(window->kernel.sizes[axis], -1);
    return sym_offset(sym_mul(gaps, window->dilations.sizes[axis]), 1);
}

void split_padding(op_window *window, int axis, sym total, bool more_after)
{
    sym half = sym_div(total, sym_const(2));
    window->before.sizes[axis] = more_after ? half : sym_sub(total, half);
    window->after.sizes[axis] = sym_sub(total, window->before.sizes[axis]);
}

op_window explicit_window(const onnx_call *call, dg_shape kernel)
{
    int rank = kernel.rank;
    dg_shape pads = list_attribute(call, "pads", 2 * rank, 0);
    if (auto_pad_of(call) != PAD_NOT_SET)
        pads = repeated(pads.rank, 0);
    op_window window = {.kernel = kernel,
                        .strides = list_attribute(call, "strides", rank, 1),
                        .dilations = list_attribute(call, "dilations", rank, 1),
                        .before = shape_of(rank, pads.sizes),
                        .after = shape_of(rank, pads.sizes + rank),
                        .ceil_mode = flag_attribute(call, "ceil_mode", false)};
    for (int axis = 0; axis < rank; axis++) {
        if (window.strides.sizes[axis].value <= 0)
            malformed(call, "has a stride that is not positive");
    }
    return window;
}

op_window window_over(const onnx_call *call, const dg_tensor *x, dg_shape kernel)
{
    op_window window = explicit_window(call, kernel);
    for (int axis = 0; axis < kernel.rank && auto_pad_of(call) >= PAD_SAME_UPPER; axis++) {
        /* The last window starts at the last multiple of the stride. */
        sym after_last_start =
            sym_mod(sym_offset(size_of(x, axis + 2), -1), window.strides.sizes[axis]);
        sym total =
            positive_part(sym_sub(sym_offset(window_extent(&window, axis), -1), after_last_start));
        split_padding(&window, axis, total, auto_pad_of(call) == PAD_SAME_UPPER);
    }
    return window;
}

sym covered_length(const op_window *window, int axis, sym count)
{
    sym last_start = sym_mul(sym_offset(count, -1), window->strides.sizes[axis]);
    return sym_add(last_start, window_extent(window, axis));
}
