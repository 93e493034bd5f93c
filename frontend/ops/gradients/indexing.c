/* Gradients of the ops that read or write at places that tensors give. */
#include "frontend/ops/common/gradients.h"

/* The arguments of the ops along one axis. */
enum {
    SELF,
    AXIS,
    INDEX,
    UPDATES,
    COMBINE
};

static dg_tensor *gathered(const op_backward *back, dg_tensor *x)
{
    return op_take_along(x, op_int(back->call, AXIS), op_saved(back, INDEX));
}

static dg_tensor *scattered(const op_backward *back, dg_tensor *x, dg_tensor *updates,
                            ir_op combine)
{
    return op_put_along(x, op_int(back->call, AXIS), op_saved(back, INDEX), updates, combine);
}

dg_tensor *take_gradient(const op_backward *back)
{
    return op_put(blank(back), DG_AXES(op_int(back->call, AXIS)), DG_TENSORS(op_saved(back, INDEX)),
                  incoming(back), true);
}

dg_tensor *gather_gradient(const op_backward *back)
{
    return scattered(back, blank(back), incoming(back), IR_ADD);
}

/* Pads or cuts the end of each axis, since the updates may be larger than the index. */
static dg_tensor *resized(dg_tensor *x, const dg_tensor *like)
{
    dg_shape after = sizes_of(like);
    for (int axis = 0; axis < after.rank; axis++)
        after.sizes[axis] = sym_sub(after.sizes[axis], size_of(x, axis));
    return op_pad(x, repeated(after.rank, 0), after, dg_float(0));
}

dg_tensor *scatter_add_gradient(const op_backward *back)
{
    dg_tensor *g = incoming(back);
    return back->arg == SELF ? g : resized(gathered(back, g), sized(back, UPDATES));
}

dg_tensor *scatter_gradient(const op_backward *back)
{
    if (back->arg == UPDATES)
        return scatter_add_gradient(back);
    dg_tensor *g = incoming(back);
    return scattered(back, g, dg_zeros(sizes_of(sized(back, INDEX)), g->dtype), IR_SELECT);
}

/* Those that tie for a place share its gradient. */
static dg_tensor *scattered_extreme_gradient(const op_backward *back, dg_tensor *updates)
{
    dg_tensor *g = incoming(back);
    dg_tensor *y = outcome(back);
    dg_tensor *kept = converted(dg_eq(operand(back, SELF), y), g->dtype);
    dg_tensor *won = converted(dg_eq(updates, gathered(back, y)), g->dtype);
    dg_tensor *share = dg_div(g, scattered(back, kept, won, IR_ADD));
    return back->arg == SELF ? dg_mul(share, kept) : dg_mul(gathered(back, share), won);
}

/* The product of a place's other factors. Zeros are counted, so that none is divided by. */
static dg_tensor *scattered_product_gradient(const op_backward *back, dg_tensor *updates)
{
    dg_tensor *g = incoming(back);
    if (back->arg == SELF)
        return scattered(back, g, updates, IR_MUL);
    dg_tensor *zeros = dg_to(is_zero(updates), DG_INT64);
    dg_tensor *factors = dg_where(is_zero(updates), dg_float(1), updates);
    dg_tensor *product = scattered(back, dg_mul(g, operand(back, SELF)), factors, IR_MUL);
    dg_tensor *count = scattered(back, dg_zeros(sizes_of(g), DG_INT64), zeros, IR_ADD);
    return only_where(dg_eq(gathered(back, count), zeros),
                      dg_div(gathered(back, product), factors));
}

dg_tensor *put_along_gradient(const op_backward *back)
{
    ir_op combine = (ir_op)op_int(back->call, COMBINE);
    if (combine == IR_SELECT)
        return scatter_gradient(back);
    if (combine == IR_ADD)
        return scatter_add_gradient(back);
    dg_tensor *updates = resized(operand(back, UPDATES), sized(back, INDEX));
    dg_tensor *g = combine == IR_MUL ? scattered_product_gradient(back, updates)
                                     : scattered_extreme_gradient(back, updates);
    return resized(g, sized(back, back->arg));
}

static dg_tensors saved_indices(const op_backward *back)
{
    int count = back->call->args[INDEX].tensors.count;
    dg_tensor **indices = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        indices[i] = op_saved_item(back, INDEX, i);
    return (dg_tensors){count, indices};
}

dg_tensor *pick_gradient(const op_backward *back)
{
    return op_put(blank(back), list_arg(back, AXIS), saved_indices(back), incoming(back), true);
}

dg_tensor *put_gradient(const op_backward *back)
{
    dg_tensor *g = incoming(back);
    if (back->arg == UPDATES)
        return unbroadcast(back, op_pick(g, list_arg(back, AXIS), saved_indices(back)));
    bool accumulates = op_int(back->call, COMBINE);
    return accumulates ? g
                       : op_put(g, list_arg(back, AXIS), saved_indices(back), dg_float(0), false);
}

/* A selected element reads the gradient at its rank among them, and the others a zero before it. */
dg_tensor *masked_select_gradient(const op_backward *back)
{
    shape common = broadcast_shape(&sized(back, 0)->shape, &sized(back, 1)->shape);
    dg_shape sizes = list_of(common.sizes, common.rank);
    dg_tensor *mask = dg_flatten(dg_expand(op_saved(back, 1), sizes), 0, -1);
    dg_tensor *ranks = dg_mul(dg_cumsum(mask, 0), mask);
    dg_tensor *g = op_take(dg_pad(incoming(back), DG_SHAPE(1, 0), 0), 0, ranks);
    return unbroadcast(back, dg_reshape(g, sizes));
}
