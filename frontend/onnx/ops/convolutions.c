#include "frontend/onnx/ops/convolutions.h"

#include "frontend/onnx/ops/activations.h"
#include "frontend/onnx/ops/windows.h"

static dg_shape kernel_of(const onnx_call *call, const dg_tensor *x, const dg_tensor *weight)
{
    if (rank_of(x) < 3 || rank_of(x) != rank_of(weight))
        raise_error(DG_ERROR_SHAPE, "%s and the weight %s must have one rank, of 3 or more",
                    shape_text(&x->shape), shape_text(&weight->shape));
    if (onnx_find_attribute(call, "kernel_shape"))
        require_sizes(weight,
                      list_join(sizes_between(weight, 0, 2),
                                list_attribute(call, "kernel_shape", rank_of(x) - 2, 0)),
                      "for its kernel_shape, the weight");
    return sizes_between(weight, 2, rank_of(weight));
}

dg_tensor *convolve(const onnx_call *call, dg_tensor *x, dg_tensor *weight, dg_tensor *bias)
{
    op_window window = window_over(call, x, kernel_of(call, x, weight));
    return op_convolution(x, weight, bias, &window, int_attribute(call, "group", 1));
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
    given_ints(call, "output_shape", -1, &sizes);
    if (sizes.count != 0 && sizes.count != rank && sizes.count != rank + 2)
        malformed(call, "has an output_shape of the wrong rank");
    for (int axis = 0; axis < rank; axis++) {
        sym size = size_of(x, axis + 2);
        sym full = sym_add(covered(&window, axis, size), extra.sizes[axis]);
        if (sizes.count > 0 || auto_pad_of(call) >= PAD_SAME_UPPER) {
            sym wanted = sizes.count > 0 ? sizes.items[sizes.count - rank + axis]
                                         : sym_mul(size, window.strides.sizes[axis]);
            sym total = sym_sub(full, wanted);
            share_padding(&window, axis, positive_part(total), auto_pad_of(call) == PAD_SAME_UPPER);
            window.after.sizes[axis] = sym_sub(total, window.before.sizes[axis]);
        }
        window.after.sizes[axis] = sym_sub(window.after.sizes[axis], extra.sizes[axis]);
    }
    call->outputs[0] = op_transposed_convolution(x, input(call, 1), optional_input(call, 2),
                                                 &window, int_attribute(call, "group", 1));
}

static void fused_conv(onnx_call *call)
{
    dg_tensor *y = convolve(call, input(call, 0), input(call, 1), optional_input(call, 2));
    if (optional_input(call, 3))
        y = dg_add(y, fitted_to(input(call, 3), y));
    const onnx_attribute *given = typed_attribute(call, "activation_params", ATTRIBUTE_FLOATS);
    call->outputs[0] = fused_activation(call, y, given ? given->floats.items : NULL,
                                        given ? given->floats.count : 0);
}

const onnx_op onnx_convolutions[] = {
    {"Conv", conv, 3, .attributes = CONVOLUTION_ATTRIBUTES},
    {"ConvTranspose", conv_transpose, 3,
     .attributes = CONVOLUTION_ATTRIBUTES " output_padding output_shape"},
    {"com.microsoft::FusedConv", fused_conv, 4,
     CONVOLUTION_ATTRIBUTES " activation activation_params", .widens = true},
    {0},
};
