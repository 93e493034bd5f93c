/* Window functions, mel filters, and Fourier transforms as products with a matrix, in float64. */
#include "frontend/onnx/translate.h"

#include <math.h>

#define MEL_BREAK_HERTZ 700

/* The window a - b cos(t) + c cos(2 t), over one period. */
static void cosine_window(onnx_call *call, double a, double b, double c)
{
    sym size = input_int(call, 0);
    require_nonnegative_size(size);
    sym period = flag_attribute(call, "periodic", true) ? size : sym_offset(size, -1);
    dg_tensor *steps = converted(dg_arange(0, size, 1), DG_FLOAT64);
    dg_tensor *angles = dg_div(times(steps, 2 * M_PI), dg_integer(period));
    dg_tensor *y = dg_add(times(dg_cos(angles), -b), times(dg_cos(times(angles, 2)), c));
    call->outputs[0] = converted(plus(y, a), dtype_attribute(call, "output_datatype", DG_FLOAT32));
}

static void hann_window(onnx_call *call)
{
    cosine_window(call, 0.5, 0.5, 0);
}

static void hamming_window(onnx_call *call)
{
    if (call->node->opset < 29)
        cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
    else
        cosine_window(call, float_attribute(call, "alpha", 0.54F),
                      float_attribute(call, "beta", 0.46F), 0);
}

static void blackman_window(onnx_call *call)
{
    cosine_window(call, 0.42, 0.5, 0.08);
}

/* The DFT matrix for a transform of `length`, as [count, input part, output_count, output part].
 * The two parts of a number are real and imaginary. */
static dg_tensor *fourier_matrix(sym count, sym output_count, sym length, bool inverse)
{
    dg_tensor *turns = dg_remainder(dg_mul(iota_along(count, 0, 2), dg_arange(0, output_count, 1)),
                                    dg_integer(length));
    dg_tensor *angles = dg_div(times(converted(turns, DG_FLOAT64), inverse ? 2 * M_PI : -2 * M_PI),
                               dg_integer(length));
    dg_tensor *cosines = dg_cos(angles);
    dg_tensor *sines = dg_sin(angles);
    return dg_stack(DG_TENSORS(dg_stack(DG_TENSORS(cosines, sines), 2),
                               dg_stack(DG_TENSORS(dg_neg(sines), cosines), 2)),
                    1);
}

/* `x` is [..., count, 1 or 2], with the real part first. The result is [..., output_count,
 * parts]. */
static dg_tensor *transformed(dg_tensor *x, dg_tensor *matrix)
{
    sym parts = size_of(x, -1);
    SYM_REQUIRE(sym_and(sym_ge(parts, sym_const(1)), sym_le(parts, sym_const(2))),
                "each element of the signal %s must have one or two parts", shape_text(&x->shape));
    dg_tensor *flat = dg_flatten(dg_flatten(dg_narrow(matrix, 1, 0, parts), 2, 3), 0, 1);
    dg_tensor *y = dg_matmul(dg_flatten(converted(x, DG_FLOAT64), -2, -1), flat);
    return dg_reshape(y,
                      shape_join(sizes_between(x, 0, rank_of(x) - 2), sizes_between(matrix, 2, 4)));
}

static dg_tensor *fourier(dg_tensor *x, bool inverse, bool one_sided)
{
    sym length = size_of(x, -2);
    if (one_sided)
        SYM_REQUIRE(sym_or(sym_gt(length, sym_const(0)),
                           sym_eq(numel_between(x, 0, rank_of(x) - 2), sym_const(0))),
                    "the signal %s must have elements", shape_text(&x->shape));
    sym frequencies = one_sided ? sym_offset(sym_div(length, sym_const(2)), 1) : length;
    dg_tensor *y = transformed(x, fourier_matrix(length, frequencies, length, inverse));
    return converted(inverse ? dg_div(y, dg_integer(length)) : y, x->dtype);
}

static dg_tensor *cut_or_padded(dg_tensor *x, sym length)
{
    return dg_pad(x, DG_SHAPE(0, 0, 0, sym_sub(length, size_of(x, -2))), 0);
}

/* The inverse transform of a one-sided spectrum. Each bin counts twice, for its mirror image too,
 * unless it is its own mirror image. */
static dg_tensor *real_signal(dg_tensor *half, sym length)
{
    require_nonnegative_size(length);
    sym count = sym_offset(sym_div(length, sym_const(2)), 1);
    dg_tensor *doubled = dg_mul(iota_along(count, 0, 4), dg_integer(2));
    dg_tensor *is_own_image = dg_eq(dg_remainder(doubled, dg_integer(length)), dg_integer(0));
    dg_tensor *matrix = dg_narrow(fourier_matrix(count, length, length, true), 3, 0, 1);
    dg_tensor *y =
        transformed(cut_or_padded(half, count), dg_where(is_own_image, matrix, times(matrix, 2)));
    return converted(dg_div(y, dg_integer(length)), half->dtype);
}

