/* Ops that pad or crop axes at their ends. */
#include "frontend/ops/family.h"

static sym padded_size(const op_call *call, int index)
{
    const dg_shape *sizes = op_sizes(call, 0);
    const dg_shape *before = &call->args[1].list;
    sym added = sym_add(before->sizes[index], call->args[2].list.sizes[index]);
    return sym_add(sizes->sizes[sizes->rank - before->rank + index], added);
}

static void check_pad(op_call *call)
{
    const dg_shape *before = &call->args[1].list;
    const dg_shape *after = &call->args[2].list;
    if (before->rank != after->rank)
        raise_error(DG_ERROR_ARGUMENT, "padding needs an amount before and after each axis");
    expect_min_rank(call, 0, before->rank);
    expect_rank(call, 3, 0);
    for (int i = 0; i < before->rank; i++)
        SYM_REQUIRE(sym_ge(padded_size(call, i), sym_const(0)),
                    "the padding %s and %s must not cut more than there is of %s",
                    shape_text(before), shape_text(after), shape_text(op_sizes(call, 0)));
}

static void meta_pad(const op_call *call, op_meta *results)
{
    meta_like_first(call, results);
    int count = call->args[1].list.rank;
    for (int i = 0; i < count; i++)
        results[0].shape.sizes[results[0].shape.rank - count + i] = padded_size(call, i);
}

static void decompose_pad(const op_call *call, ir_node **results)
{
    results[0] =
        node_pad(op_value(call, 0), &call->args[1].list, &call->args[2].list, op_value(call, 3));
}

static dg_tensor *pad_gradient(const op_backward *back)
{
    dg_shape before = list_arg(back, 1);
    dg_shape after = list_arg(back, 2);
    if (back->arg != 0) {
        /* The fill value's gradient is the sum over the padding. */
        dg_tensor *inside = dg_zeros(sizes_of(shape_only_arg(back, 0)), DG_BOOL);
        return unbroadcast(
            back, only_where(op_pad(inside, before, after, dg_bool(true)), result_grad(back)));
    }
    return op_pad(result_grad(back), list_negated(before), list_negated(after), dg_float(0));
}

static const op_def pad_op = {
    .name = "dimguard::pad",
    .signature = "(Tensor self, SymInt[] before, SymInt[] after, Tensor value) -> Tensor",
    .check = check_pad,
    .meta = meta_pad,
    .decompose = decompose_pad,
    .gradient = pad_gradient,
    .samples = "float32[2,3] [1,0] [0,2] 1.5; int32[2,5] [-1] [2] 7; float16[0] [1] [1] 0",
};

static dg_tensor *pad(const char *where, dg_tensor *x, const dg_shape *before,
                      const dg_shape *after, dg_tensor *fill)
{
    return op_apply(where, &pad_op,
                    OP_ARGS(arg_tensor(x), arg_ints(before), arg_ints(after), arg_tensor(fill)));
}

dg_tensor *op_pad(dg_tensor *x, dg_shape before, dg_shape after, dg_tensor *fill)
{
    return pad(op_internal_caller, x, &before, &after, fill);
}

dg_tensor *dg_pad_at(const char *where, dg_tensor *x, dg_shape amounts, double value)
{
    /* An odd or out-of-range count is passed on in `before`, so that the op rejects it. */
    bool is_list = amounts.rank >= 0 && amounts.rank <= DG_MAX_RANK;
    dg_shape after = {.rank = is_list ? amounts.rank / 2 : 0};
    dg_shape before = {.rank = amounts.rank - after.rank};
    for (int i = 0, pair = 2 * after.rank - 2; pair >= 0; i++, pair -= 2) {
        before.sizes[i] = amounts.sizes[pair];
        after.sizes[i] = amounts.sizes[pair + 1];
    }
    return pad(where, x, &before, &after, dg_float(value));
}

/* The axis's size after the negative amounts have cropped it. */
static sym cropped_size(const op_call *call)
{
    sym cut = sym_add(positive_part(sym_neg(call->args[2].integer)),
                      positive_part(sym_neg(call->args[3].integer)));
    return sym_sub(op_sizes(call, 0)->sizes[op_int(call, 1)], cut);
}

