/* The order in which the axes of a new tensor lie in memory. */
#include "frontend/ops/rules.h"

#include "base/integer.h"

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

static sym typical_symbol(const sym_symbol *symbol, void *context)
{
    (void)context;
    sym_range range = sym_range_of(symbol->self);
    return sym_const(int_min(int_max(2, range.min), range.max));
}

/* Symbolic strides are ordered as at sizes above 1, since those of shorter axes do not matter. */
static int64_t typical(sym value)
{
    return sym_is_const(value) ? value.value : sym_map(value, typical_symbol, NULL).value;
}

/* The operand's stride along an axis of the result: 0 where it is broadcast. */
static int64_t stride_along(const dg_tensor *operand, const shape *sizes, int axis)
{
    int own = axis - (sizes->rank - operand->shape.rank);
    if (own < 0 || (sym_is(operand->shape.sizes[own], 1) && !sym_is(sizes->sizes[axis], 1)))
        return 0;
    return typical(operand->layout.strides[own]);
}

static const dg_tensor *tensor_arg(const op_call *call, int arg)
{
    op_arg_kind kind = call->args[arg].kind;
    return kind == ARG_TENSOR || kind == ARG_OPTIONAL ? call->args[arg].tensor : NULL;
}

/* Positive if axis `a` lies outside `b`, by the first operand that can tell; 0 if none can. */
static int compare_axes(const op_call *call, const shape *sizes, int a, int b)
{
    for (int arg = 0; arg < call->arg_count; arg++) {
        const dg_tensor *operand = tensor_arg(call, arg);
        int64_t stride_a = operand ? stride_along(operand, sizes, a) : 0;
        int64_t stride_b = operand ? stride_along(operand, sizes, b) : 0;
        if (stride_a == 0 || stride_b == 0)
            continue;
        if (stride_a != stride_b)
            return stride_a > stride_b ? 1 : -1;
        if (typical(sizes->sizes[a]) > typical(sizes->sizes[b]))
            return 1;
    }
    return 0;
}

/* An insertion sort, innermost axis first, that steps over the pairs that no operand orders. */
static void order_axes(const op_call *call, const shape *sizes, int *order)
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

op_placement layout_like_operands(const op_call *call, int result, const shape *sizes)
{
    (void)result;
    op_placement place = {.layout = tensor_contiguous_layout(sizes)};
    bool all_contiguous = true;
    for (int arg = 0; arg < call->arg_count; arg++)
        all_contiguous &= !tensor_arg(call, arg) || is_known_contiguous(tensor_arg(call, arg));
    if (all_contiguous)
        return place;

    int order[DG_MAX_RANK];
    order_axes(call, sizes, order);
    sym stride = sym_const(1);
    for (int i = 0; i < sizes->rank; i++) {
        place.layout.strides[order[i]] = stride;
        stride = sym_mul(stride, sym_max(sizes->sizes[order[i]], sym_const(1)));
    }
    return place;
}
