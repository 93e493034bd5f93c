/* Ops that copy a tensor into another dtype or layout. */
#include "frontend/ops/family.h"

#include <inttypes.h>

static op_placement tensor_itself(const op_call *call)
{
    const dg_tensor *x = call->args[0].tensor;
    return (op_placement){.is_view = true, .layout = x->layout, .is_base = !x->is_number};
}

static void check_to(op_call *call)
{
    expect_dtype_arg(call, 1);
}

static void meta_to(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){(dg_dtype)op_int(call, 1), *op_sizes(call, 0)};
}

static op_placement layout_to(const op_call *call, int result, const dg_shape *sizes)
{
    if ((dg_dtype)op_int(call, 1) == op_dtype(call, 0))
        return tensor_itself(call);
    return layout_like_operands(call, result, sizes);
}

static void decompose_to(const op_call *call, ir_node **results)
{
    results[0] = ir_cast(op_value(call, 0), (dg_dtype)op_int(call, 1));
}

static const op_def to_op = {
    .name = "aten::to.dtype",
    .signature = "(Tensor(a) self, ScalarType dtype) -> Tensor(a)",
    .check = check_to,
    .meta = meta_to,
    .layout = layout_to,
    .decompose = decompose_to,
    .gradient = broadcast_gradient,
    .samples = "float32[2,3] int32; int64[3,2]T float16; float32[9]! bool; bool[3] bfloat16;"
               "int8[2] int8; float32[3] float64",
};

dg_tensor *dg_to_at(const char *where, dg_tensor *x, dg_dtype dtype)
{
    return op_apply(where, &to_op, OP_ARGS(arg_tensor(x), arg_int(dtype)));
}

static dg_memory_format format_of(const op_call *call)
{
    return (dg_memory_format)op_int(call, 1);
}

static void check_format(op_call *call)
{
    int64_t format = call->args[1].integer.value;
    if (format < DG_CONTIGUOUS_FORMAT || format > DG_CHANNELS_LAST_3D)
        raise_error(DG_ERROR_ARGUMENT, "%" PRId64 " is not a memory format", format);
    int rank = format == DG_CHANNELS_LAST ? 4 : 5;
    if (format >= DG_CHANNELS_LAST && op_sizes(call, 0)->rank != rank)
        raise_error(DG_ERROR_SHAPE, "this channels-last format is for tensors of rank %d, not %s",
                    rank, shape_text(op_sizes(call, 0)));
}

static op_placement layout_clone(const op_call *call, int result, const dg_shape *sizes)
{
    if (format_of(call) == DG_PRESERVE_FORMAT)
        return layout_like_operands(call, result, sizes);
    return layout_in_format(sizes, format_of(call));
}

static const op_def clone_op = {
    .name = "aten::clone",
    .signature = "(Tensor self, *, MemoryFormat memory_format=1) -> Tensor",
    .check = check_format,
    .meta = meta_like_first,
    .layout = layout_clone,
    .decompose = decompose_unchanged,
    .gradient = broadcast_gradient,
    .samples = "float32[2,3]T 1; int8[] 1; float32[2,3]T 0; float32[2,3,1,2] 2",
};

dg_tensor *dg_clone_as_at(const char *where, dg_tensor *x, dg_memory_format format)
{
    return op_apply(where, &clone_op, OP_ARGS(arg_tensor(x), arg_int(format)));
}

dg_tensor *dg_clone_at(const char *where, dg_tensor *x)
{
    return dg_clone_as_at(where, x, DG_PRESERVE_FORMAT);
}

static void check_contiguous(op_call *call)
{
    check_format(call);
    if (format_of(call) == DG_PRESERVE_FORMAT)
        raise_error(DG_ERROR_ARGUMENT, "contiguous needs a format to put the tensor in");
}

static op_placement place_contiguous(const op_call *call, const dg_shape *sizes,
                                     condition_decider decide)
{
    if (is_in_format(call->args[0].tensor, format_of(call), decide))
        return tensor_itself(call);
    return layout_in_format(sizes, format_of(call));
}

static op_placement layout_contiguous(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    return view_where_possible(call, sizes, place_contiguous);
}

static const op_def contiguous_op = {
    .name = "aten::contiguous",
    .signature = "(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)",
    .check = check_contiguous,
    .meta = meta_like_first,
    .layout = layout_contiguous,
    .decompose = decompose_unchanged,
    .reads_strides = true,
    .gradient = broadcast_gradient,
    .samples = "float32[2,3]T 0; float32[2,3] 0; float32[2,3,2,1] 2; int8[2,2,1,2,2] 3",
};

dg_tensor *dg_contiguous_as_at(const char *where, dg_tensor *x, dg_memory_format format)
{
    return op_apply(where, &contiguous_op, OP_ARGS(arg_tensor(x), arg_int(format)));
}

dg_tensor *dg_contiguous_at(const char *where, dg_tensor *x)
{
    return dg_contiguous_as_at(where, x, DG_CONTIGUOUS_FORMAT);
}

op_family copying_ops = {&to_op, &clone_op, &contiguous_op, NULL};