static sym extended_size(const op_call *call)
{
    sym added = sym_add(call->args[2].integer, call->args[3].integer);
    return sym_add(op_sizes(call, 0)->sizes[op_int(call, 1)], added);
}

static void check_extend(op_call *call)
{
    int axis = wrap_axis_arg(call, 1, op_sizes(call, 0)->rank);
    sym before = call->args[2].integer;
    sym after = call->args[3].integer;
    sym zero = sym_const(0);
    sym changes = sym_or(sym_ne(before, zero), sym_ne(after, zero));
    if (op_int(call, 4) < EXTEND_EDGE || op_int(call, 4) > EXTEND_WRAP)
        raise_error(DG_ERROR_ARGUMENT, "the mode %d is not 0 (edge), 1 (reflect) or 2 (wrap)",
                    op_int(call, 4));
    SYM_REQUIRE(sym_ge(cropped_size(call), changes),
                "to pad axis %d of %s with its own elements, it must keep one", axis,
                shape_text(op_sizes(call, 0)));
}

static void meta_extend(const op_call *call, op_meta *results)
{
    results[0].dtype = op_dtype(call, 0);
    results[0].shape = with_size(op_sizes(call, 0), op_int(call, 1), extended_size(call));
}

/* Maps indices outside [0, size) back into that range. */
static ir_node *map_into_range(ir_node *positions, sym size, extend_mode mode)
{
    ir_node *last = node_size_like(positions, sym_offset(size, -1));
    if (mode == EXTEND_EDGE)
        return ir_binary(IR_MIN, ir_binary(IR_MAX, positions, node_like(positions, 0)), last);
    if (mode == EXTEND_WRAP)
        return ir_binary(IR_FLOOR_MOD, positions, node_size_like(positions, size));
    /* A single element is its own reflection. */
    sym period = sym_max(sym_scale(sym_offset(size, -1), 2), sym_const(1));
    ir_node *phase = ir_binary(IR_FLOOR_MOD, positions, node_size_like(positions, period));
    return node_sub(last, ir_unary(IR_ABS, node_sub(phase, last)));
}

static void decompose_extend(const op_call *call, ir_node **results)
{
    int axis = op_int(call, 1);
    sym before = call->args[2].integer;
    sym size = cropped_size(call);
    ir_node *kept =
        ir_slice(op_value(call, 0), axis, positive_part(sym_neg(before)), size, sym_const(1));
    ir_node *positions = node_sub(ir_iota(call->graph, extended_size(call)),
                                  ir_sym(call->graph, positive_part(before)));
    results[0] =
        node_take(kept, axis, map_into_range(positions, size, (extend_mode)op_int(call, 4)));
}

static dg_tensor *extend_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 1);
    dg_tensor *sources =
        op_extend(dg_arange(0, size_of(shape_only_arg(back, 0), axis), 1), 0, size_arg(back, 2),
                  size_arg(back, 3), (extend_mode)op_int(back->call, 4));
    return op_put(zeros_like_arg(back), DG_AXES(axis), DG_TENSORS(sources), result_grad(back),
                  true);
}

static const op_def extend_op = {
    .name = "dimguard::extend",
    .signature = "(Tensor self, int dim, SymInt before, SymInt after, int mode) -> Tensor",
    .check = check_extend,
    .meta = meta_extend,
    .decompose = decompose_extend,
    .gradient = extend_gradient,
    .samples = "float32[2,3] 1 2 1 0; float32[4,2] 0 3 5 1; int32[4] 0 -1 4 2",
};

dg_tensor *op_extend(dg_tensor *x, int axis, sym before, sym after, extend_mode mode)
{
    return op_apply(
        op_internal_caller, &extend_op,
        OP_ARGS(arg_tensor(x), arg_int(axis), arg_size(before), arg_size(after), arg_int(mode)));
}

op_family padding_ops = {&pad_op, &extend_op, NULL};
