#include "frontend/ops/common/strides.h"

#include "base/integer.h"
#include "frontend/trace/trace.h"

static bool is_trivially_true(sym condition)
{
    return sym_is(condition, 1);
}

static bool decide_by_branching(sym condition)
{
    return sym_branch(condition, "a view needs strides that allow it");
}

static bool branch_unless_unbacked(sym condition)
{
    return sym_newest_unbacked(condition) ? sym_prove(condition) : decide_by_branching(condition);
}

static bool has_fixed_layout(const dg_tensor *x)
{
    dg_shape strides = shape_of(x->shape.rank, x->layout.strides);
    return shape_is_fixed(&x->shape) && shape_is_fixed(&strides);
}

op_placement view_where_possible(const op_call *call, const dg_shape *sizes,
                                 op_placement (*try_view)(const op_call *call,
                                                          const dg_shape *sizes,
                                                          condition_decider decide))
{
    op_placement attempt = try_view(call, sizes, is_trivially_true);
    if (attempt.is_view)
        return attempt;
    /* Fake mode cannot retrace if a later write makes the difference observable. */
    if (call->branches_on_view || !trace_is_compiling()) {
        attempt = try_view(call, sizes, sym_prove);
        return attempt.is_view ? attempt
                               : try_view(call, sizes,
                                          call->branches_on_view ? decide_by_branching
                                                                 : branch_unless_unbacked);
    }
    attempt.may_be_view = !has_fixed_layout(call->args[0].tensor) || !shape_is_fixed(sizes);
    return attempt;
}

/* The axis that is `index` axes out from the innermost in a memory format. */
static int axis_in_format(int rank, dg_memory_format format, int index)
{
    if (format == DG_CONTIGUOUS_FORMAT)
        return rank - 1 - index;
    return index == 0 ? 1 : index == rank - 1 ? 0 : rank - index;
}

/* A dense layout whose axes are in `order`, innermost first. */
static op_placement layout_in_order(const dg_shape *sizes, const int *order)
{
    op_placement placement = {0};
    sym stride = sym_const(1);
    for (int i = 0; i < sizes->rank; i++) {
        placement.layout.strides[order[i]] = stride;
        if (i + 1 < sizes->rank)
            stride = sym_mul(stride, sym_max(sizes->sizes[order[i]], sym_const(1)));
    }
    return placement;
}

op_placement layout_in_format(const dg_shape *sizes, dg_memory_format format)
{
    int order[DG_MAX_RANK] = {0};
    for (int i = 0; i < sizes->rank; i++)
        order[i] = axis_in_format(sizes->rank, format, i);
    return layout_in_order(sizes, order);
}

bool is_in_format(const dg_tensor *tensor, dg_memory_format format, condition_decider decide)
{
    const dg_shape *sizes = &tensor->shape;
    if (format == DG_CONTIGUOUS_FORMAT && is_known_contiguous(tensor))
        return true;
    sym is_dense = sym_const(1);
    sym inner_numel = sym_const(1);
    for (int i = 0; i < sizes->rank; i++) {
        int axis = axis_in_format(sizes->rank, format, i);
        is_dense = sym_and(is_dense, sym_or(sym_eq(sizes->sizes[axis], sym_const(1)),
                                            sym_eq(tensor->layout.strides[axis], inner_numel)));
        inner_numel = sym_mul(inner_numel, sizes->sizes[axis]);
    }
    /* As in PyTorch, only the contiguous format accepts any empty tensor. */
    if (format == DG_CONTIGUOUS_FORMAT)
        is_dense = sym_or(is_dense, sym_eq(inner_numel, sym_const(0)));
    return decide(is_dense);
}

bool is_known_contiguous(const dg_tensor *tensor)
{
    tensor_layout wanted = tensor_contiguous_layout(&tensor->shape);
    bool matches = true;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        sym size = tensor->shape.sizes[axis];
        if (sym_is(size, 0))
            return true;
        matches &= sym_is(size, 1) || sym_same(tensor->layout.strides[axis], wanted.strides[axis]);
    }
    return matches;
}

op_placement view_of_first(const op_call *call)
{
    return (op_placement){.is_view = true, .layout = call->args[0].tensor->layout};
}

op_placement view_without_axes(const dg_tensor *x, uint32_t axes)
{
    op_placement placement = {.is_view = true, .layout = x->layout};
    for (int axis = 0, kept = 0; axis < x->shape.rank; axis++) {
        if (!(axes >> axis & 1))
            placement.layout.strides[kept++] = x->layout.strides[axis];
    }
    return placement;
}

static sym typical_symbol(const sym_symbol *symbol, void *context)
{
    (void)context;
    sym_range range = sym_range_of(symbol->self);
    return sym_const(int_min(int_max(2, range.min), range.max));
}