static void dft(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 2, DG_MAX_RANK);
    int axis = optional_input(call, 2)
                   ? specialised_axis(input_int(call, 2), rank_of(x))
                   : axis_attribute(call, "axis", call->node->opset < 20 ? 1 : -2, rank_of(x));
    bool inverse = flag_attribute(call, "inverse", false);
    bool one_sided = flag_attribute(call, "onesided", false);
    if (axis == rank_of(x) - 1)
        malformed(call, "cannot transform the last axis, which holds the parts of complex numbers");
    x = move_axis(x, axis, -2);
    bool has_length = optional_input(call, 1) != NULL;
    if (inverse && one_sided)
        x = real_signal(x, has_length ? input_int(call, 1)
                                      : sym_scale(sym_offset(size_of(x, -2), -1), 2));
    else
        x = fourier(has_length ? cut_or_padded(x, input_int(call, 1)) : x, inverse, one_sided);
    call->outputs[0] = move_axis(x, -2, axis);
}

static void stft(onnx_call *call)
{
    dg_tensor *signal = input_of_rank(call, 0, 2, 3);
    dg_tensor *window = optional_input(call, 2);
    sym length = window ? size_of(input_of_rank(call, 2, 1, 1), 0) : size_of(signal, 1);
    if (optional_input(call, 3))
        length = input_int(call, 3);
    dg_tensor *frames = dg_unfold(aligned_to_axis(signal, 0, 3), 1, length, input_int(call, 1));
    if (window) {
        require_sizes(window, DG_SHAPE(length), "the window");
        frames = dg_mul(frames, window);
    }
    call->outputs[0] =
        fourier(dg_transpose(frames, 2, 3), false, flag_attribute(call, "onesided", true));
}

/* Converts hertz to the mel scale, omitting a constant factor that cancels. */
static dg_tensor *mel_of(dg_tensor *hertz)
{
    return dg_log1p(dg_div(converted(as_scalar(hertz), DG_FLOAT64), dg_float(MEL_BREAK_HERTZ)));
}

/* Each band is a column: a triangular filter whose corners are three consecutive points that are
 * evenly spaced on the mel scale. */
static void mel_weight_matrix(onnx_call *call)
{
    sym bands = input_int(call, 0);
    sym length = input_int(call, 1);
    require_nonnegative_size(bands);
    require_nonnegative_size(length);
    sym count = sym_offset(bands, 2);
    dg_tensor *lowest = mel_of(input(call, 3));
    dg_tensor *step = dg_div(dg_sub(mel_of(input(call, 4)), lowest), dg_integer(count));
    dg_tensor *mels = dg_add(dg_mul(converted(dg_arange(0, count, 1), DG_FLOAT64), step), lowest);
    dg_tensor *scaled =
        dg_mul(times(dg_expm1(mels), MEL_BREAK_HERTZ), dg_integer(sym_offset(length, 1)));
    dg_tensor *corners = dg_floor(dg_div(scaled, as_scalar(input(call, 2))));

    dg_tensor *bins = iota_along(sym_offset(sym_div(length, sym_const(2)), 1), 0, 2);
    dg_tensor *peaks = dg_narrow(corners, 0, 1, bands);
    dg_tensor *feet = dg_where(dg_lt(bins, peaks), dg_narrow(corners, 0, 0, bands),
                               dg_narrow(corners, 0, 2, bands));
    dg_tensor *drop =
        dg_div(dg_abs(dg_sub(bins, peaks)), dg_maximum(dg_abs(dg_sub(feet, peaks)), dg_float(1)));
    call->outputs[0] = converted(dg_relu(dg_sub(dg_float(1), drop)),
                                 dtype_attribute(call, "output_datatype", DG_FLOAT32));
}

const onnx_op onnx_signals[] = {
    {"HannWindow", hann_window, 1, .attributes = "output_datatype periodic"},
    {"HammingWindow", hamming_window, 1, .attributes = "alpha beta output_datatype periodic"},
    {"BlackmanWindow", blackman_window, 1, .attributes = "output_datatype periodic"},
    {"DFT", dft, 3, .attributes = "axis inverse onesided"},
    {"STFT", stft, 4, .attributes = "onesided"},
    {"MelWeightMatrix", mel_weight_matrix, 5, .attributes = "output_datatype"},
    {0},
};
