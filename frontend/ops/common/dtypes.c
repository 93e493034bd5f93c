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

static dg_dtype promote_mixed_signs(dg_dtype with_sign, dg_dtype without)
{
    if (without == DG_UINT64)
        raise_error(DG_ERROR_DTYPE, "no dtype holds both %s and uint64: convert one of them",
                    dg_dtype_name(with_sign));
    if (without == DG_UINT8)
        return wider(with_sign, DG_INT16);
    return wider(with_sign, without == DG_UINT16 ? DG_INT32 : DG_INT64);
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

typedef enum standing {
    HAS_AXES,
    IS_SCALAR,
    IS_NUMBER,
    STANDING_COUNT
} standing;

static standing standing_of(const dg_tensor *tensor)
{
    if (tensor->is_number)
        return IS_NUMBER;
    return tensor->shape.rank == 0 ? IS_SCALAR : HAS_AXES;
}

dg_dtype promoted_dtype(dg_tensor *const *operands, int count)
{
    /* Bool is the identity of promotion, so it stands for "none yet". */
    dg_dtype within[STANDING_COUNT] = {DG_BOOL, DG_BOOL, DG_BOOL};
    for (int i = 0; i < count; i++) {
        const dg_tensor *operand = operands[i];
        if (!operand)
            continue;
        bool is_float_number = operand->is_number && dtype_is_float(operand->dtype);
        dg_dtype *so_far = &within[standing_of(operand)];
        *so_far = promote_pair(*so_far, is_float_number ? DG_FLOAT32 : operand->dtype);
    }
    /* An operand of lower priority counts only if it is of a higher kind. */
    dg_dtype result = within[HAS_AXES];
    for (int i = IS_SCALAR; i < STANDING_COUNT; i++) {
        if (dtype_kind(within[i]) > dtype_kind(result))
            result = within[i];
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
