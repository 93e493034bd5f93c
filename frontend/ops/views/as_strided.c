/* Views of a tensor's storage itself. */
#include "frontend/ops/family.h"
#include "frontend/ops/views/strided_gradients.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/dependencies.h"
#include "frontend/trace/trace.h"

static tensor_layout given_layout(const op_call *call)
{
    tensor_layout layout = {.offset = call->args[3].integer};
    for (int axis = 0; axis < call->args[2].list.rank; axis++)
        layout.strides[axis] = call->args[2].list.sizes[axis];
    return layout;
}

static void check_as_strided(op_call *call)
{
    dg_tensor *x = call->args[0].tensor;
    const dg_shape *sizes = &call->args[1].list;
    const dg_shape *strides = &call->args[2].list;
    if (sizes->rank != strides->rank)
        raise_error(DG_ERROR_SHAPE, "the sizes %s need a stride each, and have %s",
                    shape_text(sizes), shape_text(strides));
    if (!call->is_nested)
        trace_note_storage_read(x);
    for (int axis = 0; axis < sizes->rank; axis++) {
        require_nonnegative_size(sizes->sizes[axis]);
        SYM_REQUIRE(sym_ge(strides->sizes[axis], sym_const(0)),
                    "the strides %s must not be negative", shape_text(strides));
    }
    if (sym_is(call->args[3].integer, DG_OWN_OFFSET))
        call->args[3].integer = x->layout.offset;
    tensor_layout layout = given_layout(call);
    SYM_REQUIRE(sym_ge(layout.offset, sym_const(0)), "the offset %s must not be negative",
                sym_text(layout.offset));
    SYM_REQUIRE(sym_or(sym_eq(shape_numel(sizes), sym_const(0)),
                       sym_le(tensor_extent(sizes, &layout), x->storage->length)),
                "the sizes %s with the strides %s and the offset %s must fit a storage of %s "
                "elements",
                shape_text(sizes), shape_text(strides), sym_text(layout.offset),
                sym_text(x->storage->length));
}

static op_placement layout_as_strided(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    (void)sizes;
    return (op_placement){.is_view = true, .layout = given_layout(call)};
}

static void decompose_as_strided(const op_call *call, ir_node **results)
{
    const dg_tensor *x = call->args[0].tensor;
    ir_node *whole = x->value
                         ? fake_storage_value(x)
                         : ir_input(call->graph, x->dtype, &(dg_shape){1, {x->storage->length}});
    tensor_layout layout = given_layout(call);
    results[0] = ir_as_strided(whole, &call->args[1].list, layout.strides, layout.offset);
}

static dg_tensor *as_strided_gradient(const op_backward *back)
{
    dg_tensor *source = back->call->args[0].tensor;
    tensor_layout layout = given_layout(back->call);
    dg_tensor *view = tensor_new_view(source, &back->call->args[1].list, &layout, NULL);
    return gradient_of_view(back->grads[0], source, view);
}

static const op_def as_strided_op = {
    .name = "aten::as_strided",
    .signature = "(Tensor(a) self, SymInt[] size, SymInt[] stride, "
                 "SymInt storage_offset=9223372036854775807) -> Tensor(a)",
    .check = check_as_strided,
    .meta = meta_sizes_from_arg,
    .layout = layout_as_strided,
    .decompose = decompose_as_strided,
    .gradient = as_strided_gradient,
    .samples = "float32[3,4] [2,3] [4,2] 1; float32[2,3]T [3,2] [1,1] 9223372036854775807; int8[3] "
               "[2,0] [5,1] 7",
};

dg_tensor *dg_as_strided_at(const char *where, dg_tensor *x, dg_shape sizes, dg_shape strides,
                            dg_int offset)
{
    return op_apply(where, &as_strided_op,
                    OP_ARGS(arg_tensor(x), arg_ints(&sizes), arg_ints(&strides), arg_size(offset)));
}

static op_placement layout_detach(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    (void)sizes;
    return view_of_first(call);
}

static const op_def detach_op = {
    .name = "aten::detach",
    .signature = "(Tensor(a) self) -> Tensor(a)",
    .meta = meta_like_first,
    .layout = layout_detach,
    .decompose = decompose_unchanged,
    .is_constant = true,
    .samples = "float32[2,3]T",
};

dg_tensor *dg_detach_at(const char *where, dg_tensor *x)
{
    return op_apply(where, &detach_op, OP_ARGS(arg_tensor(x)));
}

op_family as_strided_ops = {&as_strided_op, &detach_op, NULL};
