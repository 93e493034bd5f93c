#include "tests/jit/models.h"

dg_tensor *doubled(dg_tensor *x)
{
    return dg_mul(x, dg_float(2));
}

dg_tensor *rows_of_four(dg_tensor *x)
{
    return dg_reshape(x, DG_SHAPE(-1, 4));
}

dg_tensor *last_piece_of_four(dg_tensor *x)
{
    dg_tensors pieces = dg_split(x, 4, 0);
    return pieces.items[pieces.count - 1];
}

#line 100 "tests/jit/models.c"
dg_tensor *branch_on_three(dg_tensor *x)
{
    if (dg_int_eq(dg_size(x, 0), 3))
        return dg_sin(x);
    return dg_cos(x);
}

const char *const where_it_branches = "tests/jit/models.c:102";

void added(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_add(inputs[0], inputs[1]);
}

void joined(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_cat(DG_TENSORS(inputs[0], inputs[1]), 0);
}
