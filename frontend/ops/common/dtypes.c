#include "frontend/ops/common/dtypes.h"

dtype_set dtype_kind(dg_dtype dtype)
{
    if (dtype == DG_BOOL)
        return BOOLS;
    return dtype_is_float(dtype) ? FLOATS : INTEGERS;
}

void expect_dtype(const op_call *call, const char *role, dg_dtype dtype, dtype_set accepted)
{
    static const char *const names[] = {[BOOLS] = "bool",
                                        [INTEGERS] = "an integer type",
                                        [FLOATS] = "a float type",
                                        [BITS] = "bool or an integer type",
                                        [NUMBERS] = "an integer or float type"};
    if (!(dtype_kind(dtype) & accepted))
        raise_error(DG_ERROR_DTYPE, "%s needs %s of %s, not %s", op_short_name(call->op), role,
                    names[accepted], dg_dtype_name(dtype));
}

void expect_same_dtype(const op_call *call, int arg)
{
    if (call->args[arg].tensor && op_dtype(call, arg) != op_dtype(call, 0))
        raise_error(DG_ERROR_DTYPE, "%s needs operands of one dtype, not %s and %s",
                    op_short_name(call->op), dg_dtype_name(op_dtype(call, 0)),
                    dg_dtype_name(op_dtype(call, arg)));
}

void expect_unpromoted(const op_call *call, dg_dtype dtype, dg_dtype wanted)
{
    if (dtype != wanted)
        raise_error(DG_ERROR_DTYPE, "%s does not promote %s to %s; convert it first",
                    call->op->name, dg_dtype_name(dtype), dg_dtype_name(wanted));
}

void expect_dtype_arg(const op_call *call, int arg)
{
    if (dg_dtype_size((dg_dtype)op_int(call, arg)) == 0)
        raise_error(DG_ERROR_ARGUMENT, "%d is not a dtype", op_int(call, arg));
}

static dg_dtype wider(dg_dtype a, dg_dtype b)
{
    return dg_dtype_size(a) >= dg_dtype_size(b) ? a : b;
}

static dg_dtype promote_mixed_signs(dg_dtype signed_dtype, dg_dtype unsigned_dtype)
{
    if (unsigned_dtype == DG_UINT64)
        raise_error(DG_ERROR_DTYPE, "no dtype holds both %s and uint64: convert one of them",
                    dg_dtype_name(signed_dtype));
    if (unsigned_dtype == DG_UINT8)
        return wider(signed_dtype, DG_INT16);
    return wider(signed_dtype, unsigned_dtype == DG_UINT16 ? DG_INT32 : DG_INT64);
}

static dg_dtype promote_pair(dg_dtype a, dg_dtype b)
{
    if (dtype_kind(a) != dtype_kind(b))
        return dtype_kind(a) > dtype_kind(b) ? a : b;
    if (a != b && dtype_is_half(a) && dtype_is_half(b))
        return DG_FLOAT32;
    if (dtype_is_signed(a) == dtype_is_signed(b))
        return wider(a, b);
    return dtype_is_signed(a) ? promote_mixed_signs(a, b) : promote_mixed_signs(b, a);
}

/* PyTorch's categories of operand, from the highest priority to the lowest. */
typedef enum promotion_priority {
    HAS_AXES,
    IS_SCALAR,
    IS_NUMBER,
    PRIORITY_COUNT
} promotion_priority;

static promotion_priority priority_of(const dg_tensor *tensor)
{
    if (tensor->is_number)
        return IS_NUMBER;
    return tensor->shape.rank == 0 ? IS_SCALAR : HAS_AXES;
}

dg_dtype promoted_dtype(dg_tensor *const *operands, int count)
{
    /* Bool is the identity of promotion, so it stands for "none yet". */
    dg_dtype by_priority[PRIORITY_COUNT] = {DG_BOOL, DG_BOOL, DG_BOOL};
    for (int i = 0; i < count; i++) {
        const dg_tensor *operand = operands[i];
        if (!operand)
            continue;
        bool is_float_number = operand->is_number && dtype_is_float(operand->dtype);
        dg_dtype *so_far = &by_priority[priority_of(operand)];
        *so_far = promote_pair(*so_far, is_float_number ? DG_FLOAT32 : operand->dtype);
    }
    /* An operand of lower priority counts only if it is of a higher kind. */
    dg_dtype result = by_priority[HAS_AXES];
    for (int i = IS_SCALAR; i < PRIORITY_COUNT; i++) {
        if (dtype_kind(by_priority[i]) > dtype_kind(result))
            result = by_priority[i];
    }
    return result;
}

dg_dtype compute_dtype(dg_dtype dtype)
{
    return dtype_is_half(dtype) ? DG_FLOAT32 : dtype;
}

dg_dtype float_dtype(dg_dtype dtype)
{
    return dtype_is_float(dtype) ? dtype : DG_FLOAT32;
}
