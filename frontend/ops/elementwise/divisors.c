/* The check that importers put before an integer division. The dividing ops are defined for a
 * divisor of 0, but in ONNX Runtime and PyTorch that is an error. */
#include "frontend/ops/family.h"
#include "ir/checked_divisor.h"

static void meta_checked_divisor(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 1), *op_sizes(call, 1)};
}

static void decompose_checked_divisor(const op_call *call, ir_node **results)
{
    results[0] = op_value(call, 1);
    sym is_unused = sym_eq(shape_numel(op_sizes(call, 0)), sym_const(0));
    if (!dtype_is_float(op_dtype(call, 0)) && !dtype_is_float(op_dtype(call, 1)) &&
        !sym_is(is_unused, 1) && !sym_is(shape_numel(op_sizes(call, 1)), 0))
        ir_check_divisor(results[0], is_unused);
}

/* Returns the divisor. The check runs even if the result is unused. */
static const op_def checked_divisor_op = {
    .name = "dimguard::checked_divisor",
    .signature = "(Tensor self, Tensor other) -> Tensor",
    .meta = meta_checked_divisor,
    .decompose = decompose_checked_divisor,
    .is_constant = true,
    .samples = "int32[2,3] int32[3]+; int64[0] int64[]%",
};

void op_check_divisor(dg_tensor *dividend, dg_tensor *divisor)
{
    op_apply(op_internal_caller, &checked_divisor_op,
             OP_ARGS(arg_tensor(dividend), arg_tensor(divisor)));
}

op_family divisor_ops = {&checked_divisor_op, NULL};
