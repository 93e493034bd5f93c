/* Convolutions, plain and transposed. */
#include "frontend/ops/family.h"
#include "frontend/ops/layers/sliding.h"

enum {
    INPUT,
    WEIGHT,
    BIAS,
    STRIDES,
    DILATIONS,
    BEFORE,
    AFTER,
    GROUPS
};

static bool is_transposed(const op_call *call)
{
    return *(const bool *)call->op->traits;
}

static sym output_channels(const op_call *call)
{
    const sym *weight = op_sizes(call, WEIGHT)->sizes;
    return is_transposed(call) ? sym_mul(weight[1], call->args[GROUPS].integer) : weight[0];
}

static void require_channels(const op_call *call)
{
    const dg_shape *input = op_sizes(call, INPUT);
    const dg_shape *weight = op_sizes(call, WEIGHT);
    sym groups = call->args[GROUPS].integer;
    SYM_REQUIRE(sym_and(sym_gt(groups, sym_const(0)),
                        sym_eq(sym_mod(weight->sizes[0], groups), sym_const(0))),
                "the first size of the weight %s must divide into %s groups", shape_text(weight),
                sym_text(groups));
    sym wanted = is_transposed(call) ? weight->sizes[0] : sym_mul(weight->sizes[1], groups);
    SYM_REQUIRE(sym_eq(input->sizes[1], wanted), "for the weight %s, %s must have %s channels",
                shape_text(weight), shape_text(input), sym_text(wanted));
    if (call->args[BIAS].tensor) {
        expect_rank(call, BIAS, 1);
        SYM_REQUIRE(sym_eq(op_sizes(call, BIAS)->sizes[0], output_channels(call)),
                    "the bias %s must have a value for each of %s channels",
                    shape_text(op_sizes(call, BIAS)), sym_text(output_channels(call)));
    }
}

/* Rewrites the window geometry as that of the equivalent plain convolution, over an input with
 * stride - 1 zeros after each element. The zeros after the last element count as padding. */
static void transpose_sliding(sliding *slide, const dg_shape *input)
{
    dg_shape dilated = *input;
    for (int axis = 0; axis < slide->kernel.rank; axis++) {
        sym extent = sliding_extent(slide, axis);
        sym stride = slide->strides.sizes[axis];
        dilated.sizes[axis + 2] = sym_mul(input->sizes[axis + 2], stride);
        slide->strides.sizes[axis] = sym_const(1);
        slide->before.sizes[axis] = sym_sub(sym_offset(extent, -1), slide->before.sizes[axis]);
        slide->after.sizes[axis] = sym_sub(sym_sub(extent, stride), slide->after.sizes[axis]);
    }
    sliding_fit_windows(slide, &dilated);
}

static void check_convolution(op_call *call)
{
    const op_arg *args = call->args;
    const dg_shape *weight = op_sizes(call, WEIGHT);
    expect_dtype(call, "operands", op_dtype(call, INPUT), NUMBERS);
    expect_same_dtype(call, WEIGHT);
    expect_same_dtype(call, BIAS);
    expect_rank(call, INPUT, args[STRIDES].list.rank + 2);
    expect_rank(call, WEIGHT, args[STRIDES].list.rank + 2);
    require_channels(call);
    sliding *slide = ARENA_NEW(scratch(), sliding);
    *slide = (sliding){shape_part(weight, 2, weight->rank),
                       args[STRIDES].list,
                       args[DILATIONS].list,
                       args[BEFORE].list,
                       args[AFTER].list,
                       .positions = {0}};
    sliding_require_valid(slide);
    for (int axis = 0; axis < slide->kernel.rank && !is_transposed(call); axis++) {
        require_nonnegative_size(slide->before.sizes[axis]);
        require_nonnegative_size(slide->after.sizes[axis]);
    }
    if (is_transposed(call))
        transpose_sliding(slide, op_sizes(call, INPUT));
    else
        sliding_fit_windows(slide, op_sizes(call, INPUT));
    call->geometry = slide;
}

static void meta_convolution(const op_call *call, op_meta *results)
{
    results[0] =
        (op_meta){op_dtype(call, INPUT), sliding_result(call->geometry, op_sizes(call, INPUT))};
    results[0].shape.sizes[1] = output_channels(call);
}

/* Splits the weight's first axis into [groups, channels per group]. */
static ir_node *in_groups(ir_node *weight, sym groups)
{
    dg_shape sizes = with_inserted_axis(&weight->shape, 0, groups);
    sizes.sizes[1] = sym_div_positive(sizes.sizes[1], groups);
    return ir_reshape(weight, &sizes);
}

