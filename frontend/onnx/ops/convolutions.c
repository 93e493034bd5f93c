#include "frontend/onnx/ops/convolutions.h"

#include "frontend/onnx/ops/activations.h"
#include "frontend/onnx/ops/sampling.h"
#include "frontend/onnx/ops/windows.h"

static dg_shape kernel_of(const onnx_call *call, const dg_tensor *x, const dg_tensor *weight)
{
    if (rank_of(x) < 3 || rank_of(x) != rank_of(weight))
        raise_error(DG_ERROR_SHAPE, "%s and the weight %s must have one rank, of 3 or more",
                    shape_text(&x->shape), shape_text(&weight->shape));
    if (onnx_find_attribute(call, "kernel_shape"))
        require_sizes(weight,
                      shape_join(sizes_between(weight, 0, 2),
                                 list_attribute(call, "kernel_shape", rank_of(x) - 2, 0)),
                      "for its kernel_shape, the weight");
    return sizes_between(weight, 2, rank_of(weight));
}

dg_tensor *convolve(const onnx_call *call, dg_tensor *x, dg_tensor *weight, dg_tensor *bias)
{
    op_window window = window_over(call, x, kernel_of(call, x, weight));
    return op_convolution(x, weight, bias, &window, sym_const(int_attribute(call, "group", 1)));
}

static void conv(onnx_call *call)
{
    call->outputs[0] = convolve(call, input(call, 0), input(call, 1), optional_input(call, 2));
}

static void conv_transpose(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    op_window window = explicit_window(call, kernel_of(call, x, input(call, 1)));
    int rank = window.kernel.rank;
    dg_shape extra = list_attribute(call, "output_padding", rank, 0);
    sym_vec sizes;
    optional_ints(call, "output_shape", -1, &sizes);
    if (sizes.count != 0 && sizes.count != rank && sizes.count != rank + 2)
        malformed(call, "has an output_shape of the wrong rank");
    for (int axis = 0; axis < rank; axis++) {
        sym size = size_of(x, axis + 2);
        sym full = sym_add(covered_length(&window, axis, size), extra.sizes[axis]);
        if (sizes.count > 0 || auto_pad_of(call) >= PAD_SAME_UPPER) {
            sym wanted = sizes.count > 0 ? sizes.items[sizes.count - rank + axis]
                                         : sym_mul(size, window.strides.sizes[axis]);
            sym total = sym_sub(full, wanted);
            split_padding(&window, axis, positive_part(total), auto_pad_of(call) == PAD_SAME_UPPER);
            window.after.sizes[axis] = sym_sub(total, window.before.sizes[axis]);
        }
        window.after.sizes[axis] = sym_sub(window.after.sizes[axis], extra.sizes[axis]);
    }
    call->outputs[0] =
        op_transposed_convolution(x, input(call, 1), optional_input(call, 2), &window,
                                  sym_const(int_attribute(call, "group", 1)));
}

static void fused_conv(onnx_call *call)
{
    dg_tensor *y = convolve(call, input(call, 0), input(call, 1), optional_input(call, 2));
    if (optional_input(call, 3))
        y = dg_add(y, require_broadcastable(input(call, 3), y));
    const onnx_attribute *parameters = typed_attribute(call, "activation_params", ATTRIBUTE_FLOATS);
    call->outputs[0] = fused_activation(call, y, parameters ? parameters->floats.items : NULL,
                                        parameters ? parameters->floats.count : 0);
}

/* A depthwise convolution over the past state's samples followed by the new ones. */
static void causal_conv(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 3, 3);
    dg_tensor *weight = input_of_rank(call, 1, 3, 3);
    sym channels = size_of(x, 1);
    sym length = size_of(x, 2);
    require_sizes(weight, DG_SHAPE(channels, 1, size_of(weight, 2)), "the weight");
    sym dilation = sym_const(positive_attribute_or(call, "dilation", 1));
    sym history = sym_mul(sym_offset(size_of(weight, 2), -1), dilation);
    dg_shape sizes = DG_SHAPE(size_of(x, 0), channels, history);
    dg_tensor *past = optional_input(call, 3) ? input(call, 3) : dg_zeros(sizes, x->dtype);
    require_sizes(past, sizes, "the past state");
    dg_tensor *all = dg_cat(DG_TENSORS(past, x), 2);
    /* If there may be no new samples, pad by one so that the kernel still fits. */
    op_window window = {.strides = DG_SHAPE(1),
                        .dilations = DG_SHAPE(dilation),
                        .before = DG_SHAPE(0),
                        .after = DG_SHAPE(!sym_prove(sym_gt(length, sym_const(0))))};
    dg_tensor *y = op_convolution(all, weight, optional_input(call, 2), &window, channels);
    y = dg_narrow(y, 2, 0, length);
    call->outputs[0] = choice_attribute(call, "activation", "none silu swish") ? dg_silu(y) : y;
    call->outputs[1] = dg_narrow(all, 2, length, history);
}

