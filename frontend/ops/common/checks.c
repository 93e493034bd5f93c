#include "frontend/ops/common/checks.h"

void expect_rank(const op_call *call, int arg, int rank)
{
    if (op_sizes(call, arg)->rank != rank)
        raise_error(DG_ERROR_SHAPE, "%s needs a tensor of rank %d, not %s", op_short_name(call->op),
                    rank, shape_text(op_sizes(call, arg)));
}

void expect_min_rank(const op_call *call, int arg, int rank)
{
    if (op_sizes(call, arg)->rank < rank)
        raise_error(DG_ERROR_SHAPE, "%s needs a tensor of rank %d or more, not %s",
                    op_short_name(call->op), rank, shape_text(op_sizes(call, arg)));
}

int wrap_axis_arg(op_call *call, int arg, int rank)
{
    int axis = tensor_wrap_axis(call->args[arg].integer.value, rank);
    call->args[arg].integer = sym_const(axis);
    return axis;
}

uint32_t wrap_axes_arg(op_call *call, int arg, int rank)
{
    dg_shape *axes = &call->args[arg].list;
    uint32_t seen = 0;
    for (int i = 0; i < axes->rank; i++) {
        int axis = tensor_wrap_axis(sym_specialize(axes->sizes[i], "it is an axis"), rank);
        if (seen >> axis & 1)
            raise_error(DG_ERROR_SHAPE, "axis %d is listed twice", axis);
        seen |= 1U << axis;
        axes->sizes[i] = sym_const(axis);
    }
    return seen;
}

void require_nonnegative_size(sym size)
{
    SYM_REQUIRE(sym_ge(size, sym_const(0)), "the size %s must not be negative", sym_text(size));
}

void require_step(sym step)
{
    SYM_REQUIRE(sym_gt(step, sym_const(0)), "the step %s must be positive", sym_text(step));
}

bool is_minus_one(sym size, const char *why)
{
    /* A data-dependent size cannot be branched on, and a gradient formula never computes a size of
     * -1. */
    bool is_true_size = !sym_is_const(size) && (sym_newest_unbacked(size) || sym_expects_implied());
    return !is_true_size && sym_branch(sym_eq(size, sym_const(-1)), why);
}

void replace_args(op_call *call, const op_arg *args, int count)
{
    call->args = ARENA_COPY(scratch(), op_arg, args, count);
    call->arg_count = count;
}

void meta_like_first(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), *op_sizes(call, 0)};
}

void meta_sizes_from_arg(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), call->args[1].list};
}

void decompose_unchanged(const op_call *call, ir_node **results)
{
    results[0] = op_value(call, 0);
}

void decompose_reshape(const op_call *call, ir_node **results)
{
    results[0] = ir_reshape(op_value(call, 0), &call->args[1].list);
}
