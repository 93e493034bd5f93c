/* Short steps that many translations take. */
#include "frontend/onnx/translate.h"

dg_tensor *as_scalar(dg_tensor *x)
{
    return rank_of(x) == 0 ? x : dg_reshape(x, DG_NO_SIZES);
}

sym int_in(dg_tensor *x)
{
    SYM_REQUIRE(sym_eq(shape_numel(&x->shape), sym_const(1)), "%s must have one element",
                shape_text(&x->shape));
    return trace_ints(x).items[0];
}

dg_tensor *frozen_list(dg_dtype dtype, int64_t count, const void *items)
{
    dg_tensor *tensor = dg_freeze(dg_tensor_new(dtype, count >= 0, &count, items));
    tensor_expect_valid(tensor);
    return tensor;
}

dg_tensor *cubic_weights(dg_tensor *distances, double sharpness)
{
    dg_tensor *d = distances;
    dg_tensor *near = plus(dg_mul(dg_mul(plus(times(d, sharpness + 2), -sharpness - 3), d), d), 1);
    dg_tensor *far = times(plus(dg_mul(plus(dg_mul(plus(d, -5), d), 8), d), -4), sharpness);
    return dg_where(dg_le(d, dg_float(1)), near, dg_where(dg_lt(d, dg_float(2)), far, dg_float(0)));
}

dg_tensor **pieces_of(dg_tensor *x, int axis, sym_vec lengths)
{
    sym total = sym_const(0);
    for (int i = 0; i < lengths.count; i++)
        total = sym_add(total, lengths.items[i]);
    SYM_REQUIRE(sym_eq(total, size_of(x, axis)), "the pieces, %s in all, must fill axis %d of %s",
                sym_text(total), axis, shape_text(&x->shape));
    dg_tensor **pieces = ARENA_ARRAY(scratch(), dg_tensor *, lengths.count);
    sym start = sym_const(0);
    for (int i = 0; i < lengths.count; i++) {
        pieces[i] = dg_narrow(x, axis, start, lengths.items[i]);
        start = sym_add(start, lengths.items[i]);
    }
    return pieces;
}