/* Evaluates a size or stride at typical sizes above 1, so that symbolic strides can be ordered. The
 * strides of axes of size 0 or 1 do not matter. */
static int64_t typical_value(sym value)
{
    return sym_is_const(value) ? value.value : sym_map(value, typical_symbol, NULL).value;
}

dg_memory_format suggested_format(const dg_tensor *tensor)
{
    int rank = tensor->shape.rank;
    if (rank != 4 && rank != 5)
        return DG_CONTIGUOUS_FORMAT;
    dg_memory_format format = rank == 4 ? DG_CHANNELS_LAST : DG_CHANNELS_LAST_3D;
    int64_t channel_stride = typical_value(tensor->layout.strides[1]);
    int64_t min = 1;
    for (int i = 0; i < rank; i++) {
        int axis = axis_in_format(rank, format, i);
        int64_t size = typical_value(tensor->shape.sizes[axis]);
        int64_t stride = typical_value(tensor->layout.strides[axis]);
        /* With one element in each image, both formats are the same. */
        if (size == 0 || stride < min || (axis == 0 && min == channel_stride))
            return DG_CONTIGUOUS_FORMAT;
        if (__builtin_mul_overflow(stride, size, &min))
            min = INT64_MAX;
    }
    return format;
}

/* The operand's stride along an axis of the result: 0 where it is broadcast. */
static int64_t stride_along(const dg_tensor *operand, const dg_shape *sizes, int axis)
{
    int operand_axis = axis - (sizes->rank - operand->shape.rank);
    if (operand_axis < 0 ||
        (sym_is(operand->shape.sizes[operand_axis], 1) && !sym_is(sizes->sizes[axis], 1)))
        return 0;
    return typical_value(operand->layout.strides[operand_axis]);
}

static const dg_tensor *tensor_arg(const op_call *call, int arg)
{
    op_arg_kind kind = call->args[arg].kind;
    return kind == ARG_TENSOR || kind == ARG_OPTIONAL ? call->args[arg].tensor : NULL;
}

/* Positive if axis `a` has a larger stride than `b`, in the first operand that orders them; 0 if
 * none does. */
static int compare_axes(const op_call *call, const dg_shape *sizes, int a, int b)
{
    for (int arg = 0; arg < call->arg_count; arg++) {
        const dg_tensor *operand = tensor_arg(call, arg);
        int64_t stride_a = operand ? stride_along(operand, sizes, a) : 0;
        int64_t stride_b = operand ? stride_along(operand, sizes, b) : 0;
        if (stride_a == 0 || stride_b == 0)
            continue;
        if (stride_a != stride_b)
            return stride_a > stride_b ? 1 : -1;
        if (typical_value(sizes->sizes[a]) > typical_value(sizes->sizes[b]))
            return 1;
    }
    return 0;
}

/* An insertion sort, innermost axis first, that steps over the pairs that no operand orders. */
static void order_axes(const op_call *call, const dg_shape *sizes, int *order)
{
    for (int i = 0; i < sizes->rank; i++) {
        order[i] = sizes->rank - 1 - i;
        for (int moving = i, other = i - 1; other >= 0; other--) {
            int comparison = compare_axes(call, sizes, order[other], order[moving]);
            if (comparison < 0)
                break;
            if (comparison > 0) {
                int axis = order[other];
                order[other] = order[moving];
                order[moving] = axis;
                moving = other;
            }
        }
    }
}

/* Whether every operand has the result's sizes and is in the format. */
static bool all_in_format(const op_call *call, const dg_shape *sizes, dg_memory_format format)
{
    for (int arg = 0; arg < call->arg_count; arg++) {
        const dg_tensor *operand = tensor_arg(call, arg);
        if (operand && !(shape_same(&operand->shape, sizes) &&
                         is_in_format(operand, format, is_trivially_true)))
            return false;
    }
    return true;
}

op_placement layout_like_operands(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    if (all_in_format(call, sizes, DG_CONTIGUOUS_FORMAT))
        return layout_in_format(sizes, DG_CONTIGUOUS_FORMAT);
    if (sizes->rank == 4 && all_in_format(call, sizes, DG_CHANNELS_LAST))
        return layout_in_format(sizes, DG_CHANNELS_LAST);

    int order[DG_MAX_RANK] = {0};
    order_axes(call, sizes, order);
    return layout_in_order(sizes, order);
}

op_placement layout_like_first(const op_call *call, int result, const dg_shape *sizes)
{
    op_call first_only = {.args = call->args, .arg_count = 1};
    return layout_like_operands(&first_only, result, sizes);
}

op_placement layout_like_images(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    dg_memory_format format = suggested_format(call->args[0].tensor);
    if (format == DG_CONTIGUOUS_FORMAT && tensor_arg(call, 1))
        format = suggested_format(tensor_arg(call, 1));
    return layout_in_format(sizes, format);
}
