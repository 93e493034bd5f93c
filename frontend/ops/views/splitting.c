/* Ops that cut one axis into a list of views. */
#include "frontend/ops/views/slicing.h"

#include <inttypes.h>

#define MAX_SLICES 65536

/* Specialises the number of results, and returns their slices for the caller to fill in. */
static axis_slice *new_slices(op_call *call, sym number)
{
    int64_t count = sym_specialize(number, "it is the number of pieces");
    if (count > MAX_SLICES)
        raise_error(DG_ERROR_LIMIT, "%" PRId64 " pieces are above the limit of %d", count,
                    MAX_SLICES);
    axis_slice *slices = ARENA_ARRAY(scratch(), axis_slice, count);
    call->geometry = slices;
    call->result_count = (int)count;
    return slices;
}

/* Cuts slices of one length, of which the last takes the remainder. An empty axis gives `if_empty`
 * slices. */
static void set_even_slices(op_call *call, int axis, sym length, int64_t if_empty)
{
    sym size = op_sizes(call, 0)->sizes[axis];
    sym number = sym_ceil_div(size, sym_max(length, sym_const(1)));
    axis_slice *slices =
        new_slices(call, sym_add(number, sym_scale(sym_eq(size, sym_const(0)), if_empty)));
    for (int i = 0; i < call->result_count; i++) {
        sym start = sym_scale(length, i);
        bool is_last = i + 1 == call->result_count;
        slices[i] =
            (axis_slice){axis, start, is_last ? sym_sub(size, start) : length, sym_const(1)};
    }
}

static void check_split(op_call *call)
{
    int axis = wrap_axis_arg(call, 2, op_sizes(call, 0)->rank);
    sym length = call->args[1].integer;
    SYM_REQUIRE(sym_ge(length, sym_min(op_sizes(call, 0)->sizes[axis], sym_const(1))),
                "the pieces' size %s must be positive", sym_text(length));
    set_even_slices(call, axis, length, 1);
}

static dg_tensor *split_gradient(const op_backward *back)
{
    dg_tensors slices = {back->call->result_count, back->grads};
    return dg_cat(slices, op_int(back->call, 2));
}

#define SPLITTING_OP(name_, parameter_, check_, samples_)                                          \
    {.name = (name_),                                                                              \
     .signature = "(Tensor(a -> *) self, " parameter_ ", int dim=0) -> Tensor(a)[]",               \
     .check = (check_),                                                                            \
     .meta = meta_slices,                                                                          \
     .layout = layout_slice,                                                                       \
     .decompose = decompose_slices,                                                                \
     .gradient = split_gradient,                                                                   \
     .samples = (samples_)}

static const op_def split_op = SPLITTING_OP("aten::split.Tensor", "SymInt split_size", check_split,
                                            "float32[2,7] 3 1; float32[4] 2 0; float32[0] 2 0");

dg_tensors dg_split_at(const char *where, dg_tensor *x, dg_int size, int axis)
{
    return op_apply_list(where, &split_op, OP_ARGS(arg_tensor(x), arg_size(size), arg_int(axis)));
}

static void check_chunk(op_call *call)
{
    int axis = wrap_axis_arg(call, 2, op_sizes(call, 0)->rank);
    sym chunks = call->args[1].integer;
    SYM_REQUIRE(sym_gt(chunks, sym_const(0)), "the number of chunks, %s, must be positive",
                sym_text(chunks));
    set_even_slices(call, axis, sym_ceil_div(op_sizes(call, 0)->sizes[axis], chunks), chunks.value);
}

static const op_def chunk_op = SPLITTING_OP("aten::chunk", "int chunks", check_chunk,
                                            "float32[2,7] 3 1; float32[4] 3 0; float32[0] 2 0");

dg_tensors dg_chunk_at(const char *where, dg_tensor *x, int chunks, int axis)
{
    return op_apply_list(where, &chunk_op, OP_ARGS(arg_tensor(x), arg_int(chunks), arg_int(axis)));
}

static void check_split_with_sizes(op_call *call)
{
    int axis = wrap_axis_arg(call, 2, op_sizes(call, 0)->rank);
    const dg_shape *lengths = &call->args[1].list;
    if (lengths->rank == 0)
        raise_error(DG_ERROR_ARGUMENT, "a split needs the size of at least one piece");
    axis_slice *slices = new_slices(call, sym_const(lengths->rank));
    sym total = sym_const(0);
    for (int i = 0; i < lengths->rank; i++) {
        require_nonnegative_size(lengths->sizes[i]);
        slices[i] = (axis_slice){axis, total, lengths->sizes[i], sym_const(1)};
        total = sym_add(total, lengths->sizes[i]);
    }
    SYM_REQUIRE(sym_eq(total, op_sizes(call, 0)->sizes[axis]),
                "the pieces %s must add up to axis %d of %s", shape_text(lengths), axis,
                shape_text(op_sizes(call, 0)));
}

static const op_def split_with_sizes_op =
    SPLITTING_OP("aten::split_with_sizes", "SymInt[] split_sizes", check_split_with_sizes,
                 "float32[2,6] [1,0,5] -1");

dg_tensors dg_split_with_sizes_at(const char *where, dg_tensor *x, dg_shape sizes, int axis)
{
    return op_apply_list(where, &split_with_sizes_op,
                         OP_ARGS(arg_tensor(x), arg_ints(&sizes), arg_int(axis)));
}

static void check_unbind(op_call *call)
{
    int axis = wrap_axis_arg(call, 1, op_sizes(call, 0)->rank);
    axis_slice *slices = new_slices(call, op_sizes(call, 0)->sizes[axis]);
    for (int i = 0; i < call->result_count; i++)
        slices[i] = (axis_slice){axis, sym_const(i), sym_const(1), sym_const(1)};
}

static dg_tensor *unbind_gradient(const op_backward *back)
{
    dg_tensors slices = {back->call->result_count, back->grads};
    return dg_stack(slices, op_int(back->call, 1));
}

static const op_def unbind_op = {
    .name = "aten::unbind.int",
    .signature = "(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]",
    .check = check_unbind,
    .meta = meta_selected,
    .layout = layout_selected,
    .decompose = decompose_selected,
    .gradient = unbind_gradient,
    .samples = "float32[2,3]T -1; int8[1] 0",
};

dg_tensors dg_unbind_at(const char *where, dg_tensor *x, int axis)
{
    return op_apply_list(where, &unbind_op, OP_ARGS(arg_tensor(x), arg_int(axis)));
}

op_family splitting_ops = {&split_op, &chunk_op, &split_with_sizes_op, &unbind_op, NULL};