static ir_node *dilate_input(ir_node *x, const dg_shape *strides)
{
    for (int axis = 2; axis < x->shape.rank; axis++)
        x = node_dilate(x, axis, strides->sizes[axis - 2]);
    return x;
}

/* The weight is [groups, outputs, inputs, kernel...]. */
static ir_node *convolved(ir_node *x, ir_node *weight, const sliding *slide)
{
    int rank = slide->kernel.rank;
    int order[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        order[1 + axis] = 3 + axis;
    order[1 + rank] = 2;
    order[2 + rank] = 1;
    return node_channels_first(node_convolve(x, ir_permute(weight, order), slide));
}

static ir_node *convolved_transposed(const op_call *call, ir_node *x, ir_node *weight)
{
    const sliding *slide = call->geometry;
    sliding original = *slide;
    original.strides = call->args[STRIDES].list;
    original.before = call->args[BEFORE].list;
    if (sliding_supports_polyphase(&original))
        return node_polyphase_convolve(x, weight, &original);
    weight = node_flip(node_transpose(weight, 1, 2), ((1U << slide->kernel.rank) - 1) << 3);
    return convolved(dilate_input(x, &original.strides), weight, slide);
}

static void decompose_convolution(const op_call *call, ir_node **results)
{
    ir_node *x = node_widened(op_value(call, INPUT));
    ir_node *weight = in_groups(node_widened(op_value(call, WEIGHT)), call->args[GROUPS].integer);
    ir_node *y = is_transposed(call) ? convolved_transposed(call, x, weight)
                                     : convolved(x, weight, call->geometry);
    if (op_value(call, BIAS))
        y = node_add(y, node_along(node_widened(op_value(call, BIAS)), &y->shape, 1));
    results[0] = ir_cast(y, op_dtype(call, INPUT));
}

static op_window convolution_window(const op_backward *back)
{
    const dg_tensor *weight = shape_only_arg(back, WEIGHT);
    return (op_window){.kernel = sizes_between(weight, 2, rank_of(weight)),
                       .strides = list_arg(back, STRIDES),
                       .dilations = list_arg(back, DILATIONS),
                       .before = list_arg(back, BEFORE),
                       .after = list_arg(back, AFTER)};
}

static dg_tensor *bias_gradient(dg_tensor *g)
{
    return dg_sum(g, shape_join(DG_AXES(0), axes_between(2, rank_of(g))), false);
}

/* The weight's gradient, from a plain convolution's input `x` and its result's gradient `g`. */
static dg_tensor *weight_gradient(const op_backward *back, dg_tensor *x, dg_tensor *g,
                                  const op_window *window)
{
    int rank = rank_of(x);
    dg_shape weight = sizes_of(shape_only_arg(back, WEIGHT));
    sym groups = size_arg(back, GROUPS);
    sym window_count = sym_mul(size_of(g, 0), numel_between(g, 2, rank));
    /* [groups, batch, positions..., channels of a group, kernel...] */
    dg_tensor *windows =
        dg_unflatten(op_windows(x, window, dg_float(0)), 1, DG_SHAPE(groups, weight.sizes[1]));
    windows = dg_movedim(windows, DG_AXES(1, 2), DG_AXES(0, rank));
    sym depth = numel_between(shape_only_arg(back, WEIGHT), 1, rank);
    dg_tensor *rows =
        dg_reshape(dg_transpose(g, 0, 1),
                   DG_SHAPE(groups, sym_div_positive(weight.sizes[0], groups), window_count));
    return dg_reshape(dg_matmul(rows, dg_reshape(windows, DG_SHAPE(groups, window_count, depth))),
                      weight);
}

static dg_tensor *convolution_gradient(const op_backward *back)
{
    dg_tensor *g = result_grad(back);
    if (back->arg == BIAS)
        return bias_gradient(g);
    op_window window = convolution_window(back);
    if (back->arg == WEIGHT)
        return weight_gradient(back, operand(back, INPUT), g, &window);
    /* The transposed convolution covers the extent of the windows, so it is then cropped or padded
     * to the input's sizes. */
    dg_shape before = window.before;
    dg_shape after = window.after;
    window.before = window.after = repeated(before.rank, 0);
    g = op_transposed_convolution(g, operand(back, WEIGHT), NULL, &window, size_arg(back, GROUPS));
    for (int i = 0; i < after.rank; i++)
        after.sizes[i] =
            sym_sub(sym_add(size_of(shape_only_arg(back, INPUT), 2 + i), before.sizes[i]),
                    size_of(g, 2 + i));
    return op_pad(g, list_negated(before), after, dg_float(0));
}

static dg_tensor *transposed_convolution_gradient(const op_backward *back)
{
    dg_tensor *g = result_grad(back);
    if (back->arg == BIAS)
        return bias_gradient(g);
    /* Pad `g` explicitly, since the padding may be negative and a plain convolution rejects
     * that. */
    op_window window = convolution_window(back);
    /* An empty axis has no window, so an axis that may be empty is extended by one position, in
     * both the input and the gradient. */
    const dg_tensor *x = shape_only_arg(back, INPUT);
    dg_shape none = repeated(window.kernel.rank, 0);
    dg_shape extra = none;
    for (int i = 0; i < extra.rank; i++) {
        extra.sizes[i] = sym_const(!sym_prove(sym_gt(size_of(x, 2 + i), sym_const(0))));
        window.after.sizes[i] =
            sym_add(window.after.sizes[i], sym_mul(extra.sizes[i], window.strides.sizes[i]));
    }
    g = op_pad(g, window.before, window.after, dg_float(0));
    window.before = window.after = none;
    if (back->arg == WEIGHT)
        return weight_gradient(back, g, op_pad(operand(back, INPUT), none, extra, dg_float(0)),
                               &window);
    g = op_convolution(g, operand(back, WEIGHT), NULL, &window, size_arg(back, GROUPS));
    return op_pad(g, none, list_negated(extra), dg_float(0));
}

#define CONVOLUTION_OP(name_, transposed, gradient_, samples_)                                     \
    {.name = (name_),                                                                              \
     .signature = "(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, "                  \
                  "SymInt[] dilation, SymInt[] before, SymInt[] after, SymInt groups) -> Tensor",  \
     .traits = &(const bool){transposed},                                                          \
     .check = check_convolution,                                                                   \
     .meta = meta_convolution,                                                                     \
     .layout = layout_like_images,                                                                 \
     .decompose = decompose_convolution,                                                           \
     .gradient = (gradient_),                                                                      \
     .samples = (samples_)}

static const op_def convolution_op =
    CONVOLUTION_OP("dimguard::convolution", false, convolution_gradient,
                   "float32[2,2,9] float32[3,2,3] float32[3] [2] [1] [0] [0] 1;"
                   "float32[1,4,5,6] float32[6,2,2,3] None [1,2] [2,1] [1,0] [0,2] 2;"
                   "float32[0,1,3] float32[1,1,1] None [1] [1] [0] [0] 1");
static const op_def transposed_convolution_op =
    CONVOLUTION_OP("dimguard::transposed_convolution", true, transposed_convolution_gradient,
                   "float32[2,2,4] float32[2,3,3] float32[3] [2] [1] [1] [-1] 1;"
                   "float32[1,4,3,2] float32[4,1,2,2] None [2,3] [2,1] [0,2] [1,0] 2");

static dg_tensor *convolve(const char *where, const op_def *op, dg_tensor *const *operands,
                           const op_window *window, sym groups)
{
    return op_apply(where, op,
                    OP_ARGS(arg_tensor(operands[INPUT]), arg_tensor(operands[WEIGHT]),
                            arg_optional(operands[BIAS]), arg_ints(&window->strides),
                            arg_ints(&window->dilations), arg_ints(&window->before),
                            arg_ints(&window->after), arg_size(groups)));
}

dg_tensor *op_convolution(dg_tensor *x, dg_tensor *weight, dg_tensor *bias, const op_window *window,
                          sym groups)
{
    return convolve(op_internal_caller, &convolution_op, (dg_tensor *[]){x, weight, bias}, window,
                    groups);
}

dg_tensor *op_transposed_convolution(dg_tensor *x, dg_tensor *weight, dg_tensor *bias,
                                     const op_window *window, sym groups)
{
    return convolve(op_internal_caller, &transposed_convolution_op,
                    (dg_tensor *[]){x, weight, bias}, window, groups);
}

#define CONVOLUTION_OF_RANK(rank)                                                                  \
    dg_tensor *dg_conv##rank##d_at(const char *where, dg_tensor *x, dg_tensor *weight,             \
                                   dg_tensor *bias, int stride, int padding, int dilation,         \
                                   int groups)                                                     \
    {                                                                                              \
        op_window window = {.strides = repeated(rank, stride),                                     \
                            .dilations = repeated(rank, dilation),                                 \
                            .before = repeated(rank, padding),                                     \
                            .after = repeated(rank, padding)};                                     \
        return convolve(where, &convolution_op, (dg_tensor *[]){x, weight, bias}, &window,         \
                        sym_const(groups));                                                        \
    }
CONVOLUTION_OF_RANK(1)
CONVOLUTION_OF_RANK(2)

op_family convolution_ops = {&convolution_op, &transposed_convolution_op, NULL};