/* The input sampled at each tap of each window, displaced by the offsets and multiplied by the
 * mask: [batch * offset groups, channels of a group, taps * windows]. */
static dg_tensor *deformed_windows(const onnx_call *call, const op_window *window, dg_shape counts)
{
    dg_tensor *x = input(call, 0);
    int rank = counts.rank;
    sym groups = sym_const(positive_attribute_or(call, "offset_group", 1));
    sym taps = sym_mul(groups, shape_numel(&window->kernel));
    sym batch = size_of(x, 0);
    sym planes = sym_mul(batch, groups);
    require_sizes(input(call, 2), shape_join(DG_SHAPE(batch, sym_scale(taps, rank)), counts),
                  "the offsets");
    dg_shape sizes = shape_join(shape_join(DG_SHAPE(planes), window->kernel), DG_SHAPE(rank));
    dg_tensor *offsets = dg_reshape(input(call, 2), shape_join(sizes, counts));
    dg_tensor *positions[DG_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        dg_tensor *within = dg_mul(iota_along(window->kernel.sizes[axis], axis, 2 * rank),
                                   dg_integer(window->dilations.sizes[axis]));
        dg_tensor *starts = dg_mul(iota_along(counts.sizes[axis], rank + axis, 2 * rank),
                                   dg_integer(window->strides.sizes[axis]));
        dg_tensor *undeformed =
            dg_sub(dg_add(starts, within), dg_integer(window->before.sizes[axis]));
        positions[axis] = dg_flatten(dg_add(dg_select(offsets, 1 + rank, axis), undeformed), 1, -1);
    }
    sizes = shape_join(DG_SHAPE(planes, divided_size(x, 1, groups)), sizes_between(x, 2, rank + 2));
    dg_tensor *values = sampled(dg_reshape(x, sizes), positions, (sampling){.mode = LINEAR});
    if (!optional_input(call, 4))
        return values;
    require_sizes(input(call, 4), shape_join(DG_SHAPE(batch, taps), counts), "the mask");
    return dg_mul(values, dg_reshape(input(call, 4), DG_SHAPE(planes, 1, size_of(values, 2))));
}

static void deform_conv(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *x = input(call, 0);
    dg_tensor *weight = input(call, 1);
    op_window window = explicit_window(call, kernel_of(call, x, weight));
    dg_shape counts = {0};
    for (int axis = 0; axis < window.kernel.rank; axis++) {
        sym padding = sym_add(window.before.sizes[axis], window.after.sizes[axis]);
        sym slack = sym_sub(sym_add(size_of(x, axis + 2), padding), window_extent(&window, axis));
        shape_append(&counts, sym_offset(sym_div(slack, window.strides.sizes[axis]), 1));
    }
    sym groups = sym_const(positive_attribute_or(call, "group", 1));
    sym depth = sym_mul(divided_size(x, 1, groups), shape_numel(&window.kernel));
    dg_tensor *columns = dg_reshape(deformed_windows(call, &window, counts),
                                    DG_SHAPE(size_of(x, 0), groups, depth, shape_numel(&counts)));
    dg_tensor *y = dg_matmul(
        dg_reshape(weight, DG_SHAPE(groups, divided_size(weight, 0, groups), depth)), columns);
    y = dg_reshape(y, shape_join(DG_SHAPE(size_of(x, 0), size_of(weight, 0)), counts));
    if (optional_input(call, 3)) {
        require_sizes(input(call, 3), DG_SHAPE(size_of(weight, 0)), "the bias");
        y = dg_add(y, aligned_to_axis(input(call, 3), 1, rank_of(y)));
    }
    call->outputs[0] = y;
}

const onnx_op onnx_convolutions[] = {
    {"Conv", conv, 3, .attributes = CONVOLUTION_ATTRIBUTES},
    {"ConvTranspose", conv_transpose, 3,
     .attributes = CONVOLUTION_ATTRIBUTES " output_padding output_shape"},
    {"CausalConvWithState", causal_conv, 4, "activation dilation", .widens = true},
    {"DeformConv", deform_conv, 5, "dilations group kernel_shape offset_group pads strides",
     .widens = true},
    {"com.microsoft::FusedConv", fused_conv, 4,
     CONVOLUTION_ATTRIBUTES " activation activation_params", .widens = true},
    {0},
};
