/* Gradients of views, and of the ops that rearrange elements. */
#include "frontend/ops/common/gradients.h"

dg_tensor *sum_to_size_gradient(const op_backward *back)
{
    return dg_expand(incoming(back), sizes_of(sized(back, 0)));
}

dg_tensor *reshape_gradient(const op_backward *back)
{
    return dg_reshape(incoming(back), sizes_of(sized(back, 0)));
}

dg_tensor *permute_gradient(const op_backward *back)
{
    dg_shape order = list_arg(back, 1);
    return dg_movedim(incoming(back), axes_between(0, order.rank), order);
}

dg_tensor *diagonal_gradient(const op_backward *back)
{
    const op_call *call = back->call;
    return op_diagonal_scatter(blank(back), incoming(back), op_int(call, 1), op_int(call, 2),
                               op_int(call, 3));
}

dg_tensor *slice_gradient(const op_backward *back)
{
    return op_slice_scatter(blank(back), incoming(back), op_int(back->call, 1), size_arg(back, 2),
                            size_arg(back, 3), size_arg(back, 4));
}

dg_tensor *narrow_gradient(const op_backward *back)
{
    sym start = size_arg(back, 2);
    return op_slice_scatter(blank(back), incoming(back), op_int(back->call, 1), start,
                            sym_add(start, size_arg(back, 3)), sym_const(1));
}

dg_tensor *select_gradient(const op_backward *back)
{
    return op_select_scatter(blank(back), incoming(back), op_int(back->call, 1), size_arg(back, 2));
}

dg_tensor *split_gradient(const op_backward *back)
{
    dg_tensors pieces = {back->call->result_count, back->grads};
    return dg_cat(pieces, op_int(back->call, 2));
}

dg_tensor *unbind_gradient(const op_backward *back)
{
    dg_tensors pieces = {back->call->result_count, back->grads};
    return dg_stack(pieces, op_int(back->call, 1));
}

dg_tensor *slice_scatter_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 2);
    sym start = size_arg(back, 3);
    sym end = size_arg(back, 4);
    sym step = size_arg(back, 5);
    dg_tensor *g = incoming(back);
    if (back->arg == 1)
        return dg_slice(g, axis, start, end, step);
    return op_slice_scatter(g, dg_zeros(sizes_of(sized(back, 1)), g->dtype), axis, start, end,
                            step);
}

dg_tensor *cat_gradient(const op_backward *back)
{
    dg_tensor *g = incoming(back);
    dg_tensor *const *parts = back->call->args[0].tensors.items;
    int axis = op_int(back->call, 1);
    /* A part of another rank is empty. */
    if (rank_of(parts[back->item]) != rank_of(g))
        return NULL;
    sym start = sym_const(0);
    for (int i = 0; i < back->item; i++) {
        if (rank_of(parts[i]) == rank_of(g))
            start = sym_add(start, size_of(parts[i], axis));
    }
    return dg_narrow(g, axis, start, size_of(parts[back->item], axis));
}

dg_tensor *stack_gradient(const op_backward *back)
{
    return dg_select(incoming(back), op_int(back->call, 1), back->item);
}

dg_tensor *repeat_gradient(const op_backward *back)
{
    const dg_tensor *x = sized(back, 0);
    dg_shape repeats = list_arg(back, 1);
    int added = repeats.rank - rank_of(x);
    dg_tensor *g = incoming(back);
    if (added > 0)
        g = dg_sum(g, axes_between(0, added), false);
    for (int axis = 0; axis < rank_of(x); axis++) {
        dg_shape apart = DG_SHAPE(repeats.sizes[added + axis], size_of(x, axis));
        g = dg_sum(dg_unflatten(g, axis, apart), DG_AXES(axis), false);
    }
    return g;
}

dg_tensor *flip_gradient(const op_backward *back)
{
    return dg_flip(incoming(back), list_arg(back, 1));
}

dg_tensor *tril_gradient(const op_backward *back)
{
    return dg_tril(incoming(back), size_arg(back, 1));
}

dg_tensor *triu_gradient(const op_backward *back)
{
    return dg_triu(incoming(back), size_arg(back, 1));
}

dg_tensor *pad_gradient(const op_backward *back)
{
    dg_shape before = list_arg(back, 1);
    dg_shape after = list_arg(back, 2);
    if (back->arg != 0) {
        dg_tensor *inside = dg_zeros(sizes_of(sized(back, 0)), DG_BOOL);
        return unbroadcast(
            back, only_where(op_pad(inside, before, after, dg_bool(true)), incoming(back)));
    }
    return op_pad(incoming(back), list_negated(before), list_negated(after), dg_float(0));
}

dg_tensor *extend_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 1);
    dg_tensor *sources =
        op_extend(dg_arange(0, size_of(sized(back, 0), axis), 1), 0, size_arg(back, 2),
                  size_arg(back, 3), (extend_mode)op_int(back->call, 4));
    return op_put(blank(back), DG_AXES(axis), DG_TENSORS(sources), incoming(back), true);
}
